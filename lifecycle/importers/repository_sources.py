"""Find the decision records and other tools' rule files of a repository. `policies/offers.toml` lists their paths."""

import collections
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from vaultline.core import files, git
from vaultline.core.repository import Repo
from vaultline.lifecycle.store import listing
from vaultline.policies import read_data_file


class RepositorySource(NamedTuple):
    kind: Literal["decisions", "rules"]
    path: str
    """Relative to the repository's root, with forward slashes."""
    file_count: int
    is_directory: bool


def find_sources(repo: Repo, host_names: Sequence[str], max_file_bytes: int) -> list[RepositorySource]:
    """Return the sources that git does not ignore, except rules that each of `host_names` loads by itself.

    Ignored files are omitted because their text would become private, and they are often generated from tracked ones.
    """
    config = read_data_file("offers")
    pathspecs = [f"*{suffix}" for suffix in listing.NOTE_SUFFIXES]
    command = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *pathspecs)
    output = git.run_command(repo, *command, timeout=config["timeout_seconds"])
    note_paths = sorted(set(git.split_fields(output)))  # a file with a merge conflict is listed once per stage
    loaded_by = config["rules"]["loaded_by"]
    rule_sources = [
        source
        for source in (*_find_rule_directories(repo, note_paths), *_find_rule_files(repo, max_file_bytes))
        if not (host_names and all(source.path in loaded_by.get(name, ()) for name in host_names))
    ]
    return [*_find_decision_directories(repo, note_paths), *rule_sources]


def _is_regular_file(repo: Repo, path: str, max_bytes: float = float("inf")) -> bool:
    metadata = listing.read_metadata(repo.get_path(path))
    return bool(metadata and not metadata.problem and metadata.size <= max_bytes)


def _read_pointer(repo: Repo, pointer_file: str) -> str:
    """Return the normalized directory that `pointer_file` names, or "" if there is no such file."""
    if not _is_regular_file(repo, pointer_file):
        return ""
    return posixpath.normpath(os.fsdecode(files.read_bytes(repo.get_path(pointer_file)) or b"").strip())


def _find_decision_directories(repo: Repo, note_paths: list[str]) -> list[RepositorySource]:
    """Return the outermost directories of decision records, starting with the one that has the most."""
    config = read_data_file("offers")
    rules = config["decisions"]
    declared_directory = _read_pointer(repo, rules["pointer_file"])

    def find_directory(path: str) -> str:
        if path.startswith(f"{declared_directory}/"):
            return declared_directory
        names = path.split("/")[:-1]
        for depth, name in enumerate(map(str.lower, names), 1):
            if name in rules["excluded_directories"]:
                break
            if name in rules["directory_names"]:
                return "/".join(names[:depth])
        return ""

    def is_record(path: str) -> bool:
        words = re.findall(r"[a-z]+", posixpath.splitext(posixpath.basename(path))[0].lower())
        is_auxiliary = bool(words) and set(words) <= {*rules["auxiliary_words"], *rules["directory_names"]}
        return not is_auxiliary and _is_regular_file(repo, path)

    counts = collections.Counter(
        directory for path in note_paths if (directory := find_directory(path)) and is_record(path)
    )
    return [
        RepositorySource("decisions", directory, count, is_directory=True)
        for directory, count in counts.most_common(config["max_decision_directories"])
    ]


def _find_rule_directories(repo: Repo, note_paths: list[str]) -> Iterator[RepositorySource]:
    for directory in read_data_file("offers")["rules"]["directories"]:
        count = sum(path.startswith(f"{directory}/") and _is_regular_file(repo, path) for path in note_paths)
        if count:
            yield RepositorySource("rules", directory, count, is_directory=True)


def _split_rule_lines(content: bytes | None, shared_file: str) -> set[bytes]:
    """Return the lines of `content`, except blank ones, headings, comments and references to `shared_file`."""
    lines = filter(None, map(bytes.strip, (content or b"").splitlines()))
    return {line for line in lines if not line.startswith((b"#", b"<!--")) and shared_file.encode() not in line}


def _find_rule_files(repo: Repo, max_bytes: int) -> Iterator[RepositorySource]:
    """Yield the rule files that add to the shared file. Unstaged text is omitted: an import would make it private."""
    rules = read_data_file("offers")["rules"]
    shared_file = rules["shared_file"]
    shared_path = repo.get_path(shared_file)
    shared_content = files.read_bytes(shared_path) if os.path.isfile(shared_path) else None
    shared_lines = _split_rule_lines(shared_content, shared_file)
    for path in rules["files"]:
        if not _is_regular_file(repo, path, max_bytes):
            continue
        lines = _split_rule_lines(files.read_bytes(repo.get_path(path)), shared_file)
        staged_content = git.run_command(repo, "cat-file", "blob", f":0:{path}", exit_codes=(0, 128))
        if lines - shared_lines and lines <= _split_rule_lines(staged_content, shared_file):
            yield RepositorySource("rules", path, 1, is_directory=False)
