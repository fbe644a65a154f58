"""Logseq graphs, Obsidian vaults, Dendron notes, Cursor rules and decision records, in place and on import."""

import json

import pytest

from tests.support import write_file
from vaultline.core import clock
from vaultline.lifecycle.store import dates, external_listing, listing

SENTENCE = "The glaze kiln must cool for eleven hours before anybody opens its door to unload the shelves."
LOGSEQ_CONFIG = '{;; :hidden ["/pages"]\n :hidden ["/archive" ; old\n "scratch.md"]}'


def write_tree(root, contents):
    for path, content in contents.items():
        write_file(root / path, content)
    return root


def write_filters(root, *filters):
    write_file(root / ".obsidian/app.json", json.dumps({"userIgnoreFilters": filters}))


def list_paths(root):
    return sorted(external_listing.CollectionListing(str(root), listing.NOTE_SUFFIXES).files)


def list_notes(project):
    return project.run_json("list")["notes"]


@pytest.fixture(params=[("folder", "add"), ("import", "markdown", "--yes")], ids=["in-place", "import"])
def load_collection(request, project, tmp_path):
    return lambda contents: project.run_json(*request.param, write_tree(tmp_path / "source", contents))


def test_excluded_files_are_reported_and_not_served(project, load_collection):
    expected = {
        "Drafts/pricing.md": external_listing.OBSIDIAN_EXCLUDED,
        "archive/2019.md": external_listing.LOGSEQ_HIDDEN,
        "logseq/bak/pages/Deploy/1.md": external_listing.LOGSEQ_BACKUP,
        "logseq/version-files/base/pages/Deploy.md": external_listing.LOGSEQ_BACKUP,
    }
    settings = {"logseq/config.edn": LOGSEQ_CONFIG, ".obsidian/app.json": '{"userIgnoreFilters": ["Drafts/"]}'}
    result = load_collection({path: f"Text of {path}" for path in (*expected, "pages/Deploy.md")} | settings)
    assert [note["title"] for note in list_notes(project)] == ["Deploy"]
    assert expected.items() <= {entry["path"]: entry["reason"] for entry in result["skipped"]}.items()


def test_logseq_title_comes_from_property_or_page_name(project, load_collection):
    load_collection(
        {
            "graph/logseq/config.edn": "{:file/name-format :triple-lowbar}",
            "graph/pages/untitled_2.md": "tags:: clay\r\ntitle:: Glaze recipes\r\n\r\n- Celadon.",
            "graph/pages/Studio___Kiln%3F.md": "# Firing\n- Cone six.",
            "graph/pages/Books.md": "- Read next\n  title:: A block property",
            "outside___graph.md": "Not a page.",
        }
    )
    titles = sorted(note["title"] for note in list_notes(project))
    assert titles == ["Books", "Glaze recipes", "Studio/Kiln?", "outside___graph"]


def test_dendron_and_decision_record_dates_are_parsed(project, load_collection):
    load_collection(
        {
            "kiln.md": "---\nid: v09i0ln4\ntitle: Kiln\ndesc: ''\ncreated: 1557835200000\n---\nCone six.",
            "0004-queue.md": "# 4. Use a queue\n \nDate: 2019-05-14\n\n## Status\n\nAccepted",
        }
    )
    days = [line[:10] for line in project.run("list").out.splitlines() if line.startswith("20")]
    assert sorted(days) == sorted([clock.format_date(1557835200), "2019-05-14"])


@pytest.mark.parametrize("globs", [" **/*.sql,db/*", "\n  - **/*.sql\n  - *.ddl", " [*.sql, *.ddl]"])
def test_cursor_rule_is_served(project, load_collection, globs):
    load_collection({"db.mdc": f"---\ndescription: Schema\nglobs:{globs}\nalwaysApply: false\n---\nAdd a rollback."})
    assert len(project.recall_ids("rollback")) == 1


@pytest.mark.parametrize(("client", "expected"), [("Borealis", "30 days"), ("Cobalt", "60 days")])
def test_recall_searches_directory_names(project, load_collection, client, expected):
    load_collection(
        {
            "clients/Borealis/index.md": "# Overview\n\nInvoices are due in 30 days.",
            "clients/Cobalt/index.md": "# Overview\n\nInvoices are due in 60 days.",
        }
    )
    assert expected in project.run("recall", f"{client} invoices", "--limit", "1").out


def test_recall_searches_file_names_but_not_generic_directories(project, load_collection):
    load_collection({"pages/marmalade.md": "# Overview\n\nTriple the fee."})
    assert len(project.recall_ids("marmalade")) == 1
    assert project.recall_ids("pages imported memory folder") == []


def test_recall_searches_vault_subdirectories(project):
    project.write_note("Borealis/index.md", "Invoices are due in 30 days.")
    assert project.recall_ids("Borealis") == ["30-memory/Borealis/index.md"]


