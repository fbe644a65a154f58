"""Measure the time and memory cost of semantic search on a vault of 2,000 notes."""

import itertools
import random
import statistics

from benchmarks import recall_datasets
from benchmarks.sandbox import PROGRAM, Sandbox
from benchmarks.targets import time_call
from benchmarks.timing import Job, check_target, create_python_job, format_ms, measure_medians, print_heading, print_row

_NOTE_COUNT = 2000
_WORDS_PER_NOTE = 30
_rng = random.Random(4)


def _generate_notes(dataset):
    """Sample real words, since generated ones split into many tokens. Whole sentences would make duplicate notes."""
    words = [word for note in dataset["notes"].values() for word in note.split() if word != "#"]

    def sample_words(count):
        return " ".join(_rng.choices(words, k=count))

    return {
        f"{number // 500}/{number}.md": f"# {sample_words(5)}\n\n{sample_words(_WORDS_PER_NOTE)}\n"
        for number in range(_NOTE_COUNT)
    }


def run_benchmark(options, make_temp_dir):
    dataset = recall_datasets.build_project_dataset()
    notes = _generate_notes(dataset)
    lexical, semantic = (Sandbox(make_temp_dir()).run_setup().add_notes(notes) for _ in range(2))
    lexical.run_json("index")
    embed_seconds = time_call(semantic.enable_embeddings, options.model)
    questions = [query["text"] for query in dataset["queries"]]

    print_heading("Recall by meaning, 2,000 notes", "Work", "Words alone", "With meaning", "Against the limit")
    with lexical.start_mcp() as call_lexical, semantic.start_mcp() as call_semantic:
        rounds = [
            [time_call(call_tool, "recall", query=question) for call_tool in (call_lexical, call_semantic)]
            for question in questions
        ]
        lexical_mb, semantic_mb = lexical.read_server_megabytes(), semantic.read_server_megabytes()
    lexical_time, semantic_time = map(statistics.median, zip(*rounds, strict=True))
    ratio = check_target("MCP recall by meaning", semantic_time / lexical_time, "x", max_value=2)
    print_row("A warm MCP `recall`", format_ms(lexical_time), format_ms(semantic_time), ratio)

    jobs = {"python": create_python_job(lexical)}
    for sandbox in (lexical, semantic):
        prompts = itertools.cycle(questions)
        jobs["command", sandbox] = Job(sandbox, lambda prompts=prompts: ([PROGRAM, "recall", next(prompts)], ""))
    times = measure_medians(jobs, options.runs)
    lexical_time, semantic_time = times["command", lexical], times["command", semantic]
    ratio = check_target("recall by meaning", semantic_time / times["python"], "x", max_value=30)
    print_row("`recall`", format_ms(lexical_time), format_ms(semantic_time), f"{ratio} Python's start")
    memory = check_target("server by meaning", semantic_mb, " MB", max_value=250)
    print_row("The server's peak memory", f"{lexical_mb:.0f} MB", memory, "")
    print_row("Turning it on, until every note has its vector", "", f"{embed_seconds:.0f} s", "")
