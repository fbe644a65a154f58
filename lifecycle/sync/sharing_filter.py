"""Decide which paths may be pushed to a destination that other people have joined, and keep the rest out of commits.

A vault may be pushed if another person has joined that same vault, or if the user chose that destination for it.
Captured history needs its own opt-in. Deletions are never held.
"""

import os
from collections.abc import Iterable, Sequence

from vaultline.core import git, repository
from vaultline.core.errors import RefusedError
from vaultline.core.vault_connection import Connection
from vaultline.lifecycle.store import layout, local_history, root_members
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.sync import remotes
from vaultline.lifecycle.sync.repository import VaultRepository

_VAULT_DIRECTORIES = (*layout.WORKING_SET, layout.DOCUMENTS, layout.HISTORY, layout.ARCHIVE)


def get_destination(connection: Connection) -> str:
    """Return the address of the vault root's git remote or, if it has none, the root's path."""
    try:
        address = remotes.get_address(remotes.get_configured_remote(VaultRepository(connection)))
    except RefusedError:  # not a repository, or one that sync refuses
        address = ""
    return address or os.path.dirname(connection.vault)


class Audience:
    """The other people who can read the root of `vaults`. `remote_tip` is `remote`'s commit, if it was just fetched."""

    def __init__(self, vaults: Sequence[Vault], remote: remotes.Remote | None = None, remote_tip: str = "") -> None:
        main_vault, *_ = vaults
        root = os.path.dirname(main_vault.root)
        limits = main_vault.policy.limits
        repo = repository.open_repo(root)
        remote_members = root_members.list_authors(root, f"--remotes={remote.name}") if remote else []
        if repo and remote_tip:
            remote_members += root_members.list_committed_devices(repo, remote_tip, limits)
        users = [root_members.get_user(vault.connection) for vault in vaults]
        other_members = root_members.filter_other_members(
            root, users, remote_members + root_members.list_members(root, limits)
        )
        remote_others = [member for member in other_members if member in remote_members]
        self.names = root_members.get_names(other_members)
        self.is_remote_shared = bool(remote_others)
        # An unattributed device may be the user's own, so it is no evidence that its vault is shared.
        joined_members = remote_others or other_members
        self._joined_vaults = {member.vault_name for member in joined_members if member.name or member.email}
        self._joined_vaults.discard(layout.PERSONAL)  # only its owner can share it
        self._destination = get_destination(main_vault.connection) if other_members else ""
        # A queued background sync must see an opt-in that was revoked while it waited.
        self._connections = {os.path.basename(vault.root): vault.connection.reload_file() for vault in vaults}

    def is_vault_held(self, vault_name: str) -> bool:
        """Another project's vault is held until that project syncs, because its connection is not loaded here."""
        if not self.names or vault_name in self._joined_vaults:
            return False
        connection = self._connections.get(vault_name)
        return not connection or connection.get_shared_destination() != self._destination

    def is_history_held(self, path: str) -> bool:
        """Return whether `path`, relative to the root, is captured history that its owner has not opted in."""
        match path.split("/"):
            case [vault_name, layout.HISTORY, _, _, *_] if self.names:
                connection = self._connections.get(vault_name)
                return not (connection and connection.shares_history)
        return False

    def filter_held_paths(self, paths: Iterable[str]) -> set[str]:
        """Return the held `paths`. A path outside every vault, which only the user can have committed, is not held."""
        components = {path: path.split("/") for path in paths}
        vault_names = {top for top, *rest in components.values() if rest and rest[0] in _VAULT_DIRECTORIES}
        vault_names.update(self._connections)
        return {
            path
            for path, (top_directory, *_) in components.items()
            if top_directory in vault_names and (self.is_vault_held(top_directory) or self.is_history_held(path))
        }


def count_held_history(vault: Vault, audience: Audience, changed_paths: Iterable[str]) -> int:
    """Count the history files of `vault` in its local root, and those among `changed_paths` that are not committed."""
    prefix = f"{os.path.basename(vault.root)}/"
    uncommitted_count = sum(path.startswith(prefix) and audience.is_history_held(path) for path in changed_paths)
    return uncommitted_count + len(local_history.list_files(vault))


def uncommit_held_paths(vault_repo: VaultRepository, audience: Audience, remote_tip: str) -> set[str]:
    """If unpushed commits add or modify held paths, squash them into one commit that does not. Return those paths.

    The work tree is not touched, so the held changes become uncommitted ones. Pushed commits are never rewritten.
    """
    head = vault_repo.get_head()
    if not (head and audience.is_remote_shared):
        return set()
    options = ("--format=", "--name-only", "-z", "--root", "-c", "--no-renames", "--diff-filter=d")
    output = vault_repo.run_git("log", *options, head, "--not", *filter(None, [remote_tip]), "--")
    held_paths = audience.filter_held_paths(filter(None, git.split_fields(output)))
    if not held_paths:
        return set()
    base = git.try_command(vault_repo.root, "merge-base", head, remote_tip) if remote_tip else ""
    base_tree, head_tree = vault_repo.read_tree(base), vault_repo.read_tree(head)
    reverted = {path: base_tree[path] for path in held_paths & head_tree.keys() & base_tree.keys()}
    removed = {path: head_tree[path] for path in (held_paths & head_tree.keys()) - base_tree.keys()}
    tree = {path: entry for path, entry in head_tree.items() if path not in removed} | reverted
    commit = base if base and tree == base_tree else vault_repo.commit_tree(tree, [base], "Update memory")
    vault_repo.update_index(reverted, removed)  # before HEAD moves, so that the next sync retries after a kill
    vault_repo.run_git_write("update-ref", "-m", "vaultline: uncommit held paths", "HEAD", commit, head)
    return held_paths
