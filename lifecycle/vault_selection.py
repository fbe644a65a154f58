"""Select a vault for a checkout, and create or join it. No existing vault file is overwritten."""

import itertools
import os
import re
import unicodedata
from dataclasses import dataclass

from vaultline.core import files, git, paths, personal_connection, repository, text, vault_connection
from vaultline.core.errors import RefusedError, UsageError
from vaultline.core.repository import Repo
from vaultline.core.vault_connection import Connection
from vaultline.lifecycle import checkouts
from vaultline.lifecycle.publication.push import normalize_remote_url
from vaultline.lifecycle.store import layout, listing, root_members, status_codes, writer
from vaultline.lifecycle.store.vault import Manifest, VaultUnavailableError, read_manifest
from vaultline.lifecycle.sync import discovery, sharing_filter
from vaultline.lifecycle.workspace import ProjectContext

_WINDOWS_DEVICE_PATTERN = r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?"
_DEVICE_FILE = "device.json"


class AmbiguousProjectError(RefusedError):
    """The project id cannot be inferred, so the user must choose it."""

    def __init__(self, reason: str, root: str, projects: list[str], suggested_id: str) -> None:
        hints = [f"To start an empty vault under {root}, pass --project-id {suggested_id}, or another new name."]
        if projects:
            hints.append(f"To join one that is there, pass its name: {', '.join(projects)}.")
        hints.append("To look in another directory, pass --vault-root.")
        super().__init__(" ".join([reason, *hints]))
        self.reason = reason
        self.projects = projects
        self.suggested_id = suggested_id


@dataclass(frozen=True)
class VaultTarget:
    vault: str
    project_id: str
    device_id: str
    manifest: Manifest | None
    """None if the vault does not exist yet."""
    shared_with: list[str]
    """The names of the other members of the vault root."""
    is_root_explicit: bool
    """Whether the user specified the root, which counts as consent for `shared_with` to read the vault."""


def _validate_id(value: str, option: str) -> str:
    if re.fullmatch(_WINDOWS_DEVICE_PATTERN, value):
        raise UsageError(f"{option} cannot be a reserved Windows device name")
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}(?<!\.)", value):
        raise UsageError(f"{option} takes up to 64 letters, digits, `.`, `-` and `_`, starting with a letter or digit")
    return value


def _resolve_device_id(project_context: ProjectContext, requested_id: str | None, existing: Connection | None) -> str:
    if requested_id:
        return _validate_id(requested_id, "--device-id")
    if existing:
        return existing.device_id
    for directory in (paths.get_user_directory(), project_context.state_dir):  # the latter is the legacy location
        saved_id = files.read_state(os.path.join(directory, _DEVICE_FILE)).get("id")
        if saved_id and isinstance(saved_id, str):
            return saved_id
    connected_ids = (other.device_id for other in _list_connections(project_context))
    return next(connected_ids, f"device-{os.urandom(4).hex()}")


def _infer_project_id(repo: Repo) -> str:
    origin = git.try_command(repo, "config", "remote.origin.url").rstrip("/\\.").removesuffix(".git").rstrip("/\\")
    *_, last_part = re.split(r"[/\\:]", origin)
    slugs = (text.slugify(unicodedata.normalize("NFC", part)) for part in (last_part, os.path.basename(repo.main_root)))
    name = next(filter(None, slugs), "project")
    return name + "-project" if re.fullmatch(_WINDOWS_DEVICE_PATTERN, name) else name


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r"[-_ ](?:copy|main|master|old|new|\d{1,2})$", "", name.lower()))


def _has_files(directory: str) -> bool:
    return os.path.isdir(directory) and bool(os.listdir(directory))


def _list_connections(project_context: ProjectContext) -> list[Connection]:
    """Return the connections of all projects on this device, and the personal connection."""
    projects = [other.project for other in checkouts.list_connected(project_context.state_dir) if other.project]
    return projects + project_context.connections


def list_vault_roots(project_context: ProjectContext) -> list[str]:
    """Return the distinct parent directories of this device's project and personal vaults."""
    return list(dict.fromkeys(os.path.dirname(other.vault) for other in _list_connections(project_context)))


