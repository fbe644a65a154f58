"""Claude Code's built-in memory and transcripts: their location, settings and import sources."""

import os
import re
import string
import struct
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from vaultline.core import files
from vaultline.core.repository import Repo
from vaultline.hooks.hosts import transcripts
from vaultline.hooks.hosts.claude import adapter
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.importers.sources import (
    Destination,
    ImportSource,
    MemoryToggle,
    Message,
    NativeMemory,
    NoteSource,
    PathMapper,
    Section,
    TranscriptSource,
)
from vaultline.lifecycle.store import layout

_TOGGLE = MemoryToggle(adapter.LOCAL_SETTINGS, "autoMemoryEnabled")
_INDEX_FILE = "MEMORY.md"
_INDEX_ENTRY_PATTERN = re.compile(r"\s*(?:[-*+]|\d+\.)?\s*\[[^\]]*\]\((?P<target>[^):]+\.md)\)")
_MAX_NAME_CHARS = 200
_BASE36_DIGITS = string.digits + string.ascii_lowercase

_SKIPPED_ROW_FLAGS = ("isSidechain", "isMeta", "isCompactSummary")


def load_settings(repo: Repo | None, home: str) -> dict[str, object]:
    paths = adapter.get_settings_paths(repo, home)
    return {key: value for path in paths for key, value in files.read_state(path).items()}


def _encode_project_name(root: str) -> str:
    """Encode `root` as Claude Code does: `-` per non-alphanumeric UTF-16 code unit, and a hash suffix if too long."""
    encoded = unicodedata.normalize("NFC", root).encode("utf-16-le", "surrogatepass")
    code_units = [unit for (unit,) in struct.iter_unpack("<H", encoded)]
    name = re.sub(r"[^A-Za-z0-9]", "-", "".join(map(chr, code_units)))
    if len(name) <= _MAX_NAME_CHARS:
        return name
    hash_value = 0
    for unit in code_units:
        hash_value = (hash_value * 31 + unit) % 2**32
    hash_value = min(hash_value, 2**32 - hash_value)  # absolute value of the signed 32-bit integer
    digits = ""
    while hash_value:
        hash_value, digit = divmod(hash_value, len(_BASE36_DIGITS))
        digits = _BASE36_DIGITS[digit] + digits
    return f"{name[:_MAX_NAME_CHARS]}-{digits}"


def _get_memory_directory(repo: Repo | None, home: str) -> str:
    custom_directory = load_settings(repo, home).get("autoMemoryDirectory")
    if isinstance(custom_directory, str) and os.path.isabs(os.path.expanduser(custom_directory)):
        return os.path.normpath(os.path.expanduser(custom_directory))
    if repo is None:
        return ""
    return os.path.join(home, "projects", _encode_project_name(repo.main_root), "memory")  # worktrees share one memory


def _create_path_mapper(root: str, device_id: str) -> PathMapper:
    return lambda path: Destination(layout.CANDIDATES)


def _parse_sections(file: str, body: str) -> list[Section]:
    """Return `body` as one section. In `_INDEX_FILE`, drop the links, which only duplicate their target files."""
    directory, name = os.path.split(file)
    if name != _INDEX_FILE:
        return [Section("", body)]
    lines = []
    for line in body.splitlines():
        entry = _INDEX_ENTRY_PATTERN.match(line)
        is_only_link = entry and (entry.end() == len(line) or os.path.isfile(os.path.join(directory, entry["target"])))
        if not is_only_link:
            lines.append(line)
    if all(line.startswith("#") or not line.strip() for line in lines):
        return []
    return [Section("", "\n".join(lines).strip())]


SOURCE = NoteSource(
    "claude-memory",
    _create_path_mapper,
    lambda repo: [_get_memory_directory(repo, adapter.get_home_directory())],
    is_approvable=False,
    split_sections=_parse_sections,
)


def find_memory(repo: Repo | None, home: str) -> NativeMemory:
    return NativeMemory(
        title="Claude Code's own memory",
        source=SOURCE,
        home=home,
        path=_get_memory_directory(repo, home),
        is_enabled=load_settings(repo, home).get(_TOGGLE.key) is not False,
        is_collected=True,  # even if disabled here, since another worktree may write to it
        toggle=_TOGGLE,
        is_disabled_by_env=os.environ.get("CLAUDE_CODE_DISABLE_AUTO_MEMORY") == "1",
    )


def _list_session_directories(repo: Repo | None) -> list[str]:
    return [os.path.join(adapter.get_home_directory(), "projects")]


def _list_project_directories(checkouts: list[str]) -> list[str]:
    """Return the transcript directories of sessions that started in the root of one of `checkouts`."""
    return [os.path.join(adapter.get_home_directory(), "projects", _encode_project_name(root)) for root in checkouts]


def parse_row(row: dict[str, Any]) -> Message | None:
    if row.get("type") not in ("user", "assistant") or any(row.get(flag) for flag in _SKIPPED_ROW_FLAGS):
        return None
    is_prompt = row["type"] == "user"
    message_text = transcripts.extract_text(row["message"]["content"], is_prompt)
    return Message(row["sessionId"], row["cwd"], row["timestamp"], is_prompt, message_text)


def parse_turn_row(row: dict[str, Any], event: Event) -> Message | None:
    """Return the message in the transcript's `row`, if it has one and belongs to the turn of `event`."""
    return parse_row(row) if row.get("promptId") == event.turn_key else None


def find_last_failure(rows: Iterator[dict[str, Any]]) -> str:
    """Return the last completed shell command if it failed, else "". `rows` are a transcript's, last first."""
    failure_by_id: dict[str, bool] = {}
    for row in rows:
        match row:
            case {"message": {"content": [*_, {"type": "tool_result", "tool_use_id": str(call_id)} as result]}}:
                failure_by_id[call_id] = bool(result.get("is_error")) and "Exit code" in str(result.get("content"))
            case {"message": {"content": [*_, {"id": str(call_id), "input": {"command": str(command)}}]}}:
                if call_id in failure_by_id:
                    return command if failure_by_id[call_id] else ""
    return ""


def _read_messages(path: str, on_bad_row: Callable[[int], None]) -> Iterator[Message]:
    return filter(None, map(parse_row, transcripts.read_matching_rows(path, (b'"user"', b'"assistant"'), on_bad_row)))


SOURCES: tuple[ImportSource, ...] = (
    SOURCE,
    TranscriptSource(
        "claude-sessions",
        adapter.NAME,
        "Claude Code",
        _read_messages,
        _list_session_directories,
        _list_project_directories,
    ),
)
