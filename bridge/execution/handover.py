"""The change between the EA and direct orders. Neither knows what the other has just sent, so the new one waits."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bridge.execution.doubts import WATCH_SECONDS, Watch
from bridge.journal import Journal
from core.servertime import ServerTime
from strategies.account import Account
from strategies.signal import Mode


@dataclass
class _State:
    modes: dict[str, Mode] = field(default_factory=dict)  # the last that was free to trade each symbol


class Handover:
    def __init__(self, mode: Mode, journal: Journal, *, is_hedging: bool) -> None:
        self._mode, self._journal = mode, journal
        self.lets_closes_pass = is_hedging  # on a netting account a second close opens the other side
        self._modes = journal.keep("executors", _State()).modes
        self._watches: dict[str, Watch] = {}

    def take_over(self, symbols: Iterable[str]) -> None:
        """Wait as after a change of mode, because orders were sent that the journal does not know of."""
        self._modes |= dict.fromkeys(symbols, Mode.FORECAST)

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
