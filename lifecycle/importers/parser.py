"""Parse Markdown files into note-sized chunks, and convert their properties."""

import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from vaultline.core import files, text
from vaultline.core.errors import RefusedError, VaultlineError
from vaultline.guards import redaction
from vaultline.lifecycle.importers.sources import Destination, Section, Splitter
from vaultline.lifecycle.store import (
    dates,
    external_listing,
    external_notes,
    frontmatter,
    layout,
    listing,
    markdown,
    note_triggers,
    notes,
    properties,
    status_codes,
    trigger_properties,
    writer,
)
from vaultline.lifecycle.store.properties import Fields, Trait, Value
from vaultline.lifecycle.store.trigger_properties import TriggerProperties
from vaultline.lifecycle.store.vault import Vault
from vaultline.policies import read_data_file

_MAX_TITLE_BYTES = 200
_KEY_DIGITS = 12


class ImportedProperties(NamedTuple):
    fields: dict[str, Value]
    """The properties that have the same meaning in a vault. `text` has the others, formatted."""
    text: str


def redact_fields(vault: Vault, fields: dict[str, Value]) -> dict[str, Value]:
    """Redact each value together with its key, since the key may be what identifies it as a secret."""

    def redact_value(key: str, value: str) -> str:
        return redaction.redact_secrets(f"{key}: {value}", vault.guard_context).removeprefix(f"{key}: ")

    return {
        key: redact_value(key, value) if isinstance(value, str) else [redact_value(key, item) for item in value]
        for key, value in fields.items()
    }


def format_properties(vault: Vault, fields: Fields) -> str:
    """Format `fields`, and redact again: a nested key and its value are adjacent only once formatted."""
    return redaction.redact_secrets(properties.format_fields(dict(sorted(fields.items()))), vault.guard_context)


def convert_properties(vault: Vault, fields: Fields, title: str) -> ImportedProperties:
    importable = properties.select_names(Trait.IMPORTABLE)
    retained_keys = [
        key for key in importable if properties.get_type(key) != "date" or dates.get_timestamp(fields, key) is not None
    ]
    redundant_keys = [key for key in ("title", "name") if fields.get(key) == title]
    if writer.is_marker(vault.policy, properties.get_string(fields, "private")):  # a record of another Vaultline vault
        retained_keys += properties.select_names(Trait.VAULT_IMPORTABLE)
        redundant_keys += properties.select_names(Trait.PRIVACY_MARK)
    other_fields = {key: value for key, value in fields.items() if key not in (*retained_keys, *redundant_keys)}
    retained_fields = {key: fields[key] for key in retained_keys if fields.get(key)}
    return ImportedProperties(retained_fields, format_properties(vault, other_fields))


def _extract_triggers(vault: Vault, chunk: Chunk) -> Chunk:
    """Move the source file's triggers from the text of `chunk` to its `triggers`, if it becomes a memory note."""
    fields = chunk.source.fields
    triggers = trigger_properties.read_triggers(fields)
    destination = chunk.destination
    if triggers.is_empty or destination.profile or destination.directory not in (layout.MEMORY, layout.CANDIDATES):
        return chunk
    if triggers.enforce:  # `import --yes` approves notes without showing them
        destination = destination._replace(directory=layout.CANDIDATES)
    moved_keys = {*note_triggers.GLOB_PROPERTIES, *triggers.to_fields()}
    other_fields = {key: value for key, value in fields.items() if key not in moved_keys}
    property_text = chunk.properties.text and convert_properties(vault, other_fields, chunk.title).text
    return chunk._replace(destination=destination, triggers=triggers, text_without_triggers=property_text)


class InactiveSourceError(RefusedError):
    """The file is readable but has nothing to import: it is empty, superseded or inactive."""


class Chunk(NamedTuple):
    source: notes.Note
    """The source file's relative path, timestamps and properties."""
    part_number: int
    title: str
    body: str
    destination: Destination
    is_redacted: bool
    section: str
    """The section title, if the file has several sections."""
    properties: ImportedProperties
    """The file's properties. Only a section's first part has their `text`."""
    legacy_key: str
    """The key used by older imports, which kept few properties. The oldest use it as the note id."""
    key_title: str
    """The title hashed into `key`. Vaults store keys, so it must not change when the rules for `title` do."""
    triggers: TriggerProperties = TriggerProperties()
    """Not hashed into `key`, which covers them as part of `properties.text`."""
    text_without_triggers: str = ""

    @property
    def property_text(self) -> str:
        """The properties that are appended to the note's body."""
        return self.properties.text if self.triggers.is_empty else self.text_without_triggers

    @property
    def key(self) -> str:
        """A hash that identifies the text and its properties."""
        return _compute_key("t", json.dumps([self.key_title, self.body, self.properties], sort_keys=True))


def _compute_key(prefix: str, content: str) -> str:
    return f"{prefix}-{text.hash_sha256(text.encode_utf8(content))[:_KEY_DIGITS]}"


