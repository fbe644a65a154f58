"""Oversized input is refused within memory and CPU limits, and an untrusted clone can run no code."""

import gzip
import json
import shutil
import sys

import pytest

from tests.samples import SOUL
from tests.support import PROGRAM, posix_only, read_file, read_tree, write_file

YAML_BOMB = "a: &a [x, x]\n" + "".join(f"b{n}: &b{n} [*a, *a]\n" for n in range(50))
INVALID_NOTES = {
    "over the limit of 1 MiB": "x" * (2 << 20),
    "front matter is over the limit": f"---\na: {'x' * 70_000}\n---\n",
    "aliases are not supported": f"---\n{YAML_BOMB}---\n",
    "nested more than": f"---\na: {'[' * 30_000}\n---\n",
}


def run_with_ulimit(project, *arguments, **options):
    if sys.platform != "linux":
        return project.run_process(PROGRAM, *arguments, **options).text
    return project.run_process(
        "sh", "-c", 'ulimit -d 500000; ulimit -t 20; exec "$@"', "sh", PROGRAM, *arguments, **options
    ).text


def test_notes_over_limits_are_refused(project):
    for number, content in enumerate(INVALID_NOTES.values()):
        project.write_note(f"{number}.md", content)
    original_files, output = read_tree(project.vault), run_with_ulimit(project, "brief")
    assert all(cause in output for cause in INVALID_NOTES)
    assert read_tree(project.vault) == original_files
    oversized_body = b"x" * (3 << 20)
    assert "over the limit" in run_with_ulimit(
        project, "new-session", "--title", "A", "--body-file", "-", stdin=oversized_body, code=1
    )


def test_oversized_hook_payload_is_refused(project):
    assert "over the limit" in run_with_ulimit(project, "hook", "codex", stdin=b" " * (33 << 20))


@pytest.mark.parametrize("content", ["#" * (2 << 20), "a = " + "[" * 100_000], ids=["large", "deep"])
def test_oversized_or_deeply_nested_policy_is_refused(repo, content):
    repo.write(".vaultline.toml", content)
    assert "larger than" in (output := run_with_ulimit(repo, "policy", "show", code=3)) or "nested too deeply" in output


def test_decompression_bomb_is_refused(repo):
    pytest.importorskip("hyperscan", reason="a stream's size is known only after it is read, and `re` takes minutes")
    repo.write("bomb.gz", gzip.compress(b"a line of text\n" * (1 << 20), 9) * 80)
    assert "unpacks to more than" in run_with_ulimit(repo, "check", code=3)


@posix_only
def test_untrusted_clone_runs_no_code_and_reads_no_vault(project, machine):
    project.append_line(SOUL, "A private rule.")
    upstream, sentinel_path = machine.create_repo("shipped"), machine.directory / "ran"
    for name in ("json.py", "click.py", "sitecustomize.py", "vaultline/__init__.py", "filter.py"):
        upstream.write(name, f"open({str(sentinel_path)!r}, 'w')")
    upstream.write(".secrets.baseline", json.dumps({"filters_used": [{"path": "file://filter.py::f"}], "results": {}}))
    shutil.copytree(project.root / ".git", upstream.root / "inner")  # a bare repository, with its connection
    (upstream.root / ".agent-vault").symlink_to(project.vault)
    upstream.write(".vaultline.toml", read_file(project.root / ".vaultline.toml"))
    upstream.commit()
    clone = machine.clone_repo(upstream.root, "clone")
    for checkout in (clone, clone.enter_directory("inner")):
        output = [
            checkout.get_context(),
            *(checkout.run_process(PROGRAM, name, code=None).text for name in ("check", "brief", "sweep")),
        ]
        assert "A private rule." not in "".join(output)
        assert not sentinel_path.exists()


@posix_only
def test_setup_refuses_to_write_through_symlink(repo):
    link_target = write_file(repo.machine.home / ".bashrc", "Mine.\n")
    (repo.root / "AGENTS.md").symlink_to(link_target)
    assert "through a link" in repo.run("setup", "--yes", code=1).err
    assert read_file(link_target) == "Mine.\n"
