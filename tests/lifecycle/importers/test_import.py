import hashlib
import json
import re
from unittest import mock

import pytest

from tests.samples import make_token
from tests.support import read_tree, write_file
from vaultline.core import clock
from vaultline.lifecycle.store import layout
from vaultline.lifecycle.store.vault import Vault

NOTE, SOUL = f"# Kiln\nThe kiln needs a day to cool. {make_token()}", "Answer briefly."
LAYOUTS = {
    "markdown": {"soul.md": SOUL, "deep/kiln.md": NOTE, "photo.png": ""},
    "nestwork": {"queen/agent-rules.md": SOUL, "shared/memory.md": NOTE, "photo.png": ""},
    "codex-agent": {"00-system/MANIFEST.json": "{}", "00-system/SOUL.md": SOUL, "30-memory/kiln.md": NOTE},
}


def import_and_verify(project, directory, *arguments):
    """Run an import, and assert the invariants of every source: dry run, redaction, idempotence, unchanged source."""
    source_snapshot, before = read_tree(directory), read_tree(project.vault)
    preview = project.run_json("import", *arguments, "--dry-run")
    assert read_tree(project.vault) == before
    result, after = project.run_json("import", *arguments), read_tree(project.vault)
    assert preview["added"] == result["added"] > 0
    assert make_token().encode() not in b"".join(after.values())
    assert project.run_json("import", *arguments)["added"] == 0
    assert read_tree(project.vault) == after
    assert read_tree(directory) == source_snapshot
    return result


@pytest.mark.parametrize("source", LAYOUTS)
def test_import_maps_directory_to_profiles_and_notes(project, tmp_path, source):
    for path, content in LAYOUTS[source].items():
        write_file(tmp_path / "from" / path, content)
    assert len(import_and_verify(project, tmp_path / "from", source, tmp_path / "from", "--yes")["unmapped"]) == 1
    assert SOUL in project.get_brief()
    assert project.recall_ids("kiln")


def test_import_without_yes_creates_candidates(project, tmp_path):
    import_and_verify(project, write_file(tmp_path / "from/kiln.md", NOTE).parent, "markdown", tmp_path / "from")
    assert project.recall_ids("kiln") == []
    assert project.run_json("import", "markdown", tmp_path / "from", "--yes")["added"] == 0
    assert project.recall_ids("kiln")


@pytest.mark.parametrize("source", ["codex-memories", "claude-memory"])
def test_import_of_native_memory_creates_candidates(project, source):
    claude_path = ".claude/projects/" + re.sub("[^A-Za-z0-9]", "-", str(project.root)) + "/memory"
    directory = project.machine.home / (".codex/memories" if source == "codex-memories" else claude_path)
    import_and_verify(project, write_file(directory / "MEMORY.md", NOTE).parent, source, "--yes")
    assert project.recall_ids("kiln") == []
    assert project.run_json("review")["items"][0]["kind"] == "candidate"


def build_transcript_rows(log_format, directory, timestamp, prompt):
    base_row = {"timestamp": clock.format_iso(timestamp)}
    if log_format == "claude":
        messages = [("user", prompt), ("user", [{"type": "tool_result", "content": "output"}]), ("assistant", "A day.")]
        return [
            {**base_row, "type": role, "message": {"content": content}, "sessionId": prompt, "cwd": directory}
            for role, content in messages
        ]
    older_events = [{"type": "user_message", "message": prompt}, {"type": "agent_message", "message": "A day."}]
    newer_events = [
        {"type": "item_completed", "item": {"type": kind, "content": [{"type": "text", "text": text}]}}
        for kind, text in (("UserMessage", prompt), ("AgentMessage", "A day."))
    ]
    events = (
        {**base_row, "type": "event_msg", "payload": item}
        for item in (older_events if log_format == "older" else newer_events)
    )
    return [{**base_row, "type": "session_meta", "payload": {"id": prompt, "cwd": directory}}, *events]


@pytest.mark.parametrize("log_format", ["older", "newer", "claude"])
def test_import_skips_old_and_other_project_sessions(project, tmp_path, log_format):
    now, project_root = clock.now(), str(project.root)
    sessions = [
        (project_root, now, f"kiln {make_token()}"),
        (project_root, now - 31 * clock.DAY_SECONDS, "old"),
        (project_root + "-2", now, "other"),
    ]
    for number, session in enumerate(sessions):
        write_file(
            tmp_path / f"from/{number}.jsonl",
            "\n".join(map(json.dumps, build_transcript_rows(log_format, *session))) + '\n{"user", "cut',
        )
    source = "claude-sessions" if log_format == "claude" else "codex-sessions"
    assert import_and_verify(project, tmp_path / "from", source, tmp_path / "from")["added"] == 1
    excerpt = project.run_json("recall", "kiln", "--history")["notes"][0]["excerpt"]
    assert "A day." in excerpt
    assert "output" not in excerpt


