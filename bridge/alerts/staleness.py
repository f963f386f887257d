"""Notices bars that fail to come while their market should be open. To the loop, that looks like a weekend."""

import math
from collections.abc import Sequence

import numpy as np

from bridge.journal import Journal
from config.markets import MarketSettings
from core.bars import Bars
from core.hours import TradingHours, bars_to_learn_from
from core.servertime import HOUR, MINUTE, WEEK, ServerTime, format_time

_MISSING_SECONDS = 15 * MINUTE  # of trading time. A quiet market skips shorter bars.
_LATE_SECONDS = 5 * MINUTE  # a bar with no successor takes up to two minutes to count as closed


class Staleness:
    def __init__(self, markets: Sequence[MarketSettings]) -> None:
        self._markets = markets
        self._deadlines: dict[str, tuple[ServerTime, float]] = {}  # the last bar, and when it is too old

    def troubles(self, journal: Journal, now: ServerTime) -> dict[str, str]:
        found = {}
        for market in self._markets:
            name, last = str(market), journal.last_bar_time(market.symbol, market.timeframe)
            if last is None or now < market.timeframe.close_time(last) + _MISSING_SECONDS:
                continue
            if name not in self._deadlines or self._deadlines[name][0] != last:
                self._deadlines[name] = last, _deadline(journal, market, last)
            if now >= self._deadlines[name][1]:
                since = format_time(market.timeframe.close_time(last))
                found[name] = (
                    f"stale data. No bar since {since}, in its usual hours. Unless it is a holiday, check MT5."
                )
        return found


def _deadline(journal: Journal, market: MarketSettings, last: ServerTime) -> float:
    """A forecast's bar times follow the hours in the terminal's history, of which a new journal has too little."""
    timeframe, key = market.timeframe, (market.symbol, market.timeframe.name)
    sql = "SELECT times FROM forecasts WHERE symbol = ? AND timeframe = ? ORDER BY bar_time DESC LIMIT 1"
    expected = [
        time for (blob,) in journal.query(sql, key) for time in np.frombuffer(blob, "<i8").tolist() if time > last
    ]
    if len(expected) < (most := math.ceil((_MISSING_SECONDS + HOUR) / timeframe.seconds)):
        bars = _journalled(journal, market)
        if not expected and last - bars.seconds[0] < WEEK:
            return math.inf
        expected += TradingHours.learn(bars).times_after(max([last, *expected]), most).astype(np.int64).tolist()
    # When the clocks change, a market may reopen an hour later than it did the week before.
    is_after_break = expected[0] > timeframe.close_time(last)
    missing = most if is_after_break else math.ceil(_MISSING_SECONDS / timeframe.seconds)
    return timeframe.close_time(expected[missing - 1]) + _LATE_SECONDS


def _journalled(journal: Journal, market: MarketSettings) -> Bars:
    sql = "SELECT time FROM bars WHERE symbol = ? AND timeframe = ? ORDER BY time DESC LIMIT ?"
    rows = journal.query(sql, (market.symbol, market.timeframe.name, bars_to_learn_from(market.timeframe)))
    times, price = np.array([time for (time,) in reversed(rows)], "datetime64[s]"), np.ones(len(rows))
    return Bars(times, price, price, price, price, market.timeframe, symbol=market.symbol)
