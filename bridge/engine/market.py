"""One symbol on one timeframe: which of its bars are closed, whether a forecast is due, and that forecast."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bridge.engine.forecasting import Forecasting, Recorded, bars_read
from bridge.journal import Journal
from bridge.terminal.protocol import Terminal, has_ended
from config.markets import MarketSettings
from config.schema import Settings
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import DAY, WEEK, ServerTime
from strategies.market_state import RECENT_BARS
from strategies.parameters import weekend_start

FIRST_BARS = 256  # that a new journal starts with, so that the dashboard has a chart from the start


class Due(NamedTuple):
    bars: Bars
    since: ServerTime


@dataclass(frozen=True)
class _Weekends:
    are_traded: bool


def trades_at_weekends(bars: Bars) -> bool:
    """Whether there are bars for most of Saturday noon to Sunday noon, on the last two weekends that they cover.

    On any clock, a market that shuts has little or nothing then. The weekend in progress does not count.
    """
    times, step = bars.seconds, bars.timeframe.seconds
    saturday_noon = weekend_start(bars.last_time, 0) + DAY + DAY // 2
    noons = [noon for noon in (saturday_noon - WEEK, saturday_noon - 2 * WEEK) if noon >= times[0]]
    counts = [times.searchsorted(noon + DAY) - times.searchsorted(noon - step, "right") for noon in noons]
    return step <= DAY and 2 * step * int(min(counts, default=0)) > DAY + step


def history_depth(chosen: MarketSettings, settings: Settings, model: Forecaster) -> tuple[int, int]:
    """Return the bars that a market needs, and those it reads: always as many, however many a terminal has."""
    modelled, strategy = chosen.model or settings.model, chosen.strategy or settings.strategy
    needed = max(model.warm_up(chosen.timeframe, modelled.options), RECENT_BARS, strategy.bars_needed)
    return needed, max(needed, bars_read(chosen, modelled, model), chosen.every, settings.risk.cooldown_bars)


def due_time(
    chosen: MarketSettings, opens: Sequence[int], closed: int, signalled: ServerTime | None, forming: ServerTime | None
) -> ServerTime | None:
    """Return when a forecast falls due once the first `closed` of the bars have closed, if one does.

    The last signal followed the bar that opened at `signalled`, and the bar that is forming opened at `forming`.
    """
    if signalled is not None and signalled >= opens[max(0, closed - (1 if chosen.cron else chosen.every))]:
        return None
    if not chosen.cron:
        return chosen.timeframe.close_time(opens[closed - 1])
    # Only a time within the forming bar counts. An earlier one fell on a shut market, or had its bar.
    if forming is not None and (fires := chosen.cron.first_from(forming)) < chosen.timeframe.close_time(forming):
        return fires
    return None


class Market:
    def __init__(
        self,
        chosen: MarketSettings,
        settings: Settings,
        model: Forecaster,
        journal: Journal,
        recorded: Recorded | None = None,
        first_bars: int = FIRST_BARS,
    ) -> None:
        self.chosen, self.symbol, self.timeframe = chosen, chosen.symbol, chosen.timeframe
        self.strategy = chosen.strategy or settings.strategy
        self.limits = settings.limits_for(self.symbol)
        # Remembered, so that a start on a Saturday does not close a coin while its bars are loading.
        self._weekends = journal.recall(f"weekends of {chosen}", _Weekends) or _Weekends(False)
        self.forecasting = Forecasting(chosen, chosen.model or settings.model, model, journal, recorded)
        self._journal, self._first_bars = journal, first_bars
        self.bars_needed, self._depth = history_depth(chosen, settings, model)
        self.signal = journal.last_signal(self.symbol, self.timeframe)
        self.closed: Bars | None = None
        self.forming_closes: ServerTime | None = None  # when the forming bar will close, if there is one
        self._journalled = journal.last_bar_time(self.symbol, self.timeframe)
        self._read_before: ServerTime | None = None

    def __str__(self) -> str:
        return str(self.chosen)

    def weekend_start(self, time: ServerTime) -> ServerTime | None:
        """Return when the market must be flat for the weekend that `time` is in or before, if it must."""
        cutoff = self.limits.flat_before_weekend
        return None if cutoff is None or self._weekends.are_traded else weekend_start(time, cutoff)

    def has_new_bar(self, terminal: Terminal, now: ServerTime) -> bool:
        return self._closed_before(terminal, now) != self._read_before

    def poll(self, terminal: Terminal, now: ServerTime) -> Due | None:
        """Journal the bars that have closed, and return them if the newest calls for a signal."""
        if (before := self._closed_before(terminal, now)) != self._read_before:
            self._read(terminal, before, now)
        bars = self.closed
        if bars is None or len(bars) < self.bars_needed:
            return None
        signalled, forming = self.signal.bar_time if self.signal else None, before if self.forming_closes else None
        since = due_time(self.chosen, bars.seconds.data, len(bars), signalled, forming)
        return None if since is None or (self.chosen.cron and since > now) else Due(bars, min(now, since))

    def _closed_before(self, terminal: Terminal, now: ServerTime) -> ServerTime:
        """Return a time that the closed bars, and no others, opened before."""
        self.forming_closes = None
        newest = terminal.newest_bar(self.symbol, self.timeframe).time
        closes = self.timeframe.close_time(newest)
        if has_ended(closes, now, terminal):
            return newest + 1
        self.forming_closes = closes
        return newest

    def _read(self, terminal: Terminal, before: ServerTime, now: ServerTime) -> None:
        unread = 0 if self._journalled is None else (before - self._journalled) // self.timeframe.seconds + 1
        bars = terminal.bars(self.symbol, self.timeframe, before, max(self._depth, unread))
        self._read_before = before
        if not (count := len(times := bars.seconds.data)):
            return
        self.closed = bars if count <= self._depth else bars[-self._depth :]
        if self.limits.flat_before_weekend is not None:
            self._learn_weekends(self.closed)
        last = self._journalled
        if new := min(count, self._first_bars) if last is None else count - bisect_right(times, last):
            self._journal.add_bars(self.symbol, bars, count - new)
            self._journalled = times[-1]
        if new > 1 and last is not None:
            message = f"{self}: {new} bars closed since the last look. Only the newest may trade."
            self._journal.note(now, "caught up", self.symbol, message)

    def _learn_weekends(self, bars: Bars) -> None:
        if (are_traded := trades_at_weekends(bars)) != self._weekends.are_traded:
            self._weekends = _Weekends(are_traded)
            self._journal.store(f"weekends of {self}", self._weekends)
