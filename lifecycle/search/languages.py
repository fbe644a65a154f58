"""Detect the non-English languages of a text, and stem its words in them."""

import functools
import re
from collections.abc import Iterable

from vaultline import policies
from vaultline.core.unicode_scripts import UNSPACED
from vaultline.lifecycle.search import tokenizer

_DATA = policies.read_data_file("languages")


class LanguageProfile:
    """One table of policies/languages.toml."""

    def __init__(self, scripts: list[str], function_words: str, letters: str = "", suffixes: str = "") -> None:
        self.script = "".join(_DATA["scripts"][name] for name in scripts)
        self.letters = letters
        self.suffixes = tuple(suffixes.split())
        self.function_words = function_words


PROFILES = {language: LanguageProfile(**table) for language, table in _DATA["languages"].items()}
LATIN = _DATA["scripts"]["latin"]
_LETTERS = "".join(dict.fromkeys(profile.script for profile in PROFILES.values()))
_NON_ASCII_LETTER_PATTERN = f"[{_LETTERS.replace('a-z', '')}]"
_ASCII_LETTERS = bytes(byte if bytes([byte]).isalpha() else ord(" ") for byte in range(256)).lower()
_ENGLISH_HOMOGRAPHS = frozenset(_DATA["also_english"].split())
_NAME_HOMOGRAPHS = frozenset(_DATA["also_names"].split())
_STOP_WORDS = tokenizer.get_word_list("stop_words")
_WEAK_SIGNAL_WEIGHT = 0.5  # for a letter, a suffix or an English homograph; a distinctive function word scores 1
_MIN_SCORE_RATIO = 0.75  # a language with this fraction of the top score is also detected
_MIN_MIXED_SCORE = 2  # the score that an additional language needs in a multilingual note
_ACCENT_SUFFIX_CHARS = 6  # the number of trailing letters for which accents are guessed
_MIN_STEM_CHARS = 2
_MAX_WORD_CHARS = 48
_MIN_ROOT_CHARS = 3  # before a suffix that indicates a language
_SHORT_WORD_CHARS = 2
_MAX_SUFFIX_COUNT = 2  # the maximum number of suffix matches that are scored
_SHORT_NOTE_TERMS = 40  # a note this short may have no function word


def split_words(text: str) -> list[str]:
    """Return the lowercase words of `text`, with their accents."""
    if text.isascii():
        return text.encode().translate(_ASCII_LETTERS).decode().split()
    import unicodedata

    text = unicodedata.normalize("NFKC", text).replace("İ", "i")
    return re.findall(f"[{_LETTERS}]+", text.lower())


_strip_accents = functools.lru_cache(maxsize=1 << 16)(tokenizer.strip_accents)


@functools.cache
def _get_function_words(language: str) -> frozenset[str]:
    return frozenset(tokenizer.strip_accents(PROFILES[language].function_words).split())


@functools.cache
def _get_all_function_words() -> frozenset[str]:
    return frozenset().union(*map(_get_function_words, PROFILES))


@functools.cache
def _get_distinctive_words() -> frozenset[str]:
    """Return the function words of all languages, except English homographs and stop words."""
    return _get_all_function_words() - _ENGLISH_HOMOGRAPHS - _STOP_WORDS


@functools.cache
def _get_distinctive_terms() -> frozenset[str]:
    ascii_words = [word for word in _get_distinctive_words() if word.isascii() and len(word) > 1]
    return frozenset(tokenizer.tokenize_lines(ascii_words).split())


@functools.cache
def _get_suffixes() -> tuple[str, ...]:
    return tuple(suffix for profile in PROFILES.values() for suffix in profile.suffixes)


def _is_possibly_non_english(text: str, indexed_terms: str) -> bool:
    """Apply a cheap prefilter that rejects most English notes."""
    if not text.isascii() and re.search(_NON_ASCII_LETTER_PATTERN, text):
        return True
    terms = indexed_terms.split()
    if not _get_distinctive_terms().isdisjoint(terms):
        return True
    if len(terms) > _SHORT_NOTE_TERMS:
        return False
    words = text.lower().split()
    return _STOP_WORDS.isdisjoint(words) and any(word.rstrip(".,").endswith(_get_suffixes()) for word in words)


def _is_english(words: list[str]) -> bool:
    """Return whether `words` has more function words of English than of any other language."""
    english_words = _STOP_WORDS.intersection(words)
    if not english_words:
        return False
    is_ascii = all(map(str.isascii, words))
    unaccented = set(words if is_ascii else map(_strip_accents, words))
    if is_ascii and _get_distinctive_words().isdisjoint(unaccented):
        has_long_word = any(len(word) > _SHORT_WORD_CHARS for word in english_words)
        return has_long_word or not any(word.endswith(_get_suffixes()) for word in words)
    function_words = unaccented & _get_all_function_words()
    return len(english_words) > len(function_words) or all(
        len(english_words) > len(_get_function_words(language) & function_words) for language in PROFILES
    )


def _score_language(language: str, unaccented: set[str], all_letters: set[str], suffixed_words: list[str]) -> float:
    """Score `language` by the function words in `unaccented`, its letters in `all_letters`, and its suffixes."""
    profile = PROFILES[language]
    function_words = _get_function_words(language) & unaccented
    distinctive = {word for word in function_words & _get_distinctive_words() if len(word) > 1}
    letters = all_letters.intersection(profile.letters)
    suffix_matches = [word for word in suffixed_words if word[_MIN_ROOT_CHARS:].endswith(profile.suffixes)]
    if not (distinctive or letters or suffix_matches) and profile.script.startswith(LATIN):
        return 0
    weak_count = len(function_words - distinctive) + len(letters) + min(len(suffix_matches), _MAX_SUFFIX_COUNT)
    return len(distinctive) + _WEAK_SIGNAL_WEIGHT * weak_count


