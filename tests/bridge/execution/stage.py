"""Barcast on a broker's account: the real runner, and in expert mode the real EA, over the stand-in terminal."""

import shutil
from pathlib import Path

from bridge.live.runner import Runner
from bridge.mt5 import Mt5Terminal
from bridge.terminal.protocol import Identity
from config.schema import Settings
from tests.bridge.execution.crashes import MortalExpert
from tests.rig import Rig
from tests.trading import Scripted

LOTS = 0.3
MAGIC = Identity(1001, "StandIn-Demo", "live").magic
ACCOUNTS = {"netting": 0, "hedging": 2}
EXECUTORS = ("direct", "expert")
# The fields of a symbol that take only this filling mode.
FILLINGS = {
    "fok": {"filling_mode": 1},
    "ioc": {"filling_mode": 2},
    "return": {"filling_mode": 0, "trade_exemode": 3},
}


class Stage(Rig):
    """The model's edge is `views[symbol]`, and every entry is of LOTS, since `max_lots` is the tightest limit."""

    def __init__(self, folder, mode, account, start, symbols=("EURUSD",), timeframe="M5", program=None, **scenario):
        self.views, self.mode, self.is_netting = dict.fromkeys(symbols, 0), mode, account == "netting"
        settings = {
            "markets": [f"{symbol} {timeframe}" for symbol in symbols],
            "terminal": {"login": 1001, "server": "StandIn-Demo", "clock": "new-york+7"},
            "commission_per_lot": 0,
            "risk": {"max_lots": LOTS, "risk_per_trade_percent": 2},
        }
        scenario["account_fields"] = {"margin_mode": ACCOUNTS[account]} | scenario.get("account_fields", {})
        scenario |= {"symbols": list(dict.fromkeys([*symbols, "EURUSD", "GBPUSD"])), "loading_seconds": 0}
        model = Scripted(lambda bars: self.views[bars.symbol])
        super().__init__(folder, start, settings, model, maxbars=600, history_days=5, **scenario)
        self.stopwatch._boot = self.stopwatch.true_utc - 1000  # the rig has set it back, and MQL5 counts from 0
        self.judged = True  # a test that forges Barcast's positions turns the last judgement off
        self.signal_folder = folder / "terminal/Common/Files/Barcast/1001_live"
        self.expert = MortalExpert(self.standin, self.signal_folder.parents[1], program) if program else None

    def launch(self, **changes):
        """Start Barcast, dropping whatever an earlier one had not committed. No time passes."""
        self.stop()
        self.mode = changes.pop("mode", self.mode)
        self.settings |= changes
        settings = Settings.model_validate(self.settings | {"mode": self.mode})
        link, symbols = self.standin.open_link, list(self.views)
        self.terminal = Mt5Terminal(settings, symbols, stopwatch=self.stopwatch, open_link=link, trading=True)
        self.runner = Runner(settings, [self.model] * len(symbols), self.terminal, self.home, self.stopwatch)
        return self

    def tick(self, times=1, every=1):
        for _ in range(times):
            self.stopwatch.sleep(every)
            if self.runner:
                self.runner.tick()
            if self.expert:
                self.expert.tick()
        return self

    def begin(self, **changes):
        """Start, and let a new EA's first minute pass."""
        return self.launch(**changes).tick(5).tick(7 if self.expert else 0, 10)

    def next_bar(self, view=None, seconds=3):
        """Go to the close of the M5 bar, at which the model holds `view`, and then on for `seconds`."""
        if view is not None:
            self.views["EURUSD"] = view
        while (left := 300 - self.standin.server_time % 300) > 26:
            self.tick(every=25)
        return self.tick(left > 1, left - 1).tick(1 + seconds)

    def wait(self, seconds):
        return self.tick(seconds // 5, 5)

    @property
    def held(self):
        """The true signed lots of each position on EURUSD, whoever's it is."""
        return [lots_of(position) for position in self.standin.positions("EURUSD")]

    @property
    def position(self):
        [position] = self.ours()
        return position

    @property
    def answers(self):
        return [sent.retcode for sent in self.standin.requests()]

    @property
    def entries(self):
        """The requests that were meant to open a position."""
        return [sent for sent in self.standin.requests() if not sent.request["position"]]

    def empty_journal(self):
        """Stop Barcast, as a power cut would, and leave it an empty journal. Tests go on reading a copy."""
        self.stop()
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        self.journal_copy = self.home.journal.rename(self.home.folder / "copy.sqlite")
        self.home.journal.touch()

    def restore_journal(self):
        if self.journal_copy:
            shutil.move(self.journal_copy, self.home.journal)
        self.journal_copy = None

    def close(self):
        self.stop()
        if self.expert:
            self.expert.kill()

    def ours(self, symbol="EURUSD"):
        """The true positions that carry Barcast's magic number."""
        return [position for position in self.standin.positions(symbol) if position.magic == MAGIC]


def lots_of(record):
    """The signed lots of a position or a deal."""
    return -record.volume if record.type else record.volume


def scratch_root():
    """A folder in memory if there is one, where the journal's flushes cost nothing."""
    return memory if (memory := Path("/dev/shm")).is_dir() else None
