"""A proposal that repeats a candidate is reviewed with it, and keeps its own wording."""

from pathlib import Path

import pytest

from tests.support import read_file, read_tree, write_file

WORDINGS = [
    ("Money is in cents", "Money amounts are stored as integer cents because floats caused rounding errors."),
    ("Amounts are integer cents", "Floats gave rounding errors, so money amounts are kept in integer cents."),
    ("Integer cents for amounts", "Store monetary amounts as integer cents; floats led to rounding errors."),
]


def propose_wordings(project, count=2):
    return [project.propose_note(*wording) for wording in WORDINGS[:count]]


def list_queue_ids(project):
    return [item["id"] for item in project.run_json("review")["items"]]


def get_status(project, note):
    return project.run_json("show", note["id"])["status"]


def test_three_wordings_are_one_item_with_every_text(project):
    first, *_ = propose_wordings(project, 3)
    (item,) = project.run_json("review")["items"]
    assert (item["id"], item["evidence"]["summary"]) == (first["id"], "proposed 3 times")
    shown = project.run("show", first["id"]).out
    assert [body for _, body in WORDINGS if body not in shown] == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The gateway client times out after 30 seconds.", "Gateway client calls time out after 60 seconds."),
        ("We deploy on Tuesdays, as support is staffed.", "Support is staffed on Thursdays, so we deploy then."),
        ("Each migration is reviewed by Maria.", "Ask Jonas to review each migration."),
        ("Build images with `make image --pull`.", "Run `make image --push` to build images."),
        ("Squash commits when merging branches.", "When merging branches, do not squash commits."),
        ("Use pnpm instead of npm to install packages.", "Install packages with npm rather than pnpm."),
        ("Images are served from the CDN.", "The CDN serves images. Uploads expire quickly."),
        ("The payment gateway retries failed calls.", "Failed calls are retried by the shipping gateway."),
    ],
)
def test_difference_in_substance_is_another_item(project, first, second):
    for statement in (first, second):
        project.propose_note(statement, statement)
    assert len(list_queue_ids(project)) == 2


@pytest.mark.parametrize("options", [("--scope", "device"), ("--command", "make", "--enforce", "always")])
def test_other_effect_is_another_item(project, options):
    project.propose_note(*WORDINGS[0])
    project.propose_note(*WORDINGS[1], *options)
    assert len(list_queue_ids(project)) == 2


def test_tool_result_offers_form_that_shows_both_wordings(project):
    first = project.propose_note(*WORDINGS[0])
    with project.open_mcp(on_elicit=lambda form: "keep") as call:
        title, body = WORDINGS[1]
        repeat = call("propose", title=title, body=body, errors=["off by one cent"])
        assert repeat["repeat_of"] == first["id"]
        assert f"`approve` with the id {first['id']}" in repeat["notice"]
        assert call("approve", id=first["id"])["status"] == "approved"
    message = call.elicitations[0]["message"]
    assert [part for part in (body, "off by one cent", "Proposed twice") if part not in message] == []
    assert project.run_json("show", first["id"])["errors"] == ["off by one cent"]
    assert get_status(project, repeat) == "superseded"


def test_verbatim_proposal_counts_once_per_chat(project):
    for session_id in ("a", "a", "b", "b"):
        project.run("new-candidate", "--title", "Use pnpm", env={"CODEX_THREAD_ID": session_id})
    (item,) = project.run_json("review")["items"]
    assert item["evidence"]["summary"] == "proposed twice"


def test_approval_leaves_a_wording_that_was_not_shown(project):
    first, repeat = propose_wordings(project)
    project.run("approve", first["id"], "--digest", first["digest"])
    assert list_queue_ids(project) == [repeat["id"]]


def test_digest_covers_repeats_and_approval_can_be_retried(project):
    first, _ = propose_wordings(project)
    old_digest = project.run_json("show", first["id"])["digest"]
    project.propose_note(*WORDINGS[2])
    assert "has changed" in project.run("approve", first["id"], "--digest", old_digest, code=1).err
    digest = project.run_json("show", first["id"])["digest"]
    for _ in range(2):
        project.run("approve", first["id"], "--digest", digest)
    assert list_queue_ids(project) == []


def test_repeat_can_be_approved_alone(project):
    first, repeat = propose_wordings(project)
    project.approve_note(repeat["id"])
    assert list_queue_ids(project) == [first["id"]]
    project.run("forget", first["id"], "--yes")
    assert get_status(project, repeat) == "approved"


def test_reject_archives_every_wording(project):
    first, repeat = propose_wordings(project)
    project.run("reject", first["id"])
    assert get_status(project, repeat) == "rejected"


@pytest.mark.parametrize("decision", ["none", "approve", "reject"])
def test_forget_erases_every_wording(project, decision):
    first, _ = propose_wordings(project)
    if decision == "approve":
        project.approve_note(first["id"])
    elif decision == "reject":
        project.run("reject", first["id"])
    project.run("forget", first["id"], "--yes")
    assert [path for path, data in read_tree(project.machine.home).items() if b"Floats gave" in data] == []


def test_later_wording_is_guarded(project):
    propose_wordings(project)
    project.stage_files({"notes.md": WORDINGS[1][1]})
    assert project.list_findings() == [("vault-text", "notes.md")]


def test_remember_is_never_a_repeat(project):
    project.propose_note(*WORDINGS[0])
    note = project.run_json("remember", WORDINGS[1][1])
    assert "repeat_of" not in read_file(note["path"])


def test_review_links_candidates_of_two_devices(project):
    first = project.propose_note(*WORDINGS[0])
    path = Path(first["path"])
    content = read_file(path)
    path.unlink()
    project.propose_note(*WORDINGS[1])
    write_file(path, content.replace("device: ", "device: other-"))
    (item,) = project.run_json("review")["items"]
    assert item["evidence"]["proposal_count"] == 2


@pytest.mark.parametrize(("has_meaning", "item_count"), [(True, 1), (False, 2)])
def test_meaning_links_wordings_that_terms_do_not(project, request, has_meaning, item_count):
    if has_meaning:
        request.getfixturevalue("semantic_search")
    project.propose_note(
        "Money is stored in cents", "Money is stored as integer cents because floats caused rounding errors."
    )
    project.propose_note(*WORDINGS[2])
    assert len(list_queue_ids(project)) == item_count


def test_same_text_with_another_trigger_is_one_item(project):
    first = project.propose_note(*WORDINGS[0], "--path", "README.md")
    project.propose_note(*WORDINGS[0], "--command", "make")
    assert list_queue_ids(project) == [first["id"]]


def test_digest_shown_to_an_agent_leaves_the_wordings_that_it_did_not_see(project):
    first, repeat = propose_wordings(project)
    shown = project.run_json("show", first["id"], env={"CODEX_THREAD_ID": "chat"})
    assert shown["evidence"]["summary"] == "proposed twice"
    project.run("approve", first["id"], "--digest", shown["digest"])
    assert list_queue_ids(project) == [repeat["id"]]
