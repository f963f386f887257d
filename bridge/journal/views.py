"""What `status`, the dashboard and alerts read from a journal that another process is writing."""

import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

from bridge.journal.journal import Journal, SignalNote
from core.market.clock import MINUTE, ServerTime
from core.market.timeframes import Timeframe
from strategies.account import Cause, Fill, Position
from strategies.orders import UNCONFIRMED, Action, Status
from strategies.signal import Mode

_LATE_FILL_SECONDS = 600  # after an entry's deadline, for an order that was unconfirmed


class Newest(NamedTuple):
    """Where the tables that only grow have got to. 0 stands for an empty one."""

    event: int
    order: int
    ticket: int
    equity_time: ServerTime


class Event(NamedTuple):
    time: ServerTime
    kind: str
    symbol: str
    message: str


class OrderRecord(NamedTuple):
    id: int
    time: ServerTime
    symbol: str
    action: Action
    lots: float
    stop: float
    status: Status
    message: str
    repeats: int  # how many orders for its signal have had this action and status, up to and with itself


class EntryState(NamedTuple):
    """What has become of a decision to enter. Only one that is filled is a trade."""

    status: Literal["filled", "waiting", "unconfirmed", "refused", "expired", "withdrawn"]
    why: str = ""  # it has not been filled
    filled: float = 0.0  # lots


class DecisionOutcome(NamedTuple):
    sequence: int
    bar_time: ServerTime
    lots: float
    stop: float
    reason: str
    has_forecast: bool
    orders: list[tuple[str, str, str]]  # action, status, and the broker's message
    entry: EntryState | None


def newest(journal: Journal) -> Newest:
    sql = """SELECT (SELECT max(id) FROM events), (SELECT max(id) FROM orders),
        (SELECT max(ticket) FROM fills), (SELECT max(time) FROM equity)"""
    return Newest._make(last or 0 for last in journal.query(sql)[0])


def events(journal: Journal, after: int = 0, most: int = -1) -> list[Event]:
    """Return the latest `most` of those whose id is above `after`, oldest first."""
    sql = "SELECT time, kind, symbol, message FROM events WHERE id > ? ORDER BY id DESC LIMIT ?"
    return [Event(*row) for row in reversed(journal.query(sql, (after, most)))]


def markets(journal: Journal) -> list[tuple[str, str]]:
    """Return the symbol and the timeframe of each market that has bars."""
    return journal.query("SELECT DISTINCT symbol, timeframe FROM bars")


def forecast_slices(
    journal: Journal, symbol: str, timeframe: Timeframe, model: str, since: ServerTime, part: slice, most: int
) -> list[tuple[ServerTime, bytes]]:
    """Return the bar time of a model's latest forecasts, oldest first, with that `part` of their quantiles' bytes."""
    sql = """SELECT bar_time, substr(quantiles, ?1 + 1, ?2 - ?1) FROM forecasts
        WHERE symbol = ?3 AND timeframe = ?4 AND bar_time >= ?5 AND model = ?6 AND length(quantiles) >= ?2
        ORDER BY bar_time DESC LIMIT ?7"""
    return journal.query(sql, (part.start, part.stop, symbol, timeframe.name, since, model, most))[::-1]


def transfers(journal: Journal) -> list[tuple[ServerTime, float]]:
    """Return the time and the amount of each deposit and withdrawal."""
    return journal.query("SELECT time, amount FROM cash WHERE transfer = 1")


def newest_tickets(journal: Journal, most: int) -> list[int]:
    return [ticket for (ticket,) in journal.query("SELECT ticket FROM fills ORDER BY ticket DESC LIMIT ?", (most,))]


def fills_after(journal: Journal, ticket: int) -> list[Fill]:
    return journal.fills_where("ticket > ? ORDER BY ticket", ticket)


def fills_between(journal: Journal, symbol: str, since: ServerTime, until: ServerTime, most: int) -> list[Fill]:
    """Latest first."""
    return journal.fills_where(
        "time >= ? AND time < ? AND symbol = ? ORDER BY time DESC LIMIT ?", since, until, symbol, most
    )


