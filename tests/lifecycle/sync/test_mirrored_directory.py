"""Two machines, each with its own copy of a directory that a sync service mirrors."""

import shutil
from pathlib import Path

from tests.samples import SOUL
from tests.support import Project, read_file, write_file


def mirror_directory(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


def test_note_lifecycle_across_two_mirrored_machines(project, machine_factory):
    project.append_line(SOUL, "Be brief.")
    project.append_line(f"50-devices/{project.setup_result['device_id']}/DEVICE.md", "This laptop has no GPU.")
    project.remember_note("Printer", "The printer is on port 9.", "--scope", "device")
    desktop = machine_factory("desktop").clone_repo(project.root, "another name")
    desktop.git("config", "user.email", "laptop@example.com")
    assert "split its memory" in desktop.run("setup", "--yes", code=1).err
    mirror_directory(project.vault, (root := desktop.machine.home / "Drive") / "shop")
    desktop.run_setup("--vault-root", root)
    assert desktop.setup_result["agent_profile_id"] == project.setup_result["agent_profile_id"]
    assert desktop.setup_result["device_id"] != project.setup_result["device_id"]
    assert desktop.git("status", "--porcelain") == ""
    assert "Be brief." in desktop.get_brief()
    assert "GPU" not in desktop.get_brief()
    assert desktop.recall_ids("printer") == []

    desktop.run("new-handoff", "--title", "Login form", "--current")
    old_note = desktop.propose_note("Packages", "Use npm for packages.")
    mirror_directory(desktop.vault, project.vault)
    assert "Login form" in project.get_brief()
    assert "author desktop" in project.get_brief()
    assert project.recall_ids("printer")
    project.approve_note(old_note["id"])
    new_note = project.remember_note("Packages", "Use pnpm for packages.", "--supersedes", old_note["id"])
    mirror_directory(project.vault, desktop.vault)
    assert desktop.recall_ids("packages") == [new_note["id"]]

    path = desktop.vault / Path(new_note["path"]).relative_to(project.vault)
    write_file(path.with_stem(path.stem + "-DESKTOP"), read_file(path).replace("pnpm", "yarn"))
    assert "yarn" not in desktop.run("recall", "packages").out
    desktop.run("resolve", desktop.run_json("review")["items"][0]["id"], "--keep", "both")
    mirror_directory(desktop.vault, project.vault)
    assert len(project.recall_ids("packages")) == 2
    assert project.run_doctor()["conflicts"]["status"] == "ok"


def test_renamed_checkout_stays_connected(project):
    project.append_line(SOUL, "Be brief.")
    moved = Project(project.machine, project.root.rename(project.root.with_name("moved")))
    assert "Be brief." in moved.get_context()


def test_projects_under_one_root_are_isolated(project):
    other = project.machine.create_repo("blog").run_setup()
    project.write_note("db.md", "We use Postgres.")
    project.append_line(SOUL, "Be brief.")
    assert other.recall_ids("postgres") == []
    assert "Be brief." not in other.get_brief()
