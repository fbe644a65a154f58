"""Install the guard in a hook file, and exclude local hook files from `git status`.

The guard block is inserted at the top of a shell hook. Any other hook is renamed, and called from a new one. In a
shared hooks directory, the block contains no machine-specific path and is a no-op for a teammate without Vaultline.
"""

import os
import re
from typing import NamedTuple

from vaultline import templates
from vaultline.core import files, git
from vaultline.core.repository import Repo
from vaultline.hooks.git import POST_CHECKOUT, config_hooks

_SHEBANG = b"#!/bin/sh\n"
_BACKUP_SUFFIX = ".before-vaultline"
_BLOCK_PATTERN = re.compile(rb"(?ms)^# vaultline:begin\r?\n.*?^# vaultline:end\r?\n")
_SHELL_SHEBANG_PATTERN = re.compile(rb"#! ?(?:\S*/env (?:-S )?|\S*/)(?:ba|da|z|k)?sh\b[^\n]*\n(?=.)", re.DOTALL)
_HUSKY_REEXEC_PATTERN = re.compile(rb"(?m)^\. .*/_/husky\.sh\"?\r?\n")  # husky 8 runs whatever is above this line twice
_LFS_CALL_PATTERN = re.compile(rb"(?m)^# Git LFS will not put its own hook .*\nif .* git lfs pre-push \"\$@\"; fi\r?\n")
_CHAIN_PATTERN = re.compile(rb'earlier="\$\(dirname "\$0"\)/(?P<name>[\w./-]*\.before-vaultline[\w/-]*)"\r?\n')
_EXCLUDE_MARKER = b"# vaultline:hook\n"


class Hook(NamedTuple):
    name: str
    path: str
    is_private: bool
    """Whether only this checkout runs it, so that it may contain the path of this machine's executable."""
    is_sourced: bool = False
    """Whether husky runs it with `sh`, in which case it need not be executable."""


def read_script(path: str) -> bytes:
    return (files.read_bytes(path) or b"") if os.path.isfile(path) else b""


def has_block(hook: Hook) -> bool:
    return bool(_BLOCK_PATTERN.search(read_script(hook.path)))


def read_without_block(hook: Hook) -> bytes:
    return _BLOCK_PATTERN.sub(b"", read_script(hook.path))


def get_launcher_path(repo: Repo) -> str:
    """Return the path of the script through which a shared hook calls this machine's executable."""
    return repo.get_private_path("guard.sh")


def _render_guard_call(arguments: str, name: str, defers_to_config: bool) -> str:
    program = config_hooks.get_quoted_program()
    call = templates.render_template("hooks/guard.sh.in", program=program, arguments=arguments)
    if name not in ("commit-msg", "pre-push", POST_CHECKOUT):  # pre-commit, or the launcher's argument
        call = templates.render_template("hooks/unless-deferred.sh.in", name=name, call=call.strip())
    if defers_to_config:
        call = templates.render_template("hooks/unless-configured.sh.in", name=name, call=call.strip())
    return call


def write_launcher(repo: Repo, defers_to_config: bool) -> None:
    script = os.fsencode(_render_guard_call("hook", '"$1"', defers_to_config))
    if files.read_bytes(get_launcher_path(repo)) != script:
        files.write_atomic(get_launcher_path(repo), script)


def render_block(hook: Hook, defers_to_config: bool) -> bytes:
    """Return the guard block. With `defers_to_config`, it does nothing if git has run the guard as a config hook."""
    if hook.is_private:
        call = _render_guard_call(f"hook {hook.name}", hook.name, defers_to_config).strip()
    else:
        call = templates.render_template("hooks/shared.sh.in", name=hook.name).strip()
    if hook.name == "pre-push":  # the rest of the hook also needs the refs on standard input
        call = templates.render_template("hooks/pre-push.sh.in", call=call)
    elif hook.name == POST_CHECKOUT:
        call = templates.render_template("hooks/post-checkout.sh.in", call=call)
    else:
        call = f"{call} || exit $?\n"
    return os.fsencode(f"# vaultline:begin\n{call}# vaultline:end\n")


def is_runnable(hook: Hook) -> bool:
    return hook.is_sourced or os.name == "nt" or os.access(hook.path, os.X_OK)


def has_program_path(path: str) -> bool:
    return os.fsencode(f"[ -x {config_hooks.get_quoted_program()} ]") in read_script(path)


def is_guard_active(repo: Repo, hook: Hook) -> bool:
    script_path = hook.path if hook.is_private else get_launcher_path(repo)
    return is_runnable(hook) and has_block(hook) and has_program_path(script_path)


def _get_chained_name(hook: Hook) -> str:
    """Return the backup name of the original hook that `hook` calls, or ""."""
    match = _CHAIN_PATTERN.match(read_without_block(hook).replace(b"\r\n", b"\n").removeprefix(_SHEBANG))
    return match["name"].decode() if match else ""


def _has_legacy_chain(hook: Hook) -> bool:
    """Return whether an earlier release wrote `hook`, which then calls the original hook under its backup name."""
    return bool(_get_chained_name(hook)) and b"namesake=" not in read_script(hook.path)


def _update_lfs_call(hook: Hook, script: bytes) -> bytes:
    """Return `script` with the current template in place of the Git LFS call that any release wrote."""
    return _LFS_CALL_PATTERN.sub(lambda _: _render_lfs_call(hook), script) if hook.name == "pre-push" else script


