"""The `share` tool, and the label field of the approval form."""

import json

import pytest

from tests.samples import SENTENCE, TERMS, make_token
from tests.support import read_file

LEAK_FINDINGS = [("vault-text", "plan.md")]


def stage_and_get_finding(project, content=SENTENCE):
    project.stage_files({"plan.md": content})
    (finding,) = project.run_json("check", code=1)["findings"]
    return finding


def make_label_responder(choice, is_shareable):
    return lambda form: {"action": "accept", "content": {"choice": choice, "shareable": is_shareable}}


def test_share_by_id_requires_user_confirmation(project):
    note_id = project.remember_note("Supplier", SENTENCE)["id"]
    project.stage_files({"plan.md": SENTENCE})
    replies = [{"action": "cancel"}, "keep", "later", "keep private", "share"]
    with project.open_mcp(on_elicit=lambda form: replies.pop(0)) as call:
        while len(replies) > 1:
            assert call("share", id=note_id, again=True)["shareable"] is False
        assert "already" in call("share", id=note_id)["notice"]
        assert project.list_findings() == LEAK_FINDINGS
        assert call("share", id=note_id, again=True)["shareable"] is True
    assert SENTENCE in call.elicitations[-1]["message"]
    assert project.list_findings() == []


def test_share_rejects_answer_after_concurrent_edit(project):
    note = project.remember_note("Supplier", SENTENCE)

    def edit_then_accept(form):
        project.append_line(note["path"], "One more line.")
        return "share"

    with project.open_mcp(on_elicit=edit_then_accept) as call:
        assert "has changed" in call("share", id=note["id"])
    assert project.run_json("show", note["id"])["shareable"] is False


@pytest.mark.parametrize("command", [("reject",), ("forget", "--yes")])
def test_share_of_rejected_or_forgotten_note_suggests_waiver(project, command):
    note_id = project.propose_note("Supplier", SENTENCE)["id"]
    project.run(*command, note_id)
    fingerprint = stage_and_get_finding(project)["fingerprint"]
    assert "vaultline allow" in project.run("share", note_id, code=None).err
    with project.open_mcp(on_elicit=lambda form: "share") as call:
        assert "`fingerprint`" in call("share", id=note_id)
        assert call("share", fingerprint=fingerprint[:8])["waived"][0]["fingerprint"] == fingerprint
    assert "plan.md:1" in call.elicitations[0]["message"]
    assert project.list_findings() == []


def test_share_waives_private_term_but_not_secret(project):
    project.append_line(TERMS, "- Quetzalcorp")
    term_finding = stage_and_get_finding(project, "Invoice Quetzalcorp.")
    replies = ["keep private", "share"]
    with project.open_mcp(on_elicit=lambda form: replies.pop(0)) as call:
        assert call("share", fingerprint=term_finding["fingerprint"])["waived"] == []
        assert project.list_findings() == [("private-term", "plan.md")]
        call("share", fingerprint=term_finding["fingerprint"], again=True)
        assert project.list_findings() == []
        secret_finding = stage_and_get_finding(project, make_token())
        assert "rule is `secret`" in call("share", fingerprint=secret_finding["fingerprint"])
        assert "exactly one" in call("share")
    assert len(call.elicitations) == 2
    assert project.list_findings() == [("secret", "plan.md")]


def test_share_without_elicitation_suggests_cli_command(project):
    note_id = project.remember_note("Supplier", SENTENCE)["id"]
    fingerprint = stage_and_get_finding(project)["fingerprint"]
    with project.open_mcp() as call:
        assert f"`vaultline share {note_id}`" in call("share", id=note_id)["notice"]
        assert f"`vaultline allow {fingerprint} " in call("share", fingerprint=fingerprint)["notice"]
    assert project.list_findings() == LEAK_FINDINGS


@pytest.mark.parametrize("is_proposed_shareable", [True, False])
def test_approval_form_has_a_label_field(project, is_proposed_shareable):
    with project.open_mcp(on_elicit=make_label_responder("keep", not is_proposed_shareable)) as call:
        note_id = call("propose", title="Supplier", body=SENTENCE, shareable=is_proposed_shareable)["id"]
        result = call("approve", id=note_id)
    (form,) = call.elicitations
    assert form["requestedSchema"]["properties"]["shareable"]["default"] is is_proposed_shareable
    assert ("Label: shareable" in form["message"]) is is_proposed_shareable
    assert result["status"] == "approved"
    assert result["shareable"] == (not is_proposed_shareable)
    project.stage_files({"plan.md": SENTENCE})
    assert project.list_findings() == (LEAK_FINDINGS if is_proposed_shareable else [])


def test_label_field_applies_with_later_and_never_to_a_profile(project):
    note_id = project.propose_note("Supplier", SENTENCE)["id"]
    change_id = project.propose_note("Tone", "Be brief.", "--target", "project")["id"]
    with project.open_mcp(on_elicit=make_label_responder("later", True)) as call:
        call("approve", id=note_id)
        call("approve", id=note_id)
        call("approve", id=change_id)
    assert ["shareable" in form["requestedSchema"]["properties"] for form in call.elicitations] == [True, False]
    assert [project.run_json("show", name)["shareable"] for name in (note_id, change_id)] == [True, False]


def test_setup_allows_all_tools_and_doctor_detects_missing_rule(repo):
    project = repo.run_setup("--host", "claude")
    with project.open_mcp() as call:
        expected = {f"mcp__vaultline__{tool['name']}" for tool in call.send_request("tools/list", {})["tools"]}
    settings = json.loads(read_file(project.root / ".claude/settings.json"))
    assert expected <= set(settings["permissions"]["allow"])
    assert project.run_doctor()["claude wiring"]["status"] == "ok"
    settings["permissions"]["allow"].remove("mcp__vaultline__share")
    project.write(".claude/settings.json", json.dumps(settings))
    assert project.run_doctor()["claude wiring"]["status"] != "ok"
