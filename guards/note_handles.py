"""Name a note in a finding without revealing its path."""

import re

from vaultline.core.text import encode_utf8, hash_sha256

_RECORD_ID_PATTERN = r"[a-z]-[0-9a-f]{10}"
_HANDLE_DIGITS = 10
HANDLE_PATTERN = rf"note-[0-9a-f]{{{_HANDLE_DIGITS}}}"


def is_record_id(name: str) -> bool:
    return bool(re.fullmatch(_RECORD_ID_PATTERN, name))


def is_note(name: str) -> bool:
    """Return whether `name` is an id or a Markdown path. Other files have no front matter, so cannot be shareable."""
    return "/" not in name or name.lower().endswith((".md", ".markdown", ".mdc"))


def compute_handle(note_id: str, salt: str) -> str:
    """Return a non-private alias that commands accept for `note_id`. A record's random id is its own handle."""
    if is_record_id(note_id):
        return note_id
    return "note-" + hash_sha256(encode_utf8(f"{salt}\0{note_id}"))[:_HANDLE_DIGITS]
