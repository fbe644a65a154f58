"""Record a session's failed commands in its work log, and find the lesson in a later command that passes."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from vaultline import policies
from vaultline.core import clock
from vaultline.lifecycle.sessions import failure_output, fixes, stored_text, work_log
from vaultline.lifecycle.sessions.fixes import Fix
from vaultline.lifecycle.sessions.invocations import Invocation, Parts, hash_parts, hash_word, hash_words
from vaultline.lifecycle.sessions.work_log import Row, WorkLog
from vaultline.lifecycle.store.usage_ledger import Session
from vaultline.lifecycle.workspace import Workspace

_WORD_PATTERN = r"""[^\s`'"(),;:=]+"""


class ShellRun(NamedTuple):
    script: str
    invocations: list[Invocation]
    """Those that do work or set up the environment, in order."""
    call_id: str

    def list_parts(self, role: str) -> list[Parts]:
        return [invocation.parts for invocation in self.invocations if invocation.role == role]

    def list_subjects(self) -> list[Invocation]:
        """Return the invocations that the run succeeds or fails at: the work, or else the setup."""
        subjects = [invocation for invocation in self.invocations if invocation.role == "work"] or self.invocations
        return subjects[-_get_limit("max_command_count") :]


class Lesson(NamedTuple):
    """A failure and its fix. Each text is redacted, and is empty if text storage is off."""

    fix_key: str
    recurrence_key: str
    """Identifies the failure and the fix across sessions."""
    terms: list[str]
    session_key: str
    failed_at: float
    failed_command: str
    trigger: str
    error_line: str
    setup_command: str
    passed_command: str


def _get_limit(name: str) -> int:
    limit: int = policies.read_data_file("learning")["failures"][name]
    return limit


def _sanitize_text(workspace: Workspace, session: Session, content: str, limit_name: str = "command_bytes") -> str:
    if not (content and stored_text.is_storage_allowed(workspace, session)):
        return ""
    return stored_text.sanitize_text(workspace, content, _get_limit(limit_name))


def hash_note_words(content: str) -> list[str]:
    """Return the hashes of the words in a note's `content`, and of each path's last component, as in `Fix.terms`."""
    words = {word.rstrip("./") for word in re.findall(_WORD_PATTERN, content)}
    return hash_words(filter(None, words | {word.rpartition("/")[2] for word in words}))


def record_failure(workspace: Workspace, session: Session, run: ShellRun, output: str, response_key: str) -> None:
    error_class = failure_output.classify_error(output)
    if error_class == "mistake":
        return
    subjects = run.list_subjects()
    error_line = failure_output.find_error_line(output)
    fields = {
        "session": session.key,
        "time": clock.now(),
        "call": run.call_id,
        "response": response_key,
        "subjects": [hash_parts(subject.parts) for subject in subjects],
        "setup": [fixes.list_setup_terms(parts) for parts in run.list_parts("setup")],
        "class": error_class,
        "error_hash": hash_word(failure_output.extract_stable_text(error_line)),
        "command": _sanitize_text(workspace, session, run.script),
        "trigger": _sanitize_text(workspace, session, shlex.join(subjects[-1].trigger_words)),
        "error": _sanitize_text(workspace, session, error_line, "error_bytes"),
    }
    work_log.append_row(session, "failure", fields)


def record_delivery(session: Session, context: str) -> None:
    """Record the words of the notes that were delivered at a failure."""
    work_log.append_row(session, "delivery", {"words": hash_note_words(context)})


def has_open_failure(log: WorkLog) -> bool:
    return bool(log.list_open_failures(_get_limit("max_compared_count")))


def _list_subjects(failure: Row) -> list[Parts]:
    return [Parts(*values) for values in failure.fields["subjects"]]


def _has_intervening_edit(log: WorkLog, failure: Row, failures: Sequence[Row], passed: Sequence[Parts]) -> bool:
    """Return whether a file changed between `failure` and the first run of `passed` that did not repeat its error."""
    if log.find_last_offset("edit") < failure.offset:
        return False
    end = None
    for other in reversed([row for row in failures if row.offset > failure.offset]):
        is_passed_command = any(fixes.is_same_command(_list_subjects(other)[-1], parts) for parts in passed)
        if is_passed_command and other.fields["error_hash"] != failure.fields["error_hash"]:
            end = other.offset
    return log.find_last_offset("edit", end) > failure.offset


def _find_fix(log: WorkLog, failure: Row, run: ShellRun, passed: list[Parts], has_edit: bool) -> tuple[Fix, str] | None:
    """Return the fix of `failure` that `run` shows, and the text of an earlier setup command if that is the fix.

    `passed` holds the hashed parts of the subjects of `run`.
    """
    error_class = failure.fields["class"]
    if has_edit and error_class != "environment":
        return None
    failed = _list_subjects(failure)
    subjects = run.list_subjects()
    new_pairs = [(item.parts, hashed) for item, hashed in zip(subjects, passed, strict=True) if hashed not in failed]
    for old in (parts for parts in failed if parts not in passed):
        for new, hashed in new_pairs:
            fix = fixes.find_command_fix(old, new, hashed, error_class)
            if fix and not (has_edit and fix.kind in ("option", "program")):
                return fix, ""
    if not any(fixes.is_same_task(failed[-1], hashed, error_class) for hashed in passed):
        return None
    setups = [(row.fields["terms"], row.fields["command"]) for row in log.list_rows("setup", failure.offset)]
    setups += [(fixes.list_setup_terms(parts), "") for parts in run.list_parts("setup") if parts != subjects[-1].parts]
    new_setups = [(Fix("environment", terms), line) for terms, line in setups if terms not in failure.fields["setup"]]
    return new_setups[-1] if new_setups else None


def _is_fix_delivered(log: WorkLog, failure: Row, fix: Fix) -> bool:
    return any(set(fix.terms) <= set(row.fields["words"]) for row in log.list_rows("delivery", failure.offset))


def record_success(
    workspace: Workspace, session: Session, log: WorkLog, run: ShellRun, is_parallel: Callable[[Row], bool]
) -> Lesson | None:
    """Resolve the failures that `run` supersedes, and return the lesson if it fixed one that no delivered note did.

    `is_parallel` returns whether the model issued `run` before it had seen a failure's result.
    """
    failures = log.list_open_failures(_get_limit("max_compared_count"))
    passed = [hash_parts(subject.parts) for subject in run.list_subjects()]
    resolved_offsets = []
    lesson = None
    is_fixed = False
    for failure in reversed(failures):
        fields, subjects = failure.fields, _list_subjects(failure)
        run_offsets = [row.offset for row in failures if row.fields["subjects"] == fields["subjects"]]
        is_repeated = run_offsets[-1] != failure.offset
        is_recent = clock.now() - fields["time"] < _get_limit("max_age_seconds")
        result = None
        if fields["session"] == session.key and is_recent and not is_repeated:
            result = _find_fix(log, failure, run, passed, _has_intervening_edit(log, failure, failures, passed))
        if result and is_parallel(failure):
            continue
        if result or any(fixes.is_superseded(subjects[-1], parts) for parts in passed):
            resolved_offsets += run_offsets
        if result and not is_fixed:
            is_fixed = True
            if not _is_fix_delivered(log, failure, result[0]):
                lesson = _build_lesson(failure, *result, _sanitize_text(workspace, session, run.script))
    if resolved_offsets:
        work_log.append_row(session, "resolved", {"offsets": sorted(set(resolved_offsets))})
    setups = run.list_parts("setup")
    if setups and any(row.offset not in resolved_offsets for row in failures):
        command = _sanitize_text(workspace, session, run.script)
        work_log.append_row(session, "setup", {"terms": fixes.list_setup_terms(setups[-1]), "command": command})
    return lesson


def _build_lesson(failure: Row, fix: Fix, setup_command: str, passed_command: str) -> Lesson:
    fields = failure.fields
    subject = _list_subjects(failure)[-1]
    program = "" if subject.is_throwaway else subject.program
    return Lesson(
        fix_key=fix.key,
        recurrence_key=f"{program}-{fields['error_hash']}-{fix.key}",
        terms=fix.terms,
        session_key=fields["session"],
        failed_at=fields["time"],
        failed_command=fields["command"],
        trigger=fields["trigger"],
        error_line=fields["error"],
        setup_command=setup_command,
        passed_command=passed_command,
    )
