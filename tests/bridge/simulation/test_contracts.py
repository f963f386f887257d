"""What a contract is taken to be, and what trading it costs, over bar files and beside a terminal."""

import os
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bridge.backtest import backtest
from bridge.engine.market import trades_at_weekends
from bridge.simulation.replay import ReplayTerminal
from config.schema import Settings
from core import Timeframe, read_bars
from strategies.market_state import Conditions, has_raw_spreads
from tests.bridge.backtest.conftest import plan_for
from tests.rig import Rig
from tests.standin import ProcessStandIn
from tests.synthetic import random_bars
from tests.trading import EURUSD, Scripted

ALL_WEEK = pd.date_range("2024-01-01", periods=600, freq="h", unit="s")


def flipping():
    return Scripted(lambda bars: 5.0 if bars.last_time // 3600 % 2 else -5.0)


def trades_of(folder, bars, model=None, **options):
    return backtest(plan_for(bars, model=model or flipping(), **options), folder).whole.trades


def spreads_quoted(bars, start=None, **settings):
    """Return the spread at each bar's open."""
    [track] = plan_for(bars, start=start, **settings).tracks
    terminal, spreads = ReplayTerminal([track.recording], 30), []
    for terminal.time in bars.seconds.tolist():
        quote = terminal.quote(bars.symbol)
        spreads.append(round(quote.ask - quote.bid, 10))
    return np.array(spreads)


def coin(first, last, digits):
    """A coin with no spread column, whose price goes steadily from `first` to `last`."""
    bars, path = random_bars(times=ALL_WEEK, price=1, digits=12, symbol="KASUSD"), np.geomspace(first, last, 600)
    prices = {name: (getattr(bars, name) * path).round(digits) for name in ("open", "high", "low", "close")}
    return replace(bars, spread=None, amount=None, **prices)


@pytest.mark.parametrize(("first", "last", "digits"), [(100, 20_000, 2), (300, 0.002, 8)])
def test_a_guessed_spread_stays_a_share_of_the_price(first, last, digits):
    bars = coin(first, last, digits)
    np.testing.assert_allclose(spreads_quoted(bars) / bars.open, 0.0005, rtol=0.12)


@pytest.mark.parametrize(("first", "last"), [(0.5, 500), (500, 0.5)])
def test_a_coin_is_traded_at_its_risk_all_the_way(tmp_path, first, last):
    trades = trades_of(tmp_path, coin(first, last, 5), Scripted(flipping().edge, 0.1))
    assert len(trades) == 600 - 20
    assert all(100 < abs(trade.value) < 400 for trade in trades)  # half a percent of 10,000, at a stop 15% away


def test_rows_that_are_not_played_change_no_trade(tmp_path):
    bars = coin(0.5, 500, 5)
    options = {"model": Scripted(flipping().edge, 0.1), "start": int(bars.seconds[550])}
    assert trades_of(tmp_path / "all", bars, **options) == trades_of(tmp_path / "cut", bars[280:], **options) != []


def test_finer_prices_later_change_no_earlier_trade(tmp_path):
    coarse, fine = coin(100, 120, 2), coin(100, 120, 4)
    short = trades_of(tmp_path / "short", replace(coarse[:100], digits=2))
    whole = trades_of(tmp_path / "whole", replace(coarse[:100].followed_by(fine[100:]), digits=4))
    assert whole[:70] == short[:70] != []
    assert any(round(trade.open_price, 2) != trade.open_price for trade in whole[-20:])


def test_a_files_spread_counts_the_trailing_zeros_that_it_wrote():
    bars = replace(random_bars(60, price=5000, digits=1, symbol="WDO"), spread=np.full(60, 500), digits=3)
    assert set(spreads_quoted(bars)) == {0.5}


@pytest.mark.parametrize(
    ("given", "charged", "said"),
    [
        ({}, 10, "10 points or 0.0092% (the file's)"),
        ({"spread_points": 25}, 25, "25 points or 0.0229% (as set)"),
        ({"spread_points": 0}, 0, "0 points"),
        ({"spread_multiple": 1.5}, 15, "15 points or 0.0137% (the file's, times 1.5)"),
        ({"tick_size": 0.00004}, 12, "12 points"),
    ],
)
def test_a_files_spread_can_be_replaced_or_scaled_and_is_stated(given, charged, said):
    flat = dict.fromkeys(("open", "high", "low", "close"), np.full(60, 1.09124))
    bars, symbols = replace(random_bars(60), spread=np.full(60, 10), **flat), {"EURUSD": given}
    assert set(spreads_quoted(bars, symbols=symbols)) == {round(charged * 1e-5, 10)}
    assert f"a mean spread of {said}" in plan_for(bars, symbols=symbols).remarks[0]


HOURS = np.arange(600)
ZEROS = {
    "raw, and wide at each rollover": (np.where(HOURS % 24, 0, 18), True),
    "raw, with three narrow rollovers running": (np.where(HOURS % 24 + (HOURS // 72 == 4), 0, 18), True),
    "raw, and often a point": (HOURS % 2, True),
    "never recorded": (HOURS * 0, False),
    "recorded on most days": (np.where(HOURS // 24 % 5 == 4, 0, 18), False),
    "no longer recorded": (np.where(HOURS < 20, 18, 0), False),
}


@pytest.mark.parametrize("kind", ZEROS)
def test_a_spread_of_zero_is_free_only_on_a_raw_account(kind):
    spread, is_raw = ZEROS[kind]
    bars = replace(random_bars(600), spread=spread)
    quoted = spreads_quoted(bars)[100:][spread[100:] == 0]
    np.testing.assert_allclose(quoted, 0 if is_raw else 0.00011, atol=0.000011)
    assert (Conditions.after(bars, EURUSD).spread < 0.00001) == is_raw


@pytest.mark.parametrize(
    ("name", "least", "most"), [("recent/GBPUSD_M15.csv.gz", 0.99, 1), ("test/BTCUSD_H1.csv", 0, 0.05)]
)
def test_real_zeros_are_told_apart(shared, name, least, most):
    bars = read_bars(shared / "market" / name)
    assert least <= has_raw_spreads(bars)[bars.spread == 0].mean() <= most


@pytest.mark.parametrize(("currency", "balance", "a_lot"), [("USD", 1e4, 3.5), ("JPY", 1.5e6, 3.5 * 150)])
def test_the_usual_commission_is_worth_the_same_in_any_currency(tmp_path, currency, balance, a_lot):
    bars = random_bars(25, price=150, digits=3, symbol="USDJPY")
    trade = trades_of(tmp_path, bars, paper={"currency": currency, "balance": balance})[0]
    assert trade.costs.commission == pytest.approx(2 * a_lot * abs(trade.lots), rel=0.02)


def test_a_symbols_own_commission_replaces_both_general_ones(tmp_path):
    options = {"commission_per_lot": 50, "symbols": {"EURUSD": {"commission_percent": "0.01%"}}}
    trade = trades_of(tmp_path, random_bars(25), **options)[0]
    assert trade.costs.commission == pytest.approx(2e-4 * abs(trade.value), rel=0.01)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("bars", "given", "percent"),
    [
        (random_bars(), {}, 2),
        (random_bars(price=5000, digits=2, symbol="US500"), {}, 5),
        (coin(100, 100, 2), {}, 15),
        (random_bars(), {"financing_percent": 9}, 9),
        (random_bars(), {"financing_percent": 0}, 0),
        (random_bars(), {"swap_long_points": 0}, 0),
    ],
)
def test_a_week_in_a_position_costs_seven_nights_of_financing(tmp_path, side, bars, given, percent):
    start, end = (int(pd.Timestamp(day).timestamp()) for day in ("2024-01-08 10:00", "2024-01-15 12:00"))
    options = {"start": start, "symbols": {bars.symbol: given}, "paper": {"balance": 1e6}}
    [trade] = trades_of(
        tmp_path, bars[: int(bars.seconds.searchsorted(end))], Scripted(lambda _: side, 0.05), **options
    )
    assert trade.costs.swap == pytest.approx(abs(trade.value) * percent / 100 * 7 / 360, rel=0.03)


def test_financing_and_swap_together_are_refused():
    with pytest.raises(ValueError, match="not both"):
        Settings(model="garch", symbols={"EURUSD": {"financing_percent": 1, "swap_long_points": -1}})


@pytest.mark.parametrize("timeframe", [Timeframe.M15, Timeframe.H1, Timeframe.H4, Timeframe.H12, Timeframe.D1])
@pytest.mark.parametrize("hours_ahead", [-10, -2, 0, 7])
def test_only_bars_through_the_weekend_show_weekend_trading_on_any_clock(timeframe, hours_ahead):
    hours = pd.date_range("2024-01-01", "2024-02-02 20:00", freq="15min", unit="s")

    def seen(times):
        return random_bars(timeframe=timeframe, times=times.floor(f"{timeframe.seconds}s").unique())

    assert not trades_at_weekends(seen(hours[hours.day_of_week < 5] + pd.Timedelta(hours=hours_ahead)))
    assert trades_at_weekends(seen(hours[(hours.day_of_week != 5) | (hours.hour < 20)]))  # shut for maintenance


def test_one_weekend_of_trading_does_not_lift_the_weekend_rule():
    assert not trades_at_weekends(random_bars(times=ALL_WEEK[(ALL_WEEK.day_of_week < 5) | (ALL_WEEK.day > 18)]))


def test_the_weekend_rule_goes_by_the_bars_and_outlasts_a_restart(tmp_path):
    symbols = ["EURUSDc", "XAUUSDc", "BTCUSD", "KAS"]
    listings = {"BTCUSD": {"weekends": False}, "KAS": {"weekends": True, "daily_break": False}}
    settings = {"markets": [f"{symbol} H1" for symbol in symbols], "risk": {"flat_before_weekend": "20:30"}}
    model = Scripted(deviation=0.01)
    rig = Rig(tmp_path, "2024-01-12 20:25", settings, model, symbols=[*symbols, "EURUSD"], listings=listings).start()
    assert len(rig.positions) == 4
    [held] = rig.tick(31, every=10).positions
    assert held.symbol == "KAS"
    rig.standin.fail("copy_rates_from_pos", "none", times=50)
    assert [position.ticket for position in rig.start().tick(60).positions] == [held.ticket]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("trade_mode", "sides"), [(0, []), (1, [1]), (2, [-1]), (3, []), (4, [1, -1])])
def test_paper_opens_only_what_the_broker_would(tmp_path, side, trade_mode, sides):
    fields = {"EURUSD": {"trade_mode": trade_mode}}
    rig = Rig(tmp_path, model=Scripted(lambda _: side, 0.01), symbol_fields=fields).start()
    [reason] = rig.column("SELECT reason FROM signals")
    assert (bool(rig.positions), "refused: the broker" in reason) == (side in sides, side not in sides)


def test_paper_closes_but_does_not_reverse_in_a_symbol_that_has_just_become_close_only(tmp_path):
    rig = Rig(tmp_path, "2024-01-09 10:58", model=Scripted(deviation=0.01)).start()
    assert rig.positions
    rig.standin.change(symbol_fields={"EURUSD": {"trade_mode": 3}})
    rig.model.edge = lambda _: -1.0
    assert not rig.tick(15, every=10).positions
    rig.standin.change(symbol_fields={})
    assert rig.skip_to("2024-01-09 12:00").tick(5).positions


def test_doctor_fails_a_symbol_that_can_open_nothing_and_names_a_one_sided_one(barcast, tmp_path):
    fields = {"EURUSD": {"trade_mode": 0}, "GBPUSD": {"trade_mode": 3}, "AUDUSD": {"trade_mode": 2}}
    standin = ProcessStandIn(tmp_path, loading_seconds=0, symbol_fields=fields)
    (tmp_path / "paper.yaml").write_text("markets: [EURUSD H1, GBPUSD H1, AUDUSD H1]\nmodel: random-walk\n")
    result = barcast("doctor", tmp_path / "paper.yaml", env=os.environ | standin.environment)
    said = " ".join(result.stdout.split())
    assert re.findall(r"(FAIL|ok) (\w+) H1: .*?(disabled|close only|short only)", said) == [
        ("FAIL", "EURUSD", "disabled"),
        ("FAIL", "GBPUSD", "close only"),
        ("ok", "AUDUSD", "short only"),
    ]
    assert result.returncode == 1
