"""Load, migrate and delete the personal vault's connection.

It is stored in the user directory, so deleting or restoring the state directory neither disconnects nor reconnects it.
The state directory has only a pointer to it, for a git hook that runs with another HOME.
"""

import contextlib
import os

from vaultline.core import files, paths, vault_connection
from vaultline.core.errors import VaultlineError

_FILE_NAME = "personal.json"
_POINTER_NAME = "personal.path"
_DISCONNECTED_SUFFIX = ".disconnected"
_RECONNECT_HINT = "run `vaultline setup --global`, with the --vault-root that holds your _personal vault"


def get_path() -> str:
    return paths.get_user_directory(_FILE_NAME)


def is_recorded(path: str) -> bool:
    """Return whether `path` holds a connection, or `disconnect_vault` deleted one there."""
    return os.path.lexists(path) or os.path.exists(path + _DISCONNECTED_SUFFIX)


def load_connection(state_dir: str) -> vault_connection.Connection | None:
    """Return None if personal memory is not set up. Raise VaultlineError if its connection is damaged."""
    path = get_path()
    if is_recorded(path):
        return vault_connection.load_connection(path, _RECONNECT_HINT)
    pointer_path = os.path.join(state_dir, _POINTER_NAME)
    target_path = os.fsdecode(files.read_bytes(pointer_path) or b"")
    if target_path and target_path != path:
        if not is_recorded(target_path):
            cause = f"{pointer_path} refers to a personal connection that is missing"
            raise VaultlineError(cause, f"delete it and {_RECONNECT_HINT}")
        return vault_connection.load_connection(target_path, _RECONNECT_HINT)
    legacy_path = os.path.join(state_dir, _FILE_NAME)
    if os.path.lexists(legacy_path) and vault_connection.load_connection(legacy_path, _RECONNECT_HINT):
        with contextlib.suppress(OSError):  # a sandbox denies the write; the next process retries
            _migrate_connection(legacy_path, state_dir)
    return vault_connection.load_connection(legacy_path, _RECONNECT_HINT) or vault_connection.load_connection(
        path, _RECONNECT_HINT
    )


def _migrate_connection(legacy_path: str, state_dir: str) -> None:
    """Move a connection that an earlier version stored in `state_dir`, unless HOME has been overridden."""
    if not (files.is_within(state_dir, paths.get_home_path()) or state_dir == paths.get_state_dir()):
        return
    path = get_path()
    with files.acquire_lock(path + files.LOCK_SUFFIX):
        fields = files.read_state(legacy_path)
        if fields and not is_recorded(path):
            files.write_state(path, fields)
        write_pointer(state_dir)
        files.remove_file(legacy_path)
        files.remove_file(legacy_path + vault_connection.PARSED_SUFFIX)


def write_pointer(state_dir: str) -> None:
    files.make_private_directory(state_dir)
    files.write_atomic(os.path.join(state_dir, _POINTER_NAME), os.fsencode(get_path()), mode=0o600)


def disconnect_vault(personal: vault_connection.Connection) -> None:
    """Delete the connection. The marker file keeps a restored state directory from being migrated again."""
    files.touch_file(get_path() + _DISCONNECTED_SUFFIX)
    personal.delete_file()
    files.remove_file(os.path.join(personal.state_dir, _POINTER_NAME))
