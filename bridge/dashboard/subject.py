"""What a dashboard shows: an instance or a replay. It holds none of the settings' secrets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bridge.dashboard.replayed import replayed_health
from bridge.home import Home
from bridge.journal import Journal
from bridge.live.health import Health
from bridge.live.setup import Setup
from config.markets import MarketSettings
from core.errors import BarcastError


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
            if journal is None or not journal.query("SELECT 1 FROM state WHERE name = 'replay'"):
                raise BarcastError(f"{folder} holds no replay. {remedy}")
            rows = journal.query("SELECT DISTINCT symbol, timeframe FROM bars")
        markets = tuple(MarketSettings(symbol=symbol, timeframe=timeframe) for symbol, timeframe in rows)
        return cls(home, "paper", markets, is_replay=True)

    def health(self, journal: Journal | None) -> Health | None:
        if self.is_replay:
            return replayed_health(journal) if journal else None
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
