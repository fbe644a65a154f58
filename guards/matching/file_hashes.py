"""Hash whole files to detect copies, ignoring byte-order marks, line endings and other whitespace."""

import codecs
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from vaultline.core import text

_WHITESPACE = b" \t\r\n"
UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class FileHashIndex(Protocol):
    @property
    def max_size(self) -> int: ...

    def has_size(self, size: int) -> bool: ...

    def find_note(self, size: int, digest: str) -> str | None:
        """Return the id or path of the file with this `size` and unsalted `digest`."""

    def get_other_project(self, size: int, digest: str) -> str:
        """Return the id of the project that has that file, or an empty string if this project has it."""


class FileHash(NamedTuple):
    """The size and SHA-256 of a file's normalized content."""

    size: int
    digest: str


class Normalizer:
    """Strips the byte-order mark and whitespace from a file's successive chunks, and converts UTF-16 to UTF-8."""

    def __init__(self) -> None:
        self._has_started = False
        self._decoder: codecs.IncrementalDecoder | None = None

    def normalize_chunk(self, chunk: bytes) -> bytes:
        if not self._has_started:
            self._has_started = True
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
            if chunk.startswith(UTF16_BOMS):
                self._decoder = codecs.getincrementaldecoder("utf-16")("replace")
        if self._decoder:
            chunk = self._decoder.decode(chunk).encode()
        return chunk.translate(None, _WHITESPACE)


class StreamHasher:
    """The incremental form of `hash_content`, for a file that is too large for memory."""

    def __init__(self) -> None:
        import hashlib  # slow to load, and most checks hash nothing

        self._normalizer = Normalizer()
        self._sha256 = hashlib.sha256()
        self._size = 0

    def update(self, chunk: bytes) -> None:
        normalized = self._normalizer.normalize_chunk(chunk)
        self._sha256.update(normalized)
        self._size += len(normalized)

    def get_hash(self) -> FileHash | None:
        return FileHash(self._size, self._sha256.hexdigest()) if self._size else None


def hash_content(data: bytes) -> FileHash | None:
    """Return the hash of `data`, or None if it is blank: a blank file never counts as a copy."""
    normalized = Normalizer().normalize_chunk(data)
    return FileHash(len(normalized), text.hash_sha256(normalized)) if normalized else None


def hash_chunks(chunks: Iterable[bytes]) -> FileHash | None:
    hasher = StreamHasher()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.get_hash()


def salt_digest(digest: str, salt: str) -> str:
    """Return the stored form of `digest`. The salt prevents looking up a short note in a precomputed table."""
    return text.hash_sha256(text.encode_utf8(f"{salt}\0{digest}"))
