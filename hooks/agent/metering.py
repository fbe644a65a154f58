"""Charge a session for the memory that a sandboxed `vaultline` command printed, which it could not record itself.

The tool result's hook does this. If the MCP server is down, the tool guard does it before the next such command.
"""

import json
import re

from vaultline.hooks import hosts
from vaultline.hooks.hosts.events import Event, ShellCall
from vaultline.lifecycle.store import usage_ledger

_METERED_COMMAND_PATTERN = r"vaultline(?:\.exe)?['\"]? +(?:recall|show|brief|match)\b"
_STDERR_REDIRECT_PATTERN = r"2>\s*[^&\s]"
_HOOK_OVERLAP_SECONDS = 0.02  # deduplication window for a call with no id: only concurrent hooks are duplicates
_MAX_TRACKED_CALLS = 16
_UNMETERED_DENIAL = (
    "the MCP server is down, so this output could not be counted against the chat's allowance. Run one plain "
    "`vaultline …` command per call, with nothing before or after it."
)


def _is_metered(script: str) -> bool:
    return "vaultline" in script and bool(re.search(_METERED_COMMAND_PATTERN, script))


def _get_result_event_name(call_id: str) -> str:
    """Return the event that a hook claims in the usage ledger before it charges the result of `call_id`."""
    return f"after {call_id}"


def check_call(event: Event, script: str, session: usage_ledger.Session, is_turn_unhandled: bool) -> str:
    """Charge `session` for earlier calls whose results no hook received. Return the reason to deny `script`, or ""."""
    if not (_is_metered(script) and event.call_id):
        return ""
    from vaultline.hooks.agent import approval_rules

    call_ids = session.get_value("metered_calls").split()
    pending_ids = [call_id for call_id in call_ids if not session.is_claimed(_get_result_event_name(call_id))]
    charged_ids = [call_id for call_id in pending_ids if _charge_from_transcript(event, call_id, session)]
    if charged_ids:
        session.set_values(unhandled_turn=event.turn_key)
    is_server_down = is_turn_unhandled or (event.turn_key and session.get_value("unhandled_turn") == event.turn_key)
    # A single command stays within the quota by itself. The output of several would have to be withheld afterwards.
    if is_server_down and hosts.get_host(event.host_name).CAN_WITHHOLD_OUTPUT and not approval_rules.is_literal(script):
        return _UNMETERED_DENIAL
    session.set_values(metered_calls=" ".join([*pending_ids, event.call_id][-_MAX_TRACKED_CALLS:]))
    return ""


def _charge_from_transcript(event: Event, call_id: str, session: usage_ledger.Session) -> bool:
    """Charge the receipts that the call `call_id` printed, and return whether there were any."""
    from vaultline.hooks.hosts import transcript_tail

    rows = list(transcript_tail.iter_last_rows(event.transcript_file, call_id))
    receipts = session.parse_receipts(json.dumps(rows))
    if not (receipts and session.claim_event(_get_result_event_name(call_id))):
        return False
    for receipt in receipts:
        session.append_row(*receipt)
    return True


def charge_output(event: Event, session: usage_ledger.Session) -> str:
    """Charge `session` for the output of `event`. Return the feedback for the model if that exceeds its quota."""
    script = event.call.script if isinstance(event.call, ShellCall) else ""
    window_seconds = float("inf") if event.call_id else _HOOK_OVERLAP_SECONDS
    if not (_is_metered(script) and session.claim_event(_get_result_event_name(event.call_id), window_seconds)):
        return ""
    remaining_bytes = session.get_remaining_bytes(usage_ledger.RETRIEVAL)
    receipts = session.parse_receipts(event.call_output)
    is_uncharged = not receipts and session.get_value("charges_before") == str(session.retrieval_count)
    if is_uncharged and re.search(_STDERR_REDIRECT_PATTERN, script):
        output_bytes = len(event.call_output.encode("utf-8", "replace"))
        receipts = [[usage_ledger.RETRIEVAL, str(output_bytes)]]  # the redirection discarded the receipt
    # Sandboxed commands cannot write the usage ledger, so all those in one script saw the same remaining quota.
    is_over_quota = sum(int(size) for kind, size, *_ in receipts if kind == usage_ledger.RETRIEVAL) > remaining_bytes
    if is_over_quota and hosts.get_host(event.host_name).CAN_WITHHOLD_OUTPUT:
        return f"This output was held back; ask for less. {session.limit_notice}"
    for receipt in receipts:
        session.append_row(*receipt)
    return f"Ask for no more memory after this output. {session.limit_notice}" if is_over_quota else ""
