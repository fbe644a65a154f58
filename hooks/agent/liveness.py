"""Determine whether the session of a checkpoint is still running.

A host's terminal program runs one session at a time, so the session lives as long as that process, or until the next
session starts in it. Any other parent, such as Codex's app server, may run several sessions, and starts an MCP server
for each. There, the server's process stands for the session.
"""

import functools
import os
import re
from collections.abc import Iterable

from vaultline.core import clock, process_identity
from vaultline.core.process_identity import ProcessInfo
from vaultline.hooks import hosts
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.sessions.checkpoints import Checkpoint

# What may stand between a host and its hook or server. On Windows, Vaultline's own launchers do too.
_WRAPPER_NAMES = frozenset(
    [
        "sh",
        "bash",
        "dash",
        "zsh",
        "fish",
        "ksh",
        "csh",
        "tcsh",
        "nu",
        "cmd",
        "powershell",
        "pwsh",
        "env",
        "uv",
        "uvx",
        "vaultline",
    ]
)
_SERVER_SUBCOMMANDS = ("app-server", "mcp-server")


def _list_program_names(process: ProcessInfo) -> list[str]:
    """Return the names of the program of `process`, and of the script that it may interpret."""
    return [os.path.basename(item).lower().lstrip("-").removesuffix(".exe") for item in process.arguments[:2]]


def _is_wrapper(process: ProcessInfo) -> bool:
    program, *scripts = _list_program_names(process)
    return program in _WRAPPER_NAMES or (program.startswith("python") and scripts == ["vaultline"])


def _is_terminal_host(process: ProcessInfo, host_names: Iterable[str] = hosts.NAMES) -> bool:
    words = re.findall(r"[a-z]+", " ".join(_list_program_names(process)))
    return not set(words).isdisjoint(host_names) and set(process.arguments).isdisjoint(_SERVER_SUBCOMMANDS)


@functools.lru_cache(maxsize=1)
def _find_host(parent_id: int) -> ProcessInfo | None:
    """Return the process that started this hook or server. `parent_id` is the cache key."""
    return next((process for process in process_identity.iter_ancestors() if not _is_wrapper(process)), None)


def record_owner(event: Event, checkpoint: Checkpoint) -> None:
    """Store in `checkpoint` which process runs the session of `event`."""
    host = _find_host(os.getppid())
    is_served = event.deadline.is_finite
    owner = process_identity.read_process(os.getpid()) if is_served and not (host and _is_terminal_host(host)) else host
    checkpoint.host_process = host.identity if host else ""
    checkpoint.owner_process = owner.identity if owner else ""
    checkpoint.owned_at = clock.now()


def find_cleared(checkpoints: Iterable[Checkpoint]) -> Checkpoint | None:
    """Return the newest of `checkpoints` from this hook's host process: the session that `/clear` has just ended."""
    host = _find_host(os.getppid())
    return next((item for item in checkpoints if host and item.host_process == host.identity), None)


def is_running(checkpoint: Checkpoint, newer_checkpoints: Iterable[Checkpoint]) -> bool:
    """Return whether the session of `checkpoint`, which must not be the caller's, is still running."""
    if checkpoint.is_closed:
        return False
    if not checkpoint.owner_process:
        return _has_possible_host(checkpoint)
    if not process_identity.is_alive(checkpoint.owner_process):
        return False
    owner = process_identity.read_process(int(checkpoint.owner_process.partition(":")[0]))
    if not (owner and _is_terminal_host(owner)):
        return True
    successors = (item for item in newer_checkpoints if item.owned_at > checkpoint.owned_at)
    is_replaced = any(item.owner_process == owner.identity for item in successors)
    return not is_replaced and owner != _find_host(os.getppid())


def _has_possible_host(checkpoint: Checkpoint) -> bool:
    """Search for a host process that may run a session for which no prompt hook or Stop hook has run."""
    own_ancestors = list(process_identity.iter_ancestors())
    processes = process_identity.iter_processes_in(checkpoint.worktree, checkpoint.started_at)
    return any(_is_terminal_host(item, [checkpoint.host]) and item not in own_ancestors for item in processes)
