"""Detect and decode one layer of base64, percent-encoding, HTML entities or JSON escapes, preserving line numbers."""

import binascii
import functools
import re
import sys
from collections.abc import Iterator

from vaultline.core.cache import Cache
from vaultline.guards.matching import engine, normalization
from vaultline.guards.matching.diff import BASE64_CHARACTERS, MIN_WRAP_BYTES
from vaultline.guards.matching.engine import Span
from vaultline.guards.matching.patterns import KUBERNETES_SECRET_PATTERN

_URLSAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
PRINTABLE = bytes(range(32, 127)) + b"\t\n\v\r\x1b"
_NOT_CONTROL = PRINTABLE + bytes(range(128, 256))
GROUP_CHARS = 4  # four characters encode three bytes
MIN_BASE64_CHARS = 20  # enough to tell whether the rest is text, so a hash or an image is never decoded
# Each of a group's first three characters shows whether one byte is ASCII, a UTF-8 lead byte or a trail byte.
_ASCII_CLASSES = (rb"[CDGI-Za-f]", rb"[A-HQ-Xg-nw-z0-3]", rb"[ABEFIJMNQRUVYZcdghklopstwx014589]")
_LEAD_CLASSES = (rb"[w-z0-9]", rb"[M-Pc-fs-v89+/_-]", rb"[DHLPTXbfjnrvz37/_]")
_TRAIL_CLASSES = (rb"[g-v]", rb"[I-LYZabo-r4-7]", rb"[CGKOSWaeimquy26+-]")
_ANY_CLASS = rb"[\w+/-]"
ASCII_RUN_PATTERN = rb"(?:%s%s){5}" % (b"".join(_ASCII_CLASSES), _ANY_CLASS)  # by chance, one group in eight is ASCII
BASE64, KUBERNETES, PERCENT_CODE, ENTITY_CODE = range(4)
_ENCODING_PATTERNS = {
    BASE64: ASCII_RUN_PATTERN,
    KUBERNETES: KUBERNETES_SECRET_PATTERN,
    PERCENT_CODE: rb"%(?:0[9ABDabd]|1[Bb]|[2-7C-Fc-f][0-9A-Fa-f])",
    ENTITY_CODE: rb"&#?\w+;",
}

_CONTEXT_BYTES = 256
# An escaped line break becomes a vertical tab: whitespace that preserves line numbers.
_ESCAPES = ((b"\\n", b"\v"), (b"\\r", b" "), (b"\\t", b"\t"), (b"\\/", b"/"), (b'\\"', b'"'))
_BASE64_MASK = bytes(ord("a") if byte in BASE64_CHARACTERS else ord(" ") for byte in range(256))
_MIN_PREFIXED_CHARS = 40
# A line that continues a run ends there, or is padded, or is too long for a word of the next sentence.
_CONTINUATION_PATTERN = (
    rb"(?:\r?\n|\v|(?:\\r)?\\n)[ \t]*+([\w+/-]++(?==*+[ \t]*+(?:[\r\n\v\"'`<\\]|\Z)|=++ )|[\w+/-]{12,}+(?= ))"
)
_SHORT_VALUE_PATTERN = rb""": +["']?((?:[\w+/]{4}){1,4}(?:[\w+/]{2}==|[\w+/]{3}=)?)(?![\w+/=-])"""
_PERCENT_PATTERN = rb"%[0-9A-Fa-f]{2}(?>(?:%[0-9A-Fa-f]{2})*)"

type EncodedSpan = tuple[int, int, bytes]
"""The start offset, end offset and decoded bytes of an encoded span."""


def detect_encodings(data: bytes, cache: Cache) -> set[int]:
    """Return the encodings that may occur in `data`."""
    if engine.hyperscan is None:
        return set(_ENCODING_PATTERNS)
    encodings = set()
    for encoding, end in _compile_search(cache)(data):
        if encoding in _ENCODING_PATTERNS:
            encodings.add(encoding)
        elif BASE64 not in encodings and is_text(decode_base64(data[end - MIN_BASE64_CHARS : end])):
            encodings.add(BASE64)
    return encodings


@functools.lru_cache(1)
def _compile_search(cache: Cache) -> engine.Search:
    def build_patterns() -> list[bytes]:
        return [*_ENCODING_PATTERNS.values(), rb"(?:^|[^\w+/-])" + build_utf8_pattern()]

    slot = (cache, "encoding-signs", (_ENCODING_PATTERNS, build_utf8_pattern()))
    return engine.compile_search(build_patterns, slot, len(_ENCODING_PATTERNS))


