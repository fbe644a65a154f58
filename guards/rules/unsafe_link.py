"""A symbolic link leaves the repository, or points into a protected path or into `.git`.

Such a link publishes where private files are, and tools that follow it read them. Links are judged by
the text of their target and are never followed.
"""

import posixpath
import re
from collections.abc import Iterator

from vaultline.guards.context import Context, Entry
from vaultline.guards.findings import Hit
from vaultline.guards.rules.protected_path import get_protected_name

RULE = "unsafe-link"
FIX = "remove the link, or point it at a tracked file"


def in_entry(entry: Entry, context: Context) -> Iterator[Hit]:
    if not entry.target:
        return
    problem = _find_problem(entry, context)
    if problem:
        yield Hit(RULE, f"is a link that {problem}", entry.target)


def _find_problem(entry: Entry, context: Context) -> str:
    target = entry.target.decode("utf-8", "replace").replace("\\", "/")
    if re.match(r"/|~|[A-Za-z]:", target):
        return "leaves the repository"
    path = posixpath.dirname(entry.path)
    for component in target.split("/"):  # one at a time: `.agent-vault/..` is not the repository root
        path = posixpath.normpath(posixpath.join(path, component))
        if path == ".." or path.startswith("../"):
            return "leaves the repository"
        if ".git" in path.lower().split("/"):
            return "points into .git"
        name = get_protected_name(path, context.policy) or get_protected_name(path + "/", context.policy)
        if name:
            return f"points into {name}"
    return ""
