import numpy as np
import pytest

from core import BarcastError, load_model, read_bars
from core.calibration import calibrated_forecast, new_calibrator
from core.calibration.warming import warm_up_origins
from core.evaluation import study
from core.models.blend import Blend
from core.models.options import ForecastOptions
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import bars_with_momentum, random_bars, write_export
from tests.trading import Scripted, normal_forecast

OPTIONS = ForecastOptions(horizon=3)


class Cocksure(Scripted):
    """Always a deviation too high, and four times too narrow."""

    name = "cocksure"

    def __init__(self):
        super().__init__()
        self._walk = load_model("random-walk")

    def window(self, timeframe, options):
        return self._walk.window(timeframe, options)

    def predict(self, bars, times, options):
        forecast = self._walk.predict(bars, times, options)
        spread = forecast.quantiles - forecast.last_close
        forecast.quantiles[:] = forecast.last_close + spread / 4 + spread[:, [16]]
        return forecast


def published(model, bars, first=20):
    calibrator = new_calibrator(model, bars.timeframe, OPTIONS, int(bars.seconds[first - 1]))
    return [calibrator.calibrate(bars[:end], model.forecast(bars[:end], horizon=3)) for end in range(first, len(bars))]


def follows_the_last_move():
    return Scripted(lambda bars: float(np.log(bars.close[-1] / bars.close[-2]) / 1e-3), deviation=1e-3)


def test_untaught_it_publishes_the_random_walk_and_keeps_the_models_view():
    bars = random_bars(300)
    [forecast] = published(Cocksure(), bars, first=299)
    np.testing.assert_allclose(forecast.quantiles, load_model("random-walk").forecast(bars[:299], horizon=3).quantiles)
    assert forecast.own.move > forecast.deviation


def test_drift_is_shrunk_to_the_share_that_comes_true():
    last = published(follows_the_last_move(), bars_with_momentum(3000, 0.3))[-1]
    shares = (last.quantile(0.5) - last.last_close) / last.own.move
    assert shares[0] == pytest.approx(0.3, abs=0.06)
    assert last.evidence.direction_t > 5


def test_no_drift_is_earned_on_noise_or_before_the_training_cutoff():
    assert {forecast.move for forecast in published(follows_the_last_move(), bars_with_momentum(1500, 0))} == {0}
    bars, model = bars_with_momentum(1500, 0.3), follows_the_last_move()
    model.trained_until = int(bars.seconds[800])
    moves = np.array([forecast.move for forecast in published(model, bars)])
    assert (moves[:782].any(), moves[-100:].any()) == (False, True)


def test_a_blend_learns_which_member_knows_the_spread():
    storms = np.where(np.random.default_rng(1).random(2001) < 0.3, 3e-3, 1e-3)
    bars = random_bars(2000)
    bars = bars.with_columns(
        lambda name: (
            np.exp(np.cumsum(storms[:-1] * np.random.default_rng(2).normal(size=2000)))
            if name == "close"
            else getattr(bars, name)
        )
    )

    class Knowing(Scripted):
        def predict(self, known, times, options):
            end = int(bars.seconds.searchsorted(known.last_time)) + 1
            return normal_forecast(known.close[-1], 0, storms[end] * known.close[-1], times)

    blend = Blend([Scripted(deviation=1e-3), Knowing()])
    calibrator = new_calibrator(blend, bars.timeframe, ForecastOptions(horizon=1), 0)
    for end in range(20, 2000):
        forecast = calibrator.calibrate(bars[:end], blend.forecast(bars[:end], horizon=1))
    assert forecast.evidence.spread_weights == pytest.approx((0, 1), abs=0.15)


def test_later_bars_change_no_earlier_calibrated_forecast():
    bars = bars_with_momentum(400, 0.4)
    other = bars[:300].followed_by(random_bars(400, seed=3)[300:])
    first, second = (published(follows_the_last_move(), each)[:281] for each in (bars, other))
    assert all((one.quantiles == two.quantiles).all() for one, two in zip(first, second, strict=True))


def test_greedy_and_flat_forecasts_stay_finite():
    assert calibrated_forecast(Scripted(deviation=1e-300), random_bars(400), OPTIONS).deviation > 0
    bars = random_bars(400)
    flat = bars.with_columns(lambda name: np.ones(400) if name == "close" else getattr(bars, name))
    assert calibrated_forecast(load_model("random-walk"), flat, OPTIONS).is_finite


def test_a_price_below_zero_does_no_lasting_harm():
    bars = random_bars(600)
    bars = bars.with_columns(
        lambda name: np.where(np.arange(600) == 50, -1, bars.close) if name == "close" else getattr(bars, name)
    )
    model = Scripted()
    calibrator = new_calibrator(model, bars.timeframe, OPTIONS, 0)
    calibrator.calibrate(bars[:50], model.forecast(bars[:50]))
    with pytest.raises(BarcastError, match="above zero"):
        calibrator.calibrate(bars[:52], model.forecast(bars[:52]))
    assert calibrator.calibrate(bars, model.forecast(bars)).is_finite


def test_a_member_of_unknown_age_does_not_hide_anothers_cutoff(tmp_path):
    write_random_checkpoint(tmp_path)
    blend = load_model("blend", members=[tmp_path, "kronos-nano"])
    assert (blend.trained_until, blend.is_dated) == (load_model("kronos-nano").trained_until, False)


def test_the_warm_up_is_bounded_and_ends_just_before_the_start():
    assert warm_up_origins(10_000, 80, 12, 100) == range(8700, 10_000, 13)
    assert warm_up_origins(130, 80, 12, 100) == range(80, 130)
    assert not warm_up_origins(80, 80, 12, 100)


def test_a_horizon_too_long_to_calibrate_is_refused():
    with pytest.raises(BarcastError, match="up to 256"):
        calibrated_forecast(load_model("random-walk"), random_bars(400), ForecastOptions(horizon=300))


@pytest.mark.parametrize(("name", "stride"), [("XAUUSD_H1.csv", 1), ("US500_H1.csv.gz", 7)])
def test_a_biased_narrow_model_is_mended_on_real_bars(shared, name, stride):
    bars, start = read_bars(shared / "market/test" / name), int(np.datetime64("2022-01-01", "s").astype(int))
    [[finding, *_]] = study([bars], [Cocksure()], start=start, stride=stride)
    assert finding.own.coverage_80.value.max() < 0.3
    assert finding.published.coverage_80.value[[0, 11]] == pytest.approx(0.8, abs=0.02)
    assert finding.published.against_random_walk.value[[0, 11]].min() > -0.01


def test_the_forecast_command_calibrates_when_asked(barcast, tmp_path):
    write_random_checkpoint(tmp_path / "kronos")
    arguments = [
        "forecast",
        "--bars",
        write_export(random_bars(400), tmp_path / "EURUSD_H1.csv"),
        "--model",
        tmp_path / "kronos",
    ]
    result = barcast.json(*arguments, "--paths", 4, "--horizon", 2, "--calibrate")
    low, median, high = (result["quantiles"][0][level] / result["last_close"] - 1 for level in (1, 9, 17))
    assert (low, median, high) == pytest.approx((-1.28e-3, 0, 1.28e-3), rel=0.3)
