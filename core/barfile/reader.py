"""From any source to validated bars, or to a refusal that names the line and the remedy."""

import re
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from core.arrays import Flags, Floats, Ints
from core.barfile.cells import RowError, is_blank, plain, quoted, to_numbers
from core.barfile.dates import DateOrder, on_one_clock, read_times
from core.barfile.formats import read_content
from core.barfile.spacing import find_timeframe, refuse_ticks
from core.barfile.table import RAGGED, Table, table_from_frame, table_from_text
from core.errors import BarcastError
from core.market.bars import PRICES, BadBarError, Bars
from core.market.clock import format_time
from core.market.timeframes import Timeframe

_PERIODS = (
    dict(Timeframe.__members__)
    | {"DAILY": Timeframe.D1, "WEEKLY": Timeframe.W1, "MONTHLY": Timeframe.MN1, "MN": Timeframe.MN1}
    | {str(timeframe.seconds // 60): timeframe for timeframe in Timeframe}
)
_MT5 = "|".join(name for name in _PERIODS if not name.isdigit())
_MT4 = "1|5|15|30|60|240|1440|10080|43200"
_END = r"(?![a-z0-9])"
_FILE_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:[a-z_]+_)?(?P<symbol>[^_,]+), \d*[DWM]?",  # TradingView: BINANCE_BTCUSDT, 1D
        rf"(?:DAT_[a-z0-9]+_)?(?P<symbol>.+?)[-_ ,]+(?P<period>{_MT5}){_END}",  # MT5's export, HistData
        rf"(?P<symbol>.+?)[-_ ](?:\d+(?:m|min|h|d|w|mo){_END}|Candlestick|\d{{4}}-\d\d|\d{{6}})",  # most vendors
        rf"(?P<symbol>.{{3,}}?)(?-i:(?P<period>{_MT5}|Daily|Weekly|Monthly))$",  # MT5's chart
        rf"(?P<symbol>[a-z]{{6}}[a-z.]*|.{{4,}}?(?<=\d0))_?(?P<period>{_MT4})$",  # MT4: EURUSD60, US50060
        r"(?P<symbol>.+?) (?:Historical Data|Dados Hist|Historische Daten)",  # Investing.com
    )
]

Source: TypeAlias = Bars | str | PathLike[str] | pd.DataFrame | NDArray[np.void]
Order: TypeAlias = Literal["oldest first", "newest first", "unsorted"]

_BY_MT5_CONSTANT: dict[object, Timeframe] = {timeframe.value: timeframe for timeframe in Timeframe}
_FOOTER_ROWS = 10
_SUMMARY = r"\s*(grand )?(totals?|sum|summe|average|mean):?\s*"


@dataclass(frozen=True)
class Reading:
    """Bars, and how their source was read."""

    bars: Bars
    columns: dict[str, str]  # the source's name for each column in use
    order: Order
    skipped_rows: int  # rows with no prices at all
    duplicate_rows: int  # rows that repeat another exactly


