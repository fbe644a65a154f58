"""Drop the hits that the remote already has in commits that an amend, a rebase or a squash has replaced."""

import contextlib
from collections.abc import Callable, Iterable

from vaultline.core import git
from vaultline.guards.context import Entry
from vaultline.guards.findings import AUTHOR_PATH, MESSAGE_PATH, LocatedHit
from vaultline.guards.rules import private_term, secret, vault_text
from vaultline.guards.sources.base import Batch, Source
from vaultline.guards.sources.commits import split_into_rounds

_MOVED_PATH = ""


def drop_published(
    located_hits: list[LocatedHit],
    source: Source,
    scan_batch: Callable[[Batch], Iterable[LocatedHit]],
    max_commit_count: int,
) -> list[LocatedHit]:
    """Return `located_hits` without the hits that a commit on the remote introduces too.

    That commit must have the hit at the same path, or at one that `source` no longer has. A second copy still counts.
    """
    paths = {item.path for item in located_hits if item.hit.is_waivable and not item.hit.excuse}
    commits = source.list_published_commits(max_commit_count) if paths else []
    if not commits:
        return located_hits
    current_paths = {entry.path for entry in source.tree.entries} | {MESSAGE_PATH, AUTHOR_PATH}

    def is_candidate(entry: Entry) -> bool:
        return entry.path in paths or entry.path not in current_paths

    published_keys = set()
    with contextlib.suppress(git.GitError):  # a partial clone lacks the trees of other branches
        for loaders, _ in split_into_rounds(source.repo, commits, is_candidate):
            for item in (item for load_batch in loaders for item in scan_batch(load_batch())):
                path = item.path if item.path in current_paths else _MOVED_PATH
                published_keys.add((_get_disclosure_key(item), path))

    def is_published(item: LocatedHit) -> bool:
        return any((_get_disclosure_key(item), path) in published_keys for path in (item.path, _MOVED_PATH))

    return [item for item in located_hits if not (item.hit.is_waivable and is_published(item))]


def _get_disclosure_key(item: LocatedHit) -> tuple[str, bytes, str]:
    """Return a key that is equal for two hits that disclose the same thing."""
    hit = item.hit
    if hit.rule in (secret.RULE, vault_text.RULE, private_term.RULE):
        return hit.rule, hit.value, hit.line_text  # a new sentence about a published name discloses more
    return hit.rule, hit.value, item.object_id
