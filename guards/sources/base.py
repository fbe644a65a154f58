"""The interface of a source, git's raw diff format, and tree snapshots of the index or a commit."""

import functools
import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vaultline.core import git
from vaultline.core.repository import Repo
from vaultline.guards.context import LINK_MODE, SUBMODULE_MODE, Change, Context, Entry
from vaultline.guards.findings import LocatedHit
from vaultline.policies import OVERLAY_NAME, loader

INDEX = ""
_MAX_LINK_DEPTH = 8
_ENTRIES_PER_BATCH = 64
_DELETED_MODE = "000000"

type BatchLoader = Callable[[], "Batch"]
type RemovedObjects = dict[str | None, list[str]]


class Tree:
    def __init__(self, repo: Repo, objects: git.ObjectReader, revision: str = INDEX) -> None:
        self._repo = repo
        self._objects = objects
        self.revision = revision

    @functools.cached_property
    def entries(self) -> list[Entry]:
        is_index = self.revision == INDEX
        command = ["ls-files", "-z", "--stage"] if is_index else ["ls-tree", "-z", "-r", "--full-tree", self.revision]
        entries = []
        for row in git.split_fields(git.run_command(self._repo, *command)):
            metadata, _, path = row.partition("\t")
            if is_index:
                mode, oid, _stage = metadata.split()
            else:
                mode, _kind, oid = metadata.split()
            entries.append(Entry(path, mode, oid))
        return entries

    @functools.cached_property
    def _entries_by_path(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self.entries}

    def find_paths(self, *names: str) -> list[str]:
        paths = (entry.path for entry in self.entries)
        return [path for path in paths if path.endswith(names) and posixpath.basename(path) in names]

    def read(self, path: str, follow_links: bool = True) -> bytes | None:
        """Return the content of `path`. Symbolic links are resolved within this tree only."""
        for _ in range(_MAX_LINK_DEPTH):
            entry = self._entries_by_path.get(path)
            if entry is None or entry.mode == SUBMODULE_MODE:
                return self._read_via_directory_link(path) if follow_links else None
            content = self._objects.read_object(entry.oid, loader.MAX_READ_BYTES)
            if entry.mode != LINK_MODE:
                return content
            if not follow_links or content is None:
                return None
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), content.decode("utf-8", "replace")))
        return None

    def _read_via_directory_link(self, path: str) -> bytes | None:
        parts = path.split("/")
        for depth in range(1, len(parts)):
            entry = self._entries_by_path.get("/".join(parts[:depth]))
            if entry and entry.mode == LINK_MODE:
                target = (self._objects.read_object(entry.oid) or b"").decode("utf-8", "replace")
                resolved_path = "/".join([*parts[: depth - 1], target, *parts[depth:]])
                return self.read(posixpath.normpath(resolved_path), follow_links=False)
        return None

    def read_blob(self, path: str) -> bytes | None:
        """Return the blob at `path` without listing the tree or resolving links."""
        return self._objects.read_object(f"{self.revision}:{path}", loader.MAX_READ_BYTES)

    def read_overlay(self) -> bytes | None:
        return self.read_blob(OVERLAY_NAME)


class Batch:
    def __init__(
        self, entries: list[Entry], messages: Sequence[str] = (), removed: RemovedObjects | None = None
    ) -> None:
        self.entries = entries
        self.messages = messages
        """The commits and tags whose messages are checked."""
        self.removed = removed or {}
        """The objects that each commit deletes, so that the hits of a renamed file are not reported as new."""
        self.changed_paths: set[str] = set()
        self.is_old = False
        """Whether the content predates every passage of the vault."""


class ScanRound(NamedTuple):
    """Batches that can be loaded and scanned in parallel. A long history has several rounds, to bound memory use."""

    loaders: list[BatchLoader]
    progress_fraction: float = 1


class Source:
    """The base class of sources. By itself it provides the repository's index and nothing to scan."""

    ref_names: Sequence[str] = ()
    tips: Sequence[str] = ()
    """The commits and tags at which traversal starts."""
    waiver_tree: Tree | None = None
    """An additional tree whose waivers apply, because a waiver cannot be added to an old tag."""
    reports_new_waivers = False

    def __init__(self, repo: Repo, objects: git.ObjectReader) -> None:
        self.repo = repo
        self.objects = objects
        self.tree = Tree(repo, objects)
        """Where the policy and .secrets.baseline are read from."""
        self.gaps: list[LocatedHit] = []
        self.notes: list[str] = []

    def iter_rounds(self, context: Context) -> Iterable[ScanRound]:
        return []

    def get_change(self) -> Change | None:
        """Return the input of the tree guards. Call it after `iter_rounds` is exhausted."""
        return None

    def list_published_commits(self, max_count: int) -> list[str]:
        """Return the remote's commits that this source may be replacing, oldest first."""
        return []

    def sort_hits(self, located_hits: list[LocatedHit]) -> list[LocatedHit]:
        return located_hits

    def handle_hits(self, located_hits: list[LocatedHit], context: Context) -> None:
        """Receive the hits of all batches. Called once per check."""

    def warn_unstaged_policy(self, context: Context) -> None:
        work_tree_overlay = loader.read_work_tree_overlay(self.repo)
        staged_overlay = self.tree.read_overlay()
        if work_tree_overlay is None or work_tree_overlay == staged_overlay:
            return
        work_tree_policy = loader.load_policy(context.cache, work_tree_overlay)
        if work_tree_policy.digest != loader.load_policy(context.cache, staged_overlay).digest:
            self.notes.append(f"{OVERLAY_NAME} has changes that are not in force until you `git add` it")


def split_entries(entries: list[Entry], removed: RemovedObjects | None = None) -> list[BatchLoader]:
    starts = range(0, len(entries), _ENTRIES_PER_BATCH)
    return [functools.partial(Batch, entries[start : start + _ENTRIES_PER_BATCH], removed=removed) for start in starts]


def mark_old(loaders: list[BatchLoader]) -> list[BatchLoader]:
    def load_old_batch(load_batch: BatchLoader) -> Batch:
        batch = load_batch()
        batch.is_old = True
        return batch

    return [functools.partial(load_old_batch, load_batch) for load_batch in loaders]


def parse_diff(output: bytes) -> Batch:
    """Parse git's raw diff format. For a merge, `-c` lists the paths that differ from all parents."""
    batch = Batch([])
    fields = iter(git.split_fields(output))
    commit = None
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        path = next(fields)
        # A mode for each parent and for the result, then an id for each, then the status.
        *metadata, _status = field.lstrip(":").split()
        tree_count = len(metadata) // 2
        *_, mode = metadata[:tree_count]
        *parents, oid = metadata[tree_count:]
        before = tuple(filter(is_nonzero_oid, parents))
        batch.changed_paths.add(path)
        if mode == _DELETED_MODE:
            batch.removed.setdefault(commit, []).extend(before)
        else:
            batch.entries.append(Entry(path, mode, oid, commit, before))
    return batch


def is_nonzero_oid(oid: str) -> bool:
    """Return False for the all-zero id, which git uses for a nonexistent object."""
    return bool(oid.strip("0"))
