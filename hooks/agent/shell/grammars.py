"""Build syntax trees, with workarounds for valid scripts that the grammars misparse.

A workaround masks the source: the parser reads a copy of equal length in which some bytes are replaced. All text is
then read from the original at the same offsets, so a mask inside a string or a here-document changes nothing.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Language, Node, Parser

_CHUNK_BYTES = 4096
# Each pattern's first group is replaced by the mask, padded with its last byte.
_BASH_MASKS = (
    (rb"(<<<|<>)", b"< "),  # rejected after another redirection
    (rb"\s(\d?>&\d)\b", b" "),  # rejected between `<<EOF` and `|`; duplicating a descriptor writes no file
    (rb"\n(\\[\w$`])", b"_"),  # joined to the previous line
)
_POWERSHELL_MASKS = (
    (rb"\s(--|-(?=\w+['\"]))", b"_"),  # `--`, `--body="a b"` and `-m"a b"` are parsed as operators
    (rb"(?<![\w$.:])[A-Za-z][\w.]*[ \t]+(-)(?![^\s;|)])", b"_"),  # likewise the `-` in `python -`
    (rb"\w(@\{[\w.-]*\})", b"_"),  # `HEAD@{1}`
)
_SINGLE_LINE_NODES = ("command", "declaration_command", "file_redirect", "redirected_statement")


def parse_bash(source: bytes) -> Node:
    import tree_sitter_bash

    language = Language(tree_sitter_bash.language())
    masked = _apply_masks(source, _BASH_MASKS)
    while True:
        root = _parse_source(language, masked)
        repaired = bytearray(masked)
        for offset, mask in _find_bash_misparses(root, masked):
            repaired[offset] = ord(mask)
        if repaired == masked:
            return root
        masked = bytes(repaired)


def parse_powershell(source: bytes) -> Node:
    import tree_sitter_pwsh

    return _parse_source(Language(tree_sitter_pwsh.language()), _apply_masks(source, _POWERSHELL_MASKS))


def _parse_source(language: Language, source: bytes) -> Node:
    # The parser holds the GIL. A read callback lets the hook's watchdog thread run between chunks.
    return Parser(language).parse(lambda offset, _point: source[offset : offset + _CHUNK_BYTES]).root_node


def _apply_masks(source: bytes, masks: tuple[tuple[bytes, bytes], ...]) -> bytes:
    masked = bytearray(source)
    for pattern, mask in masks:
        for match in re.finditer(pattern, source):
            masked[match.start(1) : match.end(1)] = mask.ljust(len(match[1]), mask[-1:])
    return bytes(masked)


def _find_bash_misparses(root: Node, source: bytes) -> Iterator[tuple[int, str]]:
    """Yield an offset and its mask for each known misparse that the grammar does not report as an error."""
    stack = [root]
    while stack:
        node = stack.pop()
        stack += node.children
        if node.type in _SINGLE_LINE_NODES:  # after `a | b | c`, the next line may be parsed as arguments of `c`
            for previous, following in pairwise(child for child in node.children if child.type != "comment"):
                gap = source[previous.end_byte : following.start_byte]
                if b"\n" in gap.replace(b"\\\r\n", b"").replace(b"\\\n", b""):
                    yield previous.end_byte, ";"
        elif node.type == "``" and source[node.end_byte - 2 : node.end_byte - 1].isspace():
            yield node.end_byte - 2, "_"  # two substitutions in backticks are parsed as one
        elif node.type != "simple_expansion":  # `$a/$b/c` is parsed as two words, the first ending in `$`
            for child in node.children:
                if child.type == "$" and re.match(rb"\w", source[child.end_byte : child.end_byte + 1]):
                    yield child.end_byte - 1, "_"
