"""Install Vaultline as a wheel would, without the editable finder and its imports."""

import re
import shutil
import subprocess
import sysconfig
import venv

import pytest

from tests.support import GIT, ROOT, read_file, write_file

RELEASE_COMMITS = {"0.1.0": "900bd59", "0.2.0": "c544417"}
PACKAGE_DIRECTORIES = ("cli", "core", "guards", "hooks", "lifecycle", "policies", "templates")


class Installation:
    """A separate virtual environment that shares only the libraries of the current one."""

    def __init__(self, directory):
        venv.create(directory, symlinks=True)
        (site_packages,) = directory.glob("lib/python*/site-packages")
        write_file(site_packages / "libraries.pth", sysconfig.get_path("purelib"))
        self.package, self.program = site_packages / "vaultline", directory / "bin/vaultline"
        launcher = f"#!{directory}/bin/python\nfrom vaultline.cli.entry import main\nmain()\n"
        write_file(self.program, launcher).chmod(0o755)

    def install_release(self, version="0.1.0"):
        archive = subprocess.run(
            [GIT, "-C", ROOT, "archive", RELEASE_COMMITS[version], *PACKAGE_DIRECTORIES], capture_output=True
        )
        if archive.returncode:
            pytest.skip("needs this repository's history")
        self.package.mkdir()
        subprocess.run(["tar", "-x", "-C", self.package], input=archive.stdout, check=True)

    def install_current_version(self):
        shutil.rmtree(self.package, ignore_errors=True)
        for directory in PACKAGE_DIRECTORIES:
            shutil.copytree(ROOT / directory, self.package / directory)
        # The first hook compiles every module and fills every cache, which can exceed its timeout under load.
        limits_path = self.package / "policies/limits.toml"
        write_file(limits_path, re.sub(r"(?m)^hook_seconds = .*", "hook_seconds = 60", read_file(limits_path)))
