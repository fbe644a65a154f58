import time

import pytest

from vaultline.core import clock
from vaultline.lifecycle.search import date_ranges
from vaultline.lifecycle.store import dates

FRIDAY_NOON = (2026, 3, 20, 12, 0, 0, 0, 0, -1)
EXPECTED_DAYS = {
    "last Tuesday": ("03-17", "03-17"),
    "what broke on tuesday?": ("03-17", "03-17"),
    "last Friday": ("03-13", "03-13"),
    "this Friday": ("03-20", "03-20"),
    "since Monday": ("03-16", "03-20"),
    "since last Monday": ("03-16", "03-20"),
    "3 days ago": ("03-17", "03-17"),
    "two weeks ago": ("03-03", "03-09"),
    "the past two weeks": ("03-06", "03-20"),
    "the last 3 days": ("03-17", "03-20"),
    "last week": ("03-06", "03-19"),
    "last weekend": ("03-14", "03-15"),
    "the day before yesterday": ("03-18", "03-18"),
    "between March 3 and March 9": ("03-03", "03-09"),
    "between March 3 and 9": ("03-03", "03-09"),
    "between January 30 and February 2, 2026": ("01-30", "02-02"),
    "from Monday to Wednesday": ("03-16", "03-18"),
    "from Thursday to Wednesday": ("03-12", "03-18"),
    "from Monday until today": ("03-16", "03-20"),
    "from 2026-01-05 to 2026-01-07": ("01-05", "01-07"),
    "in March": ("03-01", "03-31"),
    "March 4": ("03-04", "03-04"),
    "the 4th of March": ("03-04", "03-04"),
    "on Tuesday, 3 March 2026": ("03-03", "03-03"),
    "지난 화요일에 뭐 했어?": ("03-17", "03-17"),
    "지난주 화요일": ("03-10", "03-10"),
    "월요일부터 수요일까지": ("03-16", "03-18"),
    "월요일부터": ("03-16", "03-20"),
    "3월 4일": ("03-04", "03-04"),
    "上周二做了什么": ("03-10", "03-10"),
    "星期天": ("03-15", "03-15"),
    "周一到周三": ("03-16", "03-18"),
    "先週の火曜日": ("03-10", "03-10"),
    "火曜日に何をしましたか": ("03-17", "03-17"),
    "3日前": ("03-17", "03-17"),
}


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: time.mktime(FRIDAY_NOON))


def parse_days(query):
    date_range = date_ranges.parse_date_query(query).date_range
    return clock.format_date(date_range.start), clock.format_date(date_range.end)


@pytest.mark.parametrize(("query", "days"), EXPECTED_DAYS.items())
def test_phrase_selects_days(query, days):
    assert parse_days(query) == tuple(f"2026-{day}" for day in days)


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("in May", ("2025-05-01", "2025-05-31")),
        ("February 29", ("2024-02-29", "2024-02-29")),
        ("between December 30 and January 2", ("2025-12-30", "2026-01-02")),
    ],
)
def test_date_without_year_is_latest_past_one(query, days):
    assert parse_days(query) == days


@pytest.mark.parametrize(
    "query",
    [
        "We deploy on Tuesdays",
        "every Tuesday",
        "next Tuesday",
        "may I",
        "May I see it",
        "the log in may fail",
        "step 3 may fail",
        "march ahead",
        "February 31",
        "2026-13-01",
        "매주 화요일",
        "每周二",
        "一周三次",
        "毎週火曜日",
    ],
)
def test_phrase_is_no_date(query):
    assert date_ranges.parse_date_query(query) is None


@pytest.mark.parametrize(
    "query", ["what did we work on last Tuesday", "지난 화요일에 뭐 했어?", "上周二做了什么", "火曜日に何をしましたか"]
)
def test_activity_question_has_no_subject(query):
    assert date_ranges.parse_date_query(query).subject_terms == set()


def test_every_month_name_is_recognized():
    months = [int(parse_days(f"in {name}")[0][5:7]) for name in dates.MONTHS]
    assert months == list(range(1, 13))
