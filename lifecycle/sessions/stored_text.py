"""Decide whether text from a session may be stored in the state directory, and sanitize it."""

import re

from vaultline.core import paths, text
from vaultline.lifecycle.sessions import caller
from vaultline.lifecycle.store.usage_ledger import Session
from vaultline.lifecycle.workspace import Workspace


def is_storage_allowed(workspace: Workspace, session: Session) -> bool:
    """Return False after an explicit `capture off`, and if `session` started with VAULTLINE=off."""
    return workspace.connection.capture != "off" and not caller.is_memory_disabled(session)


def sanitize_text(workspace: Workspace, content: str, max_bytes: int) -> str:
    """Redact the secrets and home directories in `content`, then truncate it to `max_bytes`.

    Truncating first could leave part of a secret undetected. This loads the secret matcher.
    """
    from vaultline.guards import redaction

    context = workspace.unverified_vaults[0].guard_context
    redacted = redaction.redact_secrets(text.normalize_newlines(content), context)
    return text.truncate_utf8(replace_home_paths(redacted).strip(), max_bytes)


def replace_home_paths(content: str) -> str:
    """Replace this user's home directory with `~`, also in the spellings of JSON and Git Bash on Windows."""
    drive, _, directory = paths.get_home_path().rpartition(":")
    names = re.findall(r"[^/\\]+", directory)
    if not (names and names[-1] in content):
        return content
    drive_pattern = rf"(?i:{re.escape(drive)}:|/{re.escape(drive)})?" if drive else ""
    directory_pattern = "".join(rf"(?:/|\\\\?){re.escape(name)}" for name in names)
    return re.sub(rf"(?<![\w.~-]){drive_pattern}{directory_pattern}(?![\w-]|\.\w)", "~", content)
