"""Add, remove and list external directories. Their paths are stored only in the connection."""

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from vaultline.core import files, git, text
from vaultline.core.errors import RefusedError, UsageError
from vaultline.core.repository import Repo
from vaultline.core.vault_connection import Connection
from vaultline.guards import redaction
from vaultline.lifecycle import checkouts
from vaultline.lifecycle.memory import conflicts
from vaultline.lifecycle.publication import private_text, snapshot
from vaultline.lifecycle.store import external_directories, external_listing, listing
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.store.external_directories import ExternalDirectory
from vaultline.lifecycle.store.vault import VaultUnavailableError
from vaultline.lifecycle.workspace import Workspace

if TYPE_CHECKING:
    from vaultline.lifecycle.importers.results import UnmappedFile


class DirectoryRef(TypedDict):
    name: str
    path: str
    scope: Literal["project", "personal"]


class DirectoryRow(DirectoryRef):
    missing: bool
    private: bool
    notes: int | None
    """The number of served notes, or None if the directory is missing."""
    withheld: int


class AddResult(DirectoryRow):
    added: bool
    """False if the directory was already registered, or is inside a registered one."""
    skipped: list[UnmappedFile]
    """Each file that is not served. A hidden directory or a vault is one entry."""
    warnings: list[str]


class ListResult(TypedDict):
    folders: list[DirectoryRow]


def _load_directories(workspace: Workspace) -> list[ExternalDirectory]:
    return external_directories.list_registered(workspace.project_context.connections, workspace.policy, workspace.repo)


def _build_ref(directory: ExternalDirectory) -> DirectoryRef:
    return {"name": directory.name, "path": directory.root, "scope": "personal" if directory.is_personal else "project"}


def _build_row(directory: ExternalDirectory) -> DirectoryRow:
    try:
        catalog = Catalog(directory.verify_available())
    except VaultUnavailableError:
        return {**_build_ref(directory), "missing": True, "private": directory.is_private, "notes": None, "withheld": 0}
    return {
        **_build_ref(directory),
        "missing": False,
        "private": directory.is_private,
        "notes": sum(map(catalog.is_served, catalog.notes.values())),
        "withheld": len(catalog.list_withheld_files()),
    }


def list_directories(workspace: Workspace) -> ListResult:
    return {"folders": [_build_row(directory) for directory in _load_directories(workspace)]}


def add_directory(workspace: Workspace, path: str, is_personal: bool) -> AddResult:
    connection = (workspace.personal_vault if is_personal else workspace.vault).connection
    root = os.path.realpath(os.path.expanduser(path))
    if not (path and os.path.isdir(root)):
        raise UsageError(f"{path} is not a directory", "pass the directory that contains your notes")
    if any(external_listing.is_vault(str(path)) for path in (root, *Path(root).parents)):
        raise RefusedError(f"{path} is part of a Vaultline vault", "pass a directory of your own notes")
    os.scandir(root).close()  # raises if the directory is unreadable
    registered = external_directories.list_registered([connection], workspace.policy, workspace.repo)
    directory = next((entry for entry in registered if files.is_within(root, entry.root)), None)
    is_new = directory is None
    if directory is None:
        name = _generate_unique_name(root, connection)
        connection.folders = {**connection.folders, name: _get_stored_path(root, workspace, connection)}
        connection.ignored_folders = [other for other in connection.ignored_folders if other != name]
        if workspace.repo and _is_ignored(root, workspace.repo):
            connection.ignored_folders = [*connection.ignored_folders, name]
        connection.save_changes()
        directory = external_directories.ExternalDirectory(connection, workspace.policy, name, workspace.repo)
    private_text.refresh_snapshot(directory)
    row = _build_row(directory)
    file_listing = directory.list_collection(listing.NOTE_SUFFIXES, report_skipped=True)
    catalog = Catalog(directory, listing=file_listing)
    warnings = _list_warnings(row) + _list_overlap_warnings(workspace, directory)
    for path_pair in conflicts.find_probable_copies(catalog).items():
        copy, original = map(directory.format_path, path_pair)
        warnings.append(f"{copy} may be a conflict copy of {original}. Both are served.")
    if file_listing.invalid_pattern_count:
        patterns = text.format_count(file_listing.invalid_pattern_count, "regular expression")
        warnings.append(f"{patterns} in Obsidian's excluded files cannot be compiled, so no file is skipped for that.")
    skipped = _list_skipped(directory, file_listing.skipped, catalog)
    return {**row, "added": is_new, "skipped": skipped, "warnings": warnings}


