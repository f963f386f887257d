from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.simulation.broker import Ledger, RejectedError, SimulatedBroker
from core.market.bar import Bar
from core.market.clock import DAY, from_datetime
from strategies.account import Cause, Quote
from strategies.contract import Swap, SwapUnit
from tests.trading import EURUSD, Dollars

MONDAY = from_datetime(datetime(2024, 1, 1, 12))


def broker_at(bid=1.1, balance=10_000, slippage=0, contract=EURUSD):
    broker = SimulatedBroker(Ledger(balance), Dollars(contract), slippage)
    broker.tick("EURUSD", Quote(MONDAY, bid, bid + 0.0001))
    return broker


def exit_after(lots, stop, take_profit, *prices, slippage=0):
    broker = broker_at(slippage=slippage)
    broker.open("EURUSD", lots, stop, take_profit)
    broker.sweep("EURUSD", Bar(MONDAY + 60, *prices, 10))
    return [(fill.cause, fill.price) for fill in broker.fills[1:]]


def test_a_round_trip_pays_spread_slippage_and_commission():
    broker = broker_at(slippage=2)
    broker.close(broker.open("EURUSD", 1.0, 1.09).ticket)
    assert [fill.price for fill in broker.fills] == [1.10012, 1.09998]
    assert broker.account().balance == 10_000 - 10 - 4 - 7


def test_a_percent_commission_is_of_each_deals_value():
    broker = broker_at(contract=replace(EURUSD, commission_per_lot=1, commission_percent=0.1))
    ticket = broker.open("EURUSD", -2.0, 1.3).ticket
    broker.tick("EURUSD", Quote(MONDAY, 1.0499, 1.05))
    broker.close(ticket)
    assert [fill.commission for fill in broker.fills] == [-2 - 220, -2 - 210]


@given(st.sampled_from([1, -1]), st.integers(1, 40), st.floats(0, 30), st.floats(1.08, 1.12))
def test_every_fill_is_on_the_tick_grid(side, tick_points, slippage, gap):
    broker = broker_at(slippage=slippage, contract=replace(EURUSD, tick_size=tick_points * 1e-5))
    broker.open("EURUSD", side, 1.1 - side * 0.005, 1.1 + side * 0.005)
    broker.sweep("EURUSD", Bar(MONDAY + 60, gap, 1.13, 1.07, 1.1, 10))
    assert [round(fill.price * 1e5, 4) % tick_points for fill in broker.fills] == [0, 0]
    assert side * broker.fills[0].price >= side * (1.1001 if side > 0 else 1.1)


def test_a_stop_fills_at_its_price_less_slippage():
    assert exit_after(1, 1.095, 0, 1.1, 1.1, 1.09, 1.099, slippage=1) == [(Cause.STOP, 1.09499)]


def test_a_gap_fills_at_the_gap():
    assert exit_after(1, 1.095, 0, 1.08, 1.1, 1.07, 1.099) == [(Cause.STOP, 1.08)]
    assert exit_after(-1, 1.105, 0, 1.12, 1.13, 1.1, 1.1) == [(Cause.STOP, 1.1201)]


def test_a_short_is_stopped_by_the_ask():
    assert exit_after(-1, 1.105, 0, 1.1, 1.1049, 1.1, 1.1) == [(Cause.STOP, 1.105)]
    assert exit_after(-1, 1.105, 0, 1.1, 1.10489, 1.1, 1.1) == []


def test_the_stop_comes_before_the_target_unless_the_bar_opens_past_it():
    assert exit_after(1, 1.095, 1.105, 1.1, 1.11, 1.09, 1.1) == [(Cause.STOP, 1.095)]
    assert exit_after(1, 1.095, 1.105, 1.106, 1.11, 1.09, 1.1) == [(Cause.TAKE_PROFIT, 1.106)]
    assert exit_after(-1, 1.105, 1.095, 1.1, 1.1, 1.09, 1.1) == [(Cause.TAKE_PROFIT, 1.095)]


@pytest.mark.parametrize(
    ("lots", "stop", "why"),
    [(10, 1.09, "not enough money"), (0.015, 1.09, "volume"), (1, 1.1, "stops"), (-1, 1.09, "stops")],
)
def test_a_rejected_order_changes_nothing(lots, stop, why):
    broker = broker_at()
    with pytest.raises(RejectedError, match=why):
        broker.open("EURUSD", lots, stop)
    assert (broker.fills, broker.account().equity) == ([], 10_000)


def test_equity_under_half_the_margin_is_stopped_out():
    broker = broker_at(balance=1200)
    broker.open("EURUSD", 1, 0)  # takes 1,100 of margin
    broker.tick("EURUSD", Quote(MONDAY, 1.0940, 1.0941))
    assert broker.enforce_margin().positions
    broker.tick("EURUSD", Quote(MONDAY, 1.0935, 1.0936))
    assert not broker.enforce_margin().positions
    assert broker.fills[-1].cause is Cause.STOP_OUT


@pytest.mark.parametrize(("days", "nights"), [(0, 0), (2, 2), (3, 5), (5, 7), (7, 7), (8, 8)])
def test_swap_is_tripled_after_wednesday_and_free_at_the_weekend(days, nights):
    broker = broker_at(contract=replace(EURUSD, swap=Swap(SwapUnit.POINTS, -6, 2)))
    ticket = broker.open("EURUSD", 0.5, 1.0).ticket
    broker.tick("EURUSD", Quote(MONDAY + days * DAY, 1.1, 1.1001))
    broker.close(ticket)
    assert broker.fills[-1].swap == -3 * nights


@pytest.mark.parametrize(
    ("unit", "money"),
    [
        ("account currency", -3.6),
        ("profit currency", -3.6),
        ("base currency", -3.96),
        ("percent of the current price", -11),
    ],
)
def test_swap_is_converted_from_its_unit(unit, money):
    broker = broker_at(contract=replace(EURUSD, swap=Swap(SwapUnit(unit), 1, -3.6)))
    broker.open("EURUSD", -1, 1.2)
    broker.tick("EURUSD", Quote(MONDAY + DAY, 1.1, 1.1001))
    assert broker.account().positions[0].swap == money


@given(st.lists(st.tuples(st.integers(-50, 50).filter(bool), st.integers(-300, 300), st.booleans()), max_size=20))
def test_the_balance_is_the_sum_of_the_fills(steps):
    broker, bid = broker_at(balance=1e6, contract=replace(EURUSD, swap=Swap(SwapUnit.POINTS, -6, 2))), 1.1
    for day, (hundredths, points, trim) in enumerate(steps):
        ticket = broker.open("EURUSD", hundredths / 100, bid - hundredths / abs(hundredths) * 0.002).ticket
        if trim:
            broker.close(ticket, 0.01)
        bid += points * 1e-5
        broker.tick("EURUSD", Quote(MONDAY + day * DAY, bid, bid + 0.0001))
    account, fills = broker.account(), broker.fills
    assert account.balance == pytest.approx(1e6 + sum(f.profit + f.commission + f.swap for f in fills), abs=1e-6)
    assert sum(position.lots for position in account.positions) == pytest.approx(sum(f.lots for f in fills))
