"""Answer queries about memory itself, such as "what are my preferences?"."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from vaultline import policies
from vaultline.core import files, text, unicode_scripts
from vaultline.core.cache import Cache
from vaultline.lifecycle.search import corpora, tokenizer
from vaultline.lifecycle.search.index import Index, query_indexes
from vaultline.lifecycle.search.scoring import Match
from vaultline.lifecycle.store import note_kinds
from vaultline.lifecycle.store.vault import Vault

if TYPE_CHECKING:
    from vaultline.lifecycle.memory.lookup import NoteRef
    from vaultline.lifecycle.memory.proposals import Kind

type Vocabulary = dict[str, str]
"""Maps each word of a language to its category."""

_VOCABULARY_PATH = os.path.join(policies.DATA_DIRECTORY, "overview.toml")
_MEMORY = "memory"
_FILLER = "filler"
_MAX_QUERY_CHARS = 100

_ENGLISH_WORDS = policies.read_data_file("stopwords")["overview"]
_KIND_WORDS: dict[Kind, str] = _ENGLISH_WORDS["kinds"]
_MEMORY_REFERENCE_PATTERN = r"(?i)\b(?:you|your|my|our|everything|remember(?:ed)?)\b"  # "memory" alone may mean RAM


def _normalize_text(content: str) -> str:
    return tokenizer.strip_accents(content).casefold()


def _load_vocabularies() -> dict[str, Vocabulary]:
    return {
        language: {word: category for category, words in categories.items() for word in _normalize_text(words).split()}
        for language, categories in policies.read_data_file("overview").items()
    }


def _classify_words(words: list[str], vocabulary: Vocabulary) -> list[str]:
    """Return the category of each word, or [] if any word is not in `vocabulary`."""
    categories = []
    for word in words:
        spellings = (word, *(word[:end] + "*" for end in range(len(word), 0, -1)))
        spelling = next((variant for variant in spellings if variant in vocabulary), None)
        if spelling is None:
            return []
        categories.append(vocabulary[spelling])
    return categories


def _classify_unspaced_text(remainder: str, vocabulary: Vocabulary) -> list[str]:
    """Like `_classify_words`, for text without spaces. Segment it by longest match."""
    categories = []
    while remainder:
        word = max(filter(remainder.startswith, vocabulary), key=len, default="")
        if not word:
            return []
        categories.append(vocabulary[word])
        remainder = remainder.removeprefix(word)
    return categories


def find_subjects(query: str, cache: Cache) -> set[str]:
    """Return "memory" or the note kinds that `query` names, or an empty set if it names anything else."""
    if len(query) > _MAX_QUERY_CHARS:
        return set()
    words = "".join(letter if letter.isalnum() else " " for letter in _normalize_text(query)).split()
    vocabularies = cache.get_or_compute("overview-words", files.read_signature(_VOCABULARY_PATH), _load_vocabularies)
    for vocabulary in vocabularies.values():
        if unicode_scripts.is_unspaced(next(iter(vocabulary))):
            categories = _classify_unspaced_text("".join(words), vocabulary)
        else:
            categories = _classify_words(words, vocabulary)
        subjects = set(categories) - {_FILLER}
        if subjects and categories != [_MEMORY]:
            return subjects
    return set()


class MetaQuery(NamedTuple):
    kinds: list[Kind]
    """Empty for a query about all of memory."""


class MetaAnswer(NamedTuple):
    matches: list[Match]
    notice: str


def parse_meta_query(query: str, cache: Cache) -> MetaQuery | None:
    """Return None unless the only subjects of `query` are memory itself or note kinds."""
    return _parse_english(query) or _parse_non_english(query, cache)


def _parse_non_english(query: str, cache: Cache) -> MetaQuery | None:
    subjects = find_subjects(query, cache)
    return MetaQuery([kind for kind in _KIND_WORDS if kind in subjects]) if subjects else None


def _parse_english(query: str) -> MetaQuery | None:
    terms = set(tokenizer.tokenize_query(query))
    memory_terms = tokenizer.tokenize_query(_ENGLISH_WORDS["memory"])
    other_terms = tokenizer.tokenize_query(" ".join([*_KIND_WORDS.values(), _ENGLISH_WORDS["filler"]]))
    if not terms <= {*memory_terms, *other_terms}:
        return None
    named_kinds = [kind for kind, names in _KIND_WORDS.items() if terms.intersection(tokenizer.tokenize_query(names))]
    if named_kinds or (terms.intersection(memory_terms) and re.search(_MEMORY_REFERENCE_PATTERN, query)):
        return MetaQuery(named_kinds)
    return None


def answer_meta_query(
    vaults: Sequence[Vault], meta_query: MetaQuery, lexical_matches: list[Match], max_notes: int, list_option: str
) -> MetaAnswer:
    """Return the newest notes of the requested kinds, followed by `lexical_matches`, up to `max_notes`."""
    from vaultline.lifecycle.search import listing  # slow to import, and rarely needed

    approved = listing.filter_notes(vaults, listing.Filters())
    entries = [
        entry for entry in approved if not meta_query.kinds or note_kinds.get_kind(entry.note) in meta_query.kinds
    ]
    matches = query_indexes(
        lambda: map(corpora.open_memory_index, vaults),
        lambda indexes: _convert_to_matches(indexes, entries[:max_notes]),
    )
    included_paths = {(match.vault, match.metadata["path"]) for match in matches}
    matches += [match for match in lexical_matches if (match.vault, match.metadata["path"]) not in included_paths]
    return MetaAnswer(matches[:max_notes], _format_notice(entries, meta_query, list_option))


def _convert_to_matches(indexes: list[Index], notes: list[NoteRef]) -> list[Match]:
    index_by_vault = {index.vault: index for index in indexes}
    matches = []
    for catalog, note in notes:
        index = index_by_vault[catalog.vault]
        for document in index.load_documents(index.find_by_path(note.path)):
            matches.append(Match(index.vault, document, {}, index.total_length / index.document_count))
    return matches


def _format_notice(entries: list[NoteRef], meta_query: MetaQuery, list_option: str) -> str:
    profiles_hint = "`vaultline brief` shows the profiles, which every chat starts with."
    if not entries:
        return f"No {' or '.join(meta_query.kinds) or 'note'} is approved yet. {profiles_hint}"
    kinds = (note_kinds.get_kind(entry.note) for entry in entries)
    counts = Counter(kind if kind in _KIND_WORDS else "other note" for kind in kinds)
    summary = ", ".join(text.format_count(count, kind) for kind, count in counts.most_common())
    kind_option = f"--kind {meta_query.kinds[0]}" if len(meta_query.kinds) == 1 else ""
    command = " ".join(filter(None, ("vaultline list", kind_option, list_option)))
    return f"Memory holds {summary}; the newest come first. For every title, use `list` (`{command}`). {profiles_hint}"
