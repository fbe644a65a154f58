"""Simulated machines and their projects, with real directories, real git and the real CLI."""

import contextlib
import gc
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from vaultline.cli import entry
from vaultline.core import paths
from vaultline.hooks import jsonrpc

ROOT = Path(__file__).parents[1]
PROGRAM = paths.find_executable()
GIT = shutil.which("git")
_INHERITED_VARIABLES = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "WINEPATH", "PYTHONPATH", "LD_LIBRARY_PATH")
# The last three sections stop git from flushing to disk, and from starting a process after each commit, fetch or push.
_GIT_CONFIG = """\
[user]
name = {0}
email = {0}@example.com
[init]
defaultBranch = main
[gc]
auto = 0
[core]
fsync = none
[maintenance]
auto = false
[receive]
autogc = false
"""

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes or signals")
needs_sh = pytest.mark.skipif(not shutil.which("sh"), reason="git's hooks need a shell")
not_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root ignores permissions")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


def _check_result(result, code):
    assert "Traceback" not in result.text, result.text
    assert "internal error" not in result.text, result.text
    assert code is None or result.code == code, result
    return result


def _ensure_bytes(content):
    return content.encode() if isinstance(content, str) else content


def write_file(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_ensure_bytes(content))
    return path


def read_file(path):
    return Path(path).read_text(encoding="utf-8")


def wait_until(predicate, timeout=90):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"predicate still false after {timeout} s"
        time.sleep(0.05)


def read_tree(directory):
    """Return the bytes of each file below `directory` by relative path, excluding symlinks and `.git`."""
    file_paths = (Path(parent, name) for parent, _, names in os.walk(directory) for name in names)
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in file_paths
        if ".git" not in path.relative_to(directory).parts and not path.is_symlink()
    }