def build_utf8_pattern() -> bytes:
    """Return a pattern for the start of base64-encoded UTF-8 in any script. One random run in 200 matches it."""
    after_ascii = b"%s(?:%s|%s)" % (_ASCII_CLASSES[1], _ASCII_CLASSES[2], _LEAD_CLASSES[2])
    after_boundary = b"%s|%s%s" % (after_ascii, _LEAD_CLASSES[1], _TRAIL_CLASSES[2])
    at_boundary = b"(?:%s|%s)(?:%s)" % (_ASCII_CLASSES[0], _TRAIL_CLASSES[0], after_boundary)
    mid_character = b"(?:%s|%s)%s%s" % (_LEAD_CLASSES[0], _TRAIL_CLASSES[0], _TRAIL_CLASSES[1], _ANY_CLASS)
    return b"(?:(?:%s|%s)%s){5}" % (at_boundary, mid_character, _ANY_CLASS)


def decode_base64(run: bytes) -> bytes:
    if len(run) % GROUP_CHARS == 1:  # a single trailing character encodes no whole byte
        run = run[:-1]
    return binascii.a2b_base64(run.translate(_URLSAFE_TO_STANDARD) + b"==")


def is_text(sample: bytes) -> bool:
    """Return whether `sample` is UTF-8 with no control characters. Its last character may be truncated."""
    if sample.translate(None, _NOT_CONTROL):
        return False
    return "\ufffd" not in sample.decode("utf-8", "replace")[:-1]


def extract_escaped_lines(data: bytes) -> bytes:
    """Return the lines that contain backslashes, with context. Most files have few, and unescaping is slow."""
    parts = []
    end = 0
    backslash = data.find(b"\\")
    while backslash >= 0:
        start = max(data.rfind(b"\n", end, backslash) - _CONTEXT_BYTES, end)
        while backslash >= 0:  # nearby backslashes belong to the same part
            end = backslash + 1
            backslash = data.rfind(b"\\", end, end + 2 * _CONTEXT_BYTES)
        line_end = data.find(b"\n", end) + 1 or len(data)
        end = line_end + _CONTEXT_BYTES
        end = data.rfind(b"\n", line_end - 1, end) + 1 or end  # a line is in one part only
        parts.append(data[start:end])
        backslash = data.find(b"\\", end)
    return b"".join(parts)


def unescape_json(data: bytes) -> bytes:
    """Decode the JSON escapes in `data`, preserving line numbers."""
    for escape, replacement in _ESCAPES:
        data = data.replace(escape, replacement)
    if b"\\u" not in data:
        return data
    return re.sub(rb"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*", _decode_unicode_escapes, data)


def _decode_unicode_escapes(match: re.Match[bytes]) -> bytes:
    units = bytes.fromhex(match.group().replace(b"\\u", b"").decode())
    return units.decode("utf-16-be", "replace").encode().replace(b"\n", b"\v")


def find_encoded_spans(data: bytes, encodings: set[int]) -> list[EncodedSpan]:
    """Return the sorted, non-overlapping spans of `data` that decode to text under one of `encodings`."""
    encoded_spans = list(_find_base64(data)) if BASE64 in encodings else []
    if KUBERNETES in encodings and re.search(KUBERNETES_SECRET_PATTERN, data):
        encoded_spans += _find_short_values(data)
    if PERCENT_CODE in encodings:
        encoded_spans += _find_percent_escapes(data)
    if ENTITY_CODE in encodings:
        encoded_spans += _find_entities(data)
    result = []
    position = 0
    for start, end, decoded in sorted(encoded_spans):
        if start >= position:
            result.append((start, end, decoded))
            position = end
    return result


def exclude_spans(encoded_spans: list[EncodedSpan], spans: list[Span]) -> list[EncodedSpan]:
    """Return the `encoded_spans` that start outside all `spans`. Both lists must be sorted."""
    result = []
    span_iterator = iter(spans)
    span_start = span_end = 0
    for start, end, decoded in encoded_spans:
        while span_end <= start:
            span_start, span_end = next(span_iterator, (sys.maxsize, sys.maxsize))
        if start < span_start:
            result.append((start, end, decoded))
    return result


