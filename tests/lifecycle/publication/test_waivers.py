import hashlib
import json

from tests.samples import SENTENCE, TERMS, make_marker, make_prose, make_token
from tests.support import read_file, read_tree


def waive_all_findings(repo, *source_options):
    for finding in repo.run_json("check", *source_options, code=1)["findings"]:
        repo.run("allow", finding["fingerprint"][:8], "--reason", "A fixture")
    repo.git("add", "-A")


def test_waiver_is_bound_to_rule_path_and_value(repo):
    repo.stage_files({"a.txt": make_token(1)})
    waive_all_findings(repo)
    assert repo.list_findings() == []
    assert make_token(1) not in read_file(repo.root / ".vaultline.toml")
    repo.stage_files({"a.txt": f"{make_token(1)}\n{make_token(2)}", "b.txt": make_token(1)})
    assert repo.list_findings() == [("secret", "a.txt"), ("secret", "b.txt")]


def test_unstaged_waiver_is_ignored(repo):
    repo.stage_files({"a.txt": make_token()})
    repo.run("allow", "--existing", "--reason", "A fixture")
    assert repo.list_findings("--staged") == [("secret", "a.txt")]


def test_allow_existing_waives_tree_and_history_except_markers(repo):
    repo.commit({"old.txt": make_token(1)}, message=f"Use {make_token(3)}")
    repo.commit({"old.txt": "gone", "a.txt": make_token(2), "note.md": make_marker()})
    assert repo.run_json("allow", "--existing", "--reason", "Rotated", code=1)["not_waivable"] == ["note.md"]
    repo.commit()
    assert repo.list_findings(command="prepublish") == [("private-marker", "note.md")]


def test_marker_cannot_be_waived(repo):
    repo.stage_files({"a.md": make_marker() + " # pragma: allowlist secret"})
    (finding,) = repo.run_json("check", code=1)["findings"]
    assert "never" in repo.run("allow", finding["fingerprint"], "--reason", "Please", code=1).err
    forged_policy = (
        f'[[waivers]]\nrule = "secret"\npath = "a.md"\nfingerprint = "{finding["fingerprint"]}"\nreason = "x"\n'
    )
    repo.stage_files({".vaultline.toml": forged_policy})
    assert repo.list_findings() == [("private-marker", "a.md")]


def test_private_text_waivers_are_stored_in_vault(project):
    project.write_note("deal.md", SENTENCE)
    project.append_line(TERMS, "- Initech")
    project.stage_files({"a.md": SENTENCE, "b.md": "Initech"})
    before = read_tree(project.root)
    waive_all_findings(project, "--staged")
    assert project.list_findings("--staged") == []
    assert read_tree(project.root) == before


def test_allow_rejects_empty_or_private_reason(repo):
    repo.stage_files({"a.txt": make_token()})
    repo.run("allow", "--existing", "--reason", " ", code=2)
    repo.run("allow", "--existing", "--reason", f"{make_token()} is old", code=1)
    assert not (repo.root / ".vaultline.toml").exists()


def test_pragma_suppresses_same_or_next_line(repo):
    next_line = f"# pragma: allowlist nextline secret\n{make_token(2)}\n{make_token(3)}"
    repo.stage_files({"a.py": f"KEY = '{make_token(1)}'  # pragma: allowlist secret\n{next_line}"})
    assert [finding["line"] for finding in repo.run_json("check", code=1)["findings"]] == [4]


def test_secrets_baseline_does_not_cover_replaced_token(repo):
    entry = {"type": "GitHub Token", "hashed_secret": hashlib.sha1(b"ghp").hexdigest(), "line_number": 1}
    baseline = {"filters_used": [{"path": "file://evil.py::run"}], "results": {"a.txt": [entry]}}
    repo.commit({"a.txt": make_token(1), ".secrets.baseline": json.dumps(baseline, indent=1)})
    assert repo.list_findings(command="prepublish") == []
    repo.stage_files({"a.txt": make_token(2)})
    assert repo.list_findings("--staged") == [("secret", "a.txt")]


def test_check_range_reports_new_waivers(repo):
    repo.stage_files({"a.txt": make_token(1), "b.txt": f"{make_token(2)} # pragma: allowlist secret"})
    waive_all_findings(repo)
    repo.commit()
    report = repo.run_json("check", "--range", "HEAD~1..HEAD")
    assert [(waiver["path"], waiver["reason"]) for waiver in report["new_waivers"]] == [
        ("a.txt", "A fixture"),
        ("b.txt", "pragma"),
    ]
    assert repo.run("check", "--range", "HEAD~1..HEAD", "--format", "github").out.count("::warning") == 2


def test_check_range_reports_weakened_policy(repo):
    repo.commit({".vaultline.toml": '[[protected]]\nname = "exports"\npatterns = ["*.csv"]'})
    repo.commit({".vaultline.toml": "files.max_bytes = 99_000_000", "a.csv": ""})
    reasons = [waiver["reason"] for waiver in repo.run_json("check", "--range", "HEAD~1..HEAD")["new_waivers"]]
    assert reasons == ["drops or changes the rule for exports", "raises files.max_bytes"]


def test_new_secrets_baseline_covers_file_in_same_commit(repo):
    baseline = {"results": {"a.txt": [{"hashed_secret": hashlib.sha1(b"ghp").hexdigest()}]}}
    repo.stage_files({"a.txt": make_token(), ".secrets.baseline": json.dumps(baseline)})
    assert repo.list_findings("--staged") == []


def test_passage_waiver_covers_every_path_but_no_other_passage(project):
    project.write_note("deal.md", f"{SENTENCE}\n\n{make_prose(20)}.")
    project.stage_files({"changeset.md": SENTENCE})
    waive_all_findings(project, "--staged")
    part = " ".join(SENTENCE.split()[2:])
    project.stage_files(
        {"CHANGELOG.md": f"- Thanks! {SENTENCE}", "part.md": part, "longer.md": f"{SENTENCE} {make_prose(20)}"}
    )
    assert project.list_findings("--staged") == [("vault-text", "longer.md")]


def test_term_waiver_covers_every_path_but_no_other_term(project):
    project.append_line(TERMS, "- Initech\n- Globex")
    project.stage_files({"a.md": "Initech"})
    waive_all_findings(project, "--staged")
    project.stage_files({"b.md": "INITECH_URL", "c.md": "Globex"})
    assert project.list_findings("--staged") == [("private-term", "c.md")]


def test_allow_existing_keeps_term_private_in_new_files(project):
    project.append_line(TERMS, "- Initech")
    project.stage_files({"a.md": "Initech"})
    project.run("allow", "--existing", "--reason", "Published long ago")
    project.stage_files({"b.md": "Initech"})
    assert project.list_findings("--staged") == [("private-term", "b.md")]


def test_author_waiver_keeps_term_private_in_files(project):
    project.append_line(TERMS, "- Initech")
    project.git("config", "user.email", "me@initech.example")
    project.commit()
    waive_all_findings(project, "--history")
    project.stage_files({"a.md": "Initech"})
    assert project.list_findings(command="prepublish") == [("private-term", "a.md")]


def test_waiver_in_personal_vault_covers_only_its_repository(machine):
    first, second = machine.create_repo("first"), machine.create_repo("second")
    first.run_setup("--global").append_line(TERMS, "- Initech")
    for repo in (first, second):
        repo.stage_files({"a.md": "Initech"})
    waive_all_findings(first, "--staged")
    for repo in (first, second):
        repo.stage_files({"b.md": "Initech"})
    assert first.list_findings("--staged") == []
    assert ("private-term", "b.md") in second.list_findings("--staged")
