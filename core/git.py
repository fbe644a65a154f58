"""Run git commands and read git objects. No other module starts git."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Protocol

from vaultline.core import process
from vaultline.core.errors import VaultlineError


class Repo(Protocol):
    """The attributes of `repository.Repo` that this module uses."""

    root: str
    git_dir: str


# Read objects exactly as stored: no replace refs, no grafts, and no lazy fetch from a partial clone's remote.
_ENVIRONMENT = {
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.path.join(os.path.dirname(__file__), "no-grafts"),
    "GIT_FLUSH": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_CONFIG_OVERRIDES = (
    "core.fsmonitor=false",
    "core.packedGitWindowSize=1m",  # with a few large windows, git repeatedly unmaps one that it needs next
    "core.packedGitLimit=48m",
    "core.deltaBaseCacheLimit=32m",
    "log.showSignature=false",
)
# Git sets these for its hooks. They must be removed before running git on another repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
# Two batches fit in a pipe buffer (4 KiB on Windows), so a write never blocks.
_REQUEST_BATCH_SIZE = 24 if sys.platform == "win32" else 60
_SKIP_CHUNK_BYTES = 1 << 20
_OBJECT_ID_LENGTHS = (40, 64)  # SHA-1 and SHA-256
SHORT_ID_LENGTH = 10
RAW_DIFF_OPTIONS = ("--raw", "-z", "-r", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
_EXECUTABLE_NAME = "git.exe" if sys.platform == "win32" else "git"  # a git.cmd would pass our arguments through a shell


class GitError(VaultlineError):
    """Git is missing, failed or timed out."""


def _build_command(
    repo: Repo | str, arguments: Iterable[str], allow_network: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Return git's argument list and environment. `repo` is the project's repository, or an unrelated directory."""
    environment = {**os.environ, **_ENVIRONMENT}
    if isinstance(repo, str):
        directory = repo
        for name in _REPOSITORY_VARIABLES:
            environment.pop(name, None)
    else:
        directory = repo.root
        if "GIT_DIR" in environment:
            environment["GIT_DIR"] = repo.git_dir
    if not allow_network:
        environment["GIT_ALLOW_PROTOCOL"] = ""
    return [_require_executable(), "-C", directory, *_format_config_options(_CONFIG_OVERRIDES), *arguments], environment


def _format_config_options(settings: Iterable[str]) -> list[str]:
    return [argument for setting in settings for argument in ("-c", setting)]


def _start_coprocess(repo: Repo, *arguments: str) -> process.Coprocess:
    return process.Coprocess(*_build_command(repo, arguments))


def _require_executable() -> str:
    executable = process.find_executable(_EXECUTABLE_NAME)
    if executable is None:
        raise GitError("git was not found", "install it and put it on PATH")
    return executable


def run_command(
    repo: Repo | str,
    *arguments: str,
    stdin: bytes = b"",
    exit_codes: Iterable[int] = (0,),
    env: Mapping[str, str] | None = None,
    allow_network: bool = False,
    timeout: float | None = None,
    interactive: bool = False,
) -> bytes:
    command, environment = _build_command(repo, arguments, allow_network)
    environment.update(env or {})
    try:
        result = process.run_command(command, stdin=stdin, env=environment, timeout=timeout, interactive=interactive)
    except process.ProcessTimeoutError as error:
        raise GitError(error.cause, "try again later") from None
    if result.returncode not in exit_codes:
        cause = _extract_error_line(result.stderr) or f"exit {result.returncode}"
        raise GitError(f"git failed: {cause}")
    return result.stdout


def _extract_error_line(stderr: bytes) -> str:
    """Return the first line of `stderr` that starts with "fatal" or "error", or else its last line."""
    lines = stderr.decode("utf-8", "replace").strip().splitlines()
    return next((line for line in lines if line.startswith(("fatal", "error"))), lines[-1] if lines else "")


class PendingCommand:
    """A read-only git command that runs concurrently until its output is read."""

    def __init__(self, repo: Repo, *arguments: str) -> None:
        self._repo = repo
        self._arguments = arguments
        self._process = _start_coprocess(repo, *arguments)
        self._output: bytes | None = None

    def read_output(self) -> bytes:
        if not self._process.stdout.closed:
            output = self._process.stdout.read()
            self._output = output if self._process.close() else None
        if self._output is None:
            self._output = run_command(self._repo, *self._arguments)  # rerun to raise GitError with the cause
        return self._output

    def read_prefix(self, size: int) -> bytes:
        """Read at most `size` bytes of the output, and close the process. A git failure raises no error."""
        output = self._process.stdout.read(size)
        self._process.close()
        return output

    def __del__(self) -> None:
        if hasattr(self, "_process") and not self._process.stdout.closed:
            self._process.close()


def start_staged_diff(repo: Repo, base: str = "HEAD") -> PendingCommand:
    return PendingCommand(repo, "diff-index", "--cached", "--ita-invisible-in-index", *RAW_DIFF_OPTIONS, base, "--")


def try_command(repo: Repo | str, *arguments: str) -> str:
    """Return the stripped output of a git command, or "" if it fails."""
    try:
        return os.fsdecode(run_command(repo, *arguments)).strip()
    except GitError:
        return ""


def read_config(repo: Repo | str, section: str) -> dict[str, str]:
    """Return the last value of each key in the config `section`, or nothing if git fails."""
    entries = try_command(repo, "config", "-z", "--get-regexp", rf"^{section}\.").split("\0")
    return {key: value.strip() for key, _, value in (entry.partition("\n") for entry in entries if entry)}


