import errno
import os
import random
import time

import pytest

from tests.lifecycle.sync.support import get_vault_repo, read_remote_file
from tests.samples import SOUL, make_token
from tests.support import GIT, PROGRAM, Project, posix_only, read_file, read_tree, write_file
from vaultline.core import files


def test_sync_pulls_teammate_note_with_author(project, join_remote):
    teammate = join_remote("desktop")
    teammate.remember_note("Packages", "Use pnpm.")
    teammate.run("sync")
    assert project.run_json("sync")["pulled"]
    assert project.run_json("recall", "pnpm")["notes"][0]["source"].startswith("desktop")


def test_sync_commits_only_secret_free_vault_files(project, remote):
    get_vault_repo(project).stage_files({"diary.txt": "Not memory."})
    project.write_note("leak.md", make_token())
    project.write_note("fine.md", "Fine.")
    assert "changed file" in project.run_doctor()["sync"]["detail"]
    assert project.run_json("sync", code=1)["held_back"] == ["30-memory/leak.md"]
    pushed_paths = project.git("--git-dir", remote, "ls-tree", "-r", "--name-only", "main")
    assert "fine.md" in pushed_paths
    assert "leak.md" not in pushed_paths
    assert "diary" not in pushed_paths


def test_sync_creates_conflict_copy_for_concurrent_edits(project, join_remote):
    peer = join_remote("desktop")
    for checkout, line in ((project, "Be brief."), (peer, "Be thorough.")):
        checkout.append_line(SOUL, line)
        result = checkout.run_json("sync")
    assert "Be thorough." in read_file(peer.vault.parent / result["conflicts"][0])
    assert "Be brief." in peer.get_brief()
    assert "Be thorough." not in peer.get_brief()
    assert "<<<" not in peer.get_brief()
    assert "conflict" in [item["kind"] for item in peer.run_json("review")["items"]]


def test_sync_rejects_repository_above_vault_root(project):
    Project(project.machine, project.machine.home).git("init", "-q")
    assert "not the top level" in project.run("sync", code=1).err


@pytest.mark.parametrize("known_to_project", [True, False])
def test_sync_rejects_project_remote(project, known_to_project):
    project_remote = project.add_remote()
    project.git("push", "-q", "--no-verify", "origin", "main")
    if not known_to_project:
        project.git("remote", "remove", "origin")
    get_vault_repo(project).git("init", "-q")
    get_vault_repo(project).git("remote", "add", "origin", project_remote)
    assert "project's own" in project.run("sync", code=1).err


def test_background_sync_pushes_writes_only_to_accepted_remote(project, background_commands):
    get_vault_repo(project).git("init", "-q")
    get_vault_repo(project).add_remote()
    project.propose_note("First", "One.")
    assert background_commands == []
    project.run("sync")
    project.propose_note("Second", "Two.")
    (command,) = background_commands
    assert project.run_json(*command)["pushed"]
    get_vault_repo(project).git("remote", "set-url", "origin", get_vault_repo(project).add_remote("other"))
    assert "remote has changed" in project.run(*command, code=1).err


def test_three_machines_converge_despite_outages(project, remote, join_remote):
    checkouts, rng, written_lines = [project, join_remote("desktop"), join_remote("server")], random.Random(8), []
    offline_path, remote_path = remote.with_name("away"), remote
    for step in range(200):
        checkout, action = rng.choice(checkouts), rng.random()
        if action < 0.07:
            remote_path = remote_path.rename(offline_path if remote_path == remote else remote)
        elif action < 0.37:
            checkout.run("sync", code=0 if remote_path == remote else 3)
        else:
            written_lines.append(line := f"line-{step}.")
            if action < 0.6:
                checkout.propose_note("Note", line)
            else:
                path = checkout.vault / f"30-memory/shared-{rng.randrange(3)}.md"
                write_file(path, (read_file(path) if path.exists() else "") + line + "\n")
    remote_path.rename(remote)
    for checkout in checkouts * 2:
        checkout.run("sync")
    first, *others = (read_tree(checkout.vault) for checkout in checkouts)
    vault_text = b"".join(first.values()).decode()
    assert others == [first, first]
    assert all(line in vault_text for line in written_lines)
    assert "<<<<<<<" not in vault_text


def get_banner(project):
    return project.run_hook("SessionStart", source="startup")["systemMessage"]


def list_conflicts(project):
    return [item for item in project.run_json("review")["items"] if item["kind"] == "conflict"]


