"""What became of each decision to enter.

The totals of a journal.

Which model and strategy each market has had since when, and what their trades came to.
"""

import math
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from bridge.journal.database import Database
from bridge.journal.journal import Journal
from core.market.clock import ServerTime
from strategies.account import Cause
from strategies.orders import UNCONFIRMED, Action, Status

_STATE = "methods"

_LATE_FILL_SECONDS = 600  # after an entry's deadline, for an order that was in doubt


@dataclass(frozen=True)
class _Period:
    method: str
    since: ServerTime


@dataclass
class _Periods:
    markets: dict[str, _Period] = field(default_factory=dict)


class TradingRecord(NamedTuple):
    since: ServerTime
    trades: int  # closed ones
    net: float
    t: float  # of the mean trade against zero


def note_methods(journal: Database, methods: dict[str, str], now: ServerTime) -> None:
    """Start a new period for each market whose method is not what it was."""
    before = (journal.recall(_STATE, _Periods) or _Periods()).markets
    periods = {
        market: before[market] if market in before and before[market].method == method else _Period(method, now)
        for market, method in methods.items()
    }
    journal.store(_STATE, _Periods(periods))


def trading_record(journal: Database, market: str, symbol: str, method: str) -> TradingRecord | None:
    """Return None unless the journal's latest method for the market is `method`."""
    period = (journal.recall(_STATE, _Periods) or _Periods()).markets.get(market)
    if period is None or period.method != method:
        return None
    sql = """SELECT total(profit + commission + swap) FROM fills WHERE symbol = ?
        GROUP BY position HAVING min(time) >= ? AND abs(total(lots)) < 1e-8"""
    results = [net for (net,) in journal.query(sql, (symbol, period.since))]
    deviation = stdev(results) if len(results) > 1 else 0.0
    t = fmean(results) / deviation * math.sqrt(len(results)) if deviation else 0.0
    return TradingRecord(period.since, len(results), sum(results), t)


@dataclass(frozen=True)
class Summary:
    bars: int
    signals: int
    trades: int  # positions opened
    closed_trades: int
    winning_trades: int
    stopped_trades: int
    commission: float
    swap: float
    max_drawdown_percent: float  # of equity, at bar closes


def summarise(journal: Database) -> Summary:
    [(bars, signals, commission, swap)] = journal.query(
        "SELECT (SELECT count(*) FROM bars), (SELECT count(*) FROM signals), total(commission), total(swap) FROM fills"
    )
    [(trades, closed, won, stopped)] = journal.query(
        """SELECT count(*), total(closed), total(closed AND net > 0), total(stopped) FROM (
            SELECT abs(total(lots)) < 1e-8 AS closed, total(profit + commission + swap) AS net,
                   max(cause = 'stop') AS stopped
            FROM fills GROUP BY position)"""
    )
    [(drawdown,)] = journal.query(
        "SELECT max(1 - equity / peak) FROM (SELECT equity, max(equity) OVER (ORDER BY time) AS peak FROM equity)"
    )
    costs = (round(commission, 2), round(swap, 2))
    return Summary(bars, signals, trades, int(closed), int(won), int(stopped), *costs, round(100 * (drawdown or 0), 2))


class EntryState(NamedTuple):
    """What has become of a decision to enter. Only one that is filled is a trade."""

    status: Literal["filled", "waiting", "unconfirmed", "refused", "expired", "withdrawn"]
    why: str = ""  # it has not been filled
    filled: float = 0.0  # lots


def entry_of(journal: Journal, symbol: str, sequence: int, now: ServerTime) -> EntryState | None:
    """Return None for a signal that opens nothing. `now` is the last look at the account."""
    key, sql = (symbol, sequence), "SELECT issued, expiry, lots FROM signals WHERE symbol = ? AND sequence = ?"
    issued, expiry, lots = next(iter(journal.query(sql, key)), (0, None, 0.0))
    if expiry is None:
        return None
    sql = """SELECT min(issued), min(CASE WHEN expiry IS NOT NULL AND lots * ?3 > 0 THEN issued END) FROM signals
        WHERE symbol = ?1 AND sequence > ?2 AND sequence < ?4 AND mode != 'forecast'"""
    [(replaced, repeated)] = journal.query(sql, (*key, lots, until := expiry + _LATE_FILL_SECONDS))
    sql = """SELECT round(total(lots), 8) FROM fills
        WHERE time >= ? AND time < ? AND symbol = ? AND opens AND cause = ? AND lots * ? > 0"""
    if filled := journal.query(sql, (issued, repeated or until, symbol, Cause.SIGNAL, lots))[0][0]:
        return EntryState("filled", filled=filled)

    # The executor notes "ID: why" while it waits, and the EA's answers are "ID status: why".
    sql = """SELECT substr(once, length(?1) + 1) FROM events WHERE once > ?1 AND once < ?1 || ';'
        AND instr(once, 'the time to enter has passed') = 0 ORDER BY id DESC LIMIT 1"""
    [note] = next(iter(journal.query(sql, [f"{symbol}-{sequence}"])), [""])
    status, _, why = note.strip().partition(": ")
    sql = "SELECT status, message FROM orders WHERE symbol = ? AND sequence = ? AND action = ? ORDER BY id DESC LIMIT 1"
    status, why = next(iter(journal.query(sql, (*key, Action.OPEN))), (status, why))
    if status in (Status.REFUSED, Status.LOST):
        return EntryState("refused", why)
    if status in (*UNCONFIRMED, Status.DONE) and now < until:
        return EntryState("unconfirmed")
    if replaced is not None and replaced < expiry:
        return EntryState("withdrawn", why)
    return EntryState("expired" if max(now, replaced or 0) >= expiry else "waiting", why)
