"""Answer the prompts and tool results that a host sends as `mcp_tool` hooks, with the handlers of `vaultline hook`.

`tools/list` omits the tool, so a model cannot call it. Its arguments are still untrusted: it accepts no event that
starts a session or resets a quota, and no session that a command hook has not recorded.
"""

import contextlib
import json
import os
from collections.abc import Mapping

import anyio
import anyio.to_thread

from vaultline import policies
from vaultline.core import clock, paths
from vaultline.core.errors import UsageError, describe_error
from vaultline.hooks import hosts
from vaultline.hooks.agent import dispatch, session_context
from vaultline.hooks.hosts import mcp_hooks
from vaultline.hooks.hosts.events import Event

_EVENT_KINDS = ("prompt", "tool_result")


class EventHandler:
    """Handles one event at a time, so that concurrent tool results cannot deliver one note twice."""

    def __init__(self) -> None:
        self._timeout_seconds = policies.get_default_limit("hook_seconds")
        self._max_bytes = int(policies.get_default_limit("hook_payload_bytes"))
        self._recorded_ids: set[str] = set()
        self._lock = anyio.Lock(fast_acquire=True)

    async def handle_call(self, arguments: Mapping[str, object], meta: Mapping[str, object]) -> str:
        """Return what a command hook would print. A handler that times out is abandoned, and releases the lock."""
        event = _parse_event(arguments, meta)
        event.deadline = clock.Deadline(self._timeout_seconds)
        with anyio.move_on_after(self._timeout_seconds):
            async with self._lock:
                output = await anyio.to_thread.run_sync(self._handle_event, event, arguments, abandon_on_cancel=True)
                return json.dumps(output)
        return json.dumps(dispatch.build_error_output(event, dispatch.TIMEOUT_CAUSE))

    def _handle_event(self, event: Event, arguments: Mapping[str, object]) -> dict[str, object]:
        try:
            dispatch.check_payload_size(len(json.dumps(arguments, ensure_ascii=False).encode()), self._max_bytes)
            _resume_erasures()
            caller_id = event.subagent_id or event.session_id
            if not (caller_id in self._recorded_ids or session_context.is_session_recorded(event)):
                return {}
            self._recorded_ids.add(caller_id)
            return dispatch.handle_event(event)
        except Exception as error:
            return dispatch.build_error_output(event, describe_error(error))


def _parse_event(arguments: Mapping[str, object], meta: Mapping[str, object]) -> Event:
    host_name = str(arguments.get(mcp_hooks.HOST_ARGUMENT))
    if host_name in hosts.NAMES:
        host = hosts.get_host(host_name)
        caller_id = (host.parse_mcp_caller(meta) or {}).get("session_id", "")
        event = host.parse_event(mcp_hooks.restore_payload(arguments, caller_id))
        if event.kind in _EVENT_KINDS:
            return event
    raise UsageError(f"`{mcp_hooks.TOOL_NAME}` takes only a host's prompts and tool results")


def _resume_erasures() -> None:
    """Complete any `forget` that was killed, as every command does when it starts."""
    with contextlib.suppress(OSError):
        if os.listdir(paths.get_erasure_directory()):
            from vaultline.lifecycle.memory import erasure

            erasure.resume_erasures()
