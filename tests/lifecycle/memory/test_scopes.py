"""A note is served only within its scope."""

import pytest


@pytest.fixture
def personal_repo(machine):
    """Return a repository that has a personal vault but no project vault."""
    repo = machine.create_repo("blog")
    repo.run("setup", "--global", "--yes", "--no-sweeper", "--host", "none")
    return repo


@pytest.mark.parametrize("scope", [(), ("--scope", "project"), ("--target", "preferences")])
def test_project_scope_requires_project_vault(personal_repo, scope):
    stderr = personal_repo.run("new-candidate", "--title", "Packages", "--body", "Use pnpm here.", *scope, code=1).err
    assert "vaultline setup" in stderr
    assert "`personal`" in stderr
    assert personal_repo.run_json("review")["items"] == []


def test_personal_vault_preserves_device_scope(personal_repo):
    assert "50-devices" in personal_repo.remember_note("GPU", "This one has none.", "--scope", "device")["path"]


def test_successor_inherits_scope(project):
    old_note = project.remember_note("GPU", "This one has none.", "--scope", "device")
    assert "50-devices" in project.remember_note("GPU", "It has one now.", "--supersedes", old_note["id"])["path"]


def test_project_note_cannot_supersede_personal_note(personal_repo):
    old_note = personal_repo.remember_note("Tone", "Be brief.", "--scope", "personal")
    personal_repo.run_setup()
    personal_repo.run("new-candidate", "--title", "Tone", "--scope", "project", "--supersedes", old_note["id"], code=2)


def test_handoffs_are_per_directory_despite_same_branch_name(personal_repo, machine):
    other_repo = machine.create_repo("wiki")
    personal_repo.run("new-handoff", "--title", "Draft the post", "--current")
    other_repo.run("new-handoff", "--title", "Sort the pages", "--current")
    assert "Draft the post" in personal_repo.get_brief()
    assert "Sort the pages" not in personal_repo.get_brief()
    assert "Sort the pages" in other_repo.get_brief()