def test_import_withholds_notes_superseded_in_source(project):
    source_files = {
        "projectbrief.md": "For runners.",
        "a.md": "# Stack 1\nFlask",
        "old.md": "---\nid: old\n---\nStack zero",
    }
    source_files["new.md"] = "---\nsupersedes: old\n---\nKiln"
    for edits in (source_files, {"projectbrief.md": "For hikers.", "a.md": "# Stack 2\nDjango"}):
        for name, content in edits.items():
            project.write(f"bank/{name}", content)
        project.run("import", "markdown", "bank", "--yes")
    assert [note["title"] for note in project.run_json("recall", "stack")["notes"]] == ["Stack 2"]
    assert "hikers" in project.get_brief()
    assert "runners" not in project.get_brief()


def test_approved_profile_candidates_accumulate(project):
    project.write("bank/user.md", "Use tabs.")
    project.write("bank/preferences.md", "Be terse.")
    project.run("import", "markdown", "bank")
    for item in project.run_json("review")["items"]:
        project.approve_note(item["id"])
    assert "Use tabs." in project.get_brief()
    assert "Be terse." in project.get_brief()


def recall_excerpts(project, word="kiln"):
    return sorted(note["excerpt"] for note in project.run_json("recall", word)["notes"])


def edit_and_import(project, directory, contents, *options):
    for name, content in contents.items():
        if content is None:
            (directory / name).unlink()
        else:
            write_file(directory / name, content)
    return project.run_json("import", "markdown", directory, *options)


def test_import_distinguishes_same_file_name_in_two_directories(project, tmp_path):
    edit_and_import(project, tmp_path / "a", {"notes.md": "kiln red"}, "--yes")
    edit_and_import(project, tmp_path / "b", {"notes.md": "kiln blue"}, "--yes")
    assert recall_excerpts(project) == ["kiln blue", "kiln red"]
    project.run("forget", project.recall_ids("blue")[0], "--yes")
    assert recall_excerpts(project) == ["kiln red"]


@pytest.mark.parametrize("first_unconfirmed", [False, True])
def test_reimport_mirrors_source_edits(project, tmp_path, first_unconfirmed):
    directory = tmp_path / "from"
    steps = [
        {"a.md": "kiln red", "b.md": "kiln blue"},
        {"a.md": "kiln green"},
        {"a.md": "kiln red"},
        {"b.md": None},
        {"b.md": "kiln blue", "sub/a.md": "kiln red"},
        {"a.md": ""},
        {"sub/a.md": "kiln blue", "b.md": "kiln red"},
    ]
    for edits in steps:
        if first_unconfirmed:
            edit_and_import(project, directory, edits)
        edit_and_import(project, directory, {} if first_unconfirmed else edits, "--yes")
        assert recall_excerpts(project) == sorted({data.decode() for data in read_tree(directory).values() if data})
        assert project.run_json("review")["items"] == []


def test_reimport_retires_extra_parts_of_shortened_file(project, tmp_path):
    edit_and_import(project, tmp_path / "from", {"a.md": "Nothing much to say here.\n\n" * 900 + "kiln red"}, "--yes")
    assert project.recall_ids("red")
    edit_and_import(project, tmp_path / "from", {"a.md": "kiln blue"}, "--yes")
    assert recall_excerpts(project) == ["kiln blue"]
    assert project.recall_ids("nothing much") == []


def test_reimport_keeps_only_latest_candidate(project, tmp_path):
    edit_and_import(project, tmp_path / "from", {"a.md": "kiln red"}, "--yes")
    for colour in ("green", "blue"):
        edit_and_import(project, tmp_path / "from", {"a.md": f"kiln {colour}"})
    (item,) = project.run_json("review")["items"]
    assert recall_excerpts(project) == ["kiln red"]
    project.approve_note(item["id"])
    assert recall_excerpts(project) == ["kiln blue"]


