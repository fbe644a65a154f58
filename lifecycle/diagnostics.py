"""The `doctor` checks of a vault and an outbox. They read a bounded number of files and modify no note."""

import os
from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

from vaultline.core import clock, files, repository, text
from vaultline.core.errors import VaultlineError, convert_error
from vaultline.guards.matching import passage_index
from vaultline.lifecycle import checkouts, schedulers
from vaultline.lifecycle.brief import reports
from vaultline.lifecycle.memory import conflicts, deletion, leases
from vaultline.lifecycle.outbox import sweeper
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.publication import private_text
from vaultline.lifecycle.sessions import checkpoints
from vaultline.lifecycle.store import (
    active_leases,
    budget,
    external_directories,
    layout,
    listing,
    local_history,
    status_codes,
    trigger_properties,
)
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.sync import sharing_filter, sync, sync_status
from vaultline.lifecycle.workspace import ProjectContext, Workspace

Status = Literal["ok", "warn", "fail"]
OK: Final = "ok"
WARN: Final = "warn"
FAIL: Final = "fail"
SETUP_HINT = "run `vaultline setup`"
_MAX_LISTED_PROBLEMS = 10
_READ_TIMEOUT_SECONDS = 2


class Diagnosis(NamedTuple):
    """One row of `doctor`."""

    name: str
    status: Status
    detail: str
    fix: str = ""


def build_diagnosis(name: str, problems: list[str], fix: str, ok_detail: str, severity: Status = FAIL) -> Diagnosis:
    """Return a `severity` diagnosis that lists `problems`, or an OK one with `ok_detail` if there are none."""
    if not problems:
        return Diagnosis(name, OK, ok_detail)
    listed_problems = problems[:_MAX_LISTED_PROBLEMS]
    if len(problems) > _MAX_LISTED_PROBLEMS:
        listed_problems.append(f"and {len(problems) - _MAX_LISTED_PROBLEMS} more")
    return Diagnosis(name, severity, "; ".join(listed_problems), fix)


def diagnose_vault(vault: Vault) -> Iterator[Diagnosis]:
    prefix = "personal " if vault.is_personal else ""
    for diagnosis in _run_vault_checks(vault):
        yield diagnosis._replace(name=prefix + diagnosis.name)


def _run_vault_checks(vault: Vault) -> Iterator[Diagnosis]:
    try:
        vault.verify_available()
    except (VaultlineError, OSError) as error:
        problem = convert_error(error)
        yield Diagnosis("manifest", FAIL, problem.cause, problem.fix or SETUP_HINT)
        return
    yield Diagnosis("manifest", OK, f"format {layout.FORMAT_VERSION}, at {vault.root}")
    yield _diagnose_structure(vault)
    max_files = vault.policy.limits.doctor_files
    # `Listing` scans in reverse order, so `max_files` truncates `layout.MEMORY` before the others.
    directories = (layout.MEMORY, *(directory for directory in layout.WORKING_SET if directory != layout.MEMORY))
    catalog = Catalog(vault, *directories, listing=listing.Listing(vault.root, directories, max_files=max_files))
    yield from _diagnose_notes(vault, catalog)
    conflict_paths = catalog.conflicts | conflicts.find_file_conflicts(catalog)
    problems = [f"{vault.format_path(path)} is a conflict copy" for path in conflict_paths]
    yield build_diagnosis("conflicts", problems, "run `vaultline review`", "no conflict copies")
    if reappeared_paths := deletion.find_reappeared_files(vault).ambiguous:
        problems = [f"{vault.format_path(path)} was forgotten and is here again" for path in reappeared_paths]
        fix = "`vaultline forget` it again, or `vaultline preserve` it to keep it"
        yield build_diagnosis("originals", problems, fix, "", WARN)
    if stray_paths := _find_stray_notes(vault, max_files):
        problems = [f"{vault.format_path(path)} is not used by any chat" for path in stray_paths]
        fix = f"to use one, save it as a .md file in {layout.MEMORY}/"
        yield build_diagnosis("stray notes", problems, fix, "", WARN)
    yield _diagnose_leases(catalog)
    yield _diagnose_budget(vault, max_files)
    if repository.open_repo(os.path.dirname(vault.root)) and (vault.connection.remote or not vault.is_personal):
        yield _diagnose_sync(vault)
    yield from _diagnose_sharing(vault)


def _find_stray_notes(vault: Vault, max_files: int) -> list[str]:
    """Return the notes saved outside the vault's directories (Obsidian's default) or not as Markdown."""
    excluded = (*layout.WORKING_SET, layout.DOCUMENTS, layout.HISTORY, layout.ARCHIVE)
    root_files = listing.Listing(vault.root, [layout.ROOT], listing.TEXT_SUFFIXES, max_files, excluded=excluded).files
    memory_files = listing.Listing(vault.root, [layout.MEMORY], listing.TEXT_SUFFIXES, max_files).files
    candidates = root_files | {
        path: metadata for path, metadata in memory_files.items() if not path.endswith(listing.MARKDOWN_SUFFIXES)
    }
    return sorted(path for path, metadata in candidates.items() if metadata.size and not metadata.problem)


