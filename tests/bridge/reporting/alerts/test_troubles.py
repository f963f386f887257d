"""A lost terminal, stale data, a stuck loop and a broken journal; and the heartbeat."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from bridge.journal import JournalError
from bridge.journal.database import Database
from bridge.reporting.alerts.watcher import Heartbeat
from config.monitoring import SecretUrl
from tests.bridge.reporting.alerts.servers import TOKEN
from tests.bridge.reporting.alerts.watched import WatchedRig
from tests.trading import Scripted


@pytest.fixture
def idle(tmp_path, web):
    """Make a running rig that never trades."""

    def make(start="2024-01-09 10:30", markets=("EURUSD H1",), **scenario):
        rig = WatchedRig(tmp_path, start, {"markets": list(markets)}, Scripted(lambda bars: 0.0), **scenario)
        return rig.watch(web.url, mute="starts", summary_at="off").start()

    return make


def test_a_lost_terminal_and_its_return_are_told_but_a_blip_is_not(idle, web):
    rig = idle()
    rig.standin.disconnect()
    rig.tick(4, 10).standin.reconnect()
    rig.tick(12, 10)
    assert web.bodies == []
    rig.standin.disconnect()
    rig.tick(30, 10).standin.reconnect()
    assert web.headlines == ["TROUBLE"]
    assert "no connection to the broker" in web.text
    rig.tick(10, 10)
    assert web.headlines == ["TROUBLE", "recovered"]


@pytest.mark.parametrize(("seconds", "expected"), [(20, 1), (150, 2)])
def test_a_link_that_comes_and_goes_is_one_or_two_troubles(idle, web, seconds, expected):
    rig = idle()
    for _ in range(8):
        rig.standin.disconnect()
        rig.tick(seconds // 10, 10).standin.reconnect()
        rig.tick(seconds // 10, 10)
    rig.tick(35, 30)
    assert web.headlines == ["TROUBLE", "recovered"] * expected


def test_a_trouble_is_not_told_again_after_a_restart_but_its_end_is(idle, web):
    rig = idle()
    rig.standin.disconnect()
    rig.tick(12, 10).watch(web.url, mute="starts").start().tick(12, 10).standin.reconnect()
    rig.tick(12, 10)
    assert web.headlines == ["TROUBLE", "recovered"]


@pytest.mark.parametrize("timeframe", ["M1", "M5", "H1"])
def test_a_frozen_feed_on_an_open_market_is_stale_data_within_six_minutes(idle, web, timeframe):
    rig = idle(markets=[f"EURUSD {timeframe}", "GBPUSD H1"])
    rig.standin.change(ticks_frozen_at={"EURUSD": rig.stopwatch.true_utc})
    rig.tick(24, 10)
    assert web.bodies == []
    rig.tick(12, 10)
    assert web.headlines == ["TROUBLE"]
    assert f"EURUSD {timeframe}: stale data" in web.text
    assert "GBPUSD" not in web.text
    rig.standin.change(ticks_frozen_at={})
    rig.tick(10, 30)
    assert web.headlines == ["TROUBLE", "recovered"]


def test_a_first_weekend_and_golds_nightly_break_are_not_stale_data(idle, web):
    markets = ["EURUSD M1", "XAUUSD M5", "GBPUSD H1", "USDJPY D1", {"symbol": "AUDUSD", "timeframe": "M5", "every": 9}]
    rig = idle("2024-01-11 23:30", markets).tick(12, 600).skip_to("2024-01-12 23:20").tick(12, 300)
    rig.tick(47, 3600).tick(30, 300)
    assert rig.signal_times("GBPUSD")[-1] == "15 00:00"
    assert web.bodies == []


def test_a_feed_that_does_not_reopen_on_monday_is_stale_data(idle, web):
    rig = idle("2024-01-13 12:00", ["EURUSD M5"]).tick(15, 10)
    rig.standin.change(frozen_at=rig.stopwatch.true_utc)
    rig.skip_to("2024-01-15 00:00").tick(12, 60)
    assert web.bodies == []
    rig.tick(20, 30)
    assert "stale data. No price since 2024-01-13 00:00:00" in web.text


def test_a_stuck_loop_is_told_but_a_sleeping_pc_is_not(idle, web):
    rig = idle().idle(1, 900).tick(12, 10)
    assert web.bodies == []
    rig.idle(29)
    assert "stopped reporting" in web.text


def test_a_journal_that_cannot_be_written_is_told(idle, web, monkeypatch):
    def commit(journal):
        raise JournalError("database or disk is full")

    rig = idle()
    monkeypatch.setattr(Database, "commit", commit)
    rig.tick(12, 10)
    assert web.text.endswith("Nothing is being traded. database or disk is full")


def test_a_journal_that_cannot_be_read_is_told(idle, web):
    rig = idle()
    with closing(sqlite3.connect(rig.home.journal)) as journal:
        journal.execute("PRAGMA user_version = 99")
    rig.tick(12, 10)
    assert "Trouble with the journal" in web.text


def test_a_floor_that_never_reached_the_journal_is_told_once(idle, web):
    rig, why = idle(), "equity of 8,990.00 reached the drawdown floor of 9,000.00"
    for _ in range(20):
        replace(rig.runner.health, latch=why, problem="disk full", written_utc=rig.stopwatch.utc()).write(
            rig.home.health
        )
        rig.idle(1, 1)
    assert web.headlines == ["HALTED"]
    with closing(sqlite3.connect(rig.home.journal)) as journal, journal:
        journal.execute("INSERT INTO events VALUES (NULL, 0, 'halted', '', ?, NULL)", [why])
    rig.tick(20)
    assert web.text.count(why) == 1


def test_the_summary_and_the_last_message_give_the_age_of_old_figures(idle, web):
    rig = idle().watch(web.url, mute="troubles", summary_at="10:45").start()
    rig.standin.disconnect()
    rig.tick(31, 30)
    assert "The account was last seen 15 min ago." in web.bodies[-1]["message"]
    rig.tick(20, 30).monitor.close("", 5)
    assert web.text.endswith("Barcast was stopped. The account was last seen 25 min ago.")


def test_the_heartbeat_comes_only_while_the_loop_works(idle, other_web, caplog):
    rig = idle()
    heartbeat = Heartbeat(SecretUrl(other_web.heartbeat_url), 60, rig.home.health, rig.stopwatch)

    def beats_in_five_minutes(step):
        other_web.forget()
        for _ in range(30):
            step(1, 10)
            heartbeat.look()
        return other_web.tries

    assert beats_in_five_minutes(rig.idle) == 0
    assert beats_in_five_minutes(rig.tick) == 5
    assert set(other_web.paths) == {f"/ping/{TOKEN}"}
    assert beats_in_five_minutes(rig.idle) == 0
    other_web.status = 404
    assert beats_in_five_minutes(rig.tick) == 5
    assert (caplog.text.count("status 404"), TOKEN in caplog.text) == (1, False)
    rig.standin.disconnect()
    assert beats_in_five_minutes(rig.tick) == 0
