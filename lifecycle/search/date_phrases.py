"""Find the phrases of a query that name days, and resolve them to calendar dates."""

import calendar
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

from vaultline import policies
from vaultline.lifecycle.store import dates

_VALID_YEARS = range(1971, 2201)
_WEEK_DAYS = 7
_YEAR_DAYS = 365
_SATURDAY = 5
_MAX_LEAP_YEAR_GAP = 8
_CONTEXT_CHARS = 16  # the text around a phrase that is searched for a preposition
_PREPOSITION_PATTERN = r"(?i)\b(?:on|in|during|from|last|this|past|since) $"
_SINCE_PREFIX_PATTERN = r"(?i)(?:\bsince (?:last |the )?|自从)$"
_SINCE_SUFFIX_PATTERN = r" ?(?:부터|이후|から|以降|以来|以來)"
_RANGE_PREFIX_PATTERN = r"(?i)\b(?:between|from) (?:last )?$"
_CONNECTOR_PATTERN = r"(?i) ?(?:and|to|through|until|till|-|–) ?(?:last )?"
_UNSPACED_CONNECTOR_PATTERN = r" ?(?:부터|에서|から|到|至|~|〜) ?"
_RECURRING_PREFIX_PATTERN = r"(?:매주|다음 ?주?|毎週|来週|次|每个?|每個|每周|下个?|下個|下周)の? ?$"
_RECURRING_SUFFIXES = ("마다", "ごと")


class DaySpan(NamedTuple):
    first_day: date
    last_day: date


class DatePhrase(NamedTuple):
    days: DaySpan
    start: int
    """The offset in the query."""
    end: int
    is_exact: bool = True
    """False for a full date and for a phrase such as "yesterday", which also select notes written some days later."""
    cycle_days: int = 0
    """The period of a phrase that recurs, such as a weekday or a date with no year."""
    needs_preposition: bool = False
    name: str = ""
    """The weekday or month, as the query spells it."""


type _Resolver = Callable[[re.Match[str], date], DatePhrase | None]


def _subtract_days(day: date, day_count: int) -> date:
    return day - timedelta(days=day_count)


def _find_weekday(weekday: int, latest_day: date) -> date:
    return _subtract_days(latest_day, (latest_day.weekday() - weekday) % _WEEK_DAYS)


def _resolve_calendar_date(match: re.Match[str], today: date) -> DatePhrase | None:
    """Resolve a day or a month. Without a year, it is the latest that has begun."""
    groups = match.groupdict()
    month = int(groups["month"]) if groups["month"].isdecimal() else dates.parse_month(groups["month"])
    day = int(groups.get("day") or groups.get("day_before") or 0)
    stated_year = int(groups.get("year") or 0)
    years = [stated_year] if stated_year else range(today.year, today.year - _MAX_LEAP_YEAR_GAP - 1, -1)
    for year in years:
        if year not in _VALID_YEARS or not 1 <= month <= len(dates.MONTHS):
            return None
        _, day_count = calendar.monthrange(year, month)
        if day > day_count:
            continue
        days = DaySpan(date(year, month, day or 1), date(year, month, day or day_count))
        if stated_year:
            return DatePhrase(days, *match.span(), is_exact=False)
        if days.first_day <= today:
            return DatePhrase(
                days, *match.span(), cycle_days=_YEAR_DAYS, needs_preposition=not day, name=groups["month"]
            )
    return None


def _resolve_english_weekday(match: re.Match[str], today: date) -> DatePhrase:
    weekday = policies.read_data_file("dates")["weekdays"]["english"].index(match["name"].lower())
    day = _find_weekday(weekday, today if match["this"] else _subtract_days(today, 1))
    return DatePhrase(
        DaySpan(day, day), *match.span(), cycle_days=_WEEK_DAYS, needs_preposition=not match["this"], name=match["name"]
    )


def _resolve_unspaced_weekday(language: str, match: re.Match[str], today: date) -> DatePhrase | None:
    prefix = match.string[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]
    if re.search(_RECURRING_PREFIX_PATTERN, prefix) or match.string.startswith(_RECURRING_SUFFIXES, match.end()):
        return None
    names = policies.read_data_file("dates")["weekdays"][language]
    weekday = next(index for index, name in enumerate(names) if match["name"] in name)
    if match["last"] or match["this"]:
        day = _subtract_days(today, today.weekday() - weekday + (_WEEK_DAYS if match["last"] else 0))
        return DatePhrase(DaySpan(day, day), *match.span())
    day = _find_weekday(weekday, _subtract_days(today, 1))
    return DatePhrase(
        DaySpan(day, day), *match.span(), cycle_days=_WEEK_DAYS, name=match.string[match.start("name") : match.end()]
    )


