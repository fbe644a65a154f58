"""File system helpers: atomic writes, JSON state files, locks and path comparison."""

import contextlib
import json
import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import Any

from vaultline.core import text
from vaultline.core.errors import RefusedError, VaultlineError

type Signature = tuple[int, int, int]
"""A file's size, mtime and ctime. Compare it only for equality."""

TEMP_PREFIX = ".vaultline-tmp-"
LOCK_SUFFIX = ".lock"
_CHUNK_BYTES = 1 << 20
_LOCK_TIMEOUT_SECONDS = 60
_WINDOWS_BUSY_ERRORS = (5, 32, 33)  # a sync client or a virus scanner briefly has the file open
_NAME_SURROGATE = 0x20000000  # set in the reparse tag of links and junctions, not of cloud files


def read_bytes(path: str) -> bytes | None:
    """Return the content of `path`, or None if it does not exist."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError, NotADirectoryError:
        return None


def read_text(path: str) -> str | None:
    data = read_bytes(path)
    return None if data is None else text.decode_bytes(data, path)


def list_directory(directory: str) -> list[str]:
    """Return the sorted entry names of `directory`, or an empty list if it is not a directory."""
    return sorted(os.listdir(directory)) if os.path.isdir(directory) else []


def iter_chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def hash_chunks(chunks: Iterable[bytes]) -> str:
    import hashlib

    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()


def read_state(path: str) -> dict[str, Any]:
    """Read a JSON state file. Return an empty dictionary if it is missing or corrupt."""
    return parse_json_object(read_bytes(path) or b"{}") or {}


def parse_json_object(data: bytes, errors: str = "strict") -> dict[str, Any] | None:
    """Return None unless `data` is a JSON object in UTF-8. `errors` is passed to `bytes.decode`."""
    try:
        value = json.loads(data.decode("utf-8", errors).removeprefix("\ufeff"))
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def write_state(path: str, state: dict[str, Any]) -> None:
    """Write a JSON state file with mode 0600, unless its content is unchanged."""
    data = json.dumps(state, indent=1).encode()
    if read_bytes(path) != data:
        make_private_directory(os.path.dirname(path))
        write_atomic(path, data, mode=0o600)


@contextlib.contextmanager
def update_state(path: str) -> Iterator[dict[str, Any]]:
    """Lock a JSON state file, yield its content for mutation, and write it back.

    Locking imports `filelock`, so a hook calls `read_state` first and calls this only if it has a change to make.
    """
    with acquire_lock(path + LOCK_SUFFIX):
        state = read_state(path)
        yield state
        if state or os.path.exists(path):
            write_state(path, state)


def make_private_directory(path: str) -> None:
    """Create `path` and its missing parents with mode 0700. `os.makedirs` applies the mode only to the leaf."""
    if not os.path.isdir(path):
        make_private_directory(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)


def write_atomic(
    path: str,
    content: bytes | Iterable[bytes],
    *,
    mode: int | None = None,
    expected_content: bytes | None = None,
    durable: bool = True,
) -> None:
    """Replace `path` atomically, keeping its mode by default. Refuse if it differs from a given `expected_content`."""
    directory = os.path.dirname(path)
    os.makedirs(directory, exist_ok=True)
    temp_path = os.path.join(directory, TEMP_PREFIX + os.urandom(6).hex())
    try:
        with open(temp_path, "xb") as file:
            if mode is None and os.path.exists(path):
                mode = os.stat(path).st_mode
            if mode is not None:
                os.chmod(temp_path, mode)
            file.writelines([content] if isinstance(content, bytes) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if expected_content is not None and read_bytes(path) != expected_content:
            raise RefusedError(f"{path} changed since it was read and was not overwritten", "try again")
        move_file(temp_path, path, durable=durable)
    except BaseException:
        remove_file(temp_path)
        raise


def append_bytes(path: str, data: bytes) -> None:
    """Append `data` in a single write, so that concurrent processes need no lock."""
    make_private_directory(os.path.dirname(path))
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    with open(fd, "ab", buffering=0) as stream:
        stream.write(data)


def move_file(source: str, target: str, *, durable: bool = True) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    for retry_delay in (0.02, 0.1, 0.5, None):
        try:
            os.replace(source, target)
            break
        except OSError as error:
            if retry_delay is None or getattr(error, "winerror", 0) not in _WINDOWS_BUSY_ERRORS:
                raise
            time.sleep(retry_delay)
    if durable and os.name == "posix":
        directory_fd = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            os.fsync(directory_fd)
        except OSError:  # network and cloud file systems cannot fsync a directory
            pass
        finally:
            os.close(directory_fd)


def touch_file(path: str) -> None:
    make_private_directory(os.path.dirname(path))
    with open(path, "ab"):
        os.utime(path)


def remove_file(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(path: str) -> None:
    """Delete the directory `path` recursively, including read-only files."""
    import shutil

    if os.name == "nt":
        for directory, _, names in os.walk(path):
            for name in names:
                os.chmod(os.path.join(directory, name), 0o600)
    if os.path.isdir(path):
        shutil.rmtree(path)


def get_stat_signature(stat_result: os.stat_result) -> Signature:
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


def read_signature(path: str) -> Signature | None:
    try:
        return get_stat_signature(os.stat(path))
    except OSError:
        return None


def is_link(stat_result: os.stat_result) -> bool:
    """Return whether an `lstat` result is a symbolic link or a junction."""
    return stat.S_ISLNK(stat_result.st_mode) or bool(getattr(stat_result, "st_reparse_tag", 0) & _NAME_SURROGATE)


def is_evicted(path: str) -> bool:
    """Return whether iCloud has replaced `path`, or a directory above it, with a `.NAME.icloud` placeholder."""
    while not os.path.lexists(path):
        path, name = os.path.split(path)
        if not name:
            break
        if os.path.lexists(os.path.join(path, f".{name}.icloud")):
            return True
    return False


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or is inside it, after resolving links and equivalent spellings."""
    return is_real_path_within(os.path.realpath(path), os.path.realpath(directory))


