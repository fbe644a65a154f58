"""Analyze what a shell command writes or publishes, and whether a git command bypasses the git hooks."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from vaultline.hooks.agent.shell.command import PRINT_PROGRAMS, Command

FORGE_PROGRAMS = ("gh", "glab")
STREAM_EDITORS = ("sed", "perl")
INTERPRETERS = ("python", "node", "ruby", "perl")
REMOVE_PROGRAMS = ("rm", "rmdir", "rd", "ri", "del", "erase", "remove-item")
MOVE_PROGRAMS = ("mv", "move", "mi", "move-item", "ren", "rename-item")
_COPY_PROGRAMS = ("cp", "install", "ln", "rsync", "copy", "cpi", "copy-item")
_CONTENT_CMDLETS = ("set-content", "sc", "add-content", "ac", "new-item", "ni", "out-file", "tee-object")
_MODIFY_PROGRAMS = ("tee", "touch", "mkdir", "truncate", "chmod", "shred", "unlink", "clear-content")
_OPERAND_WRITE_PROGRAMS = (*REMOVE_PROGRAMS, *MOVE_PROGRAMS, *_MODIFY_PROGRAMS)  # these write to every operand
WRITE_PROGRAMS = (*_OPERAND_WRITE_PROGRAMS, *_COPY_PROGRAMS, *_CONTENT_CMDLETS, "dd", "patch")
READ_PROGRAMS = ("cat", "head", "tail", "type", "gc", "get-content")
_DESTINATION_OPTIONS = ("-t", "-destination")
_PATH_PARAMETERS = ("-path", "-literalpath", "-filepath")
_NON_PATH_OPTIONS = ("--exclude", "-value", "-inputobject", "-encoding", "-itemtype", "-type", "-erroraction")
_PATH_LITERAL_PATTERN = r"""['"]([^'"\n]*[/\\][^'"\n]*)['"]"""
_FILE_WRITE_PATTERNS = (
    rf"""{_PATH_LITERAL_PATTERN}(?:, *(?:mode *= *)?['"][wax]|\)\.(?:write|unlink|rename|touch))""",
    rf"(?:remove|unlink|rename|rmtree|(?:write|append)File\w*|File\.write)\( *{_PATH_LITERAL_PATTERN}",
)
_FORGE_RESOURCES = ("pr", "mr", "issue", "incident", "release", "gist", "snippet")
_PUBLISH_VERBS = ("create", "new", "edit", "update", "comment", "note", "review", "merge", "close", "reopen", "upload")
_MAX_GLOB_MATCHES = 200
_MAX_SUBCOMMAND_OPERANDS = 4  # an option's value may precede `pr create`
_MEMORY_COMMANDS = ("recall", "show", "brief", "match")

_HOOKED_SUBCOMMANDS = ("commit", "push", "merge", "pull", "rebase", "am")
GUARDED_SUBCOMMANDS = (*_HOOKED_SUBCOMMANDS, "config")
GIT_RESTORE_SUBCOMMANDS = ("restore", "checkout")
HOOK_SETTING_NAMES = ("hookspath", "hook.", "husky", "lefthook")
"""Every setting or variable that disables the guard's hooks contains one of these, or `vaultline`."""
_GIT_VALUE_OPTIONS = ("-c", "-C", "--git-dir", "--work-tree", "--config-env", "--namespace")
_COMMIT_VALUE_FLAGS = "mFCct"  # the short options of `git commit` whose value follows
_SHORT_OPTIONS_PATTERN = rf"-(?P<flags>[^-{_COMMIT_VALUE_FLAGS}Su]*)(?P<takes_value>[{_COMMIT_VALUE_FLAGS}]$)?"
_LONG_VALUE_OPTIONS = ("--message", "--file", "--author", "--date", "--trailer", "--template", "--push-option")
_GUARD_HOOK_KEY_PATTERN = r"hook\.(?:[^=\s]*vaultline|(?:pre-commit|commit-msg|pre-push)\.enabled)"
_HOOK_SETTING_PATTERN = rf"core\.hookspath|{_GUARD_HOOK_KEY_PATTERN}"
_MANAGER_BYPASS_PATTERN = r"husky=0$|lefthook=(?:0|false)$|(?:skip|lefthook_exclude)=.*vaultline"
_EXPORT_BUILTINS = ("export", "declare", "typeset")
_CONFIG_UNSET_ACTIONS = ("unset", "unset-all", "remove-section", "rename-section")


def get_operands(command: Command) -> list[str]:
    return [
        word
        for previous, word in pairwise(command.words)
        if not word.startswith("-") and previous.lower() not in _NON_PATH_OPTIONS
    ]


def get_option_values(command: Command, options: tuple[str, ...]) -> list[str]:
    return [word for option, word in pairwise(command.words) if option.lower() in options]


def expand_globs(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if "*" in path and "\n" not in path:
            import glob

            yield from islice(glob.iglob(path), _MAX_GLOB_MATCHES)
        yield path


def is_in_place_option(word: str) -> bool:
    return word.startswith("-") and bool(re.match(r"-[a-zE0]*i|--in-place", word))


def get_destination(command: Command) -> list[str]:
    """Return the destination operand of a copy or a move, if there is one."""
    return get_option_values(command, _DESTINATION_OPTIONS)[:1] or get_operands(command)[-1:]


def get_written_paths(command: Command) -> list[str]:
    """Return the paths that `command` creates, changes or deletes."""
    return [command.resolve_path(word) for word in (*command.write_targets, *_get_written_operands(command))]


def _get_written_operands(command: Command) -> list[str]:
    program = command.program
    words = command.words
    operands = get_operands(command)
    if program in _OPERAND_WRITE_PROGRAMS:
        return operands
    if program in _CONTENT_CMDLETS:  # a second positional argument is the content
        return get_option_values(command, _PATH_PARAMETERS) or operands[:1]
    if program in STREAM_EDITORS and any(map(is_in_place_option, words)):
        return operands[1:] if program == "sed" else operands  # the first operand of sed is its script
    if program in _COPY_PROGRAMS:
        return get_destination(command)
    if program == "dd":
        return [word.removeprefix("of=") for word in words if word.startswith("of=")]
    if program == "find" and ("-delete" in words or {"rm", "mv"} & set(words) or {"sed", "-i"} <= set(words)):
        return operands[:1]
    if program.startswith(INTERPRETERS):
        code = " ".join([*words, command.get_literal_input() or ""])
        return [path for pattern in _FILE_WRITE_PATTERNS for path in re.findall(pattern, code)]
    if program == "patch" or words[:2] == ["git", "apply"]:
        return re.findall(r"(?m)^\+\+\+ (?:b/)?(\S+)", command.get_literal_input() or "")
    return []


def get_source_paths(command: Command) -> list[str]:
    """Return the files whose content reaches `command`, also through a pipe, a substitution or a variable."""
    paths: list[str] = []
    for source in command.get_data_sources():
        names = list(source.read_targets)
        if source.program in READ_PROGRAMS:
            names += get_operands(source)
        elif source.program in (*_COPY_PROGRAMS, *MOVE_PROGRAMS):
            names += [name for name in get_operands(source) if name not in get_destination(source)]
        paths += expand_globs(map(source.resolve_path, names))
    return paths


def get_literal_text(command: Command) -> str:
    """Return the text in the script itself that reaches `command`."""
    parts = []
    for source in command.get_data_sources():
        if source.program in PRINT_PROGRAMS:
            parts.append(" ".join(source.arguments))
        elif source.program in _CONTENT_CMDLETS:
            parts += [word for word in source.arguments if word not in _get_written_operands(source)]
        parts.append(source.input)
    return "\n".join(filter(None, parts)).strip()


def has_memory_source(command: Command) -> bool:
    """Return whether the output of `vaultline recall`, `show` or `brief` reaches `command`."""
    return any(
        source.program == "vaultline" and source.words[1] in _MEMORY_COMMANDS and "--check" not in source.arguments
        for source in command.get_data_sources()
        if source.arguments
    )


def is_publishing(command: Command) -> bool:
    if command.program not in FORGE_PROGRAMS:
        return False
    operands = get_operands(command)[:_MAX_SUBCOMMAND_OPERANDS]
    if "api" in operands[:1]:
        return any(word.startswith(("-f", "-F", "--field", "--raw-field", "--input")) for word in command.words)
    has_resource = any(resource in operands for resource in _FORGE_RESOURCES)
    return has_resource and any(verb in operands for verb in _PUBLISH_VERBS)


def get_published_paths(command: Command) -> Iterator[str]:
    """Yield the possible paths of body files, gist files and release assets, then those of `get_source_paths`."""
    for word in command.arguments:
        _, _, value = word.partition("=")
        asset, _, _label = word.partition("#")
        yield from expand_globs(map(command.resolve_path, (word, value.lstrip("@"), word.removeprefix("-F"), asset)))
    yield from get_source_paths(command)


class GitCall:
    def __init__(self, command: Command) -> None:
        self.directory = command.directory
        self.global_options: list[str] = []
        """The options that precede the subcommand."""
        self.subcommand = ""
        words = iter(command.arguments)
        for word in words:
            if not word.startswith("-"):
                self.subcommand = word
                break
            if word == "-C":
                self.directory = command.resolve_path(next(words, ""), self.directory)
            elif word in _GIT_VALUE_OPTIONS:
                self.global_options.append(f"{word}={next(words, '')}")
            else:
                self.global_options.append(word)
        self.options = list(words)
        for setting in (*command.variables, *self.global_options):
            name, _, value = setting.partition("=")
            if name in ("GIT_DIR", "--git-dir"):
                self.directory = os.path.normpath(command.resolve_path(value, self.directory))


def is_hook_bypass(command: Command) -> bool:
    variables = list(command.variables)
    if command.program in _EXPORT_BUILTINS:
        variables += command.words
    for variable in map(str.lower, variables):
        if variable.startswith("git_config") and re.search(_HOOK_SETTING_PATTERN, variable):
            return True
        if command.program in ("git", *_EXPORT_BUILTINS) and re.match(_MANAGER_BYPASS_PATTERN, variable):
            return True
    if command.program != "git":
        return False
    call = GitCall(command)
    if any(re.search(_HOOK_SETTING_PATTERN, setting.lower()) for setting in call.global_options):
        return True
    if call.subcommand == "config":
        return _is_hook_config_change([option.lower() for option in call.options])
    return call.subcommand in _HOOKED_SUBCOMMANDS and _has_no_verify(call)


def _is_hook_config_change(options: list[str]) -> bool:
    if any(option.lstrip("-") in _CONFIG_UNSET_ACTIONS for option in options):
        return any(re.match(_GUARD_HOOK_KEY_PATTERN, option) for option in options)
    if any(option == "get" or option.startswith("--get") for option in options):
        return False
    return any(re.match(_HOOK_SETTING_PATTERN, option) for option in options[:-1])  # a key with no value is only read


def _has_no_verify(call: GitCall) -> bool:
    option_iterator = iter(call.options)
    is_commit = call.subcommand == "commit"
    for option in option_iterator:
        if option == "--":
            break
        if option in ("--no-veri", "--no-verif", "--no-verify"):  # git accepts any unambiguous prefix
            return True
        if option in _LONG_VALUE_OPTIONS or (not is_commit and option in ("-m", "-o")):
            next(option_iterator, None)
        elif is_commit:
            cluster = re.match(_SHORT_OPTIONS_PATTERN, option)
            if cluster and "n" in cluster["flags"]:
                return True
            if cluster and cluster["takes_value"]:
                next(option_iterator, None)
    return False


def is_index_only_commit(call: GitCall) -> bool:
    """Return whether `call` commits only the current index, with no option that could change what is committed."""
    option_iterator = iter(call.options)
    for option in option_iterator:
        if re.fullmatch(r"-[qsv]*[mF]|--message|--file|--author|--date|--trailer", option):
            next(option_iterator, None)
        elif not re.fullmatch(r"(?s)-[qsvS]+|-m.+|--(?:message|file|author|date|trailer)=.*|--quiet|--signoff", option):
            return False
    return not call.global_options
