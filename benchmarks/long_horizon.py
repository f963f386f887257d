"""Score Hidformer with a point head on ETTh1 and Exchange, 96 steps ahead.

    python -m benchmarks.long_horizon FOLDER [--data ETTh1] [--variant "both towers"] [--seed 0] [--jobs 4]

FOLDER holds ETTh1.csv.gz and exchange_rate.txt.gz. Channels are standardised with the statistics of the training
rows, and errors are on that scale. Every test window counts, and may read the rows before its split.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed

from benchmarks.point_head import point_model, points
from core.models.hidformer.network import Sizes
from core.models.hidformer.weights import Builder, Drawn, taken_from
from core.training.loop import device, fit
from core.training.task import Schedule

HORIZON = 96
VARIANTS = {
    "both towers": {},
    "no time tower": {"time_blocks": 0},
    "no frequency tower": {"frequency_blocks": 0},
    "no towers": {"time_blocks": 0, "frequency_blocks": 0},
}
WINDOWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Settings:
    sizes: Sizes
    schedule: Schedule
    runs: int = 128  # in a batch
    dropout: float = 0.6
    squared_share: float = 0.5  # of the loss; the rest is the absolute error


SIZES = Sizes(window=96, segment=24, stride=12, width=16, depth=3, hop=208, decoder_width=32, horizon=HORIZON)
SCHEDULE = Schedule(1000, 1e-3, averaging=0.99, checks=4)
SETTINGS = {
    "ETTh1": Settings(SIZES, SCHEDULE),
    "Exchange": Settings(replace(SIZES, window=48, segment=12, stride=6, hop=24), SCHEDULE),
}


@dataclass(frozen=True)
class Data:
    values: np.ndarray  # [rows, channels], standardised
    validation_start: int
    test_start: int


def read_data(folder, name):
    if name == "ETTh1":
        values = pd.read_csv(folder / "ETTh1.csv.gz", index_col=0).to_numpy()[: 8640 + 2 * 2880]
        validation_start, test_start = 8640, 8640 + 2880
    else:
        values = pd.read_csv(folder / "exchange_rate.txt.gz", header=None).to_numpy()
        validation_start, test_start = int(0.7 * len(values)), len(values) - int(0.2 * len(values))
    training = values[:validation_start]
    return Data((values - training.mean(axis=0)) / training.std(axis=0), validation_start, test_start)


class PointTask:
    """Each channel is a series of its own, and all share the weights. An origin is the first row to forecast."""

    def __init__(self, data, settings):
        self.data, self.settings, self.sizes = data, settings, settings.sizes
        self.values = torch.tensor(data.values, dtype=torch.float32, device=device())

    def loss(self, parameters, rng):
        settings, sizes = self.settings, self.sizes
        origins = rng.integers(sizes.reach, self.data.validation_start - HORIZON + 1, settings.runs)
        rows, outcomes = self.cut(origins, rng.integers(self.values.shape[1], size=settings.runs))
        misses = points(rows, self.model(parameters), partial(torch.dropout, p=settings.dropout, train=True)) - outcomes
        return torch.lerp(misses.abs().mean(), misses.square().mean(), settings.squared_share)

    def validate(self, parameters):
        """Both errors are reported, so their sum decides."""
        forecast = partial(points, w=self.model(parameters))
        return sum(self.errors(forecast, self.data.validation_start, self.data.test_start))

    def test(self, forecast):
        return self.errors(forecast, self.data.test_start, len(self.values))

    def model(self, parameters):
        return point_model(Builder(self.sizes, taken_from(parameters)))

    def errors(self, forecast, start, end):
        """Return the MSE and the MAE of every window whose outcomes lie from `start` up to `end`."""
        cases = np.array(list(product(range(start, end - HORIZON + 1), range(self.values.shape[1]))))
        misses = []
        for first in range(0, len(cases), WINDOWS_AT_ONCE):
            rows, outcomes = self.cut(*cases[first : first + WINDOWS_AT_ONCE].T)
            misses.append(forecast(rows) - outcomes)
        misses = torch.cat(misses).double()
        return float(misses.square().mean()), float(misses.abs().mean())

    def cut(self, origins, channels):
        """Return the rows before each origin, newest first, and the rows from it on."""
        count = partial(torch.arange, device=device())
        origins, channels = (torch.tensor(column, device=device())[:, None] for column in (origins, channels))
        rows = self.values[origins - 1 - count(self.sizes.reach), channels]
        return rows, self.values[origins + count(HORIZON), channels]


def repeat_last(data):
    return PointTask(data, SETTINGS["Exchange"]).test(lambda rows: rows[:, :1])


def train(data, settings, seed):
    drawn = Drawn(seed)
    point_model(Builder(settings.sizes, drawn))
    task = PointTask(data, settings)
    return task, fit(task, drawn.tensors, replace(settings.schedule, seed=seed))


def score(data, settings, seed):
    task, result = train(data, settings, seed)
    model = task.model({name: torch.tensor(tensor, device=device()) for name, tensor in result.weights.items()})
    return result.best.score, *task.test(partial(points, w=model))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", choices=SETTINGS, action="append")
    parser.add_argument("--variant", choices=VARIANTS, action="append")
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--jobs", type=int, default=1, help="trainings at the same time")
    arguments = parser.parse_args()
    variants, seeds = arguments.variant or list(VARIANTS), arguments.seed or [0, 1, 2]

    print("| Data | Model | Validation MSE + MAE | Test MSE | Test MAE | Test MSE by seed |\n|---|---|---|---|---|---|")
    for name in arguments.data or SETTINGS:
        data, settings = read_data(arguments.folder, name), SETTINGS[name]
        print("| {} | repeat the last value | | {:.3f} | {:.3f} | |".format(name, *repeat_last(data)), flush=True)
        scores = Parallel(arguments.jobs)(
            delayed(score)(data, replace(settings, sizes=replace(settings.sizes, **VARIANTS[variant])), seed)
            for variant, seed in product(variants, seeds)
        )
        for variant, runs in zip(variants, np.reshape(scores, (len(variants), len(seeds), -1)), strict=True):
            means = " | ".join(f"{mean:.3f}" for mean in runs.mean(axis=0))
            print(f"| {name} | {variant} | {means} | {', '.join(f'{mse:.3f}' for mse in runs[:, 1])} |", flush=True)


if __name__ == "__main__":
    main()
