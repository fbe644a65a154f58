"""Use a file's path to recognize false positives: sample data in tests and documentation, and source code."""

import base64
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from vaultline.core import text
from vaultline.guards.findings import Hit
from vaultline.guards.matching import heuristics
from vaultline.guards.rules.secret import SecretHit

if TYPE_CHECKING:
    from vaultline.policies.models import SecretSettings


_MAX_TYPED_BYTES = 200
_MIN_RARE_PAIR_RATIO = 0.3  # random letters average 0.6
_MIN_KEYBOARD_RUN_BYTES = 16
_MIN_ADJACENT_KEY_RATIO = 0.3  # random hexadecimal digits average 0.08
_KEYBOARD_ROWS = b"1234567890 qwertyuiop asdfghjkl zxcvbnm"
_DIGITS_AS_LETTERS = bytes.maketrans(b"013457@$", b"oieastas")
_ALPHABET_RUN = b"\1" * 6  # the differences between seven successive letters
_COUNTING_PATTERN = rb"(?i)123456789|00112233|0203040506|a1b2c3|1a2b3c|a0b1c2|abcd1234"
_REPETITION_PATTERN = rb"(?!AA)(?:(\w{8,})\1|(\w\w)\2{3})"  # "AA" is zero bytes in base64
# A JWT whose signature, or a PEM block whose body, is too short for any algorithm.
_TRUNCATED_PATTERN = rb"eyJ[\w-]+\.[\w-]+\.[\w-]{0,40}|BEGIN[ A-Z]+-{5}\s*[\w+/=]{0,40}(?:\s*-{5}END[ A-Z]+-{5})?"
_LONG_RUN_PATTERN = rb"[A-Za-z0-9+]{20}"
_COMPLEX_PASSWORD_PATTERN = rb"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)\S+"
_RANDOM_PASSWORD_PATTERN = rb"(?=.*[^\w\s.-])(?=.{12})" + _COMPLEX_PASSWORD_PATTERN
_DIGEST_OR_UUID_PATTERN = rb"(?i)[0-9a-f]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_COMMENT_START_PATTERN = rb"\s*(?:#(?!define)|//|/\*|-- |; )"
_BLOCK_COMMENT_PATTERN = rb"\s*\* "  # outside source files, this is a Markdown list item
_EXPRESSION_PREFIX_PATTERN = rb"""[^"'`]*(?: :?==?=? |: )\s*"""
_MINIFIED_NAME_PATTERN = rb"""(?:[.,;{(! ]\w*[a-z]"?)[ ]?[:=]{1,3} ?\Z"""
_STATEMENT_SYMBOL_PATTERN = rb"[,;?)]"
_QUALIFIED_NAME_PATTERN = rb"(?:[a-z]\w*\.)*(?:[A-Z]?[a-z]{2,}+\d?[._]?)+"
_CODE_SYMBOL_PATTERN = rb"[_.:(\[]"


def filter_sample_hits(path: str, hits: Sequence[Hit], secrets: SecretSettings) -> list[Hit]:
    """Return `hits` without the secrets that are sample data or code, given that the file is at `path`."""
    return [hit for hit in hits if not (isinstance(hit, SecretHit) and _is_sample(hit, path, secrets))]


def _is_sample(hit: SecretHit, path: str, secrets: SecretSettings) -> bool:
    is_source = bool(re.search(secrets.source_path, path))
    is_test = (is_source and hit.is_in_test_module) or bool(re.search(secrets.test_path, path))
    if not hit.is_heuristic:
        return is_test and _is_visibly_fake(hit.value)
    if re.search(secrets.translation_path, path):
        return True
    is_block_comment = is_source and re.match(_BLOCK_COMMENT_PATTERN, hit.line_prefix)
    is_comment = bool(is_block_comment or re.match(_COMMENT_START_PATTERN, hit.line_prefix))
    if is_source and not is_comment and _is_expression(hit.value, hit.line_prefix, secrets):
        return True
    if len(hit.value) > _MAX_TYPED_BYTES or not (is_test or is_comment or re.search(secrets.documentation_path, path)):
        return False
    if is_test and re.fullmatch(_DIGEST_OR_UUID_PATTERN, hit.value) and _has_generic_name(hit.line_prefix, secrets):
        return True
    value = _decode_base64_text(unquote_to_bytes(hit.value))
    if _is_visibly_fake(value) or _has_typed_pattern(value) or re.search(secrets.sample_word.encode(), value):
        return True
    if is_test and not _is_live_environment(hit, path, secrets):
        is_random = heuristics.is_key_like(value, secrets) or bool(re.fullmatch(_RANDOM_PASSWORD_PATTERN, value))
        return b" " in value or not (is_random and _is_generated(value))
    spellings = value.lower() + b" " + value.lower().translate(_DIGITS_AS_LETTERS)
    return not _is_generated(value) and bool(re.search(secrets.stand_in_word.encode(), spellings))


def _is_live_environment(hit: SecretHit, path: str, secrets: SecretSettings) -> bool:
    """Return whether `path` or the hit's line names a live environment or a remote host."""
    context_text = b"\n".join([text.encode_utf8(path), hit.line_prefix, hit.line_suffix])
    return bool(re.search(secrets.live_environment.encode(), context_text))


def _is_expression(value: bytes, line_prefix: bytes, secrets: SecretSettings) -> bool:
    """Return whether `value` is an unquoted operand. A multi-line string may still hold a key or a password."""
    if re.search(_MINIFIED_NAME_PATTERN, line_prefix) and re.search(_STATEMENT_SYMBOL_PATTERN, value):
        return True
    if not re.fullmatch(_EXPRESSION_PREFIX_PATTERN, line_prefix):
        return False
    if heuristics.is_key_like(value, secrets):
        return bool(re.fullmatch(_QUALIFIED_NAME_PATTERN, value))
    return bool(re.search(_CODE_SYMBOL_PATTERN, value)) or not re.fullmatch(_COMPLEX_PASSWORD_PATTERN, value)


def _has_generic_name(line_prefix: bytes, secrets: SecretSettings) -> bool:
    """Return whether the last name in `line_prefix` may be that of an identifier, as `key` and `itemToken` may."""
    name = re.search(rb"[\w.-]*(?:[Kk]ey|[Tt]oken)s?\W*\Z", line_prefix)
    return name is not None and not re.search(secrets.credential_name.encode(), name[0])


def _is_visibly_fake(value: bytes) -> bool:
    """Return whether `value` counts or follows the alphabet, or is a truncated JWT or PEM block."""
    if re.fullmatch(_TRUNCATED_PATTERN, value):
        return True
    if value.startswith(b"eyJ"):  # base64 of JSON is not random
        return False
    letters = re.sub(rb"[^a-z]", b"", value.lower())
    differences = bytes((second - first) % 256 for first, second in pairwise(letters))
    is_sequential = _ALPHABET_RUN in differences
    return len(value) <= _MAX_TYPED_BYTES and (is_sequential or bool(re.search(_COUNTING_PATTERN, value)))


def _has_typed_pattern(value: bytes) -> bool:
    """Return whether `value` repeats itself or follows the keyboard's rows. Some vendors' real tokens do."""
    if re.search(_REPETITION_PATTERN, value):
        return True
    pairs = [bytes(pair) for pair in pairwise(value.lower())]
    adjacent_count = sum(pair in _KEYBOARD_ROWS or pair[::-1] in _KEYBOARD_ROWS for pair in pairs)
    return len(value) >= _MIN_KEYBOARD_RUN_BYTES and adjacent_count >= _MIN_ADJACENT_KEY_RATIO * len(pairs)


def _decode_base64_text(value: bytes) -> bytes:
    """Return the printable text that `value` encodes, or `value` if it encodes none."""
    try:
        decoded = base64.b64decode(value, validate=True)
    except ValueError:
        return value
    return decoded if re.fullmatch(rb"[ -~]+\n?", decoded) else value


def _is_generated(value: bytes) -> bool:
    """Return whether `value` is unreadable, also when its digits are taken for letters."""
    if re.search(_DIGEST_OR_UUID_PATTERN, value) or re.search(_LONG_RUN_PATTERN, value):
        return True
    words = re.findall(rb"[A-Za-z]+", re.sub(rb"\d{2,}", b" ", value).translate(_DIGITS_AS_LETTERS))
    pair_count = sum(len(word) - 1 for word in words)
    return sum(map(heuristics.count_rare_pairs, words)) >= _MIN_RARE_PAIR_RATIO * pair_count
