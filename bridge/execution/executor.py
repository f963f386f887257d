"""The two ways to reach a signal's target: send a broker the orders, or leave that to the expert advisor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bridge.execution.protocol import Broker
from bridge.execution.reconciliation import Reconciliation
from bridge.expert.heartbeats import Acknowledgement, read_acknowledgement
from bridge.journal import Journal, SignalNote
from bridge.terminal.protocol import Terminal
from core.market.clock import ServerTime
from strategies.account import Account, Quote
from strategies.orders import (
    STALE_QUOTE_SECONDS,
    UNCONFIRMED,
    Action,
    Order,
    Outcome,
    Status,
    close,
    entry_obstacle,
    next_order,
    protect,
    tightest,
)
from strategies.signal import Signal

_MOST_ORDERS_AT_ONCE = 4
_LONGEST_PAUSE_SECONDS = 60
_TRIES_TO_RESTORE_A_STOP = 4  # over some seven seconds, since positions can lag


@dataclass(frozen=True)
class _Setback:
    """The same action has failed `count` times running."""

    sequence: int
    count: int
    time: ServerTime
    was_shut: bool


class OrderExecutor:
    def __init__(self, broker: Broker, terminal: Terminal, journal: Journal, no_entry: Callable[[], str]) -> None:
        self._broker, self._terminal, self._journal, self._no_entry = broker, terminal, journal, no_entry
        self._reconciliation = Reconciliation(journal)
        self._setbacks: dict[tuple[str, Action], _Setback] = {}

    def pursue(self, signal: Signal, account: Account) -> None:
        is_remote, order = self._broker.is_remote, self._plan(signal, account)
        for sent in range(_MOST_ORDERS_AT_ONCE if order else 0):
            # Other symbols' orders take time, and a close sent for a position that has gone can open a new one.
            if sent or is_remote:
                account = self._broker.account(signal.symbol)
                order = self._plan(signal, account)
            if order is None or not self._send(order, signal, account):
                return
            if order.action is not Action.CLOSE and not is_remote:  # a real broker may have dropped the stop
                return

    def _plan(self, signal: Signal, account: Account) -> Order | None:
        symbol, now = signal.symbol, self._terminal.now()
        self._reconciliation.review(symbol, account, now)
        if not (account.held(symbol) or signal.target.entry):
            return None
        quote, is_closing = self._terminal.quote(symbol), Action.CLOSE in self._reconciliation.about(symbol)
        for order in self._choices(signal, account, quote, now):
            if (order.action is Action.PROTECT or not is_closing) and not self._is_pausing(order, signal, quote, now):
                return order
        return None

    def _choices(self, signal: Signal, account: Account, quote: Quote, now: ServerTime) -> Iterator[Order]:
        """Yield the order that is called for, and then the one to fall back on while that must wait."""
        symbol, held, contract = signal.symbol, account.held(signal.symbol), self._terminal.contract(signal.symbol)
        order = next_order(signal, held, quote, contract)
        if order is None:
            self._setbacks.pop((symbol, Action.PROTECT), None)
            return
        if order.action is Action.OPEN and not self._may_open(signal, account, quote, now):
            return
        bare = next((position for position in held if not position.stop), None)
        if bare is None or order.action is not Action.PROTECT:
            yield order
        if bare is not None:
            stop = tightest(bare.lots, [order.stop, *self._journal.stops_of(bare)])
            setback = self._setbacks.get((symbol, Action.PROTECT))
            if setback and setback.count >= _TRIES_TO_RESTORE_A_STOP and not setback.was_shut:
                yield close(bare)
            yield protect(bare, stop, quote, contract) or close(bare)

    def _may_open(self, signal: Signal, account: Account, quote: Quote, now: ServerTime) -> bool:
        if self._journal.has_tried_entry(signal) or self._journal.has_had_its_position(signal):
            return False
        symbol = signal.symbol
        earlier = "an earlier order's outcome is unknown" if self._reconciliation.about(symbol) else ""
        if why := entry_obstacle(signal, quote, now) or earlier or account.blocked.get(symbol) or self._no_entry():
            self._journal.note_on_signal(now, "waiting", SignalNote(symbol, signal.sequence, why))
        return not why

    def _is_pausing(self, order: Order, signal: Signal, quote: Quote, now: ServerTime) -> bool:
        setback = self._setbacks.get((order.symbol, order.action))
        if setback is None or setback.sequence != signal.sequence or (setback.was_shut and quote.time > setback.time):
            return False
        return 0 <= now - setback.time < min(1 << min(setback.count - 1, 6), _LONGEST_PAUSE_SECONDS)

    def _send(self, order: Order, signal: Signal, account: Account) -> bool:
        """Return whether the order seems to have worked."""
        now, journal, key = self._terminal.now(), self._journal, (order.symbol, order.action)
        held = sum(abs(position.lots) for position in account.held(order.symbol) if position.lots * order.lots < 0)
        if not self._broker.is_remote:
            outcome = self._broker.send(order, signal)
            if outcome.status is not Status.RETRY:
                journal.add_order(now, signal, order, held, outcome)
            return outcome.status is Status.DONE

        was_shut = now - self._terminal.quote(order.symbol).time > STALE_QUOTE_SECONDS
        # Whatever goes wrong from here on, the order is on record as one that may have happened.
        sent = journal.add_order(now, signal, order, held, Outcome(Status.UNKNOWN, "no answer"))
        journal.commit()
        self._reconciliation.add(sent)
        outcome = self._broker.send(order, signal)
        journal.set_outcome(sent, outcome)
        self._reconciliation.drop(sent)
        if outcome.status in UNCONFIRMED:
            self._reconciliation.add(sent._replace(cancelled=outcome.cancelled))
        has_worked = outcome.status is Status.ACCEPTED
        if not has_worked:
            journal.note_on_signal(
                now, "order", SignalNote(order.symbol, signal.sequence, outcome.message, order.action)
            )
        # A stop that the broker accepts and then does not show is a setback too.
        if has_worked and order.action is not Action.PROTECT:
            self._setbacks = {other: setback for other, setback in self._setbacks.items() if other[0] != order.symbol}
        else:
            before = self._setbacks.get(key)
            count = before.count + 1 if before and before.sequence == signal.sequence else 1
            self._setbacks[key] = _Setback(signal.sequence, count, now, was_shut)
        journal.commit()
        return has_worked


class ExpertExecutor:
    """The EA reads the signal files itself, so all that is left is to hear its answers."""

    def __init__(self, folder: Path, terminal: Terminal, journal: Journal) -> None:
        self._folder, self._terminal, self._journal = folder, terminal, journal
        self._heard: dict[str, Acknowledgement] = {}

    def pursue(self, signal: Signal, account: Account) -> None:
        answer = read_acknowledgement(self._folder, signal.symbol)
        if answer is None or answer == self._heard.get(signal.symbol):
            return
        self._heard[signal.symbol] = answer
        if answer.status != "done" or answer.fills:
            note = SignalNote(
                signal.symbol, answer.sequence, answer.message, answer.status, answer.retcode, answer.fills
            )
            # While the EA holds a position, what it waits for is a close or a stop-loss, and not an entry.
            kind = "expert exit" if answer.status == "waiting" and answer.lots else "expert"
            self._journal.note_on_signal(self._terminal.now(), kind, note)
