"""Convert a note's triggers to and from the text that the user edits. A value needs no quoting."""

from typing import cast

from vaultline.core.errors import UsageError
from vaultline.lifecycle.store import trigger_properties
from vaultline.lifecycle.store.note_triggers import Enforcement
from vaultline.lifecycle.store.trigger_properties import TriggerProperties

_KEYS = ("path", "command", "error", "enforce")
_HELP = """\
# When this note applies. Write one value on each line, without quotes; repeat a key for more values.
#   path: src/**/*.sql          such a file is read or edited (a gitignore pattern from the repository root)
#   command: git push --force   a command starts with these words
#   error: ECONNREFUSED         a failed command prints this text
#   enforce: once               deny the first matching command or edit in each chat; `always` denies every one
"""


def format_triggers(triggers: TriggerProperties) -> str:
    value_lists = (triggers.paths, triggers.commands, triggers.errors, [triggers.enforce])
    lines = (f"{key}: {value}\n" for key, values in zip(_KEYS, value_lists, strict=True) for value in values or [""])
    return _HELP + "".join(lines)


def parse_triggers(content: str) -> TriggerProperties:
    """Parse text in the form of `format_triggers`. Comments and keys with no value are ignored."""
    values_by_key: dict[str, list[str]] = {key: [] for key in _KEYS}
    for line_number, line in enumerate(map(str.strip, content.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        name, _, value = line.partition(":")
        key = name.strip().lower().removesuffix("s")
        if key not in values_by_key:
            raise UsageError(f"line {line_number} does not start with `path:`, `command:`, `error:` or `enforce:`")
        if value.strip():
            values_by_key[key].append(value.strip())
    paths, commands, errors, enforcements = values_by_key.values()
    enforce = " ".join(enforcements).lower()
    if enforce not in ("", *trigger_properties.ENFORCEMENTS):
        raise UsageError("`enforce` takes one value: `once`, `always` or nothing")
    return TriggerProperties(paths, commands, errors, cast("Enforcement", enforce))
