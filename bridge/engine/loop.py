"""The one loop. A bar goes through `market`, `forecasting` and `decisions`, into the journal, and to the executor."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

from bridge.engine.decisions import Decisions, Ready, reason_to_be_flat
from bridge.engine.forecasting import Forecasting
from bridge.engine.guard import Guard
from bridge.engine.market import Due, Market
from bridge.execution.protocol import Broker, Executor
from bridge.execution.reconciliation import Handover
from bridge.expert.signals import SignalFiles
from bridge.journal import Journal, JournalError
from bridge.terminal.protocol import Terminal, TerminalLostError
from core.errors import BarcastError
from core.market.clock import ServerTime
from core.models.forecast import Forecast
from strategies.account import Account
from strategies.orders import tightest
from strategies.signal import Mode, Signal, Target
from strategies.targets import keep

log = logging.getLogger(__name__)

_WARM_UP_SLICE_SECONDS = 1

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, BarcastError) else f"unexpected {type(error).__name__}: {error}"


class Troubles:
    """What is wrong just now. Each trouble is journalled when it starts and when it ends, not at every poll."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.current: dict[str, str] = {}

    def report(self, now: ServerTime, subject: str, error: Exception, symbol: str = "") -> None:
        # A message may count down or name a new time at each poll, so only the first is journalled.
        if subject not in self.current:
            self._journal.note(now, "trouble", symbol, f"{subject}: {describe(error)}")
            if not isinstance(error, BarcastError):
                log.error("%s failed in a way that is a bug in Barcast", subject, exc_info=error)
        self.current[subject] = describe(error)

    def clear(self, now: ServerTime, subject: str, symbol: str = "") -> None:
        if self.current.pop(subject, None) is not None:
            self._journal.note(now, "recovered", symbol, f"{subject} works again")


@dataclass(frozen=True)
class Execution:
    """Where signals go."""

    mode: Mode
    broker: Broker
    executor: Executor
    guard: Guard
    files: SignalFiles
    handover: Handover | None = None  # only a real broker has one


