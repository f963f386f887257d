from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.market.clock import NEW_YORK_PLUS_7, format_time
from strategies.account import Account
from strategies.limits import Floor, Marks, RiskLimits, day_start, floors
from strategies.market_state import Commitment, MarketState
from strategies.parameters import weekend_start
from strategies.targets import round_trip_cost
from tests.stopwatch import utc
from tests.strategies.test_targets import CALM, target_for
from tests.trading import EURUSD, Dollars

GBPUSD = replace(EURUSD, symbol="GBPUSD", base_currency="GBP")
CABLE = Commitment(GBPUSD, 0.2, 1.25, stop=1.24, profit=30)

FTMO = {"percent": 5, "of": "initial", "level": "balance", "clock": "Europe/Prague"}
ALPHA = {"percent": 5, "of": "day", "level": "balance"}
BEM = {"percent": 4.5, "of": "initial", "level": "higher", "reset": "22:00", "clock": "utc"}
OPENING = Marks(100_000, 105_000, 1000, day_balance=102_000, day_equity=103_000)


def levels(marks, **limits):
    return [floor.equity for floor in floors(marks, RiskLimits(**limits))]


@pytest.mark.parametrize(("rule", "floor"), [(FTMO, 97_000), (ALPHA, 96_900), (BEM, 98_500)])
def test_the_three_prop_firm_floors(rule, floor):
    assert levels(OPENING, daily_loss=rule) == [floor]


@pytest.mark.parametrize(
    ("rule", "now", "start"),
    [
        (ALPHA, "2024-01-10 00:30", "2024-01-10 00:00:00"),
        (FTMO, "2024-01-10 00:30", "2024-01-09 01:00:00"),
        (FTMO, "2024-03-20 12:00", "2024-03-20 02:00:00"),  # America is on summer time, and Europe not yet
        (BEM, "2024-07-10 12:00", "2024-07-10 01:00:00"),
    ],
)
def test_the_day_starts_on_the_firms_clock(rule, now, start):
    assert format_time(day_start(int(utc(now)), RiskLimits(daily_loss=rule).daily_loss, NEW_YORK_PLUS_7)) == start


def test_drawdown_is_from_the_initial_capital_or_the_peak():
    assert levels(OPENING, drawdown=10) == [90_000]
    assert levels(OPENING, drawdown=10, initial_capital=50_000) == [45_000]
    assert levels(OPENING, drawdown={"percent": 10, "trailing": True}) == [94_500]


def after_transfer(amount, marks, equity, balance=None, **limits):
    before = Account(equity if balance is None else balance, equity, 0)
    return levels(marks.after_transfer(amount, before, RiskLimits(**limits)), **limits)


@pytest.mark.parametrize("equity", [11_000, 10_900])
def test_a_payout_of_profit_never_lowers_the_floor(equity):
    assert after_transfer(-1000, Marks(10_000, 11_000, 0), equity, 11_000, drawdown=9, initial_capital=10_000) == [9100]


@pytest.mark.parametrize("stated", [None, 10_000])
def test_a_deposit_scales_the_allowed_loss(stated):
    start = Marks(100, 100, 0, day_balance=100, day_equity=100)
    assert after_transfer(9900, start, 100, drawdown=6, daily_loss=2, initial_capital=stated) == [9400, 9800]


def test_a_withdrawal_of_capital_shrinks_the_allowed_loss():
    assert after_transfer(-9000, Marks(10_000, 10_000, 0), 10_000, drawdown=6) == [940]


def test_a_payout_after_a_losing_morning_leaves_the_days_room_as_it_was():
    marks = Marks(10_000, 11_000, 0, day_balance=11_000, day_equity=11_000)
    assert after_transfer(-600, marks, 10_600, daily_loss=FTMO) == [9900]


@given(st.floats(100_000, 120_000), st.floats(-0.99, 5), st.booleans(), st.sampled_from([FTMO, ALPHA, BEM]))
def test_no_transfer_breaches_a_floor_or_takes_it_away(equity, share, trailing, daily):
    limits = {"daily_loss": daily, "drawdown": {"percent": 10, "trailing": trailing}}
    marks = replace(OPENING, peak_equity=max(equity, OPENING.peak_equity))
    assert all(0 < level < equity * (1 + share) for level in after_transfer(share * equity, marks, equity, **limits))


