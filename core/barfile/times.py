"""Settles the one way to read a column of dates, from all of its rows."""

from datetime import UTC, tzinfo
from typing import get_args

import numpy as np
import pandas as pd

from core.arrays import Floats, Ints
from core.barfile.dates import DateOrder, clock_seconds, date_readings
from core.barfile.faults import RowError, quoted
from core.servertime import DAY, format_time


def on_one_clock(dates: pd.Series) -> tuple[pd.Series, tzinfo | None]:
    """Return a frame's times and their zone: UTC, if their own shows one hour twice when summer time ends."""
    if not isinstance(dates.dtype, pd.DatetimeTZDtype):
        return dates, None
    if dates.dt.tz_localize(None).nunique() < dates.nunique():
        return dates.dt.tz_convert(UTC), UTC
    return dates, dates.dtype.tz


def read_times(dates: pd.Series, clocks: pd.Series | None, order: DateOrder | None) -> Ints:
    """Return each row's wall clock in seconds. A time zone or an offset is ignored."""
    readings = _readings(dates, order)
    if clocks is not None:
        codes, distinct = _distinct(clocks)
        seconds = clock_seconds(distinct)[codes]
        _refuse_unread(clocks, seconds, "a time of day. Write it as HH:MM:SS")
        readings = [reading if (reading % DAY > 0).any() else reading + seconds for reading in readings]
    readings.sort(key=lambda reading: np.isnan(reading).sum())
    _refuse_unread(dates, readings[0], "a date that goes with the others. Write it as YYYY-MM-DD HH:MM:SS")
    valid = [reading.astype(np.int64) for reading in readings if not np.isnan(reading).any()]
    if len(valid) == 1:
        return valid[0]
    best, rival, *_ = sorted(valid, key=_irregularity)
    if _irregularity(rival) > 4 * _irregularity(best):
        return best
    at = int((best != rival).argmax())
    either, other = (format_time(int(reading[at]))[:10] for reading in (best, rival))
    raise RowError(
        f"the date {quoted(dates.iloc[at])} is ambiguous: it could be {either} or {other}, and the other rows do not "
        "say which. Write the dates as YYYY-MM-DD, export a longer range, or give the date order (dmy, mdy or ymd).",
        dates.index[at],
    )


def _readings(dates: pd.Series, order: DateOrder | None) -> list[Floats]:
    if dates.dtype.kind == "M":
        times = dates.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
        return [np.where(np.isnat(times), np.nan, times.astype(np.int64))]
    codes, distinct = _distinct(dates)
    readings = date_readings(distinct, (order,) if order else get_args(DateOrder))
    return [reading[codes] for reading in {reading.tobytes(): reading for reading in readings}.values()]


def _distinct(cells: pd.Series) -> tuple[Ints, list[str]]:
    codes, distinct = pd.factorize(cells.to_numpy())
    texts = [str(cell).removesuffix(".0") for cell in distinct.tolist()]
    return codes, [*texts, ""] if codes.min() < 0 else texts


def _refuse_unread(cells: pd.Series, seconds: Floats, remedy: str) -> None:
    if (unread := np.isnan(seconds)).any():
        cell, row = cells.iloc[int(unread.argmax())], cells.index[int(unread.argmax())]
        if pd.isna(cell):
            raise RowError("the row is partly filled: it has prices but no time. Fill it in or delete the row.", row)
        raise RowError(f"{quoted(cell)} is not {remedy}, or delete the row.", row)


def _irregularity(times: Ints) -> int:
    """Count the changes of direction and the holes. Read in the wrong order, the next day is a month or a year away."""
    steps = np.diff(times)
    steps = steps[steps != 0]
    if not len(steps):
        return 0
    hole = 45 * DAY if np.median(np.abs(steps)) >= 28 * DAY else 20 * DAY
    return int(min((steps > 0).sum(), (steps < 0).sum()) + (np.abs(steps) > hole).sum())
