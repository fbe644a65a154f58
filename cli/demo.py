"""The `demo` command's steps. Each runs vaultline or git in a temporary directory with its own HOME."""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from typing import Any, TypedDict

from vaultline.core import files, paths, process
from vaultline.core.errors import VaultlineError
from vaultline.hooks import hosts

_RULE = ("Others have pulled main. Revert instead.", "--title", "Never force-push")
_LESSON = ("Floats lost a cent on refunds.", "--title", "Prices are whole cents")
_SOUL_LINE = "Answer briefly, and say what you did not check."
_USER_PROMPT = "Remember that we stay on Postgres until the audit ends in March, as the auditors signed off only that."
_NEAR_COPY = "We remain on Postgres until the audit ends in March, since the auditors signed off only that."
_INHERITED_VARIABLES = ("PATH", "SYSTEMROOT", "COMSPEC", "PATHEXT", "LANG", "PYTHONPATH", "PYTHONUSERBASE", "WINEPATH")
_HOME_VARIABLES = ("HOME", "USERPROFILE", "TMPDIR", "TEMP")


class Step(TypedDict):
    title: str
    command: str
    output: str


def _redact_markers(output: str) -> str:
    """Redact each private marker, so that the demo's output can be committed."""
    return re.sub(r"(?<=-private-)\w+", "…", output)


class Sandbox:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.project = os.path.join(directory, "shop")
        home = os.path.join(directory, "home")
        os.mkdir(self.project)
        git_config = b"[user]\nname = Demo\nemail = demo@example.com\n[init]\ndefaultBranch = main\n"
        files.write_atomic(os.path.join(home, ".gitconfig"), git_config)
        inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        overrides = {"GIT_CONFIG_NOSYSTEM": "1", "WIN_PD_OVERRIDE_LOCAL_APPDATA": os.path.join(home, "AppData")}
        self.environment = {**inherited, **dict.fromkeys(_HOME_VARIABLES, home), **overrides}

    def run(self, program: str, *arguments: str, should_fail: bool = False, stdin: bytes = b"") -> str:
        command = paths.build_cli_command() if program == "vaultline" else [process.require_executable(program)]
        result = process.run_command([*command, *arguments], stdin=stdin, env=self.environment, cwd=self.project)
        output = (result.stdout + result.stderr).decode("utf-8", "replace").replace("\r\n", "\n").strip()
        if bool(result.returncode) != should_fail:
            raise VaultlineError(f"`{program} {arguments[0]}` had unexpected exit code {result.returncode}: {output}")
        return output

    def run_step(self, title: str, *command: str, should_fail: bool = False) -> Step:
        output = self.run(*command, should_fail=should_fail).replace(os.path.join(self.directory, "home"), "~")
        output = _redact_markers(output)
        return {"title": title, "command": shlex.join(command), "output": output.replace(self.directory + os.sep, "")}

    def _send_hook_event(self, event: str, **fields: object) -> dict[str, Any]:
        payload = {"hook_event_name": event, "cwd": self.project, "session_id": "demo", **fields}
        return dict(
            json.loads(self.run("vaultline", "hook", hosts.DEFAULT, stdin=json.dumps(payload).encode()) or "{}")
        )

    def simulate_command(self, title: str, command: str) -> Step:
        """Send the hook events of an agent's shell `command`. The step's output is what the user and the model get."""
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        response = self._send_hook_event("PreToolUse", **call)
        response = response or self._send_hook_event("PostToolUse", **call, tool_response="")
        model_output = response["hookSpecificOutput"]
        model_text = model_output.get("permissionDecisionReason") or model_output["additionalContext"]
        output = f"You see: {response['systemMessage']}\nThe agent reads: {model_text}"
        return {"title": title, "command": command, "output": _redact_markers(output)}

    def simulate_turn(self, title: str, prompt: str) -> Step:
        """Send the hook events of one turn, and return a step whose output is the message that the host would show."""
        self._send_hook_event("UserPromptSubmit", prompt=prompt)
        response = self._send_hook_event("Stop")
        command = f"{hosts.DEFAULT} {shlex.quote(prompt)}"
        return {"title": title, "command": command, "output": response["systemMessage"]}


def _run_trigger_steps(sandbox: Sandbox) -> Iterator[Step]:
    enforcement = ("--command", "git push --force", "--enforce", "always")
    yield sandbox.run_step("Set a rule", "vaultline", "remember", *_RULE, *enforcement)
    title = "An agent is about to break it, and is stopped (the chat is simulated; its hooks are real)"
    yield sandbox.simulate_command(title, "git commit --amend --no-edit && git push -f origin main")
    yield sandbox.run_step("Tie a lesson to some files", "vaultline", "remember", *_LESSON, "--path", "billing/")
    files.write_atomic(os.path.join(sandbox.project, "billing", "refunds.py"), b"")
    yield sandbox.simulate_command("It arrives when the agent opens one", "cat billing/refunds.py")


def run_steps() -> Iterator[Step]:
    with tempfile.TemporaryDirectory(prefix="vaultline-demo-", ignore_cleanup_errors=True) as directory:
        sandbox = Sandbox(os.path.realpath(directory))
        sandbox.run("git", "init", "-q")  # otherwise setup could find a repository above the temporary directory
        setup_command = ("vaultline", "setup", "--yes", "--no-sweeper", "--host", hosts.DEFAULT)
        result = json.loads(sandbox.run(*setup_command, "--json"))
        summary = f"Vault: ~/Vaultline/{result['project_id']}, private. Wiring: {len(result['public'])} public files."
        yield {"title": "Set up a project", "command": shlex.join(setup_command), "output": summary}
        sandbox.run("git", "add", "-A")
        sandbox.run("git", "commit", "-qm", "Add Vaultline")
        yield from _run_trigger_steps(sandbox)
        with open(os.path.join(result["vault"], "00-system", "SOUL.md"), "a", encoding="utf-8") as soul_file:
            soul_file.write(_SOUL_LINE + "\n")
        yield sandbox.run_step("Write a line in SOUL.md, and every chat starts with it", "vaultline", "brief")
        yield sandbox.simulate_turn("Ask a chat to remember something", _USER_PROMPT)
        candidate_id = json.loads(sandbox.run("vaultline", "list", "--status", "candidate", "--json"))["notes"][0]["id"]
        digest = json.loads(sandbox.run("vaultline", "show", candidate_id, "--json"))["digest"]
        approve_command = ("vaultline", "approve", candidate_id, "--digest", digest)
        yield sandbox.run_step("You approve it, with this command or in `vaultline review`", *approve_command)
        yield sandbox.run_step("Later chats recall it", "vaultline", "recall", "when does the postgres audit end?")
        files.write_atomic(os.path.join(sandbox.project, "plan.md"), f"# Plan\n\n{_NEAR_COPY}\n".encode())
        yield sandbox.run_step("Generated files expire", "vaultline", "deliver", "--slug", "plan", "plan.md")
        sandbox.run("git", "add", "plan.md")
        yield sandbox.run_step("That plan has the note, slightly reworded", "git", "grep", "-n", "Postgres", "plan.md")
        commit_command = ("git", "commit", "-m", "Add the plan")
        yield sandbox.run_step("Even a near copy cannot be committed", *commit_command, should_fail=True)
