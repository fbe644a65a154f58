"""Detect exact and near duplicates of a text."""

import difflib
import re
import unicodedata

from vaultline.core import unicode_scripts
from vaultline.lifecycle.search import code_tokens, tokenizer

# Punctuation that is part of a number, a name or a comparison: 1.5, -3, .5, 20%, C#, !=.
_SIGNIFICANT_PUNCTUATION_PATTERN = r"(?<=\d)[\W_]+(?=\d)|(?<!\w)[-.](?=\d)|(?<=\d)%|(?<=[a-z])#|!(?==)"
_IGNORED_CATEGORIES = ("P", "Z", "Cc", "Cf")  # Unicode's punctuation, spaces and control characters
_WORD_PATTERN = (
    rf"[{unicode_scripts.UNSPACED}]|(?<!\w)-?\d+(?:[.,:]\d+)*\w*|[^\W{unicode_scripts.UNSPACED}]+[+#]*|[<>]=?|!="
)
_MAX_ADDED_RATIO = 1 / 3  # of the longer text's words
_MAX_ADDED_WORDS = 4
_MAX_EDITED_RATIO = 1 / 20


def normalize_text(content: str) -> str:
    """Return `content` without case, whitespace and insignificant punctuation."""
    folded = unicodedata.normalize("NFKC", content).casefold()
    parts = []
    for position, part in enumerate(re.split(f"({_SIGNIFICANT_PUNCTUATION_PATTERN})", folded)):
        is_significant = position % 2 == 1
        if is_significant:
            parts.append("".join(part.split()) or ",")
        else:
            parts += [
                char for char in part if char != "`" and not unicodedata.category(char).startswith(_IGNORED_CATEGORIES)
            ]
    return "".join(parts)


def is_equivalent(first: str, second: str) -> bool:
    """Return whether two texts differ only in the case, whitespace and punctuation of their prose."""
    return normalize_text(first) == normalize_text(second) and code_tokens.has_same_code(first, second)


def split_words(content: str) -> list[str]:
    """Split `content` into words. In unspaced scripts, each character is a word."""
    return re.findall(_WORD_PATTERN, unicodedata.normalize("NFKC", content))


def extract_statement(title: str, body: str) -> str:
    """Return `body` without a heading that repeats `title`, or `title` if nothing remains."""
    first_line, _, rest = body.strip().partition("\n")
    if first_line.startswith("#") and is_equivalent(first_line, title):
        body = rest
    return body.strip() or title


def has_new_information(title: str, reference: str) -> bool:
    """Return whether `title` has a code token, a term or a polarity word that `reference` lacks."""
    if code_tokens.has_new_code(title, reference):
        return True
    if normalize_text(title) in {normalize_text(line) for line in reference.split("\n")}:
        return False
    polarity_words = tokenizer.get_word_list("polarity_words")
    reference_words = set(split_words(reference.casefold()))
    reference_terms = set(tokenizer.tokenize_query(reference))
    for word in set(split_words(title.casefold())) - reference_words:
        if len(word) == 1 or word in polarity_words or not reference_terms.issuperset(tokenizer.tokenize_query(word)):
            return True
    return False


def is_near_duplicate(first: str, second: str) -> bool:
    """Allow a few added words or, in a long text, changed ones, but no code, number, name or negation among them."""
    if first == second:
        return True
    if not code_tokens.has_same_code(first, second):
        return False
    if normalize_text(first) == normalize_text(second):
        return True
    first_words, second_words = (
        split_words(content.lower() if content.isupper() else content) for content in (first, second)
    )
    removed, added = _diff_words(first_words, second_words)
    polarity_words = tokenizer.get_word_list("polarity_words")
    if any(word.casefold() in polarity_words or not word.isalpha() for word in removed + added):
        return False
    removed, added = _remove_stop_words(removed), _remove_stop_words(added)
    changed = removed + added
    is_substitution = bool(removed and added)
    # The first word is capitalised even if it is not a name.
    leading_words = [] if is_substitution else first_words[:1] + second_words[:1]
    if any(not word.islower() and not (word in leading_words and word.istitle()) for word in changed):
        return False
    word_count = max(len(first_words), len(second_words))
    if max(len(removed), len(added)) <= _MAX_EDITED_RATIO * word_count:
        return True
    return not is_substitution and len(changed) <= min(_MAX_ADDED_WORDS, _MAX_ADDED_RATIO * word_count)


def _remove_stop_words(words: list[str]) -> list[str]:
    """Remove stop words, except uppercase ones, which are names, as in "plan A"."""
    return [word for word in words if tokenizer.tokenize_query(word) or word.isupper()]


def _diff_words(first: list[str], second: list[str]) -> tuple[list[str], list[str]]:
    """Return the words removed from `first` and the words added in `second`, ignoring case."""
    matcher = difflib.SequenceMatcher(None, [word.casefold() for word in first], [word.casefold() for word in second])
    removed: list[str] = []
    added: list[str] = []
    for operation, first_start, first_end, second_start, second_end in matcher.get_opcodes():
        if operation != "equal":
            removed += first[first_start:first_end]
            added += second[second_start:second_end]
    return removed, added
