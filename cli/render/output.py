"""Print results. User text is never parsed as markup, and its control characters are escaped."""

import json
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from vaultline.core import text

if TYPE_CHECKING:
    import rich.progress
    from rich.text import Text

type Line = str | list[tuple[str, str]]
"""Plain text, or a list of (text, rich style) segments."""

_PROGRESS_DELAY_SECONDS = 0.7
_REFRESH_SECONDS = 0.1


def print_json(result: object) -> None:
    print_lines([json.dumps(result, indent=2, ensure_ascii=False)], raw=True)


def style_line(line: Line) -> Text:
    from rich.text import Text

    return Text.assemble(*((text.escape_controls(part), style) for part, style in _get_segments(line)))


def _get_segments(line: Line) -> list[tuple[str, str]]:
    return [(line, "")] if isinstance(line, str) else line


def print_lines(lines: Iterable[Line], *, stderr: bool = False, raw: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if stream is None:
        return
    if stream.isatty() and not raw:
        from rich.console import Console

        console = Console(stderr=stderr, soft_wrap=True)
        for line in lines:
            console.print(style_line(line))
        return
    for line in lines:
        plain_text = "".join(part for part, _ in _get_segments(line))
        if stream.isatty() or not raw:
            plain_text = text.escape_controls(plain_text)
        stream.write(plain_text + "\n")


class Progress:
    """A progress bar that appears on a terminal after `_PROGRESS_DELAY_SECONDS`."""

    def __init__(self, label: str) -> None:
        self._label, self._start_time = label, time.monotonic()
        self._bar: rich.progress.Progress | None = None
        self._next_refresh = 0.0

    def __enter__(self) -> Progress:
        return self

    def __call__(self, completed: int, total: int) -> None:
        if self._bar is None and time.monotonic() - self._start_time > _PROGRESS_DELAY_SECONDS and sys.stderr.isatty():
            import rich.console
            import rich.progress

            # `auto_refresh` would start a thread, and `parallel_map` forks only in a single-threaded process.
            console = rich.console.Console(stderr=True)
            self._bar = rich.progress.Progress(console=console, transient=True, auto_refresh=False)
            self._task = self._bar.add_task(self._label)
            self._bar.start()
        if self._bar and time.monotonic() >= self._next_refresh:
            self._bar.update(self._task, completed=completed, total=max(total, completed), refresh=True)
            self._next_refresh = time.monotonic() + _REFRESH_SECONDS

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
