"""No vault or captured history is sent to a root that others have joined, unless its owner opts in."""

import json
import shutil

import pytest

from tests.support import Project, read_file, read_tree, write_file
from vaultline.cli import decorators
from vaultline.cli.commands import setup
from vaultline.lifecycle.embeddings import download

SETUP_PERSONAL = ("setup", "--global", "--yes", "--host", "none", "--vault-root")


@pytest.fixture
def vault_repo(project):
    return Project(project.machine, project.vault.parent)


@pytest.fixture
def remote(project, vault_repo):
    vault_repo.git("init", "-q")
    path = vault_repo.add_remote()
    project.run("sync")
    return path


@pytest.fixture
def join_remote(project, remote, machine_factory):
    """Join `project`'s vault from another machine. The first machine detects this at its next fetch."""

    def join_from_machine(machine_name="teammate", **git_identity):
        machine = machine_factory(machine_name)
        checkout = machine.clone_repo(project.root)
        for key, value in git_identity.items():
            checkout.git("config", "--global", f"user.{key}", value)
        checkout.run_setup("--vault-root", machine.clone_repo(remote, "memory").root).run("sync")
        return checkout

    return join_from_machine


def join_directory(project, machine_factory, name="teammate", email=None):
    """Join `project`'s vault in place, as through a sync service."""
    checkout = machine_factory(name).clone_repo(project.root)
    if email:
        checkout.git("config", "--global", "user.email", email)
    return checkout.run_setup("--vault-root", project.vault.parent)


def read_remote(vault_repo, remote):
    """Return the content of every object in `remote`, reachable or not."""
    return vault_repo.git("--git-dir", remote, "cat-file", "--batch-all-objects", "--batch")


def read_directory(directory):
    return b"".join(read_tree(directory).values()).decode()


def capture_turn(project, prompt):
    """Run the hooks in subprocesses, with a connection that starts no background sync."""
    path = project.root / ".git/vaultline/connection.json"
    content = read_file(path)
    write_file(path, json.dumps(json.loads(content) | {"remote": ""}))
    project.run_hook("UserPromptSubmit", session_id="chat", prompt=prompt)
    project.run_hook("Stop", session_id="chat", last_assistant_message="Done.")
    write_file(path, content)


def get_banner(project):
    return project.run_hook("SessionStart", source="startup")["systemMessage"]


def test_new_vaults_avoid_a_shared_root_unless_it_is_chosen(project, vault_repo, remote, join_remote, monkeypatch):
    join_remote()
    project.run("sync")
    machine, fallback_root = project.machine, project.machine.home / "Vaultline-personal"
    client = machine.create_repo("client").run_setup()
    assert client.vault == fallback_root / "client"
    assert "Others have joined" in client.setup_result["warnings"][0]
    assert machine.clone_repo(client.root, "second").run_setup().vault == client.vault
    assert machine.clone_repo(project.root, "third").run_setup().vault == project.vault
    assert project.run_json("setup", "--dry-run", "--project-id", "other")["vault"] == str(fallback_root / "other")
    personal_plan = machine.create_directory("anywhere").run_json("setup", "--global", "--dry-run")
    assert personal_plan["vault"] == str(fallback_root / "_personal")

    monkeypatch.setattr(download, "list_missing_libraries", list)
    for module in (decorators, setup):
        monkeypatch.setattr(module, "can_prompt", lambda: True)
    blog = machine.create_repo("blog")
    output = blog.run("setup", "--host", "none", stdin="\nn\nn\n", code=1).text
    assert f"New vault: {fallback_root / 'blog'}" in output
    assert "shared with teammate" in output

    assert blog.run_setup("--vault-root", vault_repo.root).setup_result["shared_with"] == ["teammate"]
    blog.write_note("a.md", "Quetzal.")
    blog.run("sync")
    assert "Quetzal" in read_remote(vault_repo, remote)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_teammate_who_joins_later_gets_only_the_joined_vault(project, vault_repo, remote, join_remote, is_legacy):
    client = project.machine.create_repo("client").run_setup()
    client.run("sync")
    if is_legacy:
        path = client.root / ".git/vaultline/connection.json"
        fields = json.loads(read_file(path))
        del fields["shared_destination"]
        write_file(path, json.dumps(fields))
    join_remote()
    client.write_note("a.md", "Quetzal.")
    client.run("sync", "--background", client.root, code=int(not is_legacy))
    assert ("Quetzal" in read_remote(vault_repo, remote)) == is_legacy
    if is_legacy:
        return
    for directory in (project.machine.state, project.machine.cache / "vaults"):
        shutil.rmtree(directory)
    assert "vaultline sync --allow-shared" in client.run("sync", code=1).out
    assert "--allow-shared" in client.run_doctor()["sharing"]["fix"]
    project.write_note("b.md", "Ibis.")
    project.run("sync")
    assert "Ibis" in read_remote(vault_repo, remote)
    assert "Quetzal" not in read_remote(vault_repo, remote)
    assert "--allow-shared" in get_banner(client)
    client.run("sync", "--allow-shared")
    assert "Quetzal" in read_remote(vault_repo, remote)


