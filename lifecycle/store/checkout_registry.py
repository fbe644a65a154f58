"""The registry of this machine's connected checkouts, with one file for each.

It is in the user directory, so other projects' notes stay guarded if the state directory is lost.
"""

import os

from vaultline.core import files, paths

_DIRECTORY_NAME = "checkouts"


def get_directories(state_dir: str) -> tuple[str, str]:
    """Return the registry's directory, and the one in `state_dir` that release 0.2 used."""
    return paths.get_user_directory(_DIRECTORY_NAME), os.path.join(state_dir, _DIRECTORY_NAME)


def read_entries(state_dir: str) -> dict[str, str]:
    """Return the checkout root that each entry file names. The checkout may no longer exist."""
    directories = filter(os.path.isdir, get_directories(state_dir))
    entries = [os.path.join(directory, name) for directory in directories for name in sorted(os.listdir(directory))]
    roots = {entry: files.read_state(entry).get("root") for entry in entries}
    return {entry: root for entry, root in roots.items() if root}
