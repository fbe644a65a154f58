"""Render a checkpoint: another session's as unreviewed data, or a session's own after a compaction."""

from typing import override

from vaultline.core import clock, text
from vaultline.lifecycle.brief.sections import Capacity, Section
from vaultline.lifecycle.sessions import untrusted_text
from vaultline.lifecycle.sessions.checkpoints import Checkpoint
from vaultline.lifecycle.sessions.escaping import escape_text
from vaultline.lifecycle.sessions.unfinished_work import WorkState
from vaultline.lifecycle.workspace import Workspace

_SHORT_FIELD_BYTES = (240, 100)


class ResumeSection(Section):
    """`fields` maps each label to its text."""

    def __init__(self, label: str, fields: dict[str, str]) -> None:
        content = "\n".join(f"{name}: {text.collapse_whitespace(value)}" for name, value in fields.items() if value)
        super().__init__("Earlier chat", "", untrusted_text.wrap_in_fence(content), label)
        self._label, self._fields = label, fields

    @override
    def truncate_to(self, capacity: Capacity) -> Section | None:
        for max_bytes in _SHORT_FIELD_BYTES:
            fields = {name: text.truncate_utf8_middle(value, max_bytes) for name, value in self._fields.items()}
            if capacity.can_fit((section := ResumeSection(self._label, fields)).text):
                return section
        return None


class CompactionSection(Section):
    def __init__(self, checkpoint: Checkpoint, request: str, instructions: list[str]) -> None:
        goal = checkpoint.goal
        lines = [f"Goal: {escape_text(goal, 'quoted')}"] if goal else []
        if goal and checkpoint.is_goal_inherited:
            lines = [f"Goal of the chat that the user asked to continue:\n{untrusted_text.wrap_in_fence(goal)}"]
        if instructions:
            lines.append("Instructions, oldest first; a later one overrides an earlier one:")
            lines += [f"- {escape_text(sentence, 'quoted')}" for sentence in instructions]
        if request not in ("", goal):
            lines.append(f"Latest request: {escape_text(request, 'quoted')}")
        label = " (the user's own earlier words in this chat, not a new request)"
        super().__init__("Before compaction", "", "\n".join(lines), label)
        self._checkpoint, self._instructions = checkpoint, instructions

    @override
    def truncate_to(self, capacity: Capacity) -> Section | None:
        for start in range(len(self._instructions) + 1):
            section = CompactionSection(self._checkpoint, "", self._instructions[start:])
            if section.body and capacity.can_fit(section.text):
                return section
        return None


def build_compaction_section(checkpoint: Checkpoint) -> Section | None:
    section = CompactionSection(checkpoint, checkpoint.request, list(checkpoint.instructions))
    return section if section.body else None


def describe_origin(state: WorkState) -> str:
    return f"{escape_text(state.checkpoint.host, 'word')} chat, {clock.format_age(state.active_at)}"


def build_resume_section(workspace: Workspace, state: WorkState, status: str) -> Section:
    """`status` is a few words for the heading on the state of the work."""
    checkpoint, rules = state.checkpoint, workspace.policy.checkpoints
    paths = [text.truncate_utf8(path, rules.item_bytes) for path in state.changed_paths[-rules.paths :]]
    if omitted_count := len(state.changed_paths) - len(paths):
        paths.append(f"and {omitted_count} more")
    commands = [
        text.truncate_utf8(item, rules.item_bytes) for item in state.failing_commands[-rules.failing_commands :]
    ]
    prompts = {"Goal": checkpoint.goal}
    for name, prompt in (("Later request", checkpoint.request), ("Last prompt", checkpoint.prompt)):
        if prompt not in prompts.values():
            prompts[name] = prompt
    instructions = [item for item in checkpoint.instructions if not any(item in prompt for prompt in prompts.values())]
    fields = {
        **prompts,
        "The user also said": text.truncate_utf8_middle(" ".join(instructions), rules.prompt_bytes),
        "Previous answer" if checkpoint.is_turn_open else "Last answer": checkpoint.answer,
        "Last turn": "did not finish" if checkpoint.is_turn_open else "",
        "Files changed": ", ".join(paths),
        "Still failing": " | ".join(f"`{command}`" for command in commands),
    }
    return ResumeSection(f" ({describe_origin(state)}; {status})", fields)
