"""Notices prices that stop while their market should be open. To the engine, that looks like a weekend."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bridge.mt5 import Mt5Terminal
from bridge.mt5.bars import most_bars, newest_rates
from bridge.terminal.protocol import SymbolError
from config.markets import MarketSettings
from core.arrays import Ints
from core.market.bars import Bars
from core.market.clock import DAY, EUROPEAN, HOUR, MINUTE, NEW_YORK_PLUS_7, WEEK, ClockRule, ServerTime, format_time
from core.market.hours import TradingHours, bars_to_learn_from
from core.market.timeframes import Timeframe

_MISSING_BARS = 3  # on a market that skips none at that time of day
_SLACK_SECONDS = 10 * MINUTE  # by which a session may open late or close early
_TIMEFRAMES = (Timeframe.M1, Timeframe.M5, Timeframe.M15, Timeframe.H1)
_CLOCKS = (NEW_YORK_PLUS_7, EUROPEAN, ClockRule("Sydney", "Australia/Sydney"))


@dataclass(frozen=True, eq=False)
class Rhythm:
    """When a symbol trades, and how long it may pause while it does."""

    hours: TradingHours
    pause_starts: Ints
    pause_bars: Ints

    @classmethod
    def learn(cls, times: Ints, timeframe: Timeframe) -> "Rhythm":
        prices, gaps = np.ones(len(times)), np.diff(times)
        hours = TradingHours.learn(Bars(times.astype("datetime64[s]"), prices, prices, prices, prices, timeframe))
        is_pause = (gaps > timeframe.seconds) & (gaps < HOUR)
        return cls(hours, times[:-1][is_pause], gaps[is_pause] // timeframe.seconds - 1)

    def deadline(self, newest: ServerTime, clock: ClockRule) -> ServerTime:
        """Return the time by which a bar must have followed the one that opened at `newest`."""
        is_near = abs((self.pause_starts - newest + DAY // 2) % DAY - DAY // 2) <= HOUR  # in its time of day
        usual = int(np.sort(self.pause_bars[is_near])[:-1].max(initial=0))  # the longest may have been an outage
        # When some clocks change and others do not, a session moves by an hour before the history shows it.
        is_moving = any(one.offset(newest - 2 * WEEK) != one.offset(newest + 3 * DAY) for one in (clock, *_CLOCKS))
        step, sure = self.hours.timeframe.seconds, self.hours.open_slots
        for seconds in (_SLACK_SECONDS, HOUR * is_moving):
            sure = sure & np.roll(sure, shift := math.ceil(seconds / step)) & np.roll(sure, -shift)
        hours = replace(self.hours, open_slots=sure) if sure.any() else self.hours
        return int(hours.times_after(newest, _MISSING_BARS + 2 * usual)[-1].astype(int)) + step


class Staleness:
    """It reads minute bars whatever a market's timeframe, since longer ones hide both a silence and a short break."""

    def __init__(self, markets: Sequence[MarketSettings], terminal: Mt5Terminal) -> None:
        self._markets, self._terminal = markets, terminal
        self._newest: dict[str, ServerTime] = dict.fromkeys((market.symbol for market in markets), 0)
        self._rhythms: dict[str, tuple[ServerTime, Rhythm | None]] = {}  # each with the time when it is too old
        self._deadlines: dict[str, tuple[ServerTime, ServerTime]] = {}  # each with the bar that it is for

    def troubles(self, now: ServerTime) -> dict[str, str]:
        """Return what to say of each market whose prices have stopped."""
        most = most_bars(self._terminal.connection)
        timeframe = next((one for one in _TIMEFRAMES if bars_to_learn_from(one) <= most), _TIMEFRAMES[-1])
        silent = [symbol for symbol in self._newest if self._is_silent(symbol, timeframe, now)]
        for symbol in [one for one in silent if self._rhythms.get(one, (now,))[0] <= now][:1]:  # reading takes time
            self._learn(symbol, timeframe, now)
        stale = {symbol: self._newest[symbol] + timeframe.seconds for symbol in silent if self._is_late(symbol, now)}
        why = "stale data. No price since {}, in its usual hours. Unless it is a holiday, check MT5."
        return {str(one): why.format(format_time(stale[one.symbol])) for one in self._markets if one.symbol in stale}

    def _is_silent(self, symbol: str, timeframe: Timeframe, now: ServerTime) -> bool:
        since = now - (_MISSING_BARS + 1) * timeframe.seconds
        if self._newest[symbol] <= since:
            with suppress(SymbolError):  # the engine tells of a symbol that cannot be read
                self._newest[symbol] = self._terminal.newest_bar(symbol, timeframe).time
        return 0 < self._newest[symbol] <= since

    def _learn(self, symbol: str, timeframe: Timeframe, now: ServerTime) -> None:
        self._rhythms[symbol] = now + MINUTE, None  # the history may still be loading
        with suppress(SymbolError):
            rates = newest_rates(self._terminal.connection, symbol, timeframe, bars_to_learn_from(timeframe))
            times = np.unique(rates["time"])  # a clock that goes back repeats an hour
            if times[-1] - times[0] > WEEK:
                self._rhythms[symbol] = now + DAY, Rhythm.learn(times, timeframe)

    def _is_late(self, symbol: str, now: ServerTime) -> bool:
        newest, (_, rhythm) = self._newest[symbol], self._rhythms.get(symbol, (now, None))
        if rhythm is None:
            return False
        if self._deadlines.get(symbol, (0,))[0] != newest:
            self._deadlines[symbol] = newest, rhythm.deadline(newest, self._terminal.clock_rule())
        return now >= self._deadlines[symbol][1]
