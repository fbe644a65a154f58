"""Extract what a checkpoint keeps of a prompt or an answer: the goal, the instructions and any next step."""

import re
from typing import TYPE_CHECKING

from vaultline.core import text
from vaultline.lifecycle.sessions import stored_text, triggers, untrusted_text
from vaultline.lifecycle.sessions.checkpoints import Checkpoint
from vaultline.lifecycle.workspace import Workspace

if TYPE_CHECKING:
    from vaultline.policies.models import CheckpointRules, Policy

_MAX_SHORT_PROMPT_CHARS = 80
_UNSPACED_SCRIPT_START = "\u3040"  # Hiragana; Hangul, which has spaces, follows the ideographs
_UNSPACED_SCRIPT_END = "\ua000"


def _redact_text(workspace: Workspace, content: str) -> str:
    max_chars = workspace.policy.checkpoints.scan_characters
    if len(content) > max_chars:  # drop the last word, which may be part of a secret
        content = "".join(content[:max_chars].rsplit(maxsplit=1)[:-1])
    return stored_text.sanitize_text(workspace, content, 4 * max_chars)


def _is_small_talk(normalized: str, rules: CheckpointRules) -> bool:
    return len(normalized) <= _MAX_SHORT_PROMPT_CHARS and not re.sub(rules.small_talk, "", normalized)


def _is_acknowledgement(normalized: str, rules: CheckpointRules) -> bool:
    return len(normalized) <= _MAX_SHORT_PROMPT_CHARS and _is_small_talk(re.sub(rules.proceed, " ", normalized), rules)


def _count_words(content: str) -> int:
    return len(content.split()) + sum(_UNSPACED_SCRIPT_START <= char < _UNSPACED_SCRIPT_END for char in content) // 2


def is_resume_request(prompt: str, policy: Policy, *, is_first_prompt: bool) -> bool:
    """Return whether `prompt` asks for an earlier session's work. A bare "continue" does only as the first prompt."""
    if triggers.RESUME in triggers.detect_triggers(prompt, policy).triggers:
        return True
    if not is_first_prompt:
        return False
    normalized = triggers.normalize_text(triggers.extract_user_text(prompt, policy.signals))
    rules = policy.checkpoints
    return _is_acknowledgement(normalized, rules) and bool(re.search(rules.continuation, normalized))


def add_prompt(workspace: Workspace, checkpoint: Checkpoint, prompt: str, timestamp: float) -> None:
    """Update `checkpoint` for a turn that starts with `prompt`. Text that the host injected is not kept."""
    policy = workspace.policy
    rules = policy.checkpoints
    checkpoint.is_turn_open = True
    redacted = _redact_text(workspace, untrusted_text.strip_injected_text(prompt))
    user_text = triggers.extract_user_text(redacted, policy.signals).strip()
    if not user_text:
        return
    checkpoint.prompt = text.truncate_utf8_middle(user_text, rules.prompt_bytes)
    normalized = triggers.normalize_text(checkpoint.prompt)
    if _is_small_talk(normalized, rules):
        return
    checkpoint.prompted_at = timestamp
    if _is_acknowledgement(normalized, rules):
        return
    _add_instructions(checkpoint, user_text, policy)
    is_short = len(normalized) <= _MAX_SHORT_PROMPT_CHARS
    if _count_words(normalized) < rules.min_goal_words:
        return
    if is_short and is_resume_request(user_text, policy, is_first_prompt=False):
        return
    checkpoint.request = checkpoint.prompt
    if not checkpoint.goal or re.search(rules.new_task, normalized):
        checkpoint.goal, checkpoint.is_goal_inherited = checkpoint.prompt, False


def _add_instructions(checkpoint: Checkpoint, user_text: str, policy: Policy) -> None:
    """Append the instructions in `user_text`, and drop the oldest ones that exceed `all_instructions_bytes`."""
    rules = policy.checkpoints
    new_sentences = [
        text.truncate_utf8(text.collapse_whitespace(user_text[slice(*sentence.span())]), rules.instruction_bytes)
        for sentence, normalized in triggers.iter_sentences(user_text, policy.signals)
        if re.search(rules.instruction, normalized) and not re.search(policy.signals.question, normalized)
    ]
    retained: list[str] = []
    remaining_bytes = rules.all_instructions_bytes
    for sentence in dict.fromkeys(reversed([*checkpoint.instructions, *new_sentences])):
        remaining_bytes -= len(text.encode_utf8(sentence))
        if remaining_bytes < 0:
            break
        retained.append(sentence)
    checkpoint.instructions = retained[::-1]


def add_answer(workspace: Workspace, checkpoint: Checkpoint, answer: str) -> None:
    """Update `checkpoint` for a turn that ended with `answer`."""
    rules = workspace.policy.checkpoints
    checkpoint.is_turn_open = False
    checkpoint.answer = text.truncate_utf8_middle(_redact_text(workspace, answer), rules.answer_bytes) if answer else ""


def has_next_step(answer: str, rules: CheckpointRules) -> bool:
    """Return whether the end of `answer` asks for a decision or announces more work."""
    ending = triggers.normalize_text(answer[-rules.next_step_characters :])
    sentences = re.split(r"(?<=[.!?]) ", ending)
    return any(re.search(rules.next_step, item) and not re.search(rules.no_next_step, item) for item in sentences)
