"""The one form that every source takes before its cells are read, and how a DataFrame gets there."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from core.arrays import Ints
from core.barfile.columns import Columns, Sample, find_columns
from core.barfile.vocabulary import familiarity, is_numbering, plain
from core.bars import PRICES
from core.errors import BarcastError

SAMPLE_ROWS = 100
RAGGED = "the row is partly filled or has a cell too many, so its columns are uncertain. Mend it or delete it."

_LEAST_PACKED_DATE = 1700_01_01


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # columns by position, and rows by the number that a message gives them
    columns: Columns
    symbol: str = ""  # where the header has one
    ragged: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # rows whose cells may be in the wrong columns
    digits: int | None = None  # the most decimals of the prices in a sample of the text


def table_from_frame(frame: pd.DataFrame, decimal: str | None, wanted: str | None) -> Table:
    if frame.empty:
        raise BarcastError("there are no bars. Ask for a range that has some.")
    if (
        frame.shape[1] == 1
        and isinstance(name := frame.columns[0], str)
        and len(re.split("[\t;,|]", name)) > len(PRICES)
    ):
        raise BarcastError("all is in one column, as the file has another separator. Give the file's path instead.")
    frame = _of_one_symbol(frame, wanted)
    levels = [list(map(str, frame.columns.get_level_values(at))) for at in range(frame.columns.nlevels)]
    names, *others = sorted(levels, key=familiarity, reverse=True)
    symbols = {symbol for level in others for symbol in level if symbol}
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    if not _numbers_rows(frame.index):
        columns = [pd.Series(frame.index.get_level_values(at)) for at in range(frame.index.nlevels)] + columns
        names = ["index" if name is None else str(name) for name in frame.index.names] + names
    cells = pd.concat([column.reset_index(drop=True) for column in columns], axis=1, ignore_index=True)
    return Table(
        cells,
        find_columns([] if is_numbering(names) else names, _sample(cells), ",", decimal),
        symbols.pop() if len(symbols) == 1 else "",
    )


def _numbers_rows(index: pd.Index) -> bool:
    """A filter leaves the rows' old numbers, and those of five digits would pass for a spreadsheet's dates."""
    if index.name:
        return False
    return isinstance(index, pd.RangeIndex) or (index.dtype.kind in "iu" and index.max() < _LEAST_PACKED_DATE)


def _sample(cells: pd.DataFrame) -> Sample:
    """Take the first rows, which tell a column of days from one of times, and others from all over the frame."""
    filled = cells.dropna(thresh=4)
    rows = filled if len(filled) else cells
    spread = np.linspace(0, len(rows) - 1, SAMPLE_ROWS, dtype=int)
    rows = rows.iloc[np.union1d(np.arange(min(len(rows), SAMPLE_ROWS)), spread)]
    return [[str(cell).removesuffix(".0") for cell in rows[at].tolist()] for at in rows]


def _of_one_symbol(frame: pd.DataFrame, wanted: str | None) -> pd.DataFrame:
    """yfinance puts several tickers side by side, under a second level of column names."""
    if wanted and frame.columns.nlevels > 1:
        for level in range(frame.columns.nlevels):
            names = [plain(str(name)) for name in frame.columns.get_level_values(level)]
            if plain(wanted) in names:
                return frame.loc[:, [name in (plain(wanted), "") for name in names]]
    return frame