def test_commits_made_before_the_fetch_are_not_pushed(project, vault_repo, remote, join_remote):
    client = project.machine.create_repo("client").run_setup()
    join_remote()
    offline_remote = remote.rename(remote.with_name("offline"))
    note = client.write_note("a.md", "Quetzal.")
    client.run("sync", code=3)
    note.write_text("Heron.", encoding="utf-8")
    write_file(project.vault / "60-history/2027-01-01/a.md", "Egret.")
    vault_repo.commit(
        {"README.md": "Ibis.", "client/30-memory/a.md": "Heron.", "shop/60-history/2027-01-01/a.md": "Egret."}
    )
    offline_remote.rename(remote)
    assert project.run_json("sync")["held_history"] == 1
    content = read_remote(vault_repo, remote)
    assert [word for word in ("Ibis", "Quetzal", "Heron", "Egret", "client") if word in content] == ["Ibis"]
    assert read_file(note) == "Heron."
    assert vault_repo.git("diff", "--cached", "--name-only") == ""
    assert project.run_doctor()["sync"]["status"] == "ok"


def test_conflict_copy_in_an_unpushed_merge_is_not_pushed(project, vault_repo, remote, join_remote):
    client = project.machine.create_repo("client").run_setup()
    client.run("sync")
    teammate = join_remote()
    vault_repo.git("switch", "-qc", "side")
    vault_repo.commit({"README.md": "Ibis."})
    vault_repo.git("switch", "-q", "main")
    vault_repo.git("merge", "-q", "--no-ff", "--no-commit", "side")
    vault_repo.commit({"client/30-memory/a (1).md": "Quetzal."})
    project.run("sync")
    teammate.run("sync")
    assert read_file(teammate.vault.parent / "README.md") == "Ibis."
    assert "Quetzal" not in read_remote(vault_repo, remote)


def test_first_sync_to_a_remote_with_another_author_is_held(project, vault_repo, machine_factory):
    vault_repo.git("init", "-q")
    remote = vault_repo.add_remote()
    admin = machine_factory("admin").create_repo("memory")
    admin.git("push", "-q", remote, "HEAD:one", "HEAD:two")
    project.write_note("a.md", "Quetzal.")
    assert project.run_json("sync", code=1)["shared_with"] == ["admin"]
    assert "Quetzal" not in read_remote(vault_repo, remote)
    project.run("sync", "--allow-shared")
    assert "Quetzal" in read_remote(vault_repo, remote)

    other_remote = vault_repo.add_remote("other")
    admin.git("push", "-q", other_remote, "HEAD:main")
    vault_repo.git("remote", "set-url", "origin", other_remote)
    assert project.run_json("sync", code=1)["held_vaults"] == ["shop"]
    assert "Quetzal" not in read_remote(vault_repo, other_remote)


def test_personal_memory_needs_its_own_opt_in(project, vault_repo, remote, join_remote):
    project.run(*SETUP_PERSONAL, vault_repo.root)
    project.run("sync", "--personal")
    teammate = join_remote()
    teammate.run(*SETUP_PERSONAL, teammate.vault.parent)
    teammate.run("sync", "--personal")
    project.run("remember", "Quetzal sings.", "--scope", "personal")
    assert "sync --personal --allow-shared" in project.run("sync", "--allow-shared", code=1).out
    assert "Quetzal" not in read_remote(vault_repo, remote)
    project.run("sync", "--personal", "--allow-shared")
    assert "Quetzal" in read_remote(vault_repo, remote)


