"""From a path to the text or the DataFrame in it, within limits: plain text, gzip, zip, xlsx or Parquet."""

import gzip
import io
import lzma
import re
import warnings
import zlib
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import chardet
import pandas as pd

from core.barfile.cells import RowError, quoted
from core.errors import BarcastError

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
