"""Parse, merge and validate the policy's TOML files. Imported only on a cache miss."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import pydantic

from vaultline.core import files, text
from vaultline.core.errors import VaultlineError
from vaultline.policies import FULL_POLICY, Layer, globs
from vaultline.policies.models import Budgets, Overlay, Policy, ProtectedPaths, Table

_RULE_LIST_KEYS = ("protected", "markers", "tokens")
_PATTERN_LIST_KEYS = ("markers", "tokens", "detectors")
_DECREASE_ONLY_KEYS = (
    ("brief", "session_bytes"),
    ("brief", "subagent_bytes"),
    ("brief", "claude_units"),
    ("lifetimes", "outbox_days"),
)
# Otherwise a pulled commit could delete history, or end the protection of private text.
_INCREASE_ONLY_KEYS = (("lifetimes", "history_days"), ("lifetimes", "private_days"))
_MAX_REPORTED_ERRORS = 10
_POSSIBLE_SECRET_PATTERN = r"[^.\[\]]*(?:\d[^.\[\]]{8}|[^.\[\]]{32})[^.\[\]]*"  # a long key; shorter if it has a digit

Toml = dict[str, Any]


class PolicyError(VaultlineError):
    """A policy file is invalid."""


def build_policy(
    default_files: Iterable[str], overlay: bytes | None, name: str, base_layers: Iterable[Layer] = ()
) -> Toml:
    """Merge the defaults, `base_layers` and `overlay`, and return the validated policy as plain data."""
    data: Toml = {}
    for path in default_files:
        for key, value in _parse_toml(files.read_bytes(path) or b"", path).items():
            data[key] = data[key] + value if key in data else value
    defaults = dict(data)
    # The project's ignore rules must cover only the tracked overlay's paths.
    base_paths_key = "protected" if overlay is None else "also_protected"
    for layer_name, content, scope in base_layers:
        overrides = _parse_overlay(defaults, content, layer_name)
        overrides.pop("boundary_files", None)
        _add_rules(data, overrides, base_paths_key)
        if scope == FULL_POLICY:
            _add_settings(data, overrides)
    if overlay is not None:
        overrides = _parse_overlay(defaults, overlay, name)
        _add_rules(data, overrides, "protected")
        _add_settings(data, overrides)
    policy = _validate_table(Policy, data, "the default policy")
    policy["path_rules"] = [_build_path_rule(group) for group in policy["protected"] + policy["also_protected"]]
    policy["patterns_digest"] = text.hash_sha256(json.dumps([policy[key] for key in _PATTERN_LIST_KEYS]).encode())
    policy["digest"] = text.hash_sha256(json.dumps(policy).encode())
    return policy


def _parse_toml(content: bytes, name: str) -> Toml:
    try:
        return tomllib.loads(text.decode_bytes(content, name))
    except ValueError as error:
        raise PolicyError(f"{name} is not valid TOML: {error}") from None
    except RecursionError:
        raise PolicyError(f"{name} is nested too deeply", "a policy needs three levels at most") from None


def _parse_overlay(defaults: Toml, content: bytes, name: str) -> Toml:
    """Validate one overlay, and return only the keys that it sets."""
    max_bytes = defaults["limits"]["policy_bytes"]
    if len(content) > max_bytes:
        raise PolicyError(f"{name} is larger than the limit of {text.format_size(max_bytes)}", "shorten it")
    raw_overlay = _parse_toml(content, name)
    overlay = dict(raw_overlay)
    for table in Budgets.model_fields:
        overrides = overlay.get(table, {})
        if isinstance(overrides, dict):
            overlay[table] = defaults[table] | overrides
    validated_overlay = _validate_table(Overlay, overlay, name)
    for table, key in _DECREASE_ONLY_KEYS:
        if validated_overlay[table][key] > defaults[table][key]:
            raise PolicyError(f"{name}: {table}.{key}: must be at most {defaults[table][key]}")
    for table, key in _INCREASE_ONLY_KEYS:
        if validated_overlay[table][key] < defaults[table][key]:
            raise PolicyError(f"{name}: {table}.{key}: must be at least {defaults[table][key]}")
    # A budget table omits the default keys, so that it does not override an earlier layer.
    return {key: value if key in Budgets.model_fields else validated_overlay[key] for key, value in raw_overlay.items()}


def _add_rules(data: Toml, overrides: Toml, paths_key: str) -> None:
    paths = list(overrides.get("protected", ()))
    outbox = overrides.get("outbox")
    if outbox:
        paths.append(ProtectedPaths(name="the outbox", patterns=[f"/{outbox}/"]).as_dict())
    new_rules = {paths_key: paths, "markers": overrides.get("markers", ()), "tokens": overrides.get("tokens", ())}
    for key, rules in new_rules.items():
        existing_rules = data.get(key, [])
        data[key] = existing_rules + [rule for rule in rules if rule not in existing_rules]


def _add_settings(data: Toml, overrides: Toml) -> None:
    for key, value in overrides.items():
        if key in Budgets.model_fields:
            data[key] = data[key] | value
        elif key in ("waivers", "path_waivers"):
            data[key] = data.get(key, []) + value
        elif key not in _RULE_LIST_KEYS:
            data[key] = value


def _validate_table(model: type[Table], data: Toml, name: str) -> Toml:
    try:
        return model.model_validate(data).as_dict()
    except pydantic.ValidationError as error:
        errors = error.errors(include_input=False)[:_MAX_REPORTED_ERRORS]
        raise PolicyError("\n".join(f"{name}: {_format_error(model, detail)}" for detail in errors)) from None


def _format_error(model: Any, error: Mapping[str, Any]) -> str:
    location = error["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    key = re.sub(_POSSIBLE_SECRET_PATTERN, "(a long key)", key)
    if error["type"] == "model_type":
        return f"{key}: must be a table"
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ').replace('Input should', 'must')}"
    *tables, unknown_key = location
    for part in tables:
        model = get_args(model)[0] if isinstance(part, int) else model.model_fields[part].annotation
    close_matches = difflib.get_close_matches(str(unknown_key), model.model_fields, 1)
    suggestion = f" (did you mean {close_matches[0]}?)" if close_matches else ""
    return f"{key}: unknown key{suggestion}; allowed here: {', '.join(model.model_fields)}"


def _build_path_rule(group: Toml) -> Toml:
    return {
        "name": group["name"],
        "hints": [globs.find_longest_literal(pattern) for pattern in group["patterns"]],
        "matches": [globs.translate_glob(pattern) for pattern in group["patterns"]],
        "exceptions": [globs.translate_glob(pattern) for pattern in group["exceptions"]],
    }
