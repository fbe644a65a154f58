"""Lift a session's memory quota. Only the user can do this."""

import os
import re
from typing import TypedDict

from vaultline.core import files, text
from vaultline.core.errors import RefusedError, UsageError
from vaultline.lifecycle.store import usage_ledger
from vaultline.lifecycle.workspace import Workspace


class LiftResult(TypedDict):
    chat: str


def lift_quota(workspace: Workspace, prefix: str | None) -> LiftResult:
    """Lift the quota of the most recently active session that matches `prefix`, a key prefix or a session id."""
    directory = usage_ledger.get_directory(workspace.connection.state_dir)
    keys = [name for name in files.list_directory(directory) if re.fullmatch(r"[0-9a-f]{16}", name)]
    if prefix:
        keys = [key for key in keys if key.startswith(prefix) or key == text.hash_crc32(prefix)]
    if not keys:
        raise UsageError("no matching chat was found", "pass the code from the chat's allowance notice")
    latest_key = max(keys, key=lambda key: os.path.getmtime(os.path.join(directory, key)))
    session = workspace.open_session(key=latest_key)
    if not session.append_row("lifted", "yes"):
        raise RefusedError("only the user can lift the allowance", "run this in your own terminal")
    return {"chat": session.short_key}
