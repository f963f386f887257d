"""The table of cells that every source becomes: a DataFrame, or text once its separator and header are found."""

import csv
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from core.arrays import Ints
from core.barfile.cells import RowError, is_number, plain, written_digits
from core.barfile.columns import Columns, Roles, Sample, familiarity, find_columns, is_numbering, look_up, named
from core.barfile.dates import is_date
from core.errors import BarcastError
from core.market.bars import PRICES

SAMPLE_ROWS = 100
RAGGED = "the row is partly filled or has a cell too many, so its columns are uncertain. Correct it or delete it."
MAX_COLUMNS = 1000
MAX_CELLS = 200_000_000

_LEAST_PACKED_DATE = 1700_01_01
_SEPARATORS = "\t;,| "  # a space also stands inside dates and numbers, so it comes last
_LINE_END = re.compile(r"\r\n|\r|\n")
_FILLED_LINE = re.compile(r"(?<![^\r\n])[^\w\r\n]*+\w[^\r\n]*")
# A spreadsheet that expects another separator takes each line for one cell, and saves it in quotes.
_ONE_CELL = re.compile(r'(?<![^\r\n])"((?:[^"\r\n]|"")*+)"(?![^\r\n])')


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


def table_from_text(text: str, decimal: str | None) -> Table:
    head = list(islice(_FILLED_LINE.finditer(text), SAMPLE_ROWS))
    if all(_ONE_CELL.fullmatch(line[0]) for line in head):
        text = _ONE_CELL.sub(lambda line: line[1].replace('""', '"'), text)
        head = list(islice(_FILLED_LINE.finditer(text), SAMPLE_ROWS))
    lines = [line[0] for line in head] + _later_lines(text, head[-1].end() if head else len(text))
    separator = _separator(lines)
    rows = [_split(line, separator) for line in lines]
    data = [row for row in rows if _is_data(row)]
    width = Counter(map(len, data)).most_common(1)[0][0]
    above = rows[: min(rows.index(data[0]), len(head) - 1)]
    header = _header(above, width)
    below_header = range(0 if header is None else header + 1, len(above))
    start = next((at for at in below_header if _is_dated(above[at])), len(above))
    offset = head[start].start()

    names = [] if header is None or is_numbering(above[header]) else above[header]
    if len(names) == width - 1 and all(row[-1] for row in data) and _is_dated(data[0]) and not named("time", names):
        names = ["", *names]  # R leaves the column of dates without a name
    width = len(names) or width
    widest = max(width, *map(len, rows[start:]))
    body = io.BytesIO(encoded := text.encode())
    body.seek(len(text[:offset].encode()))
    line_ends = max(np.count_nonzero(np.frombuffer(encoded, np.uint8) == end) for end in b"\r\n")
    if widest > MAX_COLUMNS or widest * line_ends > MAX_CELLS:
        raise BarcastError(
            f"the table has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Keep only the bars' own columns."
        )
    sample = [[row[at] if at < len(row) else "" for row in data] for at in range(width)]
    try:
        columns = find_columns(names, sample, separator, decimal)
    except BarcastError as error:
        raise RowError(str(error), _line_at(text, offset if header is None else head[header].start())) from None

    cells = _parse(body, _line_at(text, offset), separator, widest, columns)
    if '"' in text and line_ends + (not text.endswith("\n")) > cells.index[-1]:
        cells.index += _breaks_before(cells)
    symbol = _symbol_above(above, columns.roles["close"], header)
    prices = [columns.roles[price] for price in PRICES]
    digits = written_digits((cell for at in prices for cell in sample[at]), columns.decimals[prices[0]])
    return Table(cells, columns, symbol, _ragged(text, cells, separator, width, columns.roles), digits)


def _later_lines(text: str, start: int) -> list[str]:
    """Take lines from all over the text, and the last few, which may be a footer."""
    places = np.linspace(start, len(text), SAMPLE_ROWS, dtype=int).tolist()
    found = [_FILLED_LINE.search(text, place, place + 100_000) for place in places]
    found += list(_FILLED_LINE.finditer(text, max(start, len(text) - 1000)))
    return list({line.start(): line[0] for line in found if line}.values())


