"""Bars for checks and timings that need no market."""

import numpy as np

from core.bars import Bars
from core.timeframes import Timeframe


def made_up_bars(count: int, timeframe: Timeframe, seed: int = 0) -> Bars:
    """A random walk with no weekend."""
    random = np.random.default_rng(seed)
    prices = 100 * np.exp(random.normal(0, 0.003, count + 1).cumsum())
    opens, closes = prices[:-1], prices[1:]
    wicks = np.exp(random.exponential(0.001, (2, count)))
    return Bars(
        time=np.datetime64("2024-02-27T00:00:00") + np.arange(count) * timeframe.seconds,
        open=opens,
        high=np.maximum(opens, closes) * wicks[0],
        low=np.minimum(opens, closes) / wicks[1],
        close=closes,
        volume=random.lognormal(7, 0.5, count).round(),
        timeframe=timeframe,
    )
