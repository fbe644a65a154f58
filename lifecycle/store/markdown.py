"""Parse Markdown: visible text, comments, embedded data, and splitting a long document into notes.

Stored format: passage hashes, tombstone hashes and import keys depend on `iter_spans`, so a CommonMark parser cannot
replace this scanner. In CommonMark, an unclosed fence runs to the end of the body, a dedented line ends a fence in a
list item, and a code span may continue on the next line. Import keys also hash the parts from `split_body`.
"""

import functools
import heapq
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from vaultline.core import text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

PROSE, FENCE, CODE, COMMENT = "prose", "fence", "code", "comment"  # also the group names in `_SPAN_PATTERN`

_INDENT_PATTERN = r"^[ \t>]*+(?:(?:[-*+]|[0-9]{1,9}[.)])[ \t]++)?"  # a fence may be in a block quote or list item
_FENCE_LINE_PATTERN = rf"(?m){_INDENT_PATTERN}(?P<mark>```+|~~~+)(?P<info>[^\n]*)"
# A comment that starts a line may span several lines; any other must end on the same line.
_SPAN_PATTERN = rf"""(?msx)
    (?P<fence> {_INDENT_PATTERN}(?:```|~~~) (?=[`~]*+[^`\n]*+\n) )
  | (?P<prose> \[\[[^\[\]\n`]*+`[^\[\]\n]*+\]\] )  # a wikilink is one thing, though its words are code
  | (?P<code> (?P<ticks>`++)[^\n]{{1,999}}?(?P=ticks) | `++ )
  | (?P<comment>
      (?: ^[ \t]*<!--(?:(?!<!--).)*?--> | ^%%.*?%% | <!--(?:(?!<!--)[^\n])*?--> | %%[^\n]*?%% ) [ \t]*\n? )"""

ELLIPSIS = "…"

_MIN_BASE64_CHARS = 1000  # a public key is shorter, and may be the note's subject
_BASE64_CLASS = r"[A-Za-z0-9+/=_-]"
_DATA_URI_PATTERN = rf"""(?x) data:(?:[\w.+-]{{1,40}}/[\w.+-]{{1,99}})?(?:;[\w=.+-]{{1,99}}){{0,4}}
    (?: ;base64,[\w+/=%-]{{32,}}+ (?>(?:\n[ \t]*+{_BASE64_CLASS}{{40,}}+)*) (?:\n[ \t]*+{_BASE64_CLASS}++(?=[)"']))?
      | ,[^\s)"<>]{{100,}}+ )"""
_MIN_LINE_CHARS = 60
_BASE64_LINES_PATTERN = rf"""(?mx) (?<!{_BASE64_CLASS}) {_BASE64_CLASS}{{{_MIN_LINE_CHARS},}}+
    (?>(?:\n[ \t]*+{_BASE64_CLASS}{{{_MIN_LINE_CHARS},}}+)*)
    (?:\n[ \t]*+ (?:{_BASE64_CLASS}{{20,}}+|[A-Za-z0-9+/]++=++) $)?"""
_SVG_TAG_PATTERN = r"<svg(?=\s++[\w:-]++=|>\s*+<)|</svg>"

_DRAWING_SCAN_CHARS = 1000
_DRAWING_FENCE_PATTERN = r"[^\n]*?[`~]{3}[ \t]*+(?:compressed-json|excalidraw|handdrawn-ink|handwritten-ink)\s"
_DRAWING_JSON_PATTERN = r"""(?x) (?:[^\n{]*+\n)? \s*+ \{ \s*+
    (?: "type":\s*+"excalidraw | "nodes":\s*+\[\s*+\{ (?=[^}]*"type":\s*+"(?:text|file|link|group)") [^}]*"x": )"""
_EXCALIDRAW_PATTERN = r"(?m)^(?:==⚠ +Switch to EXCALIDRAW VIEW|# Excalidraw Data$|```compressed-json$)"
_EXCALIDRAW_MARKUP_PATTERN = r"""(?mx)
    ^==⚠\ +Switch\ to\ EXCALIDRAW\ VIEW.*\n?
  | ^\#\#?\ (?:Excalidraw\ Data|Text\ Elements|Element\ Links|Embedded\ [Ff]iles|Drawing)$\n?
  | ^[0-9a-f]{40}:\  | \ \^[\w-]{8}$"""

_SPLIT_SEPARATORS = (b"\n#", b"\n\n", b"\n", b" ")  # in order of preference

_MAX_TITLE_OFFSET = 2000
# Up to 500 non-empty lines, and their underline. Each is parsed on demand, since a caller often needs only the first.
_LINE_GROUP_PATTERN = r"(?:.+\n?){1,500}+(?: *=.*)?"
# People omit the space in `##Details`, but `#details` is a tag.
_UNSPACED_HEADING_PATTERN = r"(?m)^( {0,3}#{2,6})(?=[^# \t\n])"
# Not a shell's `[[ -f name ]]`, nor an index such as `rows[[1]]`.
_WIKILINK_PATTERN = (
    r"(?P<embed>!)?(?<![A-Za-z0-9_\\])\[\[(?!\s)(?P<target>[^\[\]|\n]++)(?:\|(?P<alias>[^\[\]\n]*+))?\]\]"
)
_IMAGE_SIZE_PATTERN = r"(?:^|\|)[0-9]++(?:x[0-9]++)?$"


