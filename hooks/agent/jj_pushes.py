"""Check an agent's `jj git push` before it starts, since jj runs no pre-push hook."""

import os

from vaultline.core import repository
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.hooks.agent import command_analysis, deny_rules
from vaultline.hooks.agent.shell import nested_scripts
from vaultline.hooks.agent.shell.command import DIRECTORY_PROGRAMS, PRINT_PROGRAMS, Command
from vaultline.hooks.git import jujutsu, submodules
from vaultline.hooks.git.jujutsu import PUSH_SUBCOMMAND, JjCall
from vaultline.hooks.hosts.events import Event
from vaultline.lifecycle.workspace import ProjectContext
from vaultline.policies import OVERLAY_NAME

_UNCHECKABLE_DENIAL = "Jujutsu runs no git hooks, and this push cannot be checked beforehand"
_GERRIT_UPLOAD = ["gerrit", "upload"]
_READ_ONLY_PROGRAMS = ("", "pwd", "ls", *DIRECTORY_PROGRAMS, *PRINT_PROGRAMS, *command_analysis.READ_PROGRAMS)
_READ_ONLY_SUBCOMMANDS = ("status", "st", "log", "diff", "show", "root")
_MAX_ALIAS_DEPTH = 8


def get_denial(event: Event, command: Command, commands: list[Command]) -> str:
    """Return the reason to deny the `jj` command `command`, or "". `commands` is its whole script."""
    directory = command.resolve_path(JjCall(command.arguments).repository_path or os.curdir)
    root = jujutsu.find_workspace_root(directory)
    repo = jujutsu.find_git_repository(root) if root else None
    project_context = submodules.get_project_context(repo or repository.find_repo(directory))
    is_jj_only = root and not repo
    if not (jujutsu.is_guarded(project_context) or (is_jj_only and os.path.exists(os.path.join(root, OVERLAY_NAME)))):
        return ""
    call = JjCall(_expand_aliases(command.arguments, root))
    if call.subcommand not in (PUSH_SUBCOMMAND, _GERRIT_UPLOAD) or call.is_help or "--dry-run" in call.options:
        return ""
    event.may_publish = True
    if repo is None or call.subcommand == _GERRIT_UPLOAD:
        return f"{_UNCHECKABLE_DENIAL}: only `jj git push` in a colocated repository can. Ask the user to push."
    if not _is_predictable(call, command, commands):
        return (
            f"{_UNCHECKABLE_DENIAL}. Run `jj git push` in a call of its own, after the commands that change files or "
            "commits, with literal arguments and no --config."
        )
    return _check_push(project_context, directory, call)


def _check_push(project_context: ProjectContext, directory: str, call: JjCall) -> str:
    try:
        report = jujutsu.check_push(project_context, directory, call.options)
    except VaultlineError as error:
        return f"{_UNCHECKABLE_DENIAL}: {describe_error(error)}."
    if not report.exit_code:
        return ""
    if report.findings:
        return f"{deny_rules.format_denial(report)} Change the commits that contain it before you push."
    return f"{_UNCHECKABLE_DENIAL}: {report.blocking_gaps[0]['path']} could not be read. Ask the user to push."


def _expand_aliases(arguments: list[str], workspace_root: str) -> list[str]:
    """Replace an alias in `arguments` by its definition. jj does not allow an alias to shadow `git`."""
    aliases = None
    for _ in range(_MAX_ALIAS_DEPTH):
        name = "".join(JjCall(arguments).subcommand[:1])
        if not (workspace_root and name in arguments) or name in ("git", *_READ_ONLY_SUBCOMMANDS):
            break
        aliases = jujutsu.read_aliases(workspace_root) if aliases is None else aliases
        if name not in aliases:
            break
        index = arguments.index(name)
        arguments = [*arguments[:index], *aliases[name], *arguments[index + 1 :]]
    return arguments


def _is_predictable(call: JjCall, command: Command, commands: list[Command]) -> bool:
    """Return whether a dry run now shows what `command` will push.

    The hook runs outside the host's sandbox, so it never passes on configuration, which can name programs.
    """
    if command.variables or "xargs" in command.wrapper:
        return False
    if any("$" in option or option.startswith("--config") for option in call.options):
        return False
    return all(map(_is_read_only, command.get_preceding_commands(commands)))


def _is_read_only(command: Command) -> bool:
    if any(not path.endswith("/dev/null") for path in command_analysis.get_written_paths(command)):
        return False
    if command.program == "jj":
        return "".join(JjCall(command.arguments).subcommand[:1]) in _READ_ONLY_SUBCOMMANDS
    _, nested_script = nested_scripts.get_nested_script(command)  # its commands are checked separately
    return command.program in _READ_ONLY_PROGRAMS or bool(nested_script and command.program in nested_scripts.SHELLS)
