"""A missing, corrupt or restored index is rebuilt or reported, whichever project it belongs to."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.samples import SENTENCE, TERMS, make_prose
from tests.support import PROGRAM, posix_only, write_file
from vaultline.core import vault_connection
from vaultline.lifecycle.publication import snapshot

PAGE_BYTES = 4096
LEAKS = {"plan.txt": SENTENCE, "name.txt": "Globex Holdings"}
EXPECTED = [("private-term", "name.txt"), ("vault-text", "plan.txt")]


def get_index_path(project):
    stored_connection = vault_connection.load_connection(str(project.root / ".git/vaultline/connection.json"))
    return Path(snapshot.get_vault_index_path(stored_connection.state_dir, stored_connection.agent_profile_id))


def add_private_text(project):
    project.write_note("deal.md", SENTENCE)
    project.append_line(TERMS, "\n".join(["- Globex Holdings", *(f"- {make_prose(2, seed)}" for seed in range(3))]))
    project.run("index")


@pytest.fixture(params=["this project", "another project"])
def owner(request, project):
    """Return the project whose vault has the private text. The text is staged in `project`."""
    return project if request.param == "this project" else project.machine.create_repo("client").run_setup()


def test_zeroed_page_does_not_change_findings(project, owner):
    add_private_text(owner)
    project.stage_files(LEAKS)
    path = get_index_path(owner)
    original = path.read_bytes()
    for offset in range(0, len(original), PAGE_BYTES):
        write_file(path, original[:offset] + bytes(PAGE_BYTES) + original[offset + PAGE_BYTES :])
        assert project.list_findings("--staged") == EXPECTED, offset


def test_truncated_deleted_or_restored_index_is_rebuilt(project, owner):
    path = get_index_path(owner)
    owner.run("index")
    backup = path.read_bytes()
    add_private_text(owner)
    current = path.read_bytes()
    project.stage_files(LEAKS)
    altered_term = current.replace(b"Globex Holdings", b"Glabex Holdings")
    for content in (backup, b"", current[: 2 * PAGE_BYTES], b"no database" * 1000, altered_term, None):
        write_file(path, content) if content is not None else path.unlink()
        assert project.list_findings("--staged") == EXPECTED


def test_corruption_is_reported_once_and_blocks_no_clean_text(project, owner):
    add_private_text(owner)
    path = get_index_path(owner)
    write_file(path, path.read_bytes()[: 2 * PAGE_BYTES])
    assert str(path) in project.run("check", "--text", "-", stdin=make_prose(30, 9)).out
    assert str(path) not in project.run("check", "--text", "-", stdin=make_prose(30, 9)).out


def test_corruption_detected_in_worker_process_is_repaired(project):
    add_private_text(project)
    path = get_index_path(project)
    with contextlib.closing(sqlite3.connect(path)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'held_by_passage'"
        (page_number,) = database.execute(query).fetchone()
    with open(path, "r+b") as file:
        file.seek((page_number - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))
    for number in range(500):
        project.write(f"many/{number}.txt", str(number))
    project.write("plan.txt", SENTENCE)
    assert "plan.txt:1  vault-text" in project.run_process(PROGRAM, "check", code=1).out


@pytest.mark.parametrize("stored_version", [0, 99])
def test_other_schema_version_retains_removed_text(project, stored_version):
    note = project.write_note("deal.md", SENTENCE)
    project.run("index")
    with contextlib.closing(sqlite3.connect(get_index_path(project))) as database:
        database.execute(f"PRAGMA user_version = {stored_version}")
    note.unlink()
    project.stage_files({"plan.txt": SENTENCE})
    assert project.list_findings("--staged") == [("vault-text", "plan.txt")]


def test_deleted_state_directory_does_not_change_findings(project, owner):
    add_private_text(owner)
    shutil.rmtree(project.machine.state)
    project.stage_files(LEAKS)
    assert project.list_findings("--staged") == EXPECTED


def test_restored_index_does_not_make_a_later_commit_older(project):
    project.run("index")
    backup = get_index_path(project).read_bytes()
    project.write_note("deal.md", SENTENCE)
    project.commit({"plan.txt": SENTENCE})
    assert project.list_findings("--history") == [("vault-text", "plan.txt")]
    write_file(get_index_path(project), backup)
    assert project.list_findings("--history") == [("vault-text", "plan.txt")]


def test_edit_in_another_vault_applies_before_that_project_runs(project):
    project.machine.create_repo("client").run_setup().write_note("deal.md", SENTENCE)
    project.stage_files({"plan.txt": SENTENCE})
    assert project.list_findings("--staged") == [("vault-text", "plan.txt")]


@pytest.mark.parametrize("missing_part", ["vault", "root"])
def test_unrecoverable_index_warning_omits_project_name(project, missing_part):
    client = project.machine.create_repo("umbrella").run_setup()
    add_private_text(client)
    path = get_index_path(client)
    getattr(client, missing_part).rename(project.machine.directory / "elsewhere")
    assert project.run_json("check", "--staged")["notes"] == []
    write_file(path, "no database" * 1000)
    project.run("check", "--staged")
    (note,) = project.run_json("check", "--staged")["notes"]
    assert "umbrella" not in note
    assert note in project.run_doctor()["private text"]["detail"]


@posix_only
@pytest.mark.parametrize(("env", "is_named"), [({}, True), ({"CODEX_THREAD_ID": "1"}, False), ({"CI": "1"}, False)])
def test_finding_names_other_project_only_in_interactive_terminal(project, env, is_named):
    add_private_text(project.machine.create_repo("umbrella").run_setup())
    project.stage_files(LEAKS)
    controller, terminal = os.openpty()
    with project.start_process("git", "commit", "-m", "Leak", stderr=terminal, env=env) as process:
        process.communicate()
    output = os.read(controller, 1 << 16).decode()
    os.close(controller)
    os.close(terminal)
    assert "vault-text" in output
    assert output.count("umbrella") == (len(LEAKS) if is_named else 0)
