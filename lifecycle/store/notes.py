"""Read and parse a note. Reading never modifies its file."""

import json
import re
import unicodedata
from typing import TYPE_CHECKING, TypedDict

from vaultline.core import clock, files, text
from vaultline.core.errors import VaultlineError
from vaultline.lifecycle.store import dates, frontmatter, layout, listing, logseq, markdown, properties, status_codes
from vaultline.lifecycle.store.external_notes import is_native_note, parse_status, select_inert_fields
from vaultline.lifecycle.store.properties import Trait, Value
from vaultline.lifecycle.store.status_codes import Problem
from vaultline.lifecycle.store.vault import Vault

if TYPE_CHECKING:
    from vaultline.guards.findings import Hit
    from vaultline.policies.models import NoteRules, Policy

_DEFAULT_STATUS = {
    layout.CANDIDATES: status_codes.CANDIDATE,
    layout.HANDOFFS: status_codes.DRAFT,
    layout.TASKS: status_codes.OPEN,
}


class NoteState(TypedDict):
    """A note without its body, as plain data for a cache."""

    path: str
    id: str
    title: str
    status: str
    fields: dict[str, Value]
    created: float
    modified: float
    expires: float | None
    review_at: float
    marked: bool
    problem: Problem | None
    reason: str
    warning: str


class Note:
    """A parsed note. `body`, `data`, `is_native` and `inert_fields` are not restored from the cache."""

    title = ""
    status = ""
    problem: Problem | None = None
    """Why the note cannot be served."""
    reason = ""
    """A description of `problem`, worded to follow the note's path."""
    warning = ""
    expires: float | None = None
    review_at = 0.0
    marked = False
    body = ""
    data = b""
    is_native = True

    def __init__(self, path: str, modified: float) -> None:
        self.path = path
        self.id = unicodedata.normalize("NFC", path)
        self.created = self.modified = modified
        self.fields: dict[str, Value] = {}
        self.inert_fields: dict[str, Value] = {}
        """Properties of an external note that have a reserved name but another meaning. They are plain text."""

    @classmethod
    def restore_state(cls, state: NoteState) -> Note:
        note = cls.__new__(cls)
        note.inert_fields = {}
        vars(note).update(state)
        return note

    def get_state(self) -> NoteState:
        return {
            "path": self.path,
            "id": self.id,
            "title": self.title,
            "status": self.status,
            "fields": self.fields,
            "created": self.created,
            "modified": self.modified,
            "expires": self.expires,
            "review_at": self.review_at,
            "marked": self.marked,
            "problem": self.problem,
            "reason": self.reason,
            "warning": self.warning,
        }

    def set_problem(self, problem: Problem, reason: str = "") -> None:
        self.problem = problem
        self.reason = reason or status_codes.REASONS[problem]

    def get(self, key: str) -> str:
        return properties.get_string(self.fields, key)

    def get_list(self, key: str) -> list[str]:
        return properties.split_list(self.fields.get(key, []))

    def get_flag(self, key: str) -> bool:
        return properties.is_true(self.fields, key)

    def is_within(self, directory: str) -> bool:
        return self.path.startswith(directory + "/")

    @property
    def all_fields(self) -> dict[str, Value]:
        return self.fields | self.inert_fields

    @property
    def was_approved(self) -> bool:
        has_ended = self.status in (status_codes.SUPERSEDED, status_codes.RETIRED, status_codes.EXPIRED)
        return self.status == status_codes.APPROVED or (has_ended and "/candidates/" not in self.path)

    @property
    def digest(self) -> str:
        """A hash of the parsed values and the body, not the file's bytes: Obsidian reformats front matter."""
        values = {key: value for key, value in self.all_fields.items() if value}
        return text.hash_sha256(json.dumps([values, self.body.strip()], sort_keys=True).encode())


def get_visible_text(body: str) -> str:
    """Return `body` without its comments, which contain the marker and template hints."""
    return markdown.strip_comments(body).strip()


def append_properties(note: Note, body: str, excluded_keys: tuple[str, ...] = ()) -> str:
    """Return `body` followed by the properties of `note`, except its title, kind and internal properties."""
    hidden_keys = {"title", "kind", *excluded_keys, *properties.select_names(Trait.CONTROL)}
    if note.is_native:
        hidden_keys.update(properties.select_names(Trait.METADATA))
    property_text = properties.format_fields(note.all_fields, hidden_keys - note.inert_fields.keys())
    return f"{body}\n\n{markdown.render_value(property_text)}".strip() if property_text else body


def split_details(body: str) -> tuple[str, str]:
    """Split a profile's `body` into the text for the brief, without its title, and the details for recall."""
    brief_text, details = get_visible_text(body), ""
    has_details = "details" in brief_text.lower()  # avoids importing the parser for most profiles
    for heading in markdown.iter_headings(brief_text) if has_details else ():
        if heading.level == 2 and heading.text.lower().rstrip(" :") == "details":
            brief_text, details = brief_text[: heading.start], brief_text[heading.end :]
            break
    title_pattern = r"(?i)\A# (?:soul|project|preferences|this device)[ \t]*(?:\n|\Z)"
    return re.sub(title_pattern, "", brief_text).strip(), details.strip()


