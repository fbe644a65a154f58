"""The git repository that holds vaults, and its stale lock files. Commits and merges use a separate index.

Git therefore never writes conflict markers, leaves no unfinished merge, runs no hook, and commits nothing
that the user staged.
"""

import contextlib
import functools
import glob
import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from vaultline.core import clock, files, git, repository
from vaultline.core.errors import RefusedError
from vaultline.core.repository import Repo
from vaultline.core.vault_connection import Connection
from vaultline.lifecycle.store import layout, root_members
from vaultline.lifecycle.sync import file_names

_WRITE_MARKER_FILE = "vaultline-writing"
_LOCK_FILE_GLOBS = ("index.lock", "HEAD.lock", "packed-refs.lock", "refs/**/*.lock", "reftable/*.lock")
_LOCK_ACQUIRE_SECONDS = 10  # git acquires its lock within this time after it starts
_LOCK_IDLE_SECONDS = 2  # a running git releases or writes its lock within this time

_GIT_CONFIG = ("core.safecrlf=false", "core.longpaths=true", "core.protectNTFS=true")
_NO_CONVERSION = ("-c", "core.autocrlf=false")
# For commands that write no file of the work tree. Git for Windows would refuse or drop a path such as `Why?.md`.
_NO_NTFS_PROTECTION = ("-c", "core.protectNTFS=false")
_UPDATE_INDEX_INFO = (*_NO_NTFS_PROTECTION, "update-index", "-z", "--index-info")
_UNATTENDED_ENV = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_INTERACTIVE_ENV = {"GIT_TERMINAL_PROMPT": "1"}
_NETWORK_TIMEOUT_SECONDS = 120
_INDEX_PREFIX = "vaultline-index-"


class TreeEntry(NamedTuple):
    mode: str
    oid: str


Tree = dict[str, TreeEntry]


@contextlib.contextmanager
def track_git_locks(repo: Repo) -> Iterator[None]:
    """Keep a marker file while a git command runs, so that the locks it leaves can be attributed to Vaultline."""
    marker = os.path.join(repo.git_dir, _WRITE_MARKER_FILE)
    files.touch_file(marker)
    try:
        yield
    except git.GitError:  # git may have been killed while this process survived
        _remove_locks(repo, os.path.getmtime(marker), time.time())
        files.remove_file(marker)
        raise
    files.remove_file(marker)


def remove_stale_locks(repo: Repo, max_age_minutes: int) -> None:
    """Remove the locks of a killed sync, and any lock that is older than `max_age_minutes`."""
    marker = os.path.join(repo.git_dir, _WRITE_MARKER_FILE)
    if os.path.exists(marker):
        start_time = os.path.getmtime(marker)
        _remove_locks(repo, start_time, start_time + _LOCK_ACQUIRE_SECONDS)
        files.remove_file(marker)
    _remove_locks(repo, 0, clock.now() - max_age_minutes * 60)


def _remove_locks(repo: Repo, min_mtime: float, max_mtime: float) -> None:
    for directory in {repo.git_dir, repo.common_dir}:
        for pattern in _LOCK_FILE_GLOBS:
            for path in glob.glob(os.path.join(glob.escape(directory), pattern), recursive=True):
                with contextlib.suppress(FileNotFoundError):
                    _remove_if_idle(path, min_mtime, max_mtime)


def _remove_if_idle(path: str, min_mtime: float, max_mtime: float) -> None:
    mtime = os.path.getmtime(path)
    if min_mtime <= mtime <= max_mtime:
        if time.time() - mtime < _LOCK_IDLE_SECONDS:
            time.sleep(_LOCK_IDLE_SECONDS)
        if os.path.getmtime(path) == mtime:
            files.remove_file(path)


