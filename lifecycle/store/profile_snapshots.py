"""Store each profile as this device's user last reviewed it, so that a change is announced and can be reverted."""

import contextlib

from vaultline.core import files, text
from vaultline.lifecycle.store.vault import Vault

STATE_FILE = "profiles.json"


def get_reviewed_body(vault: Vault, path: str) -> str | None:
    body: str | None = files.read_state(vault.get_state_path(STATE_FILE)).get(path, {}).get("body")
    return body


def mark_reviewed(vault: Vault, bodies: dict[str, str]) -> None:
    """Store `bodies` as reviewed. If the write fails, as in a sandbox, the change is announced again."""
    with contextlib.suppress(OSError), files.update_state(vault.get_state_path(STATE_FILE)) as state:
        for path, body in bodies.items():
            state[path] = {"body": body, "announced": text.hash_crc32(body.strip())}


def announce_changes(vault: Vault, bodies: dict[str, str]) -> list[str]:
    """Return the paths of the profiles whose changes are unannounced, and mark them announced if state is writable."""
    hashes = {path: text.hash_crc32(body.strip()) for path, body in bodies.items()}
    snapshots = files.read_state(vault.get_state_path(STATE_FILE))
    changed_paths = [path for path in bodies if snapshots.get(path, {}).get("announced") != hashes[path]]
    if changed_paths:
        with contextlib.suppress(OSError), files.update_state(vault.get_state_path(STATE_FILE)) as state:
            for path in changed_paths:
                state.setdefault(path, {"body": bodies[path]})["announced"] = hashes[path]
    return [path for path in changed_paths if path in snapshots]
