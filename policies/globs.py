"""Translate gitignore patterns to regular expressions, so that hooks need not import pathspec."""

import functools
import re

import pathspec


def translate_glob(pattern: str) -> str:
    """Return a regular expression for `pattern` that is matched against lowercase paths."""
    return _build_regex(pattern.lower())


@functools.cache
def translate_anchored(pattern: str) -> str:
    """Return a case-sensitive regular expression for `pattern`, anchored at the top level."""
    return _build_regex("/" + pattern.removeprefix("/"))


def escape_glob(path: str) -> str:
    return re.sub(r"[\\*?\[\]]", r"\\\g<0>", path)


def is_specific(pattern: str) -> bool:
    """Return whether `pattern` has a literal directory name, file name or extension. If not, it may match any path."""
    parts = re.sub(r"\[.*\]", "*", pattern).strip().split("/")
    return any(re.fullmatch(r"(?:.*\.)?[^*?.]+", part) for part in parts)


def _build_regex(pattern: str) -> str:
    try:
        spec = pathspec.PathSpec.from_lines("gitignore", [pattern], backend="simple")
        (compiled,) = spec.patterns
        return str(compiled.regex.pattern)  # type: ignore[union-attr]
    except ValueError, AttributeError, re.error:
        raise ValueError("must be a gitignore pattern, such as `notes/*.md`") from None


def find_longest_literal(pattern: str) -> str:
    """Return the longest literal in `pattern`, in lowercase. Every matching path contains it."""
    literals = re.split(r"\[.*\]|\\.|[*?]", pattern.lower().rstrip())
    return max((literal.strip("/") for literal in literals), key=len)
