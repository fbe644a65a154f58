"""`forget` leaves no copy of a note in any cache, and leaves all other notes cached."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support import read_tree, write_file
from vaultline.core.database import open_database
from vaultline.lifecycle.store import listing, notes

BODY = "Quetzal earns much. Die Quetzalvögel sind nicht mit dem Lohn und der Arbeit zufrieden."


@pytest.fixture(autouse=True)
def disable_secure_delete(monkeypatch):
    """`open_database` zeroes deleted rows, which would hide a missing compaction."""

    def open_without_secure_delete(*arguments, **options):
        database = open_database(*arguments, **options)
        database.execute("PRAGMA secure_delete = OFF")
        return database

    monkeypatch.setattr("vaultline.lifecycle.search.index.open_database", open_without_secure_delete)


def find_copies(project):
    return {path for path, data in read_tree(project.machine.home).items() if b"uetzal" in data.lower()}


def warm_caches(project):
    listing.wait_for_mtime_tick()
    project.run("index")
    project.get_brief()


def get_index_path(project):
    (path,) = project.machine.cache.rglob("memory.sqlite")
    return path


def test_forget_keeps_other_notes_cached(project, monkeypatch):
    project.write_note("deploys.md", "We deploy on Tuesdays.")
    project.write_note("pay.md", BODY * 200)
    warm_caches(project)
    assert find_copies(project)
    project.run("forget", "30-memory/pay.md", "--yes")
    assert find_copies(project) == set()
    with contextlib.closing(sqlite3.connect(get_index_path(project))) as database:
        database.execute("INSERT INTO search(search, rank) VALUES ('integrity-check', 1)")
    read_paths = []
    original_read = notes.read_note
    monkeypatch.setattr(
        notes, "read_note", lambda vault, path, *rest: read_paths.append(path) or original_read(vault, path, *rest)
    )
    assert project.recall_ids("deploy") == ["30-memory/deploys.md"]
    assert "30-memory/deploys.md" not in read_paths


@pytest.mark.parametrize("is_reindexed", [False, True])
def test_forget_erases_text_cached_under_other_path(project, is_reindexed):
    project.write_note("draft.md", BODY)
    warm_caches(project)
    project.write_note("draft.md", "We deploy on Tuesdays.")
    project.write_note("pay.md", BODY)
    if is_reindexed:
        warm_caches(project)
    project.run("forget", "30-memory/pay.md", "--yes")
    assert find_copies(project) == set()
    assert project.recall_ids("deploy") == ["30-memory/draft.md"]


def test_forget_personal_note_leaves_project_cache_unchanged(project):
    project.write_note("deploys.md", "We deploy on Tuesdays.")
    warm_caches(project)
    directory = get_index_path(project).parent
    project.run("setup", "--global", "--yes", "--no-sweeper")
    note = project.remember_note("Quetzal pay", BODY, "--scope", "personal", "--kind", "preference")
    warm_caches(project)
    assert "Quetzal" in str(project.get_brief())
    before = read_tree(directory)
    project.run("forget", note["id"], "--yes")
    assert find_copies(project) == set()
    assert read_tree(directory) == before


@pytest.mark.parametrize("is_reindexed", [False, True])
def test_forget_erases_moved_note_from_former_vault(project, is_reindexed):
    project.run("setup", "--global", "--yes", "--no-sweeper")
    personal_directory = Path(project.remember_note("Editor", "I use vim.", "--scope", "personal")["path"]).parent
    project.write_note("deploys.md", "We deploy on Tuesdays.")
    note = project.remember_note("Quetzal pay", BODY)
    warm_caches(project)
    shutil.move(note["path"], personal_directory)
    if is_reindexed:
        warm_caches(project)
    project.run("forget", note["id"], "--yes")
    assert not [path for path, data in read_tree(project.machine.cache).items() if b"uetzal" in data.lower()]
    assert project.recall_ids("deploy") == ["30-memory/deploys.md"]


@pytest.mark.parametrize("leftover", ["former root", "journal", "orphaned journal", "corrupt index", "temporary file"])
def test_forget_erases_leftover_files(project, leftover):
    project.write_note("draft.md", BODY)
    warm_caches(project)
    index_path = get_index_path(project)
    if leftover == "former root":
        shutil.copytree(index_path.parent, index_path.parent.with_name("former"))
    else:
        name = {
            "journal": "candidate.sqlite-journal",
            "orphaned journal": "history.sqlite-journal",
            "corrupt index": "memory.sqlite",
            "temporary file": ".partial",
        }[leftover]
        write_file(index_path.with_name(name), "\0" * 512 + BODY)
    (project.vault / "30-memory/draft.md").rename(project.vault / "30-memory/pay.md")
    project.run("forget", "30-memory/pay.md", "--yes")
    assert find_copies(project) == set()
