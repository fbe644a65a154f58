"""A file is larger than `files.max_bytes`, or an AGENTS.md chain is larger than Codex reads.

Codex joins one AGENTS.md (or AGENTS.override.md) per folder, from the top level down to where it was
started, and cuts the text at 32 KiB. Files stored in Git LFS count by the size of their pointer.
"""

import posixpath
from collections.abc import Iterator, Mapping

from vaultline.core import text
from vaultline.guards.context import Change, Context, Entry
from vaultline.guards.findings import Hit

RULE = "byte-budget"
FIX = "make it smaller, or raise the budget under [files] in .vaultline.toml"
INSTRUCTION_FILES = ("AGENTS.md", "AGENTS.override.md")


def in_entry(entry: Entry, context: Context) -> Iterator[Hit]:
    max_bytes = context.policy.files.max_bytes
    if entry.size > max_bytes:
        yield Hit(RULE, f"is {text.format_size(entry.size)}, over the budget of {text.format_size(max_bytes)}")


def in_tree(change: Change, context: Context) -> Iterator[Hit]:
    if change.has_changed_file(*INSTRUCTION_FILES, "CLAUDE.md"):  # AGENTS.md is often a link to CLAUDE.md
        sizes = {path: len(change.tree.read(path) or b"") for path in change.tree.find_paths(*INSTRUCTION_FILES)}
        yield from find_oversized_chains(sizes, context.policy.files.agents_chain_bytes)


def find_oversized_chains(sizes: Mapping[str, int], max_bytes: int) -> Iterator[Hit]:
    """Yield a hit for each instruction file at which a chain first exceeds `max_bytes`."""
    paths = {posixpath.dirname(path): path for path in sorted(sizes) if sizes[path]}  # an override sorts last and wins
    for directory, path in paths.items():
        ancestor_bytes = sum(sizes[paths[other]] for other in paths if _is_ancestor(other, directory))
        total_bytes = ancestor_bytes + sizes[path]
        if ancestor_bytes <= max_bytes < total_bytes:
            message = f"brings the AGENTS.md chain to {total_bytes} bytes; Codex reads only {max_bytes}"
            yield Hit(RULE, message, b"chain", path=path)


def _is_ancestor(ancestor: str, directory: str) -> bool:
    return ancestor != directory and (not ancestor or directory.startswith(ancestor + "/"))
