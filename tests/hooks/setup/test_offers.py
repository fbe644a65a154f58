"""What `setup` offers: decision records, other tools' rules, past chats and history."""

import json
import re
import shlex
from types import SimpleNamespace

import pytest

from tests.cli.test_terminal import run_in_pty
from tests.lifecycle.importers.test_import import build_transcript_rows
from tests.support import posix_only, read_file, write_file
from vaultline.cli import decorators
from vaultline.cli.commands import setup
from vaultline.core import clock
from vaultline.hooks.setup import offers
from vaultline.lifecycle.embeddings import download
from vaultline.lifecycle.importers import transcripts
from vaultline.policies import read_data_file

SETUP_COMMAND = ("setup", "--no-sweeper", "--host", "codex")
RECORD_PATH = "docs/adr/0001-queue.md"
RECORD_TEXT = "Orders travel through a durable queue because the warehouse gateway drops connections every night."
RULE_TEXT = "Every migration needs a reversible downgrade step that was rehearsed against a copy of staging."
FILE_RULE_TEXT = "Prefer small composable functions over inheritance, and keep database access inside repositories."
SOURCE_FILES = {
    RECORD_PATH: f"# Use a queue\n\n{RECORD_TEXT}\n",
    "docs/adr/README.md": "# Decisions\n",
    ".cursor/rules/migrations.mdc": f"---\nglobs: db/*.sql\n---\n# Migrations\n{RULE_TEXT}\n",
    ".cursorrules": f"{FILE_RULE_TEXT}\n",
}
ALL_SOURCES = ["docs/adr", ".cursor/rules", ".cursorrules", "codex-sessions", "claude-sessions", "capture"]


def write_transcript(project, path, prompt="How hot is the kiln?", directory=None):
    log_format = "claude" if path.startswith(".claude") else "newer"
    rows = build_transcript_rows(log_format, str(directory or project.root), clock.now(), prompt)
    return write_file(project.machine.home / path, "".join(json.dumps(row) + "\n" for row in rows))


def list_offers(project, *options):
    return project.run_json("setup", "--dry-run", *(options or ("--host", "codex")))["offers"]


def get_counts(project, *options):
    return {offer["source"]: offer["count"] for offer in list_offers(project, *options) if offer["count"]}


@pytest.fixture
def source_repo(repo):
    """A repository with one source of each kind."""
    repo.commit(SOURCE_FILES)
    write_transcript(repo, ".codex/sessions/a.jsonl")
    write_transcript(repo, ".claude/projects/shop/a.jsonl", "Which glaze cracked?")
    return repo


@pytest.fixture
def run_interactive_setup(monkeypatch):
    """A function that confirms the plan, and then gives `answers` to the offers."""
    monkeypatch.setattr(download, "list_missing_libraries", lambda: ["onnxruntime"])

    def run_setup(project, answers, **options):
        project.run_setup()
        with monkeypatch.context() as patch:
            for module in (decorators, setup):
                patch.setattr(module, "can_prompt", lambda: True)
            return project.run(*SETUP_COMMAND, stdin="".join(f"{answer}\n" for answer in f"y{answers}"), **options)

    return run_setup


def test_yes_lists_offers_and_accepts_none(source_repo):
    output = source_repo.run(*SETUP_COMMAND, "--yes").out
    assert "1 decision record in docs/adr" in output
    assert "vaultline import markdown .cursorrules --yes" in output
    assert [offer["source"] for offer in source_repo.run_setup().setup_result["offers"]] == ALL_SOURCES
    assert source_repo.run_json("list")["notes"] == []
    assert list(source_repo.vault.glob("60-history/*/*")) == []


def test_commands_from_subdirectory_accept_each_offer(source_repo):
    directory = source_repo.run_setup().enter_directory("docs")
    for offer in list_offers(directory):
        directory.run(*shlex.split(offer["command"])[1:])
    assert list_offers(source_repo) == []
    assert len(source_repo.recall_ids("composable functions")) == 1


