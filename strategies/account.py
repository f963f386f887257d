"""What a broker reports. Lots are signed: above zero is long, or a buy. Money is in the account currency."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from core.errors import BarcastError
from core.market.clock import ServerTime


def direction_of(lots: float) -> int:
    return 1 if lots > 0 else -1 if lots < 0 else 0


class Quote(NamedTuple):
    time: ServerTime
    bid: float
    ask: float

    def price_for(self, lots: float) -> float:
        """Return the price at which `lots` trade: a buy pays the ask, and a sell gets the bid."""
        return self.ask if lots > 0 else self.bid


class Calculator(Protocol):
    """MT5's `order_calc_profit` and `order_calc_margin`."""

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float: ...

    def margin(self, symbol: str, lots: float, price: float) -> float: ...


class LotValue(NamedTuple):
    """What one lot of a symbol earns, and the margin that it takes, at one price."""

    price: float
    money_per_price: float
    margins: Mapping[int, float]  # by side, where it is known. Closing needs neither.
    own_rate_power: int = 0  # -1 if profit is converted at the symbol's own price, as USDJPY's is to dollars

    def rate_at(self, price: float) -> float:
        """Return the exchange rate at `price`, against that at this one."""
        return (price / self.price) ** self.own_rate_power if self.own_rate_power else 1.0


class LotValues(dict[str, LotValue]):
    """A `Calculator` that needs no terminal, by symbol."""

    def __missing__(self, symbol: str) -> LotValue:
        raise BarcastError(f"The terminal cannot work out the profit of {symbol}.")

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        lot = self[symbol]
        return (close_price - open_price) * lots * lot.money_per_price * lot.rate_at(close_price)

    def margin(self, symbol: str, lots: float, price: float) -> float:
        lot = self[symbol]
        if (margin := lot.margins.get(direction_of(lots))) is None:
            raise BarcastError(f"The terminal cannot work out the margin of {symbol}.")
        return abs(lots) * margin * price / lot.price * lot.rate_at(price)


def money_per_price(symbol: str, price: float, calculator: Calculator) -> float:
    """Return what one lot earns when the price rises by 1, at the exchange rate of `price`."""
    # Brokers round profit to cents, so the rate is read off a move that is large for any symbol.
    return calculator.profit(symbol, 1.0, price / 2, price) / (price / 2) if price > 0 else 0.0


@dataclass(frozen=True, slots=True)
class Position:
    ticket: int
    symbol: str
    lots: float
    open_time: ServerTime
    open_price: float
    stop: float  # 0 is none, as in MT5
    take_profit: float = 0.0
    swap: float = 0.0
    profit: float = 0.0  # at the last quote, without swap

    def worth(self, profit: float) -> "Position":
        """`replace` would take three times as long, for every position at every quote."""
        opened = (self.ticket, self.symbol, self.lots, self.open_time, self.open_price)
        return Position(*opened, self.stop, self.take_profit, self.swap, profit)


class Cause(StrEnum):
    SIGNAL = "signal"
    STOP = "stop"
    TAKE_PROFIT = "take-profit"
    STOP_OUT = "stop-out"
    ROLLOVER = "rollover"  # the broker's own reopening
    MANUAL = "manual"  # by a person, or by another program


@dataclass(frozen=True, slots=True)
class Fill:
    """One deal. Costs are negative."""

    ticket: int
    position: int
    time: ServerTime
    symbol: str
    lots: float
    price: float
    opens: bool
    cause: Cause
    profit: float = 0.0
    commission: float = 0.0
    swap: float = 0.0

    @property
    def net(self) -> float:
        return self.profit + self.commission + self.swap


@dataclass(frozen=True, slots=True)
class Account:
    """The money is the whole account's. The positions are Barcast's alone."""

    balance: float
    equity: float
    margin: float
    positions: tuple[Position, ...] = ()
    blocked: Mapping[str, str] = field(default_factory=dict)  # the symbols on which nothing may open, and why
    unexplained: float = 0.0  # how far the balance has moved by deals that have not come yet

    def held(self, symbol: str) -> list[Position]:
        """Return the positions on `symbol`, oldest first."""
        return [position for position in self.positions if position.symbol == symbol]
