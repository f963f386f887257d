"""The file that `barcast demo` writes for the Strategy Tester, traded by the EA over the same prices."""

import pytest

from bridge.backtest.replay import replay
from bridge.home import Home
from bridge.journal import Journal
from bridge.simulation.contracts import assume_contract, record
from config.schema import Settings
from core import Bars, Timeframe
from tests.bridge.execution.stage import lots_of
from tests.mql5 import CommonFolder, Expert
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch
from tests.trading import Scripted


def test_the_expert_makes_the_same_trades_as_the_replay(scratch):
    rates = StandIn(FakeStopwatch("2024-01-09 12:00")).true_rates("EURUSD", Timeframe.M5, 51)[:-1]
    bars, home = Bars.from_rates(rates, Timeframe.M5, "EURUSD"), Home(scratch / "home")
    settings = Settings.model_validate(
        {"model": {"name": "scripted", "calibrate": False}, "paper": {"slippage_points": 0}}
    )
    model = Scripted(lambda bars: (1, 1, -1, -1, 0)[bars.last_time // 300 % 5])
    replay(record(bars, assume_contract(bars, settings), "USD", settings), model, settings, home)
    with Journal(home.journal, read_only=True) as journal:
        expected = journal.query("SELECT time, lots, price FROM fills ORDER BY ticket")
    (scratch / "Barcast").mkdir()
    (home.folder / "signals/tester.replay").rename(scratch / "Barcast/tester.replay")

    stopwatch = FakeStopwatch("2024-01-09 09:00")
    standin = StandIn(stopwatch, history_days=3)
    expert = Expert(standin, CommonFolder(scratch), tester=True)
    while standin.server_time < bars.last_time + 200:
        stopwatch.sleep(100)
        expert.tick()
    assert len(expected) > 20
    assert [(deal.time, lots_of(deal), deal.price) for deal in standin.deals()] == [
        (time, lots, pytest.approx(price)) for time, lots, price in expected
    ]
