"""Install hooks in git's configuration, where no hook manager overwrites them. Older git ignores them."""

import os
import shlex

from vaultline import templates
from vaultline.core import git, paths
from vaultline.core.repository import Repo
from vaultline.hooks.git import HOOK_NAMES


def get_quoted_program() -> str:
    """Return the path of the `vaultline` executable, quoted for a shell script."""
    return shlex.quote(paths.find_executable().replace(os.sep, "/"))


def _get_section_name(hook_name: str) -> str:
    return f"hook.vaultline-{hook_name}"


def _build_entries(hook_name: str) -> dict[str, str]:
    command = templates.render_template("hooks/config.sh.in", program=get_quoted_program(), name=hook_name).strip()
    if hook_name == "pre-commit":
        command = f"{templates.render_template('hooks/config-deferral.sh.in').strip()} {command}"
    return {f"{_get_section_name(hook_name)}.command": command, f"{_get_section_name(hook_name)}.event": hook_name}


class GitConfig:
    """A checkout's git configuration values, and the paths of the files that define them."""

    def __init__(self, repo: Repo, repo_exists: bool = True) -> None:
        self._repo = repo
        self.values: dict[str, str] = {}
        self.source_paths: set[str] = set()
        if not repo_exists:
            return
        fields = iter(git.split_fields(git.run_command(repo.root, "config", "--list", "--show-origin", "-z")))
        for origin in fields:
            entry = next(fields)
            key, _, value = entry.partition("\n")
            self.values[key] = value
            if origin.startswith("file:"):
                self.source_paths.add(repo.get_path(origin.removeprefix("file:")))

    @property
    def has_guard_entries(self) -> bool:
        return any(key in self.values for hook_name in HOOK_NAMES for key in _build_entries(hook_name))

    def has_hook_support(self) -> bool:
        """Return whether git supports config hooks. Probe it, since distributions backport features."""
        probe_options = ("-c", "hook.probe.event=pre-commit", "-c", "hook.probe.command=true")
        return "probe" in git.try_command(self._repo.root, *probe_options, "hook", "list", "pre-commit").split()

    def _is_hook_current(self, hook_name: str) -> bool:
        return _build_entries(hook_name).items() <= self.values.items()

    def is_hook_enabled(self, hook_name: str) -> bool:
        """Return whether the hook is current and enabled. `git hook list` prefixes the name of a disabled hook."""
        if not self._is_hook_current(hook_name):
            return False
        return f"vaultline-{hook_name}" in git.try_command(self._repo.root, "hook", "list", hook_name).splitlines()

    def install_hooks(self) -> None:
        for hook_name in HOOK_NAMES:
            if not self._is_hook_current(hook_name):
                # Write the command first: git fails on an event that has no command.
                for key, value in _build_entries(hook_name).items():
                    git.run_command(self._repo.root, "config", "--local", "--replace-all", key, value)
                    self.values[key] = value

    def remove_hooks(self) -> None:
        for hook_name in HOOK_NAMES:
            section = _get_section_name(hook_name)
            if git.try_command(self._repo.root, "config", "--local", "--get-regexp", f"^{section}"):
                git.run_command(self._repo.root, "config", "--local", "--remove-section", section)
