import os
import shutil
import sys

import pytest

from tests.hooks.git_hook_helpers import has_config_hooks, is_secret_commit_blocked, write_hook
from tests.samples import SENTENCE, SOUL, make_prose, make_token
from tests.support import needs_sh, posix_only, read_file, read_tree
from vaultline.core import paths

pytestmark = needs_sh
EXISTING_HOOKS = {
    "shell": "#!/bin/sh\necho ran >> ../log\nexit 0\n",
    "python": f"#!{sys.executable}\nopen('../log', 'a').write('ran\\n')\n",
}


@posix_only
@pytest.mark.parametrize("kind", EXISTING_HOOKS)
def test_existing_hook_is_chained_once_and_restored_exactly(repo, kind):
    write_hook(repo, ".git/hooks/pre-commit", EXISTING_HOOKS[kind])
    original_hooks = read_tree(repo.root / ".git/hooks")
    repo.run_setup().run_setup().git("add", "-A")
    repo.git("commit", "-m", "Add Vaultline")
    assert read_file(repo.root.parent / "log") == "ran\n"
    assert is_secret_commit_blocked(repo)
    repo.run("uninstall", "--yes")
    assert read_tree(repo.root / ".git/hooks") == original_hooks


def test_existing_pre_push_hook_receives_refs_and_can_block(repo):
    write_hook(repo, ".git/hooks/pre-push", "#!/bin/sh\ncat > ../refs\nexit 1\n")
    head = repo.run_setup().commit()
    repo.add_remote()
    repo.git("push", "origin", "main", code=1)
    assert read_file(repo.root.parent / "refs") == f"refs/heads/main {head} refs/heads/main {'0' * 40}\n"


@pytest.mark.parametrize("directory", [".githooks", ".husky/_"])
def test_tracked_hooks_omit_program_path_and_pass_without_setup(repo, machine_factory, directory):
    if directory == ".husky/_":  # as husky's stubs do
        for name in ("pre-commit", "commit-msg", "pre-push"):
            write_hook(repo, f".husky/_/{name}", f'#!/bin/sh\n[ ! -f .husky/{name} ] || sh -e .husky/{name} "$@"\n')
        repo.write(".husky/pre-commit", "echo linted\n")
    repo.git("config", "core.hooksPath", directory)
    repo.run_setup().commit()
    assert is_secret_commit_blocked(repo)
    assert is_secret_commit_blocked(repo.add_worktree("other"))
    assert repo.run_doctor()["git hooks"]["status"] == "ok"
    assert not any(paths.find_executable().encode() in content for content in read_tree(repo.root).values())
    teammate = machine_factory("desktop").clone_repo(repo.root, "shop", "-c", f"core.hooksPath={directory}")
    teammate.git("commit", "--allow-empty", "-m", "Work")


def test_setup_preserves_pre_commit_framework_hook(repo):
    repo.commit({".pre-commit-config.yaml": "repos: []\n"})
    repo.run_process(sys.executable, "-m", "pre_commit", "install")
    framework_hook = read_file(repo.root / ".git/hooks/pre-commit")
    repo.run_setup().commit()
    assert is_secret_commit_blocked(repo)
    assert read_file(repo.root / ".git/hooks/pre-commit") == framework_hook


def test_doctor_reports_guard_disabled_by_hooks_path(project):
    project.git("config", "core.hooksPath", "elsewhere")
    assert project.run_doctor()["git hooks"]["status"] == ("ok" if has_config_hooks(project) else "fail")
    assert is_secret_commit_blocked(project.run_setup())


def test_hook_fails_when_program_is_missing(repo, monkeypatch):
    monkeypatch.setattr(paths, "find_executable", lambda: str(repo.machine.directory / "it's $gone"))
    assert "program is gone" in repo.run_setup().git("commit", "--allow-empty", "-m", "Work", code=1)


@posix_only
def test_chained_hook_keeps_its_basename(repo):
    write_hook(repo, "dispatch", '#!/bin/sh\nbasename "$0" >> ../log\n')
    (link := repo.root / ".git/hooks/pre-commit").symlink_to("../../dispatch")
    repo.run_setup().git("commit", "--allow-empty", "-m", "Work")
    assert read_file(repo.root.parent / "log") == "pre-commit\n"
    repo.run("uninstall", "--yes")
    assert link.resolve() == repo.root / "dispatch"


