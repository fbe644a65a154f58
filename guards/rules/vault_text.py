"""A file, a name or a message repeats a passage of a private note, or is a preserved original.

Most of a sentence's words in any order are enough, or any twelve in a row. A handoff, a session note or a
task takes forty in a row. Wrapping, letter case, punctuation and markup make no difference. Fenced code, URLs,
notes marked `shareable: true` and the project's own text are not private. This guard needs a vault.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vaultline.guards.context import Context, Text
from vaultline.guards.findings import Hit, MatchedPassage

if TYPE_CHECKING:
    from vaultline.guards.matching.near_duplicates import PassageMatch
    from vaultline.guards.matching.passage_index import PassageIndex


RULE = "vault-text"
FIX = "reword it"
TRIGGERS = ()  # the vault's passages provide the triggers


def in_text(text: Text, context: Context) -> Iterator[Hit]:
    if not (text.matches and context.private):
        return
    from vaultline.guards.matching.waiver_v1 import ExactRunFinder  # clean text never needs it

    runs = ExactRunFinder(text.data, context.private.read_note_spans)
    for matches in _group_matches(text.matches):
        first_match = matches[0]
        # Use the scanned text's words, so that a waiver survives changes to the vault but does not cover a longer copy.
        value = b"".join(first_match.words[first_match.start : max(match.end for match in matches)])
        yield Hit(
            RULE,
            "repeats a passage of a private note",
            value,
            line=first_match.line,
            note=first_match.note,
            other_project=context.private.foreign_indexes.get(first_match.index, ""),
            passages=[_build_matched_passage(match) for match in matches],
            aliases=runs.find_aliases(matches) if context.private.waivers else (),
        )


def _build_matched_passage(match: PassageMatch) -> MatchedPassage:
    notes = [note for _, note in match.index.find_owners(match.key)]
    return MatchedPassage(match.key, notes, b" ".join(match.words[match.start : match.end]))


def _group_matches(matches: list[PassageMatch]) -> list[list[PassageMatch]]:
    """Group the overlapping or adjacent matches of each note."""
    groups: list[list[PassageMatch]] = []
    last_groups: dict[tuple[int, PassageIndex, str], tuple[list[PassageMatch], int]] = {}
    for match in matches:
        group_key = (id(match.words), match.index, match.note)
        group, end = last_groups.get(group_key, ([], -1))
        if match.start > end:
            group = []
            groups.append(group)
        group.append(match)
        last_groups[group_key] = group, max(end, match.end)
    return groups


def check_digest(digest: str, context: Context) -> Iterator[Hit]:
    """Yield a hit if `digest`, the SHA-256 of a whole file, is that of a preserved original."""
    if context.private and digest in context.private.originals:
        yield Hit(RULE, "is a copy of an original preserved in the vault", digest.encode())
