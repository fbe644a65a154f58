"""Each argument of a tool or command takes effect, is refused, or is named in a warning."""

import pytest

from tests.samples import make_token
from tests.support import read_file


def test_task_tool_stores_body_and_warns_of_unused_arguments(project):
    with project.open_mcp() as call_tool:
        task = call_tool("task", action="add", title="Send the report", body="To the board.")
        assert "warnings" not in task
        assert "body" in call_tool("task", action="claim", id=task["id"], body="Starting")["warnings"][0]
        assert "warnings" not in call_tool("task", action="release", id=task["id"], body="Half drafted.")
        assert "secret's name" in call_tool("task", action="done", id=task["id"], body=make_token())
        assert call_tool("task", action="done", id=task["id"], body="Emailed at nine.")["status"] == "done"
        assert "Emailed at nine." in call_tool("read", id=task["id"])["text"]
        handoff_id = call_tool("handoff", title="Login form")["id"]
        assert "shareable" in call_tool("handoff", close=handoff_id, shareable=True)["warnings"][0]
    assert read_file(task["path"]).endswith(
        "To the board.\n\n## Progress\n\nHalf drafted.\n\n## Result\n\nEmailed at nine.\n"
    )


def test_profile_candidate_reports_options_without_effect(project):
    note_id = project.remember_note("Tone", "Be brief.")["id"]
    options = ("--target", "preferences")
    assert "warnings" not in project.propose_note("Tone", "Be kind.", *options)
    assert "tags" in project.propose_note("Tone", "Be blunt.", *options, "--tag", "style")["warnings"][0]
    project.run("new-candidate", "--title", "Tone", "--body", "Be calm.", *options, "--supersedes", note_id, code=2)


@pytest.mark.parametrize("line", ["capture off --scripted", "check --json --format sarif"])
def test_contradictory_options_are_refused(project, line):
    project.run(*line.split(), code=2)
    project.run(*line.split()[:2])


def test_task_commands_store_body_and_refuse_two_titles(project):
    project.run("task", "add", "Upgrade", "--title", "Downgrade", code=2)
    task = project.run_json("task", "add", "Upgrade")
    project.run("task", "release", task["id"], "--body", "Backed up.")
    project.run("task", "done", task["id"], "--body", "Now on version 18.")
    assert read_file(task["path"]).endswith("## Progress\n\nBacked up.\n\n## Result\n\nNow on version 18.\n")
