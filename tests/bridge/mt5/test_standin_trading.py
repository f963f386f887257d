"""The stand-in's trade server behaves as MT5's does. A lot of EURUSD earns a dollar a point."""

import os
import random
import subprocess
import sys
from collections import Counter

import pytest

from tests.standin import ProcessStandIn, StandIn
from tests.standin.orders import EFFECTS
from tests.standin.package import Crash, Hang
from tests.stopwatch import FakeStopwatch, utc

NETTING = {"margin_mode": 0}
FOK, IOC, RETURN = 0, 1, 2


class Trader:
    def __init__(self, start="2024-03-05 10:00:00", eurusd=None, **scenario):
        self.stopwatch = FakeStopwatch(start)
        self.standin = StandIn(self.stopwatch, loading_seconds=0, symbol_fields={"EURUSD": eurusd or {}}, **scenario)
        self.mt5, self.sleep = self.standin.package(), self.stopwatch.sleep
        self.mt5.initialize()
        self.mt5.symbol_select("EURUSD")

    def bid(self, points=0):
        return round(self.mt5.symbol_info_tick("EURUSD").bid + points * 1e-5, 5)

    def request(self, lots, **fields):
        deal = {"action": 1, "symbol": "EURUSD", "volume": float(abs(lots)), "type": int(lots < 0)}
        return deal | {"type_filling": IOC, "magic": 7} | fields

    def deal(self, lots, **fields):
        return self.mt5.order_send(self.request(lots, **fields))

    def levels(self, ticket, **levels):
        return self.mt5.order_send({"action": 6, "position": ticket, **levels}).retcode

    def held(self):
        return [position.volume * (-1 if position.type else 1) for position in self.standin.positions()]

    def history(self):
        return self.mt5.history_deals_get(0, 2_000_000_000)


def test_a_round_trip_costs_the_spread_and_commission_and_leaves_its_records():
    trader = Trader(commission_per_lot=3.5)
    assert trader.mt5.order_check(trader.request(1)).margin == pytest.approx(trader.bid(10) * 1000)
    assert trader.held() == []
    result = trader.deal(1, comment="entry")
    (position,) = trader.mt5.positions_get()
    assert (result.retcode, result.price) == (10009, trader.bid(10))
    assert position.ticket == position.identifier == result.order != result.deal
    assert (position.magic, position.comment, position.reason, position.profit) == (7, "entry", 3, -10)
    assert position.time == utc("2024-03-05 12:00:00")
    closing = trader.deal(-1, position=position.ticket)
    assert [(deal.type, deal.entry, deal.profit, deal.commission) for deal in trader.history()] == [
        (2, 0, 10_000, 0),
        (0, 0, 0, -3.5),
        (1, 1, -10, -3.5),
    ]
    assert trader.mt5.account_info().balance == 9983
    assert [deal.ticket for deal in trader.mt5.history_deals_get(ticket=closing.order)] == [closing.deal]
    orders = trader.mt5.history_orders_get(position=position.identifier)
    assert [(order.ticket, order.state, order.magic) for order in orders] == [
        (result.order, 4, 7),
        (closing.order, 4, 7),
    ]


def test_netting_averages_reduces_and_reverses():
    trader = Trader(account_fields=NETTING)
    first = trader.deal(0.1, sl=trader.bid(-500))
    trader.standin.push_price("EURUSD", 0.004)
    trader.deal(0.3, sl=(stop := trader.bid(-100)), magic=8)
    trader.deal(-0.1)
    (position,) = trader.standin.positions()
    assert (position.ticket, position.volume, position.sl, position.magic) == (first.order, 0.3, stop, 8)
    assert position.price_open == pytest.approx(first.price + 0.003)
    reversal = trader.deal(-0.5)
    (position,), deal = trader.standin.positions(), trader.history()[-1]
    assert (trader.held(), position.ticket, position.identifier, position.sl) == (
        [-0.2],
        reversal.order,
        first.order,
        0,
    )
    assert (deal.entry, deal.volume, deal.profit, deal.position_id) == (2, 0.5, 27, first.order)


def test_a_reversal_that_cannot_be_paid_for_closes_nothing():
    trader = Trader(account_fields=NETTING)
    trader.deal(1)
    assert (trader.deal(-50).retcode, trader.held()) == (10019, [1])


@pytest.mark.parametrize(("account", "retcode", "held"), [(NETTING, 10009, [-0.1]), ({}, 10036, [])])
def test_closing_a_position_that_is_gone(account, retcode, held):
    trader = Trader(account_fields=account)
    trader.standin.close_position(ticket := trader.deal(0.1).order)
    assert (trader.deal(-0.1, position=ticket).retcode, trader.held()) == (retcode, held)


