"""Import the plaintext snapshot of earlier releases, which is read once and then deleted."""

from typing import TYPE_CHECKING, TypedDict

from vaultline.core import files
from vaultline.guards.matching import file_hashes
from vaultline.guards.matching.tokenizer import split_passages
from vaultline.lifecycle.publication.snapshot import TextRecord
from vaultline.lifecycle.store.vault import Vault

if TYPE_CHECKING:
    from vaultline.lifecycle.publication.snapshot_update import SnapshotUpdate


class _Entry(TypedDict, total=False):
    facts: list[int]
    work: bool
    id: str
    digest: str
    terms: list[str]
    waivers: list[str]
    passages: list[list[tuple[str, float]]]
    """Spans of lines, each line with the timestamp at which it was first indexed."""


def import_legacy_file(legacy_path: str, vault: Vault, update: SnapshotUpdate) -> None:
    salt = vault.connection.agent_profile_id
    entries: dict[str, _Entry] = files.read_state(legacy_path)
    for path, entry in entries.items():
        record = TextRecord(file_hashes.salt_digest(path, salt))
        runs = entry.get("passages", [])
        spans = ["\n".join(line for line, _ in lines) for lines in runs]
        record.passages = split_passages(spans, entry.get("work", False), salt, vault.policy)
        record.id = entry.get("id", "")
        record.terms = entry.get("terms", [])
        record.waivers = entry.get("waivers", [])
        if entry.get("digest"):
            size, *_ = entry["facts"]
            record.original_hash = (entry["digest"], size)
        update.import_legacy_text(path, record, min((since for lines in runs for _, since in lines), default=0.0))