def _resolve_weekend(match: re.Match[str], today: date) -> DatePhrase:
    """Resolve the latest weekend that has begun, or that has ended if the phrase says "last"."""
    saturday = _find_weekday(_SATURDAY, _subtract_days(today, 2) if match["last"] else today)
    return DatePhrase(DaySpan(saturday, saturday + timedelta(days=1)), *match.span())


def _get_unit_days(match: re.Match[str]) -> int:
    days_per_unit: dict[str, int] = policies.read_data_file("dates")["days_per_unit"]
    return days_per_unit[(match.groupdict().get("unit") or "day").lower()]


def _count_days(match: re.Match[str]) -> int:
    count, numbers = (match["count"] or "").lower(), policies.read_data_file("dates")["numbers"]
    if count in numbers:
        count = str(numbers.index(count) + 1)
    return (int(count) if count.isdecimal() else 1) * _get_unit_days(match)


def _resolve_offset(match: re.Match[str], today: date) -> DatePhrase:
    """Resolve "3 days ago" to a day, and "2 weeks ago" to the week around that day."""
    day_count, radius = _count_days(match), _get_unit_days(match) // 2
    days = DaySpan(_subtract_days(today, day_count + radius), _subtract_days(today, day_count - radius))
    return DatePhrase(days, *match.span())


def _resolve_duration(match: re.Match[str], today: date) -> DatePhrase:
    return DatePhrase(DaySpan(_subtract_days(today, _count_days(match)), today), *match.span())


def _resolve_relative(day_counts: list[int], match: re.Match[str], today: date) -> DatePhrase:
    return DatePhrase(DaySpan(*(_subtract_days(today, count) for count in day_counts)), *match.span(), is_exact=False)


@functools.cache
def _compile_patterns() -> list[tuple[re.Pattern[str], _Resolver]]:
    """Return each pattern with its resolver. Where two match the same text, the earlier one applies."""
    words = policies.read_data_file("dates")
    weekdays = {language: "".join(names) for language, names in words["weekdays"].items()}
    count = rf"(?P<count>\d{{1,3}}|a|{'|'.join(words['numbers'])})"
    unit = rf"(?P<unit>{'|'.join(words['days_per_unit'])})s?"
    ordinal = "(?:st|nd|rd|th)?"
    month = rf"(?!(?-i:may) [a-z])(?P<month>{dates.MONTH_PATTERN})\b"  # not the verb
    named_date = rf"\b(?:(?P<day_before>\d\d?){ordinal} (?:of )?)?{month}(?:\.? (?P<day>\d\d?){ordinal}\b)?"
    resolvers: dict[str, _Resolver] = {
        r"(?P<year>\d{4}) ?[-/.년年] ?(?P<month>\d\d?)(?!\d)(?: ?[-/.월月] ?(?P<day>\d\d?)(?!\d)[일日]?)?": (
            _resolve_calendar_date
        ),
        rf"{named_date}\.?,? ?(?:of )?(?P<year>\d{{4}})": _resolve_calendar_date,
        named_date: _resolve_calendar_date,
        r"(?<!\d)(?P<month>\d\d?)[월月] ?(?P<day>\d\d?)[일日号]": _resolve_calendar_date,
        rf"\b(?P<this>this )?(?P<name>{'|'.join(words['weekdays']['english'])})\b": _resolve_english_weekday,
        rf"(?:(?P<last>(?:지난|저번) ?주)|(?P<this>이번 ?주)|지난)? ?(?P<name>[{weekdays['korean']}])요일": (
            functools.partial(_resolve_unspaced_weekday, "korean")
        ),
        rf"(?:(?P<last>先週)|(?P<this>今週))?の?(?P<name>[{weekdays['japanese']}])曜日?": (
            functools.partial(_resolve_unspaced_weekday, "japanese")
        ),
        # "一周三次" is "three times a week".
        rf"(?:(?P<last>上[个個]?)|(?P<this>本|[这這][个個]?)|(?<![一两兩]))(?:周|週|星期|礼拜|禮拜)"
        rf"(?P<name>[{weekdays['chinese']}])(?!次)": functools.partial(_resolve_unspaced_weekday, "chinese"),
        r"\b(?:(?P<last>last)|this|this past|(?:over|at|on|during) the) weekend\b": _resolve_weekend,
        r"(?P<last>지난 ?주말|上个?周末|先週末)": _resolve_weekend,
        rf"\b{count} {unit} ago\b": _resolve_offset,
        r"(?<![\d월月])(?P<count>\d{1,3}) ?(?:일 ?전|天前|日前)": _resolve_offset,
        rf"\b(?:past|last(?= {count.replace('?P<count>', '?:')} )) (?:{count} )?{unit}\b": _resolve_duration,
    }
    for entry in words["relative"]:
        pattern = "|".join(phrase.replace(" ", " ?") for phrase in entry["phrases"])
        resolvers[pattern] = functools.partial(_resolve_relative, entry["days"])
    return [(re.compile(pattern, re.IGNORECASE), resolver) for pattern, resolver in resolvers.items()]


