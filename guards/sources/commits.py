"""Commit sources: a range, an outgoing push or all reachable history, with their changes grouped by file.

Git stores a file's versions as deltas, so reading them together costs half as much as reading commit by commit. Each
commit is compared with its parents by object id, so no diff setting can hide a change, and a finding names the commit
that introduced it.
"""

import functools
import itertools
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence

from vaultline.core import files, git, parallel
from vaultline.core.errors import UsageError, VaultlineError
from vaultline.core.repository import Repo
from vaultline.guards.context import FILE_MODE, Change, Context, Entry
from vaultline.guards.findings import LocatedHit
from vaultline.guards.scanning import scanner
from vaultline.guards.sources import ancestry
from vaultline.guards.sources.base import (
    INDEX,
    Batch,
    BatchLoader,
    ScanRound,
    Source,
    Tree,
    is_nonzero_oid,
    mark_old,
    parse_diff,
)
from vaultline.guards.sources.commit_cache import CommitCache

_DIFF_COMMAND = ("diff-tree", "--stdin", "--root", "-c", *git.RAW_DIFF_OPTIONS)
_ENTRIES_PER_ROUND = 50_000  # keeps a process near 100 MB
_SLICE_DIVISOR = 6
_MIN_SLICE_ITEMS = 200
_MAX_SLICE_ITEMS = 2000
_SLICES_PER_POOL = 12
_MIN_COMMITS_FOR_ANCESTRY = 200  # with fewer commits, matching is faster than asking git which are old
_TAG_HEAD_BYTES = 80  # enough for a tag's first line, "object ID"
_BOUNDARY_PREFIX = "-"  # rev-list's prefix for an excluded parent of a listed commit
_SHALLOW_MESSAGE = "is shallow; run `git fetch --unshallow` (in GitHub Actions, set `fetch-depth: 0`)"


def split_into_rounds(
    repo: Repo, commits: list[str], predicate: Callable[[Entry], bool]
) -> Iterator[tuple[list[BatchLoader], int]]:
    """Yield each round's loaders and commit count. Loaders cover the messages and the entries that pass `predicate`."""

    def run_diff(oids: list[str]) -> bytes:
        return git.run_command(repo, *_DIFF_COMMAND, stdin=git.join_fields(oids, "\n"))

    slices = _split_slices(commits)
    # Each thread pool ends before a round is yielded, because `parallel_map` forks only in a single-threaded process.
    outputs = itertools.chain.from_iterable(
        parallel.thread_map(run_diff, group, parallel.get_worker_count())
        for group in itertools.batched(slices, _SLICES_PER_POOL, strict=False)
    )
    round_batch = Batch([])
    messages: list[str] = []
    for output, oids in zip(outputs, slices, strict=True):
        batch = parse_diff(output)
        round_batch.entries += filter(predicate, batch.entries)
        round_batch.removed |= batch.removed
        messages += oids
        if len(round_batch.entries) >= _ENTRIES_PER_ROUND:
            yield _build_loaders(round_batch, messages), len(messages)
            round_batch = Batch([])
            messages = []
    if messages:
        yield _build_loaders(round_batch, messages), len(messages)


def _build_loaders(round_batch: Batch, messages: list[str]) -> list[BatchLoader]:
    slices = _split_slices(_group_by_file(round_batch.entries))
    loaders: list[BatchLoader] = [functools.partial(Batch, entries, removed=round_batch.removed) for entries in slices]
    return loaders + [functools.partial(Batch, [], oids) for oids in _split_slices(messages)]


def _group_by_file(entries: list[Entry]) -> list[Entry]:
    """Group `entries` by path, keeping their order. Paths are sorted by base name, so a moved file stays adjacent."""
    by_path: dict[str, list[Entry]] = {}
    for entry in entries:
        by_path.setdefault(entry.path, []).append(entry)
    return [entry for path in sorted(by_path, key=posixpath.basename) for entry in by_path[path]]