def read_bars(
    source: Source,
    *,
    symbol: str | None = None,
    timeframe: Timeframe | str | int | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> Bars:
    """Read bars from a text, gzip, zip, xlsx or Parquet file, a DataFrame, or the array of MT5's `copy_rates_*`.

    The options are for what the source cannot settle. `symbol` names the bars, and picks them where there are several.
    `timeframe` is checked against the bars. `date_order` is "dmy", "mdy" or "ymd", and `decimal` is "." or ",".
    """
    if isinstance(source, Bars) and timeframe is None:
        return replace(source, symbol=symbol) if symbol else source
    return inspect_bars(source, symbol=symbol, timeframe=timeframe, date_order=date_order, decimal=decimal).bars


def inspect_bars(
    source: Source,
    *,
    symbol: str | None = None,
    timeframe: Timeframe | str | int | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> Reading:
    """Do what `read_bars` does, and also say how the source was read."""
    if timeframe is not None:
        timeframe = Timeframe.parse(str(_BY_MT5_CONSTANT.get(timeframe, timeframe)))
    orders: dict[str, DateOrder] = {order: order for order in get_args(DateOrder)}
    if date_order and date_order.lower() not in orders:
        raise BarcastError(f"{quoted(date_order)} is not a date order. Use dmy, mdy or ymd.")
    if decimal not in (None, ".", ","):
        raise BarcastError(f'{quoted(decimal)} is not a decimal mark. Use "." or ",".')
    name = str(source) if isinstance(source, str | PathLike) else "The bars"
    unit = "line" if isinstance(source, str | PathLike) and not name.lower().endswith((".xlsx", ".parquet")) else "row"
    try:
        table, named, hinted = _open(source, decimal, symbol)
        return _read(table, symbol, named, timeframe, hinted, orders.get((date_order or "").lower()))
    except BarcastError as error:
        rows = sorted(error.rows) if isinstance(error, RowError) else []
        place = f", {' and '.join(f'{unit} {row}' for row in rows)}" if rows else ""
        raise BarcastError(f"{name}{place}: {error}") from None


def _open(source: Source, decimal: str | None, symbol: str | None) -> tuple[Table, str, Timeframe | None]:
    if isinstance(source, str | PathLike):
        name, body, is_as_written = read_content(Path(source).expanduser())
        table = table_from_text(body, decimal) if isinstance(body, str) else table_from_frame(body, decimal, symbol)
        return table if is_as_written else replace(table, digits=None), *read_name(name)
    if isinstance(source, Bars):
        table = table_from_frame(source.to_frame(), decimal, symbol)
        return replace(table, digits=source.digits), source.symbol, source.timeframe
    if isinstance(source, pd.DataFrame):
        return table_from_frame(source, decimal, symbol), str(source.attrs.get("symbol", "")), None
    if isinstance(source, np.ndarray) and source.dtype.names:
        return table_from_frame(pd.DataFrame(source), decimal, symbol), "", None
    raise BarcastError(f"they come as {type(source).__name__}. Give a path, a DataFrame or MT5's array of rates.")


def read_name(name: str) -> tuple[str, Timeframe | None]:
    """Return the symbol, or else the stem, and the timeframe if MetaTrader's naming gives one."""
    stem = re.sub(r"( \(\d+\))?(\.(csv|tsv|txt|dat|prn|xlsx|parquet|zip))?(\.gz)?$", "", name, flags=re.IGNORECASE)
    for form in _FILE_NAMES:
        if match := form.match(stem):
            return match["symbol"], _PERIODS.get(match.groupdict().get("period", "").upper())
    return stem, None


def _read(
    table: Table,
    symbol: str | None,
    named: str,
    timeframe: Timeframe | None,
    hinted: Timeframe | None,
    date_order: DateOrder | None,
) -> Reading:
    roles = table.columns.roles
    cells = pd.DataFrame({role: table.cells[at] for role, at in roles.items()}, copy=False)
    numeric = [role for role in (*PRICES, "volume", "amount", "spread") if role in cells]
    numbers = {role: to_numbers(cells[role], table.columns.decimals[roles[role]]) for role in numeric}
    priced = _priced(cells, numbers)
    priced[-_FOOTER_ROWS:] &= ~_are_summaries(table.cells[0])
    skipped = int(table.cells[~priced].replace(r"^\s*$", np.nan, regex=True).notna().any(axis=1).sum())
    if not priced.any():
        raise BarcastError("there are no bars: no row has prices. Export the bars again.")
    keep, found = _one_symbol(cells, priced, symbol)
    digits = table.digits if (keep == priced).all() else None  # the sample may be another symbol's
    if not keep.all():
        cells, numbers = cells[keep], {role: column[keep] for role, column in numbers.items()}
    if len(ragged := cells.index.intersection(pd.Index(table.ragged))):
        raise RowError(RAGGED, ragged.min())
    numbers = _filled(cells, numbers)

    dates, zone = on_one_clock(cells["date"])
    times, rows = read_times(dates, cells.get("clock"), date_order), cells.index.to_numpy()
    steps = np.diff(times)
    order: Order = "oldest first" if (steps >= 0).all() else "newest first" if (steps <= 0).all() else "unsorted"
    by_time = slice(None) if order == "oldest first" else np.argsort(times, kind="stable")
    refuse_ticks(times[by_time], rows[by_time])
    kept = by_time if (steps > 0).all() else _first_of_each_time(times, rows, numbers)
    times, rows = times[kept], rows[kept]
    try:
        bars = Bars(
            time=times.view("datetime64[s]"),
            timeframe=find_timeframe(times, rows, timeframe, hinted),
            symbol=symbol or found or table.symbol or named,
            zone=zone,
            digits=_digits(digits, numbers),
            **{role: column[kept] for role, column in numbers.items()},
        )
    except BadBarError as error:
        raise RowError(f"t{str(error)[1:]} Correct the row or delete it.", rows[error.index]) from None
    columns = {role: table.columns.names[at] for role, at in roles.items() if role in numbers or role not in numeric}
    return Reading(bars, columns, order, skipped, len(cells) - len(bars))


def _digits(sampled: int | None, numbers: dict[str, Floats]) -> int | None:
    """Raise the sample's count of decimals until it holds every price. More than 10 are a float's noise."""
    counts = range(0) if sampled is None else range(sampled, 11)
    return next((n for n in counts if all((numbers[price].round(n) == numbers[price]).all() for price in PRICES)), None)


def _priced(cells: pd.DataFrame, numbers: dict[str, Floats]) -> Flags:
    """Flag the rows that have prices, readable or not. The others are holidays, footers or a repeated header."""
    priced: Flags = np.logical_or.reduce([np.abs(numbers[price]) > 0 for price in PRICES])
    unread = ~priced & np.isnan(numbers["close"]) & cells["close"].notna().to_numpy()
    dates, closes = (cells.loc[unread, role].astype(str) for role in ("date", "close"))
    priced[unread] = dates.str.contains(r"^\W*\w*\W*\d", na=False) & closes.str.contains(r"\d", na=False)
    return priced


def _are_summaries(labels: pd.Series) -> Flags:
    """Flag the totals among the last rows. A word that also starts the first row is a ticker."""
    last = labels.tail(_FOOTER_ROWS).astype(str)
    return (last.str.fullmatch(_SUMMARY, case=False, na=False) & (last != str(labels.iloc[0]))).to_numpy(bool)


def _one_symbol(cells: pd.DataFrame, priced: Flags, wanted: str | None) -> tuple[Flags, str]:
    if "symbol" not in cells:
        return priced, ""
    codes, distinct = pd.factorize(cells["symbol"].where(priced))
    written = [str(name).strip() for name in distinct]
    symbols = {plain(name): name for name in reversed(written) if name}
    if len(symbols) <= 1:
        return priced, next(iter(symbols.values()), "")
    folded = np.array([*map(plain, written), ""], object)[codes]
    if wanted and plain(wanted) in symbols:
        return folded == plain(wanted), wanted
    second, first = list(symbols)[-2:]
    raise RowError(
        f"there are several symbols, such as {quoted(symbols[first])} and {quoted(symbols[second])}. "
        "Keep the rows of one, or give the symbol.",
        cells.index[int((folded == second).argmax())],
    )


def _filled(cells: pd.DataFrame, numbers: dict[str, Floats]) -> dict[str, Floats]:
    """Refuse unreadable cells and missing prices. Other blanks count as 0, and a column of blanks as absent."""
    filled = {}
    for role, column in numbers.items():
        blank = np.isnan(column)
        unread = cells[role][blank].drop_duplicates()
        for row, cell in zip(unread.index, unread, strict=True):
            if not is_blank(cell):
                raise RowError(f"the {role} {quoted(cell)} is not a number. Correct the row or delete it.", row)
            if role in PRICES:
                raise RowError(f"the row is partly filled: it has no {role}. Fill it in or delete the row.", row)
        if not blank.all():
            filled[role] = np.where(blank, 0.0, column) if blank.any() else column
    if "spread" in filled and (filled["spread"] != filled["spread"].round()).any():
        del filled["spread"]  # points are whole numbers, so this one is in pips or in price
    return filled


def _first_of_each_time(times: Ints, rows: Ints, numbers: dict[str, Floats]) -> Ints:
    """Return the positions of the bars, oldest first, without the rows that repeat one."""
    _, firsts, groups = np.unique(times, return_index=True, return_inverse=True)
    for role, column in numbers.items():
        if (differs := column != column[firsts[groups]]).any():
            at = int(differs.argmax())
            raise RowError(
                f"conflicting duplicate times: two bars of {format_time(int(times[at]))} differ in their {role}. "
                "Delete the wrong one. If the clock went back for winter, export the bars in UTC.",
                rows[firsts[groups[at]]],
                rows[at],
            )
    return firsts
