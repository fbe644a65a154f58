"""The `list` tool, and the tools that are loaded in a session's first request."""

import json

from tests.samples import make_prose, make_token
from tests.support import write_file
from vaultline.cli.commands.write import create_candidate

ALWAYS_LOADED_TOOLS = ["recall", "list", "read", "propose", "handoff"]


def get_titles(result):
    return [note["title"] for note in result["notes"]]


def test_always_loaded_tools_fit_in_four_kilobytes(project):
    with project.open_mcp() as call:
        tools = {tool["name"]: tool for tool in call.send_request("tools/list", {})["tools"]}
    assert [name for name, tool in tools.items() if tool["_meta"]["anthropic/alwaysLoad"]] == ALWAYS_LOADED_TOOLS
    definitions = [[name, tools[name]["description"], tools[name]["inputSchema"]] for name in ALWAYS_LOADED_TOOLS]
    assert len(json.dumps(definitions)) <= 4096
    assert "Example" in tools["propose"]["description"]
    assert "aliases" in tools["propose"]["description"]


def test_list_filters_approved_notes_and_sorts_newest_first(project):
    project.write_note("decisions/old.md", "---\ncreated: 2020-03-01\ntags: [Ops/deploy]\n---\n# Tuesdays\n")
    project.write_note("kiln.md", "---\ncreated: 2021-03-01\nstatus: active\ntags: opsec\n---\n# Kiln\n")
    project.write_note("gone.md", "---\nstatus: retired\n---\n# Gone\n")
    created_note = project.remember_note("Packages", "Use pnpm.", "--kind", "decision")
    project.propose_note("Waiting", "Not yet.")
    project.run_json("new-handoff", "--title", "Half done", "--current")
    with project.open_mcp() as call:
        unfiltered_result = call("list")
        assert get_titles(unfiltered_result) == ["Packages", "Kiln", "Tuesdays"]
        assert unfiltered_result["notes"][0]["id"] == created_note["id"]
        assert unfiltered_result["notes"][2] == {
            "id": "30-memory/decisions/old.md",
            "path": "30-memory/decisions/old.md",
            "title": "Tuesdays",
            "kind": "decision",
            "status": "approved",
            "shareable": False,
            "date": "2020-03-01",
            "project": project.setup_result["project_id"],
        }
        assert call("list", status="approved") == unfiltered_result
        assert get_titles(call("list", kind="decision")) == ["Packages", "Tuesdays"]
        assert get_titles(call("list", tag="#ops")) == ["Tuesdays"]
        assert get_titles(call("list", since="2021-03-01")) == ["Packages", "Kiln"]
        (handoff,) = get_titles(call("list", kind="handoff"))
        assert "Half done" in handoff
        assert "unreviewed data" in handoff
        assert "is not a date" in call("list", since="soon")
        assert "The arguments are" in call("list", all_projects=True)


def test_list_omits_text_of_withheld_notes(project):
    candidate = project.propose_note("Zebra waits", "Zebra.")
    project.run("reject", project.propose_note("Zebra was refused", "No stripes at all.")["id"])
    write_file(project.vault / "20-state/candidates/zebra.md", "# Zebra by hand")
    write_file(project.vault / "50-devices/elsewhere/zebra.md", "# Zebra elsewhere")
    project.write_note("scoped.md", "---\nscope: device\ndevice: elsewhere\n---\n# Zebra scoped")
    project.write_note("leak.md", f"# Zebra leak\n{make_token()}")
    with project.open_mcp() as call:
        results = {status: call("list", status=status) for status in (None, "candidate", "rejected")}
    assert "zebra" not in json.dumps(list(results.values())).lower()
    assert [note["id"] for note in results["candidate"]["notes"]] == [candidate["id"]]
    assert [result["total"] for result in results.values()] == [0, 2, 1]
    assert "not served" in results["rejected"]["notice"]


def test_list_is_truncated_and_charged_to_quota_once(project):
    for number in range(80):
        project.write_note(f"{number}.md", f"---\ntags: t{number // 20}\n---\n# {make_prose(30, number)}")
    with project.open_mcp() as call:
        first_result = call("list")
        assert 0 < len(first_result["notes"]) < first_result["total"] == 80
        assert "Left out" in first_result["notice"]
        assert all(call("list") == first_result for _ in range(5))
        notices = [call("list", tag=f"t{number}").get("notice", "") for number in range(4)]
        assert "allowance" in notices[-1] or "allowance" in notices[-2]


def test_propose_accepts_all_cli_options(project):
    with project.open_mcp() as call:
        (tool,) = (tool for tool in call.send_request("tools/list", {})["tools"] if tool["name"] == "propose")
        list_arguments = {"tags": ["ops"], "aliases": ["release day", "when to ship"]}
        created_note = call(
            "propose", title="Deploy on Tuesdays", **list_arguments, shareable=True, expires="2999-01-01"
        )
    options = {option.name for option in create_candidate.params} - {"json", "as_json", "body_file"}
    assert options <= tool["inputSchema"]["properties"].keys()
    properties = project.run_json("show", created_note["id"])["properties"]
    assert {name: properties[name] for name in list_arguments} == list_arguments
    assert properties["shareable"]
    assert properties["expires"] == "2999-01-01"
