"""Watches the account as a whole: the user's halt, and the loss floors with their latch."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bridge.control import Control
from bridge.journal import Journal
from core.servertime import ServerTime
from core.zones import ClockRule
from strategies.account import Account
from strategies.floors import Floor, Marks, day_start, floors
from strategies.limits import RiskLimits

_UNTOUCHED = Control()


@dataclass
class _State:
    marks: Marks | None = None
    transfers_before: float = 0.0  # those that the journal knew of at the first look
    capital: float | None = None  # the setting, when they were last counted from
    latch: str = ""
    latch_is_daily: bool = False
    resumes: int = 0


class Guard:
    def __init__(
        self, limits: RiskLimits, journal: Journal, read_control: Callable[[], Control] = lambda: _UNTOUCHED
    ) -> None:
        self._limits, self._journal, self._read_control = limits, journal, read_control
        self._state = journal.keep("guard", _State())
        self._control = _UNTOUCHED
        self._is_explained = True
        self.floors: list[Floor] = []

    @property
    def latch(self) -> str:
        return self._state.latch

    @property
    def resumes(self) -> int:
        return self._state.resumes

    @property
    def flatten(self) -> str:
        """Why everything must be closed, or ""."""
        return self.latch or (self._control.reason if self._control.flatten else "")

    @property
    def halt(self) -> str:
        """Why nothing may be opened until the user resumes, or ""."""
        return self.latch or self._control.reason

    def no_entry(self) -> str:
        """Look again for a halt, which may have come at any moment, and return why nothing may be opened."""
        self._control = self._read_control()
        return self.halt or ("" if self._is_explained else "the balance has moved, and its deal has not come yet")

    def watch(self, account: Account, now: ServerTime, server_clock: ClockRule) -> None:
        state, was = self._state, self.halt
        self._control, self._is_explained = self._read_control(), not account.unexplained
        if self._control.resumes > 0 and self._control.resumes != state.resumes:
            state.resumes, state.latch = self._control.resumes, ""
            self._journal.note(now, "resumed", "", "by the user")
        # Until its deal comes, a withdrawal looks like a loss and a deposit like a new peak.
        if self._is_explained and (state.marks or account.equity > 0):  # an account may be funded after the start
            state.marks = self._mark(account, now, server_clock)
        self.floors = floors(state.marks, self._limits) if state.marks else []
        for floor in self.floors:
            if account.equity - min(account.unexplained, 0) <= floor.equity and not state.latch:
                state.latch = f"equity of {account.equity:,.2f} reached the {floor.name} floor of {floor.equity:,.2f}"
                state.latch_is_daily = floor.name == "daily_loss"
        if self.halt and self.halt != was:
            self._journal.note(now, "halted", "", self.halt)

    def _mark(self, account: Account, now: ServerTime, server_clock: ClockRule) -> Marks:
        state, daily = self._state, self._limits.daily_loss
        transfers = self._journal.transfers()
        before, capital = state.marks, self._limits.initial_capital
        marks = before or Marks(account.equity, account.equity, account.equity - account.balance)
        if before is None or capital != state.capital:  # a new figure already holds the transfers so far
            state.transfers_before, state.capital = transfers, capital
            marks = replace(marks, transfers=0.0, first_equity=marks.first_equity + marks.transfers)
        if (total := transfers - state.transfers_before) != marks.transfers:
            marks = marks.after_transfers(total)
        if daily and (start := day_start(now, daily, server_clock)) != marks.day_start:
            is_later = start > marks.day_start  # it is earlier if a fast clock has been put right
            marks = marks.in_new_day(start, now, account, self._journal.result_since(start))
            if is_later and state.latch and state.latch_is_daily and daily.resume_at_reset:
                state.latch = ""
                self._journal.note(now, "resumed", "", "at the daily reset")
        if marks is not before or account.equity > marks.peak_equity:
            self._journal.add_equity(now, account)  # and so the marks are committed
        return marks.after_looking_at(account)
