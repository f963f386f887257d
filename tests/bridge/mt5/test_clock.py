import numpy as np
import pandas as pd
import pytest

from bridge.mt5.clock import BrokerClock
from bridge.terminal.protocol import SystemStopwatch
from core import BarcastError, read_bars
from core.market.clock import ClockRule, format_time
from tests.stopwatch import FakeStopwatch, utc

# Each clock as pandas computes it, independently of core.market.clock.
ZONES = {
    "new-york+7": ("America/New_York", 7),
    "european": ("Europe/Helsinki", 0),
    "utc": ("UTC", 0),
    "utc+3": ("UTC", 3),
}


def wall(rule, moments):
    zone, hours = ZONES[rule]
    local = pd.to_datetime(np.atleast_1d(moments), unit="s", utc=True).tz_convert(zone).tz_localize(None)
    return local.as_unit("s").asi8 + hours * 3600


def forex_hours(rule, until, weeks=53):
    moments = np.arange(until // 3600 - weeks * 168, until // 3600, dtype=int) * 3600
    return wall(rule, moments[pd.to_datetime(wall("new-york+7", moments), unit="s").day_of_week < 5])


def tick_for(seconds, clock, stopwatch, rule):
    for _ in range(seconds):
        stopwatch.sleep(1)
        clock.observe(wall(rule, stopwatch.true_utc)[0] - 0.3)


def started(rule, when, pc_error=0, weeks=53):
    stopwatch = FakeStopwatch(when, pc_error)
    clock = BrokerClock(stopwatch)
    clock.learn_weekly_opens(forex_hours(rule, stopwatch.true_utc, weeks))
    return clock, stopwatch


def error(clock, stopwatch, rule):
    return abs(clock.now() - wall(rule, stopwatch.true_utc)[0])


@pytest.mark.parametrize("rule", ZONES)
def test_weekly_opens_name_the_rule(rule):
    assert started(rule, "2024-01-13 12:00")[0].rule.name == rule


@pytest.mark.parametrize("rule", ZONES)
@pytest.mark.parametrize("pc_error", [0, 17 * 60, -3600, 3 * 86400])
@pytest.mark.parametrize("friday", ["2024-03-08", "2024-03-29", "2024-10-25", "2024-11-01"])
def test_time_stays_right_over_a_weekend_that_changes_the_clocks(rule, pc_error, friday):
    clock, stopwatch = started(rule, f"{friday} 12:00", pc_error)
    tick_for(5, clock, stopwatch, rule)
    assert clock.is_ready
    stopwatch.sleep(3 * 86400)
    assert error(clock, stopwatch, rule) <= 1
    assert clock.pc_error_seconds == pytest.approx(pc_error, abs=1)


def test_a_pc_clock_that_jumps_changes_nothing():
    clock, stopwatch = started("new-york+7", "2024-01-10 12:00")
    tick_for(5, clock, stopwatch, "new-york+7")
    stopwatch.pc_error = 7200
    assert error(clock, stopwatch, "new-york+7") <= 1


def test_ticks_mend_a_wrong_guess_between_rules_that_had_agreed():
    clock, stopwatch = started("european", "2024-03-08 12:00", weeks=8)
    tick_for(5, clock, stopwatch, "european")
    stopwatch.sleep(3 * 86400)
    tick_for(3, clock, stopwatch, "european")
    assert (clock.rule.name, error(clock, stopwatch, "european") <= 1) == ("european", True)


def test_an_old_tick_that_arrives_late_does_not_set_the_clock():
    clock, stopwatch = started("new-york+7", "2024-01-13 12:00")
    for tick in ("2024-01-11 10:00", "2024-01-12 23:59:58", "2024-01-12 23:59:59"):
        clock.observe(utc(tick))
        stopwatch.sleep(1)
    assert not clock.is_ready
    stopwatch.sleep(60)
    assert clock.is_ready
    assert format_time(clock.now()) == "2024-01-13 14:01:03"


def test_when_a_shut_market_opens_a_fast_pc_is_not_believed():
    clock, stopwatch = started("new-york+7", "2024-01-14 21:55", pc_error=7200)
    clock.observe(utc("2024-01-12 23:59:59"))
    stopwatch.sleep(300)
    assert clock.is_ready
    tick_for(1, clock, stopwatch, "new-york+7")
    assert not clock.is_ready
    tick_for(2, clock, stopwatch, "new-york+7")
    assert (clock.is_ready, error(clock, stopwatch, "new-york+7") <= 1) == (True, True)


def test_on_a_shut_market_a_slow_pc_cannot_make_the_last_quote_look_fresh():
    clock, stopwatch = started("new-york+7", "2024-01-13 12:00", pc_error=-5 * 86400)
    clock.observe(utc("2024-01-12 23:59:59"))
    stopwatch.sleep(61)
    assert clock.is_ready
    assert clock.now() - utc("2024-01-12 23:59:59") > 60


def test_with_no_evidence_it_waits_for_ticks_or_a_setting():
    stopwatch = FakeStopwatch("2024-01-13 12:00")
    unknown, told = BrokerClock(stopwatch), BrokerClock(stopwatch, ClockRule.parse("utc+3"))
    for clock in (unknown, told):
        clock.observe(utc("2024-01-12 20:00"))
    stopwatch.sleep(3600)
    assert (unknown.is_ready, told.is_ready) == (False, True)
    tick_for(4, unknown, stopwatch, "utc+3")
    assert (unknown.is_ready, unknown.rule.name) == (True, "utc+3")


def test_a_market_that_never_shuts_follows_the_repeated_hour():
    clock, stopwatch = started("new-york+7", "2024-11-03 05:59:50")
    tick_for(5, clock, stopwatch, "new-york+7")
    for _ in range(20):
        tick_for(1, clock, stopwatch, "new-york+7")
        assert error(clock, stopwatch, "new-york+7") <= 1
    assert format_time(clock.now()).startswith("2024-11-03 08:00:1")


def test_the_setting_wins_over_weekly_opens():
    clock = BrokerClock(FakeStopwatch("2024-01-13"), ClockRule.parse("utc"))
    clock.learn_weekly_opens(forex_hours("new-york+7", utc("2024-01-13")))
    assert clock.rule.name == "utc"


@pytest.mark.parametrize(("file", "rule"), [("GBPCAD_H1.csv.gz", "new-york+7"), ("EURUSD_H1.csv", "utc")])
def test_real_exports_show_their_documented_clocks(shared, file, rule):
    clock = BrokerClock(SystemStopwatch())
    clock.learn_weekly_opens(read_bars(shared / "market/test" / file).seconds[-6200:])
    assert (clock.has_rule, clock.rule.name) == (True, rule)


@pytest.mark.parametrize(
    ("text", "name"),
    [("New York + 7", "new-york+7"), ("GMT+2", "utc+2"), ("UTC-03:30", "utc-3:30"), ("europe/prague", "Europe/Prague")],
)
def test_rules_are_read_as_people_type_them(text, name):
    assert ClockRule.parse(text).name == name
    assert ClockRule.parse(name) == ClockRule.parse(text)


def test_an_unknown_rule_lists_the_known_ones():
    with pytest.raises(BarcastError, match="european"):
        ClockRule.parse("mars")
