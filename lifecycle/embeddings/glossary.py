"""Look up definitions of tool names and jargon that the embedding model does not know."""

import functools
import re

from vaultline import policies

_MAX_DEFINITIONS = 4
_WORD_PATTERN = re.compile(r"[a-z0-9]+")


def _normalize_words(text: str) -> str:
    return f" {' '.join(_WORD_PATTERN.findall(text.lower()))} "


@functools.cache
def _load_entries() -> list[tuple[str, str]]:
    definitions: dict[str, str] = policies.read_data_file("glossary")["meanings"]
    return [(_normalize_words(name), gloss) for gloss, names in definitions.items() for name in names.split(",")]


def find_definitions(text: str) -> list[str]:
    """Return up to `_MAX_DEFINITIONS` definitions for the names in `text`, in order of occurrence."""
    words = _normalize_words(text)
    matches = sorted((words.index(name), definition) for name, definition in _load_entries() if name in words)
    return list(dict.fromkeys(definition for _, definition in matches))[:_MAX_DEFINITIONS]
