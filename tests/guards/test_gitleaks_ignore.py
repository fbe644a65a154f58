import base64
import json
import random

from tests.guards.token_samples import SAMPLES, fill_template
from tests.samples import make_token

IGNORE_FILE = ".gitleaksignore"


def list_finding_lines(repo, *options):
    return [(finding["path"], finding["line"]) for finding in repo.run_json("check", *options, code=None)["findings"]]


def test_entry_waives_only_its_path_and_line(repo):
    entries = "# b.txt:github-pat:1\r\nnot an entry\r\n  keys\\a.txt:github-pat:2  \r\nHEAD:b.txt:github-pat:1\r\n"
    repo.stage_files(
        {"keys/a.txt": f"{make_token(1)}\n{make_token(2)}\n", "b.txt": make_token(2), IGNORE_FILE: entries}
    )
    assert sorted(list_finding_lines(repo, "--staged")) == [("b.txt", 1), ("keys/a.txt", 1)]


def test_entry_follows_its_value_and_not_its_line(repo):
    repo.commit({"a.txt": make_token(1), IGNORE_FILE: "a.txt:github-pat:1\n"})
    repo.commit({"a.txt": f"{make_token(2)}\n{make_token(1)}\n"})
    repo.commit({IGNORE_FILE: "a.txt:github-pat:1\nother.txt:github-pat:1\n"})
    assert list_finding_lines(repo) == [("a.txt", 1)]


def test_entry_does_not_waive_value_committed_after_it(repo):
    repo.commit({IGNORE_FILE: "a.txt:github-pat:1\n"})
    repo.stage_files({"a.txt": make_token()})
    assert list_finding_lines(repo, "--staged") == [("a.txt", 1)]


def test_commit_entry_waives_value_in_that_commit(repo):
    commit = repo.commit({"a.txt": make_token(1)})
    repo.commit({"a.txt": make_token(2)})
    repo.commit({IGNORE_FILE: f"{commit}:a.txt:github-pat:1\n{'0' * 40}:a.txt:github-pat:1\n"})
    findings = repo.run_json("check", "--history", code=1)["findings"]
    assert [finding["commit"] == commit for finding in findings] == [False]


def test_each_kind_of_secret_on_line_needs_entry(repo):
    line = f"{make_token()} {fill_template('AKIA<B16>', random.Random(1))}"
    entries = "a.txt:github-pat:1\nb.txt:github-pat:1\nb.txt:aws-access-token:1\n"
    repo.stage_files({"a.txt": line, "b.txt": line, IGNORE_FILE: entries})
    assert {path for path, _ in list_finding_lines(repo, "--staged")} == {"a.txt"}


def test_entry_waives_escaped_and_encoded_values(repo):
    files = {
        "a.json": json.dumps({"key": SAMPLES["pem-rsa"](random.Random(1))}),
        "b.txt": base64.b64encode(make_token().encode()),
    }
    repo.stage_files({**files, IGNORE_FILE: "a.json:private-key:1\nb.txt:github-pat:1\n"})
    report = repo.run_json("check", "--staged")
    assert report["waived"] == len(files)


def test_pull_request_report_lists_new_waivers(repo):
    repo.commit(
        {"a.txt": make_token(1), "b.txt": f"{make_token(2)} # trufflehog:ignore", IGNORE_FILE: "a.txt:github-pat:1"}
    )
    waivers = repo.run_json("check", "--range", "HEAD~1..HEAD")["new_waivers"]
    expected = [("a.txt", "listed in .gitleaksignore"), ("b.txt", "pragma")]
    assert [(waiver["path"], waiver["reason"]) for waiver in waivers] == expected
