"""Codex's built-in memory and transcripts: their location, settings and import sources.

`memories/` has one file of task groups, each of which lists the directories that it applies to. `memories_v2/` has one
summary per session instead, whose header names the session's working directory.
"""

import functools
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from vaultline.core import files, repository
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.hooks.hosts import transcripts
from vaultline.hooks.hosts.codex import adapter
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.importers.sources import (
    Destination,
    ImportSource,
    Message,
    NativeMemory,
    NoteSource,
    PathMapper,
    Section,
    TranscriptSource,
)
from vaultline.lifecycle.store import layout

_MEMORY_DIRECTORY = "memories"
_MEMORY_FILE = "MEMORY.md"  # the other files are its inputs and a cross-project summary
_V2_DIRECTORY = "memories_v2"
_SUMMARIES_DIRECTORY = os.path.join(_V2_DIRECTORY, "rollout_summaries")
_SUMMARY_HEADER_PATTERN = re.compile(
    r"(?:(?:thread_id|updated_at|rollout_path|git_branch): .*\n|cwd: (?P<directory>.*)\n)+"
)
_GROUP_START_PATTERN = re.compile(r"(?m)^(?=# Task Group:)")
_GROUP_TITLE_PATTERN = re.compile(r"# Task Group:(?P<title>.*)")
_APPLIES_TO_PATTERN = re.compile(r"(?m)^applies_to:(?P<directories>[^;\n]*).*\n?")
_PATH_SEPARATOR_PATTERN = re.compile(r"cwd=|,\s| (?:and|or|plus) (?=cwd=|[`/~]|[A-Za-z]:\\)")
_SESSION_LIST_PATTERN = re.compile(r"(?m)^### rollout_summary_files[ \t]*\n(?:(?:- .*)?\n)*(?:- .*)?")

_PROMPT_TYPES = ("UserMessage", "user_message")
_RESPONSE_TYPES = ("AgentMessage", "agent_message")


def _create_path_mapper(root: str, device_id: str) -> PathMapper:
    def map_path(path: str) -> Destination:
        if path.startswith("extensions/") and path.endswith("/instructions.md"):
            return Destination(unmapped_reason="is Codex's own instructions")
        return Destination(layout.CANDIDATES)

    return map_path


def _parse_group(group: str) -> Section:
    """Parse a task group. Omit its session and directory lists, which change independently of its content."""
    heading = _GROUP_TITLE_PATTERN.match(group)
    if not heading:
        return Section("", group.strip())
    return Section(heading["title"].strip(), _SESSION_LIST_PATTERN.sub("", _APPLIES_TO_PATTERN.sub("", group)).strip())


def _match_summary_header(file: str, body: str) -> re.Match[str] | None:
    return _SUMMARY_HEADER_PATTERN.match(body) if os.path.dirname(file).endswith(_SUMMARIES_DIRECTORY) else None


def _parse_sections(file: str, body: str) -> list[Section]:
    header = _match_summary_header(file, body)
    if header:
        return [Section("", body[header.end() :].strip())]
    return [_parse_group(group) for group in _GROUP_START_PATTERN.split(body) if group.strip()]


def _is_in_project(directory: str, repo: Repo) -> bool:
    directory = os.path.expanduser(directory.strip(" `\"'").removeprefix("\\\\?\\"))
    if not os.path.isabs(directory):
        return False
    checkouts = repository.list_worktrees(repo)
    if not any(files.is_within(directory, checkout.root) for checkout in checkouts):
        return False
    # A nested repository is a different project.
    enclosing_repo = repository.find_repo(directory) if os.path.isdir(directory) else None
    return enclosing_repo is None or files.is_within(enclosing_repo.common_dir, repo.common_dir)


def _parse_project_sections(repo: Repo, file: str, body: str) -> list[Section]:
    """Return the sections for `repo`. Skip a group with no directory: it could leak another project's text."""
    header = _match_summary_header(file, body)
    if header:
        return _parse_sections(file, body) if _is_in_project(header["directory"] or "", repo) else []
    sections = []
    for group in _GROUP_START_PATTERN.split(body):
        applies_to = _APPLIES_TO_PATTERN.search(group)
        directories = _PATH_SEPARATOR_PATTERN.split(applies_to["directories"]) if applies_to else []
        if any(_is_in_project(directory, repo) for directory in directories):
            sections.append(_parse_group(group))
    return sections


