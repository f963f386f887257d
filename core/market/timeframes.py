"""The 21 timeframes of MetaTrader 5."""

from enum import Enum

from core.errors import BarcastError
from core.market.clock import DAY, HOUR, MINUTE, WEEK, ServerTime, from_datetime, to_datetime


class Timeframe(Enum):
    """A bar length. The value is MT5's `TIMEFRAME_*` constant, which counts minutes only below an hour."""

    M1 = 1
    M2 = 2
    M3 = 3
    M4 = 4
    M5 = 5
    M6 = 6
    M10 = 10
    M12 = 12
    M15 = 15
    M20 = 20
    M30 = 30
    H1 = 16385
    H2 = 16386
    H3 = 16387
    H4 = 16388
    H6 = 16390
    H8 = 16392
    H12 = 16396
    D1 = 16408
    W1 = 32769
    MN1 = 49153

    def __init__(self, code: int) -> None:
        unit, count = divmod(code, 1 << 14)
        # A month counts as 30 days, as in MQL5's PeriodSeconds. `close_time` knows the calendar.
        self.seconds: int = count * (MINUTE, HOUR, WEEK, 30 * DAY)[unit]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def parse(cls, text: str) -> "Timeframe":
        """Return the timeframe that MT5 calls `text`, in any letter case."""
        name = text.strip().upper().removeprefix("PERIOD_").removeprefix("TIMEFRAME_")
        try:
            return cls["MN1" if name == "MN" else name]
        except KeyError:
            names = ", ".join(cls.__members__)
            raise BarcastError(f'"{text}" is not a timeframe. Use one of {names}.') from None

    def close_time(self, open_time: ServerTime) -> ServerTime:
        """Return the first moment after the bar that opens at `open_time`."""
        if self.seconds <= WEEK:
            return open_time + self.seconds
        opened = to_datetime(open_time)
        years, month = divmod(opened.month, 12)
        return from_datetime(opened.replace(year=opened.year + years, month=month + 1, day=1))
