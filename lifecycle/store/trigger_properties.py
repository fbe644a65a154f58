"""Read a note's trigger properties as one value, check them, and describe them to a user."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict, cast

from vaultline.lifecycle.store import note_triggers, properties
from vaultline.lifecycle.store.note_triggers import Enforcement
from vaultline.lifecycle.store.properties import Fields, Value

if TYPE_CHECKING:
    from vaultline.policies.models import NoteRules

ENFORCEMENTS = ("once", "always")
NAMES = (*note_triggers.GLOB_PROPERTIES, "commands", "errors", "enforce")
"""Every property that `read_triggers` reads."""

_DENIAL_LABELS = {"once": "Denies the first matching call in each chat", "always": "Denies every matching call"}


class TriggerFields(TypedDict):
    paths: list[str]
    commands: list[str]
    errors: list[str]
    enforce: Enforcement


class TriggerProperties(NamedTuple):
    paths: Sequence[str] = ()
    commands: Sequence[str] = ()
    errors: Sequence[str] = ()
    enforce: Enforcement = ""

    @classmethod
    def from_json(cls, fields: TriggerFields) -> TriggerProperties:
        return cls(fields["paths"], fields["commands"], fields["errors"], fields["enforce"])

    @property
    def is_empty(self) -> bool:
        return not any(self)

    @property
    def is_enforced(self) -> bool:
        return bool(self.enforce and (self.paths or self.commands))

    def to_json(self) -> TriggerFields:
        paths, commands, errors, enforce = self
        return {"paths": list(paths), "commands": list(commands), "errors": list(errors), "enforce": enforce}

    def to_fields(self) -> dict[str, Value]:
        """Return the properties that are not empty."""
        fields = cast("dict[str, Value]", self.to_json())
        return {key: value for key, value in fields.items() if value}

    def subtract(self, other: TriggerProperties) -> TriggerProperties:
        """Return the values that `other` lacks."""
        return TriggerProperties(
            [path for path in self.paths if path not in other.paths],
            [command for command in self.commands if command not in other.commands],
            [error for error in self.errors if error not in other.errors],
            "" if self.enforce == other.enforce else self.enforce,
        )

    def merge(self, other: TriggerProperties) -> TriggerProperties:
        """Add the values of `other`. If it enforces more strictly, only its own paths and commands are kept."""
        added = other.subtract(self)
        errors = [*self.errors, *added.errors]
        if added.enforce and self.enforce != "always":
            return other._replace(errors=errors)
        paths, commands = [*self.paths, *added.paths], [*self.commands, *added.commands]
        return TriggerProperties(paths, commands, errors, other.enforce or self.enforce)


def read_triggers(fields: Fields) -> TriggerProperties:
    return TriggerProperties(
        [glob for key in note_triggers.GLOB_PROPERTIES for glob in note_triggers.get_trigger_values(fields, key)],
        note_triggers.get_trigger_values(fields, "commands"),
        note_triggers.get_trigger_values(fields, "errors"),
        note_triggers.get_enforcement(fields),
    )


def is_valid_glob(glob: str) -> bool:
    return bool(note_triggers.list_triggers({"paths": [glob.removeprefix("!")]}))


def list_problems(fields: Fields, rules: NoteRules, *, is_memory: bool) -> list[str]:
    """Return why trigger properties have no effect, worded to follow the note's path. No value is quoted."""
    if fields.keys().isdisjoint(NAMES):
        return []
    triggers = read_triggers(fields)
    problems = [
        f"has a path (value {number}) that is not a gitignore pattern, so it matches nothing"
        for number, glob in enumerate(triggers.paths, 1)
        if not is_valid_glob(glob)
    ]
    if not triggers.enforce:
        if properties.get_string(fields, "enforce").lower() not in rules.blanks:
            problems.append("has an `enforce` that is neither `once` nor `always`, so it denies nothing")
    elif not is_memory:
        problems.append("has `enforce`, but is not a memory note in a vault, so it denies nothing")
    elif not (triggers.commands or note_triggers.list_triggers({"paths": list(triggers.paths)})):
        problems.append("has `enforce` but no `paths` or `commands` to match, so it denies nothing")
    return problems


def _format_values(values: Iterable[str]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def _format_conditions(triggers: TriggerProperties, path_verb: str) -> str:
    values_by_verb = {"running": triggers.commands, path_verb: triggers.paths, "the error": triggers.errors}
    return "; ".join(f"{verb} {_format_values(values)}" for verb, values in values_by_verb.items() if values)


def describe_enforcement(triggers: TriggerProperties) -> str:
    """Return a line that says which calls are denied, or ""."""
    if not triggers.is_enforced:
        return ""
    return f"{_DENIAL_LABELS[triggers.enforce]}: {_format_conditions(triggers._replace(errors=()), 'editing')}"


def describe_delivery(triggers: TriggerProperties) -> str:
    """Return a line that says when the note is delivered, except for what `describe_enforcement` says, or ""."""
    if triggers.is_enforced:
        triggers = TriggerProperties(errors=triggers.errors)
    conditions = _format_conditions(triggers, "reading or editing")
    return conditions and f"Given to the agent on: {conditions}"


def describe_triggers(triggers: TriggerProperties) -> list[str]:
    return list(filter(None, (describe_enforcement(triggers), describe_delivery(triggers))))


def describe_mentions(mentions: Sequence[str]) -> str:
    return f"Given to the agent when it uses what the note names: {_format_values(mentions)}" if mentions else ""


def describe_lost_triggers(old: TriggerProperties, new: TriggerProperties) -> list[str]:
    """Return warnings about the denials and deliveries that end if a note with `new` replaces `old`."""
    lost = old.subtract(new)
    warnings = []
    if old.is_enforced:
        if denials := _format_conditions((lost if new.is_enforced else old)._replace(errors=()), "editing"):
            warnings.append(f"This replaces an enforced note, and stops denying: {denials}")
        if new.is_enforced and (old.enforce, new.enforce) == ("always", "once"):
            warnings.append("This replaces a note that denies every matching call, and denies only the first.")
        lost = TriggerProperties(errors=lost.errors)
    if conditions := _format_conditions(lost, "reading or editing"):
        warnings.append(f"This drops triggers of the note that it replaces: {conditions}")
    return warnings
