"""macOS can deny the hourly job access to a directory that a terminal can read."""

import contextlib
import errno
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from tests.support import not_root


@contextlib.contextmanager
def deny_by_privacy_controls(directory):
    """Simulate macOS privacy controls: `stat` succeeds below `directory`, but listing and opening fail."""

    def wrap_with_denial(function):
        def call_or_deny(path=".", *arguments, **options):
            if not isinstance(path, int) and Path(os.path.abspath(os.fsdecode(path))).is_relative_to(directory):
                raise PermissionError(errno.EPERM, "Operation not permitted", path)
            return function(path, *arguments, **options)

        return call_or_deny

    patches = {name: wrap_with_denial(getattr(os, name)) for name in ("listdir", "scandir", "open")}
    with mock.patch.multiple(os, **patches), mock.patch("builtins.open", wrap_with_denial(open)):
        yield


@contextlib.contextmanager
def deny_by_permissions(directory):
    directory.chmod(0)
    try:
        yield
    finally:
        directory.chmod(0o700)


@pytest.fixture(params=[deny_by_privacy_controls, pytest.param(deny_by_permissions, marks=not_root)])
def access_denial(request):
    return request.param


@pytest.mark.parametrize("in_worktree", [False, True])
def test_unreadable_checkout_is_reported_until_next_successful_sweep(
    project, access_denial, set_clock_days, in_worktree
):
    checkout = project.add_worktree("side") if in_worktree else project
    unconnected = project.machine.create_directory("elsewhere")
    (file,) = checkout.run_json("deliver", "--slug", "report", "README.md")["files"]
    set_clock_days(8)
    with access_denial(checkout.root):
        (skipped,) = unconnected.run_json("sweep", "--all")["skipped"]
    assert skipped["path"] == str(checkout.root)
    assert "Full Disk Access" in skipped["reason"]
    assert f"could not read {checkout.root}" in project.run_doctor()["sweeper"]["detail"]
    assert f"could not read {checkout.root}" in unconnected.run("status").out
    assert file in unconnected.run_json("sweep", "--all")["deleted"]
    assert "could not read" not in project.run_doctor()["sweeper"]["detail"] + unconnected.run("status").out


def test_sweep_continues_after_unreadable_worktree(project, access_denial, set_clock_days):
    worktree = project.add_worktree("side")
    (file,) = project.run_json("deliver", "--slug", "report", "README.md")["files"]
    set_clock_days(8)
    with access_denial(worktree.root):
        report = project.run_json("sweep", "--all")
        assert f"could not read {worktree.root}" in project.run_doctor()["sweeper"]["detail"]
    assert file in report["deleted"]
    assert [entry["path"] for entry in report["skipped"]] == [str(worktree.root)]


def test_sweep_reports_unreadable_vault_and_sweeps_its_outbox(project, access_denial, set_clock_days):
    (file,) = project.run_json("deliver", "--slug", "report", "README.md")["files"]
    set_clock_days(8)
    with access_denial(project.vault):
        report = project.machine.create_directory("elsewhere").run_json(
            "sweep", "--all", "--state-dir", project.machine.state
        )
    assert file in report["deleted"]
    assert [entry["path"] for entry in report["skipped"]] == [str(project.vault)]
    assert f"could not read {project.vault}" in project.run_doctor()["sweeper"]["detail"]
    assert f"could not read {project.vault}" in project.run("status").out


def test_sweep_reports_unreadable_outbox(project, access_denial):
    project.run("deliver", "--slug", "report", "README.md")
    outbox = project.root / project.setup_result["outbox"]
    with access_denial(outbox):
        assert outbox.name in project.run("sweep", code=3).err
        (skipped,) = project.run_json("sweep", "--all")["skipped"]
    assert outbox.name in skipped["reason"]
    assert outbox.name in project.run_doctor()["sweeper"]["detail"]


def test_sweep_in_unreadable_checkout_fails_with_cause(project):
    with deny_by_privacy_controls(project.root):
        for command in ("sweep", "doctor"):
            result = project.run(command, code=None)
            assert result.code
            assert "Operation not permitted" in result.text


def test_status_prunes_only_missing_checkouts(project, access_denial):
    unconnected = project.machine.create_directory("elsewhere")
    with access_denial(project.root):
        output = unconnected.run("status", "--prune").out
    assert "could not be read" in output
    assert "No longer" not in output
    shutil.move(project.root, project.machine.directory / "moved")
    assert unconnected.run_json("sweep", "--all")["skipped"] == []
    assert "No longer looking" in unconnected.run("status", "--prune").out


def test_uninstall_keeps_sweeper_if_other_checkout_is_unreadable(project, access_denial):
    other = project.machine.create_repo("blog").run_setup()
    with access_denial(project.root), mock.patch("vaultline.lifecycle.schedulers.uninstall_sweeper") as uninstall_mock:
        other.run("uninstall", "--yes")
    uninstall_mock.assert_not_called()
