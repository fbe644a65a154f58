"""Commands that register external directories of notes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from vaultline.cli.decorators import define_command, get_workspace
from vaultline.cli.render.output import Line
from vaultline.cli.render.skipped import render_skipped
from vaultline.core import text
from vaultline.lifecycle import directory_registration

if TYPE_CHECKING:
    pass

_SCOPE_LABELS = {"project": "this project", "personal": "every project"}
_personal_option = click.option(
    "--global", "--personal", "is_personal", is_flag=True, help="For every project. Needs a personal vault."
)


@click.group("folder", epilog="Example: vaultline folder add ~/Notes")
def directory_group() -> None:
    """Serve your own folders of notes, where they are."""


def _render_added_directory(result: directory_registration.AddResult) -> Iterator[Line]:
    yield from render_skipped(result["skipped"])
    if result["skipped"]:
        yield f"Not served: {len(result['skipped'])} skipped."
    verb = "Serving" if result["added"] else "Already serving"
    note_count = text.format_count(result["notes"] or 0, "note")
    scope = _SCOPE_LABELS[result["scope"]]
    yield f"{verb} {note_count} from {result['path']} to {scope}. Nothing there is ever written to."


@define_command("add", "folder add ~/Notes", _render_added_directory, group=directory_group)
@click.argument("directory", metavar="DIR", type=click.Path(readable=False))
@_personal_option
def add_directory(directory: str, is_personal: bool) -> directory_registration.AddResult:
    """Serve a folder's Markdown as approved memory."""
    return directory_registration.add_directory(get_workspace(), directory, is_personal)


@define_command(
    "remove",
    "folder remove ~/Notes",
    "{path} is no longer served or guarded. Its files are untouched.",
    group=directory_group,
)
@click.argument("directory", metavar="DIR", type=click.Path(readable=False))
@_personal_option
def remove_directory(directory: str, is_personal: bool) -> directory_registration.DirectoryRef:
    """Stop serving a folder, given by its path or its name."""
    return directory_registration.remove_directory(get_workspace(), directory, is_personal)


def _render_directories(result: directory_registration.ListResult) -> Iterator[Line]:
    for row in result["folders"]:
        details = ["missing" if row["notes"] is None else text.format_count(row["notes"], "note")]
        if row["withheld"]:
            details.append(f"{row['withheld']} withheld")
        details.append(f"for {_SCOPE_LABELS[row['scope']]}")
        if not row["private"]:
            details.append("not private")
        style = "red" if row["missing"] else "dim"
        yield [(row["name"], "bold"), (f"  {row['path']}  ", ""), (", ".join(details), style)]
    if not result["folders"]:
        yield "No folder is served. `vaultline folder add DIR` adds one."


@define_command("list", "folder list", _render_directories, group=directory_group)
def list_directories() -> directory_registration.ListResult:
    """List the folders that are served here."""
    return directory_registration.list_directories(get_workspace())
