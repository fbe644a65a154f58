"""Deliver and verify packages. A package's name contains its timestamp, and its manifest a seal for each file.

A seal is an HMAC of the package name, the file's name and digest, and the lifetime. The manifest's dates are
informational, and none of its text is ever used as a path.
"""

import calendar
import contextlib
import json
import os
import re
import stat
import time
from collections.abc import Sequence
from typing import TypedDict

from vaultline.core import clock, files, text
from vaultline.core.errors import UsageError
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.outbox.directory_handle import DirectoryHandle

MANIFEST_FILE = "vaultline-manifest.json"
NAME_PATTERN = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z-")
_MAX_MANIFEST_BYTES = 1 << 26
_CHUNK_BYTES = 1 << 20


class ManifestEntry(TypedDict):
    """One file of a package, as it was delivered."""

    size: int
    times: list[int]
    sha256: str
    seal: str


class Manifest(TypedDict):
    slug: str
    delivered_at: str
    expires_at: str
    days: int
    files: dict[str, ManifestEntry]


class DeliveryResult(TypedDict):
    package: str
    files: list[str]
    expires_at: str


def deliver_files(outbox: Outbox, slug: str, sources: Sequence[str]) -> DeliveryResult:
    _validate_delivery(slug, sources)
    outbox.activate_directory()
    timestamp = int(clock.now()) + 1  # rounded up, so that no file expires early
    days = outbox.project_context.policy.lifetimes.outbox_days
    suffix = os.urandom(3).hex()
    name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(timestamp))}-{slug}-{suffix}"
    staging_dir = os.path.join(outbox.path, files.TEMP_PREFIX + suffix)
    package_path = os.path.join(outbox.path, name)
    try:
        entries = {os.path.basename(source): _copy_file(outbox, source, staging_dir, name, days) for source in sources}
        manifest: Manifest = {
            "slug": slug,
            "delivered_at": clock.format_iso(timestamp),
            "expires_at": clock.format_iso(timestamp + days * clock.DAY_SECONDS),
            "days": days,
            "files": entries,
        }
        files.write_atomic(os.path.join(staging_dir, MANIFEST_FILE), text.encode_utf8(json.dumps(manifest, indent=1)))
        files.move_file(staging_dir, package_path)
    finally:
        files.remove_tree(staging_dir)
    paths = [os.path.join(package_path, file) for file in manifest["files"]]
    return {"package": package_path, "files": paths, "expires_at": manifest["expires_at"]}


def _validate_delivery(slug: str, sources: Sequence[str]) -> None:
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}", slug) or ".." in slug:
        raise UsageError("--slug takes up to 64 letters, digits, `.`, `-` and `_`, starting with a letter or digit")
    for source in sources:
        if not os.path.isfile(source):
            raise UsageError(f"{source} is not a file", "to deliver a directory, zip it")
    names = [MANIFEST_FILE, ".git", *(files.fold_name(os.path.basename(source)) for source in sources)]
    if len(set(names)) != len(names):
        raise UsageError(f"the file names must be unique, and none may be {MANIFEST_FILE} or .git")


def _copy_file(outbox: Outbox, source: str, staging_dir: str, package_name: str, days: int) -> ManifestEntry:
    name = os.path.basename(source)
    destination = os.path.join(staging_dir, name)
    files.write_atomic(destination, files.iter_chunks(source))
    os.chmod(destination, os.stat(source).st_mode & 0o777 | 0o600)
    digest = files.hash_chunks(files.iter_chunks(destination))
    size, *times = files.get_stat_signature(os.stat(destination))
    seal = outbox.compute_hmac(package_name, name, digest, days)
    return {"size": size, "times": times, "sha256": digest, "seal": seal}


class Package:
    """The verified manifest entries of a package directory. Falsy if the manifest is missing or corrupt."""

    def __init__(self, outbox: Outbox, directory: DirectoryHandle) -> None:
        self._outbox = outbox
        self._directory = directory
        self._name = os.path.basename(directory.path)
        self._entries: dict[str, ManifestEntry] = {}
        self.expires_at = 0.0
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError, OverflowError):
            self._read_manifest()

    def _read_manifest(self) -> None:
        match = NAME_PATTERN.match(self._name)
        if not match:
            return
        with self._directory.open(MANIFEST_FILE) as file:
            size = min(self._directory.stat(MANIFEST_FILE).st_size, _MAX_MANIFEST_BYTES)
            manifest: Manifest = json.loads(file.read(size))
        self._days = int(manifest["days"])
        entries = dict(manifest["files"])
        self.expires_at = calendar.timegm(tuple(map(int, match.groups()))) + self._days * clock.DAY_SECONDS
        self._entries = {
            name: entry for name, entry in entries.items() if entry["seal"] == self._compute_hmac(name, entry["sha256"])
        }

    def __bool__(self) -> bool:
        return bool(self._entries)

    def _compute_hmac(self, name: str, digest: str) -> str:
        return self._outbox.compute_hmac(self._name, name, digest, self._days)

    def has_unmodified_file(self, name: str, file_stat: os.stat_result, *, trust_times: bool) -> bool:
        entry = self._entries.get(name)
        if entry is None or not stat.S_ISREG(file_stat.st_mode):
            return False
        # An editor can restore the mtime, but on POSIX nothing can restore the ctime.
        size, *times = files.get_stat_signature(file_stat)
        if (trust_times or os.name == "posix") and (entry.get("size"), entry.get("times")) == (size, times):
            return True
        with self._directory.open(name) as file:
            chunks = iter(lambda: file.read(min(size + 1, _CHUNK_BYTES)), b"")
            return files.hash_chunks(chunks) == entry["sha256"]
