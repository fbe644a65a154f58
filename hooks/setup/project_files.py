"""Plan the project's files: policy, ignore rules and workflow, and which are committed or excluded from git."""

import json
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tomlkit

from vaultline import templates
from vaultline.core import git, text
from vaultline.core.errors import UsageError
from vaultline.core.repository import Repo
from vaultline.guards.rules import ignore_rules
from vaultline.hooks import config_edits, hosts
from vaultline.hooks.config_edits import ConfigEdit
from vaultline.hooks.setup.plan import Options, Plan
from vaultline.policies import OVERLAY_NAME, loader

if TYPE_CHECKING:
    from vaultline.policies.models import Policy

WORKFLOW_PATH = ".github/workflows/vaultline.yml"
# These hosts serve a repository at the same path over SSH and HTTPS. Another host name may be an alias in ssh_config.
_PUBLIC_SSH_URL_PATTERN = re.compile(
    r"^(?:git\+)?ssh://(?:[^/@]*@)?(?:(?:alt)?ssh\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)(?::\d+)?/"
)
_KEYLESS_SCHEMES = ("https://", "http://", "git://")
# Stored in users' waivers, and compared by `build_overlay_edit`: do not reword.
UNINSTALL_REASON = "Vaultline's wiring was removed with `vaultline uninstall --project`"


def build_overlay_edit(
    repo: Repo, outbox: str, boundary_files: Sequence[str], local: bool, inherited_overlay: str = ""
) -> ConfigEdit:
    """Return the edit of the policy file. A missing file starts from the text `inherited_overlay`."""

    def add_entries(policy: Any) -> None:
        if outbox:
            policy.setdefault("outbox", outbox)
        current_files = list(policy.get("boundary_files", ()))
        merged_files = list(dict.fromkeys([*current_files, *boundary_files]))
        if merged_files != current_files:
            is_plain_dict = type(policy) is dict
            policy["boundary_files"] = merged_files if is_plain_dict else tomlkit.item(merged_files).multiline(True)
        waivers = policy.get("waivers", [])
        for index in reversed([i for i, waiver in enumerate(waivers) if waiver.get("reason") == UNINSTALL_REASON]):
            del waivers[index]
            config_edits.prune_empty_keys(policy, "waivers")

    def remove_entries(policy: Any) -> None:
        policy.pop("outbox", None)
        policy.pop("boundary_files", None)

    path = loader.get_local_overlay_path(repo) if local else repo.get_path(OVERLAY_NAME)
    header = templates.render_template("project/policy.toml.in")
    edit = config_edits.build_toml_edit(path, add_entries, remove_entries, header)
    return edit._replace(add=lambda content: edit.add(content or inherited_overlay), is_shared=not local)


def build_gitignore_edit(repo: Repo, policy: Policy) -> ConfigEdit:
    rules = ignore_rules.build_ignore_rules(policy)
    return config_edits.build_block_edit(repo.get_path(".gitignore"), "\n".join(rules))


def build_exclude_edit(repo: Repo, policy: Policy, paths: Sequence[str]) -> ConfigEdit:
    """Return the edit of git's `info/exclude`: the policy's ignore rules, and the `paths` written by `--local`."""
    lines = [*ignore_rules.build_ignore_rules(policy), *(f"/{path}" for path in paths)]
    return config_edits.build_block_edit(repo.get_exclude_path(), "\n".join(lines))._replace(is_shared=False)


def _convert_ssh_url(url: str) -> str:
    """Return the HTTPS form of `url` if it is an SSH URL of a known host, since a runner has no SSH key."""
    return _PUBLIC_SSH_URL_PATTERN.sub(r"https://\1/", url)


