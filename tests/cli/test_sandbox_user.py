"""Reading memory without access to the owner-only directories, as in Codex's Windows sandbox."""

import os
import shutil

import pytest

from tests.support import PROGRAM, posix_only

pytestmark = posix_only
COMMANDS = (["recall", "deploy"], ["brief"])


def run_without_access(project, directories, arguments, code):
    prefix = []
    if os.geteuid() == 0:
        capabilities = "-dac_override,-dac_read_search"
        setpriv = shutil.which("setpriv") or pytest.skip("root ignores permissions without setpriv")
        prefix = [setpriv, f"--bounding-set={capabilities}", f"--inh-caps={capabilities}"]
    for directory in directories:
        directory.chmod(0)
    try:
        return project.run_process(*prefix, PROGRAM, *arguments, code=code)
    finally:
        for directory in directories:
            directory.chmod(0o700)


def test_recall_and_brief_work_without_the_cache(project):
    project.write_note("deploys.md", "# Deploys\n\nDeploy on Tuesdays.\n")
    for arguments in COMMANDS:
        assert "Deploys" in run_without_access(project, [project.machine.cache], arguments, 0).out


def test_denied_recall_and_brief_name_the_mcp_tools(project):
    for directory in (project.machine.state, project.root / ".git/vaultline", project.vault, project.vault.parent):
        for arguments in COMMANDS:
            assert "MCP tools `recall`" in run_without_access(project, [directory], arguments, 3).err
