import os

import pytest

from tests.support import needs_sh, read_file, read_tree

WORKFLOW_SOURCE = "git+https://example.com/vaultline@" + "a" * 40


def set_up_guard(project, *options):
    return project.run_json("setup", "--guard-only", "--yes", *options)


def assert_guarded(project):
    project.stage_files({"notes.txt": os.urandom(4).hex()})
    assert project.git("commit", "-q", "-m", "Notes") == ""
    project.stage_files({".env": "A=1\n"})
    assert "protected-path" in project.git("commit", "-m", "Settings", code=1)
    project.git("rm", "-qf", ".env")


@needs_sh
def test_guard_only_setup_installs_only_guard_without_warnings(repo):
    before = set(os.listdir(repo.root))
    result = set_up_guard(repo, "--workflow-source", WORKFLOW_SOURCE)
    assert result["guard_only"]
    assert result["vault"] is None
    assert result["warnings"] == []
    assert set(os.listdir(repo.root)) - before == {".vaultline.toml", ".gitignore", ".github"}
    assert not {"Vaultline", "crontab"} & set(os.listdir(repo.machine.home))
    repo.git("add", "-A")
    assert_guarded(repo)
    repo.add_remote()
    assert repo.git("push", "-q", "origin", "HEAD") == ""
    assert repo.list_findings(command="prepublish") == []
    assert {name: row["status"] for name, row in repo.run_doctor().items()} == {"guard only": "ok", "git hooks": "ok"}
    assert set_up_guard(repo)["public"] == []


@pytest.mark.parametrize("options", [(), ("--local",)])
def test_uninstall_reverts_guard_only_setup(repo, options):
    before = read_tree(repo.root)
    set_up_guard(repo, *options)
    repo.run("uninstall", "--project", "--yes")
    assert read_tree(repo.root) == before
    assert repo.run_doctor()["connection"]["status"] == "fail"
    repo.stage_files({".env": "A=1\n"})
    repo.git("commit", "-m", "Settings")


@needs_sh
def test_local_mode_persists_when_memory_is_added(repo):
    set_up_guard(repo, "--local")
    assert_guarded(repo)
    assert repo.run_json("doctor")["ok"]
    repo.run_setup()
    assert repo.git("status", "--porcelain") == ""


@needs_sh
def test_doctor_suggests_guard_only_setup_in_clone(repo, machine_factory):
    set_up_guard(repo)
    repo.commit()
    clone = machine_factory("desk").clone_repo(repo.root)
    assert "setup --guard-only" in clone.run_doctor()["git hooks"]["fix"]
    assert set_up_guard(clone)["public"] == []
    assert_guarded(clone)


@needs_sh
def test_full_setup_adds_memory_to_guard_only_project(repo):
    set_up_guard(repo)
    repo.commit()
    repo.run_setup()
    assert repo.setup_result["new_vault"]
    assert not repo.setup_result["set_up_before"]
    assert repo.setup_result["outbox"]
    assert "guard only" not in repo.run_doctor()
    repo.git("add", "-A")
    assert_guarded(repo)


def test_guard_author_gets_new_vault_after_teammate_adds_memory(repo, machine_factory):
    set_up_guard(repo)
    repo.commit()
    teammate = machine_factory("desk").clone_repo(repo.root)
    teammate.run_setup().commit()
    repo.git("pull", "-q", teammate.root)
    assert repo.run_setup().setup_result["new_vault"]


@pytest.mark.parametrize("options", [(), ("--local",)])
def test_guard_only_setup_leaves_connected_project_unchanged(repo, options):
    repo.run_setup(*options).commit()
    before = read_tree(repo.root), read_file(repo.root / ".git/info/exclude"), repo.run_doctor()
    set_up_guard(repo)
    assert (read_tree(repo.root), read_file(repo.root / ".git/info/exclude"), repo.run_doctor()) == before


def test_guard_only_setup_passes_doctor_with_personal_memory(repo):
    repo.run("setup", "--global", "--yes", "--host", "none")
    assert set_up_guard(repo)["warnings"] == []
    assert repo.run_json("doctor")["ok"]


@needs_sh
def test_guard_only_setup_initializes_repository(machine):
    directory = machine.create_directory()
    assert "guard is set up" in directory.run("setup", "--guard-only", "--yes").out
    directory.git("add", "-A")
    assert_guarded(directory)


@pytest.mark.parametrize("options", [("--global",), ("--host", "codex"), ("--local", "--workflow")])
def test_guard_only_setup_rejects_incompatible_options(repo, options):
    assert options[0] in repo.run("setup", "--guard-only", "--yes", *options, code=2).err
