"""Compare the code tokens of two texts. In options, paths and identifiers, case and punctuation are significant."""

import re
import unicodedata
from typing import NamedTuple

from vaultline.core import unicode_scripts
from vaultline.lifecycle.store import markdown

_LEADING_PUNCTUATION = "`(\"'“‘«"
_TRAILING_PUNCTUATION = "`.,;:!?)\"'”’»"
_EMPHASIS_PATTERN = r"(\*{1,3}|_)([^*_].*[^*_]|[^*_])\1"
_LINE_MARKER_PATTERN = r"(?m)^[ \t]*+(?:(?:[-*+>]|#++|[0-9]++[.)])[ \t]++)*+"
_CODE_PATTERN = r"""(?x)
    ^-[-A-Za-z]                                  # an option
  | [!\#$%&(*+./:;<=>?@\[\\\]^_{|}~]             # a path, glob, variable or operator
  | [a-z][A-Z] | [0-9][A-Za-z]                   # camel case, or a quantity such as 5m
"""
_UNIT_PATTERN = r"[A-Za-z]{1,3}"


class _Token(NamedTuple):
    value: str
    is_code: bool


def has_same_code(first: str, second: str) -> bool:
    """Return whether each token that is code in either text occurs verbatim in both, in the same order."""
    first_tokens, second_tokens = _tokenize_markdown(first), _tokenize_markdown(second)
    code = {token.value for token in first_tokens + second_tokens if token.is_code}
    first_code = [token.value for token in first_tokens if token.value in code]
    return first_code == [token.value for token in second_tokens if token.value in code]


def has_new_code(content: str, reference: str) -> bool:
    """Return whether `content` has a code token that does not occur verbatim in `reference`."""
    reference_values = {token.value for token in _tokenize_markdown(reference)}
    return any(token.is_code and token.value not in reference_values for token in _tokenize_markdown(content))


def _tokenize_markdown(content: str) -> list[_Token]:
    tokens: list[_Token] = []
    for kind, span in markdown.iter_spans(unicodedata.normalize("NFKC", content)):
        if kind == markdown.FENCE:  # indentation is a token; the fence's first line is not
            _, _, block = span.partition("\n")
            tokens += (_Token(value, True) for value in re.findall(r"(?m)^[ \t]+|\S+", block.rstrip("`~").rstrip()))
        elif kind == markdown.CODE:
            tokens += (_Token(value, True) for value in span.strip("`").split())
        else:
            tokens += _tokenize_prose(span, follows_span=bool(tokens))
    return tokens


def _tokenize_prose(prose: str, follows_span: bool) -> list[_Token]:
    """Tokenize `prose`. If `follows_span`, drop leading punctuation, which ends the previous span's sentence."""
    if follows_span:
        prose = prose.lstrip(_TRAILING_PUNCTUATION)
    tokens: list[_Token] = []
    for word in re.sub(_LINE_MARKER_PATTERN, "", prose).split():
        for value in re.findall(f"[^{unicode_scripts.UNSPACED}。、]+", _strip_punctuation(word)):
            is_unit = tokens and tokens[-1].value[-1].isdigit() and re.fullmatch(_UNIT_PATTERN, value)
            tokens.append(_Token(value, bool(is_unit or re.search(_CODE_PATTERN, value))))
    return tokens


def _strip_punctuation(word: str) -> str:
    """Remove sentence punctuation and Markdown emphasis around `word`."""
    if word in (".", ".."):
        return word
    stripped = word.lstrip(_LEADING_PUNCTUATION).rstrip(_TRAILING_PUNCTUATION)
    emphasis = re.fullmatch(_EMPHASIS_PATTERN, stripped)
    if emphasis:
        stripped = emphasis[2]
    elif re.fullmatch(r"\*\*[^*/.]+|[^*/]+\*\*", stripped):  # one end of a bold phrase
        stripped = stripped.strip("*")
    return stripped.rstrip(_TRAILING_PUNCTUATION)