def _split_slices[T](items: list[T]) -> list[list[T]]:
    """Split `items` into shrinking slices: long ones amortize git's overhead, and short ones balance the workers."""
    slices = []
    start = 0
    while start < len(items):
        size = min(max((len(items) - start) // _SLICE_DIVISOR, _MIN_SLICE_ITEMS), _MAX_SLICE_ITEMS)
        slices.append(items[start : start + size])
        start += size
    return slices


class CommitSource(Source):
    """The commits reachable from `tips` and not from `excluded_tips`. The policy is from `tip`, or the first tip."""

    def __init__(
        self,
        repo: Repo,
        objects: git.ObjectReader,
        tips: Sequence[str],
        excluded_tips: Sequence[str] = (),
        tip: str = "",
    ) -> None:
        super().__init__(repo, objects)
        self.tips = tips
        self._excluded_tips = excluded_tips
        self.published_tips: Sequence[str] = ()
        """The tips that the remote has confirmed."""
        if tips and not tip:
            tip = git.resolve_revision(repo, tips[0] + "^{commit}")
        self._tip = tip
        self.tree = Tree(repo, objects, tip or INDEX)
        self._base = ""
        self._commit_cache: CommitCache | None = None
        self._pending_commits: list[str] = []
        self._complete_commits: set[str] = set()
        """The commits whose parents are present. The boundary commits of a shallow clone are never cached as checked.
        """

    def iter_rounds(self, context: Context) -> Iterator[ScanRound]:
        revisions = git.join_fields([*self.tips, *(f"^{oid}" for oid in self._excluded_tips)], "\n")
        listed_oids = git.run_command(self.repo, "rev-list", "--boundary", "--stdin", stdin=revisions).decode().split()
        boundary_oids = (oid.removeprefix(_BOUNDARY_PREFIX) for oid in listed_oids if oid.startswith(_BOUNDARY_PREFIX))
        self._base = next(boundary_oids, "")
        reachable_oids = [oid for oid in reversed(listed_oids) if not oid.startswith(_BOUNDARY_PREFIX)]

        shallow = files.read_bytes(os.path.join(self.repo.common_dir, "shallow")) or b""
        shallow_oids = set(shallow.decode().split()).intersection(reachable_oids)
        if shallow_oids:
            self.gaps.append(LocatedHit(scanner.build_gap_hit(_SHALLOW_MESSAGE), "(history)"))
        self._complete_commits = set(reachable_oids) - shallow_oids

        commit_cache = self._commit_cache = CommitCache(self.repo, context)
        self.gaps += commit_cache.iter_gaps(self._complete_commits)

        def is_unchecked(entry: Entry) -> bool:
            """In a cached commit, only the paths that had hits are scanned again."""
            return entry.commit in shallow_oids or not commit_cache.is_clean_at(entry.commit, entry.path)

        self._pending_commits = [oid for oid in reachable_oids if oid in shallow_oids or not commit_cache.is_clean(oid)]
        old_oids = self._find_old_commits(self._pending_commits, context)
        old_commits = [oid for oid in self._pending_commits if oid in old_oids]
        for loaders, count in split_into_rounds(self.repo, old_commits, is_unchecked):
            yield ScanRound(mark_old(loaders), progress_fraction=count / len(self._pending_commits))
        new_commits = [oid for oid in self._pending_commits if oid not in old_oids]
        for loaders, count in split_into_rounds(self.repo, new_commits, is_unchecked):
            yield ScanRound(loaders, progress_fraction=count / len(self._pending_commits))
        yield ScanRound([self._load_tags], progress_fraction=0)

    def _find_old_commits(self, commits: list[str], context: Context) -> set[str]:
        if len(commits) < _MIN_COMMITS_FOR_ANCESTRY or context.private is None:
            return set()
        baseline = ancestry.intersect_baselines(context.private.read_provenances())
        return set(commits) - ancestry.list_newer_commits(self.repo, self.tips, baseline) if baseline else set()

    def _load_tags(self) -> Batch:
        """Return a batch of the annotated tags' messages, and the trees and blobs that tags point at directly."""
        entries = []
        tags = []
        pending = list(dict.fromkeys(self.tips))
        while pending:
            targets = []
            for oid, body in self.objects.iter_objects(pending):
                if body is None:
                    continue
                if body.kind == "tag":
                    _, target, *_ = body.read(_TAG_HEAD_BYTES).split()
                    tags.append(oid)
                    targets.append(target.decode())
                elif body.kind == "blob":
                    entries.append(Entry("(tagged file)", FILE_MODE, oid))
                elif body.kind == "tree":
                    entries += Tree(self.repo, self.objects, oid).entries
            pending = targets
        return Batch(entries, tags)

    def get_change(self) -> Change | None:
        if not self._tip:
            return None
        if not self._base:
            return Change(self.tree, None, None)
        output = git.run_command(self.repo, "diff-tree", *git.RAW_DIFF_OPTIONS, self._base, self._tip)
        return Change(self.tree, Tree(self.repo, self.objects, self._base), parse_diff(output).changed_paths)

    def list_published_commits(self, max_count: int) -> list[str]:
        if not self.published_tips:
            return []
        revisions = git.join_fields([*self.published_tips, *(f"^{oid}" for oid in self.tips)], "\n")
        options = ("--reverse", f"--max-count={max_count}", "--stdin")
        return git.run_command(self.repo, "rev-list", *options, stdin=revisions).decode().split()

    def sort_hits(self, located_hits: list[LocatedHit]) -> list[LocatedHit]:
        """Sort by commit, oldest first, because a finding names the first commit that has the hit."""
        ranks: dict[str | None, int] = {oid: rank for rank, oid in enumerate(self._pending_commits)}
        return sorted(located_hits, key=lambda item: (ranks.get(item.commit, -1), item.path))

    def handle_hits(self, located_hits: list[LocatedHit], context: Context) -> None:
        """Cache the paths that have hits, so that later checks skip all other paths."""
        if self._commit_cache:
            self._commit_cache.store_results(self._complete_commits, located_hits)


def create_history_source(repo: Repo, objects: git.ObjectReader) -> CommitSource:
    """Return a source for all commits reachable from HEAD or any ref, except the stash, which is never pushed."""
    refs = git.list_refs(repo, "refs/")
    refs.pop("refs/stash", None)
    head = git.resolve_revision(repo, "HEAD")
    source = CommitSource(repo, objects, [*filter(None, [head]), *refs.values()], tip=head)
    source.ref_names = list(refs)
    return source


def create_range_source(repo: Repo, objects: git.ObjectReader, spec: str) -> CommitSource:
    start, separator, end = spec.partition("..")
    if not separator:
        raise UsageError("--range takes two revisions, such as origin/main..HEAD")
    base = _resolve_range_end(repo, start, "first")
    tip = _resolve_range_end(repo, end.removeprefix("."), "second")
    source = CommitSource(repo, objects, [tip], [base])
    source.reports_new_waivers = True
    return source


def _resolve_range_end(repo: Repo, name: str, ordinal: str) -> str:
    oid = git.resolve_revision(repo, (name or "HEAD") + "^{commit}")
    if not oid:
        raise VaultlineError(f"git does not know the range's {ordinal} commit", "fetch it, or correct the range")
    return oid


class RefUpdate:
    """One ref of a push. `local_oid` or `remote_oid` is empty if the ref does not exist on that side."""

    def __init__(self, line: str) -> None:
        try:
            _, local_oid, self.ref, remote_oid = line.strip().rsplit(" ", 3)
        except ValueError:
            raise UsageError("pre-push expects git's lines: local ref, local id, remote ref, remote id") from None
        self.local_oid = local_oid if is_nonzero_oid(local_oid) else ""
        self.remote_oid = remote_oid if is_nonzero_oid(remote_oid) else ""


def parse_ref_updates(lines: str) -> list[RefUpdate]:
    return [RefUpdate(line) for line in lines.split("\n") if line.strip()]


def iter_push_sources(
    repo: Repo,
    objects: git.ObjectReader,
    updates: Sequence[RefUpdate],
    remote_tips: Sequence[str],
    confirmed_tips: Sequence[str],
) -> Iterator[CommitSource]:
    """Yield a source per pushed ref, excluding the history of `remote_tips` and the hits of `confirmed_tips`."""
    head = git.resolve_revision(repo, "HEAD")
    excluded_tips = list(remote_tips)
    for update in sorted(updates, key=lambda update: update.local_oid != head):
        if update.local_oid:
            source = CommitSource(repo, objects, [update.local_oid], list(excluded_tips))
            source.ref_names = [] if update.remote_oid else [update.ref]
            source.reports_new_waivers = True
            source.published_tips = confirmed_tips
            source.waiver_tree = Tree(repo, objects, head) if head not in ("", update.local_oid) else None
            yield source
            excluded_tips.append(update.local_oid)
