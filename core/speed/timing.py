"""Times a model as the live loop calls it."""

from dataclasses import dataclass

from core.batching import forecast_together
from core.calibration.calibrator import REFERENCE_BARS
from core.forecaster import Forecaster
from core.hours import bars_to_learn_from
from core.kronos import Kronos
from core.made_up import made_up_bars
from core.options import ForecastOptions, Window
from core.speed.machine import best_seconds
from core.speed.work import Work, work_of
from core.timeframes import Timeframe


@dataclass(frozen=True)
class Timing:
    window: Window
    markets: int
    seconds: float  # for all of them
    work: Work | None  # of a Kronos


def time_markets(
    model: Forecaster, timeframe: Timeframe, options: ForecastOptions, markets: int, for_seconds: float
) -> Timing:
    """Time the forecasts of markets whose bars close together."""
    window = model.window(timeframe, options)
    count = max(window.lookback, bars_to_learn_from(timeframe), REFERENCE_BARS)
    histories = [made_up_bars(count, timeframe, seed) for seed in range(markets)]
    seconds = best_seconds(lambda: forecast_together(model, histories, options), for_seconds)
    work = work_of(model, window, options, markets) if isinstance(model, Kronos) else None
    return Timing(window, markets, seconds, work)
