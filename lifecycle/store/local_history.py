"""The local root: an unsynced directory for a vault's captured history, used while others can read the vault's root.

A file has the same relative path in both, so recall, links, tombstones and `forget` need not distinguish them.
"""

import os

from vaultline.core import paths, text
from vaultline.lifecycle.store import layout, listing
from vaultline.lifecycle.store.vault import Vault

NOTICE_FILE = "notice-pending"
"""Exists in the local root until the banner has reported that history is stored there."""


def get_root(vault: Vault) -> str:
    return paths.get_user_directory("history", text.hash_crc32(vault.connection.agent_profile_id))


def list_files(vault: Vault) -> dict[str, listing.FileMetadata]:
    return listing.Listing(get_root(vault), [layout.HISTORY]).files


class OverlaidVault(Vault):
    """A vault whose history directory is overlaid with its local root's."""

    def get_path(self, relative_path: str) -> str:
        if relative_path.startswith(f"{layout.HISTORY}/"):
            local_path = os.path.normpath(os.path.join(get_root(self), relative_path))
            if os.path.isfile(local_path):
                return local_path
        return super().get_path(relative_path)

    def list_files(self, *directories: str) -> listing.Listing:
        file_listing = super().list_files(*directories)
        if layout.HISTORY in directories:
            file_listing.files.update(list_files(self))
        return file_listing
