"""A session keeps the project that it started in, regardless of the agent's working directory."""

import pytest

from tests.samples import PROJECT, SENTENCE
from tests.support import read_file, read_tree

PUBLISH_COMMAND = f"gh issue create --body '{SENTENCE}'"


@pytest.fixture
def project(project):
    project.add_remote()
    project.write_note("deal.md", SENTENCE)
    project.git("init", "-q", "vendor/lib")
    project.run_hook("SessionStart", session_id="chat", source="startup")
    return project


def get_denial(checkout, command, **payload):
    response = checkout.run_hook(
        "PreToolUse", session_id="chat", tool_name="Bash", tool_input={"command": command}, **payload
    )
    return response.get("hookSpecificOutput", {}).get("permissionDecisionReason", "")


@pytest.mark.parametrize("agent", ["", "child"])
def test_tool_guard_uses_session_project_in_any_directory(project, agent):
    for directory in ("vendor/lib", project.vault, ".."):
        assert "vault-text" in get_denial(project.enter_directory(directory), PUBLISH_COMMAND, agent_id=agent)
    assert "not written directly" in get_denial(
        project.enter_directory(project.vault), "echo x >> a.md", agent_id=agent
    )


def test_recall_uses_session_project_in_nested_repository(project):
    project.run_hook("SubagentStart", session_id="chat", agent_id="child")
    for thread_id in ("chat", "child"):
        assert project.enter_directory("vendor/lib").recall_ids("supplier", env={"CODEX_THREAD_ID": thread_id}) == [
            "30-memory/deal.md"
        ]


def test_write_check_uses_ignore_rules_of_containing_repository(project):
    project.write(".git/info/exclude", "vendor/\n")
    assert "vault-text" in get_denial(project.enter_directory("vendor/lib"), f"echo '{SENTENCE}' > a.md")
    assert get_denial(project, f"echo '{SENTENCE}' > vendor/a.md") == ""


def test_other_project_is_guarded_but_loads_brief_only_on_resume(project):
    other_project = project.machine.create_repo("other").run_setup()
    other_project.append_line(PROJECT, "The other project.")
    project.append_line(PROJECT, "The first project.")
    assert "vault-text" in get_denial(other_project, PUBLISH_COMMAND)
    assert "not written directly" in get_denial(other_project, f"touch '{other_project.vault}/a.md'")
    assert "The first project." in other_project.get_context(session_id="chat", source="compact")
    assert "The first project." in other_project.get_context("SubagentStart", session_id="chat", agent_id="child")
    assert "The other project." in other_project.get_context(session_id="chat", source="resume")


def test_capture_survives_lift_and_directory_change(project):
    project.run("capture", "on")
    project.run_hook("UserPromptSubmit", session_id="chat", prompt="Why the zeppelin?")
    project.run("lift")
    project.enter_directory("vendor/lib").run_hook("Stop", session_id="chat", last_assistant_message="Because.")
    assert b"zeppelin" in b"".join(read_tree(project.vault / "60-history").values())


def test_handoff_records_branch_of_entered_worktree(project):
    worktree = project.add_worktree("feature")
    worktree.run_hook(
        "PreToolUse", "claude", session_id="chat", tool_name="mcp__vaultline__handoff", tool_use_id="call"
    )
    with project.open_mcp() as call:
        handoff = call("handoff", {"claudecode/toolUseId": "call"}, title="Half done")
    assert "branch: feature" in read_file(project.vault / handoff["path"])


@pytest.mark.parametrize(("host", "is_shown"), [("codex", False), ("claude", True)])
def test_blocked_output_uses_quota_only_if_host_shows_it(project, host, is_shown):
    output = "vaultline-receipt:1:retrieval,900000"
    call = {"tool_input": {"command": "vaultline recall a"}, "tool_response": output, "tool_use_id": "call"}
    assert project.run_hook("PostToolUse", host, session_id="chat", tool_name="Bash", **call)["decision"] == "block"
    result = project.run("recall", "supplier", env={"CODEX_THREAD_ID": "chat"}, code=None)
    assert (SENTENCE not in result.text) == is_shown


def test_commands_in_other_project_use_session_vault(project):
    other_project = project.machine.create_repo("other").run_setup()
    other_project.write_note("rival.md", "Their supplier is in Tromsø.")
    session_env = {"CODEX_THREAD_ID": "chat"}
    assert other_project.recall_ids("supplier", env=session_env) == ["30-memory/deal.md"]
    assert [row["id"] for row in other_project.run_json("status", env=session_env)["projects"]] == ["shop"]
    assert other_project.run_json("new-handoff", "--title", "Half done", env=session_env)["path"].startswith(
        str(project.vault)
    )
    assert other_project.recall_ids("supplier") == ["30-memory/rival.md"]
