"""Import a directory of Markdown files, reconciling it with the notes of previous imports.

Each distinct text becomes one note, which lists its source files. The note is retired when no file contains the text.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from vaultline.core import clock, files
from vaultline.lifecycle.importers import parser, previous_imports
from vaultline.lifecycle.importers.previous_imports import ImportHistory, ImportItem
from vaultline.lifecycle.importers.reader import SourceSnapshot
from vaultline.lifecycle.importers.results import ImportReport, NoteImportResult, ProgressCallback, UnmappedFile
from vaultline.lifecycle.importers.sources import NoteSource
from vaultline.lifecycle.memory import approval, leases, lookup
from vaultline.lifecycle.publication import provenance
from vaultline.lifecycle.store import layout, notes, revisions, status_codes, trigger_properties, writer
from vaultline.lifecycle.workspace import Workspace


class OutdatedNotes(NamedTuple):
    to_retire: list[tuple[notes.Note, ImportItem | None]]
    """Each note with the item that replaces it, if any."""
    to_update: list[tuple[notes.Note, list[str]]]
    """Each note with the locations that still contain its text."""


def match_items(snapshot: SourceSnapshot, history: ImportHistory, report: ImportReport) -> dict[str, ImportItem]:
    """Return an item per chunk key in `snapshot`, with its existing note if any. Skip declined keys."""
    items: dict[str, ImportItem] = {}
    note_by_key: dict[str, notes.Note] = {}
    for note in sorted(history.active_notes, key=lambda note: note.status == status_codes.CANDIDATE):
        note_by_key.setdefault(previous_imports.get_import_key(note), note)
    for location, chunks in snapshot.chunks_by_location.items():
        for chunk in chunks:
            key = chunk.key
            existing_note = note_by_key.get(key) or note_by_key.pop(chunk.legacy_key, None)
            is_known = bool(existing_note) or key in items
            is_declined = not is_known and not history.declined_keys.isdisjoint((key, chunk.legacy_key))
            if is_declined or is_known:
                report.result["known"] += 1
            if is_declined:
                report.record_skipped(chunk.source.path, "has a text that you turned down before")
            else:
                items.setdefault(key, ImportItem(chunk, note=existing_note)).locations.add(location)
    return items


def find_outdated_notes(
    snapshot: SourceSnapshot, history: ImportHistory, items: dict[str, ImportItem]
) -> OutdatedNotes:
    """Return the notes whose text left a source file. Those that approval will replace go to `superseded_notes`."""
    locations_by_path = history.map_locations(snapshot.source.name, snapshot.chunks_by_location)
    items_by_location: dict[str, list[ImportItem]] = {}
    for item in items.values():
        for location in item.locations:
            items_by_location.setdefault(location, []).append(item)
    roots = [os.path.realpath(root) for root in snapshot.roots]
    item_by_path = {item.note.path: item for item in items.values() if item.note}
    outdated = OutdatedNotes([], [])
    for note in history.active_notes:
        old_locations = locations_by_path[note.path]
        matched_item = item_by_path.get(note.path)
        if matched_item:
            matched_item.locations |= snapshot.filter_retained(old_locations, [])  # a deleted file counts as moved
            continue
        remaining = snapshot.filter_retained(old_locations, roots)
        if remaining == set(old_locations):
            continue
        if remaining:
            outdated.to_update.append((note, sorted(remaining)))
            continue
        successors = (item for location in old_locations for item in items_by_location.get(location, ()))
        successor = next((item for item in successors if item.can_replace(note)), None)
        is_approved = note.status in (status_codes.APPROVED, status_codes.APPLIED)
        if successor and is_approved and not note.is_within(layout.CANDIDATES):
            successor.superseded_notes.append(note)
        else:
            outdated.to_retire.append((note, successor))
    return outdated


class CollectionResult(NamedTuple):
    added_count: int
    offered_keys: list[str]
    """The chunk keys that the next collection must not offer again."""
    failures: list[UnmappedFile]


def import_notes(
    workspace: Workspace,
    source: NoteSource,
    roots: list[str],
    *,
    approve: bool,
    dry_run: bool,
    progress: ProgressCallback,
) -> NoteImportResult:
    with files.acquire_lock(workspace.vault.get_state_path("import.lock")):  # concurrent imports would add duplicates
        return _NoteImporter(workspace, source, roots, approve and source.is_approvable, dry_run).run(progress)


def collect_candidates(
    workspace: Workspace, source: NoteSource, roots: list[str], offered_keys: list[str]
) -> CollectionResult:
    with files.acquire_lock(workspace.vault.get_state_path("import.lock")):
        return _NoteImporter(workspace, source, roots, approve=False, dry_run=False).collect_candidates(offered_keys)


class _NoteImporter:
    def __init__(
        self, workspace: Workspace, source: NoteSource, roots: list[str], approve: bool, dry_run: bool
    ) -> None:
        self._workspace = workspace
        self._vault = workspace.vault
        self._source = source
        self._roots = roots
        self._approve = approve
        self._dry_run = dry_run
        self._history = ImportHistory(workspace)
        self._provenance = workspace.build_provenance()
        self._report = ImportReport(self._vault, source.name, roots, dry_run)
        self._items: dict[str, ImportItem] = {}

    def run(self, progress: ProgressCallback) -> NoteImportResult:
        to_retire = self._prepare_items(SourceSnapshot(self._workspace, self._source, self._roots, self._report))
        for done_count, item in enumerate(self._items.values(), 1):
            with self._report.record_errors(item.chunk.source.path):
                self._import_item(item)
            progress(done_count, len(self._items))
        for note, successor in to_retire:
            with self._report.record_errors(note.get("imported_from")):
                self._retire_note(note, successor)
        return self._report.result

    def collect_candidates(self, offered_keys: list[str]) -> CollectionResult:
        """Import unattended. Retire no note, except a candidate whose replacement was just added."""
        self._history.declined_keys.update(offered_keys)
        snapshot = SourceSnapshot(self._workspace, self._source, self._roots, self._report)
        to_retire = self._prepare_items(snapshot)
        for item in self._items.values():
            with self._report.record_errors(item.chunk.source.path):
                self._import_item(item)
        for note, successor in to_retire:
            if successor and successor.note and note.status == status_codes.CANDIDATE:
                with self._report.record_errors(note.get("imported_from")):
                    self._retire_note(note, successor)
        keys = {chunk.key for chunks in snapshot.chunks_by_location.values() for chunk in chunks}
        keys -= {key for key, item in self._items.items() if item.note is None}
        if snapshot.unread_locations:
            keys.update(offered_keys)
        return CollectionResult(self._report.result["added"], sorted(keys), self._report.failures)

    def _prepare_items(self, snapshot: SourceSnapshot) -> list[tuple[notes.Note, ImportItem | None]]:
        """Compute the items to import. Return the notes to retire, each with the item that replaces it, if any."""
        self._items = match_items(snapshot, self._history, self._report)
        outdated = find_outdated_notes(snapshot, self._history, self._items)
        for note, locations in outdated.to_update:
            with self._report.record_errors(note.get("imported_from")):
                self._update_list_fields(note, {previous_imports.LOCATIONS_FIELD: locations})
        self._resolve_provenance()
        return outdated.to_retire

    @contextlib.contextmanager
    def _lock_note(self, note: notes.Note) -> Iterator[notes.Note]:
        """Like `approval.lock_note`, but without listing the vault again for every note."""
        with leases.lock_vault(self._workspace, self._vault, None):
            yield notes.read_note(self._vault, note.path)

    def _update_list_fields(self, note: notes.Note, list_fields: dict[str, list[str]]) -> None:
        changes = {key: values or None for key, values in list_fields.items() if values != note.get_list(key)}
        if changes and not self._dry_run:
            with self._lock_note(note) as current_note:
                writer.update_note(self._vault, current_note, changes)

    def _is_approved(self, item: ImportItem) -> bool:
        return self._approve and item.chunk.destination.directory != layout.CANDIDATES

    def _build_draft(self, item: ImportItem) -> provenance.Draft:
        is_memory = self._is_approved(item) and not item.chunk.destination.profile
        return previous_imports.build_draft(self._source.name, self._provenance, item, is_memory)

    def _resolve_provenance(self) -> None:
        """Set `project_keys` on all new items with a single search of the project."""
        new_items = [item for item in self._items.values() if item.note is None]
        if new_items and not self._dry_run:
            drafts = [self._build_draft(item) for item in new_items]
            key_sets = provenance.find_project_keys(self._workspace, self._vault, drafts, self._roots)
            for item, keys in zip(new_items, key_sets, strict=True):
                item.project_keys = keys

    def _import_item(self, item: ImportItem) -> None:
        note = item.note
        is_approved = self._is_approved(item)
        if note:
            list_fields = {previous_imports.LOCATIONS_FIELD: sorted(item.locations)}
            if note.status == status_codes.CANDIDATE:
                list_fields["supersedes"] = [old.id for old in item.superseded_notes]
            self._update_list_fields(note, list_fields)
            self._backfill_properties(note, item.chunk)
            self._backfill_paths(note, item.chunk)
            is_pending = note.status == status_codes.CANDIDATE or approval.is_partly_approved(
                self._history.catalog, note
            )
            is_approved = is_approved and is_pending
        else:
            if not self._dry_run:
                note = provenance.write_record(self._vault, self._build_draft(item), item.project_keys)
                item.note = note
            self._report.result["added"] += 1
        if note and is_approved and not self._dry_run:
            self._approve_note(note)
        if is_approved:
            self._report.result["approved"] += 1

    def _backfill_properties(self, note: notes.Note, chunk: parser.Chunk) -> None:
        """Add properties to a note imported under its `legacy_key`. Editing an approved body needs `approve`."""
        has_key = previous_imports.get_import_key(note) == chunk.key
        can_modify = self._approve or note.status == status_codes.CANDIDATE
        if self._dry_run or (has_key and not (can_modify and note.get_flag(previous_imports.LACKS_PROPERTIES_FIELD))):
            return
        changed_fields = {key: value for key, value in chunk.properties.fields.items() if value != note.fields.get(key)}
        missing_text = f"{chunk.properties.text}\n{parser.format_properties(self._vault, changed_fields)}".strip()
        changes: dict[str, str | bool | None] = {
            previous_imports.KEY_FIELD: chunk.key,
            previous_imports.LACKS_PROPERTIES_FIELD: None,
        }
        with self._lock_note(note) as current_note:
            body = None
            if missing_text and note.get("target"):
                changes[previous_imports.PROPERTIES_FIELD] = missing_text
            elif missing_text and can_modify:
                body = f"{current_note.body.rstrip()}\n\n{missing_text}\n"
            elif missing_text:
                changes[previous_imports.LACKS_PROPERTIES_FIELD] = True
            writer.update_note(self._vault, current_note, changes, body)

    def _backfill_paths(self, note: notes.Note, chunk: parser.Chunk) -> None:
        """Set `paths` on a note that has its source's globs only as text. An approved note needs `approve`."""
        can_modify = self._approve or note.status == status_codes.CANDIDATE
        if not (can_modify and chunk.triggers.paths and trigger_properties.read_triggers(note.fields).is_empty):
            return
        if chunk.properties.text and chunk.properties.text in self._history.catalog.read_note(note).body:
            self._update_list_fields(note, {"paths": list(chunk.triggers.paths)})

    def _approve_note(self, note: notes.Note) -> None:
        if note.get("target"):
            digest = lookup.find_writable_note(self._workspace, note.id).digest
            approval.approve_note(self._workspace, note.id, digest, accept_unsynced=True)
        elif note.status == status_codes.CANDIDATE or note.is_within(layout.CANDIDATES) or note.get("supersedes"):
            with self._lock_note(note) as current_note:
                approval.promote_to_memory(self._workspace, lookup.NoteRef(self._history.catalog, current_note))

    def _retire_note(self, note: notes.Note, successor: ImportItem | None) -> None:
        is_in_profile = note.status == status_codes.APPLIED
        if is_in_profile and not self._approve:  # changing a profile requires the user's confirmation
            return
        if not self._dry_run:
            changes = {
                "status": status_codes.RETIRED,
                "ended": clock.format_now(),
                previous_imports.ENDED_BY_FIELD: "import",
            }
            if successor and successor.note:
                changes |= {"status": status_codes.SUPERSEDED, "superseded_by": successor.note.id}
            with self._lock_note(note) as current_note:
                if is_in_profile:
                    self._remove_from_profile(current_note)
                writer.update_note(self._vault, current_note, changes)
        if successor is None:
            self._report.result["retired"] += 1

    def _remove_from_profile(self, note: notes.Note) -> None:
        """Remove the text of `note` once, even on a retry: a second occurrence is the user's own."""
        vault = self._vault
        profile = notes.read_note(vault, vault.profile_paths[note.get("target")])
        operation = f"retire {note.id}"
        revision = revisions.find_revision(vault, operation)
        if revision and revisions.is_same_text(vault, lookup.strip_imported_text(revision.body, note), profile.body):
            body = profile.body
        else:
            body = lookup.strip_imported_text(profile.body, note)
        approval.replace_profile(self._workspace, vault, profile, body, operation=operation)
