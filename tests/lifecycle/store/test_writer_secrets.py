"""Text written into a vault gets stricter secret rules than text that is already stored."""

from tests.support import read_tree

PASSWORD = "Otter" + "Quay58"
SENTENCE = f"Log in to the admin panel as root with password {PASSWORD}"
PASSPHRASE_LINE = "DB_PASSWORD=" + "-".join(["purple", "monkey", "dishwasher"])


def list_files_with_password(project):
    return [path for path, content in read_tree(project.vault).items() if PASSWORD.encode() in content]


def test_commands_refuse_password_in_prose(project):
    project.run("remember", SENTENCE, code=1)
    project.run("new-candidate", "--title", "Admin panel", "--body", SENTENCE, code=1)
    with project.open_mcp() as call:
        call("handoff", title="Admin panel", next_actions=SENTENCE)
    assert list_files_with_password(project) == []
    assert project.run_json("remember", "The admin password is stored in 1Password")["stored"]


def test_capture_and_stop_hook_do_not_store_password(project):
    project.run("capture", "on")
    project.run_hook("UserPromptSubmit", session_id="chat", prompt=f"Remember that I log in with password {PASSWORD}")
    project.run_hook("Stop", session_id="chat", last_assistant_message="ok")
    assert list_files_with_password(project) == []
    assert any(b"with password [redacted]" in content for content in read_tree(project.vault).values())


def test_stored_note_is_still_served_and_editable(project):
    project.write_note("panel.md", f"# Admin panel\n\n{SENTENCE}\n\n{PASSPHRASE_LINE}\n")
    assert project.recall_ids("admin panel") == ["30-memory/panel.md"]
    project.run("retire", "30-memory/panel.md")