def is_current(hook: Hook, defers_to_config: bool) -> bool:
    script = read_script(hook.path).replace(b"\r\n", b"\n")
    is_up_to_date = render_block(hook, defers_to_config) in script and _update_lfs_call(hook, script) == script
    return is_up_to_date and is_runnable(hook) and not _has_legacy_chain(hook)


def install_hook(repo: Repo, hook: Hook, defers_to_config: bool) -> None:
    if is_current(hook, defers_to_config):
        return
    if _has_legacy_chain(hook):
        remove_hook(repo, hook)
    old_content = read_script(hook.path)
    guard_block = render_block(hook, defers_to_config)
    match = _BLOCK_PATTERN.search(old_content)
    offset = _find_insertion_offset(hook, old_content)
    if match:
        mode = None if hook.is_sourced else os.stat(hook.path).st_mode | 0o111
        script = _update_lfs_call(hook, old_content[: match.start()] + guard_block + old_content[match.end() :])
        files.write_atomic(hook.path, script, mode=mode, expected_content=old_content)
    elif offset is not None:
        script = old_content[:offset] + guard_block + old_content[offset:]
        files.write_atomic(hook.path, script, expected_content=old_content)
    else:
        files.write_atomic(hook.path, _SHEBANG + guard_block + _back_up_and_chain(hook), mode=0o755)


def _find_insertion_offset(hook: Hook, old_content: bytes) -> int | None:
    if not old_content or os.path.islink(hook.path) or not is_runnable(hook):
        return None
    shebang = _SHELL_SHEBANG_PATTERN.match(old_content)
    if shebang:
        return (_HUSKY_REEXEC_PATTERN.search(old_content) or shebang).end()
    return 0 if hook.is_sourced and not old_content.startswith(b"#!") else None


def _back_up_and_chain(hook: Hook) -> bytes:
    """Rename any existing file at `hook.path` to a backup, and return the lines that follow the guard block."""
    if not os.path.lexists(hook.path):
        return _render_lfs_call(hook)
    backup_path = hook.path + _BACKUP_SUFFIX
    backup_number = 1
    while os.path.lexists(backup_path):  # a hook manager has overwritten the hook that called it
        backup_number += 1
        backup_path = f"{hook.path}{_BACKUP_SUFFIX}-{backup_number}"
    files.move_file(hook.path, backup_path)
    return templates.render_template("hooks/chain.sh.in", name=os.path.basename(backup_path)).encode()


def _render_lfs_call(hook: Hook) -> bytes:
    return templates.render_template("hooks/lfs.sh.in").encode() if hook.name == "pre-push" else b""


def _may_use_lfs(repo: Repo) -> bool:
    """With `lfs.storage` set, Git LFS creates no `lfs` directory in the repository."""
    return os.path.isdir(os.path.join(repo.common_dir, "lfs")) or bool(git.try_command(repo, "config", "lfs.storage"))


def _restore_backup(hook: Hook, name: str) -> None:
    """Replace `hook` with the backup `name`, or delete it if the backup is missing."""
    directory = os.path.dirname(hook.path)
    backup_path = os.path.join(directory, name)
    if "/" in name and os.path.islink(backup_path):  # an earlier release called it through a link
        link_path = backup_path
        backup_path = os.path.join(directory, os.path.basename(os.readlink(link_path)))
        files.remove_file(link_path)
    if os.path.lexists(backup_path):
        files.move_file(backup_path, hook.path)
    else:
        files.remove_file(hook.path)
    files.remove_tree(os.path.realpath(directory) + _BACKUP_SUFFIX)  # other chained hooks recreate their links


def remove_hook(repo: Repo, hook: Hook) -> None:
    old_content = read_script(hook.path)
    remainder = read_without_block(hook)
    chained_name = _get_chained_name(hook)
    if chained_name:
        _restore_backup(hook, chained_name)
    elif remainder == _SHEBANG or (_LFS_CALL_PATTERN.sub(b"", remainder) == _SHEBANG and not _may_use_lfs(repo)):
        files.remove_file(hook.path)
    else:
        files.write_atomic(hook.path, remainder, expected_content=old_content)


def _get_exclude_path(repo: Repo) -> str:
    return os.path.realpath(repo.get_exclude_path())


def _format_exclude_entry(repo: Repo, path: str) -> bytes:
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", repo.get_relative_path(path))
    return _EXCLUDE_MARKER + os.fsencode(f"/{pattern}\n")


def add_exclude(repo: Repo, path: str) -> None:
    exclude_path, entry = _get_exclude_path(repo), _format_exclude_entry(repo, path)
    old_content = files.read_bytes(exclude_path) or b""
    if entry not in old_content:
        separator = b"\n" if old_content and not old_content.endswith(b"\n") else b""
        files.write_atomic(exclude_path, old_content + separator + entry)


def remove_exclude(repo: Repo, path: str) -> None:
    old_content = files.read_bytes(_get_exclude_path(repo)) or b""
    if _format_exclude_entry(repo, path) in old_content:
        files.write_atomic(_get_exclude_path(repo), old_content.replace(_format_exclude_entry(repo, path), b""))


def remove_all_excludes(repo: Repo) -> None:
    old_content = files.read_bytes(_get_exclude_path(repo)) or b""
    if _EXCLUDE_MARKER in old_content:
        files.write_atomic(_get_exclude_path(repo), re.sub(re.escape(_EXCLUDE_MARKER) + rb"/.*\n", b"", old_content))
