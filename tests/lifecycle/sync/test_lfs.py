"""Git sync of a vault root that stores files in Git LFS."""

import os
import shutil

import pytest

from tests.support import Project, read_tree


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_sync_uploads_lfs_objects(project):
    project.machine.env["PATH"] += os.pathsep + os.path.dirname(shutil.which("git-lfs"))
    vault_root = Project(project.machine, project.vault.parent)
    vault_root.git("init", "-q")
    vault_root.git("lfs", "install", "--skip-repo")
    vault_root.git("config", "lfs.storage", project.machine.directory / "lfs-storage")
    vault_root.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    remote = vault_root.add_remote()
    project.write_note("scan.bin", "large")
    project.run("sync")
    assert list(read_tree(remote / "lfs/objects").values()) == [b"large"]
    assert project.run_json("sync")["committed"] == 0
