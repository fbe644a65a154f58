"""Claude Code's built-in memory, tested with the real program."""

import re
import shutil

import pytest

from tests.hosts.drivers import run_claude
from tests.support import write_file

pytestmark = pytest.mark.hosts


def test_setup_imports_native_memory_and_disables_it_after_review(machine):
    (machine.bin / "claude").symlink_to(shutil.which("claude"))
    repo = machine.create_repo("가게🙂" + "long" * 40)  # a name that Claude Code shortens
    memory_directory = re.search(r"/[\w/.-]+/\.claude/projects/[\w-]+/memory", run_claude(repo)[0]).group()
    write_file(f"{memory_directory}/MEMORY.md", "We deploy on Tuesdays.")
    repo.run_setup("--host", "claude", "--project-id", "shop").commit({"src/a.txt": ""})
    assert repo.setup_result["native_memory"][0]["added"] == 1
    assert "deploy on Tuesdays" in run_claude(repo)[0]
    repo.run("reject", repo.run_json("review")["items"][0]["id"])
    for checkout in (repo.enter_directory("src"), repo.add_worktree("side")):
        (request,) = run_claude(checkout)
        assert memory_directory not in request, checkout.root.name
        assert "deploy on Tuesdays" not in request, checkout.root.name
    repo.run("uninstall", "--yes")
    assert "deploy on Tuesdays" in run_claude(repo)[0]


def test_setup_in_worktree_disables_native_memory(repo):
    (repo.machine.bin / "claude").symlink_to(shutil.which("claude"))
    worktree = repo.add_worktree("side").run_setup("--host", "claude")
    assert not re.search(r"\.claude/projects/[\w-]+/memory", run_claude(worktree)[0])


@pytest.mark.parametrize("file", ["home/.claude/settings.json", ".claude/settings.local.json", ".claude/settings.json"])
def test_import_uses_configured_auto_memory_directory(repo, file):
    home = repo.machine.home
    (repo.machine.bin / "claude").symlink_to(shutil.which("claude"))
    repo.run_setup("--host", "codex")
    settings_path = home / file.removeprefix("home/") if file.startswith("home/") else repo.root / file
    write_file(settings_path, '{"autoMemoryDirectory": "~/moved"}')
    write_file(home / "moved/MEMORY.md", "We deploy on Tuesdays.")
    assert "deploy on Tuesdays" in run_claude(repo)[0]
    assert repo.run_json("import", "claude-memory")["added"] == 1
