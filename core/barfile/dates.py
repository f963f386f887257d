"""Dates and times of day, read as the wall clock that they show, in the one way that fits the whole column.

Cells that differ only in their digits share a shape, such as `00.00.0000 00:00`. A column has few shapes, so each is
matched once, and the digits of all its cells are read as arrays. An unreadable cell gives NaN.

`pandas.to_datetime` cannot do this job. Even with explicit formats, reading a million dates both day first and month
first, which the check for ambiguity needs, takes it about ten times as long. Its guessed formats fail on two-digit
years, months in other languages, 24:00, counts since 1970 and an offset that changes with summer time. It is quicker
on ISO dates, but a second path for those would remove nothing here.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, tzinfo
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from core.arrays import Floats, Ints
from core.barfile.cells import RowError, plain, quoted
from core.market.clock import DAY, HOUR, MINUTE, format_time

DateOrder: TypeAlias = Literal["ymd", "dmy", "mdy"]
Letters: TypeAlias = NDArray[np.uint32]  # [cell, position]

_MONTHS = (
    "jan|ene|gen|янв", "feb|fev|фев", "mar|mrz|мар", "apr|abr|avr|апр", "may|mai|mag|ма[ия]", "jun|juin|giu|июн",
    "jul|juil|lug|июл", "aug|ago|aou|авг", "sep|set|сен", "oct|okt|out|ott|окт", "nov|ноя", "dec|dez|dic|дек",
)  # fmt: skip
_WORD = r"[^\W\d_]{3,10}"
_ZONE = r"(?:\s*(?![ap]m)[a-z]{1,5})?(?:\s*[-+]0{1,4}(?::00)?)?(?:\s*\(.*\)|\s[a-z]{3,4})?"
_CLOCK = re.compile(
    r"(?P<hour>00?)(?:[:.h]?(?P<minute>00)(?:[:.]?(?P<second>00)(?:[.,:]?0+)?)?)?"
    rf"(?:[\s-]?(?P<half>[ap])\.?\s?m\.?)?{_ZONE}"
)
_GAP = r"(?:st|nd|rd|th)?(?:[-/.,\s年月]{1,2}|\sde\s)"
_THEN_CLOCK = rf"(?:[.日]?(?:[t_,\s-]+(?:at\s)?{_CLOCK.pattern})?)"
_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?:{_WORD}\.?,?\s)??(?P<a>0000|00?|{_WORD}){_GAP}(?P<b>00?|{_WORD}){_GAP}(?P<c>0000|00?){_THEN_CLOCK}",
        rf"(?P<packed>0{{5,8}}){_THEN_CLOCK}",
        rf"(?P<packed>0{{8}})(?=0000(?:00)?$){_CLOCK.pattern}",
        r"(?P<a>0000)[-/.](?P<b>00)",
        rf"(?P<b>{_WORD}){_GAP}(?P<a>0000)",
    )
]
_EPOCH = re.compile(r"(?!(?:19|20)\d{10}(?:\d\d)?$)-?\d{9,19}(?:[.,]\d*)?")
_SERIAL = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
_DAY_FRACTION = re.compile(r"0[.,]\d{3,}")
_EXCEL_1970 = 25569
_LONGEST = 80
_PADDING = " \t\xa0'=\""


def is_date(cell: str) -> bool:
    cell = cell.strip(_PADDING).removesuffix(".0")
    return bool(_EPOCH.fullmatch(cell) or _SERIAL.fullmatch(cell) or _match_date(re.sub(r"\d", "0", cell)))


def is_clock(cell: str) -> bool:
    cell = cell.strip(_PADDING).removesuffix(".0")
    return bool(
        re.fullmatch(r"\d{1,6}", cell)
        or _DAY_FRACTION.fullmatch(cell)
        or (re.search(r"[:hHmM]", cell) and _CLOCK.fullmatch(re.sub(r"\d", "0", cell).lower()))
    )


def _date_readings(cells: list[str], orders: tuple[DateOrder, ...]) -> list[Floats]:
    """Return the seconds that the cells stand for, once for each way to read them."""
    if any(_EPOCH.fullmatch(cell.strip(_PADDING)) for cell in (cells[0], cells[-1])):
        counts = _to_floats(cells)
        # Seconds, milliseconds and so on differ by size, and a vendor may change unit in the middle of a file.
        seconds = counts / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(counts))
        return [np.where(np.abs(seconds) < 1e10, np.floor(seconds.round(3)), np.nan)]
    readings = [np.full(len(cells), np.nan) for _ in orders]
    for rows, shape, letters in _by_shape(cells):
        if match := _match_date(shape):
            clock = _clock(match, letters)
            days: dict[object, Floats] = {}
            for reading, order in zip(readings, orders, strict=True):
                spans = _spans(match, order)
                if spans not in days:
                    days[spans] = _days(shape, letters, *spans)
                reading[rows] = days[spans] * DAY + clock
    if all(_SERIAL.fullmatch(cell.strip(_PADDING)) for cell in cells):
        readings.append(((_to_floats(cells) - _EXCEL_1970) * DAY).round())
    return readings


def _clock_seconds(cells: list[str]) -> Floats:
    """Return the seconds since midnight."""
    cells = [cell.strip(_PADDING) for cell in cells]
    if any(map(_DAY_FRACTION.fullmatch, cells)):
        return (_to_floats(cells) * DAY).round()
    # HHMMSS and HHMM lose their leading zeros in a spreadsheet. The longest cell shows which of them it was.
    width = max((len(cell) + len(cell) % 2 for cell in cells if cell.isdigit()), default=0)
    seconds = np.full(len(cells), np.nan)
    for rows, shape, letters in _by_shape([cell.zfill(min(width, 6)) if cell.isdigit() else cell for cell in cells]):
        if match := _CLOCK.fullmatch(shape.lower()):
            seconds[rows] = _clock(match, letters)
    return seconds


def _to_floats(cells: list[str]) -> Floats:
    numbers = pd.Series([cell.strip(_PADDING).replace(",", ".") for cell in cells])
    return pd.to_numeric(numbers, errors="coerce").to_numpy(np.float64)


def _by_shape(cells: list[str]) -> Iterator[tuple[NDArray[np.intp], str, Letters]]:
    dtype = f"U{min(max(map(len, cells)), _LONGEST) or 1}"
    letters = np.strings.strip(np.array(cells, dtype), _PADDING).view(np.uint32).reshape(len(cells), -1)
    shapes = np.where(letters - ord("0") < 10, ord("0"), letters).view(dtype).ravel()
    changes = np.flatnonzero(np.append(True, shapes[1:] != shapes[:-1]))
    codes, distinct = pd.factorize(shapes[changes].astype(object))
    codes = np.repeat(codes, np.diff(changes, append=len(cells)))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for shape, rows in zip(distinct, groups, strict=True):
        yield rows, shape, letters[rows]


def _match_date(shape: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(shape.lower()) for pattern in _DATES)), None)


def _spans(match: re.Match[str], order: DateOrder) -> tuple[tuple[int, int], ...]:
    """Return where the year, month and day stand. `order` decides only what the shape leaves open."""
    groups = match.groupdict()
    if packed := groups.get("packed"):
        end, spans = len(packed), {}
        for part in reversed(order):
            start = max(end - (4 if part == "y" and len(packed) > 6 else 2), 0)
            spans[part], end = (start, end), start
    elif "c" not in groups:
        spans = {"y": match.span("a"), "m": match.span("b"), "d": (0, 0)}
    else:
        if groups["a"] == "0000":
            order = "ymd"
        elif groups["a"].isalpha():
            order = "mdy"
        elif groups["b"].isalpha() or (order == "ymd" and (groups["c"] == "0000" or groups["a"] == "0")):
            order = "dmy"
        spans = dict(zip(order, map(match.span, "abc"), strict=True))
    return spans["y"], spans["m"], spans["d"]


def _digits(letters: Letters, span: tuple[int, int]) -> NDArray[np.int64]:
    number = np.zeros(len(letters), np.int64)
    for position in range(*span):
        number = number * 10 + letters[:, position] - ord("0")
    return number


def _days(shape: str, letters: Letters, *spans: tuple[int, int]) -> Floats:
    year, month, day = (_digits(letters, span) for span in spans)
    year_text, month_text, day_text = (shape[slice(*span)] for span in spans)
    if month_text.isalpha():
        month[:] = next((at for at, names in enumerate(_MONTHS, 1) if re.match(names, plain(month_text))), 0)
    if len(year_text) <= 2:
        year += np.where(year + 2000 <= date.today().year + 1, 2000, 1900)  # bars lie in the past
    if not day_text:
        day += 1
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    valid = (year >= 1700) & (year < 2200) & (month >= 1) & (month <= 12) & (dates.astype(months.dtype) == months)
    return np.where(valid, dates.astype(np.int64), np.nan)


def _clock(match: re.Match[str], letters: Letters) -> Floats:
    if not match.groupdict().get("hour"):
        return np.zeros(len(letters))
    hour, minute, second = (_digits(letters, match.span(part)) for part in ("hour", "minute", "second"))
    valid = (minute < 60) & (second < 60)
    if match["half"]:
        valid &= hour <= 12
        hour = hour % 12 + 12 * (match["half"] == "p")
    seconds = hour * HOUR + minute * MINUTE + second
    return np.where(valid & (seconds <= DAY), seconds, np.nan)


def on_one_clock(dates: pd.Series) -> tuple[pd.Series, tzinfo | None]:
    """Return a frame's times and their zone: UTC, if their own shows one hour twice when summer time ends."""
    if not isinstance(dates.dtype, pd.DatetimeTZDtype):
        return dates, None
    if dates.dt.tz_localize(None).nunique() < dates.nunique():
        return dates.dt.tz_convert(UTC), UTC
    return dates, dates.dtype.tz


