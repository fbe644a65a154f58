"""The `shareable` label: how it is set, which text it makes public, and which outputs include it."""

import pytest

from tests.samples import SENTENCE, make_prose

LEAK_FINDINGS = [("vault-text", "plan.md")]


def test_shareable_duplicate_or_successor_keeps_note_private(project):
    note_id = project.remember_note("Supplier", SENTENCE)["id"]
    project.stage_files({"plan.md": SENTENCE})
    duplicate = project.propose_note("Supplier", SENTENCE, "--shareable")
    assert duplicate["stored"] is False
    assert duplicate["shareable"] is False
    assert f"vaultline share {note_id}" in duplicate["notice"]
    successor = project.propose_note("Supplier", SENTENCE, "--shareable", "--supersedes", note_id)
    assert project.list_findings() == LEAK_FINDINGS
    project.approve_note(successor["id"])
    assert project.list_findings() == LEAK_FINDINGS
    project.run("share", note_id, "--digest", project.run_json("show", note_id)["digest"])
    assert project.list_findings() == []


@pytest.mark.parametrize("command", [("reject",), ("forget", "--yes")])
def test_shareable_proposal_keeps_rejected_or_forgotten_text_private(project, command):
    project.run(*command, project.propose_note("Supplier", SENTENCE)["id"])
    project.propose_note("Terms", f"Reworded. {SENTENCE}", "--shareable")
    project.run("new-handoff", "--title", "Terms", "--body", SENTENCE, "--current", "--shareable")
    project.stage_files({"plan.md": SENTENCE})
    assert project.list_findings() == LEAK_FINDINGS


def test_shareable_handoff_keeps_superseded_handoff_private(project):
    private_text, shareable_text = make_prose(60, 1), make_prose(60, 2)
    with project.open_mcp() as call_tool:
        first = call_tool("handoff", title="First", body=private_text)
        body = f"{private_text}\n\n{shareable_text}"
        call_tool("handoff", title="Second", body=body, shareable=True, supersedes=[first["id"]])
    project.stage_files({"plan.md": private_text, "notes.md": shareable_text})
    assert project.list_findings() == LEAK_FINDINGS


def test_remember_shareable_keeps_superseded_candidate_shareable(project):
    project.propose_note("Supplier", SENTENCE, "--shareable")
    assert project.run_json("remember", SENTENCE, "--title", "Supplier", "--shareable")["shareable"] is True
    assert project.run_json("list", "--status", "candidate")["total"] == 0
    project.stage_files({"plan.md": SENTENCE})
    assert project.list_findings() == []


def test_remember_shareable_warns_of_private_duplicate(project):
    duplicate_id = project.propose_note("Supplier", SENTENCE)["id"]
    (warning,) = project.run_json("remember", SENTENCE, "--title", "Supplier", "--shareable")["warnings"]
    assert f"vaultline share {duplicate_id}" in warning
    project.stage_files({"plan.md": SENTENCE})
    assert project.list_findings() == LEAK_FINDINGS
    project.run("share", duplicate_id, "--digest", project.run_json("show", duplicate_id)["digest"])
    assert project.list_findings() == []


def test_show_labels_rejected_note_private(project):
    note_id = project.propose_note("Supplier", SENTENCE, "--shareable")["id"]
    assert "label: shareable" in project.run("show", note_id).out
    project.run("reject", note_id)
    assert "label: private" in project.run("show", note_id).out


@pytest.mark.parametrize("is_shareable", [True, False])
def test_every_output_includes_shareable_label(project, is_shareable):
    option = ["--shareable"] * is_shareable
    note_id = project.run_json("remember", "Kiln firing schedule is a slow ramp", *option)["id"]
    ids = [note_id, project.run_json("remember", "Indent with tabs", "--kind", "preference", *option)["id"]]
    ids.append(project.remember_note("Glaze", "Stir it first.", "--pinned", *option)["id"])
    ids += [project.run_json("new-handoff", "--title", title, "--current", *option)["id"] for title in ("One", "Two")]
    brief = project.get_context()
    assert "Only what is marked shareable" in brief
    delivery = project.get_context("UserPromptSubmit", prompt="kiln firing schedule")
    lines = [line for line in f"{brief}\n{delivery}".splitlines() if any(record_id in line for record_id in ids)]
    assert ["; shareable" in line for line in lines] == [is_shareable] * (len(ids) + 1)
    with project.open_mcp() as call_tool:
        rows = [
            call_tool("read", id=note_id),
            call_tool("recall", query="kiln")["notes"][0],
            *call_tool("list")["notes"],
            *call_tool("list", kind="handoff")["notes"],
            call_tool("propose", title="Kiln firing schedule is a fast ramp")["similar"][0],
        ]
    assert {row["shareable"] for row in rows} == {is_shareable}
    for command in (("recall", "kiln"), ("list",), ("show", note_id)):
        assert ("shareable" in project.run(*command).out) is is_shareable
