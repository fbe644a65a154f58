"""Vault leases and task claims."""

import json
from pathlib import Path

import pytest

from tests.support import PROGRAM, read_file, read_tree, write_file
from vaultline.lifecycle.store.vault import Vault


def run_concurrently(project, *arguments):
    """Run the command in 8 concurrent processes, and return the JSON output of those that succeed."""
    processes = [project.start_process(PROGRAM, *arguments, "--json") for _ in range(8)]
    outputs = [(json.loads(process.communicate()[0]), process.returncode) for process in processes]
    assert {code for _, code in outputs} <= {0, 1}, outputs
    return [output for output, code in outputs if code == 0]


def add_synced_lease(project):
    (lease,) = (project.vault / "20-state/leases").iterdir()
    write_file(lease.with_name("other.md"), read_file(lease).replace("id: l-", "id: l-other"))


def test_end_requires_exact_id_and_archives_lease(project):
    lease = project.run_json("begin")
    assert "does not prove" in lease["note"]
    project.run("begin", code=1)
    project.run("end", "--lease-id", lease["lease_id"][:-1], code=1)
    project.run("end", "--lease-id", lease["lease_id"])
    assert len(list((project.vault / "90-archive/leases").iterdir())) == 1
    assert project.run_json("begin")["lease_id"] != lease["lease_id"]


def test_concurrent_begin_grants_one_lease(project):
    assert len(run_concurrently(project, "begin")) == 1


def test_concurrent_writers_create_distinct_notes(project):
    results = run_concurrently(project, "new-session", "--title", "Same")
    assert len({Path(result["path"]).read_bytes() for result in results}) == 8


def test_take_over_is_explicit_and_invalidates_old_lease(project, set_clock_days):
    old_lease_id = project.run_json("begin")["lease_id"]
    set_clock_days(1)
    assert "--take-over" in project.run("begin", code=1).err
    assert project.run_json("begin", "--take-over")["took_over"] == [old_lease_id]
    assert "stop" in project.run("new-candidate", "--title", "Late", "--lease-id", old_lease_id, code=1).err


def test_lease_blocks_approval_but_not_proposal(project):
    lease = project.run_json("begin")["lease_id"]
    candidate = project.propose_note("Database", "We use Postgres.")
    assert "leased" in project.run("approve", candidate["id"], "--digest", candidate["digest"], code=1).err
    assert project.approve_note(candidate["id"], "--lease-id", lease)["status"] == "approved"


def test_duplicate_synced_leases_are_reported(project):
    project.run("begin")
    add_synced_lease(project)
    assert "2 leases" in project.run("begin", code=1).err
    assert project.run_doctor()["lease"]["status"] == "fail"


def test_task_claim_is_exclusive_until_released_or_expired(project, set_clock_days):
    task = project.run_json("task", "add", "Upgrade")["id"]
    first, second = ({"CODEX_THREAD_ID": name} for name in ("first", "second"))
    project.run("task", "claim", task, env=first)
    for action in ("claim", "release", "done"):
        project.run("task", action, task, env=second, code=1)
    project.run("task", "release", task, env=first)
    project.run("task", "claim", task, env=second)
    set_clock_days(1)
    project.run("task", "claim", task, env=first)
    project.run("task", "done", task, env=first)
    assert project.run_json("task", "list")["tasks"] == []
    assert "Upgrade" not in project.get_brief()


def test_concurrent_task_claims_grant_one_claim(project):
    task = project.run_json("task", "add", "Upgrade")["id"]
    assert len(run_concurrently(project, "task", "claim", task)) == 1
    add_synced_lease(project)
    assert "double claim" in project.run("task", "list").err


@pytest.mark.parametrize("command", [("retire",), ("forget", "--yes")])
def test_changing_personal_note_locks_personal_vault(project, monkeypatch, command):
    project.run("setup", "--global", "--yes", "--no-sweeper", "--host", "none")
    note = project.remember_note("Tone", "Be brief.", "--scope", "personal")
    lease = project.run_json("begin")["lease_id"]
    locked_roots = []
    original_lock = Vault.acquire_lock

    def record_lock(vault):
        locked_roots.append(vault.root)
        return original_lock(vault)

    monkeypatch.setattr(Vault, "acquire_lock", record_lock)
    project.run(*command, note["id"], "--lease-id", lease)
    assert [Path(note["path"]).is_relative_to(root) for root in locked_roots] == [True]


def test_remember_under_foreign_lease_only_adds_files(project):
    old_id = project.remember_note("Packages", "Use pnpm.")["id"]
    candidate = project.propose_note("Use Redis", "Use Redis")
    project.run("begin")
    before = read_tree(project.vault)
    assert "leased" in project.run("remember", "Use npm.", "--supersedes", old_id, code=1).err
    assert "leased" in project.run("remember", "Use pnpm.", "--kind", "decision", code=1).err
    assert read_tree(project.vault) == before
    note_id = project.run_json("remember", "We deploy on Tuesdays")["id"]
    assert project.recall_ids("deploy") == [note_id]
    assert candidate["id"] in project.run_json("remember", "Use Redis")["warnings"][0]
    assert before.items() <= read_tree(project.vault).items()
