"""Score one note against a query."""

from typing import TYPE_CHECKING

from vaultline.lifecycle.store.vault import Vault

if TYPE_CHECKING:
    from vaultline.lifecycle.search.index import IndexedDocument


_K1, _B = 0.9, 0.5  # BM25
_PASSAGE_RADIUS_BYTES = 85  # the length of term text on each side of a unit that belongs to its passage
_NEARBY_TERM_WEIGHT = 0.5  # for a term that occurs only in a unit's neighbours


class Match:
    """One note, with the scores of its units for a query. Terms have a space on both sides."""

    def __init__(self, vault: Vault, document: IndexedDocument, weights: dict[str, float], mean_length: float) -> None:
        self.vault = vault
        self.document = document
        self.terms = document["terms"]
        self.metadata = document["about"]
        self.body = document["body"]
        heading, *lines = self.terms.split("\n")
        counts = {term: self.terms.count(term) for term in weights}
        self.term_counts = {term: count for term, count in counts.items() if count}
        norm = _K1 * (1 - _B + _B * len(self.terms) / mean_length)
        self.bm25_score = sum(weights[term] * count / (count + norm) for term, count in self.term_counts.items())
        self.heading_terms = {term for term in self.term_counts if term in heading}
        self.unit_lengths = [len(line) for line in lines]
        self.unit_terms: dict[int, set[str]] = {}
        """The query terms in each unit that has any."""
        for term in self.term_counts:
            for unit_index, line in enumerate(lines):
                if term in line:
                    self.unit_terms.setdefault(unit_index, set()).add(term)
        self.unit_scores: dict[int, float] = {}
        self.passage_terms = self.heading_terms
        """The query terms in the best passage."""
        self.passage_score = 0.0
        self.coverage = 0.0
        """The IDF-weighted fraction of the query terms that the note contains."""
        self.is_in_date_range = False
        """Whether the note was created in or near the query's date range."""
        self.lexical_score = 0.0
        self.similarity: float | None = None
        """The similarity to the query, or None if either has no vector."""
        self.chunk_scores: list[float] = []
        """The similarity of each chunk to the query."""
        self.score = 0.0

    def score_passages(self, weights: dict[str, float]) -> None:
        """Score each unit together with its neighbours, and record the best as the note's passage."""
        self.passage_score = sum(weights[term] for term in self.heading_terms)
        for unit_index, unit_terms in self.unit_terms.items():
            direct_terms = unit_terms | self.heading_terms
            nearby_terms = self._find_nearby_terms(unit_index)
            nearby_score = sum(weights[term] for term in nearby_terms - direct_terms)
            score = sum(weights[term] for term in direct_terms) + _NEARBY_TERM_WEIGHT * nearby_score
            self.unit_scores[unit_index] = score
            if score > self.passage_score:
                self.passage_score = score
                self.passage_terms = direct_terms | nearby_terms

    def _find_nearby_terms(self, unit_index: int) -> set[str]:
        nearby_terms: set[str] = set()
        for step in (-1, 1):
            neighbour = unit_index + step
            remaining_bytes = _PASSAGE_RADIUS_BYTES
            while 0 <= neighbour < len(self.unit_lengths) and remaining_bytes > 0:
                nearby_terms.update(self.unit_terms.get(neighbour, ()))
                remaining_bytes -= self.unit_lengths[neighbour]
                neighbour += step
        return nearby_terms
