import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest

from config.loader import PRESETS
from core import Timeframe
from tests.bridge.backtest.conftest import outputs, read_csv
from tests.checkpoints import write_random_checkpoint
from tests.conftest import BARCAST, ROOT
from tests.synthetic import random_bars, with_wild_open, write_export

OWN_STRATEGY = """
from strategies import Strategy

class Streak(Strategy):
    back: int = 1

    def decide(self, outlook):
        from config import side

        return side(outlook.bars.close[-1], outlook.bars.close[-1 - self.back]), "as before"
"""


def all_files(folder):
    return outputs(folder) | {"report.html": (folder / "report.html").read_bytes()}


def saved_signals(folder):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{folder}/backtest.sqlite?mode=ro", uri=True)) as saved:
        return saved.execute("SELECT count(*) FROM signals").fetchone()[0]
    return 0


def test_live_settings_run_on_paper_without_a_login_and_the_page_draws_its_plots(barcast, tmp_path):
    bars, out = write_export(random_bars(380), tmp_path / "EURUSD_H1.csv"), tmp_path / "out"
    settings = re.sub(
        r"(?m)^strategy:.*(\n  .*)*", "strategy: {name: trend, bars: 5}", (PRESETS / "live.yaml").read_text()
    )
    (tmp_path / "live.yaml").write_text(settings)
    result = barcast("backtest", tmp_path / "live.yaml", "--bars", bars, "--model", "random-walk", "--out", out)
    assert result.stdout.startswith("Too little to judge."), result.stderr
    assert "a lot of 100,000 units" in result.stderr
    assert 0 < max(float(row["lots"]) for row in read_csv(out / "trades.csv")) <= 0.1

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium to draw the page")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path / 'browser'}"]
    command = [chromium, *flags, "--dump-dom", (out / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert page.count('<g class="trace scatter') == 3
    assert page.count('<g class="trace bars') == 1


def test_a_killed_backtest_ends_with_the_same_files(barcast, tmp_path):
    bars = write_export(random_bars(2500), tmp_path / "EURUSD_H1.csv")
    (tmp_path / "mine.yaml").write_text("model: random-walk\nstrategy: {name: trend, bars: 10}")
    arguments = ["backtest", tmp_path / "mine.yaml", "--bars", bars, "--out"]
    with subprocess.Popen([*BARCAST, *arguments, tmp_path / "killed"], cwd=ROOT) as process:
        while not saved_signals(tmp_path / "killed") and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode != 0
    unbroken = barcast.json(*arguments, tmp_path / "unbroken")
    assert (unbroken["bars"], unbroken["signals"]) == (2500, 2500 - 255)
    assert unbroken["trades"] == len(read_csv(tmp_path / "unbroken/trades.csv")) > 30
    assert barcast.json(*arguments, tmp_path / "killed") == unbroken | {"report": str(tmp_path / "killed/report.html")}
    assert all_files(tmp_path / "killed") == all_files(tmp_path / "unbroken")


def test_a_sweep_of_a_users_strategy_gives_the_same_files_on_a_real_cluster(barcast, tmp_path):
    distributed = pytest.importorskip("distributed")
    write_random_checkpoint(tmp_path / "kronos")
    (tmp_path / "streak.py").write_text(OWN_STRATEGY)
    (tmp_path / "config.py").write_text("def side(now, then):\n    return 1 if now > then else -1")
    model = "model: {name: ./kronos, lookback: 24, horizon: 2, paths: 4, warm_up_forecasts: 10}"
    (tmp_path / "mine.yaml").write_text(f"{model}\nstrategy: streak.py:Streak")
    bars = write_export(random_bars(250, Timeframe.H4), tmp_path / "EURUSD_H4.csv")

    def run(name, *more):
        arguments = ["backtest", tmp_path / "mine.yaml", "--bars", bars, "--sweep", "strategy.back=1,2,3", *more]
        own_cache = os.environ | {"BARCAST_CACHE": str(tmp_path / f"{name}-cache")}
        result = barcast.json(*arguments, "--out", tmp_path / name, env=own_cache)
        assert result.pop("report") == str(tmp_path / name / "report.html")
        return result, all_files(tmp_path / name)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        cluster.get_client() as client,
        distributed.get_task_stream(client) as stream,
    ):
        there = run("there", "--cluster", cluster.scheduler_address)
    assert len(stream.data) >= 3 + 2 + 1  # the trials, and the forecasts of both parts
    assert there == run("here")
    assert len({trial["trades"] for trial in there[0]["sweep"]["trials"]}) == 3


def test_the_demo_names_a_suspect_bar_and_says_why_it_did_not_trade(barcast, tmp_path):
    bars = write_export(with_wild_open(random_bars(100), 60), tmp_path / "EURUSD_H1.csv")
    model = "model: {name: random-walk, lookback: 32, calibrate: false}"
    (tmp_path / "mine.yaml").write_text(f"{model}\nstrategy: {{name: trend, bars: 3}}\npaper: {{balance: 10}}")
    printed = barcast("demo", "--bars", bars, "--settings", tmp_path / "mine.yaml", "--report", tmp_path / "a.html")
    for text in (printed.stdout, (tmp_path / "a.html").read_text("utf-8")):
        assert "The bar of 2024-01-03 12:00:00 has its open at" in text
        assert "Trading never began" in text
