"""One simple command of a script, with its words expanded and its redirections attached."""

import os
import re

from vaultline.core import command_words, paths

BASH = "bash"
POWERSHELL = "powershell"
UNKNOWN_OUTPUT = "$(...)"
"""The value of a command substitution whose output is not known before it runs."""

PRINT_PROGRAMS = ("echo", "printf", "write-output", "write")
DIRECTORY_PROGRAMS = {
    **dict.fromkeys(("cd", "chdir", "sl", "set-location"), "set"),
    **dict.fromkeys(("pushd", "push-location"), "push"),
    **dict.fromkeys(("popd", "pop-location"), "pop"),
}

_PASSTHROUGH_PROGRAMS = ("", "cat", "out-string")  # without operands, these copy their input to their output


class Command:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.variables: list[str] = []
        """The `NAME=value` assignments that precede the program. An assignment statement has no `words`."""
        self.wrapper: list[str] = []
        """The words that precede the program, such as `timeout 60` or `uv run`."""
        self.words: list[str] = []
        """The program and its arguments. A variable that the script does not assign remains as `${NAME}`."""
        self.write_targets: list[str] = []
        self.read_targets: list[str] = []
        self.input = ""
        """The text of a here-document, a here-string or a PowerShell expression."""
        self.upstream: list[Command] = []
        """The commands whose output is piped into this one."""
        self.substitutions: list[Command] = []
        """The commands whose output is part of `words`, `variables` or `input`, also through a variable."""
        self.is_in_loop = False

    @property
    def program(self) -> str:
        return command_words.get_program_name(self.words[0]) if self.words else ""

    @property
    def arguments(self) -> list[str]:
        return self.words[1:]

    def resolve_path(self, word: str, directory: str = "") -> str:
        return paths.resolve_path(directory or self.directory, os.path.expandvars(word.replace("\0", "")))

    def strip_wrappers(self) -> None:
        """Move leading wrapper programs from `words` to `wrapper`, and their assignments to `variables`."""
        chain = command_words.parse_wrappers(self.words)
        self.variables += chain.variables
        self.wrapper, self.words = self.words[: chain.program_index], self.words[chain.program_index :]

    def get_preceding_commands(self, commands: list[Command]) -> list[Command]:
        """Return those of the script's `commands` that may run before this one. In a loop, any other may."""
        if self.is_in_loop:
            return [other for other in commands if other is not self]
        return commands[: commands.index(self)]

    def get_data_sources(self) -> list[Command]:
        """Return this command and each command whose output reaches it, directly or indirectly."""
        sources = [self]
        visited = {self}
        for source in sources:
            unvisited = [other for other in (*source.upstream, *source.substitutions) if other not in visited]
            visited.update(unvisited)
            sources += unvisited
        return sources

    def get_literal_input(self) -> str | None:
        """Return the standard input if the script states it literally, else None."""
        if self.input:
            return self.input
        return None if self.read_targets else get_literal_output(self.upstream)

    def get_literal_output(self) -> str | None:
        """Return the standard output if the script states it literally, else None."""
        if self.program in PRINT_PROGRAMS:
            _, *operands = self.words
            if operands and re.fullmatch(r"-[neE]+|%s(?:\\n)?", operands[0]):
                del operands[0]
            return " ".join(operands)
        return self.get_literal_input() if self.program in _PASSTHROUGH_PROGRAMS and not self.arguments else None


def get_literal_output(commands: list[Command]) -> str | None:
    """Return the combined standard output of `commands` if all of it is literal, else None."""
    outputs = [output for command in commands if (output := command.get_literal_output()) is not None]
    return "\n".join(outputs) if commands and len(outputs) == len(commands) else None
