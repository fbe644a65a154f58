"""Writing, validating, approving and showing the triggers of a note."""

import io

import pytest
from ruamel.yaml import YAML

from tests.samples import SENTENCE, make_token
from tests.support import read_file, write_file

RULE = ("Keep the history", "Other people have pulled it.")
ENFORCED = ("--command", "git push --force", "--enforce", "always")
DENIAL = "Denies every matching call: running `git push --force`"


def get_triggers(project, note):
    description = project.run_json("show", note["id"])
    return {key: description[key] for key in ("paths", "commands", "errors", "enforce") if description[key]}


def is_write_denied(project, path):
    tool_input = {"file_path": str(project.root / path), "content": ""}
    response = project.run_hook("PreToolUse", "claude", tool_name="Write", tool_input=tool_input)
    return response.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


def test_remember_stores_and_reports_triggers(project):
    result = project.run("remember", RULE[1], *ENFORCED, "--path", "*.sql", "--error", "non-fast-forward")
    assert f"{DENIAL}; editing `*.sql`" in result.out
    (row,) = project.run_json("list")["notes"]
    expected = {"paths": ["*.sql"], "commands": ["git push --force"], "errors": ["non-fast-forward"]}
    assert row == row | expected | {"enforce": "always"}
    assert "Given to the agent on: the error `non-fast-forward`" in project.run("show", row["id"]).out


def test_invalid_triggers_are_refused_without_quoting_them(project):
    options_by_cause = {
        "needs `paths` or `commands`": ("--error", "Quill", "--enforce", "once"),
        "value 2 of `commands` is empty": ("--command", "make", "--command", " "),
        "several commands": ("--command", "cd Quill && make"),
        "does not start with a program": ("--command=--Quill",),
        "outside the repository": ("--path", project.machine.home / "Quill.py"),
        "is outside": ("--path", "../Quill.py"),
        "of `paths` is outside": ("--path", "Z:\\work\\Quill.py"),
        "starts with an exclusion": ("--path", "!Quill"),
        "over the limit of 200 bytes": ("--error", "Quill " * 40),
        "21 values": [f"--path=Quill{number}" for number in range(21)],
        "takes no `paths`": ("--target", "project", "--path", "Quill"),
        "holds a secret": ("--error", f"Quill {make_token()}"),
    }
    for cause, options in options_by_cause.items():
        result = project.run("new-candidate", "--title", "A rule", "--body", "Text.", *options, code=None)
        assert cause in result.err
        assert "Quill" not in result.text
    assert project.run_json("review")["items"] == []


def test_paths_are_stored_relative_to_repository_root(project):
    for path in ("web/auth/sessions.py", "web/[id]/page.tsx", "docs/guide.md"):
        project.write(path, "")
    expected_by_value = {
        str(project.root / "docs" / "guide.md"): "docs/guide.md",
        "auth/sessions.py": "web/auth/sessions.py",
        "auth\\*.ts": "web/auth/*.ts",
        "./new.py": "web/new.py",
        "../setup.cfg": "/setup.cfg",
        "[id]/*.tsx": "web/\\[id\\]/*.tsx",
        "docs/*.txt": "docs/*.txt",
        "/docs/": "/docs/",
        "migrations/": "migrations/",
        "!./auth/": "!web/auth/",
    }
    note = project.enter_directory("web").run_json("remember", RULE[1], *(f"--path={v}" for v in expected_by_value))
    assert get_triggers(project, note) == {"paths": list(expected_by_value.values())}


def test_normalized_paths_are_enforced(project):
    project.write("web/[id]/page.tsx", "")
    options = ("--path=./[id]/", "--path=../setup.cfg", "--path=#notes", "--enforce=always")
    project.enter_directory("web").run("remember", RULE[1], *options)
    project.write_note("cursor.md", "---\nglobs: *.sql\nenforce: always\n---\nAdd a rollback.")
    for path in ("web/[id]/page.tsx", "setup.cfg", "web/#notes", "a.sql"):
        assert is_write_denied(project, path), path
    assert not is_write_denied(project, "web/setup.cfg")


def test_path_with_missing_directory_warns(project):
    assert "matches no file yet" in project.propose_note(*RULE, "--path", "scr/*.py")["warnings"][0]
    assert "warnings" not in project.propose_note("Typing", "Annotate everything.", "--path", "*.py")


def test_triggers_and_digest_survive_reformatted_front_matter(project):
    paths, errors = ["*.py", "!x", "{a,b}", "#x"], ["Error: a, b", "#x", 'say "no"', "null", "[x] a, b"]
    note = project.propose_note(*RULE, *(f"--path={path}" for path in paths), *(f"--error={item}" for item in errors))
    assert get_triggers(project, note) == {"paths": paths, "errors": errors}
    _, front_matter, body = read_file(note["path"]).split("---\n", 2)
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False  # block lists with minimal quoting, as Obsidian writes them
    fields = yaml.load(front_matter)
    yaml.dump({key: fields[key] for key in ("paths", "errors")}, stream)
    other_lines = (line for line in front_matter.splitlines(keepends=True) if not line.startswith(("paths", "errors")))
    write_file(note["path"], f"---\n{stream.getvalue()}{''.join(other_lines)}---\n{body}")
    description = project.run_json("show", note["id"])
    assert description["digest"] == note["digest"]
    assert description["warnings"] == []


@pytest.mark.parametrize(("old", "new"), [("enforce: once", "enforce: always"), ("*.sql", "*"), ("make", "git")])
def test_digest_covers_triggers(project, old, new):
    note = project.propose_note(*RULE, "--path", "*.sql", "--command", "make", "--enforce", "once")
    write_file(note["path"], read_file(note["path"]).replace(old, new))
    assert "has changed" in project.run("approve", note["id"], "--digest", note["digest"], code=None).err


