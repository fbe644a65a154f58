"""Sweep the outbox of one checkout, and keep this machine's state between sweeps."""

import os
from typing import TYPE_CHECKING, TypedDict

from vaultline.core import clock, files, process, text
from vaultline.core.errors import RefusedError
from vaultline.lifecycle.outbox import activation
from vaultline.lifecycle.outbox.activation import Outbox

if TYPE_CHECKING:
    from vaultline.lifecycle.outbox.expiry import OutboxWalk, StrayFile

_MAX_WATCHED_DIRECTORIES = 200
_HOOK_TIMEOUT_SECONDS = 0.15


class UnmanagedFile(TypedDict):
    path: str
    expires_at: str


class SkippedPath(TypedDict):
    path: str
    reason: str


class SweepReport(TypedDict):
    deleted: list[str]
    history_files: int
    chat_files: int
    unmanaged: list[UnmanagedFile]
    skipped: list[SkippedPath]
    dry_run: bool


class SweepState(TypedDict):
    at: float
    latest: float
    """The latest time that any sweep has seen, used to detect a clock rollback."""
    strays: int
    quiet_until: float
    """No file expires before this time, unless one of the `watched` directories changes."""
    watched: dict[str, list[int] | None]


def _get_state_path(outbox: Outbox, kind: str) -> str:
    return os.path.join(outbox.project_context.state_dir, "outboxes", f"{text.hash_crc32(outbox.path)}-{kind}.json")


def load_sweep_state(outbox: Outbox) -> SweepState:
    stored = files.read_state(_get_state_path(outbox, "sweep"))
    return {
        "at": stored.get("at", 0),
        "latest": stored.get("latest", 0),
        "strays": stored.get("strays", 0),
        "quiet_until": stored.get("quiet_until", 0),
        "watched": stored.get("watched", {}),
    }


def _walk_outbox(outbox: Outbox, dry_run: bool, deadline: clock.Deadline) -> OutboxWalk:
    from vaultline.lifecycle.outbox.expiry import OutboxWalk, StrayFile  # most session starts need no walk

    state = load_sweep_state(outbox)
    saved_strays = {path: StrayFile(*row) for path, row in files.read_state(_get_state_path(outbox, "strays")).items()}
    known_strays = saved_strays
    if state["at"] < state["latest"] <= clock.now():
        # The clock was behind during the last sweep and is correct again, so that sweep's expiry times are too early.
        min_expiry = state["latest"] + outbox.stray_ttl_days * clock.DAY_SECONDS
        known_strays = {
            path: stray._replace(expires_at=max(stray.expires_at, min_expiry)) for path, stray in saved_strays.items()
        }
    walk = OutboxWalk(outbox, known_strays, deadline, dry_run)
    try:
        with outbox.open_directory() as directory:
            if outbox.is_active(directory):
                walk.visit_directory(directory)
            elif set(directory.list_names()) - set(activation.CONTROL_FILES):
                raise outbox.build_ownership_error()
    except FileNotFoundError:
        pass
    if not dry_run:
        strays = walk.strays if walk.is_complete else known_strays | walk.strays
        try:
            _save_strays(outbox, saved_strays, strays)
            _save_sweep_state(outbox, walk)
        except OSError:  # as in a sandbox; a later sweep then assigns the expiry times
            pass
    return walk


def _save_strays(outbox: Outbox, before: dict[str, StrayFile], after: dict[str, StrayFile]) -> None:
    """Save only this walk's changes, since a concurrent walk may have saved its own."""
    if after == before:
        return
    with files.update_state(_get_state_path(outbox, "strays")) as stored:
        for path in {*before, *after}:
            if tuple(stored.get(path, ())) != before.get(path, ()):
                continue
            if path in after:
                stored[path] = list(after[path])
            else:
                del stored[path]


def _save_sweep_state(outbox: Outbox, walk: OutboxWalk) -> None:
    directories = [os.path.join(outbox.path, name) for name in walk.directories[:_MAX_WATCHED_DIRECTORIES]]
    signatures = {directory: _get_signature(directory) for directory in directories}
    with files.update_state(_get_state_path(outbox, "sweep")) as stored:
        now = clock.now()
        state: SweepState = {
            "at": now,
            "latest": max(now, stored.get("latest", 0)),
            "strays": len(walk.strays),
            "quiet_until": min(walk.next_expiry, now + clock.HOUR_SECONDS) if walk.is_complete else 0,
            "watched": signatures,
        }
        stored.update(state)


