"""Parse flat YAML front matter, and edit one property without changing other lines.

Each top-level key is parsed separately, and a plain value stays text: `id: 0123` and `title: Re: plan` are verbatim.
"""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from vaultline.core.errors import VaultlineError
from vaultline.core.text import detect_newline, format_size, normalize_newlines
from vaultline.lifecycle.store import properties
from vaultline.lifecycle.store.properties import Trait, Value

if TYPE_CHECKING:
    from vaultline.policies.models import Limits

type FieldChanges = Mapping[str, Value | bool | None]

_ITEM_PATTERN = r"""[^\s\[\]{}"'&*!|>#,:?-][^\[\]{}"#,:\n]*"""
_YAML_SYNTAX_PATTERN = r"""[\[{"'&]|!!\w+(?:\s|$)|[|>][-+\d]{0,2}(?:\s+#.*)?$"""
_COMMENT_PATTERN = r"(?:^|\s)#(?:\s|$)"  # `#tag` and `#12` are text, not comments
_PLAIN_SCALAR_PATTERN = r"[^\W\d][\w./ -]*(?<! )|\d{4}-\d\d-\d\d(?:T[\d:.+-]+)?|[1-9]\d{0,5}"
_YAML_KEYWORDS = ("true", "false", "yes", "no", "on", "off", "null", "y", "n")
_OPENING_PATTERN = re.compile(r"\s*---+[ \t]*(?:\r\n|\r|\n)")
_CLOSING_PATTERN = re.compile(r"(?<=[\r\n])(?P<margin>[ \t]*)(?:---+|\.\.\.)[ \t]*(?:\r\n|\r|\n|\Z)")
_KEY_PATTERN = re.compile(
    r"""[ \t]*["']?(?P<key>[^\s:：#"'\[{-][^:："]{0,80}?)["']?[ \t]*[:：](?P<value>.*)""", re.DOTALL
)
_WORD_SEPARATOR_PATTERN = re.compile(r"[\s-]+")
_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")
_UNCLOSED_SCAN_CHARS = 4096


class InvalidValueError(VaultlineError):
    """A property value is invalid. The message never quotes the value."""


class FrontMatterError(VaultlineError):
    """Front matter is invalid. The message gives the line number and the cause, and never quotes the text."""


def parse_value(inline_text: str, extra_lines: list[str], max_depth: int, *, keep_comment: bool = False) -> Value:
    """Parse a property value from `inline_text`, which follows the key on its line, and the continuation lines."""
    inline_text = inline_text.strip()
    if not extra_lines:
        if inline_text.startswith(("{{", "{%")):  # a template placeholder, which YAML would parse as a mapping
            return inline_text
        if inline_text[:1].isalnum() or not re.match(_YAML_SYNTAX_PATTERN, inline_text):
            if keep_comment or "#" not in inline_text:
                return inline_text
            return re.split(_COMMENT_PATTERN, inline_text)[0].rstrip()
        if re.fullmatch(r'"[^"\\]*"', inline_text):
            return inline_text.strip('"').strip()
        if re.fullmatch(rf"\[ *(?:{_ITEM_PATTERN}(?:, *{_ITEM_PATTERN})*)?\]", inline_text):
            return [item.strip() for item in inline_text.strip("[]").split(",") if item.strip()]
    elif not inline_text and (items := _parse_simple_list(extra_lines)):
        return items
    source = f"{inline_text}\n{''.join(extra_lines)}"
    value = _parse_yaml(source, max_depth)
    if value is None and "\t" in source:  # users indent with tabs, which YAML forbids
        value = _parse_yaml(source.replace("\t", "  "), max_depth)
    if value is not None:
        return value
    # An unclosed quote may have consumed the note's `status`.
    if re.search(r"(?im)^\s*status\s*:", "".join(extra_lines)):
        raise InvalidValueError("the property value is not valid YAML")
    if extra_lines:
        lines = (line.strip().removeprefix("- ") for line in (inline_text, *extra_lines))
        return [line for line in lines if line]
    return inline_text  # such as `title: [WIP] plan`


def _parse_simple_list(lines: list[str]) -> list[str] | None:
    """Return the items if each of `lines` is one plain list item, or else None. Indentation may be uneven."""
    items = []
    for line in lines:
        match = re.fullmatch(rf"\s*- +(?P<item>{_ITEM_PATTERN})\s*", line)
        if not match:
            return None
        items.append(match["item"].strip())
    return items


class _ScalarCollector:
    """Collects the scalars of a YAML value in order, each prefixed with its mapping keys."""

    def __init__(self) -> None:
        self.values: list[str] = []
        self._keys: list[str | None] = []
        """For each open collection: the current key, None if a mapping expects a key, or "" in a list."""

    def open_collection(self, *, is_map: bool) -> None:
        self._keys.append(None if is_map else "")

    def close(self) -> None:
        self._keys.pop()
        self._end_value()

    def add(self, scalar: str) -> None:
        if self._keys and self._keys[-1] is None:
            self._keys[-1] = scalar or "?"
            return
        self.values.append(": ".join(filter(None, [*self._keys, scalar])))
        self._end_value()

    def _end_value(self) -> None:
        if self._keys and self._keys[-1]:
            self._keys[-1] = None


