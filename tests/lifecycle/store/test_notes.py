"""Parsing of the encodings, syntax variants and conflict copies that editors and sync services produce."""

import os
import shutil
import unicodedata
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import pytest
from ruamel.yaml import YAML

from tests.samples import SOUL
from tests.support import posix_only, read_file, read_tree, write_file
from vaultline.core.cache import Cache
from vaultline.lifecycle.store import dates, frontmatter
from vaultline.lifecycle.store.notes import get_visible_text
from vaultline.policies import loader

CANONICAL_NOTE = (
    "---\ntitle: Re: plan\nstatus: approved\ncreated: 2026-12-31\ntags: [db, infra]\n---\nWe use Postgres, 정말.\n"
)
NOTE_VARIANTS = {
    "bom": CANONICAL_NOTE.encode("utf-8-sig"),
    "utf16": CANONICAL_NOTE.encode("utf-16"),
    "crlf": CANONICAL_NOTE.replace("\n", "\r\n"),
    "cr": CANONICAL_NOTE.replace("\n", "\r"),
    "capitals": CANONICAL_NOTE.replace("status: approved", "Status: Approved"),
    "quoted": CANONICAL_NOTE.replace("Re: plan", '"Re: plan"').replace("approved", "'approved'  # by hand"),
    "leading-blank": "\n" + CANONICAL_NOTE.replace("---\n", "--- \n"),
    "block-list": CANONICAL_NOTE.replace("[db, infra]", "\n  - db\n  - infra"),
    "long-date": CANONICAL_NOTE.replace("2026-12-31", "December 31, 2026"),
    "dotted-date": CANONICAL_NOTE.replace("2026-12-31", "31.12.2026"),
    "korean-date": CANONICAL_NOTE.replace("2026-12-31", "2026년 12월 31일"),
}
MALFORMED_NOTES = {
    "never closed": "---\nstatus: candidate\nPostgres",
    "not known": "---\nid: n-0123456789\nstatus: aproved\n---\nPostgres",
    "given twice": "---\nstatus: candidate\nstatus: approved\n---\nPostgres",
    "not UTF-8": b"Postgres caf\xe9",
    "day-first": "---\nexpires: 01/02/2090\n---\nPostgres",
    "conflict markers": "<" * 7 + " ours\nPostgres\n=======\nOracle\n" + ">" * 7 + " theirs\n",
    "aliases": "---\na: &a [x, x]\nb: [*a, *a]\n---\nPostgres",
    "nested": "---\na: " + "[" * 5000 + "\n---\nPostgres",
    "over the limit": "Postgres " * 150_000,
    "reads as empty": "",
}


def test_encoding_and_syntax_variants_parse_identically(project):
    for name, content in NOTE_VARIANTS.items():  # one at a time, because recall deduplicates copies
        path = project.write_note(f"{name}.md", content)
        before = read_tree(project.vault)
        (note,) = project.run_json("recall", "postgres infra")["notes"]
        assert note["title"] == "Re: plan"
        assert note["date"] == "2026-12-31"
        assert note["excerpt"] == "We use Postgres, 정말."
        assert read_tree(project.vault) == before
        path.unlink()


@pytest.mark.parametrize("cause", MALFORMED_NOTES)
def test_malformed_note_is_reported_and_other_notes_are_served(project, cause):
    malformed_path = project.write_note("bad.md", MALFORMED_NOTES[cause])
    before = malformed_path.read_bytes()
    project.write_note("good.md", "Postgres")
    assert project.recall_ids("postgres") == ["30-memory/good.md"]
    assert "30-memory/bad.md" in (brief := project.get_brief())
    assert cause in brief
    project.run("retire", "30-memory/bad.md", code=1)
    assert malformed_path.read_bytes() == before
    write_file(malformed_path, "Postgres, mended")
    assert len(project.recall_ids("postgres")) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_update_preserves_comments_order_newlines_and_encoding(project, encoding):
    text = "---\r\n# mine\r\nzeta: 0123\r\nStatus: approved  # why\r\nalpha: 1\r\n---\r\nBody.\r\n"
    path = project.write_note("a.md", text.encode(encoding))
    project.run("retire", "30-memory/a.md")
    lines = path.read_bytes().decode(encoding).split("\r\n")
    assert [line for line in lines if not line.startswith("ended")] == text.replace("approved", "retired").split("\r\n")


def test_nfd_file_name_is_found_by_nfc_name(project):
    project.write_note(unicodedata.normalize("NFD", "회의록.md"), "Postgres")
    assert project.recall_ids("회의록") == ["30-memory/회의록.md"]
    assert project.run_json("show", "30-memory/회의록.md")["text"] == "Postgres"


