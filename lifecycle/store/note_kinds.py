"""Note kinds and their directories."""

from typing import TYPE_CHECKING

from vaultline.lifecycle.store import layout

if TYPE_CHECKING:
    from vaultline.lifecycle.store.notes import Note


FACT = "fact"
PREFERENCE = "preference"
WORK_DIRECTORIES = {"handoff": layout.HANDOFFS, "session": layout.SESSIONS, "task": layout.TASKS}
MEMORY_DIRECTORIES = {kind: f"{layout.MEMORY}/{kind}s" for kind in (FACT, "decision", "lesson", PREFERENCE)}
_KIND_BY_DIRECTORY = {directory: kind for kind, directory in (WORK_DIRECTORIES | MEMORY_DIRECTORIES).items()}


def get_kind(note: Note) -> str:
    """Return the `kind` property of `note`, or else its directory's kind. A work directory overrides the property."""
    top_directory, _, subpath = note.path.partition("/")
    subdirectory, separator, _ = subpath.partition("/")
    default_kind = _KIND_BY_DIRECTORY.get(f"{top_directory}/{subdirectory}", FACT) if separator else FACT
    if default_kind in WORK_DIRECTORIES:
        return default_kind
    return note.get("kind").lower() or default_kind
