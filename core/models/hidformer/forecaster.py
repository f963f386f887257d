"""Hidformer as a `Forecaster`. H: horizon, Q: levels."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np

from core.arrays import Times
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.timeframes import Timeframe
from core.models.baselines import forecast_from_returns
from core.models.forecast import Forecast
from core.models.hidformer.checkpoint import Checkpoint, load_checkpoint
from core.models.hidformer.inputs import COMING_SPAN, FEWEST_BARS, LOOKBACK, coming_facts, read_market
from core.models.hidformer.network import quantiles
from core.models.hidformer.weights import Builder, taken_from
from core.models.options import ForecastOptions, Window, paper_window

_WARM_UP = 256


class Hidformer(Forecaster):
    """Each forecast fills an empty history from the earlier windows of its own bars, so no call affects another."""

    fewest_bars = FEWEST_BARS

    def __init__(self, name: str, checkpoint: Checkpoint) -> None:
        self.name = name
        self.checkpoint = checkpoint
        self.trained_until = checkpoint.trained_until
        self._model = Builder(checkpoint.sizes, taken_from(checkpoint.weights)).quantile_model()

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.checkpoint.sizes).encode())
        for _, tensor in sorted(self.checkpoint.weights.items()):
            digest.update(tensor.tobytes())
        return digest.hexdigest()

    def window(self, timeframe: Timeframe, options: ForecastOptions) -> Window:
        if options.lookback is not None and options.lookback < self.fewest_bars:
            raise BarcastError(f"{self.name} needs a look-back of at least {self.fewest_bars} bars.")
        horizon = min(paper_window(timeframe).horizon, self.checkpoint.sizes.horizon)
        return Window(options.lookback or LOOKBACK, options.horizon or horizon)

    def warm_up(self, timeframe: Timeframe, options: ForecastOptions) -> int:
        return options.lookback or _WARM_UP

    def predict(self, bars: Bars, times: Times, options: ForecastOptions) -> Forecast:
        bars, sizes = bars[-LOOKBACK:], self.checkpoint.sizes
        market = read_market(bars, sizes.reach)
        rows = np.zeros((1, sizes.reach, market.channels.shape[1]), np.float32)
        rows[0, : len(market.channels)] = market.channels[::-1]
        origin, bar_seconds = np.array([[len(bars) - 1]]), np.array([[bars.timeframe.seconds]])
        seconds = times.astype("datetime64[s]").astype(np.int64)[None, None]
        coming = coming_facts(market.tape, origin, seconds, bar_seconds, sizes.horizon, COMING_SPAN)
        returns = market.scale[-1] * quantiles(rows, coming, self._model)[0, 0].astype(np.float64)  # [H, Q]
        return forecast_from_returns(self.name, bars, times, returns.mean(axis=1), returns)


def load_hidformer(folder: Path) -> Hidformer:
    return Hidformer(folder.resolve().name, load_checkpoint(folder))
