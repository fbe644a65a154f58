"""Source documents, and the notes that previous imports created from them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vaultline.core import clock, files
from vaultline.guards import redaction
from vaultline.lifecycle.importers.parser import Chunk
from vaultline.lifecycle.publication.provenance import Draft
from vaultline.lifecycle.store import layout, notes, status_codes, trigger_properties, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.workspace import Workspace

LOCATIONS_FIELD = "import_locations"
KEY_FIELD = "import_key"
SECTION_FIELD = "import_section"
PROPERTIES_FIELD = "import_properties"
"""The properties of text imported into a profile, which must stay out of the brief."""
LACKS_PROPERTIES_FIELD = "import_lacks_properties"
ENDED_BY_FIELD = "ended_by"

_KIND_BY_DIRECTORY = {layout.HANDOFFS: "handoff", layout.SESSIONS: "session"}


class LocationResolver:
    """Map paths to locations: `./path` inside the project (the same in every checkout), otherwise `device:/path`."""

    def __init__(self, workspace: Workspace) -> None:
        self._vault = workspace.vault
        self._device_prefix = f"{workspace.connection.device_id}:"
        self._project_root = None
        if workspace.repo and workspace.project_context.project:
            self._project_root = Path(workspace.repo.root).resolve()

    def get_location(self, file_path: str) -> str:
        path = Path(file_path).resolve()
        location = self._device_prefix + path.as_posix()
        if self._project_root and files.is_within(str(path), str(self._project_root)):
            location = f"./{files.get_relative_path(str(path), str(self._project_root))}"
        return redaction.redact_name(location, self._vault.guard_context)

    def resolve_path(self, location: str) -> Path | None:
        """Return the path of `location`, or None if it is on another device or in an unknown project."""
        if location.startswith(self._device_prefix):
            return Path(location.removeprefix(self._device_prefix))
        if self._project_root and location.startswith("./"):
            return self._project_root / location
        return None

    def is_deleted(self, location: str, roots: Sequence[str] = ()) -> bool:
        file_path = self.resolve_path(location)
        if file_path is None or (roots and not any(map(file_path.is_relative_to, roots))):
            return False
        try:
            os.lstat(file_path)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError) and not files.is_evicted(str(file_path))
        return False


def get_import_key(note: notes.Note) -> str:
    return note.get(KEY_FIELD) or note.id


def _extract_title_words(title: str) -> set[str]:
    return set(re.findall(r"\w{3,}|^\w+$", re.sub(r" \(part \d+\)$", "", title).casefold()))


def _extract_content_lines(body: str) -> set[str]:
    lines = notes.get_visible_text(body).splitlines()
    return {line for line in lines if len(line.split()) > 2 and not line.startswith("#")}


class ImportHistory:
    def __init__(self, workspace: Workspace) -> None:
        catalog = Catalog.load_with_archive(workspace.vault)
        self.catalog = catalog
        self.active_notes: list[notes.Note] = []
        """The imported notes that are served, awaiting review, or applied to a profile."""
        self.declined_keys: set[str] = set()
        """The keys of the notes that the user rejected, retired or archived. They are not imported again."""
        imported = [note for note in catalog.notes.values() if note.get("imported_from")]
        applied = [note for note in imported if note.status == status_codes.APPLIED]
        replaced_profile_ids = {note_id for note in applied for note_id in note.get_list("supersedes")}
        superseded_ids = {note_id for note in imported if note.was_approved for note_id in note.get_list("supersedes")}
        for note in imported:
            status = catalog.get_status(note)
            if status in (status_codes.CONFLICT, status_codes.FORGOTTEN) or catalog.is_from_other_device(note):
                continue
            is_ended_by_import = note.get(ENDED_BY_FIELD) == "import" and status in status_codes.INACTIVE_STATUSES
            if note.id in replaced_profile_ids or is_ended_by_import:
                continue
            if status == status_codes.SUPERSEDED and note.id in superseded_ids:
                continue
            is_archived = note.is_within(layout.ARCHIVE) and status != status_codes.APPLIED
            if is_archived or status in (*status_codes.INACTIVE_STATUSES, status_codes.UNREADABLE):
                self.declined_keys.add(get_import_key(note))
            else:
                self.active_notes.append(note)

    def map_locations(self, source: str, chunks_by_location: dict[str, list[Chunk]]) -> dict[str, list[str]]:
        """Map the path of each active note to its source locations.

        A note that records only a relative file name is matched to the file of that name only if their content is
        similar, since it may have come from another directory.
        """
        location_by_origin = {}
        for location, chunks in chunks_by_location.items():
            for chunk in chunks:
                location_by_origin[f"{source}: {chunk.source.path}"] = location
        result = {}
        for note in self.active_notes:
            result[note.path] = note.get_list(LOCATIONS_FIELD)
            origin = re.sub(r", part \d+$", "", note.get("imported_from"))
            location = location_by_origin.get(origin, "")
            if location and not result[note.path] and self._is_similar(note, chunks_by_location[location]):
                result[note.path] = [location]
        return result

    def _is_similar(self, note: notes.Note, chunks: list[Chunk]) -> bool:
        title_words = _extract_title_words(note.title)
        if note.get("target") or any(title_words & _extract_title_words(chunk.title) for chunk in chunks):
            return True
        lines = _extract_content_lines(self.catalog.read_note(note).body)
        return any(lines & _extract_content_lines(chunk.body) for chunk in chunks)


@dataclass
class ImportItem:
    """A distinct text in the current source, and the note imported from it, if any."""

    chunk: Chunk
    locations: set[str] = field(default_factory=set)
    note: notes.Note | None = None
    superseded_notes: list[notes.Note] = field(default_factory=list)
    project_keys: set[str] = field(default_factory=set)
    """The keys of its passages that also occur in the project."""

    def can_replace(self, old_note: notes.Note) -> bool:
        is_pending = self.note is None or self.note.status == status_codes.CANDIDATE
        return (
            is_pending
            and self.chunk.destination.directory not in _KIND_BY_DIRECTORY
            and self.chunk.destination.profile == old_note.get("target")
            and old_note.get(SECTION_FIELD) in ("", self.chunk.section)
        )


def _merge_trigger_fields(item: ImportItem) -> dict[str, str | list[str]]:
    """Return the source's triggers, and those that the user gave to the notes that `item` replaces."""
    fields = item.chunk.triggers.to_fields()
    for old_note in item.superseded_notes:
        old_triggers = trigger_properties.read_triggers(old_note.fields)
        if old_triggers.is_enforced and not item.chunk.triggers.is_enforced:  # only a review changes what is denied
            return old_triggers.to_fields()
        fields = old_triggers.to_fields() | fields
    return fields


