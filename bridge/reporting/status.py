"""The state of an instance, read from its home without touching the terminal."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bridge.expert import EXPERT_VERSION
from bridge.expert.heartbeats import expert_problem
from bridge.home import STUCK_SECONDS, Health, Home, why_unwritable
from bridge.journal import Journal, JournalError, views
from config.markets import MarketSettings
from core.market.clock import ServerTime, format_time

_EVENTS_SHOWN = 8


@dataclass(frozen=True)
class PositionStatus:
    symbol: str
    lots: float
    open_time: str
    open_price: float
    stop: float
    take_profit: float


@dataclass(frozen=True)
class MarketStatus:
    market: str
    bar_time: str | None = None
    lots: float = 0.0
    reason: str = ""


@dataclass(frozen=True)
class StatusReport:
    running: bool
    mode: str
    problem: str
    halt: str
    expert: str | None  # in expert mode
    floors: dict[str, float]
    troubles: dict[str, str]
    terminal: str
    clock: str
    server_time: str | None
    age_seconds: int | None  # of the last look at the account
    currency: str
    balance: float | None
    equity: float | None
    positions: list[PositionStatus]
    markets: list[MarketStatus]
    events: list[str]


def read_status(home: Home, mode: str, chosen: Sequence[MarketSettings]) -> StatusReport:
    running = home.is_running()
    health = Health.read(home.health) or Health().at_start(time.time())
    problem = _problem(home, health) if running else ""
    markets, events = [MarketStatus(str(market)) for market in chosen], []
    if home.journal.exists() or health.account:
        try:
            home.check_journal_is_there(health)
            with Journal(home.journal, read_only=True) as journal:
                markets = [_market_status(market, journal, health.server_time or 0) for market in chosen]
                latest = views.events(journal, most=_EVENTS_SHOWN)
                events = [f"{format_time(event.time)}  {event.kind}: {event.message}" for event in latest]
        except JournalError as error:
            problem = str(error)
    if running:
        left = health.warming_up
        markets = [
            replace(one, reason=f"calibrating, {left[one.market]} past forecasts to go") if one.market in left else one
            for one in markets
        ]
    account, expert = health.account, None
    if mode == "expert" and health.signal_folder:
        expert = (
            expert_problem(health.signal_folder, time.time(), should_trade=running)
            or f"alive, version {EXPERT_VERSION}"
        )
    return StatusReport(
        running=running,
        mode=health.mode or mode,
        problem=problem,
        halt=home.halt,
        expert=expert,
        floors=health.floors,
        troubles=health.stale | health.troubles if running else {},
        terminal=health.terminal,
        clock=health.clock,
        server_time=None if health.server_time is None else format_time(health.server_time),
        age_seconds=max(0, round(time.time() - health.looked_utc)) if health.looked_utc else None,
        currency=health.currency,
        balance=account.balance if account else None,
        equity=account.equity if account else None,
        positions=[
            PositionStatus(p.symbol, p.lots, format_time(p.open_time), p.open_price, p.stop, p.take_profit)
            for p in (account.positions if account else ())
        ],
        markets=markets,
        events=events,
    )


def _problem(home: Home, health: Health) -> str:
    silence = time.time() - health.written_utc
    if silence > STUCK_SECONDS:
        return (
            why_unwritable(home.folder) or f"it has not reported for {silence:,.0f} s, and may be stuck: see {home.log}"
        )
    if health.is_closing_only:
        return f"{health.problem} It still closes at a loss floor, or on `barcast flatten`."
    return health.problem or why_unwritable(home.folder)


def _market_status(market: MarketSettings, journal: Journal, now: ServerTime) -> MarketStatus:
    if (signal := journal.last_signal(market.symbol, market.timeframe)) is None:
        return MarketStatus(str(market))
    reason, entry = signal.target.reason, views.entry_of(journal, market.symbol, signal.sequence, now)
    if entry and entry.status != "filled":
        reason += f". Not entered, {entry.status}" + (f": {entry.why}" if entry.why else "")
    return MarketStatus(str(market), format_time(signal.bar_time), signal.target.lots, reason)
