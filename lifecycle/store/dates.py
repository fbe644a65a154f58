"""Parse human-written dates in properties, paths, note bodies and queries."""

import re
from datetime import datetime

from vaultline.core.errors import VaultlineError
from vaultline.lifecycle.store import layout, markdown, properties
from vaultline.lifecycle.store.properties import Fields, Trait

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_SHORT_MONTHS = [name[:3] for name in MONTHS]
MONTH_PATTERN = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept"
_YEAR_PATTERN = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
_YEAR_FIRST_PATTERN = rf"{_YEAR_PATTERN}[-_. 년年] ?(?P<month>\d\d?)[-_. 월月] ?(?P<day>\d\d?)(?!\d)"
_COMPACT_PATTERN = rf"(?<![a-z]){_YEAR_PATTERN}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?(?!\d)"
_PATH_DATE_PATTERN = rf"{_YEAR_PATTERN}/(?P<month>\d\d)[/-](?P<day>\d\d)\.\w+$"
_DATE_LINE_PATTERN = r"""(?ix) \n  # the end of the title
    (?: [^\n:：|\#]{0,40} [:：|] .*\n | [^\S\n]*\n )*?  # labelled lines, table rows and blank lines
    (?: [ \t>*_+-]* date [ *_]* [:：] | \|[ *_]* date [ *_:]* \| | \#{2,6}[ ]+ date [ :]* \n\s* ) (?P<value>.*)"""
_UNIX_SECONDS_PATTERN = r"1[0-8]\d{8}"  # from 2001 to 2030; ten digits that start with 19 or 20 may be a compact date
_UNIX_MILLISECONDS_PATTERN = r"[12]\d{12}"  # as Dendron writes `created`
_MAX_HEADER_CHARS = 1000
_DAY_PATTERN = r"\d\d?(?:st|nd|rd|th)?"
_YEAR_LAST_PATTERN = (
    rf"\b(?:\d\d?[-.]\d\d?|{_DAY_PATTERN}[ -](?:{MONTH_PATTERN})|(?:{MONTH_PATTERN})[ -]{_DAY_PATTERN})"
    rf",?[-. ]{_YEAR_PATTERN}(?!\d)"
)


class InvalidDateError(VaultlineError):
    """A value is not a valid date. `cause` is worded to follow the name of the property or option."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "write it as 2027-01-31")


class AmbiguousDateError(InvalidDateError):
    def __init__(self) -> None:
        super().__init__("could be day-first or month-first")


def parse_month(name: str) -> int:
    return _SHORT_MONTHS.index(name[:3].lower()) + 1


def get_timestamp(fields: Fields, key: str) -> float | None:
    """Return the timestamp in the property `key`, or None if it is missing or not a date."""
    value = properties.get_string(fields, key)
    try:
        return parse_timestamp(value) if value else None
    except InvalidDateError:
        return None


def find_in_properties(fields: Fields) -> float | None:
    """Return the first valid timestamp among the creation time properties in `fields`."""
    timestamps = (get_timestamp(fields, key) for key in properties.select_names(Trait.CREATION_TIME) if key in fields)
    return next((timestamp for timestamp in timestamps if timestamp is not None), None)


def find_in_path(path: str) -> float | None:
    """Return the timestamp of an unambiguous date in the file name, or in a path such as `2026/03/09.md`."""
    if not re.search(_YEAR_PATTERN, path):  # fast path for most notes
        return None
    name = layout.get_stem(path).lower()
    year_first = re.search(_YEAR_FIRST_PATTERN, name) or re.search(_COMPACT_PATTERN, name)
    year_first = year_first or re.search(_PATH_DATE_PATTERN, path)
    year_last = re.search(_YEAR_LAST_PATTERN, name)
    try:
        if year_first:
            return parse_timestamp("-".join(year_first.group("year", "month", "day")))
        return parse_timestamp(year_last.group()) if year_last else None
    except InvalidDateError:
        return None


def find_under_title(body: str) -> float | None:
    """Return the timestamp on a `Date:` line directly under the title, as in a decision record."""
    header = body[:_MAX_HEADER_CHARS]
    title = next(markdown.iter_headings(header), None) if "date" in header.lower() else None
    if not title or title.level != 1 or markdown.strip_comments(header[: title.start]).strip():
        return None
    match = re.match(_DATE_LINE_PATTERN, header[title.end :])
    return get_timestamp({"date": match["value"].strip("*_| \t")}, "date") if match else None


def find_creation_time(fields: Fields, path: str, body: str) -> float | None:
    """Return the timestamp that a hand-written note states in its properties, its `path` or its `body`."""
    return find_in_properties(fields) or find_in_path(path) or find_under_title(body)


def is_date(value: str) -> bool:
    """Return whether `value` is a date, even an ambiguous one."""
    try:
        parse_timestamp(value)
    except InvalidDateError as error:
        return isinstance(error, AmbiguousDateError)
    return True


def parse_timestamp(value: str) -> float:
    """Parse `value` into a Unix timestamp. A value without a UTC offset is in local time."""
    if value.isdecimal():  # before ISO 8601, whose compact form accepts some of these
        if re.fullmatch(_UNIX_MILLISECONDS_PATTERN, value):
            return int(value) / 1000
        if re.fullmatch(_UNIX_SECONDS_PATTERN, value):
            return int(value)
    try:
        try:
            return datetime.fromisoformat(value).timestamp()
        except ValueError:
            return _parse_date(value.lower()).timestamp()
    except ValueError, OverflowError, OSError:
        raise InvalidDateError("is not a date") from None


def _parse_date(value: str) -> datetime:
    year_first = re.match(r"\W*(\d{4})\s*[-/.년年]\s*(\d\d?)\s*[-/.월月]\s*(\d\d?)(?!\d)", value)
    if year_first:
        year, month, day = map(int, year_first.groups())
        return datetime(year, month, day)
    year_last = re.match(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)", value)
    if year_last:
        first, second, year = map(int, year_last.groups())
        month, day = sorted((first, second))
        if month != day and day <= len(MONTHS):
            raise AmbiguousDateError
        if year < 100:
            year += 2000
        return datetime(year, month, day)
    return _parse_month_name_date(value)


def _parse_month_name_date(value: str) -> datetime:
    month = re.search(rf"(?<![a-z])(?:{MONTH_PATTERN})(?![a-z])", value)
    without_time = re.sub(r"\d+:[\d:]+.*", "", value)
    numbers = re.findall(r"\d+", without_time)
    if not month or len(numbers) != 2:
        raise ValueError
    day, year = sorted(numbers, key=len)
    if len(year) == 2:
        year = f"20{year}"
    return datetime(int(year), parse_month(month.group()), int(day))
