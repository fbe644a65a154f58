"""Measure how often the note that a turn needs reaches the model, and how many bytes are injected.

Each scenario is replayed as Claude Code's hook payloads through the handlers, in this process as in the MCP server.
"""

import json
import os
import random
import shutil
import statistics
from typing import NamedTuple
from unittest import mock

from benchmarks import delivery_sets
from benchmarks.sandbox import Sandbox
from benchmarks.timing import check_percentage, check_target, print_heading, print_row
from vaultline.core import paths, repository, text
from vaultline.hooks import hosts
from vaultline.hooks.agent import dispatch
from vaultline.lifecycle.embeddings import encoder, vector_store
from vaultline.lifecycle.sessions.escaping import escape_text
from vaultline.lifecycle.workspace import ProjectContext, Workspace

_CUES = ("prompt", "path", "command", "error")
_MIN_DELIVERED_PERCENT, _MAX_NEEDED_BYTES, _MAX_UNNEEDED_BYTES = 85, 2000, 800
_LONG_CHAT_TURNS, _LONG_CHAT_COUNT, _LATE_TURNS = 30, 5, 10


class Outcome(NamedTuple):
    cue: str
    is_delivered: bool | None
    """None if the turn needs no note."""
    byte_count: int


def build_tool_payload(root, step):
    """Return the hook payload for the result of a scenario's `step`."""
    payload = {"hook_event_name": "PostToolUse", "tool_use_id": os.urandom(8).hex()}
    if "command" not in step:
        file_path = str(root / (step.get("read") or step["edit"]))
        return payload | {"tool_name": "Read" if "read" in step else "Edit", "tool_input": {"file_path": file_path}}
    payload |= {"tool_name": "Bash", "tool_input": {"command": step["command"]}}
    if step["exit_code"]:
        error = f"Exit code {step['exit_code']}\n{step['output']}"
        return payload | {"hook_event_name": "PostToolUseFailure", "error": error}
    return payload | {"tool_response": {"stdout": step["output"], "stderr": ""}}


def _replay_chat(sandbox, scenarios, bodies):
    """Return the outcome of each of `scenarios`, as the turns of one new chat. The brief's bytes are not counted."""
    common_fields = {"cwd": str(sandbox.root), "session_id": os.urandom(8).hex()}

    def send_event(payload):
        output = dispatch.handle_event(hosts.get_host("claude").parse_event(common_fields | payload))
        return output.get("hookSpecificOutput", {}).get("additionalContext", "")

    chat_context = send_event({"hook_event_name": "SessionStart", "source": "startup"})
    outcomes = []
    for scenario in scenarios:
        payloads = [{"hook_event_name": "UserPromptSubmit", "prompt": scenario["prompt"]}]
        payloads += [build_tool_payload(sandbox.root, step) for step in scenario["steps"]]
        turn_context = "".join(map(send_event, payloads))
        chat_context += turn_context
        is_delivered = None
        if scenario["expected"]:
            body = text.collapse_whitespace(escape_text(bodies[scenario["expected"]]))
            is_delivered = body in text.collapse_whitespace(chat_context)
        outcomes.append(Outcome(scenario["cue"], is_delivered, len(text.encode_utf8(turn_context))))
    return outcomes


def _replay_chats(sandbox, chats, notes):
    """Return the outcomes of the last `_LATE_TURNS` turns of each of `chats`. Load the model if it is enabled."""
    bodies = {note["id"]: note["body"] for note in notes}
    with mock.patch.dict(os.environ, sandbox.env, clear=True):
        encoder.load_if_available(paths.get_state_dir())
        outcomes = [outcome for chat in chats for outcome in _replay_chat(sandbox, chat, bodies)[-_LATE_TURNS:]]
    sandbox.wait_for_background()
    return outcomes


