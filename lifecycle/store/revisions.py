"""Find archived revisions of profiles, which also record the progress of an interrupted replacement."""

from vaultline.lifecycle.store import layout, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.notes import Note
from vaultline.lifecycle.store.vault import Vault

DIRECTORY = f"{layout.ARCHIVE}/revisions"
OPERATION = "operation"
"""The property that identifies the operation that archived a revision, such as `approve ID`."""
APPROVED_DIGEST = "approved_digest"
"""The property that holds the digest with which that operation was approved."""


def find_revision(vault: Vault, operation: str) -> Note | None:
    """Return the newest revision that `operation` archived, with its body."""
    archive = Catalog(vault, layout.ARCHIVE)
    matches = [note for note in archive.list_notes(DIRECTORY) if note.get(OPERATION) == operation]
    return archive.read_note(max(matches, key=lambda note: note.created)) if matches else None


def is_same_text(vault: Vault, first_body: str, second_body: str) -> bool:
    """Compare two bodies without their private markers."""
    return writer.strip_markers(vault, first_body).strip() == writer.strip_markers(vault, second_body).strip()