class VaultRepository:
    def __init__(self, connection: Connection, unattended: bool = True) -> None:
        self.root = os.path.dirname(connection.vault)
        self._connection = connection
        self._unattended = unattended
        repo = repository.open_repo(self.root)
        if repo is None:
            raise RefusedError(
                f"{self.root} is not the top level of a git repository",
                "to sync through git, run `git init` there and add a private remote",
            )
        self.repo = repo

    def run_git(
        self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None, online: bool = False
    ) -> bytes:
        # The null device cannot disable these two: Git for Windows fails to read `nul` as an exclude file.
        missing_path = os.path.join(self.repo.git_dir, "vaultline-nonexistent")
        # Git LFS creates `core.hooksPath` and installs its hooks there, unless the path is below a regular file.
        hooks_path = os.path.join(self.repo.git_dir, "HEAD", "hooks")
        overrides = (f"core.hooksPath={hooks_path}", f"core.excludesFile={missing_path}")
        conversion = f"core.autocrlf={'input' if self._uses_autocrlf else 'false'}"
        options = [argument for setting in (*_GIT_CONFIG, *overrides, conversion) for argument in ("-c", setting)]
        prompt_env = _UNATTENDED_ENV if self._unattended else _INTERACTIVE_ENV
        env = prompt_env | (env or {})
        timeout = _NETWORK_TIMEOUT_SECONDS if online and self._unattended else None
        command = ("--literal-pathspecs", *options, *arguments)
        interactive = online and not self._unattended
        return git.run_command(
            self.root, *command, stdin=stdin, env=env, allow_network=online, timeout=timeout, interactive=interactive
        )

    @functools.cached_property
    def _uses_autocrlf(self) -> bool:
        """Whether the user's git converts line endings. Sync then commits text with LF, and converts no checkout."""
        return git.try_command(self.root, "config", "--type=bool-or-str", "core.autocrlf") in ("true", "input")

    def run_git_write(self, *arguments: str, stdin: bytes = b"", online: bool = False) -> None:
        """Run a command that locks the user's index or a ref."""
        with track_git_locks(self.repo):
            self.run_git(*arguments, stdin=stdin, online=online)

    def remove_stale_indexes(self) -> None:
        """Delete the temporary indexes of a killed sync."""
        for path in glob.glob(os.path.join(glob.escape(self.repo.git_dir), _INDEX_PREFIX + "*")):
            files.remove_file(path)

    def get_head(self) -> str:
        return self.repo.resolve_head()

    def list_changed_paths(self, directories: Sequence[str]) -> list[str]:
        """Return the changed paths in `directories`, except the state files of editors and sync clients.

        A file that iCloud has evicted is not a deletion, so it is omitted too.
        """
        output = self.run_git("status", "--porcelain", "-z", "-uall", "--no-renames", "--", *directories)
        paths = dict.fromkeys(row[len("XY ") :] for row in git.split_fields(output))
        changed = [path for path in paths if not path.endswith("/") and "/." not in path and "/~$" not in path]
        return [path for path in changed if not files.is_evicted(self.repo.get_path(path))]

    def find_uncreatable(self, tree: Tree) -> set[str]:
        """Return the paths in `tree` that git or the file system rejects on this machine."""
        with self.create_temp_index() as index_env:  # `update-index` skips invalid paths
            self.run_git("update-index", "-z", "--index-info", stdin=_format_index_info(tree), env=index_env)
            valid_paths = tree.keys() & git.split_fields(self.run_git("ls-files", "-z", env=index_env))
        return (tree.keys() - valid_paths) | file_names.probe_uncreatable(self.root, valid_paths, self.list_skipped)

    def list_skipped(self) -> set[str]:
        """Return the paths that have the skip-worktree bit in the user's index."""
        rows = git.split_fields(self.run_git("ls-files", "-z", "-t"))
        return {row.removeprefix("S ") for row in rows if row.startswith("S ")}

    def export_files(self, commit: str, paths: Iterable[str], directory: str) -> None:
        """Write `paths` of `commit` below `directory`. None of them may be uncreatable."""
        with self.create_temp_index() as index_env:  # `read-tree` rejects a path such as `..` or `.git`
            self.run_git(*_NO_NTFS_PROTECTION, "read-tree", commit, env=index_env)
            options = (f"--prefix={directory}/", "-f", "-z", "--stdin")
            self.run_git("checkout-index", *options, stdin=git.join_fields(paths), env=index_env)

    @contextlib.contextmanager
    def create_temp_index(self) -> Iterator[dict[str, str]]:
        path = os.path.join(self.repo.git_dir, _INDEX_PREFIX + os.urandom(4).hex())
        try:
            yield {"GIT_INDEX_FILE": path}
        finally:
            files.remove_file(path)

    def _create_commit(self, tree: str, parents: Sequence[str], subject: str) -> str:
        device_id = self._connection.device_id
        user = root_members.read_git_identity(self.root)
        name = user.name or self._connection.author or device_id
        email = user.email or f"{device_id}@vaultline.invalid"
        identity_env = {
            "GIT_AUTHOR_NAME": name,
            "GIT_AUTHOR_EMAIL": email,
            "GIT_COMMITTER_NAME": name,
            "GIT_COMMITTER_EMAIL": email,
        }
        options = ["--no-gpg-sign", "-m", f"{subject} on {device_id}"]
        for parent in filter(None, parents):
            options += ["-p", parent]
        return self.run_git("commit-tree", *options, tree, env=identity_env).decode().strip()

    def commit_paths(self, paths: Sequence[str]) -> None:
        head = self.get_head()
        update_command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        originals = {path for path in paths if self._uses_autocrlf and path.split("/")[1:2] == [layout.DOCUMENTS]}
        if originals:  # a new original is committed without line-ending conversion
            originals -= self.read_tree(head).keys()
        with self.create_temp_index() as index_env:
            self.run_git(*_NO_NTFS_PROTECTION, "read-tree", head or "--empty", env=index_env)
            other_paths = (path for path in paths if path not in originals)
            self.run_git(*update_command, stdin=git.join_fields(other_paths), env=index_env)
            if originals:
                self.run_git(*_NO_CONVERSION, *update_command, stdin=git.join_fields(originals), env=index_env)
            tree = self.run_git("write-tree", env=index_env).decode().strip()
        if tree != git.resolve_revision(self.root, "HEAD^{tree}"):
            self.run_git_write("update-ref", "HEAD", self._create_commit(tree, [head], "Update memory"), head)
        self.run_git_write("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=git.join_fields(paths))

    def commit_tree(self, tree: Tree, parents: Sequence[str], subject: str) -> str:
        """Create a commit of `tree` and return its id. No ref is updated."""
        with self.create_temp_index() as index_env:
            self.run_git(*_UPDATE_INDEX_INFO, stdin=_format_index_info(tree), env=index_env)
            return self._create_commit(self.run_git("write-tree", env=index_env).decode().strip(), parents, subject)

    def read_tree(self, commit: str) -> Tree:
        """Return the entries of `commit` by path, or an empty tree if `commit` is ""."""
        if not commit:
            return {}
        tree = {}
        for row in git.split_fields(self.run_git("ls-tree", "-r", "-z", commit)):
            metadata, _, path = row.partition("\t")
            mode, _, oid = metadata.split()
            tree[path] = TreeEntry(mode, oid)
        return tree

    def hash_files(self, paths: Collection[str]) -> dict[str, set[str]]:
        """Return each file's object ids, with and without line-ending conversion. No content is stored."""
        object_ids: dict[str, set[str]] = {}
        for settings in [(), _NO_CONVERSION] if self._uses_autocrlf else [()]:
            with self.create_temp_index() as index_env:
                options = ("--add", "--remove", "--info-only", "-z", "--stdin")
                self.run_git(*settings, "update-index", *options, stdin=git.join_fields(paths), env=index_env)
                output = self.run_git("ls-files", "-z", "--stage", env=index_env)
            for row in git.split_fields(output):
                metadata, _, path = row.partition("\t")
                _, oid, _ = metadata.split()
                object_ids.setdefault(path, set()).add(oid)
        return object_ids

    def list_incoming_paths(self, tracking_ref: str) -> set[str]:
        """Return the paths whose changes have been fetched but not merged."""
        base = git.try_command(self.root, "merge-base", "HEAD", tracking_ref)
        if not base:
            return set()
        output = self.run_git("diff-tree", "-r", "-z", "--name-only", "--no-renames", base, tracking_ref)
        return set(git.split_fields(output))

    def update_index(self, changed: Tree, removed: Tree, uncreatable: Collection[str] = ()) -> None:
        """Apply `changed` and `removed` to the user's index, and preserve its other staged changes.

        The `uncreatable` paths get the skip-worktree bit, so that the user's own git does not see a deletion.
        """
        removals = {path: entry._replace(mode="0") for path, entry in removed.items()}
        self.run_git_write(*_UPDATE_INDEX_INFO, stdin=_format_index_info(removals | changed))
        if uncreatable:
            command = ("update-index", "--skip-worktree", "-z", "--stdin")
            self.run_git_write(*_NO_NTFS_PROTECTION, *command, stdin=git.join_fields(uncreatable))
        self.run_git_write("update-index", "-q", "--unmerged", "--refresh")


def _format_index_info(tree: Tree) -> bytes:
    return git.join_fields(f"{entry.mode} {entry.oid}\t{path}" for path, entry in tree.items())


def list_parent_directories(path: str) -> list[str]:
    """Return the ancestors of `path`, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]
