"""The engine, over the replay terminal and the paper account."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from bridge.backtest.replay import replay
from bridge.expert.signals import SignalFiles
from bridge.home import Home
from bridge.journal import Journal, JournalError
from bridge.journal.database import Database
from bridge.simulation.contracts import assume_contract, natural_currency, price_digits, record
from bridge.simulation.replay import Recording, ReplayTerminal
from config.schema import Settings
from core import BarcastError, Timeframe
from tests.synthetic import random_bars
from tests.trading import EURUSD, UNCALIBRATED, Scripted, momentum

SETTINGS = Settings.model_validate({"model": UNCALIBRATED, "paper": {"slippage_points": 0}})
BARS = random_bars(300)
STUBBORN = Scripted(lambda bars: -momentum(bars), deviation=0.0005)  # holds its losers until their stops


def run(folder, model=None, bars=BARS, settings=SETTINGS):
    return replay(Recording(bars, EURUSD, 1.0), model or Scripted(momentum), settings, Home(folder))


def rows(folder, sql):
    with closing(sqlite3.connect(Home(folder).journal)) as connection:
        return connection.execute(sql).fetchall()


def everything(folder):
    tables = ("bars", "signals", "forecasts", "orders", "fills", "equity", "events")
    files = {path.name: path.read_bytes() for path in (folder / "signals").glob("*.signal")}
    return {table: rows(folder, f"SELECT * FROM {table}") for table in tables} | files


def test_the_replay_shows_a_forming_bar_as_mt5_does():
    terminal = ReplayTerminal([Recording(BARS, EURUSD, 1.0)], 30)
    terminal.time = int(BARS.seconds[50])
    forming, shown = terminal.newest_bar("EURUSD", Timeframe.H1), terminal.bars("EURUSD", Timeframe.H1, 2**40, 10)
    assert forming[:5] == (terminal.time, *[BARS.open[50]] * 4)
    assert shown.close.tolist() == [*BARS.close[41:50], BARS.open[50]]
    assert terminal.quote("EURUSD").bid == BARS.open[50]


def test_every_bar_is_forecast_once_and_only_when_closed(tmp_path):
    model = Scripted(momentum)
    summary, _ = run(tmp_path, model)
    assert (summary.bars, summary.signals) == (300, 281)
    assert [(bars.last_time, bars.close[-1], bars.high[-1]) for bars in model.shown] == list(
        zip(BARS.seconds[19:], BARS.close[19:], BARS.high[19:], strict=True)
    )


def test_entries_fill_at_the_next_bars_open_across_weekends_too(tmp_path):
    run(tmp_path, Scripted(lambda bars: 1.0 if bars.last_time // 3600 % 2 else -1.0))
    entries = rows(tmp_path, "SELECT time, lots, price FROM fills WHERE opens")
    assert [time for time, _, _ in entries] == BARS.seconds[20:].tolist()
    for (_, lots, price), bid, spread in zip(entries, BARS.open[20:], BARS.spread[20:], strict=True):
        assert price == pytest.approx(bid + (lots > 0) * spread * 1e-5)


def test_later_bars_change_no_earlier_signal_or_fill(tmp_path):
    run(tmp_path / "short", bars=BARS[:200])
    run(tmp_path / "long", bars=BARS[:200].followed_by(random_bars(300, seed=5)[200:]))
    cut = BARS.seconds[199]
    for sql in (f"SELECT * FROM signals WHERE bar_time < {cut}", f"SELECT * FROM fills WHERE time < {cut}"):
        assert rows(tmp_path / "short", sql) == rows(tmp_path / "long", sql) != []


def test_no_position_is_doubled_or_loses_more_than_its_risk_without_a_gap(tmp_path):
    summary, account = run(tmp_path, STUBBORN, random_bars(1500))
    assert summary.stopped_trades > 20
    fills = rows(tmp_path, "SELECT opens, profit + 2 * commission FROM fills ORDER BY ticket")
    assert [opens for opens, _ in fills] == [1 - index % 2 for index in range(len(fills))]
    assert min(net for _, net in fills) >= -0.005 * rows(tmp_path, "SELECT max(equity) FROM equity")[0][0]
    assert account.balance == pytest.approx(
        10_000 + rows(tmp_path, "SELECT total(profit + commission) FROM fills")[0][0]
    )


class Killed(BaseException):
    pass


def test_a_crash_around_any_write_ends_like_an_unbroken_run(tmp_path, monkeypatch):
    bars, model = BARS[90:130], STUBBORN
    expected = run(tmp_path / "unbroken", model, bars)
    assert expected[0].stopped_trades
    fuse = [0]

    def fused(function):
        def call(*arguments, **options):
            for happens in (lambda: function(*arguments, **options), lambda: None):
                fuse[0] -= 1
                if not fuse[0]:
                    raise Killed
                happens()

        return call

    monkeypatch.setattr(Database, "commit", fused(Database.commit))
    monkeypatch.setattr(SignalFiles, "publish", fused(SignalFiles.publish))
    run(tmp_path / "counted", model, bars)
    for moment in range(70, 1 - fuse[0]):  # the earlier ones are all in the warm-up
        folder, fuse[0] = tmp_path / str(moment), moment
        with pytest.raises(Killed):
            run(folder, model, bars)
        assert run(folder, model, bars) == expected
        assert everything(folder) == everything(tmp_path / "unbroken")


def test_a_home_refuses_other_bars_and_other_settings(tmp_path):
    run(tmp_path, bars=BARS[:50])
    before = everything(tmp_path)
    with pytest.raises(BarcastError, match="not the same bars"):
        run(tmp_path, bars=random_bars(50, seed=1))
    with pytest.raises(BarcastError, match="not the same settings"):
        run(tmp_path, bars=BARS[:50], settings=Settings.model_validate({"model": UNCALIBRATED}))
    assert everything(tmp_path) == before


def test_a_weekend_rule_that_the_bars_cannot_keep_is_refused(tmp_path):
    settings = Settings.model_validate({"model": UNCALIBRATED, "risk": {"flat_before_weekend": "23:30"}})
    with pytest.raises(BarcastError, match="No H1 bar opens on Friday"):
        run(tmp_path, settings=settings)


def test_a_home_serves_one_process(tmp_path):
    with Home(tmp_path).locked(), pytest.raises(BarcastError, match="Another Barcast"):
        run(tmp_path)


@pytest.mark.parametrize(
    ("script", "message"),
    [("CREATE TABLE mine (x)", "other program"), ("PRAGMA user_version = 99", "newer Barcast"), (None, "damaged")],
)
def test_a_journal_that_is_not_ours_to_read_is_left_alone(tmp_path, script, message):
    path = Home(tmp_path).journal
    if script:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    with pytest.raises(JournalError, match=message):
        Journal(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("symbol", "price", "digits", "size", "currency"),
    [
        ("EURUSD", 1.1, 5, 100_000, "USD"),
        ("USDJPY", 150, 3, 100_000, "USD"),
        ("GBPCAD", 1.7, 5, 100_000, "GBP"),
        ("XAUUSD", 1900, 2, 100, "USD"),
        ("BTCUSD", 30_000, 2, 1, "USD"),
        ("DE40", 15_000, 1, 1, "EUR"),
        ("export", 1.1, 5, 100_000, "USD"),
    ],
)
def test_a_contract_is_assumed_from_name_and_digits(symbol, price, digits, size, currency):
    contract = assume_contract(random_bars(100, price=price, digits=digits, symbol=symbol), SETTINGS)
    assert (contract.digits, contract.contract_size, natural_currency(contract)) == (digits, size, currency)


def test_digits_are_seen_through_float32_noise():
    bars = random_bars(100, price=1228, digits=2)
    assert price_digits(replace(bars, close=bars.close.astype(np.float32).astype(float).round(6)))[-1] == 2


def test_settings_override_the_assumed_contract():
    given = {"eurusd": {"contract_size": 1000, "commission_per_lot": 0, "spread_points": 3}}
    contract = assume_contract(BARS, Settings.model_validate({"model": "garch", "symbols": given}))
    assert (contract.contract_size, contract.commission_per_lot, contract.typical_spread_points) == (1000, 0, 3)


def test_yen_profit_is_converted_at_the_closing_price_and_a_cross_needs_a_rate():
    bars = random_bars(50, price=150, digits=3, symbol="USDJPY")
    contract = assume_contract(bars, SETTINGS)
    terminal = ReplayTerminal([record(bars, contract, "USD", SETTINGS)], leverage=100)
    assert terminal.profit("USDJPY", 1, 159, 160) == 625
    assert terminal.margin("USDJPY", -1, 160) == 1000
    with pytest.raises(BarcastError, match="profit_rate"):
        record(bars, contract, "EUR", SETTINGS)
