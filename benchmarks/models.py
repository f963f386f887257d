"""Time what a notebook calls, on made-up bars, at a usual size and at ten times that.

    python -m benchmarks.models

The best run counts, except in training. There it is the mean step between two validations, since batches differ in
shape. Training needs torch.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from bridge.cli.console import print_table
from core import Bars, Timeframe, load_model, read_bars
from core.barfile import write_bars
from core.calibration import new_calibrator
from core.calibration.warming import learn_from_history, warm_up_origins
from core.evaluation.speed import best_seconds
from core.market.bars import made_up_bars
from core.models.options import ForecastOptions
from core.training import train

SECONDS = 0.5
WARM_STEPS, TIMED_STEPS = 3, 20


class _TimedError(Exception):
    """Ends a training that has made enough steps."""


def quoted_bars(count: int) -> Bars:
    """Prices have five decimals, as a broker's do."""
    bars = made_up_bars(count, Timeframe.H1)
    return bars.with_columns(lambda name: bars.time if name == "time" else getattr(bars, name).round(5))


def forecast(bars: int = 10_000, horizon: int = 12, *, as_frame: bool = False) -> float:
    model, history = load_model("hidformer"), quoted_bars(bars)
    return best_seconds(partial(model.forecast, history.to_frame() if as_frame else history, horizon=horizon), SECONDS)


def warm_up(name: str, forecasts: int) -> float:
    model, bars, options = load_model(name), quoted_bars(20_000), ForecastOptions()
    horizon, fewest = model.window(bars.timeframe, options).horizon, model.warm_up(bars.timeframe, options)
    origins = warm_up_origins(len(bars), fewest, horizon, forecasts)

    def learn() -> None:
        learn_from_history(
            new_calibrator(model, bars.timeframe, options, bars.last_time), model, bars, origins, options
        )

    return best_seconds(learn, SECONDS)


def read_file(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write_bars(quoted_bars(count), path := Path(folder, "EURUSD_H1.csv"))
        return best_seconds(partial(read_bars, path), SECONDS)


def read_frame(count: int) -> float:
    return best_seconds(partial(read_bars, quoted_bars(count).to_frame()), SECONDS)


def training_step(model: str, count: int) -> float:
    ends: list[float] = []

    def after_step(stage: str, done: float, remark: str) -> None:
        ends.append(time.perf_counter())
        if len(ends) == WARM_STEPS + TIMED_STEPS:
            raise _TimedError

    with tempfile.TemporaryDirectory() as folder, suppress(_TimedError):
        train(model, [quoted_bars(count)], Path(folder, "out"), progress=after_step)
    return (ends[-1] - ends[WARM_STEPS - 1]) / TIMED_STEPS


CASES: tuple[tuple[str, int, Callable[[int], float]], ...] = (
    ("Hidformer forecast, by bars", 10_000, forecast),
    ("Hidformer forecast, by horizon", 12, lambda horizon: forecast(horizon=horizon)),
    ("Hidformer forecast, by a DataFrame's bars", 10_000, partial(forecast, as_frame=True)),
    ("Hidformer calibration warm-up, by forecasts", 100, partial(warm_up, "hidformer")),
    ("kronos-nano calibration warm-up, by forecasts", 100, partial(warm_up, "kronos-nano")),
    ("read_bars, by a file's bars", 30_000, read_file),
    ("read_bars, by a DataFrame's bars", 30_000, read_frame),
    ("Hidformer training step, by bars", 20_000, partial(training_step, "hidformer")),
    ("kronos-nano training step, by bars", 20_000, partial(training_step, "kronos-nano")),
)


def main() -> None:
    rows = [
        [name, f"{usual:,}", *(f"{1000 * seconds_at(size):,.1f}" for size in (usual, 10 * usual))]
        for name, usual, seconds_at in CASES
    ]
    print_table(["case", "usual size", "ms", "ms at ten times"], rows)


if __name__ == "__main__":
    main()
