"""Import a host's transcripts: prompts, final answers, and requests to remember."""

import contextlib
import functools
import glob
import itertools
import os
import time
from collections.abc import Callable, Container, Iterable, Iterator
from compression import zstd

from vaultline.core import clock, files, repository, text
from vaultline.core.errors import NotConnectedError
from vaultline.core.repository import Repo
from vaultline.guards import redaction
from vaultline.lifecycle import authoring
from vaultline.lifecycle.importers.results import ProgressCallback, SessionImportResult, UnmappedFile
from vaultline.lifecycle.importers.sources import Message, TranscriptSource
from vaultline.lifecycle.memory import proposals
from vaultline.lifecycle.sessions import history, triggers
from vaultline.lifecycle.store import dates, listing
from vaultline.lifecycle.store.vault import Vault
from vaultline.lifecycle.workspace import Workspace

_READ_ERRORS = (
    KeyError,
    TypeError,
    AttributeError,
    ValueError,
    PermissionError,
    FileNotFoundError,
    dates.InvalidDateError,
)
_DECOMPRESSION_ERRORS = (EOFError, zstd.ZstdError)


def extract_requests(workspace: Workspace, prompt: Message) -> list[str]:
    """Return the requests to remember in `prompt`, except secrets and those already saved. Skip disabled sessions."""
    sentences = triggers.detect_triggers(prompt.text, workspace.policy, only_requests=True).sentences
    if not sentences:
        return []
    session = workspace.open_session(prompt.session)
    if session.get_value("off"):
        return []
    unhandled = [sentence for sentence in sentences if not triggers.was_request_saved(session, sentence)]
    return [sentence for sentence in unhandled if not triggers.has_secret(sentence, workspace.vault)]


def propose_requests(workspace: Workspace, sentences: Iterable[str], dry_run: bool) -> int:
    """Propose `sentences`, and count the new candidates. Each is offered once, even if later edited or forgotten."""
    path = workspace.vault.get_state_path("offered-requests.json")
    offered_hashes = files.read_state(path)
    new_sentences = [item for item in dict.fromkeys(sentences) if text.hash_crc32(item) not in offered_hashes]
    if dry_run:
        return len(new_sentences)
    added_count = 0
    for sentence in new_sentences:
        if authoring.propose_note(workspace, proposals.build_prompt_proposal(workspace, sentence))["stored"]:
            added_count += 1
        with files.update_state(path) as state:
            state[text.hash_crc32(sentence)] = True
    return added_count


def _find_transcripts(root: str) -> list[str]:
    """Return the transcripts under `root`, preferring a plain file to its compressed copy: the host appends to it."""
    if os.path.isfile(root):
        return [root]
    paths = glob.glob(os.path.join(glob.escape(root), "**", "*.jsonl*"), recursive=True)
    uncompressed = {path for path in paths if path.endswith(".jsonl")}
    compressed = {path for path in paths if path.endswith(".jsonl.zst")}
    return sorted(uncompressed | (compressed - {f"{path}.zst" for path in uncompressed}))


def _iter_turns(vault: Vault, messages: Iterable[Message], cutoff: float) -> Iterator[history.Turn]:
    """Yield the turns since `cutoff`. A turn is consecutive prompts, and the last answer that follows them."""
    prompt = ""
    for is_prompt, group in itertools.groupby(messages, lambda message: message.is_prompt):
        if is_prompt:
            prompt = "\n\n".join(message.text for message in group)
        elif prompt:
            *_, answer = group
            timestamp = dates.parse_timestamp(answer.timestamp)
            if timestamp >= cutoff:
                yield history.build_turn(vault, timestamp, prompt, answer.text)


def _build_directory_filter(checkouts: list[str]) -> Callable[[str], bool]:
    """Return a predicate for being inside one of `checkouts`. It is cached, since sessions share few directories."""
    return functools.cache(lambda directory: any(files.is_within(directory, checkout) for checkout in checkouts))


