"""The notes and scenarios on which delivery is measured, and the distractor notes that enlarge a vault."""

import json
import random
import re
import sysconfig
from pathlib import Path

from vaultline.core import text

TRIGGER_PROPERTIES = ("paths", "commands", "errors")
_PATH_TRIGGER_RATE, _COMMAND_TRIGGER_RATE, _ERROR_TRIGGER_RATE = 0.05, 0.01, 0.05
_COMMENT_BLOCK_PATTERN = r"(?m)(?:^[ \t]*# .*\n){2,}"
_SENTENCE_PATTERN = r"[A-Z][A-Za-z][\w ,'()-]{30,160}\."


def format_note(note):
    """Return the file name and Markdown of an approved note, with an id of the length that Vaultline generates."""
    note_id = f"n-{text.hash_crc32(note['id'])[:10]}"
    fields = {key: value for key, value in note.items() if key != "body" and value}
    lines = [f"{key}: {json.dumps(value)}" for key, value in (fields | {"id": note_id, "status": "approved"}).items()]
    return f"{note_id}.md", "\n".join(["---", *lines, "---", note["body"], ""])


def remove_triggers(note):
    return {key: value for key, value in note.items() if key not in TRIGGER_PROPERTIES}


def _list_comment_sentences():
    """Return the sentences of the comments in Python's standard library, which resemble lessons about code."""
    directory = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for path in directory.rglob("*.py") if "site-packages" not in path.relative_to(directory).parts)
    sentences = {}
    for path in paths:
        for block in re.findall(_COMMENT_BLOCK_PATTERN, path.read_text(encoding="utf-8", errors="replace")):
            sentences |= dict.fromkeys(re.findall(_SENTENCE_PATTERN, " ".join(block.replace("#", " ").split())))
    return list(sentences)


def generate_distractors(count, notes, tracked_paths):
    """Return `count` notes, some with a trigger: one of `tracked_paths`, a command of `notes`, or an error.

    Their text is the same for every set, so that their vectors can be cached.
    """
    sentences = _list_comment_sentences()
    commands = sorted({command for note in notes for command in note.get("commands", ())})
    text_rng, trigger_rng = random.Random(0), random.Random(1)
    distractors = []
    for number in range(count):
        start = number % (len(sentences) - 1)
        title = " ".join(sentences[start].removesuffix(".").split()[:10])
        body = f"{sentences[start + 1]} {text_rng.choice(sentences)}"
        note = {"id": f"distractor-{number}", "title": title, "kind": "lesson", "body": body}
        for key, rate, values in (
            ("paths", _PATH_TRIGGER_RATE, tracked_paths),
            ("commands", _COMMAND_TRIGGER_RATE, commands),
            ("errors", _ERROR_TRIGGER_RATE, [" ".join(body.split()[:4])]),
        ):
            if values and trigger_rng.random() < rate:
                note[key] = [trigger_rng.choice(values)]
        distractors.append(note)
    return distractors
