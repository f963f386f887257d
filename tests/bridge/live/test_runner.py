import pytest

from bridge.expert.envelope import unseal
from bridge.journal import JournalError
from bridge.journal import database as pruning
from bridge.journal.database import Database
from core import BarcastError, Timeframe
from tests.rig import Rig
from tests.stopwatch import utc
from tests.trading import Scripted

TWO = {"markets": ["GBPUSD H1", "EURUSD H1"]}


def test_a_bar_is_signalled_at_its_close_and_not_before(tmp_path):
    rig = Rig(tmp_path).start()
    rig.skip_to("2024-01-09 10:59:50").tick(9)
    assert rig.signal_times() == ["09 09:00"]
    assert rig.runner.seconds_to_next_close() == pytest.approx(1, abs=0.3)
    rig.tick(30)
    assert rig.signal_times() == ["09 09:00", "09 10:00"]
    assert rig.model.shown[-1].close[-1] == rig.standin.true_rates("EURUSD", Timeframe.H1, 2)["close"][0]


def test_the_last_bar_of_the_week_closes_by_the_clock_and_trades_once_mondays_spread_narrows(tmp_path):
    rig = Rig(
        tmp_path, "2024-01-12 23:59:30", model=Scripted(lambda bars: float(bars.last_time % 86400 == 82800), 0.01)
    )
    rig.start().tick(25)
    assert rig.signal_times() == ["12 22:00"]
    rig.tick(120)
    assert (rig.signal_times(), rig.positions) == (["12 22:00", "12 23:00"], ())
    rig.skip_to("2024-01-14 23:59:55").tick(10)
    assert rig.positions == ()
    assert "spread is too wide" in rig.column("SELECT message FROM events")[-1]
    assert len(rig.tick(180, every=10).positions) == 1


def test_a_quiet_markets_bar_closes_without_a_successor(tmp_path):
    quiet = [["EURUSD", utc("2024-01-09 08:58"), utc("2024-01-09 09:30")]]
    rig = Rig(tmp_path, settings=TWO, quiet=quiet).start()
    rig.skip_to("2024-01-09 10:59:55").tick(20)
    assert rig.signal_times() == ["09 09:00", "09 10:00"]


def test_a_start_on_a_shut_market_opens_nothing(tmp_path):
    rig = Rig(tmp_path, "2024-01-13 12:00").start().tick(70)
    assert (rig.signal_times(), rig.positions) == (["12 23:00"], ())


def test_a_new_journal_starts_with_a_chart_of_history_and_one_signal(tmp_path):
    rig = Rig(tmp_path).start()
    closed = rig.standin.true_rates("EURUSD", Timeframe.H1, 257)[:-1]
    assert rig.rows("SELECT time, close FROM bars") == closed[["time", "close"]].tolist()
    assert (rig.signal_times(), rig.rows("SELECT * FROM events WHERE kind = 'caught up'")) == (["09 09:00"], [])


def test_after_downtime_every_bar_is_journalled_and_only_the_newest_signals(tmp_path):
    rig = Rig(tmp_path).start()
    rig.skip_to("2024-01-09 15:10").start().start()
    assert rig.column("SELECT time % 86400 / 3600 FROM bars")[255:] == [9, 10, 11, 12, 13, 14]
    assert rig.signal_times() == ["09 09:00", "09 14:00"]


def test_a_bar_that_was_forming_when_the_link_dropped_is_not_taken_as_closed(tmp_path):
    rig = Rig(tmp_path).start()
    rig.standin.disconnect()
    rig.skip_to("2024-01-09 11:05").tick(30)
    assert rig.signal_times() == ["09 09:00"]
    assert "no connection" in rig.runner.health.problem
    rig.standin.reconnect()
    rig.tick(30)
    assert rig.model.shown[-1].close[-1] == rig.standin.true_rates("EURUSD", Timeframe.H1, 2)["close"][0]
    assert rig.column("SELECT kind FROM events WHERE message LIKE 'the terminal%'") == ["trouble", "recovered"]


