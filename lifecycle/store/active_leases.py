"""List active leases. A lease covers the whole vault or, as a claim, one task."""

from typing import TYPE_CHECKING

from vaultline.lifecycle.store import layout, status_codes

if TYPE_CHECKING:
    from vaultline.lifecycle.store.catalog import Catalog
    from vaultline.lifecycle.store.notes import Note


VAULT_RESOURCE = "vault"


def group_by_resource(catalog: Catalog, status: str) -> dict[str, list[Note]]:
    leases: dict[str, list[Note]] = {}
    for note in sorted(catalog.list_notes(layout.LEASES), key=lambda note: (note.created, note.id)):
        if catalog.get_status(note) == status:
            leases.setdefault(note.get("resource") or VAULT_RESOURCE, []).append(note)
    return leases


def list_active_leases(catalog: Catalog) -> dict[str, list[Note]]:
    """Return the unexpired leases by resource, oldest first. Sync can produce several for one resource."""
    return group_by_resource(catalog, status_codes.ACTIVE)
