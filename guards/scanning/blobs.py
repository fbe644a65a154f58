"""Read the content of entries from git, Git LFS or the work tree, and scan each object once."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from vaultline.core import git
from vaultline.core.repository import Repo
from vaultline.guards.context import FILE_MODE, LINK_MODE, SUBMODULE_MODE, Context, Entry
from vaultline.guards.findings import Hit
from vaultline.guards.scanning import file_types, scanner, text_scan

type HitKey = tuple[str, bytes, str]
"""A hit's rule, value and excuse."""

_MAX_POINTER_BYTES = 4096  # links and LFS pointers are no longer
_MAX_BUFFERED_BYTES = 2 << 20
_MAX_BUFFERED_BLOBS = 32  # blobs retained for a later entry
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
_DELETED_FILE_PATTERN = r":1[02]0\d+ 000000 \w+ 0+ D"
_IDENTITY_HEADERS = (b"author ", b"committer ", b"tagger ")
_NOT_FETCHED_MESSAGE = "is in Git LFS and its content is not here; run `git lfs fetch`"
_MISSING_MESSAGE = "is missing from this repository; run `git fsck`, or fetch the whole of a partial clone"


class Message:
    """The headers and message of a commit or tag object."""

    def __init__(self, raw_object: bytes) -> None:
        self._headers, _, self.text = raw_object.partition(b"\n\n")

    def count_parents(self) -> int:
        return self._headers.count(b"\nparent ")

    def get_identities(self) -> set[bytes]:
        """Return the author, committer and tagger, each as `Name <address>`."""
        lines = [line for line in self._headers.split(b"\n") if line.startswith(_IDENTITY_HEADERS)]
        return {line[line.index(b" ") + 1 : line.rfind(b">") + 1] for line in lines}


