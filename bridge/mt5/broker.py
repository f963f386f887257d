"""The account behind the terminal: which positions are Barcast's, their deals, and orders to it.

Fills come from the broker's deals, never from an order's result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from bridge.journal import Journal
from bridge.mt5 import AccountKind, Facts, Mt5Terminal, OutcomeUnknownError
from bridge.mt5.orders import INVALID_FILL, cancelled_lots, outcome_of, requests_for
from bridge.mt5.records import BUY, SELL, Record
from bridge.terminal.protocol import SymbolError, TerminalLostError
from core.market.clock import DAY, HOUR, ServerTime
from strategies.account import Account, Cause, Fill, Position
from strategies.orders import Action, Order, Outcome, Status, entry_obstacle
from strategies.signal import Signal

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

_POSITION_LAG_SECONDS = 600  # how long a position that has gone waits for the deal that closed it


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


def forbidden(facts: Facts, allow_real_money: bool) -> str:
    if facts.kind is AccountKind.REAL and not allow_real_money:
        return f"Account {facts.login} holds real money. To trade it, set `allow_real_money: true`."
    return ""


def missing_permission(facts: Facts, *, through_python: bool) -> str:
    permissions = {
        "Algo Trading is off. Turn it on in the terminal's toolbar.": facts.algo_trading,
        "The account cannot trade. Log in with its main password, not the investor one.": facts.account_trading,
        "The broker does not allow automated trading on this account.": facts.expert_trading,
        'Untick "Disable algorithmic trading via external Python API" in Tools > Options > Expert Advisors.': (
            facts.python_trading or not through_python
        ),
    }
    return next((remedy for remedy, is_given in permissions.items() if not is_given), "")


class Mt5Broker:
    is_remote = True

    def __init__(self, terminal: Mt5Terminal, journal: Journal, magic: int, allow_real_money: bool) -> None:
        self._terminal, self._journal, self._magic, self._allow_real_money = terminal, journal, magic, allow_real_money
        self._deals = DealReader(self._read, journal, magic)
        self._dealless: dict[int, str] = {}  # the symbol of each position that was listed before any of its deals
        self._gone_since: dict[int, ServerTime] = {}
        self._foreign: set[int] = set()

    def account(self, symbol: str | None = None) -> Account:
        now = self._terminal.now()
        # An order becomes a position and then a deal, so in this order none can slip between the three.
        working, positions = self._read("orders_get"), self._read("positions_get")
        deals, money = self._deals.read_recent(now), self._read("account_info")
        # An answer about another account would be taken for this one's, and its deals journalled.
        if (money["login"], money["server"]) != (self._terminal.facts.login, self._terminal.facts.server):
            raise TerminalLostError("The terminal has just been switched to another account.")
        self._deals.record(deals, now)
        blocked = self._vanished({position["identifier"] for position in positions}, now)
        ours = []
        for position in sorted(positions, key=lambda position: (position["time_msc"], position["identifier"])):
            if self._is_ours(position, now):
                ours.append(_position(position))
            elif not self._terminal.facts.hedging:
                blocked[position["symbol"]] = "the account nets, and holds a position on it that is not Barcast's alone"
        blocked |= {order["symbol"]: "an order is still working" for order in working if order["magic"] == self._magic}
        equity, unexplained = money["equity"] - money["credit"], self._deals.unexplained(money["balance"], now)
        return Account(money["balance"], equity, money["margin"], tuple(ours), blocked, unexplained)

    def send(self, order: Order, signal: Signal) -> Outcome:
        facts = self._terminal.facts
        if why := forbidden(facts, self._allow_real_money) or missing_permission(facts, through_python=True):
            return Outcome(Status.RETRY, why)
        try:
            symbol, quote = self._read("symbol_info", order.symbol), self._terminal.quote(order.symbol)
        except (TerminalLostError, SymbolError) as error:
            return Outcome(Status.RETRY, str(error))
        # The price may have moved while the journal was written.
        if order.action is Action.OPEN and (why := entry_obstacle(signal, quote, self._terminal.now())):
            return Outcome(Status.RETRY, why)
        for request in requests_for(order, signal, quote, symbol, self._magic):
            try:
                result = self._terminal.connection.send_order(request)
            except TerminalLostError as error:
                return Outcome(Status.UNKNOWN if isinstance(error, OutcomeUnknownError) else Status.RETRY, str(error))
            if result["retcode"] != INVALID_FILL:
                break
        return outcome_of(result["retcode"])._replace(cancelled=cancelled_lots(request, result))

    def _read(self, function: str, *arguments: Any, **keywords: Any) -> Any:
        reply = self._terminal.connection.call(function, *arguments, **keywords)
        if reply.value is None:  # never "no positions"
            raise TerminalLostError(f"The terminal did not answer {function} ({reply.error}).")
        return reply.value

    def _is_ours(self, position: Record, now: ServerTime) -> bool:
        identifier, has_our_magic = position["identifier"], bool(position["magic"] == self._magic)
        if identifier not in self._deals.open_positions and (has_our_magic or self._was_opened_by_us(identifier)):
            self._deals.read_position(identifier)
            if not self._journal.fills_of(identifier):
                self._dealless[identifier] = position["symbol"]
        if self._terminal.facts.hedging or not (has_our_magic or identifier in self._deals.open_positions):
            return has_our_magic
        # On a netting account the magic number is only that of the last deal, so the deals must vouch for every lot.
        has_just_changed = abs(now - position["time_update"]) <= LAG_SECONDS
        if not (fills := self._journal.fills_of(identifier)):
            return has_our_magic and (position["time_msc"] == position["time_update_msc"] or not has_just_changed)
        if not has_our_magic and has_just_changed and fills[-1].time < position["time_update"]:
            return False  # someone may have closed a part and added as much
        unvouched = position["volume"] - sum(fill.lots for fill in fills) * (-1 if position["type"] else 1)
        return not _is_mixed(fills) and bool((unvouched if has_our_magic else abs(unvouched)) < 1e-8)

    def _was_opened_by_us(self, identifier: int) -> bool:
        """On a netting account a partial close by hand takes our magic number off, and a new journal cannot know."""
        if self._terminal.facts.hedging or identifier in self._foreign:
            return False
        if any(deal["magic"] == self._magic for deal in self._read("history_deals_get", position=identifier)):
            return True
        self._foreign.add(identifier)
        return False

    def _vanished(self, present: set[int], now: ServerTime) -> dict[str, str]:
        """Block the symbols whose position has left the list without a deal to say how. One of the two lags."""
        for identifier in (self._deals.open_positions | self._dealless).keys() - present:
            self._deals.read_position(identifier)
        self._dealless = {key: symbol for key, symbol in self._dealless.items() if not self._journal.fills_of(key)}
        known = self._deals.open_positions | self._dealless
        self._gone_since = {key: self._gone_since.get(key, now) for key in known.keys() - present}
        return {
            known[identifier]: "its positions and its deals disagree"
            for identifier, since in self._gone_since.items()
            if abs(now - since) < _POSITION_LAG_SECONDS
        }


def _is_mixed(fills: Sequence[Fill]) -> bool:
    """Whether someone else has entered the position. A reversal keeps its identifier, and none of its lots."""
    lots, is_mixed = 0.0, False
    for fill in fills:
        before, lots = lots, round(lots + fill.lots, 8)
        if fill.opens:
            is_mixed = fill.cause is Cause.MANUAL or (is_mixed and before * lots >= 0)
    return is_mixed


def _position(record: Record) -> Position:
    lots = -record["volume"] if record["type"] else record["volume"]
    prices = (record["price_open"], record["sl"], record["tp"])
    return Position(record["ticket"], record["symbol"], lots, record["time"], *prices, record["swap"], record["profit"])
