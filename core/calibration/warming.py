"""Teaching a new calibrator from history."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from core.arrays import Times
from core.calibration.calibrator import REFERENCE_BARS, Calibrator, CalibratorState
from core.errors import BarcastError
from core.forecaster import Forecaster, forecast_origins
from core.market.bars import Bars
from core.market.clock import ServerTime, format_time
from core.market.timeframes import Timeframe
from core.models.forecast import Forecast
from core.models.options import ForecastOptions

WARM_UP_FORECASTS = 100

_LONGEST_SPACING = 13
_QUICK_FLOPS = 2.5e12  # a whole warm-up of Kronos-small on hourly bars: under ten seconds on two cores


def new_calibrator(model: Forecaster, timeframe: Timeframe, options: ForecastOptions, start: ServerTime) -> Calibrator:
    """`start` is the last bar before it goes to work. Weights of unknown age may have been trained up to there."""
    earns_after = max(model.trained_until or -(1 << 62), -(1 << 62) if model.is_dated else start)
    return Calibrator(
        CalibratorState.empty(model.window(timeframe, options).horizon, len(model.members) or 1, earns_after)
    )


def warm_up_reach(horizon: int, count: int) -> int:
    """Return how many bars back the first forecast of a warm-up lies, where history allows."""
    return count * min(horizon | 1, _LONGEST_SPACING)  # odd, so that the forecasts meet all hours of the day


def warm_up_origins(known: int, model_warm_up: int, horizon: int, count: int) -> range:
    """Return how many of the `known` bars each forecast of a warm-up sees. The count bounds its time."""
    spacing = max(1, min(warm_up_reach(horizon, count), known - model_warm_up) // max(count, 1))
    return range(known - spacing, model_warm_up - 1, -spacing)[:count][::-1]


def origins_to_learn_from(model: Forecaster, bars: Bars, options: ForecastOptions, count: int) -> range:
    """`warm_up_origins` for one model. None of them reads a price at or below zero."""
    clear = clear_of_bad_prices(bars, calibrated_lookback(model, bars.timeframe, options))
    first = max(model.warm_up(bars.timeframe, options), clear)
    return warm_up_origins(len(bars), first, model.window(bars.timeframe, options).horizon, count)


def calibrated_lookback(model: Forecaster, timeframe: Timeframe, options: ForecastOptions) -> int:
    """Return how many bars' prices one calibrated forecast reads."""
    return max(model.window(timeframe, options).lookback, REFERENCE_BARS)


def clear_of_bad_prices(bars: Bars, lookback: int) -> int:
    """Return the first origin from which no forecast reads a price at or below zero."""
    bad = np.flatnonzero((bars.open <= 0) | (bars.low <= 0) | (bars.close <= 0))
    return int(bad[-1]) + 1 + lookback if len(bad) else 0


def check_prices_read(bars: Bars, first_origin: int, lookback: int) -> None:
    """Name the last bar that has no log return, unless it lies before all that is read from `first_origin` on."""
    if (clear := clear_of_bad_prices(bars, lookback)) > first_origin:
        remedy = "end the file before it"
        if clear < len(bars):
            remedy += f', or give --start "{format_time(int(bars.seconds[clear]))}" or later'
        raise BarcastError(
            f"The {bars.market} bar of {format_time(int(bars.seconds[clear - lookback - 1]))} has a price that is not "
            f"above zero, and the forecasts read the last {lookback:,} bars. Correct that bar, {remedy}."
        )


def learn_from_history(
    calibrator: Calibrator,
    model: Forecaster,
    bars: Bars,
    origins: Sequence[int],
    options: ForecastOptions,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    for done, (origin, own) in enumerate(zip(origins, forecast_origins(model, bars, origins, options), strict=True)):
        calibrator.calibrate(bars[:origin], own)
        on_progress(done + 1, len(origins))


def calibrated_forecast(
    model: Forecaster,
    bars: Bars,
    options: ForecastOptions,
    times: Times | None = None,
    *,
    quick: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Forecast:
    """Warm up on `bars`, and return the forecast that the engine would publish if it started after them.

    `quick` shortens a heavy warm-up. It counts arithmetic and not seconds, so that every machine gives one answer.
    """
    calibrator = new_calibrator(model, bars.timeframe, options, bars.last_time)
    own = model.forecast_with(bars, options.seeded_by(bars.last_time, bars.close[-1]), times)
    count = WARM_UP_FORECASTS
    if quick:
        options = replace(options, paths=min(options.paths, ForecastOptions.paths))
        count = min(count, int(_QUICK_FLOPS / max(model.flops(bars.timeframe, options), 1)))
    origins = origins_to_learn_from(model, bars, options, count)
    learn_from_history(calibrator, model, bars, origins, options, on_progress)
    return calibrator.calibrate(bars, own)
