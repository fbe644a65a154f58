"""Select the checkpoint that a session continues from: at its start, after a compaction, or at the user's request."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from vaultline.core import text
from vaultline.hooks.agent import checkpoint_updates, liveness
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.brief import handoffs
from vaultline.lifecycle.sessions import checkpoints, unfinished_work
from vaultline.lifecycle.sessions.checkpoints import Checkpoint
from vaultline.lifecycle.sessions.unfinished_work import WorkState
from vaultline.lifecycle.store import usage_ledger
from vaultline.lifecycle.workspace import Workspace

if TYPE_CHECKING:
    from vaultline.lifecycle.brief.models import NoteText
    from vaultline.lifecycle.brief.sections import Section

_OFFER_STATUS = "looks unfinished; continue it only if the user asks"
_REQUEST_STATUS = "the user asks to continue, so check the files first"
_RUNNING_STATUS = "that chat is still open, and may change the same files"


class Offer(NamedTuple):
    section: Section
    checkpoint_key: str = ""
    served_key: str = ""
    notice: str = ""
    """A few words for the banner."""


class _Candidate(NamedTuple):
    checkpoint: Checkpoint
    is_running: bool
    newer_checkpoints: list[Checkpoint]


def _iter_on_branch(workspace: Workspace, own: Checkpoint) -> Iterator[tuple[Checkpoint, list[Checkpoint]]]:
    """Yield each other checkpoint of this worktree and branch with all newer ones: newest first, scripted runs last."""
    newer_checkpoints: list[Checkpoint] = []
    scripted = []
    current_names = {own.branch: own.branch, "": ""}
    for other in checkpoints.iter_checkpoints(workspace.connection, workspace.policy):
        if other.key != own.key and other.worktree == own.worktree:
            if other.branch not in current_names and (repo := workspace.repo):
                name = handoffs.follow_renames(workspace.vault, repo, other.branch, other.updated_at)
                current_names[other.branch] = name
            if current_names.get(other.branch) == own.branch:
                if other.is_scripted:
                    scripted.append((other, len(newer_checkpoints)))
                else:
                    yield other, list(newer_checkpoints)
        newer_checkpoints.append(other)
    yield from ((other, newer_checkpoints[:count]) for other, count in scripted)


def _may_have_work(checkpoint: Checkpoint) -> bool:
    return bool(checkpoint.prompted_at) or unfinished_work.get_mtime(checkpoint.transcript_file) > checkpoint.updated_at


def _iter_candidates(workspace: Workspace, own: Checkpoint, *, include_finished: bool) -> Iterator[_Candidate]:
    """Yield the checkpoints that `own` may continue, and close those whose session has ended."""
    rows = (
        (other, newer_checkpoints)
        for other, newer_checkpoints in _iter_on_branch(workspace, own)
        if (include_finished or not other.is_finished) and _may_have_work(other)
    )
    for other, newer_checkpoints in itertools.islice(rows, workspace.policy.checkpoints.max_candidates):
        is_running = liveness.is_running(other, newer_checkpoints)
        if not (is_running or other.is_closed):
            checkpoint_updates.close_checkpoint(workspace, other)
        if other.prompted_at:
            yield _Candidate(other, is_running, newer_checkpoints)


def _list_successors(candidate: _Candidate) -> list[Checkpoint]:
    """Return the later sessions that received `candidate`. A scripted run does not count for a person's checkpoint."""
    checkpoint = candidate.checkpoint
    successors = (item for item in candidate.newer_checkpoints if item.offered_key == checkpoint.key and item.prompt)
    return [item for item in successors if checkpoint.is_scripted or not item.is_scripted]


def _is_taken_over(workspace: Workspace, candidate: _Candidate, state: WorkState) -> bool:
    """Return whether a later session was asked to continue `candidate`, or changed one of its files."""
    return any(
        item.continued_key == candidate.checkpoint.key
        or not set(state.changed_paths).isdisjoint(unfinished_work.load_state(workspace, item).changed_paths)
        for item in _list_successors(candidate)
    )


def _has_newer_handoff(workspace: Workspace, state: WorkState, open_handoffs: list[NoteText]) -> bool:
    """A session's own handoff is written during a turn, so it counts from that turn's prompt."""
    checkpoint = state.checkpoint
    return any(
        handoff["created"]
        >= (checkpoint.prompted_at if handoff["fields"].get("chat") == checkpoint.key else state.active_at)
        and handoffs.is_from_current_branch(workspace.vault, workspace.repo, handoff)
        for handoff in open_handoffs
    )


