"""The contract that every model keeps, and what is particular to the baselines."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from core import BarcastError, Forecast, load_model
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import random_bars
from tests.trading import Scripted

BARS = random_bars(700)


@pytest.fixture(scope="module", params=["random-walk", "garch", "hidformer", "kronos"])
def model(request, tmp_path_factory):
    if request.param != "kronos":
        return load_model(request.param)
    folder = tmp_path_factory.mktemp("kronos")
    write_random_checkpoint(folder)
    return load_model(folder)


def scaled(bars, factor):
    return replace(
        bars, amount=None, **{name: getattr(bars, name) * factor for name in ("open", "high", "low", "close")}
    )


def test_forecast_has_ordered_quantiles_for_each_coming_bar(model):
    forecast = model.forecast(BARS, horizon=7)
    assert forecast.is_finite
    assert forecast.quantiles.shape == (7, len(forecast.levels))
    assert forecast.mean.shape == (7, len(forecast.columns))
    assert (np.diff(forecast.quantiles) >= 0).all()
    assert (forecast.quantile(0.9) > forecast.quantile(0.1)).all()
    assert forecast.times[0] == random_bars(701).time[-1]
    assert forecast.last_close == BARS.close[-1]


def test_earlier_calls_change_no_forecast(model):
    first = model.forecast(BARS, seed=3)
    model.forecast(random_bars(400, seed=9))
    assert (model.forecast(BARS, seed=3).quantiles == first.quantiles).all()


def test_bars_before_the_lookback_change_nothing(model):
    whole, cut = (model.forecast(bars, lookback=200) for bars in (BARS, BARS[-200:]))
    assert (whole.quantiles == cut.quantiles).all()


def test_tiny_prices_forecast_like_large_ones(model):
    usual, tiny = model.forecast(BARS), model.forecast(scaled(BARS, 2.0**-20))
    np.testing.assert_allclose(tiny.quantiles * 2.0**20, usual.quantiles, rtol=1e-6)


def test_a_flat_market_forecasts_its_price(model):
    price = np.full(len(BARS), 1.25)
    forecast = model.forecast(replace(BARS, open=price, high=price, low=price, close=price, amount=None))
    np.testing.assert_allclose(forecast.quantiles, 1.25, rtol=1e-4)


@pytest.mark.parametrize(
    ("bars", "options", "message"),
    [
        (BARS[:100], {"lookback": 200}, "only 100"),
        (BARS[:3], {}, "needs at least"),
        (BARS, {"horizon": 0}, "horizon must be"),
        (BARS, {"paths": 10**9}, "paths must be"),
        (BARS, {"seed": None}, "seed must be"),
        (BARS, {"temperature": None}, "temperature must be"),
        (BARS, {"top_p": 0}, "top_p must be"),
        (BARS, {"temperature": float("nan")}, "temperature must be"),
        (BARS, {"times": BARS.time[-3:]}, "after the last bar"),
    ],
)
def test_impossible_requests_are_refused(model, bars, options, message):
    with pytest.raises(BarcastError, match=message):
        model.forecast(bars, **options)


def test_bands_from_few_paths_cover_what_they_say():
    draws = np.random.default_rng(0).normal(size=(33, 20_000, 1))
    forecast = Forecast.from_paths("", 0, 0.0, np.zeros(20_000, "datetime64[s]"), ("close",), draws[1:])
    inside = (forecast.quantile(0.1) < draws[0, :, 0]) & (draws[0, :, 0] < forecast.quantile(0.9))
    assert inside.mean() == pytest.approx(0.8, abs=0.015)


def test_random_walk_widens_with_the_root_of_time():
    close = np.exp(0.01 * (np.arange(len(BARS)) % 2))
    forecast = load_model("random-walk").forecast(replace(BARS, close=close), horizon=4)
    np.testing.assert_allclose(np.log(forecast.quantile(0.9) / close[-1]), 0.0128155 * np.sqrt([1, 2, 3, 4]), rtol=1e-5)


def test_garch_tracks_the_variance_of_a_garch_process():
    shocks, variance, returns, deviations = np.random.default_rng(1).normal(size=3000), 1e-6, [], []
    for shock in shocks:
        returns.append(variance**0.5 * shock)
        variance = 2e-8 + 0.1 * returns[-1] ** 2 + 0.88 * variance
        deviations.append(variance**0.5)
    bars, garch = replace(random_bars(3000), close=np.exp(np.cumsum(returns))), load_model("garch")
    for end in range(2500, 3000, 50):
        forecast = garch.forecast(bars[:end])
        band = np.log(forecast.quantile(0.9)[0] / forecast.quantile(0.1)[0])
        assert band == pytest.approx(2 * 1.28155 * deviations[end - 1], rel=0.12)


def test_a_small_model_runs_on_one_thread_and_gives_the_others_back():
    def threads():
        return max(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])

    model = Scripted(lambda bars: threads())
    with threadpool_limits(2):
        assert model.forecast(BARS).move == pytest.approx(model.deviation * BARS.close[-1])
        assert threads() == 2


def test_a_quantile_is_found_through_rounding_or_refused_by_name():
    forecast = load_model("random-walk").forecast(BARS)
    assert (forecast.quantile(1 - 0.9) == forecast.quantiles[:, 1]).all()
    with pytest.raises(BarcastError, match=r"no quantile at 0\.33"):
        forecast.quantile(0.33)
