"""Parse the date range that a query mentions, and separate it from the query's subject."""

import re
import time
from typing import TYPE_CHECKING, NamedTuple

from vaultline import policies
from vaultline.core import clock
from vaultline.lifecycle.search import tokenizer

if TYPE_CHECKING:
    from datetime import date

_CALENDAR_HINT_PATTERN = (
    r"(?:19|2[01])\d\d|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|[eyt]|ust|t?[eo]m?ber)?\b"
)
_SLACK_SECONDS = 7 * clock.DAY_SECONDS  # a note is often written some days after the event


class DateRange:
    """A range of timestamps, inclusive at both ends."""

    def __init__(self, start: float, end: float) -> None:
        self.start = start
        self.end = end

    def __contains__(self, timestamp: float) -> bool:
        return self.start <= timestamp <= self.end

    def add_slack(self) -> DateRange:
        return DateRange(self.start - clock.DAY_SECONDS, self.end + _SLACK_SECONDS)


class DateQuery(NamedTuple):
    """A query that names a date. Terms have a space on both sides."""

    date_range: DateRange
    is_exact: bool
    """Whether only the range itself counts, and only for a note about the subject. A weekday may be no date at all."""
    subject_terms: set[str]
    """The terms outside the date phrase. There are none in "what did we do last Tuesday"."""
    name_terms: set[str]
    """The terms of the weekday or month that the phrase names, which a note may state as well."""


def _get_midnight(day: date, offset_days: int = 0) -> float:
    return time.mktime((day.year, day.month, day.day + offset_days, 0, 0, 0, 0, 0, -1))


def _find_subject_terms(remainder: str) -> set[str]:
    words = policies.read_data_file("dates")
    terms = set(tokenizer.tokenize_query(remainder)).difference(tokenizer.tokenize_query(words["activity_words"]))
    return {f" {term} " for term in terms if term.strip(words["activity_characters"])}


def parse_date_query(query: str) -> DateQuery | None:
    lowercase_query = query.lower()
    has_hint = any(hint in lowercase_query for hint in policies.read_data_file("dates")["hints"])
    if not (has_hint or re.search(_CALENDAR_HINT_PATTERN, lowercase_query)):
        return None  # avoids importing the parser and compiling its patterns for most prompts
    from datetime import date

    from vaultline.lifecycle.search import date_phrases

    phrase = date_phrases.find_date_phrase(query, date.fromtimestamp(clock.now()))
    if phrase is None:
        return None
    date_range = DateRange(_get_midnight(phrase.days.first_day), _get_midnight(phrase.days.last_day, 1) - 1)
    subject_terms = _find_subject_terms(f"{query[: phrase.start]} {query[phrase.end :]}")
    name_terms = {f" {term} " for term in tokenizer.tokenize_query(phrase.name)}
    return DateQuery(date_range, phrase.is_exact, subject_terms, name_terms)