def _list_skipped(directory: ExternalDirectory, skipped_files: dict[str, str], catalog: Catalog) -> list[UnmappedFile]:
    """Return the paths in `skipped_files` and the notes that `catalog` does not serve, each with its reason."""
    reasons = dict(skipped_files)
    for path, note in catalog.notes.items():
        if catalog.is_served(note):
            continue
        if path in catalog.conflicts:
            reason = "is a sync conflict copy"
        else:
            reason = note.reason or f"has the status {catalog.get_status(note)}"
        reasons[path.removeprefix(directory.path_prefix)] = reason
    guard_context = directory.guard_context
    return [{"path": redaction.redact_name(path, guard_context), "reason": reasons[path]} for path in sorted(reasons)]


def _generate_unique_name(root: str, connection: Connection) -> str:
    base_name = text.slugify(os.path.basename(root)) or "notes"
    names = itertools.chain([base_name], (f"{base_name}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in connection.folders)


def _get_stored_path(root: str, workspace: Workspace, connection: Connection) -> str:
    """Return `root`, relative to the checkout for a project directory inside it, so that both can move together."""
    repo = workspace.repo
    if repo and connection is workspace.project_context.project and files.is_within(root, repo.root):
        return files.get_relative_path(root, os.path.realpath(repo.root))
    return root


def _is_ignored(root: str, repo: Repo) -> bool:
    """Return whether `root` is in the checkout, has no tracked notes, and git ignores the notes in it."""
    if not files.is_within(root, repo.root):
        return False
    relative_root = files.get_relative_path(root, os.path.realpath(repo.root))
    if any(path.endswith(listing.MARKDOWN_SUFFIXES) for path in git.list_tracked(repo, relative_root)):
        return False
    if git.filter_ignored(repo, [f"{relative_root}/note.md"]):
        return True
    paths = [
        f"{relative_root}/{path}" for path in external_listing.CollectionListing(root, listing.NOTE_SUFFIXES).files
    ]
    has_only_rules = bool(paths) and all(path.endswith(listing.CURSOR_RULE_SUFFIX) for path in paths)
    return has_only_rules and len(git.filter_ignored(repo, paths)) == len(paths)


def _list_warnings(row: DirectoryRow) -> list[str]:
    warnings = []
    if not row["private"]:
        warnings.append("This folder is inside the checkout, so its text is not private and may be committed.")
    if row["withheld"]:
        warnings.append(f"{text.format_count(row['withheld'], 'file')} withheld; `vaultline doctor` says why.")
    return warnings


def _list_overlap_warnings(workspace: Workspace, directory: ExternalDirectory) -> list[str]:
    """Warn if `directory` is already served to all projects, or contains one registered for another project."""
    personal_directories = [entry for entry in _load_directories(workspace) if entry.is_personal]
    if not directory.is_personal and any(files.is_within(directory.root, entry.root) for entry in personal_directories):
        return ["Every project sees these notes already, through a folder that was added with --global."]
    readers = "every project" if directory.is_personal else "this project"
    warnings = []
    for context in checkouts.list_connected(workspace.project_context.state_dir):
        project = context.project
        if project and project.vault != directory.connection.vault:
            other_paths = [path for path in project.folders.values() if os.path.isabs(path) and path != directory.root]
            for path in (path for path in other_paths if files.is_within(path, directory.root)):
                warnings.append(f"It holds {path}, which you added for {project.project_id}. Now {readers} sees that.")
    return list(dict.fromkeys(warnings))


def remove_directory(workspace: Workspace, path_or_name: str, is_personal: bool) -> DirectoryRef:
    """Unregister a directory by path or name. A project's entry takes precedence over a personal one."""
    root = os.path.realpath(os.path.expanduser(path_or_name))
    candidates = [directory for directory in _load_directories(workspace) if directory.is_personal or not is_personal]
    matches = [entry for entry in candidates if files.is_within(root, entry.root) and files.is_within(entry.root, root)]
    matches += [entry for entry in candidates if entry.name == path_or_name]
    if not matches:
        raise UsageError(f"directory {path_or_name!r} is not registered", "see `vaultline folder list`")
    directory, *_ = matches
    connection = directory.connection
    connection.folders = {name: path for name, path in connection.folders.items() if name != directory.name}
    connection.save_changes()
    directory.delete_local_data()
    snapshot.delete_directory_indexes(connection.state_dir, connection.agent_profile_id, directory.path_prefix)
    return _build_ref(directory)