def _get_signature(directory: str) -> list[int] | None:
    signature = files.read_signature(directory)
    return list(signature) if signature else None


def create_empty_report(dry_run: bool) -> SweepReport:
    return {"deleted": [], "history_files": 0, "chat_files": 0, "unmanaged": [], "skipped": [], "dry_run": dry_run}


def sweep_outbox(outbox: Outbox, dry_run: bool = False) -> SweepReport:
    walk = _walk_outbox(outbox, dry_run, clock.NO_DEADLINE)

    def get_absolute_path(path: str) -> str:
        return os.path.join(outbox.path, path.replace("/", os.sep))

    skipped = walk.skipped | dict.fromkeys(sorted(walk.foreign_paths), "is not a file as `deliver` left it")
    report = create_empty_report(dry_run)
    report["deleted"] = [get_absolute_path(path) for path in sorted(walk.deleted_paths)]
    report["unmanaged"] = [
        {"path": get_absolute_path(path), "expires_at": clock.format_iso(stray.expires_at)}
        for path, stray in walk.strays.items()
    ]
    report["skipped"] = [{"path": get_absolute_path(path), "reason": reason} for path, reason in skipped.items()]
    return report


def get_expiry_time(outbox: Outbox, file: str) -> str | None:
    """Return the ISO timestamp at which `file` expires, or None if it never does."""
    from vaultline.lifecycle.outbox import delivered_files, directory_handle

    parent, name = os.path.split(os.path.abspath(file))
    if not files.is_within(parent, outbox.path):
        return None
    path = files.get_relative_path(os.path.join(os.path.realpath(parent), name), outbox.path)
    try:
        if path.count("/") == 1:
            with directory_handle.open_directory(outbox.path, os.path.dirname(path)) as directory:
                package = delivered_files.Package(outbox, directory)
                if package.has_unmodified_file(name, directory.stat(name), trust_times=False):
                    return clock.format_iso(package.expires_at)
        walk = _walk_outbox(outbox, True, clock.NO_DEADLINE)
    except RefusedError:
        return None
    if path in walk.strays:
        return clock.format_iso(walk.strays[path].expires_at)
    return clock.format_iso(clock.now()) if path in walk.deleted_paths else None


def format_stray_notice(outbox: Outbox, count: int) -> str:
    file_count = text.format_count(count, "file")
    lifetime = text.format_count(outbox.stray_ttl_days, "day")
    return f"{file_count} in {outbox.name}/ with no manifest will be deleted {lifetime} after discovery"


def _can_skip_sweep(state: SweepState) -> bool:
    """Return whether no file can have expired since the last sweep."""
    if not (state["watched"] and state["at"] <= clock.now() < state["quiet_until"]):
        return False
    return all(_get_signature(directory) == signature for directory, signature in state["watched"].items())


def sweep_if_due(outbox: Outbox) -> list[str]:
    """Sweep at session start if needed, and return notices. On timeout, continue in the background."""
    if not os.path.isdir(outbox.path) or not set(os.listdir(outbox.path)) - set(activation.CONTROL_FILES):
        return []
    state = load_sweep_state(outbox)
    notices = []
    stray_count = state["strays"] if outbox.expires_strays else 0
    if not _can_skip_sweep(state):
        walk = _walk_outbox(outbox, False, clock.Deadline(_HOOK_TIMEOUT_SECONDS))
        stray_count = len(walk.strays) if walk.is_complete else max(len(walk.strays), stray_count)
        if walk.deleted_paths:
            notices.append(f"deleted {text.format_count(len(walk.deleted_paths), 'expired file')} from {outbox.name}/")
        if not walk.is_complete:
            process.spawn_background("sweep", "--all", "--state-dir", outbox.project_context.state_dir)
    if stray_count:
        notices.append(format_stray_notice(outbox, stray_count))
    return notices
