"""Shared command infrastructure: decorators, options, the workspace and confirmation prompts."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any

import click

from vaultline.cli.render import output
from vaultline.cli.render.output import Line
from vaultline.core import text
from vaultline.core.errors import RefusedError
from vaultline.hooks import hosts
from vaultline.hooks.setup import deferred_memory_switch
from vaultline.lifecycle.maintenance import post_write
from vaultline.lifecycle.sessions.escaping import escape_result

if TYPE_CHECKING:
    from vaultline.lifecycle.maintenance.projects import ProjectSet
    from vaultline.lifecycle.workspace import Workspace

Function = Callable[..., Any]

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
lease_option = click.option("--lease-id", metavar="ID", help="Your lease, from `begin`.")
all_projects_option = click.option(
    "--all-projects", is_flag=True, help="Take in every project on this computer. Not from a chat."
)
positive_int = click.IntRange(min=1)


def define_command[ResultT: Mapping[str, object]](
    name: str,
    example: str,
    render: Callable[[ResultT], Iterable[Line]] | str,
    is_failure: Callable[[ResultT], object] | None = None,
    group: click.Group | None = None,
) -> Callable[[Callable[..., Mapping[str, object]]], click.Command]:
    """Make a command of a function that returns a result. `render` is a function, or a format string of its fields."""

    def decorate_function(function: Function) -> click.Command:
        @functools.wraps(function)
        def invoke_command(as_json: bool, **arguments: object) -> int:
            result = function(**arguments)
            workspace: Workspace | None = click.get_current_context().meta.get("workspace")
            if workspace and workspace.session:  # a model reads this output
                result = escape_result(result)
            if as_json:
                output.print_json(result)
            else:
                output.print_lines([render.format(**result)] if isinstance(render, str) else render(result))
                for warning in result.get("warnings", ()):
                    output.print_lines([[(f"warning: {warning}", "yellow")]], stderr=True)
            _finish_command()
            return 1 if is_failure and is_failure(result) else 0

        return define_raw_command(name, example, group)(invoke_command)

    return decorate_function


def define_raw_command(
    name: str, example: str, group: click.Group | None = None
) -> Callable[[Function], click.Command]:
    """Make a command of a function that prints its own output and returns an exit code."""

    def decorate_function(function: Function) -> click.Command:
        command: click.Command = (group or click).command(name, epilog=f"\b\nExample:\n  vaultline {example}")(function)
        command.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."))
        return command

    return decorate_function


def get_workspace() -> Workspace:
    """Return the current command's workspace, opening it on first use."""
    from vaultline.lifecycle.sessions import caller

    meta = click.get_current_context().meta
    if "workspace" not in meta:
        meta["workspace"] = caller.open_current_workspace(hosts.get_session_variables())
    workspace: Workspace = meta["workspace"]
    return workspace


def get_projects() -> ProjectSet:
    """Return all projects on this machine, opening them on first use."""
    from vaultline.lifecycle.maintenance.projects import open_all_projects

    meta = click.get_current_context().meta
    if "projects" not in meta:
        meta["projects"] = open_all_projects(hosts.get_session_variables())
    projects: ProjectSet = meta["projects"]
    return projects


def _finish_command() -> None:
    meta = click.get_current_context().meta
    if "projects" in meta:
        for project_workspace in get_projects().workspaces:
            _run_post_write(project_workspace)
    workspace: Workspace | None = meta.get("workspace")
    if workspace is None:
        return
    if workspace.session:
        output.print_lines(workspace.session.receipts, stderr=True)
    _run_post_write(workspace)


def _run_post_write(workspace: Workspace) -> None:
    post_write.process_writes(workspace)
    if any(vault.was_written for vault in workspace.unverified_vaults):
        deferred_memory_switch.complete_switches(workspace)


def is_json_requested() -> bool:
    return bool(click.get_current_context().params.get("as_json"))


def can_prompt() -> bool:
    has_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    return has_terminal and not is_json_requested()


def ask_yes_no(question: str, lines: Iterable[Line] = (), default: bool = False) -> bool:
    if not can_prompt():
        return False
    output.print_lines(lines, stderr=True)
    return click.confirm(text.escape_controls(question), default, err=True)


def require_confirmation(question: str, lines: Iterable[Line], yes: bool, fix_hint: str = "add --yes") -> None:
    """Raise RefusedError unless `yes` or the user confirms. Without a terminal, print `lines` and `fix_hint`."""
    if yes or ask_yes_no(question, lines):
        return
    if can_prompt():
        raise RefusedError("nothing was changed")
    output.print_lines(lines, stderr=True)
    raise RefusedError("nothing was changed", f"to go ahead, {fix_hint}")


def _read_body(file: IO[bytes]) -> str:
    max_bytes = get_workspace().policy.limits.note_bytes
    data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        limit = text.format_size(max_bytes)
        raise RefusedError(f"nothing was written: --body-file is over the limit of {limit}", "split it")
    return text.decode_bytes(data, "--body-file")


def add_body_options(function: Function) -> Function:
    """Add `--title`, `--body` and `--body-file`. The last two are joined and passed as `body`."""

    @click.option("--title", required=True)
    @click.option("--body", default="", help="The text, in Markdown.")
    @click.option("--body-file", type=click.File("rb"), metavar="FILE|-", help="Read the text from a file.")
    @functools.wraps(function)
    def invoke_with_body(body: str, body_file: IO[bytes] | None, **arguments: object) -> object:
        if body_file:
            body = "\n\n".join(filter(None, (body, _read_body(body_file))))
        return function(body=body, **arguments)

    return invoke_with_body
