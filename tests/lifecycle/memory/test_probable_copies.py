"""A sync client's numbered copy of a manually written note, which has no id to identify it."""

import pytest

ORIGINAL = "# Deploys\n\nA rollback needs a second approver.\nDeploys go out on Tuesdays.\n"
COPY = ORIGINAL.replace("Tuesdays", "Thursdays")


def list_conflicts(project):
    return [item["id"] for item in project.run_json("review")["items"] if item["kind"] == "conflict"]


def test_review_offers_only_similar_notes_with_a_copy_suffix(project):
    project.write_note("deploys.md", ORIGINAL)
    expected = ["deploys (1).md", "deploys 2.md", "deploys - Copy.md"]
    for name in (*expected, "deploys (2026).md", "deploys-Staging.md", "other/deploys (1).md"):
        project.write_note(name, COPY)
    project.write_note("deploys (2).md", "# Deploys\n\nThe mobile app ships through the store each quarter.\n")
    assert sorted(list_conflicts(project)) == sorted(f"30-memory/{name}" for name in expected)


@pytest.mark.parametrize(("side", "expected"), [("original", [ORIGINAL]), ("copy", [COPY]), ("both", [COPY, ORIGINAL])])
def test_resolve_keeps_the_chosen_side(project, side, expected):
    project.write_note("deploys.md", ORIGINAL)
    project.write_note("deploys (1).md", COPY)
    project.run("resolve", "30-memory/deploys (1).md", "--keep", side)
    assert sorted(file.read_text("utf-8") for file in (project.vault / "30-memory").glob("deploys*")) == expected
    assert list_conflicts(project) == []


@pytest.mark.parametrize("side", ["original", "copy"])
def test_forget_deletes_the_archived_side(project, side):
    project.write_note("deploys.md", ORIGINAL)
    project.write_note("deploys (1).md", COPY)
    project.run("resolve", "30-memory/deploys (1).md", "--keep", side)
    assert len(list(project.vault.rglob("*deploys*"))) == 2
    project.run("forget", "30-memory/deploys.md", "--yes")
    assert list(project.vault.rglob("*deploys*")) == []


def test_folder_add_warns_of_a_probable_copy(project):
    project.write("docs/deploys.md", ORIGINAL)
    assert "conflict copy" not in project.run("folder", "add", "docs").err
    project.write("docs/deploys (1).md", COPY)
    assert "deploys (1).md may be a conflict copy" in project.run("folder", "add", "docs").err
