"""Select the most relevant units (lines or sentences) of the matching notes within a byte budget."""

from vaultline.core import text
from vaultline.lifecycle.search import index, tokenizer
from vaultline.lifecycle.search.scoring import Match

_SHORT_NOTE_CHARS = 700  # served whole if the budget allows, since its units make little sense alone
_SHORT_NOTE_WEIGHT = 0.5
_NEAREST_CHUNK_WEIGHT = 0.5
_MAX_LEADING_UNITS = 12  # taken from a long note that matched only by title or date
_WEIGHT_BY_OFFSET = {0: 1, 1: 0.7, 2: 0.5, -1: 0.55}  # following units weigh more: an answer follows its question
_MIN_FIRST_BYTES = 4  # one UTF-8 character of the top note
_MIN_LATER_BYTES = 80
_KEY_LENGTH = 10
_GAP_MARKER = "…\n"


def _count_bytes(content: str) -> int:
    return len(text.encode_utf8(content))


def compute_short_hash(content: str) -> str:
    return text.hash_crc32(content)[:_KEY_LENGTH]


def _compute_unit_key(note_id: str, unit_index: int, unit: str) -> str:
    return compute_short_hash(f"{note_id}\0{unit_index}\0{unit.strip()}")


def list_unit_keys(note_id: str, units: dict[int, str]) -> list[str]:
    """Return the keys under which the usage ledger records the non-blank `units`."""
    return [_compute_unit_key(note_id, unit_index, unit) for unit_index, unit in units.items() if unit.strip()]


def filter_unsent_units(note_id: str, units: dict[int, str], sent_keys: set[str]) -> dict[int, str]:
    return {number: unit for number, unit in units.items() if _compute_unit_key(note_id, number, unit) not in sent_keys}


def join_units(units: dict[int, str]) -> str:
    parts: list[str] = []
    for unit_index in sorted(units):
        if parts and unit_index - 1 not in units:
            parts.append(_GAP_MARKER)
        parts.append(units[unit_index])
    return "".join(parts).strip()


class Excerpt:
    def __init__(self, match: Match, units: dict[int, str], is_repeat: bool = False) -> None:
        self.match = match
        self.units = units
        self.is_repeat = is_repeat
        self.id = match.metadata["id"]
        self.text = join_units(units)
        self.keys = list_unit_keys(self.id, units)
        self.size = _count_bytes(match.metadata["title"] + self.text) if self.keys else 0

    def exclude_sent(self, sent_keys: set[str]) -> Excerpt:
        unsent_units = filter_unsent_units(self.id, self.units, sent_keys)
        is_repeat = len(unsent_units) < len(self.units)
        if not any(unit.strip() for unit in unsent_units.values()):
            unsent_units = {}
        return Excerpt(self.match, unsent_units, is_repeat)


def _compute_chunk_weights(match: Match, units: list[str]) -> dict[int, float]:
    """Return weights for the units of the chunk that is most similar to the query."""
    nearest_index = match.chunk_scores.index(max(match.chunk_scores))
    spans = index.compute_chunk_spans(units)
    return dict.fromkeys(spans[min(nearest_index, len(spans) - 1)], _NEAREST_CHUNK_WEIGHT)


def _compute_unit_weights(match: Match, units: list[str]) -> dict[int, float]:
    """Weight each unit by its own score or a fraction of a neighbour's, whichever is greater."""
    weights: dict[int, float] = {}
    if len(match.body) <= _SHORT_NOTE_CHARS:
        weights = dict.fromkeys(range(len(units)), _SHORT_NOTE_WEIGHT)
    elif match.chunk_scores:
        weights = _compute_chunk_weights(match, units)
    elif not match.unit_scores:
        weights = {unit_index: 1 / (2 + unit_index) for unit_index in range(min(len(units), _MAX_LEADING_UNITS))}
    max_score = max(match.unit_scores.values(), default=0) or 1
    for unit_index, score in match.unit_scores.items():
        for offset, factor in _WEIGHT_BY_OFFSET.items():
            neighbour = unit_index + offset
            if 0 <= neighbour < len(units):
                weights[neighbour] = max(weights.get(neighbour, 0), factor * score / max_score)
    return weights


def select_excerpts(matches: list[Match], budget_bytes: int) -> list[Excerpt]:
    """Select the best unit of each match, then fill the rest of `budget_bytes` with the best remaining units."""
    selected: list[dict[int, str]] = []
    candidates = []
    for rank, match in enumerate(matches):
        units = tokenizer.split_units(match.body)
        weights = _compute_unit_weights(match, units)
        best_index = max(weights, key=lambda number: (bool(units[number].strip()), weights[number], -number))
        remaining_bytes = budget_bytes - _count_bytes(match.metadata["title"])
        min_bytes = min(_count_bytes(units[best_index]), _MIN_LATER_BYTES) if selected else _MIN_FIRST_BYTES
        if remaining_bytes < min_bytes:
            break
        clipped = text.truncate_utf8(units[best_index], remaining_bytes)
        selected.append({best_index: clipped})
        budget_bytes = remaining_bytes - _count_bytes(clipped)
        del weights[best_index]
        candidates += [(-weight * match.score, rank, number, units[number]) for number, weight in weights.items()]
    for _, rank, unit_index, unit in sorted(candidates):
        cost = _compute_byte_cost(selected[rank], unit_index, unit)
        if cost <= budget_bytes:
            selected[rank][unit_index] = unit
            budget_bytes -= cost
    return [Excerpt(match, units) for match, units in zip(matches, selected, strict=False)]


def _compute_byte_cost(selected: dict[int, str], unit_index: int, unit: str) -> int:
    """Return the bytes that `unit` adds. An isolated unit adds a gap marker, and one that fills a gap removes one."""
    neighbour_count = len(selected.keys() & {unit_index - 1, unit_index + 1})
    return _count_bytes(unit) + _count_bytes(_GAP_MARKER) * (1 - neighbour_count)
