"""Checks of all that `barcast run` needs, and the evidence so far. They change nothing, and may run beside it."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bridge.engine.forecasting import calibration_store
from bridge.engine.market import history_depth
from bridge.expert import EXPERT_VERSION
from bridge.expert.heartbeats import expert_problem
from bridge.home import Health, Home, why_unwritable
from bridge.journal import Journal
from bridge.journal.history import TradingRecord, trading_record
from bridge.live.assembly import check_owner, method_of, signal_files
from bridge.live.instances import refuse_what_it_left_behind, unmanaged_positions
from bridge.mt5 import Mt5Terminal, NotReadyError
from bridge.mt5.broker import forbidden, missing_permission
from bridge.mt5.terminal import patiently
from bridge.reporting.alerts.watcher import take_destinations, try_out
from bridge.reporting.dashboard.access import access_for
from bridge.setup import Setup
from config.markets import MarketSettings
from core.calibration import Calibrator, new_calibrator
from core.calibration.learners import EARNING_T
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.clock import format_time
from core.models.forecast import Evidence
from strategies.account import Account
from strategies.market_state import Conditions, EntryLimits, MarketState
from strategies.sizing import enter
from strategies.strategy import Outlook, View

_LEAST_FREE_BYTES = 200_000_000
_TICK_SECONDS = 5
_HISTORY_SECONDS = 10

_FEWEST_TRADES = 30


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def examine(path: Path, *, test_alerts: bool = False) -> Iterator[Check]:
    """Yield each check as it ends. One that fails hides only those that need it."""
    try:
        setup = Setup.read(path)
    except BarcastError as error:
        yield Check("settings", False, str(error))
        return
    yield Check("settings", True, f"{', '.join(map(str, setup.settings.markets))}, in {setup.settings.mode} mode")
    yield _check("home", partial(_home, setup))
    yield _check("dashboard", partial(_dashboard, setup))
    yield from _alerts(setup, test_alerts)

    models: list[Forecaster] = []
    try:
        models = setup.load_models()
        yield Check("model", True, ", ".join(dict.fromkeys(model.name for model in models)))
    except BarcastError as error:
        yield Check("model", False, str(error))

    try:
        with setup.terminal() as terminal:
            terminal.connect()
            facts = terminal.facts
            yield Check(
                "terminal", True, f"build {facts.build}, {facts.kind} {facts}, {facts.currency}, 1:{facts.leverage}"
            )
            yield _check("clock", partial(_clock, terminal))
            yield _check("journal", partial(_journal, setup, terminal))
            yield _check("other instances", partial(_other_instances, setup, terminal))
            folder = signal_files(setup.settings, terminal).folder
            yield _check("signal files", partial(_writable, folder))
            if setup.settings.mode != "paper":
                yield _check("permission", partial(_permission, setup, terminal))
            if setup.settings.mode == "expert":
                problem = expert_problem(folder, time.time(), should_trade=setup.home.is_running())
                yield Check("EA", not problem, problem or f"alive, version {EXPERT_VERSION}")
            for market, model in zip(setup.settings.markets, models, strict=False):
                yield _check(str(market), partial(_market, setup, terminal, market, model))
                if market.trade and setup.settings.mode != "paper":
                    yield _check(f"evidence for {market}", partial(evidence, setup, market, model))
    except BarcastError as error:
        yield Check("terminal", False, str(error))


def _check(name: str, test: Callable[[], str]) -> Check:
    try:
        return Check(name, True, test())
    except BarcastError as error:
        return Check(name, False, str(error))


def _dashboard(setup: Setup) -> str:
    if not setup.settings.dashboard.serve:
        return "not served by `run`. To have it, set dashboard.serve."
    access = access_for(setup)
    return f"on {access.address}, port {access.port}, {'with a' if access.password else 'without a'} password"


def _alerts(setup: Setup, test: bool) -> Iterator[Check]:
    try:
        destinations = take_destinations(setup)
    except BarcastError as error:
        yield Check("alerts", False, str(error))
        return
    if not destinations:
        yield Check("alerts", not test, "none are set. To get them, list a service under alerts.urls.")
        return
    yield Check("alerts", True, str(destinations) + ("" if test else ". To send a test, add --test-alerts."))
    if test:
        for name, failure in try_out(destinations, setup):
            yield Check(f"test of {name}", not failure, failure or "sent")


def _writable(folder: Path) -> str:
    existing = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if why := why_unwritable(existing):
        raise BarcastError(why)
    if (free := shutil.disk_usage(existing).free) < _LEAST_FREE_BYTES:
        raise BarcastError(f"Only {free // 1_000_000} MB are free for {folder}. Free some space.")
    return str(folder)


def _home(setup: Setup) -> str:
    return _writable(setup.home.folder) + (", in use by a running Barcast" if setup.home.is_running() else "")


def _journal(setup: Setup, terminal: Mt5Terminal) -> str:
    setup.home.check_journal_is_there(Health.carried_on(setup.home.health))
    if not setup.home.journal.exists():
        Journal.in_memory().close()  # which tries this Python's SQLite
        return "none yet; the first run makes it"
    with Journal(setup.home.journal, read_only=True) as journal:
        journal.check()
        check_owner(setup.settings, terminal, journal)
    return "whole, and this account's"


def _other_instances(setup: Setup, terminal: Mt5Terminal) -> str:
    refuse_what_it_left_behind(terminal, setup.settings, setup.home, setup.path)
    if setup.settings.mode != "paper" and (why := unmanaged_positions(terminal, setup.settings)):
        raise BarcastError(why)
    return "none has left a position behind"


def _permission(setup: Setup, terminal: Mt5Terminal) -> str:
    facts, settings = terminal.facts, setup.settings
    why = forbidden(facts, settings.allow_real_money) or missing_permission(
        facts, through_python=settings.mode == "direct"
    )
    if why:
        raise BarcastError(why)
    return f"may trade this {'hedging' if facts.hedging else 'netting'} account"


def _clock(terminal: Mt5Terminal) -> str:
    def settle() -> None:
        terminal.refresh()
        if terminal.timekeeper.is_learning:
            raise NotReadyError("Waiting for FX history.")

    clock = terminal.clock
    with suppress(NotReadyError):
        patiently(settle, _TICK_SECONDS)
    if not clock.has_rule:
        raise BarcastError("No ticks are arriving, and there is no FX history to go by. Set terminal.clock.")
    found = f"{clock.rule}, now {format_time(clock.now())}"
    if not clock.has_seen_ticks:
        return f"{found} by this PC. No ticks are arriving, so the market seems shut."
    error = clock.pc_error_seconds
    return found + (f". This PC's clock is off by {error:+,.0f} s, which is allowed for." if abs(error) > 60 else "")


def _market(setup: Setup, terminal: Mt5Terminal, market: MarketSettings, model: Forecaster) -> str:
    settings, symbol, timeframe = setup.settings, market.symbol, market.timeframe
    options = (market.model or settings.model).options
    warm_up, depth = history_depth(market, settings, model)
    patiently(lambda: terminal.quote(symbol), _HISTORY_SECONDS)
    bars = patiently(
        lambda: terminal.bars(symbol, timeframe, terminal.newest_bar(symbol, timeframe).time, depth), _HISTORY_SECONDS
    )
    if len(bars) < warm_up:
        raise BarcastError(
            f"{model.name} needs {warm_up} closed bars, and the terminal has {len(bars)}. Raise Tools > Options > "
            "Charts > Max bars, or lower model.lookback."
        )
    started = time.perf_counter()
    forecast = model.forecast_with(bars, options)
    found = f"{len(bars):,} bars, a forecast in {time.perf_counter() - started:.2f} s"
    if not forecast.is_finite:
        raise BarcastError(f"{model.name} gives a forecast that is not finite for these bars.")
    if not market.trade:
        return f"{found}, never traded"

    # Before its warm-up a calibrator gives the random walk's spread, which is near enough for a size.
    untaught = new_calibrator(model, timeframe, options, bars.last_time)
    calibrated = untaught.calibrate(bars, forecast) if (market.model or settings.model).calibrate else forecast
    contract = terminal.contract(symbol)
    if not (sides := [side for side in (1, -1) if not contract.trade_mode.refusal(side)]):
        raise BarcastError(
            f"It could not trade: {contract.trade_mode.refusal(1)}. Use the broker's tradable name for it, which often "
            "has a suffix, or give the market `trade: false`."
        )
    balance = settings.paper.balance if settings.mode == "paper" else terminal.facts.equity
    lot_values = terminal.lot_values({symbol: float(bars.close[-1])})
    state = MarketState(
        contract,
        Conditions.after(bars, contract),
        Account(balance, balance, 0),
        lot_values,
        settings.limits_for(symbol),
    )
    stop_distance = (market.strategy or settings.strategy).view(Outlook(bars, calibrated, 0, 0.0)).stop_distance
    target = enter(View(sides[0], stop_distance, "a trade now"), None, state, EntryLimits(expiry=0))
    if not target.lots:
        raise BarcastError(f"It could not trade ({target.reason}). Raise the balance or that limit.")
    only = "" if len(sides) == 2 else f". The broker allows it {contract.trade_mode}"
    trade = f"{abs(target.lots):g} lots with commission of {contract.commission_in_words}"
    return f"{found}, a trade now would be {trade}{only}"


def evidence(setup: Setup, market: MarketSettings, model: Forecaster) -> str:
    """Look in this instance's journal, and in that of the paper.yaml beside its settings."""
    found = []
    for label, home in _homes(setup):
        with Journal(home.journal, read_only=True) as journal:
            stored = calibration_store(market, market.model or setup.settings.model, model, journal).load()
            record = trading_record(journal, str(market), market.symbol, method_of(market, setup.settings, model))
        if stored or record:
            parts = [_of_forecasts(Calibrator(stored.state).evidence)] if stored else []
            found.append(f"{label}: {'; '.join([*parts, _of_trades(record)])}.")
    return " ".join(found) or "NONE for this model and strategy. Run them on paper, and through evaluate and backtest."


def _homes(setup: Setup) -> Iterator[tuple[str, Home]]:
    homes = {setup.home: "This account"}
    with suppress(BarcastError):
        homes.setdefault(Setup.for_intervening(setup.path.with_name("paper.yaml")).home, "On paper")
    return ((label, home) for home, label in homes.items() if home.journal.exists())


def _of_forecasts(seen: Evidence) -> str:
    skill = "some" if seen.direction_t > EARNING_T else "NO" if seen.outcomes else "NO test yet of"
    return (
        f"{skill} skill at direction over {seen.outcomes:,} outcomes (t = {seen.direction_t:.1f}), "
        f"80% band covering {seen.coverage_80:.0%}"
    )


def _of_trades(record: TradingRecord | None) -> str:
    if record is None or not record.trades:
        return "no closed trades with this strategy"
    meaning = (
        "too few to tell" if record.trades < _FEWEST_TRADES else "within luck" if abs(record.t) < 2 else "beyond luck"
    )
    return f"{record.trades:,} trades since {format_time(record.since)} made {record.net:+,.2f}, which is {meaning}"