class Machine:
    """A home directory, and an environment that is isolated from the real one."""

    def __init__(self, directory, warm_cache=None):
        self.directory, self.home, self.bin = directory, directory / "home", directory / "bin"
        write_file(self.home / ".gitconfig", _GIT_CONFIG.format(directory.name))
        self.bin.mkdir()
        if os.name == "posix":  # the real programs ignore HOME, so they would change the developer's scheduled jobs
            self.mock_executable("systemctl", "exit 1")
            self.mock_executable("launchctl", "")
            crontab_path = '"$HOME/crontab"'
            self.mock_executable("crontab", f'if [ "$1" = -l ]; then cat {crontab_path}; else cat > {crontab_path}; fi')
        shell = shutil.which("sh") or GIT
        system_directories = ["/usr/bin", "/bin"] * (os.name == "posix")
        path = [self.bin, Path(PROGRAM).parent, Path(GIT).parent, Path(shell).parent, *system_directories]
        self.env = {
            **{name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self.home)),
            "WIN_PD_OVERRIDE_LOCAL_APPDATA": str(self.home / "AppData"),
            **dict.fromkeys(("TMPDIR", "TEMP"), str(directory)),
            "PATH": os.pathsep.join(map(str, path)),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        with mock.patch.dict(os.environ, self.env, clear=True):
            self.cache, self.state = Path(paths.get_cache_dir()), Path(paths.get_state_dir())
        if warm_cache:
            shutil.copytree(warm_cache, self.cache)

    def mock_executable(self, name, script):
        write_file(self.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def create_directory(self, name="shop"):
        (self.directory / name).mkdir(parents=True)
        return Project(self, self.directory / name)

    def create_repo(self, name="shop", *init_options):
        project = self.create_directory(name)
        project.git("init", "-q", *init_options)
        project.commit({"README.md": f"# {name}, begun on {self.directory.name}\n"})
        return project

    def clone_repo(self, source, name="shop", *options):
        project = self.create_directory(name)
        project.git("clone", "-q", *options, source, ".")
        return project


class Project:
    def __init__(self, machine, root, vault=None):
        self.machine, self.root, self.vault = machine, root, vault

    def enter_directory(self, directory):
        return Project(self.machine, self.root / directory, self.vault)

    def run(self, *arguments, stdin=b"", code=0, env=None):
        """Run the CLI in this process, which is faster than a subprocess and lets a test patch the clock."""
        streams = {
            name: io.TextIOWrapper(io.BytesIO(data), "utf-8", "backslashreplace", newline="\n")
            for name, data in (("stdin", _ensure_bytes(stdin)), ("stdout", b""), ("stderr", b""))
        }
        with (
            mock.patch.dict(os.environ, self.machine.env | (env or {}), clear=True),
            mock.patch.multiple(sys, **streams),
            contextlib.chdir(self.root),
        ):
            exit_code = entry.run_cli(list(map(str, arguments)))
        if os.name == "nt":  # close files as process exit would, since Windows cannot delete an open file
            gc.collect()
        out, err = (streams[name].detach().getvalue().decode() for name in ("stdout", "stderr"))
        return _check_result(Result(exit_code, out, err), code)

    def run_json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).out)

    def start_process(self, *command, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = self.machine.env | (env or {})
        return subprocess.Popen(list(map(str, command)), cwd=self.root, env=environment, **pipes | options)

    def run_process(self, *command, stdin=b"", code=0, **options):
        with self.start_process(*command, **options) as process:
            streams = process.communicate(_ensure_bytes(stdin), 120)
        out, err = (data.decode("utf-8", "replace").replace("\r\n", "\n") for data in streams)
        return _check_result(Result(process.returncode, out, err), code)

    def git(self, *arguments, **options):
        return self.run_process(GIT, *arguments, **options).text.strip()

    def write(self, path, content):
        return write_file(self.root / path, content)

    def stage_files(self, contents):
        for path, content in contents.items():
            self.write(path, content)
        self.git("add", "-f", "--", *(f":(literal){path}" for path in contents))

    def commit(self, contents=None, message="Change"):
        """Commit with `--no-verify`, and return the commit id."""
        self.stage_files(contents) if contents else self.git("add", "-A")
        self.git("commit", "-q", "--no-verify", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def add_remote(self, name="origin"):
        remote = self.machine.directory / f"{self.root.name}-{name}.git"
        self.git("init", "-q", "--bare", remote)
        self.git("remote", "add", name, remote)
        return remote

    def add_worktree(self, name):
        self.git("worktree", "add", "-q", "-b", name, self.machine.directory / name)
        return Project(self.machine, self.machine.directory / name, self.vault)

    def run_setup(self, *options):
        hosts = () if "--host" in options else ("--host", "codex")
        self.setup_result = self.run_json("setup", "--yes", "--no-sweeper", *hosts, *options)
        self.vault = Path(self.setup_result["vault"])
        return self

    def list_findings(self, *options, command="check"):
        """Return the sorted `(rule, path)` of each finding."""
        report = json.loads((result := self.run(command, *options, "--json", code=None)).out)
        assert result.code == (1 if report["findings"] else 0), result
        return sorted((finding["rule"], finding["path"]) for finding in report["findings"])

    def write_note(self, name, content):
        return write_file(self.vault / "30-memory" / name, content)

    def append_line(self, path, line):
        with open(self.vault / path, "ab") as file:
            file.write(line.encode() + b"\n")

    def propose_note(self, title, body, *options):
        return self.run_json("new-candidate", "--title", title, "--body", body, *options)

    def approve_note(self, name, *options):
        return self.run_json("approve", name, "--digest", self.run_json("show", name)["digest"], *options)

    def remember_note(self, title, body, *options):
        return self.approve_note(self.propose_note(title, body, *options)["id"])

    def recall_ids(self, query, *options, **run_options):
        return [note["id"] for note in self.run_json("recall", query, *options, **run_options)["notes"]]

    def get_brief(self, *options):
        return self.run_json("brief", *options)["text"]

    def run_doctor(self):
        return {check["name"]: check for check in self.run_json("doctor", code=None)["checks"]}

    def run_hook(self, event, host="codex", env=None, **payload):
        """Run the agent hook in a subprocess, as a host does, and return its parsed response."""
        payload = {"hook_event_name": event, "cwd": str(self.root), "session_id": os.urandom(8).hex(), **payload}
        result = self.run_process(PROGRAM, "hook", host, stdin=json.dumps(payload, ensure_ascii=False), env=env)
        assert result.out.isascii(), result
        assert not result.err, result
        return json.loads(result.out or "{}")

    def get_context(self, event="SessionStart", **payload):
        """Return the `additionalContext` of the hook's response."""
        return self.run_hook(event, **payload).get("hookSpecificOutput", {}).get("additionalContext", "")

    def get_denial(self, tool, host="codex", **arguments):
        response = self.run_hook("PreToolUse", host, tool_name=tool, tool_input=arguments)
        assert "systemMessage" not in response, response
        return response.get("hookSpecificOutput", {}).get("permissionDecisionReason", "")

    @contextlib.contextmanager
    def open_mcp(self, env=None, on_elicit=None):
        """Yield a client. `on_elicit` returns a choice or a full reply for each elicitation; None disables them."""
        elicitations = []

        def handle_elicitation(elicitation):
            elicitations.append(elicitation)
            response = on_elicit(elicitation)
            return {"action": "accept", "content": {"choice": response}} if isinstance(response, str) else response

        environment = self.machine.env | (env or {})
        with jsonrpc.open_session(
            PROGRAM, "mcp", 120, cwd=self.root, env=environment, on_elicitation=on_elicit and handle_elicitation
        ) as send_request:
            yield McpClient(send_request, elicitations)


class McpClient:
    """A client of a running MCP server."""

    def __init__(self, send_request, elicitations):
        self.send_request, self.elicitations = send_request, elicitations

    def __call__(self, tool, meta=None, **arguments):
        """Return the tool's structured result, or its error text."""
        response = self.send_request("tools/call", {"name": tool, "arguments": arguments, "_meta": meta or {}})
        text = response["content"][0]["text"]
        assert "internal error" not in text
        return text if response.get("isError") else response["structuredContent"]
