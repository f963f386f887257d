import csv
import os
import time

import pytest

from tests.bridge.backtest.test_replay import everything
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import random_bars, write_export


def test_the_demo_needs_no_arguments_no_network_and_no_torch(barcast, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    result = barcast.json("demo", env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(tmp_path)})
    assert (result["model"], "no evidence of an edge" in result["note"]) == ("blend", True)
    assert (result["bars"], result["signals"]) == (1000, 1000 - 255)
    assert result["trades"] > 10
    assert result["equity"] != 10_000


def test_the_demo_says_what_it_assumed_and_takes_overrides(barcast, tmp_path):
    bars = write_export(random_bars(300), tmp_path / "EURUSD_H1.csv")
    (tmp_path / "mine.yaml").write_text(
        "model: random-walk\npaper: {balance: 777}\nsymbols: {EURUSD: {contract_size: 1000}}"
    )
    result = barcast("demo", "--bars", bars, "--settings", tmp_path / "mine.yaml")
    assert "a lot of 1,000 units priced in USD to 5 digits" in result.stderr
    assert "USD from 777.00" in result.stdout


def test_the_demo_prints_each_cost_of_its_trades(barcast, tmp_path):
    (tmp_path / "mine.yaml").write_text("strategy: {bars: 5, enter_deviations: 0.1}")
    bars = write_export(random_bars(270), tmp_path / "EURUSD_H1.csv")
    printed = barcast("demo", "--bars", bars, "--settings", tmp_path / "mine.yaml", "--out", tmp_path).stdout
    trades = list(csv.DictReader((tmp_path / "trades.csv").read_text().splitlines()))
    assert trades
    for kind in ("spread", "slippage", "commission", "swap"):
        assert f"{kind} {sum(float(trade[kind]) for trade in trades):,.2f}" in printed


def test_too_few_bars_is_a_clear_error(barcast, tmp_path):
    bars = write_export(random_bars(100), tmp_path / "EURUSD_H1.csv")
    assert "needs 256 bars" in barcast.error("demo", "--bars", bars, "--model", "random-walk")


def test_a_killed_demo_ends_exactly_like_an_unbroken_one(barcast, tmp_path):
    write_random_checkpoint(tmp_path / "kronos")
    (tmp_path / "quick.yaml").write_text("model: {lookback: 24, horizon: 3, paths: 8}")
    bars = write_export(random_bars(900), tmp_path / "EURUSD_H1.csv")
    arguments = [
        "demo",
        "--bars",
        bars,
        "--model",
        tmp_path / "kronos",
        "--settings",
        tmp_path / "quick.yaml",
        "--home",
    ]
    unbroken = barcast.json(*arguments, tmp_path / "unbroken")
    assert unbroken["trades"] > 20

    signal_file = tmp_path / "killed/signals/EURUSD_H1.signal"
    for kill in range(4):
        signal_file.unlink(missing_ok=True)
        with barcast.started(*arguments, tmp_path / "killed") as process:
            while not signal_file.exists() and process.poll() is None:
                time.sleep(0.005)
            time.sleep(0.02 + 0.013 * kill)
        assert process.returncode != 0
    assert barcast.json(*arguments, tmp_path / "killed") == unbroken
    assert everything(tmp_path / "killed") == everything(tmp_path / "unbroken")
    assert barcast.json(*arguments, tmp_path / "killed") == unbroken


@pytest.mark.parametrize("name", ["EURUSD_H1.csv", "XAUUSD_H1.csv", "GBPCAD_H1.csv.gz"])
def test_kronos_trades_real_exports(barcast, shared, name):
    result = barcast.json(
        "demo", "--bars", shared / "market/test" / name, "--model", shared / "kronos/tiny", "--last", 200
    )
    assert (result["bars"] + result["stray_bars"], result["signals"]) == (200, result["bars"] - 79)
    assert result["trades"] > 0
