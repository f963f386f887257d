"""Training Hidformer: what a batch holds, and the command from end to end."""

from dataclasses import replace

import numpy as np
import pytest

from core import BarcastError, load_model, training
from core.evaluation import crps
from core.market.bars import PRICES
from core.market.timeframes import Timeframe
from core.models.hidformer import inputs
from core.models.hidformer.checkpoint import save_checkpoint
from core.models.hidformer.forecaster import Hidformer
from core.training.job import split_by_time
from tests.core.models.hidformer.conftest import SMALL, random_checkpoint
from tests.core.models.hidformer.test_forecasts import bars_moving_by, widths
from tests.synthetic import random_bars, weekday_times, write_export

torch = pytest.importorskip("torch")

from core.training.hidformer import FINE_TUNING, QuantileTask, untrained  # noqa: E402

SERIES = [random_bars(500, Timeframe.H4, seed=1), random_bars(3000, seed=2)]


def task_of(series, sizes=SMALL):
    return QuantileTask(split_by_time(series, gap=sizes.horizon).parts, sizes, FINE_TUNING)


def on_torch(checkpoint):
    return {name: torch.tensor(tensor) for name, tensor in checkpoint.weights.items()}


@pytest.mark.parametrize(("series", "end"), [(0, 33), (0, 400), (1, 33), (1, 118), (1, 2900)])
def test_training_scores_the_very_forecast_that_the_model_makes_from_the_earlier_bars(series, end):
    checkpoint = load_model("hidformer").checkpoint
    task, bars, ahead = task_of(SERIES, checkpoint.sizes), SERIES[series], slice(end, end + checkpoint.sizes.horizon)
    trained = task.crps(on_torch(checkpoint), task.batch(np.array([500 * series + end - 1])))[0, 0].numpy()
    forecast = Hidformer("", checkpoint).forecast(bars[:end], times=bars.time[ahead])
    scale = inputs.read_market(bars[:end], 1).scale[-1]
    np.testing.assert_allclose(trained * scale, crps(np.log(forecast.quantiles), np.log(bars.close[ahead])), rtol=1e-4)


def test_validation_bars_reach_no_training_loss():
    bars = SERIES[1]
    held_out = np.arange(len(bars)) >= split_by_time([bars], 0).parts[0].training_end
    other = replace(bars, **{name: getattr(bars, name) * (1 + 0.1 * held_out) for name in (*PRICES, "volume")})
    one, two = task_of([bars]), task_of([other])
    batches = (task.batch(task.training_origins[-50:], SMALL.depth) for task in (one, two))
    assert all(map(torch.equal, *batches))
    assert one.validation_origins.min() - one.training_origins.max() == 2 * SMALL.horizon
    assert one.validate(on_torch(random_checkpoint())) != two.validate(on_torch(random_checkpoint()))


def test_the_augmentations_are_what_a_mirrored_chart_and_a_file_without_volume_give():
    bars, origin = SERIES[1], np.array([2000])
    mirrored = replace(bars, open=1 / bars.open, high=1 / bars.low, low=1 / bars.high, close=1 / bars.close)
    usual, real = (task_of([one]).batch(origin) for one in (bars, replace(mirrored, volume=None, amount=None)))
    usual.rows[..., inputs.SIGNED_CHANNELS] *= -1
    usual.rows[..., inputs.VOLUME_CHANNELS] = 0
    usual.coming[..., inputs.VOLUME_FACTS] = 0
    torch.testing.assert_close((usual.rows, usual.coming, -usual.moves), (real.rows, real.coming, real.moves))


def test_training_finds_a_daily_rhythm(tmp_path, monkeypatch):
    recipe = replace(FINE_TUNING, schedule=replace(FINE_TUNING.schedule, learning_rate=1e-2, checks=2), runs=16)
    monkeypatch.setattr("core.training.hidformer.FINE_TUNING", recipe)
    times = weekday_times(3000)
    busy = times.astype(np.int64) // 3600 % 24 < 6
    bars = bars_moving_by(times, np.where(busy, 3e-3, 1e-3))
    save_checkpoint(untrained(replace(SMALL, time_blocks=1, decoder_width=16), 0), tmp_path / "start")
    assert training.train(str(tmp_path / "start"), [bars], tmp_path / "out", steps=120).improved
    model, end = load_model(tmp_path / "out"), np.flatnonzero(busy)[-1]
    in_busy, in_calm = model.forecast(bars[:end]), model.forecast(bars[: end - 10])
    assert widths(in_busy)[0] / widths(in_calm)[0] == pytest.approx(3, rel=0.3)


def test_the_command_trains_from_scratch_into_a_folder_that_forecasts(barcast, tmp_path):
    bars = random_bars(900)
    file, out = write_export(bars, tmp_path / "EURUSD_H1.csv"), tmp_path / "mine"
    facts = barcast.json("train", "--model", "hidformer", "--from-scratch", "--bars", file, "--steps", 2, "--out", out)
    assert facts["stages"][0]["steps"] == 2
    model = load_model(out)
    assert model.trained_until == bars.last_time
    assert model.forecast(bars).is_finite


def test_fine_tuning_starts_from_the_shipped_weights(tmp_path):
    shipped, bars = load_model("hidformer"), random_bars(900)
    training.train("hidformer", [bars], tmp_path, steps=1)
    tuned = load_model(tmp_path)
    assert tuned.trained_until == bars.last_time
    np.testing.assert_allclose(widths(tuned.forecast(bars)), widths(shipped.forecast(bars)), rtol=0.1)


@pytest.mark.parametrize(
    ("count", "options", "message"), [(200, {}, "too few bars"), (900, {"tokenizer": "base"}, "no tokenizer")]
)
def test_impossible_jobs_are_refused(tmp_path, count, options, message):
    with pytest.raises(BarcastError, match=message):
        training.train("hidformer", [random_bars(count)], tmp_path / "out", **options)
