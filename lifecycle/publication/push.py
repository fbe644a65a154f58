"""Check a push against the commits that the remote has.

Remote-tracking refs can be stale in either direction, so a push passes locally only if it also passes without them.
Otherwise the remote is queried, and every commit that it does not confirm counts as new.
"""

import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from vaultline.core import git
from vaultline.core.repository import Repo
from vaultline.guards.findings import Report

if TYPE_CHECKING:
    from vaultline.guards.sources.commits import RefUpdate
    from vaultline.policies.models import Limits

_REMOTE_NAME = "vaultline-destination"
_URL_PATTERN = (
    r"(?:[a-z+]+://(?:[^/@]*@)?(?P<url_host>[^/:]+)(?::\d+)?/"
    r"|(?:[^/@]*@)?(?P<scp_host>[^/:\\]{2,}):(?!//))"
    r"(?P<path>.*)"
)

type PushCheck = Callable[[Sequence[str], Sequence[str]], Report]
"""Checks the push, given the tips to exclude and the subset of them that the remote has confirmed."""

_UNREACHABLE_WARNING = (
    "the remote could not be asked for its refs, so all unconfirmed commits were checked; "
    "if it has these commits, make `git fetch` work without a prompt and push again"
)


def normalize_remote_url(url: str, base: str) -> str:
    """Return a canonical form of the repository URL or path `url`. A relative path is resolved against `base`."""
    match = re.fullmatch(_URL_PATTERN, url)
    if match:
        host = match["url_host"] or match["scp_host"]
        normalized_url = f"{host}/{match['path'].strip('/')}".lower()
    else:
        normalized_url = os.path.realpath(os.path.join(base, os.path.expanduser(url.removeprefix("file://"))))
    return normalized_url.removesuffix(".git").rstrip("/\\")


def list_tracking_tips(repo: Repo, remote_url: str) -> list[str]:
    """Return the tips of the remote-tracking branches of every remote whose URL is `remote_url`."""
    normalized_url = normalize_remote_url(remote_url, repo.root)
    remotes = re.findall(r"(?m)^(\S+)\t(.+) \((?:fetch|push)\)", git.try_command(repo, "remote", "-v"))
    names = {name for name, url in remotes if normalize_remote_url(url, repo.root) == normalized_url}
    return [oid for name in sorted(names) for oid in git.list_refs(repo, f"refs/remotes/{name}/").values()]


class RemoteClient:
    """Queries a remote without modifying the local repository. Each method raises `GitError` on failure."""

    def __init__(self, repo: Repo, remote_url: str, timeout: int) -> None:
        self._repo = repo
        self._timeout = timeout
        self._git_config = {
            # Git rewrites a URL only once. `insteadOf` was already applied to this one and must not apply again.
            f"url.{remote_url}.insteadOf": f"{_REMOTE_NAME}:",
            f"remote.{_REMOTE_NAME}.url": f"{_REMOTE_NAME}:",
            # Fetch only commits. `--filter` would write these two settings to the repository's configuration.
            f"remote.{_REMOTE_NAME}.promisor": "true",
            f"remote.{_REMOTE_NAME}.partialCloneFilter": "tree:0",
            "fetch.writeCommitGraph": "false",
            "maintenance.auto": "false",
        }

    def _run_git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> str:
        environment = dict(env or {})
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for key, value in self._git_config.items():
            environment |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
            count += 1
        environment["GIT_CONFIG_COUNT"] = str(count)
        output = git.run_command(
            self._repo, *arguments, stdin=stdin, env=environment, allow_network=True, timeout=self._timeout
        )
        return output.decode("utf-8", "replace")

    def list_refs(self) -> dict[str, str]:
        """Return the object id of each branch and tag of the remote, keyed by ref name."""
        output = self._run_git("ls-remote", "--heads", "--tags", _REMOTE_NAME)
        rows = (line.partition("\t") for line in output.split("\n"))
        return {ref: oid for oid, _, ref in rows if ref}

    def find_common_commits(self, tips: list[str]) -> list[str]:
        """Return the local commits that are the nearest ancestors of the unfetched remote `tips`.

        The commits are fetched into a temporary directory. `--negotiate-only` would be cheaper, but the remote then
        also acknowledges the commits of deleted branches, which a push would publish again.
        """
        import tempfile

        objects_dir = os.path.join(self._repo.common_dir, "objects")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            os.mkdir(os.path.join(directory, "info"))
            with open(os.path.join(directory, "info", "alternates"), "wb") as file:
                file.write(os.fsencode(objects_dir))
            env = {"GIT_OBJECT_DIRECTORY": directory}
            tips_input = git.join_fields(tips, "\n")
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--stdin")
            self._run_git("fetch", *options, _REMOTE_NAME, stdin=tips_input, env=env)
            rev_list_output = git.run_command(
                self._repo, "rev-list", "--boundary", "--stdin", "--not", "--all", stdin=tips_input, env=env
            )
        return git.filter_existing(self._repo, (oid.removeprefix("-") for oid in rev_list_output.decode().split()))


