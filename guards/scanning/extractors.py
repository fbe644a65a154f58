"""Extract content from archives, PDFs, SQLite databases and base64-embedded files, within the policy's limits."""

import bz2
import gzip
import html
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO, TYPE_CHECKING, NamedTuple, cast

from vaultline.core import text
from vaultline.guards.context import Readable, TeeReader
from vaultline.guards.findings import NO_SPAN, PRAGMA, UNREAD_CONTAINER, UNSCANNED, Hit
from vaultline.guards.matching.patterns import EMBEDDED_FILE_PATTERN
from vaultline.guards.rules import secret
from vaultline.guards.scanning import decoders, file_types

if TYPE_CHECKING:
    from vaultline.policies.models import Limits, SecretSettings

_WAL_FLAGS = slice(18, 20)  # in SQLite's header; an in-memory database cannot be opened in WAL mode
_MAX_IN_MEMORY_BYTES = 32 << 20
_ZIP_ENCRYPTED = 0x1
_OPENERS = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open, "Zstandard": zstd.open}
_MAX_DATABASE_BYTES = 256 << 20  # its rows are read in memory
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    tarfile.TarError,
    lzma.LZMAError,
    zlib.error,
    zstd.ZstdError,
    EOFError,
    OSError,
    ValueError,
    NotImplementedError,
)


class Member(NamedTuple):
    name: str
    """Empty for an archive's name listing, a document, and the content of a single-file compression format."""
    content: Readable | None
    """None if it is encrypted."""
    is_plain: bool = False
    """Whether to scan the content as raw bytes, regardless of its signature."""
    skip_reason: str = ""
    """Why content was skipped, as a phrase that follows the file name in a message."""
    is_image: bool = False
    """Whether the skipped content is only images, which are never scanned."""


class UnreadableError(Exception):
    pass


class _NoTextError(Exception):
    pass


class LimitExceededError(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        """A phrase that follows the file name in a message."""


def iter_pdf_pages(file: IO[bytes]) -> Iterator[tuple[str, int]]:
    """Yield each page's text, including annotations and form values, and the size of its decompressed content."""
    import logging

    import pypdf  # slow to load, and only a PDF needs it

    logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)  # its warnings quote the file
    try:
        for page in pypdf.PdfReader(file).pages:
            contents = page.get_contents()
            size = 0 if contents is None else len(contents.get_data())
            parts = [page.extract_text()]
            for reference in page.annotations or ():
                annotation = reference.get_object()
                parts += [str(annotation[key]) for key in ("/Contents", "/V") if key in annotation]
            yield "\n".join(parts), size
    except Exception as error:  # pypdf raises errors of every kind on a damaged file
        raise UnreadableError from error


def iter_sqlite_rows(file: IO[bytes]) -> Iterator[bytes]:
    """Yield each row's text and blob values, one per line. In the raw file they are adjacent or span pages."""
    import sqlite3  # only a database needs it

    image = bytearray(file.read())
    image[_WAL_FLAGS] = b"\1\1"
    database = sqlite3.connect(":memory:")
    database.text_factory = bytes
    try:
        database.deserialize(image)
        database.execute("PRAGMA trusted_schema = OFF")
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
        for (name,) in tables:
            quoted_name = name.decode("utf-8", "replace").replace('"', '""')
            for row in database.execute(f'SELECT * FROM "{quoted_name}"'):
                yield b"\n".join(value for value in row if isinstance(value, bytes))
    except (sqlite3.Error, UnicodeError) as error:
        raise UnreadableError from error
    finally:
        database.close()


def scan_base64_files(
    data: bytes, known_hits: list[Hit], scan_file: Callable[[bytes], list[Hit]], secrets: SecretSettings
) -> Iterator[Hit]:
    """Yield the hits in embedded files, at the line where each starts. Skip the lines of secrets in `known_hits`."""
    secret_lines = secret.get_line_numbers(known_hits)
    signature_pattern = re.compile(EMBEDDED_FILE_PATTERN)
    line = 1
    counted_offset = 0
    for start, end, run in decoders.iter_base64_runs(data):
        if not signature_pattern.match(run):
            continue
        line += data.count(b"\n", counted_offset, start)
        counted_offset = start
        if line in secret_lines:
            continue
        for hit in scan_file(decoders.decode_base64(run)):
            hit.line = line
            hit.span = NO_SPAN
            if hit.rule == UNSCANNED:  # samples are often truncated or fake
                hit.message = f"holds base64 that {hit.message}"
                hit.excuse = hit.excuse or UNREAD_CONTAINER
            elif hit.rule == secret.RULE and secret.has_pragma(data, start, end, secrets):
                hit.excuse = PRAGMA
            yield hit


