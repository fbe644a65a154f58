import json
import os
import shutil
import time
from datetime import datetime
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import pytest

from tests.support import PROGRAM, not_root, posix_only, read_file, read_tree, write_file
from vaultline.core import clock, files
from vaultline.lifecycle.outbox import activation, delivered_files, directory_handle, expiry


def deliver_files(project, *names):
    sources = [write_file(project.machine.directory / "made" / name, name) for name in names or ["report.txt"]]
    return [Path(path) for path in project.run_json("deliver", "--slug", "report", *sources)["files"]]


def run_sweep(project, *options):
    return {Path(path) for path in project.run_json("sweep", *options)["deleted"]}


def test_package_expires_after_seven_days_despite_manifest_edits(project, set_clock_days):
    result = project.run_json("deliver", "--slug", "notes", "README.md")
    (file,), manifest = map(Path, result["files"]), Path(result["package"], delivered_files.MANIFEST_FILE)
    assert 0 <= time.time() + 7 * clock.DAY_SECONDS - datetime.fromisoformat(result["expires_at"]).timestamp() + 1 < 60
    inspection = project.run_json("inspect", file)
    assert inspection["expires_at"] == result["expires_at"]
    assert inspection["destination"] == "40-documents/README.md"
    project.run("preserve", file, "--digest", inspection["digest"])
    write_file(
        manifest,
        json.dumps(json.loads(read_file(manifest)) | {"expires_at": "2099-01-01T00:00:00+00:00", "keep": True}),
    )
    set_clock_days(6.9)
    assert run_sweep(project) == set()
    assert project.git("status", "--porcelain") == ""
    set_clock_days(7.1)
    assert run_sweep(project, "--dry-run") == {file, manifest}
    assert file.exists()
    assert run_sweep(project) == {file, manifest}
    assert not file.parent.exists()


@pytest.mark.parametrize("case", ["no manifest", "edited", "edited with mtime restored", "damaged manifest"])
def test_stray_file_expires_seven_days_after_discovery(project, set_clock_days, case):
    (file,) = deliver_files(project)
    if case == "no manifest":
        os.utime(file := project.write("vaultline-output/old.txt", ""), (0, 0))
    elif case == "damaged manifest":
        write_file(file.with_name(delivered_files.MANIFEST_FILE), "{")
    else:
        before = file.stat()
        time.sleep(0.02)
        write_file(file, "REPORT.txt")
        if case == "edited with mtime restored":
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    for days in (8, 14.9):
        set_clock_days(days)
        assert file not in run_sweep(project)
    set_clock_days(15.1)
    assert file in run_sweep(project)


def test_banner_reports_stray_files(project):
    project.write("vaultline-output/stray.txt", "")
    run_sweep(project)
    assert "1 file in vaultline-output/ with no manifest" in project.run_hook("SessionStart")["systemMessage"]


def test_session_start_deletes_expired_files(project, set_clock_days):
    set_clock_days(-8)
    (expired,) = deliver_files(project)
    project.run_hook("SessionStart")
    for _ in range(300):  # on a slow machine, the sweep finishes in the background
        time.sleep(0.1 * expired.exists())
    assert not expired.exists()


def test_clock_rollback_does_not_shorten_lifetime(project, set_clock_days):
    stray = project.write("vaultline-output/stray.txt", "")
    for days in (-400, 0, 6.9):
        set_clock_days(days)
        assert stray not in run_sweep(project)


def test_stray_found_during_clock_rollback_gets_full_lifetime(project, set_clock_days):
    stray = project.write("vaultline-output/stray.txt", "")
    for days in (20, 1, 21, 26.9):
        set_clock_days(days)
        assert stray not in run_sweep(project)
    set_clock_days(27.1)
    assert stray in run_sweep(project)


def test_strays_expire_after_forward_clock_skew_is_corrected(project, set_clock_days):
    first_stray = project.write("vaultline-output/early.txt", "")
    set_clock_days(365)
    run_sweep(project)
    second_stray = project.write("vaultline-output/late.txt", "")
    for days in (0, 6.9):
        set_clock_days(days)
        assert run_sweep(project) == set()
    set_clock_days(7.1)
    assert run_sweep(project) == {first_stray, second_stray}


def test_sweep_preserves_expiry_times_of_concurrent_sweep(project, set_clock_days, monkeypatch):
    project.write("vaultline-output/first.txt", "")
    visit = expiry.OutboxWalk.visit_directory

    def visit_then_sweep(self, directory):
        visit(self, directory)
        project.write("vaultline-output/second.txt", "")
        project.run_process(PROGRAM, "sweep")

    with monkeypatch.context() as patch:
        patch.setattr(expiry.OutboxWalk, "visit_directory", visit_then_sweep)
        run_sweep(project)
    set_clock_days(7.1)
    assert {path.name for path in run_sweep(project)} == {"first.txt", "second.txt"}


