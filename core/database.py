"""Opening SQLite files, with one policy for each way in which that can fail.

- Schema version mismatch: a cache is recreated. Any other file keeps its rows and gains the missing tables.
- Locked or read-only: the file is never deleted, and `update_database` applies the changes to an in-memory copy.
- Corrupt: `recover_database` deletes and rebuilds the file. Unless it is a cache, the caller reports the loss.
"""

import binascii
import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from typing import Literal

from vaultline.core import files

type OpenMode = Literal["existing", "create", "copy", "memory"]

JOURNAL_SUFFIX = "-journal"
_CACHE_TIMEOUT_SECONDS = 1
_DURABLE_TIMEOUT_SECONDS = 30
_UNAVAILABLE_ERROR_NAMES = tuple(
    f"SQLITE_{code}" for code in ("BUSY", "LOCKED", "READONLY", "CANTOPEN", "PERM", "IOERR", "FULL")
)


class MissingDatabaseError(sqlite3.OperationalError):
    """The file does not exist, or is a cache of another version."""

    sqlite_errorname = "SQLITE_CANTOPEN"


class CorruptValueError(sqlite3.DatabaseError):
    """A stored value is invalid, although its pages are well formed."""

    sqlite_errorname = "SQLITE_CORRUPT"


class Database(sqlite3.Connection):
    """A connection in autocommit mode."""

    def __del__(self) -> None:
        """Close without a ResourceWarning, since the garbage collector may finalize a connection before its owner."""
        with contextlib.suppress(sqlite3.Error):  # `__init__` failed
            self.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, then commit, or roll back on an exception. A nested call joins the outer transaction."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self.in_transaction:
                self.execute("ROLLBACK")


def hash_version(key: bytes) -> int:
    """Return the `version` of a cache that is valid only for `key`, as a positive 32-bit integer."""
    return binascii.crc32(key) >> 1 or 1


def open_database(
    path: str,
    schema: str,
    version: int | None,
    *,
    mode: OpenMode = "create",
    is_cache: bool = True,
    timeout: float | None = None,
) -> Database:
    """Open the SQLite file at `path`. Pass `is_cache=False` if its rows cannot be rebuilt.

    `schema` is a script of `CREATE ... IF NOT EXISTS` statements. It runs unless the file has `version`, which is
    positive, or None to accept any file as it is. `mode` is one of:

    - "existing": never create the file or apply `schema`; raise MissingDatabaseError instead of recreating a cache.
    - "create": create the file, with permissions 0600, if it is missing.
    - "copy": return an in-memory copy of the file, which is empty if the file is missing.
    - "memory": return an empty in-memory database, and ignore `path`.

    `timeout` replaces the default number of seconds to wait for another process's lock.
    """
    if timeout is None:
        timeout = _CACHE_TIMEOUT_SECONDS if is_cache else _DURABLE_TIMEOUT_SECONDS
    if mode == "create" and not os.path.exists(path):
        files.make_private_directory(os.path.dirname(path))
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    elif mode == "existing" and not os.path.exists(path):
        raise MissingDatabaseError
    database = Database(
        ":memory:" if mode in ("copy", "memory") else path,
        timeout=timeout,
        autocommit=True,
        check_same_thread=False,
    )
    with close_on_error(database):
        # Deleted private text must remain neither in free pages nor in temporary files.
        database.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
        if is_cache:
            database.execute("PRAGMA synchronous = OFF")
        if mode == "copy":
            _copy_file(path, version, is_cache, timeout, database)
        query = "SELECT user_version, EXISTS (SELECT 1 FROM sqlite_master) FROM pragma_user_version"
        ((stored_version, has_tables),) = database.execute(query)
        if version in (None, stored_version) or (mode == "existing" and not is_cache):
            return database
        if mode == "existing":
            raise MissingDatabaseError
        if not (is_cache and has_tables):  # a file without tables may be one that another process is creating
            with database.transaction():
                database.executescript(f"{schema}; PRAGMA user_version = {version}")
            return database
    database.close()
    remove_database(path)
    return open_database(path, schema, version)


def _copy_file(path: str, version: int | None, is_cache: bool, timeout: float, target: Database) -> None:
    with (
        contextlib.suppress(MissingDatabaseError),
        contextlib.closing(
            open_database(path, "", version, mode="existing", is_cache=is_cache, timeout=timeout)
        ) as source,
    ):
        source.executescript("BEGIN; SELECT 1 FROM sqlite_master")  # takes the read lock, as `backup` has no timeout
        source.backup(target)


@contextlib.contextmanager
def close_on_error(database: Database) -> Iterator[None]:
    """Close `database` if the block raises, because Windows cannot delete an open file."""
    try:
        yield
    except BaseException:
        database.close()
        raise


def remove_database(path: str) -> None:
    files.remove_file(path)
    files.remove_file(path + JOURNAL_SUFFIX)


def is_unavailable(error: sqlite3.Error) -> bool:
    """Return whether `error` comes from a lock, a permission or the disk, and not from the file's content."""
    return str(getattr(error, "sqlite_errorname", "")).startswith(_UNAVAILABLE_ERROR_NAMES)


def update_database[T](update: Callable[[OpenMode], T]) -> T:
    """Return `update("create")`, or `update("copy")` if the file cannot be written.

    `update` passes its argument to `open_database`. Handle a `sqlite3.Error` with `recover_database`.
    """
    try:
        return update("create")
    except sqlite3.Error as error:
        if not is_unavailable(error):
            raise
    except OSError:
        pass
    return update("copy")


def recover_database[T](path: str, error: sqlite3.Error, update: Callable[[OpenMode], T]) -> T:
    """Run `update` on an empty database: a new file at `path` if `error` shows corruption, or else one in memory."""
    if not is_unavailable(error):
        with contextlib.suppress(OSError, sqlite3.Error):
            remove_database(path)
            return update("create")
    return update("memory")
