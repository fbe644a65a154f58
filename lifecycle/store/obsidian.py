"""Read the Obsidian settings that identify templates and excluded files."""

import os

from vaultline.core import files

SETTINGS_DIRECTORY = ".obsidian"
_APP_SETTINGS = "app.json"
# Each settings file, and its key that names a template directory or one template without its extension.
_TEMPLATE_SETTINGS = {
    "templates.json": "folder",
    "daily-notes.json": "template",
    "plugins/templater-obsidian/data.json": "templates_folder",
}


def list_settings_files(root: str) -> list[str]:
    return [os.path.join(root, SETTINGS_DIRECTORY, name) for name in (_APP_SETTINGS, *_TEMPLATE_SETTINGS)]


def _read_setting(root: str, file_name: str, key: str) -> object:
    try:
        return files.read_state(os.path.join(root, SETTINGS_DIRECTORY, file_name)).get(key)
    except OSError:
        return None


def read_template_paths(root: str) -> list[str]:
    """Return the template files and directories of the Obsidian vault at `root`, relative to it."""
    paths = []
    for file_name, key in _TEMPLATE_SETTINGS.items():
        value = _read_setting(root, file_name, key)
        if isinstance(value, str) and value.strip("/ "):
            path = os.path.normpath(value.strip("/ ")).replace(os.sep, "/")
            paths += [path, path + ".md"]
    return paths


def read_exclusion_filters(root: str) -> tuple[list[str], list[str]]:
    """Return the "Excluded files" setting as path prefixes and regular expressions. Obsidian ignores case in both."""
    prefixes: list[str] = []
    patterns: list[str] = []
    value = _read_setting(root, _APP_SETTINGS, "userIgnoreFilters")
    for entry in value if isinstance(value, list) else ():
        match entry.strip() if isinstance(entry, str) else "":
            case "":
                pass
            case delimited if len(delimited) > len("//") and delimited[0] == delimited[-1] == "/":
                patterns.append(delimited[1:-1])
            case prefix:
                prefixes.append(prefix)
    return prefixes, patterns


def find_enclosing_vault(directory: str) -> str | None:
    """Return the root of the nearest Obsidian vault above `directory`."""
    parent = os.path.dirname(directory)
    if parent == directory:
        return None
    return parent if os.path.isdir(os.path.join(parent, SETTINGS_DIRECTORY)) else find_enclosing_vault(parent)
