import json
import shutil

import pytest

from tests.samples import make_token
from tests.support import read_tree, write_file

NOTE_TEXT = "The glaze kiln must cool for eleven hours before anybody opens its door to unload the shelves."
NOTE_ID = "folder:notes/pottery/Kiln.md"


@pytest.fixture
def notes_dir(machine):
    directory = machine.home / "Notes"
    write_file(
        directory / "pottery/Kiln.md", f"---\nid: 7\ncreated: 2019-01-01\ndepends_on: gone.txt\n---\n{NOTE_TEXT}\n"
    )
    return directory


def list_note_ids(project, *options):
    return sorted(note["id"] for note in project.run_json("list", *options)["notes"])


def is_leak_detected(project):
    project.stage_files({"leak.txt": NOTE_TEXT})
    return "vault-text" in project.run("check", "--staged", code=None).text


def test_external_directory_is_served_and_guarded_with_current_content(project, notes_dir):
    before, budget = read_tree(notes_dir), project.run_json("budget")
    assert project.run_json("folder", "add", str(notes_dir))["notes"] == 1
    (note,) = project.run_json("recall", "kiln cool")["notes"]
    assert note["id"] == NOTE_ID
    assert note["unconfirmed"] == ""
    assert list_note_ids(project) == list_note_ids(project, "--all-projects") == [NOTE_ID]
    assert project.recall_ids("kiln cool", "--all-projects") == [NOTE_ID]
    assert NOTE_TEXT in project.run_json("show", NOTE_ID)["text"]
    assert NOTE_ID in project.get_brief()
    assert "due" not in project.run_hook("SessionStart")["systemMessage"]
    assert "Kiln" not in project.run("review", "--json").out
    assert project.run_json("budget") == budget
    assert is_leak_detected(project)
    assert read_tree(notes_dir) == before
    assert str(notes_dir) not in repr([read_tree(project.vault), read_tree(project.root)])
    write_file(notes_dir / "pottery/Kiln.md", "# Wheel\nIt spins.")
    assert project.recall_ids("spins") == [NOTE_ID]
    assert "Wheel" in project.get_brief()
    (notes_dir / "pottery/Kiln.md").unlink()
    assert project.recall_ids("spins") == list_note_ids(project) == []
    assert NOTE_ID not in project.get_brief()


def test_guard_covers_properties_of_any_note_kind(project, notes_dir):
    write_file(notes_dir / "pottery/Kiln.md", f"---\nkind: link\nremarks:\n  - {NOTE_TEXT}\n---\n")
    project.run("folder", "add", str(notes_dir))
    assert is_leak_detected(project)


def test_commands_never_modify_external_directory(project, notes_dir):
    project.run("folder", "add", str(notes_dir))
    before = read_tree(notes_dir)
    for command in (
        ("approve", NOTE_ID, "--digest", project.run_json("show", NOTE_ID)["digest"]),
        ("retire", NOTE_ID),
        ("reject", NOTE_ID),
        ("restore", NOTE_ID),
        ("forget", NOTE_ID, "--yes"),
        ("remember", "It cools in a day", "--supersedes", NOTE_ID),
        ("new-candidate", "--title", "Kiln", "--body", "A day", "--supersedes", NOTE_ID),
    ):
        assert "never writes to" in project.run(*command, code=1).text
    assert [note["id"] for note in project.propose_note("Kiln", NOTE_TEXT)["similar"]] == [NOTE_ID]
    assert read_tree(notes_dir) == before


def test_missing_directory_is_reported_and_guarded_until_removed(project, notes_dir):
    project.run("folder", "add", str(notes_dir))
    shutil.rmtree(notes_dir)
    assert "notes is missing" in project.run_json("recall", "kiln")["notice"]
    assert "notes is missing" in project.run_hook("SessionStart")["systemMessage"]
    assert "notes is missing" in project.run("show", NOTE_ID, code=2).text
    assert project.run_doctor()["folder notes"]["status"] == "fail"
    assert project.run_json("folder", "list")["folders"][0]["missing"]
    assert is_leak_detected(project)
    project.run("folder", "remove", str(notes_dir))
    assert "notice" not in project.run_json("list")
    assert not is_leak_detected(project)


def test_templates_trash_vaults_and_secrets_are_excluded(repo, notes_dir):
    project = repo.run_setup("--vault-root", str(notes_dir))
    project.propose_note("Waiting", "Nobody has reviewed this.")
    write_file(notes_dir / ".obsidian/templates.json", json.dumps({"folder": "meta/Forms/"}))
    for path in ("Meta/Forms/Day.md", ".trash/Old.md", "other/00-system/MANIFEST.md", "other/30-memory/Theirs.md"):
        write_file(notes_dir / path, "Some words.")
    write_file(notes_dir / "Keys.md", make_token())
    write_file(notes_dir / "Untitled.md", "")
    assert project.run_json("folder", "add", str(notes_dir))["withheld"] == 1
    assert list_note_ids(project) == [NOTE_ID]
    assert "Keys.md" in project.run_doctor()["folder notes"]["detail"]
    project.run("folder", "add", str(project.vault / "30-memory"), code=1)
    project.run("folder", "add", str(notes_dir / "nothing"), code=2)


def test_directory_in_checkout_is_served_but_not_private(project):
    project.write("docs/adr/Kiln.md", NOTE_TEXT)
    assert not project.run_json("folder", "add", "docs/adr")["private"]
    assert list_note_ids(project) == ["folder:adr/Kiln.md"]
    assert not is_leak_detected(project)
    project.run("folder", "add", str(project.root.parent))
    assert [name for name in list_note_ids(project) if "Kiln" in name] == ["folder:adr/Kiln.md"]
    assert not is_leak_detected(project)


def test_global_directory_is_served_once_in_every_project(machine, project, notes_dir):
    project.run("folder", "add", "--global", str(notes_dir), code=3)
    project.run("setup", "--global", "--yes", "--no-sweeper", "--host", "codex")
    project.run("folder", "add", "--global", str(notes_dir))
    project.run("folder", "add", str(notes_dir / "pottery"))
    assert list_note_ids(project) == [f"_personal/{NOTE_ID}"]
    other_project = machine.create_repo("other").run_setup()
    assert other_project.recall_ids("kiln") == [f"_personal/{NOTE_ID}"]
    assert NOTE_TEXT in other_project.run_json("show", f"_personal/{NOTE_ID}")["text"]
    assert is_leak_detected(other_project)


@pytest.mark.parametrize(("rule", "is_private"), [("scratch/", True), ("scratch/*", True), ("other/", False)])
def test_directory_in_checkout_is_private_if_git_ignored(project, rule, is_private):
    project.write(".git/info/exclude", rule)
    project.write("scratch/deal.md", NOTE_TEXT)
    assert project.run_json("folder", "add", "scratch")["private"] is is_private
    project.stage_files({"a.md": f"So: {NOTE_TEXT}"})
    assert project.list_findings("--staged") == ([("vault-text", "a.md")] if is_private else [])