@pytest.mark.parametrize("their_change", ["edit", "deletion", "directory"])
def test_sync_continues_when_file_is_withheld(project, remote, peer, their_change):
    (peer.vault / "30-memory/a.md").unlink()
    if their_change != "deletion":
        peer.write_note("a.md" if their_change == "edit" else "a.md/inner.md", "Theirs.")
    peer.run("sync")
    project.append_line("30-memory/a.md", secret := make_token())
    project.write_note("new.md", "New.")
    (withheld_path,) = project.run_json("sync", code=1)["held_back"]
    assert secret in read_file(project.vault / withheld_path)
    assert read_remote_file(project, remote, "30-memory/new.md") == "New."
    assert read_tree(peer.vault).items() <= read_tree(project.vault).items()
    assert secret not in get_vault_repo(project).git("cat-file", "--batch-all-objects", "--batch")
    assert len(list_conflicts(project)) == (their_change != "deletion")
    assert "holds back 1 file" in get_banner(project)


def test_sync_keeps_colliding_ignored_file_unpushed(project, remote, peer):
    peer.write_note("my notes.md", "Theirs.")
    peer.run("sync")
    get_vault_repo(project).write(".gitignore", "my notes.md\n")
    project.write_note("my notes.md", "Mine alone.")
    (copy,) = project.run_json("sync")["conflicts"]
    assert read_file(project.vault.parent / copy) == "Mine alone."
    assert "Mine alone." not in project.git("--git-dir", remote, "log", "-p")


@pytest.mark.parametrize(
    ("ours", "theirs", "keep"),
    [
        ("40-documents/plan.bin", "40-documents/plan.bin", "original"),
        ("30-memory/chart.png", "30-memory/chart.png", "copy"),
        ("60-history/day.md", "60-history/day.md", "both"),
        ("40-documents/deal", "40-documents/deal/v2.txt", "copy"),
        ("40-documents/deal/v2.txt", "40-documents/deal", "both"),
        ("30-memory/x.md", "30-memory/x.md/y.txt", "original"),
    ],
)
def test_conflict_keeps_both_versions_and_can_be_resolved(project, peer, ours, theirs, keep):
    contents = {b"\0ours", b"\0theirs"}
    write_file(peer.vault / theirs, b"\0theirs")
    peer.run("sync")
    write_file(project.vault / ours, b"\0ours")
    (conflict_path,) = project.run_json("sync")["conflicts"]
    (item,) = list_conflicts(project)
    assert conflict_path.endswith(item["id"])
    assert item["choices"] == ["original", "copy", "both"]
    assert project.run_doctor()["conflicts"]["status"] == "fail"
    project.run("resolve", conflict_path if keep == "both" else item["id"], "--keep", keep)
    project.run("sync")
    peer.run("sync")
    peer_snapshot = read_tree(peer.vault)
    assert peer_snapshot == read_tree(project.vault)
    assert contents <= set(peer_snapshot.values())
    assert not list_conflicts(peer)
    archived = {data for path, data in peer_snapshot.items() if path.startswith("90-archive/conflicts/")}
    assert archived == {"original": {b"\0ours"}, "copy": {b"\0theirs"}, "both": set()}[keep]


def push_large_change(peer):
    peer.write_note("a.md", "Longer. " * 50)
    (peer.vault / "30-memory/b.md").unlink()
    write_file(peer.vault / "40-documents/big.bin", b"\0" * 3_000_000)
    peer.run("sync")
    return read_tree(peer.vault)


def assert_sync_recovers(project, peer, expected):
    assert project.run_json("sync")["conflicts"] == []
    peer.run("sync")
    assert read_tree(project.vault) == read_tree(peer.vault) == expected
    assert get_vault_repo(project).git("status", "--porcelain") == ""


@posix_only
@pytest.mark.parametrize(
    ("command", "lock"),
    [
        ("reset -q", "index.lock"),
        ("fetch -q", "refs/remotes/origin/main.lock"),
        ("checkout-index", "unrelated"),
        ("update-ref refs/vaultline", "refs/heads/main.lock"),
        ("update-index -q", "index.lock"),
        ("update-ref -d", "packed-refs.lock"),
    ],
)
def test_sync_recovers_after_kill(project, peer, monkeypatch, command, lock):
    monkeypatch.setattr("vaultline.lifecycle.sync.repository._LOCK_IDLE_SECONDS", 0.1)
    expected = push_large_change(peer) | {"30-memory/mine.md": b"Mine."}
    project.write_note("mine.md", "Mine.")
    kill = f': > "{project.vault.parent}/.git/{lock}"; kill -9 $PPID; exit 1'
    project.machine.mock_executable("git", f'case "$*" in *"{command}"*) {kill};; esac\nexec "{GIT}" "$@"')
    project.run_process(PROGRAM, "sync", code=-9)
    (project.machine.bin / "git").unlink()
    assert_sync_recovers(project, peer, expected)


