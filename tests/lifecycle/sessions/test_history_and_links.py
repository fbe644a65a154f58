"""Captured history and linked sessions."""

import pytest

from tests.samples import make_token
from tests.support import read_tree, write_file


def run_turn(project, prompt, response, **event):
    event = {"session_id": "chat", **event}
    context = project.get_context("UserPromptSubmit", prompt=prompt, **event)
    assert project.run_hook("Stop", last_assistant_message=response, **event) == {}
    return context


def read_history(project):
    return b"".join(read_tree(project.vault / "60-history").values()).decode()


def test_history_is_opt_in_redacted_searched_on_request_and_expires(project, set_clock_days):
    run_turn(project, "Before", "Unsaved")
    project.run("capture", "on")
    project.run_hook("UserPromptSubmit", session_id="chat", prompt=f"Why does the kiln fail with {make_token()}?")
    assert make_token().encode() not in b"".join(read_tree(project.machine.home).values())
    project.run_hook("Stop", session_id="chat", last_assistant_message=f"The glaze is wrong. {make_token(1)}")
    assert "glaze" in read_history(project)
    assert "Unsaved" not in read_history(project)
    assert "ghp_" not in read_history(project)
    assert project.recall_ids("kiln") == []
    (note,) = project.run_json("recall", "kiln", "--history")["notes"]
    assert "unreviewed" in note["excerpt"]
    assert "glaze" in note["excerpt"]
    set_clock_days(92)
    assert project.recall_ids("kiln", "--history") == []
    project.run("sweep", "--all")
    assert read_history(project) == ""


@pytest.mark.parametrize("options", [(), ("--scripted",)])
def test_capture_skips_subagents_and_requires_scripted_opt_in(project, tmp_path, options):
    project.run("capture", "on", *options)
    transcript = write_file(tmp_path / "rollout.jsonl", '{"payload": {"source": "exec"}}\n')
    project.get_context(session_id="chat", transcript_path=str(transcript))
    run_turn(project, "A child's task", "Done", agent_id="child")
    run_turn(project, "A nightly job", "Done")
    assert "child" not in read_history(project)
    assert ("nightly" in read_history(project)) == bool(options)


def test_linked_sessions_receive_updates_once(project, machine_factory):
    other_project = machine_factory("desktop").clone_repo(project.root, "shop", "-c", "user.email=laptop@example.com")
    other_project.run_setup("--vault-root", project.vault.parent)
    codex_env, claude_env = {"CODEX_THREAD_ID": "a"}, {"CLAUDE_CODE_SESSION_ID": "chat"}
    other_project.run("link", "ABCDEF", env=claude_env, code=1)
    assert (
        other_project.run_json("link", project.run_json("link", env=codex_env)["code"].lower(), env=claude_env)["chats"]
        == 2
    )
    project.run("capture", "on")
    project.run("new-handoff", "--title", "Kiln repaired", "--current", env=codex_env)
    project.run("new-handoff", "--title", "From an unlinked chat", "--current")
    run_turn(project, "Order clay", "Ordered", session_id="a")
    updates = run_turn(other_project, "Hello", "Hi", host="claude")
    assert "Kiln repaired" in updates
    assert "Order clay" in updates
    assert "unreviewed" in updates
    assert "unlinked" not in updates
    assert run_turn(other_project, "Again", "Hi", host="claude") == ""
    other_project.run("unlink", env=claude_env)
    project.run("new-handoff", "--title", "Too late", "--current", env=codex_env)
    assert run_turn(other_project, "Once more", "Hi", host="claude") == ""


def test_capture_stores_only_user_text_while_on_and_forget_deletes_it(project):
    project.run("capture", "on")
    project.run_hook("UserPromptSubmit", session_id="chat", prompt="Abandoned")
    project.run("capture", "off")
    project.run("capture", "on")
    run_turn(project, "<system-reminder>Injected</system-reminder>The kiln?", "First answer")
    project.run_hook("Stop", session_id="chat", last_assistant_message="Final answer", stop_hook_active=True)
    assert "Final answer" in read_history(project)
    assert not any(word in read_history(project) for word in ("Abandoned", "Injected"))
    project.run("forget", project.run_json("recall", "kiln", "--history")["notes"][0]["path"], "--yes")
    assert read_history(project) == ""


def test_linked_message_does_not_displace_handoff(project):
    env = {"CODEX_THREAD_ID": "a"}

    def get_handoff_section():
        return project.get_brief().partition("## Handoff")[2].partition("\n## ")[0]

    project.run("new-handoff", "--title", "Kiln repair", "--current")
    project.run("link", env=env)
    project.run("new-handoff", "--title", "Port changed", "--body", "It is 8081.", "--current", env=env)
    assert "Kiln repair" in get_handoff_section()
    project.run("new-handoff", "--title", "Glaze tests", "--next", "Fire them", "--current", env=env)
    assert "Glaze tests" in get_handoff_section()
    run_turn(project, "That's it for today", "Noted", session_id="a")
    project.run("new-handoff", "--title", "End of day", "--body", "Clay is ordered.", "--current", env=env)
    assert "End of day" in get_handoff_section()
