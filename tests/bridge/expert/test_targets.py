"""Reaching a target at brokers of every kind."""

import zlib

import pytest

from bridge.mt5.orders import outcome_of
from strategies.orders import Status
from tests.bridge.expert.conftest import DEAL, NETTING, SLTP
from tests.standin import FX_PAIRS


def test_signal_opens_once_with_its_stop_and_is_acknowledged(either):
    held = either.hold(0.29, take_profit="9.0")
    either.run(90, step=10)
    assert (held.volume, held.sl, held.tp) == (0.29, either.stop, 9.0)
    assert held.magic == zlib.crc32(b"barcast-live") & 0x7FFFFFFF
    assert len(either.sent()) == 1
    (deal,) = either.standin.deals()
    ack = either.ack()
    assert (ack["id"], ack["status"], ack["retcode"], float(ack["lots"])) == ("EURUSD-101", "done", "10009", 0.29)
    assert [tuple(map(float, fill.split(","))) for fill in ack["fills"]] == [(deal.ticket, 0.29, deal.price)]


def test_reversal_closes_by_ticket_and_then_opens(either):
    held = either.hold(0.1)
    either.hold(-0.2)
    assert either.lots() == [-0.2]
    assert [(sent["position"], sent["volume"]) for sent in either.sent()] == [(0, 0.1), (held.ticket, 0.1), (0, 0.2)]


def test_position_shrinks_to_a_smaller_target_and_never_grows(either):
    either.hold(0.3)
    either.hold(0.1)
    assert either.lots() == [0.1]
    either.hold(0.5)
    assert either.lots() == [0.1]
    either.signal(0)
    either.run()
    assert either.lots() == []


def test_one_chart_serves_28_symbols_in_one_timer_event(either):
    for symbol in FX_PAIRS:
        either.signal(0.01, symbol)
    either.run(1)
    assert sorted(held.symbol for held in either.standin.positions()) == sorted(FX_PAIRS)


def test_stop_only_tightens_and_keeps_the_take_profit(either):
    either.hold(-0.1, take_profit="0.5")
    tight = either.hold(-0.1, distance=0.003, opens=False)
    assert (tight.sl, tight.tp) == (either.stop, 0.5)
    assert either.hold(-0.1, distance=0.01, opens=False).sl == tight.sl


def test_position_is_closed_when_the_price_is_through_its_new_stop(either):
    either.hold(0.1)
    either.signal(0.1, distance=-0.002, opens=False)
    either.run()
    assert either.lots() == []


def test_stop_within_the_stops_level_waits(make_desk):
    desk = make_desk(symbol_fields={"EURUSD": {"trade_stops_level": 300}})
    held = desk.hold(0.1)
    assert desk.hold(0.1, distance=0.001, opens=False).sl == held.sl
    assert (desk.sent(SLTP), desk.ack()["status"]) == ([], "waiting")


@pytest.mark.parametrize("file", ["whole", "gone", "torn"])
def test_missing_stop_is_restored_after_a_restart_with_barcast_dead(either, file):
    held = either.hold(0.1)
    either.expert.kill()
    either.is_beating = False
    if file != "whole":
        either.path.unlink() if file == "gone" else either.path.write_bytes(either.path.read_bytes()[:-30])
        (either.folder / "bridge.beat").unlink()
    either.standin.remove_stop(held.ticket)
    either.expert.restart()
    either.run(1)
    assert [position.sl for position in either.standin.positions()] == [held.sl]


def test_stop_that_the_broker_dropped_is_set_at_once(either):
    either.standin.fail_order("drop_stop")
    either.signal(0.1)
    either.run(1)
    assert [held.sl for held in either.standin.positions()] == [either.stop]


@pytest.mark.parametrize("code", [10016, 10021, 10009])
def test_position_whose_stop_cannot_be_set_is_closed(either, code):
    held = either.hold(0.1)
    either.standin.fail_order("refuse", code, action=SLTP, times=None)
    either.standin.remove_stop(held.ticket)
    either.run(12)
    assert (either.lots(), len(either.entries())) == ([], 1)


def test_own_position_with_no_known_stop_is_closed(either):
    either.standin.open_position("GBPUSD", 0.1, magic=either.identity.magic)
    either.run()
    assert either.lots("GBPUSD") == []


def test_fifo_account_closes_oldest_first(make_desk):
    desk = make_desk(account_fields={"fifo_close": True})
    tickets = []
    for _ in range(3):
        tickets.append(desk.standin.open_position("EURUSD", 0.1, 0.5, magic=desk.identity.magic))
        desk.stopwatch.sleep(1)
    desk.hold(0.05)
    assert [(sent["position"], sent["volume"]) for sent in desk.closes()] == list(
        zip(tickets, [0.1, 0.1, 0.05], strict=True)
    )


def test_hedging_leaves_other_positions_alone(desk):
    desk.standin.open_position("EURUSD", -0.3)
    desk.standin.open_position("EURUSD", 0.4, magic=7)
    desk.hold(0.1)
    desk.halt(flatten=True)
    desk.run()
    assert desk.lots() == [-0.3, 0.4]


def test_foreign_position_blocks_its_symbol_on_a_netting_account(make_desk):
    desk = make_desk(margin_mode=NETTING)
    ticket = desk.standin.open_position("EURUSD", -0.3)
    desk.hold(0.1)
    assert (desk.sent(), desk.ack()["message"]) == ([], "someone else's position holds the symbol")
    desk.standin.close_position(ticket)
    desk.run()
    assert desk.lots() == [0.1]


