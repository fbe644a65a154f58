"""A finding that the remote already has does not block again when history is rewritten. A new one does."""

import pytest

from tests.samples import SENTENCE, TERMS, make_marker, make_token
from tests.support import needs_sh

pytestmark = needs_sh
FILLER = "".join(f"line {number}\n" for number in range(30))
FIXTURE = f"{FILLER}{make_token()}\n\n{SENTENCE}\n\nAsk Initech\n"
MESSAGE = f"Add a fixture for Initech\n\n{make_token(1)}"


@pytest.fixture
def feature(project):
    """Check out `feature`, pushed with findings in a file and a commit message. `main` has diverged from it."""
    project.write_note("deal.md", f"# Deal\n\n{SENTENCE}")
    project.append_line(TERMS, "- Initech")
    project.run("index")
    project.add_remote()
    project.commit({"shared.txt": FILLER})
    project.git("branch", "feature")
    project.commit({"other.txt": "fine"})
    project.git("checkout", "-q", "feature")
    project.commit({"fixture.txt": FIXTURE, ".env": "A=1"}, message=MESSAGE)
    project.git("push", "-q", "--no-verify", "origin", "main", "feature")
    return project


REWRITES = {
    "amend": [("commit", "--amend", "-m", f"{MESSAGE}\n\nReworded")],
    "rebase": [("rebase", "main")],
    "rename in an amend": [("mv", "fixture.txt", "moved.txt"), ("commit", "--amend", "--no-edit")],
    "rename over a file": [("mv", "-f", "fixture.txt", "shared.txt"), ("commit", "-m", "Move")],
    "soft reset": [("reset", "--soft", "HEAD~"), ("commit", "-m", "Again")],
    "squash merge": [("checkout", "main"), ("merge", "--squash", "feature"), ("commit", "-m", "Squash")],
    "merge": [("checkout", "main"), ("merge", "--no-edit", "feature")],
    "rename in a merge": [
        ("checkout", "main"),
        ("merge", "--no-commit", "feature"),
        ("mv", "fixture.txt", "moved.txt"),
        ("commit", "--no-edit"),
    ],
}


@pytest.mark.parametrize("name", REWRITES)
def test_rewritten_finding_does_not_block(feature, name):
    for command in REWRITES[name]:
        feature.git(*command)
    feature.git("push", "--force", "origin", "HEAD")
    assert feature.git("rev-parse", "HEAD") in feature.git("ls-remote", "origin")


def test_new_findings_in_a_rewritten_commit_block(feature):
    feature.stage_files({"copy.txt": make_token(), "fixture.txt": FIXTURE + make_token(2), ".env": "A=2"})
    feature.git("commit", "--amend", "--no-verify", "-m", "Initech is leaving")
    output = feature.git("push", "--force", "origin", "HEAD", code=1)
    actual = {line.split("  ")[0] for line in output.splitlines() if "(commit" in line}
    assert actual == {"(message):1", ".env", "copy.txt:1", "fixture.txt:36"}


def test_published_marker_still_blocks(feature):
    feature.commit({"note.md": make_marker()})
    feature.git("push", "-q", "--no-verify", "origin", "feature")
    feature.git("commit", "--amend", "--no-verify", "-m", "Reworded")
    assert "private-marker" in feature.git("push", "--force", "origin", "HEAD", code=1)


def test_stale_tracking_ref_does_not_suppress_finding(feature):
    feature.git("-C", feature.git("remote", "get-url", "origin"), "branch", "-D", "feature")
    for command in REWRITES["squash merge"]:
        feature.git(*command)
    assert "fixture.txt:31  secret" in feature.git("push", "origin", "main", code=1)
