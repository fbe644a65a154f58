"""Find exact runs and near-duplicates of stored passages. Seeds select candidates; word hashes confirm them."""

import functools
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, compress, count
from typing import TYPE_CHECKING

from vaultline.guards.matching import diff, normalization, tokenizer
from vaultline.guards.matching.engine import Span
from vaultline.guards.matching.passage_index import MAX_PASSAGES_PER_SEED, OVERFLOW_ID, PassageIndex

if TYPE_CHECKING:
    from vaultline.policies.models import Policy


class PassageMatch:
    __slots__ = ("content_hash", "end", "index", "key", "line", "lines", "note", "start", "words")

    def __init__(
        self, index: PassageIndex, key: str, owner: tuple[str, str], span: Span, text_words: list[bytes]
    ) -> None:
        self.index = index
        self.key = key
        self.content_hash, self.note = owner
        self.words = text_words
        """All words of the scanned text. The match is `words[start:end]`."""
        self.start, self.end = span
        self.line = 0
        self.lines = range(0)


class _PassageComparator:
    def __init__(self, index: PassageIndex, policy: Policy, passage_id: int) -> None:
        self.key, packed, self.run_length, self.is_fuzzy = index.get_passage(passage_id)
        self.hashes = tokenizer.unpack_hashes(packed)
        self._raw_hashes = tokenizer.unpack_raw_hashes(packed)
        self.unique_hashes = frozenset(self.hashes)
        # Later parts of an identifier or a command add no weight.
        weighted_hashes = [word for word in self._raw_hashes if not word & tokenizer.JOINED_FLAG]
        self._weights = dict.fromkeys(self.hashes, 0) | tokenizer.compute_weights(weighted_hashes, policy)
        settings = policy.vault_text
        self._min_weight = max(settings.near_weight, sum(self._weights.values()) * settings.near_percent / 100)
        self._window_words = len(self.hashes) * settings.spread_percent // 100

    def find_exact(self, text_hashes: list[int], offset: int) -> Span | None:
        """Return the run that the text shares with the passage around the window at `offset`, if it is long enough."""
        hashes = self.hashes
        window = text_hashes[offset : offset + tokenizer.WINDOW_WORDS]
        for position in compress(count(), map(text_hashes[offset].__eq__, hashes)):
            if hashes[position : position + tokenizer.WINDOW_WORDS] != window:
                continue
            shift = offset - position
            start = offset
            end = offset + tokenizer.WINDOW_WORDS
            while start > max(shift, 0) and text_hashes[start - 1] == hashes[start - 1 - shift]:
                start -= 1
            while end < min(len(text_hashes), len(hashes) + shift) and text_hashes[end] == hashes[end - shift]:
                end += 1
            if tokenizer.is_long_run(self._raw_hashes[start - shift : end - shift], self.run_length):
                return start, end
        return None

    def find_fuzzy(self, text_hashes: list[int], offset: int) -> Span | None:
        """Return a span around `offset` that contains enough of the passage's words, in any order."""
        first = max(offset - self._window_words, 0)
        nearby_hashes = text_hashes[first : offset + self._window_words]
        if self._sum_weights(nearby_hashes) < self._min_weight:
            return None
        weight, start = self._find_heaviest_window(text_hashes, first, offset)
        return self._trim_span(text_hashes, start) if weight >= self._min_weight else None

    def _find_heaviest_window(self, text_hashes: list[int], first: int, last: int) -> tuple[int, int]:
        """Return the weight and start of the highest-weight window that starts on a passage word in `first..last`.

        The window slides backwards, so a tie goes to the later window.
        """
        weights, window_words = self._weights, self._window_words
        next_offsets: dict[int, int] = {}  # the first occurrence of each of the passage's words in the window
        weight = 0
        best = (0, last)
        for start in reversed(range(first, min(last + window_words, len(text_hashes)))):
            end = start + window_words
            if end < len(text_hashes) and next_offsets.get(text_hashes[end]) == end:
                weight -= weights[text_hashes[end]]
                del next_offsets[text_hashes[end]]
            word = text_hashes[start]
            if word in weights:
                if word not in next_offsets:
                    weight += weights[word]
                next_offsets[word] = start
                if start <= last and weight > best[0]:
                    best = (weight, start)
        return best

    def _sum_weights(self, text_hashes: list[int]) -> int:
        return sum(map(self._weights.__getitem__, self.unique_hashes.intersection(text_hashes)))

    def _trim_span(self, text_hashes: list[int], start: int) -> Span:
        """Shrink the window at `start` to the matching words, so that adjacent text does not affect the hit's value."""
        end = min(start + self._window_words, len(text_hashes))
        terms = self.unique_hashes.intersection(tokenizer.drop_stop_words(text_hashes[start:end]))
        missing_terms = set(terms)
        for position in range(start, end):
            missing_terms.discard(text_hashes[position])
            if not missing_terms:
                end = position + 1
                break
        missing_terms = set(terms)
        for position in reversed(range(start, end)):
            missing_terms.discard(text_hashes[position])
            if not missing_terms:
                return position, end
        return start, end


