import time

import pytest

from bridge.mt5 import Mt5Terminal
from bridge.terminal.protocol import SymbolError, TerminalLostError
from config.schema import PASSWORD_VARIABLE, Settings
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch

TUESDAY = "2024-03-05 10:30:20"  # UTC; 12:30:20 on the broker's clock
SATURDAY = "2024-03-09 12:00:00"


@pytest.fixture(autouse=True)
def no_password(monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)


def settings_with(**terminal):
    return Settings(model="garch", terminal=terminal)


def soon(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


class Desk:
    """The adapter on the stand-in, in this process and on a fake stopwatch."""

    def __init__(self, watch=("EURUSD",), start=TUESDAY, settings=None, pc_error=0.0, trading=False, **scenario):
        self.stopwatch = FakeStopwatch(start, pc_error)
        self.standin = StandIn(self.stopwatch, **{"history_days": 60} | scenario)
        self.terminal = Mt5Terminal(
            settings or settings_with(),
            watch,
            stopwatch=self.stopwatch,
            open_link=self.standin.open_link,
            trading=trading,
        )

    def patiently(self, read, seconds=120):
        """Step once a second, as the live loop does, until `read` stops asking for more time."""
        for _ in range(seconds):
            try:
                self.terminal.refresh()
                return read()
            except (SymbolError, TerminalLostError):
                self.stopwatch.sleep(1)
        self.terminal.refresh()
        return read()

    def ready(self):
        self.patiently(lambda: None)
        return self

    def closed(self, symbol, timeframe, count):
        return self.terminal.bars(symbol, timeframe, self.terminal.newest_bar(symbol, timeframe).time, count)
