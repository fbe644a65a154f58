import shutil

import hypothesis
import hypothesis.strategies as st
import pytest

from tests.samples import make_prose, make_token
from tests.support import write_file

NOTES = {
    "api.md": "Call getUserProfile before anything is rendered.",
    "cpp.md": "The engine is written in C++.",
    "c.md": "The driver is written in C.",
    "auth.md": "Sessions are checked in src/auth only.",
    "tagged.md": "---\ntitle: Release steps\ntags: [shipping]\naliases: [Go live]\n---\nTag, build and upload.",
    "korean.md": "배포는 금요일에 하지 않는다.",
    "chinese.md": "我们的数据库在上海。",
    "japanese.md": "請求書は毎月末に送ります。",
    "march.md": "---\ncreated: 2026-03-04\n---\nThe meeting chose blue.",
    "july.md": "---\ncreated: 2026-07-09\n---\nThe meeting chose green.",
}
EXPECTED_NOTE_BY_QUERY = {
    "user profile": "api.md",
    "what is in C++?": "cpp.md",
    "src/auth": "auth.md",
    "shipping": "tagged.md",
    "going live": "tagged.md",
    "releases": "tagged.md",
    "배포를 언제 하나요": "korean.md",
    "上海": "chinese.md",
    "請求書はいつ？": "japanese.md",
    "the meeting in March 2026": "march.md",
    "meeting on 2026-07-09": "july.md",
}


@pytest.fixture
def populated_project(project):
    for name, content in NOTES.items():
        project.write_note(name, content)
    return project


def test_recall_ranks_expected_note_first(populated_project):
    assert {
        query: populated_project.recall_ids(query)[0].removeprefix("30-memory/") for query in EXPECTED_NOTE_BY_QUERY
    } == EXPECTED_NOTE_BY_QUERY
    assert populated_project.recall_ids("zebra") == []


@hypothesis.settings(max_examples=40)
@hypothesis.given(query=st.lists(st.sampled_from([*"\"'*^:()-{}%\\\0", " NEAR", " OR ", " NOT ", "terms", "é"])))
def test_recall_escapes_fts_syntax_in_query(populated_project, query):
    assert populated_project.recall_ids(f"engine {''.join(query)}")[0] == "30-memory/cpp.md"


def test_recall_returns_best_passage_within_max_bytes(project):
    filler = "\n".join(make_prose(20, seed) for seed in range(40))
    for number in range(5):
        project.write_note(f"{number}.md", f"{filler}\nThe backup runs at {number} in the night.\n{filler}")
    result = project.run_json("recall", "when does the backup run", "--max-bytes", "600")
    assert len(result["notes"]) == 3
    assert result["bytes"] <= 600
    assert all("The backup runs" in note["excerpt"] and note["date"] and note["source"] for note in result["notes"])


def test_recall_excludes_unapproved_and_secret_notes(project):
    project.propose_note("Candidate", "Postgres")
    project.run("new-handoff", "--title", "Postgres", "--current")
    project.write_note("secret.md", f"Postgres takes {make_token()}")
    for path in ("50-devices/other/notes/a.md", "40-documents/a.md", "60-history/a.md", "90-archive/a.md"):
        write_file(project.vault / path, "Postgres")
    assert project.recall_ids("postgres") == []


def test_recall_reflects_edit_immediately(project):
    for word in ("apple", "mango", "lemon"):
        path = project.write_note("a.md", word)
        assert [project.recall_ids(fruit) for fruit in ("apple", "mango", "lemon")].count([]) == 2
        assert project.recall_ids(word)
    path.unlink()
    assert project.recall_ids("lemon") == []


@pytest.mark.parametrize("damage", ["deleted", "corrupt", "truncated", "unwritable"])
def test_recall_survives_missing_or_corrupt_index(populated_project, damage):
    populated_project.run("index")
    (index,) = populated_project.machine.cache.glob("vaults/*/memory.sqlite")
    if damage in ("deleted", "unwritable"):
        shutil.rmtree(populated_project.machine.cache / "vaults")
        if damage == "unwritable":
            write_file(populated_project.machine.cache / "vaults", "not a directory")
    else:
        write_file(index, b"junk" * 999 if damage == "corrupt" else index.read_bytes()[:9000])
    assert populated_project.recall_ids("engine") == ["30-memory/cpp.md"]


def test_recall_rejects_oversized_query(project):
    assert "over the limit" in project.run("recall", "word " * 4000, code=1).err
