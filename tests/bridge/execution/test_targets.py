"""Reaching a target on a broker that behaves. Each test runs for both executors, on both kinds of account."""

import pytest

from tests.bridge.execution.judge import Judge
from tests.bridge.execution.stage import MAGIC, lots_of

FOK, IOC, RETURN = 0, 1, 2
REQUEST, INSTANT, MARKET, EXCHANGE = 0, 1, 2, 3


def test_an_entry_carries_its_stop_and_take_profit_and_is_sent_once(staged):
    stage = staged(settings={"strategy": {"name": "follow", "reward_to_risk": 2}}).next_bar(1).wait(90)
    position = stage.position
    assert (stage.held, stage.answers) == ([0.3], [10009])
    # 1.5 deviations of 0.3% below, and twice as far above.
    assert position.sl == pytest.approx(position.price_open * (1 - 0.0045), abs=3e-4)
    assert position.tp == pytest.approx(position.price_open * (1 + 0.009), abs=6e-4)
    assert stage.rows("SELECT lots, price, cause FROM fills") == [(0.3, position.price_open, "signal")]


@pytest.mark.parametrize("side", [1, -1])
def test_a_held_position_keeps_its_size_and_take_profit_and_its_stop_only_tightens(staged, side):
    stage = staged(settings={"strategy": {"name": "follow", "reward_to_risk": 2, "trailing_stop": True}}).next_bar(side)
    first = stage.position
    stage.model.deviation = 0.001
    tighter = stage.next_bar().position
    stage.model.deviation = 0.006
    last = stage.next_bar().position
    assert side * (tighter.sl - first.sl) > 0.002
    assert (last.ticket, lots_of(last), last.sl, last.tp) == (first.ticket, side * 0.3, tighter.sl, first.tp)


def test_a_flat_target_closes_by_ticket(staged):
    stage = staged().next_bar(-1)
    ticket = stage.position.ticket
    assert stage.next_bar(0).held == []
    assert [sent.request["position"] for sent in stage.standin.requests()] == [0, ticket]
    Judge(stage).check_history().check_rest()


@pytest.mark.parametrize("fifo", [False, True])
def test_a_reversal_is_a_close_and_then_an_entry(staged, fifo):
    stage = staged(account_fields={"fifo_close": fifo}).next_bar(1).next_bar(-1)
    assert stage.held == [-0.3]
    assert [(lots_of(deal), deal.entry) for deal in stage.standin.deals()] == [(0.3, 0), (-0.3, 1), (-0.3, 0)]


@pytest.mark.parametrize(
    ("execution", "mask", "filling"),
    [(MARKET, 1, FOK), (MARKET, 2, IOC), (MARKET, 3, FOK), (EXCHANGE, 2, IOC), (EXCHANGE, 0, RETURN)],
)
def test_the_filling_mode_is_one_that_the_symbol_allows(staged, execution, mask, filling):
    stage = staged({"trade_exemode": execution, "filling_mode": mask}).next_bar(1).next_bar(-1)
    assert stage.held == [-0.3]
    assert [sent.request["type_filling"] for sent in stage.standin.requests() if sent.deal] == [filling] * 3
    assert not mask or 10030 not in stage.answers


@pytest.mark.parametrize("execution", [REQUEST, INSTANT])
def test_request_and_instant_execution_get_the_price(staged, execution):
    stage = staged({"trade_exemode": execution, "filling_mode": 0}).next_bar(1).next_bar(-1)
    assert (stage.held, stage.answers) == ([-0.3], [10009] * 3)


def test_an_unsupported_filling_mode_moves_on_to_the_next(staged):
    stage = staged({"filling_mode": 3})
    stage.standin.fail_order("refuse", 10030)
    assert stage.next_bar(1).held == [0.3]
    assert [(sent.request["type_filling"], sent.retcode) for sent in stage.entries] == [(FOK, 10030), (IOC, 10009)]


@pytest.mark.parametrize(
    ("fields", "held"),
    [
        ({"volume_step": 0.25, "volume_min": 0.25}, [0.25]),
        ({"volume_min": 0.5}, []),
        ({"volume_max": 0.2}, [0.2]),
        ({"volume_limit": 0.1}, [0.1]),
    ],
)
def test_lots_keep_to_the_symbols_step_minimum_and_maximum(staged, fields, held):
    stage = staged(fields).next_bar(1)
    assert (stage.held, stage.answers) == (held, [10009] * len(held))


def test_a_position_above_the_largest_order_is_closed_in_parts_that_can_all_be_ordered(staged):
    stage = staged().next_bar(1)
    stage.standin.change(symbol_fields={"EURUSD": {"volume_max": 0.25, "volume_min": 0.1}})
    assert stage.begin().next_bar(0, seconds=10).held == []
    assert [sent.request["volume"] for sent in stage.standin.requests()] == [0.3, 0.2, 0.1]


def test_an_excess_below_the_smallest_order_is_closed_by_the_smallest_order(staged):
    stage = staged({"filling_mode": 0, "trade_exemode": EXCHANGE, "volume_min": 0.1})
    stage.standin.fail_order("partial", share=0.9, after=320)
    assert stage.next_bar(1).next_bar().held == [0.27]
    assert stage.wait(120).held == [0.2]