class _IndexSearcher:
    def __init__(self, index: PassageIndex, policy: Policy) -> None:
        self.index = index
        self._run_lengths = {policy.vault_text.words, policy.vault_text.work_words}
        self._find_passage_ids = functools.cache(index.find_passage_ids)
        self._get_comparator = functools.cache(functools.partial(_PassageComparator, index, policy))
        self.get_owner = functools.cache(self._find_owner)

    def _find_owner(self, key: str) -> tuple[str, str] | None:
        return next(iter(self.index.find_owners(key, 1)), None)

    def _iter_seed_hits(self, seeds: list[int]) -> Iterator[tuple[int, list[int]]]:
        """Yield the offset in `seeds` and the passage ids of each indexed seed."""
        indexed_seeds = self.index.filter_indexed_seeds(seeds)
        if indexed_seeds:
            for offset in compress(count(), map(indexed_seeds.__contains__, seeds)):
                yield offset, self._find_passage_ids(seeds[offset])

    def find_exact(self, text_hashes: list[int], windows: list[int]) -> Iterator[tuple[str, Span]]:
        match_ends: dict[int, int] = {}
        for offset, passage_ids in self._iter_seed_hits(windows):
            if OVERFLOW_ID in passage_ids:
                passage_ids = passage_ids + self._find_by_full_run(text_hashes, offset)
            for passage_id in passage_ids:
                if passage_id != OVERFLOW_ID and match_ends.get(passage_id, 0) <= offset:
                    comparator = self._get_comparator(passage_id)
                    span = comparator.find_exact(text_hashes, offset)
                    if span:
                        _, match_ends[passage_id] = span
                        yield comparator.key, span

    def _find_by_full_run(self, text_hashes: list[int], offset: int) -> list[int]:
        passage_ids: list[int] = []
        for run_length in self._run_lengths:
            nearby_hashes = text_hashes[max(offset + tokenizer.WINDOW_WORDS - run_length, 0) : offset + run_length]
            for _, seed_ids in self._iter_seed_hits(tokenizer.compute_seeds(nearby_hashes, run_length)):
                passage_ids += seed_ids
        return list(dict.fromkeys(passage_ids))

    def find_fuzzy(self, text_hashes: list[int], pairs: list[int]) -> Iterator[tuple[str, Span]]:
        match_ends: dict[int, int] = {}
        term_offsets: list[int] = []
        covered_end = 0
        for term_index, passage_ids in self._iter_seed_hits(pairs):
            term_offsets = term_offsets or list(compress(count(), map(tokenizer.COMMON.__and__, text_hashes)))
            offset = term_offsets[term_index]
            if offset < covered_end and len(passage_ids) == MAX_PASSAGES_PER_SEED:
                continue  # many passages share this seed, and a match already covers this offset
            for passage_id in passage_ids:
                if match_ends.get(passage_id, 0) <= offset:
                    comparator = self._get_comparator(passage_id)
                    span = comparator.find_fuzzy(text_hashes, offset) if comparator.is_fuzzy else None
                    if span:
                        _, match_ends[passage_id] = span
                        if self.get_owner(comparator.key):
                            covered_end = max(covered_end, match_ends[passage_id])
                        yield comparator.key, span


class PassageMatcher:
    """Caches index rows, so create a new instance after an index changes."""

    def __init__(self, indexes: list[PassageIndex], policy: Policy) -> None:
        self._searchers = [_IndexSearcher(index, policy) for index in indexes]
        self._hashers = {index.salt: tokenizer.get_hasher(index.salt) for index in indexes}
        self._spread_percent = max(policy.vault_text.spread_percent, 100)

    @functools.cached_property
    def max_match_words(self) -> int:
        """The maximum number of words that a match can span."""
        max_word_count = max((searcher.index.get_max_word_count() for searcher in self._searchers), default=0)
        return max_word_count * self._spread_percent // 100

    def find_matches(self, data: bytes) -> list[PassageMatch]:
        """Return the matches in `data` with its markup stripped, then those that appear only with the markup."""
        if not self._searchers:
            return []
        data = normalization.strip_binary(data)
        stripped_data = normalization.strip_markup(data)
        matches = self._search_text(stripped_data)
        if stripped_data != data:
            matched_lines = {(match.key, line) for match in matches for line in match.lines}
            for match in self._search_near_markup(data, stripped_data):
                if matched_lines.isdisjoint((match.key, line) for line in match.lines):
                    matches.append(match)
        return matches

    def _search_near_markup(self, data: bytes, stripped_data: bytes) -> Iterator[PassageMatch]:
        markup_spans = diff.find_changed_lines(stripped_data, data)
        line_offset = counted_offset = 0
        for start, end in diff.add_margins(data, markup_spans, diff.Margin(0, self.max_match_words)):
            line_offset += data.count(b"\n", counted_offset, start)
            counted_offset = start
            yield from self._search_text(data[start:end], line_offset)

    def _search_text(self, data: bytes, line_offset: int = 0) -> list[PassageMatch]:
        spaced_text = normalization.separate_words(data)
        text_words = spaced_text.split()
        matches: list[PassageMatch] = []
        for salt, hasher in self._hashers.items():
            text_hashes = hasher.hash_words(text_words)
            windows = tokenizer.compute_seeds(text_hashes, tokenizer.WINDOW_WORDS)
            pairs = tokenizer.compute_pair_seeds(text_hashes)
            for searcher in self._searchers:
                if searcher.index.salt != salt:
                    continue
                for key, span in [*searcher.find_exact(text_hashes, windows), *searcher.find_fuzzy(text_hashes, pairs)]:
                    owner = searcher.get_owner(key)
                    if owner:
                        matches.append(PassageMatch(searcher.index, key, owner, span, text_words))
        if matches:
            matches.sort(key=lambda match: match.start)
            _assign_line_numbers(matches, spaced_text, line_offset)
        return matches


def _assign_line_numbers(matches: list[PassageMatch], spaced_text: bytes, line_offset: int) -> None:
    ends = list(accumulate(map(len, map(bytes.split, spaced_text.split(b"\n")))))
    for match in matches:
        match.line = line_offset + bisect_right(ends, match.start) + 1
        match.lines = range(match.line, line_offset + bisect_right(ends, match.end - 1) + 2)
