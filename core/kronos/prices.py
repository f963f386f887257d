"""From bars to the model's units and back. L: look-back, P: paths, H: horizon, T: bars, C: columns."""

from dataclasses import dataclass

import numpy as np

from core.arrays import Array, Floats, namespace
from core.bars import PRICES, Bars

COLUMNS = (*PRICES, "volume", "amount")

_OPEN, _HIGH, _LOW, _CLOSE = range(len(PRICES))
CLIP = 5  # deviations
_REFERENCE_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class Normalised:
    values: Array  # [L, C], float32
    mean: Array  # [C]
    deviation: Array  # [C]

    def restore(self, values: Array) -> Floats:
        """Return normalised bars in the units of the history. [..., C]."""
        return np.asarray(values * self.deviation + self.mean, dtype=np.float64)


def columns_of(bars: Bars) -> Floats:
    """Missing volume counts as zero. [C, L]."""
    trade = np.zeros((2, len(bars))) if bars.volume is None else (bars.volume, bars.amount)
    return np.array([bars.open, bars.high, bars.low, bars.close, *trade])


def normalise(bars: Bars, *, raw: bool) -> Normalised:
    """Standardise each column over the window."""
    if not raw:
        return standardise(columns_of(bars), len(bars))
    # The reference's arithmetic. Its epsilon flattens small prices, and float32 rounds away small moves.
    columns = columns_of(bars).astype(np.float32)
    mean, deviation = columns.mean(axis=1), columns.std(axis=1) + _REFERENCE_EPSILON
    return Normalised(((columns.T - mean) / deviation).clip(-CLIP, CLIP), mean, deviation)


def standardise(columns: Array, lookback: int) -> Normalised:
    """Scale windows by their first `lookback` bars alone. [..., C, T] in float64 -> [..., T, C]."""
    xp = namespace(columns)
    # Measured from its last value, a constant column has a deviation of exactly zero.
    last = columns[..., lookback - 1]
    moves = columns - last[..., None]
    mean_move, deviation = xp.mean(moves[..., :lookback], axis=-1), xp.std(moves[..., :lookback], axis=-1)
    values = (moves - mean_move[..., None]) / xp.where(deviation > 0, deviation, 1.0)[..., None]
    return Normalised(xp.astype(values.mT.clip(-CLIP, CLIP), xp.float32), last + mean_move, deviation)


def repair(paths: Floats, bars: Bars) -> Floats:
    """Return the decoder's paths as bars that could follow `bars`, without volume if they have none. [P, H, C]."""
    last_close = bars.close[-1]
    # The paths' typical first open is where the model believes the last close to be. One shift for all of them
    # removes that error and keeps their spread; a shift for each would add its open's noise to every later bar.
    prices: Floats = paths[..., : len(PRICES)] + (last_close - np.median(paths[:, 0, _OPEN]))
    lowest = min(bars.low.min(), bars.open.min(), bars.close.min())
    if lowest > 0:
        # Below half of the lowest price seen, a fall bends smoothly towards zero, and paths keep their order.
        knee = lowest / 2
        below = prices < knee
        prices[below] = knee / (2 - prices[below] / knee)
    prices[:, 0, _OPEN] = last_close
    opens, closes = prices[..., _OPEN], prices[..., _CLOSE]
    prices[..., _HIGH] = np.maximum(prices[..., _HIGH], np.maximum(opens, closes))
    prices[..., _LOW] = np.minimum(prices[..., _LOW], np.minimum(opens, closes))
    if bars.volume is None:
        return prices
    return np.concatenate([prices, np.maximum(paths[..., len(PRICES) :], 0)], axis=-1)
