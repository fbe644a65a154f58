"""A running session receives the changes that git sync pulls, at its next prompt."""

import pytest

from tests.support import Project
from vaultline.core import text
from vaultline.hooks.agent import dispatch, session_start, turn_events
from vaultline.hooks.hosts.codex import adapter as codex_adapter
from vaultline.lifecycle.store import usage_ledger

SESSION_ID = "first-chat"


@pytest.fixture
def desktop(project, machine_factory):
    """A clone on a second machine that syncs with `project`, whose vault has one preference."""
    vault_root = Project(project.machine, project.vault.parent)
    vault_root.git("init", "-q")
    remote = vault_root.add_remote()
    project.run("remember", "Prefer tabs", "--kind", "preference")
    project.run("sync")
    machine = machine_factory("desktop")
    clone = machine.clone_repo(project.root)
    clone.git("config", "user.email", "laptop@example.com")
    clone.run_setup("--vault-root", machine.clone_repo(remote, "memory").root)
    clone.run("sync")
    return clone


@pytest.fixture
def get_context(desktop, monkeypatch):
    """Call the handlers in this process, so that no background sync races with the test."""

    def call_handler(event_name="UserPromptSubmit", **fields):
        handler = session_start.handle_start if event_name == "SessionStart" else turn_events.handle_prompt
        payload = {"hook_event_name": event_name, "cwd": str(desktop.root), "session_id": SESSION_ID, **fields}
        with monkeypatch.context() as patch:
            for name, value in desktop.machine.env.items():
                patch.setenv(name, value)
            output = dispatch.format_output(handler(codex_adapter.parse_event(payload)))
        return output.get("hookSpecificOutput", {}).get("additionalContext", "")

    return call_handler


def sync_machines(project, desktop):
    project.run("sync")
    desktop.run("sync")


def test_pulled_handoff_and_preference_are_delivered_once(project, desktop, get_context):
    project.run("new-handoff", "--title", "Login form", "--next", "Validate the postcode", "--current")
    project.run("remember", "Never touch production", "--kind", "preference")
    assert "Prefer tabs" in get_context("SessionStart", source="startup")
    assert get_context(prompt="one") == ""

    sync_machines(project, desktop)
    assert get_context(prompt="two", agent_id="child") == ""
    update = get_context(prompt="three")
    assert "Validate the postcode" in update
    assert "Never touch production" in update
    assert "Prefer tabs" not in update
    assert get_context(prompt="four") == ""
    assert get_context("SessionStart", source="resume") == ""

    project.write_note("kiln.md", "The kiln is cold on Mondays.")
    desktop.run("new-handoff", "--title", "Own work", "--current", env={"CODEX_THREAD_ID": SESSION_ID})
    sync_machines(project, desktop)
    assert "## Handoff" not in get_context(prompt="five")


def test_update_replaces_preferences_and_respects_quota(project, desktop, get_context):
    get_context("SessionStart", source="startup")
    (preference_path,) = project.vault.glob("30-memory/**/*prefer-tabs*.md")
    preference_path.write_bytes(preference_path.read_bytes().replace(b"tabs", b"spaces"))
    sync_machines(project, desktop)
    assert "replaces the earlier one)\n- Prefer spaces" in get_context(prompt="one")

    with open(
        f"{usage_ledger.get_directory(desktop.machine.state)}/{text.hash_crc32(SESSION_ID)}", "ab"
    ) as ledger_file:
        ledger_file.write(b"brief\t49000\n")
    project.run("remember", "Never touch production", "--kind", "preference")
    sync_machines(project, desktop)
    update = get_context(prompt="two")
    assert "held back" in update
    assert "production" not in update
