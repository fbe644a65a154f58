"""List a vault's files and their metadata without opening them."""

import os
import stat
import time
from collections.abc import Iterable, Mapping

from vaultline.core import files
from vaultline.lifecycle.store import status_codes
from vaultline.lifecycle.store.status_codes import Problem

type FileVersion = tuple[int, int, int, str]
"""A value that changes with a file's content, as plain data for a cache."""

MARKDOWN_SUFFIXES = (".md", ".markdown", ".MD", ".Md")
CURSOR_RULE_SUFFIX = ".mdc"
NOTE_SUFFIXES = (*MARKDOWN_SUFFIXES, CURSOR_RULE_SUFFIX)
TEXT_SUFFIXES = (*NOTE_SUFFIXES, ".txt", ".TXT")
ANY_SUFFIX = ("",)
IGNORED_PREFIXES = (".", "~$", "~syncthing~")  # temporary and state files of editors and sync clients
_DATALESS_ON_MACOS = 0x40000000
_OFFLINE_ON_WINDOWS = 0x400000 | 0x1000
_HAS_FILE_FLAGS = hasattr(os.stat_result, "st_flags") or hasattr(os.stat_result, "st_file_attributes")
_NS_PER_SECOND = 1_000_000_000
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2 * _NS_PER_SECOND  # for file systems with whole-second timestamps


class FileMetadata:
    """The result of `stat` for a file. Times are in nanoseconds."""

    __slots__ = ("ctime_ns", "mtime_ns", "problem", "racy_at_ns", "size")

    def __init__(self, size: int = 0, mtime_ns: int = 0, ctime_ns: int = 0, problem: Problem | None = None) -> None:
        self.size = size
        self.mtime_ns = mtime_ns
        self.ctime_ns = ctime_ns
        self.problem = problem
        self.racy_at_ns = 0
        """The time of listing, if the mtime was so recent that another edit could leave it unchanged; otherwise 0."""

    @property
    def modified(self) -> float:
        """The mtime in seconds."""
        return self.mtime_ns / _NS_PER_SECOND

    @property
    def signature(self) -> files.Signature:
        return self.size, self.mtime_ns, self.ctime_ns

    @property
    def version(self) -> FileVersion:
        racy_tag = str(self.racy_at_ns) if self.racy_at_ns else ""
        return self.size, self.mtime_ns, self.ctime_ns, self.problem or racy_tag


def convert_stat(file_stat: os.stat_result, now_ns: int) -> FileMetadata:
    metadata = FileMetadata(file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns)
    if not stat.S_ISREG(file_stat.st_mode):
        metadata.problem = status_codes.LINKED if files.is_link(file_stat) else status_codes.SPECIAL
    elif _HAS_FILE_FLAGS and _is_online_only(file_stat):
        metadata.problem = status_codes.ONLINE_ONLY
    elif now_ns - metadata.mtime_ns < _COARSE_TICK_NS and _is_racy(metadata.mtime_ns, now_ns):
        metadata.racy_at_ns = now_ns
    return metadata


def _is_racy(mtime_ns: int, now_ns: int) -> bool:
    """Return whether a change at `now_ns` could leave `mtime_ns` as it is."""
    return -_TICK_NS < now_ns - mtime_ns < (_TICK_NS if mtime_ns % _NS_PER_SECOND else _COARSE_TICK_NS)


def _is_online_only(file_stat: os.stat_result) -> bool:
    flags = getattr(file_stat, "st_flags", 0)
    attributes = getattr(file_stat, "st_file_attributes", 0)
    return bool(flags & _DATALESS_ON_MACOS or attributes & _OFFLINE_ON_WINDOWS)


def get_versions(metadata_by_path: Mapping[str, FileMetadata]) -> dict[str, FileVersion]:
    return {path: metadata.version for path, metadata in metadata_by_path.items()}


def list_names(directory: str) -> list[str]:
    """The sorted entries of `directory`, without hidden ones. It is empty if `directory` is missing or not listable."""
    try:
        return sorted(name for name in os.listdir(directory) if not name.startswith("."))
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return []


def wait_for_mtime_tick() -> None:
    """Sleep for one mtime tick, so that the next edit of a file that was just written changes its mtime."""
    time.sleep(_TICK_NS / _NS_PER_SECOND)


def read_metadata(path: str) -> FileMetadata | None:
    try:
        return convert_stat(os.lstat(path), time.time_ns())
    except FileNotFoundError, NotADirectoryError:
        return None


class Listing:
    """The files below `directories` in `root`, and the signatures of the directories that were scanned."""

    def __init__(
        self,
        root: str,
        directories: Iterable[str],
        suffixes: tuple[str, ...] = MARKDOWN_SUFFIXES,
        max_files: int = 0,
        excluded: tuple[str, ...] = (),
    ) -> None:
        self.files: dict[str, FileMetadata] = {}
        self.directories: dict[str, files.Signature | None] = {}
        self._suffixes = suffixes
        self._max_files = max_files
        self._now_ns = time.time_ns()
        pending = list(directories)
        while pending and not self._is_full():
            directory = pending.pop()
            if directory in excluded:
                continue
            path = os.path.join(root, directory)
            self.directories[directory] = files.read_signature(path)
            try:
                with os.scandir(path) as entries:
                    pending += self._add_entries(directory + "/" if directory else "", entries)
            except FileNotFoundError, NotADirectoryError:
                pass
            except PermissionError:
                self.files[directory] = FileMetadata(problem=status_codes.UNLISTABLE)
        self.is_complete = not self._is_full()

    def has_racy_directory(self) -> bool:
        """Return whether a file could be added after the listing without changing any signature in `directories`."""
        return any(_is_racy(mtime_ns, self._now_ns) for _, mtime_ns, _ in filter(None, self.directories.values()))

    def _is_full(self) -> bool:
        return 0 < self._max_files <= len(self.files)

    def _add_entries(self, prefix: str, entries: Iterable[os.DirEntry[str]]) -> list[str]:
        """Add the files among one directory's `entries`, and return its subdirectories."""
        subdirectories = []
        for entry in entries:
            name = entry.name
            if name.startswith(IGNORED_PREFIXES):
                self._add_placeholder(prefix, name)
                continue
            try:
                if entry.is_dir():
                    if files.is_link(entry.stat(follow_symlinks=False)):
                        self.files[prefix + name] = FileMetadata(problem=status_codes.LINKED)
                    else:
                        subdirectories.append(prefix + name)
                elif name.endswith(self._suffixes):
                    self.files[prefix + name] = convert_stat(entry.stat(follow_symlinks=False), self._now_ns)
            except FileNotFoundError:
                continue
            if self._max_files and self._is_full():
                break
        return subdirectories

    def _add_placeholder(self, prefix: str, name: str) -> None:
        """Add the online-only file that an iCloud placeholder, `.NAME.icloud`, stands for."""
        if name.startswith(".") and name.endswith(".icloud"):
            original = name.removeprefix(".").removesuffix(".icloud")
            if original.endswith(self._suffixes):
                self.files.setdefault(prefix + original, FileMetadata(problem=status_codes.ONLINE_ONLY))
