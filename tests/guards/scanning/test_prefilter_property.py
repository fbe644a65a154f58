"""Property test: for random edits, scanning only the hunks gives the same findings as scanning whole files."""

import base64
import html
import json
import random
import urllib.parse

import pytest

from tests.samples import TERMS, make_prose, make_token
from vaultline.guards.scanning import prefilter

FILE_COUNT = 150
SENTENCES = [make_prose(word_count, seed).replace(".", "") for seed, word_count in enumerate((6, 9, 14))]
CLASSES = "mx-auto px-4 py-2 text-sm font-bold text-gray-700 hover:bg-gray-100 md:px-6 md:py-3 lg:text-base a b c d e"


def format_element(words):
    return f'<span\n  class="{CLASSES}"\n  title="{CLASSES}"\n>\n  {words}\n</span>\n'


LINE_FORMATS = {
    "plain": lambda words: f"{words}\n",
    "comment": lambda words: f"    # {words}\n",
    "element": format_element,
    "escaped element": lambda words: html.escape(format_element(words)),
    "JSON element": lambda words: json.dumps(format_element(words))[1:-1].replace("<", "\\u003c") + "\n",
    "percent element": lambda words: urllib.parse.quote(format_element(words), safe="\n"),
    "base64 element": lambda words: base64.b64encode(format_element(words).encode()).decode() + "\n",
    "link": lambda words: f"[{words}](../{CLASSES.replace(' ', '/') * 3})\n",
    "grep output": lambda words: f"src/{CLASSES.replace(' ', '/').replace(':', '')}.py:120: {words}\n",
    "blank lines": lambda words: words + "\n" * 300,
    "rule": lambda words: f"{words}\n{'- ' * 200}\n",
    "entities": lambda words: f"{words}\n{'&nbsp;' * 60}\n",
    "wide": lambda words: f"{words}\n{' ' * 90}\n".encode("utf-16-le").decode(),
    "binary": lambda words: f"{words:<31}\n" + "a b c d \1\2\n" * 30,
}


def generate_edit(rng):
    """Return a file before and after an edit that may complete a private sentence, a private term or a secret."""
    format_line = rng.choice(list(LINE_FORMATS.values()))
    words = rng.choice([*SENTENCES, *SENTENCES, "Zorvane Holdings", f"key {make_token(rng.random())}"]).split()
    step = rng.choice((1, 2))
    lines = [format_line(" ".join(words[start : start + step])) for start in range(0, len(words), step)]
    head, tail = ([f"<p>Paragraph {index} is public.</p>\n" for index in range(rng.choice((0, 60)))] for _ in range(2))
    start = rng.choice((0, rng.randrange(len(lines)), len(lines) // 3 + 1))
    end = rng.choice((start, start + len(lines) // 2, len(lines)))
    replacement = rng.choice(([], [format_line("other")] * 30))
    return "".join(head + lines[:start] + replacement + lines[end:] + tail), "".join(head + lines + tail)


@pytest.mark.parametrize("seed", range(3))
def test_prefilter_matches_whole_file_scan(project, monkeypatch, seed):
    project.write_note("deal.md", ".\n\n".join(SENTENCES))
    project.append_line(TERMS, "- Zorvane Holdings")
    rng = random.Random(seed)
    edits = {f"{index}.txt": generate_edit(rng) for index in range(FILE_COUNT)}
    project.run("index")
    project.commit({path: before for path, (before, _) in edits.items()})
    project.stage_files({path: after for path, (_, after) in edits.items()})
    actual = project.list_findings("--staged")
    monkeypatch.setattr(prefilter, "filter_entries", lambda entries, *_: entries)
    expected = project.list_findings("--staged")
    assert FILE_COUNT / 5 < len(expected) < FILE_COUNT
    assert actual == expected
