"""Convert the snapshots of this machine's vaults to the `PrivateData` that the guards use."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from vaultline.core import vault_connection
from vaultline.core.errors import DatabaseError, VaultlineError, convert_error
from vaultline.guards.matching import passage_index
from vaultline.guards.matching.private_data import PrivateData
from vaultline.lifecycle.publication import baselines, other_projects, snapshot_loader
from vaultline.lifecycle.publication.snapshot_loader import LoadedSnapshot
from vaultline.lifecycle.store import layout
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import ProjectContext

if TYPE_CHECKING:
    from vaultline.lifecycle.publication.extraction import ParsedNote
    from vaultline.policies.models import Policy


NO_VAULT_WARNING = "vault-text and private-term did not run: no vault is connected here"
_UNNAMED_PROJECT = "unknown"


def load_private_data(
    project_context: ProjectContext, policy: Policy, warnings: list[str], tips: Sequence[str] = (), verify: bool = False
) -> PrivateData | None:
    """Return the private text of all vaults on this machine. Add a line to `warnings` for whatever limits the check.

    HEAD and `tips` are logged as older than any text that the vaults gain later. `verify` checks every index for
    corruption first.
    """
    if not project_context.connections:
        warnings.append(NO_VAULT_WARNING)
        return None
    repo = project_context.repo
    log, head = (baselines.read_log(repo), repo.resolve_head()) if repo and project_context.project else ([], "")
    vaults = other_projects.list_vaults(project_context.connections, policy, repo)
    views = filter(None, (vault.get_private_view() for vault in vaults))
    own_snapshots = {view: snapshot_loader.open_current_snapshot(view, warnings, verify=verify) for view in views}
    warnings += [warning for loaded in own_snapshots.values() for warning in loaded.warnings]
    other_snapshots = other_projects.open_snapshots(project_context, [*vaults, *own_snapshots], warnings, verify)
    snapshots = [*own_snapshots.values(), *other_snapshots]
    private = _build_private(own_snapshots, other_snapshots, vaults[0])
    if repo:
        private.read_provenances = functools.cache(lambda: baselines.read_provenance(repo, snapshots))
        if not (project_context.project and vault_connection.is_set_up(repo)):  # a submodule, or no project vault
            private.waiver_scope = repo.common_dir
        if project_context.project:
            generations = [loaded.summary.get("generation") for loaded in snapshots if not loaded.warnings]
            baselines.record_tips(repo, log, head, tips, list(filter(None, generations)))
    return private


def retry_if_corrupt[T](run_check: Callable[[bool], T]) -> T:
    """Call `run_check(False)`, then `run_check(True)` if an index fails. It must pass that argument on as `verify`."""
    try:
        return run_check(False)
    except passage_index.Error, DatabaseError:
        pass
    try:
        return run_check(True)
    except passage_index.Error as error:
        raise convert_error(error) from None


def _get_project_id(loaded: LoadedSnapshot) -> str:
    return loaded.summary.get("project_id", _UNNAMED_PROJECT)


def _build_private(
    snapshot_by_vault: dict[Vault, LoadedSnapshot], other_snapshots: list[LoadedSnapshot], main_vault: Vault
) -> PrivateData:
    own_snapshots = list(snapshot_by_vault.values())
    terms = {term for loaded in own_snapshots for term in loaded.summary["terms"]}
    foreign_terms = {
        term: _get_project_id(item) for item in other_snapshots for term in item.summary["terms"] if term not in terms
    }
    private = PrivateData(
        salt=main_vault.connection.agent_profile_id,
        terms=sorted(terms.union(foreign_terms)),
        originals={digest: size for loaded in own_snapshots for digest, size in loaded.summary["originals"].items()},
        waivers=[waiver for loaded in own_snapshots for waiver in loaded.summary["waivers"]],
        cache=main_vault.cache,
        indexes=[loaded.snapshot.index for loaded in own_snapshots + other_snapshots if loaded.summary["has_passages"]],
    )
    private.foreign_indexes = {loaded.snapshot.index: _get_project_id(loaded) for loaded in other_snapshots}
    private.foreign_terms = foreign_terms
    private.file_hashes = _FileCopyIndex(own_snapshots + other_snapshots)
    private.read_note_spans = lambda note_id: [
        item for note in _read_notes(snapshot_by_vault, note_id) for item in note.extract_spans()
    ]
    private.read_shareable_keys = functools.cache(functools.partial(_read_shareable_keys, snapshot_by_vault))
    return private


def _read_notes(snapshot_by_vault: dict[Vault, LoadedSnapshot], note_id: str) -> list[ParsedNote]:
    from vaultline.lifecycle.publication import extraction

    notes = []
    for vault, loaded in snapshot_by_vault.items():
        for path in loaded.snapshot.list_note_paths(note_id):
            with contextlib.suppress(TimeoutError):
                notes += snapshot_loader.read_from_drive(vault, functools.partial(extraction.read_notes, vault, path))
    return notes


def _read_shareable_keys(snapshot_by_vault: dict[Vault, LoadedSnapshot], note_id: str) -> set[str] | None:
    paths = [path for loaded in snapshot_by_vault.values() for path in loaded.snapshot.list_note_paths(note_id)]
    if not all(layout.get_top_directory(path) in layout.WORKING_SET for path in paths):
        return None  # an external directory is read-only
    notes = _read_notes(snapshot_by_vault, note_id)
    if not notes or any(note.is_rejected for note in notes):
        return None
    return {key for note in notes for key, *_ in note.extract_passages()}


class _FileCopyIndex:
    """Looks up whole-file hashes in several snapshots, of which this project's come first."""

    def __init__(self, snapshots: list[LoadedSnapshot]) -> None:
        self._snapshots = [loaded for loaded in snapshots if loaded.summary["largest"]]
        self.max_size = max(loaded.summary["largest"] for loaded in snapshots)

    def has_size(self, size: int) -> bool:
        return any(loaded.snapshot.has_size(size) for loaded in self._snapshots)

    def find_note(self, size: int, digest: str) -> str | None:
        return next(filter(None, (loaded.snapshot.find_note_by_hash(size, digest) for loaded in self._snapshots)), None)

    def get_other_project(self, size: int, digest: str) -> str:
        loaded = next(loaded for loaded in self._snapshots if loaded.snapshot.find_note_by_hash(size, digest))
        return _get_project_id(loaded) if loaded.is_foreign else ""


def refresh_snapshot(vault: Vault, forgotten_paths: list[str] | None = None) -> None:
    """Refresh the snapshot now, which speeds up the next commit and covers a vault that is unavailable by then."""
    private_vault = vault.get_private_view()
    try:
        if private_vault:
            snapshot_loader.open_current_snapshot(private_vault, [], forgotten_paths or ()).snapshot.index.close()
    except VaultlineError, OSError, passage_index.Error:  # the next check reports the error
        pass
