"""Notes that the hook command delivers after a tool call."""

import os

import pytest

TEXT = "Ask the release manager before the kiln is lit."


@pytest.fixture
def project(project):
    project.write("src/kiln.py", "")
    properties = "paths: [src/**]\ncommands: [make deploy]\nerrors: [database is locked]"
    os.utime(project.write_note("kiln.md", f"---\n{properties}\n---\n# Kiln\n{TEXT}"), (1, 1))
    project.run("index")
    return project


def run_result_hook(project, tool="Bash", event="PostToolUse", host="claude", payload=None, **arguments):
    payload = {"session_id": "chat", "tool_use_id": os.urandom(4).hex()} | (payload or {})
    return project.run_hook(event, host, tool_name=tool, tool_input=arguments, **payload)


def get_context(response):
    return response.get("hookSpecificOutput", {}).get("additionalContext", "")


def test_note_is_delivered_once_for_each_session_and_subagent(project):
    assert run_result_hook(project, "Read", file_path="README.md") == {}
    response = run_result_hook(project, "Read", file_path="src/kiln.py")
    assert TEXT in get_context(response)
    assert "Kiln" in response["systemMessage"]
    assert run_result_hook(project, command="make deploy") == {}
    assert TEXT in get_context(run_result_hook(project, command="make deploy", payload={"agent_id": "child"}))


def test_failure_is_answered_with_its_own_event_name(project):
    payload = {"error": "Exit code 1\ndatabase is locked"}
    response = run_result_hook(project, event="PostToolUseFailure", payload=payload, command="pytest")
    assert TEXT in get_context(response)
    assert response["hookSpecificOutput"]["hookEventName"] == "PostToolUseFailure"


def test_error_is_matched_behind_pipe_but_not_in_viewed_text(project):
    payload = {"tool_response": {"stdout": "database is locked"}}
    assert run_result_hook(project, payload=payload, command="git log | tail") == {}
    assert TEXT in get_context(run_result_hook(project, payload=payload, command="pytest | tail"))


def test_duplicate_hook_delivers_nothing(project):
    payload = {"tool_use_id": "call_1"}
    assert TEXT in get_context(run_result_hook(project, payload=payload, command="make deploy"))
    project.write_note("glaze.md", "---\ncommands: [make deploy]\n---\n# Glaze\nCheck the glaze first.")
    assert run_result_hook(project, payload=payload, command="make deploy") == {}
    assert "Check the glaze" in get_context(run_result_hook(project, command="make deploy"))


def test_nothing_is_delivered_when_memory_is_off(project):
    project.run_hook("SessionStart", "claude", env={"VAULTLINE": "off"}, session_id="chat")
    assert run_result_hook(project, command="make deploy") == {}
