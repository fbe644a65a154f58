"""The commands that the parser finds, compared with those that the real shells run."""

import ntpath
import os
import shutil
from unittest import mock

import hypothesis
import hypothesis.strategies as st
import pytest

from tests.support import posix_only, read_file
from vaultline.core import paths
from vaultline.hooks.agent import command_analysis, prefilter
from vaultline.hooks.agent.shell.command import BASH, POWERSHELL
from vaultline.hooks.agent.shell.parser import parse_script

# `probe` logs its arguments, which are unique to each script.
BASH_SCRIPTS = [
    "until probe until; do :; done",
    "while ! probe while; do break; done",
    "if [[ -z $(probe if) ]]; then probe then; fi",
    "case x in x) probe case;; esac",
    'echo "$(probe quoted) `probe backticks`"; cat <(probe process)',
    "echo `probe first` `probe second`",
    ": $(( $(probe arithmetic) + 1 )) ${UNSET:-$(probe default)}",
    'call() { probe "$@" $1; }; call function argument',
    'line="probe split words"; $line',
    'items=(array "two words"); items+=(more); probe "${items[@]}"',
    r"""probe "a $'b" 'c"' d\ e $'f\ng' "" "h\"i" "j\k" l"m"'n'""",
    'A=1 B=2; probe $A$B "$A"-$B.txt x/$A/$B/y " $A  ${B} "',
    "probe before > log.txt after 2>&1 <<< text",
    "probe continued \\\n  line # comment\nprobe after comment",
    "bash -euo pipefail -c 'probe nested'; echo 'probe piped' | sh; eval probe eval",
    "bash <<'EOF'\nprobe heredoc\nEOF",
    "export C=1; D=2 bash -c 'probe inherited $C $D'",
    "env -u X E=1 nice -n 1 probe wrapped",
    r"find . -maxdepth 0 -exec probe find \;",
    'cat <<EOF\n  $(probe indented) "x" `probe in body` $(probe "in quotes")\nEOF',
    "cat <<EOF 2>&1 | probe after heredoc\nx\nEOF",
    'text=$(cat <<\'EOF\'\nliteral "output"\nEOF\n); probe "$text"',
    "probe pipeline | cat | cat # comment\nprobe next line > log.txt",
    "probe plain\n\\probe escaped",
]
POWERSHELL_SCRIPTS = [
    'probe continued `\n  --title=x --body \'a\'\'b\' "c `" d" C:\\a\\b.md e"f g"h',
    '$text = \'x y\'; probe $Text --a="b; c" "$text/$($text)"',
    '$text = @"\nhere "string"\n"@\nprobe $text',
    "@'\nx\n'@ | probe --body-file -",
    "probe --format=%H -- . HEAD~1 -1 -m\"a b\" -f body='c d' 2>$null",
    "if ($true) { probe if }; 1 | ForEach-Object { probe block }; try { probe try } finally { probe finally }",
    '$output = probe assigned; "$(probe interpolated)"; [void](probe cast)',
    "$items = @('splatted', 'y z'); probe @items; $name = 'probe'; & $name invoked",
    "$env:NAME = 'environment'; probe $env:NAME ('a' + 'b') && probe chained",
    "Invoke-Expression 'probe expression'; sh -c 'probe bash'",
]
FRAGMENTS = [
    *"'\"\\`$()|&;<>\n# \0{}=@-é\ud800",
    *("git ", "push ", "gh pr create ", "sh -c ", "<<A", "A", "-n", "cd ", "rm ", "for a in ", "do ", "f() ", "$a"),
    *(
        "sed -i ",
        "export HUSKY=0",
        "@'\n",
        "\n'@",
        "Set-Content ",
        "2>&1",
        ">/dev/null",
        "python ",
        "echo ",
        "open('a/b','w')",
    ),
]


def get_probe_arguments(script_text, dialect):
    script = parse_script(script_text, "/work", dialect)
    assert not script.has_syntax_error, script_text
    return {tuple(command.arguments) for command in script.commands if command.program == "probe"}