def test_sync_refuses_to_replace_held_vault_with_same_name(project, vault_repo, remote, join_remote):
    project.run(*SETUP_PERSONAL, vault_repo.root)
    expected = read_tree(vault_repo.root / "_personal")
    teammate = join_remote()
    teammate.run(*SETUP_PERSONAL, teammate.vault.parent)
    teammate.run("sync", "--personal")
    assert "another vault named _personal" in project.run("sync", "--personal", code=1).err
    assert read_tree(vault_repo.root / "_personal") == expected


@pytest.mark.parametrize("git_identity", [{"name": "laptop"}, {"email": "laptop@example.com"}])
def test_audience_excludes_users_second_machine(project, vault_repo, remote, join_remote, git_identity):
    join_remote("desktop", **git_identity)
    project.run("capture", "on")
    project.run("sync")
    capture_turn(project, "Quetzal?")
    assert project.run_json("sync")["shared_with"] == []
    assert "Quetzal" in read_remote(vault_repo, remote)
    assert project.machine.create_repo("client").run_setup().vault.parent == vault_repo.root


def test_history_is_not_pushed_to_shared_remote_without_opt_in(project, vault_repo, remote, join_remote):
    project.run("capture", "on")
    capture_turn(project, "Ibis?")
    project.run("sync")
    join_remote()
    capture_turn(project, "Quetzal?")  # appended to the pushed file, since no fetch has revealed the teammate
    assert "capture on --shared" in project.run("sync").out
    capture_turn(project, "Heron?")
    assert project.run_json("sync")["held_history"] == 2
    words = ("Ibis", "Quetzal", "Heron")
    assert [word for word in words if word in read_remote(vault_repo, remote)] == ["Ibis"]
    assert all(project.recall_ids(word, "--history") for word in words)
    project.run("capture", "on", "--shared")
    assert project.run_json("sync")["held_history"] == 0
    assert all(word in read_remote(vault_repo, remote) for word in words)


def test_history_is_not_written_to_shared_directory_without_opt_in(project, machine_factory):
    join_directory(project, machine_factory, "desktop", email="laptop@example.com")
    assert project.run_json("capture", "on")["held_from"] == []
    capture_turn(project, "Ibis?")
    join_directory(project, machine_factory)
    capture_turn(project, "Quetzal?")
    shutil.rmtree(project.machine.state)
    assert "Ibis" in read_directory(project.vault)
    assert "Quetzal" not in read_directory(project.vault)
    assert project.recall_ids("quetzal", "--history")
    assert ["capture on --shared" in get_banner(project) for _ in range(2)] == [True, False]
    assert "capture on --shared" in project.run("capture", "on").out
    project.run("capture", "on", "--shared")
    assert "Quetzal" in read_directory(project.vault)
    project.run("capture", "on")
    capture_turn(project, "Heron?")
    assert "Heron" not in read_directory(project.vault)


@pytest.mark.parametrize("removal", ["forget", "expiry"])
def test_local_history_can_be_forgotten_and_expires(project, machine_factory, set_clock_days, removal):
    join_directory(project, machine_factory)
    project.run("capture", "on")
    capture_turn(project, "Quetzal?")
    (turn,) = project.run_json("recall", "quetzal", "--history")["notes"]
    if removal == "forget":
        project.run("forget", turn["path"], "--yes")
    else:
        set_clock_days(100)
        project.run("sweep", "--all")
    assert not any(b"Quetzal" in data for data in read_tree(project.machine.home).values())


def test_vault_exposed_by_a_sync_service_is_reported_until_accepted(project, machine_factory):
    client = project.machine.create_repo("client").run_setup()
    assert "can read" not in get_banner(client)
    join_directory(project, machine_factory)
    assert "can read" in get_banner(client)
    assert "can read" not in get_banner(project)
    assert client.run_doctor()["sharing"]["status"] == "warn"
    client.run("sync", "--allow-shared")
    assert "can read" not in get_banner(client)


def test_audience_includes_device_with_unreadable_profile(project):
    write_file(project.vault / "50-devices/device-0123abcd/.DEVICE.md.icloud", "")
    assert project.run_json("capture", "on")["held_from"] == ["device-0123abcd"]
