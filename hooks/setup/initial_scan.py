"""Scan a repository during `setup` for existing findings, which would fail the workflow's first run."""

import functools
import os
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from vaultline.core import clock, git, text
from vaultline.core.errors import VaultlineError, describe_error
from vaultline.guards import registry
from vaultline.guards.findings import UNSCANNED, Report
from vaultline.guards.pipeline import ProgressCallback
from vaultline.lifecycle.publication import checks, waivers
from vaultline.lifecycle.workspace import ProjectContext
from vaultline.policies import OVERLAY_NAME

_HISTORY_GAP_PATH = "(history)"
_TOO_LARGE_MESSAGE = "the repository is too large for setup to check; run `vaultline prepublish`"


class ScanSummary(TypedDict):
    findings: int
    """The number of unwaived findings."""
    waived: int
    needs_staging: bool
    unchecked: list[str]
    """The reasons why the scan is incomplete."""


class ScanItem(NamedTuple):
    fingerprint: str
    rule: str
    path: str
    description: str


class _ScanTimeoutError(Exception):
    pass


@dataclass
class ScanResult:
    project_context: ProjectContext
    items: list[ScanItem] = field(default_factory=list)
    gap_reasons: list[str] = field(default_factory=list)
    waived_count: int = 0
    needs_staging: bool = False

    def list_waivable_items(self) -> list[ScanItem]:
        """Return the items that `setup` may waive: none under `--local` if there is a tracked policy file."""
        repo = self.project_context.repo
        if repo and self.project_context.is_local and os.path.exists(repo.get_path(OVERLAY_NAME)):
            return []
        return [item for item in self.items if item.rule != registry.UNWAIVABLE_RULE]

    def waive_items(self, items: list[ScanItem], reason: str) -> None:
        result = waivers.waive_findings(
            self.project_context, [(item.fingerprint, item.rule, item.path, ()) for item in items], reason
        )
        waived_items = set(items)
        self.items = [item for item in self.items if item not in waived_items]
        self.waived_count += len(waived_items)
        self.needs_staging |= result["needs_staging"]

    def build_summary(self) -> ScanSummary:
        return {
            "findings": len(self.items),
            "waived": self.waived_count,
            "needs_staging": self.needs_staging,
            "unchecked": self.gap_reasons,
        }


def scan_repository(project_context: ProjectContext, progress: ProgressCallback) -> ScanResult:
    """Scan the tree and history. Setup has already succeeded, so an error or timeout is returned, not raised."""
    try:
        report = _scan_with_timeout(project_context, progress)
    except (VaultlineError, OSError) as error:
        return ScanResult(project_context, gap_reasons=[describe_error(error)])
    if report is None:
        return ScanResult(project_context, gap_reasons=[_TOO_LARGE_MESSAGE])
    # The scan reads the policy from git, which lacks uncommitted waivers.
    waived_fingerprints = {waiver.fingerprint for waiver in project_context.policy.waivers}
    items_by_fingerprint = {item.fingerprint: item for item in _build_items(report)}
    return ScanResult(
        project_context,
        items=[item for item in items_by_fingerprint.values() if item.fingerprint not in waived_fingerprints],
        gap_reasons=[f"history {gap['reason']}" for gap in report.blocking_gaps if gap["path"] == _HISTORY_GAP_PATH],
        needs_staging=not waived_fingerprints.isdisjoint(items_by_fingerprint),
    )


def _scan_with_timeout(project_context: ProjectContext, progress: ProgressCallback) -> Report | None:
    """Return the report, or None on timeout. A timeout is cached, so the scan is not retried with the same limit."""
    assert project_context.repo
    timeout = project_context.policy.limits.setup_seconds
    cache_name = f"too-large-{text.hash_crc32(project_context.repo.common_dir)}"
    if project_context.cache.load_entry(cache_name, timeout):
        return None

    @functools.cache
    def get_deadline() -> clock.Deadline:
        """Start the timer at the first progress report, to exclude the time spent compiling the rules."""
        return clock.Deadline(timeout)

    def report_progress(completed: int, total: int) -> None:
        if get_deadline().is_expired and completed < total:
            raise _ScanTimeoutError
        progress(completed, total)

    try:
        return checks.check_all(project_context, tree=True, history=True, progress=report_progress)
    except _ScanTimeoutError:
        project_context.cache.store_entry(cache_name, timeout, True)
        return None


def _build_items(report: Report) -> list[ScanItem]:
    """Convert findings and gaps to items. Omit missing history: waiving it would hide the same gap in CI."""
    items = []
    for finding in report.findings:
        location = f"{finding.path}:{finding.line}" if finding.line and not finding.member else finding.path
        description = f"{location}  {finding.rule}  {finding.message}"
        if finding.commit:
            description += f" (commit {finding.commit[: git.SHORT_ID_LENGTH]})"
        description = text.collapse_whitespace(description)
        items.append(ScanItem(finding.fingerprint, finding.waiver_rule, finding.path, description))
    for gap in report.blocking_gaps:
        if gap["path"] != _HISTORY_GAP_PATH:
            description = f"{gap['path']}  {UNSCANNED}  {gap['reason']}"
            items.append(ScanItem(gap["fingerprint"], UNSCANNED, gap["path"], text.collapse_whitespace(description)))
    return items
