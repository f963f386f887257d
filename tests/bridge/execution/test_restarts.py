"""Accounts, modes and processes that change under a position. Each test runs for both executors and both accounts."""

import shutil

import pytest

from core.errors import BarcastError
from tests.bridge.execution.crashes import Fuse, mortal
from tests.bridge.execution.judge import Judge
from tests.mql5 import Killed
from tests.standin.checks import DEAL
from tests.standin.package import Package

REAL = {"trade_mode": 2}


def other_than(mode):
    return "direct" if mode == "expert" else "expert"


def test_a_real_account_does_not_start_without_permission(staged):
    with pytest.raises(BarcastError, match="allow_real_money"):
        staged(account_fields=REAL)


def test_a_real_account_trades_only_with_the_executors_own_permission(staged):
    stage = staged(settings={"allow_real_money": True}, account_fields=REAL).next_bar(1)
    if stage.expert:
        assert stage.answers == []
        stage.expert.reinit(AllowRealMoney=True)
    assert stage.wait(70).held == [0.3]


def test_no_order_goes_to_an_account_that_was_switched_to_just_before(staged, monkeypatch):
    stage = staged(shut=["EURUSD"]).next_bar(1)
    sent, symbol_info = len(stage.answers), Package.symbol_info

    def switch_while_the_order_is_built(package, *arguments):
        stage.standin.change(login=2002, shut=[])
        return symbol_info(package, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Package, "symbol_info", switch_while_the_order_is_built)
        stage.wait(60)
    assert (stage.standin.scenario.login, len(stage.answers)) == (2002, sent)
    stage.standin.change(login=1001)
    assert stage.wait(100).held == [0.3]


def test_another_accounts_deals_stay_out_of_the_journal(staged, monkeypatch):
    stage, positions_get = staged(), Package.positions_get

    def switch_in_the_middle_of_a_look(package):
        stage.standin.change(login=2002)
        stage.standin.withdraw(5000)
        return positions_get(package)

    monkeypatch.setattr(Package, "positions_get", switch_in_the_middle_of_a_look)
    stage.runner.tick()
    assert "another account" in stage.runner.health.problem
    assert stage.rows("SELECT * FROM cash") == []


def test_a_change_of_mode_hands_the_position_over_and_only_one_executes(staged, mode):
    stage = staged(with_expert=True).next_bar(1)
    first = stage.position
    stage.launch(mode=other_than(mode)).wait(100)
    stage.model.deviation = 0.001
    assert (stage.next_bar().position.ticket, stage.held) == (first.ticket, [0.3])
    assert stage.next_bar(-1).wait(90).held == [-0.3]
    assert stage.answers == [10009] * 4  # the entry, the stop, the close and the new entry
    assert stage.column("SELECT count(*) FROM orders") == [1 if mode == "direct" else 3]


def test_a_change_of_mode_waits_for_the_others_order(staged, mode):
    stage = staged(with_expert=True)
    stage.standin.fail_order("placed", after=295)
    stage.standin.change(positions_lag_seconds=15, history_lag_seconds=15)
    stage.next_bar(1).wait(285).launch(mode=other_than(mode))
    assert stage.wait(150).held == [0.3]
    assert len(stage.entries) == 1


def test_the_new_executor_knows_a_stop_that_went_missing_during_the_change(staged, mode):
    stage = staged(with_expert=True).next_bar(1).wait(280)
    before = stage.position
    stage.launch(mode=other_than(mode)).wait(10).standin.remove_stop(before.ticket)
    stage.standin.fail_order("refuse", 10045, action=DEAL, times=None)
    stage.next_bar(0).model.deviation = 0.006
    assert stage.next_bar(1).wait(40).position.sl == before.sl


def test_restarts_of_either_side_change_nothing(staged):
    stage = staged().next_bar(1)
    for _ in range(2):
        stage.begin()
        if stage.expert:
            stage.expert.restart()
    assert (stage.held, stage.answers) == ([0.3], [10009])
    assert stage.next_bar(0).held == []


def test_a_fresh_home_takes_over_the_position_and_guards_its_stop_before_any_forecast(staged):
    stage = staged().next_bar(1)
    stage.stop()
    shutil.rmtree(stage.home.folder)
    stage.home.folder.mkdir()
    stage.judged = False  # the signal behind the position is gone
    before = stage.begin(markets=[{"symbol": "EURUSD", "timeframe": "M5", "cron": "0 20 * * *"}]).position
    stage.standin.remove_stop(before.ticket)
    assert stage.tick(2).position.sl == before.sl
    assert stage.column("SELECT lots FROM fills") == [0.3]


def test_fills_of_a_long_absence_reach_the_journal_although_the_history_loads_late(staged):
    stage = staged(shut=["EURUSD"]).next_bar(1)
    stage.stop()
    stage.standin.change(shut=[])
    if stage.expert:
        stage.wait(20)
    else:
        stage.judged = False  # stands for an order that was on its way
        stage.standin.open_position("EURUSD", 0.3, 1.0, magic=stage.standin.requests()[0].request["magic"])
    stage.standin.close_position(stage.position.ticket)
    stage.views["EURUSD"] = 0
    stage.skip_to("2024-01-12 10:31").standin.change(history_lag_seconds=10 * 86400)
    stage.launch().wait(60).standin.change(history_lag_seconds=0)
    assert stage.tick().rows("SELECT lots, cause FROM fills") == [(0.3, "signal"), (-0.3, "manual")]


@pytest.mark.parametrize(("mode", "account"), [("expert", "netting")])
@pytest.mark.parametrize("passes", [True, False])
def test_a_close_that_the_expert_cannot_record_waits_a_minute_at_most(staged, passes):
    stage = staged().next_bar(1)
    stage.expert.common.refuse("expert.memory*", None, "write")
    stage.standin.fail_order("timeout", after=20)
    stage.next_bar(0)
    if passes:
        stage.expert.common.clear_faults()
        stage.expert.restart()
    assert (stage.wait(90).held, len(stage.standin.deals())) == ([], 2)


def trade_through(stage):
    """An entry, a tighter stop and a reversal, on one-minute bars. Whoever is killed starts again at once."""
    for view, deviation in ((1, 0.003), (1, 0.001), *[(-1, 0.003)] * 4):
        stage.views["EURUSD"], stage.model.deviation = view, deviation
        for second in (0, 3, 6, 15, 25, 35, 45, 55):
            try:
                stage.tick(every=(second - stage.standin.server_time) % 60)
            except Killed:
                stage.launch()
            if stage.expert and not stage.expert.is_running:
                stage.expert.restart()
            if second > 6 and stage.held == [-0.3] and stage.runner.health.account and not stage.runner.health.problem:
                return


@pytest.mark.parametrize("account", ["netting"])  # where a second close would open the other side
@pytest.mark.parametrize(("mode", "side"), [("direct", "Barcast"), ("expert", "Barcast"), ("expert", "EA")])
def test_a_kill_at_each_write_and_send_in_turn_ends_in_the_same_position(staged, side):
    kinds = ["commit", "signal file", "order", "emptying its memory", "writing its memory"]
    for moment in range(1000):
        stage, own_fuse = staged(timeframe="M1", positions_lag_seconds=2, history_lag_seconds=2), Fuse()
        fuse = stage.expert.fuse if side == "EA" else own_fuse
        fuse.arm(moment, kinds)
        with mortal(own_fuse):
            trade_through(stage)
        fuse.disarm()
        assert stage.tick(5).held == [-0.3]
        Judge(stage).check_history().check_rest()
        stage.close()
        if not fuse.blown:
            break
    assert 15 < moment < 999
