"""Every entry point of the guard pipeline reports the same findings for the same files."""

import json
import os
import re
import sys
from importlib import metadata

import pytest
from ruamel.yaml import YAML

from tests.samples import make_marker, make_token
from tests.support import PROGRAM, ROOT, needs_sh, posix_only, read_file, write_file

LEAKING_FILES = {"notes.txt": make_marker(), "settings.py": f'key = "{make_token()}"'}
EXPECTED_FINDINGS = {("notes.txt", "private-marker"), ("settings.py", "secret")}
pytestmark = needs_sh


def parse_findings(output):
    return set(re.findall(r"(?m)^(\S+?):\d+  ([a-z-]+)  ", output))


def test_git_hook_reports_findings(project):
    project.stage_files(LEAKING_FILES)
    assert parse_findings(project.git("commit", "-m", "Leak", code=1)) == EXPECTED_FINDINGS


def install_framework(repo):
    hooks = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    system_hooks = [hook | {"language": "system"} for hook in hooks]  # the same entries, without building a venv
    repo.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": system_hooks}]}))
    repo.commit()
    repo.add_remote()
    framework = (sys.executable, "-m", "pre_commit")
    repo.run_process(*framework, "validate-manifest", ROOT / ".pre-commit-hooks.yaml")
    repo.run_process(*framework, "install", "-t", "pre-commit", "-t", "commit-msg", "-t", "pre-push")
    return framework


def test_framework_skips_checks_that_native_hooks_run(project):
    framework = install_framework(project)
    project.run_process(*framework, "install", "-t", "pre-merge-commit")
    side_worktree = project.add_worktree("side")
    side_worktree.commit(LEAKING_FILES)
    project.stage_files(LEAKING_FILES)
    assert project.git("commit", "-m", "Leak", code=1).count("settings.py:1") == 1
    assert parse_findings(project.run_process(*framework, "run", code=1).text) == EXPECTED_FINDINGS
    project.git("reset", "--hard")
    assert parse_findings(project.git("merge", "--no-ff", "-m", "Merge", "side", code=1)) == EXPECTED_FINDINGS
    project.git("merge", "--abort")
    assert project.git("push", "origin", "side", code=1).count("settings.py:1") == 1


def test_pre_commit_framework_reports_findings(repo):
    install_framework(repo)
    message = repo.git("commit", "--allow-empty", "-m", make_token(), code=1)
    assert parse_findings(message) == {("(message)", "secret")}
    repo.stage_files(LEAKING_FILES)
    assert parse_findings(repo.git("commit", "-m", "Leak", code=1)) == EXPECTED_FINDINGS
    repo.git("-c", f"core.hooksPath={os.devnull}", "commit", "-m", "Leak")
    assert parse_findings(repo.git("push", "origin", "main", code=1)) == EXPECTED_FINDINGS


def test_framework_checks_unstaged_files_only_on_request(repo):
    framework = install_framework(repo)
    repo.git("-c", f"core.hooksPath={os.devnull}", "commit", "--allow-empty", "-m", "Start")
    repo.stage_files(LEAKING_FILES)
    repo.git("-c", f"core.hooksPath={os.devnull}", "commit", "-m", "Leak")
    shallow_clone = repo.machine.clone_repo(repo.root.as_uri(), "shallow", "--depth=1")
    assert parse_findings(shallow_clone.run_process(*framework, "run", "--all-files", code=1).text) == EXPECTED_FINDINGS
    assert parse_findings(repo.run_process(*framework, "run", "--files", "notes.txt", code=1).text) == {
        ("notes.txt", "private-marker")
    }
    repo.stage_files({"settings.py": LEAKING_FILES["settings.py"] + "\ndebug = False\n"})
    assert parse_findings(repo.run_process(*framework, "run", "--all-files", code=1).text) == EXPECTED_FINDINGS
    repo.run_process(*framework, "run", code=0)
    repo.git("commit", "-m", "Add a setting", code=0)


def test_framework_file_name_is_not_parsed_as_option(repo):
    repo.stage_files({"--help": make_token()})
    assert "secret" in repo.run("hook", "pre-commit", "--framework", "--", "--help", code=1).err


def test_nox_prepublish_reports_findings(repo):
    repo.commit({"noxfile.py": read_file(ROOT / "noxfile.py"), "pyproject.toml": read_file(ROOT / "pyproject.toml")})
    repo.commit(LEAKING_FILES)
    result = repo.run_process(sys.executable, "-m", "nox", "-s", "prepublish", "--no-venv", "--no-install", code=1)
    assert parse_findings(result.text) == EXPECTED_FINDINGS


