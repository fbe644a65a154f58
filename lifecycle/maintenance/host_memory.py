"""Import new entries of the hosts' built-in memories as candidates."""

import os
from collections.abc import Callable

from vaultline.core import files
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.core.repository import Repo
from vaultline.lifecycle import importers
from vaultline.lifecycle.importers import previous_imports
from vaultline.lifecycle.importers.sources import NativeMemory
from vaultline.lifecycle.maintenance import host_memory_watch, post_write
from vaultline.lifecycle.maintenance.host_memory_watch import Watch
from vaultline.lifecycle.store import status_codes
from vaultline.lifecycle.workspace import Workspace

type MemoryFinder = Callable[[str, Repo, str], NativeMemory]
"""Takes the host name, the repository and the host's home directory."""


def start_watch(workspace: Workspace, repo: Repo, host: str, memory: NativeMemory) -> tuple[int, list[str]]:
    """Start watching `memory` and import it. Return the number of new candidates, and the problems."""
    with files.update_state(host_memory_watch.get_state_path(repo)) as watches:
        text_keys = watches[host]["texts"] if host in watches else []
        watch: Watch = {"home": memory.home, "path": memory.path, "signatures": {}, "texts": text_keys, "problems": []}
        watches[host] = watch
        return _import_memory(workspace, memory, watch), watch["problems"]


def import_changes(workspace: Workspace, find_memory: MemoryFinder) -> None:
    """Import each watched memory that has changed."""
    repo = workspace.repo
    if not (repo and workspace.project_context.project and host_memory_watch.load_watches(repo)):
        return
    with files.update_state(host_memory_watch.get_state_path(repo)) as watches:
        for host, watch in watches.items():
            if host_memory_watch.has_changed(watch):
                _import_memory(workspace, find_memory(host, repo, watch["home"]), watch)
    post_write.process_writes(workspace)


def count_unreviewed(workspace: Workspace, repo: Repo, host: str) -> int:
    """Count the texts from the memory of `host` that are still candidates, and so are not served to sessions."""
    watch = host_memory_watch.load_watches(repo).get(host)
    if not (watch and watch["texts"]):
        return 0
    active_notes = previous_imports.ImportHistory(workspace).active_notes
    candidates = [note for note in active_notes if note.status == status_codes.CANDIDATE]
    return len(set(map(previous_imports.get_import_key, candidates)).intersection(watch["texts"]))


def _import_memory(workspace: Workspace, memory: NativeMemory, watch: Watch) -> int:
    """Return the number of new candidates. An error leaves the signatures stale, so the next run retries."""
    added_count = 0
    problems = []
    try:
        roots = [watch["path"], *memory.extra_paths] if memory.is_collected else []
        source_paths = [path for root in roots for path in _walk_tree(root)]
        # Computed before the import, so that a concurrent write is detected by the next run.
        signatures = host_memory_watch.compute_signatures([*memory.settings_paths, *source_paths])
        if any(map(os.path.lexists, roots)):
            result = importers.collect_candidates(workspace, memory.source, roots, watch["texts"])
            watch["texts"] = result.offered_keys
            added_count = result.added_count
            problems = [f"{failure['path']} {failure['reason']}" for failure in result.failures]
        watch["signatures"] = signatures
    except (VaultlineError, OSError) as error:
        problems = [describe_error(error)]
    watch["problems"] = problems
    return added_count


def _walk_tree(root: str) -> list[str]:
    """List `root` and its non-hidden descendants. Directories are included, as their mtime reveals new files."""
    paths = [root]
    if os.path.isdir(root):
        with os.scandir(root) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    paths += _walk_tree(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.path]
    return paths
