"""Upgrading the command hooks of version 0.2 to `mcp_tool` hooks, without moving or changing a trusted handler."""

import copy
import json

import pytest

from tests.support import read_file, write_file
from vaultline.hooks.hosts import install_common
from vaultline.hooks.hosts.codex import install as codex_install

COMMAND = {"type": "command", "command": "vaultline hook codex", "timeout": 10}
START_GROUP = {"hooks": [{**COMMAND, "additionalContextLimit": 4096}]}
OLD_GROUPS = {
    "SessionStart": START_GROUP,
    "SubagentStart": START_GROUP,
    "UserPromptSubmit": {"hooks": [COMMAND]},
    "PreToolUse": {"matcher": "^(Bash|apply_patch|mcp__.*)$", "hooks": [COMMAND]},
    "PostToolUse": {"matcher": "Bash", "hooks": [COMMAND]},
    "Stop": {"hooks": [COMMAND]},
}
USER_HANDLER = {"type": "command", "command": "lint"}


def upgrade_hooks(hooks):
    settings = copy.deepcopy({"hooks": hooks})
    install_common.add_hooks(settings, codex_install.HOOKS)
    return settings["hooks"]


def list_handler_types(path):
    hooks = json.loads(read_file(path))["hooks"]
    return {event: [item["type"] for group in groups for item in group["hooks"]] for event, groups in hooks.items()}


@pytest.mark.parametrize("event", OLD_GROUPS)
def test_upgrade_keeps_position_of_every_group(event):
    user_group = {"hooks": [USER_HANDLER]}
    actual = upgrade_hooks({event: [user_group, OLD_GROUPS[event], user_group]})[event]
    assert actual == [user_group, codex_install.HOOKS[event], user_group]


@pytest.mark.parametrize("event", ["SessionStart", "SubagentStart", "PreToolUse", "Stop"])
def test_command_hook_definition_is_unchanged(event):
    assert codex_install.HOOKS[event] == OLD_GROUPS[event]


def test_upgrade_keeps_position_of_user_handler_in_shared_group():
    hooks = upgrade_hooks({"PostToolUse": [{"matcher": "Bash", "hooks": [COMMAND, USER_HANDLER]}]})
    shared_group, appended_group = hooks["PostToolUse"]
    assert shared_group["hooks"][1] == USER_HANDLER
    assert appended_group == codex_install.HOOKS["PostToolUse"]
    assert upgrade_hooks(hooks) == hooks


def test_remove_hooks_keeps_other_servers_handlers():
    user_hooks = {"PostToolUse": [{"hooks": [{"type": "mcp_tool", "server": "linter", "tool": "handle_event"}]}]}
    settings = {"hooks": upgrade_hooks(user_hooks)}
    install_common.remove_hooks(settings)
    assert settings == {"hooks": user_hooks}


def test_shared_claude_settings_have_only_commands(repo):
    old_hooks = {event: [group] for event, group in OLD_GROUPS.items()}
    repo.write(".claude/settings.json", json.dumps({"hooks": old_hooks}).replace("codex", "claude"))
    repo.run_setup("--host", "claude")
    expected = {event: ["command"] for event in ("SessionStart", "SubagentStart", "PreToolUse", "Stop")}
    assert list_handler_types(repo.root / ".claude/settings.json") == expected
    expected |= {event: ["mcp_tool"] for event in ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure")}
    assert list_handler_types(repo.root / ".claude/settings.local.json") == expected


@pytest.mark.parametrize(("has_copilot", "expected"), [(False, "mcp_tool"), (True, "command")])
def test_local_setup_uses_commands_if_copilot_is_installed(repo, has_copilot, expected):
    if has_copilot:
        write_file(repo.machine.home / ".copilot/config.json", "{}")
    repo.run_setup("--host", "claude", "--local")
    assert list_handler_types(repo.root / ".claude/settings.local.json")["UserPromptSubmit"] == [expected]


def test_doctor_reports_old_hooks(project):
    project.write(".codex/hooks.json", json.dumps({"hooks": {event: [group] for event, group in OLD_GROUPS.items()}}))
    assert "hooks of an earlier version" in project.run_doctor()["codex wiring"]["detail"]


def test_doctor_reports_declined_server(repo):
    repo.write(".claude/settings.local.json", json.dumps({"disabledMcpjsonServers": ["vaultline"]}))
    assert "not allowed" in repo.run_setup("--host", "claude").run_doctor()["claude server"]["detail"]


def set_disabled_servers(project, names):
    path = project.root / ".claude/settings.local.json"
    return write_file(path, json.dumps(json.loads(read_file(path)) | {"disabledMcpjsonServers": names}))


@pytest.mark.parametrize(("server_name", "expected"), [("vaultline", "command"), ("linter", "mcp_tool")])
def test_session_start_converts_hooks_of_declined_server(repo, server_name, expected):
    path = set_disabled_servers(repo.run_setup("--host", "claude"), [server_name])
    message = repo.run_hook("SessionStart", "claude", source="startup")["systemMessage"]
    assert ("hooks now run as commands" in message) == (expected == "command")
    assert list_handler_types(path)["PostToolUse"] == [expected]
    assert repo.run_doctor()["claude wiring"]["status"] == "ok"


def test_setup_uses_commands_only_while_server_is_declined(repo):
    path = repo.write(".claude/settings.local.json", "{}")
    for names, expected in ((["vaultline"], "command"), ([], "mcp_tool")):
        set_disabled_servers(repo, names)
        repo.run_setup("--host", "claude")
        assert list_handler_types(path)["UserPromptSubmit"] == [expected]


def test_replace_server_hooks_keeps_other_servers_handlers(tmp_path):
    user_group = {"hooks": [{"type": "mcp_tool", "server": "linter", "tool": "handle_event"}]}
    path = write_file(tmp_path / "settings.json", json.dumps({"hooks": upgrade_hooks({"PostToolUse": [user_group]})}))
    install_common.replace_server_hooks("claude", str(path))
    assert list_handler_types(path)["PostToolUse"] == ["mcp_tool", "command"]
