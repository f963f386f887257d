import numpy as np
import pandas as pd
import pytest

from core import Timeframe, TradingHours, read_bars
from core.market.hours import bars_to_learn_from, without_weekend_strays
from tests.synthetic import random_bars


def grid(start, end, freq="h"):
    return pd.date_range(start, end, freq=freq, unit="s")


def following(times, count, timeframe=Timeframe.H1, symbol="EURUSD"):
    bars = random_bars(times=times, timeframe=timeframe, symbol=symbol)
    return pd.DatetimeIndex(TradingHours.learn(bars).times_after(bars.last_time, count)).strftime("%a %H:%M").tolist()


FRIDAY_EVENING = grid("2024-01-01", "2024-02-09 22:00")
WEEKDAYS = FRIDAY_EVENING[FRIDAY_EVENING.day_of_week < 5]


def test_forex_continues_on_monday():
    assert following(WEEKDAYS, 3) == ["Fri 23:00", "Mon 00:00", "Mon 01:00"]


def test_a_last_bar_that_opened_late_does_not_make_all_later_ones_late():
    times = WEEKDAYS.where(WEEKDAYS.hour < 22, WEEKDAYS + pd.Timedelta(minutes=5))
    assert following(times, 3) == ["Fri 23:00", "Mon 00:00", "Mon 01:00"]
    assert following(WEEKDAYS + pd.Timedelta(minutes=30), 2) == ["Fri 23:30", "Mon 00:30"]


def test_crypto_continues_on_saturday_whatever_its_name():
    assert following(FRIDAY_EVENING, 3, symbol="X") == ["Fri 23:00", "Sat 00:00", "Sat 01:00"]


def test_golds_daily_break_is_skipped():
    gold = WEEKDAYS[WEEKDAYS.hour != 0]
    assert following(gold[:-23], 3) == ["Thu 23:00", "Fri 01:00", "Fri 02:00"]


def test_christmas_and_new_year_do_not_close_mondays():
    times = grid("2023-11-20", "2024-01-05 23:00")
    holiday = times.strftime("%m-%d").isin(["12-25", "01-01"])
    assert following(times[(times.day_of_week < 5) & ~holiday], 1) == ["Mon 00:00"]


def test_a_stray_sunday_bar_every_week_is_not_a_trading_hour():
    stray = (FRIDAY_EVENING.day_of_week == 6) & (FRIDAY_EVENING.hour == 0)
    assert following(FRIDAY_EVENING[(FRIDAY_EVENING.day_of_week < 5) | stray], 2) == ["Fri 23:00", "Mon 00:00"]


def test_hours_follow_daylight_saving_within_the_first_week():
    new_york = pd.date_range("2024-01-22", "2024-03-14 14:00", freq="h", tz="America/New_York")
    session = new_york[(new_york.day_of_week < 5) & (new_york.hour >= 10) & (new_york.hour < 16)]
    assert following(session.tz_convert("UTC").tz_localize(None), 2) == ["Thu 19:00", "Fri 14:00"]


def test_quiet_minutes_are_filled_but_a_daily_rollover_is_kept():
    times = grid("2024-01-01", "2024-02-07 23:58", "min")
    trades = np.random.default_rng(0).random(len(times)) < np.where(times.hour == 0, 0.7, 1)
    rollover = (times.hour == 0) & (times.minute < 5)
    after = following(times[(times.day_of_week < 5) & trades & ~rollover], 56, Timeframe.M1)
    assert after == ["Wed 23:59", *(f"Thu 00:{minute:02}" for minute in range(5, 60))]


@pytest.mark.parametrize(("symbol", "day"), [("EURUSD", "Mon"), ("BTCUSD", "Sat")])
def test_under_a_week_of_bars_falls_back_on_the_name(symbol, day):
    assert following(grid("2024-01-03", "2024-01-05 23:00"), 1, symbol=symbol) == [f"{day} 00:00"]


def test_unseen_days_get_the_hours_of_seen_ones():
    times = grid("2024-01-02", "2024-01-03 15:00")
    assert following(times[(times.hour >= 9) & (times.hour < 16)], 1, symbol="AAPL") == ["Thu 09:00"]


@pytest.mark.parametrize("timeframe", Timeframe)
def test_every_timeframe_continues_its_own_calendar(timeframe):
    if timeframe.seconds > 86400:
        times = grid("2015-01-01", "2024-01-01", "W-SUN" if timeframe is Timeframe.W1 else "MS")
    else:
        times = grid("2024-01-01", "2024-04-30", f"{timeframe.seconds}s")
        times = times[times.day_of_week < 5]
    known = len(times) * 2 // 3
    bars = random_bars(times=times[:known], timeframe=timeframe)
    assert (TradingHours.learn(bars).times_after(bars.last_time, len(times) - known) == times[known:]).all()


def test_older_bars_than_it_asks_for_change_nothing():
    bars = random_bars(3000)
    recent = bars[-bars_to_learn_from(bars.timeframe) :]
    assert (TradingHours.learn(bars).open_slots == TradingHours.learn(recent).open_slots).all()


@pytest.mark.parametrize("name", ["EURUSD_H1.csv", "XAUUSD_H1.csv", "GBPCAD_H1.csv.gz", "US500_H1.csv.gz"])
def test_real_next_bars_are_predicted_and_strays_never(shared, name):
    bars = read_bars(shared / "market/test" / name)
    times = pd.DatetimeIndex(bars.time)
    real = times[(times.day_of_week != 6) | (times.hour != 0)]
    hits = []
    for end in range(200, len(bars) - 1, 7):
        coming = pd.DatetimeIndex(TradingHours.learn(bars[:end]).times_after(bars[:end].last_time, 12))
        assert not ((coming.day_of_week == 5) | ((coming.day_of_week == 6) & (coming.hour == 0))).any()
        hits.append(coming[0] == real[real.searchsorted(times[end - 1], side="right")])
    assert np.mean(hits) > 0.985  # holidays and clock changes cannot be known


@pytest.mark.parametrize(("name", "count"), [("EURUSD_H1.csv", 33), ("XAUUSD_H1.csv", 98), ("BTCUSD_H1.csv", 0)])
def test_exactly_the_known_strays_of_real_exports_are_dropped(shared, name, count):
    bars = read_bars(shared / "market/test" / name)
    assert len(bars) - len(without_weekend_strays(bars)) == count
