"""Measure how often recall finds the right note, and how often it reports that no note is relevant."""

import shelve
from collections import defaultdict
from typing import NamedTuple

from benchmarks import baselines, recall_datasets
from benchmarks.sandbox import Sandbox
from benchmarks.timing import check_percentage, print_heading, print_row

_METHODS = ("Words alone", "Plain vectors", "Plain rank fusion", "With meaning")
_LEXICAL, _VECTORS, _FUSION, _SEMANTIC = _METHODS
_FUSION_DEPTH = 12  # results from each ranking; the maximum that `recall` returns
_MIN_TOP_THREE_PERCENT = {"project": 60, "stackfaq": 97, "nl2bash": 89, "english": 88, "korean": 97}
_DEFAULT_MIN_PERCENT = 95


class RecallResult(NamedTuple):
    notes: list[str]
    relevance: str = "good"


def _run_recall(sandbox, questions, **arguments):
    with sandbox.start_mcp() as call_tool:
        results = [call_tool("recall", query=question, **arguments) for question in questions]
    return [
        RecallResult([note["path"].partition("/")[2] for note in result["notes"]], result["fit"]) for result in results
    ]


def _run_all_methods(options, sandbox, vault, questions, vector_cache):
    """Return the results for `questions` by method."""
    results = {_LEXICAL: _run_recall(sandbox, questions, limit=_FUSION_DEPTH, max_bytes=50_000)}
    if options.model:
        search = baselines.VectorSearch(options.model, vault["notes"], vector_cache)
        results[_VECTORS] = [RecallResult(search.rank_notes(question, _FUSION_DEPTH)) for question in questions]
        pairs = zip(results[_LEXICAL], results[_VECTORS], strict=True)
        results[_FUSION] = [
            RecallResult(baselines.fuse_rankings(lexical.notes, vectors.notes)) for lexical, vectors in pairs
        ]
        results[_SEMANTIC] = _run_recall(sandbox.enable_embeddings(options.model), questions)
    return results


def _format_abstention_rates(name, answers):
    """Format the rates of relevance `none` (no notes) and `weak` (notes with a warning)."""
    return " / ".join(
        check_percentage(name, [answer.relevance == relevance for answer in answers]) for relevance in ("none", "weak")
    )


def _list_top_hits(queries, answers, top_k):
    pairs = zip(queries, answers, strict=True)
    return [not set(query["gold"]).isdisjoint(answer.notes[:top_k]) for query, answer in pairs]


def _format_scores(name, method, queries, answers):
    if not answers:
        return "not run"
    min_percent = _MIN_TOP_THREE_PERCENT.get(name, _DEFAULT_MIN_PERCENT) if method == _SEMANTIC else 0
    top_one = check_percentage(name, _list_top_hits(queries, answers, 1))
    top_three = check_percentage(f"recall, {name}", _list_top_hits(queries, answers, 3), min_value=min_percent)
    return f"{top_one} / {top_three}"


def run_benchmark(options, make_temp_dir):
    print_heading("Recall quality: answer first / in the top three", "Set", "Questions", *_METHODS)
    datasets = recall_datasets.load_test_datasets(options)
    abstention_rows = []
    for name, vaults in recall_datasets.filter_datasets(options, datasets).items():
        small_talk = [] if name == "english" else recall_datasets.sample_small_talk(datasets)
        unanswerable = recall_datasets.OFF_TOPIC + small_talk
        queries, answers, off_topic = [], defaultdict(list), defaultdict(list)
        with shelve.open(str((options.vectors or make_temp_dir()) / name)) as vector_cache:
            for vault in vaults:
                sandbox = Sandbox(make_temp_dir()).run_setup().add_notes(vault["notes"])
                questions = [query["text"] for query in vault["queries"]]
                queries += vault["queries"]
                results_by_method = _run_all_methods(options, sandbox, vault, questions + unanswerable, vector_cache)
                for method, results in results_by_method.items():
                    answers[method] += results[: len(questions)]
                    off_topic[method] += results[len(questions) :]
        print_row(name, len(queries), *(_format_scores(name, method, queries, answers[method]) for method in _METHODS))
        result_groups = off_topic[_LEXICAL], answers[_LEXICAL], off_topic[_SEMANTIC], answers[_SEMANTIC]
        abstention_rows.append([name, *(_format_abstention_rates(name, group) for group in result_groups)])

    columns = "Words alone: off topic", "Answerable", "With meaning: off topic", "Answerable"
    print_heading("Nothing fits: no notes / notes with a warning", "Set", *columns)
    for cells in abstention_rows:
        print_row(*cells)
