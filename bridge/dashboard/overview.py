"""What the page shows at a glance, and asks for every few seconds. No read here grows with the journal."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from bridge.dashboard.checks import SILENT_SECONDS, Check, alarms, checks
from bridge.dashboard.subject import Subject
from bridge.journal import Journal, JournalError
from bridge.journal.entries import EntryState, entry_of
from bridge.live.assembly import Owner
from bridge.live.health import STARTING, Health
from bridge.live.money import Money
from bridge.live.status import Status, read_status
from bridge.wording import format_last_look
from config.markets import MarketSettings
from core.servertime import MINUTE, ServerTime
from strategies.account import Position

_EVENTS_SHOWN = 50


class MarketRow(NamedTuple):
    name: str
    remark: str = ""  # what keeps it from a new signal
    is_troubled: bool = False
    reason: str = ""  # for its latest decision
    entry: EntryState | None = None  # if that decision was to enter
    lean: float | None = None  # the model's own median move, as a share of the price
    held_lots: float = 0.0
    revision: object = None  # differs whenever the market's own panel would


class Holding(NamedTuple):
    position: Position
    reason: str  # that it was opened for


class Event(NamedTuple):
    time: ServerTime
    kind: str
    message: str


@dataclass(frozen=True)
class Overview:
    mode: str
    money: Money
    health: Health
    markets: list[MarketRow]
    holdings: list[Holding]
    events: list[Event]
    revision: object = None  # differs whenever the account's panel would
    state: str = "Replay"
    last_look: str = ""  # at the account, as in "2 min ago"
    look_seconds: float | None = None  # since then
    is_stale: bool = False
    alarms: tuple[Check, ...] = ()
    checks: tuple[Check, ...] = ()


def read_overview(subject: Subject) -> Overview:
    damage = []
    try:
        with subject.journal() as journal:
            reported = subject.health(journal)
            seen = _gather(subject, reported or Health(), journal)
    except JournalError as error:  # the health report still tells of the positions
        reported, damage = subject.health(None), [Check("The journal cannot be read", "bad", str(error))]
        seen = _gather(subject, reported or Health(), None)
    if subject.is_replay:
        halted = [Check("Halted", "warning", seen.health.latch)] if seen.health.latch else []
        return replace(seen, alarms=(*damage, *halted))
    status = read_status(subject.home, subject.mode, subject.markets)
    if damage and status.problem == damage[0].detail:
        status = replace(status, problem="the journal cannot be read")
    return _judged(seen, status, time.time() - reported.written_utc if reported else None, damage)


def _judged(seen: Overview, status: Status, silence: float | None, damage: list[Check]) -> Overview:
    is_silent = silence is not None and silence > SILENT_SECONDS
    is_reporting, now, looked = status.running and not is_silent, time.time(), seen.health.looked_utc
    is_current = is_reporting and not status.problem
    if is_current:
        state = "Halted" if status.halt else "Needs attention" if status.troubles else "Running"
    elif is_reporting:
        state = "Starting" if status.problem == STARTING else "Not trading"
    else:
        state = "Silent" if status.running else "Not running"
    troubled = [row.name for row in seen.markets if row.is_troubled]
    return replace(
        seen,
        state=state,
        last_look=format_last_look(seen.health, now),
        look_seconds=now - looked if looked else None,
        is_stale=not is_current,
        alarms=(*alarms(status, seen.health, silence), *damage),
        checks=tuple(checks(status, seen.health, is_reporting, troubled)),
    )


def _gather(subject: Subject, health: Health, journal: Journal | None) -> Overview:
    markets, held = subject.markets, health.account.positions if health.account else ()
    if journal is None:
        rows, holdings = [MarketRow(str(market)) for market in markets], [Holding(one, "") for one in held]
        return Overview(subject.mode, _money(subject, health, None), health, rows, holdings, [])
    events = journal.query("SELECT time, kind, message FROM events ORDER BY id DESC LIMIT ?", [_EVENTS_SHOWN])
    [latest] = journal.query("SELECT (SELECT max(time) FROM equity), (SELECT max(ticket) FROM fills)")
    return Overview(
        subject.mode,
        _money(subject, health, journal.recall("owner", Owner)),
        health,
        [_market_row(market, health, journal) for market in markets],
        [Holding(position, _opening_reason(position, journal)) for position in held],
        [Event(*event) for event in events],
        revision=(latest, health.account and (health.account.balance, round(health.account.equity, 2))),
    )


def _money(subject: Subject, health: Health, owner: Owner | None) -> Money:
    """The settings may have been edited since the start, so paper needs the journal's word too. Doubt means real."""
    if subject.is_replay:
        return Money.REPLAY
    is_paper = subject.mode == "paper"
    is_borne_out = is_paper if owner is None else is_paper == (owner.paper_balance is not None)
    was_live = health.mode not in ("", "paper")
    return Money.at_stake(subject.mode, health) if is_borne_out and not (is_paper and was_live) else Money.REAL


def _market_row(market: MarketSettings, health: Health, journal: Journal) -> MarketRow:
    name, signal = str(market), journal.last_signal(market.symbol, market.timeframe)
    held, left = health.account.held(market.symbol) if health.account else [], health.warming_up.get(name)
    forecast = journal.forecast_behind(signal) if signal else None
    view = forecast and (forecast.own or forecast)
    sql = "SELECT id, status FROM orders WHERE symbol = ? ORDER BY sequence DESC, id DESC LIMIT 2"
    trouble = health.troubles.get(name) or health.stale.get(name)
    entry = entry_of(journal, market.symbol, signal.sequence, health.server_time or 0) if signal else None
    return MarketRow(
        name,
        remark=trouble or (f"Calibrating, {left:,} past forecasts to go" if left else ""),
        is_troubled=bool(trouble),
        entry=entry,
        reason=signal.target.reason if signal else "",
        lean=view.move / abs(view.last_close) if view and view.is_finite and view.last_close else None,
        held_lots=round(sum(one.lots for one in held), 8),
        revision=(
            signal and signal.sequence,
            entry,
            journal.last_bar_time(market.symbol, market.timeframe),
            journal.query(sql, [market.symbol]),
            journal.last_exit(market.symbol),
            [(one.ticket, one.lots, one.stop, one.take_profit) for one in held],
        ),
    )


def _opening_reason(position: Position, journal: Journal) -> str:
    # The broker stamps the position, and its clock may be a little behind our reading of it.
    sql = """SELECT reason FROM signals WHERE symbol = ? AND sequence <= ? AND lots * ? > 0 AND expiry IS NOT NULL
        ORDER BY sequence DESC LIMIT 1"""
    rows = journal.query(sql, (position.symbol, position.open_time + MINUTE // 2, position.lots))
    return str(rows[0][0]) if rows else ""