def test_a_feed_that_stalls_before_the_terminal_notices_closes_no_bar(tmp_path):
    rig = Rig(tmp_path, "2024-01-09 10:59:25").start()
    rig.standin.change(frozen_at=rig.stopwatch.true_utc)
    assert rig.tick(60).signal_times() == ["09 09:00"]
    rig.standin.reconnect()
    assert rig.tick(3).model.shown[-1].close[-1] == rig.standin.true_rates("EURUSD", Timeframe.H1, 2)["close"][0]


def test_a_paper_stop_works_on_quotes_when_minute_bars_stop_coming(tmp_path):
    rig = Rig(tmp_path, model=Scripted(deviation=0.01)).start()
    rig.standin.change(bars_frozen_at={"EURUSD": rig.stopwatch.true_utc})
    assert "trading EURUSD" in rig.tick(20, every=10).runner.health.troubles
    rig.standin.push_price("EURUSD", -0.05)
    assert rig.tick(2).positions == ()


def test_going_back_to_a_timeframe_does_not_revive_its_old_signal(tmp_path):
    rig = Rig(tmp_path, model=Scripted(lambda bars: float(bars.timeframe is Timeframe.M15), 0.01)).start()
    assert len(rig.start(markets=["EURUSD M15"]).positions) == 1
    assert len(rig.start().positions) == 1


def test_a_cron_time_on_a_shut_market_is_skipped(tmp_path):
    market = {"symbol": "EURUSD", "timeframe": "H1", "cron": "0 12 * * *"}
    rig = Rig(tmp_path, "2024-01-13 11:58", {"markets": [market]}).start().tick(30, every=10)
    assert rig.skip_to("2024-01-15 00:10").tick(10).signal_times() == []


def test_a_changed_paper_balance_stops_the_start(tmp_path):
    with pytest.raises(BarcastError, match=r"starting with 10,000\.00.*starting with 500\.00"):
        Rig(tmp_path).start().start(paper={"balance": 500})


def test_paper_fills_at_the_live_ask_plus_slippage_and_never_sends_an_order(tmp_path):
    rig = Rig(tmp_path, settings={"paper": {"slippage_points": 3}}, loading_seconds=0, history_days=60)
    rig.model.edge = lambda bars: float(bars.last_time % 86400 == 36000)
    rig.start().skip_to("2024-01-09 10:59:55").tick(5)
    [(price, commission, lots)] = rig.rows("SELECT price, commission, lots FROM fills")
    assert price == pytest.approx(rig.terminal.quote("EURUSD").ask + 3e-5)
    assert commission == pytest.approx(-3.5 * lots, abs=0.006)
    assert rig.standin.count("order_send") == 0
    signal_file = tmp_path / "terminal/Common/Files/Barcast/1001_paper/EURUSD_H1.signal"
    assert ("mode", "paper") in unseal("signal", signal_file.read_bytes())


def test_a_stop_hit_during_downtime_fills_when_and_where_it_was_hit(tmp_path):
    rig = Rig(tmp_path).start()
    hours = rig.skip_to("2024-02-06 10:30").standin.true_rates("EURUSD", Timeframe.H1, 480)
    side = 1 if hours["open"][0] - hours["low"].min() > hours["high"].max() - hours["open"][0] else -1
    (tmp_path / "again").mkdir()
    rig = Rig(tmp_path / "again", model=Scripted(lambda bars: side * 3.0, 0.0005)).start()
    [position] = rig.positions
    rig.model.edge = lambda bars: 0.0
    rig.skip_to("2024-02-06 10:30").start().tick(10)

    minutes = rig.standin.true_rates("EURUSD", Timeframe.M1, 30_000)
    worst = minutes["low"] if side > 0 else minutes["high"] + minutes["spread"] * 1e-5
    hit = minutes["time"][(minutes["time"] > position.open_time) & (side * (worst - position.stop) <= 1e-9)][0]
    [(time, price, cause)] = rig.rows("SELECT time, price, cause FROM fills WHERE NOT opens")
    assert (time, cause) == (hit, "stop")
    assert price == pytest.approx(position.stop - side * 1e-5, abs=5e-5)


