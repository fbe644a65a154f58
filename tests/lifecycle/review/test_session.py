"""Review decisions and their undo."""

import contextlib
import os
from pathlib import Path
from unittest import mock

import pytest

from tests.samples import SOUL, make_token
from tests.support import read_file, read_tree, write_file
from vaultline.core.errors import RefusedError
from vaultline.lifecycle import workspace
from vaultline.lifecycle.review.models import Decision
from vaultline.lifecycle.review.session import ReviewSession
from vaultline.lifecycle.store import listing, notes

OLD_NOTE = ("Orders database", "The orders database runs on Postgres, hosted in Frankfurt.")
NEW_NOTE = ("Orders database", "The orders database runs on Postgres, hosted in Dublin.")


@pytest.fixture
def session(project):
    with mock.patch.dict(os.environ, project.machine.env, clear=True), contextlib.chdir(project.root):
        yield ReviewSession([workspace.Workspace(workspace.get_current_context())])


def get_detail(session, kind):
    rows = session.list_notes() if kind == "note" else session.list_queue()
    return session.get_detail(next(row for row in rows if row.kind == kind))


def apply_action(session, detail, action):
    outcome = session.apply_decisions([Decision(detail, action)])
    assert outcome.failed == []
    assert outcome.succeeded == [detail.row]
    return outcome


def get_failure_reason(session, detail, action):
    ((_, reason),) = session.apply_decisions([Decision(detail, action)]).failed
    return reason


def write_conflict_copy(path):
    path = Path(path)
    return write_file(
        path.with_name(f"{path.stem}.sync-conflict-20260101-120000-ABCDEFG{path.suffix}"), read_file(path) + "Two\n"
    )


def prepare_item(project, session, kind, set_clock_days):
    note = project.remember_note(*OLD_NOTE)
    if kind == "candidate":
        project.propose_note(*NEW_NOTE)
    elif kind == "conflict":
        write_conflict_copy(note["path"])
    elif kind == "edited":
        project.approve_note(SOUL)
        project.append_line(SOUL, "Be brief.")
    elif kind == "returned":
        content = read_file(note["path"])
        project.run("forget", note["id"], "--yes")
        write_file(note["path"], content + "And more.\n")
    elif kind == "unmarked":
        project.write_note("plain.md", b"\xef\xbb\xbf# Plain\r\nBy hand.\r\n")
    elif kind == "old":
        project.run("retire", note["id"])
    if kind in ("due", "old"):
        set_clock_days(800)
    return get_detail(session, kind)


ACTIONS = {
    "candidate": "approve reject replace pin shareable",
    "conflict": "original copy both",
    "edited": "keep undo",
    "returned": "keep",
    "due": "confirm retire",
    "unmarked": "mark",
    "old": "archive",
    "note": "pin shareable retire",
}


@pytest.mark.parametrize("kind", ACTIONS)
def test_undo_restores_every_byte_and_the_queue(project, session, set_clock_days, kind):
    detail = prepare_item(project, session, kind, set_clock_days)
    before = read_tree(project.vault), [row.key for row in session.list_queue()]
    for action in ACTIONS[kind].split():
        apply_action(session, detail, action)
        assert (read_tree(project.vault), [row.key for row in session.list_queue()]) != before
        assert session.undo_last().startswith(action)
        assert (read_tree(project.vault), [row.key for row in session.list_queue()]) == before
    with pytest.raises(RefusedError, match="nothing"):
        session.undo_last()


def test_decision_fails_if_note_changed(project, session):
    candidate = project.propose_note(*OLD_NOTE)
    detail = get_detail(session, "candidate")
    assert detail.digest == candidate["digest"]
    assert detail.text == OLD_NOTE[1]
    project.append_line(candidate["path"], "Also this.")
    before = read_tree(project.vault)
    for action in detail.actions:
        assert "changed" in get_failure_reason(session, detail, action)
    assert session.save_edit(detail, "Other").failed
    assert read_tree(project.vault) == before


