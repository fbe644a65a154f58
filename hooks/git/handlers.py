"""Handle the git hook events, whether git or the pre-commit framework invokes them."""

import os
import sys
from typing import TYPE_CHECKING

from vaultline.core import files, git, text
from vaultline.core.errors import UsageError, VaultlineError
from vaultline.guards.findings import AUTHOR_PATH, MESSAGE_PATH, Report
from vaultline.hooks.git import submodules
from vaultline.lifecycle.workspace import ProjectContext

if TYPE_CHECKING:
    from vaultline.guards.pipeline import ProgressCallback


_SCISSORS_LINE = b" ------------------------ >8 ------------------------\n"


def run_hook(hook_name: str, arguments: list[str], progress: ProgressCallback | None = None) -> Report:
    project_context = submodules.get_current_context()
    if hook_name == "pre-commit":
        if arguments[:1] == ["--"] and "GIT_INDEX_FILE" not in os.environ:  # git sets it for a commit's hooks
            return _check_framework_files(project_context, set(arguments[1:]), progress)
        return _handle_pre_commit(project_context)
    if hook_name == "commit-msg":
        return _handle_commit_msg(project_context, arguments)
    return _handle_pre_push(project_context, arguments, progress)


def _start_index_reads(project_context: ProjectContext) -> tuple[git.ObjectReader, git.PendingCommand]:
    if project_context.repo is None:
        raise VaultlineError("the current directory is not in a git repository")
    return git.ObjectReader(project_context.repo).preload_index(), git.start_staged_diff(project_context.repo)


def _is_editor_used() -> bool:
    return os.environ.get("GIT_EDITOR") != ":"  # git sets this value for its hooks if it opens no editor


def _get_receipt_name(project_context: ProjectContext) -> str:
    """Return the name of the cache entry in which pre-commit records, for commit-msg, the changes that passed."""
    return f"passed-index-{text.hash_crc32(project_context.repo.git_dir if project_context.repo else '')}"


def _get_receipt_key(diff: git.PendingCommand) -> tuple[bytes, str, bool] | None:
    try:
        return diff.read_output(), os.environ.get("GIT_AUTHOR_DATE", ""), _is_editor_used()
    except git.GitError:  # HEAD is unborn
        return None


def _handle_pre_commit(project_context: ProjectContext) -> Report:
    objects, diff = _start_index_reads(project_context)

    from vaultline.lifecycle.publication import checks  # git runs concurrently with this import

    report = checks.check_staged(project_context, objects, diff)
    if "GIT_AUTHOR_DATE" in os.environ and not report.exit_code:  # git is making a commit
        project_context.cache.store_entry(_get_receipt_name(project_context), _get_receipt_key(diff), True)
    return report


def _check_framework_files(
    project_context: ProjectContext, paths: set[str], progress: ProgressCallback | None
) -> Report:
    """Handle `pre-commit run`. It names an unstaged path only for `--all-files`, `--files` or `--from-ref`."""
    from vaultline.lifecycle.publication import checks

    repo, diff_arguments = project_context.repo, ("diff", "--cached", "--name-only", "--no-renames", "-z")
    staged_paths = set(git.split_fields(git.run_command(repo, *diff_arguments))) if repo else set()
    if paths <= staged_paths:
        return _handle_pre_commit(project_context)
    return checks.check_paths(project_context, paths | staged_paths, progress)


def _consume_receipt(project_context: ProjectContext, diff: git.PendingCommand) -> bool:
    """Return whether this commit's pre-commit hook passed exactly the changes that are staged now."""
    name, key = _get_receipt_name(project_context), _get_receipt_key(diff)
    if not (key and project_context.cache.load_entry(name, key)):
        return False
    project_context.cache.store_entry(name, None, False)
    return True


