"""All that the trade server has to remember. It is plain data, so that a file can hold it between processes."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bridge.simulation.broker import Ledger

CLIENT, EXPERT = 0, 3  # the reasons of an order
PLACED, CANCELED, PARTIAL, FILLED, REJECTED = 1, 2, 3, 4, 5  # and its states


class Tag(NamedTuple):
    """What MT5 knows of a position and the simulated broker does not."""

    ticket: int
    identifier: int
    magic: int
    reason: int
    comment: str
    opened_msc: int
    updated_msc: int


@dataclass
class Order:
    ticket: int
    request: dict
    reason: int
    placed_msc: int
    lots_left: float
    identifier: int = 0  # of the position that it acts on
    state: int = PLACED
    due: float | None = None  # when a working order ends
    fills: bool = True  # or is rejected then


@dataclass(frozen=True)
class OrderFault:
    effect: str
    code: int | str
    fills: bool
    after: float | None
    listed: bool
    share: float
    deals: int
    symbol: str | None
    action: int | None
    skip: int
    times: int | None


class Sent(NamedTuple):
    """One request that reached `order_send`, and what its sender was told."""

    utc: float
    server_time: int
    request: dict
    retcode: int | str  # below zero it is the `last_error()` of a None; or "hang", or "crash"
    order: int = 0
    deal: int = 0
    volume: float = 0.0
    price: float = 0.0
    fault: str | None = None


@dataclass
class Books:
    """Moments are true UTC. Records are kept as bare tuples, because the package's own do not pickle."""

    ledger: Ledger
    at: float  # the moment that the server has reached
    fills: list = field(default_factory=list)  # the broker's, until they are booked as deals
    tags: dict = field(default_factory=dict)  # by the simulated broker's own ticket
    working: dict = field(default_factory=dict)  # orders, by ticket
    in_flight: list = field(default_factory=list)  # (moment of arrival, place in `requests`)
    deals: list = field(default_factory=list)  # (moment, record)
    done_orders: list = field(default_factory=list)  # (moment, record)
    snapshots: list = field(default_factory=list)  # (moment, position records), after each change
    requests: list = field(default_factory=list)
    origins: dict = field(default_factory=dict)  # by order ticket, the place in `requests` that it came from
    faults: list = field(default_factory=list)
    cached: dict | None = None  # what the terminal had when it lost its connection
    # Beyond 32 bits, as at large brokers. A position takes the ticket of the order that opens it.
    last_order: int = 5_000_000_000
    last_deal: int = 7_000_000_000

    def next_order(self):
        self.last_order += 1
        return self.last_order

    def next_deal(self):
        self.last_deal += 1
        return self.last_deal
