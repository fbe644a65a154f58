"""Helpers for git hook tests, for git versions with and without config-based hooks."""

from tests.samples import make_token


def has_config_hooks(project):
    return "git hook list" in project.git("hook", "-h", code=None)


def write_hook(project, path, content):
    project.write(path, content).chmod(0o755)


def remove_guard_hooks(project):
    for name in ("pre-commit", "commit-msg", "pre-push"):
        (project.root / ".git/hooks" / name).unlink()
        project.git("config", "--remove-section", f"hook.vaultline-{name}", code=None)


def is_secret_commit_blocked(project):
    project.stage_files({"leak.txt": make_token()})
    output = project.git("commit", "-m", "Leak", code=None)
    project.git("rm", "-qf", "leak.txt")
    return "leak.txt:1  secret" in output
