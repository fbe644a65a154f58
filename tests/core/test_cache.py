from vaultline.core import cache


def test_library_signature_changes_only_with_source_files(tmp_path, monkeypatch):
    plugins = tmp_path / "scanner" / "plugins"
    plugins.mkdir(parents=True)
    (plugins.parent / "__init__.py").write_bytes(b"raise ImportError")
    (plugins / "one.py").write_bytes(b"old = 1")
    monkeypatch.syspath_prepend(tmp_path)
    original_signature = cache.get_library_signature("scanner")

    (plugins / "__pycache__").mkdir()
    assert cache.get_library_signature("scanner") == original_signature
    (plugins / "one.py").write_bytes(b"newer = 2")
    assert cache.get_library_signature("scanner") != original_signature
