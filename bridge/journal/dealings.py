"""The journal's orders, fills and movements of money."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from bridge.journal.database import Database
from core.market.clock import ServerTime
from strategies.account import Cause, Fill, Position
from strategies.orders import UNCONFIRMED, Action, Order, Outcome, Status
from strategies.signal import Signal

log = logging.getLogger(__name__)


class SentOrder(NamedTuple):
    id: int
    order: Order
    held: float  # the lots on its symbol when it was sent
    last_deal: int  # the newest fill's ticket then; its own deals come after
    cancelled: float


class Dealings(Database):
    _transfers: float | None = None  # their total, which the guard asks for at every look

    def add_order(self, time: ServerTime, signal: Signal, order: Order, held: float, outcome: Outcome) -> SentOrder:
        terms = (order.action, order.lots, order.stop, order.take_profit, order.position, held)
        sql = """INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?,
            (SELECT coalesce(max(ticket), 0) FROM fills), ?, ?, ?) RETURNING id, last_deal"""
        [(number, last_deal)] = self.query(sql, (time, signal.symbol, signal.sequence, *terms, *outcome))
        return SentOrder(number, order, held, last_deal, outcome.cancelled)

    def set_outcome(self, sent: SentOrder, outcome: Outcome) -> None:
        self.query("UPDATE orders SET status = ?, message = ?, cancelled = ? WHERE id = ?", (*outcome, sent.id))

    def unconfirmed_orders(self) -> list[SentOrder]:
        rows = self.query(
            f"""SELECT id, action, symbol, lots, stop, take_profit, position, held, last_deal, cancelled
            FROM orders WHERE status IN ({", ".join("?" * len(UNCONFIRMED))})""",
            UNCONFIRMED,
        )
        return [
            SentOrder(number, Order(Action(action), *terms), held, last_deal, cancelled)
            for number, action, *terms, held, last_deal, cancelled in rows
        ]

    def last_order_message(self) -> str:
        """Return the latest thing that was said of any order, or ""."""
        return str(self.value("SELECT message FROM orders WHERE message != '' ORDER BY id DESC LIMIT 1", default=""))

    def lots_dealt(self, sent: SentOrder) -> float:
        """Return the volume that Barcast has dealt in an order's direction since it was sent."""
        sql = "SELECT total(abs(lots)) FROM fills WHERE ticket > ? AND symbol = ? AND cause = ? AND lots * ? > 0"
        return float(self.value(sql, (sent.last_deal, sent.order.symbol, Cause.SIGNAL, sent.order.lots)))

    def stops_of(self, position: Position) -> list[float]:
        """Return the stop that a position was opened with, and those that signals have asked for since."""
        on_its_side = "FROM signals WHERE symbol = ?1 AND lots * ?2 > 0"
        # Its entry is the one last ordered or, if the EA opened it, last issued; and not one that had long expired.
        entry = f"SELECT max(sequence) {on_its_side} AND expiry + 600 > ?3"
        ordered = f"{entry} AND sequence = (SELECT max(sequence) FROM orders WHERE symbol = ?1 AND action = ?4)"
        sql = f"SELECT stop {on_its_side} AND sequence >= coalesce(({ordered}), ({entry} AND issued <= ?3), ?3)"
        return [stop for (stop,) in self.query(sql, (position.symbol, position.lots, position.open_time, Action.OPEN))]

    def has_tried_entry(self, signal: Signal) -> bool:
        sql = "SELECT 1 FROM orders WHERE symbol = ? AND sequence = ? AND action = ? AND status != ?"
        return bool(self.query(sql, (signal.symbol, signal.sequence, Action.OPEN, Status.RETRY)))

    def has_had_its_position(self, signal: Signal) -> bool:
        """Whether a position on the signal's side has opened or closed since the signal was issued."""
        sql = "SELECT 1 FROM fills WHERE time >= ? AND symbol = ? AND (lots * ? > 0) = opens LIMIT 1"
        return bool(self.query(sql, (signal.issued, signal.symbol, signal.target.lots)))

    def add_fills(self, fills: Iterable[Fill]) -> None:
        """Record the fills that are not there yet."""
        sql = "INSERT OR IGNORE INTO fills VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING ticket"
        for fill in fills:
            if self.query(sql, [getattr(fill, name) for name in Fill.__slots__]):
                result = "to open" if fill.opens else f"to close ({fill.cause}), profit {fill.profit:.2f}"
                log.info("fill: %s %+g lots at %s %s", fill.symbol, fill.lots, fill.price, result)

    def last_exit(self, symbol: str) -> Fill | None:
        latest = "symbol = ? AND NOT opens AND cause != ? ORDER BY time DESC, ticket DESC LIMIT 1"
        return next(iter(self.fills_where(latest, symbol, Cause.ROLLOVER)), None)

    def fills_of(self, position: int) -> list[Fill]:
        return self.fills_where("position = ? ORDER BY ticket", position)

    def fills_where(self, clauses: str, *values: object) -> list[Fill]:
        return list(map(_fill, self.query(f"SELECT * FROM fills WHERE {clauses}", values)))

    def open_positions(self) -> dict[int, str]:
        """Return the symbol of each position that the fills leave open."""
        return dict(self.query("SELECT position, symbol FROM fills GROUP BY position HAVING abs(total(lots)) > 1e-8"))

    def entries_after(self, time: ServerTime) -> int:
        # A fill comes a moment after its signal, so the last hour's do not count against this one's by that moment.
        sql = "SELECT count(DISTINCT position) FROM fills WHERE time >= ? + 60 AND opens AND cause = ?"
        return int(self.value(sql, (time, Cause.SIGNAL)))

    def add_cash(self, ticket: int, time: ServerTime, amount: float, *, transfer: bool = False) -> bool:
        """Record any deal's effect on the balance, be it Barcast's or not. Return whether it is new."""
        sql = "INSERT OR IGNORE INTO cash VALUES (?, ?, ?, ?) RETURNING ticket"
        if transfer:
            self._transfers = None
        return bool(self.query(sql, (ticket, time, amount, transfer)))

    def transfers(self) -> float:
        if self._transfers is None:
            self._transfers = float(self.value("SELECT total(amount) FROM cash WHERE transfer = 1"))
        return self._transfers

    def result_since_last_transfer(self) -> float:
        sql = "SELECT total(amount) FROM cash WHERE ticket > (SELECT max(ticket) FROM cash WHERE transfer = 1)"
        return float(self.value(sql))

    def result_since(self, time: ServerTime) -> float:
        return float(self.value("SELECT total(amount) FROM cash WHERE transfer = 0 AND time >= ?", (time,)))


def _fill(row: tuple[int, int, int, str, float, float, int, str, float, float, float]) -> Fill:
    return Fill(*row[:6], bool(row[6]), Cause(row[7]), *row[8:])
