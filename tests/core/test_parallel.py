"""`parallel_map` returns every result in order or raises, and leaves no worker process running."""

import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from tests.support import posix_only
from vaultline.core import parallel

# pytest-xdist runs threads, so a test that needs worker processes starts its own interpreter.
PRELUDE = """
import os, signal, sys, threading, time
from vaultline.core.errors import VaultlineError
from vaultline.core.parallel import parallel_map
os.process_cpu_count = lambda: 2
"""


def start_script(script, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")


def run_script(script, *arguments):
    with start_script(script, *arguments) as process:
        return process.stdout.read().splitlines()


@posix_only
def test_slow_item_blocks_only_its_own_worker(tmp_path):
    script = """
        def run_item(item):
            while item == 0 and not os.path.exists(f"{sys.argv[1]}/9"):
                time.sleep(0.01)
            open(f"{sys.argv[1]}/{item}", "w").close()
            return item, os.getpid(), b"x" * 200_000

        for item, process_id, _ in parallel_map(run_item, range(10)):
            print(item, process_id)
    """
    items, process_ids = zip(*map(str.split, run_script(script, tmp_path)), strict=True)
    assert items == tuple("0123456789")
    assert process_ids[0] not in process_ids[1:]


@posix_only
def test_worker_failure_raises_without_private_text():
    script = """
        def raise_known_error(item):
            raise VaultlineError("the kiln is cold", "light it")

        def kill_worker(item):
            if item == 3:
                os.kill(os.getpid(), signal.SIGKILL)

        for function in (raise_known_error, lambda item: {}["private"], kill_worker):
            for thread in threading.enumerate()[1:]:
                thread.join()
            try:
                list(parallel_map(function, range(6)))
            except VaultlineError as error:
                print(error.cause, "|", error.fix)
    """
    known, unexpected, killed = run_script(script)
    assert known == "the kiln is cold | light it"
    assert unexpected.startswith("internal error (KeyError at ")
    assert "private" not in unexpected
    assert killed == "a worker process was terminated | run the command again"


@posix_only
def test_forks_only_with_one_thread_and_semaphores():
    script = """
        import errno, multiprocessing.synchronize

        def print_whether_forked():
            print(set(parallel_map(lambda item: os.getpid(), range(6))) != {os.getpid()})

        def deny_semaphore(*arguments, **options):
            raise OSError(errno.ENOSYS, "Function not implemented")

        print_whether_forked()
        print_whether_forked()
        timer = threading.Timer(60, print)
        timer.start()
        print_whether_forked()
        timer.cancel()
        timer.join()
        multiprocessing.synchronize.SemLock.__init__ = deny_semaphore
        print_whether_forked()
    """
    assert run_script(script) == ["True", "True", "False", "False"]


def test_windows_runs_items_in_the_calling_process(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        results = list(parallel.parallel_map(lambda item: (item, os.getpid()), range(12)))
    assert results == [(item, os.getpid()) for item in range(12)]


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_workers_exit_when_the_parent_is_signalled(signal_name):
    script = """
        def block(item):
            os.write(1, b"started\\n")
            time.sleep(600)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            list(parallel_map(block, range(6)))
        except KeyboardInterrupt:
            pass
    """
    with start_script(script) as process:
        process.stdout.readline()
        process.stdout.readline()
        assert len(psutil.Process(process.pid).children()) == 2
        process.send_signal(getattr(signal, signal_name))
        remaining_output, _ = process.communicate(timeout=60)  # each worker holds the pipe open until it exits
    assert remaining_output == ""


@pytest.mark.parametrize("thread_count", [0, 4])
def test_thread_map_keeps_the_order(thread_count):
    assert parallel.thread_map(str, range(5), thread_count) == list("01234")
