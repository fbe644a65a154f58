"""Compare commits and scans with those of an earlier release, on real projects."""

import itertools
from functools import partial

from benchmarks.guard import clear_commit_cache, create_edit_stager, create_guarded_sandbox
from benchmarks.sandbox import PROGRAM
from benchmarks.timing import (
    check_target,
    create_job,
    format_ms,
    measure_medians,
    print_heading,
    print_row,
    reduce_runs,
)

_COMMIT_COMMAND = ("git", "commit", "-q", "-m", "Add a helper that doubles a value")
_MAX_COMMIT_RATIO = 1.25
_MAX_SCAN_RATIO = 1.1


def _report_ratio(label, current_seconds, release_seconds, max_ratio):
    ratio = check_target(label, current_seconds / release_seconds, "x as long", max_value=max_ratio)
    print_row(label, format_ms(current_seconds), format_ms(release_seconds), ratio, f"at most {max_ratio}x")


def _measure_scan(label, sandboxes, arguments, runs):
    jobs = {
        sandbox: create_job(sandbox, sandbox.program, "check", *arguments, before=partial(clear_commit_cache, sandbox))
        for sandbox in sandboxes
    }
    _report_ratio(label, *measure_medians(jobs, runs).values(), _MAX_SCAN_RATIO)


def _measure_commit_overhead(sandboxes, runs):
    stagers = {sandbox: create_edit_stager(sandbox) for sandbox in sandboxes}
    jobs = {
        (sandbox, flag): create_job(sandbox, *_COMMIT_COMMAND, flag, before=stagers[sandbox], codes=(0,))
        for sandbox, flag in itertools.product(sandboxes, ("--verify", "--no-verify"))
    }
    times = measure_medians(jobs, runs)
    overheads = (times[sandbox, "--verify"] - times[sandbox, "--no-verify"] for sandbox in sandboxes)
    _report_ratio("Time added to `git commit -m`", *overheads, _MAX_COMMIT_RATIO)


def run_benchmark(options, make_temp_dir):
    programs = (PROGRAM, options.release.absolute())
    for project in options.project:
        sandboxes = [create_guarded_sandbox(make_temp_dir(), project, program) for program in programs]
        print_heading(f"{project.name}, against the release", "Work", "This version", "Release", "Ratio", "Limit")
        _measure_scan("First tree scan", sandboxes, (), options.runs)
        _measure_scan("First history scan", sandboxes, ("--history",), reduce_runs(options.runs, 7))
        _measure_commit_overhead(sandboxes, 2 * options.runs)
