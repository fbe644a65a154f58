"""Time every command and hook on two vaults, one ten times as large, with a cold and a warm cache."""

import shutil
import statistics
import time
from operator import attrgetter
from typing import NamedTuple

import click

from benchmarks import command_lines
from benchmarks.timing import check_target, format_ms, missed_targets, print_heading, print_row, reduce_runs
from vaultline.cli.app import HELP_SECTIONS, root_group

_TIMED_ELSEWHERE = ("demo", "mcp", "meaning on")  # by the benchmarks targets, tools and meaning-costs
_SECONDS_PER_ROUND = 0.15  # multiplied by `runs`, the timeout after which no new round starts


class _WarmTimes(NamedTuple):
    """A command's median warm times on the small and the large vault, in seconds."""

    name: str
    small: float
    large: float


def _make_cold_job(job):
    """Delete the vault's cache before each run. The compiled policy, which is built once per installation, remains."""

    def prepare_command():
        invocation = job.prepare()
        shutil.rmtree(job.sandbox.cache / "vaults", ignore_errors=True)
        return invocation

    return job._replace(prepare=prepare_command)


def _measure_warm_medians(jobs, runs):
    """Return each job's median time. A job that is slow to run or to prepare gets fewer than `runs` rounds."""
    deadline = time.monotonic() + runs * _SECONDS_PER_ROUND
    rounds = []
    while not rounds or (len(rounds) < runs and time.monotonic() < deadline):
        rounds.append([job.measure_seconds() for job in jobs])
    return map(statistics.median, zip(*rounds, strict=True))


def _measure_command(name, small, large, runs):
    cold_small, cold_large = (_make_cold_job(job).measure_seconds() for job in (small, large))
    megabytes = large.measure_megabytes()
    warm_small, warm_large = _measure_warm_medians((small, large), runs)
    growth = check_target(f"growth of {name}", max(warm_large / warm_small, cold_large / cold_small), "x", max_value=10)
    print_row(
        f"`{name}`",
        format_ms(warm_small),
        format_ms(cold_small),
        format_ms(warm_large),
        format_ms(cold_large),
        growth,
        f"{megabytes:.0f} MB",
    )
    return _WarmTimes(name, warm_small, warm_large)


def _iter_command_names(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from (f"{name} {subcommand}" for subcommand in _iter_command_names(command))
        else:
            yield name


def _get_help_section(name):
    """Return the `--help` section that lists command `name`. An agent hook is named after its event."""
    word = name.split()[0].removesuffix(",")
    for title, modules in HELP_SECTIONS.items():
        if word in " ".join(modules.values()).split():
            return title
    return "Get started" if word == "--help" else "Run by git and the hosts"


def _print_summary(results):
    print_heading("The slowest command of each group, warm", "Group", "Command", "250 notes", "2,500 notes", "Growth")
    for title in HELP_SECTIONS:
        slowest = max(
            (result for result in results if _get_help_section(result.name) == title),
            key=attrgetter("large"),
            default=None,
        )
        if slowest:
            growth = f"{slowest.large / slowest.small:.1f}x"
            print_row(title, f"`{slowest.name}`", format_ms(slowest.small), format_ms(slowest.large), growth)


def run_benchmark(options, make_temp_dir):
    small, large = (
        command_lines.create_jobs(command_lines.create_sandbox(make_temp_dir(), count, options.file_bytes))
        for count in command_lines.NOTE_COUNTS
    )
    for name in _iter_command_names(root_group):
        if not any(f"{line} ".startswith(f"{name} ") for line in (*small, *_TIMED_ELSEWHERE)):
            missed_targets.append(f"`{name}`, which no line of the benchmark runs")
    print_heading("Every command", "Command", "250: warm", "Cold", "2,500: warm", "Cold", "Growth", "Peak memory")
    results = []
    for name in small:
        try:
            results.append(_measure_command(name, small[name], large[name], reduce_runs(options.runs, 4)))
        except SystemExit as error:  # the other commands still run
            missed_targets.append(f"`{name}`, since {error}")
    _print_summary(results)
