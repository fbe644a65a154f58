"""Rule out clean entries and messages in bulk, so that only the remaining candidates are scanned individually.

Only the hunks of a modified file are scanned, since only they can introduce a finding. Small texts are concatenated
into batches. The regular scanner is used throughout, and every candidate is then scanned in full.
"""

from collections.abc import Sequence

from vaultline.core.text import is_utf8
from vaultline.guards import registry
from vaultline.guards.context import LINK_MODE, SUBMODULE_MODE, Context, Entry
from vaultline.guards.matching import diff, file_hashes
from vaultline.guards.matching.patterns import CONTEXT_BYTES
from vaultline.guards.scanning import blobs, file_types, scanner, text_scan
from vaultline.guards.scanning.blobs import ObjectScanner

_BATCH_BYTES = 48 << 10
_SEPARATOR = b"\n<>\n"  # no pattern, tag or encoded span matches across this
_INDIRECT_PREFIXES = (blobs.LFS_POINTER_PREFIX, *file_hashes.UTF16_BOMS)


class _TextBatch:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.indexes: list[int] = []
        self.texts: list[bytes] = []
        self.size = 0


class _BatchScanner:
    """Scans indexed texts in batches, and collects the indexes of the candidates."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ascii_batch = _TextBatch()  # kept separate, because ASCII is faster to scan
        self._non_ascii_batch = _TextBatch()
        self.candidates: set[int] = set()
        self.multiline_candidates: set[int] = set()
        """The candidates whose matches may extend beyond the scanned lines."""

    def add(self, index: int, text: bytes) -> None:
        if len(text) >= _BATCH_BYTES // 4:  # batching would gain little, and might scan it twice
            self._scan_text(index, text)
            return
        batch = self._ascii_batch if text.isascii() else self._non_ascii_batch
        batch.indexes.append(index)
        batch.texts.append(text)
        batch.size += len(text)
        if batch.size >= _BATCH_BYTES:
            self._scan_batch(batch)

    def flush_batches(self) -> None:
        self._scan_batch(self._ascii_batch)
        self._scan_batch(self._non_ascii_batch)

    def _scan_batch(self, batch: _TextBatch) -> None:
        data = _SEPARATOR.join(batch.texts)
        can_scan_joined = len(batch.texts) > 1 and is_utf8(data)  # other encodings may differ from text to text
        context = self._context
        if not can_scan_joined or text_scan.has_multiline_trigger(data, context) or text_scan.scan_text(data, context):
            for index, text in zip(batch.indexes, batch.texts, strict=True):
                self._scan_text(index, text)
        batch.clear()

    def _scan_text(self, index: int, text: bytes) -> None:
        if text_scan.has_multiline_trigger(text, self._context):
            self.multiline_candidates.add(index)
            self.candidates.add(index)
        elif text_scan.scan_text(text, self._context):
            self.candidates.add(index)


def filter_messages(oids: Sequence[str], contents: ObjectScanner, context: Context) -> list[str]:
    """Return the commits and tags in `oids` whose message or identities may have a hit."""
    batch_scanner = _BatchScanner(context)
    for index, message in enumerate(contents.iter_messages(oids)):
        if message is None:
            batch_scanner.candidates.add(index)
            continue
        for text in (message.text, *message.get_identities()):
            batch_scanner.add(index, text)
    batch_scanner.flush_batches()
    return [oids[index] for index in sorted(batch_scanner.candidates)]


def filter_entries(entries: Sequence[Entry], contents: ObjectScanner, context: Context) -> list[Entry]:
    """Return the `entries` that may introduce a hit. `entries` must be ordered oldest first."""
    unscanned = _select_unscanned(entries, contents)
    parents = _map_parent_indexes(unscanned)
    # Git stores a file's older versions as deltas against newer ones, and reads them fastest in this order.
    read_order = sorted(unscanned, key=lambda index: (entries[index].path, -index))
    versions = contents.iter_versions([entries[index] for index in read_order])
    if unscanned:
        text_scan.load_matchers(context)  # while git reads the first objects
    margin = _compute_margin(context)
    batch_scanner = _BatchScanner(context)
    prefiltered = set()
    for index, (new, old) in zip(read_order, versions, strict=True):
        if new is None or _needs_full_scan(entries[index], new, context):
            continue
        if old and _is_plain_text(old):
            # If the previous version is among `entries`, its own scan covers the unchanged text.
            if index not in parents and text_scan.has_multiline_trigger(new, context):
                continue
            new = _SEPARATOR.join(diff.extract_hunks(old, new, margin))
        batch_scanner.add(index, new)
        prefiltered.add(index)
    batch_scanner.flush_batches()
    prefiltered -= batch_scanner.multiline_candidates
    for index, parent in parents.items():
        if parent not in prefiltered:
            prefiltered.discard(index)
    clean_indexes = prefiltered - batch_scanner.candidates
    for index in clean_indexes:
        if not entries[index].before:
            contents.mark_clean(entries[index])
    return [entry for index, entry in enumerate(entries) if index not in clean_indexes]


def _select_unscanned(entries: Sequence[Entry], contents: ObjectScanner) -> dict[int, Entry]:
    """Return the unscanned `entries` that may be plain text, by index. Omit repeats of an added object."""
    unscanned = {}
    added_oids = set()
    for index, entry in enumerate(entries):
        if _can_be_plain_text(entry) and not (entry.oid in added_oids or contents.is_scanned(entry.oid)):
            unscanned[index] = entry
            if not entry.before:
                added_oids.add(entry.oid)
    return unscanned


def _compute_margin(context: Context) -> diff.Margin:
    private = context.private_search
    if private is None:
        return diff.Margin(CONTEXT_BYTES, word_count=0)
    byte_count = max(CONTEXT_BYTES, private.term_matcher.max_match_bytes)
    return diff.Margin(byte_count, word_count=private.passage_matcher.max_match_words)


def _map_parent_indexes(unscanned: dict[int, Entry]) -> dict[int, int]:
    """Map the index of each entry to the index of the earlier entry that has its previous version, if any."""
    index_by_oid: dict[str, int] = {}
    parents = {}
    for index, entry in unscanned.items():
        if entry.before and entry.before[0] in index_by_oid:
            parents[index] = index_by_oid[entry.before[0]]
        index_by_oid[entry.oid] = index
    return parents


def _can_be_plain_text(entry: Entry) -> bool:
    if not entry.oid or entry.mode in (LINK_MODE, SUBMODULE_MODE):
        return False
    return not (file_types.is_password_file(entry.path) or file_types.detect_format_by_suffix(entry.path))


def _is_plain_text(data: bytes) -> bool:
    """Return whether `data` is not a container, an LFS pointer or UTF-16."""
    return not (file_types.detect_format(data) or data.startswith(_INDIRECT_PREFIXES))


def _needs_full_scan(entry: Entry, data: bytes, context: Context) -> bool:
    """Return whether an edit anywhere in the file could introduce a hit. Set `entry.size`."""
    entry.size = len(data)
    if not _is_plain_text(data) or file_types.scan_key_file(data):
        return True
    if any(hit for guard in registry.IN_ENTRY for hit in guard.in_entry(entry, context)):
        return True
    private = context.private
    if private is None:
        return False
    has_original_size = len(data) in private.originals.values()
    return has_original_size or bool(private.file_hashes and scanner.find_exact_copy(data, private.file_hashes))
