"""The real runner, adapter and journal over the stand-in terminal, on a stopwatch that the test moves."""

import sqlite3
from contextlib import closing

from bridge.home import Home
from bridge.live.runner import Runner
from bridge.mt5 import Mt5Terminal
from config.schema import Settings
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch, utc
from tests.trading import UNCALIBRATED, Scripted


class Rig:
    """Times given to it are the broker's, which is UTC + 2 in winter."""

    def __init__(self, folder, start="2024-01-09 10:30", settings=None, model=None, **scenario):
        self.stopwatch = FakeStopwatch(start)
        self.standin = StandIn(self.stopwatch, folder=str(folder / "terminal"), **scenario)
        self.stopwatch.sleep(self.stopwatch.true_utc - self.standin.server_time)
        self.home, self.model = Home(folder / "home"), model or Scripted()
        self.home.folder.mkdir(exist_ok=True)
        self.settings = {"model": UNCALIBRATED, "markets": ["EURUSD H1"]} | (settings or {})
        self.runner, self.journal_copy = None, None

    def start(self, **changes):
        self.stop()
        settings = Settings.model_validate(self.settings | changes)
        symbols = [market.symbol for market in settings.markets]
        self.terminal = Mt5Terminal(
            settings,
            symbols,
            stopwatch=self.stopwatch,
            open_link=self.standin.open_link,
            trading=settings.mode != "paper",
        )
        self.runner = Runner(settings, [self.model] * len(symbols), self.terminal, self.home, self.stopwatch)
        return self.tick(12)

    def stop(self):
        if self.runner:
            self.runner.close()
            self.terminal.close()
        self.runner = None

    def tick(self, times=1, every=1):
        for _ in range(times):
            self.stopwatch.sleep(every)
            self.runner.tick()
        return self

    def skip_to(self, server_time):
        self.stopwatch.sleep(utc(server_time) - self.standin.server_time)
        return self

    def rows(self, sql, *values):
        with closing(sqlite3.connect(self.journal_copy or self.home.journal)) as connection:
            return connection.execute(sql, values).fetchall()

    def column(self, sql, *values):
        return [row[0] for row in self.rows(sql, *values)]

    def signal_times(self, symbol="EURUSD"):
        sql = "SELECT strftime('%d %H:%M', bar_time, 'unixepoch') FROM signals WHERE symbol = ? ORDER BY sequence"
        return self.column(sql, symbol)

    @property
    def positions(self):
        return self.runner.health.account.positions
