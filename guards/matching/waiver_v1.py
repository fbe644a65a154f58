"""Compute the values to which the first release bound its waivers of private text.

Each is a maximal run of a note's whole words that a file repeats exactly, after `fold_text` on both.
"""

import functools
import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from vaultline.guards.matching import normalization

if TYPE_CHECKING:
    from vaultline.guards.matching.near_duplicates import PassageMatch


_OVERLAP_BYTES = 16
# Stored format: existing waivers depend on these constants.
_MIN_RUN_WORDS = 12
_BYTES_PER_WORD = 5  # in the scripts that need no spaces
_UNSPACED_RUN_PATTERN = normalization.UNSPACED_PATTERN + b"+"


class ExactRunFinder:
    """Finds the runs that `data` shares with the notes that `read_note_spans` reads."""

    def __init__(self, data: bytes, read_note_spans: Callable[[str], list[str]]) -> None:
        self._get_folded_text = functools.cache(lambda: normalization.fold_text(data))
        self._read_note_spans = read_note_spans
        self._get_note_runs = functools.cache(self._find_note_runs)

    def find_aliases(self, matches: list[PassageMatch]) -> tuple[bytes, ...]:
        """Return the runs that overlap `matches`, or none if the first release would have missed one of the matches."""
        values: list[bytes] = []
        for match in matches:
            folded_match = normalization.fold_text(b"".join(match.words[match.start : match.end]))
            runs = [run for run in self._get_note_runs(match.note) if _has_overlap(run, folded_match)]
            if not runs:
                return ()
            values += runs
        return tuple(dict.fromkeys(values))

    def _find_note_runs(self, note: str) -> set[bytes]:
        runs: set[bytes] = set()
        for span in self._read_note_spans(note):
            words = normalization.fold_text(span.encode(), keep=b" \t\n").split()
            segments = [segment for word in words for segment in _split_unspaced(word)]
            runs.update(_find_runs(segments, self._get_folded_text()))
        return runs


def _has_overlap(left: bytes, right: bytes) -> bool:
    return left[:_OVERLAP_BYTES] in right or right[:_OVERLAP_BYTES] in left


def _find_runs(words: list[bytes], folded: bytes) -> Iterator[bytes]:
    end_by_shift: dict[int, int] = {}  # the end of the last run, keyed by text offset minus note offset
    starts = list(accumulate(map(len, words), initial=0))
    searched_prefixes = set()
    for word_index in range(len(words) - _MIN_RUN_WORDS + 1):
        prefix = b"".join(words[word_index : word_index + _MIN_RUN_WORDS])
        offset = -1 if prefix in searched_prefixes else folded.find(prefix)  # avoids quadratic time on repetitive notes
        searched_prefixes.add(prefix)
        while offset >= 0:
            shift = offset - starts[word_index]
            if offset >= end_by_shift.get(shift, 0):
                end_by_shift[shift] = _find_run_end(words, word_index, folded, offset)
                yield folded[offset : end_by_shift[shift]]
            offset = folded.find(prefix, max(end_by_shift[shift], offset + 1))


def _find_run_end(words: list[bytes], index: int, folded: bytes, offset: int) -> int:
    while index < len(words) and folded.startswith(words[index], offset):
        offset += len(words[index])
        index += 1
    return offset


def _split_unspaced(word: bytes) -> list[bytes]:
    """Split the Chinese, Japanese, Korean or Thai runs of `word` into segments of `_BYTES_PER_WORD` bytes."""
    runs = re.finditer(_UNSPACED_RUN_PATTERN, word)
    split_offsets = {offset for run in runs for offset in range(run.start(), run.end(), _BYTES_PER_WORD)}
    starts = sorted({0} | {offset for offset in split_offsets if offset + _BYTES_PER_WORD // 2 < len(word)})
    return [word[start:end] for start, end in pairwise([*starts, len(word)])]
