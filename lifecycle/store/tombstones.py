"""Build and match tombstones: hashes, but no text, that identify a forgotten note or file if sync restores it."""

from collections.abc import Iterable

from vaultline.core import text
from vaultline.lifecycle.store import conflict_copies, layout, notes, status_codes
from vaultline.lifecycle.store.frontmatter import FieldChanges
from vaultline.lifecycle.store.notes import Note

KIND = "tombstone"
OVERRIDE_PROPERTY = "kept_despite"
"""The property in which a note lists the tombstones that the user has overridden."""

_MAX_LINE_HASHES = 32
_HASH_CHARS = 12


def list_lookup_keys(note: Note, path: str) -> list[str]:
    """Return the possible tombstone keys of `note`. For a conflict copy, `path` is the path of its original."""
    names = [path, layout.get_file_name(path)]
    if note.get("id"):
        names.append(f"id {note.id}")
    return [text.hash_crc32(name) for name in names]


def _get_lookup_key(note: Note, path: str) -> str:
    if conflict_copies.is_generated_id(note.id):
        return text.hash_crc32(f"id {note.id}")
    if note.is_within(layout.CANDIDATES):  # approval changes its directory
        return text.hash_crc32(layout.get_file_name(path))
    return text.hash_crc32(path)


def _hash_value(salt: str, value: str) -> str:
    return text.hash_sha256(text.encode_utf8(f"{salt}\0{value}"))[:_HASH_CHARS]


def _hash_lines(salt: str, note: Note) -> set[str]:
    lines = (line.strip() for line in notes.get_visible_text(note.body).splitlines())
    return {_hash_value(salt, line) for line in lines if line}


def _build_base_fields(tombstone_id: str, lookup_key: str) -> FieldChanges:
    return {"id": tombstone_id, "kind": KIND, "status": status_codes.ENDED, "place": lookup_key}


def build_note_fields(tombstone_id: str, note: Note, path: str) -> FieldChanges:
    marker = note.get("private")
    return {
        **_build_base_fields(tombstone_id, _get_lookup_key(note, path)),
        "marker_hash": _hash_value(tombstone_id, marker) if note.marked and marker else None,
        "text_hash": _hash_value(tombstone_id, notes.get_visible_text(note.body)),
        "line_hashes": " ".join(sorted(_hash_lines(tombstone_id, note))[:_MAX_LINE_HASHES]),
    }


def _has_marker(tombstone: Note, note: Note) -> bool:
    return tombstone.get("marker_hash") == _hash_value(tombstone.id, note.get("private"))


def matches_note(tombstone: Note, note: Note) -> bool:
    """Return whether `note`, found by key, is the forgotten note: it has the marker, or most of the sampled lines."""
    if tombstone.id in note.get_list(OVERRIDE_PROPERTY):
        return False
    if _has_marker(tombstone, note):
        return True
    sample = set(tombstone.get("line_hashes").split())
    return 2 * len(sample & _hash_lines(tombstone.id, note)) > len(sample)


def is_exact_match(tombstone: Note, note: Note) -> bool:
    """Return whether `note` has the forgotten note's marker and exactly its visible text."""
    text_hash = _hash_value(tombstone.id, notes.get_visible_text(note.body))
    return _has_marker(tombstone, note) and tombstone.get("text_hash") == text_hash


def get_file_key(path: str) -> str:
    """Return the tombstone key of an original or a history file, which its conflict copies share."""
    return text.hash_crc32(conflict_copies.strip_conflict_suffix(path))


def build_history_fields(tombstone_id: str, path: str, last_turn_time: float) -> FieldChanges:
    """Forget only the turns up to `last_turn_time`, because the session may continue in a file of the same name."""
    return {**_build_base_fields(tombstone_id, get_file_key(path)), "last_turn": str(int(last_turn_time))}


def build_original_fields(tombstone_id: str, path: str, digest: str, written_at: float | None) -> FieldChanges:
    """`written_at` is the mtime of a file that Vaultline wrote. Sync preserves it; a user's new copy has another."""
    return {
        **_build_base_fields(tombstone_id, get_file_key(path)),
        "file_hash": _hash_value(tombstone_id, digest),
        "file_time": str(int(written_at)) if written_at else None,
    }


def group_by_file_key(tombstones: Iterable[Note]) -> dict[str, list[Note]]:
    """Group the tombstones of originals and history files by their file key."""
    by_key: dict[str, list[Note]] = {}
    for tombstone in tombstones:
        if tombstone.get("file_hash") or tombstone.get("last_turn"):
            by_key.setdefault(tombstone.get("place"), []).append(tombstone)
    return by_key


def _get_timestamp(tombstone: Note, key: str) -> int:
    value = tombstone.get(key)
    return int(value) if value.isdecimal() else 0


def get_history_cutoff(tombstones: Iterable[Note]) -> int:
    return max((_get_timestamp(tombstone, "last_turn") for tombstone in tombstones), default=0)


def get_file_time(tombstone: Note) -> int:
    return _get_timestamp(tombstone, "file_time")


def matches_original(tombstone: Note, digest: str) -> bool:
    return tombstone.get("file_hash") == _hash_value(tombstone.id, digest)
