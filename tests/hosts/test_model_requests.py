"""The requests that the real hosts send to their model."""

import re

import pytest

from tests.hosts.drivers import make_shell_step, make_tool_step, run_claude, run_codex
from tests.samples import PROJECT, SENTENCE, SOUL, make_prose
from tests.support import ROOT, read_tree

pytestmark = pytest.mark.hosts
for_each_host = pytest.mark.parametrize("host", [run_codex, run_claude])
SOUL_LINE = "Soul line: 간결하게."


@for_each_host
def test_session_in_subdirectory_gets_one_brief_and_writes_nothing(project, host):
    project.commit({"src/a.txt": ""})
    original_vault = read_tree(project.vault)
    (request,) = host(project.enter_directory("src"))
    assert request.count(SOUL_LINE) == 1
    assert "If this chat has no brief" in request
    assert project.git("status", "--porcelain") == ""
    assert read_tree(project.vault) == original_vault


@for_each_host
def test_global_and_project_integrations_send_one_brief(project, host):
    project.run("setup", "--global", "--yes", "--host", host.__name__.removeprefix("run_"))
    assert host(project)[0].count(SOUL_LINE) == 1


def test_brief_near_size_limit_is_untruncated_in_codex(project):
    project.append_line(PROJECT, words := make_prose(1550))
    assert words in run_codex(project)[0]


@pytest.mark.parametrize(
    ("host", "resume_arguments"), [(run_codex, ("resume", "--last")), (run_claude, ("--continue",))]
)
def test_resumed_session_gets_no_duplicate_brief(project, host, resume_arguments):
    host(project, "First answer.")
    (request,) = host(project, arguments=resume_arguments)
    assert "First answer." in request
    assert request.count(SOUL_LINE) == 1


def test_brief_is_resent_after_compaction(project):
    config = "model_auto_compact_token_limit = 50000"
    last_request = run_codex(project, make_shell_step("echo before-it", tokens=90_000), "A summary.", config=config)[-1]
    assert "A summary." in last_request
    assert "before-it" not in last_request
    assert last_request.count(SOUL_LINE) == 1


def test_sandboxed_codex_uses_tools_but_cannot_approve(project):
    candidate = project.propose_note("Mine", "Approve me.")
    requests = run_codex(
        project,
        make_shell_step("vaultline recall supplier"),
        make_tool_step("recall", query="supplier"),
        make_tool_step("propose", title="Packages", body="Use pnpm."),
        make_tool_step("approve", id=candidate["id"], digest=candidate["digest"]),
        make_shell_step(f"vaultline approve {candidate['id']} --digest {candidate['digest']}"),
        make_shell_step(
            f"python3 -c 'import os; os.system(\"vaultline approve {candidate['id']} --digest {candidate['digest']}\")'"
        ),
        make_tool_step("handoff", title="Half done", next_actions="Finish the form"),
    )
    assert SENTENCE in requests[1]
    assert requests[2].count(SENTENCE) == 1
    assert "sent_before" in requests[2]
    assert [item["title"] for item in project.run_json("review")["items"] if item["kind"] == "candidate"] == [
        "Mine",
        "Packages",
    ]
    assert "Finish the form" in run_codex(project)[0]


def test_claude_cannot_approve_without_user(project):
    candidate = project.propose_note("Mine", "Approve me.")
    line = f"vaultline approve {candidate['id']} --digest {candidate['digest']}"
    assert (
        len(
            run_claude(
                project,
                make_tool_step("approve", id=candidate["id"], digest=candidate["digest"]),
                make_shell_step(line),
            )
        )
        == 3
    )
    assert project.run_json("show", candidate["id"])["status"] == "candidate"


def test_handoff_round_trips_between_codex_and_claude(project):
    run_codex(project, make_tool_step("handoff", title="Begun in one"))
    claude_request = run_claude(project, make_tool_step("handoff", title="Continued in the other"))[0]
    assert "Begun in one" in claude_request
    assert "host codex, model gpt-5.5" in claude_request
    codex_request = run_codex(project)[0]
    assert "Continued in the other" in codex_request
    assert re.search("host claude, model claude-", codex_request)


@pytest.mark.parametrize("inherits", [False, True])
def test_codex_subagent_gets_subagent_brief_unless_inherited(project, inherits):
    arguments = {"message": "A task for the child", "fork_context": inherits}
    spawn_step = {"name": "spawn_agent", "namespace": "multi_agent_v1", "arguments": arguments}
    requests = run_codex(project, spawn_step, make_shell_step("sleep 2"), make_shell_step("sleep 2"))
    subagent_request = next(request for request in requests if '"text": "A task for the child"' in request)
    assert subagent_request.count("Project line.") == 1
    assert (SOUL_LINE in subagent_request) == inherits


def test_claude_subagent_gets_subagent_brief(project):
    arguments = {"description": "Help", "prompt": "A task for the child", "subagent_type": "general-purpose"}
    requests = run_claude(project, {"name": "Agent", "arguments": arguments}, prompt="The parent's prompt")
    subagent_request = next(request for request in requests if "The parent's prompt" not in request)
    assert subagent_request.count("Project line.") == 1
    assert SOUL_LINE not in subagent_request


def test_unattended_run_in_new_worktree_gets_brief_and_delivers(project, set_clock_days):
    worktree = project.add_worktree("nightly")
    requests = run_codex(worktree, make_shell_step("vaultline deliver --slug report README.md"))
    (delivered_path,) = worktree.root.glob("vaultline-output/*/README.md")
    assert SOUL_LINE in requests[0]
    assert str(delivered_path) in requests[1]
    assert "expires_at" in requests[1]
    set_clock_days(8)
    assert str(delivered_path) in project.run_json("sweep", "--all")["deleted"]