def test_sync_does_not_commit_interrupted_checkout(project, peer, monkeypatch):
    push_large_change(peer)
    move = files.move_file

    def fail_on_large_file(source, target, **options):
        if target.endswith("big.bin"):
            raise OSError(errno.ENOSPC, "No space left on device")
        move(source, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "move_file", fail_on_large_file)
        assert "No space" in project.run("sync", code=3).err
    peer.write_note("a.md", "Changed again.")
    peer.run("sync")
    assert_sync_recovers(project, peer, read_tree(peer.vault))


@posix_only
def test_sync_changes_no_file_when_write_exceeds_size_limit(project, peer):
    expected, before = push_large_change(peer), read_tree(project.vault)
    project.run_process("sh", "-c", 'ulimit -f 1000; exec "$0" sync', PROGRAM, code=3)
    assert read_tree(project.vault) == before
    assert_sync_recovers(project, peer, expected)


def test_sync_does_not_push_file_truncated_by_git_checkout(project, peer):
    expected = push_large_change(peer)
    get_vault_repo(project).git("fetch", "-q")
    write_file(project.vault / "40-documents/big.bin", b"\0" * 4096)
    (project.vault / "30-memory/a.md").unlink()
    assert_sync_recovers(project, peer, expected)


def test_sync_withholds_emptied_file(project, remote, peer):
    project.write_note("a.md", "")
    assert project.run_json("sync", code=1)["emptied"] == ["30-memory/a.md"]
    assert read_remote_file(project, remote, "30-memory/a.md") == "Note a."


def test_sync_reports_foreign_lock_and_removes_it_when_stale(project, remote, set_clock_days):
    lock = get_vault_repo(project).write(".git/index.lock", "")
    os.utime(lock, (time.time() - 5,) * 2)
    project.write_note("new.md", "New.")
    project.run("sync", code=3)
    assert lock.exists()
    assert "sync is failing" in get_banner(project)
    set_clock_days(1)
    project.run("sync")
    assert read_remote_file(project, remote, "30-memory/new.md") == "New."
    assert "sync" not in get_banner(project)


def test_banner_reports_only_repeated_outages(project, remote):
    remote.rename(remote.with_name("away"))
    project.run("sync", code=3)
    assert "sync" not in get_banner(project)
    for _ in range(2):
        project.run("sync", code=3)
    assert "sync is failing" in get_banner(project)


@pytest.mark.parametrize("change", ["uninstall", "new remote"])
def test_background_sync_rechecks_connection_after_acquiring_lock(project, remote, monkeypatch, change):
    project.write_note("late.md", "Late.")
    original_lock, other_remote = files.acquire_lock, get_vault_repo(project).add_remote("elsewhere")

    def change_state_and_lock(path):
        monkeypatch.setattr(files, "acquire_lock", original_lock)
        if change == "uninstall":
            project.run_process(PROGRAM, "uninstall", "--yes")
        else:
            get_vault_repo(project).git("remote", "set-url", "origin", other_remote)
        return original_lock(path)

    monkeypatch.setattr(files, "acquire_lock", change_state_and_lock)
    assert project.run("sync", "--background", project.root, code=None).code == (change != "uninstall")
    assert all(
        "late.md" not in project.git("--git-dir", git_dir, "log", "--all", "--stat")
        for git_dir in (remote, other_remote)
    )
    assert (project.root / ".git/vaultline/connection.json").exists() == (change != "uninstall")


def test_merge_does_not_restore_forgotten_note(project, peer):
    note = project.remember_note("Office", "The office moves to Porto.")
    project.run("sync")
    peer.run("sync")
    (path,) = peer.vault.rglob(f"*{note['id']}.md")
    path.rename(peer.vault / "30-memory/moved.md")
    peer.run("sync")
    project.run("forget", note["id"], "--yes")
    for checkout in (project, peer):
        checkout.run("sync")
        assert b"Porto" not in b"".join(read_tree(checkout.vault).values())
