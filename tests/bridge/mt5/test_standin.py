"""The stand-in is only as good as its likeness to the real package."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from bridge.mt5.bars import RATES_DTYPE
from core.market.timeframes import Timeframe
from strategies.account import Quote
from tests.standin import StandIn
from tests.standin.constants import CONSTANTS, RECORDS
from tests.standin.package import Package
from tests.stopwatch import FakeStopwatch, utc


def attached(start="2024-03-05 10:00:00", **scenario):
    stopwatch = FakeStopwatch(start)
    package = Package(StandIn(stopwatch, loading_seconds=0, **scenario).world, {})
    package.initialize()
    return package, stopwatch


def test_constants_records_and_arrays_are_those_of_the_real_package(shared):
    real = json.loads((shared / "notes/mt5-constants.json").read_text())
    assert CONSTANTS.items() <= real["constants"].items()
    for name, kind in RECORDS.items():
        assert list(kind(range(len(real["record_fields"][name])))._asdict()) == real["record_fields"][name]
    rates = attached()[0].copy_rates_from_pos("EURUSD", 1, 0, 1)
    assert rates.dtype == RATES_DTYPE == np.dtype([tuple(field) for field in real["array_dtypes"]["rates"]])


def test_it_is_as_odd_as_the_real_package():
    package, _ = attached(maxbars=5000)
    assert (package.symbol_info_tick("EURUSD"), package.last_error()[0]) == (None, -4)
    assert (package.copy_rates_from_pos("EURUSD", 1, 0, 5000), package.last_error()[0]) == (None, -2)
    assert (package.copy_rates_from_pos("EURUSD", 60, 0, 1), package.last_error()[0]) == (None, -2)
    assert (package.copy_rates_from_pos("EURUSD", 1, 5000, 1), package.last_error()[0]) == (None, -1)
    assert (package.order_send({"volume": 1}), package.last_error()) == (None, (-2, 'Invalid "volume" argument'))
    assert (package.initialize(login="1"), package.last_error()) == (False, (-2, 'Invalid "login" argument'))
    assert not hasattr(package.account_info(), "_fields")
    with pytest.raises(TypeError):
        pickle.dumps(package.account_info())
    with pytest.raises(SystemError):
        package.copy_rates_from_pos("EURUSD", 1, 0, 1.0)


def test_bars_of_every_timeframe_are_made_of_the_ticks():
    package, stopwatch = attached()
    package.symbol_select("EURUSD")
    bids = []
    for _ in range(600):
        bids.append(package.symbol_info_tick("EURUSD").bid)
        for timeframe in (Timeframe.M10, Timeframe.H1):
            forming = package.copy_rates_from_pos("EURUSD", timeframe.value, 0, 1)[0].item()
            assert forming[:5] == (utc("2024-03-05 12:00:00"), bids[0], max(bids), min(bids), bids[-1])
        stopwatch.sleep(1)
    assert package.copy_rates_from_pos("EURUSD", Timeframe.M10.value, 1, 1)[0].item() == forming
    days, month = (package.copy_rates_from_pos("EURUSD", code, 0, count) for code, count in ((16408, 3), (49153, 1)))
    assert month[0].item()[:4] == (utc("2024-03-01"), days["open"][0], days["high"].max(), days["low"].min())


@pytest.mark.parametrize(
    ("clock", "symbol", "opens"),
    [
        ("new-york+7", "EURUSD", "2024-03-18 00:00"),
        ("european", "EURUSD", "2024-03-17 23:00"),
        ("utc", "EURUSD", "2024-03-17 21:00"),
        ("new-york+7", "XAUUSD", "2024-03-18 01:00"),
    ],
)
def test_the_week_opens_at_17_in_new_york(clock, symbol, opens):
    times = attached("2024-03-18 10:00:00", clock=clock)[0].copy_rates_from_pos(symbol, 1, 0, 2000)["time"]
    assert times[np.diff(times).argmax() + 1] == utc(opens)


def test_the_account_is_the_simulated_brokers():
    package, _ = attached()
    package.broker.tick("EURUSD", Quote(int(utc("2024-03-05 12:00:00")), 1.0, 1.0))
    ticket = package.broker.open("EURUSD", 0.1, 0.0).ticket
    package.symbol_select("EURUSD")
    profit = (package.symbol_info_tick("EURUSD").bid - 1.0) * 10_000
    assert package.account_info().equity == pytest.approx(10_000 + profit)
    assert [(held.ticket, held.volume) for held in package.positions_get(magic=7)] == [(ticket, 0.1)]
    assert [deal.entry for deal in package.history_deals_get(position=ticket)] == [0]


@pytest.mark.parametrize(
    ("symbol", "listing", "described", "trades_on_saturday"),
    [
        ("EURUSD.pro", {}, ("EUR", "USD", 0, "Forex\\EURUSD.pro"), False),
        ("EURUSDc", {}, ("EUR", "USD", 0, "Cent\\Forex\\EURUSDc"), False),
        ("XAUUSDc", {}, ("XAU", "USD", 0, "Cent\\Forex\\XAUUSDc"), False),
        ("ETHUSD", {}, ("USD", "USD", 4, "Crypto\\ETHUSD"), True),
        ("KAS", {}, ("USD", "USD", 2, "Stocks\\US\\KAS"), False),
        ("KAS", {"weekends": True, "folder": "Other"}, ("USD", "USD", 2, "Other\\KAS"), True),
        ("BTCUSD", {"weekends": False}, ("BTC", "USD", 4, "Crypto\\BTCUSD"), False),
    ],
)
def test_a_symbol_is_what_its_listing_says(symbol, listing, described, trades_on_saturday):
    package, _ = attached("2024-03-09 12:00:00", symbols=[symbol], listings={symbol: listing})
    info = package.symbol_info(symbol)
    assert (info.currency_base, info.currency_profit, info.trade_calc_mode, info.path) == described
    newest = package.copy_rates_from_pos(symbol, 1, 0, 1)["time"][0]
    assert newest == utc("2024-03-09 14:00" if trades_on_saturday else "2024-03-08 23:59")


def test_a_files_minutes_are_served_as_they_happen_and_no_sooner(tmp_path):
    (path := tmp_path / "minutes.csv").write_text(
        "time,open,high,low,close,tick_volume,spread\n"
        "2024-07-02 10:59:00,1.2,1.2,1.2,1.2,5,0\n"
        "2024-07-02 11:01:00,1.3,1.5,1.1,1.4,60,70\n"
        "2024-07-02 11:30:00,1.6,1.9,1.0,1.7,60,20\n"
    )
    package, stopwatch = attached("2024-07-02 08:00:00", clock="utc", listings={"EURUSD": {"bars": str(path)}})
    package.symbol_select("EURUSD")
    for moment, last_tick, bar in [
        ("08:00:30", (1.2, 1.2), ("07:00", 1.2, 1.2, 1.2, 1.2, 5, 0)),
        ("08:01:00", (1.3, 1.3007), ("08:00", 1.3, 1.3, 1.3, 1.3, 1, 70)),
        ("08:29:59", (1.4, 1.4007), ("08:00", 1.3, 1.5, 1.1, 1.4, 60, 70)),
        ("08:30:20", (1.0, 1.0002), ("08:00", 1.3, 1.6, 1.0, 1.0, 81, 20)),
        ("12:00:00", (1.7, 1.7002), ("08:00", 1.3, 1.9, 1.0, 1.7, 120, 20)),
    ]:
        stopwatch.sleep(utc(f"2024-07-02 {moment}") - stopwatch.true_utc)
        assert package.symbol_info_tick("EURUSD")[1:3] == last_tick
        newest = package.copy_rates_from_pos("EURUSD", Timeframe.H1.value, 0, 1)[0].item()
        assert newest[:7] == (utc(f"2024-07-02 {bar[0]}"), *bar[1:])


@pytest.mark.parametrize(("timeframe", "period"), [("M1", "min"), ("M15", "15min"), ("H4", "4h"), ("D1", "D")])
def test_real_bars_of_any_timeframe_are_those_that_pandas_makes_of_the_minutes(shared, timeframe, period):
    path = shared / "market/fine/EURUSD_M1.csv.gz"
    minutes = pd.read_csv(path, index_col="time", parse_dates=True, nrows=80_000)[:"2025-03-12 13:06"]
    merged = {"open": "first", "high": "max", "low": "min", "close": "last", "tick_volume": "sum", "spread": "min"}
    expected = minutes.resample(period).agg(merged).dropna()
    package, _ = attached("2025-03-12 10:06:59", listings={"EURUSD": {"bars": str(path)}})
    rates = package.copy_rates_from_pos("EURUSD", Timeframe[timeframe].value, 0, 99_999)
    np.testing.assert_array_equal(rates["time"].astype("datetime64[s]"), expected.index)
    np.testing.assert_array_equal(rates[list(merged)].tolist(), expected)
