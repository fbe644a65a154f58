"""Check `jj git push`, and install an alias that pushes only after that check. Jujutsu runs no git hooks."""

import json
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vaultline.core import files, git, paths, process, text, vault_connection
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo, open_repo

if TYPE_CHECKING:
    from vaultline.guards.findings import Report
    from vaultline.guards.pipeline import ProgressCallback
    from vaultline.lifecycle.workspace import ProjectContext

PUSH_SUBCOMMAND = ["git", "push"]
_HOOK_NAME = "jj-push"
_GLOBAL_VALUE_OPTIONS = ("-R", "--repository", "--at-operation", "--at-op", "--color", "--config", "--config-file")
_ALIAS_NAMES = ("push", "checked-push")  # the first that the user has not defined is installed
_ALIAS_TEMPLATE = 'name ++ "\\t" ++ json(value) ++ "\\n"'
# One line of `jj git push --dry-run`, such as `Move forward bookmark main from 25386e75832d to ee568c5bc259`.
_REF_UPDATE_PATTERN = (
    r"  .*?(?P<kind>bookmark|tag):? (?P<name>\S+) .*\b(?P<direction>from|to) (?P<commit>[0-9a-f]{12,})\]?"
)
_NO_CHANGES_MESSAGE = "Nothing changed."


class JjCall:
    """The arguments of a `jj` command, split into its subcommand and everything else."""

    def __init__(self, arguments: list[str]) -> None:
        self.subcommand: list[str] = []
        """The first two operands."""
        self.options: list[str] = []
        self.repository_path = ""
        argument_iterator = iter(arguments)
        for word in argument_iterator:
            name, equals, value = word.partition("=")
            if word.startswith("-R") and not equals and word != "-R":
                name, equals, value = "-R", "=", word.removeprefix("-R")
            if name in _GLOBAL_VALUE_OPTIONS:
                value = value if equals else next(argument_iterator, "")
                if name in ("-R", "--repository"):
                    self.repository_path = value
                elif name != "--color":
                    self.options.append(f"{name}={value}")
            elif word.startswith("-") or len(self.subcommand) == len(PUSH_SUBCOMMAND):
                self.options.append(word)
            else:
                self.subcommand.append(word)

    @property
    def is_help(self) -> bool:
        return "--help" in self.options or "-h" in self.options


def find_workspace_root(directory: str) -> str:
    """Return the closest ancestor of `directory` that contains `.jj`, or ""."""
    root = os.path.realpath(directory)
    while not os.path.isdir(os.path.join(root, ".jj")):
        if os.path.dirname(root) == root:
            return ""
        root = os.path.dirname(root)
    return root


def find_git_repository(workspace_root: str) -> Repo | None:
    """Return the git checkout that stores a workspace's commits, or None if the repository is not colocated."""
    jj_repo_path = os.path.join(workspace_root, ".jj", "repo")
    if os.path.isfile(jj_repo_path):  # `jj workspace add` writes the path of the first workspace's repository
        jj_repo_path = os.path.join(workspace_root, ".jj", os.fsdecode(files.read_bytes(jj_repo_path) or b""))
    target = files.read_bytes(os.path.join(jj_repo_path, "store", "git_target"))
    if not target:
        return None
    git_directory = os.path.realpath(os.path.join(jj_repo_path, "store", os.fsdecode(target)))
    for repo in filter(None, map(open_repo, (workspace_root, os.path.dirname(git_directory)))):
        if files.is_same_path(repo.git_dir, git_directory):
            return repo
    return None


def is_colocated(repo: Repo) -> bool:
    return os.path.isdir(repo.get_path(".jj"))


def is_guarded(project_context: ProjectContext) -> bool:
    return bool(project_context.project or (project_context.repo and vault_connection.is_set_up(project_context.repo)))


def _run_jj(directory: str, *arguments: str) -> tuple[str, str]:
    """Return standard output and standard error. An exception omits both, since they may quote a description."""
    command = [process.require_executable("jj"), "--no-pager", "--color=never", *arguments]
    result = process.run_command(command, cwd=directory)
    if result.returncode:
        raise VaultlineError(f"`jj {' '.join(arguments[:2])}` exited with status {result.returncode}")
    return result.stdout.decode("utf-8", "replace"), result.stderr.decode("utf-8", "replace")


