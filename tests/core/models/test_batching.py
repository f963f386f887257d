import numpy as np
import pytest

from core import load_model
from core.forecaster import forecast_markets, forecast_origins
from core.models.blend import Blend
from core.models.options import ForecastOptions
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import random_bars
from tests.trading import Batched, Scripted

MARKETS = [random_bars(300 + 7 * seed, seed=seed, symbol=f"S{seed}") for seed in range(5)]
OPTIONS = ForecastOptions(lookback=32, horizon=3, paths=4)


@pytest.mark.parametrize("is_blended", [False, True])
def test_a_markets_forecast_is_the_same_alone_and_in_any_batch(tmp_path, is_blended):
    kronos = load_model(write_random_checkpoint(tmp_path))
    model = Blend([kronos, load_model("random-walk")]) if is_blended else kronos
    alone = [model.forecast_with(bars, OPTIONS.seeded_by(bars.last_time, bars.close[-1])) for bars in MARKETS]
    for order in ([0, 1, 2, 3, 4], [3, 1]):
        for index, forecast in zip(order, forecast_markets(model, [MARKETS[i] for i in order], OPTIONS), strict=True):
            np.testing.assert_allclose(forecast.sampled_closes, alone[index].sampled_closes, rtol=1e-5)
            np.testing.assert_allclose(forecast.quantiles, alone[index].quantiles, rtol=1e-5)
            assert (forecast.times == alone[index].times).all()


def test_a_blend_gives_each_member_the_whole_batch():
    first, second = Batched(lambda bars: 1.0), Batched(lambda bars: 3.0)
    forecasts = forecast_markets(Blend([first, second]), MARKETS, OPTIONS)
    assert first.batches == second.batches == [["S0", "S1", "S2", "S3", "S4"]]
    assert [one.move / one.deviation for one in forecasts] == pytest.approx([2.0] * 5)


@pytest.mark.parametrize("kind", [Scripted, Batched])
def test_a_market_that_fails_gets_its_error_and_the_others_their_forecasts(kind):
    outcomes = forecast_markets(kind(lambda bars: 1 / (bars.symbol != "S1")), MARKETS[:3], OPTIONS)
    assert isinstance(outcomes[1], ZeroDivisionError)
    assert [one.last_close for one in outcomes[::2]] == [MARKETS[0].close[-1], MARKETS[2].close[-1]]


def test_batches_over_history_are_filled_to_one_shape():
    model, bars = Batched(), MARKETS[0]
    forecasts = forecast_origins(model, bars, range(100, 106), OPTIONS)
    assert [one.last_close for one in forecasts] == bars.close[99:105].tolist()
    assert list(map(len, model.batches)) == [4, 4]
