"""A kill or a full disk at any write step leaves every file with either its complete old or new content."""

import errno
import itertools
import os
import re
import shutil

import pytest

from tests.samples import SOUL
from tests.support import posix_only, read_tree, write_file
from vaultline.core import files

WRITE_OPERATIONS = ("fsync", "replace", "unlink")


def prepare_scenario(project, name):
    old_note = project.remember_note("Packages", "Use npm for packages.")
    project.append_line(SOUL, "Never deploy on Friday.")
    new_note = project.propose_note("Packages", "Use pnpm for packages.", "--supersedes", old_note["id"])
    soul = project.propose_note("Rules", "Deploy at will.", "--target", "soul")
    original = project.write("report.txt", "An original.")
    write_file(project.root / "bank/a.md", "An imported note.")
    return {
        "candidate": lambda: ["new-candidate", "--title", "New"],
        "handoff": lambda: ["new-handoff", "--title", "New", "--current"],
        "supersede": lambda: ["approve", new_note["id"], "--digest", new_note["digest"]],
        "soul": lambda: ["approve", soul["id"], "--digest", soul["digest"], "--yes"],
        "reject": lambda: ["reject", new_note["id"]],
        "retire": lambda: ["retire", old_note["id"]],
        "restore": lambda: ["restore", SOUL],
        "begin": lambda: ["begin"],
        "end": lambda: ["end", "--lease-id", project.run_json("begin")["lease_id"]],
        "task": lambda: ["task", "done", project.run_json("task", "add", "Task")["id"]],
        "preserve": lambda: ["preserve", original, "--digest", project.run_json("inspect", original)["digest"]],
        "import": lambda: ["import", "markdown", "bank", "--yes"],
    }[name]()


def read_normalized_contents(vault):
    """Return each file's content without the ids and timestamps that differ between runs."""
    file_contents = (data for path, data in read_tree(vault).items() if files.TEMP_PREFIX not in path)
    return {re.sub(rb"[0-9a-f]{10,}|\d{4}-[\dT:.+-]{20,}", b"", data) for data in file_contents}


def inject_failure(step, failure, monkeypatch):
    counter = itertools.count()

    def wrap_operation(operation):
        return lambda *arguments, **options: failure() if next(counter) == step else operation(*arguments, **options)

    for name in WRITE_OPERATIONS:
        monkeypatch.setattr(os, name, wrap_operation(getattr(os, name)))
    return counter


def run_with_kill(project, command, step):
    if not (child_pid := os.fork()):
        try:
            inject_failure(step, lambda: os._exit(9), pytest.MonkeyPatch())
            project.run(*command)
        finally:
            os._exit(0)
    return os.waitpid(child_pid, 0)[1] != 0


def run_with_full_disk(project, command, step):
    def raise_enospc():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as monkeypatch:
        counter = inject_failure(step, raise_enospc, monkeypatch)
        result = project.run(*command, code=None)
    assert result.code == 0 or (result.code == 3 and "space" in result.err)
    return next(counter) > step


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("interrupt", [pytest.param(run_with_kill, marks=posix_only), run_with_full_disk])
@pytest.mark.parametrize(
    "name",
    "candidate handoff supersede soul reject retire restore begin end task preserve import".split(),  # noqa: SIM905
)
def test_interrupted_command_writes_files_atomically(project, tmp_path, name, interrupt):
    command = prepare_scenario(project, name)
    backups = {
        directory: shutil.copytree(directory, tmp_path / f"saved-{index}")
        for index, directory in enumerate((project.vault, project.machine.state))
    }
    before = read_normalized_contents(project.vault)
    project.run(*command)
    valid_contents = before | read_normalized_contents(project.vault)
    for step in itertools.count():
        for directory, backup in backups.items():
            shutil.rmtree(directory)
            shutil.copytree(backup, directory)
        if not interrupt(project, command, step):
            break
        assert read_normalized_contents(project.vault) <= valid_contents
        assert any(b"Never deploy" in data for data in read_normalized_contents(project.vault))
        assert len(project.recall_ids("packages")) == 1 or name == "retire"
    assert step >= 2
