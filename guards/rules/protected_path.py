"""A path that never belongs in git: the vault link, the outbox, an agent's state or credentials, `.env`.

Letter case makes no difference. `.env.example` and its like are fine. A project adds its own
patterns under `[[protected]]` in `.vaultline.toml`.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from vaultline.guards.context import Context, Entry
from vaultline.guards.findings import Hit

if TYPE_CHECKING:
    from vaultline.policies.models import Policy


RULE = "protected-path"
FIX = "untrack it with `git rm --cached`, and ignore it"


@functools.lru_cache(4096)  # the same paths recur throughout a history
def get_protected_name(path: str, policy: Policy) -> str:
    """Return the name of the rule that protects `path`, or an empty string."""
    path = path.lower()
    for rule in policy.path_rules:
        for hint in rule.hints:  # much faster than the patterns, and rejects nearly every path
            if hint in path:
                break
        else:
            continue
        candidate_patterns = [pattern for hint, pattern in zip(rule.hints, rule.matches, strict=True) if hint in path]
        if _has_match(candidate_patterns, path) and not _has_match(rule.exceptions, path):
            return rule.name
    return ""


def _has_match(patterns: Iterable[str], path: str) -> bool:
    return any(re.search(pattern, path) for pattern in patterns)


def in_entry(entry: Entry, context: Context) -> Iterator[Hit]:
    name = get_protected_name(entry.path, context.policy)
    if name:
        yield Hit(RULE, f"is a protected path: {name}")
