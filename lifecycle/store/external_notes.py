"""Interpret the properties and status of notes that Vaultline did not write."""

import itertools
import re
from typing import TYPE_CHECKING

from vaultline.lifecycle.store import conflict_copies, dates, layout, markdown, properties, status_codes
from vaultline.lifecycle.store.properties import Fields, Trait, Value
from vaultline.lifecycle.store.vault import Vault

if TYPE_CHECKING:
    from vaultline.policies.models import NoteRules, StatusWords

_DEVICE_ID_PATTERN = r"[^\W_][\w.-]*"

_STATUS_LINE_PATTERN = r"(?i)[\s>|*_+#-]*status[\s*_]*(?:::?|：|\|)(?P<value>.*)"
_LABELLED_LINE_PATTERN = r"[^:：|]{0,40}[:：|]|\W*$|#"
_MAX_HEADER_LINES = 20
_MAX_SECTION_LINES = 5
_MAX_STATUS_CHARS = 1000


def is_native_note(vault: Vault, path: str, fields: Fields) -> bool:
    """Return whether a note has a generated id, or a `path` that gives it a role, such as profile or handoff."""
    if conflict_copies.is_generated_id(properties.get_string(fields, "id")) or path in vault.profile_paths.values():
        return True
    is_state = path.startswith(f"{layout.STATE}/") and not path.startswith(f"{layout.CANDIDATES}/")
    return is_state or path.startswith(f"{layout.SYSTEM}/")


def select_inert_fields(vault: Vault, path: str, fields: Fields) -> dict[str, Value]:
    """Return the properties of an external note that must be treated as plain text."""
    return {key: value for key, value in fields.items() if not _is_active_field(vault, path, fields, key)}


def _is_active_field(vault: Vault, path: str, fields: Fields, key: str) -> bool:
    value = properties.get_string(fields, key)
    value_type = properties.get_type(key)
    is_vault_only = key in properties.select_names(Trait.VAULT_ONLY)
    if is_vault_only and layout.get_top_directory(path) not in (*layout.WORKING_SET, layout.ARCHIVE):
        return False
    if value_type == "date":
        return dates.is_date(value)
    if value_type == "boolean":
        return properties.is_true(fields, key) or value.lower() in vault.policy.notes.blanks
    if value_type == "name" and (value.lower() in vault.policy.notes.blanks or properties.has_placeholder(value)):
        return False
    match key:
        case "id":
            is_short = len(value) <= vault.policy.limits.title_bytes
            return fields[key] == value and is_short and value.isprintable()
        case "status":
            statuses = (status_codes.APPROVED, status_codes.CANDIDATE, *status_codes.INACTIVE_STATUSES)
            return status_codes.normalize_status(value) in statuses
        case "kind":
            return value.lower() in vault.policy.notes.kinds
        case "scope":
            return value != "device" or bool(re.fullmatch(_DEVICE_ID_PATTERN, properties.get_string(fields, "device")))
        case "target":
            return value in vault.profile_paths and layout.get_top_directory(path) in (layout.STATE, layout.ARCHIVE)
        case "depends_on":
            return "[[" not in value
        case "private":
            return value.startswith(vault.policy.marker_prefix)
    return True


def parse_status(raw_status: str, body: str, rules: NoteRules) -> str:
    """Map `raw_status`, or the status in `body`, to a status code: `approved` unless it is inactive or proposed."""
    status = status_codes.normalize_status(raw_status)
    if status in (status_codes.APPROVED, *status_codes.INACTIVE_STATUSES):
        return status
    if status in rules.blanks:
        raw_status = _find_body_status(body, rules)
    return _classify_status(raw_status[:_MAX_STATUS_CHARS], rules.statuses) if raw_status else status_codes.APPROVED


def _classify_status(raw_status: str, keywords: StatusWords) -> str:
    """Return the latest lifecycle stage in `raw_status`, which often lists its history in any order."""
    effective_text = re.sub(r"~~.*?~~|\[ \].*", "", raw_status.lower()).replace("[x]", "")
    parts = re.split(r"[\n,;.(→]|->| [-–—] ", effective_text)
    clauses = [" ".join(re.findall(r"[^\W\d_]+|\d+|(?<=\w )\[", part)) for part in parts]
    phrases_by_status = {
        status_codes.SUPERSEDED: keywords.superseded,
        status_codes.RETIRED: keywords.retired,
        status_codes.REJECTED: keywords.rejected,
        status_codes.APPROVED: keywords.agreed,
        status_codes.CANDIDATE: keywords.proposed,
    }
    for status, phrases in phrases_by_status.items():
        if any(_matches_keyword(clause, phrase, keywords) for clause in clauses for phrase in phrases):
            return status
    return status_codes.APPROVED


def _matches_keyword(clause: str, phrase: str, keywords: StatusWords) -> bool:
    """Return whether `clause` states `phrase` as a status: `rejected on 3 May` does, `rejected options` does not."""
    clause = clause.lstrip("0123456789 [").removeprefix("status ") + " "
    if not clause.startswith(phrase + " "):
        return False
    remainder = clause.removeprefix(phrase).strip()
    if remainder.startswith(tuple(keywords.partly)):
        return False
    next_word, _, _ = remainder.partition(" ")
    if not next_word.isalpha() or next_word in keywords.joiners or phrase.endswith(" by"):
        return True
    return bool(re.fullmatch(r"\w+ [\d ]+", remainder))  # a month and a year


def _find_body_status(body: str, rules: NoteRules) -> str:
    """Return the status text in `body`, or "". Except in a decision record, only a status near the top applies."""
    if "status" not in body.lower():
        return ""
    body = markdown.render_text(body)
    headings = list(markdown.iter_headings(body))
    names = [heading.text.lower().strip("0123456789.:*_ ") for heading in headings]
    is_decision_record = any(name.startswith(tuple(rules.decision_headings)) for name in names)
    if names.count("status") == 1:
        index = names.index("status")
        if is_decision_record or index <= 1:
            next_headings = headings[index + 1 :]
            end = next_headings[0].start if next_headings else len(body)
            return "\n".join(_split_nonblank_lines(body[headings[index].end : end])[:_MAX_SECTION_LINES])
    spans = itertools.takewhile(lambda span: span[0] != markdown.FENCE, markdown.iter_spans(body))
    before_first_fence = "".join(text for _, text in spans)
    return _find_header_status(_split_nonblank_lines(before_first_fence)[:_MAX_HEADER_LINES], is_decision_record)


def _split_nonblank_lines(content: str) -> list[str]:
    return [line for line in content.splitlines() if line.strip()]


def _find_header_status(lines: list[str], is_decision_record: bool) -> str:
    """Return the value of the `Status:` line among the labelled lines under the title, or ""."""
    for index, line in enumerate(lines):
        match = re.match(_STATUS_LINE_PATTERN, line)
        if match:
            return match["value"]
        starts_section = index > 0 and line.startswith("#")
        is_prose = index > 0 and not re.match(_LABELLED_LINE_PATTERN, line)
        if starts_section or (is_prose and not is_decision_record):
            break
    return ""
