"""Measure a vault's size against its budgets. No file is opened, and reports contain totals but no paths."""

from collections.abc import Mapping
from typing import Final, Literal, TypedDict

from vaultline.lifecycle.store import layout, listing, status_codes
from vaultline.lifecycle.store.vault import Vault

BudgetLevel = Literal["ok", "warning", "exceeded"]
OK: Final = "ok"
WARNING: Final = "warning"
EXCEEDED: Final = "exceeded"


class Budget(TypedDict):
    name: str
    used: int
    limit: int
    status: BudgetLevel


class BudgetReport(TypedDict):
    budgets: list[Budget]
    complete: bool
    ok: bool


def measure_usage(
    vault: Vault, overrides: Mapping[str, int | None] | None = None, *, max_files: int = 0
) -> BudgetReport:
    """Measure usage. A nonzero `max_files` counts only the working set, and stops after that many files."""
    set_overrides = {name: value for name, value in (overrides or {}).items() if value is not None}
    limits = {**vault.policy.vault.as_dict(), **set_overrides}
    directories = layout.WORKING_SET if max_files else (layout.ROOT,)
    file_listing = listing.Listing(vault.root, directories, listing.ANY_SUFFIX, max_files)
    working_sizes = [metadata.size for path, metadata in file_listing.files.items() if _is_in_working_set(path)]
    usage = {
        "working_set_max_bytes": sum(working_sizes),
        "working_set_max_files": len(working_sizes),
        "single_working_file_max_bytes": max(working_sizes, default=0),
    }
    if not max_files:
        usage["total_max_bytes"] = sum(metadata.size for metadata in file_listing.files.values())
        usage["total_max_files"] = len(file_listing.files)
    budgets = [_evaluate_budget(key, amount, limits[key], limits["warn_percent"]) for key, amount in usage.items()]
    gap_problems = (status_codes.UNLISTABLE, status_codes.LINKED)
    has_gaps = any(metadata.problem in gap_problems for metadata in file_listing.files.values())
    is_complete = file_listing.is_complete and not has_gaps
    is_ok = is_complete and all(row["status"] == OK for row in budgets)
    return {"budgets": budgets, "complete": is_complete, "ok": is_ok}


def _is_in_working_set(path: str) -> bool:
    return layout.get_top_directory(path) in layout.WORKING_SET and not path.startswith(layout.TOMBSTONES)


def _evaluate_budget(key: str, used: int, limit: int, warn_percent: int) -> Budget:
    level: BudgetLevel = OK
    if used > limit:
        level = EXCEEDED
    elif 100 * used >= warn_percent * limit:
        level = WARNING
    return {"name": key.replace("_max", ""), "used": used, "limit": limit, "status": level}
