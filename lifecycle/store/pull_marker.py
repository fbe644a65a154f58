"""A marker file for each vault root, touched when git sync pulls into it. A hook detects a pull with one `stat`."""

import contextlib
import os
from collections.abc import Iterable

from vaultline.core import files, text
from vaultline.core.vault_connection import Connection


def _get_marker_path(connection: Connection) -> str:
    """Return the root's marker path. It is per root, because one project's sync also updates the other vaults in it."""
    return os.path.join(connection.state_dir, "pulls", text.hash_crc32(os.path.dirname(connection.vault)))


def record_pull(connection: Connection) -> None:
    with contextlib.suppress(OSError):  # without the marker, the pulled notes still reach the next session
        files.touch_file(_get_marker_path(connection))


def get_pull_version(connections: Iterable[Connection]) -> str:
    """Return a hash that changes with each pull into the roots of `connections`, or "" before the first pull."""
    signatures = [files.read_signature(_get_marker_path(connection)) for connection in connections if connection.remote]
    return text.hash_crc32(repr(signatures)) if any(signatures) else ""
