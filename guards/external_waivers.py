"""Other scanners' waiver files: detect-secrets' `.secrets.baseline` and gitleaks' `.gitleaksignore`.

Only a baseline's `results` key is read: other keys can name code to import. An entry that does not identify a whole
value is bound to the value that its file contained when the entry was committed.
"""

import functools
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from vaultline.core import git, text
from vaultline.core.errors import VaultlineError
from vaultline.guards.context import Context
from vaultline.guards.findings import Hit, LocatedHit
from vaultline.guards.rules import secret
from vaultline.guards.scanning import scanner
from vaultline.guards.sources.base import INDEX, Source, Tree

SECRETS_BASELINE = ".secrets.baseline"
GITLEAKS_IGNORE = ".gitleaksignore"
_MIN_PREFIX_BYTES = 3
_MAX_PREFIX_BYTES = 96
_PARSE_ERRORS = (ValueError, AttributeError, KeyError, TypeError, RecursionError)
# A line of .gitleaksignore: `[commit:]path:rule:line`.
_FINGERPRINT_PATTERN = r"(?!#)(?:([0-9a-f]{40}|[0-9a-f]{64}):)?([^:]+):([^:]+):([1-9][0-9]{0,9})"


class _BaselineEntry(NamedTuple):
    path: str
    hashed_secret: str


class _Fingerprint(NamedTuple):
    commit: str
    path: str
    rule: str
    line: int


def _parse_baseline(content: bytes | None) -> set[_BaselineEntry]:
    results = json.loads(text.decode_bytes(content or b"{}", SECRETS_BASELINE)).get("results", {})
    return {
        _BaselineEntry(path.replace("\\", "/").removeprefix("./"), entry["hashed_secret"])
        for path, entries in results.items()
        for entry in entries
        if not entry.get("is_secret")
    }


def _parse_fingerprints(content: bytes | None) -> set[_Fingerprint]:
    """Return the entries of a .gitleaksignore. An invalid line is skipped, as gitleaks skips it."""
    lines = text.decode_bytes(content or b"", GITLEAKS_IGNORE, "replace").split("\n")
    matches = filter(None, (re.fullmatch(_FINGERPRINT_PATTERN, line.strip()) for line in lines))
    return {_Fingerprint(match[1] or "", match[2].replace("\\", "/"), match[3], int(match[4])) for match in matches}


def _compute_sha1(value: bytes) -> str:
    return hashlib.sha1(value, usedforsecurity=False).hexdigest()


class ExternalWaivers:
    def __init__(self, source: Source, context: Context) -> None:
        self._context = context
        self._source = source
        try:
            self._entries = _parse_baseline(source.tree.read_blob(SECRETS_BASELINE))
        except _PARSE_ERRORS:
            message = f"{SECRETS_BASELINE} is not a detect-secrets baseline"
            raise VaultlineError(message, "fix or remove the file") from None
        self._fingerprints: dict[str, list[_Fingerprint]] = defaultdict(list)
        for fingerprint in _parse_fingerprints(source.tree.read_blob(GITLEAKS_IGNORE)):
            self._fingerprints[fingerprint.path].append(fingerprint)
        self._find_ignored_values = functools.cache(self._scan_ignored_lines)

    def get_excuse(self, item: LocatedHit) -> str:
        """Return the reason for which another scanner's file waives the secret in `item`, or an empty string."""
        if self._is_in_baseline(item.path, item.hit.value):
            return f"listed in {SECRETS_BASELINE}"
        if item.path in self._fingerprints and item.hit.value in self._find_ignored_values(item.path):
            return f"listed in {GITLEAKS_IGNORE}"
        return ""

    def _is_in_baseline(self, path: str, value: bytes) -> bool:
        if path == SECRETS_BASELINE:  # its own `"hashed_secret": "…"` lines
            return any(value.decode("latin-1") == entry.hashed_secret for entry in self._entries)
        if _BaselineEntry(path, _compute_sha1(value)) in self._entries:
            return True
        # Many entries hash only a prefix, such as "ghp" or a PEM header. One of those accepts
        # just the value that the file held when the entry was committed.
        lengths = range(_MIN_PREFIX_BYTES, min(len(value), _MAX_PREFIX_BYTES))
        prefixes = {_BaselineEntry(path, _compute_sha1(value[:length])) for length in lengths}
        return any(
            value in (self._read_file(revision, path) or b"")
            for entry in prefixes & self._entries
            for revision in self._entry_revisions[entry]
        )

    def _scan_ignored_lines(self, path: str) -> set[bytes]:
        """Return the secrets on the lines of `path` that .gitleaksignore lists, at the revision of each entry."""
        rules: dict[tuple[str, int], set[str]] = defaultdict(set)
        for fingerprint in self._fingerprints[path]:
            for revision in [fingerprint.commit] if fingerprint.commit else self._fingerprint_revisions[fingerprint]:
                rules[revision, fingerprint.line].add(fingerprint.rule)
        hits = {revision: self._find_secrets(revision, path) for revision in {revision for revision, _ in rules}}
        ignored_values = set()
        for (revision, line), line_rules in rules.items():
            line_hits = [hit for hit in hits[revision] if hit.line == line and not hit.member]
            # Gitleaks' rule ids are not ours, so each kind of secret on the line needs an entry of its own.
            if len({hit.message for hit in line_hits}) <= len(line_rules):
                ignored_values |= {hit.value for hit in line_hits}
        return ignored_values

    def _find_secrets(self, revision: str, path: str) -> list[Hit]:
        hits = scanner.scan_bytes(self._read_file(revision, path) or b"", self._context)
        return [hit for hit in hits if hit.rule == secret.RULE]

    def _read_file(self, revision: str, path: str) -> bytes | None:
        return Tree(self._source.repo, self._source.objects, revision).read_blob(path)

    @functools.cached_property
    def _entry_revisions(self) -> dict[_BaselineEntry, list[str]]:
        return self._find_adding_revisions(SECRETS_BASELINE, _parse_baseline)

    @functools.cached_property
    def _fingerprint_revisions(self) -> dict[_Fingerprint, list[str]]:
        return self._find_adding_revisions(GITLEAKS_IGNORE, _parse_fingerprints)

    def _find_adding_revisions[T](self, name: str, parse: Callable[[bytes | None], set[T]]) -> dict[T, list[str]]:
        """Map each entry of the file `name` to the commits that added it, or to the index if it is only staged."""

        @functools.cache
        def read_entries(revision: str) -> set[T]:
            try:
                return parse(self._read_file(revision, name))
            except (*_PARSE_ERRORS, VaultlineError):
                return set()

        tip = self._source.tree.revision or "HEAD"
        revisions: dict[T, list[str]] = defaultdict(list)
        for row in git.try_command(self._source.repo, "rev-list", "--parents", tip, "--", name).splitlines():
            commit, *parents = row.split()
            for entry in read_entries(commit).difference(*map(read_entries, parents)):
                revisions[entry].append(commit)
        for entry in read_entries(self._source.tree.revision) - read_entries(tip):
            revisions[entry].append(INDEX)
        return revisions
