"""The vault's private passages and terms, and their matchers."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from vaultline.core import text
from vaultline.core.cache import Cache
from vaultline.guards.matching import engine, near_duplicates, normalization
from vaultline.guards.matching.passage_index import PassageIndex

if TYPE_CHECKING:
    from vaultline.guards.matching.file_hashes import FileHashIndex
    from vaultline.policies.models import Policy

_MAX_BYTES_PER_CHAR = 10  # allows for separators and escapes
_SEPARATOR_PATTERN = rb"[^a-z0-9]*"

type Baseline = tuple[str, ...]
"""The tips recorded before a text entered its vault, latest first. They and their ancestors predate the text."""


class TermMatcher:
    def __init__(self, terms: Iterable[str], cache: Cache) -> None:
        self._terms = sorted(term for term in terms if normalization.fold_text(term.encode()))
        self._are_ascii = "".join(self._terms).isascii()
        self.max_match_bytes = max(map(len, self._terms), default=0) * _MAX_BYTES_PER_CHAR
        slot = (cache, "private-names", self._terms)
        self._search = engine.compile_search(self._build_patterns, slot, len(self._terms)) if self._terms else None

    def _build_patterns(self) -> list[bytes]:
        return [b"(?i)" + _SEPARATOR_PATTERN.join(map(_escape_bytes, split_term(term))) for term in self._terms]

    def find_terms(self, data: bytes) -> list[str]:
        """Return the terms whose words occur consecutively in `data`, possibly inside longer words."""
        if self._search is None:
            return []
        if self._are_ascii and b"\0" in data:  # folding all of binary data is slow
            data = normalization.expand_ligatures(data)
        else:
            data = normalization.fold_non_ascii_case(data)
        term_indexes = {index for index, _ in self._search(data)}
        return [self._terms[index] for index in sorted(term_indexes)]


def split_term(term: str) -> list[str]:
    """Return the case-folded words of `term`. A trailing `+` or `#` is part of a word, as in C++."""
    folded_term = normalization.fold_case(term.encode())
    return re.findall(r"[^\W_]+(?:[+#]+$)?", folded_term) or [folded_term]


def _escape_bytes(word: str) -> bytes:
    return b"".join(b"\\x%02x" % byte for byte in word.encode())


class Provenance(NamedTuple):
    """The provenance of one version of a private note."""

    version: str
    """Changes whenever the note's indexed passages may have changed."""
    note: str
    is_foreign: bool
    baseline: Baseline


class PrivateData:
    """The vault data that `lifecycle` provides to the guards."""

    def __init__(
        self,
        salt: str,
        terms: list[str],
        originals: dict[str, int],
        waivers: list[str],
        cache: Cache,
        indexes: list[PassageIndex],
    ) -> None:
        self.salt = salt
        self.terms = terms
        self.waivers = waivers
        self.waiver_scope = ""
        """Identifies the repository if the vault that stores the waivers also serves other repositories."""
        self.originals = originals
        """The size of each preserved original, by SHA-256."""
        self.cache = cache
        self.indexes = indexes
        self.foreign_indexes: dict[PassageIndex, str] = {}
        """The project id of each of `indexes` that is another project's."""
        self.has_passages = True
        """False while checking text that is older than every passage."""
        self.foreign_terms: dict[str, str] = {}
        """The project id of each of `terms` that only other projects list."""
        self.file_hashes: FileHashIndex | None = None
        self.read_note_spans: Callable[[str], list[str]] = lambda _note: []
        """Returns the private text spans of a note, given its id."""
        self.read_shareable_keys: Callable[[str], set[str] | None] = lambda _note: None
        """Reads the keys of the passages that `vaultline share` would release for a note; None if it would refuse."""
        self.read_provenances: Callable[[], list[Provenance]] = list

    @property
    def terms_version(self) -> str:
        """A hash that changes with `terms` and `originals`, but not with the notes."""
        return text.hash_crc32(repr((self.terms, sorted(self.originals))))


class PrivateSearch:
    def __init__(self, private: PrivateData, policy: Policy) -> None:
        self.term_matcher = TermMatcher(private.terms, private.cache)
        self.passage_matcher = near_duplicates.PassageMatcher(private.indexes if private.has_passages else [], policy)