class Heading(NamedTuple):
    """`start` and `end` are offsets in the body. `end` excludes the final newline."""

    level: int
    text: str
    start: int
    end: int


def _find_fence_ends(body: str) -> dict[int, int]:
    """Map the offset of each line that could open a fence to the fence's end, in one pass even if many are unclosed."""
    ends: dict[int, int] = {}
    open_fences: dict[str, list[tuple[int, int]]] = {"`": [], "~": []}
    for line in re.finditer(_FENCE_LINE_PATTERN, body):
        delimiter = line["mark"]
        heap = open_fences[delimiter[0]]
        can_close = not line["info"].strip()
        while can_close and heap and heap[0] < (len(delimiter), line.start()):
            _, start = heapq.heappop(heap)
            ends[start] = line.end("mark")
        heapq.heappush(heap, (len(delimiter), line.start()))
    return ends


def iter_spans(body: str) -> Iterator[tuple[str, str]]:
    """Yield consecutive `(kind, span)` pairs that cover all of `body`."""
    fence_ends = _find_fence_ends(body)
    pattern = re.compile(_SPAN_PATTERN)
    position = 0
    while match := pattern.search(body, position):
        yield PROSE, body[position : match.start()]
        position = match.end()
        kind = str(match.lastgroup)
        if kind == FENCE:
            position = fence_ends.get(match.start(), position)
        yield kind, body[match.start() : position]
    yield PROSE, body[position:]


def mask_blocks(body: str) -> str:
    """Replace code fences and multi-line comments with spaces, preserving offsets and line breaks."""
    if not any(token in body for token in ("```", "~~~", "<!--", "%%")):
        return body
    return "".join(
        re.sub(r"[^\n]", " ", span) if kind in (FENCE, COMMENT) and "\n" in span.rstrip() else span
        for kind, span in iter_spans(body)
    )


def strip_comments(body: str) -> str:
    if "<!--" not in body and "%%" not in body:
        return body
    return "".join(span for kind, span in iter_spans(body) if kind != COMMENT)


def is_drawing(block: str) -> bool:
    """Return whether `block`, a code fence or a whole body, is a drawing program's data."""
    head = block[:_DRAWING_SCAN_CHARS]
    return bool(re.match(_DRAWING_FENCE_PATTERN, head) or re.match(_DRAWING_JSON_PATTERN, head))


def is_excalidraw(body: str) -> bool:
    if not any(token in body for token in ("EXCALIDRAW", "Excalidraw Data", "compressed-json")):
        return False
    return bool(re.search(_EXCALIDRAW_PATTERN, body))


def strip_excalidraw_markup(prose: str) -> str:
    """Remove the Excalidraw plugin's notice, headings and ids from `prose`, keeping the user's text."""
    return re.sub(_EXCALIDRAW_MARKUP_PATTERN, "", prose)


def strip_svg(prose: str) -> str:
    segments: list[str] = []
    position = start = depth = 0
    for tag in re.finditer(_SVG_TAG_PATTERN, prose):
        if tag[0] == "<svg":
            if not depth:
                start = tag.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                segments.append(prose[position:start])
                position = tag.end()
    return "".join(segments) + prose[position:]


def strip_embedded_data(content: str) -> str:
    if "data:" in content:
        content = re.sub(_DATA_URI_PATTERN, ELLIPSIS, content)
    if len(content) < _MIN_BASE64_CHARS or max(map(len, content.split()), default=0) < _MIN_LINE_CHARS:
        return content
    return re.sub(_BASE64_LINES_PATTERN, _replace_base64, content)


def _replace_base64(match: re.Match[str]) -> str:
    """Replace a long match with `ELLIPSIS`, unless it lacks mixed case, as checksums and table separators do."""
    span = match[0]
    is_data = len(span) >= _MIN_BASE64_CHARS and span not in (span.lower(), span.upper())
    return ELLIPSIS if is_data else span


def split_body(body: str, max_bytes: int) -> Iterator[str]:
    """Split `body` into parts of up to `max_bytes`, at headings or blank lines if possible, in code only if needed."""
    data = text.encode_utf8(body)
    prose = _mask_non_prose(body) if len(data) > max_bytes else data
    start = 0
    while len(data) - start > max_bytes:
        window = slice(start, start + max_bytes)
        length = _find_split_offset(prose[window]) or _find_split_offset(data[window])
        length = length or _find_utf8_boundary(data[window])
        yield data[start : start + length].decode()
        start += length
    yield data[start:].decode()


