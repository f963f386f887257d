"""The CSV files, from a backtest, a demo, a running account and a single forecast."""

import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from bridge.backtest import backtest
from bridge.cli import app
from bridge.home import Home
from bridge.journal import Journal
from bridge.reporting.sheets import as_text, export_home
from core import BarcastError
from strategies.account import Cause, Fill
from tests.bridge.backtest.conftest import plan_for, read_csv, time_of
from tests.bridge.backtest.test_replay import run as run_demo
from tests.rig import Rig
from tests.synthetic import random_bars, write_export
from tests.trading import Scripted

BARS = random_bars(280)
Z_90 = 1.2815515655


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_a_backtests_forecasts_are_the_end_of_each_horizon_beside_the_close_that_came(tmp_path):
    backtest(plan_for(replace(BARS[:60], symbol="=X"), model=Scripted(lambda bars: 1.0, 0.003)), tmp_path)
    rows = read_csv(tmp_path / "forecasts.csv")
    assert [row["bar_time"] for row in rows] == [time_of(BARS, index) for index in range(19, 60)]
    assert {(row["symbol"], row["step"], row["training_period"]) for row in rows} == {("'=X", "3", "no")}
    assert [row["actual_close"] for row in rows] == [f"{close:.5f}" for close in BARS.close[22:60]] + [""] * 3
    assert rows[0]["time"] == time_of(BARS, 22)
    assert float(rows[0]["forecast_90"]) == pytest.approx(BARS.close[19] * (1 + 0.003 * (1 + Z_90)), abs=1e-7)


def test_the_columns_of_signals_and_trades_keep_their_names_and_order(tmp_path):
    backtest(plan_for(BARS[:30]), tmp_path)
    assert [(tmp_path / name).read_text().splitlines()[0] for name in ("signals.csv", "trades.csv")] == [
        "time,symbol,timeframe,bar_time,lots,stop,take_profit,reason,model,"
        "last_close,forecast_10,forecast_50,forecast_90,own_50,training_period",
        "symbol,side,lots,open_time,open_price,close_time,close_price,exit,profit,"
        "spread,slippage,commission,swap,training_period",
    ]


def test_a_demo_and_the_export_of_its_home_agree_with_each_other_and_with_its_equity(tmp_path):
    bars = write_export(random_bars(330), tmp_path / "EURUSD_H1.csv")
    (tmp_path / "mine.yaml").write_text("model: {name: random-walk, horizon: 4}\nstrategy: {name: trend, bars: 3}")
    places = ["--settings", tmp_path / "mine.yaml", "--home", tmp_path / "home", "--out", tmp_path / "demo"]
    demo = command("demo", "--bars", bars, *places)
    counts = command("export", tmp_path / "home", "--out", tmp_path / "export")
    assert (counts["signals"], counts["forecasts"], counts["trades"]) == (75, 75 * 4, demo["trades"])

    trades, exported = (read_csv(tmp_path / folder / "trades.csv") for folder in ("demo", "export"))
    assert 10_000 + sum(float(row["profit"]) for row in trades) == pytest.approx(demo["equity"], abs=0.011)
    unknown = {"spread": "", "slippage": "", "training_period": "unknown"}
    assert exported[:-1] == [row | unknown for row in trades[:-1]] != []

    last_steps = read_csv(tmp_path / "export/forecasts.csv")[3::4]
    for name in ("bar_time", "forecast_10", "forecast_90", "own_50"):
        assert [row[name] for row in read_csv(tmp_path / "export/signals.csv")] == [row[name] for row in last_steps]


def test_a_running_account_exports_what_it_has_committed_and_carries_on(tmp_path):
    rig = Rig(tmp_path, loading_seconds=0).start()
    rig.skip_to("2024-01-09 11:00:01").tick(5)
    (tmp_path / "paper.yaml").write_text("markets: [EURUSD H1]\nhome: home")
    with Journal(rig.home.journal) as writer:
        writer.add_fills([Fill(999, 999, 0, "UNSAVED", 1, 1, True, Cause.SIGNAL)])
        command("export", tmp_path / "paper.yaml", "--out", tmp_path / "out")
    [trade], [position] = read_csv(tmp_path / "out/trades.csv"), rig.positions
    assert (trade["symbol"], float(trade["lots"]), trade["exit"]) == ("EURUSD", position.lots, "still open")
    assert trade["profit"] == trade["close_price"] == ""
    assert len(read_csv(tmp_path / "out/signals.csv")) == len(rig.signal_times()) == 2
    assert len(rig.skip_to("2024-01-09 12:00:01").tick(5).signal_times()) == 3
    rig.stop()


def test_a_brokers_partial_fills_and_rollover_are_one_trade(tmp_path):
    deals = [
        (0.1, 100, True, Cause.SIGNAL, 0, -1),
        (0.3, 104, True, Cause.SIGNAL, 0, -3),
        (-0.4, 105, False, Cause.ROLLOVER, 8, 0),
        (0.4, 105, True, Cause.ROLLOVER, 0, 0),
        (-0.2, 110, False, Cause.MANUAL, 10, -2),
        (-0.2, 100, False, Cause.STOP, -10, -2),
    ]
    with Journal(Home(tmp_path).journal) as journal:
        journal.add_fills(Fill(number, 7, 60 * number, "+Oil", *deal) for number, deal in enumerate(deals))
        journal.commit()
    export_home(Home(tmp_path), tmp_path)
    assert (tmp_path / "trades.csv").read_text().splitlines()[1:] == [
        "'+Oil,buy,0.4,1970-01-01 00:00:00,103.0,1970-01-01 00:05:00,105.0,stop,0.00,,,8.00,0.00,unknown"
    ]


def test_an_export_replaces_an_earlier_one_and_no_other_file(tmp_path):
    run_demo(tmp_path, bars=BARS[:40])
    assert export_home(Home(tmp_path), tmp_path / "out") == export_home(Home(tmp_path), tmp_path / "out")
    (tmp_path / "trades.csv").write_text("my broker's statement")
    with pytest.raises(BarcastError, match="Barcast did not write it"):
        export_home(Home(tmp_path), tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["my broker's statement"]
    with pytest.raises(BarcastError, match="Cannot write"):
        export_home(Home(tmp_path), tmp_path / "trades.csv")


def test_a_folder_without_a_journal_is_refused_and_gets_none(tmp_path):
    with pytest.raises(BarcastError, match="no journal"):
        command("export", tmp_path, "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_one_forecast_exports_the_numbers_that_it_prints_and_never_over_its_bars(tmp_path):
    bars = write_export(BARS, tmp_path / "EURUSD_H1.csv")
    arguments = ["forecast", "--bars", bars, "--model", "random-walk", "--horizon", 3, "--csv"]
    printed, rows = command(*arguments, tmp_path / "next.csv"), read_csv(tmp_path / "next.csv")
    assert [(row["step"], row["time"]) for row in rows] == list(zip("123", printed["times"], strict=True))
    assert [float(row["forecast_05"]) for row in rows] == pytest.approx([step[0] for step in printed["quantiles"]])
    with pytest.raises(BarcastError, match="Barcast did not write it"):
        command(*arguments, bars)


@given(st.text("=+-@a1 ;,\t\r\n\"'"))
def test_no_cell_starts_a_formula_whichever_separator_a_spreadsheet_splits_at(text):
    saved = io.StringIO()
    csv.writer(saved).writerow(["time", as_text(text)])
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(saved.getvalue(), ""), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert as_text(text).replace("'", "") == text.replace("'", "")
