"""A broker that refuses, fills in part, says nothing or lags. Each test runs for both executors and both accounts."""

import pytest

from tests.bridge.execution.judge import Judge
from tests.bridge.execution.stage import FILLINGS
from tests.standin.checks import DEAL, SLTP


@pytest.mark.parametrize("code", [10004, 10015, 10018, 10020, 10021, 10024, 10027, 10029])
def test_an_answer_that_rules_out_a_fill_is_tried_again(staged, code):
    stage = staged()
    stage.standin.fail_order("refuse", code, times=2)
    assert (stage.next_bar(1, seconds=10).held, stage.answers) == ([0.3], [code, code, 10009])


@pytest.mark.parametrize("code", [10006, 10014, 10016, 10019, 10036, 10044])
def test_a_refusal_drops_an_entry_but_not_a_close(staged, code):
    stage = staged()
    stage.standin.fail_order("refuse", code)
    assert (stage.next_bar(1).wait(100).held, stage.answers) == ([], [code])
    assert any(str(code) in message for message in stage.column("SELECT message FROM events"))
    assert stage.next_bar().held == [0.3]
    stage.standin.fail_order("refuse", code, times=3)
    assert stage.next_bar(0, seconds=15).held == []


@pytest.mark.parametrize("code", [10012, 10031, 10999, -10005, "hang", "crash"])
@pytest.mark.parametrize(("fills", "after"), [(True, 0), (True, 30), (False, 0)])
def test_an_entry_of_unknown_outcome_is_never_sent_again(staged, code, fills, after):
    stage = staged()
    stage.standin.fail_order("timeout", code, fills=fills, after=after)
    stage.next_bar(1)
    if stage.expert and not stage.expert.is_running:
        stage.expert.restart()
    assert (stage.wait(150).held, len(stage.entries)) == ([0.3] if fills else [], 1)
    Judge(stage).check_history().check_rest()


def test_a_late_entry_holds_back_the_next_signals(staged):
    stage = staged(shut=["EURUSD"]).next_bar(1).wait(240)
    stage.standin.fail_order("timeout", after=30)
    stage.standin.change(shut=[], positions_lag_seconds=15, history_lag_seconds=15)
    assert stage.next_bar().wait(120).held == [0.3]
    assert len(stage.standin.deals()) == 1


@pytest.mark.parametrize(("fills", "after"), [(True, 0), (True, 30), (False, 0)])
def test_a_reversal_survives_a_close_that_times_out(staged, fills, after):
    stage = staged().next_bar(1)
    stage.standin.fail_order("timeout", fills=fills, after=after)
    assert stage.next_bar(-1).wait(90).held == [-0.3]
    assert len(stage.standin.deals()) == 3


def test_a_late_close_cannot_land_on_the_next_position(staged):
    stage = staged().next_bar(1)
    stage.standin.fail_order("timeout", after=30)
    stage.next_bar(-1).standin.push_price("EURUSD", -0.01, seconds=1, after=1)
    assert stage.wait(150).held == [-0.3]
    assert stage.position.sl > 0
    history = stage.standin.position_history()
    assert max(position.volume for _, positions in history for position in positions) == 0.3


def test_a_late_entry_that_meets_a_persons_position_leaves_nothing_stuck(staged):
    stage = staged()
    stage.standin.fail_order("timeout", after=30)
    stage.next_bar(1).standin.open_position("EURUSD", -0.1)
    assert stage.wait(90).held == ([0.2] if stage.is_netting else [-0.1, 0.3])
    assert len(stage.answers) == 1
    stage.standin.close_position(stage.standin.positions()[0].ticket)
    assert stage.wait(90).next_bar(-1).held == [-0.3]


def test_what_a_late_close_leaves_of_a_persons_position_is_not_orphaned(staged):
    stage = staged().next_bar(1)
    stage.standin.fail_order("timeout", after=30)
    stage.next_bar(0).standin.close_position(stage.position.ticket)
    stage.standin.open_position("EURUSD", 0.1)
    assert stage.wait(90).held == ([] if stage.is_netting else [0.1])


def test_a_late_close_is_not_sent_again_when_the_ticket_rolls_over(staged):
    stage = staged().next_bar(1)
    stage.standin.fail_order("timeout", after=30)
    stage.next_bar(0).standin.roll_over(stage.position.ticket)
    assert (stage.wait(90).held, len(stage.standin.deals())) == ([], 2)


@pytest.mark.parametrize(("fills", "held"), [(True, [0.3]), (False, [])])
def test_a_placed_order_is_awaited_for_as_long_as_it_works(staged, fills, held):
    stage = staged()
    stage.standin.fail_order("placed", fills=fills, after=200)
    stage.next_bar(1).wait(190)
    assert (stage.held, len(stage.entries)) == ([], 1)
    assert stage.wait(20).held == held


def test_an_entry_that_fills_after_its_signal_is_gone_is_closed(staged):
    stage = staged()
    stage.standin.fail_order("placed", after=320)
    assert (stage.next_bar(1).next_bar(0).wait(30).held, len(stage.standin.deals())) == ([], 2)


