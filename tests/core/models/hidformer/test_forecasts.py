"""The shipped model, beyond the contract that all models keep."""

from dataclasses import replace

import numpy as np
import pytest

from core import BarcastError, load_model, read_bars
from core.evaluation import walk_forward
from core.market.bars import PRICES, Bars
from core.market.timeframes import Timeframe
from core.models.hidformer.forecaster import Hidformer
from core.models.hidformer.inputs import LOOKBACK, read_market
from core.models.options import ForecastOptions
from tests.synthetic import random_bars, weekday_times

BARS = random_bars(2600)


@pytest.fixture(scope="module")
def model():
    return load_model("hidformer")


def widths(forecast):
    return np.log(forecast.quantile(0.9) / forecast.quantile(0.1))


def bars_moving_by(times, deviations, seed=0):
    """Bars of a random walk in 30 ticks a bar, without volume."""
    ticks = np.random.default_rng(seed).normal(size=(len(times), 30)) * np.reshape(deviations, (-1, 1)) / 30**0.5
    path = np.exp(np.cumsum(ticks)).reshape(ticks.shape)
    return Bars(times, path[:, 0], path.max(axis=1), path.min(axis=1), path[:, -1], Timeframe.H1)


def test_it_has_seen_nothing_from_2022_on(model):
    assert np.datetime64("2021-12-31") <= np.datetime64(model.trained_until, "s") < np.datetime64("2022-01-01")


@pytest.mark.parametrize("timeframe", Timeframe)
@pytest.mark.parametrize("count", [40, 2100])
def test_every_timeframe_gets_bands_near_those_of_the_walk_that_made_the_bars(model, timeframe, count):
    walk = bars_moving_by(weekday_times(count), 1e-3)
    if timeframe is Timeframe.MN1:
        times = np.datetime64("1850-01") + np.arange(count)
    else:
        times = np.datetime64("2020-01-05", "s") + timeframe.seconds * np.arange(count)
    forecast = model.forecast(replace(walk, time=times, timeframe=timeframe, symbol="BTCUSD"))
    steps = np.arange(1, forecast.horizon + 1)
    np.testing.assert_allclose(widths(forecast), 2 * 1.28155e-3 * steps**0.5, rtol=0.35)


def test_a_longer_horizon_extends_a_shorter_one_with_the_root_of_time(model):
    bars = bars_moving_by(np.datetime64("2020-01-05", "s") + 3600 * np.arange(2100), 1e-3)
    short, long = (model.forecast(bars, horizon=horizon) for horizon in (3, 1000))
    np.testing.assert_allclose(long.quantiles[:3], short.quantiles, rtol=1e-7)
    assert widths(long)[-1] == pytest.approx(2 * 1.28155e-3 * 1000**0.5, rel=0.25)
    assert abs(np.log(long.quantile(0.5)[-1] / long.last_close)) < 0.05 * widths(long)[-1]


@pytest.mark.parametrize("hours", [2, 3, -7])
def test_the_brokers_clock_changes_nothing(model, hours):
    shifted = replace(BARS, time=BARS.time + np.timedelta64(hours, "h"))
    for end in (2400, 2410, 2519):
        assert (model.forecast(shifted[:end]).quantiles == model.forecast(BARS[:end]).quantiles).all()


def test_later_bars_change_nothing_that_is_known_of_earlier_ones():
    whole, early = read_market(BARS, len(BARS)), read_market(BARS[:1500], 1500)
    np.testing.assert_allclose(early.channels, whole.channels[:1500], atol=1e-6)
    assert (early.tape.activity == whole.tape.activity[:, :1500]).all()
    assert (early.scale == whole.scale[:1500]).all()


def test_a_longer_lookback_than_it_reads_changes_nothing(model):
    longer = model.forecast(BARS, lookback=2500)
    assert longer.lookback == LOOKBACK
    assert (longer.quantiles == model.forecast(BARS).quantiles).all()


