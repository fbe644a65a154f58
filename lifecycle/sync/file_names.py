"""Detect the file names that a file system cannot create."""

import collections
import errno
import os
from collections.abc import Callable, Collection, Iterable

from vaultline.core import files

_PROBE_DIRECTORY = files.TEMP_PREFIX + "names"
# Windows reports a path beyond MAX_PATH as ENOENT. EEXIST, EISDIR and ENOTDIR mean that two names collide.
_NAME_ERRORS = (errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG, errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR)


def probe_uncreatable(root: str, paths: Collection[str], list_skipped: Callable[[], set[str]]) -> set[str]:
    """Return those of `paths` that the file system at `root` rejects, or cannot distinguish from another of `paths`.

    The rules depend on the volume, so each candidate path is created in a temporary directory. Of two paths that
    collide, the one that was checked out keeps the name, even if the user has just deleted it.
    """
    counts = collections.Counter(map(files.fold_name, paths))
    similar_paths = {path for path in paths if counts[files.fold_name(path)] > 1}
    missing_paths = {path for path in paths if not os.path.lexists(os.path.join(root, path))}
    skipped_paths = list_skipped() if similar_paths else set()
    candidates = sorted(similar_paths, key=lambda path: (path in skipped_paths, not _is_listed(root, path), path))
    candidates += sorted(missing_paths - similar_paths)
    return _filter_rejected(os.path.join(root, _PROBE_DIRECTORY), candidates) if candidates else set()


def _is_listed(root: str, path: str) -> bool:
    """Return whether `path` has a directory entry with exactly its spelling."""
    directory, name = os.path.split(os.path.join(root, path))
    return os.path.isdir(directory) and name in os.listdir(directory)


def _filter_rejected(directory: str, paths: Iterable[str]) -> set[str]:
    rejected_paths = set()
    files.remove_tree(directory)  # left by a killed sync
    os.mkdir(directory)
    try:
        for path in paths:
            try:
                _create_empty_file(os.path.join(directory, path))
            except OSError as error:
                if error.errno not in _NAME_ERRORS:
                    raise
                rejected_paths.add(path)
    finally:
        files.remove_tree(directory)
    return rejected_paths


def _create_empty_file(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "xb").close()
