"""Open a vault's snapshot, and refresh it if the vault is available.

The snapshot is stored in the state directory and substitutes for an offline vault. If that directory is read-only, as
in a sandbox, an in-memory copy receives the changes.
"""

import contextlib
import functools
import marshal
import os
from collections.abc import Callable, Sequence

from vaultline.core import drive_timeout, files, text
from vaultline.core.database import (
    CorruptValueError,
    OpenMode,
    close_on_error,
    is_unavailable,
    recover_database,
    update_database,
)
from vaultline.core.errors import VaultlineError, convert_error
from vaultline.guards.matching import passage_index
from vaultline.lifecycle.publication import snapshot
from vaultline.lifecycle.publication.snapshot import Snapshot, Summary
from vaultline.lifecycle.store import listing
from vaultline.lifecycle.store.vault import Vault

type FileListing = dict[str, listing.FileMetadata]

LEGACY_FILE = "fingerprints.json"
_FORMAT_VERSION = 4  # increment it when notes must be split into passages again


class LoadedSnapshot:
    def __init__(self, vault_snapshot: Snapshot, summary: Summary) -> None:
        self.snapshot = vault_snapshot
        self.summary = summary
        self.warnings: list[str] = []
        """The reasons why the snapshot may be incomplete."""
        self.is_foreign = False
        """Whether the snapshot belongs to another project."""


def get_index_path(vault: Vault) -> str:
    state_dir, profile_id = vault.connection.state_dir, vault.connection.agent_profile_id
    if vault.is_external:
        view = text.hash_crc32(vault.get_state_path())
        return snapshot.get_directory_index_path(state_dir, profile_id, vault.path_prefix, view)
    return snapshot.get_vault_index_path(state_dir, profile_id)


def read_from_drive[T](vault: Vault, read: Callable[[], T], is_slow: bool = False) -> T:
    """Return `read()`, or raise TimeoutError. Vaults in one root share a drive, so only the first waits for it."""
    limits = vault.policy.limits
    timeout = limits.slow_drive_seconds if is_slow else limits.drive_seconds
    drive_path = vault.root if vault.is_external else os.path.dirname(vault.root)
    return drive_timeout.call_with_timeout(read, drive_path, timeout)


def _serialize_rules(vault: Vault) -> str:
    rules = vault.policy.vault_text
    weights = (rules.near_weight, rules.passage_weight, rules.rare_weight, rules.common_weight, rules.filler_weight)
    return repr((_FORMAT_VERSION, rules.words, rules.work_words, weights))


def open_stored_snapshot(path: str, verify: bool = False) -> LoadedSnapshot | None:
    """Open the snapshot at `path` without refreshing it, or return None. Raise `passage_index.Error` if it is corrupt.

    `verify` checks every page, which is too slow for an ordinary hook run.
    """
    if not os.path.exists(path):
        return None
    vault_snapshot = Snapshot(path, "")
    with close_on_error(vault_snapshot.database):
        if verify and vault_snapshot.select_value("PRAGMA integrity_check(1)") != "ok":
            raise CorruptValueError
        summary = vault_snapshot.read_summary() if vault_snapshot.has_table("reading") else None
    if summary is None:  # its first refresh is still running
        vault_snapshot.index.close()
        return None
    vault_snapshot.index.salt = summary["salt"]
    return LoadedSnapshot(vault_snapshot, summary)


def _is_current(loaded: LoadedSnapshot, vault: Vault, vault_files: FileListing) -> bool:
    versions = marshal.dumps(listing.get_versions(vault_files), 2)  # later marshal formats vary with reference counts
    return loaded.summary["rules"] == _serialize_rules(vault) and loaded.snapshot.read_blob("versions") == versions


