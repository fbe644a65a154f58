"""Measure how often trigger phrases detect what should be remembered, and their false positives on ordinary prompts."""

import subprocess
import tomllib
from pathlib import Path

from benchmarks.timing import check_target, print_heading, print_row
from vaultline.core.cache import Cache
from vaultline.lifecycle.sessions import triggers
from vaultline.policies import loader


def _format_count(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"


def _measure_labelled_prompts(policy):
    print_heading("Signals", "Language", "Right signal", "Requests saved", "Ordinary: false alarms", "Others: saved")
    datasets = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text(encoding="utf-8"))
    for language, prompts_by_label in datasets.items():
        detections = [
            (label, triggers.detect_triggers(prompt, policy))
            for label, prompts in prompts_by_label.items()
            for prompt in prompts
        ]
        print_row(
            language,
            _format_count([label in result.triggers for label, result in detections if label != "ordinary"]),
            _format_count([bool(result.sentences) for label, result in detections if label == "remember"]),
            _format_count([bool(result.triggers) for label, result in detections if label == "ordinary"]),
            _format_count([bool(result.sentences) for label, result in detections if label != "remember"]),
        )


def _measure_commit_subjects(policy, projects):
    print_heading("Commit subjects as prompts", "Project", "Subjects", "Silent", "Saved")
    for project in projects:
        log = subprocess.check_output(["git", "-C", project, "log", "--no-merges", "--format=%s"])
        detections = [
            triggers.detect_triggers(subject, policy) for subject in set(log.decode(errors="replace").splitlines())
        ]
        silent_percent = 100 * sum(not result.triggers for result in detections) / len(detections)
        saved_count = sum(bool(result.sentences) for result in detections)
        print_row(
            project.name,
            f"{len(detections):,}",
            check_target(f"signals, {project.name}", silent_percent, "%", min_value=97),
            saved_count,
        )


def run_benchmark(options, make_temp_dir):
    policy = loader.load_policy(Cache(str(make_temp_dir())))
    _measure_labelled_prompts(policy)
    if options.project:
        _measure_commit_subjects(policy, options.project)
