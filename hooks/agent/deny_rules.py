"""Check file writes and git hook bypasses. A check returns a denial reason for the model, or "" to allow the call.

No reason quotes private text.
"""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from vaultline.core import files, repository, text
from vaultline.core.paths import get_user_directory, resolve_path
from vaultline.core.repository import Repo
from vaultline.hooks.hosts.events import FileEdit, ShellCall

if TYPE_CHECKING:
    from vaultline.guards.findings import Finding, Report
    from vaultline.hooks.agent.shell.command import Command
    from vaultline.lifecycle.workspace import ProjectContext

_VAULT_WRITE_DENIAL = (
    "the vault is not written directly. Use the vaultline `propose`, `handoff` or `session` tool; "
    "the user approves memory."
)
_INTEGRATION_WRITE_DENIAL = (
    "that file is Vaultline's integration config. Ask the user to run `vaultline setup` or `vaultline uninstall`."
)
_HOOK_BYPASS_DENIAL = (
    "it skips the git hooks that keep private memory out of git. Run it without --no-verify, leave the hooks' "
    "settings as they are, and fix what they report."
)
_REWORD_REMEDY = "Say it in your own words, with no private name, marker or credential."
MEMORY_COPY_DENIAL = (
    f"it would copy private memory to where it can be published. {_REWORD_REMEDY} If the user wants a passage "
    "published, write out that passage itself; its denial then gives the argument for the vaultline `share` tool."
)
_GIT_HOOKS = ("pre-commit", "commit-msg", "pre-push")
_MAX_LISTED_FINDINGS = 3
_MAX_PATH_CHARS = 4096


def _is_in_vault(project_context: ProjectContext, path: str) -> bool:
    return any(files.is_within(path, connection.vault) for connection in project_context.connections)


def _is_integration_path(project_context: ProjectContext, path: str) -> bool:
    managed_directories = (project_context.state_dir, get_user_directory()) if project_context.connections else ()
    vault_caches = [connection.vault_cache for connection in project_context.connections]  # these hold enforced notes
    if any(files.is_within(path, directory) for directory in (*managed_directories, *vault_caches)):
        return True
    repo = project_context.repo
    if not (repo and project_context.project):
        return False
    config_path = os.path.join(repo.common_dir, "config")
    if files.is_same_path(path, config_path) and b'[hook "vaultline' in (files.read_bytes(config_path) or b""):
        return True
    hook_paths = [os.path.join(repo.common_dir, "hooks", name) for name in _GIT_HOOKS]
    return any(files.is_within(path, protected_path) for protected_path in (repo.get_private_path(), *hook_paths))


def _check_paths(project_context: ProjectContext, paths: Iterable[str]) -> str:
    """Deny a write to a vault or to the integration config, regardless of its content."""
    for path in paths:
        if _is_in_vault(project_context, path):
            return _VAULT_WRITE_DENIAL
        if _is_integration_path(project_context, path):
            return _INTEGRATION_WRITE_DENIAL
    return ""


def is_protected_path(project_context: ProjectContext, directory: str, name: str) -> bool:
    """Return whether every write to the path `name`, relative to `directory`, is denied."""
    return bool(_check_paths(project_context, [resolve_path(directory, name)]))


def format_denial(report: Report) -> str:
    return _format_findings(report.findings)


def _format_findings(findings: list[Finding]) -> str:
    listed_findings = findings[:_MAX_LISTED_FINDINGS]
    if not listed_findings:
        return ""
    summary = "; ".join(f"{finding.path} {finding.message} ({finding.rule})" for finding in listed_findings)
    reason = f"{summary}. {_REWORD_REMEDY}"
    share_arguments = dict.fromkeys(filter(None, map(_format_share_arguments, listed_findings)))
    if share_arguments:
        calls = ", and again with ".join(share_arguments)
        reason += f" Or call the vaultline `share` tool, which asks the user, with {calls}, and then retry."
    return reason


def _format_share_arguments(finding: Finding) -> str:
    """Return the argument of the `share` tool that clears `finding`, or "" if it is not private text."""
    from vaultline.guards import registry

    if finding.rule not in registry.VAULT_RULES:
        return ""
    fingerprint_argument = f"`fingerprint` {finding.fingerprint}"
    if not finding.can_share:
        return fingerprint_argument
    return f"{fingerprint_argument} (this text only) or `id` {finding.redacted.note} (its whole note)"


def _check_contents(project_context: ProjectContext, additions: dict[str, bytes]) -> str:
    """Run the guards on `additions`, which maps each path to the bytes that would be added to it."""
    repo_additions = {path: data for path, data in additions.items() if data and _find_repo(project_context, path)}
    if not repo_additions:
        return ""
    from vaultline.lifecycle.publication import checks

    if checks.is_clean(project_context, b"\n".join(repo_additions.values())):
        return ""
    from vaultline.guards import registry

    findings = []
    for path, name in _select_publishable(project_context, repo_additions).items():
        file_findings = checks.check_texts(project_context, [(name, repo_additions[path])]).findings
        # Without a remote, a file may need private text, as a report for a client does. Its commit is still checked.
        if file_findings and not _has_remote(project_context, path):
            file_findings = [item for item in file_findings if item.is_foreign or item.rule not in registry.VAULT_RULES]
        findings += file_findings
    return _format_findings(findings)


