"""Load the private text of the other projects on this machine."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vaultline.core import drive_timeout, files, repository
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.core.vault_connection import Connection
from vaultline.guards.matching import passage_index
from vaultline.lifecycle.publication import snapshot, snapshot_loader
from vaultline.lifecycle.publication.snapshot_loader import LoadedSnapshot
from vaultline.lifecycle.store import checkout_registry
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import ProjectContext
from vaultline.policies import loader

if TYPE_CHECKING:
    from vaultline.policies.models import Policy


# These warnings reach agents and logs, so they omit the project's name, which may identify a client.
_STATUS_HINT = "`vaultline status` in your own terminal names it"
_UNREADABLE_CHECKOUT = (
    f"another project's checkout cannot be read, so its newest notes may not be checked; {_STATUS_HINT}"
)
_UNREADABLE_VAULT = f"another project's notes were not checked: it has no index and cannot be read; {_STATUS_HINT}"


def list_vaults(connections: Sequence[Connection], policy: Policy, repo: Repo | None) -> list[Vault]:
    """Return the vaults of `connections`, followed by their external directories."""
    vaults = [Vault(connection, policy) for connection in connections]
    if any(connection.folders for connection in connections):
        from vaultline.lifecycle.store import external_directories

        vaults += external_directories.list_registered(connections, policy, repo)
    return vaults


def open_snapshots(
    project_context: ProjectContext, own_vaults: Sequence[Vault], warnings: list[str], verify: bool
) -> list[LoadedSnapshot]:
    """Return the snapshots of all vaults except `own_vaults`. Add a line to `warnings` for each that fails to open.

    A vault with a registered checkout is refreshed like this project's. Any other keeps its last snapshot.
    """
    checkouts = [project_context.repo.root, project_context.repo.main_root] if project_context.repo else []
    visited_paths = set(map(snapshot_loader.get_index_path, own_vaults))
    snapshots = []
    timeout = own_vaults[0].policy.limits.drive_seconds

    def is_shared_with_project(root: str) -> bool:
        try:
            return drive_timeout.call_with_timeout(
                lambda: _overlaps_project(root, own_vaults, checkouts), root, timeout
            )
        except TimeoutError:
            return False

    for vault in _list_registered_vaults(project_context.state_dir, checkouts, warnings, timeout):
        path = snapshot_loader.get_index_path(vault)
        if path in visited_paths:
            continue
        visited_paths.add(path)
        if not (vault.is_external and is_shared_with_project(vault.root)):
            try:
                snapshots.append(snapshot_loader.open_current_snapshot(vault, warnings, verify=verify))
            except VaultlineError:
                warnings.append(_UNREADABLE_VAULT)
    for path in snapshot.list_index_paths(project_context.state_dir):
        if path in visited_paths:
            continue
        try:
            loaded = snapshot_loader.open_stored_snapshot(path, verify)
            root = loaded and loaded.snapshot.read_blob(snapshot.ROOT_KEY)
        except passage_index.Error:
            loaded = root = None
        if loaded is None:
            warnings.append(f"the index {path} is unreadable and its project is gone, so it was not used; delete it")
        elif not (root and is_shared_with_project(os.fsdecode(root))):
            loaded.warnings.append("its vault was not read")
            snapshots.append(loaded)
    for loaded in snapshots:
        loaded.is_foreign = True
    return snapshots


def _list_registered_vaults(
    state_dir: str, own_checkouts: Sequence[str], warnings: list[str], timeout: float
) -> Iterator[Vault]:
    for root in sorted(set(checkout_registry.read_entries(state_dir).values()).difference(own_checkouts)):
        try:
            yield from drive_timeout.call_with_timeout(functools.partial(_list_private_vaults, root), root, timeout)
        except VaultlineError, OSError:
            warnings.append(_UNREADABLE_CHECKOUT)


def _list_private_vaults(checkout_root: str) -> list[Vault]:
    project_context = ProjectContext(repository.open_repo(checkout_root))
    if not project_context.project:
        return []
    vaults = list_vaults([project_context.project], _load_policy(project_context), project_context.repo)
    return list(filter(None, (vault.get_private_view() for vault in vaults)))


def _load_policy(project_context: ProjectContext) -> Policy:
    """Return the other project's own policy, so that its notes are not split again under this project's rules."""
    try:
        return project_context.policy
    except VaultlineError, OSError:  # its overlay is invalid, as during a merge
        return loader.load_policy(project_context.cache)


def _overlaps_project(root: str, own_vaults: Sequence[Vault], own_checkouts: Sequence[str]) -> bool:
    """Return whether another project's external directory `root` is shared with this project or contains its files."""
    own_roots = [*own_checkouts, *(vault.root for vault in own_vaults if vault.is_external)]
    is_inside_project = any(files.is_within(root, own_root) for own_root in own_roots)
    return is_inside_project or any(files.is_within(checkout, root) for checkout in own_checkouts)