def test_accepted_sources_are_served_with_their_globs(source_repo, run_interactive_setup):
    run_interactive_setup(source_repo, "yyyy")
    assert source_repo.recall_ids("durable queue") == ["folder:adr/0001-queue.md"]
    assert [note["title"] for note in source_repo.run_json("match", "--path", "db/1.sql")["notes"]] == ["Migrations"]
    assert len(source_repo.recall_ids("composable functions")) == 1
    assert source_repo.recall_ids("glaze", "--history")
    assert json.loads(read_file(source_repo.root / ".git/vaultline/connection.json"))["capture"] == "on"


def test_guard_allows_edits_and_copies_of_accepted_sources(source_repo, run_interactive_setup):
    run_interactive_setup(source_repo, "yynn")
    source_repo.commit()
    edits = {path: content.replace(".\n", ", as agreed.\nAnother line.\n") for path, content in SOURCE_FILES.items()}
    source_repo.stage_files(edits | {"GUIDE.md": f"{RECORD_TEXT}\n\n{RULE_TEXT}\n\n{FILE_RULE_TEXT}\n"})
    source_repo.git("commit", "-m", f"Reword the rules\n\n{FILE_RULE_TEXT}")
    private_text = "The landlord of the second warehouse agreed to waive eleven months of rent in confidence."
    source_repo.write_note("rent.md", private_text)
    source_repo.stage_files({RECORD_PATH: private_text})
    assert RECORD_PATH in source_repo.git("commit", "-m", "Control", code=1)


def test_declined_offer_is_not_repeated_but_new_source_is(source_repo, run_interactive_setup):
    assert "`vaultline folder add docs/adr`" in run_interactive_setup(source_repo, "nnnn").err
    assert source_repo.run_json("list")["notes"] == []
    source_repo.commit({".clinerules/style.md": "Use tabs.\n"})
    assert [offer["source"] for offer in list_offers(source_repo)] == [".clinerules"]


def test_agent_with_terminal_is_not_asked(source_repo, run_interactive_setup):
    result = run_interactive_setup(source_repo, "yyyy", env={"CODEX_THREAD_ID": "a-chat"})
    assert "vaultline capture on" in result.out
    assert [offer["source"] for offer in list_offers(source_repo)] == ALL_SOURCES


