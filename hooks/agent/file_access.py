"""Determine the files that a shell command reads or changes, and whether it only prints text that already exists."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from vaultline.hooks.agent import command_analysis
from vaultline.hooks.agent.shell.command import Command

_SEARCH_PROGRAMS = ("grep", "egrep", "fgrep", "rg", "ag", "ack", "select-string", "sls", "findstr")
_COMPARE_PROGRAMS = ("diff", "cmp")
_VIEWER_PROGRAMS = (
    *command_analysis.READ_PROGRAMS, *_SEARCH_PROGRAMS, *_COMPARE_PROGRAMS,
    "sed", "awk", "nl", "tac", "less", "more", "bat", "batcat", "cut", "sort", "uniq", "jq", "yq", "xxd", "od",
)  # fmt: skip
_GIT_VIEWER_SUBCOMMANDS = ("show", "diff", "blame", "log", "grep", "annotate", "cat-file")
_GIT_REMOVE_SUBCOMMANDS = ("rm", "mv")
_COPY_PROGRAMS = ("cp", "copy", "cpi", "copy-item")
_RENAME_PROGRAMS = ("ren", "rename-item")
_MAX_DIRECTORY_ENTRIES = 2000
_MAX_LITERALS = 200
_FILTER_OPTIONS = ("-g", "--glob", "--iglob", "--include")
_STRING_LITERAL = r"""['"](?P<path>[^'"\n]{1,300})['"]"""
_ASSIGNMENT_PATTERN = rf"\b(?P<name>\w{{1,40}}) *= *(?:(?:pathlib\.)?Path\()?{_STRING_LITERAL}"
# In inline code: a call that writes to `target`, which is a string literal or a variable.
_TARGET = r"""(['"][^'"\n]{1,300}['"]|\b\w{1,40})"""
_WRITE_CALL_PATTERNS = (
    rf"""open\({_TARGET}, *(?:mode *= *)?['"](?:[wax]|r\+)""",
    rf"{_TARGET}\)?\.(?:write_text|write_bytes|unlink)\(",
    rf"(?:os\.remove|unlink(?:Sync)?|(?:write|append)File(?:Sync)?|File\.write)\( *{_TARGET}",
)


def is_viewer(command: Command) -> bool:
    """Return whether `command` prints text from files, from the repository or from its input."""
    if command.program == "git":
        return command_analysis.GitCall(command).subcommand in _GIT_VIEWER_SUBCOMMANDS
    return command.program in _VIEWER_PROGRAMS


def is_predicate(command: Command) -> bool:
    """Return whether the exit code 1 of `command` is an answer, such as "no match", and not a failure."""
    if command.program == "git":
        return command_analysis.GitCall(command).subcommand in ("grep", "diff", "check-ignore")
    return command.program in (*_SEARCH_PROGRAMS, *_COMPARE_PROGRAMS, "test", "which")


def list_read_paths(command: Command) -> list[str]:
    """Return the existing files that `command` reads. Options, patterns and scripts are dropped, being no files."""
    paths = [command.resolve_path(name) for name in command.read_targets]
    if command.program == "git" and is_viewer(command):
        call = command_analysis.GitCall(command)
        names = [word.rpartition(":")[2] for word in call.options if not word.startswith("-")]  # as in `HEAD:a.py`
        paths += [command.resolve_path(name, call.directory) for name in names]
    elif is_viewer(command):
        paths += map(command.resolve_path, _list_viewer_operands(command))
    elif code := _get_inline_code(command):
        literals = (literal for literal in dict.fromkeys(re.findall(_STRING_LITERAL, code)) if "*" not in literal)
        paths += map(command.resolve_path, islice(literals, _MAX_LITERALS))
    return list(filter(os.path.isfile, command_analysis.expand_globs(paths)))


def _list_viewer_operands(command: Command) -> list[str]:
    operands = command_analysis.get_operands(command)
    if command.program not in _SEARCH_PROGRAMS:
        return [part for operand in operands for part in (operand, *operand.split(","))]  # a PowerShell array
    if "--files" in command.arguments:
        return []
    filters = command_analysis.get_option_values(command, _FILTER_OPTIONS)
    operands = [operand for operand in operands if operand not in filters]
    has_named_path = any(word.lower() in ("-path", "-literalpath") for word in command.arguments)
    return operands if has_named_path else operands[1:]  # the first is the pattern


def list_changed_paths(command: Command) -> list[str]:
    """Return the paths that `command` writes, moves or removes, with the files in a moved or removed directory."""
    paths = command_analysis.get_written_paths(command)
    is_recursive = command.program in (*command_analysis.REMOVE_PROGRAMS, *command_analysis.MOVE_PROGRAMS)
    if command.program in command_analysis.STREAM_EDITORS:  # a script may be among the operands
        targets = [command.resolve_path(name) for name in command.write_targets]
        paths = [*targets, *filter(os.path.isfile, command_analysis.expand_globs(paths))]
    elif command.program == "git":
        git_paths = _list_git_changes(command)
        paths += git_paths
        is_recursive = bool(git_paths) and command_analysis.GitCall(command).subcommand in _GIT_REMOVE_SUBCOMMANDS
    paths += map(command.resolve_path, _find_written_literals(_get_inline_code(command)))
    paths = list(command_analysis.expand_globs(paths))
    if command.program in (*command_analysis.MOVE_PROGRAMS, *_COPY_PROGRAMS):
        paths = _resolve_destination(command, paths)
    if is_recursive:
        paths += islice((file for path in list(paths) for file in _iter_tree(path)), _MAX_DIRECTORY_ENTRIES)
    return paths


def _resolve_destination(command: Command, paths: list[str]) -> list[str]:
    """Replace a destination directory in `paths` with the entries that `command` creates in it."""
    operands = command_analysis.get_operands(command)
    for name in command_analysis.get_destination(command):
        destination = command.resolve_path(name)
        if os.path.isdir(destination) and command.program not in _RENAME_PROGRAMS:
            sources = command_analysis.expand_globs(command.resolve_path(word) for word in operands if word != name)
            entries = [os.path.join(destination, os.path.basename(os.path.normpath(source))) for source in sources]
            return [*(path for path in paths if path != destination), *entries]
    return paths


def _list_git_changes(command: Command) -> list[str]:
    call = command_analysis.GitCall(command)
    options = set(call.options)
    paths = [command.resolve_path(word, call.directory) for word in call.options if not word.startswith("-")]
    is_index_only = not options.isdisjoint(("--cached", "--staged")) and "--worktree" not in options
    if is_index_only or not options.isdisjoint(("--dry-run", "-n")):
        return []
    if call.subcommand == "mv" and paths and os.path.isdir(paths[-1]):
        *sources, destination = paths
        return [*sources, *(os.path.join(destination, os.path.basename(source)) for source in sources)]
    if call.subcommand in _GIT_REMOVE_SUBCOMMANDS:
        return paths
    if call.subcommand in command_analysis.GIT_RESTORE_SUBCOMMANDS:  # an operand may be a branch
        return list(filter(os.path.isfile, command_analysis.expand_globs(paths)))
    return []


def _iter_tree(directory: str) -> Iterator[str]:
    """Yield the entries below `directory`, breadth first. A link is not followed, as `rm` and `mv` do not."""
    pending = [] if os.path.islink(directory) else [directory]
    for parent in pending:
        try:
            with os.scandir(parent) as entries:
                for entry in entries:
                    yield entry.path
                    if entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except OSError:
            continue


def _get_inline_code(command: Command) -> str:
    """Return the program text that `command` passes to an interpreter, as an argument or on standard input."""
    if not command.program.startswith(command_analysis.INTERPRETERS):
        return ""
    return "\n".join([*command.arguments, command.get_literal_input() or ""])


def _find_written_literals(code: str) -> list[str]:
    """Return the string literals that `code` opens for writing, directly or through a variable."""
    targets = {target for pattern in _WRITE_CALL_PATTERNS for target in re.findall(pattern, code)} if code else set()
    if not targets:
        return []
    literals = [target[1:-1] for target in sorted(targets) if target.startswith(("'", '"'))]
    return literals + [path for name, path in re.findall(_ASSIGNMENT_PATTERN, code) if name in targets]