def _parse_yaml(source: str, max_depth: int) -> Value | None:
    """Parse a scalar, or flatten a collection to its scalars (`key: value` in a mapping). Return None if invalid."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    depth_error = InvalidValueError(f"the property value is nested more than {max_depth} levels deep")
    if re.search(rf"(?:[\[{{]\s*){{{max_depth + 1}}}", source):
        raise depth_error  # checked first, because the YAML scanner is slow on a long run of brackets
    collector = _ScalarCollector()
    depth = peak_depth = -1  # the wrapping `key:` mapping does not count
    try:
        for event in YAML(typ="base").parse(f"key: {source}"):
            if isinstance(event, events.AliasEvent):
                if re.search(r"[*./]", event.anchor):  # an unquoted glob such as `*.sql`, as in Cursor's rules
                    return None
                raise InvalidValueError("YAML aliases are not supported", "replace the alias with its value")
            if isinstance(event, events.ScalarEvent):
                collector.add(event.value.strip())
            elif isinstance(event, events.CollectionEndEvent):
                depth -= 1
                collector.close()
            elif isinstance(event, events.CollectionStartEvent):
                depth += 1
                collector.open_collection(is_map=depth > 0 and isinstance(event, events.MappingStartEvent))
                peak_depth = max(peak_depth, depth)
                if depth > max_depth:
                    raise depth_error
    except YAMLError, ValueError, OverflowError:
        return None
    _key, *values = collector.values
    return values if peak_depth > 0 else "".join(values)


def format_value(value: Value | bool) -> str:
    """Format `value` on one line, so that a YAML parser reads it back unchanged."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{', '.join(map(_quote_string, value))}]"
    if re.fullmatch(_PLAIN_SCALAR_PATTERN, value) and value.lower() not in _YAML_KEYWORDS:
        return value
    return _quote_string(value)


def _quote_string(value: str) -> str:
    quoted = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match.group()):04x}", quoted)


class _Bounds(NamedTuple):
    """The offsets of the start and end of the properties, and of the start of the body."""

    start: int
    end: int
    body_start: int


class _Entry:
    """A property and its lines. A comment or a blank line has the key ""."""

    def __init__(self, line_number: int, line: str, key: str = "", value: str = "") -> None:
        self.line_number = line_number
        self.line = line
        self.key = key
        self.value = value
        """The text after the colon on the first line."""
        self.extra_lines: list[str] = []


def _get_indent(line: str) -> str:
    return line.removesuffix(line.lstrip())


def _split_content_lines(block: str) -> list[str]:
    return [line for line in block.splitlines() if line.strip() and not line.lstrip().startswith("#")]


def _find_closing_line(text: str, start: int) -> re.Match[str] | None:
    """Find the closing delimiter. An indented one is part of a value if properties continue to an unindented one."""
    candidates = _CLOSING_PATTERN.finditer(text, start)
    first_match = next(candidates, None)
    if not first_match or not first_match["margin"]:
        return first_match
    preceding_lines = _split_content_lines(text[start : first_match.start()])
    if not preceding_lines or len(first_match["margin"]) <= len(_get_indent(preceding_lines[0])):
        return first_match
    unindented = next((candidate for candidate in candidates if not candidate["margin"]), None)
    if not unindented:
        return first_match
    lines_between = _split_content_lines(text[first_match.end() : unindented.start()])
    prefixes = (" ", "\t", "-", "]", "}")
    is_value_continued = all(line.startswith(prefixes) or _KEY_PATTERN.match(line) for line in lines_between)
    return unindented if is_value_continued else first_match


def _find_bounds(text: str) -> _Bounds | None:
    opening = _OPENING_PATTERN.match(text)
    if not opening:
        return None
    start = opening.end()
    closing = _find_closing_line(text, start)
    end = closing.start() if closing else start + _UNCLOSED_SCAN_CHARS
    block = text[start:end]
    lines = _split_content_lines(block)
    if lines and not _KEY_PATTERN.match(lines[0]) and not re.search(r"(?im)^\W*status\b", block):
        return None  # a horizontal rule
    if not closing:
        line_number = opening.group().count("\n")
        raise FrontMatterError(f"line {line_number}: the front matter is never closed", "add a line with `---`")
    return _Bounds(start, end, closing.end())


