"""Extract private passages, terms and file hashes from one vault file.

Stored format: waiver fingerprints depend on the extracted terms. Non-Markdown lists are accepted, such as `•Acme`.
"""

import functools
import itertools
import re
from collections.abc import Iterator

from vaultline import templates
from vaultline.core import files, text
from vaultline.core.cache import Cache
from vaultline.guards.matching import file_hashes
from vaultline.guards.matching.tokenizer import Passage, split_passages, unpack_hashes
from vaultline.lifecycle.publication import public_text
from vaultline.lifecycle.publication.snapshot import TextRecord
from vaultline.lifecycle.store import external_notes, frontmatter, layout, listing, properties, status_codes
from vaultline.lifecycle.store.properties import Fields, Trait
from vaultline.lifecycle.store.vault import Vault

_URL_PATTERN = r"(?i)\b(?:[a-z][a-z+]{1,12}://|www\.)[^\s)>\]]+"
_FENCE_PATTERN = r"[\s>]*(?:[-*+] +|\d+\. +)?(?P<mark>`{3,}(?=[^`]*$)|~{3,})[ {.]*(?P<language>[\w+#-]*)"
_INDENTS = ("    ", "\t")
_MIN_SPAN_CHARS = 9

_LIST_ITEM_PATTERN = r"[ \t]*(?:[-*+•–][ \t\u00a0]*|\d+[.)][ \t]+)(?:\[[ xX]\] +)?(?P<text>.*\w.*)"
_TABLE_RULE_PATTERN = r"\s*\|[\s:|-]+"
_LINK_TARGET_PATTERN = r"\]\(.*?\)|\\?\|[^|\[]*?\]\]"
_TERM_SEPARATOR_PATTERN = r"[,;](?!\d)|[、，；]|\s/\s"
_COMMENT_START_PATTERN = r"(?::|\s[-–—])\s+"
_LEGAL_SUFFIX_PATTERN = (
    r"(?i)(?:inc|ltd|limited|llc|llp|lp|plc|co|corp|gmbh|ag|s\.?a|s\.?l|[bn]\.?v|co\.? ltd|[js]r)\.?"
)
_MARKUP_CHARS = " \t\u00a0*_`\"'“”‘’[],;"
_MAX_BARE_TERM_WORDS = 4

_TERMS_PREFIX = layout.PRIVATE_TERMS.removesuffix(".md")  # also matches sync conflict copies
_SPECIAL_PATH_PREFIXES = (
    _TERMS_PREFIX,
    layout.WAIVERS,
    layout.SYSTEM,
    layout.CANDIDATES,
    *layout.UNREVIEWED_PREFIXES,
    layout.STATE,
    layout.PROJECT_DIRECTORY,
    layout.DOCUMENTS,
    layout.DEVICES,
)


