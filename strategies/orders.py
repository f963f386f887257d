"""The orders that turn what is held into a signal's target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from core.market.clock import ServerTime
from strategies.account import Position, Quote, direction_of
from strategies.contract import Contract
from strategies.signal import Signal

NO_FRESH_QUOTE = "there is no fresh quote"  # journals hold this text
STALE_QUOTE_SECONDS = 60


class Action(StrEnum):
    OPEN = "open"
    CLOSE = "close"
    PROTECT = "protect"  # set the stop and the take-profit


@dataclass(frozen=True, slots=True)
class Order:
    action: Action
    symbol: str
    lots: float  # the deal's, so closing a long is negative
    stop: float = 0.0
    take_profit: float = 0.0
    position: int = 0


def next_order(signal: Signal, held: Sequence[Position], quote: Quote, contract: Contract) -> Order | None:
    """Return the next order on the way to the target: closes, then stops, then the entry.

    The caller reads the positions again after each one, and asks `entry_obstacle` before it opens anything.
    """
    target, side = signal.target, direction_of(signal.target.lots)
    for position in held:
        if direction_of(position.lots) != side:
            return _reduce(position, abs(position.lots), contract)
    excess = round(sum(abs(position.lots) for position in held) - abs(target.lots), 8)
    if excess > 0:
        return _reduce(held[0], excess, contract)
    for position in held:
        if order := protect(position, target.stop, quote, contract):
            return order
    if side and not held and target.entry is not None:
        return Order(Action.OPEN, signal.symbol, target.lots, target.stop, target.take_profit)
    return None


def entry_obstacle(signal: Signal, quote: Quote, now: ServerTime) -> str:
    """Return why the signal may not open its position at `quote`, or "" if it may."""
    entry = signal.target.entry
    if entry is None or max(now, quote.time) >= entry.expiry:
        return "the time to enter has passed"
    if quote.time < signal.issued or now - quote.time > STALE_QUOTE_SECONDS:
        return NO_FRESH_QUOTE
    if quote.ask - quote.bid > entry.max_spread * (1 + 1e-9):
        return "the spread is too wide"
    if not entry.lowest_price <= quote.price_for(signal.target.lots) <= entry.highest_price:
        return "the price has moved too far from the close"
    return ""


def close(position: Position, lots: float | None = None) -> Order:
    signed = -position.lots if lots is None else -direction_of(position.lots) * lots
    return Order(Action.CLOSE, position.symbol, signed, position=position.ticket)


def tightest(side: float, stops: Iterable[float]) -> float:
    """Return the nearest of a position's stops. 0 is none."""
    return (max if side > 0 else min)(filter(None, stops), default=0.0)


def _reduce(position: Position, lots: float, contract: Contract) -> Order:
    """Close at least `lots` if one order can, and leave nothing that is too small to close."""
    held, least = abs(position.lots), contract.volume_min
    lots = held if held - max(lots, least) < least - 1e-9 else max(lots, least)
    if lots > contract.volume_max:
        lots = max(least, min(contract.volume_max, held - least))
    return close(position, round(lots, 8))


def protect(position: Position, stop: float, quote: Quote, contract: Contract) -> Order | None:
    """Tighten the stop where the broker will take it. A position that cannot have any stop is closed."""
    side = direction_of(position.lots)
    if position.stop and (not stop or side * (stop - position.stop) < contract.tick_size / 2):
        return None
    room = side * (quote.price_for(-side) - stop)
    if stop and room > contract.stops_level_points * contract.point:
        return Order(Action.PROTECT, position.symbol, 0.0, stop, position.take_profit, position.ticket)
    if not position.stop or room <= 0:
        return close(position)
    return None


class Status(StrEnum):
    DONE = "done"
    RETRY = "retry"  # nothing happened, and the same order may work later
    REFUSED = "refused"  # nothing happened, and it will not
    ACCEPTED = "accepted"  # the broker says yes, and the positions do not show it yet
    UNKNOWN = "unknown"  # it may or may not have happened
    LOST = "lost"  # it was unconfirmed, and a long watch showed no trace of it


UNCONFIRMED = (Status.ACCEPTED, Status.UNKNOWN)


class Outcome(NamedTuple):
    status: Status
    message: str = ""
    cancelled: float = 0.0  # the lots that a partial fill has dropped for good
