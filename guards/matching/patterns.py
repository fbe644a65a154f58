"""Match the policy's markers, token rules and detectors, using one shared prefilter."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vaultline.core import text
from vaultline.core.cache import Cache
from vaultline.guards.matching import engine
from vaultline.guards.matching.engine import CacheSlot, Search, Span, Trigger

if TYPE_CHECKING:
    from vaultline.policies.models import Detector, Pattern, Policy


MAX_MATCH_BYTES = 16_384  # the longest match; the chunks of a large file overlap by more
_MAX_PREFIX_BYTES = 160
CONTEXT_BYTES = _MAX_PREFIX_BYTES
"""How far a rule may read beyond the line of its value, unless it is `multiline`."""
KUBERNETES_SECRET_PATTERN = rb"""kind["']?: *["']?Secret\b"""
# How base64 starts for zip, gzip, xz, bzip2, Zstandard, PDF, SQLite, DER, Java's key stores and KeePass.
EMBEDDED_FILE_PATTERN = (
    rb"UEsDB|H4sI|[/_]Td6WFo|Qlpo|KLUv[/_]|JVBERi0|U1FMaXRl|MII[A-Za-z]|MIG[HT]AgEA|MHcCAQEE|[/_]u3[+-]7Q|zs7Ozg|A9mimm"
)
CONTROL_PATTERN = rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]"  # marks binary data, which is scanned differently
_MULTILINE_HINTS = (EMBEDDED_FILE_PATTERN, CONTROL_PATTERN)
_MATCH_GROUP = 1  # the group around `prefix` and `body`
_BODY_GROUP = "_body"  # an empty group that separates the groups of `prefix` from those of `body`
# A token may follow a URL escape or a terminal's colour code, both of which end in a letter or a digit.
_WORD_START_PATTERN = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
# Hints that JSON escapes, UTF-16 or UTF-32 may hide text from the triggers.
WIDE_HINT_INDEX = 1  # the index in `_HINTS` of the UTF-16 and UTF-32 pattern
_HINTS = (
    rb'\\(?:/|u00[2-7]|"\]? ?[:=,])|[:=>] ?[bru]?\\"|\\t[:=]|[:=]\\t',
    rb"(?:[ -~]\x00){3}|(?:[ -~]\x00\x00\x00){12}",
)


