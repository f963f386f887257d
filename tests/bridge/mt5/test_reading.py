"""Bars, price paths and contracts, from a terminal whose history is late, capped, stale or rewritten."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.terminal.protocol import SymbolError
from config.schema import Settings
from core.market.bars import Bars
from core.market.clock import DAY, HOUR, MINUTE
from core.market.timeframes import Timeframe
from strategies.contract import Swap, SwapUnit
from tests.bridge.mt5.conftest import SATURDAY, Desk
from tests.stopwatch import utc

M1, H1 = Timeframe.M1, Timeframe.H1


def assert_true_bars(desk, bars, count, forming=1):
    rates = desk.standin.true_rates(bars.symbol, bars.timeframe, count + 200)
    rates = rates[: len(rates) - forming]
    _, firsts = np.unique(rates["time"], return_index=True)
    expected = Bars.from_rates(rates[firsts][-count:], bars.timeframe)
    for name in ("time", "open", "high", "low", "close", "volume", "amount", "spread"):
        np.testing.assert_array_equal(getattr(bars, name), getattr(expected, name), name)


def rows_asked(desk):
    return [arguments[3] for name, arguments, _ in desk.standin.calls if name == "copy_rates_from_pos"]


def test_history_that_is_still_loading_is_not_passed_off_as_all_there_is():
    desk = Desk(["GBPJPY"], loading_seconds=2.5).ready()
    for words in ("no H1 bars of GBPJPY yet", "may still be loading: 9 of 300", "may still be loading"):
        with pytest.raises(SymbolError, match=words):
            desk.closed("GBPJPY", H1, 300)
        desk.stopwatch.sleep(1)
    assert_true_bars(desk, desk.closed("GBPJPY", H1, 300), 300)


def test_a_short_history_is_accepted_once_it_is_stable_and_grows_when_more_comes():
    desk = Desk(["BTCUSD"], history_days=2, loading_seconds=0).ready()
    with pytest.raises(SymbolError, match="may still be loading"):
        desk.closed("BTCUSD", H1, 300)
    desk.stopwatch.sleep(3)
    held = len(desk.closed("BTCUSD", H1, 300))
    assert 48 < held < 100
    desk.stopwatch.sleep(HOUR)
    assert len(desk.closed("BTCUSD", H1, 300)) == held + 1
    desk.standin.change(history_days=30)
    assert_true_bars(desk, desk.closed("BTCUSD", H1, 300), 300)


def test_more_than_max_bars_gives_as_many_as_the_terminal_allows():
    desk = Desk(maxbars=5000, loading_seconds=0).ready()
    for _ in range(3):
        assert_true_bars(desk, desk.closed("EURUSD", M1, 50_000), 4998)
        desk.stopwatch.sleep(MINUTE)
    assert_true_bars(desk, desk.terminal.history("EURUSD", M1), 4998)


def test_history_holds_closed_bars_only():
    desk = Desk(history_days=10).ready()
    bars = desk.patiently(lambda: desk.terminal.history("EURUSD", H1))
    assert (len(bars), bars.last_time) == (6 * 24 + 12, utc("2024-03-05 11:00:00"))
    desk = Desk(start=SATURDAY).ready()
    assert desk.patiently(lambda: desk.terminal.history("EURUSD", H1)).last_time == utc("2024-03-08 23:00:00")


def test_only_new_bars_are_fetched_and_earlier_results_stay_as_they_were():
    desk = Desk(loading_seconds=0).ready()
    first = desk.closed("EURUSD", M1, 2000)
    results, desk.standin.calls = [], []
    for _ in range(300):
        desk.stopwatch.sleep(MINUTE)
        bars = desk.closed("EURUSD", M1, 2000)
        results.append((bars, bars.close.copy()))
    assert max(rows_asked(desk)) < 70
    assert_true_bars(desk, bars, 2000)
    assert bars.last_time == first.last_time + 300 * MINUTE
    assert all(np.array_equal(bars.close, copy) and not bars.close.flags.writeable for bars, copy in results)


def test_a_gap_that_the_terminal_fills_later_is_filled_here_too():
    desk = Desk(loading_seconds=0, quiet=[["*", utc("2024-03-04 10:00:00"), utc("2024-03-04 11:00:00")]]).ready()
    assert utc("2024-03-04 12:30:00") not in desk.closed("EURUSD", M1, 3000).seconds
    desk.standin.change(quiet=[])
    assert_true_bars(desk, desk.closed("EURUSD", M1, 3000), 3000)


def test_bars_that_are_behind_the_quotes_are_refused():
    desk = Desk(loading_seconds=0).ready()
    desk.standin.change(bars_frozen_at={"EURUSD": desk.stopwatch.true_utc})
    desk.stopwatch.sleep(HOUR)
    half_formed = desk.terminal.newest_bar("EURUSD", H1).time
    with pytest.raises(SymbolError, match="behind its quotes"):
        desk.terminal.bars("EURUSD", H1, half_formed + 1, 100)
    with pytest.raises(SymbolError, match="behind its quotes"):
        desk.terminal.price_path("EURUSD", half_formed)


def test_a_bar_that_was_read_while_forming_is_read_again():
    desk = Desk(loading_seconds=0).ready()
    desk.terminal.bars("EURUSD", H1, desk.terminal.now(), 100)
    desk.stopwatch.sleep(HOUR)
    assert_true_bars(desk, desk.closed("EURUSD", H1, 100), 100)


def test_the_last_bar_of_the_week_can_be_read():
    desk = Desk(start=SATURDAY, loading_seconds=0).ready()
    assert_true_bars(desk, desk.terminal.bars("EURUSD", H1, desk.terminal.now(), 100), 100, forming=0)


@pytest.mark.parametrize("timeframe", [M1, Timeframe.M15, H1])
@pytest.mark.parametrize("start", ["2024-03-10 05:30:00", "2024-11-03 04:30:00"], ids=["skipped", "repeated"])
def test_a_coin_keeps_its_bars_in_order_through_a_change_of_clocks(start, timeframe):
    desk = Desk(["BTCUSD"], start, loading_seconds=0, history_days=15).ready()
    for _ in range(40):
        desk.stopwatch.sleep(5 * MINUTE)
        bars = desk.patiently(lambda: desk.closed("BTCUSD", timeframe, 200), seconds=5)
        assert len(bars) == 200
        assert (np.diff(bars.seconds) > 0).all()
    assert_true_bars(desk, bars, 200)
    assert desk.terminal.now() == desk.standin.server_time


@settings(max_examples=25)
@given(
    st.sampled_from([M1, Timeframe.M5, H1, Timeframe.H4]),
    st.sampled_from([150, 100_000]),
    st.lists(st.tuples(st.sampled_from([1, 59, 600, 7000, 2 * DAY]), st.integers(1, 200)), max_size=12),
)
def test_cached_bars_equal_those_read_afresh(timeframe, maxbars, steps):
    desk = Desk(["XAUUSD"], "2024-03-08 20:50:00", loading_seconds=0, maxbars=maxbars).ready()
    for seconds, count in steps:
        desk.stopwatch.sleep(seconds)
        assert_true_bars(desk, desk.closed("XAUUSD", timeframe, count), min(count, maxbars - 2))


@pytest.mark.parametrize("days", [1, 4, 20])
def test_a_downtime_longer_than_m1_reaches_is_covered_by_coarser_bars(days):
    desk = Desk(["BTCUSD"], maxbars=1000, loading_seconds=0).ready()
    since = desk.terminal.now() - days * DAY
    path = desk.terminal.price_path("BTCUSD", since)
    truth = desk.standin.true_rates("BTCUSD", M1, 40_000)
    truth = truth[truth["time"] >= path[0].time]
    assert path[0].time <= since < path[1].time
    assert path[-1].time - path[-900].time == 899 * MINUTE
    starts = truth["time"].searchsorted([bar.time for bar in path])
    assert [bar.high for bar in path] == np.maximum.reduceat(truth["high"], starts).tolist()
    assert [bar.low for bar in path] == np.minimum.reduceat(truth["low"], starts).tolist()


def test_a_price_path_waits_for_minutes_that_are_loading():
    desk = Desk(loading_seconds=2).ready()
    since = desk.terminal.now() - HOUR
    desk.patiently(lambda: desk.closed("EURUSD", Timeframe.M5, 100))  # coarser bars are there to be had
    assert len(desk.patiently(lambda: desk.terminal.price_path("EURUSD", since))) == 61


def test_what_was_read_before_a_reconnection_is_read_again():
    desk = Desk(loading_seconds=0).ready()
    desk.closed("EURUSD", H1, 100)
    desk.terminal.contract("EURUSD")
    # The same hours, but one of them with other prices.
    quiet = [["*", utc("2024-03-04 10:00:00"), utc("2024-03-04 10:50:00")]]
    desk.standin.change(quiet=quiet, symbol_fields={"EURUSD": {"volume_min": 0.1}})
    desk.standin.fail("terminal_info", "crash")
    assert_true_bars(desk, desk.ready().closed("EURUSD", H1, 100), 100)
    assert desk.terminal.contract("EURUSD").volume_min == 0.1


def test_a_price_path_from_a_quiet_spell_starts_at_the_bar_before_it():
    desk = Desk(loading_seconds=0, quiet=[["*", utc("2024-03-05 10:00:00"), utc("2024-03-05 10:29:00")]]).ready()
    times = [bar.time for bar in desk.terminal.price_path("EURUSD", int(utc("2024-03-05 12:15:00")))]
    assert times == [utc(f"2024-03-05 {time}") for time in ("11:59", "12:29", "12:30")]


@pytest.mark.parametrize(
    ("fields", "unit", "weekday"),
    [
        ({}, SwapUnit.POINTS, 2),
        ({"swap_mode": 2, "swap_rollover3days": 5}, SwapUnit.BASE_CURRENCY, 4),
        ({"swap_mode": 3, "currency_margin": "JPY", "swap_rollover3days": 0}, SwapUnit.PROFIT_CURRENCY, 6),
        ({"swap_mode": 3, "currency_margin": "USD"}, SwapUnit.ACCOUNT_CURRENCY, 2),
        ({"swap_mode": 6, "swap_rollover3days": 7}, SwapUnit.PERCENT_OF_OPEN, None),
        ({"swap_mode": 0}, SwapUnit.NONE, 2),
        ({"swap_mode": 4}, SwapUnit.ACCOUNT_CURRENCY, 2),
        ({"swap_mode": 5}, SwapUnit.PERCENT_OF_CURRENT, 2),
        ({"swap_mode": 7}, SwapUnit.POINTS, 2),
        ({"swap_mode": 8}, SwapUnit.POINTS, 2),
        ({"swap_mode": 9}, SwapUnit.PROFIT_CURRENCY, 2),
        ({"swap_mode": 42}, SwapUnit.NONE, 2),
    ],
)
def test_swaps_are_read_in_their_own_unit(fields, unit, weekday):
    terminal = Desk(["GBPJPY"], symbol_fields={"GBPJPY": fields}).ready().terminal
    assert terminal.contract("GBPJPY").swap == Swap(unit, -6.5, 1.5, weekday)


def test_commission_comes_from_the_settings():
    chosen = Settings(model="garch", symbols={"xauusd": {"commission_per_lot": 5}})
    terminal = Desk(["XAUUSD", "BTCUSD"], settings=chosen).ready().terminal
    assert [terminal.contract(symbol).commission_per_lot for symbol in ("XAUUSD", "BTCUSD")] == [5, 0]


def test_the_usual_commission_follows_the_terminals_currencies_and_not_the_name():
    fields = {"Cable": {"currency_base": "GBP", "currency_profit": "USD"}}
    desk = Desk(symbol_fields=fields)
    desk.standin.change(symbols=["EURUSD", "Cable", "GOLD", "US500"])
    terminal = desk.ready().terminal
    assert [terminal.contract(name).commission_per_lot for name in ("Cable", "GOLD", "US500")] == [3.5, 3.5, 0]


def test_the_settings_may_correct_a_base_currency():
    chosen = Settings(model="garch", symbols={"XAUUSD": {"base_currency": "XAU"}})
    terminal = Desk(["XAUUSD"], settings=chosen, symbol_fields={"XAUUSD": {"currency_base": "USD"}}).ready().terminal
    assert terminal.contract("XAUUSD").base_currency == "XAU"


def test_the_typical_spread_is_not_that_of_friday_nights_last_tick():
    desk = Desk(start=SATURDAY).ready()
    quote = desk.terminal.quote("EURUSD")
    assert quote.ask - quote.bid == pytest.approx(80e-5)
    assert desk.terminal.contract("EURUSD").typical_spread_points < 25  # a guess, until M1 has loaded
    desk.stopwatch.sleep(10)
    assert desk.terminal.contract("EURUSD").typical_spread_points == 10


@pytest.mark.parametrize("limits", [{"volume_min": 10.0, "volume_step": 10.0}, {"volume_max": 0.25}])
def test_the_calculators_take_volumes_that_could_not_be_ordered(limits):
    terminal = Desk(symbol_fields={"EURUSD": limits}).ready().terminal
    assert terminal.profit("EURUSD", -1.0, np.float32(1.5), 1.25) == pytest.approx(25_000)
    assert terminal.margin("EURUSD", 1, 1.1) == pytest.approx(1100)
    assert terminal.profit("EURUSD", 0.0, 1.1, 1.2) == 0
