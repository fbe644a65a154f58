"""Check out a commit in steps that are safe to interrupt.

Git's checkout deletes a file and rewrites it in place, so a kill or a full disk leaves what looks like a user's edit.
Here each file is written to a staging directory and then renamed. `_PENDING_REF` points to the target until HEAD
reaches it, and the next sync finishes that checkout before it commits anything.
"""

import contextlib
import os
import re
from collections.abc import Iterable

from vaultline.core import files, git
from vaultline.guards.context import SUBMODULE_MODE
from vaultline.lifecycle.store import conflict_copies
from vaultline.lifecycle.sync.repository import VaultRepository, list_parent_directories

_PENDING_REF = "refs/vaultline/checkout"
_STAGING_DIRECTORY = files.TEMP_PREFIX + "checkout"


def resume_checkout(vault_repo: VaultRepository) -> list[str]:
    """Finish an interrupted checkout, and return the paths of the conflict copies that it creates."""
    files.remove_tree(vault_repo.repo.get_path(_STAGING_DIRECTORY))
    target = git.resolve_revision(vault_repo.root, _PENDING_REF)
    if not target:
        return []
    head = vault_repo.get_head()
    if head and not git.is_ancestor(vault_repo.root, head, target):  # the user has since committed manually
        vault_repo.run_git_write("update-ref", "-d", _PENDING_REF)
        return []
    return checkout_commit(vault_repo, target)


def checkout_commit(vault_repo: VaultRepository, target: str) -> list[str]:
    """Fast-forward HEAD and the work tree to `target`. Return the conflict copies made of uncommitted files."""
    head = vault_repo.get_head()
    old_tree = vault_repo.read_tree(head)
    new_tree = vault_repo.read_tree(target)
    removed = {path: entry for path, entry in old_tree.items() if path not in new_tree}
    changed = {path: entry for path, entry in new_tree.items() if old_tree.get(path) != entry}
    uncreatable = vault_repo.find_uncreatable(new_tree)
    skipped_paths = vault_repo.list_skipped() if removed else set()
    to_create = [path for path in changed if path not in uncreatable]
    to_delete = [path for path in removed if path not in skipped_paths]
    try:
        vault_repo.export_files(target, to_create, _STAGING_DIRECTORY)
        vault_repo.run_git_write("update-ref", _PENDING_REF, target)
        work_tree = _WorkTree(vault_repo, [*to_delete, *to_create])
        for path in to_delete:
            if work_tree.has_content(path, removed[path].oid):
                work_tree.delete_file(path)
        # Install conflict copies first, so that the local version is always on disk.
        for path in sorted(to_create, key=lambda path: not conflict_copies.get_original_path(path)):
            if changed[path].mode != SUBMODULE_MODE:
                work_tree.install_file(path, [tree[path].oid for tree in (old_tree, new_tree) if path in tree], target)
    finally:
        files.remove_tree(vault_repo.repo.get_path(_STAGING_DIRECTORY))
    vault_repo.update_index(changed, removed, uncreatable & changed.keys())
    vault_repo.run_git_write("update-ref", "HEAD", target, head)
    vault_repo.run_git_write("update-ref", "-d", _PENDING_REF)
    return work_tree.conflict_paths


def update_skipped_paths(vault_repo: VaultRepository) -> list[str]:
    """Return HEAD's uncreatable paths, and set their skip-worktree bit so that none counts as deleted or edited.

    A skipped path that has become creatable, as when a colliding name was deleted, is checked out.
    """
    head = vault_repo.get_head()
    tree = vault_repo.read_tree(head)
    uncreatable = vault_repo.find_uncreatable(tree)
    skipped_paths = vault_repo.list_skipped() & tree.keys()
    to_create = skipped_paths - uncreatable
    if to_create and git.try_command(vault_repo.root, "config", "--type=bool", "core.sparseCheckout") == "true":
        to_create = set()  # the user chose to skip them
    if to_create:
        try:
            vault_repo.export_files(head, to_create, _STAGING_DIRECTORY)
            missing_paths = [path for path in to_create if not os.path.lexists(vault_repo.repo.get_path(path))]
            work_tree = _WorkTree(vault_repo, missing_paths)
            for path in missing_paths:
                work_tree.install_file(path, [], head)
        finally:
            files.remove_tree(vault_repo.repo.get_path(_STAGING_DIRECTORY))
    to_skip = uncreatable - skipped_paths
    if to_create or to_skip:
        vault_repo.update_index({path: tree[path] for path in to_create | to_skip}, {}, to_skip)
    return sorted(uncreatable)


