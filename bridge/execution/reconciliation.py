"""Reconciliation of orders that may be on their way: our unconfirmed ones, and those of the executor before us.

They are settled from the broker's positions and deals, and never just sent again.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bridge.journal import Journal, SentOrder
from core.market.clock import ServerTime
from strategies.account import Account, direction_of
from strategies.orders import Action, Outcome, Status
from strategies.signal import Mode

WATCH_SECONDS = 60
_LONGEST_GLANCE_SECONDS = 10  # time without a look, or a jump of the clock, is not time spent watching
_DUST = 1e-8


@dataclass
class Watch:
    """Time spent with the broker in view."""

    looked: ServerTime | None = None
    seconds: int = 0

    def look(self, now: ServerTime) -> bool:
        """Return whether an order that was on its way when the watch began would have shown by now."""
        if self.looked is not None:
            self.seconds += min(max(now - self.looked, 0), _LONGEST_GLANCE_SECONDS)
        self.looked = now
        return self.seconds >= WATCH_SECONDS


@dataclass
class _Unconfirmed:
    sent: SentOrder
    watch: Watch = field(default_factory=Watch)


class Reconciliation:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._unconfirmed = [_Unconfirmed(sent) for sent in journal.unconfirmed_orders()]

    def add(self, sent: SentOrder) -> None:
        self._unconfirmed.append(_Unconfirmed(sent))

    def drop(self, sent: SentOrder) -> None:
        self._unconfirmed = [one for one in self._unconfirmed if one.sent.id != sent.id]

    def about(self, symbol: str) -> set[Action]:
        return {one.sent.order.action for one in self._unconfirmed if one.sent.order.symbol == symbol}

    def review(self, symbol: str, account: Account, now: ServerTime) -> None:
        for one in [one for one in self._unconfirmed if one.sent.order.symbol == symbol]:
            sent = one.sent
            if symbol in account.blocked:  # the order may be working, or its position hidden
                one.watch = Watch()
            if self._is_complete(sent, account):
                outcome = Outcome(Status.DONE, cancelled=sent.cancelled)
            elif not one.watch.look(now):
                continue
            elif dealt := self._journal.lots_dealt(sent):
                outcome = Outcome(Status.DONE, cancelled=max(0.0, round(abs(sent.order.lots) - dealt, 8)))
            else:
                outcome = Outcome(Status.LOST, f"no deal for it in {WATCH_SECONDS} s")
                self._journal.note(now, "order", symbol, f"{symbol} {sent.order.action}: {outcome.message}")
            self._journal.set_outcome(sent, outcome)
            self.drop(sent)

    def _is_complete(self, sent: SentOrder, account: Account) -> bool:
        """Only its own deals prove that nothing more will come of an order. A position also goes by its stop or by
        hand, and a close that lands after that opens the other side of a netting account."""
        order, lots = sent.order, abs(sent.order.lots) - sent.cancelled
        if order.action is Action.PROTECT:  # it is judged afresh at every look, and does no harm twice
            return True
        if order.symbol in account.blocked or self._journal.lots_dealt(sent) < lots - _DUST:
            return False
        side = direction_of(order.lots)
        left = sum(abs(held.lots) for held in account.held(order.symbol) if direction_of(held.lots) != side)
        return order.action is Action.OPEN or left < sent.held - lots + _DUST


@dataclass
class _State:
    modes: dict[str, Mode] = field(default_factory=dict)  # the last that was free to trade each symbol


class Handover:
    """The change between the EA and direct orders. Neither knows what the other has just sent, so the new one waits."""

    def __init__(self, mode: Mode, journal: Journal, *, is_hedging: bool) -> None:
        self._mode, self._journal = mode, journal
        self.lets_closes_pass = is_hedging  # on a netting account a second close opens the other side
        self._modes = journal.keep("executors", _State()).modes
        self._watches: dict[str, Watch] = {}

    def take_over(self, symbols: Iterable[str]) -> None:
        """Wait as after a change of mode, because orders were sent that the journal does not know of."""
        self._modes |= dict.fromkeys(symbols, Mode.FORECAST)

    def is_taking_over(self, symbols: Iterable[str]) -> bool:
        """Whether that wait is still on for any of `symbols`."""
        return any(self._modes.get(symbol) is Mode.FORECAST for symbol in symbols)

    def is_pending(self, symbol: str, account: Account, now: ServerTime) -> bool:
        """Ask at every look, and commit the journal before acting on the answer."""
        if self._modes.setdefault(symbol, self._mode) is self._mode:
            return False
        if symbol not in self._watches:
            message = f"{symbol}: {self._mode} mode takes over once {WATCH_SECONDS} s show no order under way"
            self._journal.note(now, "waiting", symbol, message)
        if symbol not in self._watches or symbol in account.blocked:
            self._watches[symbol] = Watch()
        if not self._watches[symbol].look(now):
            return True
        self._modes[symbol] = self._mode
        self._journal.note(now, "took over", symbol, f"{symbol} is now traded in {self._mode} mode")
        return False
