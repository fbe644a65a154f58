"""Summarize each project for `status`: note counts, pending reviews, and the state of sync and the guard."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NotRequired, TypedDict

from vaultline.core import repository
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.core.repository import Repo
from vaultline.hooks import hosts
from vaultline.hooks.git import guard_status
from vaultline.lifecycle import checkouts
from vaultline.lifecycle.maintenance import projects
from vaultline.lifecycle.memory import review_queue
from vaultline.lifecycle.sessions import caller
from vaultline.lifecycle.store import external_directories, layout, status_codes
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.sync import discovery, sync, sync_status
from vaultline.lifecycle.workspace import Workspace

SyncState = Literal["ok", "unsynced", "failing", "folder", "none", "unknown"]
GuardState = Literal["on", "off", "none", "unknown"]


class ProjectRow(TypedDict):
    """The counts of a project that did not load are None."""

    id: str
    folder: str
    notes: int | None
    candidates: int | None
    handoffs: int | None
    tasks: int | None
    waiting: dict[str, int]
    """The number of review queue items of each kind."""
    sync: SyncState
    guard: GuardState
    problems: list[str]


class StatusReport(TypedDict):
    ok: bool
    projects: list[ProjectRow]
    notice: NotRequired[str]


def collect_status(prune: bool = False) -> StatusReport:
    """Build the report. An agent session sees only the vaults that it can read, not even the others' names."""
    variables = hosts.get_session_variables()
    if caller.get_session_ids(variables) and not prune:
        workspace = caller.open_current_workspace(variables)
        notices = ["A chat sees only its own project and personal memory."]
        project_set = projects.open_session_projects(workspace)
    else:
        project_set = projects.open_all_projects(variables)
        notices = []
    if prune:
        pruned_roots = projects.prune_checkouts()
        notices += [f"No longer looking for {directory}." for directory in pruned_roots]
        project_set.unreachable[:] = [item for item in project_set.unreachable if item.directory not in pruned_roots]
    rows = [_build_row(workspace, project_set) for workspace in project_set.workspaces]
    rows += [_build_unknown_row(project.id, project.directory, project.problem) for project in project_set.unreachable]
    result: StatusReport = {"ok": not any(row["problems"] for row in rows), "projects": rows}
    if notices:
        result["notice"] = " ".join(notices)
    return result


def _build_unknown_row(name: str, directory: str, *problems: str) -> ProjectRow:
    return {
        "id": name,
        "folder": directory,
        "notes": None,
        "candidates": None,
        "handoffs": None,
        "tasks": None,
        "waiting": {},
        "sync": "unknown",
        "guard": "unknown",
        "problems": list(problems),
    }


def _build_row(workspace: Workspace, project_set: projects.ProjectSet) -> ProjectRow:
    vault = workspace.vault
    row = _build_unknown_row(vault.connection.project_id, workspace.repo.root if workspace.repo else vault.root)
    try:
        _fill_counts(workspace, row)
        row["guard"] = _get_guard_state(project_set.list_checkouts(vault), row["problems"])
        row["sync"] = _get_sync_state(vault, row["problems"])
        row["problems"] += _list_directory_errors(workspace, vault)
        for repo in project_set.list_checkouts(vault):
            sweep_errors = checkouts.list_sweep_errors(workspace.project_context.state_dir, repo)
            row["problems"] += [f"{problem}; {checkouts.ACCESS_HINT}" for problem in sweep_errors]
    except (VaultlineError, OSError) as error:
        row["problems"].append(describe_error(error))
    return row


def _fill_counts(workspace: Workspace, row: ProjectRow) -> None:
    catalog = Catalog(workspace.vault)

    def count_notes(directory: str, *statuses: str) -> int:
        return sum(catalog.get_status(note) in statuses for note in catalog.list_notes(directory))

    row["notes"] = sum(catalog.is_memory(note) and catalog.is_served(note) for note in catalog.notes.values())
    row["handoffs"] = count_notes(layout.HANDOFFS, status_codes.CURRENT, status_codes.DRAFT)
    row["tasks"] = count_notes(layout.TASKS, status_codes.OPEN)
    row["waiting"] = dict(Counter(item.kind for item in review_queue.build_queue(workspace)))
    row["candidates"] = row["waiting"].get("candidate", 0)


def _list_directory_errors(workspace: Workspace, vault: Vault) -> Iterator[str]:
    for directory in external_directories.list_registered([vault.connection], workspace.policy, workspace.repo):
        try:
            directory.verify_available()
        except VaultlineError as error:
            yield describe_error(error)


def _get_guard_state(clones: Sequence[Repo], problems: list[str]) -> GuardState:
    if not clones:
        return "none"
    unguarded_roots = [repo.root for repo in clones if not guard_status.is_active(repo)]
    problems += [f"the git guard is off in {root}; run `vaultline setup` there" for root in unguarded_roots]
    return "off" if unguarded_roots else "on"


def _get_sync_state(vault: Vault, problems: list[str]) -> SyncState:
    """Return the sync state without network access. A file sync service does not expose its progress."""
    vault_root = os.path.dirname(vault.root)
    if not repository.open_repo(vault_root):
        return "folder" if discovery.is_synced(vault_root) else "none"
    if vault.is_personal and not vault.connection.remote:  # personal memory syncs through git only on request
        return "none"
    unsynced_reason = sync.describe_unsynced(vault)
    if not unsynced_reason:
        return "ok"
    problems.append(f"{unsynced_reason}; run `vaultline sync`")
    return "failing" if sync_status.get_last_error(vault) else "unsynced"
