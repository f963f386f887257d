"""Made-up bars, for the tests that must run without the shared data.

Every child process of the stand-in imports this, so pandas and SciPy are imported only where they are used.
"""

from dataclasses import replace

import numpy as np

from core.market.bars import Bars
from core.market.timeframes import Timeframe

RATES_DTYPE = np.dtype(
    [
        ("time", "<i8"),
        *((price, "<f8") for price in ("open", "high", "low", "close")),
        ("tick_volume", "<u8"),
        ("spread", "<i4"),
        ("real_volume", "<u8"),
    ]
)


def weekday_times(count, timeframe=Timeframe.H1, start="2024-01-01"):
    """Open times from Monday 00:00 to Friday 24:00, as on a New York + 7 broker."""
    import pandas as pd

    times = pd.date_range(start, periods=count * 2 + 3000, freq=f"{timeframe.seconds}s", unit="s")
    return times[times.day_of_week < 5][:count].to_numpy()


def random_bars(count=600, timeframe=Timeframe.H1, *, times=None, price=1.1, digits=5, seed=0, symbol="EURUSD"):
    """A seeded random walk that moves 0.1% a bar."""
    times = weekday_times(count, timeframe) if times is None else np.asarray(times, dtype="datetime64[s]")
    random = np.random.default_rng(seed)
    close = price * np.exp(np.cumsum(random.normal(0, 1e-3, len(times))))
    open_ = np.append(price, close[:-1])
    wicks = np.abs(random.normal(0, 5e-4 * price, (2, len(times))))
    return Bars(
        time=times,
        open=open_.round(digits),
        high=(np.maximum(open_, close) + wicks[0]).round(digits),
        low=(np.minimum(open_, close) - wicks[1]).round(digits),
        close=close.round(digits),
        volume=random.integers(100, 5000, len(times)),
        spread=random.integers(5, 15, len(times)),
        timeframe=timeframe,
        symbol=symbol,
    )


def bars_with_momentum(count, carry, seed=0):
    """Each move repeats `carry` of the one before: an edge, unless that is 0."""
    from scipy.signal import lfilter

    close = 1.1 * np.exp(np.cumsum(lfilter([1], [1, -carry], np.random.default_rng(seed).normal(0, 1e-3, count))))
    open_ = np.append(1.1, close[:-1])
    prices = {"open": open_, "high": np.maximum(open_, close), "low": np.minimum(open_, close), "close": close}
    return replace(random_bars(count), amount=None, **{name: column.round(5) for name, column in prices.items()})


def with_wild_open(bars, index):
    """One open is ten times too high."""
    open_ = np.where(np.arange(len(bars)) == index, 10 * bars.open, bars.open)
    return replace(bars, open=open_, high=np.maximum(bars.high, open_))


def with_split(bars, index):
    """The prices before `index` were not adjusted for a split of four for one."""
    scale = np.where(np.arange(len(bars)) < index, 4, 1)
    return replace(bars, **{name: getattr(bars, name) * scale for name in ("open", "high", "low", "close")})


def write_export(bars, path):
    """Save bars the way MT5's Symbols > Bars > Export does."""
    import pandas as pd

    times = pd.DatetimeIndex(bars.time)
    columns = {"<DATE>": times.strftime("%Y.%m.%d"), "<TIME>": times.strftime("%H:%M:%S")}
    columns |= {f"<{name.upper()}>": getattr(bars, name) for name in ("open", "high", "low", "close")}
    columns |= {"<TICKVOL>": bars.volume.astype(int), "<VOL>": 0, "<SPREAD>": bars.spread.astype(int)}
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False)
    return path
