"""Render the files that a command skipped, grouped by reason."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vaultline.cli.render.output import Line

if TYPE_CHECKING:
    from vaultline.lifecycle.importers.results import UnmappedFile

_MAX_PATHS_PER_REASON = 3


def render_skipped(skipped: list[UnmappedFile]) -> Iterator[Line]:
    paths_by_reason: dict[str, list[str]] = {}
    for item in skipped:
        paths_by_reason.setdefault(item["reason"], []).append(item["path"])
    for reason, paths in paths_by_reason.items():
        for path in paths[:_MAX_PATHS_PER_REASON]:
            yield [(f"skipped: {path} {reason}", "dim")]
        if len(paths) > _MAX_PATHS_PER_REASON:
            yield [(f"  and {len(paths) - _MAX_PATHS_PER_REASON} more like these, which --json names", "dim")]
