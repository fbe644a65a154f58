"""Run every guard on a source. All checks go through this pipeline."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from vaultline.core import git, text
from vaultline.guards import registry
from vaultline.guards.context import SUBMODULE_MODE, Context, Entry, Readable
from vaultline.guards.findings import AUTHOR_PATH, MESSAGE_PATH, PRAGMA, UNSCANNED, Hit, LocatedHit, Report
from vaultline.guards.scanning import prefilter, scanner, text_scan
from vaultline.guards.scanning.blobs import HitKey, ObjectScanner
from vaultline.policies import OVERLAY_NAME

if TYPE_CHECKING:
    from vaultline.guards.sources.base import Batch, BatchLoader, Source


type ProgressCallback = Callable[[int, int], None]

_PROGRESS_STEPS = 1000


def check_source(source: Source, context: Context, report: Report, progress: ProgressCallback | None = None) -> None:
    contents = ObjectScanner(source.repo, source.objects, context)

    @functools.cache
    def get_old_text_scanner() -> tuple[ObjectScanner, Context]:
        old_text_context = _disable_passages(context)
        return ObjectScanner(source.repo, source.objects, old_text_context), old_text_context

    def load_and_scan(load_batch: BatchLoader) -> tuple[list[LocatedHit], int]:
        batch = load_batch()
        hits = _scan_batch(batch, *get_old_text_scanner()) if batch.is_old else _scan_batch(batch, contents, context)
        return list(hits), len(batch.entries)

    located_hits: list[LocatedHit] = []
    completed_fraction = 0.0
    for scan_round in source.iter_rounds(context):
        results: Iterator[tuple[list[LocatedHit], int]] = map(load_and_scan, scan_round.loaders)
        if len(scan_round.loaders) > 1:
            from vaultline.core import parallel  # lazy: a small commit has one batch

            text_scan.load_matchers(context)  # before forking, so that workers share them
            results = parallel.parallel_map(load_and_scan, scan_round.loaders)
        for batch_hits, entry_count in results:
            located_hits += batch_hits
            report.scanned_count += entry_count
            completed_fraction += scan_round.progress_fraction / len(scan_round.loaders)
            if progress:
                progress(round(completed_fraction * _PROGRESS_STEPS), _PROGRESS_STEPS)
    located_hits = source.sort_hits(located_hits)
    source.handle_hits(located_hits, context)
    located_hits = _drop_published(located_hits, context, source, contents)

    located_hits += [LocatedHit(hit, name) for hit, name in _scan_names(source.ref_names, "ref", context)]
    located_hits += source.gaps
    change = source.get_change()
    if change:
        for guard in registry.IN_TREE:
            located_hits += [LocatedHit(hit, hit.path) for hit in guard.in_tree(change, context)]
        if source.reports_new_waivers and change.has_changed_file(OVERLAY_NAME):
            from vaultline.guards.report import find_new_waivers  # lazy: most changes do not touch the policy

            report.new_waivers += find_new_waivers(change, context)
    report.notes += source.notes
    _record_hits(_drop_older_text(located_hits, context, source, contents), context, report, source)


def check_content(
    stream: Readable, size: int, name: str, context: Context, report: Report, source: Source | None
) -> None:
    """Scan one file or message and add the results to `report`. `source` provides the repository, if any."""
    located_hits = [LocatedHit(hit, name) for hit in scanner.scan_stream(stream, size, context)]
    report.scanned_count += 1
    if source:
        contents = ObjectScanner(source.repo, source.objects, context)
        located_hits = _drop_published(located_hits, context, source, contents)
        located_hits = _drop_older_text(located_hits, context, source, contents)
    _record_hits(located_hits, context, report, source)


def _disable_passages(context: Context) -> Context:
    """Return a context for text that predates every note. Private terms are still matched."""
    if context.private is None:
        return context
    import copy  # lazy: only a scan of old text needs it

    private = copy.copy(context.private)
    private.has_passages = False
    private.file_hashes = None
    return Context(context.policy, context.cache, private)


def _drop_older_text(
    located_hits: list[LocatedHit], context: Context, source: Source, contents: ObjectScanner
) -> list[LocatedHit]:
    if not (context.private and any(item.hit.rule in registry.VAULT_RULES for item in located_hits)):
        return located_hits
    from vaultline.guards.provenance import ProvenanceFilter  # a clean check never needs it

    return ProvenanceFilter(source.repo, contents, context.private, context.policy.limits).drop_older_hits(located_hits)


def _drop_published(
    located_hits: list[LocatedHit], context: Context, source: Source, contents: ObjectScanner
) -> list[LocatedHit]:
    if not located_hits:
        return located_hits
    from vaultline.guards.sources import published_findings  # a clean check never needs it

    scan_batch = functools.partial(_scan_batch, contents=contents, context=context)
    return published_findings.drop_published(
        located_hits, source, scan_batch, context.policy.limits.unconfirmed_commits
    )


def _record_hits(located_hits: list[LocatedHit], context: Context, report: Report, source: Source | None) -> None:
    if located_hits:
        from vaultline.guards.report import record_hits  # a clean check never needs it

        record_hits(located_hits, context, report, source)


def _scan_batch(batch: Batch, contents: ObjectScanner, context: Context) -> Iterator[LocatedHit]:
    messages = prefilter.filter_messages(batch.messages, contents, context)
    entries = prefilter.filter_entries(batch.entries, contents, context)
    contents.scan_objects([*messages, *(entry.oid for entry in entries if entry.oid and entry.mode != SUBMODULE_MODE)])
    for oid in messages:
        yield from (LocatedHit(hit, MESSAGE_PATH, oid) for hit in contents.get_object_hits(oid))
        yield from (LocatedHit(hit, AUTHOR_PATH, oid) for hit in contents.scan_identities(oid))
    for entry in entries:
        hits = _scan_entry(entry, contents, context)
        if hits:
            for hit in _filter_introduced_hits(hits, entry, batch.removed.get(entry.commit, []), contents, context):
                yield LocatedHit(hit, entry.path, entry.commit, entry.oid)
    commit_by_path = {entry.path: entry.commit for entry in reversed(batch.entries) if not entry.before}
    for hit, path in _scan_names(list(commit_by_path), "file", context):
        yield LocatedHit(hit, path, commit_by_path[path])


def _scan_entry(entry: Entry, contents: ObjectScanner, context: Context) -> list[Hit]:
    hits = list(contents.scan_entry(entry))
    for guard in registry.IN_ENTRY:
        hits += guard.in_entry(entry, context)
    return hits


def _filter_introduced_hits(
    hits: list[Hit], entry: Entry, removed_oids: list[str], contents: ObjectScanner, context: Context
) -> list[Hit]:
    """Return the `hits` that the path did not have before the change. A Vaultline marker is always returned."""
    if entry.mode == SUBMODULE_MODE:
        return hits
    old_hits = [
        hit for oid in entry.before for hit in _scan_entry(contents.load_previous_entry(entry, oid), contents, context)
    ]
    hits = _drop_known(hits, _build_known_keys(old_hits))
    if hits and entry.commit not in contents.removed_keys:  # a rename does not introduce hits
        removed_oids = [*removed_oids, *contents.list_removed_by_merge(entry.commit)]
        contents.scan_objects(removed_oids)
        removed_hits = (hit for oid in removed_oids for hit in contents.get_object_hits(oid))
        contents.removed_keys[entry.commit] = _build_known_keys(removed_hits)
    return _drop_known(hits, contents.removed_keys[entry.commit]) if hits else []


def _build_known_keys(old_hits: Iterable[Hit]) -> set[HitKey]:
    keys = {(hit.rule, hit.value, hit.excuse) for hit in old_hits if hit.is_waivable and hit.rule != UNSCANNED}
    return keys | {(rule, value, PRAGMA) for rule, value, _ in keys}


def _drop_known(hits: list[Hit], known_keys: set[HitKey]) -> list[Hit]:
    return [hit for hit in hits if (hit.rule, hit.value, hit.excuse) not in known_keys]


def _scan_names(names: Sequence[str], kind: str, context: Context) -> Iterator[tuple[Hit, str]]:
    if not text_scan.scan_text(git.join_fields(names, "\n"), context):  # fast path: one scan for all names
        return
    for name in names:
        for hit in text_scan.scan_text(text.encode_utf8(name), context):
            hit.line = None
            hit.message = f"is a {kind} name that {hit.message}"
            yield hit, name
