"""Concurrent writers lose no update to a state file, and a write starts a background sync."""

import json
import subprocess
import sys

import pytest

from tests.support import PROGRAM, posix_only, read_file, wait_until, write_file
from vaultline.core import vault_connection
from vaultline.core.errors import NotConnectedError

INCREMENT_SCRIPT = """
import sys
from vaultline.core import files
for _ in range(40):
    with files.update_state(sys.argv[1]) as state:
        state["count"] = state.get("count", 0) + 1
"""
PROFILE_SNAPSHOTS_SCRIPT = """
import sys
from vaultline.lifecycle import workspace
from vaultline.lifecycle.store import profile_snapshots
vault = workspace.Workspace(workspace.get_current_context()).vault
for number in range(20):
    getattr(profile_snapshots, sys.argv[1])(vault, {f"{sys.argv[1]}-{number}": "text"})
"""
NO_SETSID_SCRIPT = """
import os
def spawn(*arguments, _real=os.posix_spawn, **options):
    if options.get("setsid"):
        raise NotImplementedError
    return _real(*arguments, **options)
os.posix_spawn = spawn
"""


def run_concurrently(project, *scripts):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": None}
    processes = [project.start_process(sys.executable, "-c", *script, **streams) for script in scripts]
    assert [process.wait(120) for process in processes] == [0] * len(scripts)


def load_connection(project):
    return vault_connection.load_connection(str(project.root / ".git/vaultline/connection.json"))


@pytest.fixture
def vault_remote(project):
    remote, root = project.machine.directory / "vault.git", project.vault.parent
    project.git("init", "-q", "--bare", remote)
    project.git("init", "-q", root)
    project.git("-C", root, "remote", "add", "origin", remote)
    project.run("sync")
    return remote


def test_update_state_loses_no_concurrent_update(repo):
    state_path = repo.machine.directory / "state.json"
    run_concurrently(repo, *[(INCREMENT_SCRIPT, state_path)] * 3)
    assert json.loads(read_file(state_path)) == {"count": 120}


def test_concurrent_sessions_merge_profile_snapshots(project):
    run_concurrently(
        project, (PROFILE_SNAPSHOTS_SCRIPT, "mark_reviewed"), (PROFILE_SNAPSHOTS_SCRIPT, "announce_changes")
    )
    (state_path,) = project.machine.state.rglob("profiles.json")
    assert (
        sum(name.startswith(("mark_reviewed-", "announce_changes-")) for name in json.loads(read_file(state_path)))
        == 40
    )


def test_stale_connection_saves_only_changed_fields(project):
    project.run("capture", "on")
    stale_connection = load_connection(project)
    project.run("capture", "off")
    stale_connection.remote = "elsewhere"
    stale_connection.save_changes()
    assert load_connection(project).capture == "off"
    assert load_connection(project).remote == "elsewhere"


def test_stale_connection_cannot_undo_uninstall(project):
    stale_connection = load_connection(project)
    project.run("uninstall", "--yes")
    with pytest.raises(NotConnectedError):
        stale_connection.remote = "elsewhere"
        stale_connection.save_changes()
    assert load_connection(project) is None


@posix_only
def test_queued_sync_does_not_reenable_capture(project, vault_remote):
    directory = project.machine.directory
    blocking_upload_pack = (
        f"echo >> {directory}/asked; until [ -e {directory}/go ]; do sleep 0.05; done; git-upload-pack"
    )
    project.git("-C", project.vault.parent, "config", "remote.origin.uploadpack", blocking_upload_pack)
    project.run("capture", "on")
    syncs = [project.start_process(PROGRAM, "sync", "--background", project.root) for _ in range(2)]
    wait_until((directory / "asked").exists)
    project.run("capture", "off")
    write_file(directory / "go", "")
    for sync in syncs:
        sync.communicate(timeout=120)
    assert load_connection(project).capture == "off"


@pytest.mark.parametrize("has_setsid", [True, pytest.param(False, marks=posix_only)])
def test_write_triggers_background_sync(project, vault_remote, has_setsid):
    site = write_file(
        project.machine.directory / "site/sitecustomize.py", "" if has_setsid else NO_SETSID_SCRIPT
    ).parent
    project.run_process(PROGRAM, "new-handoff", "--title", "Glaze trials", env={"PYTHONPATH": str(site)})
    wait_until(lambda: "glaze-trials" in project.git("-C", vault_remote, "ls-tree", "-r", "main"))
