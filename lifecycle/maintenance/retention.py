"""Expire captured history, using the longest lifetime configured on any of a project's branches."""

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from vaultline.core import git, repository
from vaultline.core.errors import RefusedError, VaultlineError
from vaultline.core.repository import Repo
from vaultline.lifecycle import checkouts
from vaultline.lifecycle.sessions import retention
from vaultline.lifecycle.workspace import ProjectContext, Workspace
from vaultline.policies import OVERLAY_NAME, loader

if TYPE_CHECKING:
    from vaultline.policies.models import Policy


def _list_vault_contexts(workspace: Workspace) -> list[ProjectContext]:
    """Return a context for each clone and worktree on this device that uses the project's vault."""
    if not (workspace.repo and workspace.project_context.project):
        return []
    worktree_contexts = map(ProjectContext, repository.list_worktrees(workspace.repo))
    contexts = [*worktree_contexts, *checkouts.list_connected(workspace.project_context.state_dir)]
    return [context for context in contexts if context.project and context.project.vault == workspace.connection.vault]


def _load_work_tree_policies(contexts: Iterable[ProjectContext]) -> Iterator[Policy]:
    for project_context in contexts:
        try:
            yield project_context.policy
        except VaultlineError:  # as during a merge conflict; the branch's committed policy still applies
            continue


def _list_clones(contexts: Iterable[ProjectContext]) -> list[Repo]:
    repos = (context.repo for context in contexts if context.repo)
    return list({os.path.realpath(repo.common_dir): repo for repo in repos}.values())


def _list_branch_tips(repo: Repo) -> set[str]:
    output = git.run_command(repo, "for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes")
    return set(output.decode().split())


def _load_committed_policies(project_context: ProjectContext, repo: Repo, tips: Iterable[str]) -> Iterator[Policy]:
    """Yield the distinct valid policies in the commits `tips`."""
    request = "".join(f"{tip}:{OVERLAY_NAME}\n" for tip in tips).encode()
    output = git.run_command(repo, "cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=request).decode()
    for blob in {line.removesuffix(" blob") for line in output.splitlines() if line.endswith(" blob")}:
        overlay = git.run_command(repo, "cat-file", "blob", blob)
        try:
            yield loader.load_policy(project_context.cache, overlay)
        except VaultlineError:
            continue


def resolve_lifetimes(workspace: Workspace) -> retention.RetentionDays:
    """Return the longest lifetimes configured in any worktree or branch, now or as previously recorded."""
    vault, contexts = workspace.unverified_vaults[0], _list_vault_contexts(workspace)
    for repo in _list_clones(contexts):
        tips = _list_branch_tips(repo) - retention.get_processed_tips(vault)
        if tips:
            retention.extend_retention(vault, list(_load_committed_policies(workspace.project_context, repo, tips)))
            retention.mark_tips_processed(vault, tips)
    return retention.extend_retention(vault, list(_load_work_tree_policies(contexts)))


def reset_lifetimes(workspace: Workspace) -> retention.RetentionDays:
    """Reset the lifetimes to those of the work trees. Another branch counts again once it moves or is checked out."""
    if workspace.session:
        raise RefusedError("only the user can lower a lifetime", "run this in your own terminal")
    vault, contexts = workspace.unverified_vaults[0], _list_vault_contexts(workspace)
    for repo in _list_clones(contexts):
        retention.mark_tips_processed(vault, _list_branch_tips(repo))
    return retention.reset_retention(vault, list(_load_work_tree_policies(contexts)))


def expire_history(workspace: Workspace, dry_run: bool = False) -> Iterator[str]:
    """Delete each history file older than the longest lifetime, and yield its path. Nothing else deletes by age."""
    history_days = resolve_lifetimes(workspace)["history_days"]
    for path in retention.iter_expired_history(workspace.unverified_vaults[0], history_days):
        vault = workspace.vault  # raises if the vault is not the connected one
        if not dry_run:
            retention.delete_history(vault, path)
        yield path