def test_hedging_closes_by_ticket_and_fifo_takes_the_oldest_first():
    trader = Trader(account_fields={"fifo_close": True})
    older, newer = trader.deal(0.1).order, trader.deal(0.2).order
    assert trader.deal(-0.2, position=newer).retcode == 10045
    assert trader.deal(-0.2, position=older).retcode == 10038
    trader.deal(-0.1, position=older)
    trader.deal(-0.2)
    assert trader.held() == [0.2, -0.2]


@pytest.mark.parametrize(
    ("setup", "fields", "retcode"),
    [
        ({}, {"type_filling": FOK}, 10030),
        ({"eurusd": {"filling_mode": 1}}, {}, 10030),
        ({"eurusd": {"filling_mode": 7}}, {"type_filling": RETURN}, 10030),
        ({"eurusd": {"trade_exemode": 1}}, {}, 10015),
        ({"eurusd": {"trade_exemode": 1}}, {"price": 1.0}, 10004),
        ({"eurusd": {"trade_exemode": 0}}, {"price": 1.0}, 10020),
        *(({}, {"volume": volume}, 10014) for volume in (0.0, -0.1, 0.015, 501.0, float("nan"))),
        ({"eurusd": {"volume_min": 0.2}}, {}, 10014),
        ({"eurusd": {"volume_limit": 0.05}}, {}, 10034),
        *(({}, {"sl": stop}, 10016) for stop in (2.0, -1.0, 1.000001, float("nan"))),
        ({"eurusd": {"trade_tick_size": 0.00005}}, {"sl": 1.00001}, 10016),
        ({"eurusd": {"trade_mode": 0}}, {}, 10017),
        ({"eurusd": {"trade_mode": 1}}, {"type": 1}, 10042),
        ({"eurusd": {"trade_mode": 2}}, {}, 10043),
        ({"eurusd": {"trade_mode": 3}}, {}, 10044),
        ({"start": "2024-03-09 10:00:00"}, {}, 10018),
        ({"shut": ["EURUSD"]}, {}, 10018),
        ({}, {"volume": 10.0}, 10019),
        ({}, {"symbol": "NOSUCH"}, 10013),
        ({"algo_trading": False}, {}, 10027),
        ({"account_fields": {"trade_allowed": False}}, {}, 10017),
        ({"connected": False}, {}, 10031),
    ],
)
def test_a_refused_order_changes_nothing(setup, fields, retcode):
    trader = Trader(**setup)
    assert trader.mt5.order_check(trader.request(0.1, **fields)).retcode == retcode
    assert (trader.deal(0.1, **fields).retcode, trader.held(), trader.standin.deals()) == (retcode, [], [])
    assert [sent.retcode for sent in trader.standin.requests()] == [retcode]


def test_with_the_trade_api_off_an_order_gives_none():
    trader = Trader(tradeapi_disabled=True)
    assert (trader.deal(0.1), trader.mt5.last_error()[0], trader.held()) == (None, -8, [])


def test_deviation_and_stops_level_hold_to_the_point():
    trader = Trader(eurusd={"trade_exemode": 1, "trade_stops_level": 50})
    assert trader.deal(0.1, price=trader.bid(4), deviation=5).retcode == 10004
    assert trader.deal(0.1, price=trader.bid(5), deviation=5, sl=trader.bid(-49)).retcode == 10016
    assert trader.deal(0.1, price=trader.bid(5), deviation=5, sl=trader.bid(-50)).retcode == 10009


def test_levels_are_set_together_and_freeze_near_the_price():
    trader = Trader(eurusd={"trade_freeze_level": 20})
    ticket = trader.deal(0.1, sl=trader.bid(-100), tp=trader.bid(100)).order
    assert [trader.levels(ticket, sl=trader.bid(-30)) for _ in range(2)] == [10009, 10025]
    assert (trader.standin.positions()[0].tp, trader.levels(ticket + 99, sl=1.0)) == (0, 10036)
    trader.standin.push_price("EURUSD", -0.00015)
    assert trader.levels(ticket, sl=1.0) == trader.deal(-0.1, position=ticket).retcode == 10029


