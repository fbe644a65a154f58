"""The Jujutsu alias that `setup` installs: the pre-push check, then `jj git push` with the same options."""

import os

from vaultline.cli.render import findings, output
from vaultline.core.errors import VaultlineError
from vaultline.hooks.git import jujutsu, submodules


def run_checked_push(options: list[str]) -> int:
    """Return the exit code of the check if it blocks, else that of jj."""
    call = jujutsu.JjCall([*jujutsu.PUSH_SUBCOMMAND, *options])
    root = jujutsu.find_workspace_root(call.repository_path or os.environ.get("JJ_WORKSPACE_ROOT", os.curdir))
    repo = jujutsu.find_git_repository(root) if root else None
    if repo is None:
        raise VaultlineError("this is not a colocated Jujutsu repository, so the push cannot be checked")
    if not call.is_help:
        with output.Progress("Checking") as progress:
            report = jujutsu.check_push(submodules.get_project_context(repo), root, call.options, progress)
        if report.exit_code or report.new_waivers or report.gaps:
            findings.adjust_for_audience(report)
            output.print_lines(findings.render_text(report), stderr=True)
        if report.exit_code:
            return report.exit_code
    return jujutsu.run_push(root, call.options)
