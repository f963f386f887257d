from dataclasses import replace

import numpy as np
import pytest

from core import BarcastError, Bars, Timeframe
from core.market.bars import PRICES, suspect_bars
from core.market.symbols import classify
from tests.synthetic import RATES_DTYPE, random_bars


def test_mt5_rates_become_bars_with_an_amount():
    rates = np.array([(1704067200, 1.0, 4.0, 1.0, 2.0, 10, 7, 0)], dtype=RATES_DTYPE)
    bars = Bars.from_rates(rates, Timeframe.H1, "EURUSD")
    assert str(bars.time[0]) == "2024-01-01T00:00:00"
    assert (bars.volume[0], bars.spread[0], bars.amount[0]) == (10, 7, 20)


def test_a_slice_keeps_every_column_and_cannot_be_written():
    bars = random_bars(50)
    part = bars[10:20]
    assert (len(part), part.symbol, part.timeframe) == (10, "EURUSD", Timeframe.H1)
    assert (part.amount == bars.amount[10:20]).all()
    with pytest.raises(ValueError, match="read-only"):
        part.close[0] = 1
    with pytest.raises(TypeError, match="slice"):
        bars[::-1]


def test_later_bars_replace_those_they_overlap():
    old, new = random_bars(30, seed=1), random_bars(40, seed=2)[25:]
    assert old.followed_by(new).close.tolist() == old.close[:25].tolist() + new.close.tolist()


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("close", np.nan, "no finite close"),
        ("volume", -1, "negative volume"),
        ("high", 0.5, "high below its low"),
        ("time", "2024-01-01T02", "not after the one before"),
    ],
)
def test_a_bad_bar_is_refused_by_its_time(column, value, cause):
    bars = random_bars(10)
    values = getattr(bars, column).copy()
    values[3] = value
    with pytest.raises(BarcastError, match=f"2024-01-01 0[23]:00:00.*{cause}"):
        replace(bars, **{column: values})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("EURUSDm", ("forex", "EUR", "USD")),
        ("gbp/jpy.pro", ("forex", "GBP", "JPY")),
        ("XAUUSD!", ("metal", "XAU", "USD")),
        ("GOLD", ("metal", "XAU", "USD")),
        ("BTCUSDT", ("crypto", "BTC", "USD")),
        ("US100Cash#", ("index", "INDEX", "USD")),
        ("DE40", ("index", "INDEX", "EUR")),
        ("EURUSDc", ("forex", "EUR", "USD")),
        ("XAUUSDc", ("metal", "XAU", "USD")),
        ("JPY=X", ("forex", "USD", "JPY")),
        ("EURGBP=X", ("forex", "EUR", "GBP")),
        ("RONUSDT", ("crypto", "RON", "USD")),
        ("KAS-EUR", ("other", "KAS", "EUR")),
        ("AAPL", ("other", "AAPL", "USD")),
    ],
)
def test_names_are_recognised_through_broker_decorations(name, expected):
    found = classify(name)
    assert (found.asset_class, found.base, found.quote) == expected


def scaled(columns, rows, factor):
    bars = random_bars(50)
    prices = {name: getattr(bars, name).copy() for name in PRICES}
    for name in columns:
        prices[name][rows] *= factor
    extremes = {"high": np.max([*prices.values()], axis=0), "low": np.min([*prices.values()], axis=0)}
    return replace(bars, **prices | extremes)


@pytest.mark.parametrize("at", [0, 20, 49])
@pytest.mark.parametrize(
    ("column", "factor", "cause"),
    [
        ("open", 10, "its open at"),
        ("open", 0.1, "its open at"),
        ("high", 10, "its high at"),
        ("low", 0.1, "its low at"),
        ("close", 10, "where prices are near"),
        ("low", 0, "at or below zero"),
        ("close", -1, "at or below zero"),
    ],
)
def test_a_false_price_is_named_and_its_neighbours_are_not(column, factor, cause, at):
    bars = scaled([column], at, factor)
    (suspect,) = suspect_bars(bars)
    assert suspect.index == at
    assert str(bars.time[at]).replace("T", " ") in str(suspect)
    assert cause in str(suspect)


def test_a_whole_bar_that_is_ten_times_off_is_no_split():
    (suspect,) = suspect_bars(scaled(PRICES, 20, 10))
    assert (suspect.index, "split" in suspect.cause) == (20, False)


@pytest.mark.parametrize("factor", [2 / 3, 1 / 2, 1 / 3.1, 1 / 7, 1 / 20, 10])
def test_an_unadjusted_split_is_named_at_the_first_bar_after_it(factor):
    (suspect,) = suspect_bars(scaled(PRICES, slice(20, None), factor))
    assert (suspect.index, "split" in suspect.cause) == (20, True)


@pytest.mark.parametrize(
    ("columns", "rows", "factor"),
    [(PRICES, slice(20, None), 0.72), (PRICES, slice(20, None), 1.5), (["open"], 20, 0.5), (["high"], 20, 3)],
)
def test_gaps_and_flash_crashes_of_sizes_that_markets_have_seen_are_not_suspect(columns, rows, factor):
    assert suspect_bars(scaled(columns, rows, factor)) == []
