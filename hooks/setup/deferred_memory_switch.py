"""Disable a host's built-in memory once the candidates that `setup` imported from it are reviewed."""

import contextlib
from typing import TYPE_CHECKING

from vaultline.core import files
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.hooks import hosts
from vaultline.lifecycle.maintenance import host_memory_watch

if TYPE_CHECKING:
    from vaultline.lifecycle.workspace import Workspace


def complete_switches(workspace: Workspace) -> None:
    """Disable each deferred memory that is fully reviewed. On error it stays enabled, which `doctor` reports."""
    repo, project = workspace.repo, workspace.project_context.project
    if not (repo and project):
        return
    with contextlib.suppress(VaultlineError, OSError):
        for host in host_memory_watch.load_deferred(repo).keys() & project.hosts:
            # Without the lock, a concurrent process could record our value as the one that `uninstall` restores.
            with files.acquire_lock(repo.get_private_path("memory-switch" + files.LOCK_SUFFIX)):
                _complete_switch(workspace, repo, host)


def _complete_switch(workspace: Workspace, repo: Repo, host: str) -> None:
    from vaultline.core import git  # lazy: most commands have no deferred switch
    from vaultline.hooks.setup import apply
    from vaultline.hooks.setup.host_memory import cancel_deferred, disable_memory, find_deferred
    from vaultline.lifecycle.maintenance import host_memory
    from vaultline.lifecycle.workspace import ProjectContext

    if host_memory.count_unreviewed(workspace, repo, host):
        return
    host_memory.import_changes(workspace, hosts.find_native_memory)  # the host may have written since the last import
    watch = host_memory_watch.load_watches(repo).get(host)
    if watch is None or watch["problems"] or host_memory.count_unreviewed(workspace, repo, host):
        return
    toggle = hosts.find_native_memory(host, repo, watch["home"]).toggle
    for checkout in find_deferred(repo, host):
        is_enabled = hosts.find_native_memory(host, checkout, watch["home"]).is_enabled
        if toggle and is_enabled and not git.list_tracked(checkout, toggle.file):
            disable_memory(checkout, toggle, apply.open_journal(ProjectContext(checkout), personal=False))
    cancel_deferred(repo, host)
