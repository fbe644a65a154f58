"""A directory handle whose operations stay inside the directory, even if it is concurrently replaced by a link.

On POSIX it holds a file descriptor. Windows has none for directories, so each operation rechecks the path.
"""

import errno
import os
import stat
from typing import BinaryIO

from vaultline.core import files

_SUPPORTS_DIR_FD = os.unlink in os.supports_dir_fd
_READ_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class DirectoryHandle:
    def __init__(self, path: str, parent: DirectoryHandle | None = None) -> None:
        """Open `path`, relative to `parent` if given. Raise `OSError` if it is a link."""
        self.path: str = os.path.join(parent.path, path) if parent else path
        self._fd: int | None = None
        if _SUPPORTS_DIR_FD:
            self._fd = os.open(path, _READ_FLAGS | getattr(os, "O_DIRECTORY", 0), dir_fd=parent._fd if parent else None)
        self.stat_result = os.lstat(self.path) if self._fd is None else os.fstat(self._fd)
        if files.is_link(self.stat_result) or not stat.S_ISDIR(self.stat_result.st_mode):
            raise NotADirectoryError(errno.ENOTDIR, "Is a link or not a directory", self.path)

    def __enter__(self) -> DirectoryHandle:
        return self

    def __exit__(self, *_: object) -> None:
        if self._fd is not None:
            os.close(self._fd)

    def _resolve_name(self, name: str) -> str:
        if self._fd is not None:
            return name
        if not os.path.samestat(os.lstat(self.path), self.stat_result):
            raise NotADirectoryError(errno.ENOTDIR, "Directory was replaced after it was opened", self.path)
        return os.path.join(self.path, name)

    def get_mount_id(self) -> tuple[int, bytes]:
        """Return a value that differs between mounts. Only Linux's mount id reveals a bind mount of the same device."""
        try:
            fd_info = files.read_bytes(f"/proc/self/fdinfo/{self._fd}") or b""
        except OSError:
            fd_info = b""
        mount_ids = (line for line in fd_info.splitlines() if line.startswith(b"mnt_id:"))
        return self.stat_result.st_dev, next(mount_ids, b"")

    def list_names(self) -> list[str]:
        return os.listdir(self._resolve_name("") if self._fd is None else self._fd)

    def stat(self, name: str) -> os.stat_result:
        return os.stat(self._resolve_name(name), dir_fd=self._fd, follow_symlinks=False)

    def open(self, name: str) -> BinaryIO:
        return open(os.open(self._resolve_name(name), _READ_FLAGS, dir_fd=self._fd), "rb", buffering=0)

    def unlink(self, name: str) -> None:
        try:
            os.unlink(self._resolve_name(name), dir_fd=self._fd)
        except PermissionError:  # the file (Windows) or its directory (POSIX) is read-only
            if self._fd is not None:
                os.chmod(self._fd, self.stat_result.st_mode | stat.S_IRWXU)
            elif stat.S_ISREG(self.stat(name).st_mode):
                os.chmod(self._resolve_name(name), stat.S_IWRITE)
            os.unlink(self._resolve_name(name), dir_fd=self._fd)

    def remove_if_empty(self, name: str) -> None:
        try:
            if not files.is_link(self.stat(name)):
                os.rmdir(self._resolve_name(name), dir_fd=self._fd)
        except OSError:
            pass


def open_directory(root: str, relative_path: str) -> DirectoryHandle:
    """Open `relative_path` below `root` without following links."""
    directory = DirectoryHandle(root)
    for name in relative_path.split("/"):
        with directory as parent:
            directory = DirectoryHandle(name, parent)
    return directory