def find_unconnected_personal_vaults(project_context: ProjectContext) -> list[str]:
    """Return the personal vaults that this device has joined, if the connection was lost rather than uninstalled."""
    if project_context.personal or personal_connection.is_recorded(personal_connection.get_path()):
        return []
    device_directory = layout.get_device_directory(_resolve_device_id(project_context, None, project_context.project))
    roots = [discovery.get_default_root(), discovery.get_fallback_root(), *list_vault_roots(project_context)]
    vaults = (os.path.join(root, layout.PERSONAL) for root in dict.fromkeys(roots))
    return [vault for vault in vaults if os.path.isdir(os.path.join(vault, device_directory))]


def _get_origin_urls(repo: Repo) -> set[str]:
    """Return the normalized origin URLs that a clone of `repo`, or of its origin, would have."""
    origin = git.try_command(repo, "remote", "get-url", "origin")
    return {normalize_remote_url(url, repo.root) for url in (origin, repo.main_root) if url}


def _find_unrelated_checkout(project_context: ProjectContext, repo: Repo, vault: str) -> str:
    """Return the root of an unrelated repository that uses `vault`, or "".

    Origins are compared because projects created from one template share commits.
    """
    contexts = checkouts.list_connected(project_context.state_dir)
    vault_users = (other for other in contexts if other.project and files.is_same_path(other.project.vault, vault))
    repos = [other.repo for other in vault_users if other.repo]
    if not repos or any(_get_origin_urls(repo) & _get_origin_urls(other_repo) for other_repo in repos):
        return ""
    return repos[0].main_root


def find_project_vaults(project_context: ProjectContext) -> list[discovery.DiscoveredVault]:
    repo = project_context.repo
    if repo is None:
        return []
    roots = list_vault_roots(project_context)
    matches = discovery.discover_vaults(project_context, repo, _infer_project_id(repo), roots)
    return [match for match in matches if not _find_unrelated_checkout(project_context, repo, match.path)]


def _select_project_id(project_context: ProjectContext, repo: Repo, root: str) -> str:
    name = discovery.resolve_project_id(root, _infer_project_id(repo))
    projects = discovery.read_manifests(root, project_context)
    was_set_up = project_context.has_memory_integration
    if name not in projects and _has_files(os.path.join(root, name)):
        return name  # partially synced, or in a newer format: `_inspect_vault` reports which
    candidate_ids = [other for other in projects if other == name or (was_set_up and name not in projects)]
    matching_ids = [other for other in candidate_ids if discovery.is_same_project(repo, projects[other], was_set_up)]
    if len(matching_ids) == 1:
        (match,) = matching_ids
        other_root = _find_unrelated_checkout(project_context, repo, os.path.join(root, match))
        if not other_root:
            return match
        reason = (
            f"The vault {match} has this project's first commit, but is used by {other_root}, whose origin differs."
        )
    else:
        reason = _describe_ambiguity(project_context, repo, name, list(projects))
    if reason:
        raise AmbiguousProjectError(reason, root, list(projects), name if name not in projects else f"{name}-2")
    return name


def _describe_ambiguity(project_context: ProjectContext, repo: Repo, name: str, project_ids: list[str]) -> str:
    """Return why creating the vault `name` needs the user's confirmation, or "".

    A vault found in another root is never joined automatically: it may be a teammate's, in a shared directory.
    """
    matches = find_project_vaults(project_context)
    if matches:
        hints = ", or ".join(f'--vault-root "{match.root}" --project-id {match.project_id}' for match in matches)
        return f"This project already has a vault. To join it, pass {hints}."
    if name in project_ids and discovery.is_shallow(repo):
        return f"This clone is shallow, so it cannot show that the vault {name} is its own."
    if name in project_ids:
        return f"The vault {name} was made for a repository with another history."
    if project_context.has_memory_integration and not discovery.is_new_collaborator(repo):
        return (
            "This project was set up before, but its vault is not here; a new one would split its memory. "
            "If it is still syncing, let that finish and run `vaultline setup` again."
        )
    if any(_normalize_name(other) == _normalize_name(name) for other in project_ids):
        return f"A project with a name similar to {name} exists."
    return ""


