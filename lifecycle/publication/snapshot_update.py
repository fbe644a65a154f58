"""Update a vault's snapshot incrementally, reading only the files that changed."""

import marshal
import os
from collections.abc import Callable, Iterable

from vaultline.core import clock, text
from vaultline.lifecycle.publication import extraction
from vaultline.lifecycle.publication.snapshot import UNKNOWN_SINCE, Snapshot, TextRecord
from vaultline.lifecycle.store import conflict_copies, layout, listing
from vaultline.lifecycle.store.vault import Vault

type DriveReader = Callable[[Callable[[], extraction.VaultFile]], extraction.VaultFile]

FORGOTTEN_NAME = "(forgotten)"
_UNREAD_VERSION: listing.FileVersion = (0, 0, 0, "unread")


class SnapshotUpdate:
    """One update of a snapshot. The caller holds the transaction."""

    def __init__(self, vault: Vault, vault_snapshot: Snapshot, rules: str) -> None:
        self._vault = vault
        self._snapshot = vault_snapshot
        self._index = vault_snapshot.index
        self._execute = vault_snapshot.database.execute
        self._rules = rules
        self._generation = vault_snapshot.get_next_generation()
        summary = vault_snapshot.read_summary()
        self._is_initial = summary is None
        self._needs_generation = not (summary and "generation" in summary)
        self._vault_head = summary.get("head_commit", "") if summary else ""
        blob = vault_snapshot.read_blob("versions")
        self._versions: dict[str, listing.FileVersion] = vault_snapshot.unmarshal_blob(blob) if blob else {}
        if summary and summary["rules"] != rules:
            self._versions = dict.fromkeys(self._versions, _UNREAD_VERSION)
        self._unreadable_count = summary["unread"] if summary else 0
        self._successors: dict[str, str | None] = {}
        """Maps each content hash that a file no longer has to the hash that replaced it, or None."""
        self._shareable_texts: list[tuple[str, str]] = []
        self._forgotten_names: set[str] = set()

    @property
    def has_files(self) -> bool:
        return bool(self._versions)

    def import_legacy_text(self, path: str, record: TextRecord, since: float) -> None:
        """Store what an earlier release recorded for `path`. The file is read again once it is available."""
        if path not in self._versions:
            self._store_text(record, path, since)
            self._set_content_hash(path, record.content_hash)
            self._versions[path] = _UNREAD_VERSION

    def apply_listing(self, vault_files: dict[str, listing.FileMetadata], read_from_drive: DriveReader) -> None:
        if not self._vault.is_external:
            self._vault_head = self._vault.get_manifest()["head_commit"]
        old_versions = self._versions
        self._versions = listing.get_versions(vault_files)
        changed_paths = [path for path, version in self._versions.items() if old_versions.get(path) != version]
        deleted_paths = old_versions.keys() - vault_files.keys()
        move_sources = {(layout.get_file_name(path), old_versions[path]): path for path in deleted_paths}
        if len(move_sources) < len(deleted_paths):  # two files share a name and version, so compare their content
            move_sources = {}
        self._unreadable_count = sum(bool(metadata.problem) for metadata in vault_files.values())
        for path in changed_paths:
            if vault_files[path].problem:  # keep its last indexed content
                continue
            source_path = move_sources.get((layout.get_file_name(path), self._versions[path]))
            content_hash = None
            if source_path and extraction.get_path_role(source_path) == extraction.get_path_role(path):
                content_hash = self._get_content_hash(source_path)
            try:
                self._set_content_hash(path, content_hash or self._index_file(path, vault_files[path], read_from_drive))
            except OSError:  # keep its last indexed content, and retry on the next update
                self._versions[path] = _UNREAD_VERSION
                self._unreadable_count += 1
        # Only editing that file removes terms; deleting it does not.
        for path in deleted_paths - {layout.PRIVATE_TERMS}:
            self._set_content_hash(path, None)
        for content_hash, successor in self._successors.items():
            self._retire_text(content_hash, successor)
        for note, shareable_text in self._shareable_texts:
            self._remove_shared_passages(note, shareable_text)
        if self._forgotten_names:
            self._anonymize_forgotten()

    def mark_forgotten(self, paths: Iterable[str]) -> None:
        """Mark `paths` for anonymization, since a path or custom id may reveal content. Call before `apply_listing`."""
        query = "SELECT note FROM texts WHERE holder = ?"
        for path in paths:
            self._forgotten_names.add(self._get_note_name(path))
            self._forgotten_names.add(self._snapshot.select_value(query, self._get_content_hash(path)))

    def write_metadata(self) -> None:
        self._snapshot.write_blob("versions", marshal.dumps(self._versions, 2))
        if self._needs_generation:
            self._snapshot.start_generation()
        project_id = self._vault.connection.project_id
        self._snapshot.write_summary(self._rules, self._unreadable_count, project_id, self._vault_head)

    def _get_content_hash(self, path: str) -> str | None:
        query = "SELECT holder FROM files WHERE path = ?"
        content_hash: str | None = self._snapshot.select_value(query, os.fsencode(path))
        return content_hash

    def _set_content_hash(self, path: str, content_hash: str | None) -> None:
        old_hash = self._get_content_hash(path)
        if old_hash and old_hash != content_hash:
            self._successors[old_hash] = content_hash
        if content_hash:
            self._execute("INSERT OR REPLACE INTO files VALUES (?, ?)", (os.fsencode(path), content_hash))
        else:
            self._execute("DELETE FROM files WHERE path = ?", (os.fsencode(path),))

    def _get_note_name(self, path: str) -> str:
        return text.encode_utf8(self._vault.qualify_path(path)).decode()

    def _index_file(self, path: str, metadata: listing.FileMetadata, read_from_drive: DriveReader) -> str:
        file = read_from_drive(lambda: extraction.VaultFile(self._vault, path, metadata))
        query = "SELECT 1 FROM texts WHERE holder = ? AND rules = ? AND left_at IS NULL"
        if not self._snapshot.select_value(query, file.content_hash, self._rules):
            record = file.extract_record()
            self._store_text(record, path, *self._decide_provenance(record, path))
        return file.content_hash

    def _decide_provenance(self, record: TextRecord, path: str) -> tuple[float, str]:
        """Return the text's `since` and head commit. It is as old as any earlier version or text with its passages."""
        predecessor = self._get_content_hash(path)
        if self._is_initial and not predecessor:
            return UNKNOWN_SINCE, record.head_commit
        note = record.id or self._get_note_name(path)
        same_note_rows = self._execute("SELECT holder FROM texts WHERE note = ?", (note,))
        related_hashes = {record.content_hash, predecessor, *(content_hash for (content_hash,) in same_note_rows)}
        for passage in record.passages:
            owners = self._index.find_owners(extraction.get_passage_key(passage))
            related_hashes.update(content_hash for content_hash, _ in owners)
        # A record that arrives by sync may be older than every commit that this device logged.
        since: float = UNKNOWN_SINCE if record.is_from_other_device else self._generation
        head_commit = record.head_commit
        query = (
            "SELECT since, has_passages, head_commit FROM texts LEFT JOIN head_commits USING (holder) WHERE holder = ?"
        )
        for content_hash in related_hashes:
            for related_since, has_passages, related_head_commit in self._execute(query, (content_hash,)):
                since = min(since, related_since)
                if has_passages and related_head_commit != head_commit:
                    head_commit = ""
        return since, head_commit

    def _store_text(self, record: TextRecord, path: str, since: float, head_commit: str = "") -> None:
        self._needs_generation = True
        self._execute("INSERT OR REPLACE INTO head_commits VALUES (?, ?)", (record.content_hash, head_commit))
        note = record.id or self._get_note_name(path)
        self._index.set_passages(record.content_hash, record.passages, note)
        copy_digest, size = record.copy_hash or (None, None)
        extras = (record.terms, record.waivers, record.original_hash)
        row = (record.content_hash, note, bool(record.id), self._rules, since, bool(record.passages), copy_digest, size)
        self._execute(
            "INSERT OR REPLACE INTO texts VALUES (?, ?, ?, ?, ?, NULL, ?, ?, ?, ?)",
            (*row, marshal.dumps(extras) if any(extras) else None),
        )
        if record.shareable_text is not None:
            self._shareable_texts.append((note, record.shareable_text))

    def _rename_text(self, content_hash: str, note: str) -> None:
        self._execute("UPDATE texts SET note = ? WHERE holder = ?", (note, content_hash))
        self._index.set_note_id(content_hash, note)

    def _retire_text(self, content_hash: str, successor: str | None) -> None:
        """Mark a text that no file has any more as removed, and drop the passages that `successor` contains."""
        path = self._snapshot.select_value("SELECT path FROM files WHERE holder = ?", content_hash)
        if path:
            if not self._snapshot.select_value("SELECT has_id FROM texts WHERE holder = ?", content_hash):
                self._rename_text(content_hash, self._get_note_name(os.fsdecode(path)))
            return
        self._execute("UPDATE texts SET left_at = ?, extras = NULL WHERE holder = ?", (clock.now(), content_hash))
        successor_passages = self._index.list_passages(successor) if successor else []
        self._remove_passages(content_hash, set(map(extraction.get_passage_key, successor_passages)))

    def _remove_passages(self, content_hash: str, keys: set[str]) -> None:
        passages = self._index.list_passages(content_hash)
        remaining = [passage for passage in passages if extraction.get_passage_key(passage) not in keys]
        note, copy_digest = self._execute("SELECT note, copy FROM texts WHERE holder = ?", (content_hash,)).fetchone()
        if remaining or copy_digest:
            self._index.set_passages(content_hash, remaining, note)
            self._execute("UPDATE texts SET has_passages = ? WHERE holder = ?", (bool(remaining), content_hash))
        else:
            self._delete_text(content_hash)

    def _delete_text(self, content_hash: str) -> None:
        self._index.remove_passages(content_hash)
        self._execute("DELETE FROM texts WHERE holder = ?", (content_hash,))
        self._execute("DELETE FROM head_commits WHERE holder = ?", (content_hash,))

    def _remove_shared_passages(self, note: str, shareable_text: str) -> None:
        """Drop the passages of `shareable_text` from earlier versions of `note`. Those of other notes stay private."""
        query = "SELECT holder FROM texts WHERE left_at IS NOT NULL AND note = ?"
        earlier_versions = [content_hash for (content_hash,) in self._execute(query, (note,))]
        if not earlier_versions:
            return
        from vaultline.guards.matching import near_duplicates

        matcher = near_duplicates.PassageMatcher([self._index], self._vault.policy)
        keys = {match.key for match in matcher.find_matches(text.encode_utf8(shareable_text))}
        for content_hash in earlier_versions:
            self._remove_passages(content_hash, keys)
        for (content_hash,) in self._execute(f"{query} AND NOT has_passages", (note,)).fetchall():
            self._delete_text(content_hash)

    def _anonymize_forgotten(self) -> None:
        for content_hash, note in self._execute("SELECT holder, note FROM texts WHERE left_at IS NOT NULL").fetchall():
            if note in self._forgotten_names and not conflict_copies.is_generated_id(note):
                self._rename_text(content_hash, FORGOTTEN_NAME)

    def expire_texts(self, cutoff: float) -> None:
        """Drop the texts that left the vault before the timestamp `cutoff`."""
        for (content_hash,) in self._execute("SELECT holder FROM texts WHERE left_at < ?", (cutoff,)).fetchall():
            self._delete_text(content_hash)
