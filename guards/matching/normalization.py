"""Normalize text for matching: strip markup, then fold case, whitespace and punctuation.

Stored format: waiver fingerprints are computed from the words that `strip_markup` leaves.
"""

import functools
import re

_ASCII = bytes(range(128))
_LOWERCASE_TABLE = bytes(range(256)).lower()
_NON_ALPHANUMERIC = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_SEPARATOR_TABLE = bytes(
    ord(" ") if byte in _NON_ALPHANUMERIC and byte != ord("\n") else byte for byte in _LOWERCASE_TABLE
)
_INTRAWORD_MARKS = tuple(mark.encode() for mark in "\u00ad\u200b\u200c\u200d\u2019\u2060\ufeff")
UNSPACED_PATTERN = rb"([\xe0\xe3-\xed](?:(?<!\xe0)[\x80-\xbf]|[\xb8-\xbb])[\x80-\xbf])"
"""One character of Chinese, Japanese, Korean, Thai or Lao."""
# Each expression starts with a literal byte, which `re` finds many times faster than a class.
_UNICODE_PUNCTUATION = (
    (b"\xc2", rb"\xc2[\x80-\xbf]"),  # no-break space, soft hyphen, guillemets
    (b"\xe2", rb"\xe2[\x80-\xaf][\x80-\xbf]"),  # dashes, curly quotes, arrows, bullets
    (b"\xe3", rb"\xe3(?:\x80[\x80-\xbf]|\x83\xbb)"),  # CJK punctuation
    (b"\xef", rb"\xef[\xb8-\xbf][\x80-\xbf]"),  # full-width punctuation, byte-order marks
)
_FOLDED_TO_ASCII = "ßİŉſǰẖẗẘẙẚẞ\u212aﬀﬁﬂﬃﬄﬅﬆ"  # every character whose case folding contains an ASCII letter
_MAX_REPLACED_CAPITALS = 12
_COMBINING_PREFIXES = (b"\xcc", b"\xe1\x85", b"\xe3\x82\x99", b"\xe3\x82\x9a")  # accents, Hangul vowels, kana marks

_MAX_TAG_BYTES = 404
_TAG_PATTERN = rb"</?[A-Za-z][^<>]{0,400}>"
_ENCODED_BRACKETS = (
    (b"<", rb"(?i)&(?:amp;)*(?:lt|#0*60|#x0*3c);|%(?:25)*3c|\\u003c"),
    (b">", rb"(?i)&(?:amp;)*(?:gt|#0*62|#x0*3e);|%(?:25)*3e|\\u003e"),
)
_ESCAPE_STARTS = (b"%", b"&", b"\\")
_MAX_ESCAPE_OVERHEAD = 5  # bytes, as in `&quot;` and `\u003c`
ENTITY_PATTERN = rb"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,8});"
_SEPARATOR_ENTITIES = (b"&amp;", b"&lt;", b"&gt;", b"&quot;", b"&nbsp;")
_C1_ENTITY_PATTERN = rb"&#(?:0*1(?:2[89]|[3-5][0-9])|[xX]0*[89][0-9a-fA-F]);"
_LINK_TARGET_PATTERN = rb"\]\([^()\s]{1,400}\)"
# A number, perhaps after a file's name as grep prints it, or a comment mark that is a word.
_LINE_PREFIX_PATTERN = rb"\n[ \t>|+-]{0,16}+(?:(?:[\w./-]{1,200}+:(?=\d))?\d+\b|(?:REM|rem|dnl|@c)\b)"
_CONTROL_BYTES = bytes([*range(1, 8), *range(14, 27), *range(28, 32)])  # bytes that do not occur in text
_CONTROL_TABLE = bytes.maketrans(_CONTROL_BYTES, b"\1" * len(_CONTROL_BYTES))
_BYTES_PER_CONTROL = 25  # data with more than one control byte per this many bytes is binary
_MIN_TEXT_BYTES = 30


def _is_decomposed(data: bytes) -> bool:
    return any(prefix[:1] in data and prefix in data for prefix in _COMBINING_PREFIXES)


def fold_case(data: bytes) -> str:
    """Decode `data`, compose decomposed characters (NFC), and case-fold it."""
    text = data.decode("utf-8", "ignore")
    if _is_decomposed(data):
        import unicodedata

        text = unicodedata.normalize("NFC", text)
    return text.casefold()


def fold_non_ascii_case(data: bytes) -> bytes:
    """Return `data` with decomposed characters composed and non-ASCII letters case-folded. ASCII may keep its case."""
    if data.isascii():
        return data
    non_ascii = data.translate(None, _ASCII)
    decoded = non_ascii.decode("utf-8", "replace")
    if "\ufffd" in decoded or _is_decomposed(non_ascii):
        return fold_case(data).encode()
    if decoded.casefold() == decoded:
        return data
    capitals = [letter for letter in set(decoded) if letter.casefold() != letter]
    if len(capitals) > _MAX_REPLACED_CAPITALS:
        return fold_case(data).encode()
    for letter in capitals:  # much faster than case-folding all of `data`
        data = data.replace(letter.encode(), letter.casefold().encode())
    return data


