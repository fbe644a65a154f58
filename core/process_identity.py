"""Identify a process by its id and start time, so that a reused id is not mistaken for it."""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from vaultline.core import files

HAS_PROCFS = sys.platform == "linux"
_START_TIME_FIELD = 19  # of /proc/PID/stat, counted from the state; see proc_pid_stat(5)
_MAX_ANCESTORS = 16


class ProcessInfo(NamedTuple):
    identity: str
    parent_id: int
    arguments: list[str]


def read_process(process_id: int) -> ProcessInfo | None:
    """Return None if the process has exited or is inaccessible."""
    return _read_procfs(process_id) if HAS_PROCFS else _query_psutil(process_id)


def _read_procfs(process_id: int) -> ProcessInfo | None:
    """Read the start time in ticks since boot. psutil's value for Linux changes when the system clock is set."""
    try:
        fields = (files.read_bytes(f"/proc/{process_id}/stat") or b"").rpartition(b")")[2].split()
        command_line = files.read_bytes(f"/proc/{process_id}/cmdline") or b""
    except OSError:
        return None
    if not fields or fields[0] in (b"Z", b"X"):
        return None
    identity = f"{process_id}:{int(fields[_START_TIME_FIELD])}"
    return ProcessInfo(identity, int(fields[1]), os.fsdecode(command_line).split("\0"))


def _query_psutil(process_id: int) -> ProcessInfo | None:
    import psutil

    try:
        process = psutil.Process(process_id)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return ProcessInfo(f"{process_id}:{process.create_time()}", process.ppid(), process.cmdline() or [""])
    except psutil.Error:
        return None


def is_alive(identity: str) -> bool:
    process = read_process(int(identity.partition(":")[0])) if identity else None
    return process is not None and process.identity == identity


def iter_ancestors() -> Iterator[ProcessInfo]:
    """Yield the ancestors of this process, the parent first."""
    process_id = os.getppid()
    for _ in range(_MAX_ANCESTORS):
        if not (process := read_process(process_id)):
            return
        yield process
        process_id = process.parent_id


def iter_processes_in(directory: str, started_before: float) -> Iterator[ProcessInfo]:
    """Yield the processes that started before the timestamp `started_before`, and work in or below `directory`."""
    import psutil

    for candidate in psutil.process_iter(["cwd", "create_time"]):
        working_directory, started_at = candidate.info["cwd"], candidate.info["create_time"]
        is_match = working_directory and started_at and started_at < started_before
        if is_match and files.is_within(working_directory, directory) and (process := read_process(candidate.pid)):
            yield process
