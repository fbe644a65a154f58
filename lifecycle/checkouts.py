"""Register and list this device's connected checkouts, which the hourly job sweeps."""

import os
import stat
from collections.abc import Iterator

from vaultline.core import clock, files, repository, text
from vaultline.core.errors import VaultlineError, convert_error
from vaultline.core.repository import Repo
from vaultline.lifecycle.store import checkout_registry
from vaultline.lifecycle.workspace import ProjectContext

ACCESS_HINT = (
    "check the folder's permissions. On macOS, move it out of Documents, Desktop, Downloads and cloud "
    "folders, or give Vaultline's Python Full Disk Access in System Settings"
)


def _list_entry_paths(state_dir: str, repo: Repo) -> list[str]:
    name = text.hash_crc32(repo.common_dir)
    return [os.path.join(directory, name) for directory in checkout_registry.get_directories(state_dir)]


def register_checkout(state_dir: str, repo: Repo) -> None:
    """Add `repo` to the registry. This also runs at each session start, so a moved checkout is registered again."""
    entry_path, legacy_path = _list_entry_paths(state_dir, repo)
    if files.read_state(entry_path):
        return
    project = ProjectContext(repo).project
    clone_id = text.hash_crc32(project.secret) if project else ""
    for other_path, root in checkout_registry.read_entries(state_dir).items():
        if clone_id and files.read_state(other_path).get("clone") == clone_id and is_missing(root):
            files.remove_file(other_path)  # the entry of this clone's previous location
    files.write_state(entry_path, {"root": repo.main_root, "clone": clone_id})
    files.remove_file(legacy_path)


def unregister_checkout(state_dir: str, repo: Repo) -> None:
    for entry_path in _list_entry_paths(state_dir, repo):
        files.remove_file(entry_path)


def open_repository(root: str) -> Repo | None:
    """Return the repository at `root`, or None if it is missing. Raise `OSError` if it is unreadable."""
    for directory in (root, os.path.join(root, ".git")):
        try:
            if stat.S_ISDIR(os.stat(directory).st_mode):  # a worktree's .git is a file
                os.listdir(directory)
        except FileNotFoundError, NotADirectoryError:
            break
    return repository.open_repo(root)


def is_missing(root: str) -> bool:
    try:
        return open_repository(root) is None
    except OSError:
        return False


def find_unreadable(state_dir: str) -> dict[str, str]:
    """Map the directory of each checkout or worktree that cannot be opened to the cause."""
    causes = {}
    for root in checkout_registry.read_entries(state_dir).values():
        try:
            repo = repository.open_repo(root)
            directories = repository.list_worktree_roots(repo) if repo else [root]
        except OSError as error:
            causes[root] = convert_error(error).cause
            continue
        for directory in directories:
            try:
                ProjectContext(open_repository(directory))
            except (VaultlineError, OSError) as error:
                causes[directory] = convert_error(error).cause
    return causes


def _get_sweep_state_path(state_dir: str) -> str:
    return os.path.join(state_dir, "sweep.json")


def record_sweep(state_dir: str, read_errors: dict[str, str]) -> None:
    """Store the sweep time and `read_errors`. On macOS the hourly job may lack access that a terminal has."""
    files.write_state(_get_sweep_state_path(state_dir), {"at": clock.now(), "missed": read_errors})


def get_last_sweep_time(state_dir: str) -> float:
    return float(files.read_state(_get_sweep_state_path(state_dir)).get("at", 0))


def list_sweep_errors(state_dir: str, repo: Repo) -> list[str]:
    """Return a message for each worktree and vault of `repo` that the last `sweep --all` could not read."""
    read_errors = files.read_state(_get_sweep_state_path(state_dir)).get("missed", {})
    roots = repository.list_worktree_roots(repo) + [connection.vault for connection in ProjectContext(repo).connections]
    return [f"the last sweep could not read {root}: {read_errors[root]}" for root in roots if root in read_errors]


def list_connected(state_dir: str) -> Iterator[ProjectContext]:
    for root in checkout_registry.read_entries(state_dir).values():
        try:
            repo = repository.open_repo(root)
            if repo:
                contexts = map(ProjectContext, repository.list_worktrees(repo))
                yield from (context for context in contexts if context.project)
        except VaultlineError, OSError:
            continue