def read_times(dates: pd.Series, clocks: pd.Series | None, order: DateOrder | None) -> Ints:
    """Return each row's wall clock in seconds. A time zone or an offset is ignored."""
    readings = _readings(dates, order)
    if clocks is not None:
        codes, distinct = _distinct(clocks)
        seconds = _clock_seconds(distinct)[codes]
        _refuse_unread(clocks, seconds, "a time of day. Write it as HH:MM:SS")
        readings = [reading if (reading % DAY > 0).any() else reading + seconds for reading in readings]
    readings.sort(key=lambda reading: np.isnan(reading).sum())
    _refuse_unread(dates, readings[0], "a date that goes with the others. Write it as YYYY-MM-DD HH:MM:SS")
    valid = [reading.astype(np.int64) for reading in readings if not np.isnan(reading).any()]
    if len(valid) == 1:
        return valid[0]
    best, rival, *_ = sorted(valid, key=_irregularity)
    if _irregularity(rival) > 4 * _irregularity(best):
        return best
    at = int((best != rival).argmax())
    either, other = (format_time(int(reading[at]))[:10] for reading in (best, rival))
    raise RowError(
        f"the date {quoted(dates.iloc[at])} is ambiguous: it could be {either} or {other}, and the other rows do not "
        "say which. Write the dates as YYYY-MM-DD, export a longer range, or give the date order (dmy, mdy or ymd).",
        dates.index[at],
    )


