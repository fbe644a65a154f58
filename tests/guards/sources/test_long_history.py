"""Findings name the introducing commit when a long history is scanned in several processes and rounds."""

import json
import sys

import pytest

from tests.samples import make_token

COMMIT_COUNT = 1400
CHECK_SCRIPT = """
from vaultline.cli import entry
from vaultline.guards.sources import commits
commits._ENTRIES_PER_ROUND = {}
entry.main()
"""


def format_data_command(content):
    return f"data {len(content)}\n{content}\n"


def add_history(repo, changes, messages):
    """Import `COMMIT_COUNT` commits and return their ids, oldest first.

    `changes` and `messages` are keyed by commit index; content None deletes a file. Each commit also edits two clean
    files.
    """
    stream = ""
    for index in range(COMMIT_COUNT):
        stream += f"commit refs/heads/long\ncommitter A <a@example.com> {index + 1} +0000\n"
        stream += format_data_command(messages.get(index, "Change"))
        edits = {"log.txt": f"line {index}", f"many/{index % 50}.txt": f"edit {index}"}
        for path, content in (edits | changes.get(index, {})).items():
            stream += f"D {path}\n" if content is None else f"M 100644 inline {path}\n{format_data_command(content)}"
    repo.git("fast-import", "--quiet", stdin=stream)
    return repo.git("rev-list", "--reverse", "long").split()


@pytest.mark.parametrize("entries_per_round", [50_000, 1000])
def test_findings_have_introducing_commit_and_sort_oldest_first(repo, entries_per_round):
    changes = {
        100: {"z.txt": make_token()},
        200: {"z.txt": "gone"},
        300: {"log.txt": f"line 299\n{make_token()}"},
        700: {"a.txt": f"old\n{make_token()}"},
        1100: {"a.txt": None, "moved/b.txt": f"old\n{make_token()}"},
        1200: {"z.txt": make_token(), ".env": "A=1"},
    }
    commits = add_history(repo, changes, messages={500: f"Use {make_token()}"})
    command = (sys.executable, "-c", CHECK_SCRIPT.format(entries_per_round), "check", "--history", "--json")
    report = json.loads(repo.run_process(*command, code=1).out)
    actual = [(commits.index(finding["commit"]), finding["path"]) for finding in report["findings"]]
    assert actual == [(100, "z.txt"), (300, "log.txt"), (500, "(message)"), (700, "a.txt"), (1200, ".env")]
