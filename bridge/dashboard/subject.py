"""What a dashboard shows: an instance or a replay. It holds none of the settings' secrets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bridge.alerts.staleness import Staleness
from bridge.dashboard.presence import WatchedHome
from bridge.dashboard.replayed import replayed_health
from bridge.home import Home
from bridge.journal import Journal
from bridge.live.health import Health
from bridge.live.setup import Setup
from config.schema import Settings
from core.errors import BarcastError


class _WatchedSetup(Setup):
    @property
    def home(self) -> Home:
        return WatchedHome(self.path)


@dataclass(frozen=True)
class Subject:
    folder: Path
    mode: str
    markets: tuple[tuple[str, str], ...]  # symbol and timeframe
    is_replay: bool = False

    @classmethod
    def of_instance(cls, setup: Setup) -> "Subject":
        markets = tuple((market.symbol, market.timeframe.name) for market in setup.settings.markets)
        return cls(setup.home.folder.resolve(), setup.settings.mode, markets)

    @classmethod
    def of_replay(cls, folder: Path) -> "Subject":
        remedy = "Give a settings file such as paper.yaml, or a folder that `barcast demo --home` has filled."
        with cls(folder, "paper", ()).journal() as journal:
            if journal is None or not journal.query("SELECT 1 FROM state WHERE name = 'replay'"):
                raise BarcastError(f"{folder} holds no replay. {remedy}")
            markets = tuple(journal.query("SELECT DISTINCT symbol, timeframe FROM bars"))
        return cls(folder.resolve(), "paper", markets, is_replay=True)

    @cached_property
    def setup(self) -> Setup:
        """As much of one as `read_status` needs."""
        markets = [{"symbol": symbol, "timeframe": timeframe, "trade": False} for symbol, timeframe in self.markets]
        settings = Settings.model_validate({"mode": self.mode, "model": "none", "markets": markets})
        return _WatchedSetup(self.folder, settings)

    @cached_property
    def staleness(self) -> Staleness:
        return Staleness(self.setup.settings.markets)

    def health(self, journal: Journal | None) -> Health | None:
        if self.is_replay:
            return replayed_health(journal) if journal else None
        return Health.read(Home(self.folder).health)

    @contextmanager
    def journal(self) -> Iterator[Journal | None]:
        """Yield None until there is one. Each query is a read of its own, so none holds up a checkpoint."""
        if (path := Home(self.folder).journal).is_file():
            with Journal(path, read_only=True) as journal:
                yield journal
        else:
            yield None