class Engine:
    """It remembers nothing that the journal does not, so every start is a recovery.

    Given `troubles`, a market that fails is reported there and the others go on. Otherwise its error is raised.
    """

    def __init__(
        self,
        markets: Sequence[Market],
        terminal: Terminal,
        journal: Journal,
        execution: Execution,
        troubles: Troubles | None = None,
    ) -> None:
        self.markets, self.execution = markets, execution
        self._terminal, self._journal, self._troubles = terminal, journal, troubles
        self._traded = [market for market in markets if market.chosen.trade]
        self._watched = [(market.symbol, market.timeframe) for market in markets]
        self._failed: set[Market] = set()
        # A crash may have come between the journal and the file.
        self._unpublished = {market: journal.forecast_behind(market.signal) for market in markets if market.signal}
        self._outdated = set(filter(self._is_outdated, markets))
        if orphans := self.orphans(execution.broker.account()):
            raise BarcastError(orphans)

    def orphans(self, account: Account) -> str:
        symbols = {position.symbol for position in account.positions} - {market.symbol for market in self._traded}
        remedy = "Put the market back, or close the position with `barcast flatten`."
        return f"Barcast holds {', '.join(sorted(symbols))}, which no market trades. {remedy}" if symbols else ""

    @property
    def has_failed_to_publish(self) -> bool:
        return any(market in self._failed for market in self._unpublished)

    def step(self) -> Account:
        """Do all that is due now, and return the account as it was before any order. A second call does nothing."""
        now = self._terminal.now()
        self._failed.clear()
        ready = self._forecasts(now)
        # Read after the models have run, which can take seconds.
        now, account = self._terminal.now(), self.execution.broker.account()
        self.execution.guard.watch(account, now, self._terminal.clock_rule())
        if ready:
            decisions = Decisions(
                ready, self._traded, self._terminal, self._journal, self.execution.guard, account, now
            )
            for one in ready:
                self._attempt(one.market, self._decide, decisions, one, account)
            self._journal.add_equity(now, account)
        for market in self.markets:
            self._overrule(market, account, now)
        waiting = self._handing_over(account, now)
        self._journal.commit()

        for market in list(self._unpublished):
            if market not in waiting or self.execution.mode is not Mode.EXPERT:  # the EA acts on what is published
                self._attempt(market, self._publish)
        for market in self._traded:
            if market.signal and market not in waiting:
                self._attempt(market, self._pursue, market.signal, account)
        if self._troubles:
            for market in self.markets:
                if market not in self._failed:
                    self._troubles.clear(now, str(market), market.symbol)
        self._journal.commit()
        return account

    def _handing_over(self, account: Account, now: ServerTime) -> set[Market]:
        if (handover := self.execution.handover) is None:
            return set()
        waiting = {market for market in self._traded if handover.is_pending(market.symbol, account, now)}
        return set() if self.execution.guard.flatten and handover.lets_closes_pass else waiting

    def _attempt(self, market: Market, work: Callable[[Market, *Arguments], T], *arguments: *Arguments) -> T | None:
        if self._troubles is None:
            return work(market, *arguments)
        try:
            return work(market, *arguments)
        except (JournalError, TerminalLostError):
            raise
        except Exception as error:
            self._failed.add(market)
            self._troubles.report(self._terminal.now(), str(market), error, market.symbol)
            return None

    def _forecasts(self, now: ServerTime) -> list[Ready]:
        with self._terminal.reading_bars(self._watched):
            polled = [(market, self._attempt(market, Market.poll, self._terminal, now)) for market in self.markets]
        # Live, a warm-up goes in slices, so that the positions are looked after in between.
        until = time.perf_counter() + _WARM_UP_SLICE_SECONDS if self._troubles else math.inf
        due = [
            (market, one)
            for market, one in polled
            if market not in self._failed and self._attempt(market, self._warm_up, until) and one
        ]
        Forecasting.run_models((market.forecasting, one.bars) for market, one in due)
        return [
            Ready(market, one, forecast)
            for market, one in due
            if (forecast := self._attempt(market, self._forecast, one))
        ]

    def _warm_up(self, market: Market, until: float) -> bool:
        """Return whether the market is ready to forecast."""
        bars = market.closed
        if bars is not None and len(bars) >= market.bars_needed:
            return market.forecasting.warm_up(bars, until)
        if self._troubles:
            raise BarcastError(
                f"the model needs {market.bars_needed} closed bars, and the terminal has {len(bars or ())}."
            )
        return False

    def _forecast(self, market: Market, due: Due) -> Forecast:
        return market.forecasting.forecast(due.bars)

    def _decide(self, market: Market, decisions: Decisions, ready: Ready, account: Account) -> None:
        _, due, forecast = ready
        target = self._no_looser(market, decisions.target(ready), account)
        signal = self._issue(market, target, due.bars.last_time, due.since)
        self._journal.add_forecast(signal, forecast)
        self._unpublished[market] = forecast

    def _overrule(self, market: Market, account: Account, now: ServerTime) -> None:
        """Replace a signal that must not wait for the next bar."""
        signal, held = market.signal, account.held(market.symbol) if market.chosen.trade else []
        why = reason_to_be_flat(market, self.execution.guard, now, account) if market.chosen.trade else ""
        if market in self._outdated:
            target = Target(why) if why else keep(held, "the settings have changed")
        elif why and (signal.target.lots if signal else held):
            target = Target(why)
        elif held and signal is None:  # or its stop would go unwatched until the first forecast
            target = keep(held, "the position was there at the start")
        else:
            return
        signal = self._issue(market, self._no_looser(market, target, account), signal.bar_time if signal else 0, now)
        self._unpublished[market] = self._journal.forecast_behind(signal)

    def _no_looser(self, market: Market, target: Target, account: Account) -> Target:
        """A held position's own stop may be missing just now, or its last change may not show yet."""
        if target.entry or not target.lots:
            return target
        stops = [target.stop]
        if market.signal and market.signal.target.lots * target.lots > 0:
            stops.append(market.signal.target.stop)
        for position in account.held(market.symbol):
            if not position.stop and position.lots * target.lots > 0:
                stops += self._journal.stops_of(position)
        stop = tightest(target.lots, stops)
        return target if stop == target.stop else replace(target, stop=stop)

    def _issue(self, market: Market, target: Target, bar_time: ServerTime, issued: ServerTime) -> Signal:
        sequence = self._journal.next_sequence(market.symbol, issued)
        mode = self._mode_of(market)
        signal = Signal(market.symbol, market.timeframe, sequence, bar_time, issued, mode, target)
        self._journal.add_signal(signal)
        market.signal = signal
        self._outdated.discard(market)
        return signal

    def _mode_of(self, market: Market) -> Mode:
        return self.execution.mode if market.chosen.trade else Mode.FORECAST

    def _is_outdated(self, market: Market) -> bool:
        """Whether its last signal is from other settings: another mode, or before another timeframe took over."""
        if (signal := market.signal) is None:
            return False
        return signal.mode is not self._mode_of(market) or (market.chosen.trade and self._journal.is_overtaken(signal))

    def _publish(self, market: Market) -> None:
        assert market.signal is not None
        digits = self._terminal.contract(market.symbol).digits
        self.execution.files.publish(market.signal, self._unpublished[market], digits)
        del self._unpublished[market]

    def _pursue(self, market: Market, signal: Signal, account: Account) -> None:
        self.execution.executor.pursue(signal, account)
