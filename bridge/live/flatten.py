"""`flatten`: halt, and see every position closed, whatever is dead, damaged, full or misspelt."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from bridge.execution.executor import OrderExecutor
from bridge.execution.reconciliation import WATCH_SECONDS
from bridge.expert.heartbeats import is_expert_alive, last_mode, write_halt
from bridge.expert.signals import SignalFiles
from bridge.home import Control, Health, Home, InUseError, why_unwritable
from bridge.journal import Journal, JournalError
from bridge.live.assembly import signal_files
from bridge.live.closer import PATIENCE_SECONDS, Closer
from bridge.live.instances import (
    Instance,
    adopted,
    describe,
    halt,
    holdings,
    instances_for,
    instances_on,
    other_homes,
    out_of_reach,
)
from bridge.mt5 import Mt5Terminal, NotReadyError
from bridge.mt5.terminal import patiently
from bridge.setup import Setup
from bridge.simulation.paper import PaperBroker
from bridge.terminal.protocol import Identity, TerminalLostError
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from strategies.account import Account, Position
from strategies.signal import Mode, Signal, Target

_CLOSING_SECONDS = 15
_CLOCK_SECONDS = 5
_PAUSE_SECONDS = 0.25


@dataclass
class Flattening:
    failures: list[str] = field(default_factory=list)  # whatever keeps "flat and halted" from being true
    remarks: list[str] = field(default_factory=list)

    def note_held(self, held: Sequence[Position], why: str) -> None:
        if held:
            names = ", ".join(f"{position.symbol} {position.lots:+g}" for position in held)
            self.failures.append(f"{names} is still open: {why.rstrip('.')}. `barcast run` keeps trying to close it.")


def flatten(setup: Setup) -> Flattening:
    result, is_paper = Flattening(), setup.settings.mode == "paper"
    _halt(setup.home, result)
    instances = instances_for(setup)
    homes = other_homes(setup, instances)
    for home in homes:
        _halt(home, result)
    result.failures += out_of_reach(setup, instances)
    if not is_paper or setup.settings.instance != "paper" or any(one.is_live for one in instances):
        _flatten_at_broker(setup, result)
    for home in (setup.home, *homes):
        if (health := Health.read(home.health)) and _mode_of(health, setup) == "paper":
            result.note_held(*_flatten_paper(setup, home, health))
    return result


def _mode_of(health: Health, setup: Setup) -> str:
    return health.mode or (health.signal_folder and last_mode(health.signal_folder)) or setup.settings.mode


def _halt(home: Home, result: Flattening) -> None:
    try:
        halt(home, flatten=True)
    except BarcastError as error:
        result.failures.append(str(error))


def _flatten_at_broker(setup: Setup, result: Flattening) -> None:
    with setup.terminal(for_closing=True) as terminal:
        terminal.connect()
        with suppress(NotReadyError):
            terminal.refresh()
        found, account = adopted(instances_on(terminal), setup), str(terminal.facts)
        meant = {one.name: one for one in found if one.answers_to(setup) and one.is_live}
        on_paper = [one for one in found if one.answers_to(setup) and not one.is_live]
        meant |= {one.name: Instance(one.folder, "direct") for one in holdings(terminal, on_paper)}  # once it was live
        if setup.settings.mode != "paper":
            own = Instance(signal_files(setup.settings, terminal).folder, setup.settings.mode, setup.home)
            if own.name not in meant or meant[own.name].home is None:
                meant[own.name] = own
        for instance in meant.values():
            result.note_held(*_close(instance, terminal))
        for other, held in holdings(terminal, [one for one in found if one.name not in meant]).items():
            if other.is_in_use:
                result.remarks.append(f"On {account}, {other} holds {held}. It was left alone.")
            else:
                result.failures.append(describe(other, held))
        health = Health.read(setup.home.health) or Health()
        if health.terminal not in ("", account) and _mode_of(health, setup) != "paper":
            result.failures.append(f"Only {account} was closed, and these settings last traded {health.terminal}.")


def _close(instance: Instance, terminal: Mt5Terminal) -> tuple[Sequence[Position], str]:
    """Give a working loop or EA the first chance, and then send the orders from here."""
    home, facts = instance.home or Home(instance.folder), terminal.facts
    files = SignalFiles(instance.folder, Identity(facts.login, facts.server, instance.name))
    with ExitStack() as resources:
        is_running = not _lock(home, resources) or instance.is_running
        is_told = _tell(instance, home)
        report = None if is_running else home  # a running loop keeps its own
        warn = partial(_update_health, report, terminal, has_unjournalled_order=True)
        is_quiet = _is_quiet(instance, home, is_running)
        closer = Closer(terminal, files, instance.mode, warn, is_quiet=is_quiet)
        resources.callback(closer.hand_back)

        patience = time.monotonic() + PATIENCE_SECONDS + (not facts.hedging) * WATCH_SECONDS
        while (account := closer.look()).positions and is_told and _is_working(instance, home, is_running):
            if time.monotonic() > patience:
                if not facts.hedging:  # a second close could open the other side
                    return account.positions, "the broker has not closed it yet, and `barcast status` may say why"
                break
            time.sleep(_PAUSE_SECONDS)

        started, extra = time.monotonic(), 0
        while account.positions and time.monotonic() - started < _CLOSING_SECONDS + extra:
            closer.close({position.symbol for position in account.positions}, account)
            if closer.is_waiting_to_close:
                extra = 3 * WATCH_SECONDS
            elif (
                closer.has_unconfirmed_order
            ):  # a close of unknown outcome is watched for a minute before it is sent again
                extra = max(extra, WATCH_SECONDS)
            time.sleep(_PAUSE_SECONDS)
            with suppress(TerminalLostError, NotReadyError):
                terminal.connect()
                account = closer.look()
        _update_health(report, terminal, account=account)
        return account.positions, closer.last_obstacle or "the broker has not closed it"


def _lock(home: Home, resources: ExitStack) -> bool:
    """Keep a loop from starting meanwhile. Return False if one is there already."""
    try:
        resources.enter_context(home.locked())
    except BarcastError as error:
        return not isinstance(error, InUseError)
    return True


def _tell(instance: Instance, home: Home) -> bool:
    """Return whether the loop, or in expert mode the EA, can know that it must close."""
    if instance.mode != "expert":
        return Control.read(home.control).flatten
    try:
        write_halt(instance.folder, Control(halted=True, flatten=True))
    except BarcastError:
        return False
    return Control.read(home.control).flatten or not instance.is_running  # a loop keeps the EA's file as its own is


def _is_working(instance: Instance, home: Home, is_running: bool) -> bool:
    health = Health.read(home.health) or Health()
    is_fresh = is_running and time.time() - health.written_utc < PATIENCE_SECONDS
    if instance.mode == "expert":
        return is_fresh or is_expert_alive(instance.folder, time.time())
    return is_fresh and (not health.problem or health.is_closing_only)


def _is_quiet(instance: Instance, home: Home, is_running: bool) -> bool:
    """Whether it is certain that no order of the loop's or the EA's is on its way."""
    if instance.mode == "expert" and (is_expert_alive(instance.folder, time.time()) or why_unwritable(instance.folder)):
        return False  # on a full disk a living EA has no heartbeat
    if is_running or (health := Health.read(home.health)) is None:
        return not is_running
    if health.has_unjournalled_order:
        return False
    if time.time() - health.written_utc > WATCH_SECONDS and not why_unwritable(home.folder):
        return True
    with suppress(JournalError):
        home.check_journal_is_there(health)
        with Journal(home.journal, read_only=True) as journal:
            return not journal.unconfirmed_orders()
    return False


def _update_health(
    home: Home | None, terminal: Mt5Terminal, *, account: Account | None = None, has_unjournalled_order: bool = False
) -> None:
    """Or `status` would go on showing the old positions, and the next start would not wait for this close."""
    if home is None or (health := Health.read(home.health)) is None:
        return
    if account:
        health = replace(health, account=account, server_time=terminal.now(), looked_utc=time.time())
    replace(health, has_unjournalled_order=has_unjournalled_order or health.has_unjournalled_order).write(home.health)


def _flatten_paper(setup: Setup, home: Home, health: Health) -> tuple[Sequence[Position], str]:
    """The paper account lives in its journal, so closing it does need the disk."""
    with ExitStack() as resources:
        if not _lock(home, resources):
            return _await_paper_loop(home)
        if health.is_new:
            return (), ""
        home.check_journal_is_there(health)
        journal = resources.enter_context(Journal(home.journal))
        journal.check()
        terminal = resources.enter_context(setup.terminal(for_closing=True))
        terminal.connect()
        with suppress(NotReadyError):
            patiently(terminal.refresh, _CLOCK_SECONDS)
        account, why = _close_paper(setup, terminal, journal)
        _update_health(home, terminal, account=account)
        return account.positions, why


def _await_paper_loop(home: Home) -> tuple[Sequence[Position], str]:
    asked, deadline = time.time(), time.monotonic() + PATIENCE_SECONDS
    while True:
        health = Health.read(home.health) or Health()
        held = health.account.positions if health.account else ()
        if (not held and health.written_utc > asked) or time.monotonic() >= deadline:
            return held, health.problem or "the market is closed"
        time.sleep(_PAUSE_SECONDS)


def _close_paper(setup: Setup, terminal: Mt5Terminal, journal: Journal) -> tuple[Account, str]:
    broker = PaperBroker(terminal, journal, setup.settings.paper)
    executor = OrderExecutor(broker, terminal, journal, lambda: "flattening")
    timeframes = {market.symbol: market.timeframe for market in setup.settings.markets if market.trade}
    signals: dict[str, Signal] = {}
    deadline, why = time.monotonic() + _CLOSING_SECONDS, "the market is closed"
    while (account := broker.account()).positions and time.monotonic() < deadline:
        for symbol in dict.fromkeys(position.symbol for position in account.positions):
            if terminal.is_withdrawn(symbol):
                broker.write_off(symbol)
                continue
            if symbol not in signals:
                timeframe, now = timeframes.get(symbol, Timeframe.M1), terminal.now()
                last, sequence = journal.last_signal(symbol, timeframe), journal.next_sequence(symbol, now)
                flat = Target("flattened by the user")
                signals[symbol] = Signal(
                    symbol, timeframe, sequence, last.bar_time if last else 0, now, Mode.PAPER, flat
                )
                journal.add_signal(signals[symbol])
            try:
                executor.pursue(signals[symbol], account)
            except JournalError:
                raise
            except BarcastError as error:
                why = str(error)
        journal.commit()
        time.sleep(_PAUSE_SECONDS)
    journal.commit()
    return account, why