def _diagnose_structure(vault: Vault) -> Diagnosis:
    required = dict.fromkeys([*layout.REQUIRED_FILES, *vault.profile_paths.values()])
    problems = [f"{path} is missing" for path in required if not os.path.lexists(vault.get_path(path))]
    fix = "let the sync finish, or restore it from your sync service's version history"
    return build_diagnosis("structure", problems, fix, "every required file is there")


def _diagnose_notes(vault: Vault, catalog: Catalog) -> Iterator[Diagnosis]:
    notes = [note for note in catalog.notes.values() if not catalog.is_from_other_device(note)]
    withheld_rows = catalog.list_withheld_files()
    problems = [f"{row['path']} {row['reason']}" for row in withheld_rows if row["kind"] != status_codes.CONFLICT]
    ok_detail = f"{text.format_count(len(notes), 'file')} read"
    yield build_diagnosis("notes", problems, "fix each file as described", ok_detail)
    date_warnings = [f"{vault.format_path(note.path)} {note.warning}" for note in notes if note.warning]
    if date_warnings:
        yield build_diagnosis("dates", date_warnings, "correct the date", "", WARN)
    trigger_problems = [
        f"{vault.format_path(note.path)} {problem}"
        for note in notes
        if note.status not in status_codes.INACTIVE_STATUSES
        for problem in trigger_properties.list_problems(
            note.fields, vault.policy.notes, is_memory=catalog.is_memory(note)
        )
    ]
    if trigger_problems:
        fix = "correct the property, or press t on the note in `vaultline review`"
        yield build_diagnosis("triggers", trigger_problems, fix, "", WARN)
    unmarked_notes = [note for note in notes if not (note.marked or note.problem)]
    if unmarked_notes:
        detail = f"{text.format_count(len(unmarked_notes), 'note')} with no private marker"
        yield Diagnosis("markers", WARN, detail, "`vaultline review` offers to add it")
    else:
        yield Diagnosis("markers", OK, "every note is marked as private")


def _diagnose_leases(catalog: Catalog) -> Diagnosis:
    live_leases = active_leases.list_active_leases(catalog)
    lease_ids = {name: [lease.id for lease in group] for name, group in live_leases.items()}
    problems = [f"two leases on {name}: {', '.join(ids)}" for name, ids in lease_ids.items() if len(ids) > 1]
    if problems:
        return build_diagnosis("lease", problems, "end all but one with `vaultline end --lease-id ID`", "")
    expired_leases = active_leases.group_by_resource(catalog, status_codes.EXPIRED).get(active_leases.VAULT_RESOURCE)
    if expired_leases:
        detail = f"the lease of {leases.format_holder(expired_leases[0])} has expired"
        return Diagnosis("lease", WARN, detail, "run `vaultline begin --take-over`")
    held_leases = live_leases.get(active_leases.VAULT_RESOURCE)
    if held_leases:
        return Diagnosis("lease", OK, f"held by {leases.format_holder(held_leases[0])}")
    return Diagnosis("lease", OK, f"none. {leases.SYNC_WARNING}")


def _diagnose_budget(vault: Vault, max_files: int) -> Diagnosis:
    usage = budget.measure_usage(vault, max_files=max_files)
    flagged_rows = [row for row in usage["budgets"] if row["status"] != budget.OK]
    problems = [f"{row['name']} is at {row['used']} of {row['limit']}" for row in flagged_rows]
    if not usage["complete"]:
        problems.append(f"doctor stopped at {max_files} files, or could not list a directory")
    fix = "see `vaultline budget`, and archive with `vaultline review`"
    return build_diagnosis("budget", problems, fix, "the working set is within its budget", WARN)


def _diagnose_sync(vault: Vault) -> Diagnosis:
    unsynced_reason = sync.describe_unsynced(vault)
    if unsynced_reason:
        return Diagnosis("sync", WARN, unsynced_reason, "run `vaultline sync`")
    return Diagnosis("sync", OK, "nothing is unsynced")


def _diagnose_sharing(vault: Vault) -> Iterator[Diagnosis]:
    root, vault_name = os.path.split(vault.root)
    readers = sharing_filter.Audience([vault])
    if not readers.names:
        return
    detail = f"others have joined {root} ({', '.join(readers.names)})"
    if readers.is_vault_held(vault_name):
        detail += ", so this vault is not pushed" if repository.open_repo(root) else ", and can read this vault"
        fix = (
            f"to let them read it, run `{sync_status.get_opt_in_command(vault.connection.project_id)}`; or else move "
            f"it to a private root and run `vaultline setup {'--global ' if vault.is_personal else ''}--vault-root DIR`"
        )
        yield Diagnosis("sharing", WARN, detail, fix)
        return
    if vault.connection.shares_history:
        detail += "; they can read captured history too"
    elif vault.connection.saves_history or local_history.list_files(vault):
        detail += "; new history stays on this computer until `vaultline capture on --shared`"
    yield Diagnosis("sharing", OK, detail)