def select_project_vault(
    project_context: ProjectContext, repo: Repo, root: str | None, project_id: str | None, device_id: str | None
) -> VaultTarget:
    """Select the project's vault. An existing connection takes precedence over every default."""
    existing = project_context.project
    is_root_explicit = bool(root)
    root = _expand_path(root or _select_project_root(project_context, project_id))
    _require_checked_out(root)
    if project_id:
        name = _validate_id(unicodedata.normalize("NFC", project_id), "--project-id")
        is_existing_directory = project_id in listing.list_names(root)  # possibly in NFD
        name = discovery.resolve_project_id(root, project_id if is_existing_directory else name)
    elif existing:
        name = existing.project_id
    else:
        name = _select_project_id(project_context, repo, root)
    vault = os.path.join(root, name)
    for checkout in {repo.root, repo.main_root}:
        if files.is_within(vault, checkout):
            raise RefusedError(f"the vault would be inside the checkout {checkout}", "choose another --vault-root")
        if files.is_within(checkout, vault):
            fix = "choose another --vault-root or --project-id"
            raise RefusedError(f"the checkout is inside the vault {vault}", fix)
    manifest = _inspect_vault(project_context, vault, must_exist=existing is not None and name == existing.project_id)
    if existing and manifest and not project_id and manifest["agent_profile_id"] != existing.agent_profile_id:
        raise RefusedError(f"{vault} is not the vault that was connected", f"pass --project-id {name} to use it")
    device_id = _resolve_device_id(project_context, device_id, existing)
    return _create_target(project_context, vault, device_id, manifest, is_root_explicit)


def select_personal_vault(project_context: ProjectContext, root: str | None, device_id: str | None) -> VaultTarget:
    repo, existing = project_context.repo, project_context.personal
    vault = os.path.join(_expand_path(root or _select_personal_root(project_context)), layout.PERSONAL)
    _require_checked_out(os.path.dirname(vault))
    if repo and files.is_within(vault, repo.root):
        raise RefusedError(f"the vault would be inside the checkout {repo.root}", "choose another --vault-root")
    must_exist = existing is not None and files.is_same_path(existing.vault, vault)
    manifest = _inspect_vault(project_context, vault, must_exist)
    device_id = _resolve_device_id(project_context, device_id, existing)
    return _create_target(project_context, vault, device_id, manifest, bool(root))


def get_preferred_root(project_context: ProjectContext) -> str:
    return os.path.dirname(project_context.project.vault) if project_context.project else discovery.get_default_root()


def _select_personal_root(project_context: ProjectContext) -> str:
    """Prefer the project's vault root, unless it is a git repository or has other members."""
    if project_context.personal:
        return os.path.dirname(project_context.personal.vault)
    root = get_preferred_root(project_context)
    other_members = find_other_members(project_context, root)
    is_claimed = any(member.vault_name == layout.PERSONAL for member in other_members)
    has_own_vault = _has_files(os.path.join(root, layout.PERSONAL)) and not is_claimed
    if has_own_vault or not (other_members or (project_context.project and repository.open_repo(root))):
        return root
    return find_private_root(project_context, root)


def find_other_members(project_context: ProjectContext, root: str) -> list[root_members.Member]:
    """Return the other members of `root`, without network access."""
    members = root_members.list_members(root, project_context.policy.limits)
    if not members:
        return []
    users = [root_members.get_user(other) for other in _list_connections(project_context)]
    users.append(root_members.Member("", "", _resolve_device_id(project_context, None, None)))
    if project_context.repo:
        users.append(root_members.read_git_identity(project_context.repo))
    return root_members.filter_other_members(root, users, members)


def find_private_root(project_context: ProjectContext, shared_root: str) -> str:
    """Return the first default or fallback root that is outside `shared_root` and has no other members."""
    fallback_roots = map(discovery.get_fallback_root, itertools.count(1))
    if files.is_within(paths.get_home_path(), shared_root):  # every candidate is inside it
        shared_root = discovery.get_default_root()
    candidates = itertools.chain([discovery.get_default_root()], fallback_roots)
    outside_roots = (root for root in candidates if not files.is_within(root, shared_root))
    return next(root for root in outside_roots if not find_other_members(project_context, root))


def _select_project_root(project_context: ProjectContext, project_id: str | None) -> str:
    """Return the connected or default root, unless it has other members and the vault would be new there."""
    existing = project_context.project
    root = get_preferred_root(project_context)
    if (existing and project_id in (None, existing.project_id)) or not find_other_members(project_context, root):
        return root
    if project_id:
        has_vault = _has_files(os.path.join(root, project_id))
    else:
        has_vault = any(files.is_same_path(match.root, root) for match in find_project_vaults(project_context))
    return root if has_vault else find_private_root(project_context, root)