def count_sessions(
    repo: Repo, source: TranscriptSource, max_age_days: float, saved_keys: Container[str], timeout: float
) -> tuple[int, bool]:
    """Count the recent sessions of `repo` that have a turn and are not in `saved_keys`.

    Also return whether every transcript was examined within `timeout` seconds. The likeliest and newest are read
    first, and each only up to its first answer.
    """
    deadline = time.monotonic() + timeout
    cutoff = clock.now() - max_age_days * clock.DAY_SECONDS
    checkouts = [worktree.root for worktree in repository.list_worktrees(repo)] or [repo.root]
    mtime_by_path = {
        path: metadata.modified
        for root in source.default_paths(repo)
        for path in _find_transcripts(root)
        if (metadata := listing.read_metadata(path)) and not metadata.problem and metadata.modified >= cutoff
    }
    is_in_project = _build_directory_filter(checkouts)
    likely_directories = source.list_likely_directories(checkouts)
    paths = sorted(
        mtime_by_path, key=lambda path: (os.path.dirname(path) not in likely_directories, -mtime_by_path[path])
    )
    session_keys: set[str] = set()
    for path in paths:
        if time.monotonic() > deadline:
            return len(session_keys), False
        with contextlib.suppress(*_READ_ERRORS, *_DECOMPRESSION_ERRORS):  # the import reports such a file
            messages = (message for message in source.read_messages(path, lambda _: None) if message.text.strip())
            first_message = next(messages, None)
            if first_message and is_in_project(first_message.directory):
                key = text.hash_crc32(first_message.session)
                if key not in saved_keys and any(not message.is_prompt for message in messages):
                    session_keys.add(key)
    return len(session_keys), True


def import_transcripts(
    workspace: Workspace, source: TranscriptSource, roots: list[str], dry_run: bool, progress: ProgressCallback
) -> SessionImportResult:
    if not (workspace.repo and workspace.project_context.project):
        raise NotConnectedError("importing chats requires a connected project", "run the command inside one")
    is_in_project = _build_directory_filter([repo.root for repo in repository.list_worktrees(workspace.repo)])
    max_age_days = workspace.policy.lifetimes.import_days
    cutoff = clock.now() - max_age_days * clock.DAY_SECONDS
    provenance = {**workspace.build_provenance(), "host": source.host, "model": "", "branch": ""}
    result = SessionImportResult(
        source=source.name,
        path=roots[0],
        paths=roots,
        dry_run=dry_run,
        added=0,
        chats=0,
        candidates=0,
        unmapped=[],
        skipped=[],
    )
    sentences: list[str] = []

    def collect_requests(messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            if message.is_prompt and dates.parse_timestamp(message.timestamp) >= cutoff:
                sentences.extend(extract_requests(workspace, message))
            yield message

    def build_entry(path: str, reason: str) -> UnmappedFile:
        return UnmappedFile(path=redaction.redact_name(path, workspace.vault.guard_context), reason=reason)

    def import_session(path: str) -> None:
        if os.path.getmtime(path) < cutoff:
            result["skipped"].append(build_entry(path, f"is older than {text.format_count(max_age_days, 'day')}"))
            return
        invalid_lines: list[int] = []
        messages = (message for message in source.read_messages(path, invalid_lines.append) if message.text.strip())
        first_message = next(messages, None)
        if first_message and not is_in_project(first_message.directory):
            result["skipped"].append(build_entry(path, "is another project's chat"))
            return
        if first_message:
            turns = _iter_turns(workspace.vault, collect_requests(itertools.chain([first_message], messages)), cutoff)
            session_hash = text.hash_crc32(first_message.session)
            result["added"] += history.save_turns(workspace.vault, session_hash, turns, provenance, write=not dry_run)
            result["chats"] += 1
        else:
            result["skipped"].append(build_entry(path, "holds no conversation with you"))
        if invalid_lines:
            reason = (
                f"has {text.format_count(len(invalid_lines), 'row')} that cannot be read, from line {invalid_lines[0]}"
            )
            result["unmapped"].append(build_entry(path, reason))

    paths = [path for root in roots for path in _find_transcripts(root)]
    for done_count, path in enumerate(paths, 1):
        try:
            import_session(path)
        except _DECOMPRESSION_ERRORS:
            result["unmapped"].append(build_entry(path, "is compressed, and damaged or cut short"))
        except _READ_ERRORS:
            result["unmapped"].append(build_entry(path, "is not a transcript that can be read"))
        progress(done_count, len(paths))
    result["candidates"] = propose_requests(workspace, sentences, dry_run)
    return result
