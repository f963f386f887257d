"""Keeps the engine going for months, through a lost terminal, a full disk and its own bugs."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

from bridge.control import Control
from bridge.engine import Engine
from bridge.execution.mt5.broker import missing_permission
from bridge.home import Home, exclusively
from bridge.journal import Journal, JournalError
from bridge.journal.pruning import prune_account, prune_market
from bridge.live.assembly import assemble
from bridge.live.health import Health
from bridge.market import Market
from bridge.protocol.expert import expert_problem, has_halt, remove_halt, write_halt, write_heartbeat
from bridge.retraining.retrainer import Retrainer
from bridge.terminal.clock import Stopwatch
from bridge.terminal.errors import TerminalLostError
from bridge.terminal.mt5 import Mt5Terminal, NotReadyError
from bridge.troubles import Troubles, describe
from config.schema import Settings
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.servertime import DAY, ServerTime
from strategies.account import Account
from strategies.signal import Mode

RESTART_SECONDS = 30
_QUIET_SECONDS = 10  # before a bar's close, nothing else is begun

log = logging.getLogger(__name__)


class Runner:
    """After a failed write, memory is ahead of the journal. So all of it is dropped, and rebuilt as after a crash."""

    def __init__(
        self, settings: Settings, models: Sequence[Forecaster], terminal: Mt5Terminal, home: Home, stopwatch: Stopwatch
    ) -> None:
        self._settings, self._models, self._terminal = settings, models, terminal
        self._home, self._stopwatch = home, stopwatch
        self.health = Health.read(home.health) or Health()
        self._resources = ExitStack()
        self._engine: Engine | None = None
        self._is_starting = True
        self._restart_at: float | None = None
        self._pruned_on = 0
        self._open_journal()

    def close(self) -> None:
        self._engine = None
        self._resources.close()

    def tick(self) -> None:
        """Do what is due. It raises only a mistake that stops the start, such as an unknown symbol."""
        if self._restart_at is None or self._stopwatch.elapsed() >= self._restart_at:
            try:
                if self._restart_at is not None:
                    self._open_journal()
                    self._restart_at = None
                self._step()
            except Exception as error:
                if self._is_starting and isinstance(error, BarcastError) and not isinstance(error, JournalError):
                    raise
                if describe(error) != self.health.problem:
                    log.error("%s", describe(error), exc_info=not isinstance(error, BarcastError))
                self.health.problem, self.health.is_waiting = describe(error), False
                self.close()
                self._restart_at = self._stopwatch.elapsed() + RESTART_SECONDS
        self.health.written_utc = self._stopwatch.utc()
        self.health.write(self._home.health)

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

    def _open_journal(self) -> None:
        self._journal = self._resources.enter_context(Journal(self._home.journal))
        self._journal.check()
        self._troubles = Troubles(self._journal)

    def _step(self) -> None:
        terminal, health = self._terminal, self.health
        health.is_waiting = False
        try:
            terminal.refresh()
            self._engine = self._engine or self._start_engine()
            self._troubles.clear(terminal.now(), "the terminal")
            account, guard = self._engine.step(), self._engine.desk.guard
            health.account, health.server_time, health.problem = account, terminal.now(), ""
            health.looked_utc = self._stopwatch.utc()
            health.latch, health.resumes = guard.latch, guard.resumes
            health.floors = {floor.name: round(floor.equity, 2) for floor in guard.floors}
            self._report_warm_up()
            self._look_around(self._engine, account)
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

    def _start_engine(self) -> Engine:
        engine = assemble(self._settings, self._models, self._terminal, self._home, self._journal, self._troubles)
        folder = self.health.signal_folder = engine.desk.files.folder
        self._resources.enter_context(exclusively(folder, "Stop it, or give this one another `instance` name."))
        self._beat(engine)  # an EA that was executing stands down before the first direct order
        self._retrainer = Retrainer(engine.markets, self._terminal, self._journal, self._home.models)
        self._resources.callback(self._retrainer.close)
        facts, self._is_starting = self._terminal.facts, False
        self.health.terminal, self.health.currency = f"account {facts.login} at {facts.server}", facts.currency
        self.health.account_kind = facts.kind
        message = f"in {engine.desk.mode} mode on {self.health.terminal}, signals in {folder}"
        self._journal.note(self._terminal.now(), "started", "", message)
        return engine

    def _report_warm_up(self) -> None:
        before = sum(self.health.warming_up.values())
        self.health.warming_up = {str(one): left for one in self._markets() if (left := one.forecasting.warm_up_left)}
        if (left := sum(self.health.warming_up.values())) // 50 != before // 50 or bool(left) != bool(before):
            log.info("calibrating from history: %s", f"{left:,} forecasts to go" if left else "done")

    def _look_around(self, engine: Engine, account: Account) -> None:
        """Tell the EA how things stand, and report what needs a person."""
        mode, now, folder = engine.desk.mode, self._terminal.now(), engine.desk.files.folder
        problems = {"the signal folder": "", "positions": engine.orphans(account)}
        problems |= {f"trading {market.symbol}": account.blocked.get(market.symbol, "") for market in engine.markets}
        try:
            self._beat(engine)
        except BarcastError as error:
            problems["the signal folder"] = str(error)
        if mode is not Mode.PAPER:
            problems["permission"] = missing_permission(self._terminal.facts, through_python=mode is Mode.DIRECT)
        if mode is Mode.EXPERT:
            problems["the EA"] = expert_problem(folder, self._stopwatch.utc(), should_trade=not engine.desk.guard.halt)
        for subject, problem in problems.items():
            if problem:
                self._troubles.report(now, subject, BarcastError(problem))
            else:
                self._troubles.clear(now, subject)

    def _beat(self, engine: Engine) -> None:
        files = engine.desk.files
        # `barcast halt` writes its two files in the other order, so one that it writes just now is not removed.
        was_halted, control = has_halt(files.folder), Control.read(self._home.control)
        # The halt goes first: a heartbeat without it would let the EA open.
        if control.halted:
            write_halt(files.folder, control)
        elif was_halted:
            remove_halt(files.folder)
        beat = int(self._stopwatch.elapsed() * 1000)
        write_heartbeat(files.folder, files.identity, engine.desk.mode, self._terminal.now(), beat)

    def _keep_house(self, now: ServerTime) -> None:
        if (wait := self.seconds_to_next_close()) is not None and wait < _QUIET_SECONDS:
            return
        self._retrainer.poll(now)
        if now // DAY != self._pruned_on:
            for market in self._markets():
                prune_market(self._journal, market.symbol, market.timeframe)
            prune_account(self._journal, now)
            self._pruned_on = now // DAY