@posix_only
@pytest.mark.parametrize("is_link", [True, False])
def test_chained_dispatcher_finds_sibling_hooks(repo, is_link):
    script = f"""#!{sys.executable}
import glob, os, subprocess, sys
assert os.path.basename(os.path.realpath(__file__)) == "{"multi" if is_link else "pre-commit"}"
sys.exit(any(subprocess.call(path) for path in glob.glob(sys.argv[0] + ".d/*")))
"""
    write_hook(repo, ".git/hooks/multi" if is_link else ".git/hooks/pre-commit", script)
    if is_link:
        (repo.root / ".git/hooks/pre-commit").symlink_to("multi")
    repo.run_setup().git("commit", "--allow-empty", "-m", "Work")
    write_hook(repo, ".git/hooks/pre-commit.d/lint", "#!/bin/sh\necho untidy; exit 1\n")
    assert "untidy" in repo.git("commit", "--allow-empty", "-m", "Work", code=1)
    repo.run("uninstall", "--yes")
    assert read_file(repo.root / ".git/hooks/pre-commit") == script
    assert not list(repo.root.glob(".git/**/*before-vaultline"))


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
@pytest.mark.parametrize("has_custom_storage", [False, True])
def test_push_uploads_lfs_objects(project, has_custom_storage):
    if has_custom_storage:
        project.git("config", "lfs.storage", project.machine.directory / "lfs-storage")
    project.machine.env["PATH"] += os.pathsep + os.path.dirname(shutil.which("git-lfs"))
    project.git("lfs", "install", "--skip-repo")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large"})
    remote = project.add_remote()
    project.git("push", "origin", "main")
    assert list(read_tree(remote / "lfs/objects").values()) == [b"large"]


def test_setup_updates_outdated_lfs_call_and_uninstall_keeps_it(project):
    path = project.root / ".git/hooks/pre-push"
    expected = read_file(path)
    outdated_call = 'if [ -d "$(git rev-parse --git-common-dir)/lfs" ]; then git lfs pre-push "$@"; fi'
    path.write_bytes(expected.replace(expected.splitlines()[-1], outdated_call).encode())
    project.run_setup()
    assert read_file(path) == expected
    project.git("config", "lfs.storage", "elsewhere")
    project.run("uninstall", "--yes")
    assert "git lfs pre-push" in read_file(path)


@pytest.mark.parametrize("option", [(), ("--push",)])
def test_push_rescans_history_after_remote_url_change(repo, option):
    repo.commit({"old.txt": make_token()})
    original_remote = repo.add_remote()
    repo.git("push", "origin", "main")
    repo.run_setup().commit()
    repo.git("push", original_remote, "main:by-address")
    repo.git("remote", "set-url", *option, "origin", repo.add_remote("other"))
    for _ in range(2):
        assert "old.txt" in repo.git("push", "origin", "main:release", code=1)


def test_push_applies_newer_waiver_to_old_tag(project):
    project.commit({"fixture.txt": make_token()})
    project.git("tag", "v1")
    project.run("allow", "--existing", "--reason", "A fixture")
    project.commit()
    project.add_remote()
    assert "new tag" in project.git("push", "origin", "--tags")


def test_commit_blocks_vault_text_while_vault_is_unavailable(project):
    project.propose_note("Deal", SENTENCE)
    project.append_line(SOUL, make_prose(20))
    project.get_context()
    project.vault.rename(project.vault.with_name("away"))
    assert "out of reach" in project.git("commit", "--allow-empty", "-m", "Work")
    project.stage_files({"a.txt": SENTENCE, "b.txt": make_prose(20)})
    assert project.git("commit", "-m", "Leak", code=1).count("  vault-text  ") == 2


def test_commit_succeeds_on_branch_predating_setup(project):
    project.git("switch", "-c", "old", "HEAD~1")
    project.write("a.txt", "")
    project.git("add", "-A")
    assert "1 file changed" in project.git("commit", "-m", "Work")
