"""Describe a tool call as an `Activity`: the files that it reads and edits, its commands, and its failure output."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from vaultline import policies
from vaultline.core import paths, text
from vaultline.core.repository import Repo
from vaultline.hooks import hosts
from vaultline.hooks.hosts.events import EditCall, Event, ReadCall, ShellCall
from vaultline.lifecycle.delivery.activity import Activity

if TYPE_CHECKING:
    from vaultline.hooks.agent.shell.command import Command

OWN_PROGRAMS = ("vaultline", "agent-vault")
_SILENT_PROGRAMS = ("", "export", "set", "true", "tee", "ls", "pwd", "wc", "find", "source", ".")
_MAX_PATHS = 4000
_MAX_PATH_CHARS = 1024
_MAX_RESULT_SCRIPT_CHARS = 1 << 16
_MAX_RESULT_COMMANDS = 200
_MAX_OUTPUT_CHARS = 1 << 16
_UNEXPANDED_PATTERN = r"\$[{(]"


def build_activity(event: Event, repo: Repo | None, commands: list[Command] | None = None) -> Activity:
    """Return what the tool call of `event` does in `repo`. An MCP call and a `vaultline` command do nothing.

    `commands` is the result of `list_commands`, if the caller has it.
    """
    match event.call:
        case ReadCall(read_paths):
            existing_paths = [path for path in _resolve_paths(event.directory, read_paths) if not os.path.isdir(path)]
            activity = Activity(read_paths=_make_relative(existing_paths, repo))
        case EditCall(edits):
            edited_paths = _resolve_paths(event.directory, (edit.path for edit in edits))
            activity = Activity(edited_paths=_make_relative(edited_paths, repo))
        case ShellCall():
            activity = _build_shell_activity(event, event.call, repo, commands or list_commands(event, event.call))
        case _:
            activity = Activity()
    return activity._replace(loaded_directories=list_loaded_directories(event, repo))


def build_command_activity(line: str, directory: str, repo: Repo | None) -> Activity:
    """Return what the shell command `line` would do if it ran in `directory`. Nothing is executed."""
    call = ShellCall("", line, ("powershell", "bash") if os.name == "nt" else ("bash",), {})
    return build_activity(Event(host_name="", kind="tool_call", directory=directory, call=call), repo)


def build_edit_activity(path: str, directory: str, repo: Repo | None) -> Activity:
    """Return the activity of editing `path`, which is absolute or relative to `directory`."""
    return Activity(edited_paths=_make_relative(_resolve_paths(directory, [path]), repo))


def list_loaded_directories(event: Event, repo: Repo | None) -> list[str]:
    """Return the absolute paths of `event.rule_directories`. A linked worktree's also stand for the main one's."""
    roots = [repo.root, repo.main_root] if repo else [os.path.abspath(event.directory)]
    return list(dict.fromkeys(os.path.join(root, name) for root in roots for name in event.rule_directories))


def _resolve_paths(directory: str, names: Iterable[str]) -> list[str]:
    return [paths.resolve_path(directory, name) for name in names]


def _make_relative(file_paths: Iterable[str], repo: Repo | None) -> list[str]:
    """Return those of `file_paths` that are in a worktree of `repo`, relative to it. A link also yields its target."""
    if repo is None:
        return []
    prefixes: dict[str, str | None] = {}
    relative_paths = []
    for path in islice(dict.fromkeys(file_paths), _MAX_PATHS):
        if len(path) > _MAX_PATH_CHARS:
            continue
        for alias in (path, os.path.realpath(path)) if os.path.islink(path) else (path,):
            directory, name = os.path.split(os.path.abspath(alias))
            if directory not in prefixes:
                prefixes[directory] = _find_prefix(directory, repo)
            if (prefix := prefixes[directory]) is not None:
                relative_paths.append(prefix + name)
    return list(dict.fromkeys(relative_paths))


def _find_prefix(directory: str, repo: Repo) -> str | None:
    """Return the path of `directory` in its worktree with a trailing slash, or None if no worktree contains it."""
    worktree = repo.find_worktree(directory)
    if worktree is None:
        return None
    return f"{worktree.get_relative_path(os.path.realpath(directory))}/".removeprefix("./")


def _build_shell_activity(event: Event, call: ShellCall, repo: Repo | None, all_commands: list[Command]) -> Activity:
    from vaultline.hooks.agent import file_access

    commands = [command for command in all_commands if command.program not in OWN_PROGRAMS]
    read_paths = [path for command in commands for path in file_access.list_read_paths(command)]
    edited_paths = [path for command in commands for path in list_edited_paths(command, call)]
    activity = Activity(
        read_paths=_make_relative(read_paths, repo),
        edited_paths=_make_relative(edited_paths, repo),
        commands=[words for command in commands if (words := command.wrapper + command.words)],
    )
    if event.kind != "tool_result" or len(commands) < len(all_commands):  # Vaultline's own output quotes notes
        return activity
    return _add_output(activity, event, call, commands)


def list_commands(event: Event, call: ShellCall) -> list[Command]:
    from vaultline.hooks.agent.shell import parser

    # Before a call, every command counts, since a rule may deny it. The hook's timeout bounds that work.
    script_text = call.script[:_MAX_RESULT_SCRIPT_CHARS] if event.kind == "tool_result" else call.script
    script = parser.parse_dialects(script_text, event.directory, call.dialects)
    if event.kind == "tool_result":
        del script.commands[_MAX_RESULT_COMMANDS:]
    elif script.has_syntax_error:  # a shell runs the lines before the error
        script.commands += parser.split_commands(script_text, event.directory)
    if call.dialects[0] == "powershell" and os.sep == "/":  # PowerShell accepts backslashes on every platform
        for command in script.commands:
            command.directory = command.directory.replace("\\", "/")
            for words in (command.words, command.read_targets, command.write_targets):
                words[:] = [word.replace("\\", "/") for word in words]
    return script.commands


def list_edited_paths(command: Command, call: ShellCall) -> list[str]:
    from vaultline.hooks.agent import file_access

    if command.program in call.patch_parsers:
        edits = call.patch_parsers[command.program](command.get_literal_input() or command.words[-1])
        return _resolve_paths(command.directory, (edit.path for edit in edits))
    return [path for path in file_access.list_changed_paths(command) if not re.search(_UNEXPANDED_PATTERN, path)]


def _add_output(activity: Activity, event: Event, call: ShellCall, commands: list[Command]) -> Activity:
    """Add the output of `event` to `activity` if a command failed, or if one may have failed unnoticed."""
    from vaultline.hooks.agent import file_access

    if not (commands and event.call_output.strip()) or event.call_status == "interrupted":
        return activity
    # A compiler's first error is at the start, and a test summary at the end.
    output = text.truncate_middle(event.call_output, _MAX_OUTPUT_CHARS, "\n")
    exit_code = hosts.get_host(event.host_name).read_exit_code(event)
    has_failed = bool(exit_code) or event.call_status == "failed"
    # After `&&`, the exit code may be an earlier command's.
    is_answer = exit_code == 1 and file_access.is_predicate(commands[-1])
    if has_failed and not is_answer:
        return activity._replace(failure_output=output)
    if exit_code == 0:
        commands = commands if re.search(r"[|;\n]", call.script.strip()) else []
    programs = [command for command in (commands[:-1] if exit_code == 0 else commands) if is_program(command)]
    if not programs or _prints_stored_text(commands):
        return activity
    if re.search(policies.read_data_file("commands")["failure_pattern"], output):
        return activity._replace(failure_output=output)
    return activity._replace(unverified_output=output)


def is_program(command: Command) -> bool:
    """Return whether `command` does work that may fail, unlike a viewer, a filter or a shell builtin."""
    from vaultline.hooks.agent import file_access
    from vaultline.hooks.agent.shell import nested_scripts
    from vaultline.hooks.agent.shell.command import DIRECTORY_PROGRAMS, PRINT_PROGRAMS

    if command.program in (*_SILENT_PROGRAMS, *PRINT_PROGRAMS, *DIRECTORY_PROGRAMS) or file_access.is_viewer(command):
        return False
    _, nested_text = nested_scripts.get_nested_script(command)
    return not nested_text  # the commands of a nested script are listed too


def _prints_stored_text(commands: list[Command]) -> bool:
    """Return whether one of `commands` prints text other than a program's output, piped or saved by the script."""
    from vaultline.hooks.agent import file_access

    log_paths = {
        command.resolve_path(name)
        for command in commands
        for name in (*command.write_targets, *(command.arguments if command.program == "tee" else ()))
        if any(map(is_program, command.get_data_sources()))
    }
    for command in filter(file_access.is_viewer, commands):
        read_paths = file_access.list_read_paths(command)
        if not (log_paths.issuperset(read_paths) and (read_paths or command.upstream)):
            return True
    return False
