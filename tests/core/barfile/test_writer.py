import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core.barfile import read_bars, write_bars
from core.errors import BarcastError
from core.market.bars import Bars
from core.market.timeframes import Timeframe
from tests.synthetic import random_bars


@pytest.mark.parametrize(
    ("timeframe", "header", "clock"), [(Timeframe.H1, "<TIME>\t", "00:00:00\t"), (Timeframe.D1, "", "")]
)
def test_the_layout_is_mt5s_export(tmp_path, timeframe, header, clock):
    write_bars(Bars(["2024-01-02"], [1.1], [1.10125], [1.0], [1.1005], timeframe, [70], spread=[3]), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().decode() == (
        f"<DATE>\t{header}<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>\r\n"
        f"2024.01.02\t{clock}1.10000\t1.10125\t1.00000\t1.10050\t70\t0\t3\r\n"
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(Timeframe),
    st.integers(1, 40),
    st.sampled_from([(1.1, 5), (150, 3), (125_000, 0), (1e-5, 30), (1234.5, 30)]),
    st.sampled_from([(), ("spread",), ("volume", "amount"), ("amount",)]),
    st.sampled_from([".csv", ".csv.gz"]),
)
def test_bars_come_back_exactly(tmp_path, timeframe, count, quote, absent, suffix):
    step = "MS" if timeframe is Timeframe.MN1 else f"{timeframe.seconds}s"
    times = pd.date_range("2020-01-01", periods=count, freq=step)
    bars = random_bars(timeframe=timeframe, times=times, price=quote[0], digits=quote[1])
    bars = replace(
        bars, **{"amount": bars.volume / 3, "digits": quote[1] if quote[1] < 30 else None} | dict.fromkeys(absent)
    )
    path = tmp_path / f"EURUSD_{timeframe}{suffix}"
    write_bars(bars, path)
    np.testing.assert_equal(vars(read_bars(path)), vars(bars))


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BarcastError, match="No space left"):
        write_bars(random_bars(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("name", ["EURUSD.csv", "EURUSD.csv.gz"])
def test_a_long_history_comes_back_whole(tmp_path, name):
    bars = replace(random_bars(120_000, Timeframe.M1), digits=5)
    write_bars(bars, tmp_path / name)
    np.testing.assert_equal(vars(read_bars(tmp_path / name)), vars(bars))
