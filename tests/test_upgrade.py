"""Install the current version over a project that an earlier release set up."""

import json
import os
import sysconfig
from pathlib import Path

import pytest

from tests import samples
from tests.installation import Installation
from tests.support import GIT, PROGRAM, posix_only, read_file, write_file

pytestmark = posix_only
NOTE = "The kiln may only be fired on Tuesdays because the landlord pays for the power on that one day."
PARAGRAPH = (
    "Our second potter hasn't been told that the workshop moves to the harbour when the long-term lease runs out. "
    "Her contract will not be renewed, and the wheel that she uses has been promised to a school in the next town."
)


def test_upgrade_from_0_1_keeps_notes_waivers_hooks_and_outbox(repo, set_clock_days):
    pytest.importorskip("Stemmer", reason="the first release needs PyStemmer")
    installation = Installation(repo.machine.directory / "venv")
    repo.machine.env["PATH"] = f"{installation.program.parent}{os.pathsep}{repo.machine.env['PATH']}"

    def run_installed(*arguments, **options):
        return json.loads(repo.run_process(installation.program, *arguments, "--json", **options).out)

    def deliver_readme(slug):
        return run_installed("deliver", "--slug", slug, "README.md")["files"][0]

    installation.install_release()
    setup_arguments = ("setup", "--yes", "--no-sweeper", "--host", "codex", "--host", "claude")
    run_installed(*setup_arguments)
    repo.add_remote()
    candidate = run_installed("new-candidate", "--title", "Firing days", "--kind", "preference", "--body", NOTE)
    run_installed("approve", candidate["id"], "--digest", candidate["digest"])
    write_file(repo.machine.home / "Vaultline/shop/30-memory/supplier.md", samples.SENTENCE)
    run_installed("new-handoff", "--title", "Glaze trials", "--current")
    write_file(repo.machine.home / "Vaultline/shop/30-memory/more.md", f"{PARAGRAPH}\n\n{samples.KOREAN}\n")
    waived_files = {
        "fixture.txt": samples.make_token(),
        "quote.txt": NOTE,
        "edited.txt": NOTE.replace("one day", "single day"),
        "part.txt": f"# As agreed, {PARAGRAPH[20:-30]}",
        "paragraph.txt": PARAGRAPH.replace(". ", ".\n"),
        "korean.txt": samples.KOREAN[2:],
    }
    repo.stage_files(waived_files)
    run_installed("allow", "--existing", "--reason", "Agreed")
    repo.git("add", "-A")
    repo.git("commit", "-qm", "Add Vaultline")
    delivered_paths = [deliver_readme("released")]

    def assert_features_work(branch):
        # Recall comes first and caches the notes, since a brief has a deadline for reading uncached ones.
        assert run_installed("recall", "when is the kiln fired")["notes"][0]["id"] == candidate["id"]
        start_event = json.dumps({"hook_event_name": "SessionStart", "session_id": branch, "cwd": str(repo.root)})
        brief = repo.run_process(installation.program, "hook", "codex", stdin=start_event).out
        assert "Firing days" in brief
        assert "Glaze trials" in brief
        assert run_installed("prepublish")["waived"]
        repo.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        for rule, content in (("secret", samples.make_token(1)), ("vault-text", samples.SENTENCE)):
            repo.stage_files({"leak.txt": content})
            assert repo.git("commit", "-m", "Leak", code=1).count(f"  {rule}  ") == 1
        repo.commit()
        assert "vault-text" in repo.git("push", "origin", f"HEAD:refs/heads/{branch}", code=1)
        repo.git("reset", "-q", "--hard", "HEAD~")
        delivered_paths.append(deliver_readme(branch))

    installation.install_current_version()
    assert_features_work("before")
    assert any("review" in warning for warning in run_installed(*setup_arguments)["warnings"])
    repo.git("add", "-A")
    repo.git("commit", "-qm", "Upgrade Vaultline")
    assert_features_work("after")

    assert all(path.startswith(str(repo.root / "output")) and os.path.exists(path) for path in delivered_paths)
    set_clock_days(8)
    assert set(delivered_paths) <= set(repo.run_json("sweep")["deleted"])