def test_github_action_annotates_findings(repo):
    step = YAML(typ="safe").load(ROOT / ".github/actions/guard/action.yml")["runs"]["steps"][-1]
    base, head = repo.commit({"old.txt": make_token(1)}), repo.commit(LEAKING_FILES)

    def run_action(**event):
        env = {"PYTHON": sys.executable, "RANGE": "", "BASE": "", "HEAD": "", **event}
        output = repo.run_process("sh", "-ec", step["run"], env=env, code=1).out
        return set(re.findall(r"(?m)^::error file=([^,]+),line=1,title=vaultline ([a-z-]+)::", output))

    assert run_action(BASE=base, HEAD=head) == EXPECTED_FINDINGS
    assert run_action() == EXPECTED_FINDINGS | {("old.txt", "secret")}


@posix_only
def test_github_action_finds_libpython_in_relocated_tool_cache(repo, tmp_path):
    library = write_file(tmp_path / "tool/lib/libpython3.so", "")
    python = write_file(tmp_path / "tool/bin/python", f'#!/bin/sh\ntest -f "${{LD_LIBRARY_PATH%%:*}}/{library.name}"\n')
    python.chmod(0o755)
    repo.run_process(python, code=1)
    _setup_python, *steps = YAML(typ="safe").load(ROOT / ".github/actions/guard/action.yml")["runs"]["steps"]
    for step in steps:
        repo.run_process("sh", "-ec", step["run"], env={"PYTHON": str(python)}, code=0)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="chown needs root, as in a container job")
def test_github_action_reads_workspace_of_another_user(repo, tmp_path):
    step = YAML(typ="safe").load(ROOT / ".github/actions/guard/action.yml")["runs"]["steps"][-1]
    repo.commit(LEAKING_FILES)
    os.chown(repo.root, 1001, 1001)
    env = {"PYTHON": sys.executable, "RUNNER_OS": "Linux", "RUNNER_TEMP": str(tmp_path)}
    assert repo.run_process("sh", "-ec", step["run"], env=env, code=1).out.count("::error file=") == len(
        EXPECTED_FINDINGS
    )
    assert "dubious ownership" in repo.git("status", code=128)


@pytest.mark.parametrize("is_explicit", [False, True])
def test_workflow_never_installs_over_ssh(repo, monkeypatch, is_explicit):
    commit = "a" * 40
    read_text = metadata.PathDistribution.read_text

    def run_setup(url, code):
        origin = json.dumps({"url": url, "vcs_info": {"commit_id": commit}})
        monkeypatch.setattr(
            metadata.PathDistribution,
            "read_text",
            lambda self, name: origin if name == "direct_url.json" else read_text(self, name),
        )
        options = ("--workflow-source", f"git+{url}@{commit}") if is_explicit else ("--workflow",)
        return repo.run("setup", "--yes", "--no-sweeper", "--guard-only", *options, code=code)

    workflow_path = repo.root / ".github/workflows/vaultline.yml"
    assert "https://" in run_setup("ssh://git@work-alias/owner/vaultline.git", code=2).err
    assert not workflow_path.exists()
    run_setup("ssh://git@ssh.github.com:443/owner/vaultline.git", code=0)
    assert f'"git+https://github.com/owner/vaultline.git@{commit}"' in read_file(workflow_path)


def test_generated_workflow_reports_findings(repo):
    repo.run_setup("--workflow-source", "git+https://example.com/vaultline@" + "a" * 40)
    workflow = YAML(typ="safe").load(repo.root / ".github/workflows/vaultline.yml")
    _checkout, python, install, *checks = workflow["jobs"]["guard"]["steps"]
    env = {"BASE": repo.commit(), "HEAD": repo.commit(LEAKING_FILES)}
    assert f":: Python :: {python['with']['python-version']}" in read_file(ROOT / "pyproject.toml")
    assert install["env"]["SOURCE"].endswith("a" * 40)
    assert [repo.run_process("sh", "-ec", step["run"], env=env, code=1).out.count("::error") for step in checks] == [
        2,
        2,
    ]


def test_agent_hook_reports_findings(project):
    patch = "".join(f"*** Add File: {path}\n+{content}\n" for path, content in LEAKING_FILES.items())
    reason = project.get_denial("apply_patch", command=f"*** Begin Patch\n{patch}*** End Patch\n")
    assert set(re.findall(r"(\S+) holds [^;]*?\(([a-z-]+)\)", reason)) == EXPECTED_FINDINGS


def test_parallel_scan_reports_every_finding(repo):
    file_contents = {
        f"src/{number}.txt": make_token(number) if number % 500 == 0 else str(number) for number in range(3000)
    }
    for path, content in file_contents.items():
        repo.write(path, content)
    actual = parse_findings(repo.run_process(PROGRAM, "check", code=1).out)
    assert actual == {(f"src/{number}.txt", "secret") for number in range(0, 3000, 500)}