def test_a_stop_fills_at_the_first_tick_beyond_it_whether_or_not_anyone_looks():
    watcher, absent = Trader(), Trader()
    stop = watcher.bid(-70)
    for trader in (watcher, absent):
        trader.deal(0.1, sl=stop)
    while watcher.bid() > stop:
        assert watcher.held() == [0.1]
        watcher.sleep(1)
    absent.mt5.shutdown()
    absent.sleep(86_400)
    deal = absent.standin.deals()[-1]
    assert (deal.price, deal.time) == (watcher.bid(), watcher.standin.server_time)
    assert (deal.reason, deal.magic, deal) == (4, 7, watcher.standin.deals()[-1])


@pytest.mark.parametrize(("lots", "take_profit", "distance", "reason"), [(0.1, 500, 0.01, 5), (8, None, -0.01, 6)])
def test_a_spike_closes_a_position_behind_a_disconnected_terminal(lots, take_profit, distance, reason):
    trader = Trader()
    trader.deal(lots, tp=trader.bid(take_profit) if take_profit else 0.0)
    trader.standin.disconnect()
    trader.standin.push_price("EURUSD", distance, seconds=1, after=7)
    trader.sleep(30)
    assert (trader.held(), len(trader.mt5.positions_get()), len(trader.history())) == ([], 1, 2)
    trader.standin.reconnect()
    deal = trader.history()[-1]
    assert (trader.mt5.positions_get(), deal.reason, deal.time) == ((), reason, utc("2024-03-05 12:00:07"))


def test_wednesday_night_costs_three_swaps():
    trader = Trader("2024-03-06 21:00:00")
    trader.deal(0.1)
    trader.sleep(7200)
    assert trader.standin.positions()[0].swap == pytest.approx(3 * -6.5 * 0.1)


def test_pushed_prices_agree_across_ticks_and_bars_and_reach_no_other_standin():
    trader, other, bids = Trader(), Trader(), []
    pushes = {30: {"distance": 0.01}, 120: {"distance": -0.03, "seconds": 70}}
    for second in range(300):
        bids.append(trader.bid())
        if second in pushes:
            trader.standin.push_price("EURUSD", **pushes[second])
            bids.append(trader.bid())
        forming = trader.mt5.copy_rates_from_pos("EURUSD", 5, 0, 1)[0].item()
        assert forming[1:5] == (bids[0], max(bids), min(bids), bids[-1])
        trader.sleep(1)
    assert trader.mt5.copy_rates_from_pos("EURUSD", 5, 1, 1)[0].item() == forming
    other.sleep(300)
    assert trader.bid() == other.bid(1000)


@pytest.mark.parametrize(
    ("effect", "fault", "retcode", "at_once", "working", "later"),
    [
        ("refuse", {"code": 10024}, 10024, [], 0, []),
        ("timeout", {}, 10012, [0.4], 0, [0.4]),
        ("timeout", {"code": 10031, "fills": False}, 10031, [], 0, []),
        ("timeout", {"after": 5}, 10012, [], 0, [0.4]),
        ("timeout", {"after": 5, "listed": True}, 10012, [], 1, [0.4]),
        ("placed", {"after": 5}, 10008, [], 1, [0.4]),
        ("placed", {"after": 5, "fills": False}, 10008, [], 1, []),
        ("partial", {"share": 0.25, "after": 5}, 10010, [0.1], 1, [0.4]),
    ],
)
def test_a_fault_strikes_once(effect, fault, retcode, at_once, working, later):
    trader = Trader(eurusd={"trade_exemode": 3})
    trader.standin.fail_order(effect, **fault)
    assert trader.deal(0.4, type_filling=RETURN).retcode == retcode
    trader.sleep(4)
    assert (trader.held(), len(trader.mt5.orders_get())) == (at_once, working)
    trader.sleep(2)
    assert (trader.held(), trader.mt5.orders_get(), trader.deal(0.1).retcode) == (later, (), 10009)


def test_an_order_can_fill_although_no_answer_comes():
    trader = Trader()
    for code in (-10005, "hang", "crash"):
        trader.standin.fail_order("timeout", code)
    assert (trader.deal(0.1), trader.mt5.last_error()[0]) == (None, -10005)
    for ending in (Hang, Crash):
        with pytest.raises(ending):
            trader.deal(0.1)
    assert trader.held() == [0.1] * 3


def test_odd_successes():
    trader = Trader()
    for effect in ("partial", "split", "bare", "drop_stop"):
        trader.standin.fail_order(effect)
    partial, split, bare, _ = (trader.deal(0.1, sl=1.0) for _ in range(4))
    assert (partial.retcode, partial.volume, trader.mt5.orders_get()) == (10010, 0.05, ())
    assert [deal.volume for deal in trader.mt5.history_deals_get(ticket=split.order)] == [0.03, 0.03, 0.04]
    assert (bare.retcode, bare.price, bare.deal) == (10009, 0, 0)
    assert [(held.volume, held.sl) for held in trader.standin.positions()] == [(0.05, 1), (0.1, 1), (0.1, 1), (0.1, 0)]