def _load_source_note(vault: Vault, file_path: str, name: str, facts: listing.FileMetadata) -> notes.Note:
    limits = vault.policy.limits
    if facts.problem:
        raise RefusedError(status_codes.REASONS[facts.problem])
    is_rule_file = os.path.basename(file_path) in read_data_file("offers")["rules"]["files"]  # some have no suffix
    if not (file_path.endswith(listing.NOTE_SUFFIXES) or is_rule_file):
        raise RefusedError(external_listing.NOT_MARKDOWN)
    if facts.size > limits.note_bytes:
        raise RefusedError(f"is over the limit of {text.format_size(limits.note_bytes)}", "split it")
    content = text.normalize_newlines(text.decode_bytes(files.read_bytes(file_path) or b"", "cannot be read"))
    source = notes.Note(name, facts.modified)
    source.fields, source.body = frontmatter.parse_document(content, limits)
    source.status = external_notes.parse_status(source.get("status"), source.body, vault.policy.notes)
    source.created = dates.find_creation_time(source.fields, name, source.body) or source.modified
    return source


def list_superseded_names(vault: Vault, file_path: str, facts: listing.FileMetadata) -> list[str]:
    """Return the names in the `supersedes` property of a source file, unless it is a candidate or rejected."""
    try:
        source = _load_source_note(vault, file_path, "", facts)
    except VaultlineError, PermissionError:  # `read_chunks` reports the error
        return []
    if source.status in (status_codes.CANDIDATE, status_codes.REJECTED):
        return []
    return re.findall(r"[\w./-]+", source.get("supersedes"))


def _get_key_title(source: notes.Note, heading: str) -> str:
    stem, _ = os.path.splitext(os.path.basename(source.path))
    return text.truncate_utf8(source.get("title") or source.get("name") or heading or stem, _MAX_TITLE_BYTES)


def _add_part_number(title: str, part_number: int, part_count: int) -> str:
    return f"{title} (part {part_number})" if part_count > 1 else title


def _get_legacy_title(source: notes.Note, body: str) -> str:
    """Return the title hashed into `legacy_key`, for which only the first line can be a heading."""
    heading = re.match(r"# +(?P<title>.+)", body)
    return _get_key_title(source, heading["title"] if heading else "")


def _split_section(
    vault: Vault, file_path: str, source: notes.Note, section: Section, destination: Destination, is_redacted: bool
) -> Iterator[Chunk]:
    """Split `section` into chunks. The properties go with the first part, or into extra parts if too large."""
    max_bytes = vault.policy.vault.single_working_file_max_bytes
    part_bytes = max_bytes * 3 // 4
    heading = text.truncate_utf8(section.title, _MAX_TITLE_BYTES)
    declared_title = source.get("title") or source.get("name") or notes.get_title(source, section.body, file_path)
    key_title = heading or _get_key_title(source, markdown.find_title(section.body))
    title = heading or text.truncate_utf8(declared_title, _MAX_TITLE_BYTES) or key_title
    legacy_title = heading or _get_legacy_title(source, section.body)
    imported = convert_properties(vault, source.fields, title)
    overflow: list[str] = []
    if len(text.encode_utf8(imported.text)) > max_bytes // 8:
        overflow = list(markdown.split_body(imported.text, part_bytes))
        imported = imported._replace(text="")
    parts = list(markdown.split_body(section.body, part_bytes))
    for number, part in enumerate(parts, 1):
        legacy_key = _compute_key("i", f"{_add_part_number(legacy_title, number, len(parts))}\0{part}")
        part_title, part_key_title = (_add_part_number(base, number, len(parts)) for base in (title, key_title))
        yield Chunk(
            source, number, part_title, part, destination, is_redacted, heading, imported, legacy_key, part_key_title
        )
        imported = imported._replace(text="")
    destination = destination._replace(profile="")
    for number, part in enumerate(overflow, 1):
        part_title, part_key_title = (
            _add_part_number(f"{base} (properties)", number, len(overflow)) for base in (title, key_title)
        )
        yield Chunk(
            source,
            len(parts) + number,
            part_title,
            part,
            destination,
            is_redacted,
            heading,
            imported,
            "",
            part_key_title,
        )


def read_chunks(
    vault: Vault,
    file_path: str,
    name: str,
    facts: listing.FileMetadata,
    destination: Destination,
    superseded_names: set[str],
    split: Splitter,
) -> list[Chunk]:
    if destination.unmapped_reason:
        raise RefusedError(destination.unmapped_reason)
    source = _load_source_note(vault, file_path, name, facts)
    fields = redact_fields(vault, source.fields)
    body = redaction.redact_secrets(source.body, vault.guard_context)
    is_redacted = (fields, body) != (source.fields, source.body)
    source.fields, source.body = fields, ""
    body = writer.strip_markers(vault, body).strip()
    has_text = bool(notes.get_visible_text(body))
    if not (has_text or any(fields.values())):
        raise InactiveSourceError("is empty")
    if source.get("superseded_by") or {source.get("id"), name} & superseded_names:
        raise InactiveSourceError("is superseded")
    if source.status in status_codes.INACTIVE_STATUSES:
        raise InactiveSourceError(f"is {source.status}")
    if source.status == status_codes.CANDIDATE and destination.directory == layout.MEMORY:
        destination = destination._replace(directory=layout.CANDIDATES)
    exceeds_brief_budget = len(text.encode_utf8(body)) > vault.policy.brief.subagent_bytes // 2
    if exceeds_brief_budget or not has_text:
        destination = destination._replace(profile="")
    sections = split(file_path, body)
    if not sections:
        raise InactiveSourceError("holds no memory of this project")
    return [
        _extract_triggers(vault, chunk)
        for section in sections
        for chunk in _split_section(vault, file_path, source, section, destination, is_redacted)
    ]
