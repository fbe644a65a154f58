import hashlib

import pytest

from tests.cli.test_terminal import run_in_pty
from tests.support import posix_only
from vaultline.hooks.setup import initial_scan

SETUP_COMMAND = ("setup", "--guard-only")
CONFIRM_WRITE = ("Write these?", "y")


def generate_token(seed):
    return "ghp" + "_" + hashlib.sha256(seed.encode()).hexdigest()[:36]


@pytest.fixture
def leaky_repo(repo):
    """A repository with one token only in history, and one in the tree."""
    repo.commit({"old.txt": generate_token("old")})
    repo.git("rm", "-q", "old.txt")
    repo.commit({"new.txt": generate_token("new")})
    return repo


def test_yes_option_waives_nothing_and_prints_next_step(leaky_repo):
    output = leaky_repo.run(*SETUP_COMMAND, "--yes").out
    assert "2 findings" in output
    assert "allow --existing" in output
    assert "Rotate" in output
    assert leaky_repo.run_setup().setup_result["existing"] == {
        "findings": 2,
        "waived": 0,
        "needs_staging": False,
        "unchecked": [],
    }


@posix_only
def test_workflow_checks_pass_after_waiving_all_findings(leaky_repo):
    reasons = ("Why are", generate_token("reason")), ("Why are", "Rotated")
    code, output = run_in_pty(leaky_repo, SETUP_COMMAND, CONFIRM_WRITE, ("waive none?", "all"), *reasons)
    assert code == 0
    assert "rotate it" in output
    assert "reword it" in output
    assert generate_token("new") not in output
    assert leaky_repo.run_json(*SETUP_COMMAND, "--yes")["existing"]["findings"] == 0
    leaky_repo.git("add", "-A")
    leaky_repo.git("commit", "-m", "Add the guard")
    leaky_repo.run("prepublish", "--format", "github")
    leaky_repo.run("check", "--range", "HEAD~..HEAD", "--format", "github")


@posix_only
def test_empty_response_does_not_waive_finding(leaky_repo):
    assert "2 findings, on which" in run_in_pty(leaky_repo, SETUP_COMMAND, CONFIRM_WRITE, ("waive none?", ""))[1]
    run_in_pty(leaky_repo, SETUP_COMMAND, CONFIRM_WRITE, ("waive none?", "each"), ("Why is", "Rotated"), ("Why is", ""))
    leaky_repo.commit()
    assert len(leaky_repo.list_findings(command="prepublish")) == 1


@posix_only
def test_local_waivers_leave_work_tree_unchanged(leaky_repo):
    run_in_pty(leaky_repo, [*SETUP_COMMAND, "--local"], CONFIRM_WRITE, ("waive none?", "all"), ("Why are", "Rotated"))
    assert leaky_repo.git("status", "--porcelain") == ""
    assert leaky_repo.list_findings(command="prepublish") == []


def test_shallow_history_is_reported_as_unchecked(leaky_repo, machine_factory):
    clone = machine_factory("desk").clone_repo(leaky_repo.root, "shop", "--no-local", "--depth=1")
    summary = clone.run_json(*SETUP_COMMAND, "--yes")["existing"]
    assert summary["findings"] == 1
    assert "--unshallow" in summary["unchecked"][0]


def test_scan_is_not_retried_after_timeout(leaky_repo, monkeypatch):
    monkeypatch.setattr(initial_scan.clock.Deadline, "is_expired", True)
    output = leaky_repo.run(*SETUP_COMMAND, "--yes").out
    assert "too large" in output
    assert "nothing blocks" not in output
    monkeypatch.setattr(initial_scan.checks, "check_all", None)
    assert "too large" in leaky_repo.run(*SETUP_COMMAND, "--yes").out
