"""Closes an instance's positions with nothing but the broker: no disk, no journal, no model and no strategy."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from bridge.execution.executor import OrderExecutor
from bridge.execution.reconciliation import Watch
from bridge.expert.heartbeats import write_heartbeat
from bridge.expert.signals import SignalFiles
from bridge.home import Control, Health
from bridge.journal import Journal
from bridge.mt5 import Mt5Terminal
from bridge.mt5.broker import Mt5Broker
from bridge.terminal.protocol import SymbolError
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from strategies.account import Account
from strategies.limits import Floor, Marks, RiskLimits, floors
from strategies.parameters import weekend_start
from strategies.signal import Mode, Signal, Target

PATIENCE_SECONDS = 15  # for the loop or the EA to close, before that is done for them

log = logging.getLogger(__name__)


class Closer:
    """The next start reads its fills from the broker's deals.

    On a netting account a second close opens the other side. So there it first watches for an order that the loop or
    the EA may have sent, unless it is told that all `is_quiet`, and it calls `warn` before it sends one of its own.
    """

    def __init__(
        self, terminal: Mt5Terminal, files: SignalFiles, mode: str, warn: Callable[[], None], *, is_quiet: bool = False
    ) -> None:
        self._terminal, self._files, self._warn = terminal, files, warn
        self._journal = Journal.in_memory()
        # The permission is for opening. A position that is there may always be closed.
        self._broker = Mt5Broker(terminal, self._journal, files.identity.magic, allow_real_money=True)
        self._executor = OrderExecutor(self._broker, terminal, self._journal, lambda: "it only closes")
        self._is_netting = not terminal.facts.hedging
        self._may_send = is_quiet or not self._is_netting
        self._is_ea_in_charge = self._is_netting and mode == Mode.EXPERT
        self._has_relieved_ea = False
        self._watch = Watch()
        self._unreadable = ""
        self.is_waiting_to_close = False

    @property
    def has_unconfirmed_order(self) -> bool:
        return bool(self._journal.unconfirmed_orders())

    @property
    def last_obstacle(self) -> str:
        return self._journal.last_order_message() or self._unreadable

    def look(self) -> Account:
        account = self._broker.account()
        self.is_waiting_to_close = False
        if not (self._may_send or self._is_ea_in_charge):
            if any(position.symbol in account.blocked for position in account.positions):
                self._watch = Watch()
            self._may_send = self._watch.look(self._terminal.now())
        return account

    def close(self, symbols: Iterable[str], account: Account) -> None:
        """Do what can be done now. Call it after each `look` until the positions are gone."""
        if self._is_ea_in_charge:
            self._is_ea_in_charge, self._has_relieved_ea = False, True
            self._announce(Mode.DIRECT)
        if not self._may_send:
            self.is_waiting_to_close = True
            return
        if self._is_netting:
            self._warn()
        for symbol in sorted(symbols):
            try:
                self._executor.pursue(Signal(symbol, Timeframe.M1, 0, 0, 0, Mode.DIRECT, Target("closing")), account)
            except SymbolError as error:
                self._unreadable = str(error)

    def hand_back(self) -> None:
        """Let an EA that was told to stand down carry on."""
        if self._has_relieved_ea:
            self._announce(Mode.EXPERT)

    def _announce(self, mode: Mode) -> None:
        with suppress(BarcastError):
            write_heartbeat(self._files.folder, self._files.identity, mode, self._terminal.now(), 0)


def watch_floors(health: Health, account: Account, control: Control, risk: RiskLimits) -> None:
    """Keep the latch in the health report. Without the journal, the floors stay where they last were."""
    if control.resumes > 0 and control.resumes != health.resumes:
        health.latch, health.resumes = "", control.resumes
    if not health.floors:
        marks = Marks(account.equity, account.equity, 0, day_balance=account.balance, day_equity=account.equity)
        health.floors = {floor.name: round(floor.equity, 2) for floor in floors(marks, risk)}
    for name, level in health.floors.items():
        if not health.latch and (why := Floor(level, name).breach(account)):
            health.latch = why
            log.warning("halted: %s", why)


def symbols_to_close(
    health: Health, account: Account, control: Control, risk: RiskLimits, open_at_weekends: set[str]
) -> set[str]:
    """Apply the rules that need no model and no journal."""
    held, cutoff, now = (
        {position.symbol for position in account.positions},
        risk.flat_before_weekend,
        health.server_time,
    )
    if health.latch or control.flatten:
        return held
    is_weekend = cutoff is not None and now is not None and weekend_start(now, cutoff) <= now
    # The EA restores a missing stop-loss by itself.
    bare = {position.symbol for position in account.positions if not position.stop and health.mode == Mode.DIRECT}
    return bare | (held - open_at_weekends if is_weekend else set())
