"""Serve a user's own directory of notes in place, read-only.

It is read like a vault that contains only memory. Each path starts with `path_prefix`, so that it cannot be mistaken
for a path in a vault, and so that no id reveals the directory's location.
"""

import os
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from vaultline.core import files, text
from vaultline.core.cache import Cache
from vaultline.core.repository import Repo
from vaultline.core.vault_connection import Connection
from vaultline.lifecycle.store import external_listing, listing
from vaultline.lifecycle.store.listing import FileMetadata
from vaultline.lifecycle.store.vault import Vault, VaultUnavailableError

if TYPE_CHECKING:
    from vaultline.policies.models import Policy


def _resolve_root(stored_path: str, repo: Repo | None) -> str:
    """Resolve `stored_path`, which is relative if inside the checkout. A worktree that lacks it uses the main one's."""
    if os.path.isabs(stored_path) or repo is None:
        return stored_path
    path = os.path.join(repo.root, stored_path)
    return os.path.realpath(path if os.path.isdir(path) else os.path.join(repo.main_root, stored_path))


class ExternalDirectory(Vault):
    is_external = True

    def __init__(
        self, connection: Connection, policy: Policy, name: str, repo: Repo | None, excluded_paths: Sequence[str] = ()
    ) -> None:
        """`excluded_paths` are the real paths of subdirectories to omit."""
        super().__init__(connection, policy)
        self.name = name
        self.repo = repo
        self.root = _resolve_root(connection.folders[name], repo)
        self.path_prefix = super().qualify_path(f"folder:{name}/")
        self.profile_paths = {}
        self._excluded_paths = [path for path in excluded_paths if files.is_real_path_within(path, self.root)]
        subdirectory = os.path.join("folders", text.hash_crc32(f"{name}\0{connection.folders[name]}"))
        base_dirs = (connection.vault_cache, connection.vault_state)
        self._storage_dirs = [os.path.join(base_dir, subdirectory) for base_dir in base_dirs]
        view_hash = text.hash_crc32("\0".join([self.root, *self._excluded_paths]))
        cache_dir, self._state_dir = (os.path.join(storage_dir, view_hash) for storage_dir in self._storage_dirs)
        self.cache = Cache(cache_dir)

    def get_path(self, relative_path: str) -> str:
        return super().get_path(relative_path.removeprefix(self.path_prefix))

    def get_state_path(self, *parts: str) -> str:
        return os.path.join(self._state_dir, *parts)

    def qualify_path(self, path: str) -> str:
        return path

    def list_files(self, *directories: str) -> listing.Listing:
        """List the notes. The listing is empty if `directories` is given: those exist only in a vault."""
        if directories:
            return listing.Listing(self.root, ())
        return self.list_collection(listing.NOTE_SUFFIXES)

    def list_guarded_files(self) -> dict[str, FileMetadata]:
        return self.list_collection(listing.TEXT_SUFFIXES, disabled_reasons=external_listing.GUARDED_REASONS).files

    def list_collection(
        self, suffixes: tuple[str, ...], *, disabled_reasons: Container[str] = (), report_skipped: bool = False
    ) -> external_listing.CollectionListing:
        """List the files that end with one of `suffixes`. The keys of the result's `files` start with `path_prefix`."""
        vault_root = os.path.realpath(os.path.dirname(self.connection.vault))
        file_listing = external_listing.CollectionListing(
            self.root,
            suffixes,
            omitted_directories=[vault_root, *self._excluded_paths],
            disabled_reasons=disabled_reasons,
            report_skipped=report_skipped,
        )
        file_listing.files = {self.path_prefix + path: metadata for path, metadata in file_listing.files.items()}
        return file_listing

    def verify_available(self) -> Vault:
        try:
            os.scandir(self.root).close()
        except OSError as error:
            state = "cannot be read" if isinstance(error, PermissionError) else "is missing"
            fix = "restore it, or see `vaultline folder list` and remove it"
            raise VaultUnavailableError(f"the folder {self.name} {state}", fix) from None
        return self

    def _list_checkouts(self) -> list[str]:
        if self.repo is None:
            return []
        return sorted({os.path.realpath(root) for root in (self.repo.root, self.repo.main_root)})

    @property
    def is_private(self) -> bool:
        is_inside = any(files.is_real_path_within(self.root, checkout) for checkout in self._list_checkouts())
        return not is_inside or self.name in self.connection.ignored_folders

    def get_private_view(self) -> Vault | None:
        """Return a view without the checkout, whose files are the project's own text, or None if not private."""
        if not self.is_private:
            return None
        return ExternalDirectory(self.connection, self.policy, self.name, self.repo, self._list_checkouts())

    def delete_local_data(self) -> None:
        """Delete the index and all other cache and state that this device keeps for the directory."""
        for storage_dir in self._storage_dirs:
            files.remove_tree(storage_dir)


def list_registered(connections: Sequence[Connection], policy: Policy, repo: Repo | None) -> list[ExternalDirectory]:
    return [
        ExternalDirectory(connection, policy, name, repo) for connection in connections for name in connection.folders
    ]


def list_served(connections: Sequence[Connection], policy: Policy, repo: Repo | None) -> list[ExternalDirectory]:
    """List the directories without overlap: a personal directory takes precedence, then the one added first."""
    directories: list[ExternalDirectory] = []
    for directory in list_registered(connections[::-1], policy, repo):
        served_roots = [previous.root for previous in directories]
        if not any(files.is_real_path_within(directory.root, root) for root in served_roots):
            directories.append(ExternalDirectory(directory.connection, policy, directory.name, repo, served_roots))
    return directories
