"""Decide from a checkpoint, its work log and git whether a session left its work unfinished."""

import os
from typing import NamedTuple

from vaultline.core import files
from vaultline.core.repository import Repo
from vaultline.lifecycle.sessions import work_log
from vaultline.lifecycle.sessions.checkpoints import Checkpoint
from vaultline.lifecycle.workspace import Workspace

_MAX_QUERIED_PATHS = 100  # a command line on Windows has at most 32,767 characters


class WorkState(NamedTuple):
    checkpoint: Checkpoint
    changed_paths: list[str]
    failing_commands: list[str]
    active_at: float
    """The timestamp of the session's last prompt, answer or logged tool result."""


def load_state(workspace: Workspace, checkpoint: Checkpoint) -> WorkState:
    session = workspace.open_session(key=checkpoint.key)
    active_at = max(checkpoint.updated_at, get_mtime(work_log.get_path(session)))
    changed_paths = work_log.list_changed_paths(session)
    if checkpoint.has_missed_events and (repo := workspace.repo):  # no hook logged the edits, so go by their mtimes
        end = active_at + workspace.policy.checkpoints.transcript_lag_seconds
        dirty_paths = _list_uncommitted(workspace, repo, []) or []
        recent_paths = [path for path in dirty_paths if checkpoint.started_at <= get_mtime(repo.get_path(path)) <= end]
        changed_paths = list(dict.fromkeys(changed_paths + recent_paths))
    failing_commands = [checkpoint.last_failure] if checkpoint.last_failure else work_log.list_failing_commands(session)
    return WorkState(checkpoint, changed_paths, failing_commands, active_at)


def get_mtime(path: str) -> float:
    """Return the mtime of `path`, or 0 if it is missing."""
    signature = files.read_signature(path)
    return signature[1] / 1e9 if signature else 0


def _query_git(workspace: Workspace, repo: Repo, *arguments: str) -> list[str] | None:
    """Return the NUL-separated output of a git command, or None if it fails or times out."""
    from vaultline.core import git

    timeout = workspace.policy.checkpoints.git_seconds
    try:
        return git.split_fields(git.run_command(repo, "--literal-pathspecs", *arguments, timeout=timeout))
    except git.GitError:
        return None


def _list_uncommitted(workspace: Workspace, repo: Repo, paths: list[str]) -> list[str] | None:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    entries = _query_git(workspace, repo, "status", *options, "--", *paths)
    return None if entries is None else [entry[len("XY ") :] for entry in entries]


def _list_committed_since(workspace: Workspace, repo: Repo, paths: list[str], timestamp: float) -> list[str]:
    if 0 < get_mtime(os.path.join(repo.git_dir, "logs", "HEAD")) < timestamp:  # HEAD has not moved since
        return []
    options = (f"--since=@{int(timestamp)}", "--format=", "--name-only", "--no-renames", "-z")
    return _query_git(workspace, repo, "log", *options, "--", *paths) or []


def is_unfinished(workspace: Workspace, state: WorkState) -> bool:
    checkpoint, repo = state.checkpoint, workspace.repo
    if repo and (paths := state.changed_paths[-_MAX_QUERIED_PATHS:]):
        committed_paths = _list_committed_since(workspace, repo, paths, state.active_at)
        uncommitted_paths = _list_uncommitted(workspace, repo, paths)
        if set(paths if uncommitted_paths is None else uncommitted_paths).difference(committed_paths):
            return True
        if committed_paths:
            return False
    if checkpoint.is_turn_open or state.failing_commands:
        return True
    from vaultline.lifecycle.sessions import checkpoint_text

    return checkpoint_text.has_next_step(checkpoint.answer, workspace.policy.checkpoints)
