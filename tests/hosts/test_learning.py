"""End to end in the real hosts: a fixed failure becomes a lesson, and an interrupted session is resumed."""

import pytest

from tests.hosts.drivers import NO_RESPONSE, make_shell_step, make_tool_step, run_claude, run_codex
from tests.hosts.terminals import open_claude_terminal, open_codex_terminal
from tests.hosts.test_delivery import make_edit_step, make_read_step
from tests.hosts.test_memory_workflow import clone_with_git_sync
from tests.support import read_file, wait_until

pytestmark = pytest.mark.hosts

ERROR_TEXT = "LEDGER_REGION is not set"
FAILING_STEP = make_shell_step("reconcile --all")
FIXED_STEP = make_shell_step("LEDGER_REGION=eu reconcile --all")
REMINDER = "`propose` a lesson"
LESSON_BODY = "Prefix it with LEDGER_REGION=eu, since only that region has a sandbox."
GOAL = "Migrate the invoice totals to integer cents."
INSTRUCTION = "Do not touch the legacy exporter."
SOURCE_PATH = "src/totals.py"
FINAL_MESSAGE = "That is all."
CLAUDE_FLAGS = ("--allowedTools=Bash,Edit", "--permission-mode=default")


def install_reconcile(machine):
    """Install a program that fails with `ERROR_TEXT` unless its environment variable is set."""
    machine.mock_executable("reconcile", f'[ -n "$LEDGER_REGION" ] || {{ echo "error: {ERROR_TEXT}" >&2; exit 1; }}')


@pytest.fixture
def project(project):
    project.commit({SOURCE_PATH: "value = 1\n"})
    install_reconcile(project.machine)
    return project


def test_failure_fixed_in_claude_reaches_codex_on_second_machine(project, second_machine):
    second_project = clone_with_git_sync(project, second_machine)
    install_reconcile(second_machine)

    # The fix, and not the failure, asks the model for a lesson.
    proposal = make_tool_step("propose", title="Reconciling", body=LESSON_BODY, kind="lesson", errors=[ERROR_TEXT])
    requests = run_claude(project, FAILING_STEP, FIXED_STEP, proposal, prompt="Reconcile the accounts.")
    assert ERROR_TEXT in requests[1]
    assert [request.count(REMINDER) for request in requests] == [0, 0, 1, 1]

    # The candidate syncs, but is not served.
    project.run("sync")
    second_project.run("sync")
    (candidate,) = [item for item in second_project.run_json("review")["items"] if item["kind"] == "candidate"]
    assert LESSON_BODY not in run_codex(second_project, FAILING_STEP)[-1]

    # A person approves it in a form.
    with open_claude_terminal(project, make_tool_step("approve", id=candidate["id"]), FINAL_MESSAGE) as terminal:
        form = terminal.submit_form("keep")
        terminal.wait_for_text(FINAL_MESSAGE)
    assert ERROR_TEXT in form

    # Codex on the second machine gets it at the same error, and is not asked to propose it again.
    project.run("sync")
    second_project.run("sync")
    requests = run_codex(second_project, FAILING_STEP, FIXED_STEP)
    assert [request.count(LESSON_BODY) for request in requests] == [0, 1, 1]
    assert REMINDER not in requests[-1]


@pytest.mark.parametrize(
    ("open_terminal", "arguments", "first_host", "next_host"),
    [
        pytest.param(open_claude_terminal, CLAUDE_FLAGS, run_claude, run_codex, id="claude"),
        pytest.param(open_codex_terminal, (), run_codex, run_claude, id="codex"),
    ],
)
def test_other_host_resumes_session_only_after_it_is_killed(project, open_terminal, arguments, first_host, next_host):
    script = [
        make_read_step(project, first_host, SOURCE_PATH),
        make_edit_step(project, first_host, SOURCE_PATH),
        FAILING_STEP,
        NO_RESPONSE,
    ]
    with open_terminal(project, *script, prompt=GOAL, arguments=arguments) as terminal:
        wait_until(lambda: len(terminal.requests) == len(script), timeout=60)
        assert "edited" in read_file(project.root / SOURCE_PATH)
        (parallel_request,) = next_host(project, prompt="What does the README say?")
        terminal.kill_host()
    assert GOAL not in parallel_request

    (request,) = next_host(project)
    _, _, checkpoint = request.partition("## Earlier chat")
    assert GOAL in checkpoint
    assert f"Files changed: {SOURCE_PATH}" in checkpoint
    assert f"Still failing: `{FAILING_STEP['shell']}`" in checkpoint
    assert "unreviewed" in checkpoint.partition(GOAL)[0].lower()

    (request,) = next_host(project, prompt="Continue where we left off.")
    assert request.count(GOAL) == 1


def get_restored_text(request):
    """Return the section of the brief that follows a compaction. A host may also retain the user's messages."""
    _, _, section = request.partition("## Before compaction")
    return section.partition("\\n## ")[0]


def test_codex_gets_goal_and_instruction_after_compaction(project):
    script = [make_shell_step("true", tokens=90_000), "A summary.", FINAL_MESSAGE]
    config = "model_auto_compact_token_limit = 50000"
    requests = run_codex(project, *script, prompt=f"{GOAL} {INSTRUCTION}", config=config)
    assert get_restored_text(requests[0]) == ""
    assert GOAL in get_restored_text(requests[-1])
    assert INSTRUCTION in get_restored_text(requests[-1])


def test_claude_gets_goal_and_instruction_after_compaction(project):
    run_claude(project, prompt=GOAL)
    (request,) = run_claude(project, prompt=INSTRUCTION, arguments=("--continue",))
    assert get_restored_text(request) == ""
    run_claude(project, "A summary.", prompt="/compact", arguments=("--continue",))
    (request,) = run_claude(project, arguments=("--continue",))
    assert GOAL in get_restored_text(request)
    assert INSTRUCTION in get_restored_text(request)
