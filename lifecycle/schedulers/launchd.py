"""Schedule the sweeper as a launchd agent. `StartCalendarInterval`, unlike `StartInterval`, fires after sleep."""

import os
import plistlib
import sys

from vaultline.core import files, paths, process

NAME = "launchd"
_LABEL = "local.vaultline.sweeper"


def _get_plist_path() -> str:
    return paths.get_home_path("Library", "LaunchAgents", f"{_LABEL}.plist")


def _get_domain() -> str:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no launchd")
    return f"gui/{os.getuid()}"


def render_plist(command: list[str]) -> bytes:
    job = {
        "Label": _LABEL,
        "ProgramArguments": command,
        "StartCalendarInterval": {"Minute": 17},
        "RunAtLoad": True,
        "ProcessType": "Background",
    }
    return plistlib.dumps(job)


def is_available() -> bool:
    return sys.platform == "darwin"


def is_installed() -> bool:
    return os.path.exists(_get_plist_path())


def install_job(command: list[str]) -> None:
    if files.read_bytes(_get_plist_path()) != render_plist(command):
        uninstall_job()
        files.write_atomic(_get_plist_path(), render_plist(command), mode=0o644)
    if process.run_system_tool("launchctl", "print", f"{_get_domain()}/{_LABEL}", check=False).returncode:
        process.run_system_tool("launchctl", "bootstrap", _get_domain(), _get_plist_path())


def uninstall_job() -> None:
    process.run_system_tool("launchctl", "bootout", f"{_get_domain()}/{_LABEL}", check=False)
    files.remove_file(_get_plist_path())
