"""Compare the guard with peer scanners on real projects, and measure its memory use on very large input."""

import copy
import os
import random
import shutil
from functools import partial

from benchmarks.sandbox import PROGRAM, Sandbox, generate_prose, write_file
from benchmarks.targets import MAX_HOOK_RATIO, create_hook_job
from benchmarks.timing import (
    check_target,
    create_job,
    create_python_job,
    format_ms,
    measure_medians,
    print_heading,
    print_row,
    reduce_runs,
)

_GITLEAKS_ARGUMENTS = {
    "staged": ("git", "--pre-commit", "--staged", "--no-banner"),
    "tree": ("dir", "--no-banner", "."),
    "history": ("git", "--no-banner", "."),
}
_KINGFISHER_ARGUMENTS = ("--no-update-check", "scan", "--no-validate")
_PEERS = {
    "gitleaks": _GITLEAKS_ARGUMENTS,
    "betterleaks": _GITLEAKS_ARGUMENTS,
    "kingfisher": {
        "tree": (*_KINGFISHER_ARGUMENTS, "--git-history", "none", "."),
        "history": (*_KINGFISHER_ARGUMENTS, "."),
    },
}
_PEER_EXIT_CODES = (0, 1, 200)  # the last is kingfisher's for findings
_TERMS = ("Zorvane Holdings", "Project Quillfeather", "Brindlewick")
_PRE_COMMIT = ".git/hooks/pre-commit"
_COMMIT_MSG = ".git/hooks/commit-msg"
_MESSAGE_FILE = ".git/COMMIT_EDITMSG"
_MESSAGE = "Add a helper that doubles a value\n\nFive modules did this by hand, and one of them got it wrong.\n"
_rng = random.Random(5)


def clear_commit_cache(sandbox):
    for path in sandbox.cache.rglob("checked-commits-*"):
        path.unlink()


def create_guarded_sandbox(directory, project, program=PROGRAM):
    """Clone `project` with a vault of 250 notes (1 MiB), and verify that the guards that need a vault are active."""
    sandbox = Sandbox(directory, project, program).run_setup()
    with open(sandbox.vault / "00-system/PRIVATE_TERMS.md", "a", encoding="utf-8") as file:
        file.writelines(f"\n- {term}" for term in _TERMS)
    sandbox.generate_notes(250, 4200)
    note = (sandbox.vault / "30-memory/0/0.md").read_text(encoding="utf-8")
    leak = write_file(directory / "leak.txt", f"{_TERMS[0]}\n{note}")
    rules = {finding["rule"] for finding in sandbox.run_json("check", "--text", leak)["findings"]}
    if not {"vault-text", "private-term"} <= rules:
        raise SystemExit(f"expected the rules vault-text and private-term for leak.txt, got {sorted(rules)}")
    return sandbox


def _create_undated_sandbox(directory, project, notes):
    """Notes in an external directory have no known age, so the whole history is searched for them."""
    sandbox = Sandbox(directory, project).run_setup()
    sandbox.run_json("folder", "add", shutil.copytree(notes, directory / "notes"))
    return sandbox


def _create_peer_jobs(options, sandbox, scan_kind):
    return {
        peer: create_job(sandbox, (options.peers / peer).absolute(), *arguments[scan_kind], codes=_PEER_EXIT_CODES)
        for peer, arguments in _PEERS.items()
        if scan_kind in arguments and (options.peers / peer).exists()
    }


def _report_speedup(label, times, own_key, peer):
    ratio = check_target(label, times[peer] / times[own_key], "x as fast")
    print_row(label, format_ms(times[own_key]), f"{peer}, {format_ms(times[peer])}", ratio, "")


def _report_slowdown(label, times, own_key, baseline_key, max_ratio):
    ratio = check_target(label, times[own_key] / times[baseline_key], "x as long", max_value=max_ratio)
    baseline = f"{baseline_key}, {format_ms(times[baseline_key])}"
    print_row(label, format_ms(times[own_key]), baseline, ratio, f"at most {max_ratio}x")


def _measure_scans(options, sandbox, undated):
    """History scans need no warm-up: the tree scans compile each scanner's rules, and the packs were just written."""

    def create_cold_job(clone, *arguments):
        return create_job(clone, PROGRAM, "check", *arguments, before=partial(clear_commit_cache, clone))

    def compare_with_peers(scan_kind, own_jobs, runs, warm_up):
        peers = _create_peer_jobs(options, sandbox, scan_kind)
        times = measure_medians(own_jobs | peers, runs, warm_up)
        for label in own_jobs:
            _report_speedup(label, times, label, min(peers, key=times.get))

    size = sum(os.lstat(sandbox.root / name).st_size for name in sandbox.run("git", "ls-files", "-z").split("\0")[:-1])
    commit_count = int(sandbox.run("git", "rev-list", "--all", "--count"))
    tree_jobs = {
        f"First tree scan, {size / 1e6:.0f} MB": create_cold_job(sandbox),
        "The tree, with notes of unknown age": create_cold_job(undated),
    }
    compare_with_peers("tree", tree_jobs, reduce_runs(options.runs, 3), warm_up=True)
    history_jobs = {
        f"First history scan, {commit_count:,} commits": create_cold_job(sandbox, "--history"),
        "The history, with notes of unknown age": create_cold_job(undated, "--history"),
    }
    compare_with_peers("history", history_jobs, reduce_runs(options.runs, 7), warm_up=False)


