"""Store and read captured turns: each session's prompts and final responses, saved only after `capture on`.

A file holds one day of one session on one device, so only that device's hooks and imports write to it, under a lock.
While other people can read the vault's root, new files go to its local root, unless `capture on --shared` was run.
"""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypedDict

from vaultline.core import clock, files, text
from vaultline.core.errors import UsageError
from vaultline.core.vault_connection import CaptureMode
from vaultline.guards import redaction
from vaultline.lifecycle.sessions import checkpoints, retention, untrusted_text
from vaultline.lifecycle.store import frontmatter, layout, local_history, root_members, tombstones, usage_ledger, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.dates import InvalidDateError, parse_timestamp
from vaultline.lifecycle.store.listing import FileMetadata
from vaultline.lifecycle.store.usage_ledger import Session
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

_HEADING_PATTERN = re.compile(r"(?m)^## Turn (?P<timestamp>\S+) (?P<key>[0-9a-f]{16})\n")
_CONTINUATION_PROMPT = "(the same turn, continued)"
_MAX_TEXT_BYTES = 64 << 10
_MAX_FILE_BYTES = 256 << 10


class Turn(NamedTuple):
    timestamp: float
    key: str
    text: str


class CaptureResult(TypedDict):
    capture: str
    folder: str
    shared: bool
    """Whether history may be stored where other people can read it."""
    held_from: list[str]
    """The other members of the vault root, because of whom new history stays on this device."""


def _get_prompts_lock_path(workspace: Workspace) -> str:
    return workspace.unverified_vaults[0].get_state_path("prompts.lock")


def _is_capture_enabled(workspace: Workspace) -> bool:
    """Reload the connection and return whether capture is on: `capture off` may have run since the hook started."""
    connection = workspace.connection.reload_file()
    return bool(connection and connection.saves_history)


def _find_excluded_people(vault: Vault) -> list[str]:
    """Return the names of the people who can read the vault's root, and must not get its history."""
    connection = vault.connection.reload_file()  # the opt-in may have been revoked since the hook started
    if connection and connection.shares_history:
        return []
    users = [root_members.get_user(vault.connection)]
    return root_members.get_names(
        root_members.find_other_members(os.path.dirname(vault.root), users, vault.policy.limits)
    )


def _publish_local_history(vault: Vault) -> None:
    """Move the local root's files into the vault, which may be on another file system."""
    with files.acquire_lock(vault.get_state_path("history.lock")):
        for path in local_history.list_files(vault):
            source, target = vault.get_path(path), os.path.join(vault.root, path)
            if not os.path.lexists(target):
                files.write_atomic(target, files.iter_chunks(source))
            if files.read_bytes(target) == files.read_bytes(source):
                files.remove_file(source)
    vault.was_written = True


def set_capture(workspace: Workspace, mode: CaptureMode, scripted: bool = False, shared: bool = False) -> CaptureResult:
    if (shared or scripted) and mode != "on":
        raise UsageError(f"{'--shared' if shared else '--scripted'} applies only to `capture on`")
    with files.acquire_lock(_get_prompts_lock_path(workspace)):
        workspace.connection.shares_history = shared
        workspace.connection.capture = "scripted" if scripted else mode
        workspace.connection.save_changes()
        if mode == "off":
            checkpoints.delete_checkpoints(workspace.connection, workspace.policy)
        if mode != "on":
            directory = glob.escape(usage_ledger.get_directory(workspace.connection.state_dir))
            for prompt_path in glob.glob(os.path.join(directory, "*.prompt")):
                if files.read_state(prompt_path).get("vault") == workspace.connection.vault:
                    files.remove_file(prompt_path)
    vault = workspace.vault
    if shared:
        _publish_local_history(vault)
    excluded_people = _find_excluded_people(vault)
    directory = os.path.join(local_history.get_root(vault) if excluded_people else vault.root, layout.HISTORY)
    return CaptureResult(capture=vault.connection.capture, folder=directory, shared=shared, held_from=excluded_people)


