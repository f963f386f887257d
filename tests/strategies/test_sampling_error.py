"""No strategy may trade the luck of a seed, and a real view must still be traded."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from core import load_model
from core.models.blend import Blend
from strategies import Outlook
from strategies.built_in import Edge, Follow
from tests.bridge.backtest.conftest import run  # noqa: F401 (a fixture)
from tests.synthetic import random_bars
from tests.trading import Sampling, Scripted, normal_forecast

BARS = random_bars(400)


def side(strategy, forecast, held=0):
    return strategy.view(Outlook(BARS, forecast, held, 0.0)).direction


@pytest.mark.parametrize(
    ("move", "held", "wanted"), [(0.74, 0, 0), (0.76, 0, 1), (-0.76, 0, -1), (0.51, 1, 1), (0.49, 1, 0), (-0.6, 1, 0)]
)
def test_follow_counts_only_what_is_left_of_a_move_after_its_noise(move, held, wanted):
    own = replace(normal_forecast(1.1, move, 0.002), move_noise=0.001)
    assert side(Follow(), replace(normal_forecast(1.1, 0, 0.002), own=own), held) == wanted


@pytest.mark.parametrize("paths", [8, 32, 500])
def test_the_noise_is_students_margin_for_a_median(paths):
    forecast = Sampling().forecast(BARS, paths=paths)
    error = 1.2533 * stats.sem(forecast.sampled_closes[:, -1])
    assert forecast.move_noise == pytest.approx(stats.t.ppf(stats.norm.cdf(2.5), paths - 1) * error, rel=0.06)


@pytest.mark.parametrize("paths", [1, 2, 5, 32])
@pytest.mark.parametrize("members", [1, 2])
def test_with_no_view_hardly_a_seed_leaves_a_clear_move(paths, members):
    one = Sampling(lambda bars: 0.0)
    model = Blend([one, one]) if members == 2 else one
    times = np.array(["2030-01-01"], "datetime64[s]")
    forecasts = [model.forecast(BARS, times=times, paths=paths, seed=seed) for seed in range(300)]
    assert all(forecast.move for forecast in forecasts)
    assert sum(bool(forecast.clear_move) for forecast in forecasts) <= 9


def test_edge_without_calibration_does_not_trade_the_noise_either():
    assert side(Edge(), Sampling(lambda bars: 0.0).forecast(BARS)) == 0
    assert side(Edge(), Sampling(lambda bars: -2.0).forecast(BARS)) == -1


@pytest.mark.parametrize("paths", [1, 4])
def test_a_greedy_move_has_no_sampling_error(paths):
    forecast = load_model("kronos-nano").forecast(BARS, temperature=0, paths=paths)
    assert forecast.clear_move == forecast.move != 0


@pytest.mark.parametrize("is_blend", [False, True])
def test_two_seeds_make_the_same_trades_on_a_real_view_and_none_without(run, is_blend):  # noqa: F811
    def entries(view, seed):
        sampling = Sampling(view, deviation=0.0017)  # as the bars move in its horizon
        model = Blend([sampling, Scripted(view, 0.0017)]) if is_blend else sampling
        market = {"symbol": "EURUSD", "timeframe": "H1", "model": {"name": "scripted", "seed": seed}}
        played = run(BARS, model=model, markets=[market], strategy={"stop_deviations": 6})
        return {(row["open_time"], row["side"]) for row in played.trades}

    def by_the_clock(bars):
        return (2.0, 0.0, -2.0, 0.0)[bars.last_time // (6 * 3600) % 4]

    first, second = entries(by_the_clock, 0), entries(by_the_clock, 1)
    assert len(first & second) >= 0.9 * len(first | second) > 25
    assert entries(lambda bars: 0.0, 0) == entries(lambda bars: 0.0, 1) == set()