def test_failed_offer_stays_open(source_repo, run_interactive_setup, monkeypatch):
    def raise_error(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(offers.directory_registration, "add_directory", raise_error)
    assert "Permission denied" in run_interactive_setup(source_repo, "ynnn").err
    assert get_counts(source_repo) == {"docs/adr": 1}


@posix_only
def test_terminal_defaults_accept_only_repository_files(source_repo):
    model_exchanges = [] if download.list_missing_libraries() else [("(recommended)? [Y/n]", "n")]
    questions = ["memory? [Y/n]", "memory? [Y/n]", "redacted? [y/N]", "history? [y/N]"]
    exchanges = [*model_exchanges, ("Write these?", "y"), *((question, "") for question in questions)]
    assert run_in_pty(source_repo.run_setup(), SETUP_COMMAND, *exchanges)[0] == 0
    assert len(source_repo.run_json("folder", "list")["folders"]) == 2
    assert list(source_repo.vault.glob("60-history/*/*")) == []


def test_decision_directories_are_found_by_name_and_pointer(repo):
    paths = [
        "services/api/doc/Decisions/a.md",
        "services/api/doc/Decisions/old/b.md",
        "design/log/0001-a.md",
        "vendor/lib/docs/adr/a.md",
        "src/decisions/README.md",
        "docs/adrs/adr-template.md",
    ]
    repo.commit(dict.fromkeys(paths, "Text.\n") | {".adr-dir": "./design/log/\n", ".gitignore": "scratch/\n"})
    repo.write("scratch/adr/a.md", "Ignored.\n")
    repo.write("new adr/adr/a.md", "Not committed yet.\n")
    assert get_counts(repo) == {"services/api/doc/Decisions": 2, "design/log": 1, "new adr/adr": 1}


@pytest.mark.parametrize(("host", "expected"), [("codex", {".claude/rules": 1, "CLAUDE.md": 1}), ("claude", {})])
def test_rules_are_offered_only_if_a_host_lacks_them(repo, host, expected):
    repo.commit({".claude/rules/a.md": RULE_TEXT, "CLAUDE.md": FILE_RULE_TEXT, "AGENTS.md": RECORD_TEXT})
    assert get_counts(repo, "--host", host) == expected


def test_rule_file_is_not_offered_if_redundant_or_unstaged(repo):
    contents = {"AGENTS.md": RULE_TEXT, ".windsurfrules": RULE_TEXT, "GEMINI.md": "# Rules\nSee AGENTS.md.\n"}
    repo.commit(contents | {".cursorrules": "Use tabs.\n", "CLAUDE.md": "Use tabs.\n"})
    repo.write(".cursorrules", FILE_RULE_TEXT)
    repo.write(".clinerules", FILE_RULE_TEXT)
    repo.run_setup("--host", "codex", "--host", "claude")  # adds an unstaged import line to CLAUDE.md
    assert get_counts(repo) == {"CLAUDE.md": 1}


def test_only_this_projects_readable_chats_are_counted(repo):
    write_transcript(repo, ".codex/sessions/a.jsonl")
    write_transcript(repo, ".codex/sessions/other.jsonl", "Taxes?", directory=repo.machine.home)
    write_file(repo.machine.home / ".codex/sessions/damaged.jsonl.zst", "not compressed")
    assert get_counts(repo) == {"codex-sessions": 1}


def test_chat_count_is_lower_bound_after_timeout(repo, monkeypatch):
    for index in range(3):
        write_transcript(repo, f".codex/sessions/{index}.jsonl", f"Question {index}")
    timeout = read_data_file("offers")["timeout_seconds"]
    timestamps = iter([0, 0, timeout + 1, 0])
    monkeypatch.setattr(transcripts, "time", SimpleNamespace(monotonic=lambda: next(timestamps)))
    assert list_offers(repo)[0]["description"].startswith("at least 1 Codex chat ")


def test_claude_project_directory_is_read_before_newer_transcripts(repo, monkeypatch):
    project_directory = re.sub("[^A-Za-z0-9]", "-", str(repo.root))
    write_transcript(repo, f".claude/projects/{project_directory}/a.jsonl")
    write_transcript(repo, ".claude/projects/other/a.jsonl", "Taxes?", directory=repo.machine.home)
    timestamps = iter([0, 0, 0, read_data_file("offers")["timeout_seconds"] + 1])
    monkeypatch.setattr(transcripts, "time", SimpleNamespace(monotonic=lambda: next(timestamps)))
    assert get_counts(repo) == {"claude-sessions": 1}


def test_history_is_not_offered_after_capture_off(project):
    assert [offer["kind"] for offer in list_offers(project)] == ["history"]
    project.run("capture", "off")
    assert list_offers(project) == []


@pytest.mark.parametrize("option", ["--guard-only", "--global"])
def test_setup_without_project_memory_offers_nothing(source_repo, option):
    assert list_offers(source_repo, option) == []


@pytest.mark.parametrize(("min_count", "job_count"), [(2, 1), (3, 0)])
def test_long_log_is_indexed_in_background(repo, background_commands, monkeypatch, min_count, job_count):
    monkeypatch.setitem(read_data_file("offers"), "min_background_commits", min_count)
    repo.commit()
    assert repo.run_json("setup", "--dry-run")["commit_count"] == 2
    assert background_commands == []
    assert "searches 2 commit messages" in repo.run(*SETUP_COMMAND, "--yes").out
    assert background_commands == [("index", "--background", str(repo.root))] * job_count


def test_directory_without_git_gets_offers_after_git_init(machine):
    directory = machine.create_directory()
    directory.write(RECORD_PATH, RECORD_TEXT)
    assert directory.run_json("setup", "--dry-run")["commit_count"] == 0
    assert [offer["source"] for offer in directory.run_setup().setup_result["offers"]] == ["docs/adr", "capture"]
