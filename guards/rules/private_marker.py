"""A file holds a private vault record, or memory that another tool generated.

Every record that Vaultline writes carries a marker in its front matter and in its body, so a copy is
caught under any name. The brief carries one too. Such a marker always blocks, and cannot be waived.
Another tool's block counts when it is added or changed, and can be waived.
"""

from collections.abc import Iterator

from vaultline.guards.context import Context, Text
from vaultline.guards.findings import MEMORY_BLOCK, Hit

RULE = "private-marker"
FIX = "take the private text out of git; memory belongs in the vault"
TRIGGERS = ()  # the policy's markers provide the triggers


def in_text(text: Text, context: Context) -> Iterator[Hit]:
    block_limit = len(text.data)
    hits = []
    for marker, span in reversed(list(text.patterns.find_markers(text.data, text.triggers))):
        start, end = span
        is_block = marker.id == MEMORY_BLOCK
        value = text.data[start:end]
        if is_block:
            value = _extract_block(value, text.data[start:block_limit])
            block_limit = start
        hits.append(Hit(RULE, f"holds {marker.name}", value, span, line=text.line_at(start), is_waivable=is_block))
    return reversed(hits)


def _extract_block(tag: bytes, remaining_data: bytes) -> bytes:
    """Return the block's whole text, so that any edit is a new hit. An unclosed block extends to the next, if any."""
    block, _, _ = remaining_data.partition(tag.replace(b"<", b"</", 1))
    return b" ".join(block.split())
