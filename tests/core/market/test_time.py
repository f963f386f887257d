import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import BarcastError, Timeframe
from core.market.clock import format_time, from_datetime, weekday_from_mql5
from core.market.hours import calendar_stamps
from core.models.options import paper_window


def test_mql5_sunday_is_the_models_last_day():
    mql5 = {"Sunday": 0, "Monday": 1, "Tuesday": 2, "Wednesday": 3, "Thursday": 4, "Friday": 5, "Saturday": 6}
    for day in range(1, 8):
        date = datetime(2024, 1, day)
        assert weekday_from_mql5(mql5[date.strftime("%A")]) == date.weekday()


@pytest.mark.parametrize("number", [-1, 7])
def test_a_number_that_is_no_mql5_weekday_is_refused(number):
    with pytest.raises(ValueError, match="0 to 6"):
        weekday_from_mql5(number)


@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)))
def test_stamps_agree_with_the_standard_library(moment):
    [stamp] = calendar_stamps(np.array([moment], dtype="datetime64[s]"))
    assert stamp.tolist() == [moment.minute, moment.hour, moment.weekday(), moment.day, moment.month]


def test_timeframes_have_the_codes_of_the_mt5_package(shared):
    constants = json.loads((shared / "notes/mt5-constants.json").read_text())["constants"]
    expected = {name.removeprefix("TIMEFRAME_"): code for name, code in constants.items() if "TIMEFRAME_" in name}
    assert {timeframe.name: timeframe.value for timeframe in Timeframe} == expected


def test_each_of_the_21_timeframes_lasts_what_its_name_says():
    units = {"M": 60, "H": 3600, "D": 86400, "W": 604800}
    assert len(Timeframe) == 21
    for timeframe in set(Timeframe) - {Timeframe.MN1}:
        assert timeframe.seconds == units[timeframe.name[0]] * int(timeframe.name[1:])


@pytest.mark.parametrize(("opened", "closed"), [((2024, 2), "2024-03-01"), ((2023, 12), "2024-01-01")])
def test_a_monthly_bar_closes_with_its_month(opened, closed):
    assert format_time(Timeframe.MN1.close_time(from_datetime(datetime(*opened, 1)))) == f"{closed} 00:00:00"


def test_timeframe_names_are_read_in_any_case():
    assert [Timeframe.parse(text).name for text in ("h1", " M15", "PERIOD_D1", "mn")] == ["H1", "M15", "D1", "MN1"]
    with pytest.raises(BarcastError, match="M1, M2"):
        Timeframe.parse("H5")


@pytest.mark.parametrize(
    ("name", "window"), [("M1", (480, 96)), ("M30", (90, 24)), ("H1", (80, 12)), ("H6", (90, 18)), ("W1", (40, 12))]
)
def test_default_window_is_the_papers_nearest(name, window):
    assert paper_window(Timeframe[name]) == window
