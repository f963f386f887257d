"""What the EA refuses, and its own caps."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bridge.expert import EXPERT_VERSION
from bridge.expert.envelope import seal
from bridge.expert.heartbeats import expert_problem, remove_halt

FLATTEN = 1


@pytest.mark.parametrize(
    "fields",
    [
        {"login": 1002},
        {"server": "Other-Demo"},
        {"instance": "other"},
        {"mode": "paper"},
        {"mode": "direct"},
        {"mode": "forecast"},
        {"sequence": 100},
        {"sequence": "1e3"},
        {"stop": "nan"},
        {"take_profit": ""},
    ],
    ids=str,
)
def test_signal_that_is_foreign_replayed_or_malformed_is_ignored(desk, fields):
    desk.hold(0.1)
    desk.signal(-0.1, **fields)
    desk.run()
    desk.expert.restart()
    desk.run(3)
    assert (desk.lots(), len(desk.sent())) == ([0.1], 1)


@pytest.mark.parametrize("lots", ["", "abc", "0,1", "inf", "1e999", "-", ".", "0.1.1"])
def test_unreadable_lots_are_not_taken_for_flat(desk, lots):
    desk.hold(0.1)
    desk.signal(0)
    desk.path.write_bytes(seal("signal", (dict(desk.fields) | {"lots": lots}).items()))
    desk.run()
    assert desk.lots() == [0.1]


def test_no_cut_or_changed_byte_gets_through(desk):
    whole = desk.signal(0.1)

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.integers(0, len(whole) - 1), st.integers(0, 255))
    def check(place, change):
        desk.path.unlink()
        desk.path.write_bytes(whole[:place] + (bytes([whole[place] ^ change]) + whole[place + 1 :] if change else b""))
        desk.expert.tick()
        assert desk.sent() == []

    check()
    desk.path.write_bytes(whole)
    desk.run()
    assert desk.lots() == [0.1]


@pytest.mark.parametrize(("padding", "lots"), [(200_000, [0.1]), (270_000, [])])
def test_unknown_keys_are_ignored_up_to_the_size_limit(desk, padding, lots):
    desk.signal(0.1)
    desk.path.write_bytes(seal("signal", [*desk.fields, ("novelty", "x" * padding)]))
    desk.run()
    assert desk.lots() == lots


def test_forecast_of_another_timeframe_does_not_outdate_the_target(desk):
    desk.signal(0.1)
    desk.signal(0, timeframe="D1", mode="forecast")
    desk.run()
    assert desk.lots() == [0.1]


def test_target_from_before_a_spell_of_direct_execution_is_not_acted_on(desk):
    desk.signal(0)
    desk.run()
    desk.standin.open_position("EURUSD", 0.1, 0.5, magic=desk.identity.magic)
    desk.signal(0.1, timeframe="H4", mode="direct")
    desk.run()
    assert desk.sent() == []


@pytest.mark.parametrize(
    ("lots", "fields", "status", "words"),
    [
        (0.1, {"expiry": 1}, "expired", "has passed"),
        (0.1, {"expiry": 0}, "done", "no position to keep"),
        (0.1, {"issued": 2_000_000_000}, "waiting", "no fresh quote"),
        (0.1, {"max_spread": "0.0"}, "waiting", "spread"),
        (0.1, {"highest_price": "0.5"}, "waiting", "too far"),
        (-0.1, {"lowest_price": "5.0"}, "waiting", "too far"),
        (0.1, {"stop": "5.0"}, "waiting", "stop is too near"),
        (0.1, {"stop": "0.0"}, "refused", "no stop"),
        (0.009, {}, "refused", "minimum"),
        (-1.01, {}, "refused", "above the EA's cap of 1.00"),
    ],
)
def test_entry_outside_its_terms_is_not_sent(desk, lots, fields, status, words):
    desk.signal(lots, **fields)
    desk.run()
    assert (desk.sent(), desk.ack()["status"]) == ([], status)
    assert words in desk.ack()["message"]


def test_stale_quote_opens_nothing(desk):
    desk.standin.change(frozen_at=desk.standin.true_utc)
    desk.signal(0.1)
    desk.halt()
    desk.run(70, step=10)
    remove_halt(desk.folder)
    desk.run()
    assert (desk.sent(), desk.ack()["message"]) == ([], "there is no fresh quote")


@pytest.mark.parametrize("error", [-7200, 7200])
def test_wrong_pc_clock_changes_nothing(desk, error):
    desk.stopwatch.pc_error = error
    assert desk.hold(0.1).volume == 0.1


def test_signal_above_the_cap_still_closes_the_other_side(desk):
    desk.hold(0.1)
    desk.signal(-2)
    desk.run()
    assert (desk.lots(), desk.ack()["status"]) == ([], "refused")


@pytest.mark.parametrize("mode", ["paper", "direct"])
def test_nothing_at_all_is_sent_in_another_mode(make_desk, mode):
    desk = make_desk(inputs={"WhenDead": FLATTEN})
    held = desk.hold(0.1)
    desk.mode = mode
    desk.standin.remove_stop(held.ticket)
    desk.halt(flatten=True)
    desk.run()
    desk.is_beating = False
    (desk.folder / "bridge.beat").unlink()
    desk.expert.restart()
    desk.run(200, step=10)
    assert len(desk.sent()) == 1
    assert f"drawing only: Barcast's mode is {mode}" in desk.expert.comment


def test_real_money_needs_the_input(make_desk):
    desk = make_desk(account_fields={"trade_mode": 2})
    desk.signal(0.1)
    desk.run()
    assert desk.sent() == []
    assert "real-money" in expert_problem(desk.folder, desk.stopwatch.utc())
    desk.expert.reinit(AllowRealMoney=True)
    desk.run(3)
    assert desk.lots() == [0.1]


@pytest.mark.parametrize(
    "change",
    [
        {"login": 1002},
        {"server": "Other-Live"},
        {"algo_trading": False},
        {"account_fields": {"trade_mode": 2}},
        {"account_fields": {"trade_allowed": False}},
        {"account_fields": {"trade_expert": False}},
    ],
    ids=str,
)
def test_account_is_checked_at_the_last_moment(desk, change):
    desk.signal(0.1)
    desk.expert.hook = lambda step: step.name == "expert.memory2" and desk.standin.change(**change)
    desk.run(5)
    assert desk.sent() == []


def test_state_follows_the_account_there_and_back(desk):
    desk.hold(0.1)
    desk.standin.change(login=1002)
    desk.signal(0)
    desk.run(3)
    assert desk.lots() == [0.1]
    desk.standin.change(login=1001)
    desk.run(3)
    assert desk.lots() == []


@pytest.mark.parametrize("is_readable", [True, False])
def test_halt_only_reduces(desk, is_readable):
    desk.hold(0.1)
    desk.halt() if is_readable else (desk.folder / "halt.control").write_bytes(b"")
    desk.signal(-0.1)
    desk.run()
    assert (desk.lots(), desk.ack()["message"]) == ([], "trading is halted")
    remove_halt(desk.folder)
    desk.run()
    assert desk.lots() == [-0.1]


def test_halt_that_comes_during_one_order_stops_the_next(desk):
    desk.signal(0.1)
    desk.signal(0.1, "GBPUSD")
    desk.expert.hook = lambda step: step.what == "send" and desk.halt()
    desk.run()
    assert len(desk.sent()) == 1


def test_flatten_works_with_barcast_dead_and_the_signal_does_not_reopen(either):
    either.hold(0.1)
    either.is_beating = False
    either.run(200, step=20)
    assert either.lots() == [0.1]
    either.halt(flatten=True)
    either.run(1)
    assert either.lots() == []
    remove_halt(either.folder)
    either.is_beating = True
    either.run(5)
    assert either.lots() == []


def test_heartbeat_that_was_already_there_is_no_sign_of_life(desk):
    desk.is_beating = False
    desk.signal(0.1)
    desk.expert.restart()
    desk.run(10)
    assert (desk.sent(), desk.ack()["message"]) == ([], "Barcast's heartbeat is not beating")


def test_dead_barcast_is_flattened_if_asked_even_after_a_restart_with_no_files(make_desk):
    desk = make_desk(inputs={"WhenDead": FLATTEN, "DeadAfterSeconds": 30})
    desk.hold(0.1)
    desk.is_beating = False
    (desk.folder / "bridge.beat").unlink()
    desk.path.unlink()
    desk.expert.restart()
    desk.run(29)
    assert desk.lots() == [0.1]
    desk.run(3)
    assert desk.lots() == []


@pytest.mark.parametrize("cause", ["offline", "asleep"])
def test_silence_that_is_not_barcast_s_fault_flattens_nothing(make_desk, cause):
    desk = make_desk(inputs={"WhenDead": FLATTEN, "DeadAfterSeconds": 30})
    desk.hold(0.1)
    desk.is_beating = False
    if cause == "offline":
        desk.standin.disconnect()
    desk.run(300, step=10 if cause == "offline" else 300)
    desk.standin.reconnect()
    desk.run(5)
    assert desk.lots() == [0.1]


def lose(desk, dollars):
    """On a lot of EURUSD, a dollar is 0.00001."""
    desk.standin.push_price("EURUSD", -dollars / 100_000)
    desk.run()


def test_daily_cap_closes_latches_and_lifts_at_the_broker_s_midnight(make_desk):
    desk = make_desk(start="2024-03-05 21:50:00")  # 23:50 at the broker
    desk.hold(1, distance=0.05)
    desk.is_beating = False
    lose(desk, 300)
    assert desk.lots() == [1]
    lose(desk, 200)
    assert desk.lots() == []
    desk.is_beating = True
    desk.standin.deposit(5000)
    desk.expert.restart()
    desk.signal(0.1, expiry=desk.standin.server_time + 3600)
    desk.run(5)
    assert (desk.lots(), desk.heartbeat()["problem"]) == ([], "the EA's daily loss cap is reached")
    assert desk.heartbeat()["capped"] == "1"
    desk.run(1200, step=30)
    assert desk.lots() == [0.1]


def test_daily_cap_counts_a_loss_made_while_the_ea_was_off_across_midnight(make_desk):
    desk = make_desk(start="2024-03-05 21:50:00")
    held = desk.hold(1, distance=0.05)
    desk.expert.kill()
    desk.run(1200, step=600)
    lose(desk, 700)
    desk.standin.close_position(held.ticket)
    desk.run()
    desk.signal(0.1)
    desk.expert.restart()
    desk.run(5)
    assert (desk.lots(), desk.ack()["message"]) == ([], "the EA's daily loss cap is reached")


@pytest.mark.parametrize("lag", [0, 20])
def test_withdrawal_is_no_loss_and_deposit_hides_none(make_desk, lag):
    desk = make_desk(history_lag_seconds=lag)
    desk.hold(1, distance=0.05)
    desk.standin.withdraw(3000)
    desk.run(30)
    assert desk.lots() == [1]
    desk.standin.deposit(9000)
    lose(desk, 600)
    desk.run(25)
    assert desk.lots() == []


def test_heartbeat_tells_barcast_that_all_is_well(desk):
    first = desk.heartbeat()
    desk.run(1)
    assert first["version"] == EXPERT_VERSION
    assert first["beat"] != desk.heartbeat()["beat"]
    assert expert_problem(desk.folder, desk.stopwatch.utc()) == ""
    assert desk.expert.comment == f"Barcast {EXPERT_VERSION} | live | trading"


@pytest.mark.parametrize(
    "inputs", [{"Instance": ""}, {"MaxLots": 0}, {"MaxDailyLossPercent": -1}, {"DeadAfterSeconds": 0}], ids=str
)
def test_senseless_input_stops_the_start_with_a_reason(desk, inputs):
    desk.expert.restart(**inputs)
    assert not desk.expert.is_running
    assert desk.expert.log[-1].startswith("Barcast: ")
