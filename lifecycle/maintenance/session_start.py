"""Maintenance at session start. A failure here must not prevent memory from loading."""

import contextlib
from collections.abc import Iterator

from vaultline.core import files, text
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.lifecycle import checkouts
from vaultline.lifecycle.embeddings import settings
from vaultline.lifecycle.maintenance import host_memory_watch
from vaultline.lifecycle.outbox import sweeper
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.sessions import checkpoints, retention
from vaultline.lifecycle.sync import sync_status
from vaultline.lifecycle.workspace import Workspace


def run_maintenance(workspace: Workspace, host: str) -> list[str]:
    """Start a background sync and import, and delete expired files. Return the notices for the banner."""
    project_context = workspace.project_context
    notices: list[str] = []

    @contextlib.contextmanager
    def report_failure(description: str) -> Iterator[None]:
        try:
            yield
        except (VaultlineError, OSError) as error:
            notices.append(f"{description}: {describe_error(error)}")

    with report_failure("background maintenance did not start"):
        files.touch_file(workspace.connection.get_last_run_path(host))
        sync_status.start_background_sync(workspace)
        if project_context.repo and project_context.project:
            host_memory_watch.start_background_import(project_context.repo)
            checkouts.register_checkout(project_context.state_dir, project_context.repo)
    with report_failure("expired files were not deleted"):
        checkpoints.delete_expired(workspace.connection, workspace.policy)
        files.remove_file(settings.get_obsolete_table_path(project_context.state_dir))
        notices += _expire_history(workspace)
    with report_failure("the outbox was not swept"):
        if project_context.repo and project_context.project:
            notices += sweeper.sweep_if_due(Outbox(project_context))
    return notices


def list_sync_notices(workspace: Workspace) -> list[str]:
    notices = (sync_status.get_banner_notice(vault) for vault in workspace.vaults)
    return [notice for notice in notices if notice]


def _expire_history(workspace: Workspace) -> list[str]:
    vault = workspace.unverified_vaults[0]
    if not any(retention.iter_expired_history(vault, retention.extend_retention(vault)["history_days"])):
        return []
    from vaultline.lifecycle.maintenance.retention import expire_history  # lazy: it runs git

    deleted_paths = list(expire_history(workspace))
    if not deleted_paths:
        return []
    return [f"deleted {text.format_count(len(deleted_paths), 'file')} of expired history"]