def test_replace_fails_if_similar_note_changed(project, session):
    old = project.remember_note(*OLD_NOTE, "--pinned")
    new = project.propose_note(*NEW_NOTE)
    detail = get_detail(session, "candidate")
    assert [similar.id for similar in detail.similar] == [old["id"]]
    project.append_line(old["path"], "Backups run nightly.")
    assert "similar note has changed" in get_failure_reason(session, detail, "replace")
    apply_action(session, get_detail(session, "candidate"), "replace")
    assert project.recall_ids("postgres") == [new["id"]]
    assert project.run_json("show", new["id"])["properties"]["pinned"]


def test_undo_refuses_once_a_file_has_changed(project, session):
    project.propose_note(*OLD_NOTE)
    apply_action(session, get_detail(session, "candidate"), "approve")
    (path,) = project.vault.glob("30-memory/facts/*.md")
    project.append_line(path, "Written since.")
    before = read_tree(project.vault)
    with pytest.raises(RefusedError, match="changed since"):
        session.undo_last()
    assert read_tree(project.vault) == before


def test_batch_applies_only_first_of_conflicting_replacements(project, session):
    old = project.remember_note(*OLD_NOTE)
    project.propose_note(*NEW_NOTE, "--supersedes", old["id"])
    project.propose_note("Orders", "Orders have moved to SQLite.", "--supersedes", old["id"])
    before = read_tree(project.vault)
    outcome = session.apply_decisions([Decision(session.get_detail(row), "approve") for row in session.list_queue()])
    assert len(outcome.succeeded) == len(outcome.failed) == 1
    session.undo_last()
    assert read_tree(project.vault) == before


def test_queue_reads_no_candidates_and_batch_lists_vault_once(project, session):
    for number in range(30):
        write_file(project.vault / f"20-state/candidates/{number}.md", f"# Note {number}\nText {number}\n")
    listing.wait_for_mtime_tick()
    session.list_queue()
    with mock.patch.object(notes, "read_note", wraps=notes.read_note) as read_spy:
        rows = session.list_queue()
    assert not [call for call in read_spy.call_args_list if "candidates" in call.args[1]]
    decisions = [Decision(session.get_detail(row, compare=False), "approve") for row in rows]
    with mock.patch.object(listing, "Listing", wraps=listing.Listing) as listing_spy:
        assert len(session.apply_decisions(decisions).succeeded) == 30
    assert listing_spy.call_count < 5


def test_save_edit_preserves_line_endings_and_refuses_secret(project, session):
    path = project.write_note("plain.md", b"# Plain\r\nBy hand.\r\n")
    (row,) = session.search_rows(session.list_notes(), "PLAIN hand")
    detail = session.get_detail(row)
    secret = make_token()
    ((_, reason),) = session.save_edit(detail, f"# Plain\n{secret}\n").failed
    assert secret not in reason
    assert session.save_edit(detail, "# Plain\nEdited.\n").succeeded
    assert path.read_bytes() == b"# Plain\r\nEdited.\r\n"
    session.undo_last()
    assert path.read_bytes() == b"# Plain\r\nBy hand.\r\n"


def test_forget_cannot_be_undone(project, session):
    paths = [project.remember_note(*OLD_NOTE)["path"], project.remember_note("Orders queue", "It is Redis.")["path"]]
    details = [session.get_detail(row) for row in session.search_rows(session.list_notes(), "orders")]
    assert [len(session.list_files_to_forget(detail)) for detail in details] == [1, 1]
    assert len(session.apply_decisions([Decision(detail, "forget") for detail in details]).succeeded) == 2
    with pytest.raises(RefusedError, match="cannot be undone"):
        session.undo_last()
    assert not any(map(os.path.exists, paths))


def test_required_file_conflict_does_not_offer_both(project, session):
    write_conflict_copy(project.vault / "00-system/MEMORY_POLICY.md")
    assert get_detail(session, "conflict").actions == ("original", "copy")
    assert project.run_json("review")["items"][0]["choices"] == ["original", "copy"]


