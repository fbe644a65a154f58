"""Find the program in the words of a command, behind wrappers and runners such as `sudo`, `uv run` and `npx`."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

_UV_OPTIONS = (
    "--with", "--from", "--project", "--directory", "--python", "-p", "--package", "--group", "--extra", "--env-file",
    "--only-group", "--no-group", "--with-requirements",
)  # fmt: skip
_NODE_OPTIONS = ("-p", "--package", "-w", "--workspace")
# Each program that runs the rest of its arguments as a command, with its options that take a value.
_WRAPPERS = {
    "builtin": (),
    "bundle exec": (),
    "command": (),
    "coproc": (),
    "doas": ("-u",),
    "env": ("-u", "--unset", "-C", "--chdir"),
    "exec": ("-a",),
    "nice": ("-n",),
    "nohup": (),
    "setsid": (),
    "stdbuf": ("-i", "-o", "-e"),
    "sudo": ("-u", "-g", "--user", "--group"),
    "time": ("-f", "-o"),
    "timeout": ("-s", "-k", "--signal", "--kill-after"),
    "xargs": ("-I", "-n", "-P", "-L", "-d", "-a", "-s"),
    "pipx run": ("--spec", "--python"),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run", "pixi run"), ("-n", "--name", "-p", "--prefix", "-e")),
    **dict.fromkeys(("uvx", "uv run", "poetry run", "pipenv run", "pdm run", "hatch run"), _UV_OPTIONS),
    **dict.fromkeys(("npx", "pnpx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn dlx"), _NODE_OPTIONS),
}


class WrapperChain(NamedTuple):
    wrapper_indexes: list[int]
    """The index of each wrapper's first word."""
    program_index: int
    """The index of the program that the last wrapper runs, or the number of words if there is none."""
    variables: list[str]
    """The `NAME=value` assignments before the program."""


@functools.lru_cache(maxsize=256)  # the rules ask for each command's program dozens of times
def get_program_name(word: str) -> str:
    _, _, name = word.replace("\\", "/").rpartition("/")
    return name.lower().removesuffix(".exe")


def is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()


def parse_wrappers(words: Sequence[str]) -> WrapperChain:
    wrapper_indexes = []
    variables = []
    index = 0
    value_options: tuple[str, ...] | None = None
    while index < len(words):
        word = words[index]
        program = get_program_name(word)
        subcommand = " ".join([program, *words[index + 1 : index + 2]])
        if name := next(filter(_WRAPPERS.__contains__, (subcommand, program)), ""):
            wrapper_indexes.append(index)
            value_options = _WRAPPERS[name]
            index += name != program
        elif value_options is None:
            break
        elif word in value_options:
            index += 1
        elif is_assignment(word):
            variables.append(word)
        elif not re.match(r"-|[\d.]+[smhd]?$", word):  # an option, or the duration of `timeout`
            break
        index += 1
    return WrapperChain(wrapper_indexes, min(index, len(words)), variables)
