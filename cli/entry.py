"""The entry point and top-level error handling. Hooks are dispatched before click is imported."""

import errno
import gc
import os
import sys
import threading
from typing import NoReturn

from vaultline.core import paths

_EXIT_ERROR = 3
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def _resume_erasures(arguments: list[str]) -> None:
    """Complete any `forget` that was killed. If there is none, this costs one directory listing."""
    try:
        if not os.listdir(paths.get_erasure_directory()):
            return
    except OSError:
        return
    from vaultline import policies
    from vaultline.cli.render import output
    from vaultline.hooks import hosts
    from vaultline.lifecycle.memory import erasure

    if arguments[:1] == ["hook"] and set(arguments[1:2]) & set(hosts.NAMES):
        # The host's timeout applies even if the vault's drive stalls. The next process continues the replay.
        worker = threading.Thread(target=erasure.resume_erasures, daemon=True)
        worker.start()
        worker.join(policies.get_default_limit("hook_seconds"))
    else:
        output.print_lines([f"warning: {warning}" for warning in erasure.resume_erasures()], stderr=True)


def _dispatch_command(arguments: list[str]) -> int:
    _resume_erasures(arguments)
    match arguments:
        case ["hook", "jj-push", *jj_options]:
            from vaultline.cli import jj_push

            return jj_push.run_checked_push(jj_options)
        case _ if {"-h", "--help", "--json"} & set(arguments) and arguments[2:4] != ["--framework", "--"]:
            pass  # after `--framework --` come file names, which may look like options
        case ["hook", "pre-commit" | "commit-msg" | "pre-push" as name, *hook_arguments]:
            from vaultline.cli import git_hook

            return git_hook.run_hook(name, hook_arguments)
        case ["hook", "post-checkout", *_]:
            from vaultline.hooks.git import handlers

            return handlers.handle_post_checkout()
        case ["hook", name, *_]:
            from vaultline.hooks import hosts
            from vaultline.hooks.agent import dispatch

            if name in hosts.NAMES:
                dispatch.run_hook(name)
    from vaultline.cli import app

    return app.run_command(arguments)


def _report_error(error: Exception, arguments: list[str]) -> int:
    from vaultline.cli.render import output
    from vaultline.core.errors import describe_error

    if {"--json", "--format=json"} & set(arguments) or "--format json" in " ".join(arguments):
        output.print_json({"error": describe_error(error)})
    output.print_lines([[("vaultline: ", "bold red"), (describe_error(error), "")]], stderr=True)
    return getattr(error, "exit_code", _EXIT_ERROR)


def run_cli(arguments: list[str]) -> int:
    """Run the command line `arguments`, report any error, and return the exit code."""
    try:
        try:
            exit_code = _dispatch_command(arguments)
        except BrokenPipeError:
            raise
        except Exception as error:
            exit_code = _report_error(error, arguments)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except OSError as error:
        if error.errno != errno.ENOSPC:
            return _EXIT_BROKEN_PIPE
        os.write(2, b"vaultline: the output could not be written; free some disk space\n")
        return _EXIT_ERROR
    return exit_code


def main() -> NoReturn:
    gc.set_threshold(50_000, 50, 100)  # most runs end before a collection could free anything
    for stream in (sys.stdout, sys.stderr):
        if stream:  # None in a scheduled run on Windows
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    os._exit(run_cli(sys.argv[1:]))  # all files are closed, and interpreter shutdown takes as long as a hook's work