def test_document_conflict_resolution_can_be_undone(project, session):
    write_conflict_copy(write_file(project.vault / "40-documents/plan.txt", "One\n"))
    before = read_tree(project.vault)
    for side in ("original", "copy", "both"):
        apply_action(session, get_detail(session, "conflict"), side)
        assert session.list_queue() == []
        session.undo_last()
        assert read_tree(project.vault) == before


def test_lease_blocks_decisions(project, session):
    project.propose_note(*OLD_NOTE)
    project.run("begin")
    assert "leased" in get_failure_reason(session, get_detail(session, "candidate"), "approve")


def test_guard_reflects_shareable_toggle_and_undo(project, session):
    body = "The supplier in Rotterdam grants us a rebate of eleven percent whenever we order before the thaw."
    project.remember_note("Rebate", body)
    (row,) = session.search_rows(session.list_notes(), "rotterdam")
    apply_action(session, session.get_detail(row), "shareable")
    session.close()
    project.run("check", "--text", "-", stdin=body)
    session.undo_last()
    session.close()
    project.run("check", "--text", "-", stdin=body, code=1)


def propose_preferences(project, count):
    return [
        project.propose_note(
            f"Habit {number}", f"Habit {number} is this. " + "Mind it well. " * 200, "--kind", "preference"
        )
        for number in range(count)
    ]


def test_preference_overflow_warns_in_review_show_and_approve(project, session):
    *_, last_candidate = propose_preferences(project, 7)
    details = [session.get_detail(row, compare=False) for row in session.list_queue() if row.id != last_candidate["id"]]
    assert not any(detail.warnings for detail in details)
    decisions = [Decision(detail, "approve") for detail in details]
    assert "no room" in session.get_batch_warnings(decisions)[0]
    outcome = session.apply_decisions(decisions)
    assert "no room" in outcome.warnings[0]
    assert "no room" in get_detail(session, "candidate").warnings[0]
    assert "no room" in project.run_json("show", last_candidate["id"])["warnings"][0]
    assert "no room" in project.approve_note(last_candidate["id"])["warnings"][0]


@pytest.mark.parametrize("path", [SOUL, "00-system/PRIVATE_TERMS.md"])
def test_keep_both_merges_lines_of_profile_or_private_terms(project, session, path):
    file = project.vault / path
    initial_text = read_file(file)
    write_file(
        file.with_stem(f"{file.stem} (conflicted copy 2027-01-05)"), initial_text + "- Globex\n## Details\n- Hooli\n"
    )
    write_file(file, initial_text + "- Acme Corp\n## Details\n")
    before = read_tree(project.vault)
    apply_action(session, get_detail(session, "conflict"), "both")
    assert read_file(file) == initial_text + "- Acme Corp\n- Globex\n## Details\n- Hooli\n"
    assert project.run_doctor()["conflicts"]["status"] == "ok"
    session.undo_last()
    assert read_tree(project.vault) == before


def test_probable_copy_is_shown_as_a_diff_and_can_be_resolved(project, session):
    project.write_note("orders.md", OLD_NOTE[1])
    copy = project.write_note("orders (1).md", NEW_NOTE[1])
    detail = get_detail(session, "conflict")
    assert "Dublin" in detail.diff
    apply_action(session, detail, "original")
    assert not copy.exists()


@pytest.mark.parametrize(("action", "row_count"), [("approve", 0), ("reject", 0), ("separate", 2)])
def test_decision_on_repeated_candidate_covers_every_wording_and_is_undone(project, session, action, row_count):
    project.propose_note("Image hosting", "Product images are served from the CDN.")
    project.propose_note("Image hosting", "The CDN serves product images.")
    vault_files = read_tree(project.vault)
    detail = get_detail(session, "candidate")
    assert [repeat["text"] for repeat in detail.repeats] == ["The CDN serves product images."]
    apply_action(session, detail, action)
    assert len(session.list_queue()) == row_count
    session.undo_last()
    assert read_tree(project.vault) == vault_files
