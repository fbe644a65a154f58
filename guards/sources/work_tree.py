"""The source for all files in the index and the work tree, including untracked files that are not ignored."""

import os
import stat
from typing import TYPE_CHECKING

from vaultline.core import files, git
from vaultline.core.repository import Repo
from vaultline.guards.context import FILE_MODE, LINK_MODE, SUBMODULE_MODE, Change, Context, Entry
from vaultline.guards.sources import ancestry
from vaultline.guards.sources.base import ScanRound, Source, Tree, mark_old, split_entries

if TYPE_CHECKING:
    from vaultline.guards.matching.private_data import Baseline


class WorkTreeSource(Source):
    def __init__(self, repo: Repo, objects: git.ObjectReader, only_paths: set[str] | None = None) -> None:
        super().__init__(repo, objects)
        self._only_paths = only_paths
        self._modified = git.PendingCommand(repo, "diff-files", "--name-only", "-z", "--ignore-submodules=all")
        self._untracked = git.PendingCommand(repo, "ls-files", "-z", "--others", "--exclude-standard")

    def iter_rounds(self, context: Context) -> list[ScanRound]:
        self.warn_unstaged_policy(context)
        staged = [entry for entry in self.tree.entries if self._is_selected(entry.path)]
        paths = dict.fromkeys(git.split_fields(self._modified.read_output() + self._untracked.read_output()))
        unstaged = (self._build_entry(path, context.policy.link) for path in paths if self._is_selected(path))
        old_oids = self._find_old_objects(context)
        new_entries = [entry for entry in staged if entry.oid not in old_oids] + [entry for entry in unstaged if entry]
        old_entries = [entry for entry in staged if entry.oid in old_oids]
        return [ScanRound(mark_old(split_entries(old_entries)) + split_entries(new_entries))]

    def _is_selected(self, path: str) -> bool:
        return self._only_paths is None or path in self._only_paths

    def _find_old_objects(self, context: Context) -> set[str]:
        """Return the ids of the blobs that predate all private text, and so need no passage matching."""
        provenances = context.private.read_provenances() if context.private else []
        local_provenances = [item for item in provenances if not item.is_foreign]
        if len(local_provenances) == len(provenances):
            return self._list_objects(ancestry.intersect_baselines(provenances))
        head_oids = self._list_objects((self.repo.resolve_head(),))  # another project's text is allowed if HEAD has it
        if not local_provenances:
            return head_oids
        return head_oids & self._list_objects(ancestry.intersect_baselines(local_provenances))

    def _list_objects(self, baseline: Baseline) -> set[str]:
        """Return the object ids in the tree of the latest tip of `baseline`."""
        if not any(baseline):
            return set()
        try:
            return {entry.oid for entry in Tree(self.repo, self.objects, baseline[0]).entries}
        except git.GitError:  # a tag may point to a blob, and a partial clone lacks old trees
            return set()

    def _build_entry(self, path: str, vault_link: str) -> Entry | None:
        if path.endswith("/"):
            return Entry(path.rstrip("/"), SUBMODULE_MODE)
        if path.lower().startswith(vault_link + "/"):  # git lists the files behind a Windows junction
            return Entry(vault_link, SUBMODULE_MODE)
        try:
            status = os.lstat(self.repo.get_path(path))
        except FileNotFoundError, NotADirectoryError:
            return None
        if files.is_link(status):
            return Entry(path, LINK_MODE)
        if stat.S_ISREG(status.st_mode):
            return Entry(path, FILE_MODE)
        return None

    def get_change(self) -> Change:
        head = git.resolve_revision(self.repo, "HEAD")
        return Change(self.tree, Tree(self.repo, self.objects, head) if head else None, None)
