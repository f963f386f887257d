"""What is put right, and what is refused."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core.barfile import read_bars, table
from core.errors import BarcastError
from tests.core.barfile.conftest import zipped

HEADER = "Date,Open,High,Low,Close,Volume"
ROWS = [f"2024-01-{day},2.5,3.5,1.5,2.{day},100" for day in range(15, 21)]
CLEAN = "\n".join([HEADER, *ROWS])


def with_line_5(row):
    return "\n".join([HEADER, ROWS[0], "", ROWS[1], row, *ROWS[3:]])


@pytest.mark.parametrize("cells", ["null,null,null,null,null", ",,,,0", "-,-,-,-,-", "0,0,0,0,0", ""])
def test_a_row_with_no_prices_is_skipped_and_counted(inspect, cells):
    reading = inspect(with_line_5(f"2024-01-17,{cells}"))
    assert (len(reading.bars), reading.skipped_rows) == (5, 1)


def test_joined_downloads_are_sorted_and_their_overlap_dropped(inspect):
    reading = inspect("\n".join([HEADER, *ROWS[2:], HEADER, *ROWS[:4], "Total,15,21,9,13,600", "Source: a vendor"]))
    assert reading.bars.close.tolist() == [2.15, 2.16, 2.17, 2.18, 2.19, 2.2]
    assert (reading.order, reading.duplicate_rows, reading.skipped_rows) == ("unsorted", 2, 3)


def test_open_and_close_outside_the_range_load_unchanged(read):
    bars = read(with_line_5("2024-01-17,9,3.5,1.5,0.5,100"))
    assert (bars.open[2], bars.high[2], bars.low[2], bars.close[2]) == (9, 3.5, 1.5, 0.5)


def test_a_blank_volume_among_others_is_zero(read):
    assert read(with_line_5("2024-01-17,2,3,1,2,-")).volume.tolist() == [100, 100, 0, 100, 100, 100]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2024-01-17,2.5,,1.5,2.5,100", "line 5: the row is partly filled: it has no high"),
        (",2.5,3.5,1.5,2.5,100", "line 5: the row is partly filled: it has prices but no time"),
        ("2024-01-17,2.5,3.5,1.5,100", "line 5: the row is partly filled"),
        ("2024-01-17,2,5,3.5,1.5,2.5,100", "line 5: .*a cell too many"),
        ("2024-01-17,2.5x,3.5x,1.5x,2.5x,100", 'line 5: the open "2.5x" is not a number'),
        ("2024-01-17,2.5,1.5,3.5,2.5,100", "line 5: .*high below its low"),
        ("2024-01-17,2.5,3.5,1.5,2.5,-1", "line 5: .*negative volume"),
        ("2024-01-17,inf,3.5,1.5,2.5,0", "line 5: .*no finite open"),
        ("2024-01-15,2.5,3.5,1.5,2.5,100", "line 2 and line 5: conflicting duplicate times.*close"),
        ('2024-01-17,"2.5,3.5,1.5,2.5,100', "line 5: a quotation mark is never closed"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause_and_line(read, row, cause):
    with pytest.raises(BarcastError, match=f"bars.csv, {cause}"):
        read(with_line_5(row))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("Close", "Adj Close"), 'line 1: the close column is missing .*"Adj Close"'),
        (CLEAN.replace(HEADER, "aa,bb,cc,dd,ee,ff"), "line 1: the open, high, low and close columns are missing"),
        ("\n".join(ROWS).replace("1.5,", ""), "line 1: there is no header.*a price column may be missing"),
        ("<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\n2024.01.02\t00:00:01.250\t1.1\t\t\n", "line 1: these are ticks"),
        ("20240102 000001250,1.1,1.2,0\n20240102 000001750,1.1,1.2,0\n", "ticks"),
        (HEADER, "there are no bars"),
        (" \n", "is empty"),
        (b"", "is empty"),
        (np.random.default_rng(0).bytes(3000), "not a text file"),
        (b"\xd0\xcf\x11\xe0" + bytes(50), "old or a locked Excel workbook"),
        (zipped({"a.csv": CLEAN})[:-20], "zip or xlsx file is cut short"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), 'holds 2 files, such as "a.csv" and "b.csv"'),
        (zipped({"[Content_Types].xml": "<", "word/document.xml": ""}), "damaged workbook, or another kind"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (f"{CLEAN}\n{'1' * 50_001}", "line 8: the line is longer than 50,000"),
        (CLEAN.replace("\n", "," * 1000 + "\n"), "more than 1,000 columns"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else ascii(value)[:30],  # an archive holds the time
)
def test_a_file_without_bars_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(BarcastError, match=cause):
        read(content)


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "no such file"), ("", "a folder")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(BarcastError, match=cause):
        read_bars(tmp_path / name)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped({"a.csv": content})])
def test_the_size_limit_holds_after_unpacking(read, monkeypatch, pack):
    monkeypatch.setattr("core.barfile.formats.MAX_BYTES", 1 << 20)
    with pytest.raises(BarcastError, match="more than 1 MB"):
        read(pack(CLEAN.encode() + b"\n" * (1 << 20)))


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_a_small_file_of_very_many_cells_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("core.barfile.formats.MAX_BYTES", 1 << 20)
    path = tmp_path / f"bars.{kind}"
    if kind == "xlsx":
        pd.DataFrame([1]).to_excel(path, startrow=50_000, startcol=50)
    else:
        pytest.importorskip("pyarrow")
        pd.DataFrame({"close": np.ones(200_000)}).to_parquet(path)
    assert path.stat().st_size < 20_000
    with pytest.raises(BarcastError, match="more than 1 MB"):
        read_bars(path)


def test_blank_lines_count_towards_the_limit_on_cells(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 600)
    with pytest.raises(BarcastError, match="600 cells"):
        read(CLEAN + "\n" * 100)


def test_a_comma_that_could_be_either_mark_needs_the_decimal(read):
    content = "Date,O,H,L,C" + "".join(f'\n2024-01-{day},"1,200","1,300","1,100","1,250"' for day in (15, 16))
    with pytest.raises(BarcastError, match='"1,200" could mark decimals or thousands'):
        read(content)
    assert [read(content, decimal=mark).close[0] for mark in ".,"] == [1250, 1.25]


def test_several_symbols_are_refused_unless_one_is_picked(read):
    content = "\n".join([f"Symbol,{HEADER}", *(f"A,{row}" for row in ROWS[:2]), *(f"B,{row}" for row in ROWS[2:])])
    with pytest.raises(BarcastError, match='line 4: there are several symbols, such as "A" and "B"'):
        read(content)
    assert read(content, symbol="B").close.tolist() == [2.17, 2.18, 2.19, 2.2]


def test_lines_are_counted_through_a_cell_of_several_lines(read):
    with pytest.raises(BarcastError, match="line 5: the row is partly filled"):
        read(f'{HEADER},Note\n{ROWS[0]},"one\ntwo"\n{ROWS[1]},\n2024-01-17,,3,1,2,100,\n')


def test_a_frame_is_refused_by_row():
    frame = pd.DataFrame({"open": 2, "high": 3, "low": 1, "close": [2, None, 2]}, pd.date_range("2024", periods=3))
    with pytest.raises(BarcastError, match="row 1: the row is partly filled"):
        read_bars(frame)


@pytest.mark.parametrize("source", [None, np.zeros((3, 5)), pd.DataFrame()], ids=["none", "matrix", "empty"])
def test_other_sources_are_refused(source):
    with pytest.raises(BarcastError, match="The bars: "):
        read_bars(source)


EDITS = st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 40), st.text('019,;.:-/" \t\r\nxTé\u0663', max_size=6))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_gives_bars_or_a_message(read, edits):
    content = CLEAN
    for start, length, insert in edits:
        content = content[:start] + insert + content[start + length :]
    with contextlib.suppress(BarcastError):
        assert 0 < len(read(content)) <= len(content.splitlines())
