import shlex

import pytest

from vaultline.lifecycle.delivery import matching
from vaultline.lifecycle.delivery.activity import Activity
from vaultline.lifecycle.store import mentions, note_triggers


def is_matched(triggers, **activity):
    return any(matching.find_subject(trigger, Activity(**activity)) for trigger in triggers)


def matches_line(triggers, line):
    return is_matched(triggers, commands=[shlex.split(line)])


PATHS = (
    "sessions.py", "src/sessions.py", "src/app/sessions.py", "src/sessions.pyi", "src/app/models.sql", "docs/a.md",
    "lib/docs/b.md", "migrations/0001.sql", "src/migrations.py", "a b/c.txt",
)  # fmt: skip


@pytest.mark.parametrize(
    "globs",
    [
        ["sessions.py"], ["/sessions.py"], ["src/*.py"], ["src/**"], ["**/app/*"], ["*.sql"], ["docs/"], ["docs"],
        ["migrations/"], ["src/session?.py"], ["*.[ms][dq]*"], ["a b/"], ["**"], ["*.py", "!src/app/*.py"],
        ["!sessions.py", "*.py"], ["*.py", "!sessions.py", "/sessions.py"],
    ],
    ids=" ".join,
)  # fmt: skip
def test_globs_match_same_paths_as_gitignore(repo, globs):
    repo.write(".gitignore", "\n".join(globs))
    ignored_paths = repo.git("check-ignore", "--no-index", *PATHS).splitlines()
    triggers = note_triggers.list_triggers({"paths": globs})
    assert [path for path in PATHS if is_matched(triggers, read_paths=[path])] == ignored_paths


@pytest.mark.parametrize(
    ("fields", "path", "expected"),
    [
        ({"globs": "src/**/*.{ts,tsx}, *.css"}, "src/ui/app.tsx", True),
        ({"globs": "src/**/*.{ts,tsx}, *.css"}, "a/b.css", True),
        ({"globs": "src/**/*.{ts,tsx}, *.css"}, "src/ui/app.js", False),
        ({"applyto": "**/*.py"}, "a/b.py", True),
        ({"paths": "./setup.py"}, "setup.py", True),
        ({"paths": "./setup.py"}, "lib/setup.py", False),
        ({"paths": "readme.md"}, "README.md", True),
        ({"paths": "caf\u00e9/"}, "cafe\u0301/menu.txt", True),
        ({"paths": ["#", "!", "\\", " "]}, "a.py", False),
        ({"depends_on": "app/[id].tsx"}, "app/[id].tsx", True),
        ({"depends_on": "app/[id].tsx"}, "app/i.tsx", False),
        ({"depends_on": "setup.py"}, "lib/setup.py", False),
    ],
)
def test_path_properties_match(fields, path, expected):
    assert is_matched(note_triggers.list_triggers(fields), edited_paths=[path]) == expected


def test_brace_expansion_is_bounded():
    assert len(note_triggers.list_triggers({"paths": ["{a,b}" * 40]})) == 64


@pytest.mark.parametrize(
    ("trigger", "line"),
    [
        ("pytest", "uv run --with cov pytest -q"),
        ("pytest", ".venv/bin/python3.14 -X dev -m pytest"),
        ("pytest", "timeout 60 poetry run python -m pytest"),
        ("pytest", "CI=1 pytest"),
        ("uv run pytest", "uv run --no-sync pytest tests"),
        ("sudo rm", "time sudo rm x"),
        ("pip install", "pip3 install requests"),
        ("eslint", "npx --yes eslint@9 ."),
        ("vitest run", "pnpm --filter cli exec vitest run"),
        ("changeset publish", "yarn changeset publish"),
        ("npm test", "npm run test -- --watch"),
        ("npm run test", "npm test"),
        ("npm run", "npm run build"),
        ("git push", "git -C ../shop -c a=b push origin"),
        ("git push --force", "git push origin main --force"),
        ("git push --force", "git push -uf origin main"),
        ("git push --force origin main", "git push origin main -f"),
        ("rm -rf", "rm -f --recursive build"),
        ("kubectl delete --context prod", "kubectl --context=prod delete pod x"),
        ("kubectl delete --context=prod", "kubectl delete pod x --context prod"),
        ("pytest tests/slow", "pytest tests/a.py ./tests/slow/test_b.py::test_c"),
        ("./scripts/deploy.sh", "scripts/deploy.sh staging"),
        ("./scripts/deploy.sh", "bash -x scripts/deploy.sh staging"),
        ("manage.py migrate", "uv run python manage.py migrate"),
        ("git push", r"'C:\Git\bin\git.exe' push"),
    ],
)
def test_command_trigger_matches(trigger, line):
    assert matches_line(note_triggers.list_triggers({"commands": [trigger]}), line)


