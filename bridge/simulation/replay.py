"""A terminal that plays bar files back on a clock that its owner sets."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from core.errors import BarcastError
from core.market.bar import Bar
from core.market.bars import Bars
from core.market.clock import NEW_YORK_PLUS_7, ClockRule, ServerTime
from core.market.timeframes import Timeframe
from strategies.account import LotValue, LotValues, Position, Quote
from strategies.contract import Contract, TradeMode

_NOTHING_TO_READ = nullcontext()


class Leg(NamedTuple):
    """One exchange on the way from a profit to account money."""

    symbol: str
    power: int  # 1 multiplies by the symbol's price, and -1 divides


@dataclass(frozen=True)
class Recording:
    """A symbol's bars, with what a terminal would know about it."""

    bars: Bars
    contract: Contract
    profit_rate: float  # account money per unit of the profit currency, before the `legs`
    legs: tuple[Leg, ...] = ()
    # Where the terms change with the prices: the one in force once 0, 1, 2... bars have closed. `contract` is then
    # that of the first bar played.
    contracts: Sequence[Contract] = ()

    @property
    def digits(self) -> int:
        """The decimals that show every price."""
        return max(contract.digits for contract in self.contracts or [self.contract])


class _Seen(NamedTuple):
    """A recording's newest bar and last quote at one moment."""

    now: ServerTime
    row: int
    has_ended: bool
    bar: Bar
    quote: Quote
    contract: Contract


class _Tape:
    """One recording, seen at any moment. Of a bar that has not ended, only the first tick has happened."""

    def __init__(self, recording: Recording) -> None:
        bars = self.bars = recording.bars
        self.contract, self.profit_rate, self.legs = recording.contract, recording.profit_rate, recording.legs
        self.own_rate_power = sum(leg.power for leg in self.legs if leg.symbol == self.contract.symbol)
        # Views of the columns that yield plain numbers, many times faster than indexing an array does.
        self.times: Sequence[int] = bars.seconds.data
        spread = np.zeros(len(bars)) if bars.spread is None else bars.spread
        self._columns = [column.data for column in (bars.open, bars.high, bars.low, bars.close, spread)]
        self._contracts = recording.contracts
        self._seen: _Seen | None = None

    def at(self, now: ServerTime) -> _Seen:
        """A step asks many times about one moment, so the last answer is kept."""
        if self._seen is None or self._seen.now != now:
            self._seen = self._look(now)
        return self._seen

    def whole_bar(self, index: int) -> Bar:
        opens, highs, lows, closes, spreads = self._columns
        return Bar(self.times[index], opens[index], highs[index], lows[index], closes[index], spreads[index])

    def _look(self, now: ServerTime) -> _Seen:
        if (index := bisect_right(self.times, now) - 1) < 0:
            raise BarcastError(f"{self.contract.symbol} has no bars yet.")
        opened, price, spread = self.times[index], self._columns[0][index], self._columns[-1][index]
        closes = self.bars.timeframe.close_time(opened)
        has_ended = closes <= now
        bar = self.whole_bar(index) if has_ended else Bar(opened, price, price, price, price, spread)
        contract = self._contracts[index + has_ended] if self._contracts else self.contract
        ask = round(bar.close + contract.spread(spread), contract.digits)
        return _Seen(now, index, has_ended, bar, Quote(closes - 1 if has_ended else opened, bar.close, ask), contract)


class ReplayTerminal:
    def __init__(self, recordings: Sequence[Recording], leverage: float, clock: ClockRule | None = None) -> None:
        self._tapes = {recording.contract.symbol: _Tape(recording) for recording in recordings}
        self._leverage, self._clock = leverage, clock or NEW_YORK_PLUS_7
        self.time: ServerTime = min(tape.times[0] for tape in self._tapes.values())

    def moments(self, grace_seconds: int) -> Iterator[ServerTime]:
        """Yield, from the current time on, each moment at which a bar opens or a last bar's grace runs out."""
        moments = []
        for tape in self._tapes.values():
            opens = tape.bars.seconds
            overdue = np.fromiter(map(tape.bars.timeframe.close_time, tape.times), np.int64) + grace_seconds
            moments += [opens, overdue[np.append(overdue[:-1] < opens[1:], True)]]
        every = np.unique(np.concatenate(moments))
        yield from every[every >= self.time].data

    def now(self) -> ServerTime:
        return self.time

    def heard_until(self) -> ServerTime:
        return self.time

    def clock_rule(self) -> ClockRule:
        return self._clock

    def contract(self, symbol: str) -> Contract:
        tape = self._tapes[symbol]
        return tape.at(self.time).contract if self.time >= tape.times[0] else tape.contract

    def trade_mode(self, symbol: str) -> TradeMode:
        return self.contract(symbol).trade_mode

    def quote(self, symbol: str) -> Quote:
        return self._tapes[symbol].at(self.time).quote

    def newest_bar(self, symbol: str, timeframe: Timeframe) -> Bar:
        return self._tapes[symbol].at(self.time).bar

    def bars(self, symbol: str, timeframe: Timeframe, before: ServerTime, count: int) -> Bars:
        tape = self._tapes[symbol]
        end = bisect_left(tape.times, min(before, self.time + 1))
        bars = tape.bars[max(0, end - count) : end]
        if not end or (seen := tape.at(self.time)).has_ended or end <= seen.row:
            return bars
        newest = bars[-1:]
        volume = None if newest.volume is None else np.ones(1)
        price = newest.open
        return bars.followed_by(replace(newest, high=price, low=price, close=price, volume=volume, amount=None))

    def price_path(self, symbol: str, since: ServerTime) -> list[Bar]:
        tape = self._tapes[symbol]
        first, seen = max(0, bisect_right(tape.times, since) - 1), tape.at(self.time)
        return [*map(tape.whole_bar, range(first, seen.row)), seen.bar] if first <= seen.row else []

    def reading_bars(self, markets: Sequence[tuple[str, Timeframe]]) -> AbstractContextManager[None]:
        return _NOTHING_TO_READ

    def reading_prices(self, positions: Collection[Position], seen: Mapping[str, Bar]) -> AbstractContextManager[None]:
        return _NOTHING_TO_READ

    def lot_values(self, prices: Mapping[str, float]) -> LotValues:
        values = LotValues()
        for symbol, price in prices.items():
            tape = self._tapes[symbol]
            rate = self._account_money(tape, tape.contract.contract_size, price)
            margin = abs(rate * price) / self._leverage
            values[symbol] = LotValue(price, rate, {1: margin, -1: margin}, tape.own_rate_power)
        return values

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        tape = self._tapes[symbol]
        return self._account_money(tape, (close_price - open_price) * lots * tape.contract.contract_size, close_price)

    def margin(self, symbol: str, lots: float, price: float) -> float:
        tape = self._tapes[symbol]
        return abs(self._account_money(tape, lots * tape.contract.contract_size * price, price)) / self._leverage

    def _account_money(self, tape: _Tape, amount: float, own_price: float) -> float:
        for symbol, power in tape.legs:
            price = own_price if symbol == tape.contract.symbol else self.quote(symbol).bid
            amount = amount * price if power > 0 else amount / price
        return amount * tape.profit_rate
