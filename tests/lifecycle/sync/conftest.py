import pytest

from tests.lifecycle.sync.support import get_vault_repo


@pytest.fixture
def remote(project):
    get_vault_repo(project).git("init", "-q")
    remote_path = get_vault_repo(project).add_remote()
    project.run("sync")
    return remote_path


@pytest.fixture
def join_remote(project, remote, machine_factory):
    def join_from_machine(name):
        machine = machine_factory(name)
        checkout = machine.clone_repo(project.root).run_setup("--vault-root", machine.clone_repo(remote, "memory").root)
        checkout.run("sync")
        return checkout

    return join_from_machine


@pytest.fixture
def peer(project, join_remote):
    """A checkout on a second machine that shares three notes with `project`."""
    for name in "abc":
        project.write_note(f"{name}.md", f"Note {name}.\n")
    project.run("sync")
    checkout = join_remote("desktop")
    project.run("sync")
    return checkout