def _handle_commit_msg(project_context: ProjectContext, arguments: list[str]) -> Report:
    """Check the message, and the index too: pre-commit may have deferred to this hook, or a later hook staged more."""
    objects, diff = _start_index_reads(project_context)
    repo = project_context.repo
    git_config = git.PendingCommand(repo, "config", "--list", "-z") if repo and _is_editor_used() else None

    from vaultline.lifecycle.publication import checks  # git runs concurrently with this import

    message = files.read_bytes(arguments[0]) if arguments else None
    if message is None:
        raise UsageError("commit-msg requires the path of an existing commit message file")
    messages = [(MESSAGE_PATH, _clean_commit_message(message, git_config))]
    if "GIT_AUTHOR_EMAIL" in os.environ:  # git passes the author to its hooks
        author = f"{os.environ.get('GIT_AUTHOR_NAME', '')} {os.environ['GIT_AUTHOR_EMAIL']}"
        messages.append((AUTHOR_PATH, os.fsencode(author)))
    check_index = not _consume_receipt(project_context, diff)
    return checks.check_staged(project_context, objects, diff, messages, check_index=check_index)


def _handle_pre_push(
    project_context: ProjectContext, arguments: list[str], progress: ProgressCallback | None
) -> Report:
    from vaultline.lifecycle.publication import checks

    if project_context.repo and os.path.exists(project_context.repo.get_path(submodules.GITMODULES)):
        _repair_hooks(project_context)  # git pushes submodules next, and one may postdate the last session start
    if arguments:
        url = arguments[-1]
        return checks.check_push(project_context, url, sys.stdin.buffer.read().decode("utf-8", "replace"), progress)
    remote = os.environ.get("PRE_COMMIT_REMOTE_NAME")
    if not remote:
        raise UsageError("pre-push requires the remote as an argument, and git's list of refs on standard input")
    return checks.check_push(project_context, remote, _build_framework_updates(project_context, remote), progress)


def _repair_hooks(project_context: ProjectContext) -> None:
    from vaultline.hooks.git import guard_status

    if project_context.repo and (project_context.project or project_context.is_guard_only):
        for problem in guard_status.repair_hooks(project_context.repo):
            sys.stderr.write(f"vaultline: {text.escape_controls(problem)}\n")


def handle_post_checkout() -> int:
    _repair_hooks(submodules.get_current_context())
    return 0


def _clean_commit_message(message: bytes, git_config: git.PendingCommand | None) -> bytes:
    """Remove what git strips from an edited message: comments, and the diff of `commit --verbose`."""
    if git_config is None:
        return message
    before_scissors, scissors, _ = message.partition(_SCISSORS_LINE)
    if scissors:
        message, _, _ = before_scissors.rpartition(b"\n")  # also drop the comment prefix of the scissors line
    cleanup_mode = "strip"
    comment_prefix = b"#"
    for setting in git.split_fields(git_config.read_output()):
        key, _, value = setting.partition("\n")
        if key == "commit.cleanup":
            cleanup_mode = value
        elif key in ("core.commentchar", "core.commentstring"):
            comment_prefix = os.fsencode(value)
    if cleanup_mode not in ("strip", "default") or comment_prefix in (b"", b"auto"):
        return message
    return b"\n".join(b"" if line.startswith(comment_prefix) else line for line in message.split(b"\n"))


def _build_framework_updates(project_context: ProjectContext, remote: str) -> str:
    """Build pre-push input with every local branch and tag, since the framework passes only a push's first ref."""
    repo = project_context.repo
    assert repo
    local_ref = os.environ.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD"
    local_oid = os.environ.get("PRE_COMMIT_TO_REF") or git.resolve_revision(repo, local_ref)
    null_oid = "0" * len(local_oid)
    remote_ref = os.environ.get("PRE_COMMIT_REMOTE_BRANCH", local_ref)
    remote_oid = git.resolve_revision(repo, f"refs/remotes/{remote}/{remote_ref.removeprefix('refs/heads/')}")
    format_option = f"--format=%(refname) %(objectname) (local) {null_oid}"
    other_updates = git.try_command(repo, "for-each-ref", format_option, "refs/heads", "refs/tags")
    return f"{local_ref} {local_oid} {remote_ref} {remote_oid or null_oid}\n{other_updates}"
