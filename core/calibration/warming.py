"""Teaching a new calibrator from history."""

from collections.abc import Sequence

from core.bars import Bars
from core.batching import forecast_origins
from core.calibration.calibrator import Calibrator, Memory
from core.forecast import Forecast
from core.forecaster import Forecaster
from core.options import ForecastOptions
from core.servertime import ServerTime
from core.timeframes import Timeframe

WARM_UP_FORECASTS = 100

_LONGEST_SPACING = 13


def new_calibrator(model: Forecaster, timeframe: Timeframe, options: ForecastOptions, start: ServerTime) -> Calibrator:
    """`start` is the last bar before it goes to work. Weights of unknown age may have been trained up to there."""
    earns_after = max(model.trained_until or -(1 << 62), -(1 << 62) if model.is_dated else start)
    return Calibrator(Memory.empty(model.window(timeframe, options).horizon, len(model.members) or 1, earns_after))


def warm_up_reach(horizon: int, count: int) -> int:
    """Return how many bars back the first forecast of a warm-up lies, where history allows."""
    return count * min(horizon | 1, _LONGEST_SPACING)  # odd, so that the forecasts meet all hours of the day


def warm_up_origins(known: int, model_warm_up: int, horizon: int, count: int) -> range:
    """Return how many of the `known` bars each forecast of a warm-up sees. The count bounds its time."""
    spacing = max(1, min(warm_up_reach(horizon, count), known - model_warm_up) // max(count, 1))
    return range(known - spacing, model_warm_up - 1, -spacing)[:count][::-1]


def learn_from_history(
    calibrator: Calibrator, model: Forecaster, bars: Bars, origins: Sequence[int], options: ForecastOptions
) -> None:
    for origin, own in zip(origins, forecast_origins(model, bars, origins, options), strict=True):
        calibrator.calibrate(bars[:origin], own)


def calibrated_forecast(model: Forecaster, bars: Bars, options: ForecastOptions) -> Forecast:
    """Warm up on `bars`, and return the forecast that the engine would publish if it started after them."""
    calibrator = new_calibrator(model, bars.timeframe, options, bars.last_time)
    horizon, warm_up = model.window(bars.timeframe, options).horizon, model.warm_up(bars.timeframe, options)
    origins = warm_up_origins(len(bars), warm_up, horizon, WARM_UP_FORECASTS)
    learn_from_history(calibrator, model, bars, origins, options)
    return calibrator.calibrate(bars, model.forecast_with(bars, options.seeded_by(bars.last_time, bars.close[-1])))
