"""Import other tools' memory. An import copies its source, redacts secrets, and is idempotent."""

import os
from collections.abc import Callable

from vaultline.core import files
from vaultline.core.errors import RefusedError, UsageError
from vaultline.lifecycle.importers import notes, transcripts
from vaultline.lifecycle.importers.results import NoteImportResult, ProgressCallback, SessionImportResult
from vaultline.lifecycle.importers.sources import ImportSource, NoteSource, TranscriptSource
from vaultline.lifecycle.workspace import Workspace


def _ignore_progress(done_count: int, total: int) -> None:
    pass


def _validate_paths(workspace: Workspace, paths: list[str]) -> list[str]:
    """Return the `paths` that exist, made absolute. Raise if none does, or if one is inside a connected vault."""
    paths = [os.path.abspath(path) for path in paths]
    roots = [path for path in paths if os.path.exists(path)]
    if not roots:
        raise UsageError(f"there is nothing to import at {' or '.join(paths)}", "pass PATH after the source name")
    for root in roots:
        for vault in workspace.vaults:
            if files.is_within(root, vault.root):
                raise RefusedError(f"{root} is inside a connected vault", "import from a directory outside the vault")
    return roots


def _resolve_roots(workspace: Workspace, source: ImportSource, path: str | None) -> list[str]:
    paths = [path] if path else []
    if not path and source.default_paths:
        paths = [default_path for default_path in source.default_paths(workspace.repo) if default_path]
    if not paths:
        raise UsageError(f"PATH is required for this source: `vaultline import {source.name} PATH`")
    return _validate_paths(workspace, paths)


def run_import(
    workspace: Workspace,
    source: ImportSource,
    path: str | None,
    *,
    approve: bool = False,
    dry_run: bool = False,
    progress: ProgressCallback = _ignore_progress,
) -> NoteImportResult | SessionImportResult:
    roots = _resolve_roots(workspace, source, path)
    if isinstance(source, TranscriptSource):
        return transcripts.import_transcripts(workspace, source, roots, dry_run, progress)
    return notes.import_notes(workspace, source, roots, approve=approve, dry_run=dry_run, progress=progress)


def collect_candidates(
    workspace: Workspace, source: NoteSource, paths: list[str], offered_keys: list[str]
) -> notes.CollectionResult:
    """Add a host's new notes as candidates. `offered_keys` comes from the previous `CollectionResult`."""
    return notes.collect_candidates(workspace, source, _validate_paths(workspace, paths), offered_keys)


def confirm_approval(
    workspace: Workspace, source: ImportSource, path: str | None, confirm: Callable[[NoteImportResult], bool]
) -> bool:
    """Pass a preview of the import to `confirm` and return its answer, or False if nothing would be approved."""
    if isinstance(source, TranscriptSource) or not source.is_approvable:
        return False
    roots = _resolve_roots(workspace, source, path)
    preview = notes.import_notes(workspace, source, roots, approve=True, dry_run=True, progress=_ignore_progress)
    return preview["approved"] > 0 and confirm(preview)
