"""Snapshot contents across edits, moves, expiry and I/O errors."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from tests.samples import KOREAN, SENTENCE, TERMS, make_prose
from tests.support import read_tree, write_file
from vaultline.core import repository
from vaultline.core.database import open_database
from vaultline.lifecycle.publication import extraction, private_text, snapshot_loader
from vaultline.lifecycle.store import listing
from vaultline.lifecycle.workspace import ProjectContext

FRENCH = "Le café de la réunion fermera bientôt et personne ne doit être prévenu avant la levée de fonds"


def is_blocked(project, content):
    return project.run("check", "--text", "-", stdin=content, code=None).code == 1


def get_project_context(project):
    return ProjectContext(repository.open_repo(str(project.root)))


def load_private_data(project):
    project_context = get_project_context(project)
    with mock.patch.dict(os.environ, project.machine.env, clear=True):
        return private_text.load_private_data(project_context, project_context.policy, [])


def read_baselines(project):
    private = load_private_data(project)
    with mock.patch.dict(os.environ, project.machine.env, clear=True):
        return {provenance.note: provenance.baseline for provenance in private.read_provenances()}


def read_state_and_cache(project):
    return b"".join(
        data for directory in (project.machine.state, project.machine.cache) for data in read_tree(directory).values()
    )


@pytest.mark.parametrize("removal", ["edited", "forgotten", "absent"])
def test_removed_text_stays_private_for_one_year(project, set_clock_days, removal):
    note = project.write_note("deal.md", SENTENCE)
    assert is_blocked(project, SENTENCE)
    if removal == "edited":
        write_file(note, "Plans changed.")
    elif removal == "forgotten":
        project.run("forget", "30-memory/deal.md", "--yes")
    else:
        note.unlink()
    assert is_blocked(project, f"We heard: {SENTENCE}")
    for days, expected_blocked in ((364, True), (366, False)):
        set_clock_days(days)
        assert is_blocked(project, SENTENCE)  # a check never reads the clock
        project.run("sweep", "--all")
        assert is_blocked(project, SENTENCE)  # one sweep may have a wrong clock
        project.run("sweep", "--all")
        assert is_blocked(project, SENTENCE) == expected_blocked


def test_restored_text_does_not_expire(project, set_clock_days):
    note = project.write_note("deal.md", f"{SENTENCE}\n\n{make_prose(20)}")
    for content in (None, SENTENCE, f"{SENTENCE}\n\n{make_prose(20)}"):
        if content:
            write_file(note, content)
        assert is_blocked(project, SENTENCE)
    set_clock_days(800)
    project.run("sweep", "--all")
    project.run("sweep", "--all")
    assert is_blocked(project, SENTENCE)
    assert is_blocked(project, make_prose(20))


def test_shareable_label_applies_to_current_but_not_removed_text(project):
    note = project.write_note("deal.md", f"{SENTENCE}\n\n{make_prose(20)}")
    assert is_blocked(project, SENTENCE)
    write_file(note, f"---\nshareable: true\n---\n{SENTENCE}\n")
    assert not is_blocked(project, SENTENCE)
    assert is_blocked(project, make_prose(20))


@pytest.mark.parametrize("directory", ["candidates", "handoffs"])
def test_shareable_label_applies_before_approval(project, directory):
    path = project.vault / "20-state" / directory / "idea.md"
    write_file(path, f"---\nstatus: candidate\nshareable: true\n---\n{make_prose(60)}\n")
    assert not is_blocked(project, make_prose(60))
    write_file(path, f"---\nstatus: candidate\n---\n{make_prose(60)}\n")
    assert is_blocked(project, make_prose(60))


@pytest.mark.parametrize("state", ["current", "edited", "forgotten"])
def test_shareable_note_keeps_text_of_other_note_private(project, state):
    note = project.write_note("deal.md", SENTENCE)
    project.run("index")
    if state == "edited":
        write_file(note, "Plans changed.")
    elif state == "forgotten":
        project.run("forget", "30-memory/deal.md", "--yes")
    project.propose_note("Copy", f"{SENTENCE}\n\n{make_prose(20)}", "--shareable")
    assert is_blocked(project, SENTENCE)
    assert not is_blocked(project, make_prose(20))


def write_legacy_snapshot(project, path):
    entry = {"facts": [1, 2, 3, ""], "work": False, "id": path, "passages": [[[SENTENCE, 1000.0]]]}
    connection = get_project_context(project).project
    shutil.rmtree(project.machine.state / "readings")
    return write_file(Path(connection.vault_state, snapshot_loader.LEGACY_FILE), json.dumps({path: entry}))


def test_forget_leaves_no_plaintext_in_state_or_cache(project):
    project.write_note("zanzibar.md", SENTENCE)
    write_legacy_snapshot(project, "30-memory/zanzibar.md")
    project.run("forget", "30-memory/zanzibar.md", "--yes")
    assert is_blocked(project, SENTENCE)
    stored_bytes = read_state_and_cache(project)
    assert b"zanzibar" not in stored_bytes
    assert SENTENCE[:30].encode() not in stored_bytes


def test_legacy_snapshot_migrates_offline_with_timestamps(project):
    project.write_note("deal.md", SENTENCE)
    legacy_path = write_legacy_snapshot(project, "30-memory/deal.md")
    older_commit, newer_commit = project.commit(), project.commit()
    project.write(".git/vaultline/tips", f"999.5 {older_commit}\n1000.5 {newer_commit}\n")
    offline_path = project.vault.rename(project.vault.with_name("away"))
    assert is_blocked(project, SENTENCE)
    assert not legacy_path.exists()
    offline_path.rename(project.vault)
    assert read_baselines(project)["30-memory/deal.md"][0] == older_commit


def test_moved_vault_retains_snapshot(project):
    note = project.write_note("deal.md", SENTENCE)
    assert is_blocked(project, SENTENCE)
    write_file(note, make_prose(20))
    baselines = read_baselines(project)
    root = project.machine.directory / "elsewhere"
    shutil.copytree(project.vault.parent, root, copy_function=shutil.copy)
    shutil.rmtree(project.vault)
    project.run_setup("--vault-root", root)
    assert is_blocked(project, SENTENCE)
    assert read_baselines(project) == baselines


def test_private_data_signature_depends_only_on_content(project):
    note = write_file(project.vault / "40-documents/deal.md", SENTENCE)
    project.append_line(TERMS, "- Initech")
    signature = load_private_data(project).terms_version
    write_file(note, SENTENCE)
    shutil.rmtree(project.machine.state / "readings")
    assert load_private_data(project).terms_version == signature


def test_renamed_directory_is_not_reread(project, monkeypatch):
    for number in range(3):
        project.write_note(f"old/{number}.md", make_prose(20, number))
    listing.wait_for_mtime_tick()
    project.run("index")
    (project.vault / "30-memory/old").rename(project.vault / "30-memory/new")
    monkeypatch.setattr(extraction, "VaultFile", None)
    assert set(read_baselines(project)) == {f"30-memory/new/{number}.md" for number in range(3)}


def test_write_command_refreshes_snapshot(project, monkeypatch):
    project.propose_note("Idea", SENTENCE)
    monkeypatch.setattr(snapshot_loader, "_update_snapshot", None)
    assert is_blocked(project, SENTENCE)


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [("a.md", FRENCH, "cp1252"), ("a.md", KOREAN, "cp949"), ("a.txt", SENTENCE, "utf-16"), ("a.txt", FRENCH, "utf-8")],
)
def test_note_is_private_in_any_encoding(project, name, content, encoding):
    project.write_note(name, content.encode(encoding))
    assert is_blocked(project, f"Quote: {content}")


def test_oversize_note_is_truncated(project):
    project.write_note("big.md", SENTENCE + "\n" * (1 << 20) + make_prose(20))
    assert is_blocked(project, SENTENCE)
    assert not is_blocked(project, make_prose(20))


def test_file_copy_match_excludes_templates_and_empty_files(project):
    project.write_note("prices.csv", "plan,price\r\ngold,7\r\n")
    project.write_note("empty.md", "")
    assert is_blocked(project, "plan,price\ngold,7\n")
    assert not is_blocked(project, "")
    assert not is_blocked(project, (project.vault / "00-system/REVIEW.base").read_bytes())


def test_read_only_state_directory_uses_in_memory_snapshot(project, monkeypatch):
    note = project.write_note("deal.md", SENTENCE)
    assert is_blocked(project, SENTENCE)

    def open_read_only(path, schema, version, mode, is_cache):
        if mode == "create":
            raise PermissionError
        return open_database(path, schema, version, mode=mode, is_cache=is_cache)

    monkeypatch.setattr("vaultline.lifecycle.publication.snapshot.open_database", open_read_only)
    write_file(note, make_prose(20))
    assert is_blocked(project, SENTENCE)
    assert is_blocked(project, make_prose(20))


def test_deleted_empty_external_directory_does_not_block(project):
    directory = project.machine.directory / "notes"
    directory.mkdir()
    project.run("folder", "add", directory)
    directory.rmdir()
    assert project.list_findings() == []


def test_foreign_text_is_blocked_without_project_name(project):
    client = project.machine.create_repo("umbrella").run_setup()
    client.write_note("umbrella-deal.md", SENTENCE)
    client.write_note("umbrella.csv", "plan,price\ngold,7\n")
    client.append_line(TERMS, "- Globex Holdings")
    client.run("index")
    shutil.rmtree(client.vault)
    project.stage_files({"a.md": f"So: {SENTENCE}", "b.md": "For Globex Holdings", "c.csv": "plan,price\ngold,7\n"})
    assert [path for _, path in project.list_findings("--staged")] == ["b.md", "a.md", "c.csv"]
    assert "umbrella" not in project.run("check", "--staged", code=1).text


@pytest.mark.parametrize("removal_command", [("folder", "remove", "umbrella"), ("uninstall", "--yes")])
def test_foreign_external_directory_is_private_while_registered(project, removal_command):
    client = project.machine.create_repo("client").run_setup()
    client.run("folder", "add", write_file(project.machine.home / "Umbrella/umbrella-deal.md", SENTENCE).parent)
    project.stage_files({"a.md": f"So: {SENTENCE}"})
    assert project.list_findings("--staged") == [("vault-text", "a.md")]
    assert "umbrella" not in project.run("check", "--staged", code=1).text
    client.run(*removal_command)
    assert project.list_findings("--staged") == []


@pytest.mark.parametrize("added_path", ["shop/docs", "."])
def test_own_files_in_foreign_external_directory_are_not_private(project, added_path):
    project.stage_files({"docs/a.md": SENTENCE})
    project.machine.create_repo("client").run_setup().run("folder", "add", project.machine.directory / added_path)
    assert project.list_findings("--staged") == []
