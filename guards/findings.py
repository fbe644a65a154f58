"""Results of the guards. A `Hit` contains the matched value; a `Finding` never does."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from vaultline.core import text
from vaultline.core.errors import RefusedError, VaultlineError
from vaultline.guards.matching.engine import Span

type WaiverTarget = tuple[str, str, str, tuple[str, ...]]
"""A finding's fingerprint, rule, path and `repository_fingerprints`, as a JSON-serializable tuple."""


class FindingJson(TypedDict):
    rule: str
    message: str
    line: int | None
    member: str
    path: str
    commit: str | None
    fingerprint: str
    fix: str
    note: str


class Gap(TypedDict):
    """Content that could not be scanned."""

    path: str
    member: str
    commit: str | None
    reason: str
    blocks: bool
    fingerprint: str
    fix: str


class NewWaiver(TypedDict):
    """A waiver, a pragma or a relaxed rule that the checked commits introduce."""

    rule: str
    path: str
    fingerprint: str
    reason: str


class ReportJson(TypedDict):
    findings: list[FindingJson]
    unscanned: list[Gap]
    waived: int
    new_waivers: list[NewWaiver]
    notes: list[str]
    scanned: int


UNSCANNED = "unscanned"
"""The rule of a hit that represents a gap."""
MESSAGE_PATH = "(message)"
"""The path of a hit in the message of a commit or a tag."""
AUTHOR_PATH = "(author)"
"""The path of a hit in the name or email address of an author, committer or tagger."""
PRAGMA = "pragma"
"""The excuse of a secret that an allowlist pragma covers."""
UNREAD_CONTAINER = "unread container"
"""The excuse of a gap that blocks only in `prepublish`."""
MEMORY_BLOCK = "memory-block"
"""The marker of another tool's memory, and the rule that a waiver of it names. No waiver may name `private-marker`."""
NO_SPAN = (0, 0)

_FINGERPRINT_CHARS = 16


class MatchedPassage(NamedTuple):
    """A vault passage that the scanned text repeats."""

    key: str
    notes: list[str]
    """The ids of all notes that contain the passage."""
    words: bytes
    """The matching words of the scanned text, normalized."""


class Hit:
    """One match of one guard. It must be picklable, because worker processes return it."""

    def __init__(
        self,
        rule: str,
        message: str,
        value: bytes = b"",
        span: Span = NO_SPAN,
        *,
        line: int | None = None,
        line_text: str = "",
        path: str = "",
        member: str = "",
        excuse: str = "",
        note: str = "",
        other_project: str = "",
        aliases: tuple[bytes, ...] = (),
        is_waivable: bool = True,
        passages: Sequence[MatchedPassage] = (),
    ) -> None:
        self.rule = rule
        self.message = message
        self.value = value
        self.span = span
        """The byte offsets of `value` in the scanned text, or `NO_SPAN`."""
        self.line = line
        self.line_text = line_text
        """For `private-term`, the text around the term on its line."""
        self.path = path
        """Set only by tree guards."""
        self.member = member
        """The path inside an archive."""
        self.excuse = excuse
        """The reason, taken from the content itself, that the hit does not block."""
        self.note = note
        """The id of the note that the text was copied from."""
        self.other_project = other_project
        """The id of the project that owns the note or private term; empty for this project."""
        self.foreign = bool(other_project)
        self.aliases = aliases
        """The values that the first release reported for this match. The hit is waived if all of them are."""
        self.passages = passages
        self.is_waivable = is_waivable


class LocatedHit(NamedTuple):
    """A hit, the path or ref name that contains it, and the commit that introduced it."""

    hit: Hit
    path: str
    commit: str | None = None
    object_id: str = ""


class Finding:
    def __init__(self, hit: Hit, path: str, commit: str | None, fingerprint: str) -> None:
        self.rule = hit.rule
        self.message = hit.message
        self.line = hit.line
        self.member = hit.member
        self.path = path
        self.commit = commit
        self.fingerprint = fingerprint
        self.fix = ""
        self.note = ""
        """The id or handle of the note that the text was copied from."""
        self.can_share = False
        """Whether `vaultline share` on that note would clear this finding."""
        self.is_foreign = hit.foreign
        self.other_project = hit.other_project
        """May name a client, so it is shown only to a user at a terminal."""
        self.waiver_rule = hit.rule
        self.repository_fingerprints: tuple[str, ...] = ()
        """For private text, the fingerprints that waive the same term or passages at every path."""
        self.redacted = self
        """A variant for logs that others may read, which identifies the note by handle instead of by path."""

    def to_json(self) -> FindingJson:
        return {
            "rule": self.rule,
            "message": self.message,
            "line": self.line,
            "member": self.member,
            "path": self.path,
            "commit": self.commit,
            "fingerprint": self.fingerprint,
            "fix": self.fix,
            "note": self.note,
        }


def compute_fingerprint(rule: str, path: str, value: bytes = b"", salt: str = "") -> str:
    """Return the hash that binds a waiver to `rule`, `path` and `value`. `salt` prevents guessing a private term."""
    return text.hash_sha256(text.encode_utf8(f"{salt}\0{rule}\0{path}\0") + value)[:_FINGERPRINT_CHARS]


class Report:
    def __init__(self, requires_containers: bool = False) -> None:
        self.requires_containers = requires_containers
        """Whether a container that could not be read blocks, unless it is waived."""
        self.findings: list[Finding] = []
        self.gaps: list[Gap] = []
        self.waived_count = 0
        self.new_waivers: list[NewWaiver] = []
        self.notes: list[str] = []
        self.scanned_count = 0

    @property
    def blocking_gaps(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap["blocks"]]

    @property
    def exit_code(self) -> int:
        if self.findings:
            return RefusedError.exit_code
        if self.blocking_gaps:
            return VaultlineError.exit_code
        return 0

    def redact_note_paths(self) -> None:
        self.findings = [finding.redacted for finding in self.findings]

    def list_waiver_targets(self) -> list[WaiverTarget]:
        findings = [
            (finding.fingerprint, finding.waiver_rule, finding.path, finding.repository_fingerprints)
            for finding in self.findings
        ]
        gaps = [(gap["fingerprint"], UNSCANNED, gap["path"], ()) for gap in self.blocking_gaps]
        return findings + gaps

    def to_json(self) -> ReportJson:
        return {
            "findings": [finding.to_json() for finding in self.findings],
            "unscanned": self.gaps,
            "waived": self.waived_count,
            "new_waivers": self.new_waivers,
            "notes": self.notes,
            "scanned": self.scanned_count,
        }
