"""Register the guard with lefthook, which rewrites the hook files on each install and configuration change.

The guard is registered as the `rc` script that those files source. It cannot be a job: lefthook skips jobs when no file
has changed, as in a push of tags.
"""

import os
import re

from vaultline.core import files, git
from vaultline.core.repository import Repo
from vaultline.hooks import config_edits
from vaultline.hooks.git import HOOK_NAMES, POST_CHECKOUT, file_hooks

BACKUP_SUFFIX = ".old"  # lefthook appends it to a hook that it replaces, and may later restore that hook
_SCRIPT_NAME = "lefthook.sh"
_RC_PATH = f'"$(git rev-parse --git-common-dir)/vaultline/{_SCRIPT_NAME}"'
_CONFIG_STEMS = ("lefthook", ".lefthook", ".config/lefthook")
_YAML_EXTENSIONS = (".yml", ".yaml")
_CONFIG_EXTENSIONS = (*_YAML_EXTENSIONS, ".toml", ".json", ".jsonc")
_RC_SETTING_PATTERN = re.compile(r"""(?m)^(?:rc\s*[:=]|\s*"rc"\s*:)[ \t]*(?:'(.+)'|"(.+)"|([^#\r\n]*[^#\s]))""")


def _build_config_paths(repo: Repo, suffix: str) -> list[str]:
    return [repo.get_path(stem + suffix + extension) for stem in _CONFIG_STEMS for extension in _CONFIG_EXTENSIONS]


def list_config_paths(repo: Repo) -> list[str]:
    return [*_build_config_paths(repo, ""), *_build_config_paths(repo, "-local")]


def is_used(repo: Repo) -> bool:
    return any(map(os.path.isfile, list_config_paths(repo)))


def get_script_path(repo: Repo) -> str:
    return repo.get_private_path(_SCRIPT_NAME)


def is_sourced_by(hook: file_hooks.Hook) -> bool:
    return f". {_RC_PATH}".encode() in file_hooks.read_script(hook.path)


def get_local_config_path(repo: Repo) -> str:
    return next(filter(os.path.isfile, _build_config_paths(repo, "-local")), repo.get_path("lefthook-local.yml"))


def _build_config_edit(repo: Repo) -> config_edits.ConfigEdit:
    return config_edits.build_block_edit(get_local_config_path(repo), f"rc: '{_RC_PATH}'")


def is_registered(repo: Repo) -> bool:
    return _RC_PATH in (files.read_text(get_local_config_path(repo)) or "")


def _read_rc_setting(path: str) -> str:
    match = _RC_SETTING_PATTERN.search(files.read_text(path) or "")
    return "".join(match.groups("")).replace('\\"', '"') if match else ""


def _find_project_rc(repo: Repo) -> str:
    return next(filter(None, map(_read_rc_setting, _build_config_paths(repo, ""))), "")


def find_config_conflict(repo: Repo) -> str:
    """Return why the `rc` setting cannot be added to the local configuration file, or ""."""
    path = get_local_config_path(repo)
    if is_registered(repo) or not os.path.lexists(path):
        return ""
    if os.path.islink(path) or not path.endswith(_YAML_EXTENSIONS):
        return "is not a plain YAML file"
    if _read_rc_setting(path):
        return "has an `rc` of its own"
    return "is tracked" if git.run_command(repo.root, "ls-files", "--", path) else ""


def format_remedy(repo: Repo) -> str:
    return (
        f"{get_local_config_path(repo)} {find_config_conflict(repo)}, so lefthook's next install switches the git "
        "guard off until a chat starts. Move its settings to lefthook's main file and run `vaultline setup` again, or "
        "upgrade git."
    )


def write_script(repo: Repo, defers_to_config: bool, project_rc: str = "") -> None:
    lines = [b'case "${0##*/}" in\n']
    for name in (*HOOK_NAMES, POST_CHECKOUT):
        hook = file_hooks.Hook(name, path="", is_private=True)
        lines += [f"{name})\n".encode(), file_hooks.render_block(hook, defers_to_config), b";;\n"]
    lines.append(b"esac\n")
    if project_rc:
        lines.append(os.fsencode(f"if [ -f {project_rc} ]; then . {project_rc}; fi\n"))
    if files.read_bytes(get_script_path(repo)) != b"".join(lines):
        files.write_atomic(get_script_path(repo), lines)


def register_script(repo: Repo, defers_to_config: bool) -> None:
    if find_config_conflict(repo):
        write_script(repo, defers_to_config)
        return
    # The local `rc` overrides the project's, so the script sources the project's itself.
    write_script(repo, defers_to_config, _find_project_rc(repo))
    edit = config_edits.plan_addition(_build_config_edit(repo))
    if edit.old_content is None:
        file_hooks.add_exclude(repo, edit.path)
    if edit.is_modified:
        edit.apply_change()


def unregister_script(repo: Repo) -> None:
    if is_registered(repo):
        config_edits.plan_removal(_build_config_edit(repo)).apply_change()


def restore_project_rc(repo: Repo, hook: file_hooks.Hook) -> None:
    """Make the lefthook-generated `hook` source the project's `rc`, if any, instead of the guard's script."""
    project_rc = _find_project_rc(repo)
    project_line = f"[ -f {project_rc} ] && . {project_rc}\n" if project_rc else ""
    guard_line = f"[ -f {_RC_PATH} ] && . {_RC_PATH}\n".encode()
    files.write_atomic(hook.path, file_hooks.read_script(hook.path).replace(guard_line, os.fsencode(project_line)))
