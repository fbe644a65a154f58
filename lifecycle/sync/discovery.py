"""Discover existing vaults and sync service directories on this machine."""

import glob
import os
import sys
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from vaultline import policies
from vaultline.core import files, git, paths
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.lifecycle.store import dates, layout, listing
from vaultline.lifecycle.store.vault import Manifest, read_manifest
from vaultline.lifecycle.workspace import ProjectContext
from vaultline.policies import OVERLAY_NAME

_ROOT_NAME = "Vaultline"


def _glob_home(patterns: Iterable[str]) -> list[str]:
    home = glob.escape(paths.get_home_path())
    return [path for pattern in patterns for path in sorted(glob.glob(os.path.join(home, pattern)))]


def _find_google_drives(mount_patterns: list[str], names: list[str]) -> list[str]:
    """Return each "My Drive" directory, under any of its translated `names`."""
    parents = [*_glob_home(mount_patterns), paths.get_home_path()]
    if sys.platform == "win32":  # Drive takes G:, or the next free letter
        parents += [drive for drive in os.listdrives() if drive >= "G"]
    folded_names = set(map(files.fold_name, names))
    drives = []
    for parent in parents:
        try:
            entries = listing.list_names(parent)
        except OSError:  # a drive with no medium
            continue
        # A mirrored drive may be named "My Drive (ADDRESS)".
        matches = [entry for entry in entries if files.fold_name(entry.partition(" (")[0]) in folded_names]
        if len(entries) == 1 and os.path.basename(parent).startswith("GoogleDrive-"):  # in any language
            matches = entries
        drives += [os.path.join(parent, entry) for entry in matches]
    legacy_directory = paths.get_home_path("Google Drive")  # older clients kept the files directly in it
    if not any(files.is_within(drive, legacy_directory) for drive in drives):
        drives.append(legacy_directory)
    return drives


def _find_dropbox_directories() -> list[str]:
    """Return the account directories that Dropbox lists in its `info.json`."""
    config_directories = [paths.get_home_path(".dropbox")]
    config_directories += [os.path.join(os.environ.get(name, ""), "Dropbox") for name in ("APPDATA", "LOCALAPPDATA")]
    directories = []
    for directory in filter(os.path.isabs, config_directories):
        for account in files.read_state(os.path.join(directory, "info.json")).values():
            if isinstance(account, dict):
                directories.append(str(account.get("path", "")))
    return directories


def find_sync_directories() -> list[str]:
    settings = policies.read_data_file("sync_services")
    directories = _find_google_drives(settings["google_drive"]["mounts"], settings["google_drive"]["names"])
    directories += _glob_home(settings["directories"])
    directories += map(os.path.dirname, _glob_home([os.path.join("*", ".stfolder")]))  # Syncthing
    directories.append(os.environ.get("OneDrive", ""))  # noqa: SIM112
    directories += _find_dropbox_directories()
    return files.resolve_unique_paths(path for path in directories if os.path.isabs(path) and os.path.isdir(path))


def is_synced(root: str) -> bool:
    """Return whether `root` is known to be synced, through a sync service or as a git repository."""
    real_root = os.path.realpath(root)
    has_own_sync = any(os.path.exists(os.path.join(real_root, marker)) for marker in (".git", ".stfolder"))
    settings = policies.read_data_file("sync_services")["google_drive"]
    mounts = _glob_home(settings["mounts"])  # covers shared drives and unlisted languages
    return has_own_sync or any(files.is_within(real_root, path) for path in (*find_sync_directories(), *mounts))


class DiscoveredVault(NamedTuple):
    root: str
    project_id: str
    author: str
    """Empty if the manifest has no author, or is not fully synced."""

    @property
    def path(self) -> str:
        return os.path.join(self.root, self.project_id)


def get_default_root() -> str:
    return paths.get_home_path(_ROOT_NAME)


def get_fallback_root(number: int = 1) -> str:
    """Return the root for new vaults if others have joined the default root, and each one with a lower `number`."""
    return get_default_root() + ("-personal" if number == 1 else f"-personal-{number}")


def list_synced_roots() -> list[str]:
    """Return a candidate vault root in each sync service directory."""
    return [os.path.join(directory, _ROOT_NAME) for directory in find_sync_directories()]


