"""Bars from the terminal, kept so that each new one costs two small calls and no copying.

They are fetched by position, which is the one way that works whatever the broker's clock does.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bridge.mt5.connection import Call, Connection
from bridge.mt5.records import Record
from bridge.mt5.watchlist import last_tick
from bridge.terminal.protocol import Stopwatch, SymbolError
from core.arrays import Ints
from core.market.bar import Bar
from core.market.bars import BadBarError, Bars
from core.market.clock import HOUR, ServerTime
from core.market.timeframes import Timeframe

Rates: TypeAlias = NDArray[np.void]

RATES_DTYPE = np.dtype(
    [
        ("time", "<i8"),
        *((price, "<f8") for price in ("open", "high", "low", "close")),
        ("tick_volume", "<u8"),
        ("spread", "<i4"),
        ("real_volume", "<u8"),
    ]
)
MOST_BARS = 10_000_000  # for a terminal whose own limit is "Unlimited": 27 years of M1

_BID_MOVED = 2
_LAST_MOVED = 8  # an exchange's bars are of last prices

STABLE_SECONDS = 3  # how long a short history must stay the same to count as all that there is

_COLUMNS = ("time", "open", "high", "low", "close", "volume", "amount", "spread")
_SPARE_ROWS = 64

_COARSER = (Timeframe.M5, Timeframe.M15, Timeframe.H1, Timeframe.H4, Timeframe.D1)


def most_bars(connection: Connection) -> int:
    """A request for `maxbars` or more fails outright."""
    return min(connection.facts.max_bars - 1, MOST_BARS)


def rates_call(connection: Connection, symbol: str, timeframe: Timeframe, count: int, skip: int = 0) -> Call:
    return "copy_rates_from_pos", symbol, timeframe.value, skip, min(int(count), most_bars(connection) - skip)


def newest_rates(connection: Connection, symbol: str, timeframe: Timeframe, count: int, skip: int = 0) -> Rates:
    """Return at least one and at most `count` bars, oldest first, leaving out the newest `skip`."""
    reply = connection.call(*rates_call(connection, symbol, timeframe, count, skip))
    if not reply.value:
        raise SymbolError(f"The terminal has no {timeframe} bars of {symbol} yet ({reply.error}).")
    return np.frombuffer(reply.array, RATES_DTYPE)


def check_current(rates: Rates, tick: Record, symbol: str, timeframe: Timeframe) -> None:
    """Refuse bars that lack a tick which the terminal has. A tick that moved only the ask makes no bar."""
    newest = rates[-1]
    if tick["time"] < timeframe.close_time(int(newest["time"])):
        return
    price, flag = (tick["last"], _LAST_MOVED) if tick["last"] == newest["close"] else (tick["bid"], _BID_MOVED)
    if price != newest["close"] or tick["flags"] & flag:
        raise SymbolError(f"The terminal's {timeframe} bars of {symbol} are behind its quotes.")


def to_bars(rates: Rates) -> list[Bar]:
    rows = rates.tolist()
    return [Bar(time, open_, high, low, close, float(spread)) for time, open_, high, low, close, _, spread, _ in rows]


class Series:
    """One market's bars. It only appends: if the terminal's differ in any other way, all are read again."""

    def __init__(self, connection: Connection, stopwatch: Stopwatch, symbol: str, timeframe: Timeframe) -> None:
        self._connection, self._stopwatch, self._symbol, self._timeframe = connection, stopwatch, symbol, timeframe
        # When the server's clock goes back, the last hour's bars may be rewritten.
        self._overlap = HOUR // timeframe.seconds + 2
        self._edge: Rates = np.empty(0, RATES_DTYPE)  # the last rows that were taken, as the terminal gave them
        self._times: Ints = np.empty(0, np.int64)  # of all the rows taken, repeated ones included
        self._bars = self._validated(self._edge)
        self._store: dict[str, NDArray[Any]] = {}  # the columns that `_bars` is a view of, with room to grow
        self._grew_at = stopwatch.elapsed()
        self._first_time: int | None = None
        self._asked: tuple[ServerTime, int] | None = None  # the last `before` and `count` that were answered

    def before(self, before: ServerTime, count: int, now: ServerTime) -> Bars:
        # The forming bar takes up one of the terminal's rows, and the count must not depend on whether there is one.
        count = min(count, most_bars(self._connection) - 1)
        held = self._extend(before, count) or self._reload(before, count, now)
        end = int(self._bars.seconds.searchsorted(before))
        is_growing = self._stopwatch.elapsed() - self._grew_at < STABLE_SECONDS
        if end < count and held < most_bars(self._connection) and is_growing:
            raise SymbolError(
                f"The {self._timeframe} history of {self._symbol} may still be loading: {end:,} of {count:,} bars."
            )
        self._asked = before, count
        return self._bars[max(0, end - count) : end]

    def likely_calls(self, newest: ServerTime) -> list[Call]:
        """Return what `before` will ask if the bar that opened at `newest` is news, and follows a run without a gap."""
        if self._asked is None or newest <= self._asked[0] or not len(self._edge):
            return []
        last, market = int(self._times[-1]), (self._connection, self._symbol, self._timeframe)
        added = (newest - last) // self._timeframe.seconds  # the forming bar among them
        reach = min(len(self._times) + added, most_bars(self._connection))
        wants_older = len(self._bars) + added - 1 < self._asked[1]
        return [
            rates_call(*market, len(self._edge) + self._periods(last, newest)),
            rates_call(*market, 1 + wants_older, reach - 1),
        ]

    def _extend(self, before: ServerTime, count: int) -> int:
        """Append the new rows. Return how many of the terminal's are accounted for, or 0 if the old ones changed."""
        if not len(self._edge):
            return 0
        rates = self._newest(len(self._edge) + self._periods(self._times[-1], before), before)
        starts = np.flatnonzero(rates["time"] == self._edge["time"][0])
        end = int(starts[0]) + len(self._edge) if len(starts) else 0
        if rates[end - len(self._edge) : end].tobytes() != self._edge.tobytes():
            return 0
        new = _without_forming(rates[end:], before)
        if len(new) and new["time"][0] <= self._bars.last_time:
            return 0
        held = len(self._times) + len(rates) - end
        closed = int(self._bars.seconds.searchsorted(before) + np.count_nonzero(new["time"] < before))
        if not self._starts_as_before(held, wants_older=closed < count):
            return 0
        if len(new):
            self._append(new, count)
        return held

    def _starts_as_before(self, held: int, wants_older: bool) -> bool:
        """A gap that has been filled, anywhere, moves the oldest row to another position."""
        most = most_bars(self._connection)
        reach = min(held, most)
        try:
            found = newest_rates(self._connection, self._symbol, self._timeframe, 1 + wants_older, reach - 1)
        except SymbolError:
            return False
        return len(found) == 1 and bool(found["time"][0] == self._times[min(held - reach, len(self._times) - 1)])

    def _reload(self, before: ServerTime, count: int, now: ServerTime) -> int:
        rates = self._newest(count + self._overlap + self._periods(before, now), before)
        taken = _without_forming(rates, before)
        self._bars, self._store = self._validated(taken), {}
        self._edge, self._times = taken[-self._overlap :].copy(), taken["time"].copy()
        if self._first_time is None or rates["time"][0] < self._first_time:
            self._first_time, self._grew_at = int(rates["time"][0]), self._stopwatch.elapsed()
        return len(rates)

    def _append(self, rates: Rates, count: int) -> None:
        new = self._validated(rates)
        if not self._store or len(self._bars) + len(new) > len(self._store["time"]):
            dropped = max(0, len(self._bars) - count - self._overlap)
            self._bars, self._times = self._bars[dropped:], self._times[dropped:]
            # Bars that were handed out are views of the old store, so it is left as it is.
            rows = len(self._bars) + len(new) + max(_SPARE_ROWS, count // 16)
            self._store = {name: np.empty(rows, getattr(new, name).dtype) for name in _COLUMNS}
            self._write(0, self._bars)
        length = len(self._bars) + len(new)
        self._write(len(self._bars), new)
        self._bars = new.with_columns(lambda name: self._store[name][:length])
        self._times = np.concatenate([self._times, rates["time"]])
        self._edge = np.frombuffer(self._edge.tobytes() + rates.tobytes(), RATES_DTYPE)[-self._overlap :]

    def _write(self, start: int, bars: Bars) -> None:
        for name, column in self._store.items():
            column[start : start + len(bars)] = getattr(bars, name)

    def _newest(self, count: int, before: ServerTime) -> Rates:
        rates = newest_rates(self._connection, self._symbol, self._timeframe, count)
        if rates["time"][-1] < before:  # no newer bar vouches for this one
            check_current(rates, last_tick(self._connection, self._symbol), self._symbol, self._timeframe)
        return rates

    def _periods(self, start: ServerTime, end: ServerTime) -> int:
        return max(0, end - start) // self._timeframe.seconds + 2

    def _validated(self, rates: Rates) -> Bars:
        """Of the bars of an hour that the server's clock showed twice, the first are kept: they were handled."""
        times = rates["time"]
        if len(times) > 1 and (repeats := times[1:] <= np.maximum.accumulate(times)[:-1]).any():
            rates = rates[np.append(True, ~repeats)]
        try:
            return Bars.from_rates(rates, self._timeframe, self._symbol)
        except BadBarError as error:
            raise SymbolError(f"The terminal's {self._timeframe} history of {self._symbol} is bad. {error}") from None


def _without_forming(rates: Rates, before: ServerTime) -> Rates:
    return rates[:-1] if len(rates) and rates["time"][-1] >= before else rates


class PricePaths:
    """What the price did since a moment, in the finest bars that reach back to it."""

    def __init__(self, connection: Connection, stopwatch: Stopwatch) -> None:
        self._connection, self._stopwatch = connection, stopwatch
        self._starts: dict[tuple[str, Timeframe], tuple[int, float]] = {}  # a short history's first bar, and since when

    def since(self, symbol: str, since: ServerTime) -> list[Bar]:
        tick = last_tick(self._connection, symbol)
        minutes = self._reach(symbol, Timeframe.M1, since, tick["time"])
        check_current(minutes, tick, symbol, Timeframe.M1)
        path = to_bars(minutes)
        for timeframe in _COARSER:
            if path[0].time <= since:
                break
            # The finer bars give way up to the next boundary, so that no stretch of time is told twice.
            seam = -(-path[0].time // timeframe.seconds) * timeframe.seconds
            coarse = to_bars(self._reach(symbol, timeframe, since, tick["time"]))
            if coarse[0].time + timeframe.seconds <= path[0].time:
                path = [bar for bar in coarse if bar.time < seam] + [bar for bar in path if bar.time >= seam]
        return path

    def likely_calls(self, symbol: str, since: ServerTime) -> list[Call]:
        """Return what `since` will ask after the tick, if minute bars reach back far enough."""
        count = _bars_between(since, last_tick(self._connection, symbol)["time"], Timeframe.M1)
        return [rates_call(self._connection, symbol, Timeframe.M1, count)]

    def _reach(self, symbol: str, timeframe: Timeframe, since: ServerTime, newest: ServerTime) -> Rates:
        """Return the bars from the one that holds `since`, or all that there are if they begin later."""
        count, most = _bars_between(since, newest, timeframe), most_bars(self._connection)
        while True:
            rates = newest_rates(self._connection, symbol, timeframe, count)
            if len(earlier := np.flatnonzero(rates["time"] <= since)):
                return rates[earlier[-1] :]
            if len(rates) >= most:
                return rates
            if len(rates) < count:
                self._wait_until_stable(symbol, timeframe, int(rates["time"][0]))
                return rates
            count *= 2  # an hour was repeated

    def _wait_until_stable(self, symbol: str, timeframe: Timeframe, first: int) -> None:
        elapsed, seen = self._stopwatch.elapsed(), self._starts.get((symbol, timeframe))
        if seen is None or seen[0] != first:
            seen = self._starts[symbol, timeframe] = (first, elapsed)
        if elapsed - seen[1] < STABLE_SECONDS:
            raise SymbolError(f"The {timeframe} history of {symbol} may still be loading.")


def _bars_between(since: ServerTime, newest: ServerTime, timeframe: Timeframe) -> int:
    return max(0, newest - since) // timeframe.seconds + 3