def _detect_languages(candidates: list[str], words: set[str], min_score: float) -> list[str]:
    """Return the top-scoring `candidates`, then recurse on the function words that those do not account for."""
    unaccented, letters = set(map(_strip_accents, words)), set("".join(words))
    suffixed_words = [word for word in unaccented if word.endswith(_get_suffixes())]
    scores = {language: _score_language(language, unaccented, letters, suffixed_words) for language in candidates}
    max_score = max(scores.values(), default=0)
    if max_score < min_score:
        return []
    detected = [language for language, score in scores.items() if score >= _MIN_SCORE_RATIO * max_score]
    explained = frozenset().union(*map(_get_function_words, detected))
    unexplained_words = (unaccented & _get_distinctive_words()) - explained
    unexplained = {word for word in words if _strip_accents(word) in unexplained_words}
    other_languages = [language for language in candidates if language not in detected]
    return detected + _detect_languages(other_languages, unexplained, _MIN_MIXED_SCORE)


def group_words_by_language(text: str, indexed_terms: str) -> dict[str, set[str]]:
    """Group the non-English words of `text` under each language that they may be in."""
    if not _is_possibly_non_english(text, indexed_terms):
        return {}
    words: set[str] = set()
    is_mixed = not text.isascii() and bool(re.search(f"[{UNSPACED}]", text))
    for sentence in map(split_words, re.split(r"\n|[.!?] ", text)):
        if _is_english(sentence):
            is_mixed = True
            words.update(word for word in sentence if not (word.isascii() or re.match(f"[{LATIN}]", word)))
        else:
            words.update(sentence)
    if not words:
        return {}
    words_by_language: dict[str, set[str]] = {}
    for script, candidates in _group_languages_by_script().items():
        script_words = set(filter(re.compile(f"[{script}]").match, words))
        if all(len(word) <= _SHORT_WORD_CHARS for word in script_words):  # a Greek letter in a formula is not Greek
            continue
        min_score = 0.0
        if script == LATIN:
            min_score = _MIN_MIXED_SCORE if is_mixed else _WEAK_SIGNAL_WEIGHT
        for language in _detect_languages(candidates, script_words, min_score):
            words_by_language.setdefault(language, set()).update(_remove_function_words(script_words, language))
    return words_by_language


@functools.cache
def _group_languages_by_script() -> dict[str, list[str]]:
    all_scripts = (profile.script for profile in PROFILES.values())
    scripts = [script for script in all_scripts if script == LATIN or LATIN not in script]
    return {script: [name for name, profile in PROFILES.items() if script in profile.script] for script in scripts}


def _remove_function_words(words: set[str], language: str) -> set[str]:
    return {word for word in words if _strip_accents(word) not in _get_function_words(language)}


def find_function_words(words: list[str], languages: Iterable[str]) -> set[str]:
    """Return the function words of `languages` in `words`. "die" and "war" count only in a query that looks German."""
    unaccented = set(map(_strip_accents, words))
    english_words = unaccented & _STOP_WORDS
    matches: set[str] = set()
    for language in languages:
        function_words = unaccented & _get_function_words(language)
        has_distinctive_word = bool(function_words - _ENGLISH_HOMOGRAPHS - english_words)
        is_detected = has_distinctive_word and len(function_words) >= len(english_words)
        if is_detected or len(function_words) > max(len(english_words), 1):
            matches |= function_words
        elif not english_words:
            matches |= {word for word in function_words - _NAME_HOMOGRAPHS if len(word) <= _SHORT_WORD_CHARS}
    return {word for word in words if _strip_accents(word) in matches}


def compute_stems(word: str, language: str, guess_accents: bool = False) -> set[str]:
    """Stem `word` with and without its accents, which affect stemming but are often omitted in typing."""
    if len(word) > _MAX_WORD_CHARS:
        return set()
    spellings = {word, _strip_accents(word)}
    if guess_accents:
        spellings.update(_generate_accent_variants(word, language))
    stems = set(map(tokenizer.get_stemmer(language), spellings))
    # Guessed spellings bypass the cache: they rarely recur, and would fill a server's memory.
    strip_accents = tokenizer.strip_accents if guess_accents else _strip_accents
    return {strip_accents(stem) for stem in stems if len(stem) >= _MIN_STEM_CHARS}


def _generate_accent_variants(word: str, language: str) -> set[str]:
    """Return the spellings of `word` with one or two accents added to its last `_ACCENT_SUFFIX_CHARS` letters."""
    offsets = range(len(word))[-_ACCENT_SUFFIX_CHARS:]

    def add_accent(spelling: str) -> set[str]:
        return {
            spelling[:offset] + letter + spelling[offset + 1 :]
            for offset in offsets
            for letter in _list_accented_letters(spelling[offset], language)
        }

    variants = add_accent(word)
    return variants.union(*map(add_accent, variants))


@functools.cache
def _list_accented_letters(base_letter: str, language: str) -> list[str]:
    return [letter for letter in PROFILES[language].letters if _strip_accents(letter) == base_letter]
