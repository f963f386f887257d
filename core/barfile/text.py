"""From text to a table: the separator, the header and what stands above it.

From a path to text or a DataFrame, within limits.
"""

import csv
import gzip
import io
import lzma
import re
import warnings
import zlib
from collections import Counter
from datetime import datetime
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import chardet
import numpy as np
import pandas as pd

from core.arrays import Ints
from core.barfile.columns import RAGGED, SAMPLE_ROWS, Columns, Roles, Table, find_columns
from core.barfile.dates import is_date
from core.barfile.faults import RowError, quoted
from core.barfile.numbers import is_number, written_digits
from core.barfile.vocabulary import familiarity, is_numbering, look_up, named
from core.errors import BarcastError
from core.market.bars import PRICES

MAX_BYTES = 1 << 30  # twenty years of M1 bars take half of this
MAX_LINE = 50_000

# A bar file has few letters to judge by. Among all code pages a far-fetched one often wins, and past the first
# lines the digits drown them.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "gbk", "cp932"]
_LETTERED_BYTES = 256
_GZIP, _ZIP, _PARQUET, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_CELL_BYTES = 32  # about what a cell takes while it is read
_ROW_OF_NUMBERS = re.compile(r"\d(?:[,;\t|][^\d\n]{0,4}\d[^,;\t|\n]*+){4}")
_DAMAGED = "the {} file is cut short or damaged. Copy or download it again."

MAX_COLUMNS = 1000
MAX_CELLS = 200_000_000

_SEPARATORS = "\t;,| "  # a space also stands inside dates and numbers, so it comes last
_LINE_END = re.compile(r"\r\n|\r|\n")
_FILLED_LINE = re.compile(r"(?<![^\r\n])[^\w\r\n]*+\w[^\r\n]*")
# A spreadsheet that expects another separator takes each line for one cell, and saves it in quotes.
_ONE_CELL = re.compile(r'(?<![^\r\n])"((?:[^"\r\n]|"")*+)"(?![^\r\n])')


class Content(NamedTuple):
    name: str  # of the file, or of the one inside an archive
    body: str | pd.DataFrame
    is_as_written: bool = True  # a workbook stores numbers, and not their trailing zeros


def read_content(path: Path) -> Content:
    """A file's first bytes say what it is, whatever its name."""
    name, data = path.name, _read_bytes(path)
    if data.startswith(_ZIP):
        name, data = _unzipped(name, data)
    if data.startswith(_ZIP):
        return Content(name, _checked(_first_sheet(data)), is_as_written=False)
    if data.startswith(_PARQUET):
        return Content(name, _parquet(data))
    if data.startswith(_OLD_EXCEL):
        raise BarcastError("this is an old or a locked Excel workbook. Save it as xlsx with no password, or as CSV.")
    encoding = chardet.detect(data, max_bytes=_LETTERED_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None or "\0" in (text := data.decode(encoding, "replace")):
        raise BarcastError("this is not a text file. Export the bars as CSV, in UTF-8.")
    return Content(name, _checked(text))


def _read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise BarcastError(f"this is {'a folder' if path.is_dir() else 'not a regular file'}. Name a bar file.")
        _refuse_large(size)
        data = path.read_bytes()
        if data.startswith(_GZIP):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise BarcastError("there is no such file. Check the path.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise BarcastError(_DAMAGED.format("gzip")) from None
    except OSError as error:
        raise BarcastError(f"the file cannot be read ({error.strerror}). Check the path and its permissions.") from None
    _refuse_large(len(data))
    return data


def _unzipped(name: str, data: bytes) -> tuple[str, bytes]:
    """Return the one bar file of an archive. A workbook is an archive too, and comes back as it is."""
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            _refuse_large(sum(member.file_size for member in archive.infolist()))
            if "[Content_Types].xml" in archive.namelist():
                return name, data
            # macOS adds hidden files, and HistData a report in a .txt.
            files = [one for one in archive.namelist() if not one.endswith("/") and "/." not in f"/{one}"]
            files = [one for one in files if one.lower().endswith((".csv", ".xlsx", ".parquet"))] or files
            if len(files) != 1:
                examples = f", such as {' and '.join(map(quoted, files[:2]))}" if files else ""
                raise BarcastError(f"the zip file holds {len(files):,} files{examples}. Unzip it, and name a bar file.")
            with archive.open(files[0]) as file:
                return PurePosixPath(files[0]).name, file.read(MAX_BYTES)
    except RuntimeError:
        raise BarcastError("the zip file has a password or an unusual compression. Unzip it first.") from None
    except (BadZipFile, EOFError, OSError, ValueError, zlib.error, lzma.LZMAError):
        raise BarcastError(_DAMAGED.format("zip or xlsx")) from None


def _first_sheet(data: bytes) -> str:
    """Return the first sheet with rows of numbers as CSV, since it may have titles and totals as a text file may."""
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            _refuse_large(sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as workbook:
            for sheet in workbook.book.worksheets:
                _refuse_large((sheet.max_row or 0) * (sheet.max_column or 0) * _CELL_BYTES)
                cells = pd.read_excel(workbook, sheet.title, header=None, dtype=object, na_filter=False)
                # A column of times that was filled by adding 1/24 drifts by milliseconds.
                cells = cells.map(lambda cell: pd.Timestamp(cell).round("s") if isinstance(cell, datetime) else cell)
                text: str = cells.to_csv(header=False, index=False)
                if _ROW_OF_NUMBERS.search(text):
                    return text
    except BarcastError:
        raise
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise
        raise BarcastError("this is a damaged workbook, or another kind of archive. Save it as xlsx or CSV.") from None
    raise BarcastError("there are no bars: no sheet has a row with a time and prices. Export the bars again.")


def _parquet(data: bytes) -> pd.DataFrame:
    try:
        import pyarrow.parquet
    except ImportError:
        raise BarcastError("Parquet needs pyarrow, which is not built for ARM Windows. Save the bars as CSV.") from None
    try:
        about = pyarrow.parquet.read_metadata(io.BytesIO(data))
        unpacked = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        _refuse_large(max(unpacked, about.num_rows * about.num_columns * 8))
        return pd.read_parquet(io.BytesIO(data))
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, TypeError):
        raise BarcastError(_DAMAGED.format("Parquet")) from None


def _refuse_large(size: int) -> None:
    if size > MAX_BYTES:
        raise BarcastError(f"the file holds more than {MAX_BYTES >> 20:,} MB. Split it, or export a shorter range.")


def _checked(text: str) -> str:
    if not text or text.isspace():
        raise BarcastError("the file is empty. Export the bars again.")
    if "\n" not in text[:MAX_LINE]:
        text = text.replace("\r", "\n")
    start = 0
    while len(text) - start > MAX_LINE:
        end = text.rfind("\n", start, start + MAX_LINE + 1)
        if end < 0:
            cause = f"the line is longer than {MAX_LINE:,} characters. A bar file has one bar a line."
            raise RowError(cause, text.count("\n", 0, start) + 1)
        start = end + 1
    return text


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
