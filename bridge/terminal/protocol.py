"""The contract that every terminal keeps. Any error but the two here is a mistake that waiting will not mend."""

import sys
import time
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from core.errors import BarcastError
from core.market.bar import Bar
from core.market.clock import ClockRule, ServerTime
from core.market.timeframes import Timeframe
from strategies.account import Calculator, LotValues, Position, Quote
from strategies.contract import Contract, TradeMode

if TYPE_CHECKING:
    from core.market.bars import Bars


# A bar is closed once a newer one exists. The last one before a break has none, so it closes by the clock, after
# this long for its last ticks to arrive.
GRACE_SECONDS = 10
_SILENT_GRACE_SECONDS = 120  # a terminal takes a while to notice that it has lost the broker
_LAST_TICK_SECONDS = 2


class TerminalLostError(BarcastError):
    """The terminal as a whole cannot be used just now. Nothing is known, and nothing may be assumed."""


class SymbolError(BarcastError):
    """One symbol cannot be read just now. The others can."""


class Terminal(Calculator, Protocol):
    def now(self) -> ServerTime:
        """Return the broker's time. Unlike the time of the last quote, it runs on while the market is shut."""

    def heard_until(self) -> ServerTime:
        """Return the time of the newest tick of any symbol: the feed was alive until then."""

    def clock_rule(self) -> ClockRule: ...

    def contract(self, symbol: str) -> Contract: ...

    def trade_mode(self, symbol: str) -> TradeMode:
        """Return what may be opened just now. A contract may be hours old."""

    def quote(self, symbol: str) -> Quote:
        """Return the last quote, however old it is."""

    def newest_bar(self, symbol: str, timeframe: Timeframe) -> Bar:
        """Return MT5's bar 0. It is usually still forming, but on a shut or quiet market it is complete."""

    def bars(self, symbol: str, timeframe: Timeframe, before: ServerTime, count: int) -> "Bars":
        """Return up to `count` of the last bars that opened before `before`."""

    def price_path(self, symbol: str, since: ServerTime) -> Sequence[Bar]:
        """Return the finest bars there are, from the one that holds `since` to the newest."""

    def lot_values(self, prices: Mapping[str, float]) -> LotValues:
        """Return what a lot of each symbol is worth at its price. One that cannot be worked out is left out."""

    # A terminal that is slow to ask may read for many symbols at once when a block begins, and answer from that until
    # it ends. So such a block must be brief, and send no order.

    def reading_bars(self, markets: Sequence[tuple[str, Timeframe]]) -> AbstractContextManager[None]:
        """Expect to be asked for each market's newest bar, and for the bars that have closed."""

    def reading_prices(self, positions: Collection[Position], seen: Mapping[str, Bar]) -> AbstractContextManager[None]:
        """Expect to be asked for each position's quote, its profit there, and its path since the bar `seen`."""


def has_ended(close_time: ServerTime, now: ServerTime, terminal: Terminal) -> bool:
    """Whether a bar that has no successor is complete. If all symbols fell silent before its end, it may not be."""
    was_heard_out = terminal.heard_until() >= close_time - _LAST_TICK_SECONDS
    return now >= close_time + (GRACE_SECONDS if was_heard_out else _SILENT_GRACE_SECONDS)


class Identity(NamedTuple):
    """Whose signals these are."""

    login: int
    server: str
    instance: str

    @property
    def magic(self) -> int:
        """The number that marks this instance's orders and positions."""
        return zlib.crc32(f"barcast-{self.instance}".encode()) & 0x7FFFFFFF


class Stopwatch(Protocol):
    def utc(self) -> float:
        """Return what the PC believes the time to be."""

    def elapsed(self) -> float:
        """Return seconds on a clock that never jumps, and runs on while the PC sleeps."""

    def sleep(self, seconds: float) -> None: ...


class SystemStopwatch:
    def utc(self) -> float:
        return time.time()

    def elapsed(self) -> float:
        # time.monotonic counts sleep on Windows alone.
        if sys.platform == "win32":
            return time.monotonic()
        elif sys.platform == "linux":  # noqa: RET505 (type checkers follow the platform only through `elif`)
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        else:
            return time.clock_gettime(time.CLOCK_MONOTONIC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
