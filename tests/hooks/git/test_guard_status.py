"""Hook managers, worktrees and submodules. Each test must pass whether or not git supports config hooks."""

import os
import shutil

import pytest

from tests.hooks.git_hook_helpers import has_config_hooks, is_secret_commit_blocked, remove_guard_hooks, write_hook
from tests.samples import SENTENCE, make_token
from tests.support import GIT, posix_only, read_file, read_tree
from vaultline.core import paths

pytestmark = posix_only
HOOK_NAMES = ("pre-commit", "commit-msg", "pre-push")
LEFTHOOK = shutil.which("lefthook")
LEFTHOOK_JOBS = 'pre-commit:\n  commands:\n    lint:\n      run: "true"\n'
ALLOW_FILE_PROTOCOL = ("-c", "protocol.file.allow=always")


def get_banner(project):
    return project.run_hook("SessionStart", source="startup")["systemMessage"]


def count_commit_checks(project):
    """Commit, and return the number of index checks and of all checks, counted from their git commands in the trace."""
    trace_path = project.machine.directory / "trace"
    trace_path.unlink(missing_ok=True)
    project.git("commit", "--allow-empty", "-m", "Work", env={"GIT_TRACE": str(trace_path)})
    trace = read_file(trace_path)
    return trace.count("git diff-index --cached --ita"), trace.count("git cat-file --batch")


def install_husky(project):
    project.write(".husky/_/.gitignore", "*")
    project.write(".husky/_/h", 's="$(dirname "$(dirname "$0")")/${0##*/}"\n[ ! -f "$s" ] || sh -e "$s" "$@"\n')
    for name in (*HOOK_NAMES, "post-checkout"):
        write_hook(project, f".husky/_/{name}", '#!/usr/bin/env sh\n. "$(dirname "$0")/h"')
    project.git("config", "core.hooksPath", ".husky/_")


def add_submodule(project):
    submodule = project.machine.create_repo("library")
    remote = submodule.add_remote()
    submodule.git("push", "origin", "main")
    project.git(*ALLOW_FILE_PROTOCOL, "submodule", "add", remote, "lib")
    project.commit()
    return project.enter_directory("lib")


def test_commit_is_checked_once(project):
    assert count_commit_checks(project) == (1, 1)


def test_session_start_reinstalls_missing_hooks(project):
    get_banner(project)
    remove_guard_hooks(project)
    assert "guard" not in get_banner(project)
    assert is_secret_commit_blocked(project)
    assert count_commit_checks(project) == (1, 1)


def test_session_start_runs_no_git_when_hooks_are_unchanged(project):
    add_submodule(project)
    get_banner(project)
    project.machine.env["GIT_TRACE"] = str(trace_path := project.machine.directory / "trace")
    get_banner(project)
    assert not trace_path.exists()


def test_setup_does_not_duplicate_legacy_file_hooks(project):
    remove_guard_hooks(project)
    program = paths.find_executable()
    write_hook(project, ".git/hooks/pre-commit.before-vaultline", '#!/bin/sh\necho "ran as ${0##*/}"\n')
    for name in HOOK_NAMES:
        call = f'if [ -x {program} ]; then\n  {program} hook {name} "$@"\nfi || exit $?\n'
        chain = (
            f'earlier="$(dirname "$0")/{name}.before-vaultline"\nif [ -x "$earlier" ]; then exec "$earlier" "$@"; fi\n'
        )
        write_hook(project, f".git/hooks/{name}", f"#!/bin/sh\n# vaultline:begin\n{call}# vaultline:end\n{chain}")
    assert project.run_doctor()["git hooks"]["status"] == "ok"
    assert count_commit_checks(project.run_setup()) == (1, 1)
    assert "ran as pre-commit" in project.git("commit", "--allow-empty", "-m", "Work").splitlines()


def test_file_hook_runs_when_config_hook_is_disabled(project):
    project.git("config", "hook.vaultline-pre-commit.enabled", "false")
    assert is_secret_commit_blocked(project)


def test_repair_after_husky_install_keeps_work_tree_clean(project):
    project.commit({".husky/pre-commit": "echo linted\n"})
    install_husky(project)
    assert "guard" not in get_banner(project)
    assert is_secret_commit_blocked(project)
    assert project.git("status", "--porcelain") == ""
    project.run_setup().commit()
    assert count_commit_checks(project) == (1, 1)
    install_husky(project)
    assert is_secret_commit_blocked(project)


