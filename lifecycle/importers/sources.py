"""Types that describe an import source: where another tool stores its data, and how to read it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from vaultline.core.repository import Repo
from vaultline.lifecycle.store import layout


class Destination(NamedTuple):
    """The vault directory or profile for a source file. `unmapped_reason` is set if the file has neither."""

    directory: str = layout.MEMORY
    profile: str = ""
    unmapped_reason: str = ""
    scope: str = "project"


PathMapper = Callable[[str], Destination]
"""Takes a file's path relative to the import root."""


class Message(NamedTuple):
    session: str
    directory: str
    timestamp: str
    is_prompt: bool
    text: str


class Section(NamedTuple):
    """A part of a file that becomes its own note. An empty `title` defaults to the file's title."""

    title: str
    body: str


Splitter = Callable[[str, str], list[Section]]
"""Takes a file's path and body, and returns the sections to import."""


def _build_single_section(file_path: str, body: str) -> list[Section]:
    return [Section("", body)]


class NoteSource(NamedTuple):
    """A directory of Markdown files."""

    name: str
    build_mapper: Callable[[str, str], PathMapper]
    """Takes the import root and this device's id."""
    default_paths: Callable[[Repo | None], list[str]] | None = None
    is_approvable: bool = True
    """Whether one confirmation may approve the whole import. Agent-written notes are reviewed individually."""
    split_sections: Splitter = _build_single_section


class MemoryToggle(NamedTuple):
    """A key in a JSON file of the checkout that disables a host's native memory when false."""

    file: str
    key: str


class NativeMemory(NamedTuple):
    """A host's built-in memory, as configured for one project."""

    title: str
    source: NoteSource
    home: str
    path: str
    is_enabled: bool
    is_collected: bool
    settings_paths: Sequence[str] = ()
    """The files that `is_collected` depends on."""
    toggle: MemoryToggle | None = None
    is_disabled_by_env: bool = False
    extra_paths: Sequence[str] = ()
    """Additional paths under `home` that no setting relocates."""


class TranscriptSource(NamedTuple):
    """A host's transcripts, one `.jsonl` or `.jsonl.zst` file per session."""

    name: str
    host: str
    host_title: str
    read_messages: Callable[[str, Callable[[int], None]], Iterator[Message]]
    """Takes a file path, and a callback for the line number of each unparsable row."""
    default_paths: Callable[[Repo | None], list[str]]
    list_likely_directories: Callable[[list[str]], list[str]] = lambda checkouts: []
    """Takes the roots of a project's checkouts, and returns the directories that a bounded search reads first."""


ImportSource = NoteSource | TranscriptSource
