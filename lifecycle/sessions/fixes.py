"""Decide whether a command that passed fixes an earlier failure by a change to the command or its environment."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from vaultline import policies
from vaultline.lifecycle.sessions.failure_output import ErrorClass
from vaultline.lifecycle.sessions.invocations import Parts, hash_word, hash_words

type FixKind = Literal["program", "runner", "variable", "option", "directory", "environment"]

_TYPO_CHARACTERS = "abcdefghijklmnopqrstuvwxyz-_"
_MAX_TYPO_WORD_CHARS = 40


class Fix(NamedTuple):
    kind: FixKind
    terms: list[str]
    """The hashes of the words that make the difference. A note that gives the fix contains them."""

    @property
    def key(self) -> str:
        return hash_word(" ".join([self.kind, *self.terms]))


def is_same_program(first: Parts, second: Parts) -> bool:
    return (first.program, first.subcommand) == (second.program, second.subcommand)


def is_same_task(failed: Parts, passed: Parts, error_class: ErrorClass) -> bool:
    """Return whether `passed` shows that `failed` would work. An environment error does not depend on the operands."""
    ignores_operands = error_class == "environment" and not passed.is_throwaway
    return is_same_program(failed, passed) and (ignores_operands or has_same_operands(failed, passed))


def has_same_operands(first: Parts, second: Parts) -> bool:
    return {*first.operands} <= {*second.operands, *second.values} and (
        {*second.operands} <= {*first.operands, *first.values}
    )


def is_same_command(first: Parts, second: Parts) -> bool:
    """Compare everything but the directory, which a host may report from before or after a script's `cd`."""
    return first._replace(directory="") == second._replace(directory="")


def is_superseded(failed: Parts, passed: Parts) -> bool:
    """Return whether `passed` did the work of `failed`: it has the same operands, or runs all the tests."""
    runs_all_tests = passed.is_test_runner and not (passed.operands or passed.values)
    return is_same_program(failed, passed) and (runs_all_tests or has_same_operands(failed, passed))


def _is_typo(hashes: Iterable[str], words: Iterable[str]) -> bool:
    """Return whether one of `hashes` is that of one of `words` with a character dropped, swapped, added or replaced."""
    known_programs = policies.read_data_file("commands")["mentions"]["subcommand_programs"].split()
    variants = set()
    for word in (word for word in words if len(word) <= _MAX_TYPO_WORD_CHARS):
        for head, tail in ((word[:index], word[index:]) for index in range(len(word) + 1)):
            variants |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            variants.update(head + character + rest for character in _TYPO_CHARACTERS for rest in (tail, tail[1:]))
        variants.discard(word)
    return not set(hashes).isdisjoint(hash_words(variants.difference(known_programs)))  # `npm` is no typo of `pnpm`


def _list_added(hashes: Sequence[str], words: Iterable[str]) -> list[str]:
    return [word for word in words if hash_word(word) not in hashes]


def _find_program_fix(failed: Parts, passed: Parts, hashed: Parts, error_class: ErrorClass) -> Fix | None:
    if failed.is_throwaway or passed.is_throwaway or error_class == "assertion":
        return None
    is_equivalent = failed.is_test_runner and passed.is_test_runner
    if failed.program == hashed.program:  # two scripts of one package are two tasks, unless one does not exist
        is_equivalent &= error_class == "environment"
    elif failed.subcommand == hashed.subcommand and has_same_operands(failed, hashed):
        is_equivalent |= bool(failed.subcommand or (failed.operands and error_class == "environment"))
    words = list(filter(None, [passed.program, passed.subcommand]))
    if not is_equivalent or _is_typo([failed.program, failed.subcommand], words):
        return None
    return Fix("program", hash_words(words))


def _find_runner_fix(failed: Parts, passed: Parts, error_class: ErrorClass) -> Fix | None:
    neutral_runners = policies.read_data_file("learning")["commands"]["neutral_runners"]
    added = [word for word in _list_added(failed.runners, passed.runners) if word not in neutral_runners]
    removed = set(failed.runners).difference(hash_words(passed.runners))
    if added:
        is_typo = _is_typo(removed, [word for word in added if not word[-1:].isdecimal()])
        return None if is_typo else Fix("runner", hash_words(added))
    if error_class != "environment":  # `timeout` may be what is missing
        removed.difference_update(hash_words(neutral_runners))
    return Fix("runner", [hash_word(passed.program)]) if removed else None


def _find_option_fix(failed: Parts, passed: Parts) -> Fix | None:
    if passed.program in policies.read_data_file("learning")["commands"]["neutral_option_programs"]:
        return None
    added = _list_added(failed.options, passed.options)
    removed = sorted(set(failed.options).difference(hash_words(passed.options)))
    if removed and _is_typo(removed, added):
        return None
    return Fix("option", hash_words(added) or removed) if added or removed else None


def find_command_fix(failed: Parts, passed: Parts, hashed: Parts, error_class: ErrorClass) -> Fix | None:
    """Return how the command `passed` differs from `failed`, if that is a lesson.

    `failed` is hashed. `passed` is in plain text, and `hashed` is its hashed form.
    """
    if not is_same_program(failed, hashed):
        return _find_program_fix(failed, passed, hashed, error_class)
    if not is_same_task(failed, hashed, error_class):
        return None
    if fix := _find_runner_fix(failed, passed, error_class):
        return fix
    if variables := _list_added(failed.variables, passed.variables):
        return Fix("variable", hash_words(assignment.partition("=")[0] for assignment in variables))
    if passed.is_throwaway or not has_same_operands(failed, hashed):
        return None
    if failed.directory != hashed.directory and error_class == "environment":
        return Fix("directory", [hashed.directory])
    return _find_option_fix(failed, passed)


def list_setup_terms(parts: Parts) -> list[str]:
    """Return the hashes of the words that identify the setup command `parts`, which is in plain text."""
    names = [operand.partition("=")[0] for operand in (*parts.operands, *parts.variables)]
    return hash_words(filter(None, names or [parts.program, parts.subcommand]))
