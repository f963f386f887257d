"""What the price did since a moment, in the finest bars that reach back to it."""

import numpy as np

from bridge.terminal.clock import Stopwatch
from bridge.terminal.errors import SymbolError
from bridge.terminal.mt5.connection import Call, Connection
from bridge.terminal.mt5.rates import Rates, check_current, most_bars, newest_rates, rates_call, to_bars
from bridge.terminal.mt5.series import STABLE_SECONDS
from bridge.terminal.mt5.watchlist import last_tick
from core.bar import Bar
from core.servertime import ServerTime
from core.timeframes import Timeframe

_COARSER = (Timeframe.M5, Timeframe.M15, Timeframe.H1, Timeframe.H4, Timeframe.D1)


class PricePaths:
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
