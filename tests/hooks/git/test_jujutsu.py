"""Push checks for Jujutsu, which runs no git hooks. The tests use the real `jj`."""

import shlex
import shutil

import pytest

from tests.samples import SENTENCE
from tests.support import posix_only
from vaultline.core.errors import VaultlineError
from vaultline.hooks.git import jujutsu

JJ = shutil.which("jj")
needs_jj = pytest.mark.skipif(not JJ, reason="needs jj")
pytestmark = posix_only


@pytest.fixture
def colocated(project):
    """A project whose bookmark `feature` is at the working-copy commit."""
    project.remote = project.add_remote()
    project.write_note("deal.md", SENTENCE)
    project.commit()
    project.git("push", "-q", "--no-verify", "origin", "main")
    project.machine.mock_executable("jj", f'JJ_USER=Ann JJ_EMAIL=ann@example.com exec {shlex.quote(JJ)} "$@"')
    run_jj(project, "git", "init", "--colocate")
    run_jj(project, "bookmark", "track", "main", "--remote", "origin")
    run_jj(project, "describe", "-m", "Add a feature")
    run_jj(project, "bookmark", "create", "feature")
    return project


def run_jj(project, *arguments, code=0):
    return project.run_process(project.machine.bin / "jj", *arguments, code=code).text


def get_denial(project, line):
    return project.get_denial("Bash", command=line)


@needs_jj
def test_agent_push_is_checked_with_working_copy(colocated):
    colocated.write("a.md", "Plain text")
    assert get_denial(colocated, "jj status && jj git push -b feature 2>&1 | tail; echo done > log.txt") == ""
    colocated.write("a.md", SENTENCE)  # jj has not snapshotted this yet
    assert "vault-text" in get_denial(colocated, "jj git push -b feature")
    assert "vault-text" in get_denial(colocated.enter_directory(".."), "jj --quiet -R shop git push --change @")
    run_jj(colocated, "config", "set", "--repo", "aliases.up", '["git", "push"]')
    assert "vault-text" in get_denial(colocated, "jj up -b feature")
    assert get_denial(colocated, "jj git push -b main") == ""
    assert get_denial(colocated, "jj git push -b feature --dry-run") == ""


@needs_jj
def test_agent_push_from_second_workspace_is_checked(colocated):
    run_jj(colocated, "workspace", "add", "../second")
    workspace = colocated.enter_directory("../second")
    run_jj(workspace, "describe", "-m", SENTENCE)
    assert "vault-text" in get_denial(workspace, "jj git push --change @")


@needs_jj
def test_unpredictable_agent_push_is_denied(colocated):
    lines = [
        "cp ../a.md . && jj git push -b feature",
        "jj bookmark set main && jj git push",
        "for attempt in 1 2; do jj git push -b feature; ./update.sh; done",
        "jj git push -b $BRANCH",
        "jj git push -b feature --config git.push=other",
        "jj git push --change missing",
    ]
    assert [line for line in lines if "cannot be checked" not in get_denial(colocated, line)] == []


def test_agent_push_without_colocated_repository_is_denied_in_project(project):
    assert "cannot be checked" in get_denial(project, "jj git init --colocate && jj git push")
    assert get_denial(project.machine.create_repo("unrelated"), "jj git push") == ""


@needs_jj
def test_alias_pushes_only_clean_commits(colocated):
    assert colocated.run_doctor()["jujutsu"]["status"] == "warn"
    assert "`jj push`" in " ".join(colocated.run_setup().setup_result["warnings"])
    assert colocated.run_doctor()["jujutsu"]["status"] == "ok"
    colocated.write("a.md", SENTENCE)
    assert "vault-text" in run_jj(colocated, "push", "-b", "feature", code=1)
    assert "feature" not in colocated.git("ls-remote", "origin")
    colocated.write("a.md", "Plain text")
    if "requires git" in run_jj(colocated, "push", "-b", "feature", code=None).lower():
        pytest.skip("this jj needs a newer git")
    assert colocated.git("--git-dir", colocated.remote, "show", "feature:a.md") == "Plain text"


@needs_jj
def test_setup_and_uninstall_keep_users_alias(colocated):
    run_jj(colocated, "config", "set", "--repo", "aliases.push", '["git", "push"]')
    original_aliases = run_jj(colocated, "config", "list", "aliases")
    assert "`jj checked-push`" in " ".join(colocated.run_setup().setup_result["warnings"])
    assert "checked-push" in run_jj(colocated, "config", "list", "aliases")
    colocated.run("uninstall", "--yes")
    assert run_jj(colocated, "config", "list", "aliases") == original_aliases


@pytest.mark.parametrize("output", ["", "Changes to push to origin:\n  Replace everything\n"])
def test_unrecognized_dry_run_is_error(output):
    assert jujutsu.parse_dry_run("Nothing changed.\n") == ("", {})
    with pytest.raises(VaultlineError, match="not recognized"):
        jujutsu.parse_dry_run(output)


def test_dry_run_lists_refs_that_get_commits():
    output = (
        "Changes to push to upstream:\n"
        "  Move forward bookmark main from 25386e75832d to ee568c5bc259\n"
        "  Delete bookmark old from 25386e75832d\n"
        "  Add bookmark to to 0123456789ab\n"
    )
    expected = {"refs/heads/main": "ee568c5bc259", "refs/heads/to": "0123456789ab"}
    assert jujutsu.parse_dry_run(output) == ("upstream", expected)
