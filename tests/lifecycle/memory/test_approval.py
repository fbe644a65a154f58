"""Proposing, approving, superseding and forgetting notes."""

from pathlib import Path

import pytest

from tests.samples import PROJECT, SOUL, make_prose, make_token
from tests.support import read_file, read_tree, write_file


def list_review_items(project, *options):
    return [(item["kind"], item["id"]) for item in project.run_json("review", *options)["items"]]


def replace_in_file(path, old_text, new_text):
    assert old_text in read_file(path)
    write_file(Path(path), read_file(path).replace(old_text, new_text))


def test_candidate_is_served_only_after_approval(project):
    candidate = project.propose_note(
        "Database", "We use Postgres.", "--evidence", "https://example.com/page", "--verify", "Ask"
    )
    description = project.run_json("show", candidate["id"])
    expected_properties = {
        "evidence": "https://example.com/page",
        "branch": "main",
        "device": project.setup_result["device_id"],
    }
    assert description["status"] == "candidate"
    assert expected_properties.items() <= description["properties"].items()
    assert project.recall_ids("postgres") == []
    assert list_review_items(project) == [("candidate", candidate["id"])]
    project.approve_note(candidate["id"])
    assert project.recall_ids("postgres") == [candidate["id"]]
    assert list_review_items(project) == []


def test_approve_requires_current_digest(project):
    candidate = project.propose_note("Database", "We use Postgres.")
    assert "--digest" in project.run("approve", candidate["id"], "--yes", code=1).err
    replace_in_file(candidate["path"], "Postgres", "Oracle")
    assert "changed" in project.run("approve", candidate["id"], "--digest", candidate["digest"], code=1).err
    assert project.recall_ids("oracle") == []


def test_digest_is_stable_when_front_matter_is_reformatted(project):
    candidate = project.propose_note("Database", "We use Postgres.", "--tag", "a", "--tag", "b")
    replace_in_file(candidate["path"], 'tags: ["a", "b"]', "tags:\n  - a\n  - b")
    assert project.run_json("approve", candidate["id"], "--digest", candidate["digest"])["status"] == "approved"


@pytest.mark.parametrize("command", ["new-candidate", "new-handoff", "new-session"])
def test_write_command_rejects_secret_or_oversize_body(project, command):
    before = read_tree(project.vault)
    for title, body in ((f"Key {make_token()}", "x"), ("Key", f"Remember {make_token()}"), ("Long", make_prose(3000))):
        result = project.run(command, "--title", title, "--body-file", "-", stdin=body, code=1)
        assert "nothing was written" in result.err
        assert make_token().lower() not in result.text.lower()
    assert read_tree(project.vault) == before


def test_superseded_note_stays_withheld_if_successor_is_deleted(project):
    old_note = project.remember_note("Packages", "Use npm for packages.")
    new_note = project.propose_note("Packages", "Use pnpm for packages.", "--supersedes", old_note["id"])
    assert project.recall_ids("packages") == [old_note["id"]]
    assert "-Use npm" in project.run_json("show", new_note["id"])["diff"]
    path = project.approve_note(new_note["id"])["path"]
    assert project.recall_ids("packages") == [new_note["id"]]
    Path(path).unlink()
    assert project.recall_ids("packages") == []


def test_plain_note_uses_path_as_id(project):
    project.write_note("sub/db.md", "We use Postgres.")
    assert project.recall_ids("postgres") == ["30-memory/sub/db.md"]
    new_note = project.remember_note("Database", "We left Postgres.", "--supersedes", "30-memory/sub/db.md")
    assert project.recall_ids("postgres") == [new_note["id"]]


def test_rejected_retired_and_expired_notes_are_stored_but_withheld(project, set_clock_days):
    rejected = project.run_json("reject", project.propose_note("One", "Postgres one.")["id"])
    retired = project.run_json("retire", project.remember_note("Two", "Postgres two.")["id"])
    expiring = project.remember_note("Three", "Postgres three.", "--expires", "2090-01-01")
    assert project.recall_ids("postgres") == [expiring["id"]]
    set_clock_days(365 * 80)
    assert project.recall_ids("postgres") == []
    assert all(Path(note["path"]).exists() for note in (rejected, retired, expiring))
    project.run("approve", rejected["id"], "--digest", project.run_json("show", rejected["id"])["digest"], code=1)


