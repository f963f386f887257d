"""Dates, and the timeframe that their spacing shows."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.barfile import read_bars
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from tests.synthetic import weekday_times


def file_at(times):
    return "time;open;high;low;close\n" + "".join(f"{time};2;3;1;2\n" for time in times)


def every(step, count, start="2024-01-01"):
    return list(pd.date_range(start, periods=count, freq=step))


SPELLINGS = ["%F %T", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d/%m/%y %H:%M", "%Y%m%d%H%M", "%a, %d %b %Y %T GMT",
             "%B %d, %Y %H:%M", "%FT%T.000Z", "%y%m%d %H%M%S", "%F %T UTC+02:00"]  # fmt: skip


@given(st.datetimes(datetime(1975, 1, 1), datetime(2025, 1, 1)), st.sampled_from(SPELLINGS))
def test_a_few_weeks_of_bars_settle_any_spelling(start, spelling):
    times = pd.date_range(start.replace(second=0, microsecond=0), periods=60, freq="12h")
    frame = pd.DataFrame({"time": times.strftime(spelling), "open": 2, "high": 3, "low": 1, "close": 2})
    np.testing.assert_array_equal(read_bars(frame).time, times)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["2024-03-08 09:30:00-05:00", "2024-03-11 09:30:00-04:00"], ["2024-03-08 09:30", "2024-03-11 09:30"]),
        (["1735689540000", "1735689600000000"], ["2024-12-31 23:59", "2025-01-01"]),
        (["45292,5", "45292,54167"], ["2024-01-01 12:00", "2024-01-01 13:00"]),
        (["28. März 2024", "29. März 2024"], ["2024-03-28", "2024-03-29"]),
        (["2024-01-01 23:00", "2024-01-01 24:00"], ["2024-01-01 23:00", "2024-01-02"]),
        (["12/30/68", "12/31/68", "1/2/69"], ["1968-12-30", "1968-12-31", "1969-01-02"]),
        (["Dec 2023", "Jan 2024"], ["2023-12-01", "2024-01-01"]),
        (["01/02/2024", "02/02/2024", "05/02/2024"], ["2024-02-01", "2024-02-02", "2024-02-05"]),
        (["11/01/2023", "12/01/2023", "01/01/2024"], ["2023-11-01", "2023-12-01", "2024-01-01"]),
    ],
)
def test_times_are_the_wall_clock_as_written(read, written, meant):
    assert read(file_at(written)).time.tolist() == list(map(pd.Timestamp, meant))


@pytest.mark.parametrize("dates", [["01/01/2024", "01/02/2024", "01/03/2024"], ["01/01/24", "01/02/24", "01/03/24"]])
def test_dates_that_cannot_be_told_apart_need_the_order(read, dates):
    with pytest.raises(BarcastError, match=r'line [23]: the date "01/0.*ambiguous.*YYYY-MM-DD'):
        read(file_at(dates))
    assert [str(read(file_at(dates), date_order=order).timeframe) for order in ("dmy", "mdy")] == ["MN1", "D1"]


@pytest.mark.parametrize("bad", ["2024-02-30", "2024-01-04 25:00", "soon", "14/13/2024"])
def test_an_impossible_date_is_refused_at_its_line(read, bad):
    with pytest.raises(BarcastError, match=f'line 4: "{bad}" is not a date'):
        read(file_at(["2024-01-02", "2024-01-03", bad, "2024-01-05"]))


@pytest.mark.parametrize("timeframe", Timeframe)
def test_every_timeframe_is_recognised(read, timeframe):
    calendar = {Timeframe.W1: "W-SUN", Timeframe.MN1: "MS"}
    times = every(calendar[timeframe], 40) if timeframe in calendar else weekday_times(300, timeframe)
    assert read(file_at(times)).timeframe is timeframe


def sessions(*clocks):
    return [f"{day:%F} {clock}" for day in every("B", 30) for clock in clocks]


def on_utc(step):
    return list(pd.date_range("2024-02-01", "2024-12-01", freq=step).tz_localize("Europe/Athens").tz_convert(None))


IRREGULAR = {
    "a quiet market": (
        "M1",
        np.datetime64("2024-01-01T00:00") + np.random.default_rng(0).geometric(0.2, 20_000).cumsum(),
    ),
    "a session from half past": ("H1", sessions("09:30", "10:30", "11:30", "12:30")),
    "a short first bar": ("H1", sessions("09:30", "10:00", "11:00", "12:00", "13:00")),
    "two bars that open late": ("H1", sessions("09:05", "10:05", *(f"{hour}:00" for hour in range(11, 18)))),
    "a late first quarter": ("M15", sessions("09:05", "09:15", "09:30", "09:45", "10:00")),
    "five minutes that open late": ("M5", sessions("09:01", "09:05", "09:10", "09:15", "09:20")),
    "two bars a day": ("H4", sessions("09:30", "13:30")),
    "hours under summer time": ("H4", on_utc("4h")),
    "days under summer time": ("D1", on_utc("B")),
    "last trading days": ("MN1", every("BME", 30)),
    "an unfinished last bar": ("W1", [*every("W-MON", 20), "2024-05-15"]),
}


@pytest.mark.parametrize("name", IRREGULAR)
def test_irregular_spacing_is_still_one_timeframe(read, name):
    timeframe, times = IRREGULAR[name]
    bars = read(file_at(times))
    assert (str(bars.timeframe), len(bars)) == (timeframe, len(times))


@pytest.mark.parametrize(
    ("first", "count", "second", "more"),
    [("B", 10, "min", 3000), ("B", 500, "h", 6), ("h", 50, "min", 900), ("h", 300, "30min", 300),
     ("5min", 200, "h", 24), ("h", 5, "15min", 5), ("h", 300, "4h", 30), ("W", 20, "D", 100),
     ("D", 4, "h", 600)],
)  # fmt: skip
def test_mixed_timeframes_are_refused_where_they_meet(read, first, count, second, more):
    early = every(first, count)
    later = every(second, more, early[-1].normalize() + pd.Timedelta(days=1, hours=1))
    with pytest.raises(BarcastError, match=f"line ({count + 1}|{count + 2}|{count + 3}): mixed timeframes"):
        read(file_at(early + later))


@pytest.mark.parametrize(("step", "cause"), [("45min", "45 minutes apart"), ("2D", "2 days apart"), ("10s", "ticks")])
def test_spacing_that_mt5_lacks_is_refused(read, step, cause):
    with pytest.raises(BarcastError, match=cause):
        read(file_at(every(step, 50)))


@pytest.mark.parametrize(("given", "cause"), [("M5", "are H1, not M5"), ("H4", "line 3: .*too soon for H4")])
def test_a_given_timeframe_must_fit(read, given, cause):
    with pytest.raises(BarcastError, match=cause):
        read(file_at(every("h", 50)), timeframe=given)


def test_the_file_name_gives_the_timeframe_only_where_the_bars_cannot(read):
    with pytest.raises(BarcastError, match="one bar"):
        read(file_at(every("h", 1)))
    assert [str(read(file_at(every("h", count)), "X_M5.csv").timeframe) for count in (1, 9)] == ["M5", "H1"]
