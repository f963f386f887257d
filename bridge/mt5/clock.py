"""The broker's time. MT5 tells neither it nor its zone, so it is read off ticks and weekly opens.

The PC's own clock may be wrong, and may jump. It is read once, as a first guess; from then on time is carried by a
stopwatch, and set by ticks that are seen to arrive.
"""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bridge.mt5.bars import most_bars, newest_rates
from bridge.mt5.connection import Connection
from bridge.mt5.records import NotReadyError
from bridge.mt5.watchlist import last_tick, tick_call
from bridge.terminal.protocol import Stopwatch, SymbolError
from core.arrays import Ints
from core.market.clock import DAY, EUROPEAN, HOUR, MINUTE, NEW_YORK_PLUS_7, UTC, ClockRule, ServerTime
from core.market.hours import weekdays
from core.market.timeframes import Timeframe
from strategies.orders import STALE_QUOTE_SECONDS

WEEKS_OF_OPENS = 53  # New York + 7 and European differ in only three or four weeks of a year

_RULES = (  # the commoner first, to win ties
    NEW_YORK_PLUS_7,
    EUROPEAN,
    UTC,
    *(ClockRule.fixed(half_hours * HOUR // 2) for half_hours in range(-24, 29) if half_hours),
    ClockRule("Europe/Berlin", "Europe/Berlin"),
    ClockRule("Europe/London", "Europe/London"),
)
_TICKS_TO_TRUST = 3
_TICK_JITTER_SECONDS = 5

SETTLING_SECONDS = 5

_HOURS_OF_OPENS = (WEEKS_OF_OPENS + 1) * 5 * 24
_TICK_POLL_SECONDS = 0.2
_SLEEP_SECONDS = 15  # a longer gap between two polls may have been the PC's sleep


class BrokerClock:
    def __init__(self, stopwatch: Stopwatch, rule: ClockRule | None = None) -> None:
        self._stopwatch = stopwatch
        self._is_set = rule is not None
        self._candidates = (rule,) if rule else _RULES
        self.rule = self._candidates[0]
        self.has_seen_ticks = False
        self._utc_at_zero = stopwatch.utc() - stopwatch.elapsed()
        self._tick: tuple[float, float] | None = None  # the newest tick's time, and the stopwatch when it came
        self._watching_since = 0.0
        self._arrivals: deque[float] = deque(maxlen=_TICKS_TO_TRUST)  # tick time less stopwatch

    @property
    def has_rule(self) -> bool:
        """Whether `rule` rests on anything: a setting, weekly opens or ticks."""
        return self.has_seen_ticks or self._candidates is not _RULES

    @property
    def is_ready(self) -> bool:
        """Whether `now` can be used. Without ticks, that takes a watch long enough to show that quotes are stale."""
        watched = self._stopwatch.elapsed() - self._watching_since if self._tick else 0
        return self.has_seen_ticks or (self.has_rule and watched > STALE_QUOTE_SECONDS)

    @property
    def last_tick_time(self) -> ServerTime:
        return int(self._tick[0]) if self._tick else 0

    @property
    def pc_error_seconds(self) -> float:
        """How far the PC's clock is ahead of the broker's idea of UTC."""
        return self._stopwatch.utc() - self.utc_now()

    def utc_now(self) -> float:
        return self._utc_at_zero + self._stopwatch.elapsed()

    def now(self) -> ServerTime:
        estimate = self.rule.from_utc(self.utc_now())
        if self._tick:
            tick_time, came = self._tick
            # Until ticks have set the clock it may be behind, but a tick is no younger than our first sight of it.
            estimate = max(estimate, tick_time + (0 if self.has_seen_ticks else self._stopwatch.elapsed() - came))
        return int(estimate)

    def observe(self, tick_time: float) -> None:
        """Take the newest tick time among all symbols, in seconds. Call this at every poll."""
        elapsed = self._stopwatch.elapsed()
        if self._tick is None:
            self._tick, self._watching_since = (tick_time, elapsed), elapsed
        if tick_time == self._tick[0]:
            return
        # The market is open after all, so the PC's clock is no longer the best guide: the next ticks are.
        self._tick, self._watching_since = (tick_time, elapsed), elapsed
        # One new tick proves nothing: Friday's last can arrive on Sunday. Several that keep pace with time do.
        self._arrivals.append(tick_time - elapsed)
        if len(self._arrivals) == _TICKS_TO_TRUST and np.ptp(self._arrivals) < _TICK_JITTER_SECONDS:
            self._set(max(self._arrivals) + elapsed, elapsed)

    def learn_weekly_opens(self, hourly_times: Ints) -> None:
        """Keep the rules that best fit a liquid FX pair's H1 bars. Its week runs from and to 17:00 in New York."""
        gaps = np.flatnonzero(np.diff(hourly_times) > 12 * HOUR)[-2 * WEEKS_OF_OPENS :]
        if self._is_set or len(gaps) < 2:
            return
        edges = np.union1d(hourly_times[gaps] + HOUR, hourly_times[gaps + 1])
        mondays = np.unique((edges + 3 * DAY) // DAY - weekdays(edges + 3 * DAY)) * DAY
        # On the New York + 7 clock the week is exactly Monday 00:00 to Saturday 00:00.
        true_edges = [
            NEW_YORK_PLUS_7.to_utc(edge) for monday in mondays.tolist() for edge in (monday, monday - 2 * DAY)
        ]
        hits = [int(np.isin([rule.from_utc(utc) for utc in true_edges], edges).sum()) for rule in _RULES]
        if 3 * max(hits) >= len(true_edges):
            self._candidates = tuple(rule for rule, count in zip(_RULES, hits, strict=True) if count == max(hits))
            self.rule = self._candidates[0]

    def _set(self, server_time: float, elapsed: float) -> None:
        utc = self.utc_now()
        lag = self.rule.from_utc(utc) - server_time
        if not self.has_seen_ticks or abs(lag) > 15 * MINUTE:
            self.rule = min(self._candidates, key=lambda rule: abs(rule.from_utc(utc) - server_time) // (15 * MINUTE))
            lag = self.rule.from_utc(utc) - server_time
        self.has_seen_ticks = True
        # Every tick is a little late, so a lag within the jitter says nothing against the clock.
        if not 0 <= lag < _TICK_JITTER_SECONDS:
            self._utc_at_zero = (utc - lag if abs(lag) < 15 * MINUTE else self.rule.to_utc(server_time)) - elapsed


class Timekeeper:
    """Feeds the broker's clock, and knows when the terminal's bars may lag behind it."""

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
