"""Run the detect-secrets detectors offline, on bounded windows of bytes.

Only each detector's regular expressions are used: the library's file reader skips many files, its settings are global,
and its command verifies secrets over the network.
"""

import functools
import re
from collections.abc import Iterator

from vaultline.core import files
from vaultline.core.cache import Cache, get_library_signature
from vaultline.guards.matching.engine import Span

_LOOKBEHIND_BYTES = 96
_LOOKAHEAD_BYTES = 1200
_MIN_VALUE_BYTES = 16  # a shorter group is only a token's prefix, such as "ghp"


def _load_patterns() -> dict[str, list[tuple[str, int]]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    return {
        plugin.__name__: [(regex.pattern, int(regex.flags & ~re.UNICODE)) for regex in plugin.denylist]
        for plugin in get_mapping_from_secret_type_to_class().values()
        if hasattr(plugin, "denylist")
    }


@functools.cache
def _get_cached_patterns(cache: Cache) -> dict[str, list[tuple[str, int]]]:
    key = (get_library_signature("detect_secrets"), files.read_signature(__file__))
    return cache.get_shared("detectors", key, _load_patterns)


@functools.cache
def _compile_detector(name: str, cache: Cache) -> list[re.Pattern[bytes]]:
    return [re.compile(source.encode(), flags) for source, flags in _get_cached_patterns(cache)[name]]


def compute_window(data: bytes, position: int) -> tuple[Span, int]:
    """Return the span of the line around `position`, and the offset up to which it covers later triggers."""
    start = max(position - _LOOKBEHIND_BYTES, 0)
    start = data.rfind(b"\n", start, position) + 1 or start
    end = data.find(b"\n", position, position + _LOOKAHEAD_BYTES)
    if end >= 0:
        return (start, end), end
    return (start, position + _LOOKAHEAD_BYTES), position + _LOOKAHEAD_BYTES // 2


def find_value_spans(data: bytes, window: Span, name: str, cache: Cache) -> Iterator[Span]:
    for regex in _compile_detector(name, cache):
        for match in regex.finditer(data, *window):
            group = 1 if regex.groups and len(match[1] or b"") >= _MIN_VALUE_BYTES else 0
            start, end = match.span(group)
            start += len(match[group]) - len(match[group].lstrip(b' \t=:"'))
            # Some detectors stop inside a token and some run past it. A waiver is bound to all of it.
            value_match = re.compile(rb"""[^\s"'`,;<>)\]]*""").match(data, start, end)
            assert value_match
            suffix_match = re.compile(rb"[\w-]{0,512}").match(data, value_match.end())
            assert suffix_match
            yield start, suffix_match.end()
