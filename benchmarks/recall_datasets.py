"""The notes and queries on which recall is measured."""

import json
import random
import tomllib
from pathlib import Path

_BUILTIN_DATA = tomllib.loads(Path(__file__).with_name("notes.toml").read_text(encoding="utf-8"))
GENERIC_PROMPTS = """Fix the failing test in the parser|Add a flag to skip the cache|Why is this query so slow?|\
Rename this function and update the callers|Write a commit message for these changes|continue|yes, go ahead|\
What does this error mean?|Refactor the upload handler into smaller functions|Run the tests again|\
Make the header sticky on small screens|Explain how the scheduler works|Update the dependencies|thanks, looks good|\
Can you help me plan the next release?|Undo the last change|Review my pull request|Add type hints to this module|\
The build is broken on Windows, take a look|Write documentation for the public API""".split("|")  # noqa: SIM905
OFF_TOPIC = _BUILTIN_DATA["off_topic"] + GENERIC_PROMPTS


def load_external_datasets(options):
    """Return each dataset in `options.data` by name, as a list of vaults."""
    paths = sorted(options.data.glob("*.json")) if options.data else []
    return {path.stem: json.loads(path.read_bytes()) for path in paths}


def load_test_datasets(options):
    """Return the built-in dataset, and the external ones with odd-indexed queries only. Even ones are for tuning."""
    datasets = {"project": [build_project_dataset()]}
    for name, vaults in load_external_datasets(options).items():
        datasets[name] = [vault | {"queries": vault["queries"][1::2]} for vault in vaults]
    return datasets


def sample_small_talk(datasets):
    """Return up to 50 queries about the people in the conversations, which no other dataset can answer."""
    questions = [query["text"] for vault in datasets.get("english", []) for query in vault["queries"]]
    return random.Random(0).sample(questions, min(len(questions), 50))


def filter_datasets(options, datasets):
    return {name: vaults for name, vaults in datasets.items() if not options.set or name in options.set}


def build_project_dataset():
    notes, queries = {}, []
    for number, note in enumerate(_BUILTIN_DATA["notes"]):
        name = f"note-{number}.md"
        notes[name] = f"# {note['title']}\n\n{note['body']}\n"
        queries += [{"text": question, "gold": [name]} for question in note["questions"]]
    return {"notes": notes, "queries": queries}
