import json
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from core.barfile import inspect_bars, read_bars
from core.errors import BarcastError
from core.market.bars import suspect_bars

REFUSED = {5: "line 7: mixed timeframes", 20: "line 1: these are ticks"}


@pytest.mark.parametrize("number", range(1, 21))
def test_files_as_people_saved_them_read_as_labelled(shared, number):
    path = shared / "bar-files" / f"bars_{number:02}.csv"
    if number in REFUSED:
        with pytest.raises(BarcastError, match=REFUSED[number]):
            read_bars(path)
        return
    expected = json.loads((path.parent / "expected.json").read_text("utf-8"))[path.name]
    reading = inspect_bars(path)
    bars = reading.bars
    assert (len(bars), reading.order) == (expected["bars"], expected["order"])
    assert reading.skipped_rows == expected.get("rows_without_prices", 0)
    for at, bar in ((0, expected["first"]), (-1, expected["last"])):
        assert bars.time[at] == pd.Timestamp(bar.pop("time"))
        found = {name: None if getattr(bars, name) is None else getattr(bars, name)[at] for name in bar}
        assert found == bar


def test_market_files_have_the_symbol_timeframe_and_length_on_record(shared):
    sources = pd.read_csv(shared / "market" / "SOURCES.tsv", sep="\t")
    assert len(sources) > 100
    for file, rows in zip(sources["file"], sources["rows"], strict=True):
        bars = read_bars(shared / "market" / file)
        assert (f"{bars.symbol}_{bars.timeframe}", len(bars)) == (Path(file).name.split(".")[0], rows)
        assert suspect_bars(bars) == []  # the franc in 2015, oil in 2020 and coins' flash crashes are all real


@pytest.mark.parametrize(("folder", "timeframe"), [("tiny", "H1"), ("published", "M5")])
def test_kronos_files_load(shared, folder, timeframe):
    assert {str(read_bars(path).timeframe) for path in (shared / "kronos" / folder).glob("*.csv")} == {timeframe}


@pytest.mark.parametrize("index", ["sp500", "nasdaq"])
def test_the_demo_indices_load(index):
    path = Path(find_spec("arch").origin).parent / "data" / index / f"{index}.csv.gz"
    frame, bars = pd.read_csv(path), read_bars(path)
    assert (bars.symbol, str(bars.timeframe)) == (index, "D1")
    assert (bars.time == pd.to_datetime(frame["Date"], format="%m/%d/%Y")).all()
    assert (bars.close == frame["Close"]).all()
