"""The commit hooks check the content that is actually committed, exactly once."""

import pytest

from tests.samples import make_token
from tests.support import needs_sh, posix_only, read_file

pytestmark = [needs_sh, posix_only]
EDITOR_ENV = {"GIT_EDITOR": "true"}
UNSCANNABLE_FILE = {"backup.lz4": b"\x04\x22\x4d\x18 data"}


def commit_and_count_processes(project, *options, **kwargs):
    """Commit, and return the output and how many Python processes the hooks started."""
    env = {"PYTHONPROFILEIMPORTTIME": "1", **EDITOR_ENV}
    output = project.git("commit", "-m", "Change", *options, env=env, **kwargs)
    return output, output.count("vaultline.cli.git_hook\n")


@pytest.mark.parametrize("options", [(), ("--edit",)], ids=["no editor", "editor"])
def test_secret_staged_by_formatter_hook_is_blocked(repo, options):
    repo.write(".git/hooks/pre-commit", "#!/bin/sh\ngit add config.txt\n").chmod(0o755)
    repo.run_setup().stage_files({"config.txt": "retries = 3\n"})
    repo.write("config.txt", f"retries = 3\n{make_token()}\n")
    assert "config.txt:2  secret" in repo.git("commit", "-m", "Change", *options, env=EDITOR_ENV, code=1)


def test_one_process_reports_findings_in_files_and_message(project):
    project.stage_files({"a.txt": make_token(1)})
    output, process_count = commit_and_count_processes(project, "-m", make_token(2), code=1)
    assert "a.txt:1  secret" in output
    assert "(message):3  secret" in output
    assert process_count == 1


@pytest.mark.parametrize("options", [("--all",), ("README.md",)])
def test_temporary_index_is_checked(project, options):
    project.write("README.md", make_token())
    assert "README.md:1  secret" in project.git("commit", "-m", "Change", *options, code=1)


def test_unchanged_index_is_checked_once_with_an_editor(project):
    project.stage_files(UNSCANNABLE_FILE)
    output, process_count = commit_and_count_processes(project, "--edit")
    assert output.count("backup.lz4  unscanned") == 1
    assert process_count == 2


@pytest.mark.parametrize("failure_mode", ["deleted", "not executable", "exits early", "replaced"])
def test_pre_commit_does_not_defer_to_a_disabled_commit_msg(project, failure_mode):
    project.git("config", "hook.vaultline-commit-msg.enabled", "false")
    path = project.root / ".git/hooks/commit-msg"
    if failure_mode == "deleted":
        path.unlink()
    elif failure_mode == "not executable":
        path.chmod(0o644)
    else:
        project.write(path, "#!/bin/sh\nexit 0\n" + read_file(path) * (failure_mode == "exits early"))
    project.stage_files({"a.txt": make_token()})
    assert "a.txt:1  secret" in project.git("commit", "-m", "Change", code=1)


def test_manual_pre_commit_run_does_not_defer(project):
    project.stage_files({"a.txt": make_token()})
    assert "a.txt:1  secret" in project.git("hook", "run", "pre-commit", env={"GIT_EDITOR": ":"}, code=1)
