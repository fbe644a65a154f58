"""Walk an outbox once: delete expired files, and assign an expiry time to new stray files."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from vaultline.core import clock, files, parallel
from vaultline.lifecycle.outbox import activation, delivered_files
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.outbox.directory_handle import DirectoryHandle

_MAX_DEPTH = 100
_BATCH_SIZE = 500


class StrayFile(NamedTuple):
    """The identity and expiry time of a file that matches no manifest entry."""

    size: int
    mtime_ns: int
    inode: int
    expires_at: float

    def is_same_file(self, other: StrayFile) -> bool:
        return (self.size, self.mtime_ns, self.inode) == (other.size, other.mtime_ns, other.inode)


class OutboxWalk:
    """`known_strays` holds the expiry times that earlier walks assigned."""

    def __init__(
        self, outbox: Outbox, known_strays: dict[str, StrayFile], deadline: clock.Deadline, dry_run: bool
    ) -> None:
        self._outbox = outbox
        self._known_strays = known_strays
        self._deadline = deadline
        self._dry_run = dry_run
        self._now = clock.now()
        self._stray_ttl_seconds = outbox.stray_ttl_days * clock.DAY_SECONDS
        self.strays: dict[str, StrayFile] = {}
        self.deleted_paths: list[str] = []
        self.skipped: dict[str, str] = {}
        self.foreign_paths: list[str] = []
        """The paths that Vaultline must not delete, in an outbox that the project may also write to."""
        self.directories: list[str] = []
        self.next_expiry = float("inf")
        self.is_complete = True

    @functools.cached_property
    def _tracked_paths(self) -> set[str]:
        from vaultline.core import git  # needed only when a file has expired

        name = self._outbox.name
        return {files.fold_name(path[len(name) + 1 :]) for path in git.list_tracked(self._outbox.repo, name)}

    def visit_directory(self, directory: DirectoryHandle, prefix: str = "") -> None:
        names = directory.list_names()
        if any(name.lower() == ".git" for name in names) or {"HEAD", "objects", "refs"} <= set(names):
            self.skipped[prefix] = "is a repository"
            return
        self.directories.append(prefix)
        package = delivered_files.Package(self._outbox, directory) if prefix.count("/") == 1 else None
        has_manifest = bool(package) and delivered_files.MANIFEST_FILE in names
        if not prefix:
            names = [name for name in names if name not in activation.CONTROL_FILES]
        if has_manifest:
            names.remove(delivered_files.MANIFEST_FILE)
        self._sweep_entries(directory, names, prefix, package)
        # Delete the manifest last, and keep it if any of its files must be retried.
        if has_manifest and self.is_complete and not any(path.startswith(prefix) for path in self.skipped):
            self._sweep_entries(directory, [delivered_files.MANIFEST_FILE], prefix, package)

    @contextlib.contextmanager
    def _skip_on_error(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:  # a concurrent sweep deleted it
            pass
        except OSError as error:
            self.skipped[path] = f"is tried again next time ({error.strerror})"

    def _sweep_entries(
        self, directory: DirectoryHandle, names: list[str], prefix: str, package: delivered_files.Package | None
    ) -> None:
        for start in range(0, len(names), _BATCH_SIZE):
            expired_files = []
            for name in names[start : start + _BATCH_SIZE]:
                if self._deadline.is_expired:
                    self.is_complete = False
                    break
                path = prefix + name
                with self._skip_on_error(path):
                    file_stat = directory.stat(name)
                    if stat.S_ISDIR(file_stat.st_mode) and not files.is_link(file_stat):
                        self._visit_subdirectory(directory, name, path)
                    elif self._is_expired(name, path, file_stat, package):
                        expired_files.append((name, file_stat))
            # Deletion is I/O-bound, so it runs in threads.
            parallel.run_in_threads(lambda item: self._delete_file(directory, prefix, *item), expired_files)

    def _is_expired(
        self, name: str, path: str, file_stat: os.stat_result, package: delivered_files.Package | None
    ) -> bool:
        if package and (
            name == delivered_files.MANIFEST_FILE
            or package.has_unmodified_file(name, file_stat, trust_times=package.expires_at > self._now)
        ):
            expires_at = package.expires_at
        elif self._may_be_stray(path):
            expires_at = self._record_stray(path, file_stat)
        else:
            self.foreign_paths.append(path)
            return False
        if expires_at > self._now:
            self.next_expiry = min(self.next_expiry, expires_at)
        elif files.fold_name(path) in self._tracked_paths:
            self.skipped[path] = "is tracked by git"
        return expires_at <= self._now and path not in self.skipped

    def _delete_file(self, directory: DirectoryHandle, prefix: str, name: str, file_stat: os.stat_result) -> None:
        path = prefix + name
        with self._skip_on_error(path):
            current_stat = directory.stat(name)
            if (current_stat.st_size, current_stat.st_mtime_ns) != (file_stat.st_size, file_stat.st_mtime_ns):
                return  # modified since the expiry check
            if not self._dry_run:
                directory.unlink(name)
            self.strays.pop(path, None)
            self.deleted_paths.append(path)

    def _may_be_stray(self, path: str) -> bool:
        """The temporary files of a killed delivery expire in every outbox."""
        return self._outbox.expires_strays or path.startswith(files.TEMP_PREFIX)

    def _record_stray(self, path: str, file_stat: os.stat_result) -> float:
        # A clock that is behind must not start the lifetime before the file was written.
        expires_at = max(self._now, file_stat.st_ctime) + self._stray_ttl_seconds
        stray = StrayFile(file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ino, expires_at)
        previous = self._known_strays.get(path)
        if previous and previous.is_same_file(stray) and previous.expires_at < expires_at:
            stray = previous  # keep the earlier time; a later one can only come from a clock that was ahead
        self.strays[path] = stray
        return stray.expires_at

    def _visit_subdirectory(self, parent: DirectoryHandle, name: str, path: str) -> None:
        if not (self._may_be_stray(path) or delivered_files.NAME_PATTERN.match(path)):
            self.foreign_paths.append(path)
            return
        deleted_count = len(self.deleted_paths)
        with DirectoryHandle(name, parent) as directory:
            if directory.get_mount_id() != parent.get_mount_id():
                self.skipped[path] = "is a mount"
            elif path.count("/") >= _MAX_DEPTH:
                self.skipped[path] = "is nested too deeply"
            else:
                self.visit_directory(directory, path + "/")
        if len(self.deleted_paths) > deleted_count and not self._dry_run:
            parent.remove_if_empty(name)