@pytest.mark.parametrize(
    ("trigger", "line"),
    [
        ("pytest", "echo pytest"),
        ("pytest", "pytest-watch"),
        ("pytest", "pip install pytest"),
        ("pytest", "python script.py -m pytest"),
        ("vitest", "pnpm add vitest"),
        ("vitest", "npm run vitest"),
        ("sudo rm", "rm x"),
        ("pip install", "uv pip install x"),
        ("git push", "git stash push"),
        ("git push", "git commit -m push"),
        ("git push", "git --no-pager log push"),
        ("git push --force", "git push origin main"),
        ("git push --force", "git push --force-with-lease"),
        ("git push --force origin main", "git push --force origin feature"),
        ("git commit --amend", "git commit -a"),
        ("rm -rf", "rm -r build"),
        ("pytest tests/slow", "pytest tests/slower"),
        ("'", "ls"),
    ],
)
def test_command_trigger_does_not_match(trigger, line):
    assert not matches_line(note_triggers.list_triggers({"commands": [trigger]}), line)


def test_runner_is_optional_only_for_delivery():
    triggers = note_triggers.list_triggers({"commands": "uv run pytest"})
    assert not matches_line(triggers, "pytest -q")
    assert matches_line(note_triggers.add_runnerless_triggers(triggers), "pytest -q")


@pytest.mark.parametrize(
    ("error", "output", "expected"),
    [
        ("Event loop is closed", "RuntimeError: event  loop\n  is closed", True),
        ("Error: no user, try (again)", "\x1b[31mError:\x1b[0m no user, try (again)", True),
        ("Error: no user, try (again)", "Error: no user", False),
        ("401", "HTTP 401.", True),
        ("401", "line 1401", False),
        ("timeout", "\0\udcff timeout", True),
    ],
)
def test_error_trigger_matches_output(error, output, expected):
    assert is_matched(note_triggers.list_triggers({"errors": error}), failure_output=output) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Never edit sessions.py without a review.", {"sessions.py"}),
        ("See **src/app/db.py**, `.env.local` and the Makefile.", {"src/app/db.py", ".env.local", "Makefile"}),
        ("Do not touch migrations/ by hand", {"migrations/"}),
        ("Version 3.14, e.g. https://example.com/a/b.html or /suppliers", set()),
        ("Run Gunicorn with threads, and never git rebase.", {"gunicorn", "git rebase"}),
        ("Use `uv run alembic upgrade head && npm run build:prod`", {"alembic", "npm run build:prod"}),
        ("```sh\n$ ./deploy --fast\ncat x\n```\n```python\nimport os\n```", {"./deploy", "deploy"}),
        ("We use `git` and `rg`.", set()),
    ],
)
def test_find_mentions_lists_files_and_commands(content, expected):
    assert {trigger.text for trigger in mentions.find_mentions(content)} == expected


def test_mentioned_file_matches_at_any_depth():
    triggers = mentions.find_mentions("Never edit flask/sessions.py.")
    assert is_matched(triggers, edited_paths=["src/flask/sessions.py"])
    assert not is_matched(triggers, edited_paths=["src/myflask/sessions.py"])
