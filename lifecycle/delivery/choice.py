"""Score candidates, and decide which are relevant enough to deliver. policies/selection.toml has the weights."""

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from vaultline.lifecycle.delivery.activity import Activity
from vaultline.lifecycle.delivery.candidates import Candidate, QueryKind, Search
from vaultline.lifecycle.delivery.matching import TriggerMatch
from vaultline.lifecycle.store.note_triggers import MENTION, Trigger

if TYPE_CHECKING:
    from vaultline.policies.models import SelectionRules


class Choice(NamedTuple):
    candidate: Candidate
    cause: Trigger | QueryKind
    score: float
    is_relevant: bool

    @property
    def is_explicit(self) -> bool:
        """Whether a trigger in the note's properties matched."""
        return isinstance(self.cause, Trigger) and self.cause.source != MENTION


def _compute_relevance(candidate: Candidate, rules: SelectionRules) -> float:
    similarity = max(candidate.chunk_scores, default=rules.default_similarity)
    return max(similarity, 0) + rules.coverage_weight * candidate.coverage


def score_searched(search: Search, rules: SelectionRules) -> list[Choice]:
    """Return the candidates of `search` that are relevant to its query, best first."""
    query_rules = search.query_rules
    size_margin = rules.vault_size_margin * math.log10(search.note_count / rules.base_note_count)
    length_margin = rules.missing_word_margin * max(query_rules.full_query_words - search.word_count, 0)
    scores = {candidate: _compute_relevance(candidate, rules) for candidate in search.candidates}
    best_score = max(scores.values(), default=0)
    best_coverage = max((candidate.coverage for candidate in scores), default=0)
    min_score = max(query_rules.min_score + size_margin + length_margin, best_score - rules.max_score_gap)
    min_coverage = max(query_rules.min_coverage + max(size_margin, 0), rules.min_coverage_ratio * best_coverage)

    def is_relevant(candidate: Candidate) -> bool:
        has_shared_terms = candidate.shared_word_count >= rules.min_shared_terms
        if not candidate.chunk_scores:
            is_short = len(candidate.document["body"]) <= rules.max_coverage_chars
            return candidate.is_lexical_match or (is_short and has_shared_terms and candidate.coverage >= min_coverage)
        is_decisive = has_shared_terms and candidate.coverage >= rules.decisive_coverage * search.length_factor
        return scores[candidate] >= min_score or (candidate.is_lexical_match and is_decisive)

    choices = [
        Choice(candidate, search.kind, score, True) for candidate, score in scores.items() if is_relevant(candidate)
    ]
    # A note with no vector has no comparable score. Such notes keep the search's order, and come first.
    choices.sort(key=lambda choice: -choice.score if choice.candidate.chunk_scores else -math.inf)
    return choices[: query_rules.max_notes]


def _count_notes_by_subject(matches: list[TriggerMatch]) -> Counter[str]:
    notes = {(match.subject, match.search_index, match.document_id) for match in matches}
    return Counter(subject for subject, _, _ in notes)


def score_triggered(
    candidates: list[Candidate], matches: list[TriggerMatch], activity: Activity, rules: SelectionRules
) -> list[Choice]:
    """Return a choice for each trigger of `candidates`. `matches` also has those of the notes that were not loaded."""
    note_counts = _count_notes_by_subject(matches)
    mention_counts = _count_notes_by_subject([match for match in matches if match.trigger.source == MENTION])
    pattern_counts = Counter(match.trigger.pattern for match in matches if match.trigger.source != MENTION)
    choices = []
    for candidate in candidates:
        relevance = _compute_relevance(candidate, rules)
        for _, _, trigger, subject in candidate.trigger_matches:
            is_mention = trigger.source == MENTION
            sharing_count = note_counts[subject] if is_mention else pattern_counts[trigger.pattern]
            score = (
                relevance
                + rules.property_bonus * (not is_mention)
                + rules.error_bonus * (trigger.kind == "error")
                + rules.edit_bonus * (trigger.kind == "path" and subject in activity.edited_paths)
                - rules.wildcard_penalty * (trigger.kind == "path" and "*" in trigger.text)
                - rules.sharing_penalty * math.log2(sharing_count)
            )
            is_exempt = is_mention and mention_counts[subject] <= rules.max_exempt_mentions
            choices.append(Choice(candidate, trigger, score, is_exempt or score >= rules.min_trigger_score))
    return choices
