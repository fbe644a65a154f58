"""Inspect and preserve originals: exact files that the user approves individually for `40-documents/`."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import TypedDict

from vaultline.core import files, text
from vaultline.core.errors import RefusedError, UsageError
from vaultline.guards.rules import secret
from vaultline.lifecycle.memory import deletion
from vaultline.lifecycle.publication import checks
from vaultline.lifecycle.store import layout, writer
from vaultline.lifecycle.store.catalog import Catalog
from vaultline.lifecycle.workspace import Workspace

_UNPORTABLE_CHAR_PATTERN = r'[\0-\x1f<>:"|?*#^%\[\]]'


class FileFinding(TypedDict):
    rule: str
    line: int | None
    member: str | None
    message: str


class Inspection(TypedDict):
    file: str
    size: int
    digest: str
    destination: str
    findings: list[FileFinding]
    unscanned: list[str]


class PreservePlan(Inspection):
    reason: str
    status: str


class PreserveResult(PreservePlan):
    path: str


class FileChangedError(RefusedError):
    def __init__(self) -> None:
        super().__init__("the file does not match the approved digest", "run `vaultline inspect` again")


def _resolve_destination(workspace: Workspace, file: str, destination: str | None) -> str:
    name = re.sub(_UNPORTABLE_CHAR_PATTERN, "-", os.path.basename(file)).strip(". ~") or "original"
    path = (destination or name).replace("\\", "/").removeprefix(layout.DOCUMENTS + "/")
    if not path or path.endswith("/"):
        path += name
    directory = workspace.vault.get_path(layout.DOCUMENTS)
    is_invalid = re.search(rf"{_UNPORTABLE_CHAR_PATTERN}|(?:^|/)[./]", path)
    if is_invalid or not files.is_within(os.path.join(directory, path), directory):
        raise UsageError(f"--to takes a plain relative path, which stays inside {layout.DOCUMENTS}")
    return f"{layout.DOCUMENTS}/{path}"


def inspect_file(workspace: Workspace, file: str, destination: str | None = None) -> Inspection:
    """Return the size, digest, destination and guard findings of `file`, for the user to review."""
    if not os.path.isfile(file):
        raise UsageError(f"{file} is not a file")
    digest = files.hash_chunks(files.iter_chunks(file))
    size = os.path.getsize(file)
    with open(file, "rb") as stream:
        report = checks.check_streams(workspace.project_context, [(os.path.basename(file), stream, size)])
    return {
        "file": os.path.abspath(file),
        "size": size,
        "digest": digest,
        "destination": _resolve_destination(workspace, file, destination),
        "findings": [
            {"rule": finding.rule, "line": finding.line, "member": finding.member, "message": finding.message}
            for finding in report.findings
        ],
        "unscanned": [item["reason"] for item in report.gaps],
    }


def plan_preservation(
    workspace: Workspace, file: str, destination: str | None = None, reason: str = ""
) -> PreservePlan:
    """Return what `preserve` would do. Raise for an oversized file, a secret or an occupied destination."""
    max_bytes = workspace.policy.vault.original_max_bytes
    if os.path.isfile(file) and os.path.getsize(file) > max_bytes:
        cause = f"the file is over the limit of {text.format_size(max_bytes)} for an original"
        raise RefusedError(cause, "store it outside the vault")
    inspection = inspect_file(workspace, file, destination)
    for finding in inspection["findings"]:
        if finding["rule"] == secret.RULE:
            raise RefusedError(f"line {finding['line']} {finding['message']}, and secrets never go in the vault")
    target = workspace.vault.get_path(inspection["destination"])
    if os.path.lexists(target) and files.hash_chunks(files.iter_chunks(target)) != inspection["digest"]:
        raise RefusedError(
            f"{inspection['destination']} already exists with different content", "choose another name with --to"
        )
    return {**inspection, "reason": reason, "status": "proposed"}


def is_preserved(workspace: Workspace, plan: PreservePlan) -> bool:
    """Return whether the destination exists and was not forgotten. `plan_preservation` has verified its content."""
    vault, path = workspace.vault, plan["destination"]
    if not os.path.exists(vault.get_path(path)):
        return False
    reappeared = deletion.find_reappeared_files(vault)
    return path not in (*reappeared.unchanged, *reappeared.ambiguous)


def preserve_file(
    workspace: Workspace, file: str, digest: str, destination: str | None = None, reason: str = ""
) -> PreserveResult:
    plan = plan_preservation(workspace, file, destination, reason)
    vault = workspace.vault
    if digest != plan["digest"]:
        raise FileChangedError

    def iter_verified_chunks() -> Iterator[bytes]:
        hasher = hashlib.sha256()
        for chunk in files.iter_chunks(file):
            hasher.update(chunk)
            yield chunk
        if hasher.hexdigest() != digest:
            raise FileChangedError

    target = vault.get_path(plan["destination"])
    if not is_preserved(workspace, plan):
        fields = {**workspace.build_provenance(), "file": plan["destination"], "sha256": digest, "reason": reason}
        catalog = Catalog(vault, layout.TOMBSTONES, layout.ORIGINAL_RECORDS)
        existing_records = deletion.list_original_records(catalog, plan["destination"])  # left by an interrupted call
        if not any((note.get("sha256"), note.get("reason")) == (digest, reason) for note in existing_records):
            writer.create_note(vault, layout.ORIGINAL_RECORDS, "original", "Preserved an original", "", fields)
        files.write_atomic(target, iter_verified_chunks())
    return {**plan, "path": target, "status": "preserved"}