def _enable_embeddings(sandbox, options):
    """Embed the notes, starting from the vectors that an earlier run of this size left in `options.vectors`."""
    with mock.patch.dict(os.environ, sandbox.env, clear=True):
        workspace = Workspace(ProjectContext(repository.find_repo(str(sandbox.root))))
        store_path = vector_store.VectorStore(workspace.vault).path
    cached_path = options.vectors and options.vectors / f"delivery-{options.notes}.sqlite"
    if cached_path and cached_path.exists():
        shutil.copy(cached_path, store_path)
    sandbox.enable_embeddings(options.model)
    if cached_path:
        options.vectors.mkdir(parents=True, exist_ok=True)
        shutil.copy(store_path, cached_path)


def _measure_variants(options, make_temp_dir, project, dataset):
    """Yield the name and the outcomes of each variant."""
    scenarios = dataset["scenarios"]
    chats = [[scenario] for scenario in scenarios]
    rng = random.Random(0)
    long_chats = [rng.sample(scenarios, min(_LONG_CHAT_TURNS, len(scenarios))) for _ in range(_LONG_CHAT_COUNT)]
    variants = {"": dataset["notes"]}
    if not options.notes:
        variants[", no trigger properties"] = list(map(delivery_sets.remove_triggers, dataset["notes"]))
    for suffix, notes in variants.items():
        sandbox = Sandbox(make_temp_dir(), project).run_setup()
        if options.notes > len(notes):
            tracked_paths = sandbox.run("git", "ls-files").splitlines()
            notes = notes + delivery_sets.generate_distractors(options.notes - len(notes), notes, tracked_paths)
        sandbox.add_notes(dict(map(delivery_sets.format_note, notes))).run_json("index")
        yield f"meaning off{suffix}", _replay_chats(sandbox, chats, notes)
        _enable_embeddings(sandbox, options)
        yield f"meaning on{suffix}", _replay_chats(sandbox, chats, notes)
        if not suffix:
            yield (
                f"meaning on, last {_LATE_TURNS} of {_LONG_CHAT_TURNS} turns",
                _replay_chats(sandbox, long_chats, notes),
            )


def _print_outcomes(set_name, variant, outcomes, has_targets):
    needed = [outcome for outcome in outcomes if outcome.is_delivered is not None]
    unneeded = [outcome for outcome in outcomes if outcome.is_delivered is None]
    label = f"delivery, {set_name}, {variant}"

    def check_bytes(turns, max_bytes):
        mean_bytes = statistics.fmean(turn.byte_count for turn in turns) if turns else 0
        return check_target(label, mean_bytes, " bytes", max_bytes if has_targets else float("inf"))

    print_row(
        set_name,
        variant,
        check_percentage(label, [turn.is_delivered for turn in needed], _MIN_DELIVERED_PERCENT * has_targets),
        *(check_percentage(label, [turn.is_delivered for turn in needed if turn.cue == cue]) for cue in _CUES),
        check_bytes(needed, _MAX_NEEDED_BYTES),
        check_bytes(unneeded, _MAX_UNNEEDED_BYTES),
    )


def run_benchmark(options, make_temp_dir):
    projects = {project.resolve().name: project for project in options.project}
    title = f"Delivery at {options.notes:,} notes" if options.notes else "Delivery"
    print_heading(title, "Set", "Variant", "Delivered", *map(str.capitalize, _CUES), "Needs a note", "Needs none")
    outcomes_by_variant = {}
    for path in options.scenarios:
        if path.stem not in projects:
            raise SystemExit(f"{path.name} needs a --project whose directory is named {path.stem}")
        dataset = json.loads(path.read_bytes())
        for variant, outcomes in _measure_variants(options, make_temp_dir, projects[path.stem], dataset):
            _print_outcomes(path.stem, variant, outcomes, has_targets=False)
            outcomes_by_variant.setdefault(variant, []).extend(outcomes)
    for variant, outcomes in outcomes_by_variant.items():
        _print_outcomes("all", variant, outcomes, has_targets=variant == "meaning on" and not options.notes)
