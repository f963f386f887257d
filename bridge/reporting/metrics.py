"""Each position in a journal, from its entry to its exit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from bridge.journal import Journal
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


def fills_by_position(journal: Journal) -> Iterator[list[Fill]]:
    rows = journal.query("SELECT * FROM fills ORDER BY position, ticket")
    return (list(fills) for _, fills in groupby((Fill(*row) for row in rows), attrgetter("position")))


def closed_results(journal: Journal, after: ServerTime = -1) -> dict[int, float]:
    """Return the profit after costs of each position that closed `after` then, by its ticket, latest first."""
    sql = """SELECT position, round(total(profit + commission + swap), 8) FROM fills GROUP BY position
        HAVING abs(total(lots)) < 1e-8 AND max(time) > ? ORDER BY max(time) DESC, position DESC"""
    return dict(journal.query(sql, (after,)))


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