def test_custom_outbox_expires_only_delivered_files(repo, set_clock_days):
    repo.write(".vaultline.toml", 'outbox = "output"')
    repo.run_setup()
    (delivered,), (edited,) = deliver_files(repo), deliver_files(repo)
    sentinel = repo.root / "output" / activation.SENTINEL_FILE
    assert "leaves other files alone" in read_file(sentinel)
    sentinel_hmac = read_file(sentinel).splitlines()[-1]
    legacy_notice = "Vaultline deletes the files in this folder after seven days."  # as in the first release
    write_file(sentinel, f"{legacy_notice}\n{sentinel_hmac}\n")
    user_files = [
        repo.write("output/model.ckpt", ""),
        repo.write("output/runs/1.log", ""),
        write_file(edited, "Mine now"),
    ]
    assert "no manifest" not in repo.run_hook("SessionStart")["systemMessage"]
    partial_file = repo.write(f"output/{files.TEMP_PREFIX}abcdef/a.txt", "")
    assert repo.run_json("inspect", user_files[0])["expires_at"] is None
    for days in (0, 8, 99):
        set_clock_days(days)
        run_sweep(repo, "--all")
    assert all(path.exists() for path in user_files)
    assert not delivered.parent.exists()
    assert not partial_file.exists()


def test_sentinel_states_policy_lifetime(project, set_clock_days):
    (default_ttl_file,) = deliver_files(project)
    project.write(".vaultline.toml", read_file(project.root / ".vaultline.toml") + "\n[lifetimes]\noutbox_days = 2\n")
    (short_ttl_file,), stray = deliver_files(project), project.write("vaultline-output/stray.txt", "")
    assert "to this folder after 2 days" in read_file(stray.with_name(activation.SENTINEL_FILE))
    run_sweep(project)
    set_clock_days(2.1)
    assert run_sweep(project) == {short_ttl_file, short_ttl_file.with_name(delivered_files.MANIFEST_FILE)}
    assert default_ttl_file.exists()


@pytest.mark.parametrize("policy", ['outbox = "elsewhere"', "<<<<<<< not TOML"])
def test_deliveries_expire_regardless_of_branch_policy(project, set_clock_days, policy):
    (file,) = deliver_files(project)
    project.write(".vaultline.toml", policy)
    set_clock_days(8)
    assert file in run_sweep(project, "--all")


def test_failed_delivery_leaves_no_partial_package(project, monkeypatch):
    def read_then_fail(path):
        yield b"half"
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files, "iter_chunks", read_then_fail)
    project.run("deliver", "--slug", "a", "README.md", code=3)
    assert all(path.startswith(".") for path in read_tree(project.root / "vaultline-output"))


@pytest.mark.parametrize("slug", ["../up", "a/b", "", "..", "-a"])
def test_deliver_rejects_invalid_slug(project, slug):
    assert "--slug" in project.run("deliver", f"--slug={slug}", "README.md", code=2).err


def test_sweep_all_covers_every_project_and_worktree(project, machine, set_clock_days):
    checkouts = [project, project.add_worktree("other"), machine.create_repo("garden").run_setup()]
    delivered = {file for checkout in checkouts for file in deliver_files(checkout)}
    set_clock_days(8)
    assert delivered < run_sweep(machine.create_directory("anywhere"), "--all")


def test_sweep_ignores_preexisting_project_directories(repo, set_clock_days):
    user_files = [repo.write("vaultline-output/plot.png", "")]
    assert repo.run_setup().setup_result["outbox"] == repo.run_setup().setup_result["outbox"] == "vaultline-output-2"
    assert 'outbox = "vaultline-output-2"' in read_file(repo.root / ".vaultline.toml")
    user_files.append(repo.write("output/model.ckpt", ""))
    for days in (0, 99):
        set_clock_days(days)
        run_sweep(repo, "--all")
    assert all(path.exists() for path in user_files)


@pytest.mark.parametrize("scenario", ["recreated", "copied", "cloned"])
def test_directory_without_valid_sentinel_is_never_activated(project, machine_factory, set_clock_days, scenario):
    outbox = project.root / "vaultline-output"
    project.write("vaultline-output/theirs.txt", "")
    if scenario == "cloned":
        project.git("add", "-f", "vaultline-output")
        project.commit()
        project = machine_factory("desktop").clone_repo(project.root).run_setup("--vault-root", project.vault.parent)
    else:
        shutil.copytree(outbox.rename(project.machine.directory / "moved"), outbox)
        if scenario == "recreated":
            (outbox / ".vaultline-outbox").unlink()
    for days, command in ((0, "sweep"), (99, "sweep"), (99, "install-sweeper")):
        set_clock_days(days)
        assert "move them out" in project.run(command, code=1).err
    assert (project.root / "vaultline-output/theirs.txt").exists()


