"""Find hits in a text, both as written and after decoding its escapes and encodings."""

import functools
import re
from typing import TYPE_CHECKING

from vaultline.core.text import decode_code_pages, is_utf8
from vaultline.guards import registry
from vaultline.guards.context import Context, Text
from vaultline.guards.findings import NO_SPAN, Hit
from vaultline.guards.matching.engine import Span
from vaultline.guards.matching.patterns import CONTROL_PATTERN, WIDE_HINT_INDEX
from vaultline.guards.rules import secret
from vaultline.guards.scanning import decoders

if TYPE_CHECKING:
    from vaultline.policies.models import Policy

_LOOKBEHIND_BYTES = 64
_LOOKAHEAD_BYTES = 512
# Token prefixes that rarely occur by chance: a few letters and a separator, as in `ghp_`, or a key id's prefix.
_DISTINCT_PREFIX_PATTERN = rb"[A-Za-z0-9]{3,}[-_]|[a-z]{2}[-_][a-z]{3,}[-_]|AKIA|AIza"
_DEDUP_PREFIX_BYTES = 16  # values on one line that share this prefix are one value, escaped and unescaped


@functools.lru_cache(1)
def _compile_prefixes(policy: Policy) -> list[re.Pattern[bytes]]:
    return [re.compile(token.prefix.encode()) for token in policy.tokens if not token.guessed]


def split_adjacent_tokens(text: Text, policy: Policy) -> bytes:
    """Return the tokens that directly follow a letter or a digit, one per line."""
    data = text.data
    windows = []
    covered_end = 0
    for end in sorted(end for _, end in text.triggers):
        if end > covered_end:
            window, _, _ = data[end : end + _LOOKAHEAD_BYTES].partition(b"\0")
            _, _, before = data[max(end - _LOOKBEHIND_BYTES, 0) : end].rpartition(b"\0")
            windows.append(before + window)
            covered_end = end + len(window) // 2
    joined_windows = b"\0".join(windows)
    if not re.search(_DISTINCT_PREFIX_PATTERN, joined_windows):
        return b""
    tokens = []
    for prefix in _compile_prefixes(policy):
        for match in prefix.finditer(joined_windows):
            start = match.start()
            if joined_windows[start - 1 : start].isalnum() and re.match(_DISTINCT_PREFIX_PATTERN, match.group()):
                token = re.compile(rb"[\w.+/=-]*").match(joined_windows, start, start + _LOOKAHEAD_BYTES)
                assert token
                tokens.append(token.group())
    return b"\n".join(tokens)


def prefilter_text(data: bytes, context: Context) -> Text:
    return Text(data, context.get_patterns(registry.TRIGGERS), context.private_search)


def load_matchers(context: Context) -> None:
    prefilter_text(b"", context)
    has_multiline_trigger(b"", context)


def _is_text(data: bytes) -> bool:
    return not re.search(CONTROL_PATTERN, data)


def has_multiline_trigger(data: bytes, context: Context) -> bool:
    """Return whether `data` may contain a multi-line match, or a pattern that changes how distant lines are scanned."""
    return bool(context.get_patterns(registry.TRIGGERS).search_multiline(data))


def scan_text(data: bytes, context: Context) -> list[Hit]:
    """Return the hits in `data`. A hit in encoded text has the line where the encoded span starts, and no span."""
    hits = _scan_layer(data, context)
    spans = _get_secret_spans(hits)
    if context.private and not is_utf8(data) and _is_text(data):
        hits += _scan_legacy_encodings(data, hits, context)
    for _ in range(context.policy.limits.encoding_depth):
        encodings = decoders.detect_encodings(data, context.cache)
        if not encodings:
            break
        # Skip the spans of known secrets, so that each is reported once.
        encoded_spans = decoders.exclude_spans(decoders.find_encoded_spans(data, encodings), spans)
        if not encoded_spans:
            break
        data = decoders.apply_decodings(data, encoded_spans)
        decoded_hits = _scan_layer(data, context)
        spans = _get_secret_spans(decoded_hits)
        hits += filter_new_hits(decoded_hits, hits)
    return hits


def _scan_legacy_encodings(data: bytes, hits: list[Hit], context: Context) -> list[Hit]:
    """Return the new vault hits under legacy code pages. Secrets and markers are ASCII, so need no such pass."""
    new_hits: list[Hit] = []
    for decoded_text in decode_code_pages(data):
        decoded_hits = _run_text_guards(prefilter_text(decoded_text.encode(), context), context)
        new_hits += filter_new_hits([hit for hit in decoded_hits if hit.rule in registry.VAULT_RULES], hits + new_hits)
    return new_hits


def _get_secret_spans(hits: list[Hit]) -> list[Span]:
    return sorted(hit.span for hit in hits if hit.rule == secret.RULE)


def filter_new_hits(decoded_hits: list[Hit], known_hits: list[Hit]) -> list[Hit]:
    """Return the `decoded_hits` that are not in `known_hits`. Clear their spans, which refer to the decoded text."""
    values = {(hit.value, hit.excuse) for hit in known_hits}
    dedup_keys = {_get_dedup_key(hit) for hit in known_hits}
    passage_keys = {passage.key for hit in known_hits for passage in hit.passages}
    new_hits = []
    for hit in decoded_hits:
        is_duplicate = hit.passages and all(passage.key in passage_keys for passage in hit.passages)
        if not (is_duplicate or (hit.value, hit.excuse) in values or _get_dedup_key(hit) in dedup_keys):
            new_hits.append(hit)
            hit.span = NO_SPAN
    return new_hits


def _scan_layer(data: bytes, context: Context) -> list[Hit]:
    text = prefilter_text(data, context)
    if not (text.triggers or context.private):
        return []
    hits = _run_text_guards(text, context)
    if text.triggers and b"\0" in data:
        hits += _scan_adjacent_tokens(text, hits, context)
    if not _has_escaped_hits(text, context):
        return hits
    unescaped = decoders.unescape_json(data.translate(None, b"\0"))  # without NULs, UTF-16 with no BOM is readable
    return hits + filter_new_hits(_run_text_guards(prefilter_text(unescaped, context), context), hits)


def _scan_adjacent_tokens(text: Text, hits: list[Hit], context: Context) -> list[Hit]:
    """Return the hits for tokens in binary data that follow another value with no separator."""
    tokens = prefilter_text(split_adjacent_tokens(text, context.policy), context)
    new_hits = filter_new_hits(list(secret.in_text(tokens, context)), hits)
    for hit in new_hits:
        hit.line = None
    return new_hits


def _get_dedup_key(hit: Hit) -> tuple[str, int | None, bytes]:
    return hit.rule, hit.line, hit.value[:_DEDUP_PREFIX_BYTES]


def _run_text_guards(text: Text, context: Context) -> list[Hit]:
    if not text.is_candidate:
        return []
    return [hit for guard in registry.IN_TEXT for hit in guard.in_text(text, context)]


def _has_escaped_hits(text: Text, context: Context) -> bool:
    """Return whether `text` has wide characters or hits on escaped lines, so that all of it must be unescaped."""
    if b"\0" in text.data and any(index == WIDE_HINT_INDEX for index, _ in text.triggers):
        return True
    if b"\\" not in text.data:
        return False
    unescaped = decoders.unescape_json(decoders.extract_escaped_lines(text.data))
    return bool(_run_text_guards(prefilter_text(unescaped, context), context))