def test_the_paper_account_survives_a_restart_and_pays_wednesdays_swap_thrice(tmp_path):
    rig = Rig(tmp_path, "2024-01-10 23:30", model=Scripted(deviation=0.01)).start()
    [before] = rig.positions
    [after] = rig.skip_to("2024-01-11 00:30").start().positions
    assert (after.ticket, after.lots, after.open_price) == (before.ticket, before.lots, before.open_price)
    assert after.swap == pytest.approx(3 * -6.5 * after.lots, abs=0.006)


@pytest.mark.parametrize("effect", ["none", "hang", "crash"])
def test_one_failing_symbol_does_not_hold_up_the_others(tmp_path, effect):
    rig = Rig(tmp_path, settings=TWO, model=Scripted(deviation=0.02)).start()
    assert len(rig.positions) == 2
    rig.standin.fail("copy_rates_from_pos", effect, symbol="GBPUSD", times=None)
    rig.skip_to("2024-01-09 11:00").tick(60)
    assert (rig.signal_times("EURUSD")[-1], rig.signal_times("GBPUSD")[-1]) == ("09 10:00", "09 09:00")
    assert list(rig.runner.health.troubles) == ["GBPUSD H1", "trading GBPUSD"]
    rig.standin.change(faults=[])
    rig.tick(70, every=10)
    assert (rig.signal_times("GBPUSD")[-1], rig.runner.health.troubles) == ("09 10:00", {})


def test_a_model_that_fails_on_one_market_runs_once_and_spares_the_other(tmp_path):
    rig = Rig(tmp_path, settings=TWO, model=Scripted(lambda bars: 1 / (bars.symbol == "EURUSD"))).start().tick(20)
    assert len(rig.model.shown) == 2
    assert [position.symbol for position in rig.positions] == ["EURUSD"]
    assert "ZeroDivisionError" in rig.runner.health.troubles["GBPUSD H1"]


def hours_of(rig, count):
    for _ in range(count):
        rig.tick(360, every=10)
    return rig


def test_every_n_bars_keeps_its_count_across_a_restart(tmp_path):
    rig = Rig(tmp_path, settings={"markets": [{"symbol": "EURUSD", "timeframe": "H1", "every": "3"}]})
    hours_of(hours_of(rig.start(), 2).start(), 5)
    assert rig.signal_times() == ["09 09:00", "09 12:00", "09 15:00"]


@pytest.mark.parametrize(
    ("cron", "bars"), [("0 12 * * *", ["09 11:00"]), ("20 11,12 * * sun-tue", ["09 10:00", "09 11:00"])]
)
def test_cron_fires_on_the_brokers_clock_with_the_newest_closed_bar(tmp_path, cron, bars):
    rig = Rig(tmp_path, settings={"markets": [{"symbol": "EURUSD", "timeframe": "H1", "cron": cron}]})
    assert hours_of(rig.start(), 3).signal_times() == bars
    assert rig.column("SELECT issued % 3600 / 60 FROM signals") == [int(cron.split()[0])] * len(bars)


