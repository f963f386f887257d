"""What the journals show so far for a market's model and strategy."""

from collections.abc import Iterator
from contextlib import suppress

from bridge.engine.forecasting import calibration_store
from bridge.home import Home
from bridge.journal import Journal
from bridge.journal.history import TradingRecord, trading_record
from bridge.setup import Setup
from config.markets import MarketSettings
from config.schema import Settings
from config.strategy import source_of
from core.calibration import Calibrator
from core.calibration.learners import EARNING_T
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.clock import format_time
from core.models.forecast import Evidence

_FEWEST_TRADES = 30


def method_of(market: MarketSettings, settings: Settings, model: Forecaster) -> str:
    """Return text that changes whenever the market's decisions would be made another way."""
    modelled, strategy = market.model or settings.model, market.strategy or settings.strategy
    options = modelled.model_dump_json(exclude={"name", "tokenizer", "members"}, exclude_defaults=True)
    return f"{model.fingerprint} {options} {strategy.model_dump_json()} {source_of(strategy)}"


def evidence(setup: Setup, market: MarketSettings, model: Forecaster) -> str:
    """Look in this instance's journal, and in that of the paper.yaml beside its settings."""
    found = []
    for label, home in _homes(setup):
        with Journal(home.journal, read_only=True) as journal:
            stored = calibration_store(market, market.model or setup.settings.model, model, journal).load()
            record = trading_record(journal, str(market), market.symbol, method_of(market, setup.settings, model))
        if stored or record:
            parts = [_of_forecasts(Calibrator(stored.memory).evidence)] if stored else []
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
