import json
import re

import pytest

from tests.samples import SENTENCE, SOUL, TERMS, make_token
from tests.support import PROGRAM, needs_sh, posix_only, read_tree
from vaultline.cli import app

SUBCOMMANDS = [f"task {name}" for name in ("add", "list", "claim", "release", "done")]
SUBCOMMANDS += [f"policy {name}" for name in ("show", "explain", "schema")]


def test_every_command_has_help_with_an_example_and_json(repo):
    root_help = repo.run("--help").out
    for name in [*app.COMMAND_MODULES, *SUBCOMMANDS, "folder add", "folder remove", "folder list"]:
        output = repo.run(*name.split(), "--help").out
        assert re.search(rf"Example:\s+vaultline {name}", output)
        assert f"  {name.split()[0]} " in root_help
        assert "--json" in output or name in ("task", "policy", "meaning", "folder")


@pytest.mark.parametrize(
    ("line", "code"), [("check --staged --history", 2), ("recall", 2), ("nonsense", 2), ("brief", 3), ("sweep", 3)]
)
def test_json_error_is_single_object(repo, line, code):
    assert list(repo.run_json(*line.split(), code=code)) == ["error"]


@needs_sh
def test_demo_has_no_side_effects_inside_repository(repo):
    original_files, machine = read_tree(repo.machine.directory), repo.machine
    output = repo.run_process(PROGRAM, "demo", env={"TMPDIR": str(repo.root)}).out
    assert output.index('blocked a call: "Never force-push') < output.index("Answer briefly")
    assert "Floats lost a cent" in output.partition("$ cat billing/refunds.py")[2].partition("$ vaultline")[0]
    assert "plan.md:3  vault-text" in output
    assert read_tree(machine.directory) == original_files
    assert output.index("Remember that we stay") < output.index("vaultline approve n-") < output.index("We remain on")
    assert "No note clearly fits" not in output


@posix_only
def test_broken_pipe_prints_no_error(repo):
    with repo.start_process(PROGRAM, "policy", "show") as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@posix_only
def test_check_escapes_file_name_in_every_format(repo):
    repo.stage_files({(name := "[a](b) {0},x:%\n::stop-commands::\x1b[2J"): make_token()})
    text, github, sarif = (
        repo.run("check", "--format", output_format, code=1).out for output_format in ("text", "github", "sarif")
    )
    assert "\x1b" not in text + github
    assert "\n::stop" not in text + github
    assert github.startswith("::error file=[a](b) {0}%2Cx%3A%25%0A%3A%3Astop-commands%3A%3A\\x1b[2J,line=1,")
    (result,) = json.loads(sarif)["runs"][0]["results"]
    assert re.fullmatch(r"[\w%-]+", result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])
    assert repo.list_findings() == [("secret", name)]


def test_output_never_contains_secret_or_private_text(project):
    sensitive_text = f"{SENTENCE} {make_token()}"
    project.append_line(TERMS, "- Zorblatt")
    project.append_line(SOUL, sensitive_text)
    for name, content in {
        "a": f"---\n{sensitive_text}\nstatus: x\n---\n",
        "b": f"---\nstatus: {sensitive_text}\n---\n",
        make_token(): "c",
    }.items():
        project.write_note(f"{name}.md", content)
    project.commit({"a.txt": sensitive_text, f"Zorblatt-{make_token()}.txt": "x"}, sensitive_text)
    project.git("branch", f"zorblatt-{make_token()}")
    command_lines = [
        "doctor",
        "budget",
        "context",
        "brief --check",
        "review",
        "inspect a.txt",
        "allow --existing --reason a",
    ]
    command_lines = [
        f"prepublish --format {output_format}" for output_format in ("text", "json", "sarif", "github")
    ] + command_lines
    outputs = [project.run(*line.split(), code=None).text for line in command_lines]
    outputs += [project.run("new-candidate", "--title", "A", "--body", sensitive_text, code=1).text]
    outputs += [
        project.run_hook("SessionStart")["systemMessage"],
        project.get_denial("Write", file_path="b", content=sensitive_text),
    ]
    project.write(".vaultline.toml", f'[files]\nmax_bytes = "{sensitive_text}"')
    outputs += [project.run("policy", "show", code=3).text]
    assert [output for output in outputs if re.search(f"(?i){make_token()[4:20]}|supplier|zorblatt", output)] == []
