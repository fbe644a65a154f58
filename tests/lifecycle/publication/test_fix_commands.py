"""Each command that a finding recommends works, and clears the finding."""

import re

import pytest

from tests.samples import SENTENCE, SOUL, make_prose
from tests.support import write_file


def create_note(project, state):
    if state == "profile":
        project.append_line(SOUL, SENTENCE)
    elif state == "outside the working set":
        write_file(project.vault / "Untitled.md", f"# Deal\n\n{SENTENCE}")
    elif state == "external directory":
        project.run("folder", "add", write_file(project.machine.home / "notes/deal.md", f"# Deal\n\n{SENTENCE}").parent)
    elif state == "another project":
        project.machine.create_repo("client").run_setup().propose_note("Deal", SENTENCE)
    elif state == "edited out":
        project.write_note("deal.md", f"# Deal\n\n{SENTENCE}")
        project.run("index")
        project.write_note("deal.md", make_prose(20))
    else:
        note_id = project.propose_note("Deal", SENTENCE)["id"]
        if state == "two notes":
            project.write_note("deal.md", f"# Deal\n\n{SENTENCE}")
        elif state == "rejected":
            project.run("reject", note_id)
        elif state == "forgotten":
            project.run("forget", note_id, "--yes")
        elif state == "retired":
            project.approve_note(note_id)
            project.run("retire", note_id)


@pytest.mark.parametrize(
    ("state", "can_share"),
    [
        ("candidate", True),
        ("retired", True),
        ("profile", True),
        ("outside the working set", False),
        ("rejected", False),
        ("forgotten", False),
        ("edited out", False),
        ("two notes", False),
        ("external directory", False),
        ("another project", False),
    ],
)
def test_recommended_command_clears_the_finding(project, state, can_share):
    create_note(project, state)
    project.stage_files({"a.md": f"Note that {SENTENCE}"})
    (finding,) = project.run_json("check", "--staged", code=1)["findings"]
    share_match = re.search(r"`vaultline share (\S+)`", finding["fix"])
    assert bool(share_match) == can_share
    if share_match:
        project.run("share", share_match[1], "--digest", project.run_json("show", share_match[1])["digest"])
    else:
        project.run("allow", re.search(r"`vaultline allow (\w+)", finding["fix"])[1], "--reason", "Public")
    assert project.list_findings("--staged") == []
