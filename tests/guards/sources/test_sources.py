"""Scanning of the index, commit ranges, history, tags and pushes."""

import os
import sys

import pytest

from tests.samples import SENTENCE, TERMS, make_token
from tests.support import needs_sh

EXPECTED_FINDINGS = [("secret", "a.txt")]


def run_pre_push(repo, *refs, code=1):
    """Run the pre-push hook for `refs` as new refs, and return each finding's rule and path."""
    null_oid = "0" * len(repo.git("rev-parse", "HEAD"))
    lines = "".join(f"{ref} {repo.git('rev-parse', ref)} {ref} {null_oid}\n" for ref in refs)
    return sorted(
        (finding["rule"], finding["path"])
        for finding in repo.run_json("hook", "pre-push", "origin", "url", stdin=lines, code=code)["findings"]
    )


def test_check_scans_index_before_first_commit(machine):
    repo = machine.create_directory()
    repo.git("init", "-q")
    assert repo.list_findings(command="prepublish") == []
    repo.stage_files({"a.txt": make_token()})
    assert repo.list_findings("--staged") == repo.list_findings(command="prepublish") == EXPECTED_FINDINGS


def test_check_supports_sha256_repository(machine):
    repo = machine.create_repo("shop", "--object-format=sha256")
    repo.stage_files({"a.txt": make_token()})
    assert repo.list_findings("--staged") == EXPECTED_FINDINGS
    repo.commit()
    assert repo.list_findings("--history") == run_pre_push(repo, "refs/heads/main") == EXPECTED_FINDINGS


def test_removed_secret_is_reported_with_commit_and_fix(repo):
    leak_commit = repo.commit({"a.txt": f"one\n{make_token()}\n"})
    repo.commit({"a.txt": "gone"})
    assert repo.list_findings() == repo.list_findings("--range", "HEAD~1..HEAD") == []
    for arguments in (("check", "--history"), ("check", "--range", "HEAD~2..HEAD"), ("prepublish",)):
        (finding,) = repo.run_json(*arguments, code=1)["findings"]
        assert finding["commit"] == leak_commit
        assert finding["line"] == 2
        assert "rotate" in finding["fix"]
        assert "rewrite" in finding["fix"]


def test_token_added_in_merge_commit_is_reported(repo):
    repo.git("switch", "-qc", "side")
    repo.commit({"b.txt": "side"})
    repo.git("switch", "-q", "main")
    repo.commit({"c.txt": "main"})
    repo.git("merge", "-q", "--no-commit", "side")
    repo.stage_files({"a.txt": make_token()})
    assert repo.list_findings("--staged") == EXPECTED_FINDINGS
    repo.commit()
    repo.commit({"a.txt": "gone"})
    assert repo.list_findings("--history") == EXPECTED_FINDINGS


def test_messages_ref_names_and_tags_are_scanned(project):
    project.append_line(TERMS, "- Acme Corp")
    project.commit({"acme-corp.txt": "fine"}, message=f"Use {make_token(1)}")
    project.git("branch", "fix/ACME_corp")
    project.git("tag", "-a", "v1", "-m", f"Built with {make_token(2)}")
    findings = run_pre_push(project, "refs/heads/fix/ACME_corp", "refs/tags/v1")
    assert findings == [
        ("private-term", "[redacted]"),
        ("private-term", "refs/heads/fix/[redacted]"),
        ("secret", "(message)"),
        ("secret", "(message)"),
    ]
    assert project.list_findings("--history") == findings


def test_pre_push_scans_tagged_blob(repo):
    repo.git("tag", "key", repo.git("hash-object", "-w", "--stdin", stdin=make_token()))
    assert run_pre_push(repo, "refs/tags/key") == [("secret", "(tagged file)")]


