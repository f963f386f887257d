"""Feeds the broker's clock, and knows when the terminal's bars may lag behind that clock."""

import math
from collections.abc import Sequence
from contextlib import suppress

from bridge.terminal.clock import WEEKS_OF_OPENS, BrokerClock, Stopwatch
from bridge.terminal.errors import SymbolError
from bridge.terminal.mt5.connection import Connection
from bridge.terminal.mt5.errors import NotReadyError
from bridge.terminal.mt5.rates import most_bars, newest_rates
from bridge.terminal.mt5.watchlist import last_tick, tick_call
from core.servertime import DAY
from core.timeframes import Timeframe
from core.zones import ClockRule
from strategies.orders import STALE_QUOTE_SECONDS

SETTLING_SECONDS = 5

_HOURS_OF_OPENS = (WEEKS_OF_OPENS + 1) * 5 * 24
_TICK_POLL_SECONDS = 0.2
_SLEEP_SECONDS = 15  # a longer gap between two polls may have been the PC's sleep


class Timekeeper:
    def __init__(self, connection: Connection, stopwatch: Stopwatch, rule: ClockRule | None) -> None:
        self.clock = BrokerClock(stopwatch, rule)
        self._connection, self._stopwatch = connection, stopwatch
        self._symbols: Sequence[str] = ()
        self._quoted: set[str] = set()
        self._newest_tick = 0.0
        self._polled_at = self._ticked_at = self._settled_at = self._awake_at = -math.inf
        self._pair: str | None = None
        self._first_hour = math.inf
        self._lesson_at, self._lesson_wait = (math.inf if rule else -math.inf), 0.5

    @property
    def is_learning(self) -> bool:
        """Whether FX history that may change the clock's rule is still to come."""
        return self._pair is not None and self._lesson_at < math.inf

    def watch(self, symbols: Sequence[str], liquid_pair: str | None) -> None:
        self._symbols = list(dict.fromkeys([*symbols, *filter(None, [liquid_pair])]))
        self._pair = liquid_pair

    def settle(self) -> None:
        self._settled_at = self._stopwatch.elapsed() + SETTLING_SECONDS

    def poll(self) -> None:
        elapsed = self._stopwatch.elapsed()
        if elapsed - self._polled_at < _TICK_POLL_SECONDS:
            return
        # Just after a sleep the terminal still says that it is connected, and the bar that was forming looks closed.
        if elapsed - self._polled_at > _SLEEP_SECONDS > self._polled_at - self._ticked_at:
            self._awake_at = elapsed + STALE_QUOTE_SECONDS
        self._read_ticks(elapsed)
        self._polled_at = elapsed
        if self._pair and elapsed >= self._lesson_at:
            self._learn_opens(self._pair, elapsed)

    def check_ready(self) -> None:
        if not self.clock.is_ready:
            raise NotReadyError(
                "Waiting for ticks, to set the broker's clock. On a shut market this takes a minute."
                if self.clock.has_rule
                else "Waiting for ticks or FX history, to learn the broker's clock. Setting terminal.clock also does."
            )
        if self._stopwatch.elapsed() < max(self._settled_at, self._awake_at):
            raise NotReadyError("Waiting for the terminal to catch up with the broker.")

    def _read_ticks(self, elapsed: float) -> None:
        times = {}
        with self._connection.reading_ahead(map(tick_call, self._symbols)):
            for symbol in self._symbols:
                with suppress(SymbolError):
                    times[symbol] = last_tick(self._connection, symbol)["time_msc"] / 1000
        if not times:
            return
        newest = max(times, key=times.__getitem__)
        # On a shut market, symbols get their last ticks one by one. That is not time passing.
        if not self._newest_tick or (newest in self._quoted and times[newest] != self._newest_tick):
            self._ticked_at = elapsed if self._newest_tick else -math.inf
            self._newest_tick = times[newest]
            self.clock.observe(self._newest_tick)
            if self.clock.now() - self._newest_tick < _SLEEP_SECONDS:
                self._awake_at = -math.inf
        elif newest not in self._quoted:
            self._newest_tick = times[newest]
        self._quoted.update(times)

    def _learn_opens(self, pair: str, elapsed: float) -> None:
        """History loads on demand, so this is tried again, ever less often, until a year of it has come."""
        self._lesson_at, self._lesson_wait = elapsed + self._lesson_wait, min(2 * self._lesson_wait, DAY)
        try:
            times = newest_rates(self._connection, pair, Timeframe.H1, _HOURS_OF_OPENS)["time"]
        except SymbolError:
            return
        if len(times) >= min(_HOURS_OF_OPENS, most_bars(self._connection)):
            self._lesson_at = math.inf
        if times[0] < self._first_hour:
            self._first_hour, rule = times[0], self.clock.rule
            self.clock.learn_weekly_opens(times)
            if self.clock.has_seen_ticks and self.clock.rule != rule:
                self.settle()  # until the next ticks have set the time under the new rule