def open_current_snapshot(
    vault: Vault, warnings: list[str], forgotten_paths: Sequence[str] = (), verify: bool = False
) -> LoadedSnapshot:
    """Return the vault's snapshot, refreshed if stale and rebuilt if corrupt. A rebuild is reported in `warnings`.

    `forgotten_paths` lists the files that were just forgotten.
    """
    vault_files: FileListing | None = None
    listing_error: VaultlineError | OSError | None = None
    try:
        vault_files = read_from_drive(vault, lambda: vault.verify_available().list_guarded_files(), is_slow=verify)
    except (VaultlineError, OSError) as error:
        listing_error = error
    path = get_index_path(vault)
    refresh = functools.partial(_refresh_snapshot, vault, vault_files, forgotten_paths)
    loaded = None
    try:
        loaded = open_stored_snapshot(path, verify)
        is_stale = vault_files is not None and not (loaded and _is_current(loaded, vault, vault_files))
        if is_stale or (loaded and forgotten_paths) or os.path.exists(vault.get_state_path(LEGACY_FILE)):
            if loaded:
                loaded.snapshot.index.close()
            loaded = update_database(refresh)
    except passage_index.Error as error:
        if loaded:
            loaded.snapshot.index.close()
        if is_unavailable(error):
            warnings.append(f"the index {path} cannot be opened, so text that has left its vault was not checked")
        else:
            warnings.append(f"the index {path} was corrupt, so the hashes of any text that had left its vault are lost")
        loaded = recover_database(path, error, refresh)
    if loaded is None:
        reason = convert_error(listing_error) if listing_error else path
        raise VaultlineError(f"private text cannot be checked: {reason}")
    if listing_error:
        cause = convert_error(listing_error).cause if vault.is_external else "the vault is out of reach"
        loaded.warnings.append(f"{cause}, so its last fingerprints were used")
    if loaded.summary["unread"]:
        unreadable_files = text.format_count(loaded.summary["unread"], "vault file")
        loaded.warnings.append(f"{unreadable_files} could not be read; see `vaultline doctor`")
    return loaded


def _refresh_snapshot(
    vault: Vault, vault_files: FileListing | None, forgotten_paths: Sequence[str], mode: OpenMode
) -> LoadedSnapshot | None:
    vault_snapshot = Snapshot(get_index_path(vault), vault.connection.agent_profile_id, mode)
    with close_on_error(vault_snapshot.database):
        _update_snapshot(vault_snapshot, vault, vault_files, forgotten_paths)
        if mode == "create":
            files.remove_file(vault.get_state_path(LEGACY_FILE))
        summary = vault_snapshot.read_summary()
    return LoadedSnapshot(vault_snapshot, summary) if summary else None


def expire_removed_texts(vault: Vault, cutoff: float) -> None:
    """Drop the hashes of text that left `vault` before the timestamp `cutoff`. No check does this."""
    from vaultline.lifecycle.publication.snapshot_update import SnapshotUpdate

    loaded = open_stored_snapshot(get_index_path(vault))
    if loaded is None:
        return
    with contextlib.closing(loaded.snapshot.index) as index:
        has_expired_text = index.database.execute("SELECT 1 FROM texts WHERE left_at < ?", (cutoff,)).fetchone()
    if has_expired_text:
        open_current_snapshot(vault, []).snapshot.index.close()  # a note may have been restored
        vault_snapshot = Snapshot(get_index_path(vault), vault.connection.agent_profile_id, "create")
        with contextlib.closing(vault_snapshot.index), vault_snapshot.index.transaction():
            update = SnapshotUpdate(vault, vault_snapshot, _serialize_rules(vault))
            update.expire_texts(cutoff)
            update.write_metadata()


def _update_snapshot(
    vault_snapshot: Snapshot, vault: Vault, vault_files: FileListing | None, forgotten_paths: Sequence[str]
) -> None:
    from vaultline.lifecycle.publication.snapshot_update import SnapshotUpdate

    vault_snapshot.database.execute("PRAGMA cache_spill = OFF")  # a spill would lock out readers until the commit
    with vault_snapshot.index.transaction():
        update = SnapshotUpdate(vault, vault_snapshot, _serialize_rules(vault))
        legacy_path = vault.get_state_path(LEGACY_FILE)
        if os.path.exists(legacy_path):
            from vaultline.lifecycle.publication import migration_v1

            migration_v1.import_legacy_file(legacy_path, vault, update)
        if vault.is_external:
            vault_snapshot.write_blob(snapshot.ROOT_KEY, os.fsencode(vault.root))
        update.mark_forgotten(forgotten_paths)
        if vault_files is not None:
            update.apply_listing(vault_files, functools.partial(read_from_drive, vault))
        if vault_files is not None or update.has_files:
            update.write_metadata()
