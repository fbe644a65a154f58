"""Use `git grep` to find the files that may contain a passage, so that only those are scanned."""

import re
from collections.abc import Iterable

from vaultline.core import git
from vaultline.core.repository import Repo

_WORD_PATTERN = re.compile(r"[^\W_]+")
_MAX_TERM_CHARS = 12  # in an unspaced script a whole clause is one word, and may be wrapped anywhere


def extract_search_terms(passage: str) -> list[str]:
    """Return the distinct words of `passage`, longest (and so probably rarest) first."""
    words = dict.fromkeys(word[:_MAX_TERM_CHARS] for word in _WORD_PATTERN.findall(passage))
    return sorted(words, key=len, reverse=True)


def find_files(repo: Repo, words: Iterable[str], timeout: float, *, min_word_count: int) -> list[str]:
    """Return the tracked text files with at least `min_word_count` of `words`, most first; `[]` on timeout or error."""
    pattern = "|".join(words)  # much faster than one pattern per word; words have only letters and digits
    if not pattern:
        return []
    command = ("grep", "-z", "-I", "-i", "-E", "--only-matching", "--no-color", "--no-line-number", "--no-column")
    try:
        options = ("--no-recurse-submodules", "-f", "-")
        output = git.run_command(
            repo, *command, *options, stdin=git.join_fields([pattern], "\n"), exit_codes=(0, 1), timeout=timeout
        )
    except git.GitError:
        return []
    words_by_path: dict[bytes, set[bytes]] = {}
    for row in set(output.split(b"\n")):
        path, _, word = row.partition(b"\0")
        words_by_path.setdefault(path, set()).add(word.lower())
    ranked_paths = sorted(words_by_path, key=lambda path: (-len(words_by_path[path]), path))
    paths = [path for path in ranked_paths if path and len(words_by_path[path]) >= min_word_count]
    return [path.decode("utf-8", "surrogateescape") for path in paths]