def create_edit_stager(sandbox):
    """Return a function that edits and stages five Python files."""
    sources = sandbox.run("git", "ls-files", "*.py").splitlines()
    edited_paths = random.Random(0).sample([name for name in sources if (sandbox.root / name).stat().st_size > 2000], 5)
    originals = {name: (sandbox.root / name).read_bytes() for name in edited_paths}

    def stage_edits():
        """Stage different edits each time, so that no cached result applies."""
        for name, content in originals.items():
            added_code = f"\n\ndef doubled(value):\n    return 2 * value + {_rng.randrange(10**6)}\n"
            (sandbox.root / name).write_bytes(content + added_code.encode())
        sandbox.run("git", "add", "--", *edited_paths)

    return stage_edits


def _measure_commit_hooks(options, sandbox):
    stage_edits = create_edit_stager(sandbox)
    hook_sandbox = copy.copy(sandbox)  # with the environment that git sets for a hook
    git_exec_path = sandbox.run("git", "--exec-path").strip()
    hook_sandbox.env = sandbox.env | {"GIT_INDEX_FILE": ".git/index", "GIT_EDITOR": ":", "GIT_EXEC_PATH": git_exec_path}
    hook_sandbox.env |= {"GIT_AUTHOR_NAME": "Bench", "GIT_AUTHOR_EMAIL": "bench@example.com"}
    write_file(sandbox.root / _MESSAGE_FILE, _MESSAGE)

    def create_commit_job(change):
        def prepare_commit():
            change()
            stage_edits()

        script = f"{_PRE_COMMIT} && {_COMMIT_MSG} {_MESSAGE_FILE}"
        return create_job(hook_sandbox, "sh", "-c", script, before=prepare_commit, codes=(0,))

    hooks = {"Both hooks of `git commit -m`": create_commit_job(lambda: None)}
    peers = _create_peer_jobs(options, hook_sandbox, "staged")
    times = measure_medians(hooks | peers, 2 * options.runs)
    for name in hooks:
        _report_speedup(name, times, name, min(peers, key=times.get))

    def edit_note():
        note = sandbox.vault / "30-memory/0/1.md"
        sandbox.add_notes({"0/1.md": f"{note.read_text(encoding='utf-8')}\n{generate_prose(1, _rng)}"})

    changes = {
        "a warm commit": lambda: None,
        "Both hooks, after a note was edited by hand": edit_note,
        "Both hooks, after `remember`": lambda: sandbox.run_json("remember", generate_prose(400, _rng)),
    }
    jobs = {label: create_commit_job(change) for label, change in changes.items()}
    times = measure_medians(jobs, reduce_runs(options.runs, 2))
    warm_label, *other_labels = changes
    for label in other_labels:
        _report_slowdown(label, times, label, warm_label, 1.5)


def _measure_session_start(options, sandbox):
    start_job = create_hook_job(sandbox, "SessionStart", source="startup")
    times = measure_medians({"ours": start_job, "`python -c pass`": create_python_job(sandbox)}, 2 * options.runs)
    _report_slowdown("SessionStart", times, "ours", "`python -c pass`", MAX_HOOK_RATIO)
    memory = check_target("SessionStart", start_job.measure_megabytes(), " MB", max_value=40)
    print_row("Its peak memory", memory, "", "", "at most 40 MB")


def run_benchmark(options, make_temp_dir):
    for project in options.project:
        sandbox = create_guarded_sandbox(make_temp_dir(), project)
        print_heading(f"{project.name}, with a vault of 1 MiB", "Work", "Vaultline", "Against", "Ratio", "Limit")
        _measure_scans(options, sandbox, _create_undated_sandbox(make_temp_dir(), project, sandbox.vault / "30-memory"))
        _measure_session_start(options, sandbox)
        _measure_commit_hooks(options, sandbox)


def run_large_benchmark(options, make_temp_dir):
    print_heading("Very large input", "Work", "Time", "Peak memory")
    block = generate_prose(1 << 20, random.Random(0)).encode()

    def measure_scan(label, sandbox, *arguments):
        scan_job = create_job(sandbox, PROGRAM, "check", *arguments, before=partial(clear_commit_cache, sandbox))
        elapsed = format_ms(scan_job.measure_seconds())
        print_row(label, elapsed, check_target(label, scan_job.measure_megabytes(), " MB", max_value=300))

    sandbox = Sandbox(make_temp_dir()).run_setup()
    with open(sandbox.root / "large.txt", "wb") as file:
        file.writelines([block] * 1024)
    measure_scan("A file of 1 GB", sandbox)
    sandbox.commit_all()
    measure_scan("That file in history", sandbox, "--history")
    sandbox = Sandbox(make_temp_dir()).run_setup()
    for number in range(1024):
        (sandbox.root / "data.txt").write_bytes(b"%d\n" % number + block)
        sandbox.commit_all()
    sandbox.run("git", "gc", "-q")
    measure_scan("A history of 1 GB, in 1,024 commits", sandbox, "--history")
