"""A push is checked against the commits that the remote confirms it has."""

import pytest

from tests.samples import make_token
from tests.support import needs_sh, read_file, read_tree

pytestmark = needs_sh


def run_traced_push(project, *arguments, code=0):
    """Return the output of `git push`, and the git subcommands that the hook ran to query the remote."""
    trace = project.machine.directory / "trace"
    trace.unlink(missing_ok=True)
    output = project.git("push", *arguments, code=code, env={"GIT_TRACE": str(trace)})
    return output, [
        subcommand for subcommand in ("ls-remote", "fetch") if f"built-in: git {subcommand} " in read_file(trace)
    ]


def advance_remote(project, remote):
    """Add a commit to the remote's `main` branch that the local repository does not have."""
    remote_commit = project.git("-C", remote, "commit-tree", "-m", "Theirs", "-p", "main", "main^{tree}")
    project.git("-C", remote, "update-ref", "refs/heads/main", remote_commit)


@pytest.fixture
def remote(project):
    """Return a remote whose history already contains a token."""
    remote = project.add_remote()
    project.commit({"old.txt": make_token(1)})
    project.git("push", "-q", "--no-verify", "origin", "main")
    project.commit({"new.txt": "fine"})
    return remote


def test_clean_push_does_not_query_remote(project):
    project.add_remote()
    for refs in ("main", "main", "main:side", ":side"):
        project.commit()
        assert run_traced_push(project, "origin", refs)[1] == []


def test_token_confirmed_on_remote_does_not_block_push(project, remote):
    assert run_traced_push(project, "origin", "main")[1] == []
    assert run_traced_push(project, "origin", "main:side")[1] == ["ls-remote"]
    project.git("remote", "remove", "origin")
    assert run_traced_push(project, remote, "main:by-address")[1] == ["ls-remote"]


@pytest.mark.parametrize("is_remote_ahead", [False, True])
def test_stale_tracking_ref_does_not_hide_leak(project, remote, is_remote_ahead):
    project.commit({"a.txt": make_token(2)})
    project.git("push", "-q", "--no-verify", "origin", "main:leak")
    project.git("-C", remote, "branch", "-D", "leak")
    if is_remote_ahead:
        advance_remote(project, remote)
    output, _ = run_traced_push(project, "origin", "main:again", code=1)
    assert "a.txt:1  secret" in output
    assert "old.txt" not in output


def test_querying_advanced_remote_leaves_git_dir_unchanged(project, remote):
    advance_remote(project, remote)
    project.list_findings("--staged")  # logs the new HEAD, as any check does
    before = read_tree(project.root / ".git")
    assert run_traced_push(project, "--dry-run", "origin", "main:side")[1] == ["ls-remote", "fetch"]
    assert read_tree(project.root / ".git") == before


def test_unreachable_remote_is_treated_as_empty(project, remote):
    remote.rename(remote.with_name("away"))
    line = f"main {project.git('rev-parse', 'main')} refs/heads/side {'0' * 40}\n"
    output = project.run("hook", "pre-push", "origin", remote, stdin=line, code=1).text
    assert "old.txt" in output
    assert "could not be asked" in output


def test_pre_push_verifies_remote_ids_without_url(project, remote):
    leak_commit = project.commit({"a.txt": make_token(2)})
    line = f"main {project.commit()} refs/heads/main {leak_commit}\n"
    assert "a.txt" in project.run("hook", "pre-push", "origin", stdin=line, code=1).text


def test_pre_push_queries_push_url(project, remote):
    empty_remote = project.add_remote("public")
    project.git("config", f"url.{remote}.insteadOf", empty_remote)
    project.git("config", f"url.{empty_remote}.pushInsteadOf", empty_remote)
    assert "old.txt" in run_traced_push(project, "public", "main", code=1)[0]


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_push_to_fork_from_shallow_or_partial_clone_is_checked(repo, option):
    for number in range(3):
        repo.commit({"docs/a.txt": str(number)})
    repo.git("config", "uploadpack.allowFilter", "true")
    fork = repo.machine.directory / "fork.git"
    repo.git("clone", "-q", "--bare", ".", fork)
    clone = repo.machine.clone_repo(repo.root.as_uri(), "clone", option).run_setup()
    clone.commit()
    advance_remote(clone, fork)
    run_traced_push(clone, fork.as_uri(), "main:fix")
    clone.commit({"a.txt": make_token()})
    assert "a.txt:1  secret" in run_traced_push(clone, fork.as_uri(), "main:leak", code=1)[0]
