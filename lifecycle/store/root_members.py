"""Find the other people who have joined a vault root.

The evidence is in the root itself, never in a cache or state file: each vault's device profiles and, in a git
repository, the authors of the remote's commits. A device that cannot be attributed counts as another person's.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from vaultline.core import files, git, repository, text
from vaultline.core.vault_connection import Connection
from vaultline.lifecycle.store import frontmatter, layout, listing, properties

if TYPE_CHECKING:
    from vaultline.policies.models import Limits


EMAIL_PROPERTY = "author_email"
_GENERATED_DEVICE_PATTERN = re.compile(r"device-[0-9a-f]{8}")


class Member(NamedTuple):
    """One device's membership of a vault, or a commit author. An unknown field is ""."""

    name: str
    email: str
    device_id: str = ""
    vault_name: str = ""

    def get_aliases(self) -> set[str]:
        """Return the values that identify the person. A chosen device id, such as `laptop`, is only a fallback."""
        aliases = {self.name, self.email} - {""}
        if not aliases or _GENERATED_DEVICE_PATTERN.fullmatch(self.device_id):
            aliases.add(self.device_id)
        return {alias.casefold() for alias in aliases if alias}


def get_user(connection: Connection) -> Member:
    return Member(connection.author, "", connection.device_id)


def read_git_identity(repo_or_path: repository.Repo | str) -> Member:
    config = git.read_config(repo_or_path, "user")
    return Member(config.get("user.name", ""), config.get("user.email", ""))


def find_other_members(root: str, users: Sequence[Member], limits: Limits) -> list[Member]:
    """Return the members of `root` who are not one of `users`, as far as is known without the network."""
    return filter_other_members(root, users, list_members(root, limits))


def filter_other_members(root: str, users: Sequence[Member], members: Sequence[Member]) -> list[Member]:
    """Drop the `members` who share an alias with `users` or with the git identity in `root`, transitively."""
    aliases = {alias for user in users for alias in user.get_aliases()}
    aliases.update(user.device_id.casefold() for user in users if user.device_id)
    other_members = _drop_aliased(members, aliases)
    return _drop_aliased(other_members, aliases | read_git_identity(root).get_aliases()) if other_members else []


def _drop_aliased(members: Sequence[Member], aliases: set[str]) -> list[Member]:
    """Drop the `members` who share one of `aliases`, transitively, adding their aliases to that set."""
    other_members = list(members)
    while aliased_members := [member for member in other_members if not aliases.isdisjoint(member.get_aliases())]:
        aliases.update(*(member.get_aliases() for member in aliased_members))
        other_members = [member for member in other_members if member not in aliased_members]
    return other_members


def get_names(members: Iterable[Member]) -> list[str]:
    return sorted({text.collapse_whitespace(member.name or member.email or member.device_id) for member in members})


def list_members(root: str, limits: Limits) -> list[Member]:
    """Return the devices in the directory `root`, and the authors of its remote-tracking branches."""
    members = list(_read_devices(root, limits))
    return members + list_authors(root, "--remotes") if repository.open_repo(root) else members


def list_authors(root: str, revisions: str) -> list[Member]:
    output = git.run_command(root, "log", "--format=%an%x00%ae", revisions, "--")
    rows = (line.partition("\0") for line in dict.fromkeys(os.fsdecode(output).splitlines()))
    return [Member(name, email) for name, _, email in rows]


def list_committed_devices(repo: repository.Repo, commit: str, limits: Limits) -> list[Member]:
    paths = git.split_fields(git.run_command(repo.root, "ls-tree", "-r", "-z", "--name-only", commit))
    members = []
    with git.ObjectReader(repo) as objects:
        for device in sorted({device for path in paths if (device := _parse_device_path(path))}):
            content = objects.read_object(f"{commit}:{_get_profile_path(*device)}", limits.note_bytes)
            members.append(_parse_profile(content, *device, limits))
    return members


def _read_devices(root: str, limits: Limits) -> Iterator[Member]:
    directories = [f"{name}/{layout.DEVICES}" for name in listing.list_names(root)]
    metadata_by_path = listing.Listing(root, directories, listing.ANY_SUFFIX).files
    for device in sorted({device for path in metadata_by_path if (device := _parse_device_path(path))}):
        path = _get_profile_path(*device)
        metadata = metadata_by_path.get(path)
        is_readable = metadata and not metadata.problem and metadata.size <= limits.note_bytes
        try:
            content = files.read_bytes(os.path.join(root, path)) if is_readable else None
        except PermissionError:
            content = None
        yield _parse_profile(content, *device, limits)


def _parse_device_path(path: str) -> tuple[str, str] | None:
    """Return the vault name and device id if `path`, relative to the root, is in a device's directory."""
    match path.split("/"):
        case [vault_name, layout.DEVICES, device_id, _, *_]:
            return vault_name, device_id
    return None


def _get_profile_path(vault_name: str, device_id: str) -> str:
    return f"{vault_name}/{layout.get_profile_paths(device_id)['device']}"


def _parse_profile(content: bytes | None, vault_name: str, device_id: str, limits: Limits) -> Member:
    try:
        fields, _ = frontmatter.parse_document(text.decode_bytes(content or b"", device_id, "replace"), limits)
    except frontmatter.FrontMatterError:
        fields = {}
    name, email = properties.get_string(fields, "author"), properties.get_string(fields, EMAIL_PROPERTY)
    return Member(name, email, device_id, vault_name)
