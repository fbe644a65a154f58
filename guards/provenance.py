"""Drop the hits in text that predates the private note that it matches.

Text predates a note if it is in a commit that existed before the note did, or if that commit's tree also contains it.
For another project's text, HEAD's tree is used. No commit-by-commit content search is done.
"""

import functools
import time
from typing import TYPE_CHECKING

from vaultline.core.repository import Repo
from vaultline.guards.findings import AUTHOR_PATH, Hit, LocatedHit
from vaultline.guards.rules import vault_text
from vaultline.guards.sources import ancestry, grep

if TYPE_CHECKING:
    from vaultline.guards.matching.private_data import Baseline, PrivateData
    from vaultline.guards.scanning.blobs import ObjectScanner
    from vaultline.policies.models import Limits


_MAX_SEARCH_TERMS = 4
_MAX_CANDIDATE_FILES = 8  # per hit, in addition to the hit's own file


class ProvenanceFilter:
    def __init__(self, repo: Repo, contents: ObjectScanner, private: PrivateData, limits: Limits) -> None:
        self._repo = repo
        self._contents = contents
        self._baselines: dict[str, list[Baseline]] = {}
        """Keyed by note id, with one baseline per version of the note."""
        for provenance in private.read_provenances():
            self._baselines.setdefault(provenance.note, []).append(provenance.baseline)
        self._remaining_seconds = float(limits.origin_seconds)
        self._newer_commits: dict[Baseline, set[str]] = {}
        self._commits: set[str] = set()
        self._get_match_keys = functools.cache(self._scan_match_keys)

    def drop_older_hits(self, located_hits: list[LocatedHit]) -> list[LocatedHit]:
        self._commits = {item.commit for item in located_hits if item.commit}
        return [item for item in located_hits if not self._is_older(item)]

    def _is_older(self, item: LocatedHit) -> bool:
        if item.hit.foreign and self._is_in_tree("HEAD", item):
            return True
        if item.hit.rule != vault_text.RULE:
            return False
        baselines = {baseline for note in _get_note_ids(item.hit) for baseline in self._baselines.get(note, [()])}
        return all(baselines) and all(self._is_in_baseline(item, baseline) for baseline in baselines)

    def _is_in_baseline(self, item: LocatedHit, baseline: Baseline) -> bool:
        if item.commit:
            if baseline not in self._newer_commits:
                self._newer_commits[baseline] = ancestry.list_newer_commits(self._repo, self._commits, baseline)
            if item.commit not in self._newer_commits[baseline]:
                return True
        return not item.hit.foreign and self._is_in_tree(baseline[0], item)

    def _is_in_tree(self, tip: str, item: LocatedHit) -> bool:
        """Return whether the tree of `tip` contains all the text that `item` matched, trying the same path first."""
        if item.path == AUTHOR_PATH:
            identity_hits = self._contents.scan_identities(tip)
            return _get_hit_keys(item.hit) <= {key for hit in identity_hits for key in _get_hit_keys(hit)}
        missing_keys = _get_hit_keys(item.hit) - self._get_match_keys(tip, item.path)
        return not missing_keys or missing_keys <= self._get_match_keys(tip, *self._find_candidate_files(item.hit))

    def _scan_match_keys(self, tip: str, *paths: str) -> set[tuple[str, str | bytes]]:
        names = [f"{tip}:{path}" for path in paths if path.isprintable()]
        self._contents.scan_objects(names)
        return {key for name in names for hit in self._contents.get_object_hits(name) for key in _get_hit_keys(hit)}

    def _find_candidate_files(self, hit: Hit) -> list[str]:
        matched_text = b" ".join(passage.words for passage in hit.passages)
        words = grep.extract_search_terms((matched_text or hit.value).decode("utf-8", "ignore"))[:_MAX_SEARCH_TERMS]
        if not words or self._remaining_seconds <= 0:
            return []
        start_time = time.monotonic()
        paths = grep.find_files(self._repo, words, self._remaining_seconds, min_word_count=max(len(words) - 1, 1))
        self._remaining_seconds -= time.monotonic() - start_time
        return paths[:_MAX_CANDIDATE_FILES]


def _get_note_ids(hit: Hit) -> set[str]:
    """Return every note that contains a passage of `hit`, so that a newer note cannot exempt an older one's text."""
    return {note for passage in hit.passages for note in passage.notes} or {hit.note}


def _get_hit_keys(hit: Hit) -> set[tuple[str, str | bytes]]:
    return {(hit.rule, passage.key) for passage in hit.passages} or {(hit.rule, hit.value)}