def orders_after(journal: Journal, after: int, also: Iterable[int]) -> list[OrderRecord]:
    """Return the orders whose id is above `after` or among `also`, oldest first."""
    sql = """SELECT id, time, symbol, action, lots, stop, status, message, (
            SELECT count(*) FROM orders AS same WHERE same.symbol = o.symbol AND same.sequence = o.sequence
            AND same.action = o.action AND same.status = o.status AND same.id <= o.id)
        FROM orders AS o WHERE id IN (
            SELECT id FROM orders WHERE id > ? UNION SELECT value FROM json_each(?)) ORDER BY id"""
    records = map(OrderRecord._make, journal.query(sql, (after, json.dumps(list(also)))))
    return [record._replace(action=Action(record.action), status=Status(record.status)) for record in records]


def latest_statuses(journal: Journal, symbol: str) -> list[tuple[int, str]]:
    """Return the id and the status of a symbol's last two orders, such as a reversal's close and entry."""
    sql = "SELECT id, status FROM orders WHERE symbol = ? ORDER BY sequence DESC, id DESC LIMIT 2"
    return journal.query(sql, (symbol,))


def signal_behind(journal: Journal, fill: Fill) -> tuple[str, float, float]:
    """Return the reason, the stop-loss and the take-profit of the signal that was in force at a fill."""
    sql = """SELECT reason, stop, take_profit FROM signals WHERE symbol = ? AND issued <= ? AND mode != ?
        ORDER BY sequence DESC LIMIT 1"""
    # The broker's clock, which stamps a deal, may be a moment behind the estimate that stamps a signal.
    return next(iter(journal.query(sql, (fill.symbol, fill.time + 5, Mode.FORECAST))), ("", 0.0, 0.0))


def opening_reason(journal: Journal, position: Position) -> str:
    sql = """SELECT reason FROM signals WHERE symbol = ? AND sequence <= ? AND lots * ? > 0 AND expiry IS NOT NULL
        ORDER BY sequence DESC LIMIT 1"""
    # The broker stamps the position, and its clock may be a little behind our reading of it.
    return str(journal.value(sql, (position.symbol, position.open_time + MINUTE // 2, position.lots), ""))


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
    if filled := journal.value(sql, (issued, repeated or until, symbol, Cause.SIGNAL, lots)):
        return EntryState("filled", filled=filled)

    sql = "SELECT status, message FROM orders WHERE symbol = ? AND sequence = ? AND action = ? ORDER BY id DESC LIMIT 1"
    status, why = next(iter(journal.query(sql, (*key, Action.OPEN))), None) or _last_word(journal, *key, expiry)
    if status in (Status.REFUSED, Status.LOST):
        return EntryState("refused", why)
    if status in (*UNCONFIRMED, Status.DONE) and now < until:
        return EntryState("unconfirmed")
    if replaced is not None and replaced < expiry:
        return EntryState("withdrawn", why)
    return EntryState("expired" if max(now, replaced or 0) >= expiry else "waiting", why)


def _last_word(journal: Journal, symbol: str, sequence: int, expiry: ServerTime) -> tuple[str, str]:
    """Return the status and the detail of the latest note on a signal. That it has expired does not explain why."""
    sql = "SELECT time, kind, message FROM events WHERE once > ?1 AND once < ?1 || ';' ORDER BY id DESC"
    for time, kind, message in journal.query(sql, (f"{symbol}-{sequence}",)):
        note, is_late = SignalNote.parse(symbol, message), kind == "waiting" and time >= expiry
        if note and note.sequence == sequence and note.status != "expired" and not is_late:
            return note.status, note.detail
    return "", ""


def decisions(
    journal: Journal, symbol: str, timeframe: Timeframe, before: int, first_bar: ServerTime, now: ServerTime, most: int
) -> list[DecisionOutcome]:
    """Return those whose sequence is below `before`, latest first. Forecasts older than `first_bar` do not count."""
    signals = """SELECT sequence, bar_time, lots, stop, reason, bar_time >= ?4 AND EXISTS (
            SELECT 1 FROM forecasts WHERE symbol = ?1 AND timeframe = ?2 AND bar_time = signals.bar_time)
        FROM signals WHERE symbol = ?1 AND timeframe = ?2 AND sequence < ?3 ORDER BY sequence DESC LIMIT ?5"""
    orders = """SELECT action, status, message FROM orders WHERE symbol = ? AND sequence = ?
        GROUP BY action, status, message ORDER BY max(id) LIMIT 6"""
    return [
        DecisionOutcome._make((*row, journal.query(orders, (symbol, row[0])), entry_of(journal, symbol, row[0], now)))
        for row in journal.query(signals, (symbol, timeframe.name, before, first_bar, most))
    ]
