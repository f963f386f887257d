"""The broker's wall clock, and the rules by which brokers and prop firms set theirs.

A server time is counted as MT5 counts it: in seconds since 1970, as if the broker's clock showed UTC.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from core.errors import BarcastError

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


@dataclass(frozen=True)
class ClockRule:
    """A wall clock that runs `shift` seconds ahead of a time zone. Moments are seconds since 1970."""

    name: str
    zone: str | None = None  # None is UTC
    shift: int = 0

    def __str__(self) -> str:
        return self.name

    @classmethod
    def fixed(cls, shift: int) -> "ClockRule":
        hours, minutes = divmod(abs(shift) // MINUTE, 60)
        ahead = f"{'+' if shift > 0 else '-'}{hours}{f':{minutes:02}' if minutes else ''}"
        return cls(f"utc{ahead if shift else ''}", None, shift)

    @classmethod
    def parse(cls, text: str) -> "ClockRule":
        word = re.sub(r"[\s_]|(?<=new)-", "", text.lower())
        if word in _NAMED:
            return _NAMED[word]
        if ahead := re.fullmatch(r"(?:utc|gmt)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", word):
            return cls.fixed(int(f"{ahead[1]}1") * (int(ahead[2]) * HOUR + int(ahead[3] or 0) * MINUTE))
        for zone in available_timezones():
            if zone.lower().replace("_", "") == word:
                return cls(zone, zone)
        raise BarcastError(
            f'"{text}" is not a clock. Use new-york+7, european, utc, an offset such as utc+3, '
            "or a zone such as Europe/Prague."
        )

    def offset(self, utc: float) -> int:
        """Return how far this clock is ahead of UTC at the moment `utc`."""
        ahead = datetime.fromtimestamp(max(utc, 0), ZoneInfo(self.zone)).utcoffset() if self.zone else None
        return self.shift + (int(ahead.total_seconds()) if ahead else 0)

    def from_utc(self, utc: float) -> float:
        return utc + self.offset(utc)

    def to_utc(self, wall: float) -> float:
        """Return a moment at which this clock shows `wall`. In the hour that repeats there are two."""
        return wall - self.offset(wall - self.offset(wall))


# No zone equals New York + 7: it has Athens's offsets, but changes on the American dates.
NEW_YORK_PLUS_7 = ClockRule("new-york+7", "America/New_York", 7 * HOUR)
EUROPEAN = ClockRule("european", "Europe/Athens")
UTC = ClockRule.fixed(0)

_NAMED = {"newyork+7": NEW_YORK_PLUS_7, "ny+7": NEW_YORK_PLUS_7, "european": EUROPEAN, "utc": UTC, "gmt": UTC}