class ExtractionBudget:
    """Enforces `limits` across one file and every archive nested in it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._byte_count = 0
        self._member_count = 0

    def check_depth(self, depth: int) -> None:
        if depth > self._limits.archive_depth:
            raise LimitExceededError(f"nests archives more than {self._limits.archive_depth} deep")

    def add_usage(self, size: int = 0, member_count: int = 0) -> None:
        self._byte_count += size
        self._member_count += member_count
        if self._byte_count > self._limits.archive_bytes:
            raise LimitExceededError(f"unpacks to more than {text.format_size(self._limits.archive_bytes)}")
        if self._member_count > self._limits.archive_members:
            raise LimitExceededError(f"holds more than {self._limits.archive_members} files")


def iter_members(file_format: str, head: bytes, source: Readable, budget: ExtractionBudget) -> Iterator[Member]:
    with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as file:
        file.write(head)
        shutil.copyfileobj(cast("IO[bytes]", source), file)
        file.seek(0)
        if file_format == "zip":
            yield from _iter_zip_members(file, budget)
        elif file_format == "tar":
            yield from _iter_tar_members(file, budget)
        elif file_format == file_types.PDF:
            yield from _iter_document(file, _extract_pdf_text(file, budget), "is a PDF that is encrypted or damaged")
        elif file_format == file_types.SQLITE:
            rows = _extract_rows(file, budget)
            yield from _iter_document(file, rows, "is a database whose rows could not all be read")
        else:
            with _OPENERS[file_format](file) as stream:  # type: ignore[operator]
                yield Member("", TeeReader(stream, lambda data: budget.add_usage(len(data))))


def _iter_document(file: IO[bytes], parts: Iterator[bytes], failure_reason: str) -> Iterator[Member]:
    """Yield the raw `file`, which includes metadata and deleted content, and then the text in `parts`."""
    yield Member("", file, is_plain=True)
    file.seek(0)
    with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as extracted:
        try:
            for part in parts:
                extracted.write(part + b"\n")
        except UnreadableError:
            yield Member("", None, skip_reason=failure_reason)
        except _NoTextError:
            yield Member("", None, skip_reason="is a PDF with no text, and its images are not read", is_image=True)
        extracted.seek(0)
        yield Member("", extracted, is_plain=True)


def _extract_pdf_text(file: IO[bytes], budget: ExtractionBudget) -> Iterator[bytes]:
    has_text = False
    for page, size in iter_pdf_pages(file):
        budget.add_usage(size + len(page), member_count=1)
        has_text = has_text or bool(page.strip())
        yield page.encode("utf-8", "replace")
    if not has_text:
        raise _NoTextError


def _extract_rows(file: IO[bytes], budget: ExtractionBudget) -> Iterator[bytes]:
    if file.seek(0, io.SEEK_END) > _MAX_DATABASE_BYTES:
        raise UnreadableError
    file.seek(0)
    for row in iter_sqlite_rows(file):
        budget.add_usage(len(row))
        yield row


def _iter_zip_members(file: IO[bytes], budget: ExtractionBudget) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        listing = archive.infolist()
        budget.add_usage(sum(member.file_size for member in listing), len(listing))
        names = [text.encode_utf8(member.filename) for member in listing]
        yield Member("", io.BytesIO(b"\n".join([archive.comment, *names])))
        for member in listing:
            if member.flag_bits & _ZIP_ENCRYPTED:
                yield Member(member.filename, None)
                continue
            with archive.open(member) as stream:
                yield Member(member.filename, stream)
            if re.match(r"(?:word|xl|ppt)/.*\.xml$|content\.xml$", member.filename):
                with archive.open(member) as stream:
                    yield Member(member.filename, io.BytesIO(_extract_office_text(stream.read(_MAX_IN_MEMORY_BYTES))))


def _extract_office_text(xml: bytes) -> bytes:
    """Return the text of an Office document, joining the words that its XML splits at formatting changes."""
    lines = re.sub(rb"</(?:\w+:)?(?:p|si|c|h)>|<\w+:(?:br|tab)/>", b"\n", xml)
    return html.unescape(re.sub(rb"<[^<>]*>", b"", lines).decode("utf-8", "replace")).encode()


def _iter_tar_members(file: IO[bytes], budget: ExtractionBudget) -> Iterator[Member]:
    names = []
    with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as archive:
        for member in archive:
            budget.add_usage(member.size if member.issparse() else 0, member_count=1)
            names += [member.name, member.linkname]
            stream = archive.extractfile(member) if member.isfile() else None
            if stream:
                yield Member(member.name, stream)
    yield Member("", io.BytesIO(text.encode_utf8("\n".join(names))))