def diagnose_directories(workspace: Workspace) -> Iterator[Diagnosis]:
    connections = workspace.project_context.connections
    for directory in external_directories.list_registered(connections, workspace.policy, workspace.repo):
        name = f"personal folder {directory.name}" if directory.is_personal else f"folder {directory.name}"
        try:
            catalog = Catalog(directory.verify_available(), deadline=clock.Deadline(_READ_TIMEOUT_SECONDS))
        except VaultlineError as error:
            fix = "restore the directory, or unregister it with `vaultline folder remove DIR`"
            yield Diagnosis(name, FAIL, f"{error.cause} ({directory.root})", fix)
            continue
        problems = [f"{row['path']} {row['reason']}" for row in catalog.list_withheld_files()]
        file_count = text.format_count(len(catalog.listing.files), "file")
        ok_detail = f"{len(catalog.notes)} of {file_count} read, at {directory.root}"
        if not directory.is_private:
            ok_detail += "; it is inside the checkout, so it is not private"
        yield build_diagnosis(name, problems, "fix each file as described", ok_detail, WARN)


def diagnose_private_text(project_context: ProjectContext) -> Diagnosis:
    """Verify every vault's index of private text, which also rebuilds a corrupt one."""
    warnings: list[str] = []
    try:
        private_text.load_private_data(project_context, project_context.policy, warnings, verify=True)
    except (VaultlineError, OSError, passage_index.Error) as error:
        problem = convert_error(error)
        return Diagnosis("private text", FAIL, problem.cause, problem.fix or SETUP_HINT)
    fix = "make each vault readable, then run `vaultline index`"
    return build_diagnosis("private text", warnings, fix, "every vault's index is intact", WARN)


def diagnose_brief(workspace: Workspace) -> Iterator[Diagnosis]:
    try:
        problems = reports.list_preference_omissions(workspace, clock.Deadline(_READ_TIMEOUT_SECONDS))
    except VaultlineError, OSError:  # the vault's diagnoses report the cause
        return
    yield build_diagnosis("brief", problems, reports.OVERFLOW_FIX, "every preference fits in the brief", WARN)


def diagnose_checkpoints(workspace: Workspace) -> Diagnosis:
    connection, policy = workspace.connection, workspace.policy
    if connection.capture == "off":
        return Diagnosis("checkpoints", OK, "off; `vaultline capture default` turns them on")
    count = sum(bool(checkpoint.prompt) for checkpoint in checkpoints.iter_checkpoints(connection, policy))
    directory = checkpoints.get_directory(connection)
    detail = f"on; {count} kept, for {policy.checkpoints.lifetime_days} days each, in {directory}"
    return Diagnosis("checkpoints", OK, f"{detail}; `vaultline capture off` deletes and stops them")


def diagnose_link(project_context: ProjectContext) -> Diagnosis:
    assert project_context.repo
    assert project_context.project
    link = project_context.repo.get_path(project_context.policy.link)
    if files.is_same_path(link, project_context.project.vault):
        return Diagnosis("link", OK, f"{project_context.policy.link} points to the vault")
    state = "points elsewhere" if os.path.lexists(link) else "is missing"
    return Diagnosis("link", WARN, f"{project_context.policy.link} {state}; nothing depends on it", SETUP_HINT)


def diagnose_outbox(project_context: ProjectContext) -> Iterator[Diagnosis]:
    try:
        outbox = Outbox(project_context)
        stray_count = len(sweeper.sweep_outbox(outbox, dry_run=True)["unmanaged"])
    except (VaultlineError, OSError) as error:
        problem = convert_error(error)
        yield Diagnosis("outbox", FAIL, problem.cause, problem.fix)
        return
    if stray_count:
        detail = sweeper.format_stray_notice(outbox, stray_count)
        yield Diagnosis("outbox", WARN, detail, "move out what you want to keep")
    else:
        yield Diagnosis("outbox", OK, f"{outbox.name}/")
    yield _diagnose_sweeper(project_context, outbox)


def _diagnose_sweeper(project_context: ProjectContext, outbox: Outbox) -> Diagnosis:
    problems = checkouts.list_sweep_errors(project_context.state_dir, outbox.repo)
    if problems:
        return build_diagnosis("sweeper", problems, checkouts.ACCESS_HINT, "", WARN)
    outbox_sweep_time = sweeper.load_sweep_state(outbox).get("at", 0)
    sweep_time = max(outbox_sweep_time, checkouts.get_last_sweep_time(project_context.state_dir))
    sweep_detail = f"last sweep: {clock.format_iso(sweep_time) if sweep_time else 'never'}"
    active_schedulers = schedulers.list_installed()
    if active_schedulers:
        return Diagnosis("sweeper", OK, f"hourly, by {active_schedulers[0].NAME}; {sweep_detail}")
    return Diagnosis("sweeper", WARN, f"no hourly job is installed; {sweep_detail}", "run `vaultline install-sweeper`")