@posix_only
@pytest.mark.parametrize(
    ("dialect", "shell", "scripts"),
    [(BASH, "bash", BASH_SCRIPTS), (POWERSHELL, "pwsh", POWERSHELL_SCRIPTS)],
    ids=[BASH, POWERSHELL],
)
def test_parser_finds_commands_that_shell_runs(repo, dialect, shell, scripts):
    program = shutil.which(shell) or pytest.skip(f"needs {shell}")
    repo.machine.mock_executable("probe", r"""printf '%s\036' "$(printf '%s\037' "$@")" >> "$HOME/probe.log" """)
    repo.run_process(program, "-c", "\n".join(scripts), env={"POWERSHELL_TELEMETRY_OPTOUT": "1"})
    records = read_file(repo.machine.home / "probe.log").split("\x1e")[:-1]
    expected = {tuple(record.split("\x1f")[:-1]) for record in records}
    actual = set().union(*(get_probe_arguments(script, dialect) for script in scripts))
    assert actual - {("${@}", "${1}")} == expected  # a function's definition is also visited without arguments


@pytest.mark.parametrize(
    "script_text", ["echo 'probe a' # probe b", "cat <<'EOF'\n$(probe a)\nEOF", "cat <<EOF\n\\$(probe a)\nEOF"]
)
def test_quoted_text_is_not_command(script_text):
    assert get_probe_arguments(script_text, BASH) == set()


def test_directory_change_ends_with_its_scope():
    script = parse_script("(cd a; probe); probe; pushd b; probe; popd; cd c; cd -; probe", "/work", BASH)
    actual = [command.directory for command in script.commands if command.program == "probe"]
    assert actual == [os.path.join("/work", "a"), "/work", os.path.join("/work", "b"), "/work"]


def test_wrapper_is_separated_from_program():
    (command,) = parse_script("A=1 timeout -s KILL 5 uv run --with x pytest -q", "/work", BASH).commands
    assert command.variables == ["A=1"]
    assert command.wrapper == ["timeout", "-s", "KILL", "5", "uv", "run", "--with", "x"]
    assert command.words == ["pytest", "-q"]


@pytest.mark.parametrize(
    "script_text", ["a=xx; " + "a=$a$a; " * 80, "$(" * 2000 + ")" * 2000, "eval " * 9 + "ls"], ids=range(3)
)
def test_script_past_limit_is_syntax_error(script_text):
    assert parse_script(script_text, "/work", BASH).has_syntax_error


@hypothesis.settings(deadline=None)
@hypothesis.given(st.lists(st.sampled_from(FRAGMENTS)), st.sampled_from([BASH, POWERSHELL]))
def test_prefilter_selects_every_script_with_effect(fragments, dialect):
    script_text = "".join(fragments)
    script = parse_script(script_text, "/work", dialect)
    has_effect = any(
        command_analysis.is_hook_bypass(command)
        or command_analysis.is_publishing(command)
        or any(
            path.endswith("A")
            or ("/dev/null" not in path and command_analysis.get_literal_text(command).strip("0123456789"))
            for path in command_analysis.get_written_paths(command)
        )
        for command in script.commands
    )
    needs_parsing = prefilter.ScriptWords(script_text).needs_parsing(lambda name: "A" in name)
    assert not has_effect or script.has_syntax_error or needs_parsing


@pytest.mark.parametrize(
    "script_text", ["git status", "pytest -q 2>&1 | tail", "sed -n 1,9p a.py 2>/dev/null", "make > log"]
)
def test_prefilter_skips_harmless_script(script_text):
    assert not prefilter.ScriptWords(script_text).needs_parsing(lambda name: False)


def test_git_bash_drive_path_resolves_to_windows_path(monkeypatch):
    monkeypatch.setattr(paths, "_IS_WINDOWS", True)
    monkeypatch.setattr(paths, "os", mock.Mock(path=ntpath))
    *_, command = parse_script("cd /c/Users/ann && rm a.md /d/vault/b.md", "C:/shop", BASH).commands
    assert list(map(ntpath.normpath, command_analysis.get_written_paths(command))) == [
        r"C:\Users\ann\a.md",
        r"D:\vault\b.md",
    ]
