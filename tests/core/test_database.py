"""Handling of version mismatches, locks, read-only directories and corruption."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.support import posix_only
from vaultline.core import database as database_module
from vaultline.core.database import MissingDatabaseError, open_database, recover_database, update_database
from vaultline.core.errors import DatabaseError, convert_error

SCHEMA = "CREATE TABLE IF NOT EXISTS items(name TEXT);"


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A database of version 1, with the row "old"."""
    monkeypatch.setattr(database_module, "_CACHE_TIMEOUT_SECONDS", 0)
    path = str(tmp_path / "private/items.sqlite")
    with contextlib.closing(open_database(path, SCHEMA, 1)) as database:
        database.execute("INSERT INTO items VALUES ('old')")
    return path


def read_names(path, version=1, **options):
    with contextlib.closing(open_database(path, SCHEMA, version, **options)) as database:
        return [name for (name,) in database.execute("SELECT name FROM items")]


def insert_row(path):
    def update_rows(mode):
        with contextlib.closing(open_database(path, SCHEMA, 1, mode=mode)) as database:
            database.execute("INSERT INTO items VALUES ('new')")
            return [name for (name,) in database.execute("SELECT name FROM items")]

    try:
        return update_database(update_rows)
    except sqlite3.Error as error:
        return recover_database(path, error, update_rows)


@posix_only
def test_new_file_is_private(path):
    assert Path(path).stat().st_mode & 0o777 == 0o600
    assert Path(path).parent.stat().st_mode & 0o777 == 0o700


def test_existing_mode_creates_no_file(tmp_path):
    with pytest.raises(MissingDatabaseError) as raised:
        read_names(str(tmp_path / "missing"), mode="existing")
    assert not (tmp_path / "missing").exists()
    assert isinstance(convert_error(raised.value), DatabaseError)


def test_version_mismatch_recreates_a_cache_only_in_create_mode(path):
    with pytest.raises(MissingDatabaseError):
        read_names(path, 2, mode="existing")
    assert read_names(path, 2, mode="copy") == []
    assert read_names(path, None, mode="existing") == ["old"]
    assert read_names(path, 2) == []


@pytest.mark.parametrize("mode", ["existing", "create", "copy"])
@pytest.mark.parametrize("stored_version", [0, 1, 3])
def test_version_mismatch_keeps_durable_rows(path, mode, stored_version):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {stored_version}")
    assert read_names(path, 2, mode=mode, is_cache=False) == ["old"]


def test_durable_file_gains_new_tables(path):
    schema = f"{SCHEMA} CREATE TABLE IF NOT EXISTS added(name TEXT)"
    with contextlib.closing(open_database(path, schema, 2, is_cache=False)) as database:
        assert database.execute("SELECT count(*) FROM added").fetchone() == (0,)


@pytest.mark.parametrize(("lock", "expected"), [("IMMEDIATE", ["old", "new"]), ("EXCLUSIVE", ["new"])])
def test_locked_file_is_kept_and_updated_in_memory(path, lock, expected):
    with contextlib.closing(open_database(path, SCHEMA, 1)) as writer:
        writer.execute(f"BEGIN {lock}")
        assert insert_row(path) == expected
    assert read_names(path) == ["old"]


def test_directory_that_cannot_be_created_is_updated_in_memory(path):
    assert insert_row(f"{path}/below-a-file.sqlite") == ["new"]


def test_corrupt_file_is_rebuilt_only_by_recovery(path):
    Path(path).write_bytes(b"not a database" * 99)
    with pytest.raises(sqlite3.DatabaseError):
        read_names(path, is_cache=False)
    assert insert_row(path) == ["new"]
    assert read_names(path) == ["new"]


def test_exception_rolls_back_a_nested_transaction(path):
    with contextlib.closing(open_database(path, SCHEMA, 1)) as database:
        with contextlib.suppress(KeyError), database.transaction():
            with database.transaction():
                database.execute("DELETE FROM items")
            raise KeyError
        assert database.execute("SELECT name FROM items").fetchall() == [("old",)]
