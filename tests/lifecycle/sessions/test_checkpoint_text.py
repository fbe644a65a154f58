import types

import pytest

from vaultline.core.cache import Cache
from vaultline.guards.context import Context
from vaultline.lifecycle.sessions import checkpoint_text
from vaultline.lifecycle.sessions.checkpoints import Checkpoint
from vaultline.policies import loader

GOAL = "Add retries to the uploader"


@pytest.fixture(scope="module")
def policy(warm_cache):
    return loader.load_policy(Cache(str(warm_cache)))


@pytest.fixture(scope="module")
def build_checkpoint(policy, warm_cache):
    vault = types.SimpleNamespace(guard_context=Context(policy, Cache(str(warm_cache))))
    workspace = types.SimpleNamespace(policy=policy, unverified_vaults=[vault])

    def add_prompts(*prompts):
        checkpoint = Checkpoint()
        for prompt in prompts:
            checkpoint_text.add_prompt(workspace, checkpoint, prompt, 1)
        return checkpoint

    return add_prompts


@pytest.mark.parametrize(
    "prompt",
    [
        "Continue where we left off.",
        "ok, where were we?",
        "Can you pick up where Claude left off?",
        "what were we working on?",
        "resume the previous session",
        "하던 거 이어서 해줘",
        "어디까지 했지?",
        "继续上次的工作",
        "我们做到哪了",
        "前回の続きをお願いします",
    ],
)
def test_resume_request_is_detected_at_any_prompt(policy, prompt):
    assert checkpoint_text.is_resume_request(prompt, policy, is_first_prompt=False)


@pytest.mark.parametrize("prompt", ["continue", "Hi, please continue.", "keep going", "계속해줘", "继续", "続けて"])
def test_bare_continue_is_request_only_at_first_prompt(policy, prompt):
    assert checkpoint_text.is_resume_request(prompt, policy, is_first_prompt=True)
    assert not checkpoint_text.is_resume_request(prompt, policy, is_first_prompt=False)


@pytest.mark.parametrize(
    "prompt",
    [
        "hi",
        "Why does `continue` skip the last row?",
        "Where were we logging the retries?",
        'Add a "continue where we left off" button',
        "Make the download resume where it stopped",
        "resume the last upload when the network is back",
    ],
)
def test_other_prompt_is_no_resume_request(policy, prompt):
    assert not checkpoint_text.is_resume_request(prompt, policy, is_first_prompt=True)


@pytest.mark.parametrize(
    "opening",
    [
        "Hi there, how are you?",
        "ok go ahead please",
        "continue where we left off",
        "<command-name>/model</command-name>",
        "<environment_context>\nThe shell is bash today\n</environment_context>",
    ],
)
def test_goal_is_first_substantial_prompt(build_checkpoint, opening):
    assert build_checkpoint(opening, GOAL, "also log each attempt").goal == GOAL


def test_new_task_replaces_goal(build_checkpoint):
    prompt = "Great, next task: translate the manual"
    assert build_checkpoint(GOAL, prompt).goal == prompt


def test_newest_instructions_are_kept_within_limit(build_checkpoint, policy):
    instructions = build_checkpoint(*(f"Never edit module number {index}." for index in range(100))).instructions
    assert instructions[-1] == "Never edit module number 99."
    assert 0 < len("".join(instructions)) <= policy.checkpoints.all_instructions_bytes


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The client is done. Next I'll update the server.", True),
        ("Two tests still fail.", True),
        ("Should I use Redis or SQLite?", True),
        ("All tests pass. There are no next steps.", False),
        ("It retries three times. Would you like me to explain the backoff?", False),
    ],
)
def test_has_next_step(policy, answer, expected):
    assert checkpoint_text.has_next_step(answer, policy.checkpoints) == expected