def test_findings_are_independent_of_git_config(repo):
    for setting in ("color.ui=always", "core.quotePath=true", "diff.renames=copies", "diff.x.textconv=false"):
        repo.git("config", *setting.split("="))
    clean_commit = repo.commit({".gitattributes": "*.txt -diff diff=x export-ignore\n"})
    repo.stage_files({"한글 a.txt": make_token()})
    assert repo.list_findings("--staged") == [("secret", "한글 a.txt")]
    leak_commit = repo.commit()
    repo.commit({"한글 a.txt": "gone"})
    repo.git("replace", leak_commit, clean_commit)
    assert repo.list_findings("--history") == [("secret", "한글 a.txt")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows arbitrary bytes in a file name")
def test_check_supports_special_characters_in_file_names(repo):
    names = ["-n", ":(top)x", "line\nbreak", 'quo"te', "*"]
    names += [os.fsdecode(b"\xff.txt")] * (sys.platform == "linux")  # macOS requires UTF-8 names
    repo.stage_files(dict.fromkeys(names, make_token()))
    assert len(repo.list_findings("--staged")) == len(repo.list_findings()) == len(names)
    assert repo.run("check", code=1).out.count("  secret  ") == len(names)


def test_history_scan_fails_on_shallow_clone(repo):
    repo.commit({"a.txt": "two"})
    clone = repo.machine.clone_repo(repo.root, "shallow", "--no-local", "--depth=1")
    assert "git fetch --unshallow" in clone.run("check", "--history", code=3).out
    assert clone.list_findings() == []


def test_history_scan_fails_on_missing_object(repo):
    repo.commit({"a.txt": "content"})
    name = repo.git("rev-parse", "HEAD:a.txt")
    (path := repo.root / ".git/objects" / name[:2] / name[2:]).chmod(0o600)
    path.unlink()
    assert "git fsck" in repo.run("check", "--history", code=3).out


@pytest.mark.parametrize(("spec", "code"), [("nowhere..HEAD", 3), ("--output=x..HEAD", 3), ("HEAD", 2)])
def test_check_rejects_invalid_range(repo, spec, code):
    assert repo.run_json("check", f"--range={spec}", code=code)["error"]
    assert repo.git("status", "--porcelain") == ""


def test_staged_check_reports_only_introduced_hits(repo):
    repo.commit({"a.txt": f"{make_token(1)}\n"})
    repo.stage_files({"a.txt": f"a new line\n{make_token(1)}\n"})
    assert repo.list_findings("--staged") == []
    repo.git("mv", "a.txt", "b.txt")
    assert repo.list_findings("--staged") == []
    repo.stage_files({"b.txt": f"{make_token(1)}\n{make_token(2)}\n"})
    assert [finding["line"] for finding in repo.run_json("check", "--staged", code=1)["findings"]] == [2]


def test_policy_or_vault_change_invalidates_commit_cache(project):
    project.write_note("deal.md", "Nothing yet.")
    project.commit({"a.txt": "shopkey_q1w2e3r4t5y6 for Initech"})
    assert project.list_findings("--history") == []
    assert project.run_json("check", "--history")["scanned"] == 0
    project.append_line(TERMS, "- Initech")
    assert project.list_findings("--history") == [("private-term", "a.txt")]
    rule = '[[tokens]]\nid = "shop"\nname = "a shop key"\nprefix = "shopkey_"\nbody = "[a-z0-9]{12}"\n'
    project.commit({".vaultline.toml": (project.root / ".vaultline.toml").read_bytes() + rule.encode()})
    assert ("secret", "a.txt") in project.list_findings("--history")


@needs_sh
def test_git_commit_is_blocked_by_hooks(project):
    project.write_note("deal.md", SENTENCE)
    project.write("README.md", make_token())
    assert "README.md:1  secret" in project.git("commit", "-am", "All", code=1)
    assert "README.md:1  secret" in project.git("commit", "-m", "One path", "README.md", code=1)
    project.stage_files({"README.md": "fine"})
    project.write("README.md", make_token())
    assert "(message):1  vault-text" in project.git("commit", "-m", SENTENCE, code=1)
    project.git("commit", "-m", "Only the staged part")
    worktree = project.add_worktree("side")
    worktree.stage_files({"docs/a.txt": SENTENCE})
    assert "docs/a.txt:1  vault-text" in worktree.enter_directory("docs").git("commit", "-m", "Plan", code=1)


@needs_sh
def test_verbose_commit_message_is_scanned_without_diff(project):
    project.commit({"a.txt": make_token()})
    project.stage_files({"a.txt": "gone"})
    project.git("commit", "-v", "-e", "-m", "Remove the token", env={"GIT_EDITOR": "true"})
    assert project.git("log", "-1", "--format=%s") == "Remove the token"


@needs_sh
def test_git_push_scans_only_new_commits_of_every_ref(project):
    project.add_remote()
    project.commit({"old.txt": make_token(1)})
    project.git("push", "-q", "--no-verify", "origin", "main")
    project.commit({"b.txt": "fine"})
    project.git("switch", "-qc", "side")
    project.commit({"a.txt": make_token(2)})
    project.commit({"a.txt": "gone"})
    project.git("switch", "-q", "main")
    output = project.git("push", "origin", "main", "side", code=1)
    assert "a.txt:1  secret" in output
    assert "old.txt" not in output
    project.git("push", "-q", "origin", "main", "main:copy")
    project.git("push", "-q", "origin", ":copy")
    project.add_remote("public")
    assert "old.txt" in project.git("push", "public", "main", code=1)


def test_cached_history_scan_reads_less_with_same_findings(repo):
    repo.commit({"leak.txt": make_token(), f"{make_token(1)}.txt": "", **{f"{index}.txt": "" for index in range(9)}})
    repo.commit({"a.pdf": "%PDF-1.7"}, make_token(2))
    first, *repeats = (repo.run_json("check", "--history", code=1) for _ in range(3))
    assert len(first["findings"]) == 3
    assert len(first["unscanned"]) == 1
    assert repeats == [first | {"scanned": 2}] * 2