def _sanitize_text(vault: Vault, content: str) -> str:
    """Redact secrets, then truncate. Truncating first could leave part of a secret undetected."""
    redacted = redaction.redact_secrets(text.normalize_newlines(content), vault.guard_context)
    return text.truncate_utf8(redacted.strip(), _MAX_TEXT_BYTES)


def build_turn(vault: Vault, timestamp: float, prompt: str, response: str) -> Turn:
    prompt, response = _sanitize_text(vault, prompt), _sanitize_text(vault, response)
    content = f"User: {prompt}\n\nAgent: {response}".replace("\n## Turn ", "\n\\## Turn ").replace("\0", "")
    return Turn(timestamp, text.hash_crc32(content), content)


def buffer_prompt(workspace: Workspace, session: Session, prompt: str) -> None:
    """Buffer `prompt` on this device until its turn ends. A turn may have several prompts."""
    path = session.path + ".prompt"
    sanitized = _sanitize_text(workspace.vault, untrusted_text.strip_injected_text(prompt))
    with files.acquire_lock(_get_prompts_lock_path(workspace)):
        buffered = files.read_state(path).get("prompt", "")
        if sanitized not in ("", buffered) and _is_capture_enabled(workspace):
            files.write_state(path, {"prompt": f"{buffered}\n\n{sanitized}".strip(), "vault": workspace.vault.root})


def end_turn(workspace: Workspace, session: Session, response: str, is_continued: bool) -> None:
    path = session.path + ".prompt"
    vault = workspace.vault
    with files.acquire_lock(_get_prompts_lock_path(workspace)):
        prompt = files.read_state(path).get("prompt", _CONTINUATION_PROMPT if is_continued else "")
        if prompt and _is_capture_enabled(workspace):
            turn = build_turn(vault, clock.now(), prompt, response)
            save_turns(vault, session.key, [turn], workspace.build_provenance())
            files.remove_file(path)


class _DailyLog:
    """One session's history files for one day. Only the last is in memory, and only files below `root` are written."""

    def __init__(self, vault: Vault, root: str, stem: str, fields: dict[str, str], write: bool) -> None:
        self._vault = vault
        self._stem = os.path.normpath(os.path.join(root, stem))
        self._is_appendable = False
        self._fields = fields
        self._should_write = write
        self._file_number = 0
        self._content = bytearray()
        self._is_dirty = False
        self._turn_keys: set[str] = set()
        for number in itertools.count(1):
            path = vault.get_path(f"{stem}-{number}.md")
            content = files.read_bytes(path)
            if content is None:
                break
            self._is_appendable = path == f"{self._stem}-{number}.md"
            self._file_number = number
            self._content = bytearray(content)
            headings = _HEADING_PATTERN.findall(text.normalize_newlines(text.decode_bytes(content, stem, "replace")))
            self._turn_keys.update(key for _, key in headings)

    def add(self, turn: Turn) -> bool:
        if turn.key in self._turn_keys:
            return False
        if not self._is_appendable or len(self._content) > _MAX_FILE_BYTES:
            self.flush()
            fields = {"id": writer.generate_id("history"), "kind": "history", **self._fields}
            self._file_number += 1
            self._is_appendable = True
            self._content = bytearray(text.encode_utf8(writer.format_record(self._vault.policy, fields, "")))
        self._content += text.encode_utf8(f"\n## Turn {clock.format_iso(turn.timestamp)} {turn.key}\n{turn.text}\n")
        self._turn_keys.add(turn.key)
        self._is_dirty = True
        return True

    def flush(self) -> None:
        if self._is_dirty and self._should_write:
            files.write_atomic(f"{self._stem}-{self._file_number}.md", bytes(self._content))
            self._vault.was_written = True
        self._is_dirty = False


