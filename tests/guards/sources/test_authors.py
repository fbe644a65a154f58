"""Scanning of author, committer and tagger identities, which are published with a commit or tag."""

import pytest

from tests.samples import TERMS
from tests.support import GIT, posix_only

PRIVATE_EMAIL = "me@zorvane-holdings.example"


@pytest.fixture
def client_project(project):
    project.append_line(project.vault / TERMS, "- Zorvane Holdings")
    return project


@posix_only
def test_commit_with_private_email_is_blocked_until_waived(client_project):
    client_project.git("config", "user.email", PRIVATE_EMAIL)
    client_project.stage_files({"a.txt": "Some words"})
    output = client_project.run_process(GIT, "commit", "-m", "Add some words", code=1).err
    assert "(author)" in output
    assert "git config user.email" in output
    assert "zorvane" not in output.lower()
    client_project.run("allow", output.split("vaultline allow ")[1].split()[0], "--reason", "It is public here")
    client_project.run_process(GIT, "commit", "-m", "Add some words")
    assert client_project.list_findings("--history") == []


@pytest.mark.parametrize("role", ["author", "committer"])
def test_private_email_is_reported_on_repeated_history_scans(client_project, role):
    for _ in range(2):
        client_project.git(
            "-c", f"{role}.email={PRIVATE_EMAIL}", "commit", "--no-verify", "--allow-empty", "-m", "Change"
        )
    assert client_project.list_findings("--history") == [("private-term", "(author)")]
    assert client_project.list_findings("--range", "HEAD~1..HEAD") == [("private-term", "(author)")]


def test_private_tagger_email_is_reported(client_project):
    client_project.git("-c", f"user.email={PRIVATE_EMAIL}", "tag", "-m", "First", "v1")
    assert client_project.list_findings("--history") == [("private-term", "(author)")]


@posix_only
def test_foreign_term_in_author_passes_only_if_head_has_it(client_project, machine):
    client_project.run("check")
    other = machine.create_repo("other").run_setup()
    other.commit()
    commit = (GIT, "-c", f"user.email={PRIVATE_EMAIL}", "commit", "--allow-empty", "-m", "Change")
    assert "(author)" in other.run_process(*commit, code=1).err
    other.run_process(*commit, "--no-verify")
    other.run_process(*commit)
