"""Importing, disabling, restoring and watching the hosts' built-in memories."""

import json
import re

import pytest

from tests.support import read_file, read_tree, wait_until, write_file

LOCAL_SETTINGS = ".claude/settings.local.json"
CLAUDE_HOST = ("--host", "claude")
KEEP_OPTION = "--keep-native-memory"


def write_memory(project, name, content):
    directory = project.machine.home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(project.root))
    return write_file(directory / "memory" / name, content)


def read_setting(project):
    return json.loads(read_file(project.root / LOCAL_SETTINGS)).get("autoMemoryEnabled", "unset")


def get_candidates(project):
    return {item["title"]: item["id"] for item in project.run_json("review")["items"]}


def sweep_and_get_candidates(project):
    assert project.run_json("sweep", "--all")["skipped"] == []
    return get_candidates(project)


def approve_candidates(project):
    for note_id in get_candidates(project).values():
        project.approve_note(note_id)
    return project


@pytest.fixture
def memory_repo(repo):
    write_memory(repo, "deploys.md", "---\nname: Deploys\n---\nWe deploy on Tuesdays.\n")
    write_memory(repo, "MEMORY.md", "# Memory\n\n- [Deploys](deploys.md) - the day\n")
    return repo


def test_setup_previews_imports_and_disables_native_memory(memory_repo):
    before = read_tree(memory_repo.machine.home / ".claude")
    output = memory_repo.run("setup", "--dry-run", *CLAUDE_HOST).out
    assert "comes in as candidates" in output
    assert "is switched off" in output
    assert not (memory_repo.root / LOCAL_SETTINGS).exists()
    memory_repo.run_setup(*CLAUDE_HOST)
    assert list(get_candidates(memory_repo)) == ["Deploys"]
    assert memory_repo.recall_ids("deploy") == []
    assert read_setting(memory_repo) == "unset"
    assert memory_repo.setup_result["native_memory"][0]["action"] == "switch off after review"
    assert memory_repo.run_doctor()["claude native memory"]["detail"] == "on until you review 1 candidate from it"
    memory_repo.approve_note(get_candidates(memory_repo)["Deploys"])
    assert read_setting(memory_repo) is False
    assert memory_repo.run_doctor()["claude native memory"]["detail"] == "off"
    assert memory_repo.run_setup(*CLAUDE_HOST).setup_result["native_memory"][0]["added"] == 0
    assert read_tree(memory_repo.machine.home / ".claude") == before


def test_setup_imports_text_from_memory_index(memory_repo):
    write_memory(
        memory_repo, "MEMORY.md", "# Index\n- [Deploys](deploys.md) - the day\n- The kiln is cold on Mondays.\n"
    )
    output = memory_repo.run("show", get_candidates(memory_repo.run_setup(*CLAUDE_HOST))["Index"]).out
    assert "kiln" in output
    assert "deploys.md" not in output


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("previous_setting", [{}, {"autoMemoryEnabled": True}, {"autoMemoryEnabled": False}])
def test_uninstall_restores_memory_setting(memory_repo, previous_setting, is_edited):
    original = json.dumps({"model": "a", **previous_setting})
    file = memory_repo.write(LOCAL_SETTINGS, original)
    approve_candidates(memory_repo.run_setup(*CLAUDE_HOST))
    assert read_setting(memory_repo) is False
    if is_edited:
        write_file(file, read_file(file).replace('"a"', '"b"'))
    memory_repo.run_setup(*CLAUDE_HOST).run("uninstall", "--yes")
    assert json.loads(read_file(file)) == {"model": "b" if is_edited else "a", **previous_setting}
    assert is_edited or read_file(file) == original


def test_memory_stays_enabled_until_import_is_complete(memory_repo):
    invalid_file = write_memory(memory_repo, "broken.md", b"caf\xe9 \xff\x00")
    memory_repo.run_setup(*CLAUDE_HOST)
    assert read_setting(memory_repo) == "unset"
    assert any("stays on" in warning for warning in memory_repo.setup_result["warnings"])
    assert "broken.md" in memory_repo.run_doctor()["claude native memory"]["detail"]
    write_file(invalid_file, "Coffee is at ten.")
    assert len(get_candidates(memory_repo.run_setup(*CLAUDE_HOST))) == 2
    assert read_setting(approve_candidates(memory_repo)) is False


def test_keep_option_persists_and_can_be_reverted(memory_repo):
    assert read_setting(approve_candidates(memory_repo.run_setup(*CLAUDE_HOST))) is False
    assert read_setting(memory_repo.run_setup(*CLAUDE_HOST, KEEP_OPTION)) == "unset"
    assert read_setting(memory_repo.run_setup(*CLAUDE_HOST)) == "unset"
    assert memory_repo.run_doctor()["claude native memory"]["status"] == "ok"
    assert read_setting(memory_repo.run_setup(*CLAUDE_HOST, "--no-keep-native-memory")) is False


def test_session_start_imports_from_custom_memory_directory(repo):
    write_file(repo.machine.home / ".claude/settings.json", '{"autoMemoryDirectory": "~/mem"}')
    repo.run_setup(*CLAUDE_HOST, KEEP_OPTION)
    write_file(repo.machine.home / "mem/kiln.md", "# Kiln\nIt is cold on Mondays.")
    repo.get_context(host="claude")
    wait_until(lambda: "Kiln" in get_candidates(repo))


