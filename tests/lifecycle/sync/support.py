from tests.support import Project


def get_vault_repo(project):
    return Project(project.machine, project.vault.parent)


def read_remote_file(project, remote, path):
    return project.git("--git-dir", remote, "show", f"main:{project.vault.name}/{path}", code=None)
