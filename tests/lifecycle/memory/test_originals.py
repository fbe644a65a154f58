import os

import pytest

from tests.samples import SENTENCE, make_token
from tests.support import read_tree


def test_preserve_requires_digest_and_blocks_committing_copy(project):
    file = project.write("contract.pdf", data := os.urandom(5000))
    plan = project.run_json("preserve", file, "--reason", "Signed", code=1)
    assert plan["size"] == 5000
    assert plan["destination"] == "40-documents/contract.pdf"
    assert plan["findings"] == []
    project.run("preserve", file, "--digest", "0" * 64, code=1)
    assert read_tree(project.vault / "40-documents") == {}
    project.run("preserve", file, "--digest", plan["digest"], "--to", "legal/")
    assert read_tree(project.vault / "40-documents") == {"legal/contract.pdf": data}
    project.stage_files({"renamed.bin": data})
    assert project.list_findings("--staged") == [("vault-text", "renamed.bin")]


def test_inspect_lists_findings_and_preserve_rejects_secret_or_oversize(project):
    project.write_note("deal.md", SENTENCE)
    assert project.run_json("inspect", project.write("a.txt", SENTENCE))["findings"][0]["rule"] == "vault-text"
    for content, expected_error in ((make_token(), "secrets never"), (bytes(11 << 20), "over the limit")):
        file = project.write("b.bin", content)
        assert (
            expected_error
            in project.run("preserve", file, "--digest", project.run_json("inspect", file)["digest"], code=1).err
        )


@pytest.mark.parametrize("to", ["../00-system/SOUL.md", "/tmp/a", "a/../../b", "C:\\a"])
def test_preserve_rejects_path_traversal(project, to):
    digest, before = project.run_json("inspect", "README.md")["digest"], read_tree(project.vault)
    project.run("preserve", "README.md", "--digest", digest, "--to", to, code=2)
    assert read_tree(project.vault) == before
