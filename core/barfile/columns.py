"""The one form that every source takes before its cells are read, and how a DataFrame gets there.

Which column holds what: by name where there is a header, and by the values where there is none.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, permutations
from typing import TypeAlias

import numpy as np
import pandas as pd

from core.arrays import Floats, Ints
from core.barfile.dates import is_clock, is_date
from core.barfile.faults import quoted
from core.barfile.numbers import decimal_mark, evident_mark, is_number, to_number
from core.barfile.vocabulary import familiarity, is_numbering, look_up, named, plain
from core.errors import BarcastError
from core.market.bars import PRICES

Roles: TypeAlias = dict[str, int]  # date, clock, the prices, volume, amount, spread and symbol, each to its position
Sample: TypeAlias = Sequence[Sequence[str]]  # [column][row]

# "Volume BTC" and "Volume USD" are volumes, and "Volume MA" is an indicator.
_VOLUME_IN_UNITS = re.compile("volume(?!.?ma$|avg|delta|osc)([a-z]{2,5}|currency)")
_ADD_HEADER = "Add a header such as time,open,high,low,close,volume."

SAMPLE_ROWS = 100
RAGGED = "the row is partly filled or has a cell too many, so its columns are uncertain. Mend it or delete it."

_LEAST_PACKED_DATE = 1700_01_01


@dataclass(frozen=True)
class Columns:
    names: list[str]
    roles: Roles
    decimals: list[str]  # each column's decimal mark


def find_columns(names: list[str], sample: Sample, separator: str, decimal: str | None) -> Columns:
    """`names` is empty where there is no header. A column that does not show its decimal mark takes the table's."""
    marks = [decimal or evident_mark(cells) for cells in sample]
    usual = decimal or decimal_mark(list(chain.from_iterable(sample)), separator)
    numbers = np.array([[to_number(cell, marks[at] or usual) for cell in cells] for at, cells in enumerate(sample)])
    numbers[np.abs(numbers) > 1e100] = np.nan
    roles = _roles_by_name(names, sample, numbers) if names else _roles_by_value(sample, numbers)
    prices = [roles[price] for price in PRICES]
    usual = decimal or evident_mark([cell for at in prices for cell in sample[at]]) or usual
    decimals = [usual if at in prices else mark or usual for at, mark in enumerate(marks)]
    return Columns(names or [f"column {at + 1}" for at in range(len(sample))], roles, decimals)


def _roles_by_name(names: Sequence[str], sample: Sample, numbers: Floats) -> Roles:
    roles = _time_roles(names, sample)
    names = _without_affix(["" if at in roles.values() else name for at, name in enumerate(names)])
    for role in (*PRICES, "volume", "amount", "spread", "symbol"):
        if found := named(role, names):
            roles[role] = found[0]
    _refuse_missing(roles, names)
    for price in PRICES:
        name, cells = names[roles[price]], sample[roles[price]]
        if any(other == name and sample[at] != cells for at, other in enumerate(names)):
            raise BarcastError(f"several columns are called {quoted(name)}. Keep the columns of one symbol.")
    volumes = named("volume", names) + [at for at, name in enumerate(names) if _VOLUME_IN_UNITS.fullmatch(plain(name))]
    if volumes:
        roles.setdefault("volume", volumes[0])
    if len(volumes) > 1 and "amount" not in roles:
        roles |= _volume_and_amount(numbers, roles, volumes)
    return roles


def _roles_by_value(sample: Sample, numbers: Floats) -> Roles:
    """Read `[symbol] date [time] open high low close [volume ...]`, the order of every common file with no header."""
    dates = [at for at, cells in enumerate(sample) if _mostly(is_date, cells)]
    if not dates:
        raise BarcastError(f"no column holds dates. {_ADD_HEADER}")
    # A row number of five digits can pass for a date, but a date is seldom a bare number.
    date = 1 if dates[:2] == [0, 1] and not _mostly(is_number, sample[1]) else dates[0]
    roles = {"date": date}
    if words := [at for at in range(date) if not _mostly(is_number, sample[at]) and any(sample[at])]:
        roles["symbol"] = words[0]
    first = date + 1
    if first < len(sample) and _mostly(is_clock, sample[first]) and not _are_prices(numbers[first : first + 4]):
        roles["clock"] = first
        first += 1
    if not _are_prices(numbers[first : first + 4]):
        raise BarcastError(
            "there is no header, and the columns after the time are not open, high, low and close. "
            f"These may be ticks, or a price column may be missing. {_ADD_HEADER}"
        )
    roles |= {price: first + at for at, price in enumerate(PRICES)}
    extras = [at for at in range(first + 4, len(sample)) if np.isfinite(numbers[at]).any()]
    # An adjusted close is no volume: it is a fraction that follows the close.
    extras = [at for at in extras if not _follows(numbers[at], numbers[roles["close"]])]
    if pair := _volume_and_amount(numbers, roles, extras):
        return roles | pair
    if "symbol" in roles and len(extras) == 2 and [sample[at][0].isdigit() for at in extras] == [False, True]:
        # Money to the cent, then a count. Adjusted prices hide the relation between the two.
        return roles | {"amount": extras[0], "volume": extras[1]}
    if extras:
        roles["volume"] = extras[0]
    if len(extras) == 3:
        # MT5's export and its API disagree on the order of the last two, but real volume is 0 or at least tick volume.
        spreads = [at for at in extras[1:] if ((numbers[at] > 0) & (numbers[at] < numbers[extras[0]])).any()]
        if len(spreads) == 1:
            roles["spread"] = spreads[0]
    return roles


