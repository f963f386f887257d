"""The journal read as a whole, for reports and backtests: its trades, equity, signals and forecasts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby, starmap
from operator import attrgetter
from statistics import fmean, stdev
from struct import Struct
from typing import Any, ClassVar, NamedTuple

from bridge.journal.database import Database
from bridge.journal.journal import SignalNote
from core.market.clock import ServerTime
from strategies.account import Fill
from strategies.orders import NO_FRESH_QUOTE

_FORECASTS_AT_ONCE = 500  # in memory

_POSITIONS = """(SELECT position, symbol, min(time) AS opened, max(time) AS ended, abs(total(lots)) < 1e-8 AS is_closed,
    round(total(profit + commission + swap), 8) AS net, max(cause = 'stop') AS is_stopped
    FROM fills GROUP BY position)"""


@dataclass(frozen=True)
class Totals:
    bars: int
    signals: int
    trades: int  # positions opened
    closed_trades: int
    winning_trades: int
    stopped_trades: int
    commission: float
    swap: float


def totals(journal: Database) -> Totals:
    [(bars, signals, commission, swap)] = journal.query(
        "SELECT (SELECT count(*) FROM bars), (SELECT count(*) FROM signals), total(commission), total(swap) FROM fills"
    )
    sql = f"SELECT count(*), total(is_closed), total(is_closed AND net > 0), total(is_stopped) FROM {_POSITIONS}"
    trades, closed, won, stopped = map(int, journal.query(sql)[0])
    return Totals(bars, signals, trades, closed, won, stopped, round(commission, 2), round(swap, 2))


def closed_results(journal: Database, after: ServerTime = -1) -> dict[int, float]:
    """Return the profit after costs of each position that closed `after` then, by its ticket, latest first."""
    sql = f"SELECT position, net FROM {_POSITIONS} WHERE is_closed AND ended > ? ORDER BY ended DESC, position DESC"
    return dict(journal.query(sql, (after,)))


def fills_by_position(journal: Database) -> Iterator[list[Fill]]:
    rows = journal.query("SELECT * FROM fills ORDER BY position, ticket")
    return (list(fills) for _, fills in groupby(starmap(Fill, rows), attrgetter("position")))


def equity_readings(journal: Database) -> list[tuple[ServerTime, float]]:
    return journal.query("SELECT time, equity FROM equity ORDER BY time")


def halts(journal: Database) -> list[tuple[ServerTime, str]]:
    """Return when trading was halted, and why."""
    return journal.query("SELECT time, message FROM events WHERE kind = 'halted' ORDER BY id")


@dataclass(frozen=True)
class _Period:
    method: str  # the model and the strategy
    since: ServerTime


@dataclass
class _Periods:
    NAME: ClassVar = "methods"  # its key in the journal

    markets: dict[str, _Period] = field(default_factory=dict)


class TradingRecord(NamedTuple):
    since: ServerTime
    trades: int  # closed ones
    net: float
    t: float  # of the mean trade against zero


def note_methods(journal: Database, methods: dict[str, str], now: ServerTime) -> None:
    """Start a new period for each market whose method is not what it was."""
    before = (journal.recall(_Periods.NAME, _Periods) or _Periods()).markets
    periods = {
        market: before[market] if market in before and before[market].method == method else _Period(method, now)
        for market, method in methods.items()
    }
    journal.store(_Periods.NAME, _Periods(periods))


def trading_record(journal: Database, market: str, symbol: str, method: str) -> TradingRecord | None:
    """Return None unless the journal's latest method for the market is `method`."""
    period = (journal.recall(_Periods.NAME, _Periods) or _Periods()).markets.get(market)
    if period is None or period.method != method:
        return None
    sql = f"SELECT net FROM {_POSITIONS} WHERE symbol = ? AND opened >= ? AND is_closed"
    results = [net for (net,) in journal.query(sql, (symbol, period.since))]
    deviation = stdev(results) if len(results) > 1 else 0.0
    t = fmean(results) / deviation * math.sqrt(len(results)) if deviation else 0.0
    return TradingRecord(period.since, len(results), sum(results), t)


class WantedPosition(NamedTuple):
    """A signal on which the strategy wanted a position."""

    time: ServerTime
    symbol: str
    refusal: str  # "" if it had one


