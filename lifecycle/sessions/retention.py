"""Track the retention periods of captured turns and usage ledgers, and find and delete expired files.

A policy belongs to a branch, but deletion is permanent. The longest period that any known policy of a project has set
is therefore stored in its vault's state, and only `reset_retention` lowers it.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypedDict

from vaultline.core import clock, files
from vaultline.lifecycle.store import layout, local_history, usage_ledger
from vaultline.lifecycle.store.vault import Vault

if TYPE_CHECKING:
    from vaultline.policies.models import Policy

_RETENTION_FILE = "retention.json"
_TIPS_FILE = "retention-tips.json"


class RetentionDays(TypedDict):
    history_days: int
    chat_days: int


def _compute_max_days(policies: Sequence[Policy], history_days: int = 0, chat_days: int = 0) -> RetentionDays:
    return {
        "history_days": max([history_days, *(policy.lifetimes.history_days for policy in policies)]),
        "chat_days": max([chat_days, *(policy.lifetimes.chat_days for policy in policies)]),
    }


def get_days(vault: Vault) -> RetentionDays:
    """Return the longer of the stored periods and those of the vault's policy."""
    return _compute_max_days([vault.policy], **files.read_state(vault.get_state_path(_RETENTION_FILE)))


def extend_retention(vault: Vault, other_policies: Sequence[Policy] = ()) -> RetentionDays:
    """Raise the stored periods to those of the vault's policy and `other_policies`, where these are longer."""
    path = vault.get_state_path(_RETENTION_FILE)
    policies = [vault.policy, *other_policies]
    record = files.read_state(path)
    if _compute_max_days(policies, **record) != record:
        with files.update_state(path) as record:
            record.update(_compute_max_days(policies, **record))
    return _compute_max_days(policies, **record)


def reset_retention(vault: Vault, other_policies: Sequence[Policy]) -> RetentionDays:
    """Replace the stored periods with the longest of the vault's policy and `other_policies`."""
    lifetimes = _compute_max_days([vault.policy, *other_policies])
    with files.update_state(vault.get_state_path(_RETENTION_FILE)) as record:
        record.update(lifetimes)
    return lifetimes


def get_processed_tips(vault: Vault) -> set[str]:
    """Return the commits whose policies have been recorded, or overridden by a reset."""
    return set(files.read_state(vault.get_state_path(_TIPS_FILE)).get("tips", ()))


def mark_tips_processed(vault: Vault, tips: Iterable[str]) -> None:
    with files.update_state(vault.get_state_path(_TIPS_FILE)) as state:
        state["tips"] = sorted({*state.get("tips", ()), *tips})


def _list_names(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except FileNotFoundError, NotADirectoryError:
        return []


def iter_expired_history(vault: Vault, history_days: int) -> Iterator[str]:
    """Yield this device's history files that are older than `history_days`."""
    for root in (vault.root, local_history.get_root(vault)):
        yield from _find_expired_files(vault, os.path.join(root, layout.HISTORY), history_days)


def _find_expired_files(vault: Vault, directory: str, history_days: int) -> Iterator[str]:
    cutoff_day = clock.format_date(max(clock.now() - history_days * clock.DAY_SECONDS, clock.DAY_SECONDS))
    for day in (name for name in _list_names(directory) if name < cutoff_day):
        day_directory = os.path.join(directory, day)
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", day):
            continue
        for name in _list_names(day_directory):
            is_from_device = re.fullmatch(rf"[0-9a-f]{{16}}-{re.escape(vault.connection.device_id)}-\d+\.md", name)
            if is_from_device and not any(files.is_link(os.lstat(path)) for path in (directory, day_directory)):
                yield os.path.join(day_directory, name)


def delete_history(vault: Vault, path: str) -> None:
    files.remove_file(path)
    files.remove_file(vault.cache.get_path("history.sqlite"))
    with contextlib.suppress(OSError):  # the directory still has other files
        os.rmdir(os.path.dirname(path))


def iter_expired_sessions(state_dir: str) -> Iterator[str]:
    """Yield the session files older than the longest `chat_days` of any project. All projects share one directory."""
    vaults_dir = os.path.join(state_dir, "vaults")
    directory = usage_ledger.get_directory(state_dir)
    records = [files.read_state(os.path.join(vaults_dir, name, _RETENTION_FILE)) for name in _list_names(vaults_dir)]
    retention_days = [record["chat_days"] for record in records if record]
    if not retention_days:
        return
    cutoff = clock.now() - max(retention_days) * clock.DAY_SECONDS
    for name in _list_names(directory):
        path = os.path.join(directory, name)
        try:
            if os.path.isfile(path) and os.path.getmtime(path) < cutoff:
                yield path
        except FileNotFoundError:  # a call context that was just consumed
            continue