def test_outside_its_hours_a_market_closes_but_does_not_open(tmp_path):
    market = {"symbol": "EURUSD", "timeframe": "H1", "hours": "11:00-12:00"}
    flipping = Scripted(lambda bars: 1.0 if bars.last_time // 3600 % 2 else -1.0, 0.01)
    rig = hours_of(Rig(tmp_path, settings={"markets": [market]}, model=flipping).start(), 3)
    assert rig.rows("SELECT time % 86400 / 3600, opens FROM fills") == [(11, 1), (12, 0)]


def test_a_second_timeframe_only_forecasts(tmp_path):
    markets = ["EURUSD H1", {"symbol": "EURUSD", "timeframe": "M15", "trade": False}]
    rig = hours_of(Rig(tmp_path, settings={"markets": markets}, model=Scripted(deviation=0.01)).start(), 1)
    assert rig.rows("SELECT timeframe, mode, count(*) FROM signals GROUP BY 1") == [
        ("H1", "paper", 2),
        ("M15", "forecast", 5),
    ]
    assert len(rig.rows("SELECT * FROM fills")) == 1


def test_a_position_that_no_market_manages_stops_the_start(tmp_path):
    rig = Rig(tmp_path).start()
    with pytest.raises(BarcastError, match="holds EURUSD, which no market"):
        rig.start(markets=["GBPUSD H1"])


def test_a_journal_of_another_account_stops_the_start(tmp_path):
    rig = Rig(tmp_path).start()
    rig.standin.change(login=2002)
    with pytest.raises(BarcastError, match=r"account 1001.*account 2002"):
        rig.start()


def test_two_homes_cannot_share_one_signal_folder(tmp_path):
    first, second = Rig(tmp_path).start(), Rig(tmp_path)
    second.home = type(first.home)(tmp_path)
    with pytest.raises(BarcastError, match="another `instance`"):
        second.start()


def test_a_full_disk_stops_trades_and_loses_nothing(tmp_path, monkeypatch):
    flipping = Scripted(lambda bars: 1.0 if bars.last_time // 3600 % 2 else -1.0, 0.01)
    rig, really_open = Rig(tmp_path, model=flipping).start(), Database.__init__

    def open_on_a_full_disk(database, *arguments, **options):
        really_open(database, *arguments, **options)
        database.query("PRAGMA max_page_count = 1")

    with monkeypatch.context() as patch:
        patch.setattr(Database, "__init__", open_on_a_full_disk)
        hours_of(rig.start(), 9)
        assert "Free some space" in rig.runner.health.problem
        signals, fills = rig.signal_times(), rig.rows("SELECT * FROM fills")
        hours_of(rig, 1)
        assert (rig.signal_times(), rig.rows("SELECT * FROM fills")) == (signals, fills)
    rig.tick(40)
    assert rig.runner.health.problem == ""
    assert rig.column("SELECT time % 86400 / 3600 FROM bars")[255:] == list(range(9, 20))
    assert rig.column("SELECT total(lots) FROM fills") == [pytest.approx(sum(p.lots for p in rig.positions))]


def test_a_corrupt_journal_stops_the_start_and_is_left_as_it_is(tmp_path):
    rig = Rig(tmp_path).start()
    rig.stop()
    damaged = bytearray(rig.home.journal.read_bytes())
    damaged[8192:12288] = b"\xff" * 4096
    rig.home.journal.write_bytes(damaged)
    with pytest.raises(JournalError, match="damaged"):
        rig.start()
    assert rig.home.journal.read_bytes() == damaged


def test_pruning_bounds_the_journal_and_keeps_what_traded(tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "BARS_KEPT", 5)
    monkeypatch.setattr(pruning, "FORECASTS_KEPT", 3)
    rig = Rig(tmp_path, model=Scripted(deviation=0.02)).start().tick(14 * 60, every=60)
    assert rig.rows("SELECT (SELECT count(*) FROM bars), (SELECT count(*) FROM forecasts)") == [(5, 3)]
    assert rig.signal_times() == ["09 09:00", *(f"09 {hour}:00" for hour in range(18, 24))]
    assert len(rig.start().positions) == 1


def test_a_torn_signal_file_is_written_again(tmp_path):
    rig = Rig(tmp_path).start()
    path = tmp_path / "terminal/Common/Files/Barcast/1001_paper/EURUSD_H1.signal"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    rig.tick()
    assert path.read_bytes() == whole


def test_an_old_sqlite_stops_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(JournalError, match=r"needs SQLite 3\.35"):
        Rig(tmp_path).start()