class ParsedNote:
    """A note's front matter and body, from which private passages are extracted."""

    def __init__(self, vault: Vault, path: str, content: str) -> None:
        self._vault = vault
        self._path = path
        content = text.normalize_newlines(content).replace("\0", "").replace("\u00a0", " ")
        self.fields: Fields
        try:
            self.fields, self.body = frontmatter.parse_document(content, vault.policy.limits)
        except frontmatter.FrontMatterError:
            self.fields, self.body = {}, content
        self.id = properties.get_string(self.fields, "id")
        self._is_managed = external_notes.is_native_note(vault, path, self.fields)
        self.kind = properties.get_string(self.fields, "kind") if self._is_managed else ""
        self.head_commit = properties.get_string(self.fields, properties.HEAD_COMMIT) if self._is_managed else ""

    @property
    def is_shareable(self) -> bool:
        """The label applies whatever the note's status, except that rejecting a note revokes it."""
        return properties.is_true(self.fields, "shareable") and not self.is_rejected

    @property
    def is_rejected(self) -> bool:
        return status_codes.normalize_status(properties.get_string(self.fields, "status")) == status_codes.REJECTED

    @property
    def is_unedited_template(self) -> bool:
        if layout.get_top_directory(self._path) not in (layout.SYSTEM, layout.PROJECT_DIRECTORY, layout.DEVICES):
            return False
        lines = (line.strip() for line in self.body.split("\n") if self._vault.policy.marker_prefix not in line)
        return all(line in _load_template_lines() for line in lines if line)

    def extract_spans(self) -> list[str]:
        policy = self._vault.policy
        hidden_keys = properties.select_names(Trait.CONTROL, Trait.METADATA) if self._is_managed else ()
        keys = [key for key in self.fields if key not in hidden_keys]
        classifier = _load_classifier(self._vault.connection.cache_dir)
        prose = [self.body, *(part for key in keys for part in self._list_property_texts(key, classifier))]
        span_groups = (_extract_span_variants(part, policy.marker_prefix, classifier) for part in prose if part)
        return ["\n".join(lines) for spans in span_groups for lines in spans]

    def _list_property_texts(self, key: str, classifier: public_text.Classifier) -> list[str]:
        """Return the text of the property `key`. Each trigger is a text of its own, so a list is not a sentence."""
        if key not in properties.select_names(Trait.TRIGGER):
            return [properties.get_string(self.fields, key)]
        from vaultline.lifecycle.store import note_triggers  # most notes have no trigger

        values = note_triggers.get_trigger_values(self.fields, key)
        if not self._is_managed:  # the property may have another meaning
            return values
        if key == "errors":
            max_words = self._vault.policy.vault_text.words - 1
            return [value for value in values if len(value.split()) > max_words or classifier.has_record_value(value)]
        return [f"`{value}`" for value in values]

    def extract_passages(self) -> list[Passage]:
        """Return the note's passages, except those that the repository already tracked when the note was written."""
        vault = self._vault
        is_work = self._path.startswith(layout.UNREVIEWED_PREFIXES) or self.kind in ("handoff", "session", "task")
        salt = vault.connection.agent_profile_id
        spans = self.extract_spans()
        joined_spans = list(map(_load_classifier(vault.connection.cache_dir).join_code_spans, spans))
        passages = split_passages(joined_spans, is_work, salt, vault.policy)
        project_keys = properties.get_passage_keys(self.fields) if self._is_managed else set()
        if not project_keys:
            return passages
        # Release 0.2 recorded the keys of passages whose code spans were not joined.
        recorded_passages = passages
        if joined_spans != spans:
            recorded_passages = passages + split_passages(spans, is_work, salt, vault.policy)
        project_words = {
            tuple(unpack_hashes(packed))
            for key, packed, *_ in recorded_passages
            if key[: properties.PASSAGE_KEY_CHARS] in project_keys
        }
        return [passage for passage in passages if tuple(unpack_hashes(passage[1])) not in project_words]


def get_passage_key(passage: Passage) -> str:
    key, *_ = passage
    return key


def extract_private_passages(vault: Vault, path: str, content: str) -> list[Passage]:
    """Return the passages that would be indexed as private if `content` were stored at `path`."""
    note = ParsedNote(vault, path, content)
    return [] if note.is_shareable else note.extract_passages()


@functools.lru_cache(1)
def _load_classifier(cache_directory: str) -> public_text.Classifier:
    return public_text.Classifier(Cache(cache_directory))


@functools.cache
def _load_template_lines() -> frozenset[str]:
    names = [f"{group}/{name}" for group in ("vault", "records") for name in templates.list_templates(group)]
    return frozenset(line.strip() for name in names for line in templates.render_template(name).split("\n")) - {""}


def _extract_span_variants(body: str, marker_prefix: str, classifier: public_text.Classifier) -> list[list[str]]:
    """Return the spans of `body`, plus those of its rendered text, which is what an agent receives and may repeat."""
    source_spans = _split_private_spans(body, marker_prefix, classifier)
    if not any(substring in body for substring in ("[[", "data:", "<svg")):
        return source_spans
    from vaultline.lifecycle.store import markdown  # imported lazily, since most notes do not need it

    source_lines = {_normalize_line(" ".join(lines)) for lines in source_spans}
    rendered_spans = _split_private_spans(markdown.render_text(body), marker_prefix, classifier)
    return source_spans + [lines for lines in rendered_spans if _normalize_line(" ".join(lines)) not in source_lines]


def _split_private_spans(body: str, marker_prefix: str, classifier: public_text.Classifier) -> list[list[str]]:
    """Split `body` into spans of private lines. Code, URLs, markers and template lines end a span."""
    spans: list[list[str]] = [[]]
    lines = classifier.remove_licences(body).split("\n")
    template_lines = _load_template_lines()
    for line in _list_prose_lines(lines, classifier):
        if line is None or line.strip() in template_lines or marker_prefix in line or classifier.is_code_line(line):
            spans.append([])
        elif line.strip():
            first_segment, *segments = _split_at_urls(line)
            spans[-1].append(first_segment)
            spans += [[segment] for segment in segments]
    return [span for span in spans if sum(map(len, span)) >= _MIN_SPAN_CHARS]