def test_reimport_keeps_notes_of_moved_or_unreadable_files(project, tmp_path):
    edit_and_import(project, tmp_path / "a", {"a.md": "kiln red", "b.md": "kiln blue"}, "--yes")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert edit_and_import(project, moved, {}, "--yes")["added"] == 0
    edit_and_import(project, moved, {"a.md": "kiln green", "b.md": "---\nnever: closed"}, "--yes")
    assert recall_excerpts(project) == ["kiln blue", "kiln green"]


def test_reimport_does_not_restore_retired_note(project, tmp_path):
    edit_and_import(project, tmp_path / "from", {"a.md": "kiln red"}, "--yes")
    project.run("retire", project.recall_ids("kiln")[0])
    assert edit_and_import(project, tmp_path / "from", {}, "--yes")["added"] == 0
    assert recall_excerpts(project) == []


def test_evicted_source_does_not_retire_its_note(project, tmp_path):
    edit_and_import(project, tmp_path / "from", {"a.md": "kiln red", "b.md": "kiln blue"}, "--yes")
    (tmp_path / "from/a.md").rename(tmp_path / "from/.a.md.icloud")
    (tmp_path / "from/b.md").unlink()
    project.run("import", "markdown", tmp_path / "from", "--yes", code=None)
    assert recall_excerpts(project) == ["kiln red"]


def test_reimport_updates_profile_and_keeps_user_text(project, tmp_path):
    project.append_line("00-system/SOUL.md", "Mine: Be red. Always.")
    for content in ("Be red.", "Be blue.", "Be red.", None):
        edit_and_import(project, tmp_path / "from", {"soul.md": content}, "--yes")
        lines = project.get_brief().splitlines()
        assert [line for line in lines if line in ("Be red.", "Be blue.")] == ([content] if content else [])
        assert "Mine: Be red. Always." in lines


def test_reimport_matches_legacy_notes_without_location(project, tmp_path):
    for name, body in {"same": "kiln red", "edited": "kiln blue", "other": "kiln black"}.items():
        key = "i-" + hashlib.sha256(f"{name}\0{body}".encode()).hexdigest()[:12]
        project.write_note(
            f"{key}.md", f'---\nid: {key}\ntitle: {name}\nimported_from: "markdown: {name}.md"\n---\n{body}'
        )
    source_files = {"same.md": "kiln red", "edited.md": "kiln green", "other.md": "# Hiring\nAsk twice."}
    assert edit_and_import(project, tmp_path / "from", source_files, "--yes")["added"] == 2
    assert recall_excerpts(project) == ["kiln black", "kiln green", "kiln red"]


def test_import_listing_count_is_independent_of_note_count(project, tmp_path):
    def count_listings(count):
        directory = tmp_path / str(count)
        edit_and_import(project, directory, {f"{number}.md": f"kiln {number} of {count}" for number in range(count)})
        with mock.patch.object(Vault, "list_files", autospec=True, side_effect=Vault.list_files) as listing:
            assert edit_and_import(project, directory, {}, "--yes")["approved"] == count
        return sum(call.args[1:] != (layout.LEASES,) for call in listing.call_args_list)

    assert count_listings(2) == count_listings(8)


@pytest.mark.parametrize("log_format", ["claude", "older"])
def test_import_strips_system_reminders_from_prompt(project, tmp_path, log_format):
    prompt = "<system-reminder>Before</system-reminder>How long is the kiln on?<system-reminder>After</system-reminder>"
    rows = build_transcript_rows(log_format, str(project.root), clock.now(), prompt)
    write_file(tmp_path / "from/chat.jsonl", "\n".join(map(json.dumps, rows)))
    project.run("import", "claude-sessions" if log_format == "claude" else "codex-sessions", str(tmp_path / "from"))
    excerpt = project.run_json("recall", "kiln", "--history")["notes"][0]["excerpt"]
    assert "How long is the kiln on?" in excerpt
    assert "Before" not in excerpt
    assert "After" not in excerpt


def test_import_skips_nested_vaults(repo):
    directory = write_file(repo.machine.home / "Notes/kiln.md", "The kiln is cold on Mondays.").parent
    repo.run_setup("--vault-root", directory / "Vaultline")
    repo.machine.create_repo("client").run_setup("--vault-root", directory / "Vaultline").write_note(
        "a.md", "Their kiln is hot."
    )
    result = repo.run_json("import", "markdown", directory, "--yes")
    assert [row["path"] for row in result["skipped"]] == ["Vaultline/client/", "Vaultline/shop/"]
    assert [note["title"] for note in repo.run_json("list")["notes"]] == ["kiln"]
    assert "connected vault" in repo.run("import", "markdown", repo.vault / "30-memory", code=1).err
