"""The one type that holds bars, and the checks of their prices. pandas is slow to load, so it waits until needed."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from core.arrays import Flags, Floats, Ints, Times
from core.errors import BarcastError
from core.market.clock import ServerTime, format_time
from core.market.timeframes import Timeframe

if TYPE_CHECKING:
    import pandas as pd


PRICES = ("open", "high", "low", "close")
NUMBERS = (*PRICES, "volume", "amount", "spread")
_COLUMNS = ("time", *NUMBERS)
_SECONDS = np.dtype(np.int64)
# Flash crashes of coins have reached a factor of 3 within a bar, and a slipped decimal point is a factor of 10.
_FAR_OFF = 5


class BadBarError(BarcastError):
    """One bar breaks a rule. A reader can turn `index` into the line of its file."""

    def __init__(self, index: int, time: ServerTime, cause: str) -> None:
        super().__init__(f"The bar of {format_time(time)} {cause}.")
        self.index = index


@dataclass(frozen=True, eq=False, repr=False)
class Bars:
    """Bars of one symbol and timeframe, oldest first, in read-only columns. `time` is each bar's open.

    `volume` and `amount` are None where the source has no volume. `spread` is in points, and 0 means unknown.
    """

    time: Times
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    timeframe: Timeframe
    volume: Floats | None = None
    amount: Floats | None = None
    spread: Floats | None = None
    symbol: str = ""
    zone: tzinfo | None = None  # whose wall clock `time` is, where a DataFrame said so. Only DataFrames get it back.
    digits: int | None = None  # the decimals of the prices as a text file wrote them, trailing zeros included

    def __post_init__(self) -> None:
        self._own("time", self.time, "datetime64[s]")
        for name in NUMBERS:
            if (column := getattr(self, name)) is not None:
                self._own(name, column, "float64")
        if self.amount is None and self.volume is not None:
            with np.errstate(invalid="ignore", over="ignore"):  # the checks below name the bar
                self._own("amount", self.volume * ((self.open + self.high + self.low + self.close) / 4), "float64")
        self._validate()

    @classmethod
    def from_rates(cls, rates: NDArray[np.void], timeframe: Timeframe, symbol: str = "") -> "Bars":
        """Build bars from the structured array that MT5's `copy_rates_*` functions return."""
        return cls(
            time=rates["time"].astype("datetime64[s]"),
            open=rates["open"],
            high=rates["high"],
            low=rates["low"],
            close=rates["close"],
            volume=rates["tick_volume"],
            spread=rates["spread"],
            timeframe=timeframe,
            symbol=symbol,
        )

    @property
    def seconds(self) -> Ints:
        """The open times as MT5 counts them."""
        return self.time.view(_SECONDS)

    @property
    def last_time(self) -> ServerTime:
        return self.time.view(_SECONDS).item(-1)

    @property
    def market(self) -> str:
        return f"{self.symbol} {self.timeframe}".strip()

    @property
    def digest(self) -> str:
        """Text that differs whenever anything about the bars does."""
        digest = hashlib.sha256(f"{self.symbol} {self.timeframe} {self.digits}".encode())
        for name in _COLUMNS:
            digest.update(b"" if (column := getattr(self, name)) is None else column.tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Bars":
        """Return a run of bars that shares this one's memory."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Bars take a slice without a step, such as bars[-100:].")
        run = object.__new__(Bars)
        columns = run.__dict__
        columns.update(self.__dict__)
        for name in _COLUMNS:  # `with_columns` takes thrice as long, and a view is read-only as it is
            if (column := columns[name]) is not None:
                columns[name] = column[rows]
        return run

    def followed_by(self, later: "Bars") -> "Bars":
        """Return these bars and then `later`, which replaces any bars that it overlaps."""
        if not len(later):
            return self
        kept = int(np.searchsorted(self.time, later.time[0]))
        return later.with_columns(lambda name: np.concatenate([getattr(self, name)[:kept], getattr(later, name)]))

    def to_frame(self) -> "pd.DataFrame":
        """Return a copy of the columns, by time."""
        import pandas as pd

        columns = {name: column for name in NUMBERS if (column := getattr(self, name)) is not None}
        frame = pd.DataFrame(columns, time_index(self.time, self.zone), copy=True)
        frame.attrs["symbol"] = self.symbol
        return frame

    def __repr__(self) -> str:
        span = f", {format_time(int(self.seconds[0]))} to {format_time(self.last_time)}" if len(self) else ""
        return f"<Bars {self.market}: {len(self):,} bars{span}{f' {self.zone}' if self.zone else ''}>"

    def with_columns(self, column_named: Callable[[str], NDArray[Any]]) -> "Bars":
        """Return bars with other columns, which must hold valid bars: nothing is copied or checked again."""
        bars = object.__new__(Bars)
        bars.__dict__.update(self.__dict__)
        for name in _COLUMNS:
            if self.__dict__[name] is not None:
                column = bars.__dict__[name] = column_named(name)
                column.flags.writeable = False
        return bars

    def _own(self, name: str, values: NDArray[Any], dtype: str) -> None:
        column = np.array(values, dtype=dtype)
        if column.shape != (len(self.time),):
            raise BarcastError(f"There are {len(self.time)} times, but {name} has the shape {column.shape}.")
        column.flags.writeable = False
        object.__setattr__(self, name, column)

    def _validate(self) -> None:
        if np.isnat(self.time).any():
            raise BarcastError(f"Bar {np.isnat(self.time).argmax() + 1} has no time.")
        for name in NUMBERS:
            if (column := getattr(self, name)) is not None:
                self._refuse(~np.isfinite(column), f"has no finite {name}")
                if name in ("volume", "spread"):  # the amount follows the price, and oil has been below zero
                    self._refuse(column < 0, f"has a negative {name}")
        self._refuse(self.high < self.low, "has its high below its low")
        self._refuse(np.diff(self.seconds, prepend=self.seconds[:1] - 1) <= 0, "is not after the one before it")

    def _refuse(self, bad: Flags, cause: str) -> None:
        if bad.any():
            index = int(bad.argmax())
            raise BadBarError(index, int(self.seconds[index]), cause)


def time_index(times: Times, zone: tzinfo | None) -> "pd.DatetimeIndex":
    """Return the moments at which the clock of `zone` shows `times`."""
    import pandas as pd

    summer = np.ones(len(times), bool)  # of an hour that comes twice, the first
    return pd.DatetimeIndex(times, name="time").tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")


def wall_clock(times: Any, zone: tzinfo | None) -> Times:
    """Return what the clock of `zone` shows at `times`. Where either has no zone, they are taken as written."""
    import pandas as pd

    try:
        index = pd.DatetimeIndex(times)
    except (TypeError, ValueError):
        index = None
    # pandas takes a number, such as a year, for nanoseconds since 1970.
    if index is None or index.hasnans or np.asarray(times).dtype.kind in "iu":
        raise BarcastError(f"Cannot read {times!r:.60} as times. Write each as YYYY-MM-DD HH:MM:SS.")
    if zone and index.tz:
        index = index.tz_convert(zone)
    return index.tz_localize(None).to_numpy().astype("datetime64[s]")


@dataclass(frozen=True)
class SuspectBar:
    """A bar that is valid, but whose prices are no basis for a return. `str` gives a sentence that names it."""

    index: int
    time: ServerTime
    cause: str

    def __str__(self) -> str:
        return f"The bar of {format_time(self.time)} {self.cause}."


def suspect_bars(bars: Bars) -> list[SuspectBar]:
    """Find prices at or below zero, prices that are many times off, and unadjusted splits, oldest first.

    A split is named at the first bar after it. Each bar is judged beside its neighbours, the next one included.
    """
    prices = np.array([getattr(bars, name) for name in PRICES])
    is_positive = prices.min(axis=0) > 0
    causes = {at: f"has a price of {prices[:, at].min():.8g}, at or below zero" for at in np.flatnonzero(~is_positive)}
    rows, prices = np.flatnonzero(is_positive), prices[:, is_positive]
    logs = open_, _, _, close = np.log(prices)
    path = np.column_stack([open_, close]).ravel()
    # Beyond either end stands the middle one of the three nearest prices.
    before, after = np.append(np.sort(path[:3])[1:2], close[:-1]), np.append(open_[1:], np.sort(path[-3:])[1:2])
    # A true move stays, so the open agrees with the close before it and the close with the open after it.
    start, end = np.median([before, open_, close], axis=0), np.median([open_, close, after], axis=0)
    is_lone = np.abs(before - after) < np.abs(before - open_) / 2
    start, end = np.where(is_lone, before, start), np.where(is_lone, after, end)
    off = np.maximum(logs - np.maximum(start, end), np.minimum(start, end) - logs) >= np.log(_FAR_OFF)
    for at in np.flatnonzero(off.any(axis=0)):
        price, usual = off[:, at].argmax(), np.exp(start[at])
        causes[rows[at]] = f"has its {PRICES[price]} at {prices[price, at]:.8g}, where prices are near {usual:.6g}"

    gap = open_ - before
    ratio = np.exp(np.minimum(np.abs(gap), np.log(_FAR_OFF) + 1))
    is_round = (ratio > 1.8) & (np.abs(ratio / ratio.round() - 1) < 0.07) | (gap < 0) & (np.abs(ratio - 1.5) < 0.03)
    stays = np.abs(close - before) > np.abs(close - open_)
    for at in np.flatnonzero((is_round | (ratio >= _FAR_OFF)) & stays):
        if at and rows[at - 1] not in causes:
            jump = f"opens at {prices[0, at]:.8g} after a close of {prices[3, at - 1]:.8g}"
            causes.setdefault(rows[at], f"{jump}, like a split that the earlier prices were not adjusted for")
    return [SuspectBar(int(at), int(bars.seconds[at]), causes[at]) for at in sorted(causes)]


def made_up_bars(count: int, timeframe: Timeframe, seed: int = 0) -> Bars:
    """A random walk with no weekend, for checks and timings that need no market."""
    random = np.random.default_rng(seed)
    prices = 100 * np.exp(random.normal(0, 0.003, count + 1).cumsum())
    opens, closes = prices[:-1], prices[1:]
    wicks = np.exp(random.exponential(0.001, (2, count)))
    return Bars(
        time=np.datetime64("2024-02-27T00:00:00") + np.arange(count) * timeframe.seconds,
        open=opens,
        high=np.maximum(opens, closes) * wicks[0],
        low=np.minimum(opens, closes) / wicks[1],
        close=closes,
        volume=random.lognormal(7, 0.5, count).round(),
        timeframe=timeframe,
    )