@pytest.mark.parametrize("name", [".", "src", "../made", ".git"])
def test_sweep_deletes_nothing_when_policy_redirects_outbox(project, set_clock_days, name):
    project.write("src/untracked.py", "")
    project.write(".vaultline.toml", f'outbox = "{name}"')
    before = read_tree(project.root / "src")
    for days in (0, 99):
        set_clock_days(days)
        project.run("setup", "--yes", "--no-sweeper", code=None)
        assert project.run("sweep", code=None).code in (1, 3)
    assert read_tree(project.root / "src") == before


def test_sweep_skips_tracked_files_repositories_and_manifest_paths(project, set_clock_days):
    (tracked,) = deliver_files(project)
    project.git("add", "-f", tracked)
    project.git("clone", "-q", ".", "vaultline-output/nested")
    manifest = json.loads(read_file(path := tracked.with_name(delivered_files.MANIFEST_FILE)))
    manifest["files"]["../../README.md"] = manifest["files"]["report.txt"]
    write_file(path, json.dumps(manifest))
    for days in (0, 99):
        set_clock_days(days)
        assert run_sweep(project) == set()


@posix_only
def test_sweep_does_not_follow_concurrently_created_symlink(project, set_clock_days, monkeypatch):
    (file,) = deliver_files(project)
    link_target = shutil.copytree(file.parent, project.machine.directory / "victim")
    unlink = directory_handle.DirectoryHandle.unlink

    def swap_then_unlink(directory, name):
        if not file.parent.is_symlink():
            file.parent.rename(project.root / "vaultline-output/moved")
            file.parent.symlink_to(link_target)
        unlink(directory, name)

    monkeypatch.setattr(directory_handle.DirectoryHandle, "unlink", swap_then_unlink)
    set_clock_days(8)
    assert run_sweep(project)
    assert len(read_tree(link_target)) == 2


def test_concurrent_sweeps_both_succeed(project, set_clock_days):
    set_clock_days(-8)
    delivered = deliver_files(project, *(f"{number}.txt" for number in range(200)))
    sweeps = [project.start_process(PROGRAM, "sweep") for _ in range(2)]
    assert [(sweep.communicate()[1], sweep.returncode) for sweep in sweeps] == [(b"", 0)] * 2
    assert not any(path.exists() for path in delivered)


def test_sweep_deletes_read_only_files(project, set_clock_days):
    (file,) = deliver_files(project)
    file.chmod(0o400)
    file.parent.chmod(0o500)
    set_clock_days(8)
    assert file in run_sweep(project)


@not_root
def test_sweep_reports_unreadable_directory_and_continues(project, set_clock_days):
    (unreadable_file,), (other,) = deliver_files(project), deliver_files(project)
    unreadable_file.parent.chmod(0)
    set_clock_days(8)
    result = project.run_json("sweep")
    unreadable_file.parent.chmod(0o700)
    assert str(other) in result["deleted"]
    assert result["skipped"][0]["path"] == str(unreadable_file.parent)


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to delete an open file")
def test_sweep_retries_open_file(project, set_clock_days):
    (file,) = deliver_files(project)
    set_clock_days(8)
    with open(file, "rb"):
        assert file not in run_sweep(project)
    assert file in run_sweep(project)


ACTIONS = ["deliver", "stray", "edit", "link to a file", "link to a directory", "sweep", "sweep"]
STEP_STRATEGY = st.tuples(st.sampled_from(ACTIONS), st.floats(0, 6), st.randoms(use_true_random=True))


@posix_only
@hypothesis.settings(max_examples=25)
@hypothesis.given(steps=st.lists(STEP_STRATEGY, min_size=4))
def test_sweep_never_deletes_external_or_unexpired_files(project, set_clock_days, steps):
    outbox = project.root / "vaultline-output"
    outside = write_file(project.machine.directory / "outside/kept.txt", "kept")
    shutil.rmtree(outbox)
    shutil.rmtree(project.machine.state / "outboxes", ignore_errors=True)
    set_clock_days(today := 0)
    write_days = dict.fromkeys(deliver_files(project), 0)
    for number, (action, days, rng) in enumerate(steps):
        set_clock_days(today := today + days)
        path = rng.choice([outbox, outbox / "a/b", *(file.parent for file in write_days)]) / f"{number}.txt"
        if action == "sweep":
            for clock_skew in (0, rng.uniform(0, 30)):
                set_clock_days(today - clock_skew)
                run_sweep(project)
        elif action == "deliver":
            write_days |= dict.fromkeys(deliver_files(project), today)
        elif action.startswith("link"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(outside if action.endswith("file") else outside.parent)
        else:
            path = rng.choice(list(write_days)) if action == "edit" else path
            write_days[write_file(path, str(number))] = today
        assert all(file.exists() for file, day in write_days.items() if today - day < 6.999)
        assert read_file(outside) == "kept"
        assert project.git("status", "--porcelain") == ""