@pytest.mark.parametrize("path", ["logseq/bak/pages/Kiln/1.md", "archive/Kiln.md", "Drafts/Kiln.md", "kiln.mdc"])
def test_guard_reads_excluded_files_and_rules(project, tmp_path, path):
    root = write_tree(tmp_path / "source", {"logseq/config.edn": LOGSEQ_CONFIG, path: SENTENCE})
    write_filters(root, "Drafts/")
    project.stage_files({"leak.txt": f"So: {SENTENCE}"})
    assert project.list_findings("--staged") == []
    project.run("folder", "add", root)
    assert project.list_findings("--staged") == [("vault-text", "leak.txt")]


@pytest.mark.parametrize(("ignore_rule", "is_private"), [("*.mdc", True), ("*.log", False)])
def test_ignored_cursor_rules_are_private(project, ignore_rule, is_private):
    project.write(".git/info/exclude", ignore_rule)
    project.write(".cursor/rules/kiln.mdc", SENTENCE)
    assert project.run_json("folder", "add", ".cursor/rules")["private"] is is_private


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("drafts/", ["Drafts2.md", "a/Drafts/c.md"]),
        ("Drafts", ["a/Drafts/c.md"]),
        (r"/drafts\//", ["Drafts2.md"]),
        (r"/(?<digit>\d)\.md$/", ["Drafts/b.md", "a/Drafts/c.md"]),
        *((entry, ["Drafts/b.md", "Drafts2.md", "a/Drafts/c.md"]) for entry in ("/(/", " ", None)),
    ],
)
def test_obsidian_filter_syntax(tmp_path, entry, expected):
    root = write_tree(tmp_path / "source", dict.fromkeys(["Drafts/b.md", "Drafts2.md", "a/Drafts/c.md"], "Text"))
    write_filters(root, entry)
    assert list_paths(root) == expected


def test_enclosing_vault_filters_apply_unless_they_cover_the_root(tmp_path):
    root = write_tree(tmp_path / "source", dict.fromkeys(["Work/a.md", "Work/Old/b.md", "Work/c.tmp.md"], "Text"))
    write_filters(root, "Work/Old/", r"/\.tmp\./", "/old/")
    assert list_paths(root / "Work") == ["a.md"]
    assert list_paths(root / "Work/Old") == ["b.md"]


def test_changed_filter_applies_to_the_next_search_and_brief(project, tmp_path):
    root = write_tree(tmp_path / "source", {"Drafts/Marmalade.md": "Triple the fee."})
    write_filters(root)
    project.run("folder", "add", root)
    assert "Marmalade" in project.get_brief()
    write_filters(root, "Drafts/")
    assert "Marmalade" not in project.get_brief()
    assert project.recall_ids("marmalade") == []


def test_folder_add_counts_and_names_unserved_files(project, tmp_path):
    contents = {"a.md": "Text", "b.org": "Text", "c.md": "", "d.md": "---\nstatus: deprecated\n---\nText"}
    root = write_tree(tmp_path / "source", contents)
    write_filters(root, "/(/")
    result = project.run("folder", "add", root)
    assert "Not served: 4 skipped." in result.out
    for expected in (
        "b.org is not Markdown",
        "c.md reads as empty",
        "d.md has the status retired",
        ".obsidian is hidden",
    ):
        assert expected in result.out
    assert "1 regular expression" in result.err


def test_import_reports_an_invalid_filter(project, tmp_path):
    root = write_tree(tmp_path / "source", {"a.md": "Text"})
    write_filters(root, "/(/")
    assert "regular expression that cannot be compiled" in project.run("import", "markdown", root).out


def test_reimport_retires_a_note_from_a_backup(project, tmp_path):
    root = write_tree(tmp_path / "source", {"logseq/config.edn": "{}", "logseq/bak/Deploy.md": "Mondays."})
    assert project.run_json("import", "markdown", root / "logseq/bak", "--yes")["added"] == 1
    assert project.run_json("import", "markdown", root, "--yes")["retired"] == 1


def test_logseq_title_does_not_change_the_import_key(project, tmp_path):
    root = write_tree(tmp_path / "source", {"pages/Studio___Kiln.md": "- Cone six."})
    assert project.run_json("import", "markdown", root)["added"] == 1
    write_file(root / "logseq/config.edn", "{}")
    assert project.run_json("import", "markdown", root)["added"] == 0


@pytest.mark.parametrize(
    "header",
    [
        "# Queue\n\t\n\nDate: 2019-05-14",
        "Queue\n=====\n\nDate: 2019-05-14",
        "# Queue\n\n* Status: accepted\n \n* **Date:** 14 May 2019",
        "# Queue\n\n| Field | Value |\n|---|---|\n| Date | 2019-05-14 |",
        "# Queue\n\n## Date\n\n2019-05-14",
    ],
)
def test_date_line_formats(header):
    assert clock.format_date(dates.find_under_title(f"{header}\n\n## Context\n")) == "2019-05-14"


@pytest.mark.parametrize("value", ["1601011200000", "1601011200"])
def test_unix_timestamp_is_not_parsed_as_compact_iso_date(value):
    assert dates.parse_timestamp(value) == 1601011200
