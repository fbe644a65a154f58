"""Store a vault's snapshot: its passage index and the metadata tables, in one SQLite file.

A text is one version of a file's content, keyed by a salted content hash (the column `holder`). So a text survives the
renaming or deletion of its file. Only private terms, note ids and paths are stored as plaintext.
"""

import binascii
import marshal
import os
from typing import Any, NotRequired, TypedDict

from vaultline.core import files, text
from vaultline.core.database import CorruptValueError, OpenMode, open_database
from vaultline.guards.matching import file_hashes
from vaultline.guards.matching.passage_index import SCHEMA, PassageIndex
from vaultline.guards.matching.tokenizer import Passage


class Summary(TypedDict):
    """The data that a check needs before it finds any match."""

    salt: str
    rules: str
    """The serialized rules by which the passages were split."""
    terms: list[str]
    waivers: list[str]
    originals: dict[str, int]
    largest: int
    has_passages: bool
    unread: int
    generation: NotRequired[str]
    """The id of the current generation. Like the keys below, it is absent from a snapshot of release 0.2."""
    head_commit: NotRequired[str]
    """From the vault's manifest."""
    project_id: NotRequired[str]


DIRECTORY_PREFIX = "folder-"
ROOT_KEY = "root"
"""The name of the blob in which an external directory's snapshot stores the directory's path."""
FIRST_GENERATION = 1 << 40
"""`texts.since` is the generation in which a text entered. A lower value is a timestamp of release 0.2, or unknown."""
UNKNOWN_SINCE = 0
_CHECKSUM_BYTES = 4
_GENERATION_ID_BYTES = 6
_SCHEMA_VERSION = 1  # increment it when a table or an index is added, here or to the imported `SCHEMA`
_SCHEMA = f"""{SCHEMA}
CREATE TABLE IF NOT EXISTS generations (number INTEGER PRIMARY KEY, id TEXT);
CREATE TABLE IF NOT EXISTS head_commits (holder TEXT PRIMARY KEY, head_commit TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS reading (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, holder TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS files_by_holder ON files (holder);
CREATE TABLE IF NOT EXISTS texts (
    holder TEXT PRIMARY KEY, note TEXT, has_id INTEGER, rules TEXT, since REAL, left_at REAL,
    has_passages INTEGER, copy TEXT, size INTEGER, extras BLOB
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS texts_by_note ON texts (note);
CREATE INDEX IF NOT EXISTS texts_by_size ON texts (size);
CREATE INDEX IF NOT EXISTS texts_that_left ON texts (left_at) WHERE left_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS texts_with_extras ON texts (extras) WHERE extras IS NOT NULL;
"""


class TextRecord:
    """The data to store for one version of a file's content."""

    def __init__(self, content_hash: str) -> None:
        self.content_hash = content_hash
        self.id = ""
        self.head_commit = ""
        """The commit that was checked out when Vaultline wrote the record."""
        self.is_from_other_device = False
        self.passages: list[Passage] = []
        self.terms: list[str] = []
        self.waivers: list[str] = []
        self.copy_hash: tuple[str, int] | None = None
        """The salted digest and the size of a whole copy."""
        self.original_hash: tuple[str, int] | None = None
        """A preserved original's SHA-256 and size."""
        self.shareable_text: str | None = None
        """The text of a shareable note. It is never stored."""


