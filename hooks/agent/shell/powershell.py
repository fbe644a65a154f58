"""Collect the commands of a PowerShell script from its tree-sitter syntax tree."""

import re
from collections.abc import Iterable

from tree_sitter import Node

from vaultline.hooks.agent.shell import grammars
from vaultline.hooks.agent.shell.command import Command
from vaultline.hooks.agent.shell.walker import Walker, concatenate_parts

_LOOP_NODES = ("foreach_statement", "for_statement", "while_statement", "do_statement")
_SUBEXPRESSION_NODES = ("sub_expression", "parenthesized_expression", "array_expression", "script_block_expression")
_LITERAL_NODES = ("string_literal", "hash_literal_expression")
_REDIRECTION_NODES = ("redirection", "redirections")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_FILE_METHOD_PATTERN = r"(?i)\[(?:system\.)?io\.file\]::(write|append|read)all"


def _unescape_expandable(content: str) -> str:
    return re.sub(r'(?s)`(.)|"(")', lambda match: match[2] or _ESCAPES.get(match[1], match[1]), content)


class PowerShellWalker(Walker):
    def parse_source(self, source: bytes) -> Node:
        return grammars.parse_powershell(source)

    def visit_node(self, node: Node, upstream: list[Command]) -> list[Command]:
        match node.type:
            case "command":
                return self._visit_command(node, upstream)
            case "pipeline_chain" | "assignment_value":
                return self._visit_pipeline(node, upstream)
            case "assignment_expression":
                return self._visit_assignment(node)
            case "foreach_statement" if len(node.named_children) > 2:
                *_, variable, collection, body = node.named_children
                header = self.create_command()
                values = self._evaluate_statements([collection], header)
                self.set_variable(self._get_variable_name(variable), values, header.substitutions)
                return self.visit_loop([body], upstream)
            case node_type if node_type in _LOOP_NODES:
                return self.visit_loop(node.named_children, upstream)
        return self.visit_nodes(node.named_children, upstream)

    def _visit_pipeline(self, node: Node, upstream: list[Command]) -> list[Command]:
        outputs: list[Command] = []
        for stage in node.named_children:
            if stage.type in _REDIRECTION_NODES:
                for command in outputs:
                    self._apply_redirection(stage, command)
            elif stage.type.endswith(("command", "_statement", "pipeline", "pipeline_chain", "assignment_expression")):
                outputs = self.visit_node(stage, outputs or upstream)
            elif stage.type != "comment":  # an expression, which becomes a command that only outputs its value
                command = self.create_command()
                command.input = "\n".join(self.evaluate_node(stage, command))
                outputs = self.record_command(command)
        return outputs

    def _visit_command(self, node: Node, upstream: list[Command]) -> list[Command]:
        command = self.create_command(upstream)
        elements = [element for group in node.children_by_field_name("command_elements") for element in group.children]
        previous_end = -1
        for element in (*node.children_by_field_name("command_name"), *elements):
            if element.type in _REDIRECTION_NODES:
                self._apply_redirection(element, command)
            elif element.type not in ("command_argument_sep", "comment"):
                words = self.evaluate_node(element, command)
                if element.start_byte == previous_end and command.words:  # adjacent elements are one argument
                    words = concatenate_parts([[command.words.pop()], words])
                command.words += words
                previous_end = element.end_byte
        return self.record_command(command)

    def _apply_redirection(self, node: Node, command: Command) -> None:
        for child in node.named_children:
            if child.type != "redirected_file_name":
                self._apply_redirection(child, command)
            elif (target := "".join(self.evaluate_node(child, command))) != "${null}" and ">" in self.get_text(node):
                command.write_targets.append(target)

    def _visit_assignment(self, node: Node) -> list[Command]:
        """An assignment to `$env:NAME` is recorded as Bash's `export NAME=value`."""
        target, operator, *_ = node.named_children
        name = self._get_variable_name(target)
        command = self.create_command()
        values = self._evaluate_statements(node.children_by_field_name("value"), command)
        if self.get_text(operator) == "+=":
            values = (self.expand_variable(name, command) or []) + values
        self.set_variable(name, values, command.substitutions)
        assignment = f"{name}={' '.join(values)}"
        if "env:" in self.get_text(target).lower():
            command.words = ["export", assignment]
        else:
            command.variables = [assignment]
        self.record_command(command)
        return []

    def _get_variable_name(self, node: Node) -> str:
        """Return the name in upper case for an environment variable, else in lower case. Names are case-insensitive."""
        _, _, qualified_name = self.get_text(node).replace("@", "$").rpartition("$")  # after any `[type]`
        scope, _, name = qualified_name.strip("{}").lower().rpartition(":")
        return name.upper() if scope == "env" else name

    def _evaluate_statements(self, statements: Iterable[Node], command: Command) -> list[str]:
        """Return the output of `statements`, with one word for each element of an array or hash table literal."""
        words = []
        for statement in statements:
            node = statement
            while node.named_child_count == 1 and node.type not in ("command", *_LITERAL_NODES):
                (node,) = node.named_children
            if node.type in (*_LITERAL_NODES, "array_literal_expression"):
                words += self.evaluate_node(node, command)
            elif outputs := self.visit_node(statement, []):
                words += self.substitute_output(outputs, command)
        return words

    def evaluate_node(self, node: Node, command: Command) -> list[str]:
        content = self.get_text(node)
        children = node.named_children
        match node.type:
            case "verbatim_string_characters":
                return [content[1:-1].replace("''", "'")]
            case "verbatim_here_string_characters":
                return [content[2:-2].strip("\r\n")]
            case "expandable_string_literal" | "expandable_here_string_literal":
                quote_length = 2 if content.startswith("@") else 1
                start, end = self.source.find(b'"', node.start_byte) + 1, node.end_byte - quote_length
                strings = self.interpolate_span(start, end, children, _unescape_expandable, command)
                return [string.strip("\r\n") for string in strings]
            case "variable":
                name = self._get_variable_name(node)
                values = self.expand_variable(name, command)
                return ["~" if name == "home" else f"${{{name}}}"] if values is None else values
            case "concatenated_command_argument" | "expandable_bareword" | "additive_expression" | "path_command_name":
                parts = [self.evaluate_node(child, command) for child in children]
                return concatenate_parts(parts) if parts else [content]
            case "invocation_expression" if method := re.match(_FILE_METHOD_PATTERN, content):
                return self._evaluate_file_method(method[1].lower(), children[-1], command)
            case "script_block_expression":  # it may receive the pipeline's input, and run once for each item
                return self.substitute_output(self.visit_loop(children, command.upstream), command)
            case node_type if node_type in _SUBEXPRESSION_NODES:
                return self._evaluate_statements(children, command)
            case "pipeline":  # the value of a hash table entry
                return self._evaluate_statements([node], command)
            case "hash_entry":  # splatting passes it as a named parameter
                key, *arguments = self.evaluate_nodes(children, command) or [""]
                return [f"-{key}", *arguments]
            case "command_argument_sep" | "comment" | "member_name" | "type_literal" | "format_operator":
                return []
            case "expression_with_unary_operator" if content.startswith("-"):  # an option such as `-1`
                self.visit_node(node, [])
                return [content]
        return self.evaluate_nodes(children, command) if children else [_unescape_expandable(content)]

    def _evaluate_file_method(self, verb: str, arguments: Node, command: Command) -> list[str]:
        """Record a call such as `[IO.File]::WriteAllText(path, text)` as a command with a redirection."""
        call = self.create_command()
        path, *values = self.evaluate_node(arguments, call) or [""]
        (call.read_targets if verb == "read" else call.write_targets).append(path)
        call.input = "" if verb == "read" else "\n".join(values)
        outputs = self.record_command(call)
        return self.substitute_output(outputs, command) if verb == "read" else []
