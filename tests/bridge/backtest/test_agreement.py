"""A backtest beside three other things that trade the same bars: a paper run, the EA, and backtesting.py."""

import numpy as np
import pandas as pd
import pytest

from core import Bars, Timeframe
from core.market.clock import format_time
from strategies.strategy import Strategy
from tests.bridge.backtest.conftest import time_of
from tests.bridge.execution.stage import lots_of
from tests.mql5 import CommonFolder, Expert
from tests.rig import Rig
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch, utc
from tests.synthetic import random_bars
from tests.trading import Scripted, momentum


def test_a_paper_run_over_the_same_bars_makes_the_same_decisions(run, tmp_path):
    symbols, model = ["USDJPY", "EURUSD"], Scripted(lambda bars: momentum(bars) * 2, deviation=0.001)
    settings = {"markets": [f"{symbol} H1" for symbol in symbols], "risk": {"max_exposure_percent": 400}}
    rig = Rig(tmp_path, "2024-01-10 10:00", settings | {"model": "scripted"}, model).start()
    while rig.standin.server_time < utc("2024-01-16 12:00"):
        rig.tick(every=3600 - rig.stopwatch.true_utc % 3600).tick(every=11)
    files = [
        Bars.from_rates(rig.standin.true_rates(symbol, Timeframe.H1, 2000), Timeframe.H1, symbol) for symbol in symbols
    ]
    markets = [{"symbol": symbol, "timeframe": "H1", "model": "scripted"} for symbol in symbols]
    played = run(*files, model=model, start=int(utc("2024-01-10 09:00")), **settings | {"markets": markets})

    live = rig.rows("SELECT bar_time, symbol, lots, stop, reason FROM signals ORDER BY bar_time, symbol")
    signals = [
        (row["bar_time"], row["symbol"], float(row["lots"]), float(row["stop"] or 0), row["reason"])
        for row in played.signals[: -len(symbols)]  # the last bar was still forming
    ]
    assert signals == [(format_time(time), *rest) for time, *rest in live]
    entries = rig.rows("SELECT time, symbol, lots, price FROM fills WHERE opens ORDER BY ticket")
    trades = [(one.open_time, one.symbol, one.lots, one.open_price) for one in played.result.whole.trades]
    # The paper run takes some seconds to connect, and so fills its first orders at a later quote.
    assert [trade[1:3] for trade in trades] == [entry[1:3] for entry in entries]
    assert trades[len(symbols) :] == entries[len(symbols) :]
    assert len(entries) > 20
    assert any(row["exit"] == "stop" for row in played.trades)


def test_the_expert_replaying_the_signals_makes_the_same_trades(run, tmp_path):
    source = StandIn(FakeStopwatch("2024-01-09 12:00"))
    files = [
        Bars.from_rates(source.true_rates(symbol, Timeframe.M5, 70)[:-1], Timeframe.M5, symbol)
        for symbol in ("EURUSD", "GBPUSD")
    ]
    model = Scripted(lambda bars: (1, 1, -1, -1, 0)[bars.last_time // 300 % 5])
    played = run(*files, model=model, start=int(files[0].seconds[-30]), paper={"slippage_points": 0})
    expected = []
    for trade in played.result.whole.trades:
        expected.append((trade.open_time, trade.symbol, trade.lots, trade.open_price))
        if trade.close_time:
            expected.append((trade.close_time, trade.symbol, -trade.lots, trade.close_price))
    (tmp_path / "Barcast").mkdir()
    (played.folder / "tester.replay").rename(tmp_path / "Barcast/tester.replay")

    stopwatch = FakeStopwatch("2024-01-09 09:00")
    standin = StandIn(stopwatch, history_days=3)
    expert = Expert(standin, CommonFolder(tmp_path), tester=True)
    while standin.server_time < files[0].last_time + 200:
        stopwatch.sleep(100)
        expert.tick()
    assert len(expected) > 20
    assert sorted((deal.time, deal.symbol, lots_of(deal), deal.price) for deal in standin.deals()) == sorted(expected)


class AboveAverage(Strategy):
    name: str = "follow"  # so that it needs no file of its own

    def decide(self, outlook):
        close = outlook.bars.close
        return (1 if close[-1] > close[-20:].mean() else -1), "against the average"


def their_backtest(bars, commission):
    """The same rule in backtesting.py: 10,000 units, and a stop 0.004 from the close that only tightens."""
    backtesting = pytest.importorskip("backtesting")

    class Rule(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            if len(close := self.data.Close) < 20:
                return
            side = 1 if close[-1] > close[-20:].mean() else -1
            stop = round(close[-1] - side * 0.004, 5)
            if self.position.size * side > 0:
                self.trades[0].sl = (max if side > 0 else min)(self.trades[0].sl, stop)
            else:
                self.position.close()
                (self.buy if side > 0 else self.sell)(size=10_000, sl=stop)

    prices = {name.title(): getattr(bars, name) for name in ("open", "high", "low", "close")}
    frame = pd.DataFrame(prices, index=pd.DatetimeIndex(bars.time))
    return backtesting.Backtest(frame, Rule, cash=10_000, margin=1 / 30, commission=(commission, 0)).run()


class FixedBand(Scripted):
    def predict(self, bars, times, options):
        self.deviation = 0.004 / bars.close[-1]
        return super().predict(bars, times, options)


@pytest.mark.filterwarnings("ignore:Some trades remain open", "ignore:.*contingent SL/TP", "ignore:.*dayofweek")
def test_trades_and_profit_agree_with_backtesting_py(run):
    made = random_bars(1500, seed=3)
    bars = Bars(made.time, made.open, made.high, made.low, made.close, made.timeframe, symbol="EURUSD")
    ours = run(
        bars,
        model=FixedBand(),
        strategy=AboveAverage(stop_deviations=1, trailing_stop=True),
        risk={"max_lots": 0.1, "risk_per_trade_percent": 5, "cooldown_bars": 0, "min_stop_ranges": 0.5},
        paper={"slippage_points": 0},
        symbols={"EURUSD": {"spread_points": 1e-9, "financing_percent": 0}},
    )
    theirs = their_backtest(bars, commission=0.35)
    closed = [row for row in ours.trades if row["close_time"]]
    assert [
        (
            row["open_time"],
            row["close_time"],
            row["side"],
            *(float(row[name]) for name in ("open_price", "close_price")),
        )
        for row in closed
    ] == [
        (time_of(bars, one.EntryBar), time_of(bars, one.ExitBar), "buy" if one.Size > 0 else "sell", *prices)
        for one, *prices in ((one, one.EntryPrice, one.ExitPrice) for one in theirs._trades.itertuples())
    ]
    np.testing.assert_allclose([float(row["profit"]) for row in closed], theirs._trades.PnL, atol=0.005)
    assert ours.result.account.equity == pytest.approx(theirs["Equity Final [$]"], abs=0.01)
    assert len(closed) > 100
    assert sum(row["exit"] == "stop" for row in closed) > 10
