"""Collect the commands of a Bash script from its tree-sitter syntax tree."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from vaultline.hooks.agent.shell import grammars
from vaultline.hooks.agent.shell.command import Command
from vaultline.hooks.agent.shell.walker import Variable, Walker, concatenate_parts

_EXPANSION_NODES = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_ANSI_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def _unescape_quoted(content: str) -> str:
    return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", content) if "\\" in content else content


class BashWalker(Walker):
    def __init__(self, directory: str, variables: dict[str, Variable]) -> None:
        super().__init__(directory, variables)
        self._functions: dict[str, tuple[bytes, Node]] = {}

    def parse_source(self, source: bytes) -> Node:
        return grammars.parse_bash(source)

    def visit_node(self, node: Node, upstream: list[Command], redirects: Sequence[Node] = ()) -> list[Command]:
        children = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "redirected_statement":
                body = node.child_by_field_name("body")
                redirects = [*(child for child in children if child != body), *redirects]
                if body:
                    return self.visit_node(body, upstream, redirects)
                return self._visit_command([], upstream, redirects)
            # The grammar attaches the redirections of the last command to the whole list or pipeline.
            case "list" | "negated_command" if children:
                return self.visit_nodes(children[:-1], upstream) + self.visit_node(children[-1], upstream, redirects)
            case "pipeline" if children:
                for stage in children[:-1]:
                    upstream = self.create_subshell().visit_node(stage, upstream)
                return self.visit_node(children[-1], upstream, redirects)
            case "command" | "declaration_command":
                return self._visit_command(node.children, upstream, redirects)
            case "variable_assignment" | "file_redirect":
                return self._visit_command([node], upstream, redirects)
        redirection = self.create_command()
        self._apply_redirects(redirects, redirection)
        outputs = self._visit_compound(node, children, upstream)
        for command in outputs:
            command.write_targets += map(redirection.resolve_path, redirection.write_targets)
            command.read_targets += map(redirection.resolve_path, redirection.read_targets)
            command.input = command.input or redirection.input
            command.substitutions += redirection.substitutions
        return self._visit_heredoc_continuation(redirects, outputs)

    def _visit_compound(self, node: Node, children: list[Node], upstream: list[Command]) -> list[Command]:
        match node.type:
            case "subshell" | "command_substitution" | "process_substitution":
                return self.create_subshell().visit_nodes(children, upstream)
            case "for_statement" if children:
                header = self.create_command()
                values = self.evaluate_nodes(node.children_by_field_name("value"), header)
                if values:
                    self.set_variable(self.get_text(children[0]), values, header.substitutions)
                return self.visit_loop(node.children_by_field_name("body"), upstream)
            case "while_statement" | "c_style_for_statement":
                return self.visit_loop(children, upstream)
            case "function_definition" if len(children) > 1:
                name, body, *_ = children
                self.create_subshell().visit_node(body, [])  # `trap` or another process may call it
                self._functions[self.get_text(name)] = self.source, body
                return []
        return self.visit_nodes(children, upstream)

    def _visit_command(self, nodes: list[Node], upstream: list[Command], redirects: Sequence[Node]) -> list[Command]:
        command = self.create_command(upstream)
        redirects = [*(node for node in nodes if node.type.endswith("_redirect")), *redirects]
        has_command_name = any(node.type == "command_name" for node in nodes)
        for node in nodes:
            if node.type == "variable_assignment":
                assignment = self._evaluate_assignment(node, command, is_persistent=not has_command_name)
                (command.words or command.variables).append(assignment)  # after `export`, it is an argument
            elif not node.type.endswith("_redirect") and node.type != "comment":
                command.words += self._evaluate_argument(node, command)
        self._apply_redirects(redirects, command)
        outputs = self.record_command(command)
        if command.program == "read" and command.arguments and command.input:
            self.set_variable(command.arguments[-1], [command.input], command.substitutions)
        elif command.words and command.words[0] in self._functions:
            command.upstream += self._call_function(command)
        return self._visit_heredoc_continuation(redirects, outputs)

    def _call_function(self, call: Command) -> list[Command]:
        """Visit the function's body with the arguments of `call`. A recursive call is not followed."""
        name = call.words[0]
        definition = self._functions.pop(name)
        scope = self.create_subshell()
        scope.source, body = definition
        for index, argument in enumerate(call.arguments, start=1):
            scope.variables[str(index)] = Variable([argument], call.substitutions)
        scope.variables["@"] = scope.variables["*"] = Variable(call.arguments, call.substitutions)
        outputs = scope.visit_node(body, list(call.upstream))
        self._functions[name] = definition
        return outputs

    def _evaluate_assignment(self, node: Node, command: Command, is_persistent: bool) -> str:
        name = self.get_text(node.children[0])
        values = self.evaluate_nodes(node.children_by_field_name("value"), command)
        if any(child.type == "+=" for child in node.children):
            previous_values = self.expand_variable(name, command) or []
            is_array = node.children[-1].type == "array"
            values = previous_values + values if is_array else concatenate_parts([previous_values, values])
        if is_persistent:
            self.set_variable(name, values, command.substitutions)
        return f"{name}={' '.join(values)}"

    def _apply_redirects(self, redirects: Sequence[Node], command: Command) -> None:
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                command.input = self._evaluate_heredoc(redirect, command)
                for argument in redirect.children_by_field_name("argument"):
                    command.words += self._evaluate_argument(argument, command)
                self._apply_redirects(redirect.children_by_field_name("redirect"), command)
            elif destinations := redirect.children_by_field_name("destination"):
                target, *arguments = destinations  # the grammar counts the arguments that follow as destinations
                operator = self.get_span(redirect.start_byte, target.start_byte).strip().lstrip("0123456789")
                self._apply_file_redirect(operator, self.evaluate_node(target, command), command)
                for argument in arguments:
                    command.words += self._evaluate_argument(argument, command)

    def _apply_file_redirect(self, operator: str, targets: list[str], command: Command) -> None:
        if operator == "<<<":
            command.input = " ".join(targets)
        elif ">" not in operator:
            command.read_targets += targets
        else:  # `>&2` names a file descriptor
            command.write_targets += [word for word in targets if not (operator.endswith("&") and word.isdecimal())]

    def _visit_heredoc_continuation(self, redirects: Sequence[Node], outputs: list[Command]) -> list[Command]:
        """In `cat <<EOF | b` and `cat <<EOF && b`, the grammar makes `b` a child of the redirection."""
        for redirect in redirects:
            for child in redirect.named_children:
                if child.type == "pipeline":
                    outputs = self.visit_node(child, outputs)
            outputs = outputs + self.visit_nodes(redirect.children_by_field_name("right"), [])
        return outputs

    def _evaluate_heredoc(self, redirect: Node, command: Command) -> str:
        parts = {child.type: child for child in redirect.named_children}
        if not ("heredoc_start" in parts and "heredoc_body" in parts):
            return ""
        body = parts["heredoc_body"]
        content = self.source[body.start_byte : body.end_byte]
        is_quoted = any(character in self.get_text(parts["heredoc_start"]) for character in "'\"\\")
        if is_quoted or not (b"$" in content or b"`" in content):
            return self.get_span(body.start_byte, body.end_byte)
        # In a body, the grammar misses backticks and indented expansions. It finds both in a double-quoted string.
        masked = bytearray(content.replace(b'"', b"_"))
        for child in body.named_children:
            if child.type in _EXPANSION_NODES:
                span = slice(child.start_byte - body.start_byte, child.end_byte - body.start_byte)
                masked[span] = content[span]
        scope = self.create_subshell()
        root = scope.load_source(b': "%b "' % content, b': "%b "' % bytes(masked))
        strings = [node for statement in root.children for node in statement.children_by_field_name("argument")]
        return " ".join(scope.evaluate_nodes(strings, command)).removesuffix(" ")

    def _evaluate_argument(self, node: Node, command: Command) -> list[str]:
        """Evaluate `node` as `evaluate_node` does, and apply word splitting to an unquoted expansion."""
        if node.type == "command_name" and node.children:
            node = node.children[0]
        words = self.evaluate_node(node, command)
        return [field for word in words for field in word.split()] if node.type in _EXPANSION_NODES else words

    def evaluate_node(self, node: Node, command: Command) -> list[str]:
        content = self.get_text(node)
        match node.type:
            case "word":
                return self._evaluate_word(content, command) if "\\" in content or "$" in content else [content]
            case "raw_string":
                return [content[1:-1]]
            case "ansi_c_string":
                return [re.sub(r"(?s)\\(.)", lambda match: _ANSI_C_ESCAPES.get(match[1], match[1]), content[2:-1])]
            case "string":
                expansions = [child for child in node.named_children if child.type in _EXPANSION_NODES]
                start = self.source.find(b'"', node.start_byte) + 1
                return self.interpolate_span(start, node.end_byte - 1, expansions, _unescape_quoted, command)
            case "concatenation":
                return concatenate_parts([self.evaluate_node(child, command) for child in node.children])
            case "array":
                return [word for child in node.named_children for word in self._evaluate_argument(child, command)]
            case "command_substitution" | "process_substitution":
                return self._evaluate_substitution(node, command)
            case "simple_expansion" | "expansion":
                return self._evaluate_variable(node, command)
        self.visit_nodes(node.named_children, [])
        return [content]

    def _evaluate_word(self, content: str, command: Command) -> list[str]:
        """Remove backslashes, and expand any variable whose `$` was masked."""
        parts = [
            (self.expand_variable(name, command) or [f"${{{name}}}"]) if name else [escaped or literal]
            for escaped, name, literal in re.findall(r"(?s)\\(.)|\$(\w+)|(.[^\\$]*)", content)
        ]
        return concatenate_parts(parts)

    def _evaluate_substitution(self, node: Node, command: Command) -> list[str]:
        if self.get_text(node).startswith(">("):
            self.visit_node(node, [command])
            return ["/dev/stdout"]
        return self.substitute_output(self.visit_node(node, []), command)

    def _evaluate_variable(self, node: Node, command: Command) -> list[str]:
        """Operators are ignored, except that an unassigned variable takes the default of `${NAME:-default}`."""
        if not node.named_children:
            return [self.get_text(node)]
        name_node, *operands = node.named_children
        name, _, _subscript = self.get_text(name_node).partition("[")
        operand_values = [self.evaluate_node(operand, command) for operand in operands]
        values = self.expand_variable(name, command)
        if values is not None:
            return values
        has_default = any(child.type in (":-", "-", ":=", "=") for child in node.children)
        return concatenate_parts(operand_values) if has_default else [f"${{{name}}}"]
