"""What the user asked or the agent did, in the terms that notes are matched against."""

from collections.abc import Sequence
from typing import NamedTuple


class Activity(NamedTuple):
    prompt: str = ""
    read_paths: Sequence[str] = ()
    """Relative to the repository root, with forward slashes, like `edited_paths`."""
    edited_paths: Sequence[str] = ()
    commands: Sequence[Sequence[str]] = ()
    """The words of each simple command, including its runner, such as `uv run`."""
    failure_output: str = ""
    """The output of a command that failed."""
    unverified_output: str = ""
    """The output of a command whose exit code is hidden, as by a pipe. Only `errors` are matched against it."""
    loaded_directories: Sequence[str] = ()
    """The absolute paths of the directories whose rule files the host loads itself."""
