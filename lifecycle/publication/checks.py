"""Run the guards on one source with the project's policy and private text, and record the latest findings."""

import contextlib
import functools
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from typing import IO, BinaryIO

from vaultline.core import files, git, text
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.guards import pipeline
from vaultline.guards.context import Context
from vaultline.guards.findings import Report, WaiverTarget
from vaultline.guards.pipeline import ProgressCallback
from vaultline.guards.scanning import scanner
from vaultline.guards.sources.base import INDEX, Source
from vaultline.guards.sources.staged import StagedSource
from vaultline.lifecycle.publication import private_text
from vaultline.lifecycle.workspace import ProjectContext
from vaultline.policies import loader

_MAX_LOG_BYTES = 1 << 19  # a larger log is rotated, replacing the previous one
_ROTATED_SUFFIX = ".earlier"
_MAX_SPOOL_BYTES = 16 << 20

type SourceFactory = Callable[[Repo, git.ObjectReader], Iterable[Source]]


def _get_findings_log_path(project_context: ProjectContext) -> str:
    common_dir = project_context.repo.common_dir if project_context.repo else ""
    return project_context.cache.get_path(f"recent-findings-{text.hash_crc32(common_dir)}")


def log_findings(project_context: ProjectContext, findings: list[WaiverTarget]) -> None:
    path = _get_findings_log_path(project_context)
    with contextlib.suppress(OSError):
        if os.path.exists(path) and os.path.getsize(path) > _MAX_LOG_BYTES:
            files.move_file(path, path + _ROTATED_SUFFIX, durable=False)
        files.append_bytes(path, b"\n" + json.dumps(findings).encode())


def read_recent_findings(project_context: ProjectContext) -> list[WaiverTarget]:
    path = _get_findings_log_path(project_context)
    findings: list[WaiverTarget] = []
    for line in b"".join(files.read_bytes(log_path) or b"" for log_path in (path + _ROTATED_SUFFIX, path)).split(b"\n"):
        with contextlib.suppress(ValueError, TypeError):  # skip a corrupt line
            findings += [(fingerprint, rule, name, tuple(keys)) for fingerprint, rule, name, keys in json.loads(line)]
    return findings


def is_clean(project_context: ProjectContext, data: bytes) -> bool:
    """Return whether no guard matches `data`. Unlike `check_texts`, this ignores waivers and provenance."""

    def scan_data(verify: bool) -> bool:
        private = private_text.load_private_data(project_context, project_context.policy, [], verify=verify)
        return not scanner.scan_bytes(data, Context(project_context.policy, project_context.cache, private))

    return private_text.retry_if_corrupt(scan_data)


def build_context(project_context: ProjectContext, source: Source | None, report: Report, verify: bool) -> Context:
    """Build the guards' context. The policy is read from `source`, never from an unstaged file."""
    overlay = source.tree.read_overlay() if source else None
    policy = project_context.load_policy(overlay, report.notes, source.objects if source else None)
    if source and project_context.project and overlay is not None and source.tree.revision == INDEX:
        _save_last_seen_overlay(source.repo, overlay)
    tips = source.tips if source else ()
    private = private_text.load_private_data(project_context, policy, report.notes, tips, verify)
    return Context(policy, project_context.cache, private)


def _save_last_seen_overlay(repo: Repo, overlay: bytes) -> None:
    path = loader.get_last_overlay_path(repo)
    if files.read_bytes(path) != overlay:
        with contextlib.suppress(OSError):  # a sandbox cannot write there, and the branches still have the policy
            files.write_atomic(path, overlay)


def _require_repo(project_context: ProjectContext) -> Repo:
    if project_context.repo is None:
        raise VaultlineError("the current directory is not in a git repository", "to check one file, use `--text FILE`")
    return project_context.repo


def _check_repository(
    project_context: ProjectContext,
    check: Callable[[Repo, git.ObjectReader, bool], Report],
    open_objects: git.ObjectReader | None = None,
) -> Report:
    """Call `check` with an object reader. If an index is corrupt, call it again with a new reader and `verify` set."""
    repo = _require_repo(project_context)

    def run_check(verify: bool) -> Report:
        with open_objects if open_objects and not verify else git.ObjectReader(repo) as objects:
            return check(repo, objects, verify)

    return private_text.retry_if_corrupt(run_check)


def _check_sources(
    project_context: ProjectContext,
    create_sources: SourceFactory,
    progress: ProgressCallback | None,
    requires_containers: bool = False,
) -> Report:
    def run_pipeline(repo: Repo, objects: git.ObjectReader, verify: bool) -> Report:
        report = Report(requires_containers)
        for source in create_sources(repo, objects):
            pipeline.check_source(source, build_context(project_context, source, report, verify), report, progress)
        return report

    return _check_repository(project_context, run_pipeline)


def _finalize_report(project_context: ProjectContext, report: Report) -> Report:
    report.notes = list(dict.fromkeys(report.notes))
    if waivable := report.list_waiver_targets():
        log_findings(project_context, waivable)
    return report


