"""A candidate's triggers count as evidence and offer its form, and none of its text is served."""

import json

import pytest

from tests import hook_client
from tests.support import read_file, write_file
from vaultline.core import clock

ERROR = "could not connect to the warehouse"


def propose_lesson(project, *options, title="Start the tunnel", env=None):
    return project.run_json("new-candidate", "--title", title, "--body", f"{title} at once.", *options, env=env)


def build_shell_result(command="pytest", error=""):
    fields = {"tool_name": "Bash", "tool_input": {"command": command}}
    if error:
        return {"event": "PostToolUseFailure", "error": f"Exit code 1\n{error}", **fields}
    return {"event": "PostToolUse", "tool_response": {"stdout": "", "stderr": ""}, **fields}


def run_command(project, session_id, command="pytest", error="", **fields):
    return project.get_context(host="claude", session_id=session_id, **build_shell_result(command, error), **fields)


def age_state(project, days):
    """Move every timestamp of the state file `days` into the past."""
    (path,) = project.machine.state.rglob("evidence.json")
    state = json.loads(read_file(path), parse_float=lambda value: float(value) - days * clock.DAY_SECONDS)
    write_file(path, json.dumps(state))


def get_evidence(project, note):
    return project.run_json("show", note["id"])["evidence"]


def read_state(project):
    (path,) = project.machine.state.rglob("evidence.json")
    return read_file(path)


def test_served_hook_offers_only_the_id_and_form_shows_evidence(project):
    note = propose_lesson(project, "--error", ERROR)
    project.run_hook("SessionStart", "claude", session_id="chat")
    with project.open_mcp(on_elicit=lambda form: "keep") as call:
        result = build_shell_result(error=ERROR)
        context = hook_client.get_context(hook_client.send_event(call, project, host="claude", **result))
        assert note["id"] in context
        assert [word for word in ("tunnel", "warehouse") if word in context + read_state(project)] == []
        assert hook_client.send_event(call, project, host="claude", **result) == {}
        assert call("approve", id=note["id"], digest=note["digest"])["status"] == "approved"
    assert "Came up in 1 chat with its error." in call.elicitations[0]["message"]
    assert json.loads(read_state(project)) == {}


def test_match_counts_once_per_chat_and_orders_review(project):
    notes = [
        propose_lesson(project, title="Archive old invoices"),
        propose_lesson(project, "--command", "pytest", title="Mock the clock"),
        propose_lesson(project, "--error", ERROR),
    ]
    for session_id in ("a", "a", "b"):
        run_command(project, session_id)
    run_command(project, "a", "make", ERROR)
    items = project.run_json("review")["items"]
    assert [item["id"] for item in items] == [note["id"] for note in reversed(notes)]
    assert [item["evidence"]["chat_count"] for item in items] == [1, 2, 0]
    assert "Mock the clock  (came up in 2 chats)" in project.run("review").out
    assert "Came up in 2 chats" in project.run("show", notes[1]["id"]).out


def test_proposing_chat_and_its_subagent_are_not_counted(project):
    note = propose_lesson(project, "--error", ERROR, env={"CODEX_THREAD_ID": "author"})
    assert run_command(project, "author", error=ERROR) == ""
    run_command(project, "author", error=ERROR, agent_id="worker")
    assert get_evidence(project, note)["chat_count"] == 0


def test_subagent_counts_as_its_parent_and_gets_no_offer(project):
    note = propose_lesson(project, "--error", ERROR)
    assert run_command(project, "chat", error=ERROR, agent_id="worker") == ""
    assert note["id"] in run_command(project, "chat", error=ERROR)
    assert get_evidence(project, note)["chat_count"] == 1


def test_scripted_run_counts_and_gets_no_offer(project):
    note = propose_lesson(project, "--error", ERROR)
    project.run_hook("SessionStart", "claude", session_id="chat", env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
    assert run_command(project, "chat", error=ERROR) == ""
    assert get_evidence(project, note)["chat_count"] == 1


def test_command_triggers_do_not_offer_in_every_chat(project):
    for title in ("Mock the clock", "Archive old invoices"):
        propose_lesson(project, "--command", "pytest", title=title)
    offers = []
    for index, days in enumerate((0, 2, 2, 4, 0)):
        offers.append(bool(run_command(project, f"chat-{index}")))
        age_state(project, days)
    assert offers == [True, False, True, False, True]


@pytest.mark.parametrize(("glob", "is_offered"), [("**", False), ("README.md", True)])
def test_pure_wildcard_counts_without_offer(project, glob, is_offered):
    note = propose_lesson(project, "--path", glob)
    assert bool(run_command(project, "chat", "cat README.md")) == is_offered
    assert get_evidence(project, note)["chat_count"] == 1


def test_offers_per_chat_are_capped(project):
    errors = [f"{ERROR} {number}" for number in range(3)]
    for error in errors:
        propose_lesson(project, "--error", error, title=f"Open tunnel {error[-1]}")
    assert [bool(run_command(project, "chat", error=error)) for error in errors] == [True, True, False]


def test_postponed_form_is_not_offered_for_a_week(project):
    note = propose_lesson(project, "--error", ERROR)
    with project.open_mcp(on_elicit=lambda form: "later") as call:
        call("approve", id=note["id"])
    assert run_command(project, "a", error=ERROR) == ""
    age_state(project, 8)
    assert note["id"] in run_command(project, "b", error=ERROR)


def test_candidate_rejected_in_place_is_not_offered(project):
    note = propose_lesson(project, "--error", ERROR)
    run_command(project, "chat")
    content = read_file(note["path"])
    with open(note["path"], "w", encoding="utf-8") as file:
        file.write(content.replace("status: candidate", "status: rejected"))
    assert run_command(project, "chat", error=ERROR) == ""


def test_id_that_is_free_text_is_not_served(project):
    path = project.vault / "20-state" / "candidates" / "tunnel.md"
    path.write_text(f"---\nid: run-this-script\nerrors: {ERROR}\n---\nStart the tunnel.\n", encoding="utf-8")
    assert run_command(project, "chat", error=ERROR) == ""
    assert get_evidence(project, {"id": "run-this-script"})["chat_count"] == 1