def expand_ligatures(data: bytes) -> bytes:
    """Case-fold only the characters that fold to ASCII letters, such as `ß` to `ss`."""
    return re.sub("|".join(_FOLDED_TO_ASCII).encode(), lambda match: match[0].decode().casefold().encode(), data)


def _normalize_non_ascii(data: bytes, replacement: bytes) -> bytes:
    """Apply `fold_non_ascii_case`, and replace each non-ASCII punctuation mark with `replacement`."""
    data = fold_non_ascii_case(data)
    for lead_byte, pattern in _UNICODE_PUNCTUATION:
        if lead_byte in data:
            data = re.sub(pattern, replacement, data)
    return data


def fold_text(data: bytes, keep: bytes = b"") -> bytes:
    """Return the case-folded letters and digits of `data`, and the characters in `keep`."""
    deleted_bytes = _NON_ALPHANUMERIC.translate(None, keep) if keep else _NON_ALPHANUMERIC
    return _normalize_non_ascii(data, b"").translate(_LOWERCASE_TABLE, deleted_bytes)


def separate_words(data: bytes) -> bytes:
    """Return case-folded, space-separated words, keeping line breaks. In unspaced scripts each character is a word."""
    if not data.isascii():
        non_ascii = data.translate(None, _ASCII)
        for mark in filter(non_ascii.__contains__, _INTRAWORD_MARKS):
            data = data.replace(mark, b"")
        data = b" ".join(re.split(UNSPACED_PATTERN, _normalize_non_ascii(data, b" ")))
    return data.translate(_SEPARATOR_TABLE, b"'")


def strip_binary(data: bytes) -> bytes:
    """If `data` is binary, keep only its line breaks and the text runs that are long enough to contain a passage."""
    masked_data = data.translate(_CONTROL_TABLE)
    if masked_data.count(b"\1") * _BYTES_PER_CONTROL <= len(data):
        return data
    parts = masked_data.split(b"\1")
    return b" ".join([part if len(part) >= _MIN_TEXT_BYTES else b"\n" * part.count(b"\n") for part in parts])


def strip_markup(data: bytes) -> bytes:
    """Remove tags, link targets and line prefixes, and decode entities, preserving line numbers."""
    if b"<" in data:
        data = re.sub(_TAG_PATTERN, _blank_tag, data)
    if b"&" in data:
        data = re.sub(ENTITY_PATTERN, lambda match: _decode_word_entity(match[0]), data)
    if b"]" in data:
        data = re.sub(_LINK_TARGET_PATTERN, b" ", data)
    return re.sub(_LINE_PREFIX_PATTERN, b"\n", b"\n" + data)[1:]


def count_min_words(fragment: bytes) -> int:
    """Return a lower bound for the words that any decoding of a text has in `fragment`, which may be cut anywhere."""
    fragment = fragment.translate(_CONTROL_TABLE, b"\0")
    escape_count = sum(map(fragment.count, _ESCAPE_STARTS))  # each escape's code only looks like a word
    if b"\1" in fragment or len(fragment) - escape_count * _MAX_ESCAPE_OVERHEAD <= _MAX_TAG_BYTES:
        return 0  # it may be binary data that is skipped, or lie inside one tag
    if escape_count:
        for bracket, pattern in _ENCODED_BRACKETS:
            fragment = re.sub(pattern, bracket, fragment)
    *parts, last_part = fragment.split(b"<")
    if not parts or b">" in last_part:  # otherwise the fragment ends inside a tag
        parts.append(last_part)
    outside_tags = b"\n".join(part.split(b">", 1)[-1] for part in parts)
    # The first and last token may be part of a link target or a line prefix.
    inner_tokens = strip_markup(outside_tags).split()[1:-1]
    remaining_escape_count = sum(map(outside_tags.count, _ESCAPE_STARTS))
    return len(separate_words(b" ".join(inner_tokens)).split()) - remaining_escape_count


def decode_entity(entity: bytes) -> bytes:
    """Return the UTF-8 text of `entity`, which matches `ENTITY_PATTERN`. An undefined name is returned unchanged."""
    import html

    return html.unescape(entity.decode()).encode()


def _blank_tag(tag: re.Match[bytes]) -> bytes:
    return b"\n" * tag.group().count(b"\n") or b" "


@functools.lru_cache
def _decode_word_entity(entity: bytes) -> bytes:
    """Decode `entity` for word matching, without adding a line break or joining the adjacent words."""
    if entity in _SEPARATOR_ENTITIES:
        return b" "
    decoded = decode_entity(entity)
    if not decoded or re.match(_C1_ENTITY_PATTERN, entity):
        return b"\1"  # a control character: `html.unescape` drops some, and decodes others as Windows-1252
    is_undefined = decoded.endswith(b";") and decoded != b";"  # a prefix may be defined, as in `&notes;`
    return entity[1:-1] if is_undefined else decoded.replace(b"\n", b" ")
