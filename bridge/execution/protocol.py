"""The contracts that every broker and every executor keep."""

from typing import Protocol

from strategies.account import Account
from strategies.orders import Order, Outcome
from strategies.signal import Signal


class Broker(Protocol):
    is_remote: bool  # False if its state is committed with the journal, so that no outcome is ever unknown

    def account(self, symbol: str | None = None) -> Account:
        """Return the account as it is now, after journalling new fills. Never a guess: it raises instead.

        Given `symbol`, the other symbols may be as they were at the last look.
        """

    def send(self, order: Order, signal: Signal) -> Outcome: ...


class Executor(Protocol):
    def pursue(self, signal: Signal, account: Account) -> None:
        """Do what can be done now to reach the signal's target. Calling it again is harmless."""