def _iter_phrases(query: str, today: date) -> Iterator[DatePhrase]:
    """Yield the phrases that do not overlap, in the order of their patterns."""
    used_offsets: set[int] = set()
    for pattern, resolve in _compile_patterns():
        for match in pattern.finditer(query):
            if used_offsets.isdisjoint(range(*match.span())):
                used_offsets.update(range(*match.span()))
                if phrase := resolve(match, today):
                    yield phrase


def _has_prefix(query: str, phrase: DatePhrase, pattern: str) -> bool:
    return bool(re.search(pattern, query[max(phrase.start - _CONTEXT_CHARS, 0) : phrase.start]))


def _resolve_again(query: str, phrase: DatePhrase, today: date) -> DaySpan:
    return next(_iter_phrases(query[phrase.start : phrase.end], today), phrase).days


def _join_phrases(query: str, first: DatePhrase, second: DatePhrase) -> DatePhrase | None:
    """Return the range from `first` to `second` if `query` joins them. A recurring end is resolved from the other."""
    connector = query[first.end : second.start]
    is_english_range = re.fullmatch(_CONNECTOR_PATTERN, connector) and _has_prefix(query, first, _RANGE_PREFIX_PATTERN)
    if not (is_english_range or re.fullmatch(_UNSPACED_CONNECTOR_PATTERN, connector)):
        return None
    first_day, last_day = first.days.first_day, second.days.last_day
    if first.cycle_days == second.cycle_days == _WEEK_DAYS:  # the latest such range that has ended
        first_day = _find_weekday(first_day.weekday(), _subtract_days(last_day, 1))
    elif second.cycle_days:
        last_day = _resolve_again(query, second, first_day + timedelta(days=second.cycle_days - 1)).last_day
        if last_day < first_day:  # a weekday is resolved to a day before `today`
            last_day += timedelta(days=second.cycle_days)
    elif first.cycle_days:
        first_day = _resolve_again(query, first, last_day).first_day
    days = DaySpan(*sorted((first_day, last_day)))
    return DatePhrase(days, first.start, second.end, is_exact=first.is_exact and second.is_exact)


def _extend_to_day_number(query: str, phrase: DatePhrase) -> DatePhrase:
    """Return the range of "between March 3 and 9", whose end has no month, or else `phrase`."""
    match = re.match(rf"{_CONNECTOR_PATTERN}(?P<day>\d\d?)(?:st|nd|rd|th)?\b", query[phrase.end :])
    if not (match and phrase.cycle_days == _YEAR_DAYS and _has_prefix(query, phrase, _RANGE_PREFIX_PATTERN)):
        return phrase
    first_day = phrase.days.first_day
    last_day = first_day + timedelta(days=max(int(match["day"]) - first_day.day, 0))
    return DatePhrase(DaySpan(first_day, last_day), phrase.start, phrase.end + match.end())


def find_date_phrase(query: str, today: date) -> DatePhrase | None:
    """Return the range that `query` names, or else its most specific date."""
    phrases = list(_iter_phrases(query, today))
    ordered = sorted(phrases, key=lambda phrase: phrase.start)
    for first, second in itertools.pairwise(ordered):
        if joined := _join_phrases(query, first, second):
            return joined
    for phrase in map(functools.partial(_extend_to_day_number, query), phrases):
        if _has_prefix(query, phrase, _SINCE_PREFIX_PATTERN) or re.match(_SINCE_SUFFIX_PATTERN, query[phrase.end :]):
            return phrase._replace(days=DaySpan(phrase.days.first_day, today))
        if not phrase.needs_preposition or _has_prefix(query, phrase, _PREPOSITION_PATTERN):
            return phrase
    return None
