"""Disable, restore and diagnose a host's built-in memory."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from vaultline.core import files, repository, text
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.hooks import config_edits, hosts
from vaultline.hooks.config_edits import ConfigEdit, Journal
from vaultline.lifecycle.diagnostics import OK, SETUP_HINT, WARN, Diagnosis
from vaultline.lifecycle.importers.sources import NativeMemory
from vaultline.lifecycle.maintenance import host_memory, host_memory_watch
from vaultline.lifecycle.workspace import ProjectContext, Workspace

if TYPE_CHECKING:
    from vaultline.lifecycle.importers.sources import MemoryToggle

Action = Literal["switch off", "switch off after review", "switch back", "keep on", "keep off"]


class Summary(TypedDict):
    host: str
    title: str
    action: Action
    imports: str | None
    """The path that candidates are imported from, or None if there is nothing to import."""
    settings: str | None
    """The path of the settings file that the step changes."""
    added: int | None
    """The number of new candidates, or None before the import."""


@dataclass
class Step:
    host: str
    memory: NativeMemory
    action: Action
    settings_path: str | None = None
    added_count: int | None = None

    def build_summary(self) -> Summary:
        memory = self.memory
        import_path = next(filter(os.path.exists, (memory.path, *memory.extra_paths)), None)
        return {
            "host": self.host,
            "title": memory.title,
            "action": self.action,
            "imports": import_path if memory.is_collected else None,
            "settings": self.settings_path,
            "added": self.added_count,
        }


def _get_switch_state_path(repo: Repo) -> str:
    """Return the state file that holds, for each toggle that `setup` disabled, its previous entry (`{}` if none)."""
    return repo.get_private_path("memory-switches.json")


def _get_worktree_name(repo: Repo) -> str:
    """Return an identifier of the worktree that is stable when the checkout is moved."""
    return files.get_relative_path(os.path.realpath(repo.git_dir), os.path.realpath(repo.common_dir))


def _get_switch_key(repo: Repo, toggle: MemoryToggle) -> str:
    return f"{_get_worktree_name(repo)}:{toggle.file}"


def _build_switch_edit(repo: Repo, toggle: MemoryToggle, previous_setting: dict[str, object]) -> ConfigEdit:
    def disable_setting(settings: Any) -> None:
        settings[toggle.key] = False

    def restore_setting(settings: Any) -> None:
        if settings.get(toggle.key) is not False:  # the user changed it after `setup`
            return
        if previous_setting:
            settings.update(previous_setting)
        else:
            del settings[toggle.key]

    edit = config_edits.build_json_edit(repo.get_path(toggle.file), disable_setting, restore_setting)
    return edit._replace(is_shared=False)


def list_switch_edits(repo: Repo, toggle: MemoryToggle) -> list[ConfigEdit]:
    """Return the settings edit for each worktree in which Vaultline disabled the memory."""
    state = files.read_state(_get_switch_state_path(repo))
    edits = []
    for checkout in repository.list_worktrees(repo):
        previous_setting = state.get(_get_switch_key(checkout, toggle))
        if previous_setting is not None:
            edits.append(_build_switch_edit(checkout, toggle, previous_setting))
    return edits


def disable_memory(repo: Repo, toggle: MemoryToggle, journal: Journal) -> None:
    settings = files.read_state(repo.get_path(toggle.file))
    previous_setting = {key: value for key, value in settings.items() if key == toggle.key}
    with files.update_state(_get_switch_state_path(repo)) as state:
        state[_get_switch_key(repo, toggle)] = previous_setting
    journal.amend_change(config_edits.plan_addition(_build_switch_edit(repo, toggle, previous_setting)))


def restore_memory(repo: Repo, toggle: MemoryToggle, journal: Journal) -> None:
    for edit in list_switch_edits(repo, toggle):
        journal.amend_change(config_edits.plan_removal(edit))
    with files.update_state(_get_switch_state_path(repo)) as state:
        for checkout in repository.list_worktrees(repo):
            state.pop(_get_switch_key(checkout, toggle), None)


def defer_switch(repo: Repo, host: str) -> None:
    """Record that `deferred_switch` must disable the memory of `host` in this worktree."""
    with files.update_state(host_memory_watch.get_deferred_path(repo)) as deferred:
        deferred[host] = sorted({*deferred.get(host, ()), _get_worktree_name(repo)})


def find_deferred(repo: Repo, host: str) -> list[Repo]:
    names = host_memory_watch.load_deferred(repo).get(host, ())
    return [checkout for checkout in repository.list_worktrees(repo) if _get_worktree_name(checkout) in names]


def cancel_deferred(repo: Repo, host: str) -> None:
    if host in host_memory_watch.load_deferred(repo):
        with files.update_state(host_memory_watch.get_deferred_path(repo)) as deferred:
            deferred.pop(host, None)


def plan_step(repo: Repo, host: str, keep_native_memory: bool) -> Step:
    memory = hosts.find_native_memory(host, repo)
    toggle = memory.toggle
    switch_edits = list_switch_edits(repo, toggle) if toggle else []
    if keep_native_memory and switch_edits:
        return Step(host, memory, "switch back", switch_edits[0].path)
    if toggle and memory.is_enabled and not keep_native_memory:
        return Step(host, memory, "switch off", repo.get_path(toggle.file))
    return Step(host, memory, "keep on" if memory.is_enabled else "keep off")


def apply_step(workspace: Workspace, repo: Repo, step: Step, journal: Journal) -> list[str]:
    """Apply `step` and return warnings. A memory is disabled only after it is fully imported and reviewed."""
    memory = step.memory
    step.added_count, problems = host_memory.start_watch(workspace, repo, step.host, memory)
    outcome = "was not fully imported"
    if workspace.connection.keeps_native_memory:
        cancel_deferred(repo, step.host)
    if problems and step.action == "switch off":
        step.action = "keep on"
        step.settings_path = None
        outcome = "stays on, since it was not fully imported"
    if step.action == "switch off" and host_memory.count_unreviewed(workspace, repo, step.host):
        step.action = "switch off after review"
        defer_switch(repo, step.host)
    if memory.toggle and step.action == "switch off":
        disable_memory(repo, memory.toggle, journal)
    if memory.toggle and step.action == "switch back":
        restore_memory(repo, memory.toggle, journal)
    if not problems:
        return []
    return [f"{memory.title} {outcome}: {'; '.join(problems)}. Fix that in {memory.path}, and run setup again."]


def diagnose_memory(project_context: ProjectContext, host: str) -> Diagnosis:
    name = f"{host} native memory"
    repo = project_context.repo if project_context.project else None
    memory = hosts.find_native_memory(host, repo)
    watch = host_memory_watch.load_watches(repo).get(host) if repo else None
    if watch and watch["problems"]:
        detail = f"{memory.title} was not fully imported: {'; '.join(watch['problems'])}"
        return Diagnosis(name, WARN, detail, f"fix that in {watch['path']}, then {SETUP_HINT}")
    if not memory.is_enabled or memory.is_disabled_by_env:
        return Diagnosis(name, OK, "off")
    if not (project_context.project and watch and watch["path"] == memory.path):
        detail = f"{memory.title} is on as well, and is not imported for review"
        return Diagnosis(name, WARN, detail, f"{SETUP_HINT} in the project")
    if repo and host in host_memory_watch.load_deferred(repo):
        return _diagnose_deferred(name, Workspace(project_context), repo, host)
    if memory.toggle and not project_context.project.keeps_native_memory:
        fix = f"{SETUP_HINT} to switch it off, or add --keep-native-memory"
        return Diagnosis(name, WARN, f"{memory.title} is on as well, so it competes with the vault", fix)
    return Diagnosis(name, OK, "on; its new entries for this project are imported as candidates")


def _diagnose_deferred(name: str, workspace: Workspace, repo: Repo, host: str) -> Diagnosis:
    try:
        unreviewed_count = host_memory.count_unreviewed(workspace, repo, host)
    except VaultlineError, OSError:  # the vault's diagnosis reports the cause
        return Diagnosis(name, OK, "on until its candidates are reviewed")
    if unreviewed_count:
        return Diagnosis(name, OK, f"on until you review {text.format_count(unreviewed_count, 'candidate')} from it")
    return Diagnosis(name, WARN, "reviewed, but not yet switched off", SETUP_HINT)