def _split(line: str, separator: str) -> list[str]:
    line = line.strip(" ") if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_dated(row: list[str]) -> bool:
    """A title may hold a date too, but it starts with a longer word than a ticker or a month."""
    return len(row) > 1 and any(map(is_date, row[:3])) and (is_date(row[0]) or not re.search(r"[a-z]{4}", row[0]))


def _is_data(row: list[str]) -> bool:
    numbers = sum(map(is_number, row[:40]))
    return (
        numbers >= (1 if _is_dated(row) else 3)
        and not is_numbering(row)
        and familiarity([cell for cell in row[:40] if cell[:1].isalpha()]) < 4
    )


def _separator(lines: list[str]) -> str:
    lines = lines[:: max(len(lines) // 20, 1)]

    def numbers(separator: str) -> int:
        rows = (_split(line, separator) for line in lines)
        return sum(sum(map(is_number, row[:40])) for row in rows if len(row) > 1 and _is_data(row))

    for choices in (_SEPARATORS[:-1], _SEPARATORS[-1]):
        if numbers(best := max(choices, key=numbers)):
            return best
    raise BarcastError("there are no bars: no row has a time and prices. Export the bars as CSV, one bar a line.")


def _header(above: list[list[str]], width: int) -> int | None:
    """Return the row that names the columns. Strange names count too, or their order would be taken on trust."""
    full = [at for at, row in enumerate(above) if sum(map(bool, row)) >= max(width - 1, 2) or familiarity(row) >= 3]
    undated = [at for at in full if not _is_dated(above[at])]
    return max(reversed(undated), key=lambda at: familiarity(above[at]), default=None)


def _symbol_above(above: list[list[str]], close: int, header: int | None) -> str:
    """yfinance writes the ticker in a header row of its own."""
    rows = (row for at, row in enumerate(above) if at != header and len(row) > close)
    return next((row[close] for row in rows if look_up(row[0])[0] == "symbol"), "")


def _line_at(text: str, offset: int) -> int:
    return len(_LINE_END.findall(text, 0, offset)) + 1


def _parse(body: io.BytesIO, first_line: int, separator: str, width: int, columns: Columns) -> pd.DataFrame:
    # pandas reads the plain numbers, quickly. It leaves the others as text, and must leave the times so.
    decimal = columns.decimals[columns.roles["close"]].replace(separator, ".")
    as_text = [at for role, at in columns.roles.items() if role in ("date", "clock", "symbol")]
    as_text += [at for at, mark in enumerate(columns.decimals) if mark != decimal]
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                body,
                sep=r"\s+" if separator == " " else separator,
                decimal=decimal,
                header=None,
                names=range(width),
                dtype=dict.fromkeys(as_text, object),
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        if place := re.search(r"in line (\d+)", str(error)):
            raise RowError(RAGGED, first_line + int(place[1]) - 1) from None
        opened = re.search(r"row (\d+)", str(error))
        cause = "a quotation mark is never closed. Close it, or export the bars again."
        raise RowError(cause, first_line + (int(opened[1]) if opened else 0)) from None
    if not isinstance(cells.index, pd.RangeIndex):  # pandas takes a first row's surplus cells for an index
        raise RowError(RAGGED, first_line)
    cells.index += first_line
    return cells


def _breaks_before(cells: pd.DataFrame) -> Ints:
    """Count the line breaks inside the quoted cells above each row."""
    texts = cells.select_dtypes(exclude="number").astype(str)
    breaks = sum((texts[at].str.count("\n").fillna(0).to_numpy(int) for at in texts), np.zeros(len(cells), int))
    return np.cumsum(np.append(0, breaks[:-1]))


def _ragged(text: str, cells: pd.DataFrame, separator: str, width: int, roles: Roles) -> Ints:
    """Return the lines that have a cell too many, or that end before a column in use."""
    ragged = cells.index[cells.iloc[:, width:].replace(r"^\s*$", np.nan, regex=True).notna().any(axis=1)].tolist()
    last = max(at for role, at in roles.items() if role != "symbol")
    empty = cells[last].isna()
    if empty.any() and not empty.all():
        lines = _LINE_END.split(text)
        ragged += [line for line in cells.index[empty] if len(_split(lines[line - 1], separator)) <= last]
    return np.array(ragged, np.int64)
