"""Select the scripts to parse by keyword search, since loading a grammar takes longer than the rest of a hook.

False positives are harmless. It must select every script that a rule of the tool guard could deny.
"""

import re
from collections.abc import Callable, Iterable

from vaultline.core import files
from vaultline.hooks.agent import command_analysis
from vaultline.hooks.agent.shell.command import DIRECTORY_PROGRAMS, PRINT_PROGRAMS

_PUBLISHING_PROGRAMS = {*command_analysis.FORGE_PROGRAMS, "jj", "vaultline", "agent-vault"}
_OPAQUE_PROGRAMS = {"pwsh", "powershell"}  # their script may be encoded
# The target of a redirection, unless it is a file descriptor or the null device.
_REDIRECTION_TARGET_PATTERN = r">(?!>|(?:&\d|\s*/dev/null|\s*\$null)(?![^\s;&|)]))[&|]?\s*([^\s;&|>]*)"
_SHELL_METACHARACTERS = frozenset("'\"\\`$<({[*?@")


class ScriptWords:
    """The words of a script in lower case, regardless of quotes, paths and syntax."""

    def __init__(self, script_text: str) -> None:
        self._original_text = script_text
        self._has_quotes = any(quote in script_text for quote in "'\"")
        self._text = script_text.lower().replace('"', "").replace("'", "")
        self._words = set(re.findall(r"[\w-]+", self._text))

    def may_publish(self) -> bool:
        """Return whether the script may publish, commit or approve, which cannot be undone after a failed check."""
        has_git_subcommand = "git" in self._words and self.contains_any(command_analysis.GUARDED_SUBCOMMANDS)
        return has_git_subcommand or self.contains_any(_PUBLISHING_PROGRAMS)

    def contains_any(self, words: Iterable[str]) -> bool:
        return not self._words.isdisjoint(words)

    def needs_parsing(self, is_protected_path: Callable[[str], bool]) -> bool:
        """Return whether a rule may deny the script.

        `is_protected_path` returns whether every write to a path, relative to the initial directory, is denied.
        """
        return (
            self.may_publish()
            or self._may_write()
            or self.contains_any(_OPAQUE_PROGRAMS)
            or any(name in self._text for name in command_analysis.HOOK_SETTING_NAMES)
            or self._has_relevant_redirection(is_protected_path)
        )

    def may_run(self, command_words: list[str]) -> bool:
        """Return whether the script may run a command that matches the words of a command trigger."""
        if self.contains_any(_OPAQUE_PROGRAMS):
            return True
        content = files.fold_name(self._text.replace("\\\n", "").replace("\\", ""))
        # An option or a path has other spellings, and `run` is optional after some package managers.
        required_words = (word for word in command_words if re.fullmatch(r"\w[\w.:-]*", word) and word != "run")
        return all(files.fold_name(word) in content for word in required_words)

    def may_change_files(self) -> bool:
        return (
            self._may_write()
            or self.contains_any(_OPAQUE_PROGRAMS)
            or ("git" in self._words and self.contains_any(command_analysis.GIT_RESTORE_SUBCOMMANDS))
            or (">" in self._text and bool(re.search(_REDIRECTION_TARGET_PATTERN, self._original_text)))
        )

    def _has_relevant_redirection(self, is_protected_path: Callable[[str], bool]) -> bool:
        """Return whether a redirection needs checking. In `pytest > report.txt`, only the path can be checked."""
        targets = re.findall(_REDIRECTION_TARGET_PATTERN, self._original_text) if ">" in self._text else []
        return bool(targets) and (
            not _SHELL_METACHARACTERS.isdisjoint(self._original_text)
            or self.contains_any((*PRINT_PROGRAMS, *command_analysis.READ_PROGRAMS, *DIRECTORY_PROGRAMS))
            or any(map(is_protected_path, targets))
        )

    def _may_write(self) -> bool:
        words = self._words
        has_stream_editor = self.contains_any(command_analysis.STREAM_EDITORS)
        return (
            "io.file" in self._text
            or self.contains_any(command_analysis.WRITE_PROGRAMS)
            or ("git" in words and "apply" in words)
            or ("find" in words and "-delete" in words)
            or (has_stream_editor and any(map(command_analysis.is_in_place_option, words)))
            or (self._has_quotes and any(word.startswith(command_analysis.INTERPRETERS) for word in words))
        )