class Snapshot:
    """An open snapshot file. Any method raises `passage_index.Error` if the file is missing, corrupt or busy."""

    def __init__(self, path: str, salt: str, mode: OpenMode = "existing") -> None:
        # Not a cache: the hashes of text that has left the vault cannot be rebuilt.
        self.database = open_database(path, _SCHEMA, _SCHEMA_VERSION, mode=mode, is_cache=False)
        self.index = PassageIndex(salt, self.database)
        if mode == "existing":
            self.database.execute("PRAGMA mmap_size = 67108864")  # halves the time to read seeds from scattered pages

    def select_value(self, query: str, *arguments: object) -> Any:
        """Return the first column of the first row of `query`, or None."""
        row = self.database.execute(query, arguments).fetchone()
        return row[0] if row else None

    def read_blob(self, name: str) -> bytes | None:
        blob: bytes | None = self.select_value("SELECT value FROM reading WHERE name = ?", name)
        return blob

    def write_blob(self, name: str, value: bytes) -> None:
        self.database.execute("INSERT OR REPLACE INTO reading VALUES (?, ?)", (name, value))

    def unmarshal_blob(self, blob: bytes) -> Any:
        try:
            return marshal.loads(blob)
        except ValueError, EOFError, TypeError:
            raise CorruptValueError from None

    def read_summary(self) -> Summary | None:
        blob = self.read_blob("summary")
        if not blob:
            return None
        summary: Summary = self.unmarshal_blob(blob)
        # SQLite does not detect corruption inside a large value, and this one lists the private terms.
        if "first_left" not in summary and blob != _append_checksum(blob[:-_CHECKSUM_BYTES]):
            raise CorruptValueError
        return summary

    def has_table(self, name: str) -> bool:
        return bool(self.select_value("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def read_generations(self) -> dict[str, int]:
        """Return each generation's number by its id."""
        if not self.has_table("generations"):
            return {}
        return dict(self.database.execute("SELECT id, number FROM generations"))

    def get_next_generation(self) -> int:
        return int(self.select_value("SELECT max(number) + 1 FROM generations") or FIRST_GENERATION)

    def start_generation(self) -> None:
        row = (self.get_next_generation(), os.urandom(_GENERATION_ID_BYTES).hex())
        self.database.execute("INSERT INTO generations VALUES (?, ?)", row)

    def list_private_texts(self) -> list[tuple[str, str, float, str]]:
        """Return the version, note id, `since` and head commit of each text that a check can match."""
        execute = self.database.execute
        head_commits = dict(execute("SELECT * FROM head_commits")) if self.has_table("head_commits") else {}
        query = "SELECT holder, rules, left_at IS NULL, note, since FROM texts WHERE has_passages OR copy IS NOT NULL"
        return [
            (f"{content_hash} {rules} {is_current}", note_id, since, head_commits.get(content_hash, ""))
            for content_hash, rules, is_current, note_id, since in execute(query)
        ]

    def list_note_paths(self, note_id: str) -> list[str]:
        rows = self.database.execute("SELECT path FROM texts JOIN files USING (holder) WHERE note = ?", (note_id,))
        return [os.fsdecode(path) for (path,) in rows]

    def has_size(self, size: int) -> bool:
        return bool(self.select_value("SELECT 1 FROM texts WHERE size = ?", size))

    def find_note_by_hash(self, size: int, digest: str) -> str | None:
        query = "SELECT note FROM texts WHERE size = ? AND copy = ? ORDER BY left_at"
        note_id: str | None = self.select_value(query, size, file_hashes.salt_digest(digest, self.index.salt))
        return note_id

    def write_summary(self, rules: str, unreadable_count: int, project_id: str, head_commit: str) -> None:
        terms: set[str] = set()
        waivers: set[str] = set()
        originals: dict[str, int] = {}
        for (extras,) in self.database.execute("SELECT extras FROM texts WHERE extras IS NOT NULL"):
            text_terms, text_waivers, original = self.unmarshal_blob(extras)
            terms.update(text_terms)
            waivers.update(text_waivers)
            if original:
                digest, size = original
                originals[digest] = size
        summary: Summary = {
            "salt": self.index.salt,
            "rules": rules,
            "terms": sorted(terms),
            "waivers": sorted(waivers),
            "originals": originals,
            "largest": self.select_value("SELECT max(size) FROM texts") or 0,
            "has_passages": bool(self.select_value("SELECT 1 FROM texts WHERE has_passages")),
            "unread": unreadable_count,
            "generation": self.select_value("SELECT id FROM generations ORDER BY number DESC"),
            "head_commit": head_commit,
            "project_id": project_id,
        }
        self.write_blob("summary", _append_checksum(marshal.dumps(summary)))  # type: ignore[arg-type]  # plain data


def _append_checksum(data: bytes) -> bytes:
    return data + binascii.crc32(data).to_bytes(_CHECKSUM_BYTES)


def get_snapshot_directory(state_dir: str) -> str:
    return os.path.join(state_dir, "readings")


def list_index_paths(state_dir: str) -> list[str]:
    directory = get_snapshot_directory(state_dir)
    return [os.path.join(directory, name) for name in files.list_directory(directory) if name.endswith(".db")]


def get_vault_index_path(state_dir: str, agent_profile_id: str) -> str:
    """Return the snapshot path for a vault. It depends on the vault's id, so it is stable if the vault moves."""
    return os.path.join(get_snapshot_directory(state_dir), f"{text.hash_crc32(agent_profile_id)}.db")


def _get_name_prefix(agent_profile_id: str, directory_name: str = "") -> str:
    prefix = f"{DIRECTORY_PREFIX}{text.hash_crc32(agent_profile_id)}-"
    return f"{prefix}{text.hash_crc32(directory_name)}-" if directory_name else prefix


def get_directory_index_path(state_dir: str, agent_profile_id: str, directory_name: str, view: str) -> str:
    """Return the snapshot path for an external directory. Each `view` excludes a different checkout inside it."""
    file_name = f"{_get_name_prefix(agent_profile_id, directory_name)}{view}.db"
    return os.path.join(get_snapshot_directory(state_dir), file_name)


def delete_directory_indexes(state_dir: str, agent_profile_id: str, directory_name: str = "") -> None:
    """Delete the snapshots of the vault's external directory `directory_name`, or of all if it is empty."""
    directory = get_snapshot_directory(state_dir)
    for name in files.list_directory(directory):
        if name.startswith(_get_name_prefix(agent_profile_id, directory_name)):
            files.remove_file(os.path.join(directory, name))
