"""Paths and project ids on a file system that ignores letter case and normalization form, as APFS does."""

import os
import unicodedata

import pytest

from vaultline.core import files, repository
from vaultline.lifecycle.sync import discovery

NFC = "Café 드라이브"
NFD = unicodedata.normalize("NFD", NFC)


@pytest.fixture
def apfs(monkeypatch):
    """Make `samefile` resolve each name to the directory entry that is equivalent to it."""

    def get_key(name):
        return unicodedata.normalize("NFD", name).lower()

    def resolve_entry(path):
        directory, name = os.path.split(path)
        if not name:
            return path
        directory = resolve_entry(directory)
        entries = (entry for entry in sorted(os.listdir(directory)) if get_key(entry) == get_key(name))
        return os.path.join(directory, next(entries, name))

    samefile = os.path.samefile
    monkeypatch.setattr(os.path, "samefile", lambda path, other: samefile(resolve_entry(path), resolve_entry(other)))


@pytest.mark.parametrize("spelling", [NFC, NFC.upper(), NFD.lower()])
def test_equivalent_spellings_are_one_path(tmp_path, apfs, spelling):
    directory, alias = tmp_path / NFD, tmp_path / spelling
    directory.mkdir()
    assert files.is_same_path(str(alias), str(directory))
    assert files.is_same_path(str(alias / "missing"), str(directory / "missing"))
    assert files.is_within(str(alias / "a/new.md"), str(directory))
    assert files.get_relative_path(str(alias / "a/new.md"), str(directory)) == "a/new.md"
    assert files.resolve_unique_paths([str(directory), str(alias)]) == [str(directory)]
    assert discovery.resolve_project_id(str(tmp_path), spelling) == NFC
    assert not files.is_within(str(tmp_path / "Cafe 드라이브/new.md"), str(directory))


@pytest.mark.parametrize("spelling", [NFC, NFD.upper()])
def test_distinct_directories_stay_distinct(tmp_path, spelling):
    directory, other = tmp_path / NFD, tmp_path / spelling
    directory.mkdir()
    if other.exists():
        pytest.skip("this file system does not distinguish the spellings")
    other.mkdir()
    assert not files.is_same_path(str(other), str(directory))
    assert not files.is_within(str(other / "new.md"), str(directory))
    assert files.get_relative_path(str(other / "new.md"), str(directory)) == f"../{spelling}/new.md"
    assert discovery.resolve_project_id(str(tmp_path), spelling) == spelling


def test_checkout_is_found_by_another_spelling(tmp_path, apfs):
    for name in ("Code", "code", "other"):
        files.write_atomic(str(tmp_path / name / ".git/HEAD"), b"ref: refs/heads/main\n")
    repo = repository.open_repo(str(tmp_path / "Code"))
    assert repo.find_worktree(str(tmp_path / "code/notes.md"))
    assert not repo.find_worktree(str(tmp_path / "other/notes.md"))


def test_decomposed_project_id_is_composed(repo):
    assert repo.run_setup("--project-id", unicodedata.normalize("NFD", "café")).vault.name == "café"