def is_real_path_within(path: str, directory: str) -> bool:
    """Like `is_within`, for real paths. It accesses the disk only to compare two spellings of one name."""
    return _find_ancestor(path, directory) is not None


def is_same_path(path: str, other: str) -> bool:
    """Return whether `path` and `other` are the same file, after resolving links and equivalent spellings."""
    return _is_same_entry(os.path.realpath(path), os.path.realpath(other))


def resolve_unique_paths(paths: Iterable[str]) -> list[str]:
    """Return the real paths of `paths`, with only the first spelling of each file."""
    unique_paths: list[str] = []
    for path in map(os.path.realpath, paths):
        if not any(_is_same_entry(path, other) for other in unique_paths):
            unique_paths.append(path)
    return unique_paths


def fold_name(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case or Unicode normalization form."""
    if name.isascii():
        return name.lower()
    import unicodedata

    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def _is_same_entry(path: str, other: str) -> bool:
    """Compare two absolute paths. Only the file system knows whether two spellings are equivalent.

    The names are compared first, since some network drives give every file the same inode number.
    """
    if path == other:
        return True
    if fold_name(path) != fold_name(other):
        return False
    try:
        return os.path.samefile(path, other)
    except OSError, ValueError:  # a file that does not exist yet has only its directory to compare
        (parent, name), (other_parent, other_name) = os.path.split(path), os.path.split(other)
        return name == other_name != "" and _is_same_entry(parent, other_parent)


def _find_ancestor(path: str, directory: str) -> str | None:
    """Return `directory` as `path` spells it, or None if it is neither `path` nor an ancestor of `path`."""
    while not _is_same_entry(path, directory):
        parent = os.path.dirname(path)
        if parent == path:
            return None
        path = parent
    return path


def get_relative_path(path: str, directory: str) -> str:
    """Return `path` relative to `directory`, with forward slashes. `path` may use another spelling of `directory`."""
    result = os.path.relpath(path, directory)
    if result.startswith(os.pardir):
        result = os.path.relpath(path, _find_ancestor(os.path.abspath(path), os.path.abspath(directory)) or directory)
    return result.replace(os.sep, "/")


def acquire_lock(path: str, wait_forever: bool = False) -> contextlib.AbstractContextManager[object]:
    """Acquire an inter-process lock. Raise VaultlineError after `_LOCK_TIMEOUT_SECONDS`, unless `wait_forever`."""
    import filelock

    make_private_directory(os.path.dirname(path))
    timeout = -1 if wait_forever else _LOCK_TIMEOUT_SECONDS
    try:
        return filelock.FileLock(path).acquire(timeout=timeout, poll_interval=0.005)
    except filelock.Timeout:
        raise VaultlineError(f"another vaultline process holds the lock {path}", "wait for it to exit") from None