def read_note(vault: Vault, path: str, metadata: listing.FileMetadata | None = None) -> Note:
    metadata = metadata or listing.read_metadata(vault.get_path(path))
    note = Note(path, metadata.modified if metadata else 0)
    max_bytes = vault.policy.limits.note_bytes
    if metadata is None:
        note.set_problem(status_codes.MISSING)
    elif metadata.problem:
        note.set_problem(metadata.problem)
    elif metadata.size > max_bytes:
        reason = f"is over the limit of {text.format_size(max_bytes)}; split it, or move it to {layout.DOCUMENTS}"
        note.set_problem(status_codes.TOO_LARGE, reason)
    else:
        try:
            parse_note(vault, note, files.read_bytes(vault.get_path(path)) or b"")
        except OSError as error:
            note.set_problem(status_codes.READ_FAILED, f"cannot be read ({error.strerror})")
    return note


def parse_note(vault: Vault, note: Note, data: bytes) -> Note:
    note.data = data
    try:
        content = text.normalize_newlines(text.decode_bytes(data, "cannot be read"))
        note.body = content  # kept if the front matter is invalid, so that the guards can still read it
        if not content.strip():
            note.set_problem(status_codes.EMPTY)
        if "\0" in content:
            raise VaultlineError("contains NUL bytes", "save it as UTF-8")
        if _has_conflict_markers(content):
            raise VaultlineError("contains merge conflict markers", "choose one side")
        note.fields, note.body = frontmatter.parse_document(content, vault.policy.limits)
        note.is_native = is_native_note(vault, note.path, note.fields)
        if not note.is_native:
            note.inert_fields = select_inert_fields(vault, note.path, note.fields)
            note.fields = {key: value for key, value in note.fields.items() if key not in note.inert_fields}
        note.id = unicodedata.normalize("NFC", note.get("id")) or note.id
        note.marked = vault.policy.marker_prefix in content
        title = text.collapse_whitespace(get_title(note, note.body, vault.get_path(note.path)))
        note.title = text.truncate_utf8(title, vault.policy.limits.title_bytes)
        note.status = _parse_native_status(note) if note.is_native else _parse_external_status(note, vault.policy.notes)
        _read_dates(note, vault.policy)
    except VaultlineError as error:
        note.set_problem(status_codes.MALFORMED, str(error))
    hits = vault.find_secrets(f"{note.path}\n{content}" if note.body or note.all_fields else note.path)
    if hits:
        _withhold_secret(note, hits[0])
    return note


def _withhold_secret(note: Note, hit: Hit) -> None:
    """Mark `note` as containing a secret, and clear its title and properties. Line 1 of `hit` is the note's path."""
    location = f"on line {hit.line - 1}" if hit.line and hit.line > 1 else "in its name"
    note.set_problem(status_codes.SECRET, f"{hit.message} {location}; remove the secret and rotate it")
    note.title = ""
    note.inert_fields = {}
    note.fields = {key: value for key, value in note.fields.items() if key == "supersedes"}


def _has_conflict_markers(content: str) -> bool:
    if "<<<<<<<" not in content:
        return False
    opening = re.search(r"(?m)^<{7}(?: |$)", content)
    return bool(opening and re.search(r"(?m)^>{7}(?: |$)", content[opening.start() :]))


def get_title(note: Note, body: str, file_path: str) -> str:
    """Return the title of `note`, whose text is `body` and whose absolute path is `file_path`."""
    stem = unicodedata.normalize("NFC", layout.get_stem(note.path))
    title = note.get("title") or markdown.render_value(logseq.parse_title_property(body))
    if explicit_title := title or logseq.decode_page_name(stem, file_path):
        return explicit_title
    heading = markdown.find_title(body)
    return heading if heading and not heading.startswith(("<%", "{{")) else stem


def _parse_native_status(note: Note) -> str:
    if "status" not in note.fields:
        defaults = (status for directory, status in _DEFAULT_STATUS.items() if note.is_within(directory))
        return next(defaults, status_codes.APPROVED)
    status = status_codes.normalize_status(note.get("status"))
    if status not in status_codes.STORED_STATUSES:
        raise VaultlineError("has a status that is not known", "use approved, candidate, retired or rejected")
    return status


def _parse_external_status(note: Note, rules: NoteRules) -> str:
    raw_status = properties.get_string(note.all_fields, "status")
    status = parse_status(raw_status, note.body, rules)
    if note.is_within(layout.CANDIDATES) and status_codes.normalize_status(raw_status) != status:
        return status_codes.CANDIDATE  # only an exact status code changes a candidate's status
    return status


def _read_dates(note: Note, policy: Policy) -> None:
    timestamps = {}
    for key in ("date", "created", "confirmed", "review_after", "expires"):
        if not note.get(key):
            continue
        try:
            timestamps[key] = dates.parse_timestamp(note.get(key))
        except dates.InvalidDateError as error:
            if key == "expires":
                raise VaultlineError(f"has an `expires` that {error.cause}", error.fix) from None
            note.warning = f"has a `{key}` that {error}"
    created = dates.find_in_properties(note.fields)
    note.created = note.modified if created is None else created
    confirmed = timestamps.get("confirmed", note.created)
    if created is None and not note.is_native:  # a date in the path or body does not affect `review_at`
        note.created = dates.find_creation_time(note.fields, note.path, note.body) or note.modified
    if note.is_within(layout.HANDOFFS):  # a draft's age counts from when it was made current
        note.created = confirmed
    note.expires = timestamps.get("expires")
    note.review_at = timestamps.get("review_after", confirmed + policy.lifetimes.review_days * clock.DAY_SECONDS)
