"""Decide by shared terms alone whether a note is clearly relevant to a query, in any language."""

from collections.abc import Iterable

from vaultline.core import unicode_scripts
from vaultline.lifecycle.search import tokenizer
from vaultline.lifecycle.search.ranking import Ranking
from vaultline.lifecycle.search.scoring import Match

_COMMON_TERM_WEIGHT = 0.4
# Coverage is the fraction of the query's terms that match, weighted by IDF.
_MIN_WORD_COUNT = 1.4  # weighted words that a passage must share with the query
_MAX_WORD_COUNT = 4  # each shared word, up to this count, adds 1 / `_WORD_COUNT_DIVISOR` to coverage
_WORD_COUNT_DIVISOR = 5
_MIN_PASSAGE_COVERAGE = 0.15
_MIN_TITLE_COVERAGE = 0.3
_MIN_UNSPACED_WORDS = 0.6
_MIN_UNSPACED_COVERAGE = 0.28
_UNSPACED_MATCHED_RATIO = 0.53


def _is_unspaced(term: str) -> bool:
    return not term.isascii() and unicode_scripts.is_unspaced(term.removeprefix(" "))


def count_spaced_terms(terms: Iterable[str]) -> int:
    """Return the number of `terms` that are words, not the characters or bigrams of an unspaced script."""
    return sum(not _is_unspaced(term) for term in terms)


def _get_term_weight(term: str) -> float:
    """Return how many words `term` counts as. In unspaced scripts, a character counts as 0 and a bigram as 1/3."""
    if _is_unspaced(term):
        return (len(term) - len(" x ")) / 3
    if term.strip() in tokenizer.get_stemmed_word_list("common_words"):
        return _COMMON_TERM_WEIGHT
    return 1


def count_weighted_words(terms: Iterable[str]) -> float:
    return sum(_get_term_weight(term) for term in terms)


def _compute_coverage(ranking: Ranking, terms: Iterable[str]) -> float:
    return sum(ranking.weights[term] for term in terms) / (sum(ranking.weights.values()) or 1)


def is_relevant(match: Match, ranking: Ranking) -> bool:
    note_coverage = _compute_coverage(ranking, match.term_counts)
    passage_coverage = _compute_coverage(ranking, match.passage_terms)
    word_count = count_weighted_words(match.passage_terms)
    if _compute_coverage(ranking, filter(_is_unspaced, ranking.weights)) > 0.5:
        # In a large vault most characters occur in some note, so the threshold grows with the vault's coverage.
        vault_coverage = _compute_coverage(ranking, ranking.matched_weights)
        min_coverage = max(_MIN_UNSPACED_COVERAGE, _UNSPACED_MATCHED_RATIO * vault_coverage)
        return word_count >= _MIN_UNSPACED_WORDS and note_coverage >= min_coverage
    if word_count < _MIN_WORD_COUNT:  # one word suffices if it is in the heading and covers enough of the query
        return count_weighted_words(match.heading_terms) >= 1 and passage_coverage >= _MIN_TITLE_COVERAGE
    word_bonus = min(word_count, _MAX_WORD_COUNT) / _WORD_COUNT_DIVISOR
    return passage_coverage >= _MIN_PASSAGE_COVERAGE and note_coverage + word_bonus >= 1
