"""Halts, floors and limits in the running loop. Most run on paper and on a broker's account alike."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bridge.home import Home, exclusively
from bridge.journal import Journal, JournalError
from bridge.live import instances as intervention
from bridge.reporting.status import read_status
from config.markets import MarketSettings
from core import BarcastError
from tests.rig import Rig
from tests.trading import Scripted

THREE = ["EURUSD H1", "GBPUSD H1", "AUDUSD H1"]


@pytest.fixture(params=["paper", "direct"])
def mode(request):
    return request.param


def rig_with(folder, mode, risk=None, markets=("EURUSD H1",), start="2024-01-09 10:30", **scenario):
    settings = {"mode": mode, "risk": risk or {}, "markets": list(markets), "commission_per_lot": 0}
    return Rig(folder, start, settings, Scripted(deviation=0.01), loading_seconds=0, **scenario).start()


def next_bar(rig):
    return rig.tick(every=3600 - rig.stopwatch.true_utc % 3600).tick(3)


def reason(rig):
    return rig.column("SELECT reason FROM signals ORDER BY sequence")[-1]


def lose(rig, distance):
    rig.standin.push_price("EURUSD", -distance)
    return rig.tick(4)


def test_a_halt_lasts_through_a_restart_and_still_closes(tmp_path, mode):
    rig = rig_with(tmp_path, mode)
    intervention.halt(rig.home)
    assert len(next_bar(rig.start()).positions) == 1
    rig.model.edge = lambda bars: -1.0
    assert next_bar(rig).positions == ()
    assert "halted by the user" in reason(rig)
    intervention.resume(rig.home)
    assert next_bar(rig).positions[0].lots < 0


def test_an_unreadable_control_file_halts(tmp_path, mode):
    rig = Rig(tmp_path, settings={"mode": mode})
    rig.home.control.write_text("{")
    assert rig.start().positions == ()


def test_a_halt_stops_an_entry_that_was_waiting(tmp_path, mode):
    rig = rig_with(tmp_path, mode, start="2024-01-09 00:01")  # spreads are wide until 00:05
    intervention.halt(rig.home)
    assert rig.tick(60, every=10).positions == ()
    intervention.resume(rig.home)
    assert len(rig.tick(3).positions) == 1


def test_flatten_closes_at_once_and_resume_does_not_revive_the_old_signal(tmp_path, mode):
    rig = rig_with(tmp_path, mode, markets=THREE)
    assert len(rig.positions) == 3
    intervention.halt(rig.home, flatten=True)
    assert rig.tick(3).positions == ()
    intervention.resume(rig.home)
    assert rig.tick(10).positions == ()


def test_a_breach_flattens_and_latches_through_a_restart_and_the_next_day(tmp_path, mode):
    rig = rig_with(tmp_path, mode, {"daily_loss": 1.5}, THREE)
    assert len(rig.positions) == 3
    assert lose(rig, 0.1).positions == ()
    assert "daily_loss floor of 9,850.00" in rig.runner.health.latch
    assert next_bar(rig.skip_to("2024-01-10 10:30").start()).positions == ()
    intervention.resume(rig.home)
    assert len(next_bar(rig).positions) == 3


def test_resuming_below_the_floor_halts_again(tmp_path, mode):
    rig = lose(rig_with(tmp_path, mode, {"drawdown": 1.5}), 0.1)
    intervention.resume(rig.home)
    assert next_bar(next_bar(rig)).positions == ()
    assert "drawdown floor" in reason(rig)


def test_a_daily_latch_may_end_with_its_day(tmp_path, mode):
    rig = lose(rig_with(tmp_path, mode, {"daily_loss": {"percent": 1.5, "resume_at_reset": True}}, THREE), 0.1)
    assert next_bar(rig).positions == ()
    assert rig.skip_to("2024-01-10 10:30").start().positions


def test_a_restart_across_the_reset_keeps_the_days_opening_balance(tmp_path, mode):
    rig = rig_with(tmp_path, mode, {"daily_loss": {"percent": 3, "level": "balance"}}, start="2024-01-09 23:30")
    rig.stop()
    rig.standin.push_price("EURUSD", -0.05, after=3600)
    rig.skip_to("2024-01-10 02:30").start()
    assert rig.runner.health.account.balance < 9980
    assert rig.runner.health.floors == {"daily_loss": 9700}


@pytest.mark.parametrize("lag", [0, 20])
def test_a_withdrawal_is_no_loss_and_a_deposit_no_cushion(tmp_path, lag):
    rig = rig_with(tmp_path, "direct", {"daily_loss": 2, "drawdown": 5}, history_lag_seconds=lag).tick(30)
    rig.standin.withdraw(4000)
    assert len(rig.tick(30).positions) == 1
    assert (rig.runner.health.latch, rig.runner.health.floors["drawdown"]) == ("", pytest.approx(5700, abs=1))
    rig.stop()
    rig.standin.deposit(10_000)
    assert rig.start().tick(30).runner.health.floors == pytest.approx({"drawdown": 15_200, "daily_loss": 15_680}, abs=1)
    assert lose(rig, 0.2).tick(30).runner.health.latch


def test_a_new_initial_capital_takes_in_the_deposits_so_far(tmp_path):
    rig = rig_with(tmp_path, "direct", {"drawdown": 5})
    rig.standin.deposit(90_000)
    assert rig.tick(3).runner.health.floors == {"drawdown": 95_000}
    assert rig.start(risk={"drawdown": 5, "initial_capital": 102_000}).runner.health.floors == {"drawdown": 96_900}


@pytest.mark.parametrize("is_running", [True, False])
def test_a_payout_of_profit_leaves_the_floor_where_the_firm_has_it(tmp_path, is_running):
    rig = rig_with(tmp_path, "direct", {"drawdown": 9, "initial_capital": 10_000}, ["GBPUSD H1"])
    if not is_running:
        rig.stop()
    for move, payout in ((0.012, 1000), (-0.005, 0)):  # about 1,200 won, and after the payout 500 lost
        ticket = rig.standin.open_position("EURUSD", 1.0)
        rig.standin.push_price("EURUSD", move)
        rig.standin.close_position(ticket)
        if payout:
            rig.standin.withdraw(payout)
        if is_running:
            rig.tick(3)
    assert rig.start().runner.health.floors == {"drawdown": 9100}


def test_a_journal_that_holds_only_the_sum_of_transfers_gets_its_capital_from_that(tmp_path):
    rig = rig_with(tmp_path, "direct", {"drawdown": 5})
    rig.standin.deposit(90_000)
    rig.tick(3).stop()
    with closing(sqlite3.connect(rig.home.journal)) as journal, journal:
        journal.execute("UPDATE state SET json = json_remove(json, '$.marks.capital') WHERE name = 'guard'")
    assert rig.start().runner.health.floors == {"drawdown": 95_000}


def test_a_peak_from_a_false_price_can_be_reset(tmp_path, mode):
    rig = rig_with(tmp_path, mode, {"drawdown": {"percent": 5, "trailing": True}})
    rig.standin.push_price("EURUSD", 0.5, seconds=3)
    intervention.resume(rig.tick(8).home)
    assert "drawdown floor" in rig.tick(2).runner.health.latch
    intervention.resume(rig.home, reset_peak=True)
    health = rig.tick(2).runner.health
    assert (health.latch, health.floors["drawdown"]) == (
        "",
        pytest.approx(0.95 * max(health.account.equity, 10_000), abs=0.01),
    )


@pytest.mark.parametrize(
    "harm",
    [Path.unlink, lambda path: path.write_bytes(b""), lambda path: (path.unlink(), Journal(path).close())],
    ids=["missing", "empty", "blank"],
)
def test_a_lost_journal_is_damage_and_clears_no_latch(tmp_path, mode, harm):
    rig = lose(rig_with(tmp_path, mode, {"drawdown": 1.5}), 0.1)
    rig.stop()
    harm(rig.home.journal)
    with pytest.raises(JournalError, match="damaged"):
        rig.start()
    assert rig.standin.positions() == []


def test_an_older_copy_of_the_journal_clears_no_latch(tmp_path, mode):
    rig = rig_with(tmp_path, mode, {"drawdown": 1.5})
    rig.stop()
    copy = rig.home.journal.read_bytes()
    rig.start().standin.push_price("EURUSD", -0.1, seconds=3)
    rig.tick(10).stop()
    rig.home.journal.write_bytes(copy)
    assert next_bar(next_bar(rig.start())).positions == ()
    assert "drawdown floor" in rig.runner.health.latch


def moved_home(rig, folder):
    rig.stop()
    rig.home = Home(folder)
    folder.mkdir()
    return rig


def test_another_home_does_not_escape_a_halt(tmp_path):
    rig = rig_with(tmp_path, "direct")
    intervention.halt(rig.home)
    with pytest.raises(BarcastError, match="is halted there"):
        moved_home(rig, tmp_path / "copy").start()


def test_paper_cannot_take_the_name_of_a_live_instance_that_holds_a_position(tmp_path):
    with pytest.raises(BarcastError, match="which holds EURUSD"):
        moved_home(rig_with(tmp_path, "direct"), tmp_path / "copy").start(mode="paper", instance="live")


def test_with_the_journal_and_the_report_both_lost_the_settings_give_the_floor(tmp_path):
    rig = rig_with(tmp_path, "direct", {"drawdown": 1.5, "initial_capital": 10_000}, ["GBPUSD H1"])
    rig.stop()
    for path in (rig.home.journal, rig.home.health):
        path.write_bytes(b"")
    rig.standin.open_position("EURUSD", 1.0)
    assert len(rig.start().positions) == 1
    assert lose(rig, 0.003).positions == ()


def test_a_position_of_an_instance_that_nothing_runs_keeps_a_new_name_from_opening(tmp_path):
    rig = rig_with(tmp_path, "direct")
    moved_home(rig, tmp_path / "second")
    assert len(next_bar(rig.start(instance="second")).standin.positions()) == 1
    assert 'EURUSD as instance "live"' in rig.runner.health.troubles["positions"]
    with exclusively(tmp_path / "terminal/Common/Files/Barcast/1001_live", ""):  # as while it runs, side by side
        assert len(next_bar(rig).standin.positions()) == 2


def test_another_robots_loss_counts_and_its_position_stays(tmp_path):
    rig = rig_with(tmp_path, "direct", {"daily_loss": 2}, ["GBPUSD H1"])
    rig.standin.open_position("EURUSD", 1.0, magic=77)
    assert lose(rig, 0.003).positions == ()
    assert [position.symbol for position in rig.standin.positions()] == ["EURUSD"]


@pytest.mark.parametrize(
    ("risk", "held"),
    [({"max_open_positions": 2}, 2), ({"max_entries_per_hour": 1}, 1), ({"daily_loss": 0.6}, 1), ({}, 3)],
)
def test_caps_hold_when_all_markets_signal_at_one_close(tmp_path, mode, risk, held):
    rig = rig_with(tmp_path, mode, risk, THREE)
    assert len(rig.positions) == held
    assert len(rig.rows("SELECT 1 FROM signals WHERE reason LIKE ?", f"%refused%{next(iter(risk), '')}%")) == 3 - held


def test_a_stop_is_followed_by_its_cooldown(tmp_path, mode):
    rig = lose(rig_with(tmp_path, mode, {"cooldown_bars": 2}), 0.02)
    assert [len(next_bar(rig).positions) for _ in range(3)] == [0, 0, 1]


def test_all_but_crypto_is_flat_from_fridays_cutoff_until_the_new_week(tmp_path, mode):
    rig = rig_with(tmp_path, mode, {"flat_before_weekend": "20:30"}, ["EURUSD H1", "BTCUSD H1"], "2024-01-12 20:25")
    assert len(rig.positions) == 2
    assert [position.symbol for position in rig.tick(31, every=10).positions] == ["BTCUSD"]
    assert "EURUSD" not in [position.symbol for position in next_bar(rig).positions]
    assert "EURUSD" in [position.symbol for position in rig.skip_to("2024-01-15 01:10").tick(5).positions]


def test_a_symbols_own_limits_replace_the_general_ones(tmp_path, mode):
    symbols = {"EURUSD": {"max_lots": 0.01}, "GBPUSD": {"max_spread_points": 5}}
    rig = Rig(tmp_path, settings={"mode": mode, "markets": THREE[:2], "symbols": symbols}).start()
    assert [(position.symbol, position.lots) for position in rig.positions] == [("EURUSD", 0.01)]
    assert "spread is too wide" in rig.column("SELECT message FROM events WHERE kind = 'waiting'")[0]


def test_real_money_needs_permission(tmp_path):
    rig = Rig(tmp_path, settings={"mode": "direct"}, account_fields={"trade_mode": 2})
    with pytest.raises(BarcastError, match="allow_real_money"):
        rig.start()
    assert rig.standin.requests() == []
    assert len(rig.start(allow_real_money=True).positions) == 1


def test_a_paper_journal_cannot_go_live(tmp_path):
    with pytest.raises(BarcastError, match=r"paper, starting with 10,000\.00.*live on"):
        Rig(tmp_path).start().start(mode="direct", instance="paper")


def test_status_does_not_show_a_waiting_entry_as_a_trade(tmp_path, mode):
    rig = rig_with(tmp_path, mode, {"max_spread_points": 1})
    [market] = read_status(rig.home, mode, [MarketSettings(symbol="EURUSD", timeframe="H1")]).markets
    assert market.reason.endswith("Not entered, waiting: the spread is too wide")
