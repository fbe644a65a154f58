import json
import shutil

import pytest

from tests.hooks.git_hook_helpers import has_config_hooks
from tests.samples import SOUL
from tests.support import posix_only, read_file, read_tree, write_file
from vaultline.core import paths

BOTH_HOSTS = ("--host", "codex", "--host", "claude")
SETUP_COMMAND = ("setup", "--yes", "--no-sweeper")


def test_setup_defaults_to_local_vault_and_lists_sync_directories(repo):
    (repo.machine.home / "Dropbox").mkdir()
    before = read_tree(repo.machine.home / "Vaultline"), read_tree(repo.root)
    plan = repo.run_json("setup", "--dry-run")
    assert plan["sync_folders"] == [str(repo.machine.home / "Dropbox")]
    assert str(repo.root / "AGENTS.md") in plan["public"]
    assert plan["vault"] in plan["private"]
    assert "AGENTS.md" in repo.run("setup", code=1).err  # without a terminal, it prints the paths and exits
    assert (read_tree(repo.machine.home / "Vaultline"), read_tree(repo.root)) == before
    assert "/hooks" in repo.run(*SETUP_COMMAND).out
    assert repo.run_setup().vault == repo.machine.home / "Vaultline/shop"


def test_setup_is_idempotent_and_reuses_connection(repo):
    first_result = repo.run_setup(
        "--vault-root", repo.machine.home / "Sync", "--device-id", "laptop", *BOTH_HOSTS
    ).setup_result
    before = read_tree(repo.root), read_tree(repo.vault), read_tree(repo.root / ".git/hooks")
    second_result = repo.enter_directory(".codex").run_json(*SETUP_COMMAND)
    assert all(
        second_result[key] == first_result[key]
        for key in ("vault", "project_id", "device_id", "agent_profile_id", "hosts")
    )
    assert (read_tree(repo.root), read_tree(repo.vault), read_tree(repo.root / ".git/hooks")) == before


def test_tracked_files_contain_no_machine_specific_values(repo):
    repo.run_setup(*BOTH_HOSTS).commit()
    private_values = [
        str(repo.machine.directory),
        paths.find_executable(),
        repo.setup_result["device_id"],
        repo.setup_result["agent_profile_id"],
    ]
    tracked_text = "".join(read_file(repo.root / path) for path in repo.git("ls-files").split())
    assert "vaultline hook claude" in tracked_text
    assert not any(value in tracked_text for value in private_values)
    assert repo.list_findings(command="prepublish") == []


def test_setup_rejects_nested_vault_and_checkout(repo, machine):
    assert "inside the checkout" in repo.run(*SETUP_COMMAND, "--vault-root", "memory", code=1).err
    options = ("--vault-root", machine.directory, "--project-id", "a")
    assert "inside the vault" in machine.create_repo("a/b").run(*SETUP_COMMAND, *options, code=1).err


@pytest.mark.parametrize("missing_path", [SOUL, "00-system/MANIFEST.md"])
def test_setup_rejects_partially_synced_vault_without_writing(project, machine_factory, missing_path):
    (project.vault / missing_path).unlink()
    before, clone = read_tree(project.vault), machine_factory("desktop").clone_repo(project.root)
    assert "half-synced" in clone.run(*SETUP_COMMAND, "--vault-root", project.vault.parent, code=3).err
    assert read_tree(project.vault) == before


def test_setup_requires_project_id_on_name_collision(project, machine):
    other = machine.create_directory("elsewhere/shop")
    other.git("init", "-q")
    other.commit({"other.txt": "other"})
    assert "another history" in other.run(*SETUP_COMMAND, code=1).err
    assert other.run_setup("--project-id", "shop-2").vault != project.vault


def test_setup_rejects_near_duplicate_project_name(project, machine):
    assert "pass its name: shop" in machine.create_repo("shop-copy").run(*SETUP_COMMAND, code=1).err


def test_setup_on_second_device_refuses_to_create_second_vault(project, machine_factory):
    clone = machine_factory("desktop").clone_repo(project.root, "renamed")
    clone.git("config", "user.email", "laptop@example.com")
    assert "would split its memory" in clone.run(*SETUP_COMMAND, code=1).err
    assert clone.run_setup("--vault-root", project.vault.parent).vault == project.vault
    assert clone.git("status", "--porcelain") == ""


def test_local_setup_changes_no_tracked_file(repo):
    repo.commit({"AGENTS.md": "Ours.\n", ".gitignore": "dist/\n", "CLAUDE.md": "Ours too.\n"})
    repo.run_setup("--local", *BOTH_HOSTS).append_line(SOUL, "Be brief.")
    repo.run("deliver", "--slug", "a", "README.md")
    assert repo.git("status", "--porcelain") == ""
    assert "Be brief." in repo.get_context()
    assert repo.list_findings() == []
    repo.run("uninstall", "--yes")
    assert repo.git("status", "--porcelain") == ""
    assert not (repo.root / ".codex").exists()


def test_setup_initializes_repository_in_plain_directory(machine):
    directory = machine.create_directory("thesis").run_setup()
    assert directory.setup_result["git_init"]
    assert directory.git("rev-parse", "--is-inside-work-tree") == "true"


