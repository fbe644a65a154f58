"""A project's rules still apply on a branch without a policy, and alongside a local overlay."""

import tomllib

import pytest

from tests.samples import make_token
from tests.support import PROGRAM, needs_sh, read_file

RULES = """
[[tokens]]
id = "shop"
name = "a shop key"
prefix = "shopkey_"
body = "[a-z0-9]{12}"

[[protected]]
name = "exports"
patterns = ["exports/*.csv"]
"""
KEY = "shopkey_" + "q1w2e3r4t5y6"
LEAKS = {"app.js": KEY, "exports/c.csv": "a,b"}
EXPECTED_FINDINGS = [("protected-path", "exports/c.csv"), ("secret", "app.js")]
LOCAL_POLICY_PATH = ".git/vaultline/policy.toml"


def add_rules(project, rules=RULES):
    project.commit({".vaultline.toml": read_file(project.root / ".vaultline.toml") + rules})


def switch_to_orphan_branch(project):
    project.git("switch", "-q", "--orphan", "gh-pages")
    project.commit({"index.html": "Hello"})
    return project


def test_orphan_branch_inherits_rules_in_every_check(project):
    add_rules(project)
    switch_to_orphan_branch(project)
    assert project.list_findings() == []
    project.stage_files(LEAKS)
    assert project.list_findings("--staged") == project.list_findings() == EXPECTED_FINDINGS
    assert project.list_findings("--text", "app.js") == [("secret", "app.js")]
    project.commit(LEAKS)
    assert (
        project.list_findings("--range", "HEAD~1..HEAD")
        == project.list_findings(command="prepublish")
        == EXPECTED_FINDINGS
    )
    assert project.run_json("policy", "show")["tokens"][-1]["id"] == "shop"
    assert project.get_denial("Bash", command=f"gh issue create --title Key --body {KEY}")


@pytest.mark.parametrize("default_branch", ["main", "develop"])
def test_fresh_clone_loads_policy_from_another_branch(project, machine_factory, default_branch):
    add_rules(project)
    project.git("branch", "-M", default_branch)
    switch_to_orphan_branch(project).commit(LEAKS)
    clone = machine_factory("ci").clone_repo(project.root)
    assert clone.list_findings(command="prepublish") == EXPECTED_FINDINGS
    clone.git("switch", "-q", "--detach")
    assert clone.list_findings("--range", "HEAD~1..HEAD") == EXPECTED_FINDINGS


def test_partial_clone_without_policy_reports_fetch_command(project, machine_factory):
    add_rules(project)
    switch_to_orphan_branch(project).commit(LEAKS)
    project.git("config", "uploadpack.allowFilter", "true")
    clone = machine_factory("ci").clone_repo(project.root.as_uri(), "shop", "--filter=blob:none")
    assert "git show refs/remotes/origin/main:.vaultline.toml" in clone.run("check", code=3).err
    clone.git("show", "refs/remotes/origin/main:.vaultline.toml")
    assert clone.list_findings() == EXPECTED_FINDINGS


@needs_sh
def test_subtree_push_applies_project_rules(project):
    add_rules(project)
    project.add_remote()
    project.commit({"site/app.js": KEY})
    subtree_commit = project.git("commit-tree", "-m", "Site", "HEAD:site")
    assert "app.js:1  secret" in project.git("push", "origin", f"{subtree_commit}:refs/heads/gh-pages", code=1)


def test_new_rule_on_main_applies_in_another_worktree(project):
    site = switch_to_orphan_branch(project.add_worktree("site"))
    site.stage_files(LEAKS)
    assert site.list_findings("--staged") == []
    add_rules(project)
    assert site.list_findings("--staged") == EXPECTED_FINDINGS


def test_side_branch_provides_rules_but_not_waivers(project):
    project.git("switch", "-qc", "side")
    add_rules(project)
    project.stage_files({"a.txt": make_token()})
    project.run("allow", "--existing", "--reason", "A fixture")
    project.commit()
    assert project.list_findings("--staged") == []
    switch_to_orphan_branch(project).git("branch", "-D", "side")
    project.stage_files({**LEAKS, "a.txt": make_token()})
    assert project.list_findings("--staged") == sorted([*EXPECTED_FINDINGS, ("secret", "a.txt")])


def test_invalid_side_branch_policy_warns_without_blocking(repo):
    repo.git("switch", "-qc", "side")
    repo.commit({".vaultline.toml": "[files"})
    repo.git("switch", "-q", "main")
    assert "is invalid" in repo.run("check").text


def test_first_waiver_on_orphan_branch_keeps_rules(project):
    add_rules(project, RULES + "[files]\nmax_bytes = 5000\n")
    switch_to_orphan_branch(project).stage_files({"a.txt": make_token()})
    project.run("allow", "--existing", "--reason", "A fixture")
    project.git("add", ".vaultline.toml")
    project.stage_files({**LEAKS, "big.txt": "a" * 5001})
    assert project.list_findings("--staged") == [("byte-budget", "big.txt"), *EXPECTED_FINDINGS]


def test_local_policy_protects_outbox_without_outbox_key(repo):
    repo.run_setup("--local").write(LOCAL_POLICY_PATH, RULES)
    outbox = repo.run_json("policy", "show")["outbox"]
    repo.stage_files({**LEAKS, f"{outbox}/a.txt": "a"})
    assert repo.list_findings("--staged") == sorted([*EXPECTED_FINDINGS, ("protected-path", f"{outbox}/a.txt")])


def test_last_overlay_applies_when_git_is_unavailable(project):
    add_rules(project)
    assert project.list_findings("--staged") == []
    switch_to_orphan_branch(project)
    assert project.run_json("policy", "show", env={"PATH": ""})["tokens"][-1]["id"] == "shop"
    project.run("check", env={"PATH": ""}, code=3)


def test_local_policy_merges_with_tracked_policy(project):
    project.write(LOCAL_POLICY_PATH, RULES + "[files]\nmax_bytes = 9000\nagents_chain_bytes = 9000\n")
    add_rules(project, "[files]\nmax_bytes = 8000\n")
    assert project.list_findings() == []  # the project's ignore rules need not cover the local overlay's paths
    assert project.run_json("policy", "show")["files"] == {"max_bytes": 8000, "agents_chain_bytes": 9000}
    project.stage_files(LEAKS)
    assert project.list_findings("--staged") == EXPECTED_FINDINGS


def test_concurrent_checks_and_waivers_lose_no_update(project):
    def run_concurrently(commands, code):
        processes = [project.start_process(PROGRAM, *command) for command in commands]
        for process in processes:
            output = process.communicate(timeout=120)
            assert process.returncode == code, output

    paths = [project.write(f"../{number}.txt", make_token(number)) for number in range(4)]
    fingerprints = [project.run_json("check", "--text", path, code=1)["findings"][0]["fingerprint"] for path in paths]
    next(project.machine.cache.glob("recent-findings-????????????????")).unlink()
    run_concurrently([("check", "--text", path) for path in paths], 1)
    run_concurrently([("allow", fingerprint, "--reason", "A fixture") for fingerprint in fingerprints], 0)
    waivers = tomllib.loads(read_file(project.root / ".vaultline.toml"))["waivers"]
    assert sorted(waiver["fingerprint"] for waiver in waivers) == sorted(fingerprints)


def test_setup_on_orphan_branch_keeps_project_rules(project):
    add_rules(project)
    project.git("switch", "-q", "--orphan", "pages")
    project.run_setup().commit()
    project.stage_files(LEAKS)
    assert project.list_findings("--staged") == EXPECTED_FINDINGS
