"""Bars and forecasts as DataFrames. Those types import this module only when asked, since pandas is slow to load."""

from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from core.arrays import Times
from core.errors import BarcastError
from core.market.bars import NUMBERS, Bars
from core.models.forecast import Forecast, level_name


def bars_frame(bars: Bars) -> pd.DataFrame:
    columns = {name: column for name in NUMBERS if (column := getattr(bars, name)) is not None}
    frame = pd.DataFrame(columns, _index(bars.time, bars.zone), copy=True)
    frame.attrs["symbol"] = bars.symbol
    return frame


def forecast_frame(forecast: Forecast) -> pd.DataFrame:
    names = [*forecast.columns, *map(level_name, forecast.levels)]
    return pd.DataFrame(np.hstack([forecast.mean, forecast.quantiles]), _steps(forecast), names)


def paths_frame(forecast: Forecast, column: str) -> pd.DataFrame:
    if (sampler := forecast.sampler) is None or sampler.paths is None:
        raise BarcastError(f"{forecast.model} samples no paths. Use its quantiles, or a Kronos model.")
    if column.lower() not in sampler.columns:
        raise BarcastError(f'The paths have no "{column}". They have {", ".join(sampler.columns)}.')
    paths = sampler.paths[:, :, sampler.columns.index(column.lower())]
    return pd.DataFrame(paths.T, _steps(forecast), pd.RangeIndex(len(paths), name="path"), copy=True)


def wall_clock(times: Any, zone: tzinfo | None) -> Times:
    """Return what the clock of `zone` shows at `times`. Where either has no zone, they are taken as written."""
    try:
        index = pd.DatetimeIndex(times)
    except (TypeError, ValueError):
        index = None
    # pandas takes a number, such as a year, for nanoseconds since 1970.
    if index is None or index.hasnans or np.asarray(times).dtype.kind in "iu":
        raise BarcastError(f"Cannot read {times!r:.60} as times. Write each as YYYY-MM-DD HH:MM:SS.")
    if zone and index.tz:
        index = index.tz_convert(zone)
    return index.tz_localize(None).to_numpy().astype("datetime64[s]")


def _steps(forecast: Forecast) -> pd.DatetimeIndex:
    return _index(forecast.times, forecast.history.zone if forecast.history else None)


def _index(times: Times, zone: tzinfo | None) -> pd.DatetimeIndex:
    summer = np.ones(len(times), bool)  # of an hour that comes twice, the first
    return pd.DatetimeIndex(times, name="time").tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
