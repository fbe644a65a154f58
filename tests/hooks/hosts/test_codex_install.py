"""The Codex settings that make the MCP tools available in a session's first request."""

import tomllib

import pytest

from tests.support import read_file, write_file

STARTUP_GRACE_KEY = "mcp_optional_startup_grace_ms"
OTHER_SERVER = '[mcp_servers.other]\ncommand = "other"\n'


@pytest.mark.parametrize(("user_value", "expected"), [(None, 8001), (0, 0), (8000, 8000)])
def test_setup_sets_startup_grace_unless_user_configured_it(repo, user_value, expected):
    before = OTHER_SERVER if user_value is None else f"{STARTUP_GRACE_KEY} = {user_value}\n{OTHER_SERVER}"
    path = repo.write(".codex/config.toml", before)
    repo.run_setup()
    config = tomllib.loads(read_file(path))
    assert config[STARTUP_GRACE_KEY] == expected
    assert config["mcp_servers"]["vaultline"]["omit_tools_from"] == ["deferred"]
    write_file(path, read_file(path) + "\n[tui]\nanimations = false\n")
    repo.run("uninstall", "--project", "--yes")
    assert tomllib.loads(read_file(path)) == {**tomllib.loads(before), "tui": {"animations": False}}


def test_setup_adds_sync_variables_to_existing_env_vars(repo):
    path = repo.write(".codex/config.toml", '[mcp_servers.vaultline]\nenv_vars = ["CUSTOM", "SSH_AUTH_SOCK"]\n')
    repo.run_setup()
    names = tomllib.loads(read_file(path))["mcp_servers"]["vaultline"]["env_vars"]
    assert {"CUSTOM", "HTTPS_PROXY", "https_proxy", "GIT_SSH_COMMAND", "XDG_CONFIG_HOME"} <= set(names)
    assert names.count("SSH_AUTH_SOCK") == 1