@pytest.mark.parametrize("options", [(), ("--local",)])
def test_new_worktree_is_guarded_before_husky_install(repo, options):
    install_husky(repo)
    repo.commit({".husky/pre-commit": "echo linted\n"})
    repo.run_setup(*options).commit()
    worktree = repo.add_worktree("other")
    assert is_secret_commit_blocked(worktree)
    assert count_commit_checks(worktree) == (1, 1)
    assert worktree.git("status", "--porcelain") == ""


def test_repair_skips_tracked_hook_and_warns_in_banner(project):
    write_hook(project, ".githooks/pre-commit", "#!/bin/sh\ntrue\n")
    project.commit()
    project.git("config", "core.hooksPath", ".githooks")
    if has_config_hooks(project):
        assert "guard" not in get_banner(project)
        assert is_secret_commit_blocked(project)
    else:
        assert all("the git guard is off for pre-commit (" in get_banner(project) for _ in range(2))
        assert "the guard is not running" in project.run_setup("--local").setup_result["warnings"][-1]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.skipif(not LEFTHOOK, reason="needs lefthook")
def test_guard_survives_lefthook_reinstall(repo):
    repo.machine.env["PATH"] += os.pathsep + os.path.dirname(LEFTHOOK)
    repo.commit({"lefthook.yml": f"rc: ./tools.sh\n{LEFTHOOK_JOBS}", "tools.sh": "echo tools are ready\n"})
    repo.run_process(LEFTHOOK, "install")
    repo.run_setup().commit()
    repo.commit({"lefthook.yml": f"rc: ./tools.sh\n{LEFTHOOK_JOBS}{LEFTHOOK_JOBS.replace('pre-commit', 'pre-push')}"})
    repo.run_process(LEFTHOOK, "install")
    assert is_secret_commit_blocked(repo)
    assert count_commit_checks(repo) == (1, 1)
    assert repo.git("status", "--porcelain") == ""
    assert "tools are ready" in repo.git("commit", "--allow-empty", "-m", "Work")
    worktree = repo.add_worktree("other")
    worktree.run_process(LEFTHOOK, "install", "--force")
    assert is_secret_commit_blocked(worktree)
    worktree.commit({"old.txt": make_token()})
    worktree.add_remote()
    assert "old.txt" in worktree.git("push", "origin", "other", code=1)
    repo.run("uninstall", "--yes")
    assert not any(b"vaultline" in content for content in read_tree(repo.root / ".git/hooks").values())
    assert not (repo.root / "lefthook-local.yml").exists()
    assert not (worktree.root / "lefthook-local.yml").exists()
    assert "tools are ready" in repo.git("commit", "--allow-empty", "-m", "Work")


def test_submodule_is_checked_against_superproject_vault(project):
    submodule = add_submodule(project)
    original_state = read_tree(project.root / ".git/modules/lib/hooks"), submodule.git("config", "--local", "--list")
    assert project.run_doctor()["submodules"]["status"] == "fail"
    get_banner(project)
    submodule.git("commit", "--allow-empty", "-m", "Fill the caches")
    assert count_commit_checks(submodule) == (1, 1)
    project.write_note("deal.md", SENTENCE)
    submodule.stage_files({"a.txt": SENTENCE})
    assert "vault-text" in submodule.git("commit", "-m", "Leak", code=1)
    (finding,) = submodule.run_json("check", "--staged", code=1)["findings"]
    submodule.run("allow", finding["fingerprint"], "--reason", "Announced")
    submodule.git("commit", "-m", "Announce")
    project.run("uninstall", "--yes")
    assert (
        read_tree(project.root / ".git/modules/lib/hooks"),
        submodule.git("config", "--local", "--list"),
    ) == original_state
    assert "vaultline" not in project.git("config", "--local", "--list")
    assert not (project.root / ".git/modules/lib/vaultline").exists()


def test_recursive_push_checks_newly_added_submodule(project):
    project.add_remote()
    add_submodule(project).commit({"leak.txt": make_token()})
    project.commit()
    push_result = project.run_process(
        GIT, *ALLOW_FILE_PROTOCOL, "push", "--recurse-submodules=on-demand", "origin", "main", code=None
    )
    assert push_result.code
    assert "leak.txt" in push_result.text
