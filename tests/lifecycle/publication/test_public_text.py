"""Commands, code and well-known licences in a note are not private. Data is, however it is formatted."""

import json

import pytest

from tests.samples import KOREAN, SENTENCE, make_prose
from tests.support import ROOT, read_file
from vaultline.core.cache import Cache
from vaultline.guards.matching.tokenizer import split_passages
from vaultline.policies import loader

COMMAND = "docker compose --profile integration up --detach postgres redis mailhog && pytest -m integration --maxfail 3"
SOURCE = "def retry_upload(bucket, payload):\n    delay = backoff_policy.compute(payload.attempts, jitter=ceiling)\n    return bucket.transfer(payload, after=delay)"  # noqa: E501
CONFIG = "services:\n  postgres:\n    image: postgres:17\n    restart: unless-stopped\n    shm_size: 256mb\n    healthcheck:\n      interval: 5s\n      retries: 10"  # noqa: E501
DOCKERFILE = "RUN apt-get update && apt-get install -y --no-install-recommends build-essential libpq-dev pkg-config"
LICENCE = read_file(ROOT / "LICENSE").split("\n\n", 2)[2]
PEOPLE = [
    ("Sample Alpha", "engineer", 214000),
    ("Dummy Bravo", "designer", 181000),
    ("Placeholder Charlie", "recruiter", 99000),
]
CSV = "\n".join(",".join(map(str, row)) for row in PEOPLE)
JSON = json.dumps([dict(zip(("name", "role", "salary"), row, strict=True)) for row in PEOPLE], indent=1)
YAML = "\n".join(f"- name: {name}\n  role: {role}\n  salary: {salary}" for name, role, salary in PEOPLE)
SQL = "INSERT INTO staff VALUES\n" + ",\n".join(map(repr, PEOPLE))
PLAIN_TABLE = "globex   platinum  renewing\ninitech  silver    churning\nhooli    bronze    unpaid"


def format_fenced(block, language=""):
    return f"For reference:\n\n```{language}\n{block}\n```\n"


def format_indented(block):
    return "For reference:\n\n" + "".join(f"    {line}\n" for line in block.split("\n"))


PUBLIC_CASES = {
    "command in a fence": (format_fenced(COMMAND), COMMAND),
    "command in a span": (f"Run `{COMMAND}` first.", COMMAND),
    "command on its own line": (f"To test:\n{COMMAND}\n", COMMAND),
    "command in a list": (f"- $ {COMMAND}\n", COMMAND),
    "tagged source": (format_fenced(SOURCE, "python"), SOURCE),
    "untagged source": (format_fenced(SOURCE), SOURCE),
    "indented source": (format_indented(SOURCE), SOURCE),
    "configuration": (format_fenced(CONFIG, "yaml"), CONFIG),
    "indented Dockerfile": (format_indented(DOCKERFILE), DOCKERFILE),
    "licence": (f"# Licence\n\n{LICENCE}", LICENCE),
}
PRIVATE_CASES = {
    "CSV": (format_fenced(CSV, "csv"), CSV),
    "untagged CSV": (format_fenced(CSV), CSV),
    "JSON": (format_fenced(JSON, "json"), JSON),
    "YAML": (format_fenced(YAML, "yaml"), YAML),
    "SQL rows": (format_fenced(SQL, "sql"), SQL),
    "table with no names": (format_fenced(PLAIN_TABLE, "text"), PLAIN_TABLE),
    "command output": (format_fenced(f"$ psql -c 'table accounts'\n{PLAIN_TABLE}", "console"), PLAIN_TABLE),
    "fenced prose": (format_fenced(SENTENCE), SENTENCE),
    "fenced Korean": (format_fenced(KOREAN), KOREAN),
    "indented prose": (format_indented(SENTENCE), SENTENCE),
    "sentence in a span": (f"They said `{SENTENCE}`", SENTENCE),
    "sentence in a command": (f"git commit -m '{SENTENCE}'", SENTENCE),
    "sentence around a span": (f"{SENTENCE[:40]} `{COMMAND}` {SENTENCE[40:]}",) * 2,
    "sentence beside a licence": (f"{LICENCE.strip()} {SENTENCE}", SENTENCE),
}


@pytest.mark.parametrize("name", [*PUBLIC_CASES, *PRIVATE_CASES])
def test_note_content_is_classified(project, name):
    note, copy = (PUBLIC_CASES | PRIVATE_CASES)[name]
    project.write_note("note.md", note)
    result = project.run("check", "--text", "-", stdin=f"Copied:\n{copy}", code=None)
    assert result.code == (name in PRIVATE_CASES)


def test_legacy_project_passage_keys_match_sentence_with_code_span(project):
    sentence = f"{make_prose(8)} `make release notes` {make_prose(4, 1)}."
    salt = project.run_json("show", "00-system/MANIFEST.md")["properties"]["agent_profile_id"]
    ((key, *_),) = split_passages([sentence], False, salt, loader.load_policy(Cache(str(project.machine.cache))))
    project.write_note(
        "own.md", f"---\nid: n-0123456789\nproject_passages: '{key[:10]}'\n---\n{sentence}\n\n{SENTENCE}"
    )
    project.stage_files({"own.txt": sentence, "leak.txt": SENTENCE})
    assert project.list_findings("--staged") == [("vault-text", "leak.txt")]
