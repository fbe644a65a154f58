"""Distinguish secret values from placeholders, identifiers and code."""

import functools
import re
from itertools import pairwise
from typing import TYPE_CHECKING

from vaultline.guards.matching.engine import Span

if TYPE_CHECKING:
    from vaultline.policies.models import Pattern, SecretSettings


_CHARACTER_CLASSES = "".join(
    "0" if character.isdigit() else "A" if character.isupper() else "a" if character.islower() else "_"
    for character in map(chr, range(256))
).encode()
_SAMPLE_BYTES = 24  # the length over which a value's variety is measured
_MIN_DIGITLESS_BYTES = 16
_MIN_DISTINCT_BYTES = 4
_MIN_MEAN_WORD_CHARS = 3.5
_LOOKBEHIND_BYTES = 128
_MIN_RANDOM_BYTES = 20
# Each letter, and the letters that often follow it: the 270 most common bigrams in the words of Python's standard
# library. About 60% of random bigrams are not in the table.
_BIGRAM_TABLE = (
    b"a:bcdgiklmnprstuvwxy b:aceijlorsuy c:acehiklmorstu d:adeilorsu e:abcdefgilmnopqrstvwxy f:aefilorstu "
    b"g:aehilnorsu h:aeiort i:abcdefglmnoprstvxz j:e k:eis l:adefilopstuy m:abdeimopsu n:acdefgiklnopstuv "
    b"o:abcdfgiklmnoprstuvw p:aeiloprstuy q:u r:acdefgiklmnoprstuy s:acehiklopstuy t:acdefhilmoprstuy "
    b"u:abcefgilmnprst v:aei w:aehinor x:ceipt y:npst z:e "
)
_MIN_RARE_PAIR_RATIO = 0.31
_HEX_PATTERN = rb"(?=.*[a-fA-F])(?:0x)?[0-9a-fA-F]{20,}|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_NAME_OR_NUMBER_PATTERN = (
    rb"[A-Za-z_][a-z]*\d{0,3}(?>(?:[-_.:]++(?:[A-Z]?[a-z]++|[A-Z]*+)(?>(?:[A-Z][a-z]{2,}+)*)\d{0,3})+)|[\d_.:-]+"
)
# Marks a value as a template, a path, a variable or a call.
_EXPRESSION_PATTERN = rb"(?i)[<>{}]|^[$%~/.\[(]|^[a-z]+(?:\d[a-z]{3,})?[(\[]|^[\w$]*[_.][\w$.]*[(\[]"
# The text before a value that is a literal.
_LITERAL_START_PATTERN = rb"""(?:["']|[A-Z]{3}=)\Z"""
# The text between a name and its value.
_SEPARATOR_PATTERN = rb"""["'\]]*(?:: ?str|,?\s+["']?(?:value|content)["']?)?[\s:=>,(\[-]+[bru]?["'`]?\Z"""
_NEXT_STRING_PATTERN = rb""",\s*["']\Z"""
# The text after a quoted string that is a mapping's key.
_KEY_END_PATTERN = rb"""["'](?::| ?=>)"""
# Public identifiers, as (prefix pattern, value pattern). S3-compatible stores call a key's public id "access key".
_PUBLIC_ID_PATTERNS = (
    (rb"(?i)(?<!secret)(?<!secret.)access.?key\W{1,8}\Z", rb"[A-Z0-9]{20}"),
    (rb"""(?<![\w.?&-])key["']? ?[:=] ?(?:[\w.]+\()?["']\Z""", rb"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
)
_ELLIPSES = (b"...", "…".encode())
_NAME_WITH_DIGIT_PATTERN = rb"(?=.*\d)(?:[a-z]++\d?_?|[A-Z][a-z]++\d?){3,}(?<=[a-z])"
_CAMEL_CASE_PATTERN = rb"[A-Z]?[a-z]{2,}(?:[A-Z][a-z]+)+"
# With no quotes: a call, a qualified name, a symbol, a subscript, a condition, or minified members.
_CODE_PATTERN = (
    rb"^[A-Za-z_][\w.]*\([\w.]*$|\.[a-z]\w{2,}\(|^\w+::|^[@:]\w+(?:\[|$)|^[a-z]+\d\["
    rb"|(?:&&|\|\|).*[.(=]|^(?:!\d|[\w.]+),\w+[:=]"
)
_SNAKE_CASE_PATTERN = rb"[a-z]{1,12}\d{0,4}(?:_[a-z]{1,12}\d{0,4}){2,}"
_SHORT_HEX_PATTERN = rb"(?i)(?=.*[a-f])(?=.*\d)[0-9a-f]{16,19}"
_MIN_KEY_BYTES = 16
_MIN_WORD_RATIO = 0.7  # the minimum fraction of an identifier's letters and digits that belong to words


def is_placeholder(value: bytes, secrets: SecretSettings) -> bool:
    is_repetitive = len(set(value[-_SAMPLE_BYTES:])) < _MIN_DISTINCT_BYTES
    return is_repetitive or bool(re.search(secrets.placeholder.encode(), value))


def is_secret_match(data: bytes, span: Span, rule: Pattern, secrets: SecretSettings) -> bool:
    start, end = span
    value = data[start:end]
    if rule.guessed:
        return _has_secret_format(value, rule, secrets) and not is_excluded(data, span, secrets)
    return not is_placeholder(value, secrets)


def is_excluded(data: bytes, span: Span, secrets: SecretSettings) -> bool:
    """Return whether the value at `span` is a placeholder, a public value, code, or under a harmless name."""
    start, end = span
    value = data[start:end]
    if re.search(secrets.guessed_placeholder.encode(), value) or re.search(secrets.public_value.encode(), value):
        return True
    prefix = get_text_before(data, start)
    for prefix_pattern, value_pattern in _PUBLIC_ID_PATTERNS:
        if re.fullmatch(value_pattern, value) and re.search(prefix_pattern, prefix):
            return True
    is_next_item = re.search(_NEXT_STRING_PATTERN, prefix)
    if is_next_item and (re.compile(_KEY_END_PATTERN).match(data, end) or _is_identifier(value)):
        return True
    return (
        data.startswith(_ELLIPSES, end)
        or is_expression(value, prefix)
        or has_harmless_name(prefix, secrets)
        or is_placeholder(value, secrets)
    )


def get_text_before(data: bytes, offset: int) -> bytes:
    return data[max(offset - _LOOKBEHIND_BYTES, 0) : offset]


def _has_secret_format(value: bytes, rule: Pattern, secrets: SecretSettings) -> bool:
    if rule.words and b" " in value:
        return False
    if rule.random:
        return is_key_like(value, secrets)
    if rule.password and len(value) >= secrets.password_min_length and _is_password_like(value):
        return True
    return len(value) >= secrets.guessed_min_length and _is_generated(value, secrets)


def has_harmless_name(prefix: bytes, secrets: SecretSettings) -> bool:
    separator = re.search(_SEPARATOR_PATTERN, prefix)
    return separator is not None and bool(re.search(secrets.harmless_name.encode(), prefix[: separator.start()]))


def is_key_like(value: bytes, secrets: SecretSettings) -> bool:
    """Return whether `value` is random, or has a long random part after a prefix."""
    if _is_name(value) or re.fullmatch(_SNAKE_CASE_PATTERN, value):
        return False
    if _is_random(value) and not _is_mostly_words(value):
        return True
    if re.fullmatch(_SHORT_HEX_PATTERN, value):
        return True
    parts = re.findall(rb"[A-Za-z0-9]{%d,}" % _MIN_KEY_BYTES, value)
    parts = [part for part in parts if not _is_mostly_words(part)]
    return any(_is_random(part) or (not part.isalpha() and _has_mixed_classes(part, secrets)) for part in parts)


def _is_mostly_words(value: bytes) -> bool:
    """Return whether most of `value` is words, as in an identifier that contains a number or an abbreviation."""
    if re.fullmatch(_HEX_PATTERN, value):
        return False
    words = re.findall(rb"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])", value)
    readable_length = sum(len(word) for word in words if _get_common_pairs().issuperset(_list_pairs(word)))
    return readable_length >= _MIN_WORD_RATIO * len(re.findall(rb"[A-Za-z0-9]", value))


def is_expression(value: bytes, prefix: bytes) -> bool:
    """Return whether `value` is code. A random value may start like a path or variable; a literal may have brackets."""
    if re.search(_CODE_PATTERN, value) and not re.search(_LITERAL_START_PATTERN, prefix):
        return True
    if not re.search(_EXPRESSION_PATTERN, value):
        return False
    can_be_literal = re.search(_LITERAL_START_PATTERN, prefix) or not re.search(rb"[<>{}(\[]", value)
    return not (can_be_literal and _is_random(value))


def is_valid_detection(value: bytes, secrets: SecretSettings) -> bool:
    is_complete = len(value) >= secrets.detected_min_length and b"${" not in value
    return is_complete and _is_generated(value, secrets) and not is_placeholder(value, secrets)


def _is_password_like(value: bytes) -> bool:
    """Return whether `value` looks like a user-chosen password: letters with a digit or symbol, not a dotted name."""
    has_digit_or_symbol = re.search(rb"\d|[A-Za-z][!@#$^&*]+[A-Za-z]", value)
    return bool(has_digit_or_symbol and re.search(rb"[A-Za-z]", value)) and not re.fullmatch(rb"\w+(?:\.\w+)+", value)


@functools.lru_cache(1024)  # each version of a file has the same values
def _is_generated(value: bytes, secrets: SecretSettings) -> bool:
    """Return whether `value` looks machine-generated rather than like words or a name."""
    return (_is_random(value) or _has_mixed_classes(value, secrets)) and not _is_name(value)


def _has_mixed_classes(value: bytes, secrets: SecretSettings) -> bool:
    """Return whether `value` often alternates between digits, uppercase, lowercase and punctuation."""
    classes = value.translate(_CHARACTER_CLASSES)
    if b"0" not in classes:  # without digits, require mixed-case letters that do not form words
        words = re.findall(rb"A?a+|A+(?!a)", classes)
        has_both_cases = min(classes.count(b"A"), classes.count(b"a")) >= len(value) / 5
        has_short_words = sum(map(len, words)) < _MIN_MEAN_WORD_CHARS * len(words)
        is_long = len(value) >= _MIN_DIGITLESS_BYTES
        return is_long and has_both_cases and has_short_words and not _is_camel_case(value)
    if re.fullmatch(_NAME_OR_NUMBER_PATTERN, value):
        return False
    classes = classes.replace(b"Aa", b"aa")
    transition_count = sum(left != right for left, right in pairwise(classes))
    return transition_count >= secrets.guessed_min_mixing * min(len(value), _SAMPLE_BYTES)


def _is_identifier(value: bytes) -> bool:
    """Return whether `value` is words in snake case or camel case, with a digit after any but the last."""
    return bool(re.fullmatch(_NAME_WITH_DIGIT_PATTERN, value)) and (value.count(b"_") > 1 or _is_mostly_words(value))


def _is_camel_case(value: bytes) -> bool:
    """Return whether `value` is an identifier whose words, however short, are all readable."""
    words = re.findall(rb"[A-Z]?[a-z]+", value)
    return bool(re.fullmatch(_CAMEL_CASE_PATTERN, value)) and not any(map(count_rare_pairs, words))


def count_rare_pairs(word: bytes) -> int:
    """Return the number of adjacent letter pairs in `word` that are rare in English."""
    return sum(pair not in _get_common_pairs() for pair in _list_pairs(word))


def _is_random(value: bytes) -> bool:
    """Return whether `value` is long, and is hexadecimal or unreadable as words, regardless of letter case."""
    if len(value) < _MIN_RANDOM_BYTES or len(set(value)) < 2 * _MIN_DISTINCT_BYTES:
        return False
    if re.fullmatch(_HEX_PATTERN, value):
        return True
    pairs = [pair for pair in _list_pairs(value) if pair.isalnum()]
    rare_count = sum(not pair.isdigit() and pair not in _get_common_pairs() for pair in pairs)
    return rare_count >= _MIN_RARE_PAIR_RATIO * max(len(pairs), _MIN_RANDOM_BYTES * 3 / 4)


def _is_name(value: bytes) -> bool:
    """Return whether `value` is a multi-part name or path whose parts are short, words, abbreviations or numbers."""
    parts = re.split(rb"[-_.:/]+", value.lower() if value.isupper() else value)
    if len(parts) == 1 or not all(part.isalnum() for part in parts if part):
        return False
    has_word = False
    for part in parts:
        words = re.findall(rb"[A-Z]?[a-z]+", part)
        if words and all(len(word) > 2 and _get_common_pairs().issuperset(_list_pairs(word)) for word in words):
            has_word = has_word or max(map(len, words)) > 3
        elif not re.fullmatch(rb"\w{0,3}|(?:[a-z]{1,14}|[A-Z]{1,8})\d{0,3}|[a-z]\d\d[a-z]", part):
            return False
    return has_word


def _list_pairs(value: bytes) -> list[bytes]:
    folded = value.lower()
    return [folded[offset : offset + 2] for offset in range(len(folded) - 1)]


@functools.cache
def _get_common_pairs() -> frozenset[bytes]:
    rows = (row.split(b":") for row in _BIGRAM_TABLE.split())
    return frozenset(first + bytes([second]) for first, followers in rows for second in followers)
