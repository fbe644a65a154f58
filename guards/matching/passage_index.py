"""An SQLite index of passages by seed. Updates are incremental, and opening it loads no passages."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager

from vaultline.core.database import Database, open_database
from vaultline.guards.matching import tokenizer
from vaultline.guards.matching.tokenizer import Passage

Error = sqlite3.Error
OVERFLOW_ID = 0
"""A sentinel passage id for a window seed that too many passages share. The excess are indexed by full-run seeds."""
MAX_PASSAGES_PER_SEED = 12
_SEEDS_PER_QUERY = 500
SCHEMA = """
CREATE TABLE IF NOT EXISTS passages(id INTEGER PRIMARY KEY, key TEXT UNIQUE, hashes BLOB, run INTEGER, is_near INTEGER);
CREATE TABLE IF NOT EXISTS seeds(seed INTEGER, passage INTEGER, PRIMARY KEY(seed, passage)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS holders(id INTEGER PRIMARY KEY, name BLOB UNIQUE, note BLOB);
CREATE TABLE IF NOT EXISTS held(holder INTEGER, passage INTEGER, PRIMARY KEY(holder, passage)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS held_by_passage ON held(passage);
CREATE INDEX IF NOT EXISTS passages_by_length ON passages(length(hashes));
"""
_LOOKUPS_PER_PASSAGE = 2  # this many seed lookups cost as much as loading one passage's seeds


class PassageIndex:
    """Maps each content hash to a set of passages. Any method raises `Error` if the database is corrupt or locked."""

    def __init__(self, salt: str, database: Database | None = None) -> None:
        """`database` must have the tables of `SCHEMA`. The default is an empty in-memory database."""
        self.salt = salt
        self._lookup_count = 0
        self._all_seeds: set[int] | None = None
        self.database = database or open_database("", SCHEMA, 1, mode="memory")

    def close(self) -> None:
        self.database.close()

    def __del__(self) -> None:
        """Close the connection, whose reference cycle would keep the file open until garbage collection."""
        if hasattr(self, "database"):  # opening may have failed
            self.close()

    def transaction(self) -> AbstractContextManager[object]:
        """Return an atomic transaction that excludes other writers. A nested transaction joins the outer one."""
        return self.database.transaction()

    def set_passages(self, content_hash: str, passages: Iterable[Passage], note: str = "") -> None:
        """Replace the passages of `content_hash`. `note` is the id that findings show."""
        execute = self.database.execute
        self._all_seeds = None
        with self.transaction():
            name = os.fsencode(content_hash)
            execute("INSERT OR IGNORE INTO holders(name) VALUES (?)", (name,))
            (owner_id,) = execute("SELECT id FROM holders WHERE name = ?", (name,)).fetchone()
            execute("UPDATE holders SET note = ? WHERE id = ?", (os.fsencode(note or content_hash), owner_id))
            old_ids = {row[0] for row in execute("SELECT passage FROM held WHERE holder = ?", (owner_id,))}
            new_ids = set(map(self._store_passage, passages))
            rows = [(owner_id, passage_id) for passage_id in new_ids - old_ids]
            self.database.executemany("INSERT INTO held VALUES (?, ?)", rows)
            for passage_id in old_ids - new_ids:
                execute("DELETE FROM held WHERE holder = ? AND passage = ?", (owner_id, passage_id))
                if not execute("SELECT 1 FROM held WHERE passage = ?", (passage_id,)).fetchone():
                    self._delete_passage(passage_id)

    def remove_passages(self, content_hash: str) -> None:
        with self.transaction():
            self.set_passages(content_hash, [])
            self.database.execute("DELETE FROM holders WHERE name = ?", (os.fsencode(content_hash),))

    def set_note_id(self, content_hash: str, note: str) -> None:
        query = "UPDATE holders SET note = ? WHERE name = ?"
        self.database.execute(query, (os.fsencode(note), os.fsencode(content_hash)))

    def _store_passage(self, passage: Passage) -> int:
        key, packed, run_length, is_fuzzy = passage
        execute = self.database.execute
        for (existing_id,) in execute("SELECT id FROM passages WHERE key = ?", (key,)):
            return int(existing_id)
        passage_id = execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", passage).lastrowid or 0
        hashes = tokenizer.unpack_hashes(packed)
        rows = [(seed, passage_id) for seed in tokenizer.select_pair_seeds(hashes)] if is_fuzzy else []
        for window in tokenizer.compute_window_seeds(hashes, run_length):
            if len(self.find_passage_ids(window)) < MAX_PASSAGES_PER_SEED - 1:
                rows.append((window, passage_id))
            else:
                rows.append((window, OVERFLOW_ID))
                rows += [(seed, passage_id) for seed in tokenizer.compute_seeds(hashes, run_length)]
        self.database.executemany("INSERT OR IGNORE INTO seeds VALUES (?, ?)", rows)
        return passage_id

    def _delete_passage(self, passage_id: int) -> None:
        _, packed, run_length, _ = self.get_passage(passage_id)
        hashes = tokenizer.unpack_hashes(packed)
        seeds = tokenizer.compute_pair_seeds(hashes) + tokenizer.compute_window_seeds(hashes, run_length)
        rows = [(seed, passage_id) for seed in seeds + tokenizer.compute_seeds(hashes, run_length)]
        self.database.executemany("DELETE FROM seeds WHERE seed = ? AND passage = ?", rows)
        self.database.execute("DELETE FROM passages WHERE id = ?", (passage_id,))

    def list_content_hashes(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self.database.execute("SELECT name FROM holders")]

    def list_passages(self, content_hash: str) -> list[Passage]:
        rows = self.database.execute(
            "SELECT key, hashes, run, is_near FROM holders JOIN held ON holder = holders.id"
            " JOIN passages ON passage = passages.id WHERE name = ?",
            (os.fsencode(content_hash),),
        )
        return [(key, packed, run_length, bool(is_fuzzy)) for key, packed, run_length, is_fuzzy in rows]

    def find_owners(self, key: str, limit: int = -1) -> list[tuple[str, str]]:
        """Return the content hash and note id of each owner of the passage `key`, oldest first."""
        rows = self.database.execute(
            "SELECT name, note FROM passages JOIN held ON passage = passages.id"
            " JOIN holders ON holder = holders.id WHERE key = ? ORDER BY holder LIMIT ?",
            (key, limit),
        )
        return [(os.fsdecode(name), os.fsdecode(note)) for name, note in rows]

    def get_passage(self, passage_id: int) -> Passage:
        query = "SELECT key, hashes, run, is_near FROM passages WHERE id = ?"
        for key, packed, run_length, is_fuzzy in self.database.execute(query, (passage_id,)):
            return key, packed, run_length, bool(is_fuzzy)
        return "", b"", tokenizer.WINDOW_WORDS, False  # another process has just deleted it

    def get_max_word_count(self) -> int:
        (size,) = self.database.execute("SELECT coalesce(max(length(hashes)), 0) FROM passages").fetchone()
        return int(size) // tokenizer.HASH_BYTES

    def find_passage_ids(self, seed: int) -> list[int]:
        rows = self.database.execute("SELECT passage FROM seeds WHERE seed = ? LIMIT ?", (seed, MAX_PASSAGES_PER_SEED))
        return [passage for (passage,) in rows]

    def filter_indexed_seeds(self, seeds: list[int]) -> set[int]:
        """Return the `seeds` that are indexed. Load all seeds once the lookups have cost as much as loading would."""
        execute = self.database.execute
        if self._all_seeds is None:
            self._lookup_count += len(seeds)
            (count,) = execute("SELECT coalesce(max(id), 0) FROM passages").fetchone()
            if self._lookup_count > count * _LOOKUPS_PER_PASSAGE:
                self._all_seeds = {seed for (seed,) in execute("SELECT seed FROM seeds")}
        if self._all_seeds is not None:
            return self._all_seeds.intersection(seeds)
        indexed_seeds: set[int] = set()
        unique_seeds = list(set(seeds))
        for start in range(0, len(unique_seeds), _SEEDS_PER_QUERY):
            batch = unique_seeds[start : start + _SEEDS_PER_QUERY]
            query = f"SELECT seed FROM seeds WHERE seed IN ({','.join('?' * len(batch))})"
            indexed_seeds.update(seed for (seed,) in execute(query, batch))
        return indexed_seeds
