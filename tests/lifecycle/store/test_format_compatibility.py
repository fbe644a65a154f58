"""A vault written by a released version is fully readable by every later version.

Each fixture is such a vault, with "@marker@" for each marker prefix, since a real marker cannot be committed. Fixtures
after `format-1` have the records and properties that the format gained later. Never edit a fixture: add another.
"""

from datetime import datetime

import pytest

from tests.support import ROOT, read_file, read_tree, write_file
from vaultline.core import clock

MANIFEST = "00-system/MANIFEST.md"


@pytest.fixture
def fixture_vault(repo, monkeypatch, request):
    name = getattr(request, "param", "format-1")
    vault = repo.machine.home / "Vaultline/shop"
    for path, content in read_tree(ROOT / "tests/fixtures" / name).items():
        write_file(vault / path, content.replace(b"@marker@", b"vaultline-private-"))
    monkeypatch.setattr(clock, "now", datetime.fromisoformat("2027-01-04T14:00:00+00:00").timestamp)
    return vault


def test_format_1_vault_is_served_and_unmodified(repo, fixture_vault):
    before = read_tree(fixture_vault)
    repo.run_setup("--project-id", "shop", "--device-id", "laptop")
    brief = repo.run_json("brief")
    expected_texts = ("Answer briefly.", "A pottery shop.", "Lead with the result.", "no GPU", "Validation", "Use pnpm")
    assert all(expected in brief["text"] for expected in expected_texts)
    assert brief["withheld"] == []
    assert [note["excerpt"] for note in repo.run_json("recall", "packages")["notes"]] == ["Use pnpm for packages."]
    assert repo.recall_ids("가마") == ["30-memory/kiln.md"]
    assert repo.recall_ids("glaze", "--history")
    assert [item["title"] for item in repo.run_json("review")["items"] if item["kind"] == "candidate"] == ["Waiting"]
    assert repo.run_json("task", "list")["tasks"][0]["claimed_by"]
    assert all(repo.run_json("show", path)["text"] for path in before if path.endswith(".md") and path[0] != "6")
    repo.stage_files({"thanks.txt": "Claybank", "a.txt": "Glazeworks", "b.txt": "The signed contract.\n"})
    assert repo.list_findings() == [("private-term", "a.txt"), ("vault-text", "b.txt")]
    assert read_tree(fixture_vault) == before


@pytest.mark.parametrize("fixture_vault", ["format-1-grown"], indirect=True)
def test_format_1_vault_with_later_properties_is_served(repo, fixture_vault):
    before = read_tree(fixture_vault)
    repo.run_setup("--project-id", "shop", "--device-id", "laptop")
    assert sorted(note["title"] for note in repo.run_json("list")["notes"]) == ["Celadon", "Firings", "Packages"]
    assert repo.recall_ids("dependency installer") == ["n-7f75dfbbcf"]
    assert repo.recall_ids("green coating") == repo.recall_ids("Claybank") == ["i-2ae14a3fd5"]
    assert repo.recall_ids("flowerpot") == []  # forgotten, then restored by a sync client
    assert repo.run_json("status")["projects"][0]["handoffs"] == 1  # the other is closed
    assert all(
        repo.run_json("show", path)["text"] for path in before if path.endswith(".md") and "spare-key" not in path
    )
    repo.stage_files({"log.txt": "Every kiln firing is logged in the blue book before the door is opened again.\n"})
    assert repo.list_findings() == []  # the passage was in the repository before the note
    assert read_tree(fixture_vault) == before


@pytest.mark.parametrize("fixture_vault", ["format-1-forgotten-files"], indirect=True)
def test_format_1_tombstones_withhold_restored_files(repo, fixture_vault):
    before = read_tree(fixture_vault)
    repo.run_setup("--project-id", "shop", "--device-id", "laptop")
    assert repo.recall_ids("glaze", "--history") == []
    assert "lease.txt was forgotten and is here again" in repo.run("doctor", code=None).text
    assert read_tree(fixture_vault) == before
    for tombstone in (fixture_vault / "20-state/forgotten").iterdir():
        tombstone.unlink()
    assert repo.recall_ids("glaze", "--history")
    for path, content in before.items():  # simulate a sync that delivers the tombstones after indexing
        if path.startswith("20-state/forgotten"):
            write_file(fixture_vault / path, content)
    assert repo.recall_ids("glaze", "--history") == []


def test_newer_format_is_refused_and_unmodified(repo, fixture_vault):
    repo.run_setup("--project-id", "shop")
    write_file(
        fixture_vault / MANIFEST, read_file(fixture_vault / MANIFEST).replace("format_version: 1", "format_version: 2")
    )
    before = read_tree(fixture_vault)
    for line in ("setup --yes", "brief", "recall packages", "new-session --title A", "review", "begin", "sync"):
        assert "upgrade Vaultline" in repo.run(*line.split(), code=3).err
    assert read_tree(fixture_vault) == before
