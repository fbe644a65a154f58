"""Select and fetch the remote of a vault's repository, which must never be the project's own repository."""

import os
import re
from typing import NamedTuple

from vaultline.core import git
from vaultline.core.errors import RefusedError
from vaultline.core.repository import Repo
from vaultline.lifecycle.publication.push import normalize_remote_url
from vaultline.lifecycle.sync.repository import VaultRepository


class _ProjectRemoteError(RefusedError):
    def __init__(self) -> None:
        cause = "the vault's remote is this project's own repository, which would publish memory"
        super().__init__(cause, "configure a private remote for the vault root")


class Remote(NamedTuple):
    name: str
    branch: str
    urls: list[str]
    """The fetch and push URLs."""

    @property
    def tracking_ref(self) -> str:
        return f"refs/remotes/{self.name}/{self.branch}"


def strip_credentials(message: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", message)


def get_address(remote: Remote | None) -> str:
    return strip_credentials(" ".join(remote.urls)) if remote else ""


def _list_urls(repo: Repo | str, name: str) -> list[str]:
    fetch_urls = git.try_command(repo, "remote", "get-url", "--all", "--", name).splitlines()
    push_urls = git.try_command(repo, "remote", "get-url", "--all", "--push", "--", name).splitlines()
    return list(dict.fromkeys(fetch_urls + push_urls))


def _select_remote_name(vault_repo: VaultRepository, branch_remote: str) -> str | None:
    """Return `branch_remote` if it exists, else `origin`, else the only remote."""
    names = git.try_command(vault_repo.root, "remote").split()
    for preferred in (branch_remote, "origin"):
        if preferred in names:
            return preferred
    if len(names) > 1:
        raise RefusedError(f"{vault_repo.root} has several remotes", "rename the sync remote to `origin`")
    return next(iter(names), None)


def get_configured_remote(vault_repo: VaultRepository) -> Remote | None:
    branch = vault_repo.repo.get_branch()
    if not branch:
        raise RefusedError(f"{vault_repo.root} has a detached HEAD", "run `git switch` there")
    config = git.read_config(vault_repo.root, "branch")
    name = _select_remote_name(vault_repo, config.get(f"branch.{branch}.remote", ""))
    if name is None:
        return None
    upstream = config.get(f"branch.{branch}.merge", "").removeprefix("refs/heads/")
    return Remote(name, upstream or branch, _list_urls(vault_repo.root, name))


def reject_project_remote(vault_repo: VaultRepository, remote: Remote, project_repo: Repo) -> None:
    urls = [url for name in git.try_command(project_repo, "remote").split() for url in _list_urls(project_repo, name)]
    project_addresses = {
        normalize_remote_url(url, project_repo.root) for url in (*urls, project_repo.root, project_repo.common_dir)
    }
    if any(normalize_remote_url(url, vault_repo.root) in project_addresses for url in remote.urls):
        raise _ProjectRemoteError


def fetch_remote(vault_repo: VaultRepository, remote: Remote, project_repo: Repo | None) -> tuple[Remote, str]:
    """Fetch `remote`. Return it with the branch that it actually uses, and that branch's tip ("" if it is absent)."""
    output = os.fsdecode(vault_repo.run_git("ls-remote", "--heads", "--", remote.name, online=True))
    heads = {}
    for line in output.splitlines():
        oid, ref = line.split("\t")
        heads[ref.removeprefix("refs/heads/")] = oid
    if project_repo and heads:  # detect the project's repository under another URL by its commits
        with git.ObjectReader(project_repo) as objects:
            if [oid for oid, body in objects.iter_objects(heads.values()) if body]:
                raise _ProjectRemoteError
    if remote.branch not in heads and len(heads) == 1:  # the local default branch name differs from the remote's
        remote = remote._replace(branch=next(iter(heads)))
    prefix = f"refs/remotes/{remote.name}/"
    fetched_heads = {ref.removeprefix(prefix): oid for ref, oid in git.list_refs(vault_repo.repo, prefix).items()}
    fetched_heads.pop("HEAD", None)
    if heads != fetched_heads:  # every branch, since the authors of any of them can read the remote
        vault_repo.run_git_write(
            "fetch", "-q", "--prune", "--no-tags", "--", remote.name, f"+refs/heads/*:{prefix}*", online=True
        )
    if remote.branch not in heads:
        return remote, ""
    root_commits = git.try_command(vault_repo.root, "rev-list", "--max-parents=0", remote.tracking_ref).split()
    if project_repo and any(git.resolve_revision(project_repo, root + "^{commit}") for root in root_commits):
        raise _ProjectRemoteError
    return remote, git.resolve_revision(vault_repo.root, remote.tracking_ref)
