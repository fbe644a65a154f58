"""Real PowerShell, cron, systemd and mounts."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.samples import KOREAN, SOUL
from tests.support import Machine, read_file, write_file
from vaultline.lifecycle.schedulers import systemd

pytestmark = pytest.mark.hosts
SPECIAL_CHARACTERS = 'it\'s 100% "한글" $HOME'


def require_program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


@pytest.mark.parametrize("file", [".codex/hooks.json", ".claude/settings.json"])
def test_hook_command_runs_under_powershell(project, file):
    project.append_line(SOUL, KOREAN)
    command = json.loads(read_file(project.root / file))["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    (directory := project.root / "한글").mkdir()
    payload = json.dumps({"hook_event_name": "SessionStart", "cwd": str(directory)}, ensure_ascii=False)
    response = json.loads(
        project.run_process(require_program("pwsh"), "-NoProfile", "-Command", command, stdin=payload).out
    )
    assert KOREAN in response["hookSpecificOutput"]["additionalContext"]


def test_completion_works_under_powershell(repo):
    script = (
        "vaultline completion powershell | Out-String | Invoke-Expression;"
        "(TabExpansion2 'vaultline new-h' 15).CompletionMatches.CompletionText"
    )
    assert repo.run_process(require_program("pwsh"), "-NoProfile", "-Command", script).out.split() == ["new-handoff"]


def test_systemd_units_pass_verification(repo):
    units = systemd.render_units([f"/{SPECIAL_CHARACTERS}/python", "sweep", SPECIAL_CHARACTERS + "\\"])
    paths = [repo.write(name, content) for name, content in units.items()]
    verify_command = (require_program("systemd-analyze"), "--user", "verify", "--recursive-errors=no", *paths)
    assert (
        repo.run_process(*verify_command, env={"XDG_RUNTIME_DIR": str(repo.machine.create_directory("run").root)}).text
        == ""
    )


def test_sweep_does_not_cross_mount_point(project):
    mounted_file = write_file(project.machine.directory / "disk/kept.txt", "")
    stray_file = project.write("vaultline-output/stray.txt", "")
    (project.root / "vaultline-output/disk").mkdir()
    # Advance the clock without changing file timestamps.
    faketime_prefix = f"NO_FAKE_STAT=1 {require_program('faketime')} '+8 days'"
    script = f"mount --bind ../disk vaultline-output/disk; vaultline sweep; {faketime_prefix} vaultline sweep"
    assert "is a mount" in project.run_process("unshare", "-m", "sh", "-ec", script).out
    assert mounted_file.exists()
    assert not stray_file.exists()


@pytest.fixture
def temporary_user():
    """Yield the name and home directory of a temporary user account."""
    if not os.access("/etc/passwd", os.W_OK):
        pytest.skip("needs root, to add a user")
    crontab = require_program("crontab")  # a skip during teardown would leak the account
    name = f"vaultline{os.urandom(3).hex()}"
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([require_program("useradd"), "--no-create-home", "--home-dir", directory, name], check=True)
        try:
            yield name, Path(directory)
        finally:
            subprocess.run([crontab, "-u", name, "-r"], capture_output=True)
            subprocess.run(["userdel", "--force", name], capture_output=True, check=True)


def test_cron_sweep_deletes_expired_package(temporary_user):
    (name, directory), faketime, cron = temporary_user, require_program("faketime"), require_program("cron")
    project = Machine(directory / SPECIAL_CHARACTERS).create_repo()
    (project.machine.bin / "crontab").unlink()
    subprocess.run(["chown", "-R", name, directory], check=True)
    setpriv_prefix = ("setpriv", "--reuid", name, "--regid", name, "--clear-groups")
    if project.run_process(*setpriv_prefix, "env", "vaultline", "--version", code=None).code:
        pytest.skip("needs a Python that other users can run")
    project.run_process(*setpriv_prefix, "vaultline", "setup", "--yes", "--host", "none")
    deliver_command = ("vaultline", "deliver", "--slug", "a", "README.md", "--json")
    expired_package, unexpired_package = (
        Path(json.loads(project.run_process(*setpriv_prefix, faketime, time_offset, *deliver_command).out)["package"])
        for time_offset in ("8 days ago", "6 days ago")
    )
    # This cron sees only the temporary user's crontab, and starts just before the job is due.
    spool, empty_crontab = "/var/spool/cron/crontabs", write_file(directory / "empty/crontab", "")
    subprocess.run(
        ["install", "-Dp", "-o", name, "-m", "600", f"{spool}/{name}", directory / "spool" / name], check=True
    )
    mounts = f"mount --bind {directory}/spool {spool}; mount --bind {empty_crontab} /etc/crontab"
    mounts += "; mount -t tmpfs none /etc/cron.d"
    mounts += "; mount -t tmpfs none /dev/shm"  # faketime leaves a semaphore there when it is killed
    script = f"{mounts}; mount -t tmpfs none /run; exec {faketime} '00:16:57' {cron} -f"
    with subprocess.Popen(["unshare", "-mpf", "--kill-child", "sh", "-ec", script]) as daemon:
        for _ in range(150):
            time.sleep(0.5 * expired_package.exists())
        daemon.kill()
    assert not expired_package.exists()
    assert unexpired_package.exists()