@pytest.mark.parametrize("command", [("reject",), ("forget", "--yes")])
def test_rejected_text_is_reimported_only_after_change(memory_repo, command):
    memory_repo.run(*command, get_candidates(memory_repo.run_setup(*CLAUDE_HOST, KEEP_OPTION))["Deploys"])
    write_memory(memory_repo, "kiln.md", "# Kiln\nIt is cold on Mondays.")
    assert list(sweep_and_get_candidates(memory_repo)) == ["Kiln"]
    write_memory(memory_repo, "deploys.md", "# Deploys\nWe deploy on Fridays.")
    assert sorted(sweep_and_get_candidates(memory_repo)) == ["Deploys", "Kiln"]


def test_deleting_native_memory_keeps_approved_note(memory_repo):
    memory_repo.approve_note(get_candidates(memory_repo.run_setup(*CLAUDE_HOST, KEEP_OPTION))["Deploys"])
    write_memory(memory_repo, "deploys.md", "").unlink()
    sweep_and_get_candidates(memory_repo)
    assert memory_repo.recall_ids("deploy Tuesdays")


def test_codex_import_is_limited_to_project_groups_while_enabled(project):
    def write_task_groups(*groups):
        lines = (
            f"# Task Group: {name}\napplies_to: cwd={cwd}; reuse_rule=any\n\n- {fact}\n" for name, cwd, fact in groups
        )
        write_file(project.machine.home / ".codex/memories/MEMORY.md", "\n".join(lines))

    unrelated_groups = [("Sibling", f"{project.root}-old", "Not ours."), ("Anywhere", "any folder", "Not ours either.")]
    kiln_group = ("Kiln", f"/elsewhere and cwd={project.root}/src", "It is cold on Mondays.")
    write_task_groups(kiln_group, ("Glaze", project.root, "Blue sells best."), *unrelated_groups)
    assert sweep_and_get_candidates(project) == {}
    write_file(project.machine.home / ".codex/config.toml", "features.memories = true")
    first_candidates = sweep_and_get_candidates(project)
    assert sorted(first_candidates) == ["Glaze", "Kiln"]
    assert project.run_doctor()["codex native memory"]["status"] == "ok"
    project.approve_note(first_candidates["Glaze"])
    write_task_groups(kiln_group, ("Glaze", project.root, "Green sells best."), *unrelated_groups)
    second_candidates = sweep_and_get_candidates(project)
    assert second_candidates["Kiln"] == first_candidates["Kiln"]
    project.approve_note(second_candidates["Glaze"])
    assert project.recall_ids("sells best") == [second_candidates["Glaze"]]


def test_worktree_shares_memory_setting(memory_repo):
    approve_candidates(memory_repo.run_setup(*CLAUDE_HOST)).commit()
    worktree = memory_repo.add_worktree("side")
    assert worktree.run_doctor()["claude native memory"]["detail"] == "off"
    worktree.run_setup(*CLAUDE_HOST, KEEP_OPTION)
    assert read_setting(memory_repo) == "unset"


def test_doctor_warns_when_memory_is_reenabled(memory_repo):
    file = approve_candidates(memory_repo.run_setup(*CLAUDE_HOST)).root / LOCAL_SETTINGS
    write_file(file, read_file(file).replace('"autoMemoryEnabled": false', '"autoMemoryEnabled": true'))
    check = memory_repo.run_doctor()["claude native memory"]
    assert check["status"] == "warn"
    assert KEEP_OPTION in check["fix"]


def test_empty_memory_is_disabled_immediately(repo):
    assert read_setting(repo.run_setup(*CLAUDE_HOST)) is False


def test_switch_waits_for_text_written_during_review(memory_repo):
    note_id = get_candidates(memory_repo.run_setup(*CLAUDE_HOST))["Deploys"]
    write_memory(memory_repo, "kiln.md", "# Kiln\nIt is cold on Mondays.")
    memory_repo.approve_note(note_id)
    assert read_setting(memory_repo) == "unset"
    memory_repo.run("reject", get_candidates(memory_repo)["Kiln"])
    assert read_setting(memory_repo) is False


def test_session_start_completes_switch_after_manual_review(memory_repo):
    (candidate,) = (memory_repo.run_setup(*CLAUDE_HOST).vault / "20-state/candidates").glob("*.md")
    candidate.unlink()
    assert memory_repo.run_doctor()["claude native memory"]["status"] == "warn"
    memory_repo.get_context(host="claude")
    wait_until(lambda: read_setting(memory_repo) is False)


def test_keep_option_cancels_deferred_switch(memory_repo):
    memory_repo.run_setup(*CLAUDE_HOST).run_setup(*CLAUDE_HOST, KEEP_OPTION)
    assert read_setting(approve_candidates(memory_repo)) == "unset"


def test_uninstall_before_review_restores_settings(memory_repo):
    original = '{"model": "a"}'
    file = memory_repo.write(LOCAL_SETTINGS, original)
    memory_repo.run_setup(*CLAUDE_HOST).run("uninstall", "--yes")
    assert read_file(file) == original
    assert not list(memory_repo.root.glob(".git/**/deferred-memory-switches.json"))