@pytest.mark.parametrize("option", ["--project-id", "--device-id"])
@pytest.mark.parametrize("value", ["../up", "a/b", "..", "con", "_personal"])
def test_setup_rejects_path_traversal_and_reserved_ids(repo, option, value):
    assert option in repo.run(*SETUP_COMMAND, option, value, code=2).err


def test_setup_rejects_executable_inside_workspace(repo, monkeypatch):
    monkeypatch.setattr(paths, "find_executable", lambda: str(repo.root / ".venv/bin/vaultline"))
    assert "inside this workspace" in repo.run(*SETUP_COMMAND, code=1).err


def test_setup_configures_installed_claude_and_imports_agents_md(repo):
    write_file(repo.machine.bin / "claude.cmd", "")
    repo.machine.mock_executable("claude", "")
    repo.commit({"CLAUDE.md": "Ours.\n", "AGENTS.override.md": "Override.\n"})
    assert repo.run_json(*SETUP_COMMAND)["hosts"] == ["codex", "claude"]
    assert "@AGENTS.md" in read_file(repo.root / "CLAUDE.md")
    assert all("vaultline brief" in read_file(repo.root / name) for name in ("AGENTS.md", "AGENTS.override.md"))
    ask_rules = json.loads(read_file(repo.root / ".claude/settings.json"))["permissions"]["ask"]
    commands = "approve preserve retire forget allow import capture setup uninstall".split()  # noqa: SIM905
    assert all(f"Bash(vaultline {command}:*)" in ask_rules for command in commands)


@posix_only
def test_setup_writes_one_block_to_symlinked_agents_md(repo):
    repo.write("CLAUDE.md", "Ours.\n")
    (repo.root / "AGENTS.md").symlink_to("CLAUDE.md")
    repo.run_setup(*BOTH_HOSTS).commit()
    content = read_file(repo.root / "CLAUDE.md")
    assert (repo.root / "AGENTS.md").is_symlink()
    assert content.count("vaultline:begin") == 1
    assert "@AGENTS.md" not in content
    assert repo.list_findings() == []


def test_personal_memory_loads_in_any_directory_after_project_memory(project, machine):
    unconnected, codex_home = machine.create_directory("anywhere"), machine.home / "codex"
    write_file(codex_home / "AGENTS.override.md", "Mine.\n")
    env = {"CODEX_HOME": str(codex_home)}
    result = unconnected.run_json(*SETUP_COMMAND, "--global", "--vault-root", machine.home / "Own", env=env)
    personal_vault = result["vault"]
    assert "vaultline hook codex" in read_file(codex_home / "hooks.json")
    assert "vaultline brief" in read_file(codex_home / "AGENTS.override.md")
    assert not any(unconnected.root.iterdir())
    write_file(machine.home / "Own/_personal" / SOUL, "Speak plainly.")
    project.append_line(SOUL, "Speak formally.")
    assert "Speak plainly." in unconnected.get_context()
    assert project.get_brief().index("Speak formally.") < project.get_brief().index("Speak plainly.")
    note_text = "Whenever the kettle boils over we wipe the counter before the landlord comes to inspect it."
    assert project.remember_note("Kettle", note_text, "--scope", "personal")["path"].startswith(personal_vault)
    assert project.recall_ids("kettle") == unconnected.recall_ids("kettle") != []
    project.write("a.txt", note_text)
    assert project.list_findings() == [("vault-text", "a.txt")]
    unconnected.run("uninstall", "--global", "--yes", env=env)
    assert read_tree(codex_home) == {"AGENTS.override.md": b"Mine.\n"}
    assert "plainly" not in unconnected.get_context()


def test_global_setup_avoids_git_vault_root_by_default(repo):
    shutil.copytree(repo.root / ".git", repo.machine.home / "Team/.git")
    repo.run_setup("--vault-root", repo.machine.home / "Team")
    assert repo.run_json(*SETUP_COMMAND, "--global")["vault"] == str(repo.machine.home / "Vaultline/_personal")


def test_setup_succeeds_when_gitignore_matches_all_paths(repo):
    repo.commit({".gitignore": "*\n!.gitignore\n"})
    assert repo.run_setup().setup_result["outbox"] == "vaultline-output"


def test_setup_reports_doctor_failures(project):
    assert project.run_setup().setup_result["warnings"] == []
    shutil.copy(project.vault / SOUL, project.vault / "00-system/SOUL (1).md")
    assert project.run_doctor()["conflicts"]["detail"] in project.run(*SETUP_COMMAND).text


def test_setup_handles_non_directory_hooks_path(repo):
    repo.git("config", "core.hooksPath", "README.md")
    if has_config_hooks(repo):
        assert repo.run_setup().run_doctor()["git hooks"]["status"] == "ok"
    else:
        assert "core.hooksPath" in repo.run(*SETUP_COMMAND, code=1).err


def test_personal_handoff_is_scoped_to_its_directory(machine):
    directory, other_repo = machine.create_directory("here"), machine.create_repo("there")
    directory.run(*SETUP_COMMAND, "--global")
    directory.run("new-handoff", "--title", "One client's work", "--current")
    assert "One client's work" in directory.get_context()
    assert "One client's work" not in other_repo.get_context()
