"""Between closes and log returns. H: horizon, Q: levels."""

import numpy as np

from core.arrays import Floats, Times
from core.bars import Bars
from core.errors import BarcastError
from core.forecast import Forecast
from core.servertime import format_time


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
