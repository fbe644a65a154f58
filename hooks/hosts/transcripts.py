"""Read the transcript format that the hosts share: JSON Lines, with messages made of content blocks."""

import json
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any

from vaultline.lifecycle.sessions import untrusted_text

_MAX_ROW_BYTES = 16 << 20
_TEXT_BLOCK_TYPES = ("text", "input_text", "output_text")


def _read_lines(path: str) -> Iterator[bytes]:
    """Yield each line of `path`, truncated to `_MAX_ROW_BYTES`."""
    with zstd.ZstdFile(path) if path.endswith(".zst") else open(path, "rb") as file:
        is_line_start = True
        while chunk := file.readline(_MAX_ROW_BYTES):
            if is_line_start:
                yield chunk
            is_line_start = chunk.endswith(b"\n")


def read_matching_rows(
    path: str, substrings: tuple[bytes, ...], on_bad_row: Callable[[int], None]
) -> Iterator[dict[str, Any]]:
    """Yield the rows that contain one of `substrings`. The others, mostly tool output, are never parsed."""
    for line_number, line in enumerate(_read_lines(path), 1):
        if not any(substring in line for substring in substrings):
            continue
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            is_partial_write = len(line) < _MAX_ROW_BYTES and not line.endswith(b"\n")
            if not is_partial_write:
                on_bad_row(line_number)
            continue
        if isinstance(row, dict):
            yield row


def extract_text(content: str | list[dict[str, Any]] | None, is_prompt: bool) -> str:
    """Join the text blocks of `content`. If `is_prompt`, strip the text that the host injected."""
    if isinstance(content, str):
        texts = [content]
    else:
        texts = [block["text"] for block in content or () if block.get("type", "").lower() in _TEXT_BLOCK_TYPES]
    if is_prompt:
        texts = [untrusted_text.strip_injected_text(block) for block in texts]
    return "\n".join(block for block in texts if block)
