"""Watches the account as a whole: the user's halt, and the loss floors with their latch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from bridge.home import Control
from bridge.journal import Journal
from core.market.clock import ClockRule, ServerTime
from strategies.account import Account
from strategies.limits import Floor, Marks, RiskLimits, day_start, floors

_UNTOUCHED = Control()


@dataclass
class GuardState:
    NAME: ClassVar = "guard"  # its key in the journal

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
        self._state = journal.keep(GuardState.NAME, GuardState())
        self._control = _UNTOUCHED
        self._is_explained = True
        self.floors: list[Floor] = []
        self.obstacle = ""  # why nothing may be opened for now, as the owner sees it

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

    def inherit(self, latch: str, resumes: int) -> None:
        """Take over a latch that the journal missed, because it could not be written or is an older copy."""
        if latch and not self._state.latch:
            self._state.latch, self._state.latch_is_daily, self._state.resumes = latch, False, resumes

    def no_entry(self) -> str:
        """Look again for a halt, which may have come at any moment, and return why nothing may be opened."""
        self._control = self._read_control()
        unexplained = "" if self._is_explained else "the balance has moved, and its deal has not come yet"
        return self.halt or self.obstacle or unexplained

    def watch(self, account: Account, now: ServerTime, server_clock: ClockRule) -> None:
        state, was = self._state, self.halt
        self._control, self._is_explained = self._read_control(), not account.unexplained
        if self._control.resumes > 0 and self._control.resumes != state.resumes:
            state.resumes, state.latch = self._control.resumes, ""
            self._journal.note(now, "resumed", "", "by the user")
            if self._control.reset_peak and state.marks:
                equity = account.equity - account.unexplained
                state.marks = replace(state.marks, peak_equity=equity, day_equity=min(state.marks.day_equity, equity))
                self._journal.note(now, "resumed", "", f"with the highest equity reset to {equity:,.2f}")
        # Until its deal comes, a withdrawal looks like a loss and a deposit like a new peak.
        if self._is_explained and (state.marks or account.equity > 0):  # an account may be funded after the start
            state.marks = self._mark(account, now, server_clock)
        self.floors = floors(state.marks, self._limits) if state.marks else []
        for floor in self.floors:
            if not state.latch and (why := floor.breach(account)):
                state.latch, state.latch_is_daily = why, floor.name == "daily_loss"
        if self.halt and self.halt != was:
            self._journal.note(now, "halted", "", self.halt)

    def _mark(self, account: Account, now: ServerTime, server_clock: ClockRule) -> Marks:
        state, daily = self._state, self._limits.daily_loss
        transfers = self._journal.transfers()
        before, capital = state.marks, self._limits.initial_capital
        marks = before or Marks(account.equity, account.equity, account.equity - account.balance)
        if before is None or capital != state.capital:  # a new figure already holds the transfers so far
            state.transfers_before, state.capital = transfers, capital
            marks = replace(marks, transfers=0.0, first_equity=marks.capital or marks.first_equity, capital=None)
        if marks.transfers and marks.capital is None:  # a journal may hold only their sum
            marks = replace(marks, capital=self._after_transfer(marks, marks.transfers, account).capital)
        if amount := round(transfers - state.transfers_before - marks.transfers, 8):
            marks = self._after_transfer(marks, amount, account)
        if daily and (start := day_start(now, daily, server_clock)) != marks.day_start:
            is_later = start > marks.day_start  # it is earlier if a fast clock has been put right
            marks = marks.in_new_day(start, now, account, self._journal.result_since(start))
            if is_later and state.latch and state.latch_is_daily and daily.resume_at_reset:
                state.latch = ""
                self._journal.note(now, "resumed", "", "at the daily reset")
        if marks is not before or account.equity > marks.peak_equity:
            self._journal.add_equity(now, account)  # and so the marks are committed
        return marks.after_looking_at(account)

    def _after_transfer(self, marks: Marks, amount: float, account: Account) -> Marks:
        """Work back to the transfer, which may have come while Barcast was not running."""
        since = amount + self._journal.result_since_last_transfer()
        return marks.after_transfer(amount, Account(account.balance - since, account.equity - since, 0), self._limits)