def _prepare_root(vault: Vault) -> str:
    """Return the directory that new history goes below. The first use of the local root queues a banner notice."""
    if not _find_excluded_people(vault):
        return vault.root
    root = local_history.get_root(vault)
    if not os.path.isdir(root):
        files.make_private_directory(root)
        files.touch_file(os.path.join(root, local_history.NOTICE_FILE))
    return root


def save_turns(
    vault: Vault, session_key: str, turns: Iterable[Turn], provenance: Mapping[str, str], write: bool = True
) -> int:
    """Append the `turns` that the session's files lack, and return their count. A false `write` is a dry run."""
    added_count = 0
    root = _prepare_root(vault) if write else vault.root
    for date, daily_turns in itertools.groupby(turns, lambda turn: clock.format_date(turn.timestamp)):
        stem = f"{layout.HISTORY}/{date}/{session_key}-{vault.connection.device_id}"
        with files.acquire_lock(vault.get_state_path("history.lock")) if write else contextlib.nullcontext():
            daily_log = _DailyLog(vault, root, stem, {**provenance, "chat": session_key}, write)
            added_count += sum(map(daily_log.add, daily_turns))
            daily_log.flush()
    if write and added_count:
        retention.extend_retention(vault)
    return added_count


def _read_content(vault: Vault, path: str) -> str:
    return text.normalize_newlines(text.decode_bytes(files.read_bytes(vault.get_path(path)) or b"", path, "replace"))


def _parse_turn_time(heading: re.Match[str]) -> float:
    try:
        return parse_timestamp(heading["timestamp"])
    except InvalidDateError:
        return 0


def get_last_turn_time(vault: Vault, path: str) -> float:
    """Return the timestamp of the latest turn in the file at `path`, or 0."""
    return max(map(_parse_turn_time, _HEADING_PATTERN.finditer(_read_content(vault, path))), default=0)


def load_cutoff_lookup(vault: Vault) -> Callable[[str], float]:
    """Return a function that maps a history file's path to the timestamp up to which its turns are forgotten."""
    by_key = tombstones.group_by_file_key(Catalog(vault, layout.TOMBSTONES).list_notes(layout.TOMBSTONES))
    return lambda path: tombstones.get_history_cutoff(by_key.get(tombstones.get_file_key(path), ()))


def drop_turns(vault: Vault, path: str, cutoff: float) -> bool:
    """Remove the turns up to `cutoff` from `path` if it is this device's file, and return whether it changed."""
    if not re.search(rf"-{re.escape(vault.connection.device_id)}-\d+\.md$", path):
        return False
    with files.acquire_lock(vault.get_state_path("history.lock")):
        content = _read_content(vault, path)
        headings = list(_HEADING_PATTERN.finditer(content))
        first_retained = next((heading for heading in headings if _parse_turn_time(heading) > cutoff), None)
        if first_retained is None or first_retained is headings[0]:
            return False
        retained = content[: headings[0].start()] + content[first_retained.start() :]
        files.write_atomic(vault.get_path(path), text.encode_utf8(retained))
        vault.was_written = True
    return True


def parse_session_key(path: str) -> str:
    return os.path.basename(path).partition("-")[0]


def read_turns(
    vault: Vault, path: str, metadata: FileMetadata, cutoff: float
) -> Iterator[tuple[dict[str, str | list[str]], Turn]]:
    """Yield the file's properties with each of its turns that is later than `cutoff` and contains no secret."""
    if metadata.problem or metadata.size > vault.policy.limits.note_bytes:
        return
    try:
        fields, body = frontmatter.parse_document(_read_content(vault, path), vault.policy.limits)
        is_clean = not vault.find_secrets(body)
        for timestamp, key, turn_text in itertools.batched(_HEADING_PATTERN.split(body)[1:], 3, strict=True):
            turn = Turn(parse_timestamp(timestamp), key, turn_text.strip())
            if turn.timestamp > cutoff and (is_clean or not vault.find_secrets(turn_text)):
                yield fields, turn
    except OSError, frontmatter.FrontMatterError, InvalidDateError:
        return
