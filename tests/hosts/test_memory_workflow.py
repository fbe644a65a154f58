"""End to end: ordinary sessions create notes, and the user only answers approval forms."""

import pytest

from tests.hosts.drivers import make_tool_step, run_claude, run_codex
from tests.hosts.terminals import open_claude_terminal
from tests.support import PROGRAM

pytestmark = pytest.mark.hosts
for_each_host = pytest.mark.parametrize("host", [run_codex, run_claude])
CORRECTION = "No, we use pnpm here, not npm."
NOTE_BODY = "Install packages with pnpm, never with npm."
REQUEST = "Remember that we deploy on Tuesdays."


def list_candidates(project):
    return [item for item in project.run_json("review")["items"] if item["kind"] == "candidate"]


def read_note_text(project, item):
    return project.run("show", item["id"]).out


def clone_with_git_sync(project, machine):
    """Clone `project` to `machine`, with a separate vault that syncs through git."""
    vault_root = project.enter_directory(project.vault.parent)
    vault_root.git("init", "-q")
    remote = vault_root.add_remote()
    project.run("sync")
    return machine.clone_repo(project.root).run_setup("--vault-root", machine.clone_repo(remote, "memory").root)


def test_correction_is_proposed_approved_synced_and_recalled(project, second_machine):
    second_project = clone_with_git_sync(project, second_machine)
    trigger_hint = project.get_context("UserPromptSubmit", host="claude", prompt=CORRECTION)
    assert "propose" in trigger_hint

    # An unrelated prompt creates no candidate.
    (request,) = run_claude(project, prompt="Add a remember-me box to the login form.")
    assert trigger_hint not in request
    assert list_candidates(project) == []

    # A correction becomes a candidate, which recall does not return yet.
    proposal = make_tool_step("propose", title="Package manager", body=NOTE_BODY, aliases=["dependencies"])
    assert trigger_hint in run_claude(project, proposal, prompt=CORRECTION)[0]
    (candidate,) = list_candidates(project)
    assert project.recall_ids("pnpm") == []

    # The user approves it in a session.
    with open_claude_terminal(
        project, make_tool_step("approve", id=candidate["id"]), "It is kept.", prompt="What is waiting?"
    ) as session:
        form = session.submit_form("keep")
        session.wait_for_text("It is kept.")
    assert "Package manager" in form
    assert NOTE_BODY in form
    assert project.recall_ids("pnpm") == [candidate["id"]]

    # The model proposes a duplicate, and then ignores a request to remember.
    run_claude(project, proposal, prompt=CORRECTION)
    run_claude(project, "Noted.", prompt=REQUEST)
    (saved_candidate,) = list_candidates(project)
    assert "we deploy on Tuesdays" in read_note_text(project, saved_candidate)

    # Codex on the second machine recalls the approved note by its alias, but not the candidate.
    project.run("sync")
    second_project.run("sync")
    requests = run_codex(
        second_project,
        make_tool_step("recall", query="dependencies"),
        make_tool_step("recall", query="when do we deploy"),
    )
    assert NOTE_BODY in requests[1]
    assert "on Tuesdays" not in requests[2]
    assert [item["id"] for item in list_candidates(second_project)] == [saved_candidate["id"]]


@for_each_host
def test_first_request_has_always_loaded_tools_with_slow_server(project, host):
    project.machine.mock_executable("vaultline", f'[ "$1" = mcp ] && sleep 2; exec "{PROGRAM}" "$@"')
    (request,) = host(project)
    assert {f"mcp__vaultline__{name}" for name in ("recall", "list", "read", "propose", "handoff")} <= request.tools


def test_claude_native_memory_is_disabled(project):
    assert "MEMORY.md" not in run_claude(project)[0]


def test_remember_request_ignored_by_codex_is_saved(project):
    assert len(run_codex(project, "Noted.", prompt=REQUEST)) == 1
    (saved_candidate,) = list_candidates(project)
    assert "we deploy on Tuesdays" in read_note_text(project, saved_candidate)


@for_each_host
def test_unattended_run_creates_one_candidate(project, host):
    host(project, make_tool_step("propose", title="Deploy day", body="Releases go out each Tuesday."), prompt=REQUEST)
    assert [item["title"] for item in list_candidates(project)] == ["Deploy day"]
