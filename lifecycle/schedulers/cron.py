"""Schedule the sweeper as one line in the user's crontab. A run missed during sleep is left to the next one."""

import os
import shlex
import sys

from vaultline.core import process
from vaultline.core.errors import VaultlineError

NAME = "cron"
_JOB_MARKER = b" # vaultline-sweeper"


def format_entry(command: list[str]) -> bytes:
    # Cron treats `%` as a newline, and some crons collapse `\\` to `\`, so an empty string follows each backslash.
    command_line = shlex.join(command).replace("\\", "\\''").replace("%", "\\%")
    return os.fsencode(f"17 * * * * {command_line} >/dev/null 2>&1") + _JOB_MARKER + b"\n"


def _read_crontab() -> list[bytes]:
    result = process.run_system_tool("crontab", "-l", check=False)
    if result.returncode and not any(cause in result.stderr.lower() for cause in (b"no crontab", b"no such file")):
        raise VaultlineError("your crontab cannot be read, so it was left alone", "try `crontab -l`")
    if not result.stdout:
        return []
    return [row + b"\n" for row in result.stdout.removesuffix(b"\n").split(b"\n")]


def _replace_entries(entries: list[bytes]) -> None:
    crontab = _read_crontab()
    other_entries = [row for row in crontab if not row.rstrip().endswith(_JOB_MARKER)]
    if sorted(crontab) != sorted(other_entries + entries):
        process.run_system_tool("crontab", "-", stdin=b"".join(other_entries + entries))


def is_available() -> bool:
    return sys.platform != "win32" and bool(process.find_executable("crontab"))


def is_installed() -> bool:
    return is_available() and _JOB_MARKER in process.run_system_tool("crontab", "-l", check=False).stdout


def install_job(command: list[str]) -> None:
    _replace_entries([format_entry(command)])


def uninstall_job() -> None:
    _replace_entries([])
