"""Reading from a drive that may have stopped responding, such as a network mount or a sync client's file system."""

import errno
import threading
from collections.abc import Callable

_stalled_threads: dict[str, threading.Thread] = {}


def call_with_timeout[T](function: Callable[[], T], directory: str, timeout: float) -> T:
    """Return `function()`, which only reads from `directory`. Raise TimeoutError after `timeout` seconds.

    A blocked system call cannot be interrupted, so its thread is abandoned. Until that thread ends, further calls for
    `directory` fail at once.
    """
    results: list[T] = []
    errors: list[BaseException] = []

    def run_function() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = _stalled_threads.get(directory)
    if not (thread and thread.is_alive()):
        thread = threading.Thread(target=run_function, daemon=True)
        thread.start()
        thread.join(timeout)
    if errors:
        raise errors[0]
    if not results:
        _stalled_threads[directory] = thread
        raise TimeoutError(errno.ETIMEDOUT, "the drive did not respond")
    return results[0]
