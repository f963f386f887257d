"""A signal: the position that should be held, never an order. Delivering it twice changes nothing."""

from dataclasses import dataclass
from enum import StrEnum

from core.market.clock import ServerTime
from core.market.timeframes import Timeframe


class Mode(StrEnum):
    """Who acts on a signal."""

    PAPER = "paper"
    EXPERT = "expert"
    DIRECT = "direct"
    FORECAST = "forecast"  # nobody: the market only forecasts


@dataclass(frozen=True, slots=True)
class Entry:
    """The terms on which a position may be opened. Within them it keeps to its risk, whatever the price does."""

    expiry: ServerTime  # the deadline. It never closes a position.
    lowest_price: float
    highest_price: float
    max_spread: float


@dataclass(frozen=True, slots=True)
class Target:
    reason: str
    lots: float = 0.0
    stop: float = 0.0
    take_profit: float = 0.0  # 0 is none
    entry: Entry | None = None  # None keeps a position if there is one, and never opens it
    view: int = 0  # the side that the strategy wanted, before any limit


@dataclass(frozen=True, slots=True)
class Signal:
    symbol: str
    timeframe: Timeframe
    sequence: int  # rises with each signal for the symbol
    bar_time: ServerTime  # the newest bar that it knows of
    issued: ServerTime  # quotes from before this moment cannot fill it
    mode: Mode
    target: Target

    @property
    def id(self) -> str:
        return f"{self.symbol}-{self.sequence}"
