"""The random walk, and the steps between closes and log returns that other models share. H: horizon, Q: levels."""

from statistics import NormalDist

import numpy as np

from core.arrays import Floats, Times
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import format_time
from core.market.timeframes import Timeframe
from core.models.forecast import LEVELS, Forecast
from core.models.options import ForecastOptions, Window, paper_window

_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


def log_returns(bars: Bars) -> Floats:
    if bars.close.min() <= 0:
        when = format_time(int(bars.seconds[bars.close <= 0][-1]))
        raise BarcastError(
            f"Returns need prices above zero, and the {bars.market} close of {when} is not. "
            "Correct that bar, or use a Kronos model and do not calibrate."
        )
    return np.log(bars.close[1:] / bars.close[:-1])


def forecast_from_returns(model: str, bars: Bars, times: Times, mean: Floats, quantiles: Floats) -> Forecast:
    """Build a forecast from the log returns since the last close. mean: [H], quantiles: [H, Q]."""
    last = float(bars.close[-1])
    return Forecast(model, len(bars), last, times, ("close",), last * np.exp(mean)[:, None], last * np.exp(quantiles))


class RandomWalk(Forecaster):
    """The price stays where it is, give or take its recent Gaussian noise."""

    name = "random-walk"

    def window(self, timeframe: Timeframe, options: ForecastOptions) -> Window:
        return Window(options.lookback or 256, options.horizon or paper_window(timeframe).horizon)

    def predict(self, bars: Bars, times: Times, options: ForecastOptions) -> Forecast:
        returns = log_returns(bars)
        deviation = np.sqrt(returns @ returns / len(returns) * np.arange(1, len(times) + 1))
        quantiles = deviation[:, None] * _NORMAL_QUANTILES
        return forecast_from_returns(self.name, bars, times, np.zeros(len(times)), quantiles)
