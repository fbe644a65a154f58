"""Render a report as text, SARIF or GitHub annotations. No format includes a matched value or a source line."""

import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from vaultline.cli.render.output import Line
from vaultline.core import VERSION, git, text
from vaultline.guards import registry
from vaultline.guards.findings import UNSCANNED, FindingJson, Gap, Report

_LINE_HASH_LENGTH = 16


class _ReportItem:
    """A finding or a gap, with the fields that all output formats use."""

    def __init__(self, record: FindingJson | Gap, rule: str, message: str, line: int | None, is_blocking: bool) -> None:
        self.rule = rule
        self.is_blocking = is_blocking
        self.path = record["path"]
        self.member = record["member"]
        self.commit = record["commit"]
        self.fingerprint = record["fingerprint"]
        self.fix = record["fix"]
        self.line = None if record["member"] else line  # a member's line number does not apply to the archive
        qualifiers = []
        if record["member"]:
            qualifiers.append(f"in {record['member']}")
        if record["commit"]:
            qualifiers.append(f"commit {record['commit'][: git.SHORT_ID_LENGTH]}")
        if qualifiers:
            message += f" ({', '.join(qualifiers)})"
        self.message = _escape_line(message)


def adjust_for_audience(report: Report, output_format: str = "text", stream: TextIO | None = None) -> None:
    """Redact note paths in uploaded or CI output. Name other projects only on a user's terminal."""
    if output_format in ("sarif", "github") or os.environ.get("CI"):
        report.redact_note_paths()
    elif output_format == "text" and _is_read_by_person(stream or sys.stdout):
        for finding in report.findings:
            if finding.other_project:
                finding.message = finding.message.replace("another project", f"project '{finding.other_project}'")


def _is_read_by_person(stream: TextIO) -> bool:
    """Return whether `stream` is a terminal outside any agent session. An agent's shell may have a terminal too."""
    if not stream.isatty():
        return False
    from vaultline.hooks import hosts
    from vaultline.lifecycle.sessions import caller

    return not caller.get_session_ids(hosts.get_session_variables())


def _convert_findings(report: Report) -> list[_ReportItem]:
    return [
        _ReportItem(item.to_json(), item.rule, item.message, item.line, is_blocking=True) for item in report.findings
    ]


def _convert_gaps(report: Report) -> list[_ReportItem]:
    return [_ReportItem(gap, UNSCANNED, gap["reason"], None, gap["blocks"]) for gap in report.gaps]


def _escape_line(message: str) -> str:
    return text.escape_controls(message).replace("\n", "\\n")


def _format_new_waivers(report: Report) -> list[str]:
    return [_escape_line("new waiver: {rule} in {path}: {reason}".format_map(waiver)) for waiver in report.new_waivers]


def _format_notes(report: Report) -> list[str]:
    return [_escape_line(f"note: {note}") for note in report.notes]


def _format_summary(report: Report) -> str:
    if report.blocking_gaps and not report.findings:
        parts = ["Could not check everything"]
    else:
        parts = [text.format_count(len(report.findings), "finding")]
    if report.gaps:
        parts.append(f"{len(report.gaps)} unscanned")
    if report.waived_count:
        parts.append(f"{report.waived_count} waived")
    return f"{', '.join(parts)}; {text.format_count(report.scanned_count, 'file')} checked."


def render_text(report: Report) -> Iterator[Line]:
    for item in _convert_findings(report) + _convert_gaps(report):
        location = _escape_line(item.path)
        if item.line:
            location += f":{item.line}"
        yield [(location, "bold"), (f"  {item.rule}  ", "red" if item.is_blocking else "yellow"), (item.message, "")]
        if item.fix:
            yield [("  fix: ", "cyan"), (item.fix, "")]
    for waiver in _format_new_waivers(report):
        yield [(waiver, "yellow")]
    for note in _format_notes(report):
        yield [(note, "dim")]
    yield [(_format_summary(report), "bold red" if report.exit_code else "green")]


def render_github(report: Report) -> Iterator[str]:
    for item in _convert_findings(report) + _convert_gaps(report):
        message = f"{_escape_line(item.path)} {item.message}"
        if item.fix:
            message += f"\nfix: {item.fix}"
        level = "error" if item.is_blocking else "notice"
        yield _format_annotation(level, message, file=item.path, line=item.line, title=f"vaultline {item.rule}")
    for waiver in _format_new_waivers(report):
        yield _format_annotation("warning", waiver, title="vaultline")
    for note in _format_notes(report):
        yield _format_annotation("notice", note, title="vaultline")
    yield _format_summary(report)


def _format_annotation(level: str, message: str, **properties: str | int | None) -> str:
    pairs = [
        f"{key}={_percent_encode(text.escape_controls(str(value)), ':,')}" for key, value in properties.items() if value
    ]
    return f"::{level} {','.join(pairs)}::{_percent_encode(message)}"


def _percent_encode(value: str, extra_characters: str = "") -> str:
    return re.sub(f"[%\r\n{extra_characters}]", lambda match: f"%{ord(match.group()):02X}", value)


def render_sarif(report: Report) -> dict[str, object]:
    rules = []
    for rule, guard in registry.GUARDS.items():
        explanation = (guard.__doc__ or rule).strip()
        headline = _build_sarif_text(explanation.partition("\n")[0])
        help_text = _build_sarif_text(f"{explanation}\n\nFix: {guard.FIX}")
        rules.append({"id": rule, "shortDescription": headline, "fullDescription": headline, "help": help_text})
    results = []
    for item, line_hash in _add_line_hashes(_convert_findings(report)):
        fingerprints = {"vaultline/v1": item.fingerprint, "primaryLocationLineHash": line_hash}
        results.append({"ruleId": item.rule, **_build_sarif_item(item), "partialFingerprints": fingerprints})
    notices = [_build_sarif_item(item) for item in _convert_gaps(report)]
    for message in _format_new_waivers(report) + _format_notes(report):
        notices.append({"level": "note", "message": _build_sarif_text(message)})
    run = {
        "tool": {"driver": {"name": "Vaultline", "version": VERSION, "rules": rules}},
        "results": results,
        "invocations": [{"executionSuccessful": not report.blocking_gaps, "toolExecutionNotifications": notices}],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _add_line_hashes(items: list[_ReportItem]) -> Iterator[tuple[_ReportItem, str]]:
    """Pair each item with GitHub's alert id. It hashes only the location: a content hash could confirm a guess."""
    counts: dict[str, int] = {}
    for item in items:
        location = "\0".join((item.rule, item.path, item.member, item.commit or ""))
        location_hash = text.hash_sha256(text.encode_utf8(location))
        counts[location_hash] = counts.get(location_hash, 0) + 1
        yield item, f"{location_hash[:_LINE_HASH_LENGTH]}:{counts[location_hash]}"


def _build_sarif_item(item: _ReportItem) -> dict[str, object]:
    from urllib.parse import quote  # a git hook never needs it

    line = item.line or 1
    location = {
        "artifactLocation": {"uri": quote(item.path, errors="surrogateescape")},
        # GitHub requires all four fields. The real columns would reveal the value's length.
        "region": {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1},
    }
    message = f"{item.message}. Fix: {item.fix}" if item.fix else item.message
    return {
        "level": "error" if item.is_blocking else "note",
        "message": _build_sarif_text(message),
        "locations": [{"physicalLocation": location}],
    }


def _build_sarif_text(message: str) -> dict[str, str]:
    """Escape brackets and braces, which SARIF interprets as links and placeholders."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", message).replace("{", "{{").replace("}", "}}")}
