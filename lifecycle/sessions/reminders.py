"""Limit the reminders that ask the model for a note. A session shares the limit with its subagents."""

import os
from typing import Literal

from vaultline import policies
from vaultline.lifecycle.sessions import caller, work_log
from vaultline.lifecycle.store.usage_ledger import Session

type ReminderKind = Literal["failure", "commit", "compaction"]


def _list_granted(claims: list[dict[str, str]]) -> list[dict[str, str]]:
    """Return the `claims` that are within the limits, in order, so that parallel hooks agree without a lock."""
    limits = policies.read_data_file("learning")["reminders"]
    granted: list[dict[str, str]] = []
    for claim in claims:
        keys = [other["key"] for other in granted if other["kind"] == claim["kind"]]
        if len(granted) < limits["max_count"] and claim["key"] not in keys:
            granted.append(claim)
    return granted


def _read_claims(session: Session) -> list[dict[str, str]]:
    return [row.fields for row in work_log.WorkLog(session).list_rows("reminder")]


def claim_reminder(session: Session, kind: ReminderKind, key: str = "") -> bool:
    """Return whether the caller may send a reminder. Each pair of `kind` and `key` is granted once in a session."""
    if caller.is_memory_disabled(session) or session.deadline.is_expired:
        return False
    claim = {"kind": kind, "key": key, "token": os.urandom(6).hex()}
    if claim not in _list_granted([*_read_claims(session), claim]):
        return False
    work_log.append_row(session, "reminder", claim)
    return claim in _list_granted(_read_claims(session))


def request_reminder(session: Session, kind: ReminderKind, key: str = "", **values: str) -> str:
    """Return the reminder of `kind` with `values` filled in, or "" if it is not granted."""
    return format_reminder(kind, **values) if claim_reminder(session, kind, key) else ""


def format_reminder(kind: ReminderKind, **values: str) -> str:
    lines: dict[str, str] = policies.read_data_file("learning")["reminders"]["lines"]
    return f"{lines[kind].format(**values)} {lines['suffix']}"
