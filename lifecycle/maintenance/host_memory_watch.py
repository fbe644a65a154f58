"""Detect changes to a host's built-in memory. This runs at session start, so it compares only file signatures."""

from collections.abc import Iterable
from typing import TypedDict

from vaultline.core import files
from vaultline.core.repository import Repo


class Watch(TypedDict):
    """The state of one host's memory at its last import."""

    home: str
    """The host's home directory, stored because the hourly job lacks the environment variables that set it."""
    path: str
    """The path that `setup` showed the user. A branch's settings cannot redirect the import to another."""
    signatures: dict[str, str]
    texts: list[str]
    """The import keys of the texts in the memory, so that none is proposed twice."""
    problems: list[str]


def get_state_path(repo: Repo) -> str:
    return repo.get_private_path("native-memory.json")


def load_watches(repo: Repo) -> dict[str, Watch]:
    """Return the watches, keyed by host name."""
    return files.read_state(get_state_path(repo))


def get_deferred_path(repo: Repo) -> str:
    return repo.get_private_path("deferred-memory-switches.json")


def load_deferred(repo: Repo) -> dict[str, list[str]]:
    """Map each host name to the worktrees in which its memory must be disabled after review."""
    return files.read_state(get_deferred_path(repo))


def compute_signatures(paths: Iterable[str]) -> dict[str, str]:
    return {path: str(files.read_signature(path)) for path in paths}


def has_changed(watch: Watch) -> bool:
    return not watch["signatures"] or compute_signatures(watch["signatures"]) != watch["signatures"]


def start_background_import(repo: Repo) -> None:
    """Spawn `index --collect` if a watched memory changed or a deferred switch is pending."""
    if load_deferred(repo) or any(has_changed(watch) for watch in load_watches(repo).values()):
        from vaultline.core import process  # lazy: most sessions start with nothing to import

        process.spawn_background("index", "--collect", repo.root)
