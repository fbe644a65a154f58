"""The current time, its formatting, and deadlines. Timestamps are seconds since the epoch."""

import time

from vaultline.core import text

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS


def now() -> float:
    return time.time()


def format_iso(timestamp: float, *, milliseconds: bool = False) -> str:
    """Format `timestamp` as ISO 8601 in local time, with the UTC offset."""
    local_time = time.localtime(timestamp)
    fraction = f".{int(timestamp % 1 * 1000):03}" if milliseconds else ""
    sign = "-" if local_time.tm_gmtoff < 0 else "+"
    hours, minutes = divmod(abs(local_time.tm_gmtoff) // 60, 60)
    return time.strftime("%Y-%m-%dT%H:%M:%S", local_time) + f"{fraction}{sign}{hours:02}:{minutes:02}"


def format_now() -> str:
    """Format the current time with milliseconds, so that records written in the same second keep their order."""
    return format_iso(now(), milliseconds=True)


def format_date(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(timestamp))


def format_age(timestamp: float) -> str:
    """Format the time since `timestamp` in whole days or hours, such as "3 hours ago"."""
    seconds = now() - timestamp
    for unit_seconds, unit_name in ((DAY_SECONDS, "day"), (HOUR_SECONDS, "hour")):
        if seconds >= unit_seconds:
            return f"{text.format_count(int(seconds // unit_seconds), unit_name)} ago"
    return "within the hour"


class Deadline:
    """A time limit for resumable work. By default it never expires."""

    def __init__(self, seconds: float = float("inf")) -> None:
        self._expires_at = time.monotonic() + seconds

    @property
    def is_finite(self) -> bool:
        return self._expires_at != float("inf")

    @property
    def is_expired(self) -> bool:
        return time.monotonic() >= self._expires_at


NO_DEADLINE = Deadline()
