"""Map a function over items in worker processes or threads."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from vaultline.core.errors import VaultlineError, convert_error

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

_MAX_WORKERS = 4
_MIN_ITEMS_PER_PROCESS = 3
_MAX_THREADS = 8
_MIN_ITEMS_PER_THREAD = 8

_worker_task: Callable[[int], Any]  # assigned only in a worker process


def run_in_threads[T](function: Callable[[T], None], items: Sequence[T]) -> None:
    """Call the I/O-bound `function` on each of `items`, with a thread count proportional to their number."""
    thread_map(function, items, min(len(items) // _MIN_ITEMS_PER_THREAD, _MAX_THREADS))


def get_worker_count() -> int:
    """Return how many CPU-bound workers to run at once."""
    return min(os.process_cpu_count() or 1, _MAX_WORKERS)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], thread_count: int) -> list[R]:
    """Return `list(map(function, items))`, for a `function` that waits on the disk or on a subprocess."""
    if min(thread_count, len(items)) < 2:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order. Side effects of `function` may be lost.

    Workers are forked, so they inherit `function` and `items`, and only results are pickled. Where there is no
    process pool, `function` runs in the calling thread.
    """
    pool = _create_pool(lambda index: function(items[index]), len(items))
    if pool is None:
        yield from map(function, items)
        return
    from concurrent.futures import BrokenExecutor

    try:
        futures = [pool.submit(_run_task, index) for index in range(len(items))]
        for future in futures:
            yield future.result()
    except BaseException as error:
        pool.kill_workers()
        if isinstance(error, BrokenExecutor):
            raise VaultlineError("a worker process was terminated", "run the command again") from None
        raise
    pool.shutdown()


def _create_pool(task: Callable[[int], Any], item_count: int) -> ProcessPoolExecutor | None:
    """Return None if `item_count` is small, or if forking is impossible or unsafe."""
    worker_count = min(get_worker_count(), item_count // _MIN_ITEMS_PER_PROCESS)
    # A forked child would inherit the locks that other threads hold, and nothing would release them.
    if sys.platform == "win32" or worker_count < 2 or threading.active_count() > 1:
        return None
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    try:
        return ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _initialize_worker, (task,))
    except OSError, NotImplementedError:  # a sandbox may have no semaphores
        return None


def _initialize_worker(task: Callable[[int], Any]) -> None:
    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit without a traceback
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _set_batch_scheduling()


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _set_batch_scheduling() -> None:
    """Keep each pipe write between a worker and its git process from preempting the writer."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a sandbox may deny the call
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _run_task(index: int) -> Any:
    try:
        return _worker_task(index)
    except Exception as error:  # its message may quote private text, and its traceback cannot be pickled
        raise convert_error(error) from None
