"""Keeps the engine going for months, through a lost terminal, a full disk and its own bugs."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bridge.engine.guard import Guard
from bridge.engine.loop import Engine, Troubles, describe
from bridge.engine.market import Market
from bridge.expert.heartbeats import (
    expert_problem,
    has_halt,
    is_expert_alive,
    is_expert_capped,
    remove_halt,
    write_halt,
    write_heartbeat,
)
from bridge.expert.signals import SignalFiles
from bridge.home import Control, Health, Home, exclusively
from bridge.journal import Journal, JournalError, UnusableJournalError
from bridge.journal.database import prune_account, prune_market
from bridge.live.assembly import assemble, signal_files
from bridge.live.closer import PATIENCE_SECONDS, Closer, symbols_to_close, watch_floors
from bridge.live.instances import refuse_what_it_left_behind, register, unmanaged_positions
from bridge.live.retraining import Retrainer
from bridge.live.staleness import Staleness
from bridge.mt5 import Mt5Terminal, NotReadyError
from bridge.mt5.broker import missing_permission
from bridge.terminal.protocol import Stopwatch, SymbolError, TerminalLostError
from config.schema import Settings
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.clock import DAY, ServerTime
from strategies.account import Account
from strategies.signal import Mode

RESTART_SECONDS = 30
_STRAYS_SECONDS = 30  # between looks for other instances' positions
_QUIET_SECONDS = 10  # before a bar's close, nothing else is begun

log = logging.getLogger(__name__)


class Runner:
    """After a failed write, memory is ahead of the journal. So all of it is dropped, and rebuilt as after a crash.

    Until that works, a `Closer` looks after the positions at a real broker.
    """

    def __init__(
        self,
        settings: Settings,
        models: Sequence[Forecaster],
        terminal: Mt5Terminal,
        home: Home,
        stopwatch: Stopwatch,
        settings_file: Path | None = None,
    ) -> None:
        self._settings, self._models, self._terminal = settings, models, terminal
        self._home, self._stopwatch, self._settings_file = home, stopwatch, settings_file
        self.health = Health.carried_on(home.health)
        self._claim, self._resources = ExitStack(), ExitStack()
        self._files: SignalFiles | None = None
        self._engine: Engine | None = None
        self._failure: Exception | None = None
        self._closer: Closer | None = None
        self._open_at_weekends: set[str] = set()
        self._is_starting = True
        self._restart_at: float | None = -math.inf
        self._strays_due, self._ea_overdue = -math.inf, math.inf
        self._staleness = Staleness(settings.markets, terminal)
        self._pruned_on = 0

    def close(self) -> None:
        self._engine = None
        self._resources.close()
        self._claim.close()

    def tick(self) -> None:
        """Do what is due. It raises only a mistake that stops the start, such as an unknown symbol."""
        is_due = self._restart_at is None or self._stopwatch.elapsed() >= self._restart_at
        if is_due and not (self._closer and self._closer.is_waiting_to_close):
            try:
                if self._restart_at is not None:
                    self._open_journal()
                    self._restart_at = None
                self._step()
            except Exception as error:
                self._fail(error)
        if self._restart_at is not None and self._settings.mode != "paper":
            self._close_without_engine()
        self._report()

    def seconds_to_next_close(self) -> float | None:
        closes = [market.forming_closes for market in self._markets() if market.forming_closes]
        clock = self._terminal.clock
        return min(closes) - clock.rule.from_utc(clock.utc_now()) if closes else None

    @property
    def is_warming_up(self) -> bool:
        return any(
            market.forecasting.warm_up_left and str(market) not in self.health.troubles for market in self._markets()
        )

    def has_new_bar(self) -> bool:
        """A quick look at the markets whose bar is about to close, or should have."""
        now = self._terminal.now()
        closing = (market for market in self._markets() if market.forming_closes and market.forming_closes <= now + 1)
        try:
            return any(market.has_new_bar(self._terminal, now) for market in closing)
        except BarcastError:
            return True  # the next tick reports it

    def _markets(self) -> Sequence[Market]:
        return self._engine.markets if self._engine and not self.health.problem else ()

    def _report(self) -> None:
        self.health.written_utc = self._stopwatch.utc()
        self.health.write(self._home.health)

    def _fail(self, error: Exception) -> None:
        if self._is_starting and self._stops_the_start(error):
            raise error
        if describe(error) != self.health.problem:
            log.error("%s", describe(error), exc_info=not isinstance(error, BarcastError))
        self.health.problem, self.health.is_waiting = describe(error), False
        if self._engine:
            now = self._terminal.now()
            self._open_at_weekends = {one.symbol for one in self._engine.markets if one.weekend_start(now) is None}
        self._engine, self._failure = None, error
        self._resources.close()
        self._restart_at = self._stopwatch.elapsed() + RESTART_SECONDS

    def _stops_the_start(self, error: Exception) -> bool:
        if isinstance(error, JournalError):  # at a broker, there may be positions to look after first
            return isinstance(error, UnusableJournalError) and self._settings.mode == "paper"
        return isinstance(error, BarcastError)

    def _close_without_engine(self) -> None:
        health, terminal = self.health, self._terminal
        health.is_closing_only = False
        try:
            terminal.refresh()
            files = self._claim_instance()
            self._closer = self._closer or Closer(terminal, files, self._settings.mode, self._note_unjournalled)
            self._note_look(account := self._closer.look())
            control, risk = Control.read(self._home.control), self._settings.risk
            watch_floors(health, account, control, risk)
            self._report()  # so that a latch outlives a crash in the close
            if symbols := symbols_to_close(health, account, control, risk, self._open_at_weekends):
                self._closer.close(symbols, account)
        except (TerminalLostError, SymbolError, NotReadyError):
            return
        except BarcastError:
            if self._is_starting:
                raise
            return
        if self._is_starting and isinstance(self._failure, UnusableJournalError) and not account.positions:
            raise self._failure
        health.is_closing_only, self._is_starting = True, self._is_starting and not account.positions

    def _note_unjournalled(self) -> None:
        self.health.has_unjournalled_order = True
        self._report()

    def _note_look(self, account: Account) -> None:
        health, facts = self.health, self._terminal.facts
        health.account, health.server_time, health.looked_utc = account, self._terminal.now(), self._stopwatch.utc()
        health.terminal, health.currency, health.account_kind = str(facts), facts.currency, facts.kind
        health.mode = self._settings.mode

    def _open_journal(self) -> None:
        self._home.check_journal_is_there(self.health)
        self._journal = self._resources.enter_context(Journal(self._home.journal))
        self._journal.check()
        if self.health.account and not self.health.is_new and self._journal.owner is None:
            raise self._journal.damaged("it is blank, though Barcast has run in this home")
        self._troubles = Troubles(self._journal)

    def _step(self) -> None:
        terminal, health = self._terminal, self.health
        health.is_waiting = False
        try:
            terminal.refresh()
            self._engine = self._engine or self._start_engine()
            self._troubles.clear(terminal.now(), "the terminal")
            self._look_for_strays(guard := self._engine.execution.guard)
            self._note_look(account := self._engine.step())
            health.problem, health.latch, health.resumes = "", guard.latch, guard.resumes
            health.floors = {floor.name: round(floor.equity, 2) for floor in guard.floors}
            self._report_warm_up()
            self._look_around(self._engine, account)
            health.stale = self._staleness.troubles(terminal.now())
            self._check_ea_is_closing(self._engine, account)
            self._keep_house(terminal.now())
        except NotReadyError as error:
            if str(error) != health.problem:
                log.info("%s", error)
            health.problem, health.is_waiting = str(error), True
        except TerminalLostError as error:
            self._troubles.report(terminal.now(), "the terminal", error)
            health.problem = str(error)
        health.troubles = {subject: why for subject, why in self._troubles.current.items() if why != health.problem}
        health.clock = terminal.clock.rule.name if terminal.clock.has_rule else ""
        self._journal.commit()

    def _claim_instance(self) -> SignalFiles:
        """Be the only process that goes by this instance's name on the account."""
        if self._files is None:
            files = signal_files(self._settings, self._terminal)
            refuse_what_it_left_behind(self._terminal, self._settings, self._home, self._settings_file)
            self._claim.enter_context(exclusively(files.folder, "Stop it, or give this one another `instance` name."))
            self._files, self.health.signal_folder = files, files.folder
            self.health.settings_file = self._settings_file and self._settings_file.resolve()
            register(files.folder, self._settings.mode, self._home, self._settings_file)
        return self._files

    def _start_engine(self) -> Engine:
        health, terminal = self.health, self._terminal
        engine = assemble(self._settings, self._models, terminal, self._home, self._journal, self._troubles)
        execution, folder = engine.execution, self._claim_instance().folder
        execution.guard.inherit(health.latch, health.resumes)
        if execution.handover and health.has_unjournalled_order:
            execution.handover.take_over(market.symbol for market in engine.markets)
        message = f"in {execution.mode} mode on {terminal.facts}, signals in {folder}"
        self._journal.note(terminal.now(), "started", "", message)
        self._journal.commit()
        health.is_new = health.is_closing_only = health.has_unjournalled_order = self._is_starting = False
        self._closer, self._strays_due, self._ea_overdue = None, -math.inf, math.inf
        self._report()
        self._beat(engine)  # an EA that was executing stands down before the first direct order
        self._retrainer = Retrainer(engine.markets, terminal, self._journal, self._home.models)
        self._resources.callback(self._retrainer.close)
        return engine

    def _look_for_strays(self, guard: Guard) -> None:
        if self._settings.mode != "paper" and self._stopwatch.elapsed() >= self._strays_due:
            guard.obstacle = unmanaged_positions(self._terminal, self._settings)
            self._strays_due = self._stopwatch.elapsed() + _STRAYS_SECONDS

    def _check_ea_is_closing(self, engine: Engine, account: Account) -> None:
        """A floor must close the positions even if the EA is gone, or cannot be told."""
        execution, elapsed = engine.execution, self._stopwatch.elapsed()
        is_wanted = execution.mode is Mode.EXPERT and execution.guard.flatten and account.positions
        if is_wanted and (
            engine.has_failed_to_publish or not is_expert_alive(execution.files.folder, self._stopwatch.utc())
        ):
            self._ea_overdue = min(self._ea_overdue, elapsed + PATIENCE_SECONDS)
            if elapsed >= self._ea_overdue:
                raise BarcastError("The EA is not closing the positions, so Barcast sends the closing orders itself.")
        else:
            self._ea_overdue = math.inf

    def _report_warm_up(self) -> None:
        before = sum(self.health.warming_up.values())
        self.health.warming_up = {str(one): left for one in self._markets() if (left := one.forecasting.warm_up_left)}
        if (left := sum(self.health.warming_up.values())) // 50 != before // 50 or bool(left) != bool(before):
            log.info("calibrating from history: %s", f"{left:,} forecasts to go" if left else "done")

    def _look_around(self, engine: Engine, account: Account) -> None:
        """Tell the EA how things stand, and report what needs a person."""
        mode, now, folder = engine.execution.mode, self._terminal.now(), engine.execution.files.folder
        problems = {"the signal folder": "", "positions": engine.orphans(account) or engine.execution.guard.obstacle}
        problems |= {f"trading {market.symbol}": account.blocked.get(market.symbol, "") for market in engine.markets}
        try:
            self._beat(engine)
            engine.execution.files.mend()
        except BarcastError as error:
            problems["the signal folder"] = str(error)
        if mode is not Mode.PAPER:
            problems["permission"] = missing_permission(self._terminal.facts, through_python=mode is Mode.DIRECT)
        if mode is Mode.EXPERT:
            problems["the EA"] = expert_problem(
                folder, self._stopwatch.utc(), should_trade=not engine.execution.guard.halt
            )
            is_capped = problems["the EA"] and is_expert_capped(folder, self._stopwatch.utc())
            self.health.halting_troubles = ("the EA",) if is_capped else ()
        for subject, problem in problems.items():
            if problem:
                self._troubles.report(now, subject, BarcastError(problem))
            else:
                self._troubles.clear(now, subject)

    def _beat(self, engine: Engine) -> None:
        files = engine.execution.files
        # `barcast halt` writes its two files in the other order, so one that it writes just now is not removed.
        was_halted, control = has_halt(files.folder), Control.read(self._home.control)
        # The halt goes first: a heartbeat without it would let the EA open.
        if control.halted:
            write_halt(files.folder, control)
        elif was_halted:
            remove_halt(files.folder)
        beat = int(self._stopwatch.elapsed() * 1000)
        # An EA that was off while the closer sent an order would close again, so it stands down until that has shown.
        handover, traded = engine.execution.handover, [one.symbol for one in engine.markets if one.chosen.trade]
        mode = Mode.DIRECT if handover and handover.is_taking_over(traded) else engine.execution.mode
        write_heartbeat(files.folder, files.identity, mode, self._terminal.now(), beat)

    def _keep_house(self, now: ServerTime) -> None:
        if (wait := self.seconds_to_next_close()) is not None and wait < _QUIET_SECONDS:
            return
        self._retrainer.poll(now)
        if now // DAY != self._pruned_on:
            for market in self._markets():
                prune_market(self._journal, market.symbol, market.timeframe)
            prune_account(self._journal, now)
            self._pruned_on = now // DAY
