"""A `forget` that is killed at any file operation either changes nothing, or is completed by the next command."""

import itertools
import os
import shutil

import pytest

from tests.samples import SENTENCE
from tests.support import posix_only, read_tree
from vaultline.core import files, repository
from vaultline.lifecycle.embeddings import vector_store
from vaultline.lifecycle.workspace import ProjectContext, Workspace

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


@pytest.fixture
def note_id(project):
    """Return the id of a superseding note that is cached in the brief, search index, vector store and snapshot."""
    old_note = project.remember_note("Quetzal pay", "Quetzal earns little.")
    new_note = project.remember_note(
        "Quetzal pay", f"Quetzal: {SENTENCE}", "--supersedes", old_note["id"], "--kind", "preference"
    )
    project.remember_note("Deploys", "We deploy on Tuesdays.")
    project.run("index")
    project.get_brief()
    vault = Workspace(ProjectContext(repository.open_repo(str(project.root)))).vault
    with vector_store.VectorStore(vault) as store:  # it stores the note's path, which contains the title
        store.open_for_writing()
        store.replace_references(
            {"memory": {(os.fsencode(files.get_relative_path(new_note["path"], vault.root)), "key")}}
        )
        store.add_vectors({"key": [[0.1] * 8]})
    return new_note["id"]


def find_copies(project):
    return {path for path, data in read_tree(project.machine.home).items() if b"quetzal" in data.lower()}


def kill_forget(project, note_id, should_kill):
    """Exit `forget` before the first operation for which `should_kill(name, target)` is true. Return whether it did."""

    def wrap_operation(name, operation):
        return lambda target, *rest: os._exit(9) if should_kill(name, target) else operation(target, *rest)

    if not (child_pid := os.fork()):
        try:
            for name in ("fsync", "replace", "unlink"):
                setattr(os, name, wrap_operation(name, getattr(os, name)))
            project.run("forget", note_id, "--yes")
        finally:
            os._exit(0)
    return os.waitpid(child_pid, 0)[1] != 0


def kill_before_deletion(project, note_id):
    assert kill_forget(project, note_id, lambda name, target: name == "unlink" and "30-memory" in target)
    assert find_copies(project)


def test_forget_is_atomic_when_killed_at_any_file_operation(project, note_id, tmp_path, monkeypatch):
    monkeypatch.setattr("vaultline.lifecycle.store.writer._IDLE_WAIT_SECONDS", 0)
    home = project.machine.home
    backup = shutil.copytree(home, tmp_path / "backup")
    original_vault = read_tree(project.vault)
    outcomes = []
    for step in itertools.count():
        shutil.rmtree(home)
        shutil.copytree(backup, home)
        counter = itertools.count()
        if not kill_forget(project, note_id, lambda *_, counter=counter, step=step: next(counter) == step):
            break
        assert not project.run("--version").err
        is_unchanged = read_tree(project.vault) == original_vault
        assert bool(find_copies(project)) == is_unchanged
        assert not [path for path in read_tree(project.vault) if files.TEMP_PREFIX in path]
        assert is_unchanged or len(read_tree(project.vault / "20-state/forgotten")) == 2
        outcomes.append(is_unchanged)
    assert outcomes == sorted(outcomes, reverse=True)  # there is one commit point
    assert outcomes.count(False) > 10


@pytest.mark.parametrize("later_command", ["agent hook", "other directory", "state lost", "checkout deleted"])
def test_next_command_resumes_interrupted_erasure(project, note_id, later_command):
    kill_before_deletion(project, note_id)
    if later_command == "state lost":
        shutil.rmtree(project.machine.state)
    elif later_command == "checkout deleted":
        shutil.rmtree(project.root)
    if later_command == "agent hook":
        project.run_hook("Stop")
    else:
        project.machine.create_directory("anywhere").run("status", code=None)
    assert find_copies(project) == set()


def test_forgotten_text_stays_guarded(project, note_id):
    kill_before_deletion(project, note_id)
    project.write("leak.txt", SENTENCE)
    assert project.list_findings() == [("vault-text", "leak.txt")]


def test_file_rewritten_after_the_kill_is_kept(project):
    project.write_note("pay.md", "Quetzal earns much.")
    kill_before_deletion(project, "30-memory/pay.md")
    project.write_note("pay.md", "Wages go out on Fridays.")
    assert project.recall_ids("wages") == ["30-memory/pay.md"]


def test_unavailable_vault_is_reported_and_completed_later(project, note_id, tmp_path):
    kill_before_deletion(project, note_id)
    unmounted = project.vault.rename(tmp_path / "unmounted")
    assert "could not be completed" in project.run("--version").err
    assert not [path for path, data in read_tree(project.machine.cache).items() if b"quetzal" in data.lower()]
    unmounted.rename(project.vault)
    assert not project.run("--version").err
    assert find_copies(project) == set()
