"""This device's evidence for candidates: the chats in which they applied or were proposed again, and their offers.

The state file is outside the vault. It holds hashes and timestamps, never text.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from vaultline import policies
from vaultline.core import clock, files, text
from vaultline.core.errors import VaultlineError
from vaultline.lifecycle.store import layout
from vaultline.lifecycle.store.usage_ledger import Session
from vaultline.lifecycle.store.vault import Vault

type Occurrence = Literal["chats", "error_chats", "proposals"]
type State = dict[str, dict[str, list[Any]]]
"""By candidate key: the chat keys of each `Occurrence`, and the timestamps of offers and of the last postponement."""

_STATE_FILE = "evidence.json"
_OFFERS_BY_STRENGTH = {True: "strong_offers", False: "weak_offers"}
_POSTPONEMENTS = "postponements"
_OFFER_EVENT = "offer"
_HOUR_SECONDS = 3600


class Evidence(TypedDict):
    chat_count: int
    """The other chats in which a trigger matched."""
    error_chat_count: int
    """Those in which it was an error."""
    proposal_count: int
    summary: str
    """The counts in words, or "" if there is no evidence."""


def get_rules() -> dict[str, Any]:
    return policies.read_data_file("evidence")


def get_key(path: str) -> str:
    return text.hash_crc32(path)


def _parse_state(raw_state: dict[str, Any]) -> State:
    """Drop the values of a damaged file that have the wrong type."""
    return {
        key: {name: values for name, values in entry.items() if isinstance(values, list)}
        for key, entry in raw_state.items()
        if isinstance(entry, dict)
    }


def load_state(vault: Vault) -> State:
    try:
        return _parse_state(files.read_state(vault.get_state_path(_STATE_FILE)))
    except OSError:
        return {}


@contextlib.contextmanager
def _update_state(vault: Vault) -> Iterator[State]:
    """Yield the state under its lock. Files that have left the candidates' directory lose their entries."""
    with files.update_state(vault.get_state_path(_STATE_FILE)) as raw_state:
        state = _parse_state(raw_state)
        yield state
        live_keys = set(map(get_key, vault.list_files(layout.CANDIDATES).files))
        raw_state.clear()
        raw_state.update((key, entry) for key, entry in state.items() if key in live_keys)


def _ignore_write_errors() -> contextlib.suppress:
    """Evidence only orders a queue, so a read-only or locked state file must not fail the caller."""
    return contextlib.suppress(OSError, VaultlineError)


def prune_state(vault: Vault) -> None:
    if os.path.exists(vault.get_state_path(_STATE_FILE)):
        with _ignore_write_errors(), _update_state(vault):
            pass


def record_occurrences(vault: Vault, chat_key: str, occurrences: list[tuple[str, Occurrence]]) -> None:
    """Count `chat_key` once for each pair of a candidate's path and a kind in `occurrences`."""
    with _ignore_write_errors(), _update_state(vault) as state:
        for path, kind in occurrences:
            chat_keys = state.setdefault(get_key(path), {}).setdefault(kind, [])
            if chat_key not in chat_keys and len(chat_keys) < get_rules()["max_count"]:
                chat_keys.append(chat_key)


def record_postponement(vault: Vault, path: str) -> None:
    with _ignore_write_errors(), _update_state(vault) as state:
        state.setdefault(get_key(path), {})[_POSTPONEMENTS] = [clock.now()]


def _list_recent(entry: dict[str, list[Any]], name: str, seconds: float) -> list[float]:
    return [value for value in entry.get(name, ()) if isinstance(value, float) and clock.now() - value < seconds]


def _is_offer_due(state: State, key: str, is_strong: bool) -> bool:
    rules = get_rules()["offers"]
    entry, name = state.get(key, {}), _OFFERS_BY_STRENGTH[is_strong]
    if _list_recent(entry, _POSTPONEMENTS, rules["postponed_days"] * clock.DAY_SECONDS):
        return False
    offer_count = len(_list_recent(entry, name, rules["window_days"] * clock.DAY_SECONDS))
    if is_strong:
        return bool(offer_count < rules["max_error_offers"])
    interval = rules["other_offer_interval_hours"] * _HOUR_SECONDS
    has_recent_offer = any(_list_recent(other, name, interval) for other in state.values())
    return offer_count < rules["max_other_offers"] and not has_recent_offer


def claim_offer(vault: Vault, session: Session | None, path: str, *, is_strong: bool) -> bool:
    """Return whether the model of `session` may be told to offer the form of the candidate at `path`, and record it."""
    if session is None or session.get_value("parent") or session.get_value("scripted"):
        return False
    rules, key = get_rules()["offers"], get_key(path)
    slots = [f"{_OFFER_EVENT} {index}" for index in range(rules["max_per_chat"])]
    if all(map(session.is_claimed, slots)) or not _is_offer_due(load_state(vault), key, is_strong):
        return False
    if not (session.claim_event(f"{_OFFER_EVENT} {key}") and any(map(session.claim_event, slots))):
        return False
    with _ignore_write_errors(), _update_state(vault) as state:
        entry, name = state.setdefault(key, {}), _OFFERS_BY_STRENGTH[is_strong]
        entry[name] = [*_list_recent(entry, name, rules["window_days"] * clock.DAY_SECONDS), clock.now()]
        return True
    return False  # an offer that is not recorded would be repeated in every chat


def build_evidence(state: State, path: str, repeat_count: int) -> Evidence:
    """Return the evidence for the candidate at `path`, which has `repeat_count` other wordings in the vault."""
    entry = state.get(get_key(path), {})
    chat_count, error_chat_count = len(entry.get("chats", ())), len(entry.get("error_chats", ()))
    proposal_count = 1 + repeat_count + len(entry.get("proposals", ()))
    parts = []
    if chat_count:
        errors = " with its error" if error_chat_count == chat_count else f", {error_chat_count} with its error"
        parts.append(f"came up in {text.format_count(chat_count, 'chat')}{errors if error_chat_count else ''}")
    if proposal_count > 1:
        parts.append("proposed twice" if proposal_count == 2 else f"proposed {proposal_count} times")
    return {
        "chat_count": chat_count,
        "error_chat_count": error_chat_count,
        "proposal_count": proposal_count,
        "summary": "; ".join(parts),
    }


def compute_weight(evidence: Evidence | None) -> int:
    if not (evidence and evidence["summary"]):
        return 0
    weights = get_rules()["weights"]
    return int(
        weights["chat"] * evidence["chat_count"]
        + weights["error_chat"] * evidence["error_chat_count"]
        + weights["proposal"] * (evidence["proposal_count"] - 1)
    )
