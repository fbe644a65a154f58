"""The handlers name no event, tool, payload key or permission mode of a host, and work with any adapter."""

import ast
import re
from types import SimpleNamespace

import pytest

from tests.support import ROOT, read_file
from vaultline.hooks import hosts
from vaultline.hooks.agent import dispatch, tool_use
from vaultline.hooks.hosts.events import Event, ShellCall

HOST_NAME_PATTERN = (
    r"(?i:sessionStart|subagentStart|userPromptSubmit|(?:pre|post)ToolUse)|apply_patch|\*\*\* |mcp__|MultiEdit"
    r"|NotebookEdit|hook_event_name|tool_(?:input|response|use_id)|permission_mode|bypassPermissions|acceptEdits"
    r"|hookSpecificOutput|additionalContext|permissionDecision|systemMessage|stop_hook_active"
)
# These are also common words or identifiers, so only a string literal counts.
HOST_LITERALS = {
    *("Stop", "Bash", "PowerShell", "Shell", "Read", "Write", "Edit", "default", "plan", "auto"),
    *("cwd", "session_id", "agent_id", "turn_id", "prompt_id", "transcript_path", "tool_name", "file_path", "decision"),
    *("startup", "resume", "fork", "compact", *hosts.NAMES),
}


def find_host_names(path):
    source = read_file(path)
    literals = {node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)}
    return {*re.findall(HOST_NAME_PATTERN, source), *(literals & HOST_LITERALS)}


def test_handlers_contain_no_host_names():
    actual = {(path.name, name) for path in (ROOT / "hooks/agent").rglob("*.py") for name in find_host_names(path)}
    # An argument of GitLab's MCP tools and one of `vaultline capture`, not a host's key or mode.
    assert actual == {("publish_rules.py", "file_path"), ("approval_rules.py", "default")}


@pytest.mark.parametrize("name", ["PreToolUse", "Bash", "apply_patch", "session_id", "hookSpecificOutput"])
def test_host_names_are_found_in_adapter(name):
    assert name in find_host_names(ROOT / "hooks/hosts/hook_protocol.py")


def test_tool_guard_uses_format_of_another_adapter(project, monkeypatch):
    for name, value in project.machine.env.items():
        monkeypatch.setenv(name, value)
    adapter = SimpleNamespace(format_response=lambda response: {"refusal": response.denial})
    monkeypatch.setattr(hosts, "get_host", {"other": adapter}.get)
    call = ShellCall("run_shell_command", "git push --no-verify", ("bash",), {})
    event = Event(host_name="other", kind="tool_call", directory=str(project.root), call=call)
    output = dispatch.format_output(tool_use.handle_tool_call(event))
    assert output["refusal"].startswith("Vaultline denied this: it skips the git hooks")
