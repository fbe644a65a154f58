"""The policy or the wiring that `vaultline setup` installed is deleted, renamed away or emptied.

The files are those under `boundary_files` in `.vaultline.toml`, before the change as well as after it,
so deleting the policy does not erase the list. To remove one on purpose, record a reason with
`vaultline allow`; `vaultline uninstall --project` does so for all of them.
"""

from collections.abc import Iterator

from vaultline.core import text
from vaultline.guards.context import Change, Context, TreeView
from vaultline.guards.findings import Hit
from vaultline.policies import OVERLAY_NAME

RULE = "boundary-file"
FIX = "restore it, or run `vaultline setup` and `git add` it"


def in_tree(change: Change, context: Context) -> Iterator[Hit]:
    current_paths = set(context.policy.boundary_files)
    if change.touched is None or OVERLAY_NAME in change.touched:
        base_paths = read_boundary_files(change.base)
        candidate_paths = current_paths | base_paths
    else:
        base_paths = set()
        candidate_paths = current_paths & change.touched
    for path in sorted(candidate_paths):
        problem = _find_problem(path, change)
        if problem:
            yield Hit(RULE, f"is part of Vaultline's boundary and {problem}", path=path)
        elif path in base_paths - current_paths and current_paths:
            yield Hit(RULE, "was dropped from boundary_files", path=path)
    if base_paths and not current_paths and not _find_problem(OVERLAY_NAME, change):
        yield Hit(RULE, "no longer lists any boundary_files", path=OVERLAY_NAME)


def read_boundary_files(tree: TreeView | None) -> set[str]:
    """Return `boundary_files` from the policy in `tree`. It is not validated, or no commit could fix an invalid one."""
    content = tree.read(OVERLAY_NAME) if tree else None
    if not content:
        return set()
    import tomllib  # lazy: most commits do not touch the policy

    try:
        paths = tomllib.loads(text.decode_bytes(content, OVERLAY_NAME, "replace")).get("boundary_files", [])
        return {path for path in paths if isinstance(path, str)}
    except ValueError, TypeError, RecursionError:
        return {OVERLAY_NAME}


def _find_problem(path: str, change: Change) -> str:
    content = change.tree.read(path)
    if content is None:
        return "is missing"
    if not content.strip():
        return "is empty"
    base_content = change.base.read(path) if change.base and path != OVERLAY_NAME else None
    if base_content and b"vaultline" in base_content.lower() and b"vaultline" not in content.lower():
        return "has lost Vaultline's entries"
    return ""
