"""MT5's arrays of bars, fetched by position, which is the one way that works whatever the broker's clock does."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bridge.terminal.errors import SymbolError
from bridge.terminal.mt5.connection import Call, Connection
from bridge.terminal.mt5.records import Record
from core.bar import Bar
from core.timeframes import Timeframe

Rates: TypeAlias = NDArray[np.void]

RATES_DTYPE = np.dtype(
    [
        ("time", "<i8"),
        *((price, "<f8") for price in ("open", "high", "low", "close")),
        ("tick_volume", "<u8"),
        ("spread", "<i4"),
        ("real_volume", "<u8"),
    ]
)
MOST_BARS = 10_000_000  # for a terminal whose own limit is "Unlimited": 27 years of M1

_BID_MOVED = 2
_LAST_MOVED = 8  # an exchange's bars are of last prices


def most_bars(connection: Connection) -> int:
    """A request for `maxbars` or more fails outright."""
    return min(connection.facts.max_bars - 1, MOST_BARS)


def rates_call(connection: Connection, symbol: str, timeframe: Timeframe, count: int, skip: int = 0) -> Call:
    return "copy_rates_from_pos", symbol, timeframe.value, skip, min(int(count), most_bars(connection) - skip)


def newest_rates(connection: Connection, symbol: str, timeframe: Timeframe, count: int, skip: int = 0) -> Rates:
    """Return at least one and at most `count` bars, oldest first, leaving out the newest `skip`."""
    reply = connection.call(*rates_call(connection, symbol, timeframe, count, skip))
    if not reply.value:
        raise SymbolError(f"The terminal has no {timeframe} bars of {symbol} yet ({reply.error}).")
    return np.frombuffer(reply.array, RATES_DTYPE)


def check_current(rates: Rates, tick: Record, symbol: str, timeframe: Timeframe) -> None:
    """Refuse bars that lack a tick which the terminal has. A tick that moved only the ask makes no bar."""
    newest = rates[-1]
    if tick["time"] < timeframe.close_time(int(newest["time"])):
        return
    price, flag = (tick["last"], _LAST_MOVED) if tick["last"] == newest["close"] else (tick["bid"], _BID_MOVED)
    if price != newest["close"] or tick["flags"] & flag:
        raise SymbolError(f"The terminal's {timeframe} bars of {symbol} are behind its quotes.")


def to_bars(rates: Rates) -> list[Bar]:
    rows = rates.tolist()
    return [Bar(time, open_, high, low, close, float(spread)) for time, open_, high, low, close, _, spread, _ in rows]
