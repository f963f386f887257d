"""Several files on one account, and what is taken from the settings."""

from dataclasses import replace
from itertools import pairwise

import pytest

from core import BarcastError, Timeframe
from tests.bridge.backtest.conftest import plan_for, time_of
from tests.synthetic import random_bars
from tests.trading import Scripted

EURUSD, GBPUSD = random_bars(200), random_bars(200, price=1.3, seed=1, symbol="GBPUSD")
GBPCAD, USDCAD = random_bars(200, price=1.7, seed=2, symbol="GBPCAD"), random_bars(200, seed=3, symbol="USDCAD")
ALWAYS_LONG = Scripted(deviation=0.02)


def test_bars_before_the_start_are_history(run):
    played = run(EURUSD, start=int(EURUSD.seconds[150]))
    assert [row["bar_time"] for row in played.signals] == [time_of(EURUSD, index) for index in range(150, 200)]
    assert played.result.summary.bars == 50


def test_one_accounts_limits_hold_across_markets_and_timeframes(run):
    quarters = random_bars(800, Timeframe.M15, price=1.3, symbol="GBPUSD")
    trades = run(EURUSD, quarters, risk={"max_open_positions": 1}).trades
    assert {row["symbol"] for row in trades} == {"EURUSD", "GBPUSD"}
    assert all(earlier["close_time"] <= later["open_time"] for earlier, later in pairwise(trades))


def test_the_order_of_the_files_changes_nothing(run):
    limit = {"max_open_positions": 1}
    assert run(EURUSD, GBPUSD, risk=limit).trades == run(GBPUSD, EURUSD, risk=limit).trades


def test_a_position_is_closed_where_its_file_ends_and_a_later_file_joins(run):
    played = run(EURUSD[:60], GBPUSD[100:], model=ALWAYS_LONG, paper={"slippage_points": 2})
    ended, last = played.trades
    assert (ended["exit"], float(ended["close_price"])) == ("file ended", pytest.approx(EURUSD.close[59] - 2e-5))
    assert (last["open_time"], last["exit"], last["close_time"]) == (time_of(GBPUSD, 120), "still open", "")
    assert any("EURUSD H1 ends before another file" in remark for remark in played.result.plan.remarks)


@pytest.mark.parametrize(
    ("other", "dollars_for_one"),
    [(USDCAD, lambda bar, price: 1 / USDCAD.open[bar]), (GBPUSD, lambda bar, price: GBPUSD.open[bar] / price)],
)
def test_a_cross_takes_its_rate_from_another_file_as_it_stood_then(run, other, dollars_for_one):
    trades = run(GBPCAD, other, symbols={"GBPCAD": {"profit_rate": 99, "financing_percent": 0}}).result.whole.trades
    crosses = [trade for trade in trades if trade.symbol == "GBPCAD" and trade.exit == "signal"]
    assert len(crosses) > 5
    for trade in crosses:
        rate = dollars_for_one(GBPCAD.seconds.searchsorted(trade.close_time), trade.close_price)
        gained = (trade.close_price - trade.open_price) * trade.lots * 100_000 * rate
        assert trade.profit + trade.costs.commission == pytest.approx(gained, abs=0.006)


def test_a_rate_that_no_file_gives_from_the_start_must_be_set():
    with pytest.raises(BarcastError, match=r"symbols\.GBPCAD\.profit_rate"):
        plan_for(GBPCAD, EURUSD, USDCAD[100:])
    plan = plan_for(GBPCAD, EURUSD, symbols={"GBPCAD": {"profit_rate": 0.74}})
    assert (plan.currency, plan.tracks[1].recording.profit_rate) == ("USD", 0.74)


def test_a_file_keeps_the_options_of_its_market_and_the_others_are_named(run):
    markets = [
        {"symbol": "eurusd", "timeframe": "H1", "hours": "09:00-12:00"},
        {"symbol": "GBPUSD.pro", "timeframe": "H1", "trade": False},
    ]
    played = run(EURUSD, GBPUSD, markets=markets, symbols={"GBPUSD.pro": {"max_lots": 0.01}}, mode="direct")
    hours = {symbol: set() for symbol in ("EURUSD", "GBPUSD")}
    for row in played.trades:
        hours[row["symbol"]].add(int(row["open_time"][11:13]))
    assert set() < hours["EURUSD"] <= {9, 10, 11}
    assert len(hours["GBPUSD"]) > 5
    remarks = " ".join(played.result.plan.remarks)
    assert "No file holds GBPUSD.pro H1" in remarks
    assert "the settings for GBPUSD.pro do not apply" in remarks


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ((EURUSD, random_bars(200, Timeframe.M5)), {}, "Two files hold EURUSD"),
        ((EURUSD, replace(EURUSD, symbol="eurusd")), {}, "Two files hold"),
        ((EURUSD, GBPUSD[:20]), {}, "GBPUSD H1 has 20"),
        ((EURUSD,), {"start": EURUSD.last_time + 1}, "earlier --start"),
        ((EURUSD,), {"markets": [{"symbol": "EURUSD", "timeframe": "H1", "cron": "30 9 * * *"}]}, "within a bar"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_cause(run, files, options, message):
    with pytest.raises(BarcastError, match=message):
        run(*files, **options)
