"""What the panels say, over the real live loop."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from bridge.backtest.replay import replay
from bridge.home import Control, Home
from bridge.journal import Journal, JournalError
from bridge.journal.database import Database
from bridge.journal.views import entry_of
from bridge.reporting.dashboard.access import Access
from bridge.reporting.dashboard.account import read_history
from bridge.reporting.dashboard.app import create_app
from bridge.reporting.dashboard.subject import Subject
from bridge.simulation.contracts import assume_contract, record
from config.schema import Settings
from strategies.account import Account
from tests.bridge.execution.stage import FILLINGS, LOTS, Stage
from tests.bridge.reporting.dashboard.conftest import wait_for, words
from tests.mql5 import build
from tests.synthetic import random_bars
from tests.trading import UNCALIBRATED, Scripted, momentum


def test_before_the_first_run_it_says_so_and_creates_nothing(watched):
    rig = watched()
    assert "Barcast has not run yet" in rig.panel("overview")["text"]["alarms"]
    assert set(rig.panel("market", name="EURUSD H1")["figures"].values()) == {None}
    assert rig.panel("account")["figures"] == {"equity": None}
    assert list(rig.home.folder.iterdir()) == []


def test_a_position_shows_with_its_stop_its_reason_and_the_room_above_each_floor(watched):
    rig = watched(settings={"risk": {"daily_loss": 2, "drawdown": 10}}).start()
    [held], seen, equity = rig.positions, rig.panel("overview"), rig.runner.health.account.equity
    assert (seen["state"], seen["stale"], seen["text"]["alarms"]) == ("Running", False, "")
    assert f"EURUSD Long {held.lots} {held.open_price:.5f} {held.stop:.5f}" in seen["text"]["positions"]
    assert "buy: the expected rise is 1.00" in seen["text"]["positions"]
    assert f"Above drawdown floor {equity - 9000:,.2f}" in seen["text"]["floors"]
    assert f"Above daily loss floor {equity - 9800:,.2f}" in seen["text"]["floors"]
    shapes = rig.panel("market", name="EURUSD H1")["figures"]["chart"]["layout"]["shapes"]
    assert [shape["y0"] for shape in shapes] == [held.open_price, held.stop]


@pytest.mark.parametrize(
    ("mode", "trade_mode", "shown_as", "money"),
    [
        ("paper", 2, "paper", "paper"),
        ("direct", 0, "direct", "demo"),
        ("direct", 2, "direct", "real"),
        ("direct", 2, "paper", "real"),  # the settings were edited while it ran
        ("paper", 0, "direct", "real"),
    ],
)
def test_the_kind_of_money_errs_towards_real(watched, mode, trade_mode, shown_as, money):
    rig = watched(mode, {"allow_real_money": True}, account_fields={"trade_mode": trade_mode})
    assert rig.panel("overview")["money"] == ("paper" if mode == "paper" else "real")
    rig.start().app = create_app(replace(rig.subject, mode=shown_as), Access())
    assert rig.panel("overview")["money"] == money


def test_old_numbers_are_marked_when_barcast_is_silent_cut_off_or_stopped(watched):
    rig = watched().start()

    def verdict():
        seen = rig.panel("overview")
        return seen["state"], seen["stale"], seen["text"]["alarms"].split(".")[0], "Connected" in seen["text"]["health"]

    assert verdict() == ("Running", False, "", True)
    rig.reported(seconds_ago=50)
    assert verdict() == ("Silent", True, "Barcast is silent", False)
    rig.standin.disconnect()
    rig.tick(3)
    assert verdict() == ("Not trading", True, "Not trading", False)
    rig.stop()
    assert verdict() == ("Not running", True, "Barcast is not running", False)


def test_every_age_is_that_of_the_last_look_at_the_account(watched):
    rig = watched().start()
    rig.standin.disconnect()
    rig.tick(12, 10)
    for end in (lambda: None, lambda: rig.reported(seconds_ago=46), rig.stop):
        end()
        seen = rig.panel("overview")["text"]
        assert "All below is as it was 2 min ago" in seen["alarms"]
        assert "seen 2 min ago" in seen["pulse"]


def test_a_report_from_before_looks_were_timed_gives_the_brokers_time(watched):
    rig = watched().start()
    rig.runner.health.looked_utc = 0.0
    rig.reported(seconds_ago=4).stop()
    assert "as it was at 2024-01-09 10:30" in rig.panel("overview")["text"]["alarms"]


def test_a_dead_process_does_not_vouch_for_the_next_one(watched):
    rig = watched().start().reported(seconds_ago=5)
    rig.stop()
    with rig.home.running():
        wait_for(rig.home.is_running)
        seen = rig.panel("overview")
    assert (seen["state"], seen["stale"]) == ("Starting", True)
    assert "Terminal Unknown" in seen["text"]["health"]
    assert "EURUSD Long" in seen["text"]["positions"]
    assert seen["look_seconds"] >= 5


def test_a_halt_shows_before_the_loop_has_seen_it(watched):
    rig = watched().start()
    Control(halted=True).write(rig.home.control)
    assert rig.panel("overview")["text"]["alarms"] == "Halted by the user. Nothing opens until barcast resume."


def test_markup_in_a_trouble_stays_text(watched):
    rig = watched().start()
    rig.runner.health.troubles = {"<u>": "run `<i>` or <s>"}
    alarms = rig.reported(0).panel("overview")["html"]["alarms"]
    assert "&lt;u&gt;</bdi>.</b> Run <code>&lt;i&gt;</code> or &lt;s&gt;" in alarms


def test_a_missing_ea_is_an_alarm(watched):
    seen = watched("expert").start().panel("overview")
    assert seen["state"] == "Needs attention"
    assert "The EA is not running" in seen["text"]["alarms"]
    assert "The EA is not running" in seen["text"]["health"]


def test_bars_that_stop_are_overdue_but_a_weekend_is_not(watched):
    rig = watched(start="2024-01-12 18:30", settings={"markets": ["EURUSD H1", "GBPUSD H1"]}).start()
    rig.standin.change(bars_frozen_at={"GBPUSD": rig.standin.true_utc})
    assert "GBPUSD H1" in rig.play(3).panel("overview")["text"]["health"]
    rig.standin.change(bars_frozen_at={})
    assert "No bar is overdue" in rig.play(30).panel("overview")["text"]["health"]


@pytest.mark.parametrize("timeframe", ["M1", "H1", "D1"])
def test_a_frozen_feed_shows_within_five_minutes_on_any_timeframe(watched, timeframe):
    rig = watched(settings={"markets": [f"EURUSD {timeframe}", "GBPUSD H1"]}).start()
    rig.standin.change(ticks_frozen_at={"EURUSD": rig.standin.true_utc})
    assert rig.tick(15, 10).panel("overview")["state"] == "Running"
    seen = rig.tick(15, 10).panel("overview")
    assert seen["state"] == "Needs attention"
    assert "No price since 2024-01-09 10:31:00" in seen["text"]["alarms"]
    assert seen["text"]["health"].endswith(f"Prices have stopped on EURUSD {timeframe}")
    rig.standin.change(ticks_frozen_at={})
    assert rig.tick(2).panel("overview")["state"] == "Running"


def test_a_market_that_is_calibrating_says_how_much_is_left(watched):
    rig = watched().start()
    rig.runner.health.warming_up = {"EURUSD H1": 1234}
    assert "Calibrating, 1,234 past forecasts to go" in rig.reported(0).panel("overview")["text"]["markets"]


def test_a_damaged_journal_is_told_and_the_positions_still_show(watched):
    rig = watched().start()
    rig.stop()
    rig.home.journal.write_bytes(b"not a database" * 100)
    seen = rig.panel("overview")["text"]
    assert "is damaged" in seen["alarms"]
    assert "EURUSD Long" in seen["positions"]
    assert rig.app.test_client().get("/panels/account").status_code == 503


def test_a_missing_journal_is_damage_and_no_empty_history(watched):
    rig = watched("direct").start()
    rig.stop()
    rig.home.journal.unlink()
    rig.app = create_app(replace(rig.subject, mode="paper"), Access())
    seen = rig.panel("overview")
    assert "The journal cannot be read" in seen["text"]["alarms"]
    assert seen["money"] == "real"
    assert rig.app.test_client().get("/panels/account").status_code == 503


def test_a_loop_that_can_only_close_says_so(watched, monkeypatch):
    def commit(journal):
        raise JournalError("database or disk is full")

    rig = watched("direct").start()
    monkeypatch.setattr(Database, "commit", commit)
    seen = rig.tick(3).panel("overview")["text"]
    assert "Only closing. Database or disk is full. Nothing opens, but the loss floors are watched" in seen["alarms"]
    assert "Connected" in seen["health"]


def test_every_decision_can_be_paged_to_and_its_forecast_drawn(watched):
    rig = watched(model=Scripted(lambda bars: 0.0)).start().play(14)
    sequences, bar_times = zip(*rig.rows("SELECT sequence, bar_time FROM signals ORDER BY 1"), strict=True)
    latest = rig.panel("market", name="EURUSD H1")
    assert f'data-before="{sequences[3]}"' in latest["html"]["decisions"]
    older = rig.panel("market", name="EURUSD H1", before=sequences[3], at=bar_times[1])
    assert [page["text"]["decisions"].count("no trade: the expected") for page in (latest, older)] == [12, 3]
    candles, *_, median = older["figures"]["chart"]["data"]
    assert (median["x"][0], candles["x"][-1]) == ("2024-01-09 10:00", "2024-01-09 13:00")


def test_a_refused_order_shows_beside_its_decision(watched):
    rig = watched("direct")
    rig.standin.fail_order("refuse", 10044)
    seen = rig.start().panel("market", name="EURUSD H1")["text"]["decisions"]
    assert "Not entered \N{EN DASH} Entry refused: the symbol is close only" in seen


def test_an_entry_is_no_trade_while_it_waits_or_once_it_has_expired(watched):
    rig = watched(model=Scripted(lambda bars: float(bars.last_time % 86400 == 36000))).start()
    rig.standin.push_price("EURUSD", 0.05, after=3600 - rig.standin.server_time % 3600)

    def told():
        overview = rig.panel("overview")
        return overview["text"]["markets"], rig.panel("market", name="EURUSD H1")["text"]["decisions"]

    rig.play(1)
    for text in told():
        assert "Waiting to enter: the price has moved too far from the close" in text
    rig.play(1)
    assert "Not entered \N{EN DASH} Entry expired: the price has moved too far from the close" in told()[1]
    assert "Long" not in "".join(told())


@pytest.mark.parametrize("mode", ["direct", "expert"])
@pytest.mark.parametrize(
    ("fault", "state"),
    [
        ({"effect": "split"}, ("filled", LOTS)),
        ({"effect": "partial"}, ("filled", LOTS / 2)),
        ({"effect": "refuse", "code": 10019}, ("refused", 0)),
        ({"effect": "refuse", "code": 10004, "times": None}, ("waiting", 0)),
        ({"effect": "timeout", "fills": False}, ("unconfirmed", 0)),
    ],
)
def test_an_entry_is_what_the_broker_made_of_it(tmp_path, mode, fault, state):
    options = {"program": build() if mode == "expert" else None, "symbol_fields": {"EURUSD": FILLINGS["ioc"]}}
    with closing(Stage(tmp_path, mode, "hedging", "2024-01-09 10:33", **options)) as stage:
        stage.begin().standin.fail_order(**fault)
        stage.next_bar(1, seconds=5)
        [sequence] = stage.column("SELECT sequence FROM signals WHERE lots")
        with Journal(stage.home.journal, read_only=True) as journal:
            entry = entry_of(journal, "EURUSD", sequence, stage.standin.server_time)
    assert (entry.status, entry.filled) == state


def test_viewing_changes_no_row_and_holds_up_no_checkpoint(watched):
    rig = watched(model=Scripted(momentum)).start().play(3)
    with closing(sqlite3.connect(rig.home.journal, timeout=0)) as other:
        before = other.execute("PRAGMA data_version").fetchone()
        for panel in ("overview", "market", "account"):
            rig.panel(panel, name="EURUSD H1")
        assert other.execute("PRAGMA data_version").fetchone() == before
        with rig.subject.journal() as journal:
            journal.query("SELECT * FROM signals")
            rig.play(1)
            assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)


@pytest.mark.parametrize(
    ("readings", "transfers", "drawdowns"),
    [
        ({100: 1000, 200: 1100, 300: 600, 400: 540}, {50: 1000, 250: -500}, [0, 0, 0, 0.1]),
        # The broker's clock stamps a transfer, and an estimate of that clock a reading.
        ({100: 1000, 249: 500, 3600: 450}, {250: -500}, [0, 0, 0.1]),
        ({100: 1000, 250: 1000, 251: 500, 3600: 450}, {250: -500}, [0, 0, 0, 0.1]),
        ({100: 1000, 249: 3000, 3600: 2700}, {250: 2000}, [0, 0, 0.1]),
        ({100: 1000, 251: 9900}, {250: 9000}, [0, 0.1]),  # read at once, so the 100 were lost before it
        ({100: 1000, 86_000: 9900}, {250: 9000}, [0, 0.01]),  # one reading a day, as in an old journal
        ({100: 1000, 251: 0, 901: 500, 999: 450}, {250: -1000, 900: 500}, [0, 0, 0, 0.1]),
    ],
)
def test_deposits_and_withdrawals_are_no_drawdown(tmp_path, readings, transfers, drawdowns):
    with Journal(Home(tmp_path).journal) as journal:
        for time, equity in readings.items():
            journal.add_equity(time, Account(equity, equity, 0))
        for time, amount in transfers.items():
            journal.add_cash(time, time, amount, transfer=True)
        journal.commit()
    assert read_history(Subject(Home(tmp_path), "paper", ())).drawdowns == pytest.approx(drawdowns)


def test_a_replay_is_marked_and_agrees_with_its_summary(tmp_path):
    bars, settings = random_bars(200), Settings.model_validate({"model": UNCALIBRATED, "risk": {"drawdown": 50}})
    recording = record(bars, assume_contract(bars, settings), "USD", settings)
    summary, account = replay(recording, Scripted(momentum), settings, Home(tmp_path))
    client = create_app(Subject.of_replay(tmp_path), Access()).test_client()
    overview, history = (client.get(f"/panels/{name}").json for name in ("overview", "account"))
    assert (overview["money"], overview["stale"]) == ("replay", False)
    assert f"Equity {account.equity:,.2f}" in words(overview["html"]["money"])
    assert "Closes all at 5,000.00" in words(overview["html"]["floors"])
    won = f"{summary.closed_trades} trades, {summary.winning_trades / summary.closed_trades:.0%} won"
    assert won in words(history["html"]["results"])
    chart = client.get("/panels/market?name=EURUSD+H1").json["figures"]["chart"]
    assert np.is_busday([place[:10] for place in chart["layout"]["xaxis"]["categoryarray"]]).all()
    assert chart["data"][0]["close"] == bars.close[-96:].tolist()


def test_a_replay_that_stored_no_terms_still_shows_its_floors_and_its_currency(tmp_path):
    given = {"model": UNCALIBRATED, "risk": {"drawdown": 50}, "paper": {"currency": "USD"}}
    bars, settings = random_bars(80), Settings.model_validate(given)
    replay(record(bars, assume_contract(bars, settings), "USD", settings), Scripted(momentum), settings, Home(tmp_path))
    with closing(sqlite3.connect(Home(tmp_path).journal)) as journal, journal:
        journal.execute("DELETE FROM state WHERE name = 'replay terms'")
    html = create_app(Subject.of_replay(tmp_path), Access()).test_client().get("/panels/overview").json["html"]
    assert "Closes all at 5,000.00" in words(html["floors"])
    assert "USD" in words(html["money"])
