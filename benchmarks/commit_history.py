"""Measure the index of commit messages on 50,000 commits, whose messages come from real repositories."""

import itertools
import statistics
import subprocess
import time

from benchmarks.sandbox import Sandbox
from benchmarks.targets import time_call
from benchmarks.timing import format_ms, print_heading, print_row

_COMMIT_COUNT = 50_000
_COMMIT_INTERVAL_SECONDS = 3600
_QUERIES = ("why was the redirect handling changed", "fix a race in the connection pool", "what did we do last Tuesday")


def _import_commits(sandbox, projects):
    """Add `_COMMIT_COUNT` commits to `main`. The messages of `projects` repeat if there are fewer."""
    logs = (subprocess.check_output(["git", "-C", project, "log", "-z", "--format=%B"]) for project in projects)
    messages = [message for log in logs for message in log.split(b"\0") if message]
    start = int(time.time()) - _COMMIT_COUNT * _COMMIT_INTERVAL_SECONDS
    template = b"commit refs/heads/main\ncommitter Bench <bench@example.com> %d +0000\ndata %d\n%s\n"
    commands = [
        template % (start + number * _COMMIT_INTERVAL_SECONDS, len(message), message)
        for number, message in zip(range(_COMMIT_COUNT), itertools.cycle(messages))
    ]
    commands[0] += b"from refs/heads/main^0\n"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=sandbox.root, input=b"".join(commands), check=True)
    return len(messages)


def run_benchmark(options, make_temp_dir):
    sandbox = Sandbox(make_temp_dir()).run_setup()
    sandbox.wait_for_background()
    message_count = _import_commits(sandbox, options.project)
    print_heading(f"{_COMMIT_COUNT:,} commits, from {message_count:,} real messages", "Work", "Cost")
    start = time.perf_counter()
    sandbox.run_json("recall", "--history", _QUERIES[0])
    print_row("The first `recall --history`, on a partial index", format_ms(time.perf_counter() - start))
    sandbox.run_json("index")
    print_row("Until the index is complete", f"{time.perf_counter() - start:.0f} s")
    sandbox.wait_for_background()
    with sandbox.start_mcp() as call_tool:

        def measure_queries(before=lambda: None, history=True):
            durations = []
            for query in itertools.islice(itertools.cycle(_QUERIES), options.runs):
                before()
                durations.append(time_call(call_tool, "recall", query=query, history=history))
            return format_ms(statistics.median(durations))

        print_row("A warm MCP `recall` of history", measure_queries())
        print_row("The same, after one more commit", measure_queries(sandbox.commit_all))
        print_row("A warm MCP `recall` that finds no note, and counts history", measure_queries(history=False))
    size_bytes = sum(path.stat().st_size for path in sandbox.cache.glob("commits/*.sqlite"))
    print_row("Size on disk", f"{size_bytes / 1e6:.0f} MB")