@pytest.mark.parametrize(
    "suffix",
    [".sync-conflict-20261201-101500-ABCDEFG", " (Laptop's conflicted copy 2026-12-01)", "-LAPTOP", " (1)", " 2"],
)
def test_conflict_copy_is_withheld_reported_and_never_deleted(project, suffix):
    original = Path(project.remember_note("Database", "We use Postgres.")["path"])
    copy = write_file(original.with_stem(original.stem + suffix), read_file(original).replace("use", "dropped"))
    assert [note["excerpt"] for note in project.run_json("recall", "postgres")["notes"]] == ["We use Postgres."]
    assert copy.name in project.get_brief()
    assert project.run_doctor()["conflicts"]["status"] == "fail"
    (item,) = project.run_json("review")["items"]
    project.run("resolve", item["id"], "--keep", "copy")
    assert [note["excerpt"] for note in project.run_json("recall", "postgres")["notes"]] == ["We dropped Postgres."]
    assert any(b"We use Postgres." in data for data in read_tree(project.vault / "90-archive").values())


def test_numbered_file_name_is_not_a_conflict_copy(project):
    project.write_note("plan.md", "Postgres first.")
    project.write_note("plan 2.md", "Postgres second.")
    assert len(project.recall_ids("postgres")) == 2


def test_soul_profile_is_served_despite_conflict_copy(project):
    project.append_line(SOUL, "Be brief.")
    shutil.copy(project.vault / SOUL, project.vault / "00-system/SOUL (1).md")
    project.append_line("00-system/SOUL (1).md", "Be long.")
    brief = project.get_brief()
    assert "Be brief." in brief
    assert "Be long." not in brief
    assert "SOUL (1).md" in brief


def test_online_only_files_are_reported_and_hidden_files_ignored(project):
    for name in (".cloud.md.icloud", ".obsidian/a.md", ".trash/a.md", "._a.md", "~$a.md"):
        project.write_note(name, "Postgres")
    assert project.recall_ids("postgres") == []
    assert "30-memory/cloud.md is online-only" in project.get_brief()


@posix_only
def test_symlinks_and_fifos_are_not_read(project):
    os.symlink(project.write("outside.md", "Postgres"), project.vault / "30-memory/link.md")
    os.mkfifo(project.vault / "30-memory/pipe.md")
    assert project.recall_ids("postgres") == []
    assert "link.md is a link" in project.get_context()


@pytest.fixture(scope="module")
def limits(warm_cache):
    return loader.load_policy(Cache(str(warm_cache))).limits


@hypothesis.given(value=st.text().map(str.strip), body=st.text())
def test_update_fields_round_trips_through_parser_and_yaml(limits, value, body):
    content = frontmatter.update_fields("---\nid: a\n---\n" + body, {"evidence": value, "tags": [value, "b"]})
    expected = {"id": "a", "evidence": value, "tags": [value, "b"]}
    assert frontmatter.parse_document(content, limits) == (expected, body)
    assert YAML(typ="base").load(content.split("\n---\n")[0]) == expected


@hypothesis.settings(max_examples=300)
@hypothesis.given(block=st.lists(st.sampled_from([*"\n\n :-[]{}\"'&*#|>,\t", "status", "a", "\r\n", "\u2028"])))
def test_arbitrary_front_matter_parses_or_raises_front_matter_error(limits, block):
    try:
        frontmatter.parse_document(content := f"---\na: {''.join(block)}\n---\nBody", limits)
    except frontmatter.FrontMatterError as error:
        assert "line" in str(error)
    else:
        assert (
            frontmatter.parse_document(frontmatter.update_fields(content, {"status": "retired"}), limits)[0]["status"]
            == "retired"
        )


@hypothesis.given(st.text("0123456789-/. :TZ+marchjan년월"))
def test_arbitrary_date_parses_or_raises_invalid_date_error(value):
    try:
        assert isinstance(dates.parse_timestamp(value), float)
    except dates.InvalidDateError as error:
        assert "write it as" in str(error)


@pytest.mark.parametrize(
    "body",
    [
        "Never write `<!--` here.\nNor `-->` there.",
        "An arrow <!-- that never ends.\n\nMore.",
        "Use %% in printf.\nAnd %%i in loops.",
        "```html\n<!-- shown -->\n```",
    ],
)
def test_get_visible_text_preserves_unpaired_comment_delimiters(body):
    assert (
        get_visible_text(f"<!-- a\nhint -->\n{body}\n%%\nhidden\n%%\nEnd %%hidden%%<!-- hidden -->") == f"{body}\nEnd"
    )
