"""The guard protocols, and every guard listed by input type. A guard is a module in `rules/`."""

from collections.abc import Iterator
from typing import Protocol

from vaultline.guards.context import Change, Context, Entry, Text
from vaultline.guards.findings import Hit
from vaultline.guards.rules import (
    boundary_file,
    byte_budget,
    ignore_rules,
    private_marker,
    private_term,
    protected_path,
    secret,
    unsafe_link,
    vault_text,
)


class Guard(Protocol):
    """A guard module. `vaultline policy explain` prints its docstring."""

    RULE: str
    FIX: str


class TextGuard(Guard, Protocol):
    """Checks file content, names and messages."""

    @property
    def TRIGGERS(self) -> tuple[bytes, ...]:
        """Regular expressions, at least one of which matches any text in which the guard can find a hit.

        No guard runs on text that matches no trigger of a guard, the policy or the vault.
        """

    def in_text(self, text: Text, context: Context) -> Iterator[Hit]: ...


class EntryGuard(Guard, Protocol):
    """Checks a path, with its size and link target."""

    def in_entry(self, entry: Entry, context: Context) -> Iterator[Hit]: ...


class TreeGuard(Guard, Protocol):
    """Checks a whole tree, given its base tree and the changed paths."""

    def in_tree(self, change: Change, context: Context) -> Iterator[Hit]: ...


IN_TEXT: list[TextGuard] = [private_marker, secret, vault_text, private_term]
IN_ENTRY: list[EntryGuard] = [protected_path, unsafe_link, byte_budget]
IN_TREE: list[TreeGuard] = [byte_budget, ignore_rules, boundary_file]

GUARDS: dict[str, Guard] = {guard.RULE: guard for guard in (*IN_TEXT, *IN_ENTRY, *IN_TREE)}
TRIGGERS = tuple(trigger for guard in IN_TEXT for trigger in guard.TRIGGERS)

UNWAIVABLE_RULE = private_marker.RULE
VAULT_RULES = (vault_text.RULE, private_term.RULE)