def apply_decodings(data: bytes, encoded_spans: list[EncodedSpan]) -> bytes:
    """Return `data` with `encoded_spans` decoded. Only their lines and the line before each are kept non-blank."""
    parts = []
    position = 0
    for start, end, decoded in encoded_spans:
        plain = _blank_inner_lines(data[position:start]) if position else _blank_inner_lines(b"\n" + data[:start])[1:]
        parts += [plain, decoded.replace(b"\n", b"\v"), b"\n" * data.count(b"\n", start, end)]
        position = end
    rest_of_line, _, _ = data[position:].partition(b"\n")
    return b"".join([*parts, rest_of_line, b"\n"])


def _blank_inner_lines(data: bytes) -> bytes:
    """Blank all lines except the first and the last two, which may contain a name or a pragma."""
    first_end = data.find(b"\n")
    tail_start = data.rfind(b"\n", 0, max(data.rfind(b"\n"), 0))
    if tail_start <= first_end:
        return data
    return data[:first_end] + b"\n" * data.count(b"\n", first_end, tail_start) + data[tail_start:]


def _find_base64(data: bytes) -> Iterator[EncodedSpan]:
    for start, end, run in iter_base64_runs(data):
        decoded = _decode_text_run(run)
        if decoded:
            padding = data[end : end + 2]
            yield start, end + len(padding) - len(padding.lstrip(b"=")), _quote_value(data, start, decoded)


def iter_base64_runs(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the start offset, end offset and unwrapped text of each long run of base64 characters."""
    mask = data.translate(_BASE64_MASK) + b" "
    min_run = b"a" * MIN_BASE64_CHARS
    start = mask.find(min_run)
    while start >= 0:
        end = mask.find(b" ", start)
        run = data[start:end]
        if len(run) >= MIN_WRAP_BYTES:
            run, end = _join_wrapped_lines(data, run, end)
        yield start, end, run
        start = mask.find(min_run, end)


def _join_wrapped_lines(data: bytes, first_line: bytes, end: int) -> tuple[bytes, int]:
    """Return `first_line` joined with its continuation lines, and their end. Only the last line may be shorter."""
    lines = [first_line]
    continuation_pattern = re.compile(_CONTINUATION_PATTERN)
    while len(lines[-1]) == len(first_line):
        match = continuation_pattern.match(data, end)
        if not match or len(match[1]) > len(first_line):
            break
        lines.append(match[1])
        end = match.end()
    return b"".join(lines), end


def _decode_text_run(run: bytes) -> bytes:
    utf8_pattern, ascii_pattern = _compile_prefilters()
    if utf8_pattern.match(run) and is_text(decode_base64(run[:MIN_BASE64_CHARS])):
        return decode_base64(run)
    if len(run) < _MIN_PREFIXED_CHARS:
        return b""
    # A preceding path or name may be part of the run, so derive the group alignment from the run's tail.
    tail = ascii_pattern.search(run, len(run) - MIN_BASE64_CHARS - 2 * GROUP_CHARS)
    if not tail or decode_base64(tail.group()).translate(None, PRINTABLE):
        return b""
    decoded = decode_base64(run[tail.start() % GROUP_CHARS :])
    return b" " + decoded[len(decoded.rstrip(PRINTABLE)) :]


@functools.cache
def _compile_prefilters() -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    return re.compile(build_utf8_pattern()), re.compile(ASCII_RUN_PATTERN)


def _quote_value(data: bytes, start: int, decoded: bytes) -> bytes:
    """Quote a single decoded word that follows a key, so that it is matched as the value despite its punctuation."""
    decoded = decoded.rstrip(b"\r\n")
    if data.endswith(b": ", 0, start) and not re.search(rb"""[\s"']""", decoded):
        return b'"' + decoded + b'"'
    return decoded


def _find_short_values(data: bytes) -> Iterator[EncodedSpan]:
    """Yield short base64 values, which a Kubernetes Secret encodes regardless of length."""
    for match in re.finditer(_SHORT_VALUE_PATTERN, data):
        decoded = decode_base64(match[1].rstrip(b"="))
        if not decoded.translate(None, PRINTABLE):
            start, end = match.span(1)
            yield start, end, _quote_value(data, start, decoded)


def _find_percent_escapes(data: bytes) -> Iterator[EncodedSpan]:
    for match in re.finditer(_PERCENT_PATTERN, data):
        decoded = binascii.a2b_hex(match.group().replace(b"%", b""))
        if is_text(decoded + b" "):
            yield match.start(), match.end(), decoded


def _find_entities(data: bytes) -> Iterator[EncodedSpan]:
    decode_entity = functools.cache(normalization.decode_entity)
    for match in re.finditer(normalization.ENTITY_PATTERN, data):
        decoded = decode_entity(match[0])
        if decoded != match[0]:
            yield match.start(), match.end(), decoded
