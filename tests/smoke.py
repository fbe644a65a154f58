"""Run the demo, a blocked commit and a two-machine git sync with the installed program, for `nox -s package`.

Each machine is a temporary home directory. Git's system configuration stays in effect, such as `core.autocrlf` in
Git for Windows. Only the standard library is imported, so the wheel's own dependencies must suffice.
"""

import json
import os
import secrets
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

SEARCH_PATH = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
EXCLUDED_PREFIXES = ("GIT_", "XDG_", "CODEX_", "CLAUDE", "VAULTLINE", "PYTHONPATH")
GIT_CONFIG = "[user]\nname = Smoke\nemail = smoke@example.com\n[init]\ndefaultBranch = main\n"
TIMEOUT_SECONDS = 300


class Machine:
    def __init__(self, home):
        self.project, self.vault_root = home / "shop", home / "vaults"
        self.project.mkdir(parents=True)
        (home / ".gitconfig").write_text(GIT_CONFIG, "utf-8")
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_PREFIXES)},
            "HOME": str(home),
            "USERPROFILE": str(home),
            "WIN_PD_OVERRIDE_LOCAL_APPDATA": str(home / "AppData"),
            "PATH": SEARCH_PATH,
        }

    def run(self, program, *arguments, stdin="", expected_code=0):
        """Run `program` in the project, and return its standard output followed by its standard error."""
        command = [shutil.which(program, path=SEARCH_PATH), *map(str, arguments)]
        result = subprocess.run(
            command, cwd=self.project, env=self.env, input=stdin.encode(), capture_output=True, timeout=TIMEOUT_SECONDS
        )
        output = (result.stdout + result.stderr).decode("utf-8", "replace")
        assert result.returncode == expected_code, f"{command} exited with {result.returncode}:\n{output}"
        return output

    def run_setup(self):
        options = ("--host", "codex", "--project-id", "shop", "--vault-root", self.vault_root)
        self.run("vaultline", "setup", "--yes", "--no-sweeper", *options)

    def send_hook_event(self, name, **fields):
        payload = {"hook_event_name": name, "session_id": "smoke", "cwd": str(self.project), **fields}
        return self.run("vaultline", "hook", "codex", stdin=json.dumps(payload))


def check_blocked_commit(machine):
    machine.run("git", "init", "-q")
    machine.run_setup()
    machine.run("git", "add", "-A")
    machine.run("git", "commit", "-m", "Add Vaultline")
    head = machine.run("git", "rev-parse", "HEAD")

    token = "ghp_" + secrets.token_urlsafe(64).replace("-", "").replace("_", "")[:36]
    (machine.project / "settings.py").write_text(f'key = "{token}"\n', "utf-8")
    machine.run("git", "add", "settings.py")
    output = machine.run("git", "commit", "-m", "Add settings", expected_code=1)
    assert "settings.py:1" in output, output
    assert token not in output
    assert machine.run("git", "rev-parse", "HEAD") == head
    machine.run("git", "rm", "-qf", "settings.py")


def check_sync(laptop, desktop, remote):
    laptop.run("git", "init", "-q", "--bare", remote)
    laptop.run("git", "-C", laptop.vault_root, "init", "-q")
    laptop.run("git", "-C", laptop.vault_root, "remote", "add", "origin", remote)
    laptop.run("vaultline", "sync")
    desktop.run("git", "clone", "-q", laptop.project, ".")
    desktop.run("git", "clone", "-q", remote, desktop.vault_root)
    desktop.run_setup()
    desktop.run("vaultline", "sync")

    laptop.run("vaultline", "new-handoff", "--title", "Login form", "--next", "Validate the postcode", "--current")
    laptop.run("vaultline", "sync")
    context = desktop.send_hook_event("SessionStart", source="startup")
    desktop.run("vaultline", "sync")  # waits for the background sync, which holds the same lock
    context += desktop.send_hook_event("UserPromptSubmit", prompt="Continue")
    assert context.count("Validate the postcode") == 1, context

    desktop.run("vaultline", "remember", "Never touch production", "--kind", "preference")
    desktop.run("vaultline", "sync")
    laptop.run("vaultline", "sync")
    assert "Never touch production" in laptop.run("vaultline", "brief")
    for machine in (laptop, desktop):
        review = machine.run("vaultline", "review", "--json")
        assert json.loads(review)["items"] == [], review


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:  # a background job may hold a file open
        directory = Path(name).resolve()
        laptop, desktop = Machine(directory / "laptop"), Machine(directory / "desk top")
        laptop.run("vaultline", "demo")
        check_blocked_commit(laptop)
        check_sync(laptop, desktop, directory / "remote.git")


if __name__ == "__main__":
    main()
