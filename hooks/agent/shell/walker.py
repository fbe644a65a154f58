"""The state and the operations that the Bash and PowerShell syntax tree walkers share."""

import copy
import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self

from vaultline.hooks.agent.shell.command import DIRECTORY_PROGRAMS, UNKNOWN_OUTPUT, Command, get_literal_output

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_EXPANSIONS = 64  # of one word that contains arrays or loop variables
_MAX_VALUE_GROWTH = 8  # the maximum length of a variable's value, as a multiple of the length of its script


class Variable:
    """`values` has several items for an array or a loop variable. `sources` are the commands that produced them."""

    def __init__(self, values: list[str], sources: Iterable[Command] = ()) -> None:
        self.values = values
        self.sources = list(dict.fromkeys(sources))


class Script:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        """Every simple command in execution order, so a substitution precedes the command that contains it."""
        self.has_syntax_error = False
        """If true, `commands` may be incomplete."""


class Walker:
    """Collects the commands of one script. A subclass implements the first three methods for its grammar."""

    def __init__(self, directory: str, variables: dict[str, Variable]) -> None:
        self.script = Script()
        self.source = b""
        self.directory = directory
        self.variables = variables
        self.is_in_loop = False
        self._previous_directory = directory
        self._directory_stack: list[str] = []
        self._max_value_length = 0

    def parse_source(self, source: bytes) -> Node:
        """Return the root node of the syntax tree."""
        raise NotImplementedError

    def visit_node(self, node: Node, upstream: list[Command]) -> list[Command]:
        """Record the commands in the statement `node`, and return those that write to its standard output."""
        raise NotImplementedError

    def evaluate_node(self, node: Node, command: Command) -> list[str]:
        """Return the words that `node` expands to, and add its substitutions to `command`."""
        raise NotImplementedError

    def walk_script(self, script_text: str, upstream: list[Command]) -> list[Command]:
        source = script_text.encode("utf-8", "replace")
        self._max_value_length = max(self._max_value_length, _MAX_VALUE_GROWTH * len(source))
        return self.visit_node(self.load_source(source, source), upstream)

    def load_source(self, source: bytes, masked_source: bytes) -> Node:
        """Return the root node of `masked_source`, whose nodes are then read from `source`."""
        root = self.parse_source(masked_source)
        self.source = source
        self.script.has_syntax_error |= root.has_error
        return root

    def create_subshell(self) -> Self:
        """Return a walker for the same script whose directory and variable changes do not affect this one."""
        subshell = copy.copy(self)
        subshell.variables = dict(self.variables)
        subshell._directory_stack = list(self._directory_stack)
        return subshell

    def get_text(self, node: Node) -> str:
        return self.get_span(node.start_byte, node.end_byte).strip()

    def get_span(self, start: int, end: int) -> str:
        return self.source[start:end].decode("utf-8", "replace")

    def visit_nodes(self, nodes: Iterable[Node], upstream: list[Command]) -> list[Command]:
        return [command for node in nodes for command in self.visit_node(node, upstream)]

    def visit_loop(self, nodes: Iterable[Node], upstream: list[Command]) -> list[Command]:
        was_in_loop, self.is_in_loop = self.is_in_loop, True
        outputs = self.visit_nodes(nodes, upstream)
        self.is_in_loop = was_in_loop
        return outputs

    def evaluate_nodes(self, nodes: Iterable[Node], command: Command) -> list[str]:
        return [word for node in nodes for word in self.evaluate_node(node, command)]

    def create_command(self, upstream: Iterable[Command] = ()) -> Command:
        command = Command(self.directory)
        command.upstream = list(upstream)
        command.is_in_loop = self.is_in_loop
        return command

    def record_command(self, command: Command) -> list[Command]:
        command.strip_wrappers()
        self.script.commands.append(command)
        self._update_directory(command)
        return [command]

    def _update_directory(self, command: Command) -> None:
        operation = DIRECTORY_PROGRAMS.get(command.program)
        if operation == "pop":
            self.directory = self._directory_stack.pop() if self._directory_stack else self.directory
        elif operation:
            if operation == "push":
                self._directory_stack.append(self.directory)
            target = next((word for word in command.arguments if word == "-" or not word.startswith("-")), "~")
            directory = self._previous_directory if target == "-" else command.resolve_path(target)
            self._previous_directory, self.directory = self.directory, directory

    def set_variable(self, name: str, values: list[str], sources: Iterable[Command]) -> None:
        if sum(map(len, values)) + len(values) > self._max_value_length:  # repeated doubling grows exponentially
            self.script.has_syntax_error = True
        else:
            self.variables[name] = Variable(values, sources)

    def expand_variable(self, name: str, command: Command) -> list[str] | None:
        """Return the values of the variable `name`, or None if the script has not assigned it."""
        variable = self.variables.get(name)
        if variable is None:
            return [self.directory] if name in ("PWD", "pwd") else None
        command.substitutions += variable.sources
        return variable.values

    def substitute_output(self, outputs: list[Command], command: Command) -> list[str]:
        command.substitutions += outputs
        output = get_literal_output(outputs)
        return [UNKNOWN_OUTPUT if output is None else output.rstrip("\n")]

    def interpolate_span(
        self, start: int, end: int, expansions: Iterable[Node], unescape: Callable[[str], str], command: Command
    ) -> list[str]:
        """Expand the source from `start` to `end`, in which all but the `expansions` nodes is literal text."""
        parts = []
        for node in expansions:
            node_source = self.source[node.start_byte : node.end_byte]
            node_start = node.end_byte - len(node_source.lstrip())  # a node may include the whitespace before it
            parts += [[unescape(self.get_span(start, node_start))], self.evaluate_node(node, command)]
            start = node.end_byte
        return concatenate_parts([*parts, [unescape(self.get_span(start, end))]])


def concatenate_parts(parts: list[list[str]]) -> list[str]:
    """Join the adjacent `parts` of a word. A part with several values produces one word for each."""
    combinations = itertools.product(*(values or [""] for values in parts))
    return ["".join(combination) for combination in itertools.islice(combinations, _MAX_EXPANSIONS)]
