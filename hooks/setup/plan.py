"""The options and plan of `setup`, including its optional semantic search step."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from vaultline.core import paths, repository, vault_connection
from vaultline.core.errors import VaultlineError, convert_error
from vaultline.hooks import config_edits
from vaultline.hooks.config_edits import ConfigEdit, FileChange
from vaultline.hooks.setup import host_memory
from vaultline.lifecycle import vault_selection
from vaultline.lifecycle.embeddings import download, settings
from vaultline.lifecycle.maintenance import embeddings
from vaultline.lifecycle.sync import discovery
from vaultline.lifecycle.workspace import ProjectContext

SemanticSearchState = Literal["on", "off", "no extra"]


@dataclass(frozen=True)
class Options:
    vault_root: str | None = None
    project_id: str | None = None
    device_id: str | None = None
    hosts: Sequence[str] = ()
    local: bool = False
    personal: bool = False
    sweeper: bool = True
    workflow: bool = False
    workflow_source: str = ""
    permission_profile: bool = False
    keep_native_memory: bool | None = None
    """None keeps the value from the previous `setup`."""
    meaning: bool = False
    guard_only: bool = False


class Summary(TypedDict):
    guard_only: bool
    vault: str | None
    project_id: str | None
    device_id: str | None
    agent_profile_id: str | None
    new_vault: bool
    vault_is_synced: bool
    shared_with: list[str]
    """The names of the other members of the vault root."""
    set_up_before: bool
    """Whether this user or a teammate has already set up the project with memory."""
    hosts: list[str]
    outbox: str | None
    git_init: bool
    public: list[str]
    private: list[str]
    native_memory: list[host_memory.Summary]
    meaning: SemanticSearchState
    warnings: list[str]


@dataclass
class Plan:
    project_context: ProjectContext
    options: Options
    target: vault_selection.VaultTarget | None
    """None for `--guard-only`."""
    hosts: list[str]
    local: bool = False
    outbox: str = ""
    needs_git_init: bool = False
    was_set_up: bool = False
    edits: list[tuple[ConfigEdit, FileChange]] = field(default_factory=list)
    hook_paths: list[str] = field(default_factory=list)
    """The files to modify so that git runs the guard."""
    shared_hook_paths: list[str] = field(default_factory=list)
    keeps_native_memory: bool = False
    memory_steps: list[host_memory.Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def repo(self) -> repository.Repo | None:
        """The checkout that is being set up, or None for personal memory."""
        return None if self.options.personal else self.project_context.repo

    def add_edit(self, edit: ConfigEdit) -> bool:
        """Plan `edit`. Return False, with a warning, if its file is not managed by Vaultline."""
        try:
            change = config_edits.plan_addition(edit)
        except config_edits.UnmanagedFileError:
            self.warnings.append(f"{edit.path} is not managed by Vaultline, so it was left alone.")
            return False
        if change.is_modified:
            self.edits.append((edit, change))
        return True

    def build_summary(self) -> Summary:
        target = self.target
        manifest = target.manifest if target else None
        public_paths = [change.path for _, change in self.edits if change.is_shared] + self.shared_hook_paths
        return {
            "guard_only": target is None,
            "vault": target.vault if target else None,
            "project_id": target.project_id if target else None,
            "device_id": target.device_id if target else None,
            "agent_profile_id": manifest["agent_profile_id"] if manifest else None,
            "new_vault": target is not None and manifest is None,
            "vault_is_synced": target is not None and discovery.is_synced(os.path.dirname(target.vault)),
            "shared_with": target.shared_with if target else [],
            "set_up_before": self.was_set_up,
            "hosts": self.hosts,
            "outbox": self.outbox or None,
            "git_init": self.needs_git_init,
            "public": public_paths,
            "private": [path for path in self._list_affected_paths() if path not in public_paths],
            "meaning": get_semantic_search_state(self.project_context),
            "native_memory": [step.build_summary() for step in self.memory_steps],
            "warnings": self.warnings,
        }

    def _list_affected_paths(self) -> list[str]:
        project_context = self.project_context
        edited_paths = [change.path for _, change in self.edits]
        if self.target is None:
            assert self.repo
            return [self.repo.get_private_path(), *edited_paths, *self.hook_paths, project_context.cache.directory]
        project_paths = []
        if self.repo:
            link_path = self.repo.get_path(project_context.policy.link)
            project_paths = [vault_connection.get_project_path(self.repo), link_path, self.repo.get_path(self.outbox)]
        settings_paths = [step.settings_path for step in self.memory_steps]
        edited_paths += [path for path in settings_paths if path and path not in edited_paths]
        directories = [paths.get_user_directory(), project_context.state_dir, project_context.cache.directory]
        return [self.target.vault, *project_paths, *edited_paths, *self.hook_paths, *directories]


def get_semantic_search_state(project_context: ProjectContext) -> SemanticSearchState:
    if download.list_missing_libraries():
        return "no extra"
    return "on" if settings.is_enabled(project_context.state_dir) else "off"


def enable_semantic_search(project_context: ProjectContext) -> list[str]:
    """Enable semantic search, and return any error as a warning."""
    try:
        embeddings.enable_semantic_search(project_context)
    except (VaultlineError, OSError) as error:
        return [f"Semantic search was not enabled: {convert_error(error)}."]
    return []


def list_semantic_search_steps(project_context: ProjectContext) -> list[str]:
    state = get_semantic_search_state(project_context)
    if state == "on":
        return []
    step = "To find notes from reworded questions too (recommended), "
    if state == "no extra":
        step += f"{download.INSTALL_HINT}, and "
    return [step + "run `vaultline meaning on`."]