def check_updates(repo: Repo, remote: str, updates: Sequence[RefUpdate], check: PushCheck, limits: Limits) -> Report:
    remote_url = git.try_command(repo, "remote", "get-url", "--push", "--", remote) or remote
    remote_tips = git.filter_existing(repo, (update.remote_oid for update in updates))
    confirmed_tips = remote_tips if remote_url == remote else []  # only git, which passes a URL, queried the remote
    assumed_tips = [*remote_tips, *list_tracking_tips(repo, remote_url)]
    unconfirmed_count = 0
    if not set(assumed_tips) <= set(confirmed_tips):
        max_new_count = _count_new_commits(repo, updates, confirmed_tips)
        unconfirmed_count = max_new_count - _count_new_commits(repo, updates, assumed_tips)
    if unconfirmed_count <= limits.unconfirmed_commits:  # beyond this, querying the remote is much faster
        report = _get_passing_report(check, assumed_tips, confirmed_tips)
        if report and (not unconfirmed_count or _get_passing_report(check, confirmed_tips, confirmed_tips)):
            return report
    return _check_against_remote(repo, RemoteClient(repo, remote_url, limits.remote_seconds), check, confirmed_tips)


def _check_against_remote(repo: Repo, client: RemoteClient, check: PushCheck, confirmed_tips: list[str]) -> Report:
    try:
        refs = client.list_refs()
        confirmed_tips = [*confirmed_tips, *git.filter_existing(repo, refs.values())]
        unfetched_tips = {oid for ref, oid in refs.items() if ref.startswith("refs/heads/")}.difference(confirmed_tips)
        if unfetched_tips:
            report = _get_passing_report(check, confirmed_tips, confirmed_tips)
            if report:
                return report
            confirmed_tips += client.find_common_commits(sorted(unfetched_tips))
    except git.GitError:  # its message may contain the URL, including a password
        try:
            report = check(confirmed_tips, confirmed_tips)
        except git.GitError as error:
            raise git.GitError(str(error), _UNREACHABLE_WARNING) from None
        if report.exit_code:
            report.notes.append(_UNREACHABLE_WARNING)
        return report
    return check(confirmed_tips, confirmed_tips)


def _get_passing_report(check: PushCheck, excluded_tips: Sequence[str], confirmed_tips: Sequence[str]) -> Report | None:
    """Run `check` and return its report, or None if it blocks or git fails."""
    try:
        report = check(excluded_tips, confirmed_tips)
    except git.GitError:  # a partial clone lacks the trees of old commits
        return None
    return None if report.exit_code else report


def _count_new_commits(repo: Repo, updates: Sequence[RefUpdate], excluded_tips: Sequence[str]) -> int:
    revisions = [*(update.local_oid for update in updates if update.local_oid), *(f"^{oid}" for oid in excluded_tips)]
    return int(git.run_command(repo, "rev-list", "--count", "--stdin", stdin=git.join_fields(revisions, "\n")))
