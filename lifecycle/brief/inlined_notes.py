"""Identify the preferences and pinned notes whose text a brief contains, so that delivery does not repeat them."""

from typing import TYPE_CHECKING

from vaultline.core import text
from vaultline.lifecycle.sessions.escaping import escape_text
from vaultline.lifecycle.workspace import Workspace

if TYPE_CHECKING:
    from vaultline.lifecycle.brief.render import Brief


def compute_key(qualified_path: str, modified: float) -> str:
    """Return the usage ledger's key for one version of an inlined note."""
    return "b" + text.hash_crc32(f"{qualified_path}\0{modified}")


def list_keys(workspace: Workspace, brief: Brief, content: str) -> list[str]:
    """Return the keys of the notes of `brief` whose title and whole text are in `content`, which was sent."""
    sent_text = text.collapse_whitespace(content)
    keys = []
    for vault, inputs in zip(workspace.sources, brief.inputs, strict=True):
        for note in (*inputs["preferences"], *inputs["pins"]):
            parts = (note["title"], note["text"].removeprefix(f"# {note['title']}"))
            if all(text.collapse_whitespace(escape_text(part)) in sent_text for part in parts):
                keys.append(compute_key(vault.qualify_path(note["path"]), note["modified"]))
    return keys
