"""Over random histories and note edits, a warm cache yields the same findings as an empty cache."""

import random

import pytest

from tests.samples import TERMS, make_prose, make_token
from tests.support import write_file
from vaultline.core import text
from vaultline.guards.sources import commits

SENTENCES = [make_prose(10, seed) for seed in range(6)]
TERM = "Zorvane"
STEP_COUNT = 30


def apply_random_step(rng, project, other_project):
    sentence = rng.choice(SENTENCES)
    name = f"{rng.randrange(3)}.md"
    match rng.choice(["commit"] * 4 + ["note"] * 3 + ["record", "synced", "other", "term", "amend", "branch", "log"]):
        case "commit":
            content = rng.choice([sentence, sentence, sentence, "public", TERM, make_token()])
            project.commit({name: content}, message=rng.choice(["Change", "Change", sentence]))
        case "note":
            label = rng.choice(["", "", "---\nshareable: true\n---\n"])
            project.write_note(name, label + "\n\n".join(rng.sample(SENTENCES, rng.randrange(3))))
        case "record":
            project.run("new-candidate", "--title", "Idea", "--body", sentence, code=None)
        case "synced":
            project.write_note(f"synced-{name}", f"---\nid: n-000000000{name[0]}\ndevice: other\n---\n{sentence}\n")
        case "other":
            other_project.write_note(name, sentence)
        case "term":
            write_file(project.vault / TERMS, rng.choice([f"- {TERM}\n", "None.\n"]))
        case "amend":
            project.git("commit", "-q", "--amend", "--allow-empty", "--no-verify", "-m", f"Amend {rng.random()}")
            project.git("reflog", "expire", "--expire=now", "--all")
            project.git("prune", "--expire=now")
        case "branch":
            project.git("checkout", "-qB", f"branch{name[0]}", rng.choice(["HEAD", "main"]))
        case "log":
            rng.choice([project.root / ".git/vaultline/tips", *project.machine.state.glob("readings/*")]).unlink(True)


@pytest.mark.parametrize("seed", range(4))
def test_warm_cache_matches_empty_cache(project, monkeypatch, seed):
    monkeypatch.setattr(commits, "_MIN_COMMITS_FOR_ANCESTRY", 1)
    other_project = project.machine.create_repo("client").run_setup()
    rng = random.Random(seed)
    finding_counts = set()
    for step in range(STEP_COUNT):
        apply_random_step(rng, project, other_project)
        warm_findings = project.run_json("check", "--history", code=None)["findings"]
        cache_path = project.machine.cache / f"checked-commits-{text.hash_crc32(str(project.root / '.git'))}"
        warm_cache = cache_path.read_bytes()
        cache_path.unlink()
        assert project.run_json("check", "--history", code=None)["findings"] == warm_findings, step
        write_file(cache_path, warm_cache)
        finding_counts.add(len(warm_findings))
    assert len(finding_counts) > 1
