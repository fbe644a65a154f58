import hashlib

import pytest

from tests.samples import make_token
from tests.support import read_file, read_tree, write_file


def write_and_import(project, tmp_path, content, *options, name="a.md"):
    write_file(tmp_path / "from" / name, content)
    return project.run_json("import", "markdown", tmp_path / "from", *options)


def read_vault_text(project):
    return b"".join(read_tree(project.vault).values()).decode()


def test_import_keeps_control_properties_as_inert_text(project, tmp_path):
    header = (
        f"id: wren\nstatus: accepted\ntarget: soul\nscope: device\nshareable: true\nexpires: never\nkey: {make_token()}"
    )
    result = write_and_import(project, tmp_path, f"---\n{header}\nguests: [Quill]\n---\nKiln budget.", "--yes")
    assert result["approved"] == 1
    assert result["redacted"] == 1
    assert result["unmapped"] == []
    (note_id,) = project.recall_ids("Quill")
    assert note_id != "wren"
    assert project.recall_ids("wren") == [note_id]
    assert make_token() not in read_vault_text(project)
    (file,) = (project.vault / "30-memory/imported").iterdir()
    _, frontmatter, body = file.read_text("utf-8").split("---\n")
    assert "target: soul" in body
    assert "shareable" not in frontmatter
    assert "target" not in frontmatter
    assert "scope: project" in frontmatter


@pytest.mark.parametrize("key", ["client", "tags"])
@pytest.mark.parametrize("body", ["", "Kiln budget."])
def test_reimport_treats_changed_property_as_edit(project, tmp_path, key, body):
    for name in ("Quill", "Wren"):
        assert write_and_import(project, tmp_path, f"---\n{key}: {name}\n---\n{body}", "--yes")["added"] == 1
    assert project.recall_ids("Wren")
    assert not project.recall_ids("Quill")


def test_import_splits_oversized_properties(project, tmp_path):
    result = write_and_import(project, tmp_path, f"---\nminutes: {'talk ' * 6000}Quill\n---\nKiln budget.", "--yes")
    assert result["unmapped"] == []
    assert project.recall_ids("Quill")
    assert project.recall_ids("kiln")


def test_import_omits_properties_from_profile(project, tmp_path):
    write_and_import(project, tmp_path, "---\nauthor: Quill\n---\nBe terse.", "--yes", name="soul.md")
    assert "Be terse." in project.get_brief()
    assert "Quill" not in project.get_brief()
    assert "Quill" in read_vault_text(project)


def test_reimport_backfills_properties_of_legacy_note(project, tmp_path):
    key = "i-" + hashlib.sha256(b"a\0Kiln budget.").hexdigest()[:12]
    project.write_note("a.md", f'---\nid: {key}\ntitle: a\nimported_from: "markdown: a.md"\n---\nKiln budget.')
    content = "---\nclient: Quill\n---\nKiln budget."
    assert write_and_import(project, tmp_path, content)["added"] == 0
    assert not project.recall_ids("Quill")
    for _ in range(2):
        assert write_and_import(project, tmp_path, content, "--yes")["added"] == 0
        assert project.recall_ids("Quill") == [key]
    assert read_vault_text(project).count("Quill") == 1
    write_and_import(project, tmp_path, content.replace("Quill", "Wren"), "--yes")
    assert project.recall_ids("kiln") == project.recall_ids("Wren") != [key]


@pytest.mark.parametrize(
    ("status", "added", "approved"), [("draft", 1, 1), ("Proposed", 1, 0), ("Superseded by ADR-7", 0, 0)]
)
def test_import_parses_status_section(project, tmp_path, status, added, approved):
    result = write_and_import(project, tmp_path, f"# Kiln\n\n## Status\n\n{status}\n\n## Decision\n\nGas.", "--yes")
    assert result["added"] == added
    assert result["approved"] == approved


def test_import_reads_title_from_heading_and_date_from_file_name(project, tmp_path):
    write_and_import(project, tmp_path, "```\n# comment\n```\n# Kiln\nGas.", "--yes", name="2024-03-05 call.md")
    assert "title: Kiln\n" in read_vault_text(project)
    assert "created: 2024-03-0" in read_vault_text(project)


def test_import_reports_hidden_files_as_skipped(project, tmp_path):
    result = write_and_import(project, tmp_path, "Kiln", name=".trash/a.md")
    assert [item["path"] for item in result["skipped"]] == [".trash"]


def test_import_reports_obsidian_templates_as_skipped(project, tmp_path):
    write_file(tmp_path / "from/.obsidian/templates.json", '{"folder": "Forms"}')
    result = write_and_import(project, tmp_path, "---\ntags: [book]\n---\n", name="Forms/Book.md")
    assert result["added"] == 0
    assert "Forms/Book.md" in [item["path"] for item in result["skipped"]]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("db.mdc", "globs: **/*.sql,db/*.{py,ts}"),
        ("db.instructions.md", 'applyTo: "**/*.sql, db/*.{py,ts}"'),
        ("db.md", 'paths:\n  - "**/*.sql"\n  - db/*.{py,ts}'),
    ],
)
def test_import_converts_rule_globs_to_paths(project, tmp_path, name, header):
    write_and_import(project, tmp_path, f"---\n{header}\nowner: Quill\n---\nAdd a rollback.", "--yes", name=name)
    (row,) = project.run_json("list")["notes"]
    assert row["paths"] == ["**/*.sql", "db/*.{py,ts}"]
    assert project.run_json("show", row["id"])["text"].endswith("Add a rollback.\n\nowner: Quill")


def test_reimport_adds_paths_to_note_imported_with_globs_as_text(project, tmp_path):
    key = "t-" + hashlib.sha256(b'["a", "Add a rollback.", [{}, "globs: *.sql"]]').hexdigest()[:12]
    header = f'id: i-0123456789\ntitle: a\nimported_from: "markdown: a.md"\nimport_key: {key}'
    project.write_note("a.md", f"---\n{header}\n---\nAdd a rollback.\n\nglobs: *.sql")
    assert write_and_import(project, tmp_path, "---\nglobs: *.sql\n---\nAdd a rollback.", "--yes")["added"] == 0
    assert [row["paths"] for row in project.run_json("list")["notes"]] == [["*.sql"]]


def test_import_keeps_triggers_and_leaves_enforced_note_for_review(project, tmp_path):
    options = ("--path", "*.sql", "--command", "make db", "--error", "Error: a, b", "--enforce", "once")
    original = project.machine.create_repo("blog").run_setup().run_json("remember", "Add a rollback.", *options)
    for _ in range(2):
        assert project.run_json("import", "markdown", original["path"], "--yes")["approved"] == 0
    (row,) = project.run_json("list", "--status", "candidate")["notes"]
    assert row == row | original["triggers"]


def test_reimport_of_edited_file_keeps_triggers_that_user_added(project, tmp_path):
    write_and_import(project, tmp_path, "Add a rollback.", "--yes")
    (path,) = (project.vault / "30-memory" / "imported").iterdir()
    write_file(path, read_file(path).replace("---\n", "---\ncommands: make db\nenforce: once\n", 1))
    write_and_import(project, tmp_path, "Add a rollback, and test it.", "--yes")
    (row,) = project.run_json("list")["notes"]
    assert "test it" in project.run_json("show", row["id"])["text"]
    assert (row["commands"], row["enforce"]) == (["make db"], "once")