@for_each_host
def test_denial_reasons_are_sent_to_model(project, host):
    project.add_remote()  # without one, the agent may write private text into files
    edit = {"patch": f"*** Begin Patch\n*** Add File: leak.md\n+{SENTENCE}\n*** End Patch\n"}
    if host is run_claude:
        edit = {"name": "Write", "arguments": {"file_path": str(project.root / "leak.md"), "content": SENTENCE}}
    lines = [f"echo x >> {project.vault / SOUL}", f"gh pr create --body '{SENTENCE}'", "git commit --no-verify"]
    project.machine.mock_executable("gh", "exit 1")
    requests = host(project, *map(make_shell_step, lines), edit)
    assert [request.count("Vaultline denied this") > 0 for request in requests] == [False] + [True] * 4
    reasons = ("not written directly", "the text given to gh", "skips the git hooks", "leak.md repeats")
    assert all(reason in requests[-1] for reason in reasons)
    assert not (project.root / "leak.md").exists()


@for_each_host
def test_commands_and_tools_share_one_quota(project, host):
    for number in range(5):
        project.write_note(f"{number}.md", make_prose(400, number))
    steps = [make_shell_step(f"vaultline show 30-memory/{number}.md") for number in range(3)]
    last_request = host(
        project, *steps, make_tool_step("read", id="30-memory/3.md"), make_tool_step("read", id="30-memory/4.md")
    )[-1]
    assert [make_prose(9, number) in last_request for number in range(5)] == [True] * 4 + [False]
    assert "vaultline lift" in last_request


@for_each_host
def test_delivery_capture_and_import_work_with_real_host(project, host):
    (request,) = host(project, "An imported answer.", prompt="What licence fee did the supplier agree to?")
    assert "30-memory/deal.md" in request
    assert SENTENCE in request
    assert project.run_json("import", f"{host.__name__.removeprefix('run_')}-sessions")["added"] == 1
    project.run("capture", "on")
    host(project, "A scripted answer.")
    project.run("capture", "on", "--scripted")
    host(project, make_shell_step("echo tool-output"), "A captured answer.")
    history = b"".join(read_tree(project.vault / "60-history").values()).decode()
    assert re.findall(r"Agent: (.*)", history).count("A captured answer.") == 1
    assert "An imported answer." in history
    assert not any(words in history for words in ("scripted answer", "tool-output", "Soul line", "deal.md"))


def test_doctor_reports_codex_hook_trust_state(project):
    assert SOUL_LINE not in run_codex(project, trust_hooks=False)[0]
    assert "untrusted" in project.run_doctor()["codex trust"]["detail"]
    run_codex(project)
    checks = project.run_doctor()
    assert checks["codex trust"]["status"] == checks["codex last run"]["status"] == "ok"


@pytest.mark.parametrize("file", ["shop/.env", "home/.claude/.credentials.json"])
def test_permission_profile_blocks_credential_reads(project, file):
    path = project.run_setup("--permission-profile").write(project.machine.directory / file, "the-content\n")
    last_request = run_codex(project, make_shell_step(f"cat {path}; echo ran-$((1+1))"))[-1]
    assert "ran-2" in last_request
    assert "the-content" not in last_request


def test_permission_profile_allows_tracked_env_example(project):
    project.run_setup("--permission-profile").commit({".env.example": "A=\n"})
    project.write(".env.example", "A=\nNEW_NAME=\n")
    project.write(".env.stage", "the-content\n")
    last_request = run_codex(project, make_shell_step("git diff; cat .env.stage"))[-1]
    assert "+NEW_NAME=" in last_request
    assert "the-content" not in last_request


@for_each_host
def test_forge_mcp_tool_is_guarded(project, host):
    call = {"name": "recall", "namespace": "mcp__github", "arguments": {"query": SENTENCE}}
    if host is run_codex:  # Vaultline's server is the mock for GitHub's
        config = 'mcp_servers.github = {command = "vaultline", args = ["mcp"], required = true}'
        last_request = run_codex(project, call, config=config)[-1]
    else:
        project.write(".mcp.json", '{"mcpServers": {"github": {"command": "vaultline", "args": ["mcp"]}}}')
        last_request = run_claude(project, call | {"name": "mcp__github__recall"})[-1]
    assert "the text given to the tool" in last_request


def test_claude_handoff_records_branch_of_entered_worktree(project):
    run_claude(
        project, {"name": "EnterWorktree", "arguments": {"name": "side"}}, make_tool_step("handoff", title="Half done")
    )
    (handoff,) = read_tree(project.vault / "20-state/handoffs").values()
    assert re.search(rb"branch: \S*side", handoff)


@pytest.mark.parametrize(("host", "verb", "prompt"), [(run_codex, "add", "$"), (run_claude, "install", "/")])
def test_plugin_provides_setup_skill_before_setup(project, host, verb, prompt):
    new_repo = project.machine.create_repo("fresh")
    new_repo.run_process(host.__name__.removeprefix("run_"), "plugin", "marketplace", "add", ROOT)
    new_repo.run_process(host.__name__.removeprefix("run_"), "plugin", verb, "vaultline@vaultline")
    config = {"config": read_tree(project.machine.home)[".codex/config.toml"].decode()} if host is run_codex else {}
    assert "Inspect first" in host(new_repo, prompt=f"{prompt}vaultline:codex-agent-init", **config)[0]
