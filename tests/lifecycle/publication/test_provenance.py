"""A passage's provenance is determined once, and the passage is compared only with later content."""

import shutil

import pytest

from tests.support import needs_sh, read_file, write_file

COMMENT = "The reloader must skip installed packages because watching thousands of files there exhausts inotify handles"
PLAN = (
    "The directors decided that the Porto warehouse will shut in April and that drivers hear nothing before the audit"
)
PROPERTY = "project_passages"


def list_blocked_paths(project, contents):
    project.stage_files(contents)
    return {path for _, path in project.list_findings("--staged")}


@pytest.mark.parametrize("location", ["index", "commit", "branch", "message", "among many"])
def test_text_tracked_before_note_is_project_text(project, location):
    project.commit()
    if location == "index":
        project.stage_files({"a.py": f"# {COMMENT}\n"})
        project.write("a.py", "pass\n")
    elif location == "message":
        project.commit(message=COMMENT)
    elif location == "among many":
        filler = {f"a{number}.txt": f"line {number}\n" * 3000 for number in range(40)}
        project.commit({**filler, "z.py": f"# {COMMENT}\n"})
    else:
        project.git("checkout", "-qb", "feature")
        project.commit({"a.py": f"# {COMMENT}\n"})
        if location == "branch":
            project.git("checkout", "-q", "main")
    candidate = project.propose_note("Reloader", f"{COMMENT}.\n\n{PLAN}.")
    assert PROPERTY in read_file(candidate["path"])
    assert list_blocked_paths(project, {"copy.py": f"# {COMMENT}\n", "plan.txt": PLAN}) == {"plan.txt"}


@pytest.mark.parametrize("lines_before", [0, 2000, 4000])
def test_provenance_finds_passage_at_any_offset_of_long_file(project, lines_before):
    lines = ["# because of the directors\n" if number % 500 == 250 else "pass\n" for number in range(4000)]
    lines.insert(lines_before, "# " + COMMENT.upper().replace(" BECAUSE ", "\n# BECAUSE ") + "\n")
    project.commit({"z.py": "".join(lines)})
    project.commit({f"a{number}.txt": f"line {number}\n" * 3000 for number in range(40)})
    candidate = project.propose_note("Use the reloader", f"{COMMENT}.\n\n{PLAN}.")
    assert PROPERTY in read_file(candidate["path"])
    assert list_blocked_paths(project, {"copy.py": f"# {COMMENT}\n", "plan.txt": PLAN}) == {"plan.txt"}


def test_provenance_persists_across_approval_amend_and_devices(project, machine_factory):
    project.commit()
    project.commit({"a.py": f"# {COMMENT}\n"})
    project.remember_note("Reloader", COMMENT)
    project.git("commit", "-q", "--no-verify", "--amend", "-m", "Reworded")
    assert project.list_findings(command="prepublish") == []
    clone = machine_factory("other").clone_repo(project.root)
    clone.run_setup("--vault-root", project.vault.parent, "--project-id", project.vault.name)
    assert clone.list_findings(command="prepublish") == []


def test_provenance_is_copied_to_profile(project):
    project.stage_files({"a.py": f"# {COMMENT}\n"})
    project.remember_note("Project", COMMENT, "--target", "project")
    project.remember_note("Project", "Nothing else.", "--target", "project")
    assert list_blocked_paths(project, {"a.py": f"# {COMMENT}\n"}) == set()


def test_show_and_recall_omit_provenance_property(project):
    project.stage_files({"a.py": f"# {COMMENT}\n"})
    candidate = project.remember_note("Reloader", COMMENT)
    assert PROPERTY in read_file(candidate["path"])
    assert PROPERTY not in project.run("show", candidate["id"]).text + project.run("recall", "reloader").text


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_second_note_does_not_make_leak_public(project, is_forgotten):
    first_note = project.propose_note("Porto", PLAN)
    project.stage_files({"plan.txt": PLAN})
    if is_forgotten:
        project.run("forget", first_note["id"], "--yes")
    assert PROPERTY not in read_file(project.propose_note("Again", f"As we said before, {PLAN}")["path"])
    assert list_blocked_paths(project, {"plan.txt": PLAN}) == {"plan.txt"}


