"""Classify values that look like words: letters-only passwords in code, and secrets stated in prose."""

import re
from typing import TYPE_CHECKING

from vaultline.guards.matching import heuristics
from vaultline.guards.matching.engine import Span

if TYPE_CHECKING:
    from vaultline.policies.models import Pattern, SecretSettings


_WORD_PATTERN = rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_MIN_PHRASE_WORDS = 3
_MIN_GENERATED_CHARS = 12
_MIN_RARE_PAIR_RATIO = 0.4  # random letters average 0.6
_LABEL_PATTERN = rb"[A-Z][a-z]+(?: [A-Za-z]+)*"
# The text before a value that cannot be a variable: a quote, a tag, a URL's user, an option or an environment variable.
_LITERAL_PREFIX_PATTERN = (
    rb"""(?:["'>]|://[^\s:]*:|--password[= ]|sshpass -p |[A-Z]{3}(?:=|: |:[-=])|\$\{[\w.-]+:[-=]?)\Z"""
)
# The text before a value whose key is itself a phrase, or that is a conditional's second branch.
_LABEL_PREFIX_PATTERN = rb"""(?:["'][A-Za-z]+(?: [A-Za-z]+)+["'] ?(?::|=>?)|\? ["'][\w-]+["'] :) ?["']\Z"""
_NON_IDENTIFIER_PATTERN = rb"[a-z]+|[A-Za-z]+(?:-[A-Za-z]+)+|(?:[A-Z][a-z]{2,}){3,}|[a-z]{3,}(?:_[a-z]{3,}){2,}"
_CONSTANT_PREFIX_PATTERN = rb"""[A-Z]_PASSWORD ?[:=] ?["']?\Z"""
_PASSWORD_NAME_PATTERN = rb"(?i)[\w.-]*(?:pass|pwd)"
_CLAUSE_END_PATTERN = (
    rb"""["'`*]*(?:[.,;!)]|[ \t]*(?:[\r\n]|\Z)| (?:and|but|or|for|on|at|to|so|when|until|now|[-(])|[\xe3-\xef])"""
)
_CLAUSE_END_BYTES = 16
_MIN_NUMBER_DIGITS = 4


def is_word_password(data: bytes, span: Span, secrets: SecretSettings) -> bool:
    """Return whether the value at `span`, which follows a password's name, is a password made only of letters."""
    start, end = span
    value = data[start:end]
    prefix = heuristics.get_text_before(data, start)
    is_literal = bool(re.search(_LITERAL_PREFIX_PATTERN, prefix))
    min_length = secrets.word_min_length if is_literal else secrets.unquoted_word_min_length
    if len(value) < min_length or not re.fullmatch(rb"[A-Za-z]+(?:[-_. ][A-Za-z]+)*", value):
        return False
    if _has_technical_word(value, secrets) or heuristics.is_excluded(data, span, secrets):
        return False
    if _is_generated(value):
        return True
    is_label = re.fullmatch(_LABEL_PATTERN, value) and not re.search(_CONSTANT_PREFIX_PATTERN, prefix)
    if is_label or value.isupper() or 0 < value.count(b" ") < _MIN_PHRASE_WORDS - 1:
        return False
    if not (is_literal or re.fullmatch(_NON_IDENTIFIER_PATTERN, value)):
        return False
    if value.lower() in prefix.lower():  # it repeats the name of the user, the database or a variable
        return False
    if re.search(_LABEL_PREFIX_PATTERN, prefix):
        return False
    names = re.findall(_PASSWORD_NAME_PATTERN, prefix)
    return not (names and re.search(secrets.label_name.encode(), names[-1]))


def is_prose_secret(data: bytes, span: Span, rule: Pattern, secrets: SecretSettings) -> bool:
    """Return whether the value at `span`, which follows a secret's name in a sentence, may be that secret."""
    start, end = span
    value = data[start:end]
    prefix = heuristics.get_text_before(data, start)
    if re.search(secrets.placeholder.encode(), value) or re.search(secrets.public_value.encode(), value):
        return False
    if re.search(secrets.prose_non_secret.encode(), value) or heuristics.is_expression(value, prefix):
        return False
    if heuristics.has_harmless_name(prefix, secrets):
        return False
    if re.search(rb"[A-Za-z]", value) and re.search(rb"\d|\w[!@#$%^&*+]+\w", value):
        return True
    if not rule.words and len(re.findall(rb"[a-z]+-", value)) < _MIN_PHRASE_WORDS - 1:
        return _is_generated(value) and not _has_technical_word(value, secrets)
    if _has_technical_word(value, secrets):
        return False
    words = _split_words(value)
    if any(re.search(secrets.prose_word.encode(), word) for word in words) and not _is_phrase(words, secrets):
        return False
    if _is_generated(value) or (len(words) >= _MIN_PHRASE_WORDS and b" " not in value):
        return True
    has_content = words or len(re.findall(rb"\d", value)) >= _MIN_NUMBER_DIGITS
    is_quoted = prefix.endswith((b'"', b"'", b"`"))
    return bool(has_content and (is_quoted or re.match(_CLAUSE_END_PATTERN, data[end : end + _CLAUSE_END_BYTES])))


def _is_phrase(words: list[bytes], secrets: SecretSettings) -> bool:
    """Return whether enough of `words` are arbitrary for them to be a passphrase."""
    arbitrary_count = sum(not re.search(secrets.prose_word.encode(), word) for word in words)
    return len(words) >= _MIN_PHRASE_WORDS and arbitrary_count > len(words) / 2


def _split_words(value: bytes) -> list[bytes]:
    return [word.lower() for word in re.findall(_WORD_PATTERN, value)]


def _has_technical_word(value: bytes, secrets: SecretSettings) -> bool:
    return bool(re.search(secrets.technical_word.encode(), b" ".join(_split_words(value))))


def _is_generated(value: bytes) -> bool:
    """Return whether `value` is random letters, which may be in equal groups as in an app password."""
    words = re.findall(rb"[A-Za-z]+", value)
    lengths = [len(word) for word in words]
    if sum(lengths) < _MIN_GENERATED_CHARS or len(set(lengths)) > 1 or re.fullmatch(_LABEL_PATTERN, value):
        return False
    pair_count = sum(len(word) - 1 for word in words)
    return sum(map(heuristics.count_rare_pairs, words)) >= _MIN_RARE_PAIR_RATIO * pair_count
