"""Gathers what the pure decision needs from the terminal, the journal and the other markets.

Calculators that spare a terminal its calls.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
from typing import NamedTuple

from bridge.engine.guard import Guard
from bridge.engine.market import Due, Market
from bridge.journal import Journal
from bridge.terminal.protocol import Sum, Terminal, TerminalLostError
from core.market.clock import HOUR, ServerTime
from core.models.forecast import Forecast
from strategies.account import Account, Calculator, Cause, direction_of
from strategies.market_state import Conditions, EntryLimits, MarketState
from strategies.portfolio import Commitment
from strategies.signal import Signal, Target
from strategies.strategy import View
from strategies.targets import choose_target, round_trip_cost, take_view


class Remembering:
    """It asks each question once. Every new position asks about all the others."""

    def __init__(self, calculator: Calculator) -> None:
        self._profit, self._margin = cache(calculator.profit), cache(calculator.margin)

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        return self._profit(symbol, lots, open_price, close_price)

    def margin(self, symbol: str, lots: float, price: float) -> float:
        return self._margin(symbol, lots, price)


class Listening:
    """It notes the questions and answers 0, so all that is worked out with it must be thrown away."""

    def __init__(self) -> None:
        self.asked: list[Sum] = []

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        self.asked.append(Sum("profit", symbol, lots, (open_price, close_price)))
        return 0.0

    def margin(self, symbol: str, lots: float, price: float) -> float:
        self.asked.append(Sum("margin", symbol, lots, (price,)))
        return 0.0


def reason_to_be_flat(market: Market, guard: Guard, now: ServerTime, account: Account) -> str:
    """Return why the market must close whatever its forecast says, or ""."""
    weekend = market.weekend_start(now)
    is_late = weekend is not None and weekend <= now and account.held(market.symbol)
    return guard.flatten or ("flat before the weekend" if is_late else "")


class Ready(NamedTuple):
    """A market whose signal is due, and the forecast to decide it by."""

    market: Market
    due: Due
    forecast: Forecast


class Decisions:
    """The decisions of one moment."""

    def __init__(
        self,
        markets: Sequence[Market],
        terminal: Terminal,
        journal: Journal,
        guard: Guard,
        account: Account,
        now: ServerTime,
    ) -> None:
        self._markets, self._terminal, self._journal, self._guard = markets, terminal, journal, guard
        self._account, self._now = account, now
        self._waiting: dict[tuple[str, int], Commitment | None] = {}  # by signal
        self._situations: dict[Market, MarketState] = {}
        self._views: dict[Market, View | None] = {}
        self._decided: set[Market] = set()
        self._calculator = Remembering(terminal) if len(markets) > 1 else terminal

    def reading_ahead(self, ready: Sequence[Ready]) -> AbstractContextManager[None]:
        """Return a block in which to ask for these markets' targets, with the terminal's sums fetched in bulk."""
        return self._terminal.reading_sums(self._sums(self._ask_cost, ready), self._sums(self._ask_size, ready))

    def target(self, ready: Ready) -> Target:
        market = ready.market
        if why := self._reason_for_no_view(market):
            return Target(why)
        situation = self._situation(ready)
        target = choose_target(market.strategy, self._view(ready, situation), situation, partial(self._room, *ready))
        self._decided.add(market)
        return target

    def _reason_for_no_view(self, market: Market) -> str:
        if not market.chosen.trade:
            return "this market only forecasts"
        return reason_to_be_flat(market, self._guard, self._now, self._account)

    def _situation(self, ready: Ready) -> MarketState:
        if (market := ready.market) not in self._situations:
            contract = self._terminal.contract(market.symbol)
            conditions = Conditions.after(ready.due.bars, contract)
            self._situations[market] = MarketState(contract, conditions, self._account, self._calculator, market.limits)
        return self._situations[market]

    def _view(self, ready: Ready, situation: MarketState) -> View | None:
        """A strategy is asked once."""
        if (market := ready.market) not in self._views:
            self._views[market] = take_view(market.strategy, ready.due.bars, ready.forecast, situation)
        return self._views[market]

    def _sums(self, ask: Callable[[Ready, Listening], None], ready: Sequence[Ready]) -> Iterator[Sum]:
        listening = Listening()
        for one in ready:
            try:
                if not self._reason_for_no_view(one.market):
                    ask(one, listening)
            except TerminalLostError:
                raise
            except Exception:  # it comes again when the market's target is asked for
                continue
        yield from listening.asked

    def _ask_cost(self, ready: Ready, listening: Listening) -> None:
        round_trip_cost(self._situation(ready)._replace(calculator=listening))

    def _ask_size(self, ready: Ready, listening: Listening) -> None:
        situation = self._situation(ready)
        view = self._view(ready, situation)
        choose_target(
            ready.market.strategy, view, situation._replace(calculator=listening), partial(EntryLimits, self._now)
        )

    def _room(self, market: Market, due: Due, forecast: Forecast) -> EntryLimits:
        next_open = int(forecast.times[0].astype(int))
        expiry, first_chance = market.timeframe.close_time(next_open), max(due.since, next_open)
        deadline, weekend = market.chosen.hours.deadline(first_chance, expiry), market.weekend_start(first_chance)
        if self._now >= expiry:
            return EntryLimits(expiry, "the bars are stale")
        if deadline is None:
            return EntryLimits(expiry, "outside the market's hours")
        if weekend is not None and weekend <= first_chance:
            return EntryLimits(expiry, "flat before the weekend")
        shut_side, last_exit = 0, self._journal.last_exit(market.symbol)
        if last_exit and last_exit.cause in (Cause.STOP, Cause.STOP_OUT):
            bars_since = len(due.bars) - int(due.bars.seconds.searchsorted(last_exit.time, "right"))
            if bars_since < market.limits.cooldown_bars:
                return EntryLimits(expiry, "cooling down after a stop")
        elif last_exit and last_exit.cause is Cause.MANUAL:
            side = -direction_of(last_exit.lots)
            shut_side = 0 if self._journal.has_viewed(market.symbol, -side, last_exit.time) else side
        return EntryLimits(
            expiry=min(deadline, weekend or deadline),
            no_entry=self._guard.no_entry(),
            shut_side=shut_side,
            others=list(self._commitments_beside(market)),
            entries_this_hour=self._journal.entries_after(due.since - HOUR),
            floors=self._guard.floors,
        )

    def _commitments_beside(self, market: Market) -> Iterator[Commitment]:
        yield from (held for held in self._open if held.contract.symbol != market.symbol)
        for other in self._markets:
            if other is not market and (signal := other.signal):
                if (key := (signal.symbol, signal.sequence)) not in self._waiting:
                    self._waiting[key] = self._still_to_open(signal, other in self._decided)
                if waiting := self._waiting[key]:
                    yield waiting

    @cached_property
    def _open(self) -> list[Commitment]:
        contract = self._terminal.contract
        return [
            Commitment(contract(held.symbol), held.lots, held.open_price, held.stop, held.profit)
            for held in self._account.positions
        ]

    def _still_to_open(self, signal: Signal, is_new: bool) -> Commitment | None:
        target, entry = signal.target, signal.target.entry
        if (
            entry is None
            or self._now >= entry.expiry
            or any(held.lots * target.lots > 0 for held in self._account.held(signal.symbol))
        ):
            return None
        # One that was decided at this moment cannot have been tried.
        if not is_new and self._journal.has_had_its_position(signal):
            return None
        worst_price = entry.highest_price if target.lots > 0 else entry.lowest_price
        return Commitment(self._terminal.contract(signal.symbol), target.lots, worst_price, target.stop, is_open=False)