def test_upgrade_from_0_2_keeps_provenance_hashes_waivers_and_hooks(repo):
    installation = Installation(repo.machine.directory / "venv")
    repo.machine.env["PATH"] = f"{installation.program.parent}{os.pathsep}{repo.machine.env['PATH']}"
    other = repo.machine.create_repo("client")
    quoted, removed, waived, foreign = (samples.make_prose(10, seed) for seed in range(4))

    def list_findings(*arguments):
        report = json.loads(repo.run_process(installation.program, *arguments, "--json", code=None).out)
        return sorted(finding["path"] for finding in report["findings"])

    installation.install_release("0.2.0")
    for project in (other, repo):
        project.run_process(installation.program, "setup", "--yes", "--no-sweeper", "--host", "none")
    other.run_process(installation.program, "remember", foreign)
    repo.commit({"README.md": quoted})
    assert list_findings("check", "--staged") == []
    note = write_file(repo.machine.home / "Vaultline/shop/30-memory/a.md", f"{quoted}\n\n{removed}\n\n{waived}")
    repo.stage_files({"waived.txt": waived})
    repo.run_process(installation.program, "allow", "--existing", "--reason", "Agreed")
    write_file(note, f"{quoted}\n\n{waived}")
    repo.commit({"leak.txt": removed})
    assert list_findings("prepublish") == ["leak.txt"]

    installation.install_current_version()
    assert list_findings("prepublish") == ["leak.txt"]
    repo.stage_files({"quoted.txt": quoted, "removed.txt": removed, "foreign.txt": foreign})
    assert list_findings("check", "--staged") == ["foreign.txt", "removed.txt"]
    assert repo.git("commit", "-m", "Leak", code=1).count("  vault-text  ") == 2


@pytest.fixture
def self_contained_installation(repo):
    """An environment with its libraries in its own site-packages, as `uv tool install` creates it."""
    installation = Installation(repo.machine.directory / "venv")
    site_packages = installation.package.parent
    (site_packages / "libraries.pth").unlink()
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if library.suffix != ".pth" and library.name != "vaultline":
            (site_packages / library.name).symlink_to(library)
    repo.machine.env["PATH"] = f"{installation.program.parent}{os.pathsep}{repo.machine.env['PATH']}"
    return installation


def test_hooks_and_notes_of_0_2_work_after_upgrade_without_setup(repo, self_contained_installation):
    installation = self_contained_installation
    installation.install_release("0.2.0")
    repo.run_process(installation.program, "setup", "--yes", "--no-sweeper", "--host", "codex")
    repo.run_process(installation.program, "remember", NOTE)
    assert "bare_start.py" in read_file(repo.root / ".git/hooks/commit-msg")
    stored_notes = {path: path.read_bytes() for path in (repo.machine.home / "Vaultline/shop").rglob("*.md")}
    assert any(NOTE.encode() in content for content in stored_notes.values())
    (bundle,) = installation.package.rglob("*.bundle")
    bundle_content = bundle.read_bytes()

    installation.install_current_version()
    bundle.parent.mkdir(exist_ok=True)
    bundle.write_bytes(bundle_content)  # an installer removes only the files that it installed

    repo.git("add", "-A")
    repo.run_process(GIT, "commit", "-m", "Add Vaultline")
    repo.stage_files({"note.txt": NOTE, "token.txt": samples.make_token()})
    report = repo.run_process(GIT, "commit", "-m", "Leak", code=1).err
    assert "note.txt:1  vault-text" in report
    assert "token.txt:1  secret" in report

    assert "kiln may only be fired" in repo.run_process(installation.program, "recall", "when is the kiln fired").out
    (definition,) = json.loads(read_file(repo.root / ".codex/hooks.json"))["hooks"]["SessionStart"][0]["hooks"]
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "upgraded", "cwd": str(repo.root)})
    assert "kiln may only be fired" in repo.run_process("sh", "-c", definition["command"], stdin=event).out
    assert {path: path.read_bytes() for path in stored_notes} == stored_notes
    assert "bare_start.py" not in read_file(repo.root / ".git/hooks/commit-msg")  # SessionStart updates the git hooks


def test_git_hooks_work_after_the_interpreter_is_replaced(repo, self_contained_installation):
    installation = self_contained_installation
    installation.install_current_version()
    repo.run_process(installation.program, "setup", "--yes", "--no-sweeper", "--guard-only")
    for interpreter in installation.program.parent.glob("python*"):
        interpreter.unlink()
    write_file(installation.program, f'#!/bin/sh\nexec "{PROGRAM}" "$@"\n').chmod(0o755)

    repo.stage_files({"clean.txt": "Some words"})
    repo.run_process(GIT, "commit", "-m", "Add some words")
    repo.stage_files({"token.txt": samples.make_token()})
    assert "token.txt:1  secret" in repo.run_process(GIT, "commit", "-m", "Leak", code=1).err
