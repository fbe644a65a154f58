"""Parse a script into its simple commands."""

import re
from collections.abc import Iterable

from vaultline.hooks.agent.shell import nested_scripts
from vaultline.hooks.agent.shell.bash import BashWalker
from vaultline.hooks.agent.shell.command import POWERSHELL, Command
from vaultline.hooks.agent.shell.powershell import PowerShellWalker
from vaultline.hooks.agent.shell.walker import Script, Variable

_MAX_SHELL_DEPTH = 4


def parse_script(script_text: str, directory: str, dialect: str) -> Script:
    """Return every command of `script_text`, in any compound statement, substitution or nested shell.

    `directory` is the initial working directory, and `dialect` is `BASH` or `POWERSHELL`. Nothing is executed.
    """
    return _parse_nested(script_text, dialect, Command(directory), {}, depth=0)


def parse_dialects(script_text: str, directory: str, dialects: Iterable[str]) -> Script:
    """Parse `script_text` in each of `dialects` until one finds no syntax error, and return all the commands found."""
    script = Script()
    for dialect in dialects:
        attempt = parse_script(script_text, directory, dialect)
        script.commands += attempt.commands
        script.has_syntax_error = attempt.has_syntax_error
        if not script.has_syntax_error:
            break
    return script


def split_commands(script_text: str, directory: str) -> list[Command]:
    """Split `script_text` at separators and spaces, ignoring quotes. It approximates a script with a syntax error."""
    commands = []
    for fragment in re.split(r"[\n;&|(){}`]|\b(?:then|do|else|if)\s", re.sub("[\"']", "", script_text)):
        command = Command(directory)
        command.words = fragment.split()
        command.write_targets = re.findall(r">\s*([^\s>]+)", fragment)
        command.strip_wrappers()
        commands.append(command)
    return commands


def _parse_nested(script_text: str, dialect: str, shell: Command, variables: dict[str, Variable], depth: int) -> Script:
    """Parse the script that `shell` runs. Its commands inherit the input, the variables and the output of `shell`."""
    walker_class = PowerShellWalker if dialect == POWERSHELL else BashWalker
    walker = walker_class(shell.directory, dict(variables))
    walker.is_in_loop = shell.is_in_loop or "xargs" in shell.wrapper
    for assignment in shell.variables:
        name, _, value = assignment.partition("=")
        walker.variables[name] = Variable([value], shell.substitutions)
    script = walker.script
    try:
        shell.upstream += walker.walk_script(script_text, list(shell.upstream))
    except RecursionError:
        script.has_syntax_error = True
    commands, script.commands = script.commands, []
    for command in commands:
        command.variables = shell.variables + command.variables
        script.commands.append(command)
        nested_dialect, nested_text = nested_scripts.get_nested_script(command)
        if nested_text and depth == _MAX_SHELL_DEPTH:
            script.has_syntax_error = True
        elif nested_text:
            nested_script = _parse_nested(nested_text, nested_dialect, command, walker.variables, depth + 1)
            script.commands += nested_script.commands
            script.has_syntax_error |= nested_script.has_syntax_error
    return script
