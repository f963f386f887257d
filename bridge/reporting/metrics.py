"""The figures of an account: its trades, its equity curve and its drawdown. D: trading days."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from bridge.journal import Journal
from bridge.journal.history import Totals, equity_readings, totals
from core.arrays import Floats, Ints
from core.market.clock import ServerTime
from strategies.account import Cause, Fill, Position

STILL_OPEN = "still open"


class Costs(NamedTuple):
    """In account money. Above zero is paid."""

    spread: float = 0.0
    slippage: float = 0.0
    commission: float = 0.0
    swap: float = 0.0


@dataclass(frozen=True, slots=True)
class Trade:
    """What is not known is NaN."""

    symbol: str
    lots: float
    open_time: ServerTime
    open_price: float
    close_time: ServerTime | None  # in a replay, for a stop or a take-profit, the open of the bar that held it
    close_price: float | None
    exit: str
    profit: float  # after all costs. At the last price, if it is still open.
    costs: Costs
    value: float = math.nan  # of what was bought or sold, in account money, with the sign of `lots`


def trade_of(fills: Sequence[Fill], held: Position | None = None) -> Trade:
    """Fills do not tell the spread or the slippage. An open trade's profit and swap are known only from `held`."""
    # A broker's rollover closes and reopens, which changes the profit but is neither an entry nor an exit.
    dealt = [fill for fill in fills if fill.cause != Cause.ROLLOVER] or fills
    entries, exits = [fill for fill in dealt if fill.opens] or dealt[:1], [fill for fill in dealt if not fill.opens]
    is_open = abs(sum(fill.lots for fill in fills)) > 1e-8
    floating, accrued = (held.profit, held.swap) if held else (math.nan, math.nan) if is_open else (0.0, 0.0)
    commission, swap = sum(fill.commission for fill in fills), sum(fill.swap for fill in fills) + accrued
    return Trade(
        fills[0].symbol,
        round(sum(fill.lots for fill in entries), 8),
        entries[0].time,
        _mean_price(entries),
        None if is_open else fills[-1].time,
        None if is_open else _mean_price(exits or fills[-1:]),
        STILL_OPEN if is_open else fills[-1].cause,
        round(sum(fill.profit for fill in fills) + floating + commission + swap, 2),
        Costs(math.nan, math.nan, round(-commission, 2) + 0.0, round(-swap, 2) + 0.0),
    )


def _mean_price(fills: Sequence[Fill]) -> float:
    if len(fills) == 1:
        return fills[0].price
    return round(sum(fill.price * abs(fill.lots) for fill in fills) / sum(abs(fill.lots) for fill in fills), 10)


def drawdowns(values: Floats) -> Floats:
    """Return how far each value is below the highest so far, as a share of that."""
    return np.asarray(1 - values / np.maximum.accumulate(values))


@dataclass(frozen=True, eq=False)
class Curve:
    """The first reading is the value before the first bar."""

    times: Ints
    values: Floats

    def at(self, times: Ints) -> Floats:
        return self.values[np.maximum(self.times.searchsorted(times, "right") - 1, 0)]

    def since(self, time: ServerTime) -> "Curve":
        later = self.times > time
        return Curve(np.append(time, self.times[later]), np.append(self.at(np.array([time])), self.values[later]))

    @property
    def gain(self) -> float:
        return float(self.values[-1] / self.values[0] - 1)

    @property
    def max_drawdown(self) -> float:
        return float(drawdowns(self.values).max())

    def daily_returns(self, day_ends: Ints) -> Floats:
        """A ruined account has no more returns. [D]."""
        values = np.append(self.values[0], self.at(day_ends))
        return np.divide(np.diff(values), values[:-1], out=np.zeros(len(day_ends)), where=values[:-1] > 0)


@dataclass(frozen=True)
class Summary(Totals):
    max_drawdown_percent: float  # of equity, at bar closes


def summarise(journal: Journal) -> Summary:
    worst = drawdowns(np.array([equity for _, equity in equity_readings(journal)])).max(initial=0)
    return Summary(**asdict(totals(journal)), max_drawdown_percent=round(100 * float(worst), 2))
