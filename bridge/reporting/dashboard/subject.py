"""What a dashboard shows: an instance or a replay. It holds none of the settings' secrets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bridge.engine.guard import GuardState
from bridge.home import Health, Home
from bridge.journal import Journal, ReplayProgress, ReplayTerms, views
from bridge.setup import Setup
from bridge.simulation.paper import PaperState
from config.markets import MarketSettings
from core.errors import BarcastError
from strategies.account import Account
from strategies.limits import floors


def _replayed_health(journal: Journal) -> Health:
    """A replay writes no health report, so its account and floors are read from the state in its journal."""
    progress, paper = journal.recall(ReplayProgress.NAME, ReplayProgress), journal.recall(PaperState.NAME, PaperState)
    if progress is None or paper is None:
        return Health()
    guard, terms = journal.recall(GuardState.NAME, GuardState) or GuardState(), ReplayTerms.read(journal, progress)
    ledger, held = paper.ledger, tuple(paper.ledger.positions.values())
    equity = ledger.balance + sum(position.profit + position.swap for position in held)
    return Health(
        latch=guard.latch,
        floors={floor.name: floor.equity for floor in floors(guard.marks, terms.risk)} if guard.marks else {},
        currency=terms.currency,
        server_time=progress.time,
        account=Account(ledger.balance, equity, sum(ledger.margins.values()), held),
    )


@dataclass(frozen=True)
class Subject:
    home: Home
    mode: str
    markets: tuple[MarketSettings, ...]
    is_replay: bool = False

    @classmethod
    def of_instance(cls, setup: Setup) -> "Subject":
        # Without their settings, which may name a strategy that only the user's own file defines.
        markets = tuple(MarketSettings(symbol=one.symbol, timeframe=one.timeframe) for one in setup.settings.markets)
        return cls(Home(setup.home.folder.resolve()), setup.settings.mode, markets)

    @classmethod
    def of_replay(cls, folder: Path) -> "Subject":
        remedy = "Give a settings file such as paper.yaml, or a folder that `barcast demo --home` has filled."
        home = Home(folder.resolve())
        with cls(home, "paper", ()).journal() as journal:
            if journal is None or journal.recall(ReplayProgress.NAME, ReplayProgress) is None:
                raise BarcastError(f"{folder} holds no replay. {remedy}")
            rows = views.markets(journal)
        markets = tuple(MarketSettings(symbol=symbol, timeframe=timeframe) for symbol, timeframe in rows)
        return cls(home, "paper", markets, is_replay=True)

    def health(self, journal: Journal | None) -> Health | None:
        if self.is_replay:
            return _replayed_health(journal) if journal else None
        return Health.read(self.home.health)

    @contextmanager
    def journal(self) -> Iterator[Journal | None]:
        """Yield None until there is one. Each query is a read of its own, so none holds up a checkpoint."""
        if self.home.journal.is_file():
            with Journal(self.home.journal, read_only=True) as journal:
                yield journal
        else:
            self.home.check_journal_is_there(Health.carried_on(self.home.health))
            yield None
