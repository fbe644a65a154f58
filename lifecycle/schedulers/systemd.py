"""Schedule the sweeper as a systemd user timer. `Persistent=true` triggers a missed run."""

import os
import re

from vaultline import templates
from vaultline.core import files, paths, process
from vaultline.core.errors import VaultlineError

NAME = "systemd"
_SERVICE_UNIT = "vaultline-sweeper.service"
_TIMER_UNIT = "vaultline-sweeper.timer"


def _get_unit_path(unit: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or paths.get_home_path(".config"), "systemd", "user", unit)


def render_units(command: list[str]) -> dict[str, str]:
    # systemd rejects an executable path that contains a quote or backslash, so the unit runs `command` through `env`.
    arguments = (re.sub(r'["\\]', r"\\\g<0>", argument).replace("%", "%%").replace("$", "$$") for argument in command)
    command_line = " ".join(f'"{argument}"' for argument in arguments)
    return {
        _SERVICE_UNIT: templates.render_template("schedulers/systemd.service.in", command=command_line),
        _TIMER_UNIT: templates.render_template("schedulers/systemd.timer.in"),
    }


def is_available() -> bool:
    if not process.find_executable("systemctl"):
        return False
    return process.run_system_tool("systemctl", "--user", "show-environment", check=False).returncode == 0


def is_installed() -> bool:
    return os.path.exists(_get_unit_path(_TIMER_UNIT))


def install_job(command: list[str]) -> None:
    for name, content in render_units(command).items():
        if files.read_bytes(_get_unit_path(name)) != os.fsencode(content):
            files.write_atomic(_get_unit_path(name), os.fsencode(content))
    try:
        process.run_system_tool("systemctl", "--user", "daemon-reload")
        process.run_system_tool("systemctl", "--user", "enable", "--now", _TIMER_UNIT)
    except VaultlineError:
        uninstall_job()
        raise


def uninstall_job() -> None:
    if process.find_executable("systemctl"):
        process.run_system_tool("systemctl", "--user", "disable", "--now", _TIMER_UNIT, check=False)
    for name in (_SERVICE_UNIT, _TIMER_UNIT):
        files.remove_file(_get_unit_path(name))
