"""Fills, rejections, halts and the summary, from the real loop to a web server."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bridge.live import instances as intervention
from tests.bridge.reporting.alerts.watched import WatchedRig, WatchedStage
from tests.mql5 import build
from tests.standin.scenario import FX_PAIRS
from tests.trading import Scripted


@pytest.fixture(params=["direct", "expert"])
def stage(request, tmp_path, web):
    program = build() if request.param == "expert" else None
    with closing(WatchedStage(tmp_path, request.param, "hedging", "2024-01-09 10:33", program=program)) as stage:
        stage.watch(web.url).begin().tick(5)
        assert web.headlines == ["started"]
        web.forget()
        yield stage


def test_a_paper_trade_is_told_with_its_stop_and_its_result(tmp_path, web):
    rig = WatchedRig(tmp_path, model=Scripted(deviation=0.01)).watch(web.url).start()
    [position] = rig.positions
    assert web.bodies[0]["title"] == "[PAPER] Barcast paper: started, 1 fill"
    assert f"Bought {position.lots:g} EURUSD at {position.open_price:.6g}, stop {position.stop:.6g}" in web.text
    rig.standin.push_price("EURUSD", -0.05)
    rig.tick(8)
    assert f": {rig.runner.health.account.balance - 10_000:+.2f} USD in all" in web.bodies[1]["message"]
    assert "its stop was hit" in web.bodies[1]["message"]


def test_28_fills_at_one_close_are_one_message(tmp_path, web):
    risk = {"risk_per_trade_percent": 0.02}
    settings = {"markets": [f"{pair} H1" for pair in FX_PAIRS], "risk": risk, "paper": {"balance": 1e6}}
    model = Scripted(lambda bars: float(bars.last_time % 86400 == 36000), 0.01)
    rig = WatchedRig(tmp_path, "2024-01-09 10:59:40", settings, model, history_days=8).watch(web.url).start().tick(16)
    assert web.headlines == ["started", "28 fills"]
    assert all(f" {pair} at " in web.text for pair in FX_PAIRS)
    assert len(rig.positions) == 28


def test_turning_alerts_on_sends_no_history_and_a_restart_sends_what_it_missed(tmp_path, web):
    rig = WatchedRig(tmp_path, model=Scripted(deviation=0.01)).start()
    assert len(rig.positions) == 1
    rig.watch(web.url).start()
    assert web.headlines == ["started"]
    rig.model.edge = lambda bars: 0.0
    rig.standin.push_price("EURUSD", -0.05, after=3600, seconds=600)
    rig.skip_to("2024-01-09 18:10").watch(web.url).start()
    assert web.headlines[1:] == ["started, 1 fill"]
    assert "2024-01-09 11:30:00\nClosed long" in web.text
    assert web.text.count("ended without warning") == 1
    rig.monitor.close("", 5)
    rig.watch(web.url).start()
    assert web.headlines[2:] == ["stopped", "started"]
    assert web.text.count("ended without warning") == 1


def test_a_deal_that_comes_after_a_later_one_is_told(tmp_path, web):
    rig = WatchedRig(tmp_path, model=Scripted(lambda bars: 0.0)).watch(web.url).start()
    for ticket in (900, 800):
        with closing(sqlite3.connect(rig.home.journal)) as journal, journal:
            journal.execute("INSERT INTO fills VALUES (?1, ?1, 0, 'X', 1, ?1, 1, 'signal', 0, 0, 0)", (ticket,))
        rig.tick(6)
    assert web.headlines == ["started", "1 fill", "1 fill"]
    assert web.text.endswith("Bought 1 X at 800")


def test_either_executors_fill_is_told_once(stage, web):
    stage.next_bar(1, seconds=15)
    assert [body["title"] for body in web.bodies] == ["[LIVE, DEMO ACCOUNT] Barcast live: 1 fill"]
    assert f"Bought 0.3 EURUSD at {stage.position.price_open:.6g}, stop {stage.position.sl:.6g}" in web.text


def test_a_refused_entry_is_told_in_words(stage, web):
    stage.standin.fail_order("refuse", 10019)
    stage.next_bar(1, seconds=15)
    assert web.headlines == ["1 rejection"]
    assert "not enough money (10019)" in web.text


def test_one_requote_is_not_told(stage, web):
    stage.standin.fail_order("refuse", 10004)
    stage.next_bar(1, seconds=20)
    assert web.headlines == ["1 fill"]


@pytest.mark.parametrize("code", [10017, 10018])
def test_a_close_that_keeps_failing_is_told_once(stage, web, code):
    stage.next_bar(1, seconds=15).standin.fail_order("refuse", code, times=None)
    stage.next_bar(-1, seconds=15).wait(100)
    assert stage.answers.count(code) > 3
    assert web.headlines == ["1 fill", "1 rejection"]
    assert f"({code})" in web.text


def test_an_order_that_leaves_no_trace_is_told(stage, web):
    stage.standin.fail_order("timeout", fills=False)
    stage.next_bar(1).wait(150)
    assert web.headlines == ["1 rejection"]
    assert "left no trace" in web.text


@pytest.mark.parametrize("stage", ["expert"], indirect=True)
def test_a_lost_ea_is_told(stage, web):
    stage.expert.kill()
    stage.expert = None
    stage.wait(135)
    assert web.headlines == ["TROUBLE"]
    assert "The EA is not running" in web.text


@pytest.mark.parametrize("stage", ["expert"], indirect=True)
def test_the_eas_own_daily_cap_is_a_halt(stage, web):
    stage.next_bar(1, seconds=15).standin.push_price("EURUSD", -0.02)  # 600 of 10,000, through the stop
    stage.wait(120)
    assert web.headlines == ["1 fill", "HALTED, 1 fill"]
    assert "the EA's daily loss cap is reached" in web.text


def test_a_loss_floor_is_told_at_once_when_the_rate_limit_is_spent(tmp_path, web):
    settings = {"risk": {"daily_loss": 2}}
    rig = WatchedRig(tmp_path, settings=settings, model=Scripted(deviation=0.01))
    for _ in range(8):
        rig.watch(web.url, per_hour=1).start()
    assert len(web.bodies) == 5
    rig.standin.push_price("EURUSD", -0.2)
    rig.tick(6)
    assert web.bodies[5]["title"] == "[PAPER] Barcast paper: HALTED, started, 1 fill"
    assert "reached the daily_loss floor of 9,800.00" in web.bodies[5]["message"]


def test_each_halt_is_told_once_whatever_is_muted(tmp_path, web):
    rig, muted = WatchedRig(tmp_path), ["fills", "rejections", "troubles", "starts"]
    rig.watch(web.url, mute=muted).start()
    intervention.halt(rig.home)
    rig.tick(6).watch(web.url, mute=muted).start()
    intervention.resume(rig.home)
    rig.tick(6)
    intervention.halt(rig.home)
    rig.tick(6)
    assert web.headlines == ["HALTED", "resumed", "HALTED"]


def test_the_summary_comes_once_a_day_across_restarts(tmp_path, web):
    rig = WatchedRig(tmp_path, settings={"risk": {"drawdown": 10}}, model=Scripted(deviation=0.01))
    alerts = {"summary_at": "10:35", "mute": "starts, fills"}
    rig.watch(web.url, **alerts).start().skip_to("2024-01-09 10:34:50").tick(7)
    assert web.bodies == []
    rig.tick(10)
    [position] = rig.positions
    assert f"Long {position.lots:g} EURUSD from {position.open_price:.6g}" in web.text
    assert "Room above the drawdown floor" in web.text
    rig.standin.push_price("EURUSD", -0.05)
    rig.model.edge = lambda bars: 0.0
    rig.watch(web.url, **alerts).start().watch(web.url, **alerts | {"summary_at": "10:36"}).start().tick(10, 10)
    assert web.headlines == ["daily summary"]
    rig.skip_to("2024-01-12 09:00").watch(web.url, **alerts).start()
    assert web.headlines == ["daily summary"] * 2
    balance = rig.runner.health.account.balance
    assert f"Equity {balance:,.2f} USD" in web.bodies[1]["message"]
    assert f": 1, 0 won, {balance - 10_000:+.2f} USD" in web.bodies[1]["message"]


@pytest.mark.parametrize("stage", ["direct"], indirect=True)
def test_the_summary_does_not_pass_a_withdrawal_off_as_a_loss(stage, web):
    stage.standin.withdraw(4000)
    stage.skip_to("2024-01-10 08:00").wait(20)
    assert "(-4,000.00, -40.00%)" in web.text
    assert "Deposits and withdrawals, which are a part of the change in equity: -4,000.00" in web.text


def test_a_version_1_state_delivers_what_it_holds(tmp_path, web):
    rig = WatchedRig(tmp_path, model=Scripted(lambda bars: 0.0))
    (rig.home.folder / "alerts.json").write_bytes(Path(__file__).with_name("alerts-1.json").read_bytes())
    rig.watch(web.url).start().tick(7, 10)
    assert "Trading is halted: halted by the user" in web.text
    assert "Recovered: the EA works again" in web.text


@pytest.mark.parametrize("stage", ["direct"], indirect=True)
def test_an_order_that_a_version_1_state_was_waiting_for_is_told_once_it_is_lost(stage, web):
    stage.standin.fail_order("timeout", fills=False)
    stage.next_bar(1, seconds=5).stop()
    assert json.loads(stage.home.alerts.read_text())["bookmark"]["doubtful_orders"] == [1]
    stage.watch(web.url, mute="starts").begin().wait(150)
    assert web.text.count("left no trace") == 1


def test_a_requote_of_a_reversals_entry_is_not_taken_for_a_failing_close(stage, web):
    stage.next_bar(1, seconds=15).standin.fail_order("refuse", 10004, skip=1)
    stage.next_bar(-1, seconds=30)
    assert 10004 in stage.answers
    assert "rejection" not in " ".join(web.headlines)


def test_a_damaged_state_starts_afresh(tmp_path, web):
    rig = WatchedRig(tmp_path).start()
    (rig.home.folder / "alerts.json").write_text('{"version": 1, "bookm')
    rig.watch(web.url).start()
    assert web.headlines == ["started"]
