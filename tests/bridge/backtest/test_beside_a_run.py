"""`barcast run` on paper and `barcast backtest`, as commands, over the same bars and with the same settings file."""

import json
import math
import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import yaml

from core import Timeframe
from core.market.clock import NEW_YORK_PLUS_7
from tests.conftest import ROOT
from tests.standin import ProcessStandIn, StandIn
from tests.stopwatch import FakeStopwatch, utc

# What a terminal tells and a file does not. It rounds its sums, so a swap of just half a cent may round the other way.
SWAP = {"swap_long": -7.0, "swap_short": 2.0}
CONTRACT = {"paper": {"leverage": 100}, "symbols": {"EURUSD": {f"{side}_points": SWAP[side] for side in SWAP}}}
MERGED = {"open": "first", "high": "max", "low": "min", "close": "last", "tick_volume": "sum", "spread": "min"}
TREND = {"name": "trend", "bars": 12, "enter_deviations": 0.5}
SIGNALS = """SELECT bar_time, issued, reason, view, lots, stop, take_profit, expiry, lowest_price, highest_price,
    max_spread FROM signals ORDER BY sequence"""
# A file tells in which bar a stop or a take-profit filled, and not in which minute.
FILLS = """SELECT iif(cause = 'signal', time, time - time % {}), position, lots, price, cause, profit, commission, swap
    FROM fills ORDER BY ticket"""


def as_its_bars_show(minutes, seconds):
    """Take from the minutes what longer bars cannot hold: a spread that changes, and gaps, within a bar.

    The longer bars themselves stay as they were.
    """
    bar = minutes.groupby(minutes.index.floor(f"{seconds}s"))
    opens = bar.close.shift().fillna(minutes.open)
    high, low = minutes.high.clip(lower=opens), minutes.low.clip(upper=opens)
    return minutes.assign(open=opens, high=high, low=low, spread=bar.spread.transform("min"))


def bars_of(minutes, seconds):
    return minutes.groupby(minutes.index.floor(f"{seconds}s")).agg(MERGED)


def polls(minutes, seconds, start, polled_once):
    """Return moments in UTC: enough to start up, each bar's first tick, one at random in it, and some in a break."""
    chance, times = random.Random(0), minutes[start:].index.as_unit("s").astype("int64").to_series()
    firsts = times.groupby(times // seconds * seconds).min()
    # A run trusts the broker's clock after four ticks. These all have the first bar's opening price.
    moments = [*range(int(utc(start)), int(utc(start)) + 100, 5), *(firsts.iloc[0] + np.arange(4) / 4)]
    for (opened, first), following in zip(firsts.items(), [*firsts.iloc[1:], math.inf], strict=True):
        moments += [first] if opened in polled_once else [first, chance.randrange(first, opened + seconds)]
        moments += range(opened + seconds + 10, min(opened + seconds + 140, following), 10)
    return [NEW_YORK_PLUS_7.to_utc(moment) for moment in sorted(set(moments))]


def both(barcast, folder, served, bars, timeframe, start, settings):
    """Return the two journals. `start` is in a weekend, so that neither has a part of a bar that the other lacks."""
    served.to_csv(folder / "minutes.csv")
    bars.to_csv(file := folder / f"EURUSD_{timeframe}.csv")
    config, seconds = folder / "paper.yaml", timeframe.seconds
    config.write_text(yaml.safe_dump({"markets": [f"EURUSD {timeframe}"]} | CONTRACT | settings))
    barcast.json("backtest", config, "--bars", file, "--start", bars[:start].index[-1], "--out", folder / "out")
    backtest = folder / "out/backtest.sqlite"
    # An entry that cannot fill at a bar's open is tried again at each poll, at prices that the file does not have.
    blocked = {time - time % seconds for (time,) in rows(backtest, "SELECT time FROM events WHERE kind = 'waiting'")}
    listings = {"EURUSD": {"bars": str(folder / "minutes.csv")}}
    standin = ProcessStandIn(folder, symbols=["EURUSD"], listings=listings, symbol_fields={"EURUSD": SWAP})
    run = subprocess.run(
        [sys.executable, "-m", "tests.standin.hurried", "run", config],
        input=json.dumps(polls(served, seconds, start, blocked)),
        env=os.environ | standin.environment,
        capture_output=True,
        text=True,
        timeout=600,
        cwd=ROOT,
    )
    assert run.returncode == 0, run.stderr
    return folder / "barcast-paper/journal.sqlite", backtest


def rows(journal, sql):
    with closing(sqlite3.connect(journal)) as connection:
        return connection.execute(sql).fetchall()


def agreed(barcast, folder, minutes, timeframe, start, settings):
    """Return the signals and the causes of the fills, having seen that the run and the backtest have the same."""
    served, bars = as_its_bars_show(minutes, timeframe.seconds), bars_of(minutes, timeframe.seconds)
    run, backtest = both(barcast, folder, served, bars, timeframe, start, settings)
    signals, fills = rows(run, SIGNALS), rows(run, FILLS.format(timeframe.seconds))
    assert signals == rows(backtest, SIGNALS)
    assert fills == rows(backtest, FILLS.format(timeframe.seconds))
    assert rows(run, "SELECT is_warm FROM calibrators") == [(1,)]
    return signals, [fill[4] for fill in fills]


def test_two_days_of_made_up_bars_bring_the_same_decisions_and_trades(barcast, tmp_path):
    rates = StandIn(FakeStopwatch("2024-03-05 22:00")).true_rates("EURUSD", Timeframe.M1, 14 * 1440 + 1)[:-1]
    minutes = pd.DataFrame(rates, pd.to_datetime(rates["time"], unit="s").rename("time"), columns=list(MERGED))
    strategy = TREND | {"stop_deviations": 0.5, "reward_to_risk": 1}
    settings = {"model": {"name": "hidformer", "warm_up_forecasts": 20}, "strategy": strategy}
    signals, causes = agreed(barcast, tmp_path, minutes, Timeframe.M15, "2024-03-02 12:00", settings)
    assert len(signals) == 1 + 2 * 96
    assert set(causes) == {"signal", "stop", "take-profit"}


def test_a_month_of_real_bars_brings_the_same_decisions_and_trades(barcast, tmp_path, shared):
    minutes = pd.read_csv(shared / "market/fine/EURUSD_M1.csv.gz", index_col="time", parse_dates=True)
    minutes = minutes["2025-03-17":"2025-11-04"]  # with all the history that the model and its calibration read
    settings = {"model": "hidformer", "strategy": TREND}
    # Europe changes its clocks on 26 October, and America on 2 November.
    signals, causes = agreed(barcast, tmp_path, minutes, Timeframe.H1, "2025-10-04 12:00", settings)
    assert len(signals) == 1 + 22 * 24
    assert len(causes) > 50
    assert "stop" in causes
