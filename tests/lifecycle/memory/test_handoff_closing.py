from tests.support import read_file, read_tree


def create_handoff(project, title, *options):
    return project.run_json("new-handoff", "--title", title, "--current", *options)


def get_status(project, note):
    return project.run_json("show", note["id"])["status"]


def test_closing_handoff_does_not_reopen_superseded_handoffs(project):
    first, second = create_handoff(project, "Login layout"), create_handoff(project, "Login styles")
    new_handoff = project.run_json(
        "new-handoff", "--title", "Checks", "--supersedes", first["id"], "--supersedes", second["id"]
    )
    assert new_handoff["status"] == "current"
    assert new_handoff["superseded"] == [first["id"], second["id"]]
    assert get_status(project, first) == get_status(project, second) == "superseded"
    assert new_handoff["id"] in read_file(first["path"])
    assert "Checks" in project.get_brief()
    assert (
        project.run_json("close-handoff", new_handoff["id"], env={"CODEX_THREAD_ID": "nightly"})["status"] == "retired"
    )
    assert "Checks" not in project.get_brief()
    assert "Login" not in project.get_brief()
    before = read_tree(project.vault)
    assert project.run_json("close-handoff", first["id"])["status"] == "superseded"
    assert read_tree(project.vault) == before


def test_close_and_supersede_reject_non_handoff(project):
    other_ids = [
        project.remember_note("Packages", "Use pnpm.")["id"],
        project.run_json("new-session", "--title", "Backups")["id"],
    ]
    before = read_tree(project.vault)
    for name in (*other_ids, "00-system/SOUL.md"):
        assert "only a handoff" in project.run("close-handoff", name, code=1).err
        assert "only a handoff" in project.run("new-handoff", "--title", "A", "--supersedes", name, code=1).err
    assert read_tree(project.vault) == before


def test_lease_blocks_superseding_but_not_creating_handoff(project):
    old_handoff = create_handoff(project, "Login layout")
    lease = project.run_json("begin")["lease_id"]
    new_handoff = create_handoff(project, "Checks", "--supersedes", old_handoff["id"])
    assert new_handoff["superseded"] == []
    assert "still open" in new_handoff["warnings"][0]
    assert get_status(project, old_handoff) == get_status(project, new_handoff) == "current"
    assert project.run_json("close-handoff", old_handoff["id"], "--lease-id", lease)["status"] == "retired"


def test_handoff_tool_supersedes_and_closes_without_elicitation(project):
    old_handoff = create_handoff(project, "Login layout")
    with project.open_mcp() as call_tool:
        assert "a draft cannot" in call_tool("handoff", title="Checks", supersedes=[old_handoff["id"]], draft=True)
        assert "takes no text" in call_tool("handoff", title="Checks", close=old_handoff["id"])
        assert "a title must" in call_tool("handoff")
        new_handoff = call_tool("handoff", title="Checks", supersedes=[old_handoff["id"]])
        assert call_tool("handoff", close=new_handoff["id"])["status"] == "retired"
    assert get_status(project, old_handoff) == "superseded"
    assert len(read_tree(project.vault / "20-state/handoffs")) == 2
