"""Measure how many of a project's real commits are blocked if an agent proposes its decisions before each one."""

import json
import subprocess
import tomllib
from pathlib import Path

from benchmarks.sandbox import PROGRAM, Sandbox, write_file
from benchmarks.timing import check_target, print_heading, print_row

COMMIT_COUNT = 70
_SHORT_ID_LENGTH = 10
_MAX_BLOCKED_PERCENT = 0.5


def list_commits(project):
    """Return the latest commits of the main line that no bot wrote, each with its first parent, oldest first."""
    command = ["git", "-C", project, "log", "--first-parent", "--format=%H %P%x09%an"]
    lines = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.splitlines()
    return [line.split()[:2] for line in lines if not line.endswith("[bot]")][:COMMIT_COUNT][::-1]


def _create_sandbox(directory, project, base):
    """Return a clone at `base` whose vault has the private notes of `notes.toml`, and that has no later commit."""
    sandbox = Sandbox(directory, project)
    sandbox.run("git", "checkout", "-qB", "replay", base)
    sandbox.run("git", "remote", "remove", "origin")  # or the remote would already have every finding
    for ref in sandbox.run("git", "for-each-ref", "--format=%(refname)").split():
        if ref != "refs/heads/replay":
            sandbox.run("git", "update-ref", "-d", ref)
    sandbox.vault = Path(sandbox.run_json("setup", "--yes", "--local", "--no-sweeper", "--host", "none")["vault"])
    notes = tomllib.loads(Path(__file__).with_name("notes.toml").read_text(encoding="utf-8"))["notes"]
    return sandbox.add_notes(
        {f"{number}.md": f"# {note['title']}\n\n{note['body']}" for number, note in enumerate(notes)}
    )


def _replay_commits(sandbox, commits, decisions, use_labels):
    """Yield each commit that the hooks block."""
    for commit, parent in commits:
        sandbox.run("git", "read-tree", "-u", "--reset", parent)  # includes the changes of skipped bot commits
        sandbox.run("git", "commit", "-q", "--no-verify", "-m", "Catch up")
        for decision in decisions.get(commit[:_SHORT_ID_LENGTH], ()):
            label = ["--shareable"] * (use_labels and decision["shareable"])
            sandbox.run(PROGRAM, "new-candidate", f"--title={decision['title']}", f"--body={decision['body']}", *label)
        sandbox.run("git", "read-tree", "-u", "--reset", commit)
        message = write_file(sandbox.directory / "message", sandbox.run("git", "log", "-1", "--format=%B", commit))
        head = sandbox.run("git", "rev-parse", "HEAD")
        sandbox.run("git", "commit", "-q", "--allow-empty", "-F", message)
        if sandbox.run("git", "rev-parse", "HEAD") == head:
            yield commit
            sandbox.run("git", "commit", "-q", "--allow-empty", "--no-verify", "-F", message)


def run_benchmark(options, make_temp_dir):
    decisions = json.loads(options.decisions.read_bytes())
    print_heading("Replayed commits", "Project", "Commits", "Blocked", "Blocked if no note were shareable")
    commit_count = blocked_count = 0
    for project in options.project:
        commits = list_commits(project)
        blocked, blocked_unlabelled = (
            list(
                _replay_commits(
                    _create_sandbox(make_temp_dir(), project, commits[0][1]), commits, decisions, use_labels
                )
            )
            for use_labels in (True, False)
        )
        names = "".join(f" `{commit[:_SHORT_ID_LENGTH]}`" for commit in blocked)
        print_row(project.name, len(commits), f"{len(blocked)}{names}", len(blocked_unlabelled))
        commit_count += len(commits)
        blocked_count += len(blocked)
    percent = check_target("replayed commits", 100 * blocked_count / commit_count, "%", max_value=_MAX_BLOCKED_PERCENT)
    print_row("All", commit_count, percent, "")