class PatternMatcher:
    """The prefilter's pattern indexes are in this order: hints, markers, tokens, detectors.

    `guard_triggers` count as hints, which only cause the guards to run on a text.
    """

    def __init__(self, policy: Policy, cache: Cache, guard_triggers: Sequence[bytes] = ()) -> None:
        self._cache = cache
        self._policy = policy
        self._guard_triggers = tuple(guard_triggers)
        self._compiled: dict[int, re.Pattern[bytes]] = {}
        hints = (*_HINTS, *guard_triggers)
        self._first_marker = len(hints)
        self._first_token = self._first_marker + len(policy.markers)

        def build_patterns() -> list[bytes]:
            prefixes = [rule.prefix.encode() for rule in self._rules.values()]
            return [*hints, *prefixes, *(detector.trigger.encode() for detector in policy.detectors)]

        self.search = engine.compile_search(build_patterns, self._get_cache_slot("matcher"), len(hints))

    @functools.cached_property
    def search_multiline(self) -> Search:
        """The search for patterns whose matches may extend more than `CONTEXT_BYTES` beyond their first line."""

        def build_patterns() -> list[bytes]:
            rules = [*self._policy.markers, *(token for token in self._policy.tokens if token.multiline)]
            prefixes = [rule.prefix.encode() for rule in rules]
            return [*_MULTILINE_HINTS, *self._guard_triggers, KUBERNETES_SECRET_PATTERN, *prefixes]

        return engine.compile_search(build_patterns, self._get_cache_slot("far-matcher"), len(_MULTILINE_HINTS))

    def has_embedded_signature(self, data: bytes) -> bool:
        return any(index == 0 for index, _ in self.search_multiline(data))

    def _get_cache_slot(self, name: str) -> CacheSlot:
        digest = self._policy.patterns_digest
        key = (digest, _HINTS, _MULTILINE_HINTS, self._guard_triggers)
        return self._cache, f"{name}-{text.hash_crc32(digest)}", key

    @functools.cached_property
    def _rules(self) -> dict[int, Pattern]:
        return dict(enumerate([*self._policy.markers, *self._policy.tokens], self._first_marker))

    @functools.cached_property
    def _detectors(self) -> dict[int, Detector]:
        return dict(enumerate(self._policy.detectors, self._first_token + len(self._policy.tokens)))

    def find_markers(self, data: bytes, triggers: list[Trigger]) -> Iterator[tuple[Pattern, Span]]:
        rule_triggers = [(index, end) for index, end in triggers if self._first_marker <= index < self._first_token]
        return self._confirm_triggers(data, rule_triggers)

    def find_tokens(self, data: bytes, triggers: list[Trigger], strictness: int) -> Iterator[tuple[Pattern, Span]]:
        rule_triggers = [(index, end) for index, end in triggers if index >= self._first_token and index in self._rules]
        active_triggers = [(index, end) for index, end in rule_triggers if self._rules[index].strictness <= strictness]
        return self._confirm_triggers(data, active_triggers)

    def run_detectors(self, data: bytes, triggers: list[Trigger]) -> Iterator[tuple[Detector, Span]]:
        covered_ends: dict[int, int] = {}
        for index, end in triggers:
            if index < self._first_token or index not in self._detectors or end <= covered_ends.get(index, 0):
                continue
            from vaultline.guards.matching import detectors  # most commits trigger none

            detector = self._detectors[index]
            window, covered_ends[index] = detectors.compute_window(data, end)
            for start, stop in detectors.find_value_spans(data, window, detector.id, self._cache):
                if re.compile(_WORD_START_PATTERN.encode()).match(data, start):
                    yield detector, (start, stop)

    def _confirm_triggers(self, data: bytes, triggers: list[Trigger]) -> Iterator[tuple[Pattern, Span]]:
        resume_offsets: dict[int, int] = {}
        for index, end in triggers:
            rule = self._rules[index]
            position = resume_offsets.get(index, 0)
            while position < end:
                window_start = max(position, end - _MAX_PREFIX_BYTES)
                match = self._compile_rule(index).match(data, window_start, end + MAX_MATCH_BYTES)
                if not match:
                    # One prefix may trigger many times, so skip the start offsets that just failed.
                    position = window_start + _MAX_PREFIX_BYTES
                    break
                position = max(match.end(), position + 1)
                span = _get_value_span(rule, match)
                if span:
                    yield rule, span
            resume_offsets[index] = position

    def _compile_rule(self, index: int) -> re.Pattern[bytes]:
        if index not in self._compiled:
            rule = self._rules[index]
            start = "" if rule.guessed or index < self._first_token else _WORD_START_PATTERN
            source = f"(?s:.){{0,{_MAX_PREFIX_BYTES}}}?({start}(?:{rule.prefix})(?P<{_BODY_GROUP}>){rule.body})"
            self._compiled[index] = re.compile(source.encode())
        return self._compiled[index]


def _get_value_span(rule: Pattern, match: re.Match[bytes]) -> Span | None:
    """Return the span that `rule.value` finds in `match`, else the first group of `rule.body`, else the whole match."""
    if rule.value:
        value_match = re.compile(rule.value.encode()).search(match.string, *match.span(_MATCH_GROUP))
        if value_match is None:
            return None
        return value_match.span(1) if value_match.re.groups else value_match.span()
    body_group = match.re.groupindex[_BODY_GROUP] + 1
    if body_group <= match.re.groups and match[body_group]:
        return match.span(body_group)
    return match.span(_MATCH_GROUP)
