"""The figures, the verdict, and how the training period is told apart."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bridge.backtest.report import as_json, backtest_page
from bridge.reporting.pages import save_as
from strategies.strategy import Strategy
from tests.bridge.backtest.conftest import time_of
from tests.synthetic import bars_with_momentum, random_bars, with_split, with_wild_open
from tests.trading import Scripted, momentum

BARS = random_bars(900)
CHEAP = {"commission_per_lot": 0, "paper": {"slippage_points": 0}}


def last_move(bars):
    return (bars.close[-1] / bars.close[-2] - 1) / 0.001


def trained(until):
    model = Scripted(momentum)
    model.trained_until = until
    return model


def test_a_planted_edge_is_found(run):
    verdict = run(bars_with_momentum(1500, 0.5), model=Scripted(last_move)).result.verdict
    assert (verdict.has_edge, verdict.headline) == (True, "An edge on these bars")


@pytest.mark.parametrize("seed", range(4))
def test_no_edge_is_found_in_a_random_walk_even_at_little_cost(run, seed):
    bars = replace(bars_with_momentum(1000, 0, seed), spread=np.ones(1000))
    verdict = run(bars, model=Scripted(last_move), **CHEAP).result.verdict
    assert (verdict.has_edge, verdict.headline) == (False, "No edge")


def test_stops_that_fill_too_well_in_bars_without_wicks_are_no_edge(run):
    bars = replace(bars_with_momentum(3000, 0), spread=np.ones(3000))
    tight = {"strategy": {"stop_deviations": 0.01}, "risk": {"min_stop_ranges": 0.5, "cooldown_bars": 0}}
    result = run(bars, model=Scripted(last_move), **tight, **CHEAP).result
    assert result.whole.sharpe.low > 0
    assert not result.verdict.has_edge


def test_buying_blindly_in_a_market_that_only_rose_is_no_edge(run):
    rise = np.exp(5e-4 * np.arange(901))
    prices = {name: (getattr(BARS, name) * rise[1:]).round(5) for name in ("high", "low", "close")}
    bars = replace(BARS, open=(BARS.open * rise[:-1]).round(5), **prices)
    result = run(bars, model=Scripted(lambda known: 1 if known.last_time // 3600 % 12 < 8 else -0.1), **CHEAP).result
    assert result.whole.sharpe.low > 0
    assert not result.verdict.has_edge
    assert "the way the market went" in result.verdict.text


def test_the_costs_are_all_that_lies_between_the_bid_prices_and_the_profit(run):
    swaps = {"EURUSD": {"swap_long_points": -6, "swap_short_points": 2}}
    result = run(BARS, model=Scripted(momentum, deviation=0.01), symbols=swaps, paper={"slippage_points": 3}).result
    trades = result.whole.trades
    assert {trade.exit for trade in trades} <= {"signal", "still open"}
    for trade in trades:
        bid_at = dict(zip(BARS.seconds.tolist(), BARS.open, strict=True)) | {None: BARS.close[-1]}
        gross = (bid_at[trade.close_time] - bid_at[trade.open_time]) * trade.lots * 100_000
        assert trade.profit + sum(trade.costs) == pytest.approx(gross, abs=0.02)
    assert all(result.whole.costs)
    assert 10_000 + result.whole.profit == pytest.approx(result.account.equity, abs=0.011)


def test_return_drawdown_and_sharpe_of_holding_are_those_of_the_prices(run):
    holding = as_json(run(BARS, start=int(BARS.seconds[120])).result)["holding"]
    close = pd.Series(BARS.close, BARS.time)[120:]
    daily = pd.Series([BARS.open[120], *close.resample("D").last().dropna()]).pct_change().dropna()
    days = close.index.normalize().unique()
    a_year = (len(days) - 1) * 365.25 / (days[-1] - days[0]).days
    peaks = np.maximum(close.cummax(), BARS.open[120])
    assert holding["return_percent"] == round(100 * (BARS.close[-1] / BARS.open[120] - 1), 2)
    assert holding["max_drawdown_percent"] == round(100 * (1 - close / peaks).max(), 2)
    assert holding["sharpe"] == round(daily.mean() / daily.std() * a_year**0.5, 3)
    low, high = holding["sharpe_interval"]
    assert high - low == pytest.approx(2 * 1.96 * (a_year / len(days)) ** 0.5, rel=0.35)


def test_the_training_period_runs_is_labelled_and_is_left_out_of_the_verdict(run):
    played, cutoff = run(BARS, model=trained(int(BARS.seconds[400]))), time_of(BARS, 400)
    for rows, time in ((played.signals, "bar_time"), (played.trades, "open_time")):
        assert {(row[time] <= cutoff, row["training_period"]) for row in rows} == {(True, "yes"), (False, "no")}
    values, later = as_json(played.result), [row for row in played.trades if row["training_period"] == "no"]
    assert (values["includes_training_period"], values["trained_until"]) == (True, cutoff)
    assert values["after_training"]["profit"] == pytest.approx(sum(float(row["profit"]) for row in later))
    assert values["verdict"]["text"].startswith(f"{len(later)} trades")
    save_as(backtest_page(played.result), played.folder / "report.html")
    assert f"training period of scripted runs to {cutoff}" in (played.folder / "report.html").read_text("utf-8")


def test_an_edge_within_the_training_period_is_no_evidence(run):
    bars, model = bars_with_momentum(700, 0.5), Scripted(last_move)
    model.trained_until = bars.last_time
    result = run(bars, model=model).result
    assert result.whole.sharpe.low > 0
    assert (result.verdict.has_edge, result.verdict.headline) == (False, "No evidence")


def test_a_floor_that_ends_the_trading_is_reported(run):
    gap = replace(BARS, **{name: getattr(BARS, name) - 0.1 for name in ("open", "high", "low", "close")})
    played = run(BARS[:50].followed_by(gap[50:100]), model=Scripted(deviation=0.02), risk={"drawdown": 0.8})
    [caution] = played.result.cautions
    assert caution.startswith(f"Trading stopped at {time_of(BARS, 50)}")
    assert [(row["exit"], row["close_time"]) for row in played.trades] == [("stop", time_of(BARS, 50))]


class Loud(Strategy):
    name: str = "follow"

    def decide(self, outlook):
        return 1, '=HYPERLINK("x"), and\na second line'


def test_a_symbol_or_a_reason_stays_text_in_a_spreadsheet_and_in_the_page(run):
    symbol = "@</script><b>X"
    played = run(replace(BARS[:60], symbol=symbol), strategy=Loud())
    assert (played.signals[0]["symbol"], played.trades[0]["symbol"]) == (f"'{symbol}",) * 2
    assert played.signals[0]["reason"] == '\'=HYPERLINK("x"), and\na second line'
    save_as(backtest_page(played.result), played.folder / "report.html")
    page = (played.folder / "report.html").read_text("utf-8")
    assert symbol not in page
    assert "@&lt;/script&gt;&lt;b&gt;X" in page


def falling(bars):
    """Lose a little on every long, and never by a gap."""
    fall = np.exp(-1e-3 * np.arange(len(bars) + 1))
    prices = {name: (getattr(bars, name) * fall[1:]).round(5) for name in ("high", "low", "close")}
    open_ = (bars.open * fall[:-1]).round(5)
    return replace(bars, open=open_, **prices | {"high": np.maximum(prices["high"], open_)})


def test_a_floor_that_ends_the_trading_without_a_breach_is_the_verdict(run):
    played = run(falling(BARS[:400]), model=Scripted(), risk={"drawdown": 3})
    why = "all stops together would cross the drawdown floor of 9,700.00"
    refused = [row["time"] for row in played.signals[:-1] if why in row["reason"]]
    refused = [time for time in refused if time > played.trades[-1]["open_time"]]
    values = as_json(played.result)
    [caution] = values["cautions"]
    assert f"Trading ended: all {len(refused)} entries from {refused[0]} on were refused, because {why}" in caution
    assert (values["verdict"]["headline"], caution in values["verdict"]["text"]) == ("Trading ended early", True)
    assert backtest_page(played.result).count(caution) == 1


def test_an_account_that_is_too_small_for_any_trade_is_told_so(run):
    verdict = run(BARS[:100], model=Scripted(), paper={"balance": 100}).result.verdict
    assert verdict.headline == "No trades"
    assert f"all 80 entries from {time_of(BARS, 20)} on were refused, because risk_per_trade_percent" in verdict.text


def test_a_daily_floor_that_resumes_by_itself_ends_nothing_even_on_the_last_day(run):
    gap = replace(BARS, **{name: getattr(BARS, name) - 0.1 for name in ("open", "high", "low", "close")})
    risk = {"daily_loss": {"percent": 0.8, "resume_at_reset": True}}
    result = run(BARS[:50].followed_by(gap[50:60]), model=Scripted(deviation=0.02), risk=risk).result
    assert result.cautions == ("The daily loss floor stopped trading on 1 day.",)
    assert result.verdict.headline == "Too little to judge"


def test_a_spell_in_which_the_executor_holds_every_entry_back_is_told(run):
    spread = np.where((np.arange(400) >= 100) & (np.arange(400) < 300), 40, 10)
    flipping = Scripted(lambda bars: 1.0 if bars.last_time // 3600 % 2 else -1.0)
    result = run(replace(BARS[:400], spread=spread), model=flipping, risk={"max_spread_points": 20}).result
    span = f"from {time_of(BARS, 100)} to {time_of(BARS, 299)}"
    assert f"Trading paused {span}: all 200 entries were refused, because the spread is too wide" in result.verdict.text


def test_hours_that_refuse_most_entries_are_told_and_end_nothing(run):
    flipping = Scripted(lambda bars: 1.0 if bars.last_time // 3600 % 2 else -1.0)
    markets = [{"symbol": "EURUSD", "timeframe": "H1", "hours": "08:00-12:00"}]
    result = run(BARS[:116], model=flipping, markets=markets).result
    [caution] = result.cautions
    assert caution.startswith("A position in EURUSD was refused on 80 of the 96 signals")
    assert (caution.endswith("outside the market's hours."), result.verdict.headline) == (True, "Too little to judge")


def test_one_market_that_cannot_trade_is_named_beside_others_that_can(run):
    others = [random_bars(100, seed=seed, symbol=name) for seed, name in enumerate(("AUDUSD", "GBPUSD", "NZDUSD"), 1)]
    large = {"EURUSD": {"contract_size": 10_000_000}}
    risk = {"risk_per_trade_percent": 0.2, "cooldown_bars": 0}
    result = run(BARS[:100], *others, model=Scripted(deviation=0.005), symbols=large, risk=risk).result
    [caution] = result.cautions
    assert caution.startswith("Trading in EURUSD never began: all 80 entries")
    assert result.verdict.headline != "Trading ended early"


def test_an_unhindered_run_has_no_cautions(run):
    assert run(BARS, risk={"drawdown": 50, "flat_before_weekend": "20:00"}).result.cautions == ()


@pytest.mark.parametrize("spoil", [with_wild_open, with_split])
def test_a_suspect_bar_is_named_and_makes_no_verdict_unless_it_is_before_the_start(run, spoil):
    bars = spoil(bars_with_momentum(1500, 0.5), 200)
    result = run(bars, model=Scripted(last_move)).result
    assert (result.verdict.has_edge, result.verdict.headline) == (False, "No verdict")
    assert all(f"The bar of {time_of(bars, 200)}" in text for text in (result.verdict.text, result.cautions[0]))
    later = run(bars, model=Scripted(last_move), start=int(bars.seconds[250])).result
    assert (later.verdict.has_edge, f"The bar of {time_of(bars, 200)}" in later.cautions[0]) == (True, True)
