"""Extract the script that a command passes to another shell, as in `bash -c`, `eval` and `echo … | sh`."""

import re
from itertools import takewhile

from vaultline.hooks.agent.shell.command import BASH, POWERSHELL, Command

_POSIX_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
SHELLS = (*_POSIX_SHELLS, "pwsh", "powershell", "cmd", "invoke-expression", "iex")
_POSIX_VALUE_OPTION_PATTERN = r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file"
_PWSH_VALUE_OPTION_PATTERN = r"-(?:ex\w*|ep|w\w*|inp\w*|if|o\w*)"  # such as -ExecutionPolicy and -WindowStyle


def get_nested_script(command: Command) -> tuple[str, str]:
    """Return the dialect and the text of the script that `command` runs. The text is empty if there is none."""
    arguments = command.arguments
    match command.program:
        case program if program in _POSIX_SHELLS:
            return BASH, _get_posix_script(command)
        case "pwsh" | "powershell":
            return POWERSHELL, _get_powershell_script(command)
        case "invoke-expression" | "iex":
            return POWERSHELL, _join_from_first_operand(arguments) or command.get_literal_input() or ""
        case "cmd":  # cmd has no grammar; PowerShell's also treats backslashes as literal
            words = _get_words_after(arguments, r"(?i)//?[ck]")
            return POWERSHELL, " ".join(words).replace(" & ", " ; ")
        case "eval" | "watch":
            return BASH, _join_from_first_operand(arguments)
        case "trap":
            return BASH, _join_from_first_operand(arguments[:-1])
        case "su" | "script" | "flock":
            return BASH, "".join(_get_words_after(arguments, r"-[a-z]*c|--command")[:1])
        case "find":
            import shlex

            words = _get_words_after(arguments, r"-(?:exec|ok)(?:dir)?")
            return BASH, shlex.join(takewhile(lambda word: word not in (";", "+"), words))
    return BASH, ""


def _get_words_after(words: list[str], option_pattern: str) -> list[str]:
    return next((words[index + 1 :] for index, word in enumerate(words) if re.fullmatch(option_pattern, word)), [])


def _join_from_first_operand(words: list[str]) -> str:
    return next((" ".join(words[index:]) for index, word in enumerate(words) if not re.match(r"-|\d+$", word)), "")


def _get_posix_script(command: Command) -> str:
    flags = ""
    words = iter(command.arguments)
    for word in words:
        if not word.startswith(("-", "+")):
            if "c" in flags:
                return word
            if "s" not in flags:  # `word` is a script file, and standard input is its data
                return ""
        elif not word.startswith("--"):
            flags += word
        if re.fullmatch(_POSIX_VALUE_OPTION_PATTERN, word):
            next(words, None)
    return command.get_literal_input() or ""


def _get_powershell_script(command: Command) -> str:
    """PowerShell accepts any unambiguous prefix of a parameter's name."""
    words = iter(command.arguments)
    for word in words:
        option = word.lower()
        if option == "-":
            break
        if not option.startswith("-"):
            return " ".join([word, *words])
        if option == "-ec" or "-encodedcommand".startswith(option):
            import base64

            try:
                return base64.b64decode(next(words, "")).decode("utf-16-le", "replace")
            except ValueError:  # PowerShell rejects it too
                return ""
        if re.fullmatch(_PWSH_VALUE_OPTION_PATTERN, option):
            next(words, None)
    return command.get_literal_input() or ""
