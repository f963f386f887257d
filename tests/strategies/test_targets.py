from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategies.account import Account, Position
from strategies.built_in import Follow
from strategies.limits import RiskLimits
from strategies.market_state import Conditions, EntryLimits, MarketState
from strategies.targets import choose_target
from tests.synthetic import random_bars
from tests.trading import EURUSD, Dollars, normal_forecast

CALM = Conditions(bid=1.1, atr=0.001, spread=0.0001)
LONG = Position(1, "EURUSD", 0.07, 0, 1.09, stop=1.085)


def target_for(
    edge,
    deviation=0.002,
    *,
    held=(),
    equity=10_000,
    strategy=None,
    contract=EURUSD,
    conditions=CALM,
    limits=None,
    **room,
):
    account = Account(equity, equity, 0, tuple(held))
    state = MarketState(contract, conditions, account, Dollars(contract), RiskLimits(**limits or {}))
    strategy = strategy or Follow()
    return choose_target(strategy, None, normal_forecast(1.1, edge, deviation), state, lambda: EntryLimits(100, **room))


def test_a_buy_is_sized_as_worked_by_hand():
    # The stop is 1.5 x 0.002 below the bid. The ask is 0.0031 above it, and 15% more makes 0.00357.
    # A lot then loses 357 + 7 commission, and 50 / 364 rounds down to 0.13.
    target = target_for(1.0)
    assert (target.lots, target.stop, target.entry.highest_price) == (0.13, 1.097, 1.10057)


def test_a_sell_measures_its_stop_from_the_ask():
    target = target_for(-1.0)
    assert (target.lots, target.stop) == (-0.13, 1.1031)


def test_an_edge_that_costs_would_eat_is_no_trade():
    # Spread and commission are 0.00017, which is 0.085 deviations, and 0.25 must be left.
    assert target_for(0.33).lots == 0
    assert target_for(0.34).lots > 0


def test_below_the_smallest_order_there_is_no_trade():
    target = target_for(1.0, equity=500)
    assert (target.lots, target.entry) == (0, None)
    assert "risk_per_trade_percent" in target.reason


def test_a_held_position_keeps_its_size_and_cannot_reopen():
    target = target_for(3.0, held=[LONG], equity=1e6)
    assert (target.lots, target.entry) == (0.07, None)


def test_a_stop_tightens_and_never_loosens():
    assert target_for(0.1, held=[LONG]).stop == 1.097
    assert target_for(0.1, deviation=0.05, held=[LONG]).stop == 1.085


def test_a_lost_edge_closes_and_an_opposite_one_reverses():
    assert target_for(-0.1, held=[LONG]).lots == 0
    assert target_for(-1.0, held=[LONG]).lots == -0.13


def test_when_entry_is_barred_a_reversal_still_closes():
    assert target_for(-1.0, held=[LONG], no_entry="the bars are stale").lots == 0


@pytest.mark.parametrize(("held", "lots"), [((), 0), ((LONG,), 0.07)])
def test_a_forecast_that_is_not_finite_changes_nothing(held, lots):
    target = target_for(np.nan, held=held)
    assert (target.lots, target.entry) == (lots, None)


def test_take_profit_is_a_multiple_of_the_stop_distance():
    assert target_for(1.0, strategy=Follow(reward_to_risk=2)).take_profit == 1.1063


@pytest.mark.parametrize(("lots", "floored"), [(0.29, 0.29), (0.2999, 0.29), (0.009, 0), (5000, 1000), (-1, 0)])
def test_lots_round_down(lots, floored):
    assert EURUSD.floor_lots(lots) == floored


def test_unknown_spreads_are_not_free():
    bars = random_bars(30)
    assert Conditions.after(replace(bars, spread=np.zeros(30)), EURUSD).spread == pytest.approx(10e-5)


@given(
    side=st.sampled_from([1, -1]),
    deviation=st.floats(1e-7, 0.05),
    atr=st.floats(0, 0.02),
    spread_points=st.integers(1, 300),
    equity=st.floats(100, 1e7),
    step=st.sampled_from([0.001, 0.01, 0.1, 1.0]),
    tick_size=st.sampled_from([1e-5, 5e-5, 25e-5]),
)
def test_no_allowed_entry_breaks_a_limit(side, deviation, atr, spread_points, equity, step, tick_size):
    contract = replace(EURUSD, volume_min=step, volume_step=step, tick_size=tick_size)
    conditions = Conditions(1.1, atr, spread_points * 1e-5)
    target = target_for(side * 0.1 / deviation, deviation, equity=equity, contract=contract, conditions=conditions)
    if not target.lots:
        assert "less than the smallest order" in target.reason
        return
    entry = target.entry
    assert round(target.lots / step, 6).is_integer()
    assert round(target.stop / tick_size, 4).is_integer()
    assert entry.lowest_price <= conditions.price_for(side) <= entry.highest_price
    assert entry.max_spread >= conditions.spread - 1e-12
    for price in (entry.lowest_price, entry.highest_price):
        assert target.lots * (price - target.stop) * 100_000 + 7 * abs(target.lots) <= equity * 0.005 + 1e-6
        assert side * (price - target.stop) - entry.max_spread >= 1.5 * atr - 1e-9
        assert side * (price - target.stop) - entry.max_spread >= 4 * entry.max_spread - 1e-9
    assert abs(target.lots) * 1000 * entry.lowest_price <= equity / 2 + 1e-6


class AlwaysLong(Follow):
    """Stands for a user's strategy, even though it derives from a built-in one."""

    def decide(self, outlook):
        return 1, "long"


@pytest.mark.parametrize(
    ("strategy", "stop"),
    [
        (Follow(), 1.097),
        (Follow(trailing_stop=False), 1.085),
        (Follow(reward_to_risk=2), 1.085),
        (Follow(reward_to_risk=2, trailing_stop=True), 1.097),
        (AlwaysLong(), 1.085),
        (AlwaysLong(trailing_stop=True), 1.097),
    ],
)
def test_only_a_built_in_strategy_without_a_take_profit_trails_unasked(strategy, stop):
    assert target_for(1.0, held=[LONG], strategy=strategy).stop == stop


@pytest.mark.parametrize(
    ("edge", "held", "reason"),
    [
        (-0.3, [], "no trade: the expected fall is 0.30 deviations, or 0.21 after costs, and 0.25 is needed"),
        (
            -0.2,
            [LONG],
            "close: the expected fall is 0.20 deviations, or 0.11 after costs, and a rise of over 0 is needed to hold",
        ),
    ],
)
def test_a_reason_gives_its_threshold_and_unit(edge, held, reason):
    assert target_for(edge, conditions=CALM._replace(spread=0.00011), held=held).reason == reason
