"""The one form that every source takes before its cells are read, and how a DataFrame gets there."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from core.arrays import Ints
from core.barfile.columns import Columns, find_columns
from core.barfile.vocabulary import familiarity, is_numbering, plain
from core.errors import BarcastError

SAMPLE_ROWS = 100
RAGGED = "the row is partly filled or has a cell too many, so its columns are uncertain. Mend it or delete it."


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # columns by position, and rows by the number that a message gives them
    columns: Columns
    symbol: str = ""  # where the header has one
    ragged: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # rows whose cells may be in the wrong columns


def table_from_frame(frame: pd.DataFrame, decimal: str | None, wanted: str | None) -> Table:
    if frame.empty:
        raise BarcastError("there are no bars. Ask for a range that has some.")
    frame = _of_one_symbol(frame, wanted)
    levels = [list(map(str, frame.columns.get_level_values(at))) for at in range(frame.columns.nlevels)]
    names, *others = sorted(levels, key=familiarity, reverse=True)
    symbols = {symbol for level in others for symbol in level if symbol}
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        columns = [pd.Series(frame.index.get_level_values(at)) for at in range(frame.index.nlevels)] + columns
        names = ["index" if name is None else str(name) for name in frame.index.names] + names
    cells = pd.concat([column.reset_index(drop=True) for column in columns], axis=1, ignore_index=True)
    filled = cells.dropna(thresh=4)
    rows = (filled if len(filled) else cells).iloc[:: max(len(filled) // SAMPLE_ROWS, 1)].head(2 * SAMPLE_ROWS)
    sample = [[str(cell).removesuffix(".0") for cell in rows[at].tolist()] for at in rows]
    return Table(
        cells,
        find_columns([] if is_numbering(names) else names, sample, ",", decimal),
        symbols.pop() if len(symbols) == 1 else "",
    )


def _of_one_symbol(frame: pd.DataFrame, wanted: str | None) -> pd.DataFrame:
    """yfinance puts several tickers side by side, under a second level of column names."""
    if wanted and frame.columns.nlevels > 1:
        for level in range(frame.columns.nlevels):
            names = [plain(str(name)) for name in frame.columns.get_level_values(level)]
            if plain(wanted) in names:
                return frame.loc[:, [name in (plain(wanted), "") for name in names]]
    return frame
