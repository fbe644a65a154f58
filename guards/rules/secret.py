"""A file, a name or a message holds a credential.

Vendors' tokens are known by their shape. A value that is known only by the name it is assigned to
must look generated, or like a chosen password.
`pragma: allowlist secret`, `gitleaks:allow` or `trufflehog:ignore` on the line, or the value's entry in
`.secrets.baseline` or `.gitleaksignore`, lets a harmless one through.
A credential that has entered history must be rotated.
"""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from vaultline.guards.context import VAULT_WRITE, Context, Text
from vaultline.guards.findings import PRAGMA, Hit
from vaultline.guards.matching.engine import Span

if TYPE_CHECKING:
    from vaultline.policies.models import SecretSettings


RULE = "secret"
FIX = "remove it and read it from the environment or a secret manager"
TRIGGERS = ()  # the policy's tokens and detectors provide the triggers

_PRAGMA_WINDOW_BYTES = 2048
_CONTEXT_BYTES = 160


class SecretHit(Hit):
    """A hit in text, with the context that `scanning.sample_values` needs once the file's path is known."""

    is_heuristic = False
    """Whether the value is recognized by its name and not by a vendor's format."""
    line_prefix = b""
    """The text before the value on its line."""
    line_suffix = b""
    is_in_test_module = False
    """Whether the value follows `secrets.test_module_start`."""


class _Candidate:
    def __init__(self, name: str, span: Span, is_heuristic: bool) -> None:
        self.name = name
        self.start, self.end = span
        self.is_heuristic = is_heuristic

    def has_priority_over(self, other: _Candidate) -> bool:
        """Prefer a vendor's rule to a heuristic, and then the longer match."""
        if self.is_heuristic != other.is_heuristic:
            return other.is_heuristic
        return self.end - self.start > other.end - other.start


def in_text(text: Text, context: Context) -> Iterator[Hit]:
    data = text.data
    secrets = context.policy.secrets
    candidates = _resolve_overlaps(_find_candidates(text, secrets, context.strictness))
    test_module_offset = data.find(secrets.test_module_start.encode()) if candidates else -1
    line = 1
    counted_offset = 0
    for candidate in candidates:
        start, end = candidate.start, candidate.end
        line += data.count(b"\n", counted_offset, start)
        counted_offset = start
        excuse = PRAGMA if has_pragma(data, start, end, secrets) else ""
        hit = SecretHit(RULE, f"holds {candidate.name}", data[start:end], (start, end), line=line, excuse=excuse)
        hit.is_heuristic = candidate.is_heuristic
        _, _, hit.line_prefix = data[max(start - _CONTEXT_BYTES, 0) : start].rpartition(b"\n")
        hit.line_suffix, _, _ = data[end : end + _CONTEXT_BYTES].partition(b"\n")
        hit.is_in_test_module = 0 <= test_module_offset < start
        yield hit


def _find_candidates(text: Text, secrets: SecretSettings, strictness: int) -> Iterator[_Candidate]:
    from vaultline.guards.matching import heuristics, word_passwords  # clean text never needs them

    for token, span in text.patterns.find_tokens(text.data, text.triggers, strictness):
        if token.strictness == VAULT_WRITE and token.guessed:
            if word_passwords.is_prose_secret(text.data, span, token, secrets):
                yield _Candidate(token.name, span, is_heuristic=True)
        elif heuristics.is_secret_match(text.data, span, token, secrets):
            yield _Candidate(token.name, span, token.guessed)
        elif token.words and word_passwords.is_word_password(text.data, span, secrets):
            yield _Candidate(token.name, span, is_heuristic=True)
    for detector, (start, end) in text.patterns.run_detectors(text.data, text.triggers):
        if heuristics.is_valid_detection(text.data[start:end], secrets):
            yield _Candidate(detector.name, (start, end), is_heuristic=False)


def _resolve_overlaps(candidates: Iterator[_Candidate]) -> list[_Candidate]:
    """Return `candidates` in order, keeping only the highest-priority one of those that overlap."""
    best_candidates: list[_Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.start):
        if not best_candidates or candidate.start >= best_candidates[-1].end:
            best_candidates.append(candidate)
        elif candidate.has_priority_over(best_candidates[-1]):
            best_candidates[-1] = candidate
    return best_candidates


def get_line_numbers(hits: Iterable[Hit]) -> set[int]:
    """Return the numbers of all lines that the secrets in `hits` span."""
    secret_hits = [(hit.line, hit.value.count(b"\n")) for hit in hits if hit.rule == RULE and hit.line]
    return {line + offset for line, newline_count in secret_hits for offset in range(newline_count + 1)}


def has_pragma(data: bytes, start: int, end: int, secrets: SecretSettings) -> bool:
    window_start = max(start - _PRAGMA_WINDOW_BYTES, 0)
    line_start = data.rfind(b"\n", window_start, start) + 1 or window_start
    previous_start = data.rfind(b"\n", window_start, max(line_start - 1, 0)) + 1 or window_start
    rest_of_line, _, _ = data[end : end + _PRAGMA_WINDOW_BYTES].partition(b"\n")
    if re.search(secrets.pragma.encode(), data[line_start:end] + rest_of_line):
        return True
    if re.search(secrets.pragma_after.encode(), rest_of_line):
        return True
    return bool(re.search(secrets.pragma_next_line.encode(), data[previous_start:line_start]))
