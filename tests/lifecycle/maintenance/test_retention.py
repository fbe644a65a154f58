"""Expiry does not depend on the checked-out branch, and every deletion is reported."""

import json
import os
import sys
import time

import pytest

from tests.support import PROGRAM, read_file, read_tree, write_file
from vaultline.core import clock, files, repository, vault_connection


def commit_lifetimes(project, **lifetimes):
    policy = read_file(project.root / ".vaultline.toml").partition("\n[lifetimes]")[0]
    lines = "".join(f"{key} = {days}\n" for key, days in lifetimes.items())
    project.commit({".vaultline.toml": f"{policy}\n[lifetimes]\n{lines}"})


def load_connection(project):
    return vault_connection.load_connection(vault_connection.get_project_path(repository.open_repo(str(project.root))))


def write_old_turn(project, days=200, vault=None, device=None):
    timestamp = time.time() - days * clock.DAY_SECONDS
    name = f"{clock.format_date(timestamp)}/{'a' * 16}-{device or load_connection(project).device_id}-1.md"
    turn = f"## Turn {clock.format_iso(timestamp)} {'b' * 16}\nUser: Why the kiln?\n\nAgent: Heat.\n"
    content = f"---\nkind: history\n---\n\n{turn}"
    return write_file((vault or project.vault) / "60-history" / name, content)


def write_old_ledger(machine, days):
    path = write_file(machine.state / "chats" / f"{days:016}", "host\tcodex\n")
    os.utime(path, (time.time() - days * clock.DAY_SECONDS,) * 2)
    return path


def read_history(project):
    return b"".join(read_tree(project.vault / "60-history").values()).decode()


@pytest.mark.parametrize("scenario", ["branch", "worktree", "clone", "deleted branch"])
def test_older_policy_deletes_no_history(project, machine, scenario):
    project.git("branch", "older")
    checkout = project
    if scenario == "clone":
        checkout = machine.clone_repo(project.root, "second").run_setup("--project-id", project.vault.name)
        assert checkout.vault == project.vault
    commit_lifetimes(project, history_days=3650)
    if scenario == "worktree":
        project.git("worktree", "add", "-q", "../older", "older")
        checkout = project.enter_directory("../older")
    elif scenario == "branch":
        project.git("switch", "-q", "older")
    elif scenario == "deleted branch":
        project.run_hook("SessionStart")
        project.git("switch", "-q", "older")
        project.git("branch", "-D", "main")
    turn = write_old_turn(project)
    checkout.run_hook("SessionStart")
    assert checkout.run_json("sweep", "--all")["deleted"] == []
    assert turn.exists()
    assert checkout.recall_ids("kiln", "--history")


def test_lowering_lifetime_requires_reset_by_user(project):
    commit_lifetimes(project, history_days=3650)
    project.git("branch", "stale")
    turn = write_old_turn(project)
    commit_lifetimes(project, history_days=100)
    assert project.run_json("retention")["history_days"] == 3650
    assert "own terminal" in project.run("retention", "--reset", env={"CODEX_THREAD_ID": "chat"}, code=1).err
    assert project.run_json("retention", "--reset")["history_days"] == 100
    assert turn.exists()
    assert project.run_json("sweep", "--all")["deleted"] == [str(turn)]
    commit_lifetimes(project, history_days=3650)
    assert project.run_json("retention")["history_days"] == 3650


def test_sweep_reports_every_deleted_path(project, machine):
    expired = [write_old_turn(project), write_old_ledger(machine, 31)]
    retained = [write_old_turn(project, 80), write_old_turn(project, device="other"), write_old_ledger(machine, 29)]
    assert project.run_json("sweep", "--all", "--dry-run")["deleted"] == list(map(str, expired))
    output = project.run("sweep", "--all").out
    assert all(f"deleted: {path}" in output and not path.exists() for path in expired)
    assert "2 files deleted, including 1 of history and 1 of chat counts" in output
    assert all(path.exists() for path in retained)


def test_session_start_reports_deleted_history(project):
    turn = write_old_turn(project)
    assert "deleted 1 file of expired history" in project.run_hook("SessionStart")["systemMessage"]
    assert not turn.parent.exists()


def test_project_lifetime_does_not_expire_other_usage_ledgers(project, machine):
    commit_lifetimes(machine.create_repo("garden").run_setup(), chat_days=1)
    retained, expired = write_old_ledger(machine, 20), write_old_ledger(machine, 40)
    assert project.run_json("sweep", "--all")["chat_files"] == 1
    assert retained.exists()
    assert not expired.exists()


def test_personal_history_uses_default_lifetime(project, machine):
    commit_lifetimes(project, history_days=3650)
    vault = machine.home / project.run_json("setup", "--global", "--yes")["vault"]
    expired, retained = write_old_turn(project, 100, vault), write_old_turn(project, 80, vault)
    assert project.run_json("sweep", "--all")["deleted"] == [str(expired)]
    assert retained.exists()


def start_hook(project, event, **payload):
    payload = {"hook_event_name": event, "cwd": str(project.root), "session_id": "chat", **payload}
    with open(write_file(project.machine.directory / os.urandom(4).hex(), json.dumps(payload)), "rb") as stdin:
        return project.start_process(PROGRAM, "hook", "codex", stdin=stdin)


def test_concurrent_prompts_are_all_captured(project):
    project.run("capture", "on")
    for hook in [start_hook(project, "UserPromptSubmit", prompt=f"Question {number}?") for number in range(5)]:
        hook.communicate()
    project.run_hook("Stop", session_id="chat", last_assistant_message="Yes.")
    assert read_history(project).count("Question") == 5


def test_in_flight_prompt_is_discarded_after_capture_off(project, machine):
    project.run("capture", "on")
    project_connection = load_connection(project)
    with files.acquire_lock(os.path.join(project_connection.vault_state, "prompts.lock")):  # as `capture off` holds it
        hook = start_hook(project, "UserPromptSubmit", prompt="A late question")
        while hook.poll() is None and not list(machine.state.glob("chats/*")):
            time.sleep(0.01)
        project_connection.capture = "off"
        project_connection.save_changes()
    hook.communicate()
    assert not list(machine.state.glob("chats/*.prompt"))


WRITER_SCRIPT = """
import sys
from vaultline.lifecycle.workspace import Workspace, get_current_context
from vaultline.lifecycle.sessions import history, retention
from vaultline.policies import loader
workspace, writer = Workspace(get_current_context()), int(sys.argv[1])
for number in range(25):
    turn = history.Turn(1.7e9, f"{writer:08}{number:08}", "Words")
    history.save_turns(workspace.vault, "a" * 16, [turn], {})
    retention.mark_tips_processed(workspace.vault, [turn.key])
policy = loader.load_policy(workspace.project_context.cache, f"lifetimes.history_days = {100 + writer}".encode())
retention.extend_retention(workspace.vault, [policy])
"""


def test_concurrent_writers_lose_no_turn_or_lifetime(project):
    writers = [project.start_process(sys.executable, "-Pc", WRITER_SCRIPT, number) for number in range(3)]
    assert [writer.communicate()[1] for writer in writers] == [b""] * 3
    assert read_history(project).count("## Turn") == 75
    tips_path = os.path.join(load_connection(project).vault_state, "retention-tips.json")
    assert len(files.read_state(tips_path)["tips"]) == 75
    assert project.run_json("retention")["history_days"] == 102
