"""What the page shows at a glance, and asks for every few seconds: the account, the markets, and whether all is well.

No read here grows with the journal.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from bridge.home import STARTING, Health
from bridge.journal import Journal, JournalError, Owner, views
from bridge.journal.views import EntryState, Event
from bridge.reporting.dashboard.subject import Subject
from bridge.reporting.status import StatusReport, read_status
from bridge.reporting.wording import CLOSING_ONLY, Money, format_last_look
from config.markets import MarketSettings
from strategies.account import Position

SILENT_SECONDS = 45  # over four of the slowest polls

_NAMES_SHOWN = 3
_EVENTS_SHOWN = 50


class Indicator(NamedTuple):
    name: str
    level: Literal["good", "warning", "bad", "idle"]
    detail: str


def alarms(status: StatusReport, health: Health, silence: float | None) -> list[Indicator]:
    """What must not be missed. `silence` is the age of the last health report."""
    found = []
    if not status.running and silence is None:
        found.append(
            Indicator("Barcast has not run yet", "warning", "Start it with `barcast run`. This page will follow.")
        )
    elif not status.running:
        found.append(Indicator("Barcast is not running", "bad", "Nothing is forecast, and no loss limit is watched."))
    elif silence is not None and silence > SILENT_SECONDS:
        found.append(Indicator("Barcast is silent", "bad", "It is starting, busy or stuck."))
    elif status.problem == STARTING:
        found.append(Indicator("Barcast is starting", "warning", "It has not reached the terminal yet."))
    elif health.is_closing_only:
        found.append(Indicator("Only closing", "bad", f"{_sentence(health.problem)} {CLOSING_ONLY}"))
    elif status.problem:
        found.append(Indicator("Not trading", "bad", _sentence(status.problem)))
    if status.halt:
        found.append(_headed("Halted", "warning", f"{_sentence(status.halt)} Nothing opens until `barcast resume`."))
    return found + [_headed(subject, "bad", why) for subject, why in status.troubles.items()]


def checks(status: StatusReport, health: Health, is_reporting: bool, troubled: Sequence[str]) -> list[Indicator]:
    """`troubled` names markets."""
    unknown, is_current = "Unknown until Barcast reports", is_reporting and not status.problem
    if is_current or (is_reporting and health.is_closing_only):
        terminal = Indicator("Terminal", "good", f"Connected, clock {status.clock}")
    elif is_reporting and status.problem != STARTING:
        terminal = Indicator("Terminal", "bad", _sentence(status.problem))
    else:
        terminal = Indicator("Terminal", "idle", unknown)

    if status.mode != "expert":
        expert = Indicator("EA", "idle", f"Not needed in {status.mode} mode")
    elif status.expert is None:
        expert = Indicator("EA", "idle", unknown)
    else:
        expert = Indicator("EA", "good" if status.expert.startswith("alive") else "bad", _sentence(status.expert)[:-1])

    if not is_current:
        data = Indicator("Data", "idle", unknown)
    elif health.stale:
        data = Indicator("Data", "bad", f"Prices have stopped on {_some(list(health.stale))}")
    elif troubled:
        data = Indicator("Data", "bad", f"Trouble with {_some(troubled)}")
    elif left := sum(health.warming_up.values()):
        data = Indicator("Data", "warning", f"Calibrating, {left:,} past forecasts to go")
    else:
        data = Indicator("Data", "good", "No bar is overdue")
    return [terminal, expert, data]


def _headed(subject: str, level: Literal["warning", "bad"], why: str) -> Indicator:
    """A message that begins with its subject needs no other heading than its first sentence."""
    if why.casefold().startswith(subject.casefold()):
        subject, _, why = why.partition(". ")
    return Indicator(_sentence(subject)[:-1], level, why[:1].upper() + why[1:])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names)} markets"


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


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
    alarms: tuple[Indicator, ...] = ()
    checks: tuple[Indicator, ...] = ()


def read_overview(subject: Subject) -> Overview:
    damage = []
    try:
        with subject.journal() as journal:
            reported = subject.health(journal)
            seen = _gather(subject, reported or Health(), journal)
    except JournalError as error:  # the health report still tells of the positions
        reported, damage = subject.health(None), [Indicator("The journal cannot be read", "bad", str(error))]
        seen = _gather(subject, reported or Health(), None)
    if subject.is_replay:
        halted = [Indicator("Halted", "warning", seen.health.latch)] if seen.health.latch else []
        return replace(seen, alarms=(*damage, *halted))
    status = read_status(subject.home, subject.mode, subject.markets)
    if damage and status.problem == damage[0].detail:
        status = replace(status, problem="the journal cannot be read")
    return _judged(seen, status, time.time() - reported.written_utc if reported else None, damage)


def _judged(seen: Overview, status: StatusReport, silence: float | None, damage: list[Indicator]) -> Overview:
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
    newest = views.newest(journal)
    return Overview(
        subject.mode,
        _money(subject, health, journal.owner),
        health,
        [_market_row(market, health, journal) for market in markets],
        [Holding(position, views.opening_reason(journal, position)) for position in held],
        views.events(journal, most=_EVENTS_SHOWN)[::-1],
        revision=(
            newest.equity_time,
            newest.ticket,
            health.account and (health.account.balance, round(health.account.equity, 2)),
        ),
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
    trouble = health.troubles.get(name) or health.stale.get(name)
    entry = views.entry_of(journal, market.symbol, signal.sequence, health.server_time or 0) if signal else None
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
            views.latest_statuses(journal, market.symbol),
            journal.last_exit(market.symbol),
            [(one.ticket, one.lots, one.stop, one.take_profit) for one in held],
        ),
    )