def _readings(dates: pd.Series, order: DateOrder | None) -> list[Floats]:
    if dates.dtype.kind == "M":
        times = dates.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
        return [np.where(np.isnat(times), np.nan, times.astype(np.int64))]
    codes, distinct = _distinct(dates)
    readings = _date_readings(distinct, (order,) if order else get_args(DateOrder))
    return [reading[codes] for reading in {reading.tobytes(): reading for reading in readings}.values()]


def _distinct(cells: pd.Series) -> tuple[Ints, list[str]]:
    codes, distinct = pd.factorize(cells.to_numpy())
    texts = [str(cell).removesuffix(".0") for cell in distinct.tolist()]
    return codes, [*texts, ""] if codes.min() < 0 else texts


def _refuse_unread(cells: pd.Series, seconds: Floats, remedy: str) -> None:
    if (unread := np.isnan(seconds)).any():
        cell, row = cells.iloc[int(unread.argmax())], cells.index[int(unread.argmax())]
        if pd.isna(cell):
            raise RowError("the row is partly filled: it has prices but no time. Fill it in or delete the row.", row)
        raise RowError(f"{quoted(cell)} is not {remedy}, or delete the row.", row)


def _irregularity(times: Ints) -> int:
    """Count the changes of direction and the holes. Read in the wrong order, the next day is a month or a year away."""
    steps = np.diff(times)
    steps = steps[steps != 0]
    if not len(steps):
        return 0
    hole = 45 * DAY if np.median(np.abs(steps)) >= 28 * DAY else 20 * DAY
    return int(min((steps > 0).sum(), (steps < 0).sum()) + (np.abs(steps) > hole).sum())
