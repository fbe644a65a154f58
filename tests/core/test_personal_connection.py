"""Deleting or restoring the state directory neither disconnects nor reconnects the personal vault."""

import json
import shutil

import pytest

from tests.samples import SENTENCE
from tests.support import read_file, write_file

SETUP = ("setup", "--global", "--yes", "--no-sweeper", "--host", "none")


@pytest.fixture
def connection_path(project):
    """Set up personal memory with one note."""
    project.run(*SETUP)
    project.run("remember", SENTENCE, "--title", "Quetzal", "--scope", "personal")
    project.write("leak.txt", SENTENCE)
    return project.machine.home / ".vaultline/personal.json"


def downgrade_layout(machine):
    """Store the connection and the device id where earlier versions did."""
    (machine.state / "personal.path").unlink()
    for name in ("personal.json", "device.json"):
        (machine.home / ".vaultline" / name).rename(machine.state / name)
    shutil.rmtree(machine.home / ".vaultline")


@pytest.mark.parametrize("is_legacy", [False, True])
def test_personal_notes_are_guarded_and_served_after_state_loss(project, connection_path, is_legacy):
    if is_legacy:
        expected_fields = json.loads(read_file(connection_path))
        downgrade_layout(project.machine)
        assert project.recall_ids("quetzal")
        assert json.loads(read_file(connection_path)) == expected_fields
    shutil.rmtree(project.machine.state)
    assert project.list_findings() == [("vault-text", "leak.txt")]
    assert project.recall_ids("quetzal")
    assert project.machine.create_directory("anywhere").recall_ids("quetzal")
    assert (
        project.machine.create_repo("blog").run_setup().setup_result["device_id"] == project.setup_result["device_id"]
    )


@pytest.mark.parametrize("is_legacy", [False, True])
def test_restored_state_does_not_undo_uninstall(project, connection_path, tmp_path, is_legacy):
    if is_legacy:
        downgrade_layout(project.machine)
    backup = shutil.copytree(project.machine.state, tmp_path / "backup")
    project.run("uninstall", "--global", "--yes")
    shutil.copytree(backup, project.machine.state, dirs_exist_ok=True)
    assert project.recall_ids("quetzal") == []
    assert "personal connection" not in project.run_doctor()
    project.run(*SETUP)
    assert project.recall_ids("quetzal")


@pytest.mark.parametrize("is_legacy", [False, True])
def test_overridden_home_neither_drops_nor_moves_the_connection(project, connection_path, tmp_path, is_legacy):
    if is_legacy:
        downgrade_layout(project.machine)
    home = tmp_path / "other-home"
    environment = dict.fromkeys(("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(home))
    assert project.recall_ids("quetzal", env=environment)
    assert not home.exists()


def test_damaged_connection_is_reported_with_a_fix_that_works(project, connection_path):
    fields = json.loads(read_file(connection_path))
    invalid_fields = [{"folders": 5}, {"folders": {"notes": 5}}, {"hosts": "codex"}, {"remote": None}, {"vault": ""}]
    for content in [b"", b"\xff\0", b"[]", *(json.dumps(fields | override) for override in invalid_fields)]:
        write_file(connection_path, content)
        assert "setup --global" in project.run("check", code=3).err
    assert "setup --global" in project.run_doctor()["personal connection"]["fix"]
    assert "setup --global" in project.get_context()
    connection_path.unlink()
    assert "is not connected" in project.run_doctor()["personal connection"]["detail"]
    project.run(*SETUP)
    assert project.recall_ids("quetzal")


def test_device_id_survives_state_loss_without_personal_memory(project):
    shutil.rmtree(project.machine.state)
    assert (
        project.machine.create_repo("blog").run_setup().setup_result["device_id"] == project.setup_result["device_id"]
    )
