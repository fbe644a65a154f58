"""Schedule the sweeper as a per-user Windows task that also runs on battery and opens no console window."""

import html
import os
import subprocess
import sys
import tempfile

from vaultline import templates
from vaultline.core import files, process, text
from vaultline.core.errors import VaultlineError

NAME = "Task Scheduler"


def _get_task_name() -> str:
    return f"Vaultline sweeper {text.slugify(os.environ.get('USERNAME', ''))}".strip()  # task names are machine-wide


def render_task_xml(command: list[str]) -> bytes:
    for argument in command:
        if any(f"%{name.upper()}%" in argument.upper() for name in os.environ):
            raise VaultlineError(f"Task Scheduler would expand a %variable% in {argument}", "use another directory")
    program, *arguments = command
    program_xml, arguments_xml = html.escape(f'"{program}"'), html.escape(subprocess.list2cmdline(arguments))
    task = templates.render_template("schedulers/task.xml.in", program=program_xml, arguments=arguments_xml)
    return ("\ufeff" + task).encode("utf-16-le")


def is_available() -> bool:
    return sys.platform == "win32" and bool(process.find_executable("schtasks"))


def is_installed() -> bool:
    query = ("schtasks", "/Query", "/TN", _get_task_name())
    return is_available() and not process.run_system_tool(*query, check=False).returncode


def install_job(command: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = os.path.join(directory, "task.xml")
        files.write_atomic(path, render_task_xml(command))
        process.run_system_tool("schtasks", "/Create", "/F", "/TN", _get_task_name(), "/XML", path)


def uninstall_job() -> None:
    process.run_system_tool("schtasks", "/Delete", "/F", "/TN", _get_task_name())
