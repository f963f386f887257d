"""Which column holds what: by its name where there is a header, and by its values where there is none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, permutations
from typing import TypeAlias

import numpy as np

from core.arrays import Floats
from core.barfile.cells import decimal_mark, evident_mark, is_number, plain, quoted, to_number
from core.barfile.dates import is_clock, is_date
from core.errors import BarcastError
from core.market.bars import PRICES

Roles: TypeAlias = dict[str, int]  # date, clock, the prices, volume, amount, spread and symbol, each to its position
Sample: TypeAlias = Sequence[Sequence[str]]  # [column][row]

# What platforms and vendors call their columns. Within a role, an earlier name wins.
_NAMES = {
    "time": """datetime, date, time, timestamp, timestamps, open time, time open, gmt time, local time, time utc,
        date utc, unix, unix timestamp, unix time, epoch, ts, t, dt, day, trade date, start, begin, dtyyyymmdd,
        data, hora, datum, zeit, uhrzeit, fecha, heure, ora, czas, tarih, tanggal, дата, время, 日期, 时间, 日付""",
    "open": """open, o, opening, first, abertura, apertura, eröffn, eröffnung, eröffnungskurs, erster, ouv, ouverture,
        otwarcie, aç\u0131l\u0131ş, pembukaan, откр, открытие, 开盘, 开盘价, 始値""",
    "high": """high, h, highest, max, máxima, máximo, hoch, höchst, plus haut, haut, massimo, hoog, najwyższy, yüksek,
        tertinggi, макс, максимум, 最高, 最高价, 高, 高値""",
    "low": """low, l, lowest, min, mínima, mínimo, tief, tiefst, plus bas, bas, laag, najniższy, düşük, terendah,
        мин, минимум, 最低, 最低价, 低, 安値""",
    "close": """close, c, closing, close last, fechamento, cierre, schluss, schlusskurs, clôture, chiusura, zamknięcie,
        закр, закрытие, 收盘, 收盘价, 終値, last, latest, último, zuletzt, dernier, laatste, ostatnio, şimdi, terakhir,
        price, цена""",
    "volume": """tickvol, tick volume, quantidade, volume, vol, v, volumen, wolumen, hac, объём, 成交量, 交易量, 出来高,
        real volume, total volume, base volume, shares traded""",
    "amount": "amount, quote volume, quote asset volume, turnover, volume financeiro, 成交额",
    "spread": "spread",
    "symbol": "symbol, ticker, ativo, símbolo, instrument, pair, тикер, name",
    "tick": "bid, ask, bid price, ask price, flags, trade id, agg trade id, is buyer maker, side",
}
# "Volume BTC" and "Volume USD" are volumes, and "Volume MA" is an indicator.
_VOLUME_IN_UNITS = re.compile("volume(?!.?ma$|avg|delta|osc)([a-z]{2,5}|currency)")
_ADD_HEADER = "Add a header such as time,open,high,low,close,volume."


def _without_accented(name: str) -> str:
    return plain(re.sub(r"[^\x00-\x7f]", "", name))


_WORDS = [(role, name) for role, names in _NAMES.items() for name in names.split(",")]
_KNOWN = {plain(name): (role, rank) for rank, (role, name) in reversed(list(enumerate(_WORDS)))}
# An accented letter is not the same in every code page, but the rest of its word is.
_KNOWN |= {_without_accented(name): _KNOWN[plain(name)] for _, name in _WORDS if len(_without_accented(name)) > 2}


def look_up(name: str) -> tuple[str, int]:
    """Return a column's role, or an empty one, and the rank of its name."""
    for spelling in (plain(name), plain(re.sub(r"[(\[].*", "", name)), _without_accented(name)):
        if spelling in _KNOWN:
            return _KNOWN[spelling]
    return "", 0


def named(role: str, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns that could fill `role`, best first."""
    found = [look_up(name) for name in names]
    return sorted((at for at in range(len(names)) if found[at][0] == role), key=found.__getitem__)


def familiarity(names: Sequence[str]) -> int:
    """Count the roles in a row, to tell a header from a title."""
    return len({look_up(name)[0] for name in names} - {""})


def is_numbering(names: Sequence[str]) -> bool:
    """Recognise 0, 1, 2 and so on, which pandas writes for columns that have no names."""
    numbers = [name for name in names if name not in ("", "index")]
    return len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]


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
