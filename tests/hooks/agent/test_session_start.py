"""The session start hook."""

import json
import os
import shutil

import pytest

from tests.samples import KOREAN, PROJECT, SOUL
from tests.support import PROGRAM, posix_only, write_file


@pytest.fixture
def project(project):
    project.append_line(SOUL, KOREAN)
    project.append_line(PROJECT, "A shop.")
    return project


def test_brief_loads_in_subdirectory_and_worktree_under_cp1252(project):
    for checkout in (project.enter_directory(".codex"), project.add_worktree("other")):
        response = checkout.run_hook("SessionStart", env={"PYTHONIOENCODING": "cp1252", "LC_ALL": "C"})
        assert KOREAN in response["hookSpecificOutput"]["additionalContext"]
        assert response["systemMessage"].startswith("Vaultline loaded soul, project (")
        assert checkout.git("status", "--porcelain") == ""


def test_brief_is_resent_only_after_compaction_or_change(project):
    def start_session(source):
        return project.get_context(session_id="chat", source=source)

    assert KOREAN in start_session("startup")
    assert start_session("startup") == start_session("resume") == ""
    assert KOREAN in start_session("compact")
    project.append_line(SOUL, "A new rule.")
    assert "A new rule." in start_session("resume")


def test_subagent_brief_is_sent_unless_inherited(project, tmp_path):
    brief = project.get_context(session_id="chat")
    subagent_brief = project.get_context("SubagentStart", session_id="chat", agent_id="a")
    assert "A shop." in subagent_brief
    assert KOREAN not in subagent_brief
    transcript = write_file(tmp_path / "rollout-child.jsonl", json.dumps(brief))
    assert (
        project.get_context("SubagentStart", session_id="chat", agent_id="child", transcript_path=str(transcript)) == ""
    )


def test_brief_respects_claude_code_size_limit(project):
    project.append_line(PROJECT, "word " * 2050)
    assert len(project.get_context(host="claude")) < 10_000 < len(project.get_context())


def test_environment_variable_disables_memory_for_one_session(project):
    assert KOREAN not in (context := project.get_context(session_id="chat", env={"VAULTLINE": "off"}))
    assert "off" in context
    assert "switched off" in project.run("recall", "shop", env={"CODEX_THREAD_ID": "chat"}, code=1).err
    with project.open_mcp() as call:
        assert "switched off" in call("recall", {"threadId": "chat"}, query="shop")
    assert KOREAN in project.get_context()


def assert_no_memory_reported(project):
    response = project.run_hook("SessionStart")
    assert "no memory loaded" in response["systemMessage"]
    assert "no memory loaded" in response["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize("failure_mode", ["missing", "damaged", "policy"])
def test_broken_vault_is_reported_and_not_recreated(project, failure_mode):
    if failure_mode == "missing":
        shutil.rmtree(project.vault)
    else:
        write_file(
            project.vault / "00-system/MANIFEST.md" if failure_mode == "damaged" else project.root / ".vaultline.toml",
            "?",
        )
    assert_no_memory_reported(project)
    assert project.vault.exists() == (failure_mode != "missing")


@posix_only
def test_session_start_times_out_on_blocking_read(project):
    (manifest,) = project.machine.cache.glob("vaults/*/manifest")
    manifest.unlink()
    os.mkfifo(manifest)  # `open` blocks indefinitely, as on a stalled drive
    assert_no_memory_reported(project)


@pytest.mark.parametrize("payload", [b"", b"[1]", b"\xff{", b"[" * 100_000, b'{"hook_event_name": 3}'], ids=range(5))
def test_hook_exits_zero_on_malformed_payload(project, payload):
    assert "hookSpecificOutput" not in project.run_process(PROGRAM, "hook", "codex", stdin=payload).out


def test_clone_without_setup_reports_no_memory(project, machine_factory):
    assert_no_memory_reported(machine_factory("desktop").clone_repo(project.root))


def test_warm_start_imports_no_heavy_modules(project):
    project.get_context()
    payload = json.dumps({"hook_event_name": "SessionStart", "cwd": str(project.root)})
    import_log = project.run_process(PROGRAM, "hook", "codex", stdin=payload, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "vaultline.hooks.agent.session_start" in imported_modules
    assert not imported_modules & {"click", "pydantic", "rich", "platformdirs", "filelock", "subprocess", "sqlite3"}