def resolve_revision(repo: Repo | str, revision: str) -> str:
    return try_command(repo, "rev-parse", "--verify", "-q", "--end-of-options", revision)


def is_object_id(value: str) -> bool:
    return len(value) in _OBJECT_ID_LENGTHS and not value.strip("0123456789abcdef")


def filter_existing(repo: Repo, object_ids: Iterable[str]) -> list[str]:
    """Return those of `object_ids` that are full ids of objects in `repo`, in order and without duplicates."""
    request = join_fields(filter(is_object_id, dict.fromkeys(object_ids)), "\n")
    response = run_command(repo, "cat-file", "--batch-check=%(objectname)", stdin=request).decode() if request else ""
    return list(filter(is_object_id, response.splitlines()))


def list_refs(repo: Repo, prefix: str) -> dict[str, str]:
    listing = run_command(repo, "for-each-ref", "--format=%(objectname) %(refname)", prefix)
    rows = (line.partition(" ") for line in listing.decode("utf-8", "replace").split("\n") if line)
    return {name: oid for oid, _, name in rows}


def is_ancestor(repo: Repo | str, ancestor: str, descendant: str) -> bool:
    try:
        run_command(repo, "merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant)
    except GitError:
        return False
    return True


def split_fields(output: bytes) -> list[str]:
    """Split the output of a `-z` command."""
    *terminated, _rest = output.decode("utf-8", "surrogateescape").split("\0")
    return terminated


def join_fields(names: Iterable[str], terminator: str = "\0") -> bytes:
    return "".join(name + terminator for name in names).encode("utf-8", "surrogateescape")


def list_tracked(repo: Repo, *paths: str) -> list[str]:
    """List the tracked files at or below `paths`, matched case-insensitively."""
    return split_fields(run_command(repo, "ls-files", "-z", "--", *(f":(literal,icase){path}" for path in paths)))


def filter_ignored(repo: Repo | str, paths: Iterable[str], *settings: str) -> set[str]:
    """Return the `paths` that match an ignore rule, even if they are missing or tracked."""
    options = _format_config_options(settings)
    names = join_fields("./" + path for path in paths)  # a leading colon would be pathspec magic
    output = run_command(repo, *options, "check-ignore", "--no-index", "-z", "--stdin", stdin=names, exit_codes=(0, 1))
    return {name.removeprefix("./") for name in split_fields(output)}


class ObjectStream:
    """A single-pass stream of one object's content."""

    def __init__(self, source: IO[bytes], kind: str, size: int) -> None:
        self._source = source
        self.kind = kind
        self.size = size
        self._remaining_bytes = size

    def read(self, size: int = -1) -> bytes:
        size = self._remaining_bytes if size < 0 else min(size, self._remaining_bytes)
        data = self._source.read(size)
        if len(data) != size:
            raise GitError("git returned a truncated object", "run `git fsck`")
        self._remaining_bytes -= size
        return data

    def skip_remaining(self) -> None:
        while self._remaining_bytes:
            self.read(_SKIP_CHUNK_BYTES)
        self._source.read(1)  # the newline after each object


class ObjectReader:
    """Reads objects through one `git cat-file` process."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._process = _start_coprocess(repo, "cat-file", "--batch")
        self._has_pending_response = False

    def preload_index(self) -> ObjectReader:
        """Send a dummy request, so that git loads the index concurrently."""
        self._send_requests([":.git"])
        self._has_pending_response = True
        return self

    def __enter__(self) -> ObjectReader:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close_nowait()

    def iter_objects(self, object_ids: Iterable[str]) -> Iterator[tuple[str, ObjectStream | None]]:
        """Request `object_ids` now, and yield each with its stream, or None if missing. Exhaust it before reuse."""
        if self._process.parent_pid != os.getpid():  # a forked worker needs its own git process
            self._process = _start_coprocess(self._repo, "cat-file", "--batch")
        elif self._has_pending_response:
            self._read_response()
        self._has_pending_response = False
        names = list(object_ids)
        self._send_requests(names[:_REQUEST_BATCH_SIZE])
        if len(names) > 1:
            self._process.grow_pipe_buffer()
        return self._iter_responses(names)

    def _iter_responses(self, names: list[str]) -> Iterator[tuple[str, ObjectStream | None]]:
        for start in range(0, len(names), _REQUEST_BATCH_SIZE):
            self._send_requests(names[start + _REQUEST_BATCH_SIZE : start + 2 * _REQUEST_BATCH_SIZE])
            for name in names[start : start + _REQUEST_BATCH_SIZE]:
                body = self._read_response()
                yield name, body
                if body:
                    body.skip_remaining()

    def read_object(self, name: str, max_bytes: int = -1) -> bytes | None:
        """Read up to `max_bytes` of the object `name`, an id or `revision:path`. Return None if it is missing."""
        (data,) = (body.read(max_bytes) if body else None for _, body in self.iter_objects([name]))
        return data

    def _send_requests(self, names: list[str]) -> None:
        with contextlib.suppress(OSError):  # git has exited; `_read_response` reports the cause
            self._process.stdin.write(join_fields(names, "\n"))
            self._process.stdin.flush()

    def _read_response(self) -> ObjectStream | None:
        header = self._process.stdout.readline()
        if header.endswith((b" missing\n", b" submodule\n")):
            return None
        if not header:
            run_command(self._repo, "rev-parse")  # raises GitError with the cause if git cannot open the repository
            raise GitError("git could not read the repository", "run `git fsck`")
        _, kind, size = header.split()
        return ObjectStream(self._process.stdout, kind.decode(), int(size))