def _mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    return sum(map(test, cells)) * 2 >= len(cells)


def _time_roles(names: Sequence[str], sample: Sample) -> Roles:
    timed = named("time", names)
    dates = [at for at in timed if _mostly(is_date, sample[at])]
    clocks = [at for at in timed if _mostly(is_clock, sample[at]) and plain(names[at]) != "day"]
    # 230201 and 100000 could each be either, so the rank of their names decides.
    dates = [at for at in dates if at not in clocks] or dates[:1]
    if not dates:
        unnamed = (at for at, cells in enumerate(sample) if _mostly(is_date, cells))
        dates = [at for at in unnamed if not _mostly(is_number, sample[at])][:1] or timed[:1]
    if not dates and look_up(names[0])[0] in ("", "close") and _mostly(is_date, sample[0]):
        dates = [0]  # an index has no name, or yfinance's "Price"
    if not dates:
        return {}
    if names[0] in ("", "index") and _mostly(is_date, sample[0]) and not _mostly(is_number, sample[0]):
        dates.append(0)  # an index of times, beside a column of their days
    # The finest column wins, and then a written date, which shows the wall clock, over a count since 1970.
    date = max(dates, key=lambda at: (len(set(sample[at])), not _mostly(is_number, sample[at])))
    after = range(date + 1, len(sample))[:1]
    clocks += [at for at in after if _mostly(lambda cell: ":" in cell and is_clock(cell), sample[at])]
    return {"date": date} | next(({"clock": at} for at in clocks if at != date), {})


def _without_affix(names: list[str]) -> list[str]:
    """Shorten `AAPL.Open` or `BidOpen` where all four prices are marked alike. MT5's own bars are those of the bid."""
    if named("open", names):
        return names
    words = [plain(name) for name in names]
    forms = [word.replace("open", "{}", 1) for word in words if "open" in word]
    forms = [form for form in forms if all(form.format(price) in words for price in PRICES)]
    forms = [form for form in forms if "bid" in form] or forms
    if len(forms) > 1:
        raise BarcastError("there are several sets of prices. Keep the columns of one symbol.")
    short = {form.format(role): role for form in forms for role in (*PRICES, "volume")}
    return [short.get(word, name) for word, name in zip(words, names, strict=True)]


def _refuse_missing(roles: Roles, names: Sequence[str]) -> None:
    missing = [role for role in ("date", *PRICES) if role not in roles]
    if named("tick", names) and {"open", "high", "low"} <= set(missing):
        ticks = ", ".join(quoted(names[at]) for at in named("tick", names))
        raise BarcastError(f"these are ticks ({ticks}), not bars. Export bars, such as M1 or H1.")
    if missing:
        others = [quoted(name) for at, name in enumerate(names) if name and at not in roles.values()][:8]
        *first, last = missing
        raise BarcastError(
            (f"the {', '.join(first)} and {last} columns are missing" if first else f"the {last} column is missing")
            + (f" (not used: {', '.join(others)})" if others else "")
            + ". Bars need columns called time, open, high, low and close: rename them, or export bars again."
        )


def _are_prices(columns: Floats) -> bool:
    if len(columns) < 4:
        return False
    open_, high, low, close = columns[:, np.isfinite(columns).all(axis=0)]
    inside = (low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high)
    return bool(len(inside) and inside.mean() >= 0.75)


def _follows(column: Floats, close: Floats) -> bool:
    known = (column > 0) & (close > 0)
    if known.sum() < 3 or not (column[known] % 1).any():
        return False
    return bool(np.median(np.abs(np.diff(np.log(column[known] / close[known])))) < 1e-3)


def _volume_and_amount(numbers: Floats, roles: Roles, candidates: Sequence[int]) -> Roles:
    """Find two columns whose ratio is a price inside each bar, times a round contract size."""
    low, high = numbers[roles["low"]], numbers[roles["high"]]
    pairs = []
    for volume, amount in permutations(candidates[:6], 2):
        traded = (numbers[volume] > 0) & (numbers[amount] > 0) & (low > 0) & (high > 0)
        if traded.any():
            ratio = numbers[amount, traded] / numbers[volume, traded]
            size = float(f"{np.median(ratio / high[traded]):.2g}")
            sizes = [size for size in (1, size) if size == 1 or (0.01 <= size <= 1000 and traded.sum() >= 5)]
            for size in sizes:
                if ((ratio >= size * low[traded] * 0.9999) & (ratio <= size * high[traded] * 1.0001)).mean() >= 0.9:
                    pairs.append((size != 1, volume, amount))
    return dict(zip(("volume", "amount"), min(pairs)[1:], strict=True)) if pairs else {}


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