def check_push(
    project_context: ProjectContext, directory: str, options: Sequence[str], progress: ProgressCallback | None = None
) -> Report:
    """Run the pre-push check on what `jj git push` with `options` would send from `directory`.

    The dry run snapshots the working copy, as the push would, so the check covers files that no commit had yet.
    """
    from vaultline.guards.findings import Report
    from vaultline.lifecycle.publication import checks

    assert project_context.repo
    options = [option for option in options if option not in ("--quiet", "--dry-run")]
    try:
        _, output = _run_jj(directory, "git", "push", "--dry-run", "--config=ui.quiet=false", *options)
    except VaultlineError as error:
        raise VaultlineError(error.cause, "run `jj git push --dry-run` with the same options to see why") from None
    remote, targets = parse_dry_run(output)
    if not targets:
        return Report()
    updates = []
    for ref, abbreviated_id in targets.items():
        commit = git.resolve_revision(project_context.repo, f"{abbreviated_id}^{{commit}}")
        if not commit:
            raise VaultlineError(f"git cannot resolve the commit {abbreviated_id}", "push with `git push`")
        updates.append(f"{ref} {commit} {ref} {'0' * len(commit)}\n")
    return checks.check_push(project_context, remote, "".join(updates), progress)


def parse_dry_run(output: str) -> tuple[str, dict[str, str]]:
    """Return the remote's name, and the abbreviated commit id of each ref that the push creates or moves.

    The output is not machine-readable and may change between releases, so an unknown line is an error.
    """
    sections = re.findall(r"(?m)^Changes to push to (.+):\n((?:  .*\n)+)", text.normalize_newlines(output))
    if not sections and _NO_CHANGES_MESSAGE in output.splitlines():
        return "", {}
    remote, lines = sections[0] if len(sections) == 1 else ("", "")
    updates = [match for line in lines.splitlines() if (match := re.fullmatch(_REF_UPDATE_PATTERN, line))]
    if not updates or len(updates) != len(lines.splitlines()):
        raise VaultlineError("the output of `jj git push --dry-run` was not recognized", "push with `git push`")
    return remote, {
        f"refs/{'tags' if update['kind'] == 'tag' else 'heads'}/{update['name']}": update["commit"]
        for update in updates
        if update["direction"] == "to"  # a deletion has only `from`
    }


def run_push(directory: str, options: Sequence[str]) -> int:
    """Run `jj git push` on the terminal without a new snapshot, so that it sends what `check_push` checked."""
    import subprocess

    options = [option for option in options if option != "--ignore-working-copy"]
    command = [process.require_executable("jj"), "git", "push", "--ignore-working-copy", *options]
    return subprocess.call(command, cwd=directory)


def read_aliases(directory: str) -> dict[str, list[str]]:
    """Return the arguments of each alias that jj's configuration defines in `directory`."""
    output, _ = _run_jj(directory, "config", "list", "--ignore-working-copy", "-T", _ALIAS_TEMPLATE, "aliases")
    aliases = {}
    for line in output.splitlines():
        key, _, value = line.partition("\t")
        aliases[key.removeprefix("aliases.").strip("'\"")] = json.loads(value)
    return aliases


def is_checked_alias(arguments: Sequence[str]) -> bool:
    return list(arguments[-2:]) == ["hook", _HOOK_NAME]


def _get_alias_arguments() -> list[str]:
    return ["util", "exec", "--", paths.find_executable(), "hook", _HOOK_NAME]


def find_installed_alias(repo: Repo) -> str:
    """Return the name of the alias that runs this installation's check, or ""."""
    aliases = read_aliases(repo.root)
    return next((name for name in _ALIAS_NAMES if aliases.get(name) == _get_alias_arguments()), "")


def install_alias(repo: Repo) -> str:
    """Add the checked alias to the repository's jj configuration, and return its name."""
    aliases = read_aliases(repo.root)
    name = next((name for name in _ALIAS_NAMES if name not in aliases or is_checked_alias(aliases[name])), "")
    if not name:
        raise VaultlineError(f"the jj aliases {' and '.join(_ALIAS_NAMES)} are already defined", "rename one")
    if aliases.get(name) != _get_alias_arguments():
        value = json.dumps(_get_alias_arguments(), ensure_ascii=False)
        _run_jj(repo.root, "config", "set", "--ignore-working-copy", "--repo", f"aliases.{name}", value)
    return name


def remove_alias(repo: Repo) -> None:
    for name, arguments in read_aliases(repo.root).items():
        if name in _ALIAS_NAMES and is_checked_alias(arguments):
            _run_jj(repo.root, "config", "unset", "--ignore-working-copy", "--repo", f"aliases.{name}")
