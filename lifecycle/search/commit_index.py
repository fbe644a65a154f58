"""The index of a repository's commit messages, which its worktrees share.

It covers the newest `limits.indexed_commits` commits that a local branch or a worktree's HEAD reaches. It stores those
tips, so an update asks git only for the difference. New commits are queued, and indexed in batches, newest first.
"""

import os
from collections.abc import Iterable, Iterator

from vaultline.core import clock, files, git, process, repository, text
from vaultline.core.database import remove_database
from vaultline.core.repository import Repo
from vaultline.core.vault_connection import Connection
from vaultline.guards import redaction
from vaultline.lifecycle.search import vector_search
from vaultline.lifecycle.search.index import Document, Index, Metadata, RemovalTimeoutError, query_indexes
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace
from vaultline.policies import loader

KIND = "commit"
_BATCH_SIZE = 250  # commits per transaction; a search can read the index between two batches
_MAX_TIMESTAMP = 1 << 32  # git accepts dates that `time.localtime` rejects
_FORMAT = "%x00%H%x00%at%x00%an%x00%B%x00"  # git writes its own header line before the first field
_FIELD_COUNT = _FORMAT.count("%x00")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS tips(ids TEXT, shallow TEXT);
CREATE TABLE IF NOT EXISTS commits(id TEXT PRIMARY KEY, committed REAL, is_pending INTEGER);
CREATE INDEX IF NOT EXISTS by_commit_time ON commits(committed DESC);
CREATE INDEX IF NOT EXISTS pending_commits ON commits(committed DESC) WHERE is_pending;
CREATE INDEX IF NOT EXISTS by_moment ON documents(moment);
"""


def _get_repo(workspace: Workspace) -> Repo | None:
    """Return the repository if it is connected. Personal memory alone does not index the current directory."""
    return workspace.repo if workspace.project_context.project else None


def _get_index_path(connection: Connection, repo: Repo) -> str:
    """Return a path outside the vault's cache, from which `forget` evicts every source that is not a vault file."""
    name = text.hash_crc32(os.fsencode(os.path.realpath(repo.common_dir)))
    return os.path.join(connection.cache_dir, "commits", f"{name}.sqlite")


def _get_request_path(index_path: str) -> str:
    return f"{index_path}.request"


def _list_tips(repo: Repo) -> list[str]:
    heads = [worktree.resolve_head() for worktree in repository.list_worktrees(repo)]
    return sorted({*git.list_refs(repo, "refs/heads").values(), *filter(None, heads)})


