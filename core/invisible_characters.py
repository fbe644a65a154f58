"""Escape characters that have no glyph, except where an emoji or a script needs them.

A character is invisible if its category is in `_INVISIBLE_CATEGORIES` or it is a Default_Ignorable_Code_Point.
The contexts that keep one follow emoji sequences (UTS #51) and joiner rules (UAX #31). Each context admits a
single character, so a run, which could encode a message, is always escaped.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from vaultline.core import unicode_scripts

_CONTEXT_CACHE_SIZE = 1024
_INVISIBLE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
# Default_Ignorable_Code_Point outside category Cf, from DerivedCoreProperties.txt. `unicodedata` lacks this property.
_IGNORABLE_RANGES = (
    (0x034F, 0x034F), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F), (0x2065, 0x2065), (0x3164, 0x3164),
    (0xFE00, 0xFE0F), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8),
)  # fmt: skip
_IGNORABLE = frozenset(chr(code) for first, last in _IGNORABLE_RANGES for code in range(first, last + 1))
_TAG_BASE = 0xE0000
_LAST_IGNORABLE = 0xE0FFF  # all from `_TAG_BASE` to here are ignorable

_ZERO_WIDTH_SPACE, _NON_JOINER, _JOINER = "\u200b", "\u200c", "\u200d"
_TEXT_SELECTOR, _EMOJI_SELECTOR = "\ufe0e", "\ufe0f"
_KEYCAP = "\u20e3"
_VIRAMA = 9  # Canonical_Combining_Class
_JOINING_SCRIPTS = ("ARABIC", "HEBREW", "MONGOLIAN", "NKO", "SYRIAC")
# RGI_Emoji_Tag_Sequence. Any other sequence renders as a plain black flag, which would hide its tags.
_FLAG_SEQUENCES = tuple(
    "\N{WAVING BLACK FLAG}" + "".join(chr(_TAG_BASE + ord(letter)) for letter in f"{region}\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)


def escape_invisible(text: str) -> str:
    """Replace each invisible character of `text` with its Python escape sequence. Tabs and line feeds stay."""
    invisible = list(filter(_is_invisible, set(text)))
    if not invisible:
        return text
    flag_indexes = {
        start + offset for flag in _FLAG_SEQUENCES for start in _find_all(text, flag) for offset in range(len(flag))
    }
    padded_text = f"  {text} "
    characters = list(text)
    masked_text = text.translate(dict.fromkeys(map(ord, invisible), "\0"))  # so that one search finds all of them
    for index in _find_all(masked_text, "\0"):
        if index not in flag_indexes and not _is_required(padded_text[index : index + 4]):
            characters[index] = ascii(text[index]).strip("'")
    return "".join(characters)


def _find_all(text: str, substring: str) -> Iterator[int]:
    index = -1
    while (index := text.find(substring, index + 1)) >= 0:
        yield index


def _is_invisible(character: str) -> bool:
    if character in _IGNORABLE or _TAG_BASE <= ord(character) <= _LAST_IGNORABLE:
        return True
    if character in "\t\n" or unicodedata.category(character) not in _INVISIBLE_CATEGORIES:
        return False
    return unicodedata.bidirectional(character) != "AN"  # the Arabic number signs are in Cf, and have glyphs


@lru_cache(_CONTEXT_CACHE_SIZE)
def _is_required(context: str) -> bool:
    """Return whether the invisible character `context[2]` affects the rendering of its neighbors in `context`."""
    before_previous, previous, character, following = tuple(context)
    if character == _JOINER and previous == _EMOJI_SELECTOR:
        previous = before_previous
    if _is_invisible(previous):
        return False
    if character in (_NON_JOINER, _JOINER):
        joins_emoji = character == _JOINER and _is_symbol(previous) and _is_symbol(following)
        touches_virama = _VIRAMA in (unicodedata.combining(previous), unicodedata.combining(following))
        return joins_emoji or touches_virama or _is_in_script(previous, _JOINING_SCRIPTS)
    if character == _ZERO_WIDTH_SPACE:
        return bool(re.fullmatch(f"[{unicode_scripts.SOUTHEAST_ASIAN}]{{2}}", previous + following))
    if character in (_TEXT_SELECTOR, _EMOJI_SELECTOR):
        return _is_symbol(previous) or (previous in "#*0123456789" and following == _KEYCAP)
    if "\ufe00" <= character <= "\ufe02":  # standardized variants of ideographs and mathematical symbols
        return _is_in_script(previous, ("CJK",)) or _is_symbol(previous)
    if "\U000e0100" <= character <= "\U000e011f":  # the selectors that the Ideographic Variation Database uses
        return _is_in_script(previous, ("CJK",))
    return _is_in_script(character, ("MONGOLIAN",)) and _is_in_script(previous, ("MONGOLIAN",))


def _is_symbol(character: str) -> bool:
    """Match a superset of the non-ASCII emoji. Cn covers those that are newer than this Python's Unicode data."""
    if character.isascii() or _is_invisible(character):
        return False
    return character == "\N{INFORMATION SOURCE}" or unicodedata.category(character).startswith(("S", "P", "Cn"))


def _is_in_script(character: str, scripts: tuple[str, ...]) -> bool:
    """Test the first word of the character's name, since `unicodedata` has no Script property."""
    return unicodedata.name(character, "").partition(" ")[0] in scripts