def test_import_computes_provenance_and_ignores_supplied_keys(project, tmp_path):
    project.commit({"adr/1.md": f"---\ndate: 2024-03-04\n---\n# Reloader\n{COMMENT}.\n"})
    project.run("import", "markdown", "adr", "--yes")
    write_file(tmp_path / "notes" / "a.md", f"---\n{PROPERTY}: 0123456789\n---\n{PLAN}\n")
    project.run("import", "markdown", tmp_path / "notes", "--yes")
    assert project.list_findings(command="prepublish") == []
    assert list_blocked_paths(project, {"copy.md": COMMENT, "plan.txt": PLAN}) == {"plan.txt"}


def test_manual_note_may_quote_text_committed_before_last_snapshot(project):
    project.commit({"README.md": COMMENT})
    assert project.list_findings("--staged") == []
    project.write_note("quote.md", f"The README says: {COMMENT}")
    assert list_blocked_paths(project, {"README.md": f"# Title\n{COMMENT}\nMore.", "docs/copy.md": COMMENT}) == set()
    assert project.list_findings(command="prepublish") == []


def test_backdated_commit_does_not_make_manual_note_public(project):
    project.commit()
    note = project.write_note("deal.md", PLAN)
    project.stage_files({"leak.md": PLAN})
    project.git("commit", "-q", "--no-verify", "-m", "Add", env={"GIT_COMMITTER_DATE": "2001-01-01T00:00:00"})
    write_file(note, f"{PLAN}\nOne more line.")
    assert project.list_findings("--history") == [("vault-text", "leak.md")]


def test_baseline_on_other_device_has_only_pre_vault_commits(repo, machine_factory):
    repo.commit({"README.md": COMMENT})
    project = repo.run_setup()
    project.write_note("both.md", f"{COMMENT}.\n\n{PLAN}.")
    project.stage_files({"leak.md": PLAN})
    project.git("add", "-A")
    project.git("commit", "-q", "--no-verify", "-m", "Add", env={"GIT_COMMITTER_DATE": "2001-01-01T00:00:00"})
    clone = machine_factory("other").clone_repo(project.root)
    clone.run_setup("--vault-root", project.vault.parent, "--project-id", project.vault.name)
    assert clone.list_findings(command="prepublish") == [("vault-text", "leak.md")]
    assert list_blocked_paths(clone, {"docs/copy.md": COMMENT}) == set()


def test_copying_vault_does_not_change_findings(project, tmp_path):
    project.commit({"README.md": COMMENT})
    project.list_findings()
    project.write_note("a.md", f"{COMMENT}.\n\n{PLAN}.")
    project.list_findings()
    project.commit({"leak.md": PLAN})
    shutil.copytree(project.vault.parent, tmp_path / "drive", copy_function=shutil.copy)
    project.run_setup("--vault-root", tmp_path / "drive")
    assert project.list_findings("--history") == [("vault-text", "leak.md")]


def test_pushed_leak_is_reported_but_does_not_block_later_edits(project):
    project.propose_note("Porto", PLAN)
    project.add_remote()
    project.commit({"leak.md": PLAN})
    project.git("push", "-q", "--no-verify", "origin", "main")
    assert project.list_findings(command="prepublish") == [("vault-text", "leak.md")]
    assert list_blocked_paths(project, {"leak.md": f"{PLAN}\n\nMore.\n"}) == set()
    project.commit()
    project.git("push", "-q", "origin", "main")
    assert list_blocked_paths(project, {"again.md": PLAN}) == {"again.md"}


def test_commit_cache_is_invalidated_by_synced_note_but_not_new_note(project):
    project.commit({"leak.md": PLAN})
    assert project.run_json("check", "--history")["scanned"]
    scanned_count = project.run_json("check", "--history")["scanned"]
    project.propose_note("Reloader", COMMENT)
    assert project.run_json("check", "--history")["scanned"] == scanned_count
    project.write_note(
        "synced.md", f"---\nid: n-0123456789\ndevice: other\ncreated: 2020-01-01T00:00:00Z\n---\n{PLAN}\n"
    )
    assert project.list_findings("--history") == [("vault-text", "leak.md")]


