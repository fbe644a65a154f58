"""A successor supersedes only the notes that were shown at its approval."""

import pytest

from tests.samples import PREFERENCES, SOUL
from tests.support import read_file, write_file


def edit_status(note, status):
    write_file(path := note["path"], read_file(path).replace("status: candidate", f"status: {status}"))


def list_pending_ids(project, kind):
    return [item["id"] for item in project.run_json("review")["items"] if item["kind"] == kind]


@pytest.mark.parametrize("scope", ["personal", "device"])
def test_supersede_rejects_narrower_scope(project, scope):
    project.run("setup", "--global", "--yes")
    old_note = project.remember_note("Port", "The port is 1000.")["id"]
    assert (
        "on its own"
        in project.run("new-candidate", "--title", "A", "--scope", scope, "--supersedes", old_note, code=2).err
    )


def test_new_file_at_superseded_path_is_separate_note(project):
    old_note = project.write_note("deploy.md", "Deploy by hand.")
    new_note = project.remember_note("Deploying", "Use the script.", "--supersedes", "30-memory/deploy.md")
    write_file(old_note, "The kiln is new.")
    assert project.recall_ids("kiln")
    assert project.run_json("review")["applied"] == []
    assert project.run_json("forget", new_note["id"], "--yes")["removed"] == [new_note["path"]]


def test_manually_retired_candidate_supersedes_nothing(project):
    old_note = project.remember_note("Port", "The port is 1000.")["id"]
    edit_status(new_note := project.propose_note("Port", "The port is 2000.", "--supersedes", old_note), "retired")
    assert project.recall_ids("port") == [old_note]
    assert project.run_json("forget", new_note["id"], "--yes")["removed"] == [new_note["path"]]


def test_second_successor_is_rejected_or_queued_for_review(project):
    old_note = project.remember_note("Port", "The port is 1000.")["id"]
    first, second = (
        project.propose_note("Port", f"The port is {port}.", "--supersedes", old_note) for port in (2000, 3000)
    )
    project.approve_note(first["id"])
    assert first["id"] in project.run("approve", second["id"], "--digest", second["digest"], code=1).err
    edit_status(second, "approved")
    assert set(list_pending_ids(project, "rival")) == {first["id"], second["id"]}


def test_manual_approval_stays_pending_if_profile_changed(project):
    change = project.propose_note("Style", "Be terse.", "--target", "preferences")
    project.append_line(PREFERENCES, "Never push on Fridays.")
    edit_status(change, "approved")
    assert list_pending_ids(project, "candidate") == [change["id"]]
    assert "Fridays" in project.get_brief()


def test_restore_recovers_emptied_profile(project):
    project.remember_note("Rules", "Be terse.", "--target", "project")
    write_file(project.vault / "10-project/PROJECT.md", "")
    project.run("restore", "10-project/PROJECT.md")
    assert "Be terse." in project.get_brief()


def test_brief_reports_draft_profile(project):
    write_file(project.vault / SOUL, "---\nstatus: draft\n---\nBe terse.")
    assert "SOUL.md has the status draft" in project.get_brief()
    project.approve_note(SOUL)
    assert "Be terse." in project.get_brief()


def test_recall_prefers_original_to_duplicate_id(project):
    note = project.remember_note("Cart", "The cart holds ten.")
    project.write_note("C.md", read_file(note["path"]).replace("ten", "two"))
    assert "ten" in project.run_json("recall", "cart")["notes"][0]["excerpt"]


@pytest.mark.parametrize("option", [("--depends-on", "."), ("--depends-on", "none.py"), ("--expires", "2020-01-01")])
def test_new_candidate_rejects_invalid_dependency_or_expiry(project, option):
    assert option[0] in project.run("new-candidate", "--title", "A", *option, code=2).err
