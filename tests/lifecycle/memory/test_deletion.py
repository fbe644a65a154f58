"""Which files `forget` deletes, and that a sync does not restore them."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import Project, read_file, read_tree, write_file
from vaultline.core import clock, files


def find_files_containing(project, word):
    return [path for path, data in read_tree(project.machine.home).items() if word.encode() in data.lower()]


@pytest.mark.parametrize("other_path", ["web/intro.md", "api/intro-web.md"])
def test_notes_with_same_custom_id_are_distinct(project, other_path):
    project.write_note("api/intro.md", "---\nid: intro\n---\nThe kiln is hot.")
    assert project.recall_ids("kiln") == ["intro"]
    project.write_note(other_path, "---\nid: intro\n---\nThe kiln is blue.")
    assert set(project.recall_ids("kiln")) == {"30-memory/api/intro.md", f"30-memory/{other_path}"}
    assert other_path in project.run("forget", "intro", "--yes", code=2).err
    copy = project.write_note("api/intro (1).md", "---\nid: intro\n---\nThe kiln is warm.")
    assert len(project.run_json("forget", "30-memory/api/intro.md", "--yes")["removed"]) == 2
    assert not copy.exists()
    assert project.recall_ids("kiln") == ["intro"]


def test_forget_deletes_archived_conflict_copy(project):
    project.write_note("pay.md", "Quetzal earns much.")
    project.write_note("pay.sync-conflict-20261201-101500-ABCDEFG.md", "Quetzal earns little.")
    project.run("resolve", project.run_json("review")["items"][0]["id"], "--keep", "copy")
    project.run("forget", "30-memory/pay.md", "--yes")
    assert find_files_containing(project, "quetzal") == []


def test_forget_deletes_orphaned_temporary_file(project):
    note = project.remember_note("Pay", "Quetzal earns much.")
    write_file(Path(note["path"]).with_name(files.TEMP_PREFIX + "0a"), read_file(note["path"])[:-4])
    project.run("forget", note["id"], "--yes")
    assert find_files_containing(project, "quetzal") == []


def test_sweep_deletes_only_stale_temporary_files(project, set_clock_days):
    temporary_file = project.write_note(files.TEMP_PREFIX + "0a", "Half a no")
    project.run("sweep", "--all")
    assert temporary_file.exists()
    set_clock_days(1)
    project.run("sweep", "--all")
    assert not temporary_file.exists()


def test_sync_does_not_restore_forgotten_note_approved_remotely(project, machine_factory):
    store = Project(project.machine, project.vault.parent)
    store.git("init", "-q")
    remote, name = store.add_remote(), project.propose_note("Pay", "Quetzal earns much.")["id"]
    project.run("sync")
    desktop = machine_factory("desktop")
    other = desktop.clone_repo(project.root).run_setup("--vault-root", desktop.clone_repo(remote, "memory").root)
    other.approve_note(name)
    project.run("forget", name, "--yes")
    for checkout in (project, other, project):
        checkout.run("sync")
    assert project.recall_ids("quetzal") == other.recall_ids("quetzal") == []


def test_reappeared_record_is_withheld_then_swept(project, tmp_path):
    note = project.remember_note("Pay", "Quetzal earns much.")
    backup = shutil.copy(note["path"], tmp_path)
    project.run("forget", note["id"], "--yes")
    shutil.copy(backup, note["path"])
    assert project.recall_ids("quetzal") == []
    assert "was forgotten" in project.get_brief()
    project.run("sweep", "--all")
    assert find_files_containing(project, "quetzal") == []


def test_reappeared_note_with_new_text_requires_review(project):
    project.write_note("pay.md", "# Pay\nQuetzal earns much.\n")
    project.run("forget", "30-memory/pay.md", "--yes")
    project.write_note("pay.md", "# Pay\nQuetzal earns much.\nAnd a bonus.\n")
    project.run("sweep", "--all")
    assert project.recall_ids("quetzal") == []
    assert "was forgotten" in project.get_brief()
    project.approve_note("30-memory/pay.md")
    assert project.recall_ids("quetzal") == ["30-memory/pay.md"]


def test_new_note_can_reuse_forgotten_path(project):
    project.write_note("pay.md", "# Pay\nQuetzal earns much.\n")
    project.run("forget", "30-memory/pay.md", "--yes")
    project.write_note("pay.md", "# Pay\nWages go out on Fridays.\n")
    assert project.recall_ids("wages") == ["30-memory/pay.md"]
    assert "forgotten" not in project.get_brief()


def preserve_original(project):
    file = project.write("deal.txt", "Quetzal signs.")
    digest = project.run_json("inspect", file)["digest"]
    return Path(project.run_json("preserve", file, "--digest", digest, "--reason", "The quetzal copy")["path"])


def test_forgotten_original_and_record_are_deleted_again_after_sync(project, tmp_path):
    original = preserve_original(project)
    offline_copy = shutil.copytree(project.vault, tmp_path / "offline")
    project.run("forget", original, "--yes")
    assert find_files_containing(project, "quetzal") == []
    shutil.copytree(offline_copy, project.vault, dirs_exist_ok=True)
    assert str(original) in project.run_json("sweep", "--all")["deleted"]
    assert find_files_containing(project, "quetzal") == []


def test_sweep_retains_manually_restored_original(project):
    original = preserve_original(project)
    project.run("forget", "40-documents/deal.txt", "--yes")
    os.utime(write_file(original, "Quetzal signs."), (1e9, 1e9))
    project.run("sweep", "--all")
    assert original.exists()
    assert "was forgotten" in project.run_doctor()["originals"]["detail"]
    preserve_original(project)
    project.run("sweep", "--all")
    assert original.exists()
    assert "originals" not in project.run_doctor()


@pytest.mark.parametrize("later_turn", ["", "\n## Turn {} 0123456789abcdef\nUser: And the ibis?\n"])
def test_sweep_removes_forgotten_turns_and_retains_later_turns(project, later_turn):
    project.run("capture", "on")
    project.run_hook("UserPromptSubmit", session_id="chat", prompt="What does the quetzal earn?")
    project.run_hook("Stop", session_id="chat", last_assistant_message="Much.")
    (file,) = (project.vault / "60-history").rglob("*.md")
    offline_copy = read_file(file) + later_turn.format(clock.format_iso(clock.now() + 5))
    project.run("forget", file.relative_to(project.vault), "--yes")
    write_file(file, offline_copy)
    assert project.recall_ids("quetzal", "--history") == []
    project.run("sweep", "--all")
    assert find_files_containing(project, "quetzal") == []
    assert bool(project.recall_ids("ibis", "--history")) == file.exists() == bool(later_turn)