def test_a_removed_order_never_fills():
    trader = Trader()
    trader.standin.fail_order("placed", after=5)
    removal = {"action": 8, "order": trader.deal(0.1).order}
    assert [trader.mt5.order_send(removal).retcode for _ in range(2)] == [10009, 10013]
    trader.sleep(10)
    assert (trader.held(), trader.mt5.history_orders_get(ticket=removal["order"])[0].state) == ([], 2)


def test_positions_and_history_lag_independently():
    trader, seen = Trader(positions_lag_seconds=2, history_lag_seconds=3), []
    ticket = trader.deal(0.1).order
    trader.sleep(1)
    trader.standin.close_position(ticket)
    for _ in range(4):
        seen.append((len(trader.mt5.positions_get()), len(trader.mt5.history_deals_get(position=ticket))))
        trader.sleep(1)
    assert seen == [(0, 0), (1, 0), (0, 1), (0, 2)]
    assert [len(held) for _, held in trader.standin.position_history()] == [1, 0]


def test_what_a_person_does():
    trader = Trader(account_fields=NETTING)
    standin, first = trader.standin, trader.deal(0.3, sl=1.0).order
    ticket = standin.roll_over(first)
    assert trader.levels(first, sl=1.01) == 10036
    standin.close_position(ticket, 0.1)
    assert [(held.identifier, held.magic, held.sl) for held in standin.positions()] == [(first, 7, 1.0)]
    standin.add_to_position(ticket, 0.2)
    standin.remove_stop(ticket)
    standin.open_position("GBPUSD", -0.1, magic=99)
    standin.deposit(500)
    standin.withdraw(200)
    assert [(held.volume, held.magic, held.sl) for held in standin.positions()] == [(0.4, 0, 0), (0.1, 99, 0)]
    assert [(deal.magic, deal.reason) for deal in standin.deals()] == [(7, 3), (0, 0), (0, 0), (99, 3)]
    assert [deal.profit for deal in trader.history() if deal.type == 2] == [10_000, 500, -200]
    assert standin.account().balance == 10_299


def test_two_processes_share_an_account_that_outlives_them(tmp_path):
    standin = ProcessStandIn(tmp_path, account_fields=NETTING)
    standin.fail_order("timeout", "crash", skip=39)
    script = (
        "import MetaTrader5 as mt5; mt5.initialize()\n"
        "for _ in range(20): mt5.order_send(dict(action=1, symbol='EURUSD', volume=0.01, type_filling=1))"
    )
    children = [subprocess.Popen([sys.executable, "-c", script], env=os.environ | standin.environment) for _ in "ab"]
    assert sorted(child.wait(60) for child in children) == [0, 5]
    assert [position.volume for position in standin.positions()] == [0.4]
    assert len({deal.ticket for deal in standin.deals()}) == len(standin.requests()) == 40


@pytest.mark.parametrize("account", [NETTING, {}], ids=["netting", "hedging"])
def test_the_deals_explain_the_account_whatever_happens(account):
    for seed in range(40):
        draw, trader = random.Random(seed), Trader(account_fields=account, eurusd={"trade_exemode": 3})
        for _ in range(30):
            if draw.random() < 0.5:
                trader.standin.fail_order(draw.choice(sorted(EFFECTS)), after=draw.choice([None, 3, 30]))
            if draw.random() < 0.2:
                trader.standin.push_price("EURUSD", draw.uniform(-0.005, 0.005), seconds=draw.choice([None, 5]))
            lots = draw.choice([-1, 1]) * draw.choice([0.01, 0.1, 0.35, 4])
            ticket = draw.choice([0, *(held.ticket for held in trader.standin.positions())])
            stop = draw.choice([0.0, trader.bid(-100 if lots > 0 else 100)])
            trader.deal(lots, sl=stop, position=ticket, type_filling=draw.choice([IOC, RETURN]))
            trader.sleep(draw.uniform(0, 10))
        net = Counter()
        for deal in trader.standin.deals():
            net[deal.position_id] += round(100 * deal.volume) * (-1 if deal.type else 1)
        identifiers = [held.identifier for held in trader.standin.positions()]
        assert {key: lots / 100 for key, lots in net.items() if lots} == dict(
            zip(identifiers, trader.held(), strict=True)
        )
        assert sum(deal.profit for deal in trader.history()) == pytest.approx(trader.mt5.account_info().balance)
