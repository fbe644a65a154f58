"""Detect a prompt that no hook handled, because the MCP server was down or its hook was not trusted."""

import contextlib

from vaultline.core import files
from vaultline.hooks import hosts
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.sessions import caller
from vaultline.lifecycle.store.usage_ledger import Session
from vaultline.lifecycle.workspace import ProjectContext


def record_prompt(event: Event, project_context: ProjectContext) -> None:
    """Record that a hook has received the prompt `event`."""
    with contextlib.suppress(OSError):
        if event.turn_key:
            caller.record_turn(project_context.state_dir, event.session_id, event.turn_key)
        files.remove_file(project_context.connections[0].get_missed_prompt_path(event.host_name))


def is_turn_unhandled(event: Event, project_context: ProjectContext) -> bool:
    """Return whether no hook has received a prompt in the turn of `event`. A turn may also have had no prompt."""
    if event.subagent_id or not event.turn_key:
        return False
    return not caller.is_turn_recorded(project_context.state_dir, event.session_id, event.turn_key)


def report_missed_prompt(event: Event, project_context: ProjectContext, session: Session) -> str:
    """Record the miss for `doctor`. Return a message for the user if it is the first in `session`, else ""."""
    try:
        files.touch_file(project_context.connections[0].get_missed_prompt_path(event.host_name))
    except OSError:  # a full disk also keeps a handled prompt from being recorded
        return ""
    if not session.claim_event("missed-prompt"):
        return ""
    fix = hosts.get_integration(event.host_name).SERVER_HINT
    return f"Vaultline: your prompt did not reach its MCP server, so no notes were delivered. To fix it, {fix}."
