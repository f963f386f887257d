"""Puts the engine together over a connected terminal."""

from collections.abc import Sequence
from functools import partial

from bridge.engine.guard import Guard
from bridge.engine.loop import Engine, Execution, Troubles
from bridge.engine.market import Market
from bridge.execution.executor import ExpertExecutor, OrderExecutor
from bridge.execution.protocol import Broker, Executor
from bridge.execution.reconciliation import Handover
from bridge.expert.signals import SignalFiles
from bridge.home import Control, Home
from bridge.journal import Journal, Owner
from bridge.journal.history import note_methods
from bridge.mt5 import Mt5Terminal
from bridge.mt5.broker import Mt5Broker, forbidden
from bridge.simulation.paper import PaperBroker
from bridge.terminal.protocol import Identity
from config.markets import MarketSettings
from config.schema import Settings
from config.strategy import source_of
from core.errors import BarcastError
from core.forecaster import Forecaster
from strategies.signal import Mode


def signal_files(settings: Settings, terminal: Mt5Terminal) -> SignalFiles:
    facts = terminal.facts
    folder = facts.common_files / "Barcast" / f"{facts.login}_{settings.instance}"
    return SignalFiles(folder, Identity(facts.login, facts.server, settings.instance))


def check_owner(settings: Settings, terminal: Mt5Terminal, journal: Journal) -> Owner:
    """Refuse a journal whose positions and times mean something else."""
    balance = settings.paper.balance if settings.mode == "paper" else None
    owner = Owner(terminal.facts.login, terminal.facts.server, settings.instance, balance)
    stored = journal.owner
    if stored != owner and (stored or journal.has_history):
        raise BarcastError(
            f"{journal.path.parent} belongs to {stored or 'a replay of bar files'}, but this is {owner}. "
            "Go back to that, or start afresh by moving the folder aside or setting another `home`."
        )
    return owner


def open_broker(settings: Settings, terminal: Mt5Terminal, journal: Journal) -> Broker:
    journal.set_owner(check_owner(settings, terminal, journal))
    if settings.mode == "paper":
        return PaperBroker(terminal, journal, settings.paper)
    if why := forbidden(terminal.facts, settings.allow_real_money):
        raise BarcastError(why)
    return Mt5Broker(terminal, journal, signal_files(settings, terminal).identity.magic, settings.allow_real_money)


def assemble(
    settings: Settings,
    models: Sequence[Forecaster],
    terminal: Mt5Terminal,
    home: Home,
    journal: Journal,
    troubles: Troubles,
) -> Engine:
    mode, files, broker = (
        Mode(settings.mode),
        signal_files(settings, terminal),
        open_broker(settings, terminal, journal),
    )
    guard = Guard(settings.risk, journal, partial(Control.read, home.control))
    executor: Executor = (
        ExpertExecutor(files.folder, terminal, journal)
        if mode is Mode.EXPERT
        else OrderExecutor(broker, terminal, journal, guard.no_entry)
    )
    markets = [Market(chosen, settings, model, journal) for chosen, model in zip(settings.markets, models, strict=True)]
    methods = {str(one): method_of(one.chosen, settings, one.forecasting.model) for one in markets}
    note_methods(journal, methods, terminal.now())
    handover = Handover(mode, journal, is_hedging=terminal.facts.hedging) if broker.is_remote else None
    return Engine(markets, terminal, journal, Execution(mode, broker, executor, guard, files, handover), troubles)


def method_of(market: MarketSettings, settings: Settings, model: Forecaster) -> str:
    """Return text that changes whenever the market's decisions would be made another way."""
    modelled, strategy = market.model or settings.model, market.strategy or settings.strategy
    options = modelled.model_dump_json(exclude={"name", "tokenizer", "members"}, exclude_defaults=True)
    return f"{model.fingerprint} {options} {strategy.model_dump_json()} {source_of(strategy)}"
