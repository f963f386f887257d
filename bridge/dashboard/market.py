"""One market's bars, forecast, fills and decisions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bridge.dashboard.record import Record, read_record
from bridge.dashboard.subject import Subject
from bridge.journal import Journal
from bridge.journal.entries import EntryState, entry_of
from bridge.journal.pruning import FORECASTS_KEPT
from config.markets import MarketSettings
from core.bars import Bars
from core.calibration.calibrator import REFERENCE_BARS
from core.forecast import Forecast
from core.servertime import ServerTime
from strategies.account import Fill, Position

MOST_CANDLES = 1000

_MOST_BARS = 5 * FORECASTS_KEPT + REFERENCE_BARS  # a market may forecast less often than at each bar
_MOST_FILLS = 2000
_DECISIONS_SHOWN = 12
_NEVER = 1 << 62


@dataclass(frozen=True)
class Choice:
    """What the viewer has asked to see."""

    candles: int = 96
    is_to_horizon: bool = False  # judge the forecasts at their last bar, not their first
    bar_time: ServerTime | None = None  # of an earlier forecast
    before: int | None = None  # the sequence that the list of decisions stops short of


class Decision(NamedTuple):
    sequence: int
    bar_time: ServerTime
    lots: float
    stop: float
    reason: str
    has_forecast: bool
    orders: list[tuple[str, str, str]]  # action, status, and the broker's message
    entry: EntryState | None


@dataclass(frozen=True)
class MarketView:
    choice: Choice
    bars: Bars | None = None
    forecast: Forecast | None = None
    is_earlier: bool = False  # than the latest forecast
    record: Record | None = None
    fills: tuple[Fill, ...] = ()
    held: tuple[Position, ...] = ()
    decisions: tuple[Decision, ...] = ()
    has_older: bool = False
    is_replay: bool = False


def read_market(subject: Subject, market: MarketSettings, choice: Choice) -> MarketView:
    with subject.journal() as journal:
        if journal is None:
            return MarketView(choice)
        # The signal is read first, so that the bars are never behind its forecast.
        signal = journal.last_signal(market.symbol, market.timeframe)
        if (bars := _bars(journal, market)) is None:
            return MarketView(choice)
        latest = journal.forecast_behind(signal) if signal else None
        earlier = None
        if signal and choice.bar_time and bars.seconds[0] <= choice.bar_time < signal.bar_time:
            earlier = journal.forecast_behind(replace(signal, bar_time=choice.bar_time))
        health = subject.health(journal)
        sql = "SELECT * FROM fills WHERE time >= ? AND time < ? AND symbol = ? ORDER BY time DESC LIMIT ?"
        shown = int(bars.seconds.searchsorted(choice.bar_time or _NEVER)) if earlier else len(bars)
        since, until = bars.seconds[max(0, shown - choice.candles)], _NEVER
        if earlier:
            until = market.timeframe.close_time(int(earlier.times[-1].astype(int)))
        ahead = latest.horizon if latest and choice.is_to_horizon else 1
        now = (health and health.server_time) or 0
        decisions = _decisions(journal, market, choice.before or _NEVER, int(bars.seconds[0]), now)
        return MarketView(
            choice,
            bars,
            forecast=earlier or latest,
            is_earlier=earlier is not None,
            record=read_record(journal, bars, latest.model, ahead) if latest else None,
            fills=tuple(Fill(*row) for row in journal.query(sql, (int(since), until, market.symbol, _MOST_FILLS))),
            held=tuple(health.account.held(market.symbol)) if health and health.account and not earlier else (),
            decisions=tuple(decisions[:_DECISIONS_SHOWN]),
            has_older=len(decisions) > _DECISIONS_SHOWN,
            is_replay=subject.is_replay,
        )


def _bars(journal: Journal, market: MarketSettings) -> Bars | None:
    sql = "SELECT time, open, high, low, close FROM bars WHERE symbol = ? AND timeframe = ? ORDER BY time DESC LIMIT ?"
    if not (rows := journal.query(sql, (market.symbol, market.timeframe.name, _MOST_BARS))):
        return None
    time, open_, high, low, close = np.array(rows[::-1]).T
    return Bars(
        time.astype(np.int64).astype("datetime64[s]"), open_, high, low, close, market.timeframe, symbol=market.symbol
    )


def _decisions(
    journal: Journal, market: MarketSettings, before: int, first_bar: ServerTime, now: ServerTime
) -> list[Decision]:
    rows = journal.query(
        """SELECT sequence, bar_time, lots, stop, reason, bar_time >= ?4 AND EXISTS (
            SELECT 1 FROM forecasts WHERE symbol = ?1 AND timeframe = ?2 AND bar_time = signals.bar_time)
        FROM signals WHERE symbol = ?1 AND timeframe = ?2 AND sequence < ?3 ORDER BY sequence DESC LIMIT ?5""",
        (market.symbol, market.timeframe.name, before, first_bar, _DECISIONS_SHOWN + 1),
    )
    sql = """SELECT action, status, message FROM orders WHERE symbol = ? AND sequence = ?
        GROUP BY action, status, message ORDER BY max(id) LIMIT 6"""
    return [
        Decision._make(
            (*row, journal.query(sql, (market.symbol, row[0])), entry_of(journal, market.symbol, row[0], now))
        )
        for row in rows
    ]