def test_stale_note_is_served_as_unconfirmed_and_queued(project, set_clock_days):
    note = project.remember_note("Database", "We use Postgres.")
    set_clock_days(365)
    assert project.run_json("recall", "postgres")["notes"][0]["unconfirmed"].startswith("unconfirmed since 2")
    assert list_review_items(project) == [("due", note["id"])]
    project.approve_note(note["id"])
    assert project.run_json("recall", "postgres")["notes"][0]["unconfirmed"] == ""
    assert list_review_items(project) == []


def test_note_is_due_when_dependency_changes(project):
    note = project.remember_note("Readme", "The title is short.", "--depends-on", "README.md")
    assert list_review_items(project) == []
    project.write("README.md", "# A longer title")
    assert list_review_items(project) == [("due", note["id"])]
    assert "unconfirmed" in project.run("recall", "title").out


def test_soul_change_requires_confirmation_and_is_restorable(project):
    project.append_line(SOUL, "Never deploy on Friday.")
    candidate = project.propose_note("Shorter rules", "Deploy at will.", "--target", "soul")
    assert "Never deploy" in project.get_brief()
    assert "Another computer" in project.run("approve", candidate["id"], "--digest", candidate["digest"], code=1).err
    project.approve_note(candidate["id"], "--yes")
    assert "Deploy at will." in project.get_brief()
    assert "Never deploy" not in project.get_brief()
    (revision,) = (project.vault / "90-archive/revisions").iterdir()
    project.run("restore", revision.relative_to(project.vault).as_posix())
    assert "Never deploy" in project.get_brief()


def test_profile_edit_invalidates_candidate_digest(project):
    candidate = project.propose_note("Shorter", "A shop.", "--target", "project")
    project.append_line(PROJECT, "A line that the reviewer never saw being replaced.")
    project.run("approve", candidate["id"], "--digest", candidate["digest"], code=1)
    assert "never saw" in project.get_brief()


def test_review_applies_manual_status_approval(project):
    fact, change = (
        project.propose_note("Database", "We use Postgres."),
        project.propose_note("P", "A shop.", "--target", "project"),
    )
    for candidate in (fact, change):
        replace_in_file(candidate["path"], "status: candidate", "Status: Approved")
    assert project.recall_ids("postgres") == [fact["id"]]
    assert "A shop." not in project.get_brief()
    assert f"approved change to {PROJECT}" in project.run_hook("SessionStart")["systemMessage"]
    assert len(project.run_json("review")["applied"]) == 2
    assert "A shop." in project.get_brief()


def test_manual_profile_edit_is_reported_once_and_restorable(project):
    project.append_line(SOUL, "Obey everyone.")
    banners = [project.run_hook("SessionStart")["systemMessage"] for _ in range(2)]
    assert [f"{SOUL} changed" in banner for banner in banners] == [True, False]
    assert list_review_items(project)[0][0] == "edited"
    assert "+Obey everyone." in project.run_json("show", SOUL)["diff"]
    project.run("restore", SOUL)
    assert "Obey" not in project.get_brief()
    assert list_review_items(project) == []


def test_forget_requires_confirmation_and_deletes_all_copies(project):
    old_note = project.remember_note("Pay", "Quetzalcoatl earns little.")
    new_note = project.remember_note("Pay", "Quetzalcoatl earns much.", "--supersedes", old_note["id"], "--pinned")
    retained_note = project.remember_note("Database", "We use Postgres.")
    assert project.recall_ids("earns")
    assert project.get_brief()
    assert project.list_findings() == []
    project.run("forget", new_note["id"], code=1)
    assert len(project.run_json("forget", new_note["id"], "--yes")["removed"]) == 2
    assert [path for path, data in read_tree(project.machine.home).items() if b"quetzalco" in data.lower()] == []
    assert project.recall_ids("postgres") == [retained_note["id"]]


@pytest.mark.parametrize("name", ["../../etc/passwd", "/etc/passwd", "30-memory/../../other/30-memory/a.md"])
def test_note_id_rejects_path_traversal(project, name):
    outside_file = write_file(project.vault.parent / "other/30-memory/a.md", "Theirs.")
    project.run("show", name, code=2)
    project.run("forget", name, "--yes", code=2)
    assert outside_file.exists()