class ObjectScanner:
    def __init__(self, repo: Repo, objects: git.ObjectReader, context: Context) -> None:
        self._repo = repo
        self._objects = objects
        self._context = context
        self._sizes: dict[str, int] = {}
        self._hits: dict[str, list[Hit]] = {}
        self.removed_keys: dict[str | None, set[HitKey]] = {}
        """The hits in the files that each commit removes, computed once for all the files that it adds."""

    def scan_objects(self, oids: Iterable[str]) -> None:
        new_oids = [oid for oid in dict.fromkeys(oids) if oid not in self._sizes]
        # Newest first, because git stores older versions as deltas against newer ones.
        for oid, body in self._objects.iter_objects(reversed(new_oids)):
            self._scan_and_store(oid, body)

    def is_scanned(self, oid: str) -> bool:
        return oid in self._sizes

    def mark_clean(self, entry: Entry) -> None:
        """Record that the whole content of `entry` was scanned elsewhere and has no hits."""
        self._sizes[entry.oid] = entry.size

    def iter_messages(self, oids: Iterable[str]) -> Iterator[Message | None]:
        """Yield the message of each commit or tag in `oids`, or None for a missing object."""
        for _, body in self._objects.iter_objects(oids):
            yield Message(body.read()) if body else None

    def iter_versions(self, entries: Sequence[Entry]) -> Iterator[tuple[bytes | None, bytes | None]]:
        """Return each entry's (new, previous) content. Git starts reading immediately, and sends each object once.

        Content that is missing or cannot be buffered is None. An oversized entry is scanned as it is streamed.
        """
        last_use = {oid: index for index, entry in enumerate(entries) for oid in (entry.oid, *entry.before[:1])}
        unread_oids = set(last_use)
        object_stream = self._objects.iter_objects(last_use)
        buffered_blobs: dict[str, bytes] = {}

        def read_content(oid: str, index: int) -> bytes | None:
            data = buffered_blobs.pop(oid, None)
            if oid in unread_oids:
                unread_oids.remove(oid)
                _, body = next(object_stream)
                if body and body.size <= _MAX_BUFFERED_BYTES:
                    data = body.read()
                elif oid == entries[index].oid and oid not in self._sizes:
                    self._scan_and_store(oid, body)
            if data is not None and last_use[oid] > index:
                buffered_blobs[oid] = data
                if len(buffered_blobs) > _MAX_BUFFERED_BLOBS:
                    del buffered_blobs[next(iter(buffered_blobs))]
            return data

        def iter_pairs() -> Iterator[tuple[bytes | None, bytes | None]]:
            for index, entry in enumerate(entries):
                yield read_content(entry.oid, index), read_content(entry.before[0], index) if entry.before else None
            next(object_stream, None)  # consumes the end of the last object

        return iter_pairs()

    def _scan_and_store(self, oid: str, body: git.ObjectStream | None) -> None:
        self._sizes[oid] = body.size if body else 0
        hits = self._scan_body(body) if body else [scanner.build_gap_hit(_MISSING_MESSAGE, oid.encode())]
        if hits:
            self._hits[oid] = hits

    def _scan_body(self, body: git.ObjectStream) -> list[Hit]:
        if body.kind != "blob":
            return text_scan.scan_text(Message(body.read()).text, self._context)
        if body.size > _MAX_POINTER_BYTES:
            return scanner.scan_stream(body, body.size, self._context)
        data = body.read()
        hits = scanner.scan_bytes(data, self._context)
        if data.startswith(LFS_POINTER_PREFIX):
            pointer = re.search(rb"\noid sha256:(?P<name>[0-9a-f]{64})", data)
            if pointer:
                hits += self._scan_lfs_object(pointer["name"].decode())
        return hits

    def _scan_lfs_object(self, lfs_oid: str) -> list[Hit]:
        path = self._get_lfs_path("lfs", lfs_oid)
        if not os.path.isfile(path):
            path = self._get_lfs_path(git.try_command(self._repo, "config", "lfs.storage"), lfs_oid)
        if not os.path.isfile(path):
            return [scanner.build_gap_hit(_NOT_FETCHED_MESSAGE, lfs_oid.encode(), is_blocking=False)]
        _, hits = self._scan_file(path)
        return hits

    def _get_lfs_path(self, storage: str, lfs_oid: str) -> str:
        return os.path.join(self._repo.common_dir, storage, "objects", lfs_oid[:2], lfs_oid[2:4], lfs_oid)

    def _scan_file(self, path: str) -> tuple[int, list[Hit]]:
        try:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                return size, scanner.scan_stream(file, size, self._context)
        except OSError as error:
            return 0, [scanner.build_gap_hit(f"cannot be read ({error.strerror})")]

    def get_object_hits(self, oid: str) -> Sequence[Hit]:
        return self._hits.get(oid, ())

    def scan_identities(self, commit: str) -> list[Hit]:
        identities = Message(self._objects.read_object(commit) or b"").get_identities()
        hits = [hit for identity in identities for hit in text_scan.scan_text(identity, self._context)]
        for hit in hits:
            hit.line = None
        return hits

    def scan_entry(self, entry: Entry) -> Sequence[Hit]:
        """Return the hits in `entry`, whose object must already be scanned, and set its `size` and `target`."""
        hits = self._scan_content(entry)
        if entry.mode in (LINK_MODE, SUBMODULE_MODE):
            return hits
        return scanner.apply_path_rules(entry.path, hits, lambda: self._read_head(entry), self._context)

    def _read_head(self, entry: Entry) -> bytes:
        if entry.oid:
            return self._objects.read_object(entry.oid, file_types.MAX_HEAD_BYTES) or b""
        try:
            with open(self._repo.get_path(entry.path), "rb") as file:
                return file.read(file_types.MAX_HEAD_BYTES)
        except OSError:  # `_scan_file` has already reported the error
            return b""

    def _scan_content(self, entry: Entry) -> Sequence[Hit]:
        if entry.mode == SUBMODULE_MODE:
            return [scanner.build_gap_hit("is another repository; check it there", is_blocking=False)]
        if entry.oid:
            entry.size = self._sizes[entry.oid]
            if entry.mode == LINK_MODE:
                entry.target = self._objects.read_object(entry.oid, _MAX_POINTER_BYTES) or b""
            return self._hits.get(entry.oid, ())
        path = self._repo.get_path(entry.path)
        if entry.mode == LINK_MODE:
            entry.target = os.fsencode(os.readlink(path))
            return text_scan.scan_text(entry.target, self._context)
        entry.size, hits = self._scan_file(path)
        if entry.size > self._context.policy.files.max_bytes and self._has_lfs_filter(entry.path):
            entry.size = 0
        return hits

    def _has_lfs_filter(self, path: str) -> bool:
        output = git.run_command(self._repo, "check-attr", "-z", "filter", "--", path)
        _path, _attribute, value = git.split_fields(output)
        return value == "lfs"

    def list_removed_by_merge(self, commit: str | None) -> list[str]:
        """If `commit` is a merge, return the objects at the paths that a parent has and it lacks."""
        if not commit or Message(self._objects.read_object(commit) or b"").count_parents() < 2:
            return []
        output = git.run_command(self._repo, "diff-tree", "-m", "--diff-filter=D", *git.RAW_DIFF_OPTIONS, commit)
        return [field.split()[2] for field in git.split_fields(output) if re.fullmatch(_DELETED_FILE_PATTERN, field)]

    def load_previous_entry(self, entry: Entry, oid: str) -> Entry:
        self.scan_objects([oid])
        previous_entry = Entry(entry.path, LINK_MODE if entry.mode == LINK_MODE else FILE_MODE, oid)
        self.scan_entry(previous_entry)
        return previous_entry
