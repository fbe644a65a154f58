"""Order commits relative to private text by git ancestry, never by timestamp."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from vaultline.core import git
from vaultline.core.repository import Repo

if TYPE_CHECKING:
    from vaultline.guards.matching.private_data import Baseline, Provenance


def intersect_baselines(provenances: Iterable[Provenance]) -> Baseline:
    """Return the tips that are in the baseline of all `provenances`, latest first; none if `provenances` is empty."""
    first, *others = {id(item.baseline): item.baseline for item in provenances}.values() or [()]
    common_tips = set(first).intersection(*others)
    return tuple(tip for tip in first if tip in common_tips)


def list_newer_commits(repo: Repo, commits: Iterable[str], baseline: Baseline) -> set[str]:
    """Return the commits that are reachable from `commits` and not from `baseline`."""
    revisions = git.join_fields([*commits, *(f"^{tip}" for tip in baseline)], "\n")
    return set(git.run_command(repo, "rev-list", "--stdin", stdin=revisions).decode().split())
