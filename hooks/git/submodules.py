"""A project's submodules, whose commits are checked against its vault."""

import os

from vaultline.core import files, git, repository, vault_connection
from vaultline.lifecycle.workspace import ProjectContext

GITMODULES = ".gitmodules"


def list_directories(repo: repository.Repo) -> list[str]:
    """Return the directories of the submodules of `repo`, whether or not they are checked out."""
    if not os.path.isfile(repo.get_path(GITMODULES)):
        return []
    listing = git.try_command(repo.root, "config", "-z", "--file", GITMODULES, "--get-regexp", r"^submodule\..*\.path$")
    paths = []
    for entry in filter(None, listing.split("\0")):
        _, _, name = entry.partition("\n")
        path = repo.get_path(name)
        if files.is_within(path, repo.root) and not files.is_within(repo.root, path):
            paths.append(path)
    return paths


def list_repos_recursively(repo: repository.Repo) -> list[repository.Repo]:
    """Return `repo` and its submodules at any depth, except those that were set up separately."""
    repos = [repo]
    for directory in list_directories(repo):
        submodule = repository.open_repo(directory)
        if submodule and not vault_connection.is_set_up(submodule):
            repos += list_repos_recursively(submodule)
    return repos


def _find_superproject(repo: repository.Repo) -> repository.Repo | None:
    """Return the superproject of `repo`, or None. A submodule's linked worktree is traced by its git directory."""
    for start_path in (repo.root, repo.common_dir.removesuffix(os.sep + ".git")):
        parent = repository.find_repo(os.path.dirname(start_path))
        if parent and parent.root != repo.root and os.path.isfile(parent.get_path(GITMODULES)):
            return parent
    return None


def get_project_context(repo: repository.Repo | None) -> ProjectContext:
    """Return the context for checking `repo`. A submodule uses its own policy and its superproject's vault."""
    project_context = ProjectContext(repo)
    visited_roots = set()
    while repo and not project_context.project and repo.root not in visited_roots:
        visited_roots.add(repo.root)
        repo = _find_superproject(repo)
        parent_connection = vault_connection.load_connection(vault_connection.get_project_path(repo)) if repo else None
        if parent_connection:
            parent_connection.outbox = ""  # the outbox is a directory of the superproject
            project_context.project = parent_connection
    return project_context


def get_current_context() -> ProjectContext:
    return get_project_context(repository.find_current_repo())
