"""Record waivers in the project's policy or, for private text, in the vault."""

import itertools
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import TypedDict

import tomlkit

from vaultline.core import files, git, text
from vaultline.core.errors import RefusedError, UsageError, VaultlineError
from vaultline.core.repository import Repo
from vaultline.guards import registry
from vaultline.guards.findings import WaiverTarget
from vaultline.guards.rules import private_term
from vaultline.lifecycle.publication import checks
from vaultline.lifecycle.store import layout, writer
from vaultline.lifecycle.workspace import ProjectContext, Workspace
from vaultline.policies import OVERLAY_NAME, fallback, globs, loader, models
from vaultline.policies.models import Policy

_MIN_PREFIX_CHARS = 6
_LINES_PER_NOTE = 50
_FINGERPRINTS_PER_LINE = 12


class WaiverRow(TypedDict):
    fingerprint: str
    rule: str
    path: str


class WaiveResult(TypedDict):
    waived: list[WaiverRow]
    not_waivable: list[str]
    files: list[str]
    needs_staging: bool


def _list_staged_findings(project_context: ProjectContext) -> list[WaiverTarget]:
    return checks.check_staged(project_context).list_waiver_targets()


def _list_all_findings(project_context: ProjectContext) -> list[WaiverTarget]:
    return checks.check_all(project_context, tree=True, history=True).list_waiver_targets()


def list_existing_findings(project_context: ProjectContext) -> list[WaiverTarget]:
    """Return all blocking findings in the work tree, the index and history.

    A private term is waived only in the files that contain it now: accepting old mentions does not make it public.
    """
    items = (
        (fingerprint, rule, path, () if rule == private_term.RULE else global_keys)
        for fingerprint, rule, path, global_keys in _list_all_findings(project_context)
    )
    return list(dict.fromkeys(items))


def find_by_fingerprint(project_context: ProjectContext, fingerprint: str) -> list[WaiverTarget]:
    if len(fingerprint) < _MIN_PREFIX_CHARS:
        raise UsageError(f"give at least {_MIN_PREFIX_CHARS} characters of the fingerprint")
    for list_findings in (checks.read_recent_findings, _list_staged_findings, _list_all_findings):
        matches = {item[0]: item for item in list_findings(project_context) if item[0].startswith(fingerprint.lower())}
        if len(matches) > 1:
            raise UsageError("the fingerprint prefix matches several findings", "give the full fingerprint")
        if any(rule == registry.UNWAIVABLE_RULE for _, rule, *_ in matches.values()):
            raise RefusedError("a marker can never be waived", "remove the private text from git")
        if matches:
            return list(matches.values())
    raise UsageError("no finding has that fingerprint", "`vaultline check` lists them")


def waive_findings(project_context: ProjectContext, items: list[WaiverTarget], reason: str) -> WaiveResult:
    reason = _validate_reason(reason)
    marked_paths, private_items, public_items = [], [], []
    for item in items:
        _, rule, path, _ = item
        if rule == registry.UNWAIVABLE_RULE:
            marked_paths.append(path)
        elif rule in registry.VAULT_RULES:
            private_items.append(item)
        else:
            public_items.append(item)
    written_paths = []
    if public_items:
        _reject_private_text(project_context, "reason", reason)
        written_paths.append(_write_policy_waivers(project_context, public_items, reason))
    if private_items:
        written_paths += _write_vault_waivers(Workspace(project_context), private_items, reason)
    waived_items = public_items + private_items
    return {
        "waived": [{"fingerprint": key, "rule": rule, "path": path} for key, rule, path, _ in waived_items],
        "not_waivable": marked_paths,
        "files": written_paths,
        "needs_staging": any(path.endswith(OVERLAY_NAME) for path in written_paths),
    }


def waive_path(project_context: ProjectContext, glob: str, rule: str, reason: str) -> WaiveResult:
    """Waive `rule` for every existing or future file that matches `glob`."""
    reason = _validate_reason(reason)
    pattern = _normalize_glob(_require_repo(project_context), glob)
    _reject_private_text(project_context, "reason", reason)
    _reject_private_text(project_context, "path", pattern)

    def add_path_waiver(overlay: str, policy: Policy) -> str:
        if any((waiver.rule, waiver.path) == (rule, pattern) for waiver in policy.path_waivers):
            return overlay
        return _append_tables(overlay, "path_waivers", [{"rule": rule, "path": pattern, "reason": reason}])

    policy_path = _edit_policy(project_context, add_path_waiver)
    return {
        "waived": [{"fingerprint": "", "rule": rule, "path": pattern}],
        "not_waivable": [],
        "files": [policy_path],
        "needs_staging": policy_path.endswith(OVERLAY_NAME),
    }


