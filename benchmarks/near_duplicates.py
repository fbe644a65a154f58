"""Measure how many rewrites of a note are detected, and how many of a project's own commits are blocked."""

import json
import re
import subprocess
import time

from benchmarks.timing import check_percentage, check_target, print_heading, print_row
from vaultline.core.cache import Cache
from vaultline.guards.matching import near_duplicates, tokenizer
from vaultline.guards.matching.passage_index import PassageIndex
from vaultline.policies import loader

_MIN_DETECTED_PERCENT = {"light": 70, "heavy": 38}
_MAX_BLOCKED_PERCENT = 1
_URL_PATTERN = re.compile(r"https?://\S+")  # never private
_RECENT_MESSAGE_COUNT = 500
_OLDER_MESSAGE_COUNT = 2000


def build_search(notes, policy):
    index = PassageIndex("salt")
    with index.transaction():
        for number, note in enumerate(notes):
            passages = tokenizer.split_passages(_URL_PATTERN.split(note), False, index.salt, policy)
            index.set_passages(str(number), passages)
    return near_duplicates.PassageMatcher([index], policy)


def detect_rewrites(pairs, policy):
    """Return, for each `(note, rewrite)` pair, whether the rewrite matches the note."""
    return [bool(build_search([note], policy).find_matches(rewrite.encode())) for note, rewrite in pairs]


def read_commit_messages(project, include_bots=False):
    """Return the recent and the older commit messages. Bots are opt-in: they repeat a template and run no hooks."""
    command = ["git", "-C", project, "log", "-z", "--no-merges", "--format=%an%n%B"]
    commits = subprocess.run(command, capture_output=True, check=True).stdout.split(b"\0")[:-1]
    parts = (commit.partition(b"\n") for commit in commits)
    messages = [message for author, _, message in parts if include_bots or not author.endswith(b"[bot]")]
    older_messages = messages[_RECENT_MESSAGE_COUNT:][:_OLDER_MESSAGE_COUNT]
    return messages[:_RECENT_MESSAGE_COUNT], [message.decode(errors="replace") for message in older_messages]


def run_benchmark(options, make_temp_dir):
    policy = loader.load_policy(Cache(str(make_temp_dir())))
    print_heading("Near copies", "Set", "Items", "Reported")
    for name, min_percent in _MIN_DETECTED_PERCENT.items():
        pairs = json.loads((options.rewrites / f"{name}.json").read_bytes())[1::2]  # even indexes are for tuning
        cell = check_percentage(f"{name} rewrites", detect_rewrites(pairs, policy), min_value=min_percent)
        print_row(f"Rewrites, {name}", len(pairs), cell)
    for project in options.project or ():
        recent_messages, older_messages = read_commit_messages(project, include_bots=True)
        search = build_search(older_messages, policy)
        outcomes = [bool(search.find_matches(message)) for message in recent_messages]
        cell = check_percentage("all commits", outcomes)
        print_row(f"Later commits of {project.name}, with bots", len(outcomes), cell)
        recent_messages, older_messages = read_commit_messages(project)
        search = build_search(older_messages, policy)
        outcomes = [bool(search.find_matches(message)) for message in recent_messages]
        cell = check_target("own commits", 100 * sum(outcomes) / len(outcomes), "%", max_value=_MAX_BLOCKED_PERCENT)
        print_row(f"Later commits of {project.name}", len(outcomes), cell)
        sources = [path.read_bytes() for path in sorted(project.rglob("*.py"))]
        start = time.process_time()
        for source in sources:
            search.find_matches(source)
        speed = sum(map(len, sources)) / (time.process_time() - start) / 1e6
        print_row(f"Searching the Python files of {project.name}", len(sources), check_target("speed", speed, " MB/s"))
