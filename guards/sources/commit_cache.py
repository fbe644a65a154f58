"""Cache per-commit scan results, so that a clean commit is scanned only once."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from vaultline.core import cache, git, text
from vaultline.core.repository import Repo
from vaultline.guards.context import Context
from vaultline.guards.findings import UNREAD_CONTAINER, UNSCANNED, Hit, LocatedHit
from vaultline.guards.sources import ancestry

if TYPE_CHECKING:
    from vaultline.guards.matching.private_data import Baseline


class CommitCache:
    """Valid while the policy, the private terms, Vaultline's code and detect-secrets are unchanged.

    When a vault gains text, only the results of commits that predate that text are kept.
    """

    def __init__(self, repo: Repo, context: Context) -> None:
        self._cache = context.cache
        self._cache_name = f"checked-commits-{text.hash_crc32(repo.common_dir)}"
        private = context.private
        private_key = private and (private.salt, private.terms_version)
        self._cache_key = (context.policy.digest, private_key, cache.get_code_signature())
        hash_baseline = functools.cache(lambda baseline: text.hash_crc32(" ".join(baseline)))
        items = private.read_provenances() if private else []
        provenances = {(item.version, hash_baseline(item.baseline)): item for item in items}
        self._provenance_keys = set(provenances)
        self._hit_paths: dict[str | None, tuple[str, ...]] = {}
        self._gaps: list[tuple[str | None, str, str, str, bytes, str]] = []
        """The commit, path, member, reason, value and excuse of each gap that no later check could read either."""
        cached_state = self._cache.load_entry(self._cache_name, self._cache_key)
        if cached_state:
            checked_keys, self._hit_paths, self._gaps = cached_state
            new_provenances = [item for key, item in provenances.items() if key not in checked_keys]
            if new_provenances:
                self._discard_newer_commits(repo, ancestry.intersect_baselines(new_provenances))

    def _discard_newer_commits(self, repo: Repo, baseline: Baseline) -> None:
        commits = set(filter(None, self._hit_paths))
        try:
            older_commits = commits - ancestry.list_newer_commits(repo, commits, baseline) if baseline else set()
        except git.GitError:  # git has pruned one of the commits
            older_commits = set()
        self._hit_paths = {commit: self._hit_paths[commit] for commit in older_commits}
        self._gaps = [row for row in self._gaps if row[0] in older_commits]

    def is_clean(self, commit: str) -> bool:
        return commit in self._hit_paths and not self._hit_paths[commit]

    def is_clean_at(self, commit: str | None, path: str) -> bool:
        return commit in self._hit_paths and path not in self._hit_paths[commit]

    def iter_gaps(self, commits: set[str]) -> Iterator[LocatedHit]:
        for commit, path, member, reason, value, excuse in self._gaps:
            if commit in commits:
                yield LocatedHit(Hit(UNSCANNED, reason, value, member=member, excuse=excuse), path, commit)

    def store_results(self, commits: set[str], located_hits: list[LocatedHit]) -> None:
        """Store the hit paths and permanent gaps of the `commits` that are not cached yet."""
        new_hit_paths: dict[str | None, set[str]] = {oid: set() for oid in commits if oid not in self._hit_paths}
        if not new_hit_paths:
            return
        for item in located_hits:
            if item.commit not in new_hit_paths:
                continue
            hit = item.hit
            if hit.rule == UNSCANNED and (hit.excuse == UNREAD_CONTAINER or (hit.excuse and not hit.value)):
                self._gaps.append((item.commit, item.path, hit.member, hit.message, hit.value, hit.excuse))
            else:
                new_hit_paths[item.commit].add(item.path)
        self._hit_paths |= {commit: tuple(paths) for commit, paths in new_hit_paths.items()}
        self._cache.store_entry(self._cache_name, self._cache_key, (self._provenance_keys, self._hit_paths, self._gaps))
