import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.kronos import streamed_bytes
from core import BarcastError, Timeframe, load_model
from core.market.bars import PRICES
from core.models.kronos import Kronos, parallel
from core.models.kronos.forecaster import repair
from core.models.kronos.sampling import Sampler
from core.models.options import ForecastOptions
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import random_bars, weekday_times

BARS = random_bars(200)
NO_VOLUME = replace(BARS, volume=None, amount=None)


def with_prices(bars, change):
    return replace(bars, amount=None, **{name: change(getattr(bars, name)) for name in PRICES})


def assert_fit_to_use(forecast, bars):
    assert (forecast.paths[:, 0, 0] == bars.close[-1]).all()
    for candles in (forecast.paths, forecast.mean):
        opens, highs, lows, closes, *trade = np.moveaxis(candles, -1, 0)
        assert (highs >= np.maximum(opens, closes)).all()
        assert (lows <= np.minimum(opens, closes)).all()
        assert (lows > 0).all()
        assert (np.array(trade) >= 0).all()


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), paths=st.integers(1, 9), wildness=st.sampled_from([1, 300, 3000]))
def test_forecast_is_fit_to_use(model, seed, paths, wildness):
    bars = with_prices(random_bars(80, seed=seed), lambda price: (price / 1.1) ** wildness)
    assert_fit_to_use(model.forecast(bars, paths=paths, seed=seed), bars)


def test_raw_output_is_left_unrepaired(model):
    paths = model.forecast(BARS, raw=True).paths
    assert (paths[..., 1] < paths[..., 2]).any()
    assert (paths[..., 4] < 0).any()
    assert (paths[:, 0, 0] != BARS.close[-1]).all()


def test_repair_removes_the_jump_and_keeps_the_spread():
    bars = with_prices(BARS, lambda price: np.full_like(price, 100))
    decoded = np.array([[[103, 105, 102, 104, 7, 700]], [[104, 103, 105, 102, -1, -9]], [[109, 112, 108, 111, 5, 50]]])
    expected = [[[100, 101, 98, 100, 7, 700]], [[100, 100, 98, 98, 0, 0]], [[100, 108, 100, 107, 5, 50]]]
    np.testing.assert_array_equal(repair(decoded.astype(float), bars), expected)


def test_prices_that_were_negative_may_stay_so(model):
    shifted = model.forecast(with_prices(NO_VOLUME, lambda price: price - 5))
    np.testing.assert_allclose(shifted.paths + 5, model.forecast(NO_VOLUME).paths, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-9, 1e-6, 1e7])
def test_scaling_the_prices_scales_the_forecast(model, factor):
    scaled = model.forecast(with_prices(BARS, lambda price: price * factor))
    np.testing.assert_allclose(scaled.paths[..., :4] / factor, model.forecast(BARS).paths[..., :4], rtol=1e-7)


def test_tiny_moves_of_a_large_price_are_not_rounded_away(model):
    large = model.forecast(with_prices(NO_VOLUME, lambda price: price + 1e6))  # float32 steps by 0.06 there
    np.testing.assert_allclose(large.paths - 1e6, model.forecast(NO_VOLUME).paths, atol=1e-7)


def test_flat_window_stays_flat(model):
    bars = with_prices(BARS, lambda price: np.full_like(price, 0.1))
    forecast = model.forecast(bars)
    assert_fit_to_use(forecast, bars)
    assert (forecast.paths[..., :4] == 0.1).all()


def test_bars_without_volume_get_none(model):
    assert model.forecast(NO_VOLUME).columns == PRICES


def test_every_path_is_kept_and_follows_the_seed(model):
    forecast = model.forecast(BARS, paths=7, horizon=5, seed=3)
    assert forecast.paths.shape == (7, 5, 6)
    assert len(np.unique(forecast.paths[:, -1, 3])) == 7
    np.testing.assert_allclose(forecast.mean, forecast.paths.mean(axis=0))
    assert (model.forecast(BARS, paths=7, horizon=5, seed=3).paths == forecast.paths).all()
    assert (model.forecast(BARS, paths=7, horizon=5, seed=4).paths != forecast.paths).any()