def get_install_source() -> str:
    """Return `git+URL@COMMIT` if Vaultline was installed from a git URL that needs no SSH key, else ""."""
    from importlib import metadata

    try:
        direct_url = json.loads(metadata.distribution("vaultline").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return ""
    url = re.sub(r"(?<=://)[^/]*@", "", _convert_ssh_url(direct_url.get("url", "")))  # strip credentials
    commit = direct_url.get("vcs_info", {}).get("commit_id")
    return f"git+{url}@{commit}" if commit and url.startswith(_KEYLESS_SCHEMES) else ""


def build_workflow_edit(repo: Repo, source: str) -> ConfigEdit:
    if source and not re.fullmatch(r"git\+[\w:/.@~%+-]+@(?:[0-9a-f]{40}|[0-9a-f]{64})", source):
        raise UsageError("--workflow-source takes git+URL@COMMIT, with the full commit id")
    if source:
        url = _convert_ssh_url(source.removeprefix("git+"))
        if not url.startswith((*_KEYLESS_SCHEMES, "file://")):
            raise UsageError("--workflow-source takes an https:// URL, because a CI runner has no SSH key")
        source = f"git+{url}"
    content = templates.render_template("project/workflow.yml.in", source=source)
    return config_edits.build_file_edit(repo.get_path(WORKFLOW_PATH), content)


def collect_edits(plan: Plan, repo: Repo, policy: Policy) -> dict[str, ConfigEdit]:
    """Return the work tree edits, keyed by repository-relative path."""
    edits = []
    for integration in map(hosts.get_integration, plan.hosts):
        edits += integration.build_project_edits(repo.root, policy, plan.options.permission_profile, plan.local)
    if not plan.local:
        edits = [build_gitignore_edit(repo, policy), *edits, *_list_workflow_edits(repo, plan.options)]
    edits = config_edits.confine_edits(edits, repo.root)
    return {repo.get_relative_path(os.path.realpath(edit.path)): edit for edit in edits}


def filter_tracked(plan: Plan, repo: Repo, names: list[str]) -> set[str]:
    if plan.needs_git_init or not names:
        return set()
    return set(git.list_tracked(repo, *names))


def _list_work_tree_paths(edits: dict[str, ConfigEdit]) -> list[str]:
    return [name for name in edits if not name.startswith("..")]


def add_shared_edits(plan: Plan, repo: Repo, edits: dict[str, ConfigEdit]) -> list[str]:
    """Add `edits` to `plan`, and return the boundary files, which a commit may not remove."""
    work_tree_paths = _list_work_tree_paths(edits)
    tracked_paths = filter_tracked(plan, repo, work_tree_paths)
    ignored_paths = set() if plan.needs_git_init else git.filter_ignored(repo, work_tree_paths) - tracked_paths
    boundary_files = []
    for name, edit in edits.items():
        is_committed = edit.is_shared and name not in ignored_paths
        is_added = plan.add_edit(edit._replace(is_shared=is_committed))
        if is_added and is_committed and (name in tracked_paths or not edit.is_optional):
            boundary_files.append(name)
    ignored_shared_paths = [name for name, edit in edits.items() if edit.is_shared and name in ignored_paths]
    if ignored_shared_paths:
        count = text.format_count(len(ignored_shared_paths), "config file")
        plan.warnings.append(f"Your ignore rules cover {count}, which new worktrees will lack.")
    return boundary_files


def add_untracked_edits(plan: Plan, repo: Repo, edits: dict[str, ConfigEdit]) -> list[str]:
    """Add the edits of untracked files to `plan`, and return the paths to exclude: those with no user content."""
    tracked_paths = filter_tracked(plan, repo, _list_work_tree_paths(edits))
    excluded_paths = []
    skipped_paths = []
    for name, edit in edits.items():
        if name not in tracked_paths:
            plan.add_edit(edit._replace(is_shared=False))
            if config_edits.is_fully_managed(edit):
                excluded_paths.append(name)
        elif config_edits.plan_addition(edit).is_modified:
            skipped_paths.append(edit.path)
    if skipped_paths:
        plan.warnings.append(
            f"--local leaves these tracked files alone, so they lack Vaultline's config: {', '.join(skipped_paths)}. "
            "`vaultline setup --global` configures the hosts for your user instead."
        )
    return excluded_paths


def _list_workflow_edits(repo: Repo, options: Options) -> list[ConfigEdit]:
    if not (options.workflow or options.workflow_source):
        return []
    source = options.workflow_source or get_install_source()
    if not source:
        raise UsageError(
            "this copy was not installed from a git URL that a CI runner can fetch",
            "pass --workflow-source git+URL@COMMIT, with an https:// URL",
        )
    return [build_workflow_edit(repo, source)]
