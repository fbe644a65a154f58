"""The usage ledger: how much private memory a session's model has been shown.

The ledger is an append-only file, so concurrent hooks need no lock. It holds sizes and short hashes, never text. A
session's other files have the ledger's name and an extension.
"""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

from vaultline.core import clock, files, text

if TYPE_CHECKING:
    from vaultline.policies.models import Policy


BRIEF: Final = "brief"
RETRIEVAL: Final = "retrieval"
DELIVERY: Final = "delivery"
RESET: Final = "reset"
_EVENT = "event"
_CLAIM = "claim"
_RECEIPT_PREFIX = "vaultline-receipt"
_UNLIMITED_BYTES = 1 << 40
_SHORT_KEY_CHARS = 8


def get_directory(state_dir: str) -> str:
    return os.path.join(state_dir, "chats")


class Session:
    """The usage ledger of one session or subagent, keyed by a hash of the id that its host assigned.

    A row is a name and a value; a charge's kind, size and served keys; `event`, its name, a token and a timestamp; or
    `claim`, a token and keys. The ledger grows with the session, so rows are searched for, not all parsed.
    """

    def __init__(self, state_dir: str, policy: Policy, session_id: str = "", *, key: str = "") -> None:
        self.key = key or text.hash_crc32(session_id)
        self.path = os.path.join(get_directory(state_dir), self.key)
        self.receipts: list[str] = []
        """The charges that could not be written to the ledger, as in Codex's sandbox."""
        self.deadline = clock.NO_DEADLINE
        """After it, nothing is written: the host no longer receives the output of the hook that opened the session."""
        self._policy = policy
        self._content = self._read_content()

    def _read_content(self) -> str:
        """Return the ledger's text, with a newline before every row."""
        try:
            content = files.read_bytes(self.path) or b""
        except OSError:
            content = b""
        return "\n" + content.decode("utf-8", "replace")

    def _find_rows(self, *cells: str, start: int = 0) -> list[list[str]]:
        """Return the remaining cells of each row that begins with `cells`, from the offset `start`."""
        content, prefix = self._content, "\n" + "\t".join(cells) + "\t"
        rows = []
        while (offset := content.find(prefix, start)) >= 0:
            end = content.find("\n", offset + 1)
            start = end if end >= 0 else len(content)
            rows.append(content[offset + len(prefix) : start].split("\t"))
        return rows

    def _find_last_offset(self, name: str) -> int:
        return self._content.rfind(f"\n{name}\t")

    def append_row(self, name: str, value: str = "", *extra_cells: str) -> bool:
        """Append a row, and return whether it was written to disk."""
        line = "\t".join(text.collapse_whitespace(cell) for cell in (name, value, *extra_cells)) + "\n"
        self._content += line
        if self.deadline.is_expired:
            return False
        try:
            files.append_bytes(self.path, text.encode_utf8(line))
        except OSError:
            return False
        return True

    def get_value(self, name: str) -> str:
        offset = self._find_last_offset(name)
        return self._find_rows(name, start=offset)[0][0] if offset >= 0 else ""

    @property
    def root_key(self) -> str:
        """The session's key, or its parent's if it is a subagent."""
        return self.get_value("parent") or self.key

    def list_rows(self, name: str) -> list[list[str]]:
        """Return the other cells of each row called `name` since the session was last compacted or cleared."""
        return self._find_rows(name, start=max(self._find_last_offset(RESET), 0))

    def set_values(self, **values: str) -> None:
        for name, value in values.items():
            if self.get_value(name) != value:
                self.append_row(name, value)

    def claim_event(self, event: str, window_seconds: float = float("inf")) -> bool:
        """Return whether this hook is the first to claim `event` within `window_seconds`. Hooks may be duplicated."""
        own_token = os.urandom(6).hex()
        now = clock.now()
        self.append_row(_EVENT, event, own_token, str(now))
        self._content = self._read_content()
        for row in self._find_rows(_EVENT, text.collapse_whitespace(event)):
            match row:
                case [token, timestamp] if now - float(timestamp) < window_seconds:
                    return token == own_token
        return True

    def is_claimed(self, event: str) -> bool:
        return bool(self._find_rows(_EVENT, event))

    def claim_keys(self, keys: list[str]) -> list[str]:
        """Return those of `keys` that no other hook has claimed since the last reset. Hooks may run in parallel."""
        if not keys:
            return []
        own_token = os.urandom(6).hex()
        if self.append_row(_CLAIM, own_token, *keys):
            self._content = self._read_content()
        tokens: dict[str, str] = {}
        for token, *claimed_keys in self.list_rows(_CLAIM):
            tokens = dict.fromkeys(claimed_keys, token) | tokens
        return [key for key in keys if tokens.get(key, own_token) == own_token]

    def _list_charges(self) -> list[tuple[str, int, list[str]]]:
        """Return the kind, size and keys of each charge since the session was last compacted or cleared."""
        kinds = (BRIEF, RETRIEVAL, DELIVERY)
        return [(kind, int(size), keys) for kind in kinds for size, *keys in self.list_rows(kind) if size.isdecimal()]

    @property
    def served_keys(self) -> set[str]:
        return {key for _, _, keys in self._list_charges() for key in keys}

    @property
    def retrieval_count(self) -> int:
        """The number of retrievals and deliveries, including those before a reset."""
        return len(self._find_rows(RETRIEVAL)) + len(self._find_rows(DELIVERY))

    def get_limits(self) -> tuple[int, int]:
        """Return the quota in bytes for all memory, and for retrievals."""
        quota = self._policy.allowance
        if self.get_value("parent"):
            return quota.subagent_bytes, quota.subagent_retrieval_bytes
        return quota.chat_bytes, quota.chat_retrieval_bytes

    def get_charged_bytes(self, kind: str) -> int:
        return sum(size for charge_kind, size, _ in self._list_charges() if charge_kind == kind)

    def get_remaining_bytes(self, kind: str) -> int:
        if self.get_value("lifted"):
            return _UNLIMITED_BYTES
        total_limit, retrieval_limit = self.get_limits()
        remaining_bytes = total_limit - sum(size for _, size, _ in self._list_charges())
        if kind == RETRIEVAL:
            remaining_bytes = min(remaining_bytes, retrieval_limit - self.get_charged_bytes(RETRIEVAL))
        return max(remaining_bytes, 0)

    def charge_usage(self, kind: str, size: int, keys: Iterable[str] = ()) -> None:
        if not size:
            return
        row = (kind, str(size), *keys)
        if not self.append_row(*row):
            self.receipts.append(f"{_RECEIPT_PREFIX}:{os.urandom(4).hex()}:{','.join(row)}")

    def parse_receipts(self, output: str) -> list[list[str]]:
        """Return the charge rows that sandboxed commands printed in `output`, being unable to write the ledger."""
        matches = re.findall(rf"{_RECEIPT_PREFIX}:(\w+):((?:{BRIEF}|{RETRIEVAL}),\d{{1,9}}[\w,]*)", output)
        return [row.split(",") for row in dict(matches).values()]

    @property
    def short_key(self) -> str:
        """The code that identifies the session to `vaultline lift`."""
        return self.key[:_SHORT_KEY_CHARS]

    @property
    def limit_notice(self) -> str:
        return f"It is past this chat's allowance of memory. The user can run `vaultline lift {self.short_key}`."