@pytest.mark.parametrize(("filling", "held"), [("fok", []), ("ioc", [0.15]), ("return", [0.3])])
def test_a_partial_entry_is_not_topped_up(staged, filling, held):
    stage = staged(FILLINGS[filling])
    stage.standin.fail_order("partial", after=20)
    assert stage.next_bar(1).wait(120).held == held
    assert len([answer for answer in stage.answers if answer != 10030]) == 1
    Judge(stage).check_history().check_rest()


@pytest.mark.parametrize("lag", [0, 15])
@pytest.mark.parametrize(("filling", "deals"), [("fok", 2), ("ioc", 3), ("return", 3)])
def test_a_partial_close_is_finished_and_never_overshoots(staged, filling, deals, lag):
    stage = staged(FILLINGS[filling], positions_lag_seconds=lag, history_lag_seconds=lag).next_bar(1)
    stage.standin.fail_order("partial", after=20)
    assert stage.next_bar(0).wait(25).held == []
    assert (stage.wait(90).held, len(stage.standin.deals())) == ([], deals)


@pytest.mark.parametrize(("effect", "fills"), [("bare", [0.3]), ("split", [0.1, 0.1, 0.1])])
def test_fills_come_from_the_deals_and_not_from_the_result(staged, effect, fills):
    stage = staged()
    stage.standin.fail_order(effect)
    price = stage.next_bar(1).wait(90).position.price_open
    assert (stage.held, len(stage.entries)) == ([0.3], 1)
    assert stage.rows("SELECT lots, price FROM fills") == [(lots, pytest.approx(price)) for lots in fills]


@pytest.mark.parametrize(("positions", "deals"), [(15, 0), (0, 15), (15, 15)])
def test_lagging_positions_and_deals_cause_no_second_order(staged, positions, deals):
    stage = staged(positions_lag_seconds=positions, history_lag_seconds=deals)
    assert stage.next_bar(1, seconds=40).held == [0.3]
    assert stage.next_bar(-1, seconds=60).held == [-0.3]
    assert (len(stage.entries), len(stage.standin.deals())) == (2, 3)
    Judge(stage).check_history().check_rest()


def test_a_stop_that_the_broker_drops_is_set_at_once(staged):
    stage = staged()
    stage.standin.fail_order("drop_stop")
    assert stage.next_bar(1, seconds=1).position.sl == stage.entries[0].request["sl"]


def test_a_removed_stop_is_restored_no_looser_even_at_a_bars_close(staged):
    stage = staged().next_bar(1).wait(295).tick()
    before = stage.position
    stage.standin.remove_stop(before.ticket)
    stage.model.deviation = 0.006
    assert stage.tick(2).position.sl == before.sl
    assert stage.column("SELECT count(*) FROM signals WHERE lots > 0") == [2]


def test_a_position_whose_stop_cannot_be_restored_is_closed(staged):
    stage = staged().next_bar(1)
    stage.standin.fail_order("refuse", 10016, action=SLTP, times=None)
    stage.standin.remove_stop(stage.position.ticket)
    assert stage.tick(12).held == []
    assert len(stage.wait(60).entries) == 1


def test_a_position_that_cannot_be_closed_still_gets_its_stop_back(staged):
    stage = staged().next_bar(1)
    stage.standin.fail_order("refuse", 10045, action=DEAL, times=None)
    before = stage.next_bar(0).wait(30).position
    stage.standin.remove_stop(before.ticket)
    assert stage.tick(3).position.sl == before.sl


@pytest.mark.parametrize(("shut_for", "held"), [(120, [0.3]), (300, [])])
def test_a_shut_market_is_tried_until_the_expiry(staged, shut_for, held):
    stage = staged(shut=["EURUSD"]).next_bar(1)
    stage.views["EURUSD"] = 0
    stage.wait(shut_for).standin.change(shut=[])
    assert stage.wait(70).held == held
    assert 5 <= stage.answers.count(10018) <= 15


def test_a_wide_spread_is_waited_out_until_the_expiry(staged):
    """The spread is eight times as wide from 23:55 to 00:05."""
    risk = {"max_lots": 0.3, "risk_per_trade_percent": 2, "max_spread_points": 30}
    stage = staged(settings={"risk": risk}, start="2024-01-09 23:53").next_bar(1).next_bar().wait(285)
    assert stage.answers == []
    assert any("the spread is too wide" in message for message in stage.column("SELECT message FROM events"))
    stage.views["EURUSD"] = 0
    assert stage.wait(60).answers == []
    assert stage.next_bar(1).held == [0.3]


def test_an_entry_waits_for_the_price_to_come_back_within_its_bounds(staged):
    stage = staged(shut=["EURUSD"]).next_bar(1)
    stage.standin.push_price("EURUSD", 0.002, seconds=60)
    stage.standin.change(shut=[])
    assert stage.wait(55).held == []
    assert stage.wait(15).held == [0.3]
