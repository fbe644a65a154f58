"""Evict deleted notes from the caches, so that no readable copy remains and all other notes stay cached.

A vault's own cache loses the entry of every file that was deleted or changed, since text may have moved between files.
Another vault's cache can hold a note that was moved out of that vault, and loses only the entries with its file name.
Every step is idempotent, because `erasure` replays it after a crash.
"""

import contextlib
import marshal
import os
import re
import sqlite3
from collections.abc import Callable, Collection
from functools import partial

from vaultline.core import files
from vaultline.core.cache import Cache
from vaultline.core.database import JOURNAL_SUFFIX, Database, open_database
from vaultline.lifecycle.embeddings import vector_store
from vaultline.lifecycle.store import listing
from vaultline.lifecycle.store.vault import Vault

_MANIFEST_NAME = "manifest"
_CATALOG_PREFIX = "notes-"
_DATABASE_SUFFIX = ".sqlite"
_RECORD_ID_PATTERN = r"[a-z]-[0-9a-f]{10,12}(?=\.md$)"
# FTS5 keeps deleted terms in its segments, and SQLite keeps deleted rows in free pages, until both are rewritten.
# `removed` is emptied last, so that an interrupted compaction is repeated.
_COMPACT_INDEX_SQL = """
INSERT INTO search(search) VALUES ('rebuild');
CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, search, row);
DELETE FROM forms WHERE term NOT IN (SELECT term FROM vocabulary);
COMMIT;
VACUUM;
DELETE FROM removed;
"""


class _OwnSelector:
    """Selects what to evict from the cache of the vault that `paths` were deleted from."""

    def __init__(self, vault: Vault, paths: Collection[str]) -> None:
        self._vault = vault
        self._paths = set(paths)

    def matches_path(self, path: str) -> bool:
        return path in self._paths or not os.path.exists(self._vault.get_path(path))

    def matches_entry(self, path: str, version: object) -> bool:
        metadata = listing.read_metadata(self._vault.get_path(path))
        return path in self._paths or metadata is None or metadata.version != version

    def matches_file(self, file: str) -> bool:
        return os.path.basename(file) != _MANIFEST_NAME


class _OtherSelector:
    """Selects what to evict from the cache of any other vault or directory."""

    def __init__(self, paths: Collection[str]) -> None:
        self._names = {os.path.basename(path) for path in paths}
        record_ids = [record_id for name in self._names for record_id in re.findall(_RECORD_ID_PATTERN, name)]
        self._needles = [os.fsencode(needle) for needle in (*self._names, *record_ids)]

    def matches_path(self, path: str) -> bool:
        return os.path.basename(path) in self._names

    def matches_entry(self, path: str, version: object) -> bool:
        return self.matches_path(path)

    def matches_file(self, file: str) -> bool:
        content = files.read_bytes(file) or b""
        return any(needle in content for needle in self._needles)


type _Selector = _OwnSelector | _OtherSelector


def evict_notes(vault: Vault, paths: Collection[str] = ()) -> None:
    """Evict the files at `paths` from every cache, and all outdated entries from that of `vault`."""
    other_selector = _OtherSelector(paths)
    profile_id = vault.connection.agent_profile_id.encode()
    for directory, _, names in os.walk(os.path.dirname(vault.cache.directory)):
        if directory == vault.cache.directory:
            selector: _Selector = _OwnSelector(vault, paths)
        elif profile_id in (files.read_bytes(os.path.join(directory, _MANIFEST_NAME)) or b""):
            # The same vault was cached here under another root, before it was moved. The manifest identifies it.
            for name in sorted(names, key=_MANIFEST_NAME.__eq__):
                files.remove_file(os.path.join(directory, name))
            continue
        else:
            selector = other_selector
        for name in sorted(names):  # a database precedes its journal
            _evict_from_file(Cache(directory), name, selector)


def _evict_from_file(cache: Cache, name: str, selector: _Selector) -> None:
    """Edit the cache file `name` if it has per-note entries. Otherwise, or on failure, delete it if it matches."""
    file = cache.get_path(name)
    if name.endswith(JOURNAL_SUFFIX):
        is_evicted = _edit_database(file.removesuffix(JOURNAL_SUFFIX), partial(_remove_journal, file, selector))
    elif name == vector_store.FILE_NAME:
        is_evicted = _edit_database(file, lambda database: vector_store.evict_paths(database, selector.matches_path))
    elif name.endswith(_DATABASE_SUFFIX):
        is_evicted = _edit_database(file, partial(_evict_from_index, selector))
    elif name.startswith(_CATALOG_PREFIX):
        is_evicted = cache.drop_items(name, lambda path, entry: selector.matches_entry(path, entry[0]))
    else:
        is_evicted = False
    if not is_evicted and selector.matches_file(file):
        files.remove_file(file)


def _edit_database(file: str, edit: Callable[[Database], None]) -> bool:
    """Apply `edit` to the database `file`. Return False if it is missing, corrupt, locked or of another schema."""
    try:
        with contextlib.closing(open_database(file, "", None, mode="existing")) as database:
            edit(database)
    except sqlite3.Error, EOFError, TypeError, ValueError:  # a corrupt row may hold a value of any type
        return False
    return True


def _remove_journal(file: str, selector: _Selector, database: Database) -> None:
    """Delete a matching journal under the write lock, when no transaction uses it and it needs no rollback."""
    database.execute("BEGIN IMMEDIATE")
    if selector.matches_file(file):
        files.remove_file(file)


def _evict_from_index(selector: _Selector, database: Database) -> None:
    """Evict from a database of `search.index`. A source's stored version starts with its file's version."""
    sources = database.execute("SELECT path, version FROM sources").fetchall()
    evicted_rows = [
        (path,) for path, version in sources if selector.matches_entry(os.fsdecode(path), marshal.loads(version)[0])
    ]
    removed_paths = [os.fsdecode(path) for (path,) in database.execute("SELECT path FROM removed")]
    is_own_cache = isinstance(selector, _OwnSelector)
    has_remnants = any(is_own_cache or selector.matches_path(path) for path in removed_paths)
    if not (evicted_rows or has_remnants):
        return
    database.execute("BEGIN IMMEDIATE")
    for statement in (
        "DELETE FROM contents WHERE id IN (SELECT id FROM documents WHERE path = ?)",
        "DELETE FROM documents WHERE path = ?",
        "DELETE FROM sources WHERE path = ?",
    ):
        database.executemany(statement, evicted_rows)
    database.execute("UPDATE state SET stamp = ''")  # the next search recounts, and adds the changed files again
    database.executescript(_COMPACT_INDEX_SQL)