def discover_vaults(
    project_context: ProjectContext, repo: Repo, name: str, roots_in_use: list[str]
) -> list[DiscoveredVault]:
    """Find this project's vaults in the usual roots, the user's own first. `name` is the default project id."""
    vaults: list[DiscoveredVault] = []
    for root in _list_candidate_roots(roots_in_use):
        try:
            root_vaults = _discover_in_root(root, project_context, repo, name)
        except OSError:  # no permission to list the directory
            continue
        for vault in root_vaults:
            if not any(files.is_same_path(vault.path, other.path) for other in vaults):
                vaults.append(vault)
    user_name = git.try_command(repo, "config", "user.name")
    return sorted(vaults, key=lambda vault: vault.author != user_name)


def _list_candidate_roots(roots_in_use: list[str]) -> list[str]:
    """A sync directory may be huge and remote, so only its top levels are searched."""
    roots = [get_default_root(), get_fallback_root(), *roots_in_use]
    for directory in find_sync_directories():
        for pattern in ("", "*", os.path.join("*", _ROOT_NAME)):
            roots += sorted(glob.glob(os.path.join(glob.escape(directory), pattern)))
    return list(dict.fromkeys(map(os.path.normpath, roots)))


def _discover_in_root(root: str, project_context: ProjectContext, repo: Repo, name: str) -> list[DiscoveredVault]:
    manifests = read_manifests(root, project_context)
    name = resolve_project_id(root, name)
    vaults = [
        DiscoveredVault(root, project_id, manifest["author"])
        for project_id, manifest in manifests.items()
        if is_same_project(repo, manifest, project_context.has_memory_integration)
    ]
    if name not in manifests and os.path.isdir(os.path.join(root, name, layout.SYSTEM)):  # partially synced
        vaults.append(DiscoveredVault(root, name, ""))
    return vaults


def is_new_collaborator(repo: Repo) -> bool:
    """Return whether only other people have committed the `outbox` key, which the setup of a vault writes."""
    identity = {git.try_command(repo, "config", key).casefold() for key in ("user.name", "user.email")} - {""}
    if not identity or is_shallow(repo):
        return False
    identity_format = "--format=%an%n%ae%n%aN%n%aE%n%cn%n%ce"
    outbox_filter = ("--text", "-G^outbox", "--branches", "--remotes", "HEAD", "--", OVERLAY_NAME)
    log = git.try_command(repo, "log", "--no-show-signature", identity_format, *outbox_filter)
    return bool(log) and identity.isdisjoint(log.casefold().splitlines())


def is_shallow(repo: Repo) -> bool:
    return os.path.exists(os.path.join(repo.common_dir, "shallow"))


def list_root_commits(repo: Repo) -> list[str]:
    return git.try_command(repo, "rev-list", "--max-parents=0", "--ignore-missing", "--branches", "HEAD").split()


def resolve_project_id(root: str, project_id: str) -> str:
    """Return the name, as git spells it, of the directory in `root` that the file system resolves `project_id` to."""
    folded_id, path = files.fold_name(project_id), os.path.join(root, project_id)
    for name in listing.list_names(root):
        if files.fold_name(name) == folded_id and files.is_same_path(os.path.join(root, name), path):
            return _compose_name(root, name)
    return project_id


def _compose_name(root: str, name: str) -> str:
    """Return `name` in NFC, as git reports it on macOS, unless that would be another directory in `root`."""
    composed = unicodedata.normalize("NFC", name)
    return composed if files.is_same_path(os.path.join(root, name), os.path.join(root, composed)) else name


def read_manifests(root: str, project_context: ProjectContext) -> dict[str, Manifest]:
    if not os.path.isdir(root):
        return {}
    manifests = {}
    for name in sorted(os.listdir(root)):
        try:
            if name != layout.PERSONAL and not name.startswith("."):
                manifest = read_manifest(os.path.join(root, name), project_context.policy.limits)
                manifests[_compose_name(root, name)] = manifest
        except VaultlineError, OSError:
            continue
    return manifests


def is_same_project(repo: Repo, manifest: Manifest, was_set_up: bool) -> bool:
    roots = list_root_commits(repo)
    recorded_roots = manifest["root_commit"].split()
    if recorded_roots:
        return any(commit in roots or git.is_ancestor(repo, commit, "HEAD") for commit in recorded_roots)
    if not (roots and was_set_up):
        return False
    # The vault was created before the first commit, so that commit must be newer and have the same author.
    oldest_commit = roots[-1]
    timestamp, _, author = git.try_command(repo, "log", "-1", "--format=%ct %an", oldest_commit).partition(" ")
    try:
        return author == manifest.get("author") and int(timestamp) + 1 >= dates.parse_timestamp(manifest["created"])
    except dates.InvalidDateError, ValueError:
        return False
