"""Tokenize note text into passages of salted word hashes, and compute the seeds that index them.

Stored passages consist of these irreversible hashes, so the word lists and the stemming here are part of the stored
format. That is why the policy cannot configure them.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from hashlib import blake2s
from itertools import chain, pairwise
from struct import pack, unpack
from typing import TYPE_CHECKING

from vaultline.core import text
from vaultline.guards.matching import normalization

if TYPE_CHECKING:
    from vaultline.policies.models import Policy

# A hash's lowest two bits are its word's weight, and the next three its size.
WEIGHT_MASK = 0b11
FILLER, COMMON, RARE = 1, 2, 3
_SIZE_SHIFT = 2
_SIZE_MASK = 0b111
_UNSPACED_SIZE = 0
JOINED_FLAG = 0b100000
"""Set in a stored passage on the later parts of a word such as `a.b@c.org`, which counts as one."""
_METADATA_MASK = 0b111111
# Lengths are in fifths of a word.
WORD_UNITS = 5
_CHARACTER_UNITS = 3

_MAX_STEM_CHARS = 6
_MIN_STEM_CHARS = 3
_SUFFIXES = (b"ing", b"ies", b"ied", b"ed", b"es", b"ly", b"s", b"e", b"y")
_MAX_CACHED_WORDS = 100_000  # per salt
_MAX_CACHED_SALTS = 8
_HIRAGANA = (b"\xe3\x81", *(bytes([0xE3, 0x82, last]) for last in range(0x80, 0xA0)))
_THAI_AND_LAO = b"\xe0"
_STOP_WORDS = frozenset(
    b"""a about after all also am an and any are as at be because been before being both but by can cannot cant could
    did didnt do does doesnt dont each for from had has have he her here him his how i if in into is isnt it its just
    may me might more most much must my no nor not now of off on one only or other our out over own s same shall she
    should so some such t than that the their them then there these they this those through to too under until up us
    very was we were what when where whether which while who whom whose why will with without wont would you your
    """.split()
)
_COMMON_WORDS = b"""add allow already always api argument attribute author authored avoid back branch bug build bump
    call case change changelog check cherry ci class close co code com command commit config default dependency dev
    directory doc documentation error example exception fail feature file first fix fixes function get git github gmail
    handle html http https id import improve instead io issue last like line link list log longer main make master
    merge message method minor module name need new none noreply note object old option org output package patch path
    pick pr pre previous project pull py python raise read ref release remote remove request require return run see
    self set signed since source string support test time tracking true false type update upgrade use used user using
    value version warning way work www"""

Passage = tuple[str, bytes, int, bool]
"""The key, packed word hashes, minimum length of an exact run, and whether near-duplicates match too."""

WINDOW_WORDS = 6
"""The number of words in a seed of an exact run. No policy may require a shorter run."""
_MIN_PAIR_SEEDS = 3
_MAX_PARTS_PER_WORD = 16  # an upper bound for the average over a run
_MAX_PASSAGE_WORDS = 150  # a repeated word adds no weight, so weight alone would not split a pasted log
_MIN_REPETITIONS = 4
_KEY_CHARS = 16
HASH_BYTES = 4
_SENTENCE_END_PATTERN = r"(?<=[.!?])[\"'’”)*_]*\s+|[。！？]|\n(?=[ \t]*(?:\n|[-*+>#|]|\d+[.)] ))"
_HEADING_PATTERN = r"(?m)^(#+ .*)$"


def _stem_word(word: bytes) -> bytes:
    if not word.isalpha():
        return word
    if word.endswith(_SUFFIXES):
        for suffix in _SUFFIXES:
            if word.endswith(suffix) and len(word) - len(suffix) >= _MIN_STEM_CHARS:
                return word.removesuffix(suffix)[:_MAX_STEM_CHARS]
    return word[:_MAX_STEM_CHARS]


_COMMON_STEMS = frozenset(map(_stem_word, _COMMON_WORDS.split()))


class WordHasher(dict[bytes, int]):
    def __init__(self, salt: str) -> None:
        self._salted_digest = blake2s(salt.encode() + b"\0", digest_size=4)
        self._get_part_hashes = functools.lru_cache(_MAX_CACHED_WORDS)(self._hash_parts)

    def __missing__(self, word: bytes) -> int:
        stem = word if word in _STOP_WORDS else _stem_word(word)
        size = min(len(stem), _SIZE_MASK)
        if not word.isascii() and re.fullmatch(normalization.UNSPACED_PATTERN, word):
            size = _UNSPACED_SIZE
            weight = FILLER if word.startswith((*_HIRAGANA, _THAI_AND_LAO)) else COMMON
        elif word in _STOP_WORDS or size == 1:
            weight = FILLER
        elif stem in _COMMON_STEMS or word.isdigit():
            weight = COMMON
        else:
            weight = RARE
        digest = self._salted_digest.copy()
        digest.update(stem)
        value = self[word] = int.from_bytes(digest.digest()) & ~_METADATA_MASK | size << _SIZE_SHIFT | weight
        return value

    def hash_words(self, words: list[bytes]) -> list[int]:
        if len(self) > _MAX_CACHED_WORDS:
            self.clear()
        return list(map(self.__getitem__, words))

    def hash_note_text(self, text: str) -> list[int]:
        """Return the word hashes of `text`, with `JOINED_FLAG` on the later parts of each compound word."""
        return list(chain.from_iterable(map(self._get_part_hashes, text.split())))

    def _hash_parts(self, word: str) -> list[int]:
        parts = self.hash_words(normalization.separate_words(word.encode(errors="replace")).split())
        if len(parts) > 1 and word.isascii():
            parts[1:] = [part | JOINED_FLAG for part in parts[1:]]
        return parts


@functools.lru_cache(_MAX_CACHED_SALTS)
def get_hasher(salt: str) -> WordHasher:
    """Return the hasher for `salt`. Notes and searches share it, because they have most words in common."""
    return WordHasher(salt)


def clear_joined_flags(hashes: list[int]) -> list[int]:
    return [word_hash & ~JOINED_FLAG for word_hash in hashes]


def drop_stop_words(hashes: list[int]) -> list[int]:
    """Return `hashes` without the words of weight `FILLER`."""
    return [word_hash for word_hash in hashes if word_hash & COMMON]


def is_distinctive(word: int) -> bool:
    """Return whether `word` is selective enough for a pair that contains it to be a seed."""
    return word & WEIGHT_MASK == RARE or get_length_units(word) == _CHARACTER_UNITS


def get_length_units(word: int) -> int:
    if word & JOINED_FLAG:
        return 0
    return WORD_UNITS if word >> _SIZE_SHIFT & _SIZE_MASK else _CHARACTER_UNITS


def is_long_run(hashes: list[int], min_words: int) -> bool:
    """Return whether `hashes` has at least `min_words` words, and is not just single letters or digits."""
    letter_count = sum(word_hash >> _SIZE_SHIFT & _SIZE_MASK or _CHARACTER_UNITS for word_hash in hashes)
    return sum(map(get_length_units, hashes)) >= min_words * WORD_UNITS and letter_count >= min_words * 2


def split_passages(spans: list[str], is_work_note: bool, salt: str, policy: Policy) -> list[Passage]:
    """Return a passage for each sentence or chunk of a long one, and one for the runs that cross each boundary."""
    hasher = get_hasher(salt)
    run_length = policy.vault_text.work_words if is_work_note else policy.vault_text.words
    passages: list[Passage] = []
    for span in spans:
        with_breaks = re.sub(_HEADING_PATTERN, "\\1\n", span) if "#" in span else span
        parts = re.split(_SENTENCE_END_PATTERN, with_breaks)
        sentences = [hasher.hash_note_text(part) for part in parts]
        span_hashes = [word for sentence in sentences for word in sentence]
        boundaries = [0]
        for chunk in _chunk_sentences(sentences, policy):
            boundaries.append(boundaries[-1] + len(chunk))
            is_fuzzy = not is_work_note and _sum_weights(chunk, policy) >= policy.vault_text.near_weight
            if is_fuzzy or is_long_run(chunk, run_length):
                passages.append(_build_passage(chunk, run_length, is_fuzzy))
        for previous, boundary in pairwise(boundaries[:-1]):
            # A run belongs to the first boundary that it crosses.
            left = _count_boundary_words(reversed(span_hashes[previous:boundary]), run_length)
            right_hashes = span_hashes[boundary : boundary + _MAX_PARTS_PER_WORD * run_length]
            right = _count_boundary_words(right_hashes, run_length)
            boundary_hashes = span_hashes[boundary - left : boundary + right]
            if is_long_run(boundary_hashes, run_length):
                passages.append(_build_passage(boundary_hashes, run_length, False))
    unique_passages: dict[object, Passage] = {}
    for passage in passages:
        unique_passages.setdefault(_get_dedup_key(passage), passage)
    return list(unique_passages.values())


def _get_dedup_key(passage: Passage) -> object:
    """Return one key for all rotations of a periodic passage: one that has every run of the cycle is sufficient."""
    key, packed, run_length, is_fuzzy = passage
    hashes = unpack_raw_hashes(packed)
    for period in range(1, min(len(hashes) // _MIN_REPETITIONS, len(hashes) - run_length) + 1):
        if hashes[period] == hashes[0] and hashes[period:] == hashes[:-period]:
            return min(tuple(hashes[start : start + period]) for start in range(period)), is_fuzzy
    return key


def compute_weights(hashes: list[int], policy: Policy) -> dict[int, int]:
    settings = policy.vault_text
    table = {FILLER: settings.filler_weight, COMMON: settings.common_weight, RARE: settings.rare_weight}
    return {word: table[word & WEIGHT_MASK] for word in hashes}


def _sum_weights(hashes: list[int], policy: Policy) -> int:
    """Count each address, path or key as one word, so that a line or two of them does not weigh as a sentence."""
    return sum(compute_weights([word for word in hashes if not word & JOINED_FLAG], policy).values())


def _chunk_sentences(sentences: list[list[int]], policy: Policy) -> Iterator[list[int]]:
    """Yield the sentences, joining those of low weight and splitting long ones into equal chunks."""
    settings = policy.vault_text
    pending: list[int] = []
    for sentence in sentences:
        if pending and _sum_weights(sentence, policy) >= settings.near_weight:
            yield pending
            pending = []
        pending += sentence
        total_weight = _sum_weights(pending, policy)
        if total_weight >= settings.near_weight or len(pending) >= 2 * settings.words:
            count = max(total_weight // settings.passage_weight, len(pending) // _MAX_PASSAGE_WORDS) + 1
            ends = [len(pending) * part // count for part in range(count + 1)]
            yield from (pending[start:end] for start, end in pairwise(ends))
            pending = []
    if pending:
        yield pending


def _count_boundary_words(hashes: Iterable[int], run_length: int) -> int:
    """Return how many of `hashes` fit in a run that has one more word on the other side of the boundary."""
    count = 0
    length = 0
    for word in hashes:
        length += get_length_units(word)
        if length >= run_length * WORD_UNITS:
            break
        count += 1
    return count


def _build_passage(hashes: list[int], run_length: int, is_fuzzy: bool) -> Passage:
    packed = pack(f"<{len(hashes)}I", *hashes)
    return text.hash_sha256(packed + bytes([run_length, is_fuzzy]))[:_KEY_CHARS], packed, run_length, is_fuzzy


def unpack_hashes(packed: bytes) -> list[int]:
    """Return a passage's hashes without `JOINED_FLAG`, for comparison with scanned text."""
    return clear_joined_flags(unpack_raw_hashes(packed))


