"""Search for many regular expressions at once, with hyperscan if it is installed and otherwise with `re`."""

import importlib
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from vaultline.core.cache import Cache

type Span = tuple[int, int]
type Trigger = tuple[int, int]
"""The pattern index and end offset of one match."""
type Search = Callable[[bytes], list[Trigger]]
type CacheSlot = tuple[Cache, str, object]
"""The cache, entry name and key under which a compiled database is stored."""

_NO_DATABASE = b"none"

hyperscan: Any
try:
    hyperscan = importlib.import_module("hyperscan")
except ImportError:
    hyperscan = None


def compile_search(load_patterns: Callable[[], Sequence[bytes]], slot: CacheSlot, hint_count: int = 0) -> Search:
    """Return a search function for the patterns. `load_patterns` is not called if `slot` has a usable database.

    Each of the first `hint_count` patterns reports at most one match.
    """
    return _compile_hyperscan(load_patterns, slot, hint_count) or _compile_re(load_patterns(), hint_count)


def _compile_hyperscan(load_patterns: Callable[[], Sequence[bytes]], slot: CacheSlot, hint_count: int) -> Search | None:
    if hyperscan is None:
        return None

    def build_database() -> bytes:
        patterns = load_patterns()
        if not patterns:
            return _NO_DATABASE
        database = hyperscan.Database()
        flags = [hyperscan.HS_FLAG_SINGLEMATCH if index < hint_count else 0 for index in range(len(patterns))]
        try:
            database.compile(expressions=patterns, ids=list(range(len(patterns))), flags=flags)
        except hyperscan.error:  # a project's own rule uses syntax that only `re` has
            return _NO_DATABASE
        return bytes(hyperscan.dumpb(database))

    cache, name, key = slot
    database = cache.get_unpacked(name, key, build_database, _load_database)
    if database is None:
        return None

    def search_database(data: bytes) -> list[Trigger]:
        triggers: list[Trigger] = []
        database.scan(data, _collect_trigger, context=triggers)
        return triggers

    return search_database


def _load_database(compiled: bytes) -> Any:
    if compiled == _NO_DATABASE:
        return None
    try:
        database = hyperscan.loadb(compiled, hyperscan.HS_MODE_BLOCK)
        database.scratch = hyperscan.Scratch(database)
    except hyperscan.error as error:  # damaged, or compiled by another hyperscan or for another processor
        raise ValueError from error
    return database


def _collect_trigger(index: int, _start: int, end: int, _flags: int, triggers: list[Trigger]) -> None:
    triggers.append((index, end))


def _compile_re(patterns: Sequence[bytes], hint_count: int) -> Search:
    compiled = [re.compile(pattern) for pattern in patterns]
    return lambda data: [
        (index, match.end())
        for index, pattern in enumerate(compiled)
        if (first_match := pattern.search(data))  # most patterns have none, and an iterator costs more than a search
        for match in islice(pattern.finditer(data, first_match.start()), 1 if index < hint_count else None)
    ]
