"""Locate the user's directories and the `vaultline` executable, and resolve paths from tool calls."""

import os
import re
import sys

_IS_WINDOWS = os.name == "nt"


def get_cache_dir() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("vaultline", appauthor=False)


def get_state_dir() -> str:
    import platformdirs

    return platformdirs.user_state_dir("vaultline", appauthor=False)


def resolve_path(directory: str, name: str) -> str:
    """Return the path of `name` relative to `directory`. On Windows, Git Bash writes `C:/` as `/c/`."""
    name = os.path.expanduser(name.replace("\0", ""))
    if _IS_WINDOWS:
        name = re.sub(r"^(?:/cygdrive)?/([A-Za-z])(?:/|$)", lambda drive: f"{drive[1].upper()}:/", name)
    return os.path.join(directory, name)


def get_home_path(*parts: str) -> str:
    return os.path.join(os.path.expanduser("~"), *parts)


def get_user_directory(*parts: str) -> str:
    """Return a path in the directory for data that must outlive the state and cache directories.

    platformdirs cannot supply it: on macOS and Windows, its config and data directories are the state directory.
    """
    return get_home_path(".vaultline", *parts)


def get_erasure_directory() -> str:
    """Return the directory that holds an intent record for each unfinished `forget`."""
    return get_user_directory("erasures")


def build_cli_command(*arguments: str, windowless: bool = False) -> list[str]:
    """Build a command line that runs this installation without importing from the current directory."""
    python = sys.executable
    if windowless and os.name == "nt":
        python = os.path.join(os.path.dirname(python), "pythonw.exe")
    return [python, "-P", "-m", "vaultline.cli", *arguments]


def find_executable() -> str:
    """Return the absolute path of this installation's `vaultline` executable."""
    import sysconfig

    name = "vaultline.exe" if os.name == "nt" else "vaultline"
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    paths = [os.path.join(sysconfig.get_path("scripts", scheme), name) for scheme in schemes]
    return next(filter(os.path.exists, paths), os.path.abspath(sys.argv[0]))
