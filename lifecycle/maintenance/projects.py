"""Open all projects on this device for the user. An agent session sees only its own project and personal memory."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from vaultline.core import files, paths, repository
from vaultline.core.errors import NotConnectedError, RefusedError, VaultlineError, convert_error, describe_error
from vaultline.lifecycle import checkouts
from vaultline.lifecycle.sessions import caller
from vaultline.lifecycle.store import checkout_registry, layout
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import ProjectContext, Workspace

_MISSING_CHECKOUT_MESSAGE = (
    "the checkout is gone; if you moved it, run `vaultline setup` there, and if not, `vaultline status --prune`"
)


class UnreachableProject(NamedTuple):
    id: str
    """The project id or, if the connection is unreadable, the directory name."""
    directory: str
    problem: str


class ProjectSet(NamedTuple):
    workspaces: list[Workspace]
    """One per vault, with only that vault in `vaults`. The current project is first, and personal memory last."""
    unreachable: list[UnreachableProject]
    contexts: list[ProjectContext]
    """Every connected clone. Several may share a vault."""

    @property
    def notices(self) -> list[str]:
        return [f"{project.id} ({project.directory}) did not load: {project.problem}." for project in self.unreachable]

    def list_checkouts(self, vault: Vault) -> list[repository.Repo]:
        contexts = (other for other in self.contexts if files.is_same_path(other.connections[0].vault, vault.root))
        return [context.repo for context in contexts if context.repo]


def open_all_projects(session_variables: Mapping[str, str]) -> ProjectSet:
    """Open every registered project, from any directory. One that fails to load is listed in `unreachable`."""
    if caller.get_session_ids(session_variables):
        raise RefusedError("a chat sees only its own project and personal memory", "run this in your own terminal")
    if caller.is_memory_disabled(None):
        raise caller.MemoryDisabledError
    projects = ProjectSet([], [], [])
    for root in _list_checkout_roots():
        _add_checkout(projects, root)
    _add_personal(projects)
    if not (projects.workspaces or projects.unreachable):
        raise NotConnectedError("no vault is connected on this computer", "run `vaultline setup` in a project")
    return projects


def open_session_projects(workspace: Workspace) -> ProjectSet:
    """Open only what an agent session may see: its own project and personal memory."""
    projects = ProjectSet([], [], [])
    if workspace.repo:
        _add_checkout(projects, workspace.repo.root)
    _add_personal(projects)
    return projects


def prune_checkouts() -> list[str]:
    """Unregister the missing checkouts, and return their roots. No vault is modified."""
    entries = checkout_registry.read_entries(paths.get_state_dir())
    stale_entries = {entry: root for entry, root in entries.items() if checkouts.is_missing(root)}
    for entry in stale_entries:
        files.remove_file(entry)
    return list(stale_entries.values())


def _list_checkout_roots() -> list[str]:
    """Return the checkout roots. The current one is first and represents its repository, even if unregistered."""
    roots = sorted(set(checkout_registry.read_entries(paths.get_state_dir()).values()))
    current_repo = repository.find_current_repo()
    if current_repo is None:
        return roots
    current_roots = (current_repo.root, current_repo.main_root)
    other_roots = (root for root in roots if not any(files.is_same_path(root, current) for current in current_roots))
    return [current_repo.root, *other_roots]


def _add_checkout(projects: ProjectSet, root: str) -> None:
    name = os.path.basename(root)
    try:
        repo = checkouts.open_repository(root)
        if repo is None:
            raise NotConnectedError(_MISSING_CHECKOUT_MESSAGE)
        project_context = ProjectContext(repo)
        if project_context.project:
            name = project_context.project.project_id
            _add_workspace(projects, project_context)
    except PermissionError as error:
        problem = f"it could not be read: {convert_error(error).cause}; {checkouts.ACCESS_HINT}"
        projects.unreachable.append(UnreachableProject(name, root, problem))
    except (VaultlineError, OSError) as error:
        projects.unreachable.append(UnreachableProject(name, root, describe_error(error)))


def _add_personal(projects: ProjectSet) -> None:
    project_context = ProjectContext(None)
    directory = project_context.state_dir
    try:
        if project_context.personal:
            directory = project_context.personal.vault
            _add_workspace(projects, project_context)
    except (VaultlineError, OSError) as error:
        projects.unreachable.append(UnreachableProject(layout.PERSONAL, directory, describe_error(error)))


def _add_workspace(projects: ProjectSet, project_context: ProjectContext) -> None:
    workspace = Workspace(project_context)
    workspace.vaults = [workspace.vault]
    if project_context.project:
        projects.contexts.append(project_context)
    if not any(files.is_same_path(other.vault.root, workspace.vault.root) for other in projects.workspaces):
        projects.workspaces.append(workspace)
