"""The paper account: the simulated broker, told a terminal's prices, and kept in the journal."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar

from bridge.journal import Journal
from bridge.simulation.broker import Ledger, RejectedError, SimulatedBroker
from bridge.terminal.protocol import SymbolError, Terminal
from config.schema import PaperSettings
from core.market.bar import Bar
from core.market.clock import ServerTime
from strategies.account import Account, Position, Quote
from strategies.orders import STALE_QUOTE_SECONDS, Action, Order, Outcome, Status
from strategies.signal import Signal

# Between two looks this close, the price is taken to have jumped. So a stop that it passed fills where it is now.
_JUMP_SECONDS = 10
_LOADING_SECONDS = 30  # how long minute bars may take to load


@dataclass
class PaperState:
    NAME: ClassVar = "paper account"  # its key in the journal

    ledger: Ledger
    seen: dict[str, Bar] = field(default_factory=dict)  # each symbol's newest bar, as far as it had formed


class PaperBroker:
    """Its state is committed together with its fills, so a crash leaves both or neither."""

    is_remote = False

    def __init__(self, terminal: Terminal, journal: Journal, settings: PaperSettings) -> None:
        self._terminal, self._journal = terminal, journal
        self._state = journal.keep(PaperState.NAME, PaperState(Ledger(settings.balance)))
        self._broker = SimulatedBroker(self._state.ledger, terminal, settings.slippage_points)
        self._unreadable: dict[str, tuple[ServerTime, str]] = {}  # since when, and why

    def account(self, symbol: str | None = None) -> Account:
        positions = self._state.ledger.positions.values()
        try:
            if held := [position for position in positions if symbol in (None, position.symbol)]:
                self._value(held)
            account = self._broker.enforce_margin()
        finally:
            self._journal_fills()
        if not self._unreadable:
            return account
        blocked = {name: why for name, (_, why) in self._unreadable.items() if account.held(name)}
        return replace(account, blocked=blocked)

    def write_off(self, symbol: str) -> None:
        """Close at their last value the positions on a symbol that no longer exists."""
        for position in self._broker.held(symbol):
            self._broker.write_off(position.ticket)
        self._journal_fills()

    def send(self, order: Order, signal: Signal) -> Outcome:
        try:
            self._catch_up(order.symbol)
            quoted = self._state.ledger.quotes[order.symbol].time
            if quoted < signal.issued or self._terminal.now() - quoted > STALE_QUOTE_SECONDS:
                return Outcome(Status.RETRY, "market closed")
            if order.action is Action.OPEN:
                if why := self._terminal.trade_mode(order.symbol).refusal(order.lots):
                    raise RejectedError(why)
                self._broker.open(order.symbol, order.lots, order.stop, order.take_profit)
            elif order.action is Action.CLOSE:
                self._broker.close(order.position, abs(order.lots))
            else:
                self._broker.protect(order.position, order.stop, order.take_profit)
        except RejectedError as rejection:
            return Outcome(Status.REFUSED, str(rejection))
        finally:
            self._journal_fills()
        return Outcome(Status.DONE)

    def _value(self, held: Sequence[Position]) -> None:
        with self._terminal.reading_prices(held, self._state.seen):
            for symbol in {position.symbol: None for position in held}:
                # One unreadable symbol stays at its last price, and is caught up with when it is back.
                with suppress(SymbolError):
                    self._catch_up(symbol)

    def _catch_up(self, symbol: str) -> None:
        """Show the broker all that the price did since it last looked, be that a second or a week ago."""
        quote = None
        try:
            quote = self._terminal.quote(symbol)
            self._follow_path(symbol, quote)
            self._unreadable.pop(symbol, None)
        except SymbolError as error:
            since, _ = self._unreadable.setdefault(symbol, (self._terminal.now(), str(error)))
            if quote is None or self._terminal.now() - since < _LOADING_SECONDS:
                raise
            self._state.seen.pop(symbol, None)  # the bars are not coming, so quotes alone must do
        self._broker.tick(symbol, quote)

    def _follow_path(self, symbol: str, quote: Quote) -> None:
        seen = self._state.seen.get(symbol)
        if seen is None or not self._broker.held(symbol):
            self._state.seen[symbol] = self._terminal.price_path(symbol, quote.time)[-1]
            return
        is_recent = quote.time - self._state.ledger.quotes[symbol].time <= _JUMP_SECONDS
        for bar in self._terminal.price_path(symbol, seen.time):
            if bar.time >= seen.time:
                self._broker.sweep(symbol, _since(seen, bar, is_recent) if bar.time == seen.time else bar)
                self._state.seen[symbol] = bar

    def _journal_fills(self) -> None:
        if self._broker.fills:
            self._journal.add_fills(self._broker.fills)
            for fill in self._broker.fills:
                self._journal.add_cash(fill.ticket, fill.time, fill.net)
            self._broker.fills.clear()


def _since(seen: Bar, bar: Bar, is_jump: bool) -> Bar:
    """Return the part of `bar` that formed after `seen`. An older extreme may predate the position or its stop."""
    high = bar.high if bar.high > seen.high else max(seen.close, bar.close)
    low = bar.low if bar.low < seen.low else min(seen.close, bar.close)
    return Bar(bar.time, bar.close if is_jump else seen.close, high, low, bar.close, bar.spread_points)
