"""Status and problem codes of a note. They are plain strings, so the cache can store them."""

from typing import Final, Literal

# Memory
CANDIDATE: Final = "candidate"
APPROVED: Final = "approved"
APPLIED: Final = "applied"
SUPERSEDED: Final = "superseded"
RETIRED: Final = "retired"
REJECTED: Final = "rejected"
EXPIRED: Final = "expired"
# Handoffs
DRAFT: Final = "draft"
CURRENT: Final = "current"
# Tasks
OPEN: Final = "open"
DONE: Final = "done"
# Leases, links and tombstones
ACTIVE: Final = "active"
ENDED: Final = "ended"
# Never stored: the catalog derives these.
FORGOTTEN: Final = "forgotten"
CONFLICT: Final = "conflict"
UNREADABLE: Final = "unreadable"

INACTIVE_STATUSES = (SUPERSEDED, RETIRED, REJECTED, EXPIRED)
ACTIVE_STATUSES = (APPROVED, ACTIVE, CURRENT)
WORK_STATUSES = (CURRENT, DRAFT, OPEN, DONE)
STORED_STATUSES = (*ACTIVE_STATUSES, *INACTIVE_STATUSES, CANDIDATE, APPLIED, DRAFT, OPEN, DONE, ENDED)

type Problem = Literal[
    "online-only", "linked", "special", "unlistable", "missing", "too-large", "unreadable", "empty", "malformed",
    "secret",
]  # fmt: skip

ONLINE_ONLY: Final = "online-only"
LINKED: Final = "linked"
SPECIAL: Final = "special"
UNLISTABLE: Final = "unlistable"
MISSING: Final = "missing"
TOO_LARGE: Final = "too-large"
READ_FAILED: Final = "unreadable"
EMPTY: Final = "empty"
MALFORMED: Final = "malformed"
SECRET: Final = "secret"

# Messages for the problems that need no detail. Each is worded to follow a path.
REASONS: dict[Problem, str] = {
    ONLINE_ONLY: "is online-only; make it available offline",
    LINKED: "is a link, which is not followed; put the file itself there",
    SPECIAL: "is not a regular file",
    UNLISTABLE: "is a directory that cannot be read; check its permissions",
    MISSING: "is missing",
    EMPTY: "reads as empty; if it is syncing, wait",
}


def normalize_status(raw_status: str) -> str:
    """Lowercase `raw_status`, and strip surrounding whitespace, periods and quotes."""
    return raw_status.lower().strip(" \t\u00a0\u200b.\"'“”‘’")