def is_truncated(vault_repo: VaultRepository, path: str, commit: str) -> bool:
    """Return whether the file at `path` is a proper prefix of its content in `commit`."""
    file_path = vault_repo.repo.get_path(path)
    if os.path.islink(file_path) or not os.path.isfile(file_path):
        return False
    with git.ObjectReader(vault_repo.repo) as objects:
        for _, body in objects.iter_objects([git.resolve_revision(vault_repo.root, f"{commit}:{path}")]):
            if body and body.kind == "blob" and os.path.getsize(file_path) < body.size:
                return all(body.read(len(chunk)) == chunk for chunk in files.iter_chunks(file_path))
    return False


class _WorkTree:
    def __init__(self, vault_repo: VaultRepository, paths: Iterable[str]) -> None:
        self._vault_repo = vault_repo
        self._resolve_path = vault_repo.repo.get_path
        self.conflict_paths: list[str] = []
        signatures = {path: self._get_signature(path) for path in paths}
        self._signatures = {path: signature for path, signature in signatures.items() if signature}
        self._object_ids = vault_repo.hash_files(self._signatures) if self._signatures else {}

    def _find_blocking_parent(self, path: str) -> str:
        """Return the first ancestor of `path` that is a file or a link, or ""."""
        parents = list_parent_directories(path)
        return next((parent for parent in parents if _is_file_or_link(self._resolve_path(parent))), "")

    def _get_signature(self, path: str) -> files.Signature | None:
        if self._find_blocking_parent(path) or not _is_file_or_link(self._resolve_path(path)):
            return None
        return files.get_stat_signature(os.lstat(self._resolve_path(path)))

    def has_content(self, path: str, *oids: str) -> bool:
        is_hash_match = not self._object_ids.get(path, set()).isdisjoint(oids)
        return is_hash_match and self._get_signature(path) == self._signatures[path]

    def delete_file(self, path: str) -> None:
        files.remove_file(self._resolve_path(path))

    def install_file(self, path: str, expected_oids: list[str], target: str) -> None:
        staged_path = self._resolve_path(f"{_STAGING_DIRECTORY}/{path}")
        file_path = self._resolve_path(path)
        if blocker := self._find_blocking_parent(path):
            self._move_to_conflict_copy(blocker)
        if not os.path.islink(staged_path):
            with open(staged_path, "rb+") as content:
                os.fsync(content.fileno())
        if _is_file_or_link(file_path):
            if not (self.has_content(path, *expected_oids) or is_truncated(self._vault_repo, path, target)):
                self._move_to_conflict_copy(path)
        elif os.path.isdir(file_path):
            _remove_empty_directories(file_path)
            if os.path.isdir(file_path):  # it contains uncommitted files, and a directory wins over a file
                path = conflict_copies.generate_copy_path(path)
                self.conflict_paths.append(path)
        files.move_file(staged_path, self._resolve_path(path))

    def _move_to_conflict_copy(self, path: str) -> None:
        root, copy_path = self._vault_repo.root, conflict_copies.generate_copy_path(path)
        if git.filter_ignored(root, [path]) and not git.try_command(root, "ls-files", f":(literal){path}"):
            self._add_exclude_rule(copy_path)  # an ignored file must stay ignored under its new name
        files.move_file(self._resolve_path(path), self._resolve_path(copy_path))
        self.conflict_paths.append(copy_path)

    def _add_exclude_rule(self, path: str) -> None:
        exclude_path = self._vault_repo.repo.get_exclude_path()
        rule = "/" + re.sub(r"[\\*?\[ \n]", "?", path)
        files.write_atomic(exclude_path, (files.read_bytes(exclude_path) or b"") + git.join_fields(["", rule], "\n"))


def _is_file_or_link(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def _remove_empty_directories(root: str) -> None:
    for directory, _, _ in os.walk(root, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(directory)
