"""A file, a name or a message holds a name listed in the vault's `00-system/PRIVATE_TERMS.md`.

A term matches as whole words, in any letter case and with any separators between its words, so
`Acme Corp` is found in `feature/acme-corp` and in `getAcmeCorpClient`. It is not found inside an
ordinary word. This guard needs a vault.
"""

import re
from collections.abc import Iterator

from vaultline.core import unicode_scripts
from vaultline.guards.context import Context, Text
from vaultline.guards.findings import Hit
from vaultline.guards.matching import normalization

RULE = "private-term"
FIX = "use a neutral name"
TRIGGERS = ()  # the vault's terms provide the triggers

_NON_BASE64_PATTERN = r"[^A-Za-z0-9+/]"
_SUBWORD_PATTERN = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+"
_MIN_ENCODED_CHARS = 24
_MIN_MEAN_WORD_CHARS = 3  # in Base64 and in hexadecimal digits it is about 2
_RUN_WINDOW_CHARS = 64
_LINE_CONTEXT_CHARS = 200  # on each side of the term


def in_text(text: Text, context: Context) -> Iterator[Hit]:
    if not (text.names and context.private):
        return
    cased_text = _align_with_casefold(text.data)
    folded_text = cased_text.casefold()
    for term in text.names:
        folded_term = normalization.fold_case(term.encode())
        other_project = context.private.foreign_terms.get(term, "")
        message = "holds a private term of another project" if other_project else "holds a private term"
        for line, line_text in _find_term_lines(folded_term, folded_text, cased_text):
            yield Hit(RULE, message, folded_term.encode(), line=line, line_text=line_text, other_project=other_project)


def _align_with_casefold(data: bytes) -> str:
    """Decode `data`, keeping its case but expanding characters so that offsets equal those in its `casefold()`."""
    cased_text = data.decode("utf-8", "ignore")
    if cased_text.isascii():
        return cased_text
    import unicodedata  # most text never needs it

    cased_text = unicodedata.normalize("NFC", cased_text)
    expansions = {ord(letter): letter.casefold() for letter in set(cased_text) if len(letter.casefold()) > 1}
    return cased_text.translate(expansions)


def _find_term_lines(term: str, folded_text: str, cased_text: str) -> Iterator[tuple[int, str]]:
    line = 1
    counted_offset = 0
    for match in re.finditer(_build_term_pattern(term), folded_text):
        start, end = match.span()
        if _is_whole_word(cased_text, start, end):
            line += folded_text.count("\n", counted_offset, start)
            counted_offset = start
            before = folded_text[max(start - _LINE_CONTEXT_CHARS, 0) : start].rpartition("\n")[2]
            after = folded_text[end : end + _LINE_CONTEXT_CHARS].partition("\n")[0]
            yield line, " ".join(re.findall(r"\w+", f"{before} {after}"))


def _build_term_pattern(term: str) -> str:
    from vaultline.guards.matching import private_data  # redaction has no vault, and need not load SQLite

    return r"[\W_]{0,16}".join(map(re.escape, private_data.split_term(term)))


def _is_whole_word(cased_text: str, start: int, end: int) -> bool:
    """Return whether `start` and `end` are word boundaries, in prose or within an identifier."""
    inner_offsets = [offset for offset in (start, end) if _is_inside_word(cased_text, offset)]
    if not inner_offsets:
        return True
    return all(_is_subword_start(cased_text, offset) for offset in inner_offsets) and not _is_encoded(cased_text, start)


def _is_inside_word(cased_text: str, offset: int) -> bool:
    neighbors = (cased_text[offset - 1 : offset], cased_text[offset : offset + 1])
    return all(character.isalnum() and not unicode_scripts.is_unspaced(character) for character in neighbors)


def _is_subword_start(cased_text: str, offset: int) -> bool:
    """Return whether an identifier's next word starts at `offset`, as in `getAcme`, `HTTPAcme` and `acme2`."""
    before, first, second = cased_text[offset - 1], cased_text[offset], cased_text[offset + 1 : offset + 2]
    if before.isdigit() != first.isdigit():
        return True
    return first.isupper() and (not before.isupper() or second.islower())


def _is_encoded(cased_text: str, offset: int) -> bool:
    """Return whether `offset` is inside a hash or base64, where a short term can occur by chance."""
    before = re.split(_NON_BASE64_PATTERN, cased_text[max(offset - _RUN_WINDOW_CHARS, 0) : offset])[-1]
    after = re.split(_NON_BASE64_PATTERN, cased_text[offset : offset + _RUN_WINDOW_CHARS])[0]
    run = before + after
    words = re.findall(_SUBWORD_PATTERN, run)
    return len(run) >= _MIN_ENCODED_CHARS and len(run) < _MIN_MEAN_WORD_CHARS * len(words)