class CommitIndex(Index):
    extra_schema = _SCHEMA
    max_candidates = 96  # a bot may have written thousands of equal messages
    waits_for_lock = True

    def __init__(self, workspace: Workspace, repo: Repo, deadline: clock.Deadline) -> None:
        self._repo = repo
        self._tips = _list_tips(repo)
        self._shallow = text.hash_crc32(files.read_bytes(os.path.join(repo.common_dir, "shallow")) or b"")
        # With the project's policy, worktrees whose policies differ would each rebuild the index.
        vault = Vault(workspace.connection, loader.load_policy(workspace.project_context.cache))
        self._limits = vault.policy.limits
        path = _get_index_path(workspace.connection, repo)
        super().__init__(vault, "commits", (self._tips, self._shallow), lambda: ({}, True), deadline, path)

    def _refresh_if_stale(self) -> None:
        if self._read_tips() != (self._tips, self._shallow):
            with self.database.transaction():
                self._update_queue()
                self._store_totals()
        while pending_ids := self._list_pending_ids():
            self._index_batch(pending_ids)
            if self._deadline.is_expired:
                break
        self.is_complete = not self._list_pending_ids()
        self._load_totals()

    def _read_tips(self) -> tuple[list[str], str]:
        ids, shallow = self.database.execute("SELECT ids, shallow FROM tips").fetchone() or ("", "")
        return ids.split(), shallow

    def _list_pending_ids(self) -> list[str]:
        query = "SELECT id FROM commits WHERE is_pending ORDER BY committed DESC, rowid LIMIT ?"
        return [commit_id for (commit_id,) in self.database.execute(query, (_BATCH_SIZE,))]

    def _list_commits(self, tips: list[str], excluded_tips: Iterable[str] = ()) -> dict[str, float]:
        """Map the newest commits that `tips` reach, and `excluded_tips` do not, to their commit times."""
        revisions = git.join_fields([*tips, *(f"^{tip}" for tip in excluded_tips)], "\n")
        options = ("--timestamp", f"--max-count={self._limits.indexed_commits}", "--stdin")
        timeout = self._limits.commit_listing_seconds if self._deadline.is_finite else None
        output = git.run_command(self._repo, "rev-list", *options, stdin=revisions, timeout=timeout) if tips else b""
        return {commit_id: float(timestamp) for timestamp, commit_id in map(str.split, output.decode().splitlines())}

    def _compare_commits(self) -> tuple[dict[str, float], list[str]]:
        """Return the commits to add, and the ids to remove."""
        old_tips, old_shallow = self._read_tips()
        if old_shallow == self._shallow and git.filter_existing(self._repo, old_tips) == old_tips:
            unreachable_ids = list(self._list_commits(old_tips, self._tips))
            if len(unreachable_ids) < min(_BATCH_SIZE, self._limits.indexed_commits):  # else older ones replace them
                return self._list_commits(self._tips, old_tips), unreachable_ids
        commits = self._list_commits(self._tips)
        stored_ids = [commit_id for (commit_id,) in self.database.execute("SELECT id FROM commits")]
        return commits, [commit_id for commit_id in stored_ids if commit_id not in commits]

    def _update_queue(self) -> None:
        commits, unreachable_ids = self._compare_commits()
        self._remove_commits(unreachable_ids)
        self.database.executemany("INSERT OR IGNORE INTO commits VALUES (?, ?, TRUE)", commits.items())
        query = "SELECT id FROM commits ORDER BY committed DESC, rowid LIMIT -1 OFFSET ?"
        excess_rows = self.database.execute(query, (self._limits.indexed_commits,))
        self._remove_commits([commit_id for (commit_id,) in excess_rows])
        self.database.execute("DELETE FROM tips")
        self.database.execute("INSERT INTO tips VALUES (?, ?)", (" ".join(self._tips), self._shallow))

    def _remove_commits(self, commit_ids: list[str]) -> None:
        for position, commit_id in enumerate(commit_ids):
            if position > _BATCH_SIZE and self._deadline.is_expired:
                raise RemovalTimeoutError
            if self.database.execute("DELETE FROM commits WHERE id = ?", (commit_id,)).rowcount:
                self._remove_source(commit_id.encode())

    def _index_batch(self, commit_ids: list[str]) -> None:
        documents = dict(self._read_commits(commit_ids))  # before the transaction, so that searches can take the lock
        claim = "UPDATE commits SET is_pending = FALSE WHERE id = ? AND is_pending"
        with self.database.transaction():
            for commit_id in commit_ids:
                if self.database.execute(claim, (commit_id,)).rowcount and commit_id in documents:
                    self._add_source(commit_id.encode(), b"", [documents[commit_id]])
            self._store_totals()
        if not self._deadline.is_finite:
            files.touch_file(_get_request_path(self._path))

    def _read_commits(self, commit_ids: list[str]) -> Iterator[tuple[str, Document]]:
        """Read with `rev-list`, which ignores the `log.*` and notes settings, and converts a declared encoding."""
        options = ("--ignore-missing", "--no-walk", "--encoding=UTF-8", f"--format={_FORMAT}", "--stdin")
        output = git.run_command(self._repo, "rev-list", *options, stdin=git.join_fields(commit_ids, "\n"))
        fields = output.decode("utf-8", "replace").split("\0")
        for offset in range(1, len(fields), _FIELD_COUNT):
            commit_id, timestamp, author, message = fields[offset : offset + _FIELD_COUNT - 1]
            created = min(int(timestamp), _MAX_TIMESTAMP) if timestamp.isdecimal() else 0
            yield commit_id, self._build_document(commit_id, created, author, message)

    def _redact_text(self, content: str, max_bytes: int) -> str:
        """Redact twice the length that is kept, so that truncation leaves no part of a secret."""
        redacted = redaction.redact_secrets(content[: 2 * max_bytes], self.vault.guard_context)
        return text.truncate_utf8(redacted, max_bytes)

    def _build_document(self, commit_id: str, created: float, author: str, message: str) -> Document:
        body = self._redact_text(text.normalize_newlines(message).strip(), self._limits.commit_message_bytes)
        subject, _, _ = body.partition("\n")
        metadata: Metadata = {
            "id": f"{KIND}-{commit_id[: git.SHORT_ID_LENGTH]}",
            "path": "",
            "title": text.truncate_utf8(subject, self._limits.title_bytes),
            "subject": "",
            "created": created,
            "modified": created,
            "expires": None,
            "review_at": float("inf"),
            "shareable": True,
            "fields": {"author": text.truncate_utf8(author, self._limits.title_bytes)},
            "kind": KIND,
        }
        return {"about": metadata, "heading": "", "body": body}


def open_index(workspace: Workspace, deadline: clock.Deadline) -> CommitIndex | None:
    """Index until `deadline`, and leave the rest to the background job. Return None without a repository."""
    repo = _get_repo(workspace)
    if repo is None:
        return None
    try:
        index = CommitIndex(workspace, repo, deadline)
    except git.GitError:  # such as a timeout, which the background job does not have
        start_indexing(workspace)
        raise
    if not index.is_complete:
        start_indexing(workspace)
    return index


def start_indexing(workspace: Workspace) -> None:
    """Start the background job that indexes the commit messages, unless it is running."""
    repo = _get_repo(workspace)
    if repo and vector_search.create_request_file(_get_request_path(_get_index_path(workspace.connection, repo))):
        process.spawn_background("index", "--background", repo.root)


def index_pending_commits(workspace: Workspace) -> bool:
    """Index every pending commit, waiting for any other job that does. Return False if git fails."""
    repo = _get_repo(workspace)
    if repo is None:
        return True
    path = _get_index_path(workspace.connection, repo)
    try:
        with files.acquire_lock(path + files.LOCK_SUFFIX, wait_forever=True):
            query_indexes(lambda: [CommitIndex(workspace, repo, clock.NO_DEADLINE)], len)
            files.remove_file(_get_request_path(path))
    except git.GitError, OSError:  # the request file stays, and delays the next attempt
        return False
    return True


def delete_index(connection: Connection, repo: Repo) -> None:
    remove_database(_get_index_path(connection, repo))
