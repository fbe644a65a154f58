"""Validate and normalize the triggers that a user or an agent gives. No error message quotes a value."""

import ntpath
import os
import re
from collections.abc import Callable, Container, Sequence
from itertools import takewhile

from vaultline.core import files, text
from vaultline.core.errors import RefusedError, UsageError
from vaultline.core.repository import Repo
from vaultline.lifecycle.store import command_patterns, trigger_properties
from vaultline.lifecycle.store.trigger_properties import TriggerProperties
from vaultline.lifecycle.store.vault import Vault

_WILDCARD_PATTERN = r"[*?\[{\\]"
_SHELL_OPERATORS = frozenset(("&&", "||", "|", ";"))
_ROOT_HINT = "give a gitignore pattern from the repository root, such as `src/**/*.py`"


def normalize_triggers(
    triggers: TriggerProperties, vault: Vault, repo: Repo | None, stored_paths: Container[str] = ()
) -> TriggerProperties:
    """Return `triggers` in stored form, or raise. Those of its paths that are in `stored_paths` are not resolved."""

    def normalize_path(glob: str) -> str:
        return glob if glob in stored_paths else _normalize_path(glob, repo)

    triggers = TriggerProperties(
        _normalize_values("paths", triggers.paths, normalize_path, vault),
        _normalize_values("commands", triggers.commands, _normalize_command, vault),
        _normalize_values("errors", triggers.errors, text.collapse_whitespace, vault),
        triggers.enforce,
    )
    if triggers.paths and triggers.paths[0].startswith("!"):
        raise UsageError("`paths` starts with an exclusion", "put `!pattern` after the pattern that it narrows")
    if triggers.enforce and not triggers.is_enforced:
        fix = "give the command or file to deny; an error cannot be enforced, since its command has already run"
        raise UsageError("`enforce` needs `paths` or `commands`", fix)
    return triggers


def _normalize_values(name: str, values: Sequence[str], normalize: Callable[[str], str], vault: Vault) -> list[str]:
    limits = vault.policy.limits
    if len(values) > limits.trigger_count:
        raise UsageError(f"`{name}` has {len(values)} values, over the limit of {limits.trigger_count}")
    normalized_values = []
    for number, value in enumerate(values, 1):
        label = f"value {number} of `{name}`"
        if not value.strip():
            raise UsageError(f"{label} is empty")
        if re.search(r"[\0\ud800-\udfff]", value):
            raise UsageError(f"{label} contains a NUL character or invalid UTF-8")
        if vault.find_secrets_before_write(value):
            raise RefusedError(f"nothing was written: {label} holds a secret", "leave the secret out")
        try:
            normalized = normalize(value.strip())
        except UsageError as error:
            raise UsageError(f"{label} {error.cause}", error.fix) from None
        if len(text.encode_utf8(normalized)) > limits.trigger_bytes:
            raise UsageError(f"{label} is over the limit of {limits.trigger_bytes} bytes", "give a distinctive part")
        normalized_values.append(normalized)
    return list(dict.fromkeys(normalized_values))


def _normalize_command(line: str) -> str:
    words = command_patterns.parse_pattern(line)
    if not words or words[0].startswith("-"):
        raise UsageError("does not start with a program", "give a command's first words, such as `git push --force`")
    if "\n" in line or not _SHELL_OPERATORS.isdisjoint(words):
        raise UsageError("has several commands", "give each command as a value of its own")
    return text.collapse_whitespace(line)


def _normalize_path(value: str, repo: Repo | None) -> str:
    """Return `value`, which may be an absolute, relative or Windows path, as a glob from the repository root."""
    glob = value.removeprefix("!")
    if "\\]" not in glob:  # otherwise its backslashes are escapes
        glob = glob.replace("\\", "/")
    if "\n" in glob or not glob:
        raise UsageError("is not a gitignore pattern", _ROOT_HINT)
    if _is_file_system_path(glob, repo):
        glob = _resolve_path(glob, repo)
    if repo:
        glob = _escape_existing_prefix(glob, repo.root)
    if not trigger_properties.is_valid_glob(glob):
        raise UsageError("is not a gitignore pattern", _ROOT_HINT)
    return f"!{glob}" if value.startswith("!") else glob


def _count_existing_parts(glob: str, directory: str) -> int:
    """Return how many leading components of `glob` exist, literally, below `directory`."""
    parts = glob.strip("/").split("/")
    prefixes = (os.path.join(directory, *parts[: index + 1]) for index in range(len(parts)))
    return len(list(takewhile(os.path.lexists, prefixes)))


def _is_file_system_path(glob: str, repo: Repo | None) -> bool:
    """Return whether `glob` is absolute or relative to the working directory, as opposed to the repository root."""
    parts = glob.strip("/").split("/")
    if glob.startswith("~/") or ntpath.isabs(glob) or not {".", ".."}.isdisjoint(parts):
        return True
    if glob.startswith("/"):  # an absolute path, or gitignore's anchor
        if repo and files.is_within(glob, repo.root):
            return True
        if re.search(_WILDCARD_PATTERN, parts[0]) or (repo and _count_existing_parts(glob, repo.root)):
            return False
        return len(parts) > 1 or os.path.lexists(glob)
    if repo is None or len(parts) == 1 or not files.is_within(os.curdir, repo.root):  # a name matches at any depth
        return False
    return _count_existing_parts(glob, os.curdir) > _count_existing_parts(glob, repo.root)


def _resolve_path(glob: str, repo: Repo | None) -> str:
    path = os.path.abspath(os.path.expanduser(glob))
    if repo and not files.is_real_path_within(path, repo.root):
        path = os.path.realpath(path)
    is_foreign_drive = ntpath.isabs(glob) and not os.path.isabs(glob)
    if repo is None or is_foreign_drive or not files.is_real_path_within(path, repo.root):
        raise UsageError("is outside the repository", _ROOT_HINT)
    relative_path = repo.get_relative_path(path)
    if relative_path == os.curdir:
        return "**"
    anchor = "" if "/" in relative_path else "/"
    return anchor + relative_path + ("/" if glob.endswith("/") else "")


def _escape_existing_prefix(glob: str, root: str) -> str:
    """Escape the brackets in the components that exist literally, such as `app/[id]`."""
    parts = glob.split("/")
    count = _count_existing_parts(glob, root) + glob.startswith("/")
    return "/".join([*(re.sub(r"[\[\]]", r"\\\g<0>", part) for part in parts[:count]), *parts[count:]])


def list_missing_path_warnings(paths: Sequence[str], repo: Repo | None) -> list[str]:
    """Return a warning for each glob that is anchored at the root, and whose literal prefix does not exist there."""
    warnings = []
    for number, glob in enumerate(paths, 1):
        literal_parts = takewhile(lambda part: not re.search(_WILDCARD_PATTERN, part), glob.strip("/").split("/"))
        is_anchored = "/" in glob.rstrip("/") and not glob.startswith("!")
        if repo and is_anchored and not os.path.lexists(os.path.join(repo.root, *literal_parts)):
            warnings.append(f"Value {number} of `paths` matches no file yet. Paths start at the repository root.")
    return warnings
