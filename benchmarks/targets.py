"""Time the hooks and commands that have a stated performance target."""

import json
import random
import shutil
import statistics
import sys
import time
from datetime import UTC, datetime

from benchmarks.sandbox import PROGRAM, Sandbox, generate_prose, write_file
from benchmarks.timing import (
    Job,
    check_target,
    create_job,
    create_python_job,
    format_ms,
    measure_medians,
    print_heading,
    print_row,
    reduce_runs,
)

_rng = random.Random(2)
# Runs `sweep` with the clock eight days ahead.
_FUTURE_SWEEP_SCRIPT = (
    "import sys, time; from vaultline.core import clock; from vaultline.cli import entry;"
    "clock.now = lambda: time.time() + 8 * clock.DAY_SECONDS; sys.argv[1:] = ['sweep']; entry.main()"
)
MAX_HOOK_RATIO = 3.5
"""The budget of SessionStart and the tool guard, as a multiple of `python -c pass`."""


def generate_query():
    return generate_prose(1, _rng)[:55]


def create_hook_job(sandbox, event, **fields):
    def prepare_command():
        values = {key: value() if callable(value) else value for key, value in fields.items()}
        return [PROGRAM, "hook", "codex"], sandbox.build_hook_event(event, **values)

    return Job(sandbox, prepare_command)


def _compare_with_python(options, label, sandbox, cases):
    times = measure_medians(
        {"python": create_python_job(sandbox)} | {name: case[0] for name, case in cases.items()}, options.runs
    )
    for name, (job, max_ratio) in cases.items():
        ratio = check_target(f"{name}, {label}", times[name] / times["python"], "x", max_value=max_ratio)
        print_row(name, label, format_ms(times[name]), ratio, f"{job.measure_megabytes():.0f} MB")


def _measure_hooks(options, label, sandbox):
    no_limit, command = float("inf"), {"command": "git status && pytest -q tests/test_app.py > report.txt"}
    parsed_command = {"command": "git add -A && git commit -m 'Fix the form'"}
    recall_job = Job(sandbox, lambda: ([PROGRAM, "recall", generate_query()], ""))
    prompt_job = create_hook_job(sandbox, "UserPromptSubmit", prompt=generate_query)
    parsing_job = create_hook_job(sandbox, "PreToolUse", tool_name="Bash", tool_input=parsed_command)
    cases = {
        "Prompt hook": (prompt_job, no_limit),
        "Tool hook": (create_hook_job(sandbox, "PreToolUse", tool_name="Bash", tool_input=command), MAX_HOOK_RATIO),
        "Tool hook, parsing a command": (parsing_job, MAX_HOOK_RATIO),
        "`recall`": (recall_job, no_limit),
    }
    _compare_with_python(options, label, sandbox, cases)


def _measure_enforcement(options, label, sandbox):
    rule = "---\nenforce: always\ncommands: [git push --force]\npaths: [src/app.py]\n---\nColleagues build on main."
    sandbox.add_notes({"rule.md": rule})
    allowed_job, denied_job = (
        create_hook_job(sandbox, "PreToolUse", tool_name="Bash", tool_input={"command": command})
        for command in ("git status", "git push -f")
    )
    cases = {
        "Tool hook, with a rule that does not match": (allowed_job, MAX_HOOK_RATIO),
        "Tool hook, denying a command": (denied_job, float("inf")),
    }
    _compare_with_python(options, label, sandbox, cases)
    (sandbox.vault / "30-memory/rule.md").unlink()


def write_transcripts(sandbox, turn_count, padding_bytes):
    """Write Codex transcripts of 50 turns each, with `padding_bytes` of tool output per turn."""
    directory, now = sandbox.home / ".codex/sessions", datetime.now(UTC).isoformat()
    for session in range(turn_count // 50):
        rows = [("session_meta", {"id": f"chat-{session}", "cwd": str(sandbox.root)})]
        for _ in range(50):
            rows += [
                ("event_msg", {"type": "user_message", "message": generate_prose(200, _rng)}),
                ("response_item", {"type": "function_call_output", "output": "x" * padding_bytes}),
                ("event_msg", {"type": "agent_message", "message": generate_prose(800, _rng)}),
            ]
        lines = (json.dumps({"timestamp": now, "type": kind, "payload": payload}) + "\n" for kind, payload in rows)
        write_file(directory / f"rollout-{session}.jsonl", "".join(lines))


def _measure_slow_job(options, label, job, max_seconds, max_megabytes=None):
    elapsed = measure_medians({label: job}, reduce_runs(options.runs, 7), warm_up=False)[label]
    memory = check_target(label, job.measure_megabytes(), " MB", max_value=max_megabytes) if max_megabytes else ""
    print_row(label, check_target(label, elapsed, " s", max_value=max_seconds), memory)


def run_benchmark(options, make_temp_dir):
    tiny, typical, large, with_history = (
        Sandbox(make_temp_dir()).run_setup().generate_notes(count) for count in (10, 250, 10_000, 250)
    )
    write_transcripts(with_history, 10_000, 9000)

    def fill_outbox():
        paths = [write_file(tiny.directory / f"made/{number}.txt", generate_prose(500, _rng)) for number in range(100)]
        for _ in range(100):
            tiny.run_json("deliver", "--slug", "bench", *paths)

    def make_cleanup(*directories):
        return lambda: [shutil.rmtree(directory, ignore_errors=True) for directory in directories]

    print_heading("Long jobs", "Work", "Time", "Peak memory")
    index_job = create_job(large, PROGRAM, "recall", generate_query(), before=make_cleanup(large.cache / "vaults"))
    _measure_slow_job(options, "First index of 10,000 notes", index_job, 5, 150)
    import_job = create_job(
        with_history, PROGRAM, "import", "codex-sessions", before=make_cleanup(with_history.vault / "60-history")
    )
    _measure_slow_job(options, "Import of 100 MB of transcripts, 10,000 turns", import_job, 10, 150)
    sweep_job = create_job(tiny, sys.executable, "-Pc", _FUTURE_SWEEP_SCRIPT, before=fill_outbox)
    _measure_slow_job(options, "Sweep of 10,000 files", sweep_job, float("inf"))

    print_heading("Hooks and recall", "Work", "Vault", "Time", "Times `python -c pass`", "Peak memory")
    _measure_hooks(options, "10 notes", tiny)
    _measure_hooks(options, "250 notes", typical)
    _measure_hooks(options, "250 notes, 10,000 turns", with_history)
    _measure_hooks(options, "10,000 notes", large)
    _measure_enforcement(options, "250 notes", typical)
    _measure_enforcement(options, "10,000 notes", large)

    print_heading("Others", "Work", "Result")
    doctor_jobs = {250: create_job(typical, PROGRAM, "doctor"), 10_000: create_job(large, PROGRAM, "doctor")}
    times = measure_medians(doctor_jobs, reduce_runs(options.runs, 3))
    ratio = check_target("doctor", times[10_000] / times[250], "x", max_value=2)
    print_row("`doctor` at 10,000 notes, against 250", ratio)
    with typical.start_mcp() as call_tool:
        elapsed = statistics.median(
            time_call(call_tool, "recall", query=generate_query()) for _ in range(10 * options.runs)
        )
    print_row("A warm MCP `recall`, 250 notes", check_target("MCP recall", 1000 * elapsed, " ms", max_value=10))
    elapsed = create_job(tiny, PROGRAM, "demo", codes=(0,)).measure_seconds()
    print_row("`demo`", check_target("demo", elapsed, " s", max_value=10))


def time_call(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start