def test_bands_widen_before_the_hour_at_which_this_market_is_usually_busy(model):
    times = weekday_times(1500)
    busy = times.astype(np.int64) // 3600 % 24 == 5
    bars, end = bars_moving_by(times, np.where(busy, 3e-3, 1e-3)), np.flatnonzero(busy)[-1]
    assert widths(model.forecast(bars[:end]))[0] > 1.7 * widths(model.forecast(bars[: end - 6]))[0]


def test_bands_follow_a_recent_storm(model):
    times = weekday_times(1500)
    calm, stormy = (bars_moving_by(times, np.where(np.arange(1500) < 1490, 1e-3, last)) for last in (1e-3, 4e-3))
    assert widths(model.forecast(stormy))[0] > 1.7 * widths(model.forecast(calm))[0]


def test_volume_counts_only_against_its_own_average(model):
    def forecast(volume):
        return model.forecast(replace(BARS, volume=volume, amount=None)).quantiles

    np.testing.assert_allclose(forecast(BARS.volume * 1e-7), forecast(BARS.volume), rtol=1e-7)
    for constant in (0, 60):
        assert (forecast(np.full(len(BARS), constant)) == forecast(None)).all()


def test_a_market_that_wakes_from_frozen_quotes_gets_finite_bands(model):
    for awake in (1, 5):
        frozen = {name: np.append(np.ones(len(BARS) - awake), getattr(BARS, name)[-awake:]) for name in PRICES}
        forecast = model.forecast(replace(BARS, **frozen))
        assert forecast.is_finite
        assert (widths(forecast) > 0).all()


def test_prices_at_or_below_zero_and_a_short_lookback_are_refused(model):
    with pytest.raises(BarcastError, match="above zero"):
        model.forecast(replace(BARS, low=np.append(BARS.low[:-1], 0)))
    with pytest.raises(BarcastError, match="at least 32"):
        model.forecast(BARS, lookback=10)


@pytest.mark.parametrize(
    "part",
    [
        *(f"time.{block}.{layer}" for block in range(3) for layer in ("present.value", "past.value", "summary")),
        *(f"frequency.{block}.{layer}" for block in range(2) for layer in ("entry", "key")),
    ],
)
def test_every_block_of_both_towers_shapes_the_forecast(model, part, request):
    if part == "time.1.summary" or part.startswith("time.2"):
        request.applymarker(pytest.mark.xfail(strict=True, reason="the shipped weights hardly use this layer"))
    weights = model.checkpoint.weights
    without = Hidformer(
        "", replace(model.checkpoint, weights=weights | {f"{part}.weight": 0 * weights[f"{part}.weight"]})
    )
    assert np.abs(widths(without.forecast(BARS)) / widths(model.forecast(BARS)) - 1).max() > 1e-4


def test_stray_sunday_bars_hardly_move_the_next_weeks_bands(model, shared):
    dirty = read_bars(shared / "market/test/XAUUSD_H1.csv")
    dirty = dirty[: dirty.time.searchsorted(np.datetime64("2021-12-15"))]
    stray = dirty.seconds % (7 * 86400) == 3 * 86400  # 1 January 1970 was a Thursday
    clean = dirty.with_columns(lambda name: getattr(dirty, name)[~stray])
    assert stray[-LOOKBACK:].sum() > 5
    np.testing.assert_allclose(widths(model.forecast(dirty)), widths(model.forecast(clean)), rtol=0.05)


def test_it_beats_garch_on_real_bars_by_no_more_than_is_believable(model, shared):
    bars = read_bars(shared / "market/test/EURUSD_H1.csv")
    origins = range(bars.time.searchsorted(np.datetime64("2022-01-01")), len(bars) - 12, 11)
    ours, garch = (walk_forward(one, bars, origins, ForecastOptions(horizon=1)) for one in (model, load_model("garch")))
    assert 0.01 < 1 - ours.crps.mean() / garch.crps.mean() < 0.07
    assert ours.inside_80.mean() == pytest.approx(0.8, abs=0.04)
