"""Score a model beside garch on the four H1 test markets from 2022, as they are and with all times shifted.

    python benchmarks/skill.py FOLDER [--model hidformer] [--stride 1] [--jobs 2]

FOLDER holds the test files. A gain is the share by which the model's CRPS is lower than garch's.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from core import load_model, read_bars
from core.evaluation import choose_origins, walk_forward
from core.models.options import ForecastOptions

FILES = ["EURUSD_H1.csv", "XAUUSD_H1.csv", "BTCUSD_H1.csv", "US500_H1.csv.gz"]
START = np.datetime64("2022-01-01", "s")
STEPS = np.array([1, 12])
SHIFT_HOURS = (0, 2, 3)


def score(path, name, hours, stride):
    """Return garch's CRPS, the model's CRPS and the model's 80% coverage, each at `STEPS`."""
    bars, shift = read_bars(path), np.timedelta64(hours, "h")
    bars = replace(bars, time=bars.time + shift)
    models, options = [load_model("garch"), load_model(name)], ForecastOptions(horizon=int(STEPS.max()))
    origins = choose_origins(bars, models, options, int((START + shift).astype(np.int64)), stride)
    garch, model = (walk_forward(one, bars, origins, options) for one in models)
    return [column[:, STEPS - 1].mean(axis=0) for column in (garch.crps, model.crps, model.inside_80)]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def both(values, form):
    return " / ".join(format(value, form) for value in values)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="hidformer")
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    print(f"Each cell is for {both(STEPS, 'd')} bars ahead. CRPS is in basis points.\n")
    row("Market", "CRPS of garch", f"CRPS of {arguments.model}", "Gain", "Inside the 80% band")
    row(*["---"] * 5)
    for hours in SHIFT_HOURS:
        jobs = (delayed(score)(arguments.folder / file, arguments.model, hours, arguments.stride) for file in FILES)
        garch, model, inside = np.swapaxes(Parallel(arguments.jobs)(jobs), 0, 1)
        gains = 1 - model / garch
        for market, file in enumerate([] if hours else FILES):
            crps = both(garch[market], ".2f"), both(model[market], ".2f")
            row(file.partition("_")[0], *crps, both(gains[market], ".2%"), both(inside[market], ".1%"))
        label = f"Mean, times shifted by {hours} hours" if hours else "Mean"
        row(label, "", "", both(gains.mean(axis=0), ".2%"), both(inside.mean(axis=0), ".1%"))


if __name__ == "__main__":
    main()
