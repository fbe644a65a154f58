"""An approximate diff. Its hunks may include unchanged text, but never omit changed text."""

from collections.abc import Iterator
from itertools import accumulate, compress, count

from vaultline.guards.matching import normalization
from vaultline.guards.matching.engine import Span

BASE64_CHARACTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_SPACE = ord(" ")  # `in` is much faster with an int than with a one-byte string
MIN_WRAP_BYTES = 60  # the shortest line of wrapped base64
_PRECISION_BYTES = 128  # how precisely the start of a change is located
_INITIAL_STEP_BYTES = 1024
_ANCHOR_BYTES = 100  # the length of the substring used to resynchronize
_INITIAL_SKIP_BYTES = 160
_SEARCH_RANGE_FACTOR = 32  # an anchor is searched for within this multiple of the skip
_MEAN_WORD_BYTES = 8  # an estimate that includes the space


class Margin:
    """The minimum amount of unchanged context on each side of a change."""

    def __init__(self, byte_count: int, word_count: int) -> None:
        self.byte_count = max(byte_count, word_count * _MEAN_WORD_BYTES)
        self.word_count = word_count


def extract_hunks(old: bytes, new: bytes, margin: Margin) -> list[bytes]:
    """Return the changed lines of `new`, with `margin`. The text between two hunks occurs unchanged in `old`."""
    return [new[hunk_start:hunk_end] for hunk_start, hunk_end in add_margins(new, _find_changes(old, new), margin)]


def find_changed_lines(old: bytes, new: bytes) -> Iterator[Span]:
    """Yield the span of each line of `new` that differs from that line of `old`. The line counts must be equal."""
    lines = new.split(b"\n")
    byte_offsets = list(accumulate(map(len, lines), initial=0))
    for index in compress(count(), map(bytes.__ne__, lines, old.split(b"\n"), strict=True)):
        yield byte_offsets[index] + index, byte_offsets[index + 1] + index


def add_margins(text: bytes, changes: Iterator[Span], margin: Margin) -> list[Span]:
    """Extend `changes` by `margin` to whole lines, and merge the spans that touch."""
    spans: list[Span] = []
    pending = _merge_spans(changes, 2 * margin.byte_count)[::-1]
    while pending:
        start, end = pending.pop()
        previous_end = spans[-1][1] if spans else 0
        while pending and pending[-1][0] < previous_end:  # skip to the last change inside the previous margin
            _, end = pending.pop()
        hunk_start = _find_hunk_start(text, start, margin, previous_end)
        if spans and hunk_start <= previous_end:
            hunk_start, _ = spans.pop()
        spans.append((hunk_start, max(_find_hunk_end(text, end, margin), previous_end)))
    return spans


def _merge_spans(spans: Iterator[Span], max_gap: int) -> list[Span]:
    merged: list[Span] = []
    for start, end in spans:
        if merged and start - merged[-1][1] <= max_gap:
            start, _ = merged.pop()
        merged.append((start, end))
    return merged


def _find_changes(old: bytes, new: bytes) -> Iterator[Span]:
    """Yield the spans outside which `new` repeats `old`. A deletion also yields a span."""
    view = memoryview(new)
    size_delta = len(new) - len(old)
    new_offset = old_offset = 0
    while new_offset - old_offset != size_delta or not old.endswith(view[new_offset:]):
        common_length = _measure_common_prefix(view[new_offset:], old, old_offset)
        start = new_offset + common_length
        if size_delta > new_offset - old_offset:  # a net insertion remains, so search `new` for an anchor from `old`
            old_offset, new_offset = _find_sync_point(new, old, old_offset + common_length, start)
        else:
            new_offset, old_offset = _find_sync_point(old, new, start, old_offset + common_length)
        yield start, new_offset


def _measure_common_prefix(new_suffix: memoryview, old: bytes, old_offset: int) -> int:
    """Return the common prefix length of `new_suffix` and `old[old_offset:]`, to within `_PRECISION_BYTES`."""
    length = 0
    step = _INITIAL_STEP_BYTES
    while length < len(new_suffix) and old.startswith(new_suffix[length : length + step], old_offset + length):
        length += step
        step *= 4
    while step > _PRECISION_BYTES:
        step //= 2
        if old.startswith(new_suffix[length : length + step], old_offset + length):
            length += step
    return min(length, len(new_suffix))


def _find_sync_point(longer: bytes, shorter: bytes, shorter_start: int, longer_start: int) -> tuple[int, int]:
    """Return the next offsets in `shorter` and `longer` at which they match again, skipping further after each miss."""
    shift = len(longer) - len(shorter)
    skip = _INITIAL_SKIP_BYTES
    while shorter_start + skip + _ANCHOR_BYTES <= len(shorter):
        offset = shorter_start + skip
        anchor = shorter[offset : offset + _ANCHOR_BYTES]
        if longer.startswith(anchor, offset + shift):  # the texts are aligned at their ends
            return offset, offset + shift
        anchor_offset = longer.find(anchor, longer_start, longer_start + skip * _SEARCH_RANGE_FACTOR)
        if anchor_offset >= 0:
            return offset, anchor_offset
        skip += skip // 2
    return len(shorter), len(longer)


def _find_hunk_start(text: bytes, start: int, margin: Margin, min_offset: int) -> int:
    boundary = text.rfind(b"\n", 0, max(start - margin.byte_count, 0)) + 1
    while boundary > min_offset and not _is_safe_boundary(text, boundary, start, margin):
        boundary = text.rfind(b"\n", 0, max(boundary - (start - boundary) // 2, 0)) + 1
    return boundary


def _find_hunk_end(text: bytes, end: int, margin: Margin) -> int:
    size = len(text)
    boundary = text.find(b"\n", end + margin.byte_count) + 1 or size
    while boundary < size and not _is_safe_boundary(text, boundary, end, margin):
        boundary = text.find(b"\n", boundary + (boundary - end) // 2) + 1 or size
    return boundary


def _is_safe_boundary(text: bytes, boundary: int, change_offset: int, margin: Margin) -> bool:
    if _can_continue_base64(text, boundary):
        return False
    start, end = sorted((boundary, change_offset))
    return not margin.word_count or normalization.count_min_words(text[start:end]) >= margin.word_count


def _can_continue_base64(data: bytes, line_start: int) -> bool:
    """Return whether the line at `line_start` may continue base64 from the previous line."""
    before = data[max(line_start - MIN_WRAP_BYTES, 0) : line_start]
    return _SPACE not in before and len(before.translate(None, BASE64_CHARACTERS)) <= len(b"\r\n")
