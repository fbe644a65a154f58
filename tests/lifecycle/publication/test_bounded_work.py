"""A check times out on a stalled drive, and its work grows at most linearly with its input."""

import threading

import pytest

from tests.samples import SENTENCE, make_prose, make_token
from vaultline.core import drive_timeout
from vaultline.core.cache import Cache
from vaultline.guards.matching import tokenizer
from vaultline.guards.scanning.blobs import ObjectScanner
from vaultline.lifecycle.publication import extraction
from vaultline.lifecycle.store.vault import Vault
from vaultline.policies import loader

LOG_LINE = "WARNING request context teardown failed blueprint session cookie invalid signature\n"


@pytest.mark.parametrize(
    ("owner", "method", "expected_note"),
    [(Vault, "list_guarded_files", "last fingerprints"), (extraction.VaultFile, "__init__", "could not be read")],
    ids=["listing", "reading"],
)
def test_stalled_drive_uses_last_snapshot_after_one_timeout(project, monkeypatch, owner, method, expected_note):
    project.machine.create_repo("client").run_setup().run("index")
    project.write_note("deal.md", SENTENCE)
    project.run("index")
    for number in range(3):
        project.write_note(f"{number}.md", make_prose(10, number))
    project.stage_files({"plan.txt": f"So: {SENTENCE}"})
    release = threading.Event()
    blocked_threads = []

    def block_thread(*_):
        blocked_threads.append(threading.current_thread())
        release.wait()

    call = drive_timeout.call_with_timeout
    monkeypatch.setattr(drive_timeout, "call_with_timeout", lambda read, path, timeout: call(read, path, timeout / 4))
    monkeypatch.setattr(owner, method, block_thread)
    try:
        report = project.run_json("check", "--staged", code=1)
    finally:
        release.set()
        for thread in blocked_threads:
            thread.join()
    assert [finding["path"] for finding in report["findings"]] == ["plan.txt"]
    assert expected_note in " ".join(report["notes"])
    assert len(blocked_threads) == 1


def test_renamed_files_are_compared_with_removed_ones_once(repo, monkeypatch):
    file_count = 100
    repo.commit({f"old/{number}.txt": make_token(number) for number in range(file_count)})
    repo.git("mv", "old", "new")
    repo.stage_files({"new/extra.txt": make_token(file_count)})
    lookups = []
    original_method = ObjectScanner.get_object_hits
    monkeypatch.setattr(
        ObjectScanner, "get_object_hits", lambda self, oid: lookups.append(oid) or original_method(self, oid)
    )
    assert repo.list_findings("--staged") == [("secret", "new/extra.txt")]
    assert len(lookups) == file_count


def test_repetitive_log_is_split_into_few_short_passages(machine):
    passages = tokenizer.split_passages([LOG_LINE * 2000], False, "salt", loader.load_policy(Cache(str(machine.cache))))
    assert max(len(tokenizer.unpack_hashes(packed)) for _, packed, *_ in passages) <= 150
    assert len(passages) < 50


def test_vault_text_matches_copy_of_repetitive_log(project):
    project.write_note("log.md", f"# Log\n\n{LOG_LINE * 500}")
    project.stage_files({"server.log": LOG_LINE.replace("failed", "ok") * 500, "other.log": make_prose(500)})
    assert project.list_findings("--staged") == [("vault-text", "server.log")]