def test_repeat_with_new_triggers_replaces_note_and_keeps_its_properties(project):
    old_note = project.remember_note(*RULE, "--kind", "lesson", "--tag", "git", "--shareable", "--path", "*.sql")
    assert not project.propose_note(*RULE, "--path", "*.sql")["stored"]
    candidate = project.propose_note(*RULE, "--error", "rejected")
    assert "adds the triggers" in candidate["notice"]
    assert project.propose_note(*RULE, "--error", "rejected")["id"] == candidate["id"]
    project.approve_note(candidate["id"])
    (row,) = project.run_json("list", "--kind", "lesson", "--tag", "git")["notes"]
    assert row["id"] != old_note["id"]
    assert row["shareable"]
    assert get_triggers(project, row) == {"paths": ["*.sql"], "errors": ["rejected"]}


def test_repeat_with_enforcement_does_not_enforce_old_paths(project):
    project.run("remember", RULE[1], "--path", "src/")
    note = project.run_json("remember", RULE[1], *ENFORCED)
    assert get_triggers(project, note) == {"commands": ["git push --force"], "enforce": "always"}
    assert "`src/`" in note["warnings"][0]


def test_remember_does_not_inherit_enforcement_from_candidate(project):
    project.propose_note(RULE[1], RULE[1], *ENFORCED)
    note = project.run_json("remember", RULE[1], "--path", "src/")
    assert get_triggers(project, note) == {"paths": ["src/"]}
    assert project.run_json("review")["items"] == []


def test_remember_with_other_kind_keeps_triggers(project):
    project.run("remember", RULE[1], *ENFORCED)
    note = project.run_json("remember", RULE[1], "--kind", "preference")
    assert note["stored"]
    assert get_triggers(project, note)["enforce"] == "always"


def test_replacement_warns_that_enforcement_ends(project):
    old_note = project.remember_note(*RULE, *ENFORCED)
    assert "warnings" not in project.propose_note("Same", "Never rewrite.", "--supersedes", old_note["id"], *ENFORCED)
    candidate = project.propose_note("Rewrite at will", "Nobody pulls.", "--supersedes", old_note["id"])
    expected = ["This replaces an enforced note, and stops denying: running `git push --force`"]
    assert candidate["warnings"] == expected
    assert project.run_json("show", candidate["id"])["warnings"] == expected
    assert project.approve_note(candidate["id"])["warnings"] == expected


def test_form_shows_enforcement_in_first_lines(project):
    arguments = {"title": "A long title " * 28, "body": "Text.", "commands": ["git push --force"], "enforce": "always"}
    with project.open_mcp(on_elicit=lambda form: "keep") as call:
        note = call("propose", {"claudecode/toolUseId": "toolu_1"}, **arguments, errors=["rejected"])
    (form,) = call.elicitations
    assert DENIAL in " ".join(form["message"].splitlines()[:2])
    assert "the error `rejected`" in str(form["requestedSchema"])
    assert note["status"] == "approved"


def test_doctor_reports_triggers_that_have_no_effect(project):
    project.write_note("valid.md", "---\nenforce: Always\ncommands: make\n---\nText.")
    project.write_note("off.md", "---\nenforce: false\n---\nText.")
    assert "triggers" not in project.run_doctor()
    project.write_note("typo.md", "---\nenforce: true\npaths: src/\n---\nText.")
    project.write_note("empty.md", "---\nenforce: once\nerrors: rejected\n---\nText.")
    detail = project.run_doctor()["triggers"]["detail"]
    assert "typo.md has an `enforce` that is neither `once` nor `always`" in detail
    assert "empty.md has `enforce` but no `paths` or `commands`" in detail
    assert "denies nothing" in project.run("show", "30-memory/typo.md").err


def test_show_warns_that_external_note_is_not_enforced(project):
    note = write_file(project.machine.home / "Notes/rule.md", "---\nenforce: always\ncommands: make\n---\nText.")
    project.run("folder", "add", note.parent)
    result = project.run("show", project.run_json("list")["notes"][0]["id"])
    assert "denies nothing" in result.err
    assert "Denies" not in result.out


def test_saved_request_is_not_enforced(project):
    project.run_hook("UserPromptSubmit", session_id="a", prompt="Remember that we never edit sessions.py by hand.")
    project.run_hook("Stop", session_id="a")
    (row,) = project.run_json("list", "--status", "candidate")["notes"]
    assert get_triggers(project, row) == {}
    assert project.run_json("show", row["id"])["mentions"] == ["sessions.py"]


def test_guard_allows_public_trigger_values_and_blocks_private_ones(project):
    paths = [f"{name}.toml" for name in ("quokka", "wombat", "numbat", "bilby", "dunnart", "potoroo", "bettong")]
    command = "wrangler pages deploy dist staging preview branch"
    error = "psycopg could not serialize access due to concurrent update, deadlock detected"
    record = "Invoice overdue: Marisol Quintero owes Globex restitution, arbitration pending"
    options = [*(f"--path={path}" for path in paths), f"--command={command}"]
    project.remember_note(*RULE, *options, *(f"--error={value}" for value in (error, SENTENCE, record)))
    project.stage_files({"ci.sh": "\n".join([*paths, command, f"grep '{error}' log"])})
    assert project.list_findings("--staged") == []
    project.stage_files({"a.md": SENTENCE, "b.md": record})
    assert project.list_findings("--staged") == [("vault-text", "a.md"), ("vault-text", "b.md")]
