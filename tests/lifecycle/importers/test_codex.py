import json
import os
from compression import zstd

from tests.lifecycle.importers.test_import import build_transcript_rows
from tests.support import write_file
from vaultline.core import clock


def test_import_reads_archived_and_compressed_sessions_and_reports_rest(project):
    def build_transcript(prompt, cwd=project.root):
        return "".join(
            json.dumps(row) + "\n" for row in build_transcript_rows("newer", str(cwd), clock.now(), prompt)
        ).encode()

    codex_home = project.machine.home / ".codex"
    contents = {
        "sessions/twin.jsonl": build_transcript("twin"),
        "sessions/twin.jsonl.zst": zstd.compress(build_transcript("twin")),
        "archived_sessions/packed.jsonl.zst": zstd.compress(build_transcript("kiln")),
        "archived_sessions/torn.jsonl": b'{"session_meta"\n' + build_transcript("torn"),
        "sessions/cut.jsonl.zst": zstd.compress(build_transcript("cut"))[:-20],
        "sessions/other.jsonl": build_transcript("other", codex_home),
        "sessions/old.jsonl": build_transcript("old"),
        "sessions/empty.jsonl": b"",
    }
    for name, data in contents.items():
        (codex_home / name).parent.mkdir(parents=True, exist_ok=True)
        (codex_home / name).write_bytes(data)
    os.utime(codex_home / "sessions/old.jsonl", (1, 1))
    result = project.run_json("import", "codex-sessions")
    assert result["chats"] == 3
    assert result["added"] == 3
    assert project.run_json("recall", "kiln", "--history")["notes"]
    names = {key: {os.path.basename(item["path"]) for item in result[key]} for key in ("skipped", "unmapped")}
    assert names == {
        "skipped": {"other.jsonl", "old.jsonl", "empty.jsonl"},
        "unmapped": {"cut.jsonl.zst", "torn.jsonl"},
    }


def test_memories_v2_is_collected_per_project_and_imported_in_full(project):
    codex_home = project.machine.home / ".codex"
    write_file(codex_home / "config.toml", "features.memories = true")
    project.run_setup()
    for title, cwd in (("Kiln", project.root), ("Taxes", codex_home)):
        header = (
            f"thread_id: 1\nupdated_at: {clock.format_now()}\nrollout_path: /a.jsonl\ncwd: {cwd}\ngit_branch: main\n"
        )
        write_file(
            codex_home / f"memories_v2/rollout_summaries/{title}.md", f"{header}\n# {title}\nAll about {title}.\n"
        )
    project.run("index", "--collect", project.root)
    assert [item["title"] for item in project.run_json("review")["items"]] == ["Kiln"]
    write_file(codex_home / "memories/MEMORY.md", "# Task Group: Glaze\nDip twice.")
    result = project.run_json("import", "codex-memories")
    assert result["added"] == 2
    assert result["known"] == 1
