"""DataFrames in and out, reprs and plots."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core import BarcastError, evaluate, load_model, read_bars
from core.models.options import ForecastOptions
from tests.synthetic import random_bars
from tests.trading import Scripted, momentum

BARS = random_bars(400)  # the last opens on Tuesday 2024-01-23 at 15:00
WALK = load_model("random-walk")
OHLCV = {name: getattr(BARS, name) for name in ("open", "high", "low", "close", "volume")}


def as_yfinance(zone="America/New_York"):
    index = pd.DatetimeIndex(BARS.time, name="Datetime").tz_localize(zone)
    return pd.DataFrame(OHLCV, index).rename(columns=str.title).assign(Dividends=0.0, **{"Stock Splits": 0.0})


def as_ccxt():
    return pd.DataFrame(list(zip(BARS.seconds * 1000, *OHLCV.values(), strict=True)))


def as_mt5():
    rates = pd.DataFrame({"time": BARS.seconds} | OHLCV).rename(columns={"volume": "tick_volume"})
    return rates.assign(spread=7, real_volume=0)


FRAMES = {
    "mt5": as_mt5,
    "mt5, times converted": lambda: as_mt5().assign(time=lambda rates: pd.to_datetime(rates.time, unit="s")),
    "yfinance history": as_yfinance,
    "yfinance download": lambda: pd.concat({"EURUSD=X": as_yfinance("UTC")}, axis=1).swaplevel(axis=1),
    "ccxt": as_ccxt,
    "ccxt, indexed": lambda: as_ccxt().set_index(0),
    "ccxt, named": lambda: as_ccxt().set_axis(["timestamp", *OHLCV], axis=1),
    "with an indicator": lambda: BARS.to_frame().assign(SMA=lambda frame: frame.close.rolling(50).mean()),
}


@pytest.fixture(scope="module")
def kronos():
    return load_model("kronos-nano")


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_forecasts_exactly_as_its_bars_do(kronos, name):
    expected, forecast = (kronos.forecast(bars, horizon=2, paths=2) for bars in (BARS, FRAMES[name]()))
    assert (forecast.paths == expected.paths).all()
    assert (forecast.times == expected.times).all()


def test_bars_come_back_from_their_frame_which_is_the_users_to_change():
    frame = BARS.to_frame()
    assert read_bars(frame).digest == BARS.digest
    frame.iloc[0, 0] = 5
    assert BARS.open[0] == 1.1


@pytest.mark.parametrize("name", ["time", None])
def test_a_column_of_days_does_not_replace_the_times_of_a_long_frame(name):
    bars = random_bars(3000)
    frame = bars.to_frame().rename_axis(name)
    assert read_bars(frame.assign(date=frame.index.date)).digest == bars.digest


def test_row_numbers_are_not_taken_for_a_spreadsheets_dates():
    filtered = pd.DataFrame(OHLCV, np.delete(np.arange(40_000, 40_401), 7))
    with pytest.raises(BarcastError, match="date column is missing"):
        read_bars(filtered)
    assert (read_bars(pd.DataFrame(OHLCV, BARS.seconds)).time == BARS.time).all()


def test_a_frame_that_was_read_with_the_wrong_separator_says_so():
    with pytest.raises(BarcastError, match="another separator"):
        read_bars(pd.read_csv(io.StringIO(as_mt5().to_csv(sep="\t", index=False))))


def test_a_timeframe_may_be_mt5s_constant():
    assert str(read_bars(as_mt5(), timeframe=16385).timeframe) == "H1"
    with pytest.raises(BarcastError, match="not a timeframe"):
        read_bars(as_mt5(), timeframe=60)


def test_one_ticker_is_picked_from_several():
    both = pd.concat({"AAA": as_yfinance(), "BBB": as_yfinance() * 2}, axis=1).swaplevel(axis=1)
    assert (read_bars(both, symbol="bbb").close == 2 * BARS.close).all()


def test_frames_come_out_in_the_zone_that_went_in():
    frame = as_yfinance()
    table = WALK.forecast(frame[:-3], horizon=3).to_frame()
    assert table.index.tolist() == frame.index[-3:].tolist()
    assert table.join(frame).Close.tolist() == BARS.close[-3:].tolist()
    assert WALK.forecast(frame[:-3], times=frame.index[-3:].tz_convert("Asia/Tokyo")).to_frame().equals(table)


def test_an_hour_that_comes_twice_loses_no_bar():
    moments = pd.date_range("2023-10-27", periods=400, freq="h", tz="UTC").tz_convert("Europe/Berlin")
    assert read_bars(pd.DataFrame(OHLCV, moments)).to_frame().index.tolist() == moments.tolist()


def test_a_forecasts_frames_hold_its_means_quantiles_and_paths(kronos):
    forecast = kronos.forecast(BARS, horizon=4, paths=9)
    table, closes, highs = forecast.to_frame(), forecast.paths_frame(), forecast.paths_frame("High")
    assert (closes.shape, str(closes.index[0])) == ((4, 9), "2024-01-23 16:00:00")
    np.testing.assert_allclose(table.high, highs.mean(axis=1))
    np.testing.assert_allclose(table.forecast_50, closes.median(axis=1))
    np.testing.assert_allclose(table.forecast_10, closes.min(axis=1))  # the lowest of nine draws
    with pytest.raises(BarcastError, match="samples no paths"):
        WALK.forecast(BARS).paths_frame()
    with pytest.raises(BarcastError, match="They have open"):
        forecast.paths_frame("bid")


def test_a_plot_shows_recent_history_unasked_and_later_bars_if_given():
    forecast = WALK.forecast(BARS[:-5].to_frame(), horizon=3)
    figure = pickle.loads(pickle.dumps(forecast)).plot()
    assert (figure.data[0].type, list(figure.data[0].close)) == ("candlestick", BARS.close[-101:-5].tolist())
    assert figure.layout.title.text.startswith("EURUSD H1")
    assert list(forecast.plot(BARS.to_frame(), history=2).data[0].close) == BARS.close[-7:-2].tolist()


def test_the_loops_forecasts_carry_no_bars():
    forecast = WALK.forecast_with(BARS, ForecastOptions())
    assert b"history" not in pickle.dumps(forecast)
    assert "Median" in [trace.name for trace in forecast.plot().data]


def test_reprs_are_one_readable_line():
    forecast = Scripted(lambda bars: 0.0, deviation=0.01).forecast(replace(BARS, close=np.ones(400)))
    assert repr(forecast) == (
        "<Forecast of scripted for EURUSD H1: from 1 to 1 (uncalibrated 10% to 90%: 0.987184 to 1.01282) in 3 bars, "
        "at 2024-01-23 18:00:00>"
    )
    assert repr(read_bars(as_yfinance("UTC"))) == "<Bars H1: 400 bars, 2024-01-01 00:00:00 to 2024-01-23 15:00:00 UTC>"
    assert repr(load_model("blend")) == "<Model blend of kronos-nano and hidformer, trained up to 2021-12-31>"


def test_an_evaluation_is_one_call_and_gives_a_frame_of_scores():
    still = Scripted(lambda bars: 0.0, deviation=1e-12)
    found = evaluate(as_yfinance(), [still, Scripted(momentum), "garch"], start="2024-01-22", horizon=2)
    scores = found.to_frame().set_index(["model", "step"])
    row = scores.loc["scripted 1 (uncalibrated)", 1]
    assert (row.origins, str(row["first"]), still.name) == (39, "2024-01-22 00:00:00", "scripted")
    assert row.crps == pytest.approx(1e4 * np.abs(np.diff(np.log(BARS.close[359:399]))).mean())
    assert row.crps_low < row.crps < row.crps_high
    assert len(scores) == 2 * (2 + 2 + 1 + 1)
    assert "scripted 2 on H1. Too little to judge: the forecasts number 39" in repr(found)
    assert max(len(repr(part)) for part in (found.findings[0], found.findings[0].published)) < 100


@pytest.mark.parametrize(
    ("bars", "options", "cause"),
    [
        ([], {}, "no bars"),
        *((BARS, {"start": start}, "as times") for start in ("soon", "", 2024, 20240122)),
        *((BARS, {"stride": stride}, "stride") for stride in (0, 2.5)),
    ],
)
def test_an_evaluation_names_a_mistake(bars, options, cause):
    with pytest.raises(BarcastError, match=cause):
        evaluate(bars, **options)
