"""Record and report the status of a vault's last sync, and start a background sync."""

import contextlib
import os

from vaultline.core import clock, files, repository, text
from vaultline.lifecycle.store import layout, listing, local_history
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

_STATE_FILE = "sync.json"
_UNSAVED_STATUS_MESSAGE = "its result could not be saved; check whether the disk is full"


def record_status(
    vault: Vault, error: str, *, withheld_count: int = 0, is_held: bool = False, unreachable: bool = False
) -> None:
    """Save the result of a sync. The caller must hold the sync lock."""
    path = vault.get_state_path(_STATE_FILE)
    outages = files.read_state(path).get("outages", 0) + 1 if unreachable else 0
    state = {"at": clock.now(), "error": error, "outages": outages, "held_back": withheld_count, "is_held": is_held}
    try:
        files.write_state(path, state)
    except OSError:  # an empty file needs no disk space, and `get_last_error` reports it
        with contextlib.suppress(OSError):
            open(path, "wb").close()


def get_last_error(vault: Vault) -> str:
    path = vault.get_state_path(_STATE_FILE)
    if files.read_bytes(path) == b"":
        return _UNSAVED_STATUS_MESSAGE
    return str(files.read_state(path).get("error", ""))


def get_opt_in_command(project_id: str) -> str:
    return f"vaultline sync {'--personal ' if project_id == layout.PERSONAL else ''}--allow-shared"


def get_banner_notice(vault: Vault) -> str:
    """Return the banner's sync notices, or ""."""
    return "; ".join(filter(None, (_get_sync_notice(vault), _pop_history_notice(vault))))


def _pop_history_notice(vault: Vault) -> str:
    try:
        os.unlink(os.path.join(local_history.get_root(vault), local_history.NOTICE_FILE))
    except OSError:
        return ""
    if vault.connection.shares_history:
        return ""
    return "others have joined the vault root, so history stays on this computer (`vaultline capture on --shared`)"


def _is_exposed(vault: Vault) -> bool:
    """Return whether a sync service, which cannot hold a vault, exposes `vault` to people who have not joined it."""
    root = os.path.dirname(vault.root)
    if repository.open_repo(root):
        return False
    profile_paths = [
        os.path.join(root, name, layout.get_profile_paths(device_id)["device"])
        for name in listing.list_names(root)
        for device_id in listing.list_names(os.path.join(root, name, layout.DEVICES))
    ]

    def compute_exposure() -> bool:
        from vaultline.lifecycle.sync import sharing_filter

        return sharing_filter.Audience([vault]).is_vault_held(os.path.basename(vault.root))

    key = ([(path, files.read_signature(path)) for path in profile_paths], vault.connection.shared_destination)
    return len(profile_paths) > 1 and vault.cache.get_or_compute("exposure", key, compute_exposure)


def _get_sync_notice(vault: Vault) -> str:
    """An outage is reported only after `limits.sync_outages` consecutive failures."""
    subject = "personal memory" if vault.is_personal else "this vault"
    try:
        if _is_exposed(vault):
            return f"others have joined the vault root, and can read {subject} (`vaultline doctor`)"
    except OSError:  # an unreadable directory in the root must not prevent the brief
        return "the vault root could not be checked for other people (`vaultline doctor`)"
    if not vault.connection.remote:
        return ""
    name = "sync of personal memory" if vault.is_personal else "sync"
    state = files.read_state(vault.get_state_path(_STATE_FILE))
    is_short_outage = 0 < state.get("outages", 0) < vault.policy.limits.sync_outages
    if get_last_error(vault) and not is_short_outage:
        return f"{name} is failing (`vaultline sync` says why)"
    if state.get("is_held"):
        opt_in_command = get_opt_in_command(vault.connection.project_id)
        return f"others have joined the vault's remote, so {subject} is not pushed (`{opt_in_command}`)"
    if state.get("held_back"):
        return f"{name} holds back {text.format_count(state['held_back'], 'file')} (`vaultline sync`)"
    return ""


def start_background_sync(workspace: Workspace, *, only_if_written: bool = False) -> None:
    vaults = [vault for vault in workspace.unverified_vaults if vault.connection.remote]
    if only_if_written:
        vaults = [vault for vault in vaults if vault.was_written]
    if vaults:
        from vaultline.core import process  # most hooks have nothing to sync

        process.spawn_background("sync", "--background", workspace.repo.root if workspace.repo else "")
