import os
import sys
import time

import psutil
import pytest

from tests.support import posix_only
from vaultline.core import git, process


def test_find_executable_ignores_current_directory(tmp_path, monkeypatch):
    program = tmp_path / ("git.exe" if os.name == "nt" else "git")
    program.touch(0o755)
    monkeypatch.chdir(tmp_path)
    assert process.find_executable("git", str(tmp_path)) == str(program)
    monkeypatch.setenv("PATH", os.pathsep.join([".", ""]))
    assert process.find_executable("git") is None
    with pytest.raises(git.GitError, match="git was not found"):
        git.run_command(str(tmp_path), "version")


def test_run_command_raises_on_timeout():
    with pytest.raises(process.ProcessTimeoutError):
        process.run_command([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.1)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_coprocess_pipes_data_and_reports_exit_status(exit_code):
    coprocess = process.Coprocess([sys.executable, "-c", f"print(input()); raise SystemExit({exit_code})"], os.environ)
    coprocess.stdin.write(b"hello\n")
    coprocess.stdin.flush()
    assert coprocess.stdout.read().strip() == b"hello"
    assert coprocess.close() == (exit_code == 0)


@posix_only
@pytest.mark.parametrize("start", [process._spawn_in_new_session, process._start_detached])
def test_reap_children_reaps_exited_background_job(start, monkeypatch):
    monkeypatch.setattr(process, "_unreaped_pids", set())
    if start([sys.executable, "-c", "pass"]) is False:
        pytest.skip("this Python cannot spawn in a new session")
    (pid,) = process._unreaped_pids
    while process._unreaped_pids:
        time.sleep(0.01)
        process.reap_children()
    with pytest.raises(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def test_timeout_ends_descendants_that_ignore_termination(tmp_path):
    pid_path = tmp_path / "pid"
    grandchild = (
        "import os, signal, sys, time; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
        "os.write(os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY), b'%d' % os.getpid()); time.sleep(600)"
    )
    child = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]])"
    with pytest.raises(process.ProcessTimeoutError):
        process.run_command([sys.executable, "-c", child, grandchild, str(pid_path)], timeout=3)
    pid = int(pid_path.read_bytes())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
