"""Brings the broker's deals into the journal. Fills come from here, never from an order's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bridge.journal import Journal
from bridge.mt5.records import BUY, SELL, Record
from core.market.clock import DAY, HOUR, ServerTime
from strategies.account import Cause, Fill

Read: TypeAlias = Callable[..., Sequence[Record]]

LAG_SECONDS = 60  # how long a change of the balance, or of a position, waits for its deal

_OPENING_ENTRIES = (0, 2)  # in, and reversing
_CREDIT = 3  # changes equity and not the balance, so it is taken off the equity instead
_TRANSFERS = (2, 6)  # balance, bonus
_EXPERT = 3
_REOPENINGS = (7, 8, 9, 10)  # rollover, variation margin, split, corporate action
_CAUSES = {4: Cause.STOP, 5: Cause.TAKE_PROFIT, 6: Cause.STOP_OUT} | dict.fromkeys(_REOPENINGS, Cause.ROLLOVER)
_OVERLAP = 3 * HOUR  # for late deals, and a clock that goes back
_LOADING_SECONDS = 120


@dataclass
class _Cursor:
    read_until: ServerTime = 0
    balance: float | None = None  # that the deals so far add up to


class DealReader:
    def __init__(self, read: Read, journal: Journal, magic: int) -> None:
        self._read, self._journal, self._magic = read, journal, magic
        self._cursor = journal.keep("deals", _Cursor())
        self._seen: set[int] = set()
        self._read_at: ServerTime | None = None
        self._loading_since: ServerTime = 0
        self._differs_since: ServerTime | None = None
        self.open_positions = journal.open_positions()  # ours, by identifier, as the fills have it

    def read_recent(self, now: ServerTime) -> Sequence[Record]:
        # After a start or a break the terminal's history may still be loading, so for a while it reaches further back.
        if self._read_at is None or abs(now - self._read_at) > _LOADING_SECONDS:
            self._loading_since = now
        self._cursor.read_until = min(self._cursor.read_until or now, now)
        reach = 2 * DAY if self._is_loading(now) else _OVERLAP
        return self._read("history_deals_get", self._cursor.read_until - reach, now + DAY)

    def record(self, deals: Sequence[Record], now: ServerTime) -> None:
        """Journal those of the recent deals that are new."""
        for deal in sorted(deals, key=lambda deal: deal["ticket"]):
            if deal["ticket"] not in self._seen and deal["type"] != _CREDIT:
                amount = deal["profit"] + deal["commission"] + deal["fee"] + deal["swap"]
                is_new = self._journal.add_cash(
                    deal["ticket"], deal["time"], amount, transfer=deal["type"] in _TRANSFERS
                )
                if is_new and self._cursor.balance is not None:
                    self._cursor.balance += amount
                is_ours = deal["magic"] == self._magic or deal["position_id"] in self.open_positions
                if is_ours and deal["type"] in (BUY, SELL):
                    self.read_position(deal["position_id"], deal)
        self._seen, self._read_at = {deal["ticket"] for deal in deals}, now
        if not self._is_loading(now):
            self._cursor.read_until = now

    def unexplained(self, balance: float, now: ServerTime) -> float:
        """Return how far `balance` is from what the deals add up to. A difference that lasts is accepted."""
        if self._cursor.balance is not None and abs(difference := balance - self._cursor.balance) > 0.015:
            self._differs_since = self._differs_since or now
            if abs(now - self._differs_since) < LAG_SECONDS:
                return difference
        self._cursor.balance, self._differs_since = balance, None
        return 0.0

    def read_position(self, identifier: int, *known: Record) -> None:
        """Journal every deal of one position, whoever made it and however long ago."""
        deals = [*self._read("history_deals_get", position=identifier), *known]
        self._journal.add_fills(self._fill(deal) for deal in deals if deal["type"] in (BUY, SELL))
        fills = self._journal.fills_of(identifier)
        if round(sum(fill.lots for fill in fills), 8):
            self.open_positions[identifier] = fills[0].symbol
        else:
            self.open_positions.pop(identifier, None)

    def _is_loading(self, now: ServerTime) -> bool:
        return abs(now - self._loading_since) < _LOADING_SECONDS

    def _fill(self, deal: Record) -> Fill:
        opens = deal["entry"] in _OPENING_ENTRIES
        # A close by hand may carry the position's magic number.
        by_us = deal["magic"] == self._magic and (opens or deal["reason"] == _EXPERT)
        return Fill(
            ticket=deal["ticket"],
            position=deal["position_id"],
            time=deal["time"],
            symbol=deal["symbol"],
            lots=deal["volume"] if deal["type"] == BUY else -deal["volume"],
            price=deal["price"],
            opens=opens,
            cause=_CAUSES.get(deal["reason"], Cause.SIGNAL if by_us else Cause.MANUAL),
            profit=deal["profit"],
            commission=deal["commission"] + deal["fee"],
            swap=deal["swap"],
        )
