"""Advisory leases: one record per holder, exclusive on this device and visible on the others after a sync."""

import contextlib
from collections.abc import Iterator
from typing import TypedDict

from vaultline.core import clock
from vaultline.core.errors import RefusedError
from vaultline.lifecycle.sessions.escaping import escape_text
from vaultline.lifecycle.store import active_leases, layout, notes, status_codes, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.frontmatter import FieldChanges
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

SYNC_WARNING = (
    "No visible lease does not prove that there is no other writer: another computer may not have synced yet."
)


class BeginResult(TypedDict):
    lease_id: str
    expires_at: str
    took_over: list[str]
    note: str


class EndResult(TypedDict):
    lease_id: str
    status: str
    note: str


def format_holder(lease: notes.Note) -> str:
    holder = " on ".join(escape_text(lease.get(key), "word") for key in ("host", "device"))
    return f"{holder} until {lease.get('expires')}"


def _load_lease_catalog(vault: Vault) -> Catalog:
    return Catalog(vault, layout.LEASES)


def _list_active_leases(vault: Vault, resource: str) -> list[notes.Note]:
    return active_leases.list_active_leases(_load_lease_catalog(vault)).get(resource, [])


def _build_conflict_error(resource: str, leases: list[notes.Note]) -> RefusedError:
    resource_name = "the vault" if resource == active_leases.VAULT_RESOURCE else f"task {resource}"
    if len(leases) > 1:
        holders = "; ".join(f"{lease.id}, {format_holder(lease)}" for lease in leases)
        return RefusedError(f"{len(leases)} leases on {resource_name} arrived by sync ({holders})", "end all but one")
    return RefusedError(f"{resource_name} is leased to {format_holder(leases[0])}", "wait, or have that holder end it")


def acquire_lease(workspace: Workspace, resource: str, minutes: int, take_over: bool) -> notes.Note:
    vault = workspace.vault
    with vault.acquire_lock():
        catalog = _load_lease_catalog(vault)
        live_leases = active_leases.list_active_leases(catalog).get(resource)
        if live_leases:
            raise _build_conflict_error(resource, live_leases)
        expired_leases = active_leases.group_by_resource(catalog, status_codes.EXPIRED).get(resource, [])
        if expired_leases and not take_over:
            cause = f"the lease of {format_holder(expired_leases[0])} has expired"
            raise RefusedError(cause, "if that holder has stopped, add --take-over")
        fields: FieldChanges = {
            **workspace.build_provenance(),
            "status": status_codes.ACTIVE,
            "resource": resource,
            "expires": clock.format_iso(clock.now() + 60 * minutes),
            "took_over": [expired.id for expired in expired_leases],
        }
        lease = writer.create_note(vault, layout.LEASES, "lease", "Lease", "", fields)
        for expired in expired_leases:
            archive_lease(vault, expired, taken_over_by=lease.id)
        # The lock does not exclude another user's process in a shared directory, so check again.
        competing_leases = [other for other in _list_active_leases(vault, resource) if other.id != lease.id]
        if competing_leases:
            archive_lease(vault, lease)
            raise _build_conflict_error(resource, competing_leases)
    return lease


def archive_lease(vault: Vault, lease: notes.Note, **fields: str) -> None:
    changes = {"status": status_codes.ENDED, "ended": clock.format_now(), **fields}
    writer.update_note(vault, notes.read_note(vault, lease.path), changes)
    writer.move_file(vault, lease.path, f"{layout.ARCHIVE}/leases")


def begin_vault_lease(workspace: Workspace, take_over: bool = False) -> BeginResult:
    lease = acquire_lease(workspace, active_leases.VAULT_RESOURCE, workspace.policy.lifetimes.lease_minutes, take_over)
    replaced_ids = lease.get_list("took_over")
    return {"lease_id": lease.id, "expires_at": lease.get("expires"), "took_over": replaced_ids, "note": SYNC_WARNING}


def end_lease(workspace: Workspace, lease_id: str) -> EndResult:
    vault = workspace.vault
    with vault.acquire_lock():
        leases = _load_lease_catalog(vault).list_notes(layout.LEASES)
        lease = next((note for note in leases if note.id == lease_id), None)
        if lease is None:
            raise RefusedError("no lease matches --lease-id; it was ended or taken over")
        archive_lease(vault, lease)
    return {"lease_id": lease_id, "status": status_codes.ENDED, "note": SYNC_WARNING}


@contextlib.contextmanager
def lock_vault(
    workspace: Workspace, vault: Vault, lease_id: str | None, resource: str = active_leases.VAULT_RESOURCE
) -> Iterator[list[notes.Note]]:
    """Hold the write lock of `vault`, and yield the caller's own leases on `resource`: the vault, or a task's id.

    Raise `RefusedError` if `lease_id` is no longer active or another holder's lease is.
    """
    if vault.root != workspace.vault.root:
        lease_id = None  # `begin` leases only the main vault
    with vault.acquire_lock():
        live_leases = _list_active_leases(vault, resource)
        if resource == active_leases.VAULT_RESOURCE:
            yield _require_own_leases(live_leases, lease_id)
        else:
            yield _require_own_claims(workspace, live_leases, lease_id)


def validate_lease(vault: Vault, lease_id: str | None) -> None:
    """Raise if `lease_id` is no longer active. Adding a file needs no lock or lease, but a former holder must stop."""
    if lease_id:
        _require_active_lease(_list_active_leases(vault, active_leases.VAULT_RESOURCE), lease_id)


def _require_active_lease(live_leases: list[notes.Note], lease_id: str) -> None:
    if not any(lease.id == lease_id for lease in live_leases):
        raise RefusedError("your lease has expired, ended or been taken over", "stop, and `begin` again")


def _require_own_leases(live_leases: list[notes.Note], lease_id: str | None) -> list[notes.Note]:
    if lease_id:
        _require_active_lease(live_leases, lease_id)
    if any(lease.id != lease_id for lease in live_leases):
        error = _build_conflict_error(active_leases.VAULT_RESOURCE, live_leases)
        raise RefusedError(error.cause, f"{error.fix}. If it is yours, pass --lease-id or end it")
    return live_leases


def _require_own_claims(workspace: Workspace, live_leases: list[notes.Note], lease_id: str | None) -> list[notes.Note]:
    """Return the caller's claims, matched by `lease_id` or else by device and session. Raise if there is a conflict."""
    if lease_id:
        own_claims = [claim for claim in live_leases if claim.id == lease_id]
    else:
        caller = workspace.build_provenance()
        own_claims = [
            claim for claim in live_leases if all(claim.get(key) == caller[key] for key in ("device", "chat"))
        ]
    if live_leases and not own_claims:
        raise RefusedError(f"the task is claimed by {format_holder(live_leases[0])}", "only its --lease-id releases it")
    if lease_id and not own_claims:
        raise RefusedError("your claim has expired or ended", "claim the task again")
    return own_claims