def _list_prose_lines(lines: list[str], classifier: public_text.Classifier) -> Iterator[str | None]:
    """Yield the lines that are not in a block of code, and None at each fence and in place of each such block.

    Stored format: passage hashes depend on these rules, which guard more text than CommonMark's would. Any fence that
    is long enough closes a block, and the lines after an unclosed fence are prose.
    """
    index = 0
    while index < len(lines):
        line = lines[index]
        opening_fence = _match_fence(line)
        if opening_fence:
            closing_indexes = (i for i in range(index + 1, len(lines)) if _is_closing_fence(lines[i], opening_fence))
            end = next(closing_indexes, len(lines))
            block = lines[index + 1 : end]
            yield None
            if end == len(lines):  # an unclosed fence may be followed by prose
                yield from block
            elif not classifier.is_code_block(opening_fence["language"], block):
                yield from map(public_text.separate_fields, block)
            yield None
            index = end + 1
        elif line.startswith(_INDENTS) and line.strip() and not (index and lines[index - 1].strip()):
            end = next((i for i in range(index, len(lines)) if _is_indented_block_end(lines[i])), len(lines))
            block = lines[index:end]
            yield from [None] if classifier.is_code_block("", block) else block
            index = end
        else:
            yield line
            index += 1


def _match_fence(line: str) -> re.Match[str] | None:
    return re.match(_FENCE_PATTERN, line) if "``" in line or "~~" in line else None


def _is_closing_fence(line: str, opening_fence: re.Match[str]) -> bool:
    fence = _match_fence(line)
    return bool(fence and fence["mark"].startswith(opening_fence["mark"]))


def _is_indented_block_end(line: str) -> bool:
    return bool(line.strip() and not line.startswith(_INDENTS)) or bool(_match_fence(line))


def _split_at_urls(line: str) -> list[str]:
    return re.split(_URL_PATTERN, line) if "://" in line or "www." in line.lower() else [line]


def _normalize_line(line: str) -> str:
    return "".join(re.findall(r"\w+", line.casefold()))


def parse_terms(body: str) -> list[str]:
    lines = re.sub(r"(?s)<!--.*?-->", "", body).split("\n")
    terms = []
    for entry in _iter_term_entries(lines):
        term = _strip_comment(entry).strip(_MARKUP_CHARS)
        terms += [term, *_split_terms(term)]
    return list(dict.fromkeys(filter(None, terms)))


def _iter_term_entries(lines: list[str]) -> Iterator[str]:
    """Yield list items, the first cell of each table row, and lines that are too short to be prose."""
    for raw_line, next_line in itertools.zip_longest(lines, lines[1:], fillvalue=""):
        line = re.sub(_LINK_TARGET_PATTERN, "", raw_line).strip()
        item = re.fullmatch(_LIST_ITEM_PATTERN, line)
        if line.startswith("|"):
            is_header = re.fullmatch(_TABLE_RULE_PATTERN, line) or re.fullmatch(_TABLE_RULE_PATTERN, next_line)
            first_cell, _, _ = line.removeprefix("|").partition("|")
            if not is_header:
                yield first_cell
        elif item:
            yield item["text"]
        elif line[:1].isalnum() and not line.endswith((":", ".")):
            parts = re.split(_TERM_SEPARATOR_PATTERN, line)
            if all(len(part.split()) <= _MAX_BARE_TERM_WORDS for part in parts):
                yield line


def _strip_comment(entry: str) -> str:
    """Strip a trailing comment. Capitalized words after a colon or dash stay, as in "Project: Falcon"."""
    entry = re.sub(r"\s+\([^()]*\)\s*$", "", entry)
    name, *rest = re.split(_COMMENT_START_PATTERN, entry, maxsplit=1)
    is_comment = name.endswith("**") or any(word[0].islower() for word in " ".join(rest).split())
    return name if is_comment else entry


def _split_terms(entry: str) -> list[str]:
    """Split "Acme, Globex" into terms, but omit the second part of "Acme, Inc." or "Acme, our client"."""
    parts = [_strip_comment(part).strip(_MARKUP_CHARS) for part in re.split(_TERM_SEPARATOR_PATTERN, entry)]
    is_capitalised = entry[:1].isupper()
    names = (part for part in parts if not re.fullmatch(_LEGAL_SUFFIX_PATTERN, part))
    return [name for name in names if not (is_capitalised and name[:1].islower())]


