"""A user's request to remember becomes a candidate even if the agent proposes nothing."""

import json
import random

import pytest

from tests.guards.token_samples import fill_template
from tests.lifecycle.importers.test_import import build_transcript_rows
from tests.support import read_tree, write_file
from vaultline.core import clock

REQUEST = "Remember that we deploy on Tuesdays."


def read_candidates(project):
    return [content.decode() for content in read_tree(project.vault / "20-state/candidates").values()]


def submit_prompt(project, prompt=REQUEST, **fields):
    return project.get_context("UserPromptSubmit", session_id="chat", prompt=prompt, **fields)


def end_turn(project):
    return project.run_hook("Stop", session_id="chat").get("systemMessage", "")


def test_pending_request_is_saved_once(project):
    context = submit_prompt(project, f"Fix the build. {REQUEST} Done for today.")
    assert "`propose`" in context
    assert "`handoff`" in context
    assert "\n" not in context
    assert "vaultline review" in end_turn(project)
    assert not end_turn(project)
    (note,) = read_candidates(project)
    assert REQUEST in note
    assert "Fix the build" not in note
    assert not project.recall_ids("deploy")
    submit_prompt(project, REQUEST.lower())
    assert "already says this" in end_turn(project)
    assert len(read_candidates(project)) == 1


def test_new_candidate_command_clears_pending_request(project):
    submit_prompt(project)
    project.run("new-candidate", "--title", "Release day", "--body", "Tuesday", env={"CODEX_THREAD_ID": "chat"})
    assert not end_turn(project)
    assert len(read_candidates(project)) == 1


def test_propose_tool_clears_pending_request(project):
    submit_prompt(project)
    with project.open_mcp() as call:
        call("propose", {"threadId": "chat"}, title="Release day", body="Tuesday")
    assert not end_turn(project)
    assert len(read_candidates(project)) == 1


@pytest.mark.parametrize("secret_template", ["ghp_<a36>", "<a9>7"])
def test_secret_in_request_is_not_stored_or_printed(project, secret_template):
    secret = fill_template(secret_template, random.Random(1))
    name = "token" if "_" in secret_template else "password"
    submit_prompt(project, f"remember that the {name} is {secret}")
    assert not any(secret.encode() in content for content in read_tree(project.machine.directory).values())
    message = end_turn(project)
    assert "holds a secret" in message
    assert secret not in message
    assert not read_candidates(project)


def test_only_explicit_user_request_is_saved(project):
    assert not submit_prompt(project, agent_id="child")
    assert not submit_prompt(project, env={"VAULTLINE": "off"})
    assert "`propose`" in submit_prompt(project, "from now on use tabs")
    assert not end_turn(project)
    submit_prompt(project, "remember that")
    assert "Nothing was saved" in end_turn(project)
    assert not read_candidates(project)


def test_request_stays_pending_while_vault_is_unavailable(project):
    submit_prompt(project)
    moved_vault = project.vault.rename(project.vault.with_name("away"))
    assert "no memory was used or saved" in end_turn(project)
    moved_vault.rename(project.vault)
    assert "vaultline review" in end_turn(project)


@pytest.mark.parametrize("transcript_format", ["newer", "claude"])
def test_session_import_proposes_each_request_once(project, tmp_path, transcript_format):
    secret = fill_template("ghp_<a36>", random.Random(1))
    for number, prompt in enumerate([REQUEST, f"remember that we use {secret}", "I don't remember why"]):
        transcript_rows = build_transcript_rows(transcript_format, str(project.root), clock.now(), prompt)
        write_file(tmp_path / f"from/{number}.jsonl", "\n".join(map(json.dumps, transcript_rows)))
    command = ("import", "claude-sessions" if transcript_format == "claude" else "codex-sessions", tmp_path / "from")
    assert project.run_json(*command, "--dry-run")["candidates"] == 1
    assert not read_candidates(project)
    assert "1 candidate" in project.run(*command).out
    (note,) = (project.vault / "20-state/candidates").iterdir()
    assert REQUEST in note.read_text(encoding="utf-8")
    note.unlink()
    assert project.run_json(*command)["candidates"] == 0