def check_staged(
    project_context: ProjectContext,
    open_objects: git.ObjectReader | None = None,
    diff: git.PendingCommand | None = None,
    messages: Sequence[tuple[str, bytes]] = (),
    check_index: bool = True,
) -> Report:
    """Check what the next commit would add: the index, and `messages` as pairs of name and content.

    A hook passes `open_objects` and `diff` already started, so that git runs while Python imports modules.
    """

    def run_pipeline(repo: Repo, objects: git.ObjectReader, verify: bool) -> Report:
        report = Report()
        source = StagedSource(repo, objects, diff)
        context = build_context(project_context, source, report, verify)
        if check_index:
            pipeline.check_source(source, context, report)
        for name, data in messages:
            pipeline.check_content(BytesIO(data), len(data), name, context, report, source)
        return report

    return _finalize_report(project_context, _check_repository(project_context, run_pipeline, open_objects))


def check_all(
    project_context: ProjectContext, *, tree: bool, history: bool, progress: ProgressCallback | None = None
) -> Report:
    """Check the index and work tree, reachable history, or both. With both, an unscanned container blocks."""

    def iter_sources(repo: Repo, objects: git.ObjectReader) -> Iterable[Source]:
        if history:  # first, so that a finding in both names its commit
            from vaultline.guards.sources import commits

            yield commits.create_history_source(repo, objects)
        if tree:
            from vaultline.guards.sources.work_tree import WorkTreeSource

            yield WorkTreeSource(repo, objects)

    report = _check_sources(project_context, iter_sources, progress, requires_containers=tree and history)
    return _finalize_report(project_context, report)


def check_paths(project_context: ProjectContext, paths: set[str], progress: ProgressCallback | None = None) -> Report:
    """Check the whole content of `paths`, in the index and the work tree. It needs no history."""
    from vaultline.guards.sources.work_tree import WorkTreeSource

    report = _check_sources(project_context, lambda repo, objects: [WorkTreeSource(repo, objects, paths)], progress)
    return _finalize_report(project_context, report)


def check_range(project_context: ProjectContext, range_spec: str, progress: ProgressCallback | None = None) -> Report:
    from vaultline.guards.sources import commits

    report = _check_sources(
        project_context, lambda repo, objects: [commits.create_range_source(repo, objects, range_spec)], progress
    )
    return _finalize_report(project_context, report)


def check_push(
    project_context: ProjectContext, remote: str, updates: str, progress: ProgressCallback | None = None
) -> Report:
    """Check the pre-push lines `updates`. If `remote` is a name rather than a URL, their remote ids are unconfirmed."""
    from vaultline.guards.sources import commits
    from vaultline.lifecycle.publication import push

    rows = commits.parse_ref_updates(updates)

    def check_commits(excluded_tips: Sequence[str], confirmed_tips: Sequence[str]) -> Report:
        def iter_sources(repo: Repo, objects: git.ObjectReader) -> Iterable[Source]:
            return commits.iter_push_sources(repo, objects, rows, excluded_tips, confirmed_tips)

        return _check_sources(project_context, iter_sources, progress)

    repo = _require_repo(project_context)
    report = push.check_updates(repo, remote, rows, check_commits, loader.load_policy(project_context.cache).limits)
    return _finalize_report(project_context, report)


def check_streams(project_context: ProjectContext, items: Iterable[tuple[str, IO[bytes], int]]) -> Report:
    """Check files or messages that are not in git, each given by its name, a seekable stream and its size."""
    remaining_items = iter(items)
    retry_items: list[tuple[str, IO[bytes], int]] = []
    report = Report()

    def check_remaining(source: Source | None, verify: bool) -> Report:
        context = build_context(project_context, source, report, verify)
        for name, stream, size in itertools.chain(retry_items[:], remaining_items):
            retry_items[:] = [(name, stream, size)]  # a retry resumes here, since `items` may close earlier streams
            stream.seek(0)
            pipeline.check_content(stream, size, name, context, report, source)
        return report

    def check_in_repo(repo: Repo, objects: git.ObjectReader, verify: bool) -> Report:
        return check_remaining(Source(repo, objects), verify)

    if project_context.repo:
        return _finalize_report(project_context, _check_repository(project_context, check_in_repo))
    return _finalize_report(project_context, private_text.retry_if_corrupt(functools.partial(check_remaining, None)))


def check_texts(project_context: ProjectContext, items: Iterable[tuple[str, bytes]]) -> Report:
    return check_streams(project_context, [(name, BytesIO(data), len(data)) for name, data in items])


def _check_pipe(project_context: ProjectContext, name: str, pipe: BinaryIO) -> Report:
    """Spool `pipe` before checking it, since its size is unknown until it has been read."""
    import shutil
    import tempfile

    with tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES) as spool:
        shutil.copyfileobj(pipe, spool)
        return check_streams(project_context, [(name, spool, spool.tell())])


def check_file(project_context: ProjectContext, path: str) -> Report:
    """Check the file `path`, or standard input for "-". Name a repository file as its waivers do."""
    if path == "-" and sys.stdin is None:
        raise VaultlineError("standard input is closed", "pass a file path instead of `-`")
    if path == "-":
        return _check_pipe(project_context, path, sys.stdin.buffer)
    if not os.path.isfile(path):
        with open(path, "rb") as pipe:
            return _check_pipe(project_context, path, pipe)
    name = path
    if project_context.repo and files.is_within(path, project_context.repo.root):
        name = project_context.repo.get_relative_path(os.path.realpath(path))
    with open(path, "rb") as file:
        return check_streams(project_context, [(name, file, os.path.getsize(path))])
