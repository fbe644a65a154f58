"""Resolve the project context, workspace and session of an event."""

import os

from vaultline.core import repository
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.sessions import caller
from vaultline.lifecycle.store import usage_ledger
from vaultline.lifecycle.workspace import ProjectContext, Workspace


def _is_launch(event: Event) -> bool:
    """Return whether `event` sets the session's start directory. A resume does; a compaction or a subagent does not."""
    return event.kind == "session_start" and event.start_reason != "compacted" and not event.subagent_id


def get_project_context(event: Event) -> ProjectContext:
    """Return the project that the session started in, or that of the current directory if it started in none."""
    current_context = ProjectContext(repository.find_repo(event.directory))
    if _is_launch(event):
        start_directory = event.launch_directory or event.directory
    else:
        start_directory = caller.get_start_directory(current_context.state_dir, event.session_id)
    if not start_directory or (current_context.repo and current_context.repo.root == start_directory):
        return current_context
    repo = repository.find_repo(start_directory)
    if repo is None:
        return current_context
    project_context = ProjectContext(repo.find_worktree(event.directory) or repo)
    return project_context if project_context.project else current_context


def is_session_recorded(event: Event) -> bool:
    """Return whether a hook has recorded the start of the session or subagent of `event`."""
    state_dir = ProjectContext(repository.find_repo(event.directory)).state_dir
    return bool(caller.get_start_directory(state_dir, event.subagent_id or event.session_id))


def open_session(event: Event, project_context: ProjectContext) -> tuple[Workspace, usage_ledger.Session]:
    """Open the workspace and session of `event`. A subagent has a session of its own, which references its parent."""
    workspace = Workspace(project_context)
    session_id = event.session_id or os.urandom(8).hex()
    session = workspace.session = workspace.open_session(event.subagent_id or session_id)
    session.deadline = event.deadline
    state_dir, repo = project_context.state_dir, project_context.repo
    if _is_launch(event) or not caller.get_start_directory(state_dir, session_id):
        caller.set_start_directory(state_dir, session_id, repo.root if repo else os.path.abspath(event.directory))
    session.set_values(host=event.host_name, model=event.model or session.get_value("model"))
    if event.subagent_id and not session.get_value("parent"):
        # In Codex, a subagent's shell knows only its own id.
        caller.set_start_directory(state_dir, event.subagent_id, caller.get_start_directory(state_dir, session_id))
        parent = workspace.open_session(session_id)
        model = session.get_value("model") or parent.get_value("model")
        session.set_values(parent=parent.key, off=parent.get_value("off"), model=model)
    return workspace, session
