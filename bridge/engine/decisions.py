"""Takes the snapshot that a decision needs from the terminal, the journal and the other markets."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from bridge.engine.guard import Guard
from bridge.engine.market import Due, Market
from bridge.journal import Journal
from bridge.terminal.protocol import Terminal
from core.market.clock import HOUR, ServerTime
from core.models.forecast import Forecast
from strategies.account import Account, Cause, direction_of
from strategies.market_state import Commitment, Conditions, EntryLimits, MarketState
from strategies.signal import Signal, Target
from strategies.targets import choose_target

OUTSIDE_HOURS, BEFORE_WEEKEND = "outside the market's hours", "flat before the weekend"
COOLING_DOWN = "cooling down after a stop"
PASSING_REFUSALS = (OUTSIDE_HOURS, BEFORE_WEEKEND, COOLING_DOWN)  # they pass with time, so they end no trading


def reason_to_be_flat(market: Market, guard: Guard, now: ServerTime, account: Account) -> str:
    """Return why the market must close whatever its forecast says, or ""."""
    weekend = market.weekend_start(now)
    is_late = weekend is not None and weekend <= now and account.held(market.symbol)
    return guard.flatten or (BEFORE_WEEKEND if is_late else "")


class Ready(NamedTuple):
    """A market whose signal is due, and the forecast to decide it by."""

    market: Market
    due: Due
    forecast: Forecast


class Decisions:
    """The decisions of one moment. The terminal is asked once, before the first, what a lot of each symbol is worth."""

    def __init__(
        self,
        ready: Sequence[Ready],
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
        self._decided: set[Market] = set()
        prices = {held.symbol: held.open_price for held in account.positions}
        for market in markets:
            if market.signal and (entry := market.signal.target.entry):
                prices[market.symbol] = entry.highest_price
        prices |= {one.market.symbol: one.due.bars.close.item(-1) for one in ready if one.market.chosen.trade}
        self._lot_values = terminal.lot_values({symbol: price for symbol, price in prices.items() if price > 0})

    def target(self, ready: Ready) -> Target:
        market, bars = ready.market, ready.due.bars
        if not market.chosen.trade:
            return Target("this market only forecasts")
        if why := reason_to_be_flat(market, self._guard, self._now, self._account):
            return Target(why)
        contract = self._terminal.contract(market.symbol)
        state = MarketState(contract, Conditions.after(bars, contract), self._account, self._lot_values, market.limits)
        target = choose_target(market.strategy, bars, ready.forecast, state, partial(self._entry_limits, *ready))
        self._decided.add(market)
        return target

    def _entry_limits(self, market: Market, due: Due, forecast: Forecast) -> EntryLimits:
        next_open = int(forecast.times[0].astype(int))
        expiry, first_chance = market.timeframe.close_time(next_open), max(due.since, next_open)
        deadline, weekend = market.chosen.hours.deadline(first_chance, expiry), market.weekend_start(first_chance)
        if self._now >= expiry:
            return EntryLimits(expiry, "the bars are stale")
        if deadline is None:
            return EntryLimits(expiry, OUTSIDE_HOURS)
        if weekend is not None and weekend <= first_chance:
            return EntryLimits(expiry, BEFORE_WEEKEND)
        shut_side, last_exit = 0, self._journal.last_exit(market.symbol)
        if last_exit and last_exit.cause in (Cause.STOP, Cause.STOP_OUT):
            bars_since = len(due.bars) - int(due.bars.seconds.searchsorted(last_exit.time, "right"))
            if bars_since < market.limits.cooldown_bars:
                return EntryLimits(expiry, COOLING_DOWN)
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
