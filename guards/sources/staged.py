"""The source for staged changes: what the next commit would introduce."""

import os

from vaultline.core import files, git
from vaultline.core.repository import Repo
from vaultline.guards.context import Change, Context
from vaultline.guards.findings import LocatedHit
from vaultline.guards.sources.base import ScanRound, Source, Tree, parse_diff, split_entries


class StagedSource(Source):
    def __init__(self, repo: Repo, objects: git.ObjectReader, diff: git.PendingCommand | None = None) -> None:
        super().__init__(repo, objects)
        self._diff = diff or git.start_staged_diff(repo)
        self._base: Tree | None = Tree(repo, objects, "HEAD")
        self._changed_paths: set[str] = set()

    def iter_rounds(self, context: Context) -> list[ScanRound]:
        try:
            output = self._diff.read_output()
        except git.GitError:
            if git.resolve_revision(self.repo, "HEAD"):
                raise
            self._base = None  # the first commit
            empty_tree_oid = git.run_command(self.repo, "hash-object", "-t", "tree", "--stdin").decode().strip()
            output = git.start_staged_diff(self.repo, empty_tree_oid).read_output()
        batch = parse_diff(output)
        self._changed_paths = batch.changed_paths
        merge_heads = files.read_bytes(os.path.join(self.repo.git_dir, "MERGE_HEAD")) or b""
        for head in merge_heads.decode().split():
            merge_oids = {entry.path: entry.oid for entry in Tree(self.repo, self.objects, head).entries}
            for entry in batch.entries:
                if entry.path in merge_oids:
                    entry.before += (merge_oids[entry.path],)
            staged_paths = {entry.path for entry in self.tree.entries}
            removed_oids = [oid for path, oid in merge_oids.items() if path not in staged_paths]
            batch.removed.setdefault(None, []).extend(removed_oids)
        return [ScanRound(split_entries(batch.entries, batch.removed))]

    def get_change(self) -> Change:
        return Change(self.tree, self._base, self._changed_paths)

    def list_published_commits(self, max_count: int) -> list[str]:
        """Tracking refs are enough here, because the push is checked against the remote itself. HEAD may be amended."""
        options = ("--reverse", f"--max-count={max_count}", "--ignore-missing")
        return git.try_command(self.repo, "rev-list", *options, "--remotes", "--not", "HEAD^@", "--").split()

    def handle_hits(self, located_hits: list[LocatedHit], context: Context) -> None:
        if located_hits:  # their waiver may exist but be unstaged
            self.warn_unstaged_policy(context)