def build_draft(source_name: str, provenance: Mapping[str, str], item: ImportItem, is_approved: bool) -> Draft:
    chunk = item.chunk
    source = chunk.source
    destination = chunk.destination
    origin = f"{source_name}: {source.path}"
    fields: dict[str, str | list[str]] = {
        **provenance,
        **chunk.properties.fields,
        **_merge_trigger_fields(item),
        "id": writer.generate_id("import"),
        "created": clock.format_iso(source.created),
        "branch": source.get("branch") if destination.directory in _KIND_BY_DIRECTORY else "",
        "imported_from": f"{origin}, part {chunk.part_number}" if chunk.part_number > 1 else origin,
        LOCATIONS_FIELD: sorted(item.locations),
        KEY_FIELD: chunk.key,
        SECTION_FIELD: chunk.section,
        "scope": destination.scope,
    }
    body = chunk.body
    if destination.profile:
        fields[PROPERTIES_FIELD] = chunk.properties.text
    else:
        body += f"\n\n{chunk.property_text}"
    if destination.directory in _KIND_BY_DIRECTORY:
        is_current = is_approved and source.get("status").lower() == "current"
        fields["status"] = status_codes.CURRENT if is_current else status_codes.DRAFT
        return Draft(destination.directory, _KIND_BY_DIRECTORY[destination.directory], chunk.title, body, fields)
    fields |= {"target": destination.profile, "supersedes": [old_note.id for old_note in item.superseded_notes]}
    if is_approved:
        directory = f"{layout.MEMORY}/imported"
        fields |= {"status": status_codes.APPROVED, "confirmed": clock.format_now()}
    else:
        directory = layout.CANDIDATES
        fields["status"] = status_codes.CANDIDATE
    return Draft(directory, "fact", chunk.title, body, fields)
