"""The inputs of a guard: the `Text`, `Entry` or `Change` to check, and the `Context` with the policy."""

import functools
import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from vaultline.core.cache import Cache
from vaultline.guards.matching.patterns import PatternMatcher

if TYPE_CHECKING:
    from vaultline.guards.matching.private_data import PrivateData, PrivateSearch
    from vaultline.policies.models import Policy


# Git file modes.
FILE_MODE = "100644"
LINK_MODE = "120000"
SUBMODULE_MODE = "160000"

# Strictness levels. A token rule applies if its `strictness` is at most the context's.
STORED_NOTE = 0
COMMIT = 1
VAULT_WRITE = 2


class Readable(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


class TeeReader:
    def __init__(self, stream: Readable, on_read: Callable[[bytes], None]) -> None:
        self._stream = stream
        self._on_read = on_read

    def read(self, size: int = -1, /) -> bytes:
        data = self._stream.read(size)
        self._on_read(data)
        return data

    def read_to_end(self, chunk_bytes: int) -> None:
        while self.read(chunk_bytes):
            pass


class TreeView(Protocol):
    """Read-only access to the files of the index or a commit."""

    def find_paths(self, *names: str) -> list[str]:
        """Return the paths, in any directory, whose base name is in `names`."""

    def read(self, path: str, follow_links: bool = True) -> bytes | None:
        """Return the content of `path`, or None if the tree has no such file."""

    def read_overlay(self) -> bytes | None:
        """Return the project's policy file as tracked in this tree."""


class Context:
    """The policy, and the vault's private data if there is a vault."""

    def __init__(
        self, policy: Policy, cache: Cache, private: PrivateData | None = None, strictness: int = COMMIT
    ) -> None:
        self.policy = policy
        self.cache = cache
        self.private = private
        self.strictness = strictness
        self._patterns: dict[tuple[bytes, ...], PatternMatcher] = {}

    def get_patterns(self, triggers: tuple[bytes, ...]) -> PatternMatcher:
        """Return the matcher for the policy's patterns and the guards' `triggers`, compiled on first use."""
        if triggers not in self._patterns:
            self._patterns[triggers] = PatternMatcher(self.policy, self.cache, triggers)
        return self._patterns[triggers]

    def derive_context(self, strictness: int) -> Context:
        """Return a context that differs only in `strictness`, and shares the compiled patterns."""
        context = Context(self.policy, self.cache, self.private, strictness)
        context._patterns = self._patterns
        return context

    @functools.cached_property
    def private_search(self) -> PrivateSearch | None:
        if self.private is None:
            return None
        from vaultline.guards.matching.private_data import PrivateSearch

        return PrivateSearch(self.private, self.policy)


class Text:
    """UTF-8 content, with its pattern triggers, passage matches and candidate private terms."""

    __slots__ = ("data", "matches", "names", "patterns", "triggers")

    def __init__(self, data: bytes, patterns: PatternMatcher, private_search: PrivateSearch | None) -> None:
        self.data = data
        self.matches = private_search.passage_matcher.find_matches(data) if private_search else []
        self.names = private_search.term_matcher.find_terms(data) if private_search else []
        self.patterns = patterns
        self.triggers = patterns.search(data)

    @property
    def is_candidate(self) -> bool:
        return bool(self.triggers or self.matches or self.names)

    def line_at(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1


class Entry:
    """One path in the index, in a commit or, if `oid` is empty, in the work tree."""

    __slots__ = ("before", "commit", "mode", "oid", "path", "size", "target")

    def __init__(
        self, path: str, mode: str, oid: str = "", commit: str | None = None, before: tuple[str, ...] = ()
    ) -> None:
        self.path = path
        self.mode = mode
        self.oid = oid
        self.commit = commit
        self.before = before
        """The path's object ids in the parent commits. Hits that those objects already have are not reported."""
        self.size = 0
        self.target = b""
        """The target, if the entry is a symbolic link."""


class Change(NamedTuple):
    """A tree, its base tree, and the paths that differ between them. If `touched` is None, check every path."""

    tree: TreeView
    base: TreeView | None
    touched: set[str] | None

    def has_changed_file(self, *names: str) -> bool:
        return self.touched is None or any(posixpath.basename(path) in names for path in self.touched)
