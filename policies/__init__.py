"""The default policies, their models and the loader."""

import functools
import os
from typing import Any

DATA_DIRECTORY = os.path.dirname(__file__)
WAIVABLE_BY_PATH = ("secret", "byte-budget")
OVERLAY_NAME = ".vaultline.toml"
FULL_POLICY = "whole"
RULES_ONLY = "rules only"

Layer = tuple[str, bytes, str]
"""An overlay that applies before the tracked one: its name, its content, and FULL_POLICY or RULES_ONLY."""


@functools.cache
def read_data_file(name: str) -> dict[str, Any]:
    """Parse `name`.toml of this package, without validation or an overlay. The result is shared: do not mutate it."""
    import tomllib

    with open(os.path.join(DATA_DIRECTORY, f"{name}.toml"), "rb") as file:
        return tomllib.load(file)


def get_default_limit(name: str) -> float:
    """Return a value of limits.toml, for a hook that does not know its project or cache directory yet."""
    limits: dict[str, float] = read_data_file("limits")["limits"]
    return limits[name]
