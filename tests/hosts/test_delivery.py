"""Delivered and enforced notes in the real hosts: what the model receives, and what the user sees."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from tests.hosts.drivers import (
    SUBAGENT_PROMPT,
    list_codex_hooks,
    make_shell_step,
    mock_codex_model,
    run_claude,
    run_codex,
)
from tests.hosts.terminals import open_claude_terminal, open_codex_terminal
from tests.installation import Installation
from tests.support import read_file
from vaultline.hooks.hosts import mcp_hooks

pytestmark = pytest.mark.hosts
for_each_host = pytest.mark.parametrize("host", [run_codex, run_claude])


class Note(NamedTuple):
    title: str
    body: str
    properties: str = ""


PROMPT = "When does the invoice export run?"
REMEMBER_PROMPT = "Remember that we deploy on Tuesdays."
ERROR_TEXT = "E4471 ledger is locked"
FINAL_MESSAGE = "That is all."
CLAUDE_FLAGS = ("--allowedTools=Bash", "--permission-mode=default")
SERVER_WARNING = "did not reach its MCP server"
PROMPT_NOTE = Note("Invoice export", "The invoice export must run before midnight in Lisbon.")
READ_NOTE = Note("Currency", "Amounts are integer cents.", "paths: [src/prices.py]")
EDIT_NOTE = Note("Rounding", "Halves round towards even.", "paths: [src/taxes.py]")
SHELL_EDIT_NOTE = Note("Ordering", "Entries stay alphabetical.", "paths: [src/regions.py]")
COMMAND_NOTE = Note("Backups", "Take a snapshot beforehand.", "commands: [alembic upgrade]")
ERROR_NOTE = Note("Stale worker", "Restarting the queue consumer clears it.", f"errors: [{ERROR_TEXT}]")
ONCE_NOTE = Note("Security review", "Get sign-off from two colleagues.", "paths: [src/sessions.py]\nenforce: once")
ALWAYS_NOTE = Note("Protected data", "Customers depend on those rows.", "commands: [dropdb]\nenforce: always")
NOTES = (PROMPT_NOTE, READ_NOTE, EDIT_NOTE, SHELL_EDIT_NOTE, COMMAND_NOTE, ERROR_NOTE, ONCE_NOTE, ALWAYS_NOTE)
COMMAND_STEP = make_shell_step("true && uv run alembic upgrade head")
FAILING_STEP = make_shell_step("reconcile")
ALWAYS_STEP = make_shell_step("dropdb shop")
ONCE_STEP = make_shell_step("echo edited >> src/sessions.py")


def add_notes(project):
    """Write `NOTES`, and the files and programs that their triggers name."""
    sources = {f"src/{name}.py": "value = 1\n" for name in ("prices", "taxes", "regions", "sessions")}
    project.commit(sources | {"old.log": f"error: {ERROR_TEXT}\n"})
    project.machine.mock_executable("uv", "echo upgraded")
    project.machine.mock_executable("dropdb", "touch dropped")
    project.machine.mock_executable("reconcile", f"echo '{ERROR_TEXT}' >&2; exit 7")
    for index, note in enumerate(NOTES):
        project.write_note(f"{index}.md", f"---\ntitle: {note.title}\n{note.properties}\n---\n{note.body}\n")
    project.run("index")
    return project


@pytest.fixture
def project(project):
    return add_notes(project)


def make_read_step(project, host, path):
    if host is run_claude:
        return {"name": "Read", "arguments": {"file_path": str(project.root / path)}}
    return make_shell_step(f"sed -n 1,20p {path}")


def make_edit_step(project, host, path):
    """Return a step that adds a line to `path`, by Claude Code's Edit tool or by a Codex patch."""
    if host is run_claude:
        arguments = {"file_path": str(project.root / path), "old_string": "= 1", "new_string": "= 1\nedited"}
        return {"name": "Edit", "arguments": arguments}
    return {"patch": f"*** Begin Patch\n*** Update File: {path}\n@@\n value = 1\n+edited\n*** End Patch\n"}


def convert_to_code_mode(step):
    if isinstance(step, list):
        statements = [
            f"try {{ {convert_to_code_mode(call)['javascript']} }} catch (e) {{ text(String(e)) }}" for call in step
        ]
        return {"javascript": "\n".join(statements)}
    if "patch" in step:
        return {"javascript": f"text(await tools.apply_patch({json.dumps(step['patch'])}))"}
    return {"javascript": f"text(await tools.exec_command({json.dumps({'cmd': step['shell'], 'login': False})}))"}


def run_codex_code_mode(project, *script, **options):
    return run_codex(project, *map(convert_to_code_mode, script), arguments=("--model", "gpt-6.2-sol"), **options)


def list_new_titles(requests):
    """Return, for each request, the titles of the notes whose body it has more often than the previous request."""
    return [
        [note.title for note in NOTES for _ in range(request.count(note.body) - previous.count(note.body))]
        for previous, request in zip(["", *requests], requests, strict=False)
    ]


