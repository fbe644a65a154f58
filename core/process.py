"""Find, start and terminate child processes.

Importing `subprocess` would slow the commit hook by a seventh, so hooks use `os.posix_spawn` where possible.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TYPE_CHECKING

from vaultline.core import paths
from vaultline.core.errors import VaultlineError

if TYPE_CHECKING:
    from subprocess import CompletedProcess, Popen

_PIPE_BUFFER_BYTES = 1 << 20
_READ_BUFFER_BYTES = 1 << 16
_TOOL_TIMEOUT_SECONDS = 30
_GRACE_SECONDS = 0.5  # lets git remove its lock files
_NO_WINDOW = 0x08000000 if sys.platform == "win32" else 0  # subprocess.CREATE_NO_WINDOW
_STDIN, _STDOUT, _STDERR = range(3)

_unreaped_pids: set[int] = set()  # child processes that `reap_children` must still reap


class ProcessTimeoutError(VaultlineError):
    """A child process exceeded its timeout and was terminated."""


def find_executable(name: str, search_path: str | None = None) -> str | None:
    """Find `name` in `search_path`, by default PATH. On Windows, `shutil.which` would prefer the current directory."""
    if search_path is None:
        search_path = os.environ.get("PATH", os.defpath)
    names = [name]
    if os.name == "nt" and not name.endswith(".exe"):
        names = [name + extension for extension in (".exe", ".cmd", ".bat")]
    for directory in filter(os.path.isabs, search_path.split(os.pathsep)):
        for file_name in names:
            path = directory.rstrip(os.sep) + os.sep + file_name
            if os.access(path, os.X_OK) and os.path.isfile(path):
                return path
    return None


def require_executable(name: str) -> str:
    executable = find_executable(name)
    if executable is None:
        raise VaultlineError(f"{name} was not found", "install it and put it on PATH")
    return executable


def run_command(
    command: Sequence[str],
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    timeout: float | None = None,
    interactive: bool = False,
) -> CompletedProcess[bytes]:
    """Run `command` to completion, without checking its exit code. `command[0]` is a path from `find_executable`.

    On Windows, an `interactive` command shares our console. Any other gets a hidden one, where a prompt is invisible.
    """
    import subprocess

    pipe = subprocess.PIPE
    flags = 0 if interactive else _NO_WINDOW
    try:
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, creationflags=flags)
    except OSError as error:
        error.filename = error.filename or command[0]  # Windows does not set it
        raise
    try:
        stdout, stderr = process.communicate(stdin, timeout)
    except BaseException as error:
        terminate_tree(process)
        if sys.platform != "win32":  # on Windows, closing a pipe joins its reader thread, which an orphan blocks
            process.__exit__(None, None, None)
        if not isinstance(error, subprocess.TimeoutExpired):
            raise
        name, _ = os.path.splitext(os.path.basename(command[0]))
        raise ProcessTimeoutError(f"{name} timed out after {timeout:g} s", "try again") from None
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def terminate_tree(process: Popen[bytes]) -> None:
    """Terminate `process` and its descendants, and kill those that ignore the signal.

    A process group would be simpler, but outside the terminal's own group ssh could not prompt for a passphrase.
    """
    import psutil

    if process.poll() is not None:  # its id may have been reused
        return
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(process.pid)
        live_processes = [root, *root.children(recursive=True)]
        for send_signal in (psutil.Process.terminate, psutil.Process.kill):
            for tree_process in live_processes:
                with contextlib.suppress(psutil.Error):
                    send_signal(tree_process)
            _, live_processes = psutil.wait_procs(live_processes, timeout=_GRACE_SECONDS)
    process.kill()  # a sandbox may hide the process table
    process.wait()


def run_system_tool(name: str, *arguments: str, stdin: bytes = b"", check: bool = True) -> CompletedProcess[bytes]:
    """Run the executable `name` from PATH, with a timeout and the C locale."""
    command = [require_executable(name), *arguments]
    result = run_command(command, stdin=stdin, env={**os.environ, "LC_ALL": "C"}, timeout=_TOOL_TIMEOUT_SECONDS)
    if check and result.returncode:
        cause = " ".join(result.stderr.decode("utf-8", "replace").split()) or f"exit {result.returncode}"
        raise VaultlineError(f"{name} failed: {cause}")
    return result


def start_command(
    command: Sequence[str], *, env: Mapping[str, str] | None = None, cwd: str | None = None
) -> Popen[bytes]:
    """Start `command` with pipes for stdin and stdout, and discard its stderr."""
    from subprocess import DEVNULL, PIPE, Popen

    return Popen(
        command, _READ_BUFFER_BYTES, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=env, cwd=cwd, creationflags=_NO_WINDOW
    )


class Coprocess:
    """A child process that exits when its pipes close. Like `start_command`, but avoids `subprocess` on POSIX."""

    stdin: IO[bytes]
    stdout: IO[bytes]
    _wait: Callable[[], int]

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.parent_pid = os.getpid()
        if sys.platform == "win32":
            process = start_command(command, env=environment)
            assert process.stdin
            assert process.stdout
            self.stdin, self.stdout = process.stdin, process.stdout
            self._wait = process.wait
        else:
            child_stdin, write_fd = os.pipe()
            read_fd, child_stdout = os.pipe()
            actions = [
                (os.POSIX_SPAWN_DUP2, child_stdin, _STDIN),
                (os.POSIX_SPAWN_DUP2, child_stdout, _STDOUT),
                (os.POSIX_SPAWN_OPEN, _STDERR, os.devnull, os.O_WRONLY, 0),
            ]
            try:
                pid = os.posix_spawn(command[0], list(command), environment, file_actions=actions)
            except OSError:
                os.close(write_fd)
                os.close(read_fd)
                raise
            finally:
                os.close(child_stdin)
                os.close(child_stdout)
            self.stdin = open(write_fd, "wb")  # noqa: SIM115
            self.stdout = open(read_fd, "rb", _READ_BUFFER_BYTES)  # noqa: SIM115
            self._pid = pid
            self._wait = lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def grow_pipe_buffer(self) -> None:
        """On Linux, enlarge the stdout pipe so that the child blocks less often."""
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.fcntl(self.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BUFFER_BYTES)

    def close(self) -> bool:
        """Close the pipes, wait for the child to exit, and return whether it succeeded."""
        self._close_pipes()
        return self._wait() == 0

    def close_nowait(self) -> None:
        """Close the pipes without waiting, except on Windows, where the child must first release its files."""
        self._close_pipes()
        if sys.platform == "win32":
            self._wait()
        else:
            _unreaped_pids.add(self._pid)
            reap_children()

    def _close_pipes(self) -> None:
        self.stdout.close()
        with contextlib.suppress(OSError):
            self.stdin.close()


def spawn_background(*arguments: str) -> None:
    """Run the vaultline command `arguments` detached, with no terminal or pipe that a caller could wait on."""
    command = paths.build_cli_command(*arguments, windowless=True)
    with contextlib.suppress(OSError):  # the next run does the skipped work
        if not _spawn_in_new_session(command):
            _start_detached(command)


def reap_children() -> None:
    """Reap the child processes that have exited, which would otherwise remain zombies."""
    if sys.platform == "win32":
        return
    for pid in list(_unreaped_pids):
        try:
            has_exited = os.waitpid(pid, os.WNOHANG) != (0, 0)
        except ChildProcessError:
            has_exited = True
        if has_exited:
            _unreaped_pids.discard(pid)


def _spawn_in_new_session(command: list[str]) -> bool:
    """Spawn without importing `subprocess`. Return False if `setsid` is unsupported, as in conda and uv builds."""
    if sys.platform == "win32":
        return False
    null_redirects = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (_STDIN, _STDOUT, _STDERR)]
    try:
        _unreaped_pids.add(os.posix_spawn(command[0], command, os.environ, file_actions=null_redirects, setsid=True))
    except NotImplementedError:
        return False
    return True


def _start_detached(command: list[str]) -> None:
    import subprocess

    flags = 0
    if sys.platform == "win32":
        flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
    null = subprocess.DEVNULL
    child = subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True, creationflags=flags)
    _unreaped_pids.add(child.pid)
    child.returncode = 0  # suppresses the ResourceWarning for a child that is never waited for
