"""The documented procedure for adding a guard, applied to a copy of the package."""

import json
import random
import shutil
from pathlib import Path

import detect_secrets
import pytest

from tests.guards.token_samples import fill_template
from tests.support import PROGRAM, ROOT, read_file, write_file

PACKAGE_DIRECTORIES = ("cli", "core", "guards", "hooks", "lifecycle", "policies", "templates")
GUARD_SOURCE = '''"""A file names a host on the office network."""

import re

from vaultline.guards.findings import Hit

RULE = "office-host"
FIX = "use example.com"
TRIGGERS = (rb"\\.office\\.test",)


def in_text(text, context):
    for match in re.finditer(rb"[a-z]+\\.office\\.test", text.data):
        yield Hit(RULE, "names an office host", match.group(), line=text.line_at(match.start()))
'''


class PackageCopy:
    """An editable copy of the Vaultline package that runs in `project`."""

    def __init__(self, directory, project):
        self.directory = directory
        self.project = project
        for name in PACKAGE_DIRECTORIES:
            shutil.copytree(ROOT / name, directory / "vaultline" / name, ignore=shutil.ignore_patterns("__pycache__"))

    def replace_text(self, path, old, new):
        source = read_file(self.directory / path)
        assert source.count(old) == 1
        write_file(self.directory / path, source.replace(old, new))

    def add_guard(self):
        write_file(self.directory / "vaultline/guards/rules/office_host.py", GUARD_SOURCE)
        self.replace_text("vaultline/guards/registry.py", "rules import (", "rules import (office_host,")
        self.replace_text("vaultline/guards/registry.py", "list[TextGuard] = [", "list[TextGuard] = [office_host, ")

    def run_json(self, *arguments, code=0):
        result = self.project.run_process(
            PROGRAM, *arguments, "--json", code=code, env={"PYTHONPATH": str(self.directory)}
        )
        return json.loads(result.out)


@pytest.fixture
def package_copy(tmp_path, repo):
    return PackageCopy(tmp_path / "site", repo)


def test_new_guard_reports_staged_text_and_cached_history(package_copy, repo):
    commit = repo.commit({"printing.txt": "To print,\nask paper.office.test nicely.\n"})
    assert package_copy.run_json("check", "--history")["findings"] == []

    package_copy.add_guard()
    (history_finding,) = package_copy.run_json("check", "--history", code=1)["findings"]
    assert history_finding["rule"] == "office-host"
    assert history_finding["path"] == "printing.txt"
    assert history_finding["line"] == 2
    assert history_finding["commit"] == commit

    repo.stage_files({"lunch.txt": "The menu is at canteen.office.test today.\n"})
    (staged_finding,) = package_copy.run_json("check", "--staged", code=1)["findings"]
    assert staged_finding["rule"] == "office-host"
    assert staged_finding["path"] == "lunch.txt"
    assert staged_finding["fix"].startswith("use example.com")
    assert "office network" in json.dumps(package_copy.run_json("policy", "explain", "office-host"))

    package_copy.run_json("allow", staged_finding["fingerprint"], "--reason", "Everyone knows it")
    repo.git("add", ".vaultline.toml")
    assert package_copy.run_json("check", "--staged")["waived"] == 1


def test_guard_code_change_invalidates_commit_cache(package_copy, repo):
    repo.commit({"printing.txt": "Ask 42.office.test nicely.\n"})
    package_copy.add_guard()
    assert package_copy.run_json("check", "--history")["findings"] == []

    package_copy.replace_text("vaultline/guards/rules/office_host.py", "[a-z]+", "[a-z0-9]+")
    assert len(package_copy.run_json("check", "--history", code=1)["findings"]) == 1


def test_detect_secrets_change_invalidates_commit_cache(package_copy, repo):
    shutil.copytree(Path(detect_secrets.__file__).parent, package_copy.directory / "detect_secrets")
    plugin = "detect_secrets/plugins/azure_storage_key.py"
    repo.commit({"storage.txt": fill_template("AccountKey=<l12>", random.Random(1))})
    assert package_copy.run_json("check", "--history")["findings"] == []

    package_copy.replace_text(plugin, "{88}", "{12,88}")
    (finding,) = package_copy.run_json("check", "--history", code=1)["findings"]
    assert finding["message"] == "holds an Azure Storage key"
