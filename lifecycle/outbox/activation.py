"""Locate and activate the outbox, and verify that Vaultline owns it.

Ownership is proved by a sentinel file with an HMAC of the directory's name and inode, keyed by the connection's secret.
A clone cannot contain a valid one, and it works in a sandbox that can write only to the workspace.
"""

import os

from vaultline.core import files, repository, text
from vaultline.core.errors import NotConnectedError, RefusedError
from vaultline.core.repository import Repo
from vaultline.lifecycle.outbox import directory_handle
from vaultline.lifecycle.workspace import ProjectContext
from vaultline.policies import OVERLAY_NAME, loader

SENTINEL_FILE = ".vaultline-outbox"
CONTROL_FILES = (SENTINEL_FILE, ".gitignore")
RESERVED_PREFIX = "vaultline-"
_MAX_SENTINEL_BYTES = 1024
_HMAC_HEX_CHARS = 32
_CANDIDATE_NAMES = (f"{RESERVED_PREFIX}output", *(f"{RESERVED_PREFIX}output-{number}" for number in range(2, 100)))


def find_unused_name(repo: Repo) -> str:
    """Return the first candidate outbox name that neither exists in `repo` nor is tracked."""
    from vaultline.core import git

    existing_names = {name.lower() for name in os.listdir(repo.root)}
    is_repository = repository.open_repo(repo.root)
    return next(
        name
        for name in _CANDIDATE_NAMES
        if name not in existing_names and not (is_repository and git.list_tracked(repo, name))
    )


class Outbox:
    def __init__(self, project_context: ProjectContext, *, on_any_branch: bool = False) -> None:
        """A sweep sets `on_any_branch`, because it uses the connection's outbox whatever the branch's policy says."""
        if not (project_context.repo and project_context.project and project_context.project.outbox):
            raise NotConnectedError("this project has no outbox", "run `vaultline setup`")
        self.project_context = project_context
        self.repo = project_context.repo
        self.name = project_context.project.outbox
        self.path = self.repo.get_path(self.name)
        self._key = project_context.project.secret.encode()
        self.expires_strays = os.path.basename(self.name).startswith(RESERVED_PREFIX)
        """False under any other name, since the project may write its own files there."""
        if not on_any_branch and project_context.policy.outbox not in (None, self.name):
            raise RefusedError(f"`outbox` in {OVERLAY_NAME} is not the active {self.name!r}", "run `vaultline setup`")

    def compute_hmac(self, *parts: object) -> str:
        import hmac

        return hmac.digest(self._key, os.fsencode("\0".join(map(str, parts))), "sha256").hex()[:_HMAC_HEX_CHARS]

    @property
    def stray_ttl_days(self) -> int:
        """The default lifetime, not the project's: a branch must not shorten the lifetime of a stray file."""
        return loader.load_policy(self.project_context.cache).lifetimes.outbox_days

    def _compute_sentinel_hmac(self, directory: directory_handle.DirectoryHandle) -> bytes:
        return self.compute_hmac("outbox", self.name, directory.stat_result.st_ino).encode()

    def _write_sentinel(self, directory: directory_handle.DirectoryHandle) -> None:
        lifetime = text.format_count(self.project_context.policy.lifetimes.outbox_days, "day")
        stray_notice = "It leaves other files alone."
        if self.expires_strays:
            stray_lifetime = text.format_count(self.stray_ttl_days, "day")
            stray_notice = f"It deletes any other file {stray_lifetime} after finding it."
        notice = f"Vaultline deletes the files that it delivers to this folder after {lifetime}.\n{stray_notice}\n"
        path = os.path.join(self.path, SENTINEL_FILE)
        content = notice.encode() + self._compute_sentinel_hmac(directory) + b"\n"
        if files.read_bytes(path) != content:
            files.write_atomic(path, content)

    def is_active(self, directory: directory_handle.DirectoryHandle) -> bool:
        """Verify the HMAC on the sentinel's last line. The lines above it are informational."""
        try:
            with directory.open(SENTINEL_FILE) as file:
                lines = file.read(_MAX_SENTINEL_BYTES).splitlines()
        except PermissionError:
            raise
        except OSError:
            return False
        return bool(lines) and lines[-1] == self._compute_sentinel_hmac(directory)

    def build_ownership_error(self) -> RefusedError:
        return RefusedError(
            f"{self.name}/ contains files and has no valid sentinel for this setup, so nothing in it is deleted",
            f"move them out of it, or set another `outbox` in {OVERLAY_NAME}, and then run `vaultline setup`",
        )

    def open_directory(self) -> directory_handle.DirectoryHandle:
        try:
            return directory_handle.open_directory(self.repo.root, self.name)
        except FileNotFoundError, PermissionError:
            raise
        except OSError:
            cause = f"{self.name} is a link or not a directory, so nothing in it is deleted"
            raise RefusedError(cause, "rename or move it") from None

    def activate_directory(self) -> None:
        """Create the directory and its sentinel. An inactive directory is claimed only if it is empty and untracked."""
        from vaultline.core import git

        parts = self.name.split("/")
        if any(os.path.islink(self.repo.get_path("/".join(parts[:count]))) for count in range(1, len(parts))):
            raise RefusedError(
                f"outbox {self.name} has a symlink in its path", f"set another `outbox` in {OVERLAY_NAME}"
            )
        if not os.path.lexists(self.path):
            if git.list_tracked(self.repo, self.name):
                raise self.build_ownership_error()
            os.makedirs(self.path, exist_ok=True)
        with self.open_directory() as directory:
            if self.is_active(directory):
                self._write_sentinel(directory)
                return
            names = {name for name in directory.list_names() if not name.startswith(files.TEMP_PREFIX)}
            if names - set(CONTROL_FILES) or git.list_tracked(self.repo, self.name):
                if self.is_active(directory):  # a concurrent delivery activated it
                    return
                raise self.build_ownership_error()
            files.write_atomic(os.path.join(self.path, ".gitignore"), b"*\n")
            self._write_sentinel(directory)

    def deactivate_directory(self) -> None:
        """Remove the sentinel, which stops sweeps. Delivered files remain, and remain ignored by git."""
        try:
            with self.open_directory() as directory:
                if not self.is_active(directory):
                    return
                directory.unlink(SENTINEL_FILE)
                if directory.list_names() == [".gitignore"]:
                    directory.unlink(".gitignore")
            os.rmdir(self.path)
        except OSError, RefusedError:
            pass
