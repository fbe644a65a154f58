"""Time every MCP tool on two vaults, one ten times as large, and measure the server's startup and memory growth."""

import itertools
import shutil
import statistics
import time

from benchmarks import command_lines
from benchmarks.command_lines import clear_leases, generate_record
from benchmarks.targets import generate_query, time_call
from benchmarks.timing import check_target, format_ms, missed_targets, print_heading, print_row, reduce_runs
from vaultline.hooks.mcp import tools

_CALL_COUNT = 1000
_MAX_GROWTH_MEGABYTES = 0.5


def _build_argument_factories(sandbox, call_tool):
    """Return an untimed argument factory for each tool."""

    def prepare_original():
        path, _, digest = command_lines.prepare_original(sandbox)
        return {"file": str(path), "digest": digest}

    def prepare_candidate():
        (name,) = command_lines.prepare_candidate(sandbox)
        return {"id": name, "digest": sandbox.run_json("show", name)["digest"]}

    return {
        "recall": lambda: {"query": generate_query()},
        "list": dict,
        "read": lambda: {"id": "n-1"},
        **dict.fromkeys(("propose", "handoff", "session"), generate_record),
        "handoff (close)": lambda: {"close": call_tool("handoff", **generate_record())["id"]},
        "approve": prepare_candidate,
        "begin": lambda: dict(clear_leases(sandbox)),
        "end": lambda: dict(clear_leases(sandbox), lease_id=call_tool("begin")["lease_id"]),
        "task": lambda: {"action": "add", **generate_record()},
        "link": dict,
        "unlink": dict,
        "preserve": prepare_original,
        "share": lambda: {"id": command_lines.prepare_approved_note(sandbox)[0]},
    }


def _measure_server_growth(sandbox):
    """Memory grows at first, as the server loads modules and caches the vault's words. It must then stay constant."""
    with sandbox.start_mcp() as call_tool:
        factories = _build_argument_factories(sandbox, call_tool)

        def measure_rss_after(count):
            for name in itertools.islice(itertools.cycle(("recall", "read", "recall", "list")), count):
                call_tool(name, **factories[name]())
            return sandbox.read_server_megabytes("VmRSS")

        initial_mb, middle_mb, final_mb = map(measure_rss_after, (_CALL_COUNT // 10, _CALL_COUNT, _CALL_COUNT))
    print_heading(
        "The MCP server, with each call from a new chat", "After 100 calls", "1,000 more add", "The next 1,000"
    )
    growth = check_target(
        "growth of the server", final_mb - middle_mb, " MB", max_value=_MAX_GROWTH_MEGABYTES, min_value=-final_mb
    )
    print_row(f"{initial_mb:.1f} MB", f"{middle_mb - initial_mb:.2f} MB", growth)


def run_benchmark(options, make_temp_dir):
    print_heading("Every MCP tool", "Tool", "250: warm", "Cold", "2,500: warm", "Cold")
    cells = {}
    small, large = (
        command_lines.create_sandbox(make_temp_dir(), count, options.file_bytes) for count in command_lines.NOTE_COUNTS
    )
    for sandbox in (small, large):
        start = time.perf_counter()
        with sandbox.start_mcp() as call_tool:
            cells.setdefault("the server's start", []).extend([format_ms(time.perf_counter() - start), ""])
            for name, make_arguments in _build_argument_factories(sandbox, call_tool).items():
                tool, cold_arguments = name.split()[0], make_arguments()
                shutil.rmtree(sandbox.cache / "vaults", ignore_errors=True)
                cold = time_call(call_tool, tool, **cold_arguments)
                warm = statistics.median(
                    time_call(call_tool, tool, **make_arguments()) for _ in range(reduce_runs(options.runs, 4))
                )
                cells.setdefault(f"`{name}`", []).extend([format_ms(warm), format_ms(cold)])
    for name, times in cells.items():
        print_row(name, *times)
    for name in tools.TOOLS:
        if f"`{name}`" not in cells:
            missed_targets.append(f"the tool `{name}`, which the benchmark never calls")
    _measure_server_growth(small)
