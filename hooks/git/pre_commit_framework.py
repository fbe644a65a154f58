"""Detect when a pre-commit framework entry would repeat a check that Vaultline's own git hooks run."""

import os

from vaultline.core import repository, vault_connection
from vaultline.hooks.git import guard_status


def _is_run_by_git(hook_name: str) -> bool:
    """Return whether git is running the hook `hook_name`, as opposed to `pre-commit run` by a user or in CI."""
    if hook_name == "pre-push":
        return "PRE_COMMIT_REMOTE_NAME" in os.environ
    is_merge = "GIT_REFLOG_ACTION" in os.environ  # git then runs pre-merge-commit, which only the framework has
    return "GIT_INDEX_FILE" in os.environ and not is_merge


def is_redundant(hook_name: str) -> bool:
    repo = repository.find_current_repo()
    return bool(
        repo and _is_run_by_git(hook_name) and vault_connection.is_set_up(repo) and guard_status.is_active(repo)
    )
