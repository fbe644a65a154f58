"""Record which commits existed before each text entered a vault.

A snapshot starts a new generation, with a random id, whenever it gains text. Each clone keeps a log with two kinds of
line: commit ids, and `@` followed by generation ids. All commits above a generation's id existed while that generation
was current, so they predate any text of a later one. If the log or a snapshot is lost, corrupted or restored, fewer ids
match and more commits are compared.
"""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from vaultline.core import files, git
from vaultline.core.repository import Repo
from vaultline.guards.matching.private_data import Baseline, Provenance
from vaultline.lifecycle.publication import snapshot

if TYPE_CHECKING:
    from vaultline.lifecycle.publication.snapshot_loader import LoadedSnapshot


_LOG_NAME = "tips"
_GENERATION_MARK = "@"
_HEAD_TAIL_LINE_COUNT = 1000  # dropping a line only makes more text private


def read_log(repo: Repo) -> list[list[str]]:
    content = (files.read_bytes(repo.get_private_path(_LOG_NAME)) or b"").decode("ascii", "replace")
    return [fields for line in content.splitlines() if (fields := line.split())]


def record_tips(
    repo: Repo, log: list[list[str]], head: str, other_tips: Iterable[str], generations: Sequence[str]
) -> None:
    """Append to `log` that `head` and `other_tips` existed while `generations` were current.

    `log`, `head` and `other_tips` must have been read before the vaults. `head` is logged last, because the latest
    tip's tree represents the project.
    """
    lines = []
    last_tip = ""
    for fields in log:
        if fields[0] != _GENERATION_MARK:
            lines.append(fields)
            last_tip = fields[-1]
        elif len(other_fields := [field for field in fields if field not in generations]) > 1:
            lines.append(other_fields)
    logged_tips = {field for fields in lines for field in fields} if other_tips else set()
    new_tips = [tip for tip in dict.fromkeys(other_tips) if tip not in ("", head) and tip not in logged_tips]
    if head and (new_tips or head != last_tip):
        new_tips.append(head)
    lines += [new_tips] if new_tips else []
    lines.append([_GENERATION_MARK, *generations])
    if lines != log:
        del lines[_HEAD_TAIL_LINE_COUNT:-_HEAD_TAIL_LINE_COUNT]
        content = git.join_fields(map(" ".join, lines), "\n")
        with contextlib.suppress(OSError):  # a sandbox denies writes to the git directory
            files.write_atomic(repo.get_private_path(_LOG_NAME), content, durable=False)


class _TipLog:
    def __init__(self, repo: Repo) -> None:
        self.tips: list[str] = []
        self.tip_counts: dict[str, int] = {}
        """The number of tips above each generation id."""
        self.legacy_tip_counts: list[tuple[float, int]] = []
        """The same for each timestamp that release 0.2 logged in place of generation ids."""
        for first, *rest in read_log(repo):
            if first == _GENERATION_MARK:
                self.tip_counts |= dict.fromkeys(rest, len(self.tips))
            elif "." in first and first.replace(".", "", 1).isdecimal():
                self.tips += rest
                self.legacy_tip_counts.append((float(first), len(self.tips)))
            else:
                self.tips += [first, *rest]

    def count_older_tips(self, since: float, generations: dict[str, int]) -> int:
        """Return how many tips were logged before a text entered, at `since`, the snapshot that has `generations`."""
        if since < snapshot.FIRST_GENERATION:
            return max((count for timestamp, count in self.legacy_tip_counts if timestamp < since), default=0)
        counts = (count for name, count in self.tip_counts.items() if generations.get(name, since) < since)
        return max(counts, default=0)


def read_provenance(repo: Repo, snapshots: Sequence[LoadedSnapshot]) -> list[Provenance]:
    """Return the provenance of each private text in `snapshots`. Baselines list only commits that `repo` still has."""
    log = _TipLog(repo)
    rows = []
    for loaded in snapshots:
        generations = loaded.snapshot.read_generations()
        count_older_tips = functools.cache(functools.partial(log.count_older_tips, generations=generations))
        vault_head = loaded.summary.get("head_commit", "")
        for version, note, since, note_head in loaded.snapshot.list_private_texts():
            rows.append((version, note, loaded.is_foreign, (note_head, count_older_tips(since), vault_head)))
    records = {record for *_, record in rows}
    candidates = {tip for note_head, _, vault_head in records for tip in (note_head, vault_head)}
    candidates.update(log.tips[: max((tip_count for _, tip_count, _ in records), default=0)])
    existing_commits = set(git.filter_existing(repo, candidates))

    @functools.cache
    def build_baseline(note_head: str, tip_count: int, vault_head: str) -> Baseline:
        tips = dict.fromkeys([note_head, *reversed(log.tips[:tip_count]), vault_head])
        return tuple(filter(existing_commits.__contains__, tips))

    return [Provenance(version, note, foreign, build_baseline(*record)) for version, note, foreign, record in rows]