def _has_remote(project_context: ProjectContext, path: str) -> bool:
    """Return whether the project's repository, or the nested repository that contains `path`, has a remote."""
    from vaultline.core import git

    repos = (project_context.repo, _find_repo(project_context, path))
    return any(git.run_command(repo, "remote").strip() for repo in repos if repo)


def _find_repo(project_context: ProjectContext, path: str) -> Repo | None:
    """Return the repository that contains `path`, or None if `path` is outside all of the project's worktrees."""
    if project_context.repo and project_context.repo.find_worktree(path):
        return repository.find_repo(path)
    return None


def _select_publishable(project_context: ProjectContext, paths: Iterable[str]) -> dict[str, str]:
    """Map each of `paths` that git tracks or does not ignore to its path relative to its repository."""
    from vaultline.core import git

    names = {}
    for path in paths:
        repo = _find_repo(project_context, path)
        if repo is None:
            continue
        name = repo.get_relative_path(os.path.realpath(path))
        if not name.startswith(".git/") and (not git.filter_ignored(repo, [name]) or git.list_tracked(repo, name)):
            names[path] = name
    return names


def check_edits(project_context: ProjectContext, directory: str, edits: list[FileEdit]) -> str:
    """Check the paths of `edits`, which are relative to `directory`, and the lines that each file would gain."""
    paths = [resolve_path(directory, edit.path) for edit in edits]
    if reason := _check_paths(project_context, paths):
        return reason
    added_lines: dict[str, list[bytes]] = {path: [] for path in paths}
    for path, edit in zip(paths, edits, strict=True):
        old_lines = [] if edit.is_diff else _read_content(project_context, path).split(b"\n")
        known_lines = {line.strip() for line in old_lines}
        new_lines = text.encode_utf8(edit.new_text).split(b"\n")
        added_lines[path] += [line for line in new_lines if line.strip() not in known_lines]
    return _check_contents(project_context, {path: b"\n".join(lines) for path, lines in added_lines.items()})


def _read_content(project_context: ProjectContext, path: str) -> bytes:
    if len(path) > _MAX_PATH_CHARS or not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(min(os.path.getsize(path), project_context.policy.files.max_bytes))


def check_commands(project_context: ProjectContext, call: ShellCall, commands: list[Command]) -> str:
    """Check what `commands` write, and whether they bypass the git hooks."""
    from vaultline.hooks.agent import command_analysis

    is_bypass = any(map(command_analysis.is_hook_bypass, commands))
    if is_bypass and (project_context.project or project_context.policy.boundary_files):
        return _HOOK_BYPASS_DENIAL
    for command in commands:
        if reason := _check_command(project_context, call, command):
            return reason
    return ""


def _check_command(project_context: ProjectContext, call: ShellCall, command: Command) -> str:
    from vaultline.hooks.agent import command_analysis

    if command.program in call.patch_parsers:
        edits = call.patch_parsers[command.program](command.get_literal_input() or command.words[-1])
        if reason := check_edits(project_context, command.directory, edits):
            return reason
    paths = command_analysis.get_written_paths(command)
    if not paths:
        return ""
    is_move = command.program in command_analysis.MOVE_PROGRAMS
    if is_move or command.program in command_analysis.REMOVE_PROGRAMS:
        destinations = list(map(command.resolve_path, command_analysis.get_destination(command))) if is_move else []
        if reason := _check_removal(project_context, [path for path in paths if path not in destinations]):
            return reason
    # Read only the source files that are in a vault. The commit hook checks copies of any other file.
    vault_sources = [path for path in command_analysis.get_source_paths(command) if _is_in_vault(project_context, path)]
    contents = [text.encode_utf8(command_analysis.get_literal_text(command))]
    contents += [_read_content(project_context, path) for path in vault_sources]
    additions = dict.fromkeys(paths, b"\n".join(contents).strip())
    if reason := _check_paths(project_context, paths) or _check_contents(project_context, additions):
        return reason
    copies_memory = command_analysis.has_memory_source(command) or any(map(os.path.isdir, vault_sources))
    return MEMORY_COPY_DENIAL if copies_memory and _select_publishable(project_context, paths) else ""


def _check_removal(project_context: ProjectContext, paths: list[str]) -> str:
    """Deny the removal of git's hooks directory, or of a directory that contains a vault."""
    repo = project_context.repo
    for path in filter(os.path.isdir, paths):
        if any(files.is_within(connection.vault, path) for connection in project_context.connections):
            return _VAULT_WRITE_DENIAL
        if repo and project_context.project and files.is_same_path(path, os.path.join(repo.common_dir, "hooks")):
            return _INTEGRATION_WRITE_DENIAL
    return ""
