"""Detect the conflict copies that sync services create, by name and by content."""

import os
import re
import time

from vaultline.core import clock, text
from vaultline.lifecycle.store import layout

# Syncthing's suffix, which Vaultline also uses, and a dated "conflicted copy" in Dropbox's and Obsidian's languages.
_CONFLICT_SUFFIX_PATTERN = (
    r"(?i)(?:\.sync-conflict-\d{8}-\d{6}(?:-\w+)?"
    r"| ?\((?=[^()/]*(?:conflicted copy|\d{4}-?\d\d-?\d\d))"
    r"[^()/]*(?:[ck]onfli[ckt]|conflitto|конфликт|충돌|競合|冲突|衝突)[^()/]*(?:\(\d+\))?\))"
    r"(?=(?:\.[^./]*)?$)"
)
_MAX_NAME_BYTES = 255
_DEVICE_TAG_CHARS = 7  # as in Syncthing's names

# A number, "copy" or a machine name. Users name notes this way too, so these apply only to notes that share an id.
_COPY_SUFFIX_PATTERN = r" ?\(\d+\)| \d+|(?: -)? [Cc]opy(?: \(?\d+\)?)?|-[A-Z][\w '’-]*"
# The subset that is unlikely to name a different subject, for notes without an id.
_NUMBERED_COPY_PATTERN = r"(?: ?\(\d\d?\)| \d|(?: -)? [Cc]opy(?: \(?\d+\)?)?|-(?:DESKTOP|LAPTOP)-[\w-]+)(?=\.\w+$)"
_SHINGLE_CHARS = 5  # characters, so that scripts without spaces are compared too


def get_original_path(path: str) -> str:
    """Return the original of the conflict copy `path`, or "" if its name has no conflict suffix."""
    if "(" not in path and ".sync-conflict-" not in path:
        return ""
    stripped_path = re.sub(_CONFLICT_SUFFIX_PATTERN, "", path)
    return stripped_path if stripped_path != path and layout.get_file_name(stripped_path) else ""


def generate_copy_path(path: str) -> str:
    """Generate a conflict copy path next to `path`, truncating the stem so that the name fits `_MAX_NAME_BYTES`."""
    directory, slash, name = path.rpartition("/")
    stem, extension = os.path.splitext(name)
    timestamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(clock.now()))
    device_tag = os.urandom(_DEVICE_TAG_CHARS).hex()[:_DEVICE_TAG_CHARS].upper()
    suffix = f".sync-conflict-{timestamp}-{device_tag}{extension}"
    while stem and len(text.encode_utf8(stem + suffix)) > _MAX_NAME_BYTES:
        stem = stem[:-1]
    return directory + slash + stem + suffix


def strip_conflict_suffix(path: str) -> str:
    return get_original_path(path) or path


def is_generated_id(note_id: str) -> bool:
    """Return whether Vaultline generated `note_id`, in which case two notes cannot share it by chance."""
    return bool(re.fullmatch(r"[a-z]-(?:[0-9a-f]{10}|[0-9a-f]{12})", note_id))


def strip_copy_suffix(path: str) -> str:
    """Return `path` without a suffix such as ` (1)` or ` copy` before its extension."""
    return re.sub(_NUMBERED_COPY_PATTERN, "", path)


def compute_similarity(first_text: str, second_text: str) -> float:
    """Return the Dice coefficient, from 0 to 1, of the texts' character shingles. Case and spacing are ignored."""

    def build_shingles(content: str) -> set[str]:
        folded = " ".join(content.casefold().split())
        return {folded[start : start + _SHINGLE_CHARS] for start in range(max(len(folded) - _SHINGLE_CHARS + 1, 1))}

    first, second = build_shingles(first_text), build_shingles(second_text)
    return 2 * len(first & second) / (len(first) + len(second))


def list_possible_originals(path: str) -> list[str]:
    """Return the paths that a sync client or a file manager could have copied to `path`, shortest first."""
    stem, _, extension = path.rpartition(".")
    name_start = stem.rfind("/") + 1
    offsets = range(name_start + 1, len(stem))
    pattern = re.compile(_COPY_SUFFIX_PATTERN)
    return [f"{stem[:offset]}.{extension}" for offset in offsets if pattern.fullmatch(stem, offset)]
