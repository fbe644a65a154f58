"""A host process that tests can kill. It runs the real hook commands and a real MCP server as its children."""

import contextlib
import json
import os
import subprocess
import sys

import psutil

from tests import hook_client
from tests.support import PROGRAM, ROOT, wait_until, write_file
from vaultline.hooks import jsonrpc

_SERVED_EVENTS = ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure")


def run_host(name, has_server):
    """Answer each payload on standard input with its hook's output."""
    server = jsonrpc.open_session(PROGRAM, "mcp", 120, cwd=".", env=os.environ) if has_server else None
    with server or contextlib.nullcontext() as send_request:
        for line in sys.stdin:
            payload = json.loads(line)
            if send_request and payload["hook_event_name"] in _SERVED_EVENTS:
                output = send_request("tools/call", hook_client.build_call(name, payload))["content"][0]["text"]
            else:
                output = subprocess.check_output([PROGRAM, "hook", name], input=line, encoding="utf-8")
            sys.stdout.write(f"{output.strip() or {}}\n")
            sys.stdout.flush()


class MockHost:
    def __init__(self, project, name, *arguments, has_server=False, env=None):
        self._project, self._name = project, name
        self.session_id = self.turn_key = ""
        self.transcript_file = None
        source = f"import sys; sys.path.append({str(ROOT)!r})\nfrom tests import mock_host\n"
        script = write_file(project.machine.directory / name, f"{source}mock_host.run_host({name!r}, {has_server})")
        self._process = project.start_process(sys.executable, script, *arguments, env=env, stderr=None)

    def send_event(self, event, **fields):
        fields |= {"transcript_path": self.transcript_file and str(self.transcript_file)}
        if self.turn_key:
            fields["turn_id" if self._name == "codex" else "prompt_id"] = self.turn_key
        payload = hook_client.build_payload(event, self._name, self._project.root, self.session_id, **fields)
        self._process.stdin.write(json.dumps(payload).encode() + b"\n")
        self._process.stdin.flush()
        return json.loads(self._process.stdout.readline())

    def start_session(self, source="startup"):
        """Return the brief. `self.banner` is the message for the user."""
        if source in ("startup", "clear"):
            self.session_id = os.urandom(8).hex()
        output = self.send_event("SessionStart", source=source)
        self.banner = output.get("systemMessage", "")
        return hook_client.get_context(output)

    def send_prompt(self, prompt):
        self.turn_key = os.urandom(8).hex()
        return hook_client.get_context(self.send_event("UserPromptSubmit", prompt=prompt))

    def run_turn(self, prompt, answer="Done."):
        context = self.send_prompt(prompt)
        assert not self.send_event("Stop", last_assistant_message=answer)
        return context

    def edit_file(self, path):
        tool_input = {"file_path": str(self._project.write(path, os.urandom(4).hex())), "content": "text"}
        self.send_event("PostToolUse", tool_name="Write", tool_input=tool_input, tool_response={})

    def kill_server(self):
        for child in psutil.Process(self._process.pid).children():
            child.kill()
            wait_until(lambda child=child: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)

    def kill_process(self):
        if self._process.poll() is None:
            self.kill_server()
            self._process.kill()
            self._process.communicate()