def _load_if_unfinished(workspace: Workspace, candidate: _Candidate) -> WorkState | None:
    checkpoint = candidate.checkpoint
    if candidate.is_running or checkpoint.is_finished:
        return None
    state = unfinished_work.load_state(workspace, checkpoint)
    if not _is_taken_over(workspace, candidate, state) and unfinished_work.is_unfinished(workspace, state):
        return state
    checkpoint.is_finished = True  # later starts need not run git, and later edits of its files are not its work
    checkpoints.save_checkpoint(workspace.connection, checkpoint)
    return None


def _get_served_key(state: WorkState) -> str:
    return text.hash_crc32(f"checkpoint {state.checkpoint.key} {state.active_at}")


def build_offer(event: Event, workspace: Workspace, own: Checkpoint, open_handoffs: list[NoteText]) -> Offer | None:
    """Return what the brief of `event` adds. A resumed or forked session has its own history, and gets nothing."""
    if event.start_reason == "compacted":
        from vaultline.lifecycle.brief import checkpoint_sections

        checkpoint_updates.recover_prompts(workspace, own)
        section = checkpoint_sections.build_compaction_section(own)
        return Offer(section) if section else None
    if event.start_reason == "cleared":
        _close_cleared(workspace, own)
    elif event.start_reason != "new":
        return None
    for candidate in _iter_candidates(workspace, own, include_finished=False):
        if len(_list_successors(candidate)) >= workspace.policy.checkpoints.max_offers:
            continue
        state = _load_if_unfinished(workspace, candidate)
        if state and not _has_newer_handoff(workspace, state, open_handoffs):
            from vaultline.lifecycle.brief import checkpoint_sections

            section = checkpoint_sections.build_resume_section(workspace, state, _OFFER_STATUS)
            notice = f'say "continue" to resume the unfinished {checkpoint_sections.describe_origin(state)}'
            return Offer(section, candidate.checkpoint.key, _get_served_key(state), notice)
    return None


def _close_cleared(workspace: Workspace, own: Checkpoint) -> None:
    others = (
        item for item in checkpoints.iter_checkpoints(workspace.connection, workspace.policy) if item.key != own.key
    )
    if (cleared := liveness.find_cleared(others)) and not cleared.is_closed:
        checkpoint_updates.close_checkpoint(workspace, cleared)


def _select_requested(workspace: Workspace, own: Checkpoint) -> tuple[_Candidate, WorkState] | None:
    """Prefer unfinished work, then the newest checkpoint. A session with a goal gets only what is newer than itself."""
    candidates = list(_iter_candidates(workspace, own, include_finished=True))
    if own.goal:
        candidates = [item for item in candidates if item.checkpoint.key == own.offered_key or (
            not item.is_running and item.checkpoint.updated_at > own.updated_at
        )]  # fmt: skip
    elif any(not item.checkpoint.is_scripted for item in candidates) and not own.is_scripted:
        candidates = [item for item in candidates if not item.checkpoint.is_scripted]
    for candidate in candidates:
        if state := _load_if_unfinished(workspace, candidate):
            return candidate, state
    return (candidates[0], unfinished_work.load_state(workspace, candidates[0].checkpoint)) if candidates else None


def deliver_requested(workspace: Workspace, session: usage_ledger.Session, own: Checkpoint, prompt: str) -> str:
    """Return the checkpoint that `prompt` asks to continue, or "". If `own` has no goal, it inherits that one's."""
    from vaultline.lifecycle.sessions import checkpoint_text

    if not checkpoint_text.is_resume_request(prompt, workspace.policy, is_first_prompt=not own.prompted_at):
        return ""
    if not (selection := _select_requested(workspace, own)):
        return ""
    from vaultline.lifecycle.brief import checkpoint_sections
    from vaultline.lifecycle.brief.sections import Capacity

    candidate, state = selection
    if not own.goal:
        own.offered_key = own.continued_key = state.checkpoint.key
        own.goal, own.is_goal_inherited = state.checkpoint.goal, True
    if _get_served_key(state) in session.served_keys:
        return ""
    status = _RUNNING_STATUS if candidate.is_running else _REQUEST_STATUS
    section = checkpoint_sections.build_resume_section(workspace, state, status)
    capacity = Capacity(session.get_remaining_bytes(usage_ledger.BRIEF))
    if not (fitted := section if capacity.can_fit(section.text) else section.truncate_to(capacity)):
        return f"An earlier chat's checkpoint was held back. {session.limit_notice}"
    session.charge_usage(usage_ledger.BRIEF, len(text.encode_utf8(fitted.text)), [_get_served_key(state)])
    return fitted.text
