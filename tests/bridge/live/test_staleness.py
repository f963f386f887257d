"""How long a market may be silent, given its minute bars."""

import numpy as np
import pandas as pd
import pytest

from bridge.live.staleness import Rhythm
from core.market.clock import EUROPEAN, NEW_YORK_PLUS_7
from core.market.timeframes import Timeframe


def weekday_minutes(start, end):
    times = pd.date_range(start, end, freq="min", unit="s")
    return times[times.day_of_week < 5]


def deadline(times, clock=NEW_YORK_PLUS_7):
    seconds = times.to_numpy("datetime64[s]").astype(np.int64)
    return pd.Timestamp(Rhythm.learn(seconds, Timeframe.M1).deadline(int(seconds[-1]), clock), unit="s")


def test_a_busy_market_may_miss_three_bars():
    assert deadline(weekday_minutes("2024-01-01", "2024-02-06 10:30")) == pd.Timestamp("2024-02-06 10:34")


def test_a_break_that_lies_within_an_hourly_bar_is_waited_out():
    times = weekday_minutes("2024-01-01", "2024-02-06 23:14")
    times = times[~((times.hour == 23) & (times.minute >= 15) & (times.minute < 30))]
    assert pd.Timestamp("2024-02-06 23:31") < deadline(times) < pd.Timestamp("2024-02-07 00:20")


def test_a_session_that_moves_with_new_yorks_clock_is_no_silence():
    # America changed its clocks on 10 March and Europe three weeks later, so the nightly break came an hour early.
    times = weekday_minutes("2024-02-01", "2024-03-11 22:59")
    assert deadline(times[times.hour != 0], EUROPEAN) > pd.Timestamp("2024-03-12 01:00")


@pytest.mark.parametrize("seed", range(3))
def test_thin_nights_raise_no_alarm_and_do_not_dull_the_day(seed):
    times = weekday_minutes("2024-01-01", "2024-02-06 12:00")
    times = times[(times.hour >= 6) | (np.random.default_rng(seed).random(len(times)) < 0.5)]
    night = np.flatnonzero((times >= "2024-02-06") & (times.hour < 6))
    assert all(deadline(times[: last + 1]) > times[last + 1] for last in night)
    assert deadline(times) == pd.Timestamp("2024-02-06 12:04")
