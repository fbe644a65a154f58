"""Open the search indexes of a vault's work records (handoffs, session notes and finished tasks) and originals."""

import os
from collections.abc import Iterator
from functools import partial

from vaultline.core import clock
from vaultline.lifecycle.search import corpora
from vaultline.lifecycle.search.index import Document, Index, Sources
from vaultline.lifecycle.store import conflict_copies, dates, layout, markdown, note_kinds, status_codes
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.notes import Note
from vaultline.lifecycle.store.vault import Vault

ORIGINAL = "original"
_KIND_BY_DIRECTORY = {
    path: kind
    for kind, directory in note_kinds.WORK_DIRECTORIES.items()
    for path in (directory, f"{layout.ARCHIVE}/{layout.get_file_name(directory)}")
}
_ENDED_STATUSES = (status_codes.SUPERSEDED, status_codes.RETIRED)
_SEARCHED_STATUSES = (*status_codes.WORK_STATUSES, *status_codes.ACTIVE_STATUSES, *_ENDED_STATUSES)


def _get_work_kind(note: Note) -> str:
    return next((kind for directory, kind in _KIND_BY_DIRECTORY.items() if note.is_within(directory)), "")


def is_history_record(catalog: Catalog, note: Note) -> bool:
    """Return whether `recall --history` serves `note`. A forgotten note, or one with a secret, has another status."""
    kind = _get_work_kind(note)
    if not kind or catalog.is_from_other_device(note):
        return False
    return catalog.get_status(note) in ((status_codes.DONE,) if kind == "task" else _SEARCHED_STATUSES)


def open_work_index(vault: Vault, deadline: clock.Deadline) -> Index:
    note_files = corpora.NoteFiles(vault, layout.TOMBSTONES, *_KIND_BY_DIRECTORY)

    def list_sources() -> tuple[Sources, bool]:
        catalog = note_files.catalog
        records = filter(partial(is_history_record, catalog), catalog.notes.values())
        return {note.path: note_files.build_source(note, _read_work_record) for note in records}, catalog.is_complete

    return Index(vault, "work", (note_files.digest,), list_sources, deadline)


def _read_work_record(catalog: Catalog, listed_note: Note) -> Iterator[Document]:
    note = catalog.read_note(listed_note)
    if not is_history_record(catalog, note):
        return
    document = corpora.build_document(catalog, note, markdown.render_text(note.body))
    metadata = document["about"]
    metadata["kind"], metadata["status"] = _get_work_kind(note), note.status
    metadata["review_at"] = float("inf")
    if not conflict_copies.is_generated_id(metadata["id"]):  # an id is served outside the fence
        metadata["id"] = metadata["path"]
    if metadata["kind"] == "task":
        metadata["created"] = dates.get_timestamp(note.fields, "ended") or note.created
    yield document


def find_original_path(catalog: Catalog, note: Note) -> str:
    """Return the vault path of the file that `note` records as preserved, or "" if it does not or the file is gone."""
    path = note.get("file")
    is_record = note.is_within(layout.ORIGINAL_RECORDS) and catalog.get_status(note) == status_codes.APPROVED
    is_document = os.path.normpath(path).startswith(layout.DOCUMENTS + os.sep)
    return path if is_record and is_document and os.path.lexists(catalog.vault.get_path(path)) else ""


def list_originals(catalog: Catalog) -> list[Note]:
    """Return the latest record of each original in `catalog`."""
    records = sorted(catalog.list_notes(layout.ORIGINAL_RECORDS), key=lambda note: note.created)
    return list({path: note for note in records if (path := find_original_path(catalog, note))}.values())


def load_originals_catalog(vault: Vault) -> Catalog:
    return Catalog(vault, layout.TOMBSTONES, layout.ORIGINAL_RECORDS)


def get_original_title(note: Note) -> str:
    name = note.get("file").removeprefix(layout.DOCUMENTS + "/")
    return f"{name}: {note.get('reason')}" if note.get("reason") else name


def open_originals_index(vault: Vault) -> Index:
    """Open the index of the originals' names and reasons. Their content is not searched."""
    note_files = corpora.NoteFiles(vault, layout.TOMBSTONES, layout.ORIGINAL_RECORDS)
    records = list_originals(note_files.catalog)
    sources = {note.path: note_files.build_source(note, _read_original_record) for note in records}
    return Index(vault, "originals", (note_files.digest, sorted(sources)), lambda: (sources, True))


def _read_original_record(catalog: Catalog, note: Note) -> Iterator[Document]:
    name = note.get("file").removeprefix(layout.DOCUMENTS + "/")
    document = corpora.build_document(catalog, catalog.read_note(note), note.get("reason") or name)
    metadata = document["about"]
    metadata["kind"], metadata["title"], metadata["review_at"] = ORIGINAL, name, float("inf")
    metadata["id"] = metadata["path"] = catalog.vault.qualify_path(note.get("file"))  # as `forget` takes it
    document["heading"] = f"{name} preserved original"
    yield document
