"""Git sync under the conditions of Windows and macOS."""

import os

import pytest

from tests.lifecycle.sync.support import get_vault_repo, read_remote_file
from tests.support import write_file
from vaultline.core import process
from vaultline.lifecycle.sync import file_names


@pytest.fixture
def git_calls(monkeypatch):
    """The command and options of each `process.run_command` call in this process."""
    calls, run_command = [], process.run_command

    def record_call(command, **options):
        calls.append((command, options))
        return run_command(command, **options)

    monkeypatch.setattr(process, "run_command", record_call)
    return calls


def push_file(project, name, content):
    """Commit and push a note without creating it, so that its name may be invalid on this system."""
    repository = get_vault_repo(project)
    oid = repository.git("hash-object", "-w", "--stdin", stdin=content)
    options = ("-c", "core.protectNTFS=false")
    path = f"{project.vault.name}/30-memory/{name}"
    repository.git(*options, "update-index", "--add", "--cacheinfo", f"100644,{oid},{path}")
    repository.git(*options, "commit", "-q", "-m", "Add a note")
    repository.git("push", "-q", "origin", "main")


def test_global_excludes_and_hooks_are_disabled_without_the_null_device(project, remote, git_calls):
    write_file(project.machine.home / ".config/git/ignore", "*.md\n")
    write_file(get_vault_repo(project).root / ".git/hooks/reference-transaction", "#!/bin/sh\nexit 1\n").chmod(0o755)
    project.write_note("a.md", "Note a.")
    project.run("sync")
    assert read_remote_file(project, remote, "30-memory/a.md") == "Note a."
    assert not [argument for command, _ in git_calls for argument in command if argument.endswith(f"={os.devnull}")]


@pytest.mark.parametrize("is_attended", [True, False])
def test_only_attended_network_commands_share_the_console(project, remote, git_calls, monkeypatch, is_attended):
    monkeypatch.setattr(os, "isatty", lambda _: is_attended)
    project.write_note("a.md", "Note a.")
    project.run("sync")
    commands = [command for command, options in git_calls if options.get("interactive")]
    subcommands = [command[command.index("--") - 1] for command in commands]
    assert subcommands == (["--heads", "--no-follow-tags"] if is_attended else [])


def test_autocrlf_clone_has_no_false_conflicts(project, remote, machine_factory):
    project.write_note("lf.md", "One.\n")
    project.write_note("crlf.md", "Two.\r\n")
    project.write_note("edited.md", "Three.\n")
    project.write_note("deleted.md", "Four.\n")
    project.run("sync")
    machine = machine_factory("desktop")
    with open(machine.home / ".gitconfig", "a", encoding="utf-8") as config:
        config.write("[core]\nautocrlf = true\nsafecrlf = true\n")
    windows = machine.clone_repo(project.root).run_setup("--vault-root", machine.clone_repo(remote, "memory").root)
    assert (windows.vault / "30-memory/lf.md").read_bytes() == b"One.\r\n"
    project.write_note("lf.md", "One, changed.\n")
    project.write_note("crlf.md", "Two, changed.\r\n")
    (project.vault / "30-memory/deleted.md").unlink()
    project.run("sync")
    windows.write_note("edited.md", "Three, changed.\r\n")
    write_file(windows.vault / "40-documents/original.txt", "Exact.\r\n")
    assert windows.run_json("sync")["conflicts"] == []
    assert not (windows.vault / "30-memory/deleted.md").exists()
    assert (windows.vault / "30-memory/crlf.md").read_bytes() == b"Two, changed.\r\n"
    project.run("sync")
    assert (project.vault / "30-memory/edited.md").read_bytes() == b"Three, changed.\n"
    assert (project.vault / "40-documents/original.txt").read_bytes() == b"Exact.\r\n"


def test_evicted_file_is_not_a_deletion(project, remote):
    notes = [project.write_note(name, "Text.") for name in ("evicted.md", "package/inner.md", "deleted.md")]
    project.run("sync")
    for note in notes:
        note.unlink()
    notes[1].parent.rmdir()
    project.write_note(".evicted.md.icloud", "bplist00")
    project.write_note(".package.icloud", "bplist00")
    assert project.run_json("sync")["committed"] == 1
    assert read_remote_file(project, remote, "30-memory/evicted.md") == "Text."
    assert read_remote_file(project, remote, "30-memory/package/inner.md") == "Text."
    assert read_remote_file(project, remote, "30-memory/deleted.md") != "Text."


# Git rejects `git~1` on every system, through the check that rejects `Why?.md` on Windows.
@pytest.mark.parametrize("name", ["Why?.md" if os.name == "nt" else "git~1/a.md", "n" * 300 + ".md"], ids=len)
def test_sync_reports_uncreatable_name_and_syncs_other_files(project, remote, peer, name):
    project.write_note("a.md", "Changed.")
    project.run("sync")
    push_file(project, name, "Kept.")
    peer.write_note("mine.md", "Mine.")
    assert peer.run_json("sync", code=1)["uncreatable"] == [f"30-memory/{name}"]
    assert (peer.vault / "30-memory/a.md").read_bytes() == b"Changed."
    assert get_vault_repo(peer).git("status", "--porcelain") == ""

    get_vault_repo(peer).git("read-tree", "--empty")  # as a clone leaves the index when its checkout fails
    peer.write_note("later.md", "Later.")
    assert "cannot create a file named" in peer.run("sync", code=1).out
    assert read_remote_file(project, remote, "30-memory/later.md") == "Later."
    assert read_remote_file(project, remote, "30-memory/mine.md") == "Mine."
    assert read_remote_file(project, remote, f"30-memory/{name}") == "Kept."


def test_colliding_name_waits_until_the_other_file_is_deleted(project, remote, peer, monkeypatch):
    create_file = file_names._create_empty_file

    def create_ignoring_case(path):
        directory, name = os.path.split(path)
        create_file(os.path.join(directory, name.lower()))

    monkeypatch.setattr(file_names, "_create_empty_file", create_ignoring_case)
    push_file(project, "A.md", "Upper case.")
    assert peer.run_json("sync", code=1)["uncreatable"] == ["30-memory/A.md"]
    assert (peer.vault / "30-memory/a.md").read_bytes() == b"Note a.\n"
    (peer.vault / "30-memory/a.md").unlink()
    peer.run("sync", code=None)
    assert peer.run_json("sync")["uncreatable"] == []
    assert (peer.vault / "30-memory/A.md").read_bytes() == b"Upper case."


def test_clone_with_a_failed_checkout_is_refused_until_restored(project, remote, machine_factory):
    name = "Why?.md" if os.name == "nt" else "git~1/a.md"
    push_file(project, name, "Kept.")
    machine = machine_factory("desktop")
    clone, checkout = machine.create_directory("memory"), machine.clone_repo(project.root)
    clone.git("clone", "-q", remote, ".", code=128)
    options = ("--vault-root", clone.root, "--project-id", project.vault.name)
    assert "git restore" in checkout.run("setup", "--yes", "--no-sweeper", "--host", "codex", *options, code=1).err
    clone.git("restore", "--source=HEAD", ":/")
    assert checkout.run_setup(*options).run_json("sync", code=1)["uncreatable"] == [f"30-memory/{name}"]
    assert read_remote_file(project, remote, f"30-memory/{name}") == "Kept."
