"""Measure how well a Kronos reconstructs closes and predicts tokens on bars from 2022, and how fast it forecasts.

    python benchmarks/kronos_nano.py --train market/train --test market/test

Each market is cut into its default windows, whose horizons do not overlap. Only the horizons are scored, scaled by
their look-back as in a forecast. It exits with 1 if a market misses a target.
"""

import argparse
import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from core import load_model, read_bars
from core.market.hours import calendar_stamps
from core.models.kronos.forecaster import COLUMNS, columns_of, standardise
from core.models.kronos.predictor import forced_logits
from core.models.kronos.tokenizer import code_of, decode, encode, quantise
from core.models.options import ForecastOptions

CLOSE = COLUMNS.index("close")
LARGEST_ERROR = 0.25  # of the median move
BATCH = 32


def windows(model, bars, first=0, most=None):
    """Yield the look-back, and for a batch of windows their rows, their normalised bars and their tokens."""
    lookback, horizon = model.window(bars.timeframe, ForecastOptions())
    origins = np.arange(max(first, lookback), len(bars) - horizon + 1, horizon)
    origins = origins[:: -(-len(origins) // most)] if most and len(origins) else origins
    columns, tokenizer = columns_of(bars), model.checkpoint.tokenizer
    for start in range(0, len(origins), BATCH):
        rows = origins[start : start + BATCH, None, None] + np.arange(-lookback, horizon)
        normalised = standardise(np.moveaxis(columns[:, rows], 0, -2), lookback)
        yield lookback, rows, normalised, quantise(encode(normalised.values, tokenizer), tokenizer.config)


def token_frequencies(model, files):
    """Return the log odds of each pair of tokens in the training bars. Rare pairs lean on the tokens' own odds."""
    config = model.checkpoint.tokenizer.config
    counts = np.zeros((1 << config.s1_bits, 1 << config.s2_bits))
    for file in files:
        for lookback, _, _, tokens in windows(model, read_bars(file), most=500):
            np.add.at(counts, tuple(tokens.between(lookback)), 1)
    coarse, fine = (counts.sum(axis=axis, keepdims=True) + 1 for axis in (1, 0))
    prior = len(counts) * fine / fine.sum()
    return np.log(coarse / coarse.sum() * (counts + prior) / (counts + prior).sum(axis=1, keepdims=True))


def measure(model, bars, start, frequencies):
    """Return the count of bars, the median error over the median move, and the two token losses in nats a token."""
    tokenizer, stamps = model.checkpoint.tokenizer, calendar_stamps(bars.time)
    errors, moves, losses, baseline = [], [], [], []
    for lookback, rows, normalised, tokens in windows(model, bars, np.searchsorted(bars.time, start)):
        decoded = decode(code_of(tokens, tokenizer.config), tokenizer)[..., lookback:, CLOSE]
        closes = decoded * normalised.deviation[..., CLOSE, None] + normalised.mean[..., CLOSE, None]
        scored, targets = rows[..., lookback:], tokens.between(lookback)
        errors.extend(np.abs(closes - bars.close[scored]).flat)
        moves.extend(np.abs(bars.close[scored] - bars.close[scored - 1]).flat)
        both = forced_logits(tokens, stamps[rows], lookback, model.checkpoint.predictor)
        for logits, target in zip(both, targets, strict=True):
            losses.extend(-np.take_along_axis(log_softmax(logits, axis=-1), target[..., None], axis=-1).ravel())
        baseline.extend((-frequencies[*targets] / 2).flat)
    return len(errors), np.median(errors) / np.median(moves), np.mean(losses), np.mean(baseline)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="kronos-nano")
    parser.add_argument("--train", type=Path, required=True, help="the folder of bar files that it was trained on")
    parser.add_argument("--test", type=Path, required=True, help="a folder of bar files to score")
    parser.add_argument("--start", type=np.datetime64, default="2022-01-01")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    frequencies = token_frequencies(model, sorted(arguments.train.glob("*.csv*")))

    print("| Market | Bars | Median close error / median move | Token loss | Token-frequency model |")
    print("|---|---|---|---|---|")
    met = True
    for file in sorted(arguments.test.glob("*.csv*")):
        bars = read_bars(file)
        count, error, loss, baseline = measure(model, bars, arguments.start, frequencies)
        print(f"| {bars.symbol} {bars.timeframe} | {count:,} | {error:.3f} | {loss:.2f} | {baseline:.2f} |", flush=True)
        met = met and error < LARGEST_ERROR and loss < baseline

    for lookback in (40, 80):
        options, times = ForecastOptions(lookback=lookback, horizon=12), bars.time[-12:]
        runs = timeit.repeat(lambda: model.forecast_with(bars[:-12], options, times), number=1, repeat=200)  # noqa: B023
        print(f"Look-back {lookback}, horizon 12, 32 paths: median {1000 * statistics.median(runs):.1f} ms")
    sys.exit(0 if met else "A market missed a target.")


if __name__ == "__main__":
    main()
