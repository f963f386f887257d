"""The state of a market that sizing needs. It comes from closed bars alone, so that history and live agree."""

from math import fsum
from statistics import median
from typing import NamedTuple

from core.bars import Bars
from strategies.contract import Contract

RECENT_BARS = 20


class Conditions(NamedTuple):
    """All three are prices or price distances."""

    bid: float
    average_range: float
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
        spreads = [] if bars.spread is None else [*filter(None, bars.spread[-RECENT_BARS:].tolist())]
        return cls(close[-1], fsum(true_ranges) / len(close), contract.spread(median(spreads) if spreads else 0))

    def price_for(self, lots: float) -> float:
        """Return the price at which `lots` would trade. Bars are bid prices."""
        return self.bid + self.spread if lots > 0 else self.bid