def _normalize_glob(repo: Repo, glob: str) -> str:
    """Convert `glob` from relative to the current directory to relative to the repository root."""
    if os.path.isabs(glob):
        pattern = repo.get_relative_path(os.path.realpath(glob))
    else:
        directory = globs.escape_glob(repo.get_relative_path(os.path.realpath(os.curdir)))
        pattern = posixpath.normpath(posixpath.join(directory, glob.replace(os.sep, "/")))
    if pattern.partition("/")[0] == "..":
        raise UsageError("--path is outside the repository")
    if not glob.strip() or glob.startswith("!") or not globs.is_specific(pattern):
        raise UsageError("the --path glob could match every file", "name a directory, such as `tests/fixtures`")
    return pattern


def _validate_reason(reason: str) -> str:
    reason = text.collapse_whitespace(reason)
    if not reason:
        raise UsageError("a waiver needs a reason; --reason is empty")
    return reason


def _reject_private_text(project_context: ProjectContext, field_name: str, field_value: str) -> None:
    if checks.check_texts(project_context, [(f"({field_name})", text.encode_utf8(field_value))]).findings:
        raise RefusedError(f"the {field_name} is written to a tracked file, but contains private text", "reword it")


def _write_vault_waivers(workspace: Workspace, items: list[WaiverTarget], reason: str) -> list[str]:
    lines = []
    for fingerprint, rule, path, global_keys in items:
        lines.append(f"- {fingerprint} {rule} {path}")
        batches = itertools.batched(global_keys, _FINGERPRINTS_PER_LINE, strict=False)
        lines += [f"  - at every path: {' '.join(batch)}" for batch in batches]
    written_paths = []
    for body in map("\n".join, itertools.batched(lines, _LINES_PER_NOTE, strict=False)):
        fields = {**workspace.build_provenance(), "reason": reason}
        note = writer.create_note(workspace.vault, layout.WAIVERS, "waiver", "Waiver", body, fields)
        written_paths.append(workspace.vault.get_path(note.path))
    return written_paths


def _require_repo(project_context: ProjectContext) -> Repo:
    if project_context.repo is None:
        raise VaultlineError("waivers are stored in a repository's policy", "run this command inside a git repository")
    return project_context.repo


def _write_policy_waivers(project_context: ProjectContext, items: list[WaiverTarget], reason: str) -> str:
    def add_new_waivers(overlay: str, policy: Policy) -> str:
        fingerprints = {waiver.fingerprint for waiver in policy.waivers}
        return append_waivers(overlay, [item for item in items if item[0] not in fingerprints], reason)

    return _edit_policy(project_context, add_new_waivers)


def _edit_policy(project_context: ProjectContext, edit: Callable[[str, Policy], str]) -> str:
    """Rewrite the file that holds the project's waivers, and return its path."""
    repo = _require_repo(project_context)
    with files.acquire_lock(loader.get_local_overlay_path(repo) + files.LOCK_SUFFIX):
        original = loader.read_work_tree_overlay(repo)
        path = repo.get_path(OVERLAY_NAME)
        name = OVERLAY_NAME
        if original is None and project_context.is_local:
            path = name = loader.get_local_overlay_path(repo)
            original = files.read_bytes(path)
        if original is None and name == OVERLAY_NAME:
            content = build_inherited_overlay(project_context, repo)
        else:
            content = text.decode_bytes(original or b"", name)
        policy = loader.load_policy(project_context.cache, text.encode_utf8(content), name)
        data = text.encode_as_original(edit(content, policy), original or b"")
        loader.load_policy(project_context.cache, data, name)  # validate before writing
        files.write_atomic(path, data, expected_content=original)
    return path


def build_inherited_overlay(project_context: ProjectContext, repo: Repo) -> str:
    """Return a branch's first overlay, prefilled with the inherited rules, which it would otherwise disable."""
    with git.ObjectReader(repo) as objects:
        base_layers = fallback.load_layers(repo, project_context.cache, objects, [])
    inherited_policy = loader.load_policy(project_context.cache, base_layers=base_layers).as_dict()
    defaults = loader.load_policy(project_context.cache).as_dict()
    document = {}
    for key in models.Overlay.model_fields:
        value, default = inherited_policy[key], defaults[key]
        if isinstance(value, dict):
            value = {setting: value[setting] for setting in value if value[setting] != default[setting]}
        elif isinstance(value, list):
            value = [item for item in value if item not in default]
        if value:
            document[key] = value
    return tomlkit.dumps(document)


def append_waivers(overlay: str, items: Iterable[WaiverTarget], reason: str) -> str:
    tables = [
        {"rule": rule, "path": text.escape_controls(path), "fingerprint": fingerprint, "reason": reason}
        for fingerprint, rule, path, _ in items
    ]
    return _append_tables(overlay, "waivers", tables)


def _append_tables(overlay: str, key: str, tables: Iterable[Mapping[str, str]]) -> str:
    document = tomlkit.parse(text.normalize_newlines(overlay))
    if not document.get(key):
        document.pop(key, None)
    for table in tables:
        document.setdefault(key, tomlkit.aot()).append(table)
    return text.normalize_newlines(tomlkit.dumps(document), text.detect_newline(overlay))