def test_stops_keep_beyond_the_stops_level(staged):
    stage = staged({"trade_stops_level": 700}, balance=50_000).next_bar(1)
    stage.model.deviation = 0.0005
    assert stage.next_bar().held == [0.3]
    assert stage.standin.quote("EURUSD").bid - stage.position.sl > 0.007
    assert set(stage.answers) == {10009}


def test_a_frozen_position_is_closed_once_it_thaws(staged):
    stage = staged().next_bar(1)
    stage.standin.change(symbol_fields={"EURUSD": {"trade_freeze_level": 2000}})
    assert stage.next_bar(0).wait(60).held == [0.3]
    stage.standin.change(symbol_fields={})
    assert stage.wait(70).held == []


def test_stops_lie_on_a_coarse_tick_grid(staged):
    stage = staged({"trade_tick_size": 0.00025}).next_bar(-1)
    stage.model.deviation = 0.001
    assert (stage.next_bar().held, stage.answers) == ([-0.3], [10009, 10009])
    assert [round(sent.request["sl"] * 1e5) % 25 for sent in stage.standin.requests()] == [0, 0]


def test_a_position_whose_ticket_rolls_over_is_still_managed(staged):
    stage = staged().next_bar(1)
    first = stage.position
    ticket = stage.standin.roll_over(first.ticket)
    stage.model.deviation = 0.001
    assert stage.next_bar().position.sl > first.sl
    assert stage.next_bar(0).held == []
    assert [sent.request["position"] for sent in stage.standin.requests()] == [0, ticket, ticket]


def test_a_stopped_out_signal_does_not_reopen_even_after_restarts(staged):
    stage = staged().next_bar(1)
    stage.standin.push_price("EURUSD", -0.01, seconds=2, after=1)
    assert stage.wait(30).held == []
    if stage.expert:
        stage.expert.restart()
    assert (stage.begin().wait(100).held, len(stage.entries)) == ([], 1)
    assert stage.rows("SELECT lots, cause FROM fills") == [(0.3, "signal"), (-0.3, "stop")]


@pytest.mark.parametrize("lag", [0, 15])
def test_after_a_close_by_hand_the_direction_stays_shut_until_the_view_flips(staged, lag):
    stage = staged(history_lag_seconds=lag).next_bar(1).wait(290)
    stage.standin.close_position(stage.position.ticket)
    assert stage.next_bar().next_bar().next_bar(0).next_bar(1).held == []
    assert stage.rows("SELECT lots, cause FROM fills") == [(0.3, "signal"), (-0.3, "manual")]
    assert stage.next_bar(-1).held == [-0.3]
    assert stage.next_bar(1).wait(20).held == [0.3]


def test_a_part_closed_by_hand_is_not_topped_up(staged):
    stage = staged().next_bar(1)
    stage.standin.close_position(stage.position.ticket, 0.1)
    assert stage.wait(90).next_bar().held == [0.2]
    assert stage.next_bar(0).held == []


@pytest.mark.parametrize("magic", [0, 77])
def test_a_foreign_position_is_untouched_and_blocks_its_symbol_on_a_netting_account(staged, magic):
    stage = staged()
    ticket = stage.standin.open_position("EURUSD", -0.5, magic=magic)
    assert stage.next_bar(1).held == ([-0.5] if stage.is_netting else [-0.5, 0.3])
    assert stage.next_bar(0).held == [-0.5]
    assert stage.standin.positions()[0].sl == 0
    stage.standin.close_position(ticket)
    assert stage.next_bar(1).held == [0.3]


@pytest.mark.parametrize("lag", [0, 15])
def test_adding_by_hand_makes_a_netted_position_the_persons(staged, lag):
    stage = staged(history_lag_seconds=lag).next_bar(1).wait(290)
    stage.standin.add_to_position(stage.position.ticket, 0.1)
    assert stage.next_bar(0).wait(120).held == ([0.4] if stage.is_netting else [0.1])


@pytest.mark.parametrize("account", ["netting"])
def test_a_part_closed_and_added_again_by_hand_makes_the_position_the_persons(staged):
    stage = staged(history_lag_seconds=15).next_bar(1).wait(290)
    stage.standin.close_position(stage.position.ticket, 0.1)
    stage.standin.add_to_position(stage.position.ticket, 0.1)
    assert (stage.next_bar(0).wait(120).held, len(stage.answers)) == ([0.3], 1)


def test_fifo_closes_the_oldest_first(staged):
    stage = staged(account_fields={"fifo_close": True}).next_bar(1)
    first = stage.position
    second = stage.standin.open_position("EURUSD", 0.2, first.sl, magic=MAGIC)
    stage.judged = False  # the second position is planted with Barcast's magic number
    assert sum(stage.wait(20).held) == pytest.approx(0.3)
    assert stage.next_bar(0, seconds=10).held == []
    assert [sent.request["position"] for sent in stage.standin.requests()][:3] == [0, first.ticket, first.ticket]
    assert stage.standin.requests()[-1].request["position"] == second
    assert set(stage.answers) == {10009}
