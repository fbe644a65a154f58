"""The running server sees each change to the vault, holds none of its files open, and loads the model by itself."""

import os

import psutil
import pytest

from tests import embedding_support
from tests.hook_client import get_context, send_event
from tests.support import read_tree, wait_until
from vaultline import policies
from vaultline.lifecycle.store import listing

RULE = "---\npaths: [{path}]\n{status}---\n# Kiln\n{text}"
OLD_TEXT, NEW_TEXT = "Ask Quetzal before changing the kiln.", "Ask the potter before changing the kiln."


@pytest.fixture
def client(project):
    with project.open_mcp() as client:
        yield client


def write_rule(project, path="kiln.py", text=OLD_TEXT, status=""):
    project.write_note("kiln.md", RULE.format(path=path, text=text, status=status))
    listing.wait_for_mtime_tick()


def send_in_new_session(client, project, event, host, **fields):
    session_id = os.urandom(8).hex()
    project.run_hook("SessionStart", host, session_id=session_id)
    return get_context(send_event(client, project, event, host, session_id, **fields))


def read_file_with_tool(client, project, path="kiln.py"):
    fields = {"tool_name": "Read", "tool_input": {"file_path": str(project.write(path, ""))}}
    return send_in_new_session(client, project, "PostToolUse", "claude", **fields)


def submit_prompt(client, project, prompt):
    return send_in_new_session(client, project, "UserPromptSubmit", "codex", prompt=prompt)


def test_edit_in_place_applies_at_next_tool_result(project, client):
    write_rule(project)
    assert OLD_TEXT in read_file_with_tool(client, project)
    write_rule(project, "glaze.py", NEW_TEXT)
    assert NEW_TEXT in read_file_with_tool(client, project, "glaze.py")
    assert read_file_with_tool(client, project) == ""


def test_large_vault_delays_new_trigger_but_never_delivers_old_text(project, client):
    for index in range(int(policies.get_default_limit("listed_notes"))):
        project.write_note(f"other/{index}.md", "Filler")
    write_rule(project)
    project.run("index")
    assert OLD_TEXT in read_file_with_tool(client, project)
    write_rule(project, text=NEW_TEXT)
    assert NEW_TEXT in read_file_with_tool(client, project)
    write_rule(project, status="status: retired\n")
    assert read_file_with_tool(client, project) == ""
    write_rule(project, "glaze.py")
    assert read_file_with_tool(client, project, "glaze.py") == ""
    submit_prompt(client, project, "Hello")
    assert OLD_TEXT in read_file_with_tool(client, project, "glaze.py")
    project.write_note("new.md", RULE.format(path="clay.py", text=NEW_TEXT, status=""))
    assert NEW_TEXT in read_file_with_tool(client, project, "clay.py")


def test_forget_leaves_no_text_while_server_runs(project, client):
    write_rule(project)
    assert OLD_TEXT in read_file_with_tool(client, project)
    server = max(psutil.Process().children(), key=psutil.Process.create_time)
    wait_until(lambda: not any(".sqlite" in file.path for file in server.open_files()))
    project.run("forget", "30-memory/kiln.md", "--yes")
    assert read_file_with_tool(client, project) == ""
    assert not [path for path, content in read_tree(project.machine.home).items() if b"uetzal" in content]


def test_server_loads_model_that_is_enabled_after_start(project, client, model_directory):
    project.write_note("car.md", "# The company car is parked in the garage\nIts keys hang by the door.")
    prompt = "Where do we keep the automobile that belongs to our firm, and how can I unlock that vehicle for driving?"
    assert submit_prompt(client, project, prompt) == ""
    embedding_support.enable_semantic_search(project.machine, model_directory)
    project.run("index")
    assert "car.md" in project.run("match", "--prompt", prompt).out
    wait_until(lambda: "keys hang" in submit_prompt(client, project, prompt), 30)