for_each_mode = pytest.mark.parametrize("host", [run_codex, run_codex_code_mode, run_claude])


@for_each_mode
def test_each_trigger_delivers_its_note_once(project, host):
    steps_and_titles = [
        (make_read_step(project, host, "src/prices.py"), [READ_NOTE.title]),
        (make_edit_step(project, host, "src/taxes.py"), [EDIT_NOTE.title]),
        (make_shell_step("echo edited >> src/regions.py"), [SHELL_EDIT_NOTE.title]),
        (COMMAND_STEP, [COMMAND_NOTE.title]),
        (make_shell_step("cat old.log"), []),  # prints `ERROR_TEXT` and succeeds
        (FAILING_STEP, [ERROR_NOTE.title]),
        (make_shell_step("cat src/prices.py src/taxes.py src/regions.py; uv run alembic upgrade; reconcile"), []),
    ]
    steps, expected_titles = zip(*steps_and_titles, strict=True)
    requests = host(project, *steps, prompt=PROMPT)
    assert list_new_titles(requests) == [[PROMPT_NOTE.title], *expected_titles]
    assert ERROR_TEXT in requests[5]
    offered_text = requests[0] + requests[0].tool_definitions
    assert "mcp__vaultline" in offered_text
    assert mcp_hooks.TOOL_NAME not in offered_text


@for_each_mode
def test_once_allows_retry_and_always_denies_it(project, host):
    edit_step = make_edit_step(project, host, "src/sessions.py")
    requests = host(project, edit_step, edit_step, ALWAYS_STEP, ALWAYS_STEP)
    assert list_new_titles(requests) == [[], [ONCE_NOTE.title], [], [ALWAYS_NOTE.title], [ALWAYS_NOTE.title]]
    assert read_file(project.root / "src/sessions.py") == "value = 1\nedited\n"
    assert not (project.root / "dropped").exists()


@for_each_mode
def test_once_denies_every_matching_call_of_one_response(project, host):
    requests = host(project, [ONCE_STEP, ONCE_STEP], ONCE_STEP)
    assert list_new_titles(requests) == [[], [ONCE_NOTE.title] * 2, []]
    assert read_file(project.root / "src/sessions.py") == "value = 1\nedited\n"


@for_each_host
def test_subagent_and_parent_each_get_delivery_and_denial(project, host):
    steps = [COMMAND_STEP, ONCE_STEP, ONCE_STEP]
    if host is run_claude:
        arguments = {"description": "Help", "prompt": SUBAGENT_PROMPT, "subagent_type": "general-purpose"}
        spawn_step = {"name": "Agent", "arguments": arguments}
    else:
        spawn_step = {"name": "spawn_agent", "namespace": "multi_agent_v1", "arguments": {"message": SUBAGENT_PROMPT}}
    read_step = make_read_step(project, host, "src/prices.py")
    spawn_step["subagent_script"] = [read_step, *steps, make_shell_step("touch finished")]
    wait_step = make_shell_step("timeout 30 sh -c 'until [ -e finished ]; do sleep 0.1; done'")
    requests = host(project, read_step, spawn_step, wait_step, *steps)
    for is_from_subagent in (True, False):
        own_requests = [request for request in requests if request.is_from_subagent == is_from_subagent]
        titles = list(filter(None, list_new_titles(own_requests)))
        assert titles == [[READ_NOTE.title], [COMMAND_NOTE.title], [ONCE_NOTE.title]]
    assert read_file(project.root / "src/sessions.py").count("edited") == 2


def test_codex_delivers_and_denies_again_after_compaction(project):
    steps = [COMMAND_STEP, ONCE_STEP]
    config = "model_auto_compact_token_limit = 50000"
    requests = run_codex(project, *steps, make_shell_step("true", tokens=90_000), "A summary.", *steps, config=config)
    assert list_new_titles(requests[:3]) == [[], [COMMAND_NOTE.title], [ONCE_NOTE.title]]
    assert list_new_titles(requests[-3:]) == [[], [COMMAND_NOTE.title], [ONCE_NOTE.title]]


def test_claude_delivers_and_denies_again_after_compaction(project):
    steps = [COMMAND_STEP, ONCE_STEP]
    assert list_new_titles(run_claude(project, *steps)) == [[], [COMMAND_NOTE.title], [ONCE_NOTE.title]]
    run_claude(project, "A summary.", prompt="/compact", arguments=("--continue",))
    requests = run_claude(project, *steps, arguments=("--continue",))
    assert list_new_titles(requests) == [[], [COMMAND_NOTE.title], [ONCE_NOTE.title]]


def kill_server(project):
    """Kill the MCP server that a host started for `project`."""
    (server,) = [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if (process.info["cmdline"] or [])[-1:] == ["mcp"]
        and (process.info["environ"] or {}).get("HOME") == str(project.machine.home)
    ]
    server.kill()


def count_candidates(project):
    return [item["kind"] for item in project.run_json("review")["items"]].count("candidate")


