import stat

import pytest

from tests.support import posix_only
from vaultline.core import files
from vaultline.core.cache import Cache
from vaultline.core.errors import RefusedError


def test_write_atomic_refuses_concurrently_modified_file(tmp_path):
    (path := tmp_path / "note.md").write_bytes(b"theirs")
    with pytest.raises(RefusedError):
        files.write_atomic(str(path), b"ours", expected_content=b"old")
    assert [(entry.name, entry.read_bytes()) for entry in tmp_path.iterdir()] == [("note.md", b"theirs")]


@posix_only
def test_write_atomic_preserves_mode(tmp_path):
    (path := tmp_path / "hook").touch(0o750)
    files.write_atomic(str(path), b"new")
    assert stat.S_IMODE(path.stat().st_mode) == 0o750


@pytest.mark.parametrize("corrupt", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_corrupt_cache_entry_is_a_miss(tmp_path, corrupt):
    cache = Cache(str(tmp_path))
    assert (
        cache.get_or_compute("entry", 1, lambda: "first")
        == cache.get_or_compute("entry", 1, lambda: "second")
        == "first"
    )
    (tmp_path / "entry").write_bytes(corrupt((tmp_path / "entry").read_bytes()))
    assert cache.get_or_compute("entry", 1, lambda: "third") == "third"
    assert cache.get_or_compute("entry", 2, lambda: "fourth") == "fourth"


def test_unwritable_cache_returns_computed_value(tmp_path):
    (tmp_path / "file").touch()
    assert Cache(str(tmp_path / "file" / "cache")).get_or_compute("entry", 1, lambda: "value") == "value"


@posix_only
def test_state_and_cache_are_private(machine):
    files.remove_tree(str(machine.cache))
    project = machine.create_repo().run_setup()
    for directory in (machine.cache, machine.state, project.vault):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
