"""An import or approval that is killed at any write step, and run again, leaves the vault of an uninterrupted run."""

import itertools
import re
import shutil
from collections import Counter

import pytest

from tests.lifecycle.memory.test_crashes import prepare_scenario, run_with_kill
from tests.support import posix_only, read_file, read_tree
from vaultline.core import files

PREFERENCES = "10-project/USER_PREFERENCES.md"
IMPORT_COMMAND = ["import", "markdown", "bank", "--yes"]


def prepare_import(project, name):
    project.write("bank/user.md", "Answer in British English.")
    project.write("bank/kiln.md", "# Kiln\n\nFire the kiln on Mondays.")
    if name == "import-reviewed":
        project.run("import", "markdown", "bank")
    elif name == "import-changed":
        project.run(*IMPORT_COMMAND)
        project.write("bank/user.md", "Answer in Canadian English.")
        project.write("bank/kiln.md", "# Kiln\n\nFire the kiln on Fridays.")
    elif name == "import-deleted":
        project.append_line(PREFERENCES, "Answer in British English.")
        project.run(*IMPORT_COMMAND)
        (project.root / "bank/user.md").unlink()
    return IMPORT_COMMAND


def count_contents(vault):
    """Count each pair of directory and content, without the ids and timestamps that differ between runs."""
    return Counter(
        (path.rpartition("/")[0], re.sub(rb"[0-9a-f]{10,}|\d{4}-[\dT:.+-]{20,}|\"", b"", data))
        for path, data in read_tree(vault).items()
        if files.TEMP_PREFIX not in path
    )


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "name", ["import-new", "import-reviewed", "import-changed", "import-deleted", "supersede", "soul", "preserve"]
)
def test_retry_after_kill_matches_uninterrupted_run(project, tmp_path, name):
    command = prepare_import(project, name) if name.startswith("import") else prepare_scenario(project, name)
    backups = {
        directory: shutil.copytree(directory, tmp_path / f"backup-{index}")
        for index, directory in enumerate((project.vault, project.machine.state))
    }
    initial_contents = count_contents(project.vault)
    project.run(*command)
    expected_contents = count_contents(project.vault)
    expected_queue = [item["kind"] for item in project.run_json("review")["items"]]
    assert expected_contents != initial_contents
    for step in itertools.count():
        for directory, backup in backups.items():
            shutil.rmtree(directory)
            shutil.copytree(backup, directory)
        was_killed = run_with_kill(project, command, step)
        project.run(*command)
        assert count_contents(project.vault) == expected_contents, step
        assert [item["kind"] for item in project.run_json("review")["items"]] == expected_queue, step
        if not was_killed:
            break
    assert step >= 2


def test_repeated_approval_rejects_other_digest_or_edited_note(project):
    note = project.propose_note("Packages", "Use pnpm.")
    profile = project.propose_note("Tone", "Be brief.", "--target", "preferences")
    for candidate in (note, profile):
        approved = project.run_json("approve", candidate["id"], "--digest", candidate["digest"])
        before = read_tree(project.vault)
        assert project.run_json("approve", candidate["id"], "--digest", candidate["digest"])["path"] == approved["path"]
        assert read_tree(project.vault) == before
        project.run("approve", candidate["id"], "--digest", "0" * 64, code=1)
    project.append_line(project.run_json("show", note["id"])["path"], "Or npm.")
    assert "has changed" in project.run("approve", note["id"], "--digest", note["digest"], code=1).err


def test_reject_archives_a_candidate_that_is_already_marked(project):
    note = project.propose_note("Packages", "Use pnpm.")
    path = project.vault / note["path"]
    path.write_text(read_file(path).replace("status: candidate", "status: rejected"), encoding="utf-8")
    project.run("reject", note["id"])
    assert not path.exists()