def wanted_positions(journal: Database) -> Iterator[WantedPosition]:
    """A limit may refuse an entry as it is decided, the executor may hold it back, and the broker may reject it."""
    events = journal.query("SELECT symbol, message FROM events WHERE kind = 'waiting' ORDER BY id DESC")
    notes = filter(None, starmap(SignalNote.parse, events))
    held_back = {(note.symbol, note.sequence): note.why for note in notes if note.why != NO_FRESH_QUOTE}
    sql = """SELECT issued, symbol, sequence, reason, lots, expiry IS NOT NULL AND status IS NOT 'done', message
        FROM signals LEFT JOIN (SELECT symbol, sequence, status, message FROM orders WHERE action = 'open')
        USING (symbol, sequence) WHERE view != 0 ORDER BY issued, symbol"""
    for time, symbol, sequence, reason, lots, is_unfilled, rejection in journal.query(sql):
        refusal = "" if lots else reason.rpartition("; refused: ")[2]
        if lots and is_unfilled:
            refusal = rejection or held_back.get((symbol, sequence), "the entry expired")
        yield WantedPosition(time, symbol, refusal)


def target_changes(journal: Database) -> list[tuple[int, int, int, float, float, float, float, float, float, str]]:
    """Return the signals that changed a target, each as the fields of a line in the Strategy Tester's file."""
    return journal.query(
        """SELECT issued, sequence, coalesce(expiry, 0), lots, stop, take_profit,
            coalesce(lowest_price, 0), coalesce(highest_price, 0), coalesce(max_spread, 0), symbol
        FROM (SELECT *, lag(lots, 1, 0) OVER earlier AS lots_before, lag(stop, 1, 0) OVER earlier AS stop_before
            FROM signals WHERE mode != 'forecast' WINDOW earlier AS (PARTITION BY symbol ORDER BY sequence))
        WHERE expiry IS NOT NULL OR lots != lots_before OR stop != stop_before ORDER BY issued, sequence, symbol"""
    )


class Decision(NamedTuple):
    """A signal, and the last step of the forecast behind it. Without a forecast, the quantiles are empty."""

    issued: ServerTime
    symbol: str
    timeframe: str
    bar_time: ServerTime
    lots: float
    stop: float
    take_profit: float
    reason: str
    model: str | None
    last_close: float | None
    quantiles: Sequence[float]
    own_quantiles: Sequence[float]  # before calibration


def decisions(journal: Database, latest: int = 0) -> Iterator[Decision]:
    """Yield all of them, oldest first, or that many of the `latest`, newest first."""
    order = f"issued DESC, symbol DESC, sequence DESC LIMIT {latest:d}" if latest else "issued, symbol, sequence"
    last_step = "-8 * length(quantiles) / length(times)"
    sql = f"""SELECT issued, symbol, timeframe, bar_time, lots, stop, take_profit, reason, model, last_close,
            substr(quantiles, {last_step}), substr(coalesce(own_quantiles, quantiles), {last_step})
        FROM signals LEFT JOIN forecasts USING (symbol, timeframe, bar_time) ORDER BY {order}"""
    for *row, quantiles, own in journal.query(sql):
        yield Decision._make((*row, _numbers(quantiles or b""), _numbers(own or b"")))


class StoredForecast(NamedTuple):
    bar_time: ServerTime
    model: str
    last_close: float
    times: Sequence[ServerTime]  # [steps]
    means: Sequence[float]  # [steps]
    quantiles: Sequence[float]  # [steps * levels]
    own_quantiles: Sequence[float]  # the same, before calibration


def forecast_markets(journal: Database) -> list[tuple[str, str]]:
    """Return each symbol and timeframe that has a forecast."""
    return journal.query("SELECT DISTINCT symbol, timeframe FROM forecasts ORDER BY 1, 2")


def stored_forecasts(journal: Database, symbol: str, timeframe: str) -> Iterator[StoredForecast]:
    sql = """SELECT bar_time, model, last_close, times, mean, quantiles, coalesce(own_quantiles, quantiles)
        FROM forecasts WHERE symbol = ? AND timeframe = ? AND bar_time > ? ORDER BY bar_time LIMIT ?"""
    bar_time = -(1 << 62)
    while rows := journal.query(sql, (symbol, timeframe, bar_time, _FORECASTS_AT_ONCE)):
        for bar_time, model, last_close, times, means, quantiles, own in rows:
            steps = _numbers(times, "q"), _numbers(means), _numbers(quantiles), _numbers(own)
            yield StoredForecast._make((bar_time, model, last_close, *steps))


def bar_closes(journal: Database, symbol: str, timeframe: str) -> list[tuple[ServerTime, float]]:
    sql = "SELECT time, close FROM bars WHERE symbol = ? AND timeframe = ? ORDER BY time"
    return journal.query(sql, (symbol, timeframe))


def _numbers(blob: bytes, kind: str = "d") -> tuple[Any, ...]:
    return _layout(len(blob), kind).unpack(blob)


@cache
def _layout(size: int, kind: str) -> Struct:
    return Struct(f"<{size // 8}{kind}")
