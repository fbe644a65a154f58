"""Commands that run the guards, add waivers and show the policy."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypedDict

import click

from vaultline.cli.decorators import can_prompt, define_command, define_raw_command, require_confirmation, yes_option
from vaultline.cli.render import findings, output
from vaultline.cli.render.output import Line
from vaultline.core import text
from vaultline.guards import registry
from vaultline.guards.findings import Report
from vaultline.hooks.git import submodules
from vaultline.lifecycle.publication import checks
from vaultline.policies import WAIVABLE_BY_PATH

if TYPE_CHECKING:
    from vaultline.lifecycle.publication.waivers import WaiveResult

_FORMATS = ("text", "json", "sarif", "github")
_format_option = click.option("--format", "output_format", type=click.Choice(_FORMATS), default="text")


def _select_format(output_format: str, as_json: bool) -> str:
    if as_json and output_format not in ("text", "json"):
        raise click.UsageError(f"give only one of --json and --format {output_format}")
    return "json" if as_json else output_format


def _print_report(report: Report, output_format: str) -> int:
    findings.adjust_for_audience(report, output_format)
    if output_format == "json":
        output.print_json(report.to_json())
    elif output_format == "sarif":
        output.print_json(findings.render_sarif(report))
    elif output_format == "github":
        output.print_lines(findings.render_github(report))
    else:
        output.print_lines(findings.render_text(report))
    return report.exit_code


@define_raw_command("check", "check --staged")
@click.option("--staged", is_flag=True, help="What the next commit would introduce.")
@click.option("--range", "commits", metavar="A..B", help="What these commits introduce.")
@click.option("--history", is_flag=True, help="Everything that any ref reaches.")
@click.option(
    "--text", "file", type=click.Path(exists=True, dir_okay=False, allow_dash=True), metavar="FILE|-", help="One file."
)
@_format_option
def run_check(
    staged: bool, commits: str | None, history: bool, file: str | None, output_format: str, as_json: bool
) -> int:
    """Run the guards; by default on the index and work tree."""
    if sum((staged, commits is not None, history, file is not None)) > 1:
        raise click.UsageError("give only one of --staged, --range, --history and --text")
    output_format = _select_format(output_format, as_json)
    project_context = submodules.get_current_context()
    with output.Progress("Checking") as progress:
        if file is not None:
            report = checks.check_file(project_context, file)
        elif commits is not None:
            report = checks.check_range(project_context, commits, progress)
        elif staged:
            report = checks.check_staged(project_context)
        else:
            report = checks.check_all(project_context, tree=not history, history=history, progress=progress)
    return _print_report(report, output_format)


@define_raw_command("prepublish", "prepublish --format sarif")
@_format_option
def run_prepublish(output_format: str, as_json: bool) -> int:
    """Run the guards on the work tree and on all history."""
    output_format = _select_format(output_format, as_json)
    with output.Progress("Checking") as progress:
        report = checks.check_all(submodules.get_current_context(), tree=True, history=True, progress=progress)
    return _print_report(report, output_format)


def _render_waivers(result: WaiveResult) -> Iterator[Line]:
    for item in result["waived"]:
        yield f"waived: {text.collapse_whitespace(item['path'])}  {item['rule']}  {item['fingerprint']}".rstrip()
    for path in result["not_waivable"]:
        yield [(f"not waived: {text.collapse_whitespace(path)} holds a marker, which can never be", "red")]
    if not result["waived"] and not result["not_waivable"]:
        yield "There is nothing to waive."
    if result["needs_staging"]:
        yield "It takes effect with `git add .vaultline.toml`."


@define_command(
    "allow",
    'allow --existing --reason "Test fixtures, never valid"',
    _render_waivers,
    is_failure=lambda result: result["not_waivable"],
)
@click.argument("fingerprint", required=False)
@click.option("--existing", is_flag=True, help="Every finding in the work tree and in history.")
@click.option("--path", "glob", metavar="GLOB", help="Every file that this covers, now and later.")
@click.option("--rule", type=click.Choice(WAIVABLE_BY_PATH), help="The rule that --path waives.")
@click.option("--reason", required=True, help="Why it is harmless.")
@yes_option
def add_waivers(
    fingerprint: str | None, existing: bool, glob: str | None, rule: str | None, reason: str, yes: bool
) -> WaiveResult:
    """Waive a finding or a folder, with a reason."""
    from vaultline.lifecycle.publication import waivers

    if sum((bool(fingerprint), existing, glob is not None)) != 1:
        raise click.UsageError("give one of a finding's fingerprint, --existing and --path")
    if (glob is None) != (rule is None):
        raise click.UsageError("--path and --rule must be given together")
    project_context = submodules.get_current_context()
    if glob is not None and rule is not None:
        return waivers.waive_path(project_context, glob, rule, reason)
    if fingerprint:
        items = waivers.find_by_fingerprint(project_context, fingerprint)
    else:
        items = waivers.list_existing_findings(project_context)
    if existing and items and can_prompt():
        require_confirmation("Waive all of these?", [f"{path}  {rule}" for _, rule, path, _ in items], yes)
    return waivers.waive_findings(project_context, items, reason)


@click.group("policy", epilog="Example: vaultline policy explain vault-text")
def policy_group() -> None:
    """Show the policy, or explain a rule."""


def _render_toml(result: Mapping[str, object]) -> list[Line]:
    import tomlkit

    return [tomlkit.dumps({key: value for key, value in result.items() if value is not None})]


@define_command("show", "policy show", _render_toml, group=policy_group)
def show_policy() -> Mapping[str, object]:
    """Print the defaults with this project's overlay applied."""
    policy = submodules.get_current_context().policy.as_dict()
    return {key: value for key, value in policy.items() if key not in ("path_rules", "digest", "patterns_digest")}


class RuleExplanation(TypedDict):
    rule: str
    explanation: str
    fix: str


@define_command("explain", "policy explain secret", "{rule}: {explanation}\n\nfix: {fix}", group=policy_group)
@click.argument("rule", type=click.Choice(list(registry.GUARDS)))
def explain_rule(rule: str) -> RuleExplanation:
    """Say what a rule finds, and why."""
    guard = registry.GUARDS[rule]
    return {"rule": rule, "explanation": (guard.__doc__ or "").strip(), "fix": guard.FIX}


@define_raw_command("schema", "policy schema", group=policy_group)
def print_schema(as_json: bool) -> int:
    """Print the JSON Schema of .vaultline.toml."""
    from vaultline.policies.models import build_json_schema

    output.print_json(build_json_schema())
    return 0