@pytest.mark.parametrize("context", [512, 43])
def test_a_market_forecasts_alike_in_any_batch(model, context):
    options = ForecastOptions(context=context, paths=5)
    markets = [random_bars(40 + seed, seed=seed)[-40:] for seed in range(3)]
    times = [weekday_times(48 + seed)[-8:] for seed in range(3)]
    together = model.predict_batch(markets, times, options, Sampler(options, [10, 11, 12]))
    for bars, future, seed, forecast in zip(markets, times, [10, 11, 12], together, strict=True):
        alone = model.predict(bars, future, replace(options, seed=seed))
        deviations = [getattr(bars, name).std() for name in alone.columns]
        assert np.abs((forecast.paths - alone.paths) / deviations).max() < 1e-4


@pytest.mark.parametrize("context", [512, 84])
def test_splitting_the_paths_into_groups_changes_none(model, monkeypatch, context):
    whole = model.forecast(BARS, lookback=80, context=context, paths=11)
    monkeypatch.setattr(parallel, "_SAMPLING_FLOATS", 30_000)
    monkeypatch.setattr(parallel, "_DECODING_FLOATS", 1)
    split = model.forecast(BARS, lookback=80, context=context, paths=11)
    np.testing.assert_allclose(split.paths[..., :4], whole.paths[..., :4], rtol=1e-6)


@pytest.mark.parametrize("context", [512, 104])
def test_memory_stays_within_the_budget_for_many_paths(model, monkeypatch, context):
    monkeypatch.setattr(parallel, "_SAMPLING_FLOATS", 1 << 19)
    monkeypatch.setattr(parallel, "_DECODING_FLOATS", 1 << 19)
    tracemalloc.start()
    try:
        model.forecast(BARS, lookback=100, horizon=10, context=context, paths=600)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4e6  # the budget's 2 MB, and the result


@pytest.mark.parametrize(
    ("timeframe", "context", "options", "expected"),
    [
        (Timeframe.H1, 512, {}, (80, 12)),
        (Timeframe.M5, 512, {}, (416, 96)),
        (Timeframe.M5, 2048, {}, (480, 96)),
        (Timeframe.M1, 512, {"horizon": 10}, (480, 10)),
        (Timeframe.M5, 512, {"lookback": 512}, (512, 96)),
        (Timeframe.M5, 512, {"context": 64}, (32, 32)),
    ],
)
def test_default_window_is_the_papers_cut_to_the_context(model, timeframe, context, options, expected):
    assert Kronos("k", model.checkpoint, context).window(timeframe, ForecastOptions(**options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 513, "lookback": 50}, "longer than the model's context of 512"),
        ({"horizon": 512}, "no room for history"),
        ({"lookback": 8193}, "at most 8,192 bars"),
        ({"horizon": 101, "paths": 10_000}, "fewer paths"),
    ],
)
def test_impossible_requests_are_refused(model, options, message):
    with pytest.raises(BarcastError, match=message):
        model.forecast(BARS, **options)


def test_flops_are_as_counted_by_hand(tmp_path):
    sizes = {"n_layers": 1, "d_model": 8, "ff_dim": 4, "s1_bits": 2, "s2_bits": 3, "n_enc_layers": 1, "n_dec_layers": 1}
    model = load_model(write_random_checkpoint(tmp_path, **sizes))
    token, heads, pair = 4 * 64 + 3 * 32 + 2 * 64, 64 + 8 * 4 + 8 * 8, 16  # multiplications
    history, draws = 3 * token + (1 + 2 + 3) * pair, 5 * (2 * heads + (3 + 4) * pair)
    growing = model.flops(Timeframe.H1, ForecastOptions(3, 2, paths=5))
    assert growing == 2 * (history + 5 * (token + 4 * pair) + draws)

    again, draws = 2 * token + (1 + 2) * pair, 5 * (2 * heads + (3 + 3) * pair)
    sliding = model.flops(Timeframe.H1, ForecastOptions(3, 2, context=3, paths=5))
    assert sliding == 2 * (history + again + 5 * (token + 3 * pair) + draws)
    assert streamed_bytes(tmp_path, horizon=2) == 4 * 2 * (token + heads)