def test_baseline_tree_is_head_and_not_another_branch(project):
    project.git("branch", "older", "HEAD~")
    project.commit({"docs/plan.md": PLAN})
    assert project.list_findings() == project.list_findings("--history") == []
    project.write_note("plan.md", f"From the docs: {PLAN}")
    assert project.list_findings() == []


@pytest.mark.parametrize("path", ["scratch.md", "README.md"], ids=["untracked file", "unstaged edit"])
def test_unstaged_text_does_not_become_project_text(project, path):
    project.write(path, PLAN)
    project.propose_note("Porto", PLAN)
    assert list_blocked_paths(project, {"plan.txt": PLAN}) == {"plan.txt"}


def test_import_of_untracked_files_stays_private(project):
    project.write("scratch/plan.md", PLAN)
    project.run("import", "markdown", "scratch", "--yes")
    assert list_blocked_paths(project, {"plan.txt": PLAN}) == {"plan.txt"}


@pytest.mark.parametrize("offset_days", [-400, -1, 1, 400])
def test_clock_offset_does_not_reorder_note_and_commits(project, set_clock_days, offset_days):
    project.commit({"README.md": COMMENT})
    set_clock_days(offset_days)
    project.list_findings("--staged")
    set_clock_days(0)
    project.write_note("both.md", f"{COMMENT}.\n\n{PLAN}.")
    project.list_findings("--staged")
    project.commit({"leak.md": PLAN})
    set_clock_days(offset_days)
    project.list_findings("--staged")
    assert project.list_findings("--history") == [("vault-text", "leak.md")]


@pytest.mark.parametrize("ref_storage", ["packed", "reftable"])
def test_commits_are_ordered_without_loose_refs(machine, ref_storage):
    project = machine.create_directory()
    if project.git("init", "-q", *["--ref-format=reftable"] * (ref_storage == "reftable"), code=None):
        pytest.skip("this git has no reftable format")
    project.run_setup()
    project.commit({"README.md": COMMENT})
    project.git("pack-refs", "--all")
    project.list_findings("--staged")
    project.write_note("both.md", f"{COMMENT}.\n\n{PLAN}.")
    assert list_blocked_paths(project, {"copy.md": COMMENT, "plan.txt": PLAN}) == {"plan.txt"}


def test_record_head_commit_orders_history_on_other_device(project, machine_factory):
    project.commit({"old.md": COMMENT})
    project.git("rm", "-q", "old.md")
    project.commit()
    record = project.propose_note("Both", f"{COMMENT}.\n\n{PLAN}.")["path"]
    write_file(
        record, "".join(line for line in read_file(record).splitlines(keepends=True) if not line.startswith(PROPERTY))
    )
    project.commit({"leak.md": PLAN})
    clone = machine_factory("other").clone_repo(project.root)
    clone.run_setup("--vault-root", project.vault.parent, "--project-id", project.vault.name)
    assert clone.list_findings("--history") == [("vault-text", "leak.md")]


@needs_sh
def test_making_a_note_private_blocks_the_unpushed_copy(project):
    project.add_remote()
    note_id = project.propose_note("Porto", PLAN, "--shareable")["id"]
    project.stage_files({"plan.txt": PLAN})
    project.git("commit", "-m", "Add the plan")
    project.list_findings("--staged")
    project.run("share", note_id, "--undo")
    assert "plan.txt:1  vault-text" in project.git("push", "origin", "main", code=1)


def test_rejecting_a_shareable_note_keeps_earlier_commits_clean(project):
    note_id = project.propose_note("Both", f"{COMMENT}.\n\n{PLAN}.", "--shareable")["id"]
    project.commit({"a.py": f"# {COMMENT}\n"})
    project.run("reject", note_id)
    assert project.list_findings(command="prepublish") == []
    assert list_blocked_paths(project, {"plan.txt": PLAN}) == {"plan.txt"}
