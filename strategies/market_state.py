"""The snapshot that a decision about one symbol is made from. Its prices come from closed bars alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from statistics import median
from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Ints
from core.market.bars import Bars
from core.market.clock import DAY, ServerTime
from strategies.account import Account, Calculator, Position, direction_of
from strategies.contract import Contract
from strategies.limits import Floor, RiskLimits

RECENT_BARS = 20
RAW_POINTS = 2  # a spread that comes down to this can come down to 0
_WEEK_DAYS, _MONTH_DAYS, _SILENT_DAYS = 5, 20, 5  # of trading


def count_in_last(window: int, flags: Flags) -> Ints:
    """Return, for each row, how many of the last `window` rows up to it are flagged."""
    counts = flags.cumsum()
    counts[window:] -= counts[:-window].copy()
    return counts


def has_raw_spreads(bars: Bars) -> Flags:
    """Return, for each bar, whether those up to it show that a spread of 0 is true rather than unrecorded.

    Either the other spreads come close to 0, or 0 is the rule and wider ones keep coming, as at each rollover.
    """
    if bars.spread is None:
        return np.zeros(len(bars), dtype=bool)
    day, recorded, seen = _bars_a_day(bars), bars.spread > 0, np.arange(1, len(bars) + 1)
    month, silence = _MONTH_DAYS * day, _SILENT_DAYS * day
    comes_close = count_in_last(_WEEK_DAYS * day, recorded & (bars.spread <= RAW_POINTS)) > 0
    wider = count_in_last(month, recorded)
    spells = count_in_last(month, np.diff(recorded.astype(int), prepend=0) > 0)
    is_the_rule = (spells > 1) & (4 * wider <= seen.clip(max=month))
    fell_silent = (count_in_last(silence, recorded) == 0) & (seen > silence)
    return np.asarray(comes_close | (is_the_rule & (count_in_last(month, fell_silent) == 0)))


def _bars_a_day(bars: Bars) -> int:
    return max(DAY // bars.timeframe.seconds, 1)


def _usual_spread_points(bars: Bars, contract: Contract) -> float:
    if bars.spread is None:
        return contract.typical_spread_points
    spreads: list[float] = bars.spread[-RECENT_BARS:].tolist()
    if contract.typical_spread_points and not all(spreads):
        day = _bars_a_day(bars)
        has_any = np.count_nonzero(bars.spread[-_WEEK_DAYS * day :])  # quick to tell, and few files pass it
        if not (has_any and has_raw_spreads(bars[-(_MONTH_DAYS + _SILENT_DAYS) * day :])[-1]):
            spreads = [*filter(None, spreads)] or [contract.typical_spread_points]
    return median(spreads)


class Conditions(NamedTuple):
    """All three are prices or price distances."""

    bid: float
    atr: float  # the average true range of the last `RECENT_BARS`
    spread: float

    @classmethod
    def after(cls, bars: Bars, contract: Contract) -> "Conditions":
        high, low = bars.high[-RECENT_BARS:].tolist(), bars.low[-RECENT_BARS:].tolist()
        close = bars.close[-RECENT_BARS:].tolist()
        before = [close[0], *close[:-1]]
        true_ranges = [
            (top if top > last else last) - (bottom if bottom < last else last)  # `max` and `min` take thrice as long
            for top, bottom, last in zip(high, low, before, strict=True)
        ]
        return cls(close[-1], fsum(true_ranges) / len(close), _usual_spread_points(bars, contract) * contract.point)

    def price_for(self, lots: float) -> float:
        """Return the price at which `lots` would trade. Bars are bid prices."""
        return self.bid + self.spread if lots > 0 else self.bid


@dataclass(frozen=True, slots=True)
class Commitment:
    """An open position, or a signal that may still open one."""

    contract: Contract
    lots: float
    price: float
    stop: float
    profit: float = 0.0  # what equity already counts of it
    is_open: bool = True


@dataclass(frozen=True, slots=True)
class EntryLimits:
    """What the limits on a new position are checked against."""

    expiry: ServerTime
    no_entry: str = ""  # why nothing may be opened now
    shut_side: int = 0  # closed by hand, and the view has not flipped since
    others: Sequence[Commitment] = ()
    entries_this_hour: int = 0
    floors: Sequence[Floor] = ()


class MarketState(NamedTuple):
    contract: Contract
    conditions: Conditions
    account: Account
    calculator: Calculator
    limits: RiskLimits

    @property
    def held(self) -> list[Position]:
        return self.account.held(self.contract.symbol)

    @property
    def held_direction(self) -> int:
        return direction_of(sum([position.lots for position in held])) if (held := self.held) else 0