@pytest.mark.parametrize("lag", [0, 20])
def test_netted_position_that_someone_added_to_is_never_touched(make_desk, lag):
    desk = make_desk(margin_mode=NETTING, history_lag_seconds=lag)
    desk.standin.add_to_position(desk.hold(0.1).ticket, 0.2)
    desk.signal(0)
    desk.run(5)
    desk.expert.restart()
    desk.run(90, step=5)
    assert (desk.lots(), len(desk.sent())) == ([0.3], 1)


def test_position_is_still_ours_after_a_partial_close_by_hand_and_a_new_ticket(either):
    held = either.hold(0.3)
    either.standin.close_position(held.ticket, 0.1)
    either.standin.roll_over(held.ticket)
    either.run()
    assert either.lots() == [0.2]
    either.signal(0)
    either.run()
    assert either.lots() == []


@pytest.mark.parametrize(("mask", "execution", "filling"), [(1, 2, 0), (2, 2, 1), (0, 1, 0), (0, 3, 2), (4, 3, 2)])
def test_filling_mode_follows_the_symbol(make_desk, mask, execution, filling):
    desk = make_desk(symbol_fields={"EURUSD": {"filling_mode": mask, "trade_exemode": execution}})
    desk.hold(0.1)
    assert [sent["type_filling"] for sent in desk.sent()] == [filling]


def test_refused_filling_mode_moves_on_to_the_next(make_desk):
    desk = make_desk(symbol_fields={"EURUSD": {"filling_mode": 3}})
    desk.standin.fail_order("refuse", 10030)
    desk.hold(0.1)
    desk.standin.fail_order("refuse", 10030, times=None)
    desk.signal(0.1, "GBPUSD")
    desk.run(10)
    assert [sent["type_filling"] for sent in desk.sent()] == [0, 1, 1, 2, 0]
    assert desk.ack("GBPUSD")["status"] == "refused"


def test_volume_and_stop_are_rounded_towards_less_risk(make_desk):
    desk = make_desk(symbol_fields={"EURUSD": {"volume_step": 0.1, "volume_min": 0.1, "trade_tick_size": 0.0005}})
    held = desk.hold(0.39, stop="0.90012")
    assert (held.volume, held.sl) == (0.3, 0.9005)


def test_close_above_the_largest_volume_is_split(either):
    either.hold(0.5)
    either.standin.change(symbol_fields={"EURUSD": {"volume_max": 0.2}})
    either.signal(0)
    either.run()
    assert [sent["volume"] for sent in either.closes()] == [0.2, 0.2, 0.1]


def test_partial_fill_is_not_topped_up(either):
    either.standin.fail_order("partial", share=0.4)
    either.hold(0.5)
    either.run(120, step=10)
    assert (either.lots(), len(either.sent())) == ([0.2], 1)


def test_partial_close_goes_on_with_the_rest(either):
    either.hold(0.5)
    either.standin.fail_order("partial", share=0.4)
    either.signal(0)
    either.run()
    assert [sent["volume"] for sent in either.closes()] == [0.5, 0.3]


@pytest.mark.parametrize("effect", ["bare", "split"])
def test_fills_come_from_the_deals_and_not_from_the_reply(either, effect):
    either.standin.fail_order(effect)
    either.hold(0.3)
    assert [int(fill.split(",")[0]) for fill in either.ack()["fills"]] == [d.ticket for d in either.standin.deals()]


def test_every_return_code_is_treated_as_direct_execution_treats_it(desk):
    expected = {Status.ACCEPTED: "unknown", Status.UNKNOWN: "unknown", Status.RETRY: "waiting"}
    for code in [0, *range(10004, 10030), *range(10031, 10048)]:
        desk.standin.clear_order_faults()
        desk.standin.fail_order("refuse", code, times=None)
        desk.signal(0.1)
        desk.run(1)
        assert (desk.ack()["retcode"], desk.ack()["status"]) == (
            str(code),
            expected.get(outcome_of(code).status, "refused"),
        )
        desk.signal(0)
        desk.run(60, step=30)


def test_shut_market_is_retried_with_pauses_until_the_deadline(desk):
    desk.standin.change(shut=["EURUSD"])
    desk.signal(0.1, expiry=desk.standin.server_time + 40)
    desk.run(50)
    times = [sent.utc for sent in desk.standin.requests()]
    assert [time - times[0] for time in times] == [0, 1, 3, 7, 15, 31]
    assert desk.ack()["status"] == "expired"


def test_requote_is_retried_and_a_refusal_is_not(either):
    either.standin.fail_order("refuse", 10004)
    assert either.hold(0.1).volume == 0.1
    either.standin.fail_order("refuse", 10019)
    either.signal(0.1, "GBPUSD")
    either.run()
    either.expert.restart()
    either.run(5)
    assert (either.lots("GBPUSD"), either.ack("GBPUSD")["message"]) == ([], "the broker answered 10019")


@pytest.mark.parametrize("code", [10006, 10018, 10029, 10012])
def test_close_is_retried_whatever_the_answer(either, code):
    either.hold(0.1)
    either.standin.fail_order("refuse", code, action=DEAL, times=2)
    either.signal(0)
    either.run(140, step=5)
    assert (either.lots(), len(either.closes())) == ([], 3)
