"""The broker's wall clock, counted as MT5 counts it: in seconds since 1970, as if it were UTC."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

ServerTime: TypeAlias = int

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_EPOCH = datetime(1970, 1, 1)


def to_datetime(time: ServerTime) -> datetime:
    """Return the naive datetime that the broker's clock shows."""
    return _EPOCH + timedelta(seconds=time)


def from_datetime(wall_clock: datetime) -> ServerTime:
    """Return the count for a wall clock reading. A time zone on it is ignored."""
    return (wall_clock.replace(tzinfo=None) - _EPOCH) // timedelta(seconds=1)


@lru_cache(1024, typed=True)  # an export spells each bar's time in several rows
def format_time(time: ServerTime) -> str:
    """Return `YYYY-MM-DD HH:MM:SS`, the one spelling that users see."""
    return to_datetime(time).isoformat(" ")


def weekday_from_mql5(day_of_week: int) -> int:
    """Turn MQL5's weekday (Sunday = 0) into the one that Python and the models use (Monday = 0)."""
    if not 0 <= day_of_week <= 6:
        raise ValueError(f"MQL5 numbers weekdays from 0 to 6, not {day_of_week}")
    return (day_of_week - 1) % 7