def unpack_raw_hashes(packed: bytes) -> list[int]:
    return list(unpack(f"<{len(packed) // HASH_BYTES}I", packed))


def compute_seeds(hashes: list[int], width: int) -> list[int]:
    """Return a hash of each `width` consecutive words. Python's hash of integers is the same in every process."""
    return list(map(hash, zip(*(hashes[offset:] for offset in range(width)), strict=False)))


def compute_pair_seeds(hashes: list[int]) -> list[int]:
    return compute_seeds(drop_stop_words(hashes), 2)


def select_pair_seeds(hashes: list[int]) -> list[int]:
    """Return the seeds of distinctive word pairs. Common pairs match too often, so are used only if those are few."""
    all_seeds = compute_pair_seeds(hashes)
    pairs = zip(all_seeds, pairwise(drop_stop_words(hashes)), strict=True)
    distinctive_seeds = [seed for seed, pair in pairs if any(map(is_distinctive, pair))]
    return distinctive_seeds if len(distinctive_seeds) >= _MIN_PAIR_SEEDS else all_seeds


def compute_window_seeds(hashes: list[int], run_length: int) -> list[int]:
    """Return window seeds spaced so that every run of `run_length` words contains exactly one."""
    return compute_seeds(hashes, WINDOW_WORDS)[run_length - WINDOW_WORDS :: run_length - WINDOW_WORDS + 1]