def get_path_role(path: str) -> str:
    """Return a key that is equal for two paths only if the same content is extracted identically at both."""
    prefix = next((prefix for prefix in _SPECIAL_PATH_PREFIXES if path.startswith(prefix)), "")
    return f"{prefix} {_is_note(path)}"


def _is_note(path: str) -> bool:
    return path.endswith(listing.TEXT_SUFFIXES) and not path.startswith(layout.DOCUMENTS)


def _list_decodings(data: bytes, path: str, is_truncated: bool) -> list[str]:
    """Decode `data` in every legacy encoding that fits, since a file does not declare its encoding."""
    decodings = [text.decode_bytes(data, path, "replace")]
    replacement_char = "\ufffd"
    decoded_text = decodings[0].removesuffix(replacement_char) if is_truncated else decodings[0]
    if decoded_text.count(replacement_char) > data.count(replacement_char.encode()):
        decodings += text.decode_code_pages(data)
    return decodings


class VaultFile:
    """A vault file. Construction computes `content_hash` without parsing, and raises `OSError` if it is unreadable."""

    def __init__(self, vault: Vault, path: str, metadata: listing.FileMetadata) -> None:
        if metadata.problem:
            raise OSError
        self._vault = vault
        self._path = path
        self._size = metadata.size
        max_bytes = vault.policy.limits.note_bytes
        with open(vault.get_path(path), "rb") as file:
            self._head = file.read(max_bytes)
        if metadata.size and not self._head:
            raise OSError
        self._is_truncated = metadata.size > max_bytes
        self._digest = text.hash_sha256(self._head)
        self._file_hash = None if self._is_truncated else file_hashes.hash_content(self._head)
        is_attachment = not _is_note(path) and metadata.size <= vault.policy.vault.original_max_bytes
        if self._is_truncated and (is_attachment or path.startswith(layout.DOCUMENTS)):
            self._digest = files.hash_chunks(files.iter_chunks(vault.get_path(path)))
            self._file_hash = file_hashes.hash_chunks(files.iter_chunks(vault.get_path(path)))
        self.content_hash = self._hash_with_salt(f"{get_path_role(path)} {self._digest}")[:32]

    def _hash_with_salt(self, value: str) -> str:
        return file_hashes.salt_digest(value, self._vault.connection.agent_profile_id)

    def extract_record(self) -> TextRecord:
        record = TextRecord(self.content_hash)
        if self._path.startswith(layout.DOCUMENTS):
            if self._size:
                record.original_hash = (self._digest, self._size)
        elif _is_note(self._path):
            if not self._extract_note(record):
                return record
        elif self._path.startswith(layout.SYSTEM) and self.parse_notes()[0].is_unedited_template:
            return record
        if self._file_hash:
            record.copy_hash = (self._hash_with_salt(self._file_hash.digest), self._file_hash.size)
        return record

    def parse_notes(self) -> list[ParsedNote]:
        contents = _list_decodings(self._head, self._path, self._is_truncated)
        return [ParsedNote(self._vault, self._path, content) for content in contents]

    def _extract_note(self, record: TextRecord) -> bool:
        """Fill `record` from the note. Return whether an exact copy of the file is private too."""
        notes = self.parse_notes()
        note, *_ = notes
        record.id = note.id
        record.head_commit = note.head_commit
        record.is_from_other_device = note.fields.get("device") not in (None, self._vault.connection.device_id)
        if self._path.startswith(layout.WAIVERS):
            record.waivers = re.findall(r"\b[0-9a-f]{16}\b", note.body)
        elif self._path.startswith(_TERMS_PREFIX):
            record.terms = [term for variant in notes for term in parse_terms(variant.body)]
        elif note.kind in ("lease", "link"):
            return False
        elif note.is_shareable:
            record.shareable_text = "\n\n".join(span for variant in notes for span in variant.extract_spans())
            return False
        else:
            record.passages = [passage for variant in notes for passage in variant.extract_passages()]
        return not note.is_unedited_template


def read_notes(vault: Vault, path: str) -> list[ParsedNote]:
    """Parse the file at `path` in each encoding that fits. Return an empty list if it is unreadable or not a note."""
    metadata = listing.read_metadata(vault.get_path(path))
    try:
        return VaultFile(vault, path, metadata).parse_notes() if metadata and _is_note(path) else []
    except OSError:
        return []
