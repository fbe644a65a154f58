"""Vault selection for a project that has already been set up."""

import shutil

import pytest

from tests.support import posix_only, read_file, write_file
from vaultline.cli import decorators
from vaultline.cli.commands import setup
from vaultline.lifecycle.embeddings import download

SETUP_COMMAND = ("setup", "--no-sweeper", "--host", "codex")


@pytest.fixture
def clone(project, machine_factory):
    return machine_factory("desktop").clone_repo(project.root)


@pytest.fixture
def interactive_terminal(monkeypatch):
    # Setup offers the model only if the `meaning` extra is installed.
    monkeypatch.setattr(download, "list_missing_libraries", list)
    for module in (decorators, setup):
        monkeypatch.setattr(module, "can_prompt", lambda: True)


@pytest.mark.parametrize("root", ["Dropbox/Vaultline", "Nextcloud/My memory", "OneDrive/Notes/Vaultline", "Dropbox"])
def test_setup_lists_vault_in_sync_directory_first(project, clone, interactive_terminal, root):
    vault = shutil.copytree(project.vault, clone.machine.home / root / "shop")
    assert f'--vault-root "{vault.parent}"' in clone.run(*SETUP_COMMAND, "--yes", code=1).err
    assert not (clone.machine.home / "Vaultline").exists()
    output = clone.run(*SETUP_COMMAND, stdin="\nn\ny\nn\n").text  # the first vault, no model, confirm, no history
    assert f"1. {vault} (this project's vault, made by laptop)" in output
    assert clone.run_setup().vault == vault


def test_setup_does_not_duplicate_partially_synced_vault(clone):
    (clone.machine.home / "Dropbox/Vaultline/shop/00-system").mkdir(parents=True)
    assert "already has a vault" in clone.run(*SETUP_COMMAND, "--yes", code=1).err


def test_setup_creates_separate_vault_for_teammate(clone):
    output = clone.run(*SETUP_COMMAND, "--yes").text
    assert "New vault" in output
    assert "your own" in output
    assert "--vault-root" in output
    assert "split its" not in output


def test_setup_refuses_new_vault_in_shallow_clone(project, machine_factory):
    clone = machine_factory("desktop").clone_repo(project.root, "shop", "--no-local", "--depth=1")
    assert "would split" in clone.run(*SETUP_COMMAND, "--yes", code=1).err


def test_dry_run_does_not_list_synced_vault_as_local(repo):
    (repo.machine.home / "Dropbox").mkdir()
    for root, is_local in (("Dropbox/Vaultline", False), ("Vaultline", True)):
        output = repo.run("setup", "--dry-run", "--vault-root", repo.machine.home / root).out
        assert (str(repo.machine.home / root / "shop") in output.partition("on this computer only")[2]) == is_local


@posix_only
def test_setup_warns_when_mcp_server_fails_to_start(repo):
    repo.machine.mock_executable("vaultline", "exit 1")
    assert any("(mcp server)" in warning for warning in repo.run_setup().setup_result["warnings"])


@posix_only
def test_setup_reports_cached_trust_status_without_starting_codex(project):
    replies = """'{"id":1,"result":{}}' '{"id":2,"result":{"data":[{"hooks":[]}]}}'"""
    project.machine.mock_executable(
        "codex", f"echo started >> \"$HOME/starts\"; printf '%s\\n' {replies}; exec cat > /dev/null"
    )
    assert not project.run_setup().setup_result["warnings"]
    assert project.run_doctor()["codex trust"]["status"] == "fail"
    assert any("(codex trust)" in warning for warning in project.run_setup().setup_result["warnings"])
    assert read_file(project.machine.home / "starts").split() == ["started"]


def test_setup_does_not_join_vault_when_origin_differs(project, interactive_terminal):
    project.add_remote()
    client = project.machine.clone_repo(project.root, "client")
    client.git("remote", "set-url", "origin", "https://example.com/client/shop.git")
    assert "whose origin differs" in client.run(*SETUP_COMMAND, "--yes", code=1).err
    assert "this project's vault" not in client.run(*SETUP_COMMAND, stdin="\n\n", code=1).text
    assert client.run_setup("--project-id", "client").vault != project.vault


def test_setup_joins_vault_when_origin_matches(project):
    project.git("remote", "add", "origin", "git@example.com:team/shop.git")
    second_clone = project.machine.clone_repo(project.root, "second")
    second_clone.git("remote", "set-url", "origin", "https://example.com/team/shop")
    assert second_clone.run_setup().vault == project.vault


def test_switching_vault_unregisters_external_directories(project):
    project.run("folder", "add", write_file(project.machine.home / "Acme/rate.md", "The day rate is high.").parent)
    warnings = project.run_setup("--project-id", "globex").setup_result["warnings"]
    assert any("folder acme" in warning for warning in warnings)
    assert project.recall_ids("day rate") == []


def test_folder_add_warns_about_overlap_with_other_project(project):
    notes_directory = project.machine.home / "Notes"
    project.run("folder", "add", write_file(notes_directory / "Acme/rate.md", "The day rate is high.").parent)
    other = project.machine.create_repo("other").run_setup()
    assert "which you added for shop" in other.run("folder", "add", notes_directory).err


def test_setup_lists_existing_root_and_reprompts_on_invalid_input(repo, interactive_terminal):
    root = repo.machine.home / "Notes/Memory"
    repo.run_setup("--vault-root", root)
    other = repo.machine.create_repo("other")
    output = other.run(*SETUP_COMMAND, stdin="y\n7\n2\nn\ny\nn\n").text
    assert f"2. {root} (holds your other vaults" in output
    assert output.count("Give a number") == 2
    assert other.run_setup().vault == root / "other"


def test_setup_detects_claude_by_config_directory(repo):
    (repo.machine.home / ".claude").mkdir()
    assert repo.run_json("setup", "--dry-run")["hosts"] == ["codex", "claude"]


def test_setup_suggests_sync_after_joining_git_vault(project, clone):
    root = shutil.copytree(project.vault.parent, clone.machine.home / "Vaultline")
    clone.git("init", "-q", root)
    steps = " ".join(clone.run_setup().setup_result["next_steps"])
    assert "vaultline sync" in steps
    assert "codex-agent-init" not in steps
