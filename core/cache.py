"""The on-disk cache. A missing, corrupt or unwritable entry is treated as a cache miss."""

import binascii
import functools
import io
import marshal
import os
import sys
from collections.abc import Callable
from typing import Any

from vaultline.core import VERSION, files, text

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))
# This file's path and mtime distinguish two installations that have the same version number.
_BUILD_ID = (VERSION, sys.hexversion, __file__, os.stat(__file__).st_mtime_ns)
_CHECKSUM_BYTES = 4


@functools.cache
def get_code_signature() -> str:
    """Return a signature of the guards' source files and libraries, for the cache keys of scan results.

    Unlike `_BUILD_ID`, it detects an edit or a library upgrade. It costs one `stat` per file: avoid it on hot paths.
    """
    directories = [os.path.join(_PACKAGE_DIRECTORY, name) for name in ("core", "policies", "guards")]
    library_signatures = map(get_library_signature, ("detect_secrets", "charset_normalizer"))
    return _hash_source_signatures(directories) + "".join(library_signatures)


def get_library_signature(name: str) -> str:
    """Return a signature of the source files of the installed package `name`, without importing it."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec(name)
    return _hash_source_signatures(list(spec.submodule_search_locations or ())) if spec else ""


def _hash_source_signatures(directories: list[str]) -> str:
    signatures = []
    while directories:
        with os.scandir(directories.pop()) as entries:
            for entry in entries:
                if entry.name.endswith(".py"):
                    signatures.append((entry.path, files.read_signature(entry.path)))
                elif entry.name != "__pycache__" and entry.is_dir():
                    directories.append(entry.path)
    return text.hash_crc32(marshal.dumps(sorted(signatures), 2))


def _compute_checksum(data: bytes | memoryview) -> bytes:
    return binascii.crc32(data).to_bytes(_CHECKSUM_BYTES)


def serialize_key(key: Any) -> bytes:
    return marshal.dumps((_BUILD_ID, key), 2)  # later marshal formats vary with reference counts


class Cache:
    """Marshalled values in a private directory. Each entry is valid for one key and one build of Vaultline."""

    def __init__(self, directory: str) -> None:
        self.directory = directory

    def get_path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def load_entry(self, name: str, key: object) -> Any:
        """Return the value of the entry `name`, or None unless it is intact and was stored for `key`."""
        try:
            data = memoryview(files.read_bytes(self.get_path(name)) or b"")
        except OSError:
            return None
        header = serialize_key(key)
        body = data[_CHECKSUM_BYTES:]
        if body[: len(header)].tobytes() != header or data[:_CHECKSUM_BYTES] != _compute_checksum(body):
            return None
        return marshal.loads(body[len(header) :])

    def store_entry(self, name: str, key: object, value: Any) -> None:
        body = serialize_key(key) + marshal.dumps(value)
        self._write_file(name, [_compute_checksum(body), body])

    def drop_items(self, name: str, should_drop: Callable[[Any, Any], bool]) -> bool:
        """Drop items from the dictionary in `name`, whatever its key. Return False if this build has no such entry."""
        data = files.read_bytes(self.get_path(name)) or b""
        body = data[_CHECKSUM_BYTES:]
        if not body or data[:_CHECKSUM_BYTES] != _compute_checksum(body):
            return False
        stream = io.BytesIO(body)
        build_id, key = marshal.load(stream)
        if build_id != _BUILD_ID:
            return False
        items = marshal.loads(stream.read())
        retained_items = {item_key: value for item_key, value in items.items() if not should_drop(item_key, value)}
        if len(retained_items) < len(items):
            files.remove_file(self.get_path(name))  # `store_entry` ignores a failed write, which would keep the items
            self.store_entry(name, key, retained_items)
        return True

    def _write_file(self, name: str, content: list[bytes]) -> None:
        try:
            files.make_private_directory(self.directory)
            files.write_atomic(self.get_path(name), content, mode=0o600, durable=False)
        except OSError:
            pass

    def get_unpacked[T](self, name: str, key: object, compute: Callable[[], bytes], unpack: Callable[[bytes], T]) -> T:
        """Like `get_or_compute`, without the copy and checksum. `unpack` must raise ValueError on corrupt bytes."""
        header = serialize_key(key)
        try:
            with open(self.get_path(name), "rb", buffering=0) as file:
                if file.read(len(header)) == header:
                    return unpack(file.read())
        except OSError, ValueError:
            pass
        value = compute()
        self._write_file(name, [header, value])
        return unpack(value)

    def get_or_compute[T](self, name: str, key: object, compute: Callable[[], T]) -> T:
        """Return the value cached for `key`, calling `compute` on a miss. `name` holds only the latest key's value."""
        value: T | None = self.load_entry(name, key)
        if value is None:
            value = compute()
            self.store_entry(name, key, value)
        return value

    def get_shared[T](self, name: str, key: object, compute: Callable[[], T]) -> T:
        """Like `get_or_compute`, but with one entry per `key`, so that projects do not evict each other's values."""
        return self.get_or_compute(f"{name}-{text.hash_crc32(serialize_key(key))}", key, compute)