def test_a_reset_that_was_missed_is_worked_back_from_the_deals():
    marks = OPENING.in_new_day(0, 7200, Account(99_000, 98_000, 0), result_since_start=-3000)
    assert (marks.day_balance, marks.day_equity) == (102_000, 103_000)


def test_a_loss_of_days_ago_is_not_todays():
    assert OPENING.in_new_day(0, 7200, Account(97_000, 97_000, 0), result_since_start=0).day_equity == 97_000


def test_a_trailing_floor_starts_from_the_initial_capital_even_below_it():
    assert levels(Marks(96_000, 96_000, 0), drawdown={"percent": 6, "trailing": True}, initial_capital=100_000) == [
        94_000
    ]


def test_an_entry_is_refused_if_all_stops_together_would_cross_a_floor():
    # Cable would give back its 30 and lose 200, plus 0.70 commission. The new 0.13 lots would lose 47.32.
    assert target_for(1.0, others=[CABLE], floors=[Floor(9721, "daily_loss")]).lots == 0.13
    assert "cross the daily_loss floor" in target_for(1.0, others=[CABLE], floors=[Floor(9722, "daily_loss")]).reason


def test_exposure_nets_across_symbols():
    # Cable is short 25,000 dollars of the 30,000 allowed. A lot of EURUSD is short 110,057 more.
    limits = {"max_exposure_percent": 300}
    assert target_for(1.0, others=[CABLE], limits=limits).lots == 0.04
    assert target_for(-1.0, others=[CABLE], limits=limits).lots == -0.13


def test_exposure_goes_by_the_contracts_currencies_whatever_the_symbol_is_called():
    limits = {"max_exposure_percent": 300}
    renamed = replace(CABLE, contract=replace(GBPUSD, symbol="Cable"))
    share = replace(CABLE, contract=replace(GBPUSD, base_currency="USD"))
    assert target_for(1.0, others=[renamed], limits=limits).lots == 0.04
    assert target_for(1.0, others=[share], limits=limits).lots == 0.13


def test_a_percent_commission_counts_towards_the_risk():
    # A lot loses 357 at its stop, and pays 110.06 to open and 109.70 to close. 50 / 576.76 rounds down to 0.08.
    assert target_for(5.0, contract=replace(EURUSD, commission_per_lot=0, commission_percent=0.1)).lots == 0.08


def test_a_percent_commission_counts_towards_the_round_trip():
    contract = replace(EURUSD, commission_per_lot=0, commission_percent=0.1)
    situation = MarketState(contract, CALM, Account(1, 1, 0), Dollars(), RiskLimits())
    assert round_trip_cost(situation) == pytest.approx(0.0001 + 2 * 0.0011)


def test_signals_still_to_fill_take_their_margin():
    # 5% of equity is 500. Cable will take 250, and a lot of EURUSD takes 1,100.57.
    wide = {"max_margin_percent": 5, "risk_per_trade_percent": 5}
    assert target_for(1.0, others=[replace(CABLE, is_open=False)], limits=wide).lots == 0.22


@pytest.mark.parametrize(
    ("limits", "room", "why"),
    [
        ({"max_open_positions": 1}, {"others": [CABLE]}, "max_open_positions"),
        ({"max_entries_per_hour": 3}, {"entries_this_hour": 2, "others": [replace(CABLE, is_open=False)]}, "per_hour"),
        ({"max_lots": 0.005}, {}, "max_lots"),
        ({}, {"shut_side": 1}, "closed by hand"),
    ],
)
def test_each_refusal_names_its_limit(limits, room, why):
    target = target_for(1.0, limits=limits, **room)
    assert (target.lots, target.entry, target.view) == (0, None, 1)
    assert why in target.reason


def test_the_spread_limit_travels_with_the_signal():
    assert target_for(1.0, limits={"max_spread_points": 12}).entry.max_spread == 0.00012


@pytest.mark.parametrize(("now", "friday"), [("10 09:00", 12), ("13 09:00", 12), ("14 22:00", 19)])
def test_the_weekend_runs_from_fridays_cutoff_to_sunday_noon(now, friday):
    assert format_time(weekend_start(int(utc(f"2024-01-{now}")), 20 * 3600)) == f"2024-01-{friday} 20:00:00"
