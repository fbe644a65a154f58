"""Commands for delivered files, preserved originals and the sweeper."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from vaultline.cli.decorators import ask_yes_no, define_command, get_workspace
from vaultline.cli.render.output import Line
from vaultline.core import paths, text
from vaultline.hooks import hosts
from vaultline.lifecycle.maintenance import retention
from vaultline.lifecycle.outbox import sweeper
from vaultline.lifecycle.outbox.activation import Outbox
from vaultline.lifecycle.sessions.retention import RetentionDays
from vaultline.lifecycle.workspace import get_current_context

if TYPE_CHECKING:
    from vaultline.lifecycle.maintenance.outbox_operations import InspectionWithExpiry
    from vaultline.lifecycle.memory.originals import Inspection, PreservePlan, PreserveResult
    from vaultline.lifecycle.outbox.delivered_files import DeliveryResult
    from vaultline.lifecycle.schedulers import SweeperStatus


def _render_delivery(result: DeliveryResult) -> Iterator[Line]:
    yield from result["files"]
    yield f"expires_at: {result['expires_at']}"


@define_command("deliver", "deliver --slug report report.pdf", _render_delivery)
@click.option("--slug", required=True, help="A short name for the package.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def deliver_files(slug: str, files: tuple[str, ...]) -> DeliveryResult:
    """Copy files to the outbox, which keeps them until the time that is printed."""
    from vaultline.lifecycle.outbox import delivered_files

    return delivered_files.deliver_files(Outbox(get_current_context()), slug, files)


def _render_inspection(result: Inspection) -> Iterator[Line]:
    fields = {**result, "size": f"{result['size']} bytes"}
    for key in ("file", "size", "digest", "expires_at", "destination", "reason"):
        if fields.get(key):
            yield [(f"{key}: ", "dim"), (str(fields[key]), "")]
    problems = [f"line {item['line'] or 1} {item['message']} ({item['rule']})" for item in result["findings"]]
    problems += result["unscanned"]
    yield [("privacy scan: ", "dim"), ("; ".join(problems), "yellow") if problems else ("nothing found", "")]


@define_command("inspect", "inspect report.pdf", _render_inspection)
@click.argument("file")
def inspect_file(file: str) -> InspectionWithExpiry:
    """Show a file's size, digest, expiry and privacy scan."""
    from vaultline.lifecycle.maintenance import outbox_operations

    return outbox_operations.inspect_file(get_current_context(), file)


def _is_proposal(result: PreservePlan | PreserveResult) -> bool:
    return "path" not in result


def _render_preserve(result: PreservePlan | PreserveResult) -> Iterator[Line]:
    if _is_proposal(result):
        yield from _render_inspection(result)
        yield "Nothing was copied. To approve, pass that --digest."
    else:
        yield f"preserved: {result.get('path')}"


@define_command("preserve", 'preserve report.pdf --reason "The signed copy"', _render_preserve, is_failure=_is_proposal)
@click.argument("file")
@click.option("--to", metavar="PATH", help="Its place under 40-documents/.")
@click.option("--digest", metavar="D", help="The digest that you approve. Needed when there is no terminal.")
@click.option("--reason", default="", help="Why its exact form matters.")
def preserve_file(file: str, to: str | None, digest: str | None, reason: str) -> PreservePlan | PreserveResult:
    """Keep an original file in the vault."""
    from vaultline.lifecycle.memory import originals

    if digest is None:
        proposal = originals.plan_preservation(get_workspace(), file, to, reason)
        if not ask_yes_no("Copy it to the vault?", _render_inspection(proposal)):
            return proposal
        digest = proposal["digest"]
    return originals.preserve_file(get_workspace(), file, digest, to, reason)


def _render_sweep(result: sweeper.SweepReport) -> Iterator[Line]:
    verb = "would be deleted" if result["dry_run"] else "deleted"
    yield from (f"{verb}: {path}" for path in result["deleted"])
    yield from (f"no manifest, expires {item['expires_at']}: {item['path']}" for item in result["unmanaged"])
    yield from (f"left alone: {item['path']} {item['reason']}" for item in result["skipped"])
    summary = f"{text.format_count(len(result['deleted']), 'file')} {verb}"
    if result["history_files"] or result["chat_files"]:
        summary += f", including {result['history_files']} of history and {result['chat_files']} of chat counts"
    yield f"{summary}."


@define_command("sweep", "sweep --dry-run", _render_sweep)
@click.option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@click.option("--all", "sweep_all", is_flag=True, help="Every outbox on this computer, history and chat counts.")
@click.option("--state-dir", hidden=True)
def sweep_outbox(dry_run: bool, sweep_all: bool, state_dir: str | None) -> sweeper.SweepReport:
    """Delete what has expired in the outbox, for good."""
    if sweep_all:
        from vaultline.lifecycle.maintenance import hourly

        return hourly.sweep_all(state_dir or paths.get_state_dir(), hosts.find_native_memory, dry_run)
    return sweeper.sweep_outbox(Outbox(get_current_context()), dry_run)


@define_command(
    "retention", "retention", "Days that this project keeps history: {history_days}; chat counts: {chat_days}."
)
@click.option("--reset", is_flag=True, help="Lower them to what the policies checked out now ask for.")
def show_retention(reset: bool) -> RetentionDays:
    """Show how long history and chat counts are kept."""
    return retention.reset_lifetimes(get_workspace()) if reset else retention.resolve_lifetimes(get_workspace())


@define_command("install-sweeper", "install-sweeper", "The outboxes on this computer are swept hourly by {scheduler}.")
def install_sweeper() -> SweeperStatus:
    """Sweep all this computer's outboxes every hour."""
    from vaultline.lifecycle.maintenance import outbox_operations

    return outbox_operations.install_sweeper(get_current_context())


@define_command("uninstall-sweeper", "uninstall-sweeper", "No hourly sweeper is installed now.")
def uninstall_sweeper() -> SweeperStatus:
    """Remove the hourly job."""
    from vaultline.lifecycle import schedulers

    return schedulers.uninstall_sweeper()
