"""Scan bytes of any type and size with every text guard, and detect exact copies of vault files."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from typing import TYPE_CHECKING

from vaultline.core import text
from vaultline.guards import registry
from vaultline.guards.context import Context, Readable, TeeReader
from vaultline.guards.findings import UNREAD_CONTAINER, UNSCANNED, Hit
from vaultline.guards.matching import file_hashes
from vaultline.guards.matching.file_hashes import UTF16_BOMS, FileHash, FileHashIndex
from vaultline.guards.matching.patterns import MAX_MATCH_BYTES
from vaultline.guards.rules import vault_text
from vaultline.guards.scanning import file_types, text_scan

if TYPE_CHECKING:
    from vaultline.guards.scanning.extractors import ExtractionBudget, Member

_MAX_EXPANSION_FACTOR = 16  # how much whitespace and UTF-16 may enlarge a copy
_SLACK_BYTES = 4096
_CHUNK_BYTES = 4 << 20
_OVERLAP_BYTES = 2 * MAX_MATCH_BYTES
_MAX_SHEBANG_BYTES = 256
_UNREAD_MESSAGE = "is {}, whose compressed content is not read"


def can_be_copy(size: int, vault_files: FileHashIndex) -> bool:
    return size <= vault_files.max_size * _MAX_EXPANSION_FACTOR + _SLACK_BYTES


def find_exact_copy(data: bytes, vault_files: FileHashIndex) -> list[Hit]:
    normalizer = file_hashes.Normalizer()
    prefix_bytes = 2 * vault_files.max_size + _SLACK_BYTES
    normalized = normalizer.normalize_chunk(data[:prefix_bytes])
    if len(normalized) > vault_files.max_size:  # as with most large files
        return []
    normalized += normalizer.normalize_chunk(data[prefix_bytes:])
    if not (normalized and vault_files.has_size(len(normalized))):
        return []
    return match_file_hash(file_hashes.FileHash(len(normalized), text.hash_sha256(normalized)), vault_files)


def match_file_hash(file_hash: FileHash | None, vault_files: FileHashIndex) -> list[Hit]:
    note = vault_files.find_note(file_hash.size, file_hash.digest) if file_hash else None
    if not (file_hash and note):
        return []
    other_project = vault_files.get_other_project(file_hash.size, file_hash.digest)
    message = "is a copy of a vault file"
    return [Hit(vault_text.RULE, message, file_hash.digest.encode(), note=note, other_project=other_project)]


def has_vault_hit(hits: list[Hit]) -> bool:
    """Return whether `hits` already show that the file comes from the vault, making an exact-copy hit redundant."""
    return any(hit.rule == vault_text.RULE or not hit.is_waivable for hit in hits)


def build_gap_hit(reason: str, value: bytes = b"", *, is_blocking: bool = True) -> Hit:
    return Hit(UNSCANNED, reason, value, excuse="" if is_blocking else "not ours to read")


def scan_stream(stream: Readable, size: int, context: Context) -> list[Hit]:
    if not (context.private and size in context.private.originals.values()):
        return _scan_content(stream, min(size + 1, _CHUNK_BYTES), context)
    hasher = hashlib.sha256()
    tee = TeeReader(stream, hasher.update)
    hits = _scan_content(tee, _CHUNK_BYTES, context)
    tee.read_to_end(_CHUNK_BYTES)
    original_hits = list(vault_text.check_digest(hasher.hexdigest(), context))
    if original_hits:  # one finding is enough
        hits = [hit for hit in hits if hit.rule != vault_text.RULE or hit.line or hit.member]
    return hits + original_hits


def _scan_content(
    stream: Readable, head_size: int, context: Context, budget: ExtractionBudget | None = None, depth: int = 0
) -> list[Hit]:
    head = stream.read(head_size)
    is_complete = len(head) < head_size
    vault_files = context.private.file_hashes if context.private else None
    if vault_files is None or not can_be_copy(len(head), vault_files):
        return _scan_by_format(head, is_complete, stream, context, budget, depth)
    if is_complete:
        hits = _scan_by_format(head, is_complete, stream, context, budget, depth)
        copy_hits = find_exact_copy(head, vault_files)
    else:
        hasher = file_hashes.StreamHasher()
        hasher.update(head)
        tee = TeeReader(stream, hasher.update)
        hits = _scan_by_format(head, is_complete, tee, context, budget, depth)
        tee.read_to_end(_CHUNK_BYTES)
        copy_hits = match_file_hash(hasher.get_hash(), vault_files)
    return hits if has_vault_hit(hits) else hits + copy_hits


def _scan_by_format(
    head: bytes, is_complete: bool, stream: Readable, context: Context, budget: ExtractionBudget | None, depth: int
) -> list[Hit]:
    if head.startswith(b"#!"):
        script_end = head.find(b"\nPK\x03\x04", 0, _MAX_SHEBANG_BYTES)
        if script_end > 0:  # an executable zip, such as a zipapp
            script_hits = text_scan.scan_text(head[:script_end], context)
            return script_hits + _scan_archive("zip", head, stream, context, budget, depth + 1)
    hits = file_types.scan_key_file(head)
    file_format = file_types.detect_format(head)
    if file_format in file_types.OPAQUE_FORMATS:
        hits.append(_build_container_gap(_UNREAD_MESSAGE.format(file_format), head))
    elif file_format in file_types.BLOCKING_FORMATS:
        hits.append(build_gap_hit(f"is a {file_format} archive, which Vaultline cannot open", _hash_head(head)))
    elif file_format:
        return _scan_archive(file_format, head, stream, context, budget, depth + 1)
    if is_complete and not head.startswith(UTF16_BOMS):
        hits += text_scan.scan_text(head, context)
        return hits + _scan_embedded_files(head, hits, context, budget, depth)
    return hits + _scan_chunks(head, stream, context)


def _scan_embedded_files(
    data: bytes, hits: list[Hit], context: Context, budget: ExtractionBudget | None, depth: int
) -> list[Hit]:
    if not context.get_patterns(registry.TRIGGERS).has_embedded_signature(data):
        return []
    from vaultline.guards.scanning import extractors  # slow to load, and few texts hold a file

    shared_budget = budget or extractors.ExtractionBudget(context.policy.limits)

    def scan_file(content: bytes) -> list[Hit]:
        if file_types.detect_format(content):
            return _scan_content(BytesIO(content), _CHUNK_BYTES, context, shared_budget, depth)
        return [] if file_types.is_truncated_der(content) else file_types.scan_key_file(content)

    return list(extractors.scan_base64_files(data, hits, scan_file, context.policy.secrets))


def _build_container_gap(reason: str, head: bytes) -> Hit:
    """Return the gap for an unread container. A waiver is bound to `head`, so it does not cover other content."""
    return Hit(UNSCANNED, reason, _hash_head(head), excuse=UNREAD_CONTAINER)


def apply_path_rules(path: str, hits: Sequence[Hit], read_head: Callable[[], bytes], context: Context) -> Sequence[Hit]:
    """Return `hits` without the sample values, and with the password-file hits or the gap that `path` implies."""
    if hits:
        from vaultline.guards.scanning import sample_values  # most files have no hit

        hits = sample_values.filter_sample_hits(path, hits, context.policy.secrets)
    if file_types.is_password_file(path):
        password_hits = list(file_types.scan_password_file(path, read_head(), context.policy.secrets))
        return [*hits, *text_scan.filter_new_hits(password_hits, list(hits))]
    file_format = file_types.detect_format_by_suffix(path)
    if file_format and not any(hit.rule == UNSCANNED for hit in hits):
        return [*hits, _build_container_gap(_UNREAD_MESSAGE.format(file_format), read_head())]
    return hits


def _hash_head(head: bytes) -> bytes:
    return text.hash_sha256(head).encode()


def _scan_chunks(head: bytes, stream: Readable, context: Context) -> list[Hit]:
    unique_hits: dict[tuple[str, int, bytes], Hit] = {}
    line_offset = 0
    overlap = b""
    for chunk, is_complete in _iter_utf8_chunks(head, stream):
        window = overlap + chunk
        for hit in text_scan.scan_text(window, context):
            # A value at the end of the window may be truncated. The next window contains all of it.
            if is_complete or hit.rule in registry.VAULT_RULES or not window.endswith(hit.value):
                hit.line = line_offset + (hit.line or 1)
                unique_hits.setdefault((hit.rule, hit.line, hit.value), hit)
        overlap = window[-_OVERLAP_BYTES:]
        line_offset += window.count(b"\n", 0, len(window) - len(overlap))
    return list(unique_hits.values())


def _iter_utf8_chunks(head: bytes, stream: Readable) -> Iterator[tuple[bytes, bool]]:
    """Yield each chunk, and whether a value at its end can be taken as complete."""
    bom = next((bom for bom in UTF16_BOMS if head.startswith(bom)), b"")
    chunk = head.removeprefix(bom)
    while chunk:
        next_chunk = stream.read(_CHUNK_BYTES)
        if bom:  # a binary file may also start with these two bytes, so scan the raw bytes too
            decoded = text.decode_bytes(bom + chunk, "", "replace").encode()
            yield decoded + b"\v" + chunk.replace(b"\n", b"\v"), True
        else:
            yield chunk, not next_chunk
        chunk = next_chunk


def _scan_archive(
    file_format: str, head: bytes, stream: Readable, context: Context, budget: ExtractionBudget | None, depth: int
) -> list[Hit]:
    from vaultline.guards.scanning import extractors  # slow to load, and most files are not archives

    hits: list[Hit] = []
    budget = budget or extractors.ExtractionBudget(context.policy.limits)
    try:
        budget.check_depth(depth)
        for member in extractors.iter_members(file_format, head, stream, budget):
            member_hits = _scan_member(member, head, context, budget, depth)
            for hit in member_hits:
                hit.member = "/".join(filter(None, (member.name, hit.member)))
            hits += member_hits
    except extractors.LimitExceededError as error:
        if depth > 1:
            raise
        hits.append(build_gap_hit(error.reason, _hash_head(head)))
    except extractors.ARCHIVE_ERRORS:
        hits.append(build_gap_hit(f"is a damaged {file_format} archive", _hash_head(head)))
        hits += text_scan.scan_text(head, context)
    return hits


def _scan_member(
    member: Member, archive_head: bytes, context: Context, budget: ExtractionBudget, depth: int
) -> Sequence[Hit]:
    if member.is_image:
        return [build_gap_hit(member.skip_reason, is_blocking=False)]
    if member.skip_reason:
        return [_build_container_gap(member.skip_reason, archive_head)]
    if member.content is None:
        return [build_gap_hit("is encrypted", _hash_head(archive_head))]
    if member.is_plain:
        return _scan_chunks(member.content.read(_CHUNK_BYTES), member.content, context)
    head = bytearray()
    tee = TeeReader(member.content, lambda data: head.extend(data[: file_types.MAX_HEAD_BYTES - len(head)]))
    hits = _scan_content(tee, _CHUNK_BYTES, context, budget, depth)
    return apply_path_rules(member.name, hits, lambda: bytes(head), context)


def scan_bytes(data: bytes, context: Context) -> list[Hit]:
    return scan_stream(BytesIO(data), len(data), context)
