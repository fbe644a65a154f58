"""A check that is large enough to use worker processes reports every type of hit."""

from tests.samples import SENTENCE, TERMS, make_marker, make_token
from tests.support import PROGRAM


def test_worker_processes_return_every_hit_type(project):
    project.write_note("fee.md", f"# Fee\n\n{SENTENCE}\n")
    project.append_line(project.vault / TERMS, "- Zorvane")
    leaks = {
        "a.txt": SENTENCE,
        "b.txt": "Zorvane",
        "c.txt": make_token(),
        "d.txt": make_marker(),
        "e.7z": b"7z\xbc\xaf\x27\x1c",
    }
    project.stage_files({f"filler/{index}.txt": f"line {index}" for index in range(500)} | leaks)
    output = project.run_process(PROGRAM, "check", "--staged", code=None).text
    expected = ("a.txt:1  vault-text", "b.txt:1  private-term", "c.txt:1  secret", "d.txt:1  private-marker", "e.7z")
    assert [item for item in expected if item not in output] == []
