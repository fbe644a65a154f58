"""Find a fallback policy for a branch that has none: gh-pages, a subtree, or a branch that predates setup.

The main branch provides its full policy. Any other source provides only its rules, since it may be unreviewed.
"""

import os
from typing import TYPE_CHECKING

from vaultline.core import files, text
from vaultline.core.cache import Cache
from vaultline.core.errors import VaultlineError
from vaultline.core.repository import Repo
from vaultline.policies import FULL_POLICY, OVERLAY_NAME, RULES_ONLY, Layer, loader

if TYPE_CHECKING:
    from vaultline.core.git import ObjectReader

type RefOverlay = tuple[str, bytes | None]
"""A ref and its overlay, which is None where a partial clone lacks it."""

_BRANCH_NAMESPACES = ("refs/heads", "refs/remotes")
_LOCAL_MAIN_REFS = ("refs/heads/main", "refs/heads/master")
_REMOTE_MAIN_REFS = ("refs/remotes/origin/HEAD", "refs/remotes/origin/main", "refs/remotes/origin/master")
_MAIN_REFS = (*_LOCAL_MAIN_REFS, *_REMOTE_MAIN_REFS)


def load_layers(repo: Repo, cache: Cache, objects: ObjectReader | None, warnings: list[str]) -> list[Layer]:
    """Return the layers that replace a missing tracked overlay. With `objects`, raise if a policy is unreadable."""
    full_layers: list[Layer] = []
    rule_layers: list[Layer] = []
    last_overlay = files.read_bytes(loader.get_last_overlay_path(repo))
    if last_overlay is not None:
        rule_layers.append((loader.get_last_overlay_path(repo), last_overlay, RULES_ONLY))
    head_overlay = objects.read_object(f"HEAD:{OVERLAY_NAME}", loader.MAX_READ_BYTES) if objects else None
    if head_overlay is not None:
        full_layers.append((f"HEAD:{OVERLAY_NAME}", head_overlay, FULL_POLICY))
    try:
        branch_overlays = _load_branch_overlays(repo, cache)
    except VaultlineError:
        if objects:
            raise
        branch_overlays = []  # reading memory must work if git is missing or rejects the directory's owner
    for ref, content in branch_overlays:
        name = f"{ref}:{OVERLAY_NAME}"
        if content is None:
            error = VaultlineError("this clone lacks the project's latest policy", f"fetch it with `git show {name}`")
            if objects and ref in _MAIN_REFS and not (full_layers or rule_layers):
                raise error
            warnings.append(str(error))
        elif not full_layers and ref in _MAIN_REFS:
            full_layers.append((name, content, FULL_POLICY))
        else:
            rule_layers.append((name, content, RULES_ONLY))
    return [*(layer for layer in rule_layers if _is_valid(layer, cache, warnings)), *full_layers]


def _is_valid(layer: Layer, cache: Cache, warnings: list[str]) -> bool:
    """Validate `layer`, and only warn on failure, since an invalid policy on a side branch must not block commits."""
    name, content, _ = layer
    try:
        loader.load_policy(cache, content, name)
    except VaultlineError:
        warnings.append(f"another branch's {OVERLAY_NAME} is invalid, so its rules do not apply here")
        return False
    return True


def _load_branch_overlays(repo: Repo, cache: Cache) -> list[RefOverlay]:
    """Cache the overlays until a switch, a fetch or a change to main. Commits on this branch do not invalidate them."""
    head_path = os.path.join(repo.git_dir, "HEAD")
    current_ref = os.fsdecode(files.read_bytes(head_path) or b"").removeprefix("ref: ").strip()
    ref_files = ("packed-refs", "reftable/tables.list", *_MAIN_REFS)
    watched_paths = [head_path, os.path.join(repo.git_dir, "FETCH_HEAD")]
    watched_paths += [os.path.join(repo.common_dir, name) for name in ref_files if name != current_ref]
    name = f"other-policies-{text.hash_crc32(repo.git_dir)}"
    key = [files.read_signature(path) for path in watched_paths]
    overlays: list[RefOverlay] | None = cache.load_entry(name, key)
    if overlays is None:
        overlays = _find_branch_overlays(repo) if current_ref else []
        if all(content is not None for _, content in overlays):
            cache.store_entry(name, key, overlays)
    return overlays


def _find_branch_overlays(repo: Repo) -> list[RefOverlay]:
    """Return the overlays of the local and remote main branches, or else of the newest branch that has one."""
    from vaultline.core import git

    options = ("--sort=-committerdate", "--format=%(HEAD)%(refname)")
    listing = git.run_command(repo, "for-each-ref", *options, *_BRANCH_NAMESPACES)
    refs = [line.strip() for line in listing.decode("utf-8", "surrogateescape").split("\n") if line.startswith(" ")]
    local_overlays = _find_first_overlay(repo, [ref for ref in _LOCAL_MAIN_REFS if ref in refs])
    remote_overlays = _find_first_overlay(repo, [ref for ref in _REMOTE_MAIN_REFS if ref in refs])
    return local_overlays + remote_overlays or _find_first_overlay(repo, refs)


def _find_first_overlay(repo: Repo, refs: list[str]) -> list[RefOverlay]:
    """Return the first of `refs` that has an overlay. A partial clone may list the file but lack its blob."""
    from vaultline.core import git

    if not refs:
        return []
    with git.ObjectReader(repo) as objects:
        for ref in refs:
            try:
                content = objects.read_object(f"{ref}:{OVERLAY_NAME}", loader.MAX_READ_BYTES)
            except git.GitError:  # older git versions exit on an object that a partial clone lacks
                return [(ref, None)] if git.try_command(repo, "ls-tree", ref, "--", OVERLAY_NAME) else []
            if content is not None or (ref in _MAIN_REFS and git.try_command(repo, "ls-tree", ref, "--", OVERLAY_NAME)):
                return [(ref, content)]
    return []