def _is_memory_enabled(config_paths: list[str]) -> bool:
    is_enabled = False
    for path in config_paths:
        try:
            features = tomllib.loads(files.read_text(path) or "").get("features")
        except tomllib.TOMLDecodeError, VaultlineError:  # the `codex trust` diagnosis fails on an invalid file
            continue
        if isinstance(features, dict):
            is_enabled = bool(features.get("memories", is_enabled))
    return is_enabled


SOURCE = NoteSource(
    "codex-memories",
    _create_path_mapper,
    lambda repo: [os.path.join(adapter.get_home_directory(), name) for name in (_MEMORY_DIRECTORY, _V2_DIRECTORY)],
    is_approvable=False,
    split_sections=_parse_sections,
)


def find_memory(repo: Repo | None, home: str) -> NativeMemory:
    config_paths = [os.path.join(home, "config.toml")]
    source = SOURCE
    if repo:
        config_paths.append(repo.get_path(".codex/config.toml"))
        source = SOURCE._replace(split_sections=functools.partial(_parse_project_sections, repo))
    is_enabled = _is_memory_enabled(config_paths)
    path = os.path.join(home, _MEMORY_DIRECTORY, _MEMORY_FILE)
    return NativeMemory(
        "Codex's own memory",
        source,
        home,
        path,
        is_enabled,
        is_collected=is_enabled,
        settings_paths=config_paths,
        extra_paths=[os.path.join(home, _SUMMARIES_DIRECTORY)],
    )


def _list_session_directories(repo: Repo | None) -> list[str]:
    return [os.path.join(adapter.get_home_directory(), name) for name in ("sessions", "archived_sessions")]


def parse_row(row: dict[str, Any], session_id: str = "", directory: str = "") -> Message | None:
    if row.get("type") != "event_msg":
        return None
    payload = row.get("payload") or {}
    item = payload["item"] if payload.get("type") == "item_completed" else payload  # current format, else legacy
    is_prompt = item.get("type") in _PROMPT_TYPES
    if not (is_prompt or item.get("type") in _RESPONSE_TYPES):
        return None
    message_text = transcripts.extract_text(item.get("message") or item.get("content"), is_prompt)
    return Message(session_id, directory, row["timestamp"], is_prompt, message_text)


def parse_turn_row(row: dict[str, Any], event: Event) -> Message | None:
    """Return the message in the transcript's `row`, if it has one and belongs to the turn of `event`."""
    is_in_turn = (row.get("payload") or {}).get("turn_id") == event.turn_key
    return parse_row(row, event.session_id, event.directory) if is_in_turn else None


def find_last_failure(rows: Iterator[dict[str, Any]]) -> str:
    """Return the last completed shell command if it failed, else "". `rows` are a transcript's, last first."""
    for row in rows:
        match row:
            case {"payload": {"item": {"parsed_cmd": [*_, {"type": "read" | "search" | "list_files"}]}}}:
                continue  # a search with no match exits with 1
            case {"payload": {"item": {"command": [*_, str(script)], "exit_code": int(exit_code)}}}:
                return script if exit_code else ""
    return ""


def _read_messages(path: str, on_bad_row: Callable[[int], None]) -> Iterator[Message]:
    session = None
    for row in transcripts.read_matching_rows(path, (b'"session_meta"', b'Message"', b'_message"'), on_bad_row):
        payload = row.get("payload") or {}
        if row.get("type") == "session_meta" and not session:
            session = payload
            if session.get("thread_source") == "subagent" or "subagent" in str(session.get("source")):
                return
        elif session and (message := parse_row(row, session["id"], session["cwd"])):
            yield message


SOURCES: tuple[ImportSource, ...] = (
    SOURCE,
    TranscriptSource("codex-sessions", adapter.NAME, "Codex", _read_messages, default_paths=_list_session_directories),
)
