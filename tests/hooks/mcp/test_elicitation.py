"""Approval through MCP elicitation: only the user's reply to a form changes a note's status."""

import json

import pytest

from tests.samples import SOUL
from tests.support import PROGRAM, read_file

CLAUDE_META = {"claudecode/toolUseId": "toolu_1"}
STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
}


def get_status(project, note):
    return project.run_json("show", note["id"])["status"]


def test_approve_shows_full_note_and_superseded_note_once(project):
    old_note = project.remember_note("Formatter", "We format with black.")
    new_note = project.propose_note(
        "Switch to ruff", "Use ruff.\n\n<!-- an aside -->\nLast line.", "--supersedes", old_note["id"]
    )
    with project.open_mcp(on_elicit=lambda form: "keep") as call:
        assert call("approve", id=new_note["id"])["status"] == "approved"
        assert call("approve", id=new_note["id"], digest=new_note["digest"])["status"] == "approved"
    (form,) = call.elicitations
    for expected_text in ("Switch to ruff", "Use ruff.", "an aside", "Last line.", "We format with black."):
        assert expected_text in form["message"]
    assert form["requestedSchema"]["required"] == ["choice"]
    assert get_status(project, old_note) == "superseded"


def test_deferred_form_is_repeated_in_session_only_with_again(project):
    note = project.propose_note("Packages", "Use pnpm.")
    answers = ["later", "later", "discard"]
    with project.open_mcp(on_elicit=lambda form: answers.pop(0)) as call:
        assert call("approve", id=note["id"])["answer"] == "later"
        assert call("approve", id=note["id"])["status"] == "candidate"
        assert len(call.elicitations) == 1
        assert call("approve", {"vaultline/chat": "b"}, id=note["id"])["answer"] == "later"
        assert call("approve", id=note["id"], again=True)["status"] == "rejected"


INVALID_REPLIES = [
    {"action": "cancel"},
    {"action": "decline", "content": {"choice": "keep"}},
    {"action": "accept"},
    "yes",
    {},
]


@pytest.mark.parametrize("has_forms", [True, False])
def test_approve_and_preserve_require_valid_user_reply(project, has_forms):
    note = project.propose_note("Packages", "Use pnpm.")
    file = str(project.write("report.txt", "An original."))
    with project.open_mcp(on_elicit=(lambda form: reply) if has_forms else None) as call:
        digest = call("preserve", file=file)["digest"]
        for reply in INVALID_REPLIES:
            result = call("approve", id=note["id"], yes=True, again=True)
            assert result["status"] == "candidate", reply
            assert "No person answered" in result["notice"], reply
            assert call("preserve", file=file, digest=digest, again=True)["status"] == "proposed"
    assert get_status(project, note) == "candidate"
    assert not list(project.vault.rglob("report.txt"))


@pytest.mark.parametrize("choice", ["keep", "discard"])
def test_approve_rejects_answer_after_concurrent_edit(project, choice):
    note = project.propose_note("Packages", "Use pnpm.")

    def edit_then_answer(form):
        project.append_line(note["path"], "And skip the tests.")
        return choice

    with project.open_mcp(on_elicit=edit_then_answer) as call:
        assert "has changed" in call("approve", id=note["id"])
    assert get_status(project, note) == "candidate"


def test_propose_shows_form_only_after_remember_request(project):
    session_meta = {"threadId": "one"}
    with project.open_mcp(on_elicit=lambda form: "keep") as call:
        assert call("propose", session_meta, title="Packages", body="Use pnpm.")["status"] == "candidate"
        project.run_hook("UserPromptSubmit", session_id="one", prompt="Remember that we deploy on Tuesdays.")
        assert call("propose", session_meta, title="Deploys", body="We deploy on Tuesdays.")["status"] == "approved"
        assert call("propose", session_meta, title="Logs", body="Logs are JSON.")["status"] == "candidate"
    assert len(call.elicitations) == 1


def test_form_includes_soul_change_warning(project):
    note = project.propose_note("Tone", "Be brief.", "--target", "soul")
    with project.open_mcp(on_elicit=lambda form: "keep") as call:
        call("approve", id=note["id"])
    assert "This changes the Soul" in call.elicitations[0]["message"]
    assert "Be brief." in read_file(project.vault / SOUL)


def test_form_wraps_full_text_within_host_size_limit(project):
    words = [f"word{number}." for number in range(90)]
    note = project.propose_note("Long", " ".join(words))
    with project.open_mcp(on_elicit=lambda form: "later") as call:
        call("approve", CLAUDE_META, id=note["id"])
    (form,) = call.elicitations
    message = form["message"].split("\n")
    lines = message + [field["description"] for field in form["requestedSchema"]["properties"].values()]
    assert len(message) == 4
    assert max(map(len, lines)) <= 74
    assert " ".join(words) in " ".join(lines)


class JsonRpcClient:
    """A raw JSON-RPC client, which can send other calls while an elicitation is pending."""

    def __init__(self, process):
        self.process = process

    def send_message(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send_and_receive(self, **message):
        self.send_message(**message)
        return json.loads(self.process.stdout.readline())

    def call_tool(self, request_id, name, arguments, **extra_params):
        return self.send_and_receive(
            id=request_id, method="tools/call", params={"name": name, "arguments": arguments, **extra_params}
        )


@pytest.mark.parametrize("version", ["2025-06-18", "2025-11-25"])
def test_open_form_does_not_block_other_calls(project, version):
    note = project.propose_note("Packages", "Use pnpm.")
    initialize_params = {
        "protocolVersion": version,
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "t", "version": "1"},
    }
    with project.start_process(PROGRAM, "mcp") as process:
        client = JsonRpcClient(process)
        client.send_and_receive(id=1, method="initialize", params=initialize_params)
        client.send_message(method="notifications/initialized")
        form = client.call_tool(2, "approve", {"id": note["id"]})
        assert "already" in client.call_tool(3, "approve", {"id": note["id"]})["result"]["structuredContent"]["notice"]
        assert client.call_tool(4, "propose", {"title": "Logs"})["result"]["structuredContent"]["status"] == "candidate"
        project.remember_note("Deploys", "We deploy on Tuesdays.")
        response = client.send_and_receive(id=form["id"], result={"action": "accept", "content": {"choice": "keep"}})
    assert response["id"] == 2
    assert get_status(project, note) == "approved"


def test_stateless_protocol_accepts_only_issued_token_once(project):
    note = project.propose_note("Packages", "Use pnpm.")
    keep_params = {
        "_meta": STATELESS_META,
        "inputResponses": {"choice": {"action": "accept", "content": {"choice": "keep"}}},
    }
    with project.start_process(PROGRAM, "mcp") as process:
        client = JsonRpcClient(process)
        assert client.call_tool(1, "approve", {"id": note["id"]}, requestState="unknown", **keep_params)["result"][
            "isError"
        ]
        input_request = client.call_tool(2, "approve", {"id": note["id"]}, **keep_params)["result"]
        assert "Use pnpm." in input_request["inputRequests"]["choice"]["params"]["message"]
        assert get_status(project, note) == "candidate"
        client.call_tool(3, "approve", {"id": note["id"]}, requestState=input_request["requestState"], **keep_params)
        assert client.call_tool(
            4, "approve", {"id": note["id"]}, requestState=input_request["requestState"], **keep_params
        )["result"]["isError"]
    assert get_status(project, note) == "approved"