def _is_continuation(entry: _Entry, line: str, indent: str) -> bool:
    """Return whether `line` continues the value of `entry`. A `status` indented by mistake does not."""
    content = line.lstrip()
    if not content or line[0].isalnum():
        return False
    if len(_get_indent(line)) <= len(indent) and not content.startswith(("-", "]", "}")):
        return False
    is_plain = re.match(r"""\s*(?>(?:[&!]\S+\s+)*)[^\s|>\[{"'#]""", entry.value)
    return not (is_plain and re.match(r"(?i)status\s*:", content))


def _parse_entries(block: str, first_line_number: int) -> list[_Entry]:
    entries: list[_Entry] = []
    pending_entries: list[_Entry] = []  # comments and blank lines, part of a value if it continues after them
    indent = ""
    for line_number, line in enumerate(_LINE_PATTERN.findall(block), first_line_number):
        if entries and _is_continuation(entries[-1], line, indent):
            entries[-1].extra_lines += [*(pending.line for pending in pending_entries), line]
            pending_entries = []
        elif not line.strip() or line.lstrip().startswith("#"):
            pending_entries.append(_Entry(line_number, line))
        else:
            match = _KEY_PATTERN.match(line)
            if not match and properties.has_placeholder(line):
                pending_entries.append(_Entry(line_number, line))
                continue
            if not match:
                raise FrontMatterError(f"line {line_number}: expected `key: value` in the front matter")
            if not entries:
                indent = _get_indent(line)
            key = _WORD_SEPARATOR_PATTERN.sub("_", match["key"].lower())
            entries += [*pending_entries, _Entry(line_number, line, key, match["value"])]
            pending_entries = []
    return entries + pending_entries


def parse_document(text: str, limits: Limits) -> tuple[dict[str, Value], str]:
    """Return the properties of `text`, with lowercase keys, and its body."""
    bounds = _find_bounds(text)
    if not bounds:
        return {}, text
    block = text[bounds.start : bounds.end]
    if len(block) > limits.front_matter_bytes:
        raise FrontMatterError(f"the front matter is over the limit of {format_size(limits.front_matter_bytes)}")
    fields: dict[str, Value] = {}
    for entry in _parse_entries(block, text.count("\n", 0, bounds.start) + 1):
        if not entry.key:
            continue
        is_title = entry.key == "title"
        try:
            value = parse_value(entry.value, entry.extra_lines, limits.front_matter_depth, keep_comment=is_title)
        except InvalidValueError as error:
            raise FrontMatterError(f"line {entry.line_number}: {error.cause}", error.fix) from None
        previous_value = fields.setdefault(entry.key, value)
        if previous_value == value:
            continue
        if entry.key in properties.select_names(Trait.SINGLE_VALUED):
            raise FrontMatterError(f"line {entry.line_number}: a property is given twice, with different values")
        fields[entry.key] = [*properties.split_list(previous_value), *properties.split_list(value)]
    return fields, text[bounds.body_start :]


def _rewrite_entry(entry: _Entry, value: Value | bool) -> str:
    """Return the line of `entry` with a new `value`, preserving its key spelling, comment and line ending."""
    head = entry.line.removesuffix(entry.value)
    comment = re.search(r"""\s+#\s[^"'\r\n]*(?=[\r\n])""", entry.value)
    comment_text = comment.group() if comment and not entry.extra_lines else ""
    last_line = entry.extra_lines[-1] if entry.extra_lines else entry.line
    newline = last_line.removeprefix(last_line.rstrip("\r\n"))
    return f"{head} {format_value(value)}{comment_text}{newline}"


def update_fields(text: str, changes: FieldChanges) -> str:
    """Set the properties in `changes`, removing those whose value is None. All other bytes are preserved."""
    newline = detect_newline(text)
    bounds = _find_bounds(text)
    if not bounds:
        delimiter = f"---{newline}"
        text = delimiter + delimiter + text
        bounds = _Bounds(len(delimiter), len(delimiter), 2 * len(delimiter))
    entries = _parse_entries(text[bounds.start : bounds.end], 1)
    lines = []
    indent = ""
    for entry in entries:
        if entry.key:
            indent = _get_indent(entry.line)
        if entry.key not in changes:
            lines += [entry.line, *entry.extra_lines]
            continue
        value = changes[entry.key]
        if value is not None:
            lines.append(_rewrite_entry(entry, value))
    existing_keys = {entry.key for entry in entries}
    for key, value in changes.items():
        if key not in existing_keys and value is not None:
            lines.append(f"{indent}{key}: {format_value(value)}{newline}")
    return text[: bounds.start] + "".join(lines) + text[bounds.end :]


def replace_body(text: str, body: str) -> str:
    """Replace the body of `text`, converting `body` to the line endings of `text`."""
    bounds = _find_bounds(text)
    newline = detect_newline(text)
    head = text[: bounds.body_start] if bounds else ""
    if head and not head.endswith(("\r", "\n")):
        head += newline
    return head + normalize_newlines(body, newline)
