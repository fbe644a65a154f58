"""Run a git hook, and print its report only if it has findings, gaps, new waivers or notices."""

import sys

from vaultline.cli.render import output
from vaultline.hooks.git import handlers


def run_hook(name: str, arguments: list[str]) -> int:
    if "--framework" in arguments:
        from vaultline.hooks.git import pre_commit_framework

        if pre_commit_framework.is_redundant(name):
            return 0
        arguments = arguments.copy()
        arguments.remove("--framework")
    with output.Progress("Checking") as progress:
        report = handlers.run_hook(name, arguments, progress)
    # Imported only now, since the hook starts git before it loads the guards.
    from vaultline.lifecycle.publication.private_text import NO_VAULT_WARNING

    has_notices = any(note != NO_VAULT_WARNING for note in report.notes)
    if report.exit_code or report.new_waivers or report.gaps or has_notices:
        from vaultline.cli.render import findings

        findings.adjust_for_audience(report, stream=sys.stderr)
        output.print_lines(findings.render_text(report), stderr=True)
    return report.exit_code
