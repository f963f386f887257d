"""Several forecasts in one pass through a model. A batch may change a forecast's rounding, never its draws.

Each history must hold the model's `warm_up` bars, and all of a batch must be of one timeframe.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress

from core.arrays import Times
from core.bars import Bars
from core.forecast import Forecast
from core.forecaster import Forecaster
from core.hours import TradingHours
from core.options import ForecastOptions
from core.threads import one_thread


def predict_together(
    model: Forecaster, histories: Sequence[Bars], times: Sequence[Times], options: Sequence[ForecastOptions]
) -> list[Forecast]:
    """Show the model its look-back of each history."""
    lookback = model.window(histories[0].timeframe, options[0]).lookback
    with nullcontext() if model.wants_all_cores else one_thread():
        return model.predict_many([bars[-lookback:] for bars in histories], times, options)


def forecast_together(model: Forecaster, histories: Sequence[Bars], options: ForecastOptions) -> list[Forecast]:
    """Forecast as the engine does: at the times that each history's hours give, and seeded by its newest bar."""
    horizon = model.window(histories[0].timeframe, options).horizon
    times = [TradingHours.learn(bars).times_after(bars.last_time, horizon) for bars in histories]
    seeded = [options.seeded_by(bars.last_time, bars.close[-1]) for bars in histories]
    return predict_together(model, histories, times, seeded)


def forecast_origins(
    model: Forecaster, bars: Bars, origins: Sequence[int], options: ForecastOptions
) -> Iterator[Forecast]:
    """Forecast from the first `origin` bars, for each of `origins`."""
    size = model.batch_size
    for first in range(0, len(origins), size):
        known = [bars[:origin] for origin in origins[first : first + size]]
        # A batch always has the same shape, so that later bars change no earlier digit.
        yield from forecast_together(model, known + known[-1:] * (size - len(known)), options)[: len(known)]


def forecast_markets(
    model: Forecaster, histories: Sequence[Bars], options: ForecastOptions
) -> list[Forecast | Exception]:
    """Return each market's forecast, or its own error."""
    if model.batch_size > 1 and len(histories) > 1:
        with suppress(Exception):  # one by one, the market at fault will show
            return [*forecast_together(model, histories, options)]
    outcomes: list[Forecast | Exception] = []
    for bars in histories:
        try:
            outcomes += forecast_together(model, [bars], options)
        except Exception as error:
            outcomes.append(error)
    return outcomes