def _mask_non_prose(body: str) -> bytes:
    """Encode `body` with code and comments replaced by NUL bytes, preserving offsets."""
    segments = []
    for kind, span in iter_spans(body):
        data = text.encode_utf8(span)
        segments.append(data if kind == PROSE else bytes(len(data)))
    return b"".join(segments)


def _find_split_offset(window: bytes) -> int:
    """Return the offset of the preferred separator in the last two thirds of `window`, or 0."""
    for separator in _SPLIT_SEPARATORS:
        position = window.rfind(separator, len(window) // 3)
        if position > 0:
            return position
    return 0


def _find_utf8_boundary(window: bytes) -> int:
    return len(window.decode("utf-8", "ignore").encode())


@functools.cache
def _create_parser() -> MarkdownIt:
    """Create a block parser without container rules: markdown-it-py takes quadratic time on some block quotes."""
    from markdown_it import MarkdownIt  # takes longer to import than a warm hook takes to run

    return MarkdownIt("zero").enable(["code", "heading", "lheading"]).disable(["normalize", "inline"])


def iter_headings(body: str) -> Iterator[Heading]:
    """Yield the headings outside code and comments."""
    for group in re.finditer(_LINE_GROUP_PATTERN, mask_blocks(body)):
        if "#" not in group[0] and "=" not in group[0]:
            continue
        offsets = list(itertools.accumulate((len(line) + 1 for line in group[0].split("\n")), initial=group.start()))
        tokens = _create_parser().parse(re.sub(_UNSPACED_HEADING_PATTERN, r"\1 ", group[0]))
        for opening, inline in itertools.pairwise(tokens):
            # In notes, `---` under a line of text is usually meant as a separator.
            if opening.type == "heading_open" and opening.markup != "-" and opening.map and inline.map:
                text = inline.content.rpartition("\n")[2].strip()  # only the last line of an underlined paragraph
                start, end = offsets[inline.map[1] - 1], offsets[opening.map[1]] - 1
                # Stored format: import keys include the title, and an underline has always needed three characters.
                if text and (opening.markup != "=" or body[start:end].rstrip().endswith("===")):
                    yield Heading(int(opening.tag[1:]), text, start, end)


def find_title(body: str) -> str:
    """Return the first level 1 heading that starts within `_MAX_TITLE_OFFSET` characters, or ""."""
    if is_excalidraw(body):
        body = render_text(body)
    for heading in iter_headings(body):
        if heading.start > _MAX_TITLE_OFFSET:
            break
        if heading.level == 1:
            return render_text(heading.text, include_targets=False)
    return ""


def render_text(body: str, *, include_targets: bool = True) -> str:
    """Return `body` without comments, embedded data and drawings, and with each wikilink rendered as text.

    Stored format: the guard hashes this text for a note with a wikilink or embedded data.
    """
    body = strip_comments(body).strip()
    if body.startswith("{") and body.endswith("}") and is_drawing(body):
        return ""
    is_drawing_note = is_excalidraw(body)
    if is_drawing_note or any(token in body for token in ("[[", "<svg", "```", "~~~")):
        segments = []
        for kind, span in iter_spans(body):
            if kind == PROSE:
                prose = strip_excalidraw_markup(span) if is_drawing_note else span
                segments.append(_render_wikilinks(strip_svg(prose), include_targets))
            elif not (kind == FENCE and is_drawing(span)):
                segments.append(span)
        body = "".join(segments)
    return strip_embedded_data(body).strip()


def find_altered_lines(body: str) -> set[str]:
    """Return the lines of `body`, outside comments, that `render_text` changes."""
    return set(strip_comments(body).strip().splitlines()) - set(render_text(body).splitlines())


def render_value(value: str) -> str:
    """Render a property value, which is not scanned for comments or code."""
    return strip_embedded_data(_render_wikilinks(value, include_targets=True))


def _render_wikilinks(prose: str, include_targets: bool) -> str:
    if "[[" not in prose:
        return prose
    return re.sub(_WIKILINK_PATTERN, lambda link: _render_wikilink(link, include_targets), prose)


def _render_wikilink(link: re.Match[str], include_target: bool) -> str:
    """Render `link` as text. An alias is followed by its target, so that both can be searched and looked up."""
    path, *anchors = link["target"].removesuffix("\\").split("#")  # in a table, `|` is escaped
    alias = (link["alias"] or "").strip()
    if link["embed"]:
        alias = re.sub(_IMAGE_SIZE_PATTERN, "", alias).removesuffix("\\")
    if alias or link["embed"]:
        _, _, path = path.rpartition("/")
    names = [path.strip().removesuffix(".md"), *(anchor for anchor in anchors if not anchor.startswith("^"))]
    target = " > ".join(filter(None, names))
    if not alias:
        return target
    if not include_target or target.casefold() in alias.casefold():
        return alias
    if target.endswith(f" > {alias}"):
        return target
    return f"{alias} ({target})"