def test_codex_enforces_warns_and_saves_request_after_server_is_killed(project):
    with open_codex_terminal(project, "First answer.", ALWAYS_STEP, FINAL_MESSAGE) as terminal:
        terminal.wait_for_text("First answer.")
        kill_server(project)
        terminal.press_keys(REMEMBER_PROMPT, "Enter")
        terminal.wait_for_text(SERVER_WARNING)
    assert list_new_titles(terminal.requests) == [[], [], [ALWAYS_NOTE.title]]
    assert not (project.root / "dropped").exists()
    assert count_candidates(project) == 1


def test_claude_enforces_warns_and_saves_request_if_server_cannot_start(project):
    project.write(".mcp.json", json.dumps({"mcpServers": {"vaultline": {"command": "false"}}}))
    with open_claude_terminal(project, ALWAYS_STEP, prompt=REMEMBER_PROMPT, arguments=CLAUDE_FLAGS) as terminal:
        terminal.wait_for_text(SERVER_WARNING)
    assert list_new_titles(terminal.requests) == [[], [ALWAYS_NOTE.title]]
    assert not (project.root / "dropped").exists()
    assert count_candidates(project) == 1


def test_claude_delivers_without_hook_errors_after_server_is_declined(project):
    reload_step = make_shell_step("sh -c 'sleep 3'")  # Claude Code reloads changed settings after about a second
    script = [reload_step, "First answer.", COMMAND_STEP, FAILING_STEP, ALWAYS_STEP, FINAL_MESSAGE]
    options = {"prompt": REMEMBER_PROMPT, "arguments": CLAUDE_FLAGS, "approve_server": False}
    with open_claude_terminal(project, *script, **options) as terminal:
        terminal.wait_for_text("❯ Continue without using this MCP server")
        terminal.press_keys("Enter")
        terminal.wait_for_text("what you asked to remember")
        terminal.press_keys(PROMPT, "Enter")
        _, second_turn = terminal.wait_for_text(FINAL_MESSAGE).split(PROMPT)
    expected_notes = (PROMPT_NOTE, COMMAND_NOTE, ERROR_NOTE, ALWAYS_NOTE)
    assert list_new_titles(terminal.requests)[2:] == [[note.title] for note in expected_notes]
    assert "hook failed" not in second_turn
    assert count_candidates(project) == 1


@pytest.fixture
def project_of_0_2(second_machine):
    """A project that version 0.2.0 set up. The current version runs its hooks."""
    project = second_machine.create_repo()
    installation = Installation(second_machine.directory / "venv")
    installation.install_release("0.2.0")
    options = ("--yes", "--no-sweeper", "--json", "--host", "codex", "--host", "claude")
    project.vault = Path(json.loads(project.run_process(installation.program, "setup", *options).out)["vault"])
    return add_notes(project)


@for_each_host
def test_settings_of_0_2_deliver_and_enforce(project_of_0_2, host):
    requests = host(project_of_0_2, COMMAND_STEP, make_shell_step("cat src/prices.py"), ONCE_STEP, prompt=PROMPT)
    assert list_new_titles(requests) == [[note.title] for note in (PROMPT_NOTE, COMMAND_NOTE, READ_NOTE, ONCE_NOTE)]


def test_codex_still_trusts_command_hooks_after_setup(project_of_0_2):
    with mock_codex_model(project_of_0_2, ()):
        hooks = list_codex_hooks(project_of_0_2.run_setup("--host", "codex"))
    trusted_events = {hook["eventName"] for hook in hooks if hook["trustStatus"] == "trusted"}
    assert trusted_events == {"sessionStart", "subagentStart", "preToolUse", "stop"}


@pytest.mark.parametrize(
    ("open_terminal", "arguments"), [(open_codex_terminal, ()), (open_claude_terminal, CLAUDE_FLAGS)]
)
def test_terminal_names_each_note_in_one_line(project, open_terminal, arguments):
    script = [make_shell_step("cat README.md"), COMMAND_STEP, FAILING_STEP, ONCE_STEP, ONCE_STEP, FINAL_MESSAGE]
    with open_terminal(project, *script, prompt=PROMPT, arguments=arguments) as terminal:
        screen = terminal.wait_for_text(FINAL_MESSAGE)
    messages = [line.strip() for line in re.findall(r"Vaultline (?!loaded|denied).*", screen)]
    assert messages == [
        *(f'Vaultline recalled "{note.title}".' for note in (PROMPT_NOTE, COMMAND_NOTE, ERROR_NOTE)),
        f'Vaultline paused a call: "{ONCE_NOTE.title}".',
    ]
    # Both hosts print a denial's reason themselves, so `ONCE_NOTE.body` may appear.
    unexpected_texts = (PROMPT_NOTE.body, COMMAND_NOTE.body, ERROR_NOTE.body, "{", "ook failed", mcp_hooks.TOOL_NAME)
    assert [text for text in unexpected_texts if text in screen] == []