def _create_target(
    project_context: ProjectContext, vault: str, device_id: str, manifest: Manifest | None, is_root_explicit: bool
) -> VaultTarget:
    root, project_id = os.path.split(vault)
    shared_with = root_members.get_names(find_other_members(project_context, root))
    return VaultTarget(vault, project_id, device_id, manifest, shared_with, is_root_explicit)


def _expand_path(root: str) -> str:
    return os.path.abspath(os.path.expanduser(root))


def _require_checked_out(root: str) -> None:
    """Refuse a clone whose checkout failed. Sync would commit a new vault there over the one in HEAD."""
    repo = repository.open_repo(root)
    if not repo or os.path.exists(os.path.join(repo.git_dir, "index")) or listing.list_names(root):
        return
    if git.try_command(root, "ls-tree", "--name-only", "HEAD"):
        raise RefusedError(
            f"{root} is a clone with no files checked out, as when one file name is invalid on this computer",
            "run `git restore --source=HEAD :/` there, which skips such names, and then run setup again",
        )


def _inspect_vault(project_context: ProjectContext, vault: str, must_exist: bool) -> Manifest | None:
    if not must_exist and not _has_files(vault):
        return None
    try:
        manifest = read_manifest(vault, project_context.policy.limits)
    except VaultUnavailableError as error:
        if os.path.isdir(vault) and not os.path.lexists(os.path.join(vault, layout.MANIFEST)):
            cause = f"{vault} is half-synced, or is not a vault: {error.cause}"
            raise VaultUnavailableError(cause, error.fix) from None
        raise
    for path in layout.REQUIRED_FILES:
        metadata = listing.read_metadata(os.path.join(vault, path))
        if metadata is None or metadata.problem == status_codes.ONLINE_ONLY:
            raise VaultUnavailableError(f"{vault} is half-synced: {path} is not downloaded", "let the sync finish")
    return manifest


def _get_commit_properties(repo: Repo | None) -> dict[str, str]:
    """Return the commit ids that identify `repo` in a new vault's manifest."""
    if repo is None:
        return {}
    root_commits = " ".join(discovery.list_root_commits(repo))
    return {"root_commit": root_commits, "head_commit": git.resolve_revision(repo, "HEAD")}


def join_vault(project_context: ProjectContext, target: VaultTarget) -> Connection:
    """Create the vault and this device's directory if missing. The caller must save the returned connection."""
    is_personal = target.project_id == layout.PERSONAL
    repo = None if is_personal else project_context.repo
    existing = project_context.personal if is_personal else project_context.project
    author = existing.author if existing else git.try_command(repo or paths.get_home_path(), "config", "user.name")
    provenance = {"author": author, "device": target.device_id}
    manifest = target.manifest or writer.create_vault(
        project_context.policy, target.vault, target.project_id, _get_commit_properties(repo), provenance
    )
    email = git.try_command(repo or paths.get_home_path(), "config", "user.email")
    device_properties = provenance | {root_members.EMAIL_PROPERTY: email}
    writer.create_device(project_context.policy, target.vault, target.device_id, device_properties)
    with files.update_state(paths.get_user_directory(_DEVICE_FILE)) as device:
        device.setdefault("id", target.device_id)
    if is_personal and not existing:
        personal_connection.write_pointer(project_context.state_dir)
    if existing:
        result = existing
    else:
        result = Connection(vault_connection.get_project_path(repo) if repo else personal_connection.get_path(), {})
        result.cache_dir = project_context.cache.directory
        result.state_dir = project_context.state_dir
        result.secret = os.urandom(32).hex()
    if existing and not files.is_same_path(existing.vault, target.vault):
        result.remote = ""
        result.shared_destination = ""
        result.shares_history = False
    if existing and existing.agent_profile_id != manifest["agent_profile_id"]:  # reset the previous project's settings
        result.capture = "off" if existing.capture == "off" else "default"
        result.folders = {name: path for name, path in existing.folders.items() if not os.path.isabs(path)}
    result.vault = target.vault
    result.project_id = target.project_id
    result.author = author
    result.device_id = target.device_id
    result.agent_profile_id = manifest["agent_profile_id"]
    if target.shared_with and target.is_root_explicit:
        result.shared_destination = sharing_filter.get_destination(result)
    return result
