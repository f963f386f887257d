"""The simulated broker. It is told prices, and keeps an account as an MT5 server does. Bars are bid prices."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from core.market.bar import Bar
from core.market.clock import DAY, ServerTime, to_datetime
from strategies.account import Account, Calculator, Cause, Fill, Position, Quote, direction_of, money_per_price
from strategies.contract import Contract, Swap, SwapUnit

_SATURDAY = 5

STOP_OUT_MARGIN_LEVEL = 0.5


def nights_charged(swap: Swap, start: ServerTime, end: ServerTime) -> int:
    """Count the charges for the server midnights after `start`, up to and at `end`."""
    days = range(start // DAY, end // DAY)
    if swap.triple_weekday is None:
        return len(days)
    weekdays = (to_datetime(day * DAY).weekday() for day in days)
    return sum(3 if weekday == swap.triple_weekday else weekday < _SATURDAY for weekday in weekdays)


def nightly_swap(position: Position, price: float, contract: Contract, calculator: Calculator) -> float:
    """Return one night's swap in the account currency."""
    rate = contract.swap.long if position.lots > 0 else contract.swap.short
    if contract.swap.unit is SwapUnit.ACCOUNT_CURRENCY:
        return rate * abs(position.lots)
    # Every other unit equals some move of the price, which the broker's calculator turns into money.
    move_per_unit = {
        SwapUnit.NONE: 0.0,
        SwapUnit.POINTS: contract.point,
        SwapUnit.BASE_CURRENCY: price / contract.contract_size,
        SwapUnit.PROFIT_CURRENCY: 1 / contract.contract_size,
        SwapUnit.PERCENT_OF_CURRENT: price / 100 / 360,
        SwapUnit.PERCENT_OF_OPEN: position.open_price / 100 / 360,
    }[contract.swap.unit]
    return rate * move_per_unit * abs(position.lots) * money_per_price(contract.symbol, price, calculator)


class Exchange(Calculator, Protocol):
    def contract(self, symbol: str) -> Contract: ...


class RejectedError(Exception):
    """The broker will not do this, and has changed nothing."""


@dataclass
class Ledger:
    """All that a simulated broker has to remember."""

    balance: float
    last_ticket: int = 0
    positions: dict[int, Position] = field(default_factory=dict)  # by ticket, oldest first
    margins: dict[int, float] = field(default_factory=dict)  # fixed when each position opens
    quotes: dict[str, Quote] = field(default_factory=dict)


class SimulatedBroker:
    def __init__(self, ledger: Ledger, exchange: Exchange, slippage_points: float = 0.0) -> None:
        self.ledger = ledger
        self.fills: list[Fill] = []  # for the owner to take
        self._exchange = exchange
        self._slippage_points = slippage_points

    def tick(self, symbol: str, quote: Quote) -> None:
        """Move the market to `quote`, and value the symbol's positions there."""
        self._move(symbol, quote, quote.bid, quote.bid, quote.bid)
        for position in self.held(symbol):
            self.ledger.positions[position.ticket] = self._valued(position, quote)

    def sweep(self, symbol: str, bar: Bar) -> None:
        """Move the market through a whole bar. A `tick` must follow before the account is read."""
        spread = self._exchange.contract(symbol).spread(bar.spread_points)
        self._move(symbol, Quote(bar.time, bar.close, bar.close + spread), bar.open, bar.high, bar.low)

    def open(self, symbol: str, lots: float, stop: float, take_profit: float = 0.0) -> Position:
        price, margin, commission = self._entry(symbol, lots, stop, take_profit)
        quote = self.ledger.quotes[symbol]
        position = self._valued(
            Position(self._next_ticket(), symbol, lots, quote.time, price, stop, take_profit), quote
        )
        self.ledger.positions[position.ticket] = position
        self.ledger.margins[position.ticket] = margin
        self._book(position, lots, price, Cause.SIGNAL, commission)
        return position

    def add(self, ticket: int, lots: float, stop: float, take_profit: float = 0.0) -> None:
        """Enlarge a position by `lots`. It takes the average price, and these stops."""
        held = self._position(ticket)
        added = direction_of(held.lots) * lots
        price, margin, commission = self._entry(held.symbol, added, stop, take_profit)
        total = round(held.lots + added, 8)
        average = round((held.lots * held.open_price + added * price) / total, 12)
        position = replace(held, lots=total, open_price=average, stop=stop, take_profit=take_profit)
        self.ledger.positions[ticket] = self._valued(position, self.ledger.quotes[held.symbol])
        self.ledger.margins[ticket] += margin
        self._book(position, added, price, Cause.SIGNAL, commission)

    def close(self, ticket: int, lots: float | None = None, cause: Cause = Cause.SIGNAL) -> None:
        """Close `lots` of a position at the market, or all of it."""
        position = self._position(ticket)
        if lots is not None and not 0 < lots <= abs(position.lots):
            raise RejectedError("invalid volume")
        price = self.ledger.quotes[position.symbol].price_for(-position.lots)
        self._reduce(position, lots or abs(position.lots), self._slipped(position.symbol, price, -position.lots), cause)

    def write_off(self, ticket: int) -> None:
        """Close a position at its last value, without asking the exchange anything."""
        position, ledger = self._position(ticket), self.ledger
        quote, profit = ledger.quotes[position.symbol], round(position.profit, 2)
        del ledger.positions[ticket], ledger.margins[ticket]
        ledger.balance = round(ledger.balance + profit + position.swap, 2)
        deal = (quote.time, position.symbol, -position.lots, quote.price_for(-position.lots))
        self.fills.append(Fill(self._next_ticket(), ticket, *deal, False, Cause.MANUAL, profit, swap=position.swap))

    def protect(self, ticket: int, stop: float, take_profit: float) -> None:
        position = self._position(ticket)
        self.check_stops(position.symbol, position.lots, stop, take_profit)
        self.ledger.positions[ticket] = replace(position, stop=stop, take_profit=take_profit)

    def account(self) -> Account:
        ledger = self.ledger
        positions = tuple(ledger.positions.values())
        equity = round(ledger.balance + sum(map(self.open_profit, positions)), 2)
        return Account(ledger.balance, equity, sum(ledger.margins.values()), positions)

    def open_profit(self, position: Position) -> float:
        return position.profit + position.swap

    def enforce_margin(self) -> Account:
        """Close the worst positions until equity covers the stop-out level, and return the account."""
        while (account := self.account()).positions and account.equity < STOP_OUT_MARGIN_LEVEL * account.margin:
            self.close(min(account.positions, key=self.open_profit).ticket, cause=Cause.STOP_OUT)
        return account

    def _entry(self, symbol: str, lots: float, stop: float, take_profit: float) -> tuple[float, float, float]:
        """Return the price, the margin and the commission of an entry that the broker accepts."""
        if self._exchange.contract(symbol).floor_lots(abs(lots)) != abs(lots) or not lots:
            raise RejectedError("invalid volume")
        self.check_stops(symbol, lots, stop, take_profit)
        price = self._slipped(symbol, self.ledger.quotes[symbol].price_for(lots), lots)
        margin, account = self._exchange.margin(symbol, lots, price), self.account()
        if margin > account.equity - account.margin:
            raise RejectedError("not enough money")
        return price, margin, self._commission(symbol, lots, price)

    def _move(self, symbol: str, last: Quote, first_bid: float, high: float, low: float) -> None:
        before = self.ledger.quotes.get(symbol, last)
        if last.time // DAY > before.time // DAY:
            self.ledger.positions |= {
                held.ticket: self._with_swap(held, before, last.time) for held in self.held(symbol)
            }
        self.ledger.quotes[symbol] = last if last.time >= before.time else last._replace(time=before.time)
        for position in self.held(symbol):
            self._trigger(position, first_bid, high, low, last.ask - last.bid)

    def _trigger(self, position: Position, first_bid: float, high: float, low: float, spread: float) -> None:
        """Close a position whose stop or take-profit the bids have reached."""
        side = direction_of(position.lots)

        def mirrored(bid: float) -> float:
            """A short closes at the ask. Mirrored, its prices then read as a long's do."""
            return round(bid, 12) if side > 0 else -round(bid + spread, 12)

        lowest, highest = min(first_bid, high, low), max(first_bid, high, low)
        worst, best = (lowest, highest) if side > 0 else (highest, lowest)
        stop, take_profit = side * position.stop, side * position.take_profit
        gapped_to_target = take_profit and mirrored(first_bid) >= take_profit
        # A bar does not say which extreme came first, so the stop is taken to.
        if stop and mirrored(worst) <= stop and not gapped_to_target:
            price = self._slipped(position.symbol, side * min(mirrored(first_bid), stop), -side)
            self._reduce(position, abs(position.lots), price, Cause.STOP)
        elif take_profit and mirrored(best) >= take_profit:
            price = self._on_grid(position.symbol, side * max(mirrored(first_bid), take_profit), -side)
            self._reduce(position, abs(position.lots), price, Cause.TAKE_PROFIT)

    def _with_swap(self, position: Position, before: Quote, time: ServerTime) -> Position:
        contract = self._exchange.contract(position.symbol)
        nights = nights_charged(contract.swap, before.time, time)
        swap = round(position.swap + nights * nightly_swap(position, before.bid, contract, self._exchange), 2)
        return replace(position, swap=swap)

    def _reduce(self, position: Position, lots: float, price: float, cause: Cause) -> None:
        share, closed = lots / abs(position.lots), direction_of(position.lots) * lots
        profit = round(share * self._profit_at(position, price), 2)
        swap, commission = round(position.swap * share, 2), self._commission(position.symbol, lots, price)
        if left := round(position.lots - closed, 8):
            rest = replace(
                position, lots=left, swap=round(position.swap - swap, 2), profit=position.profit * (1 - share)
            )
            self.ledger.positions[position.ticket] = rest
            self.ledger.margins[position.ticket] *= 1 - share
        else:
            del self.ledger.positions[position.ticket], self.ledger.margins[position.ticket]
        self._book(position, -closed, price, cause, commission, profit, swap)

    def _book(
        self,
        position: Position,
        lots: float,
        price: float,
        cause: Cause,
        commission: float,
        profit: float = 0.0,
        swap: float = 0.0,
    ) -> None:
        symbol, opens = position.symbol, lots * position.lots > 0
        self.ledger.balance = round(self.ledger.balance + profit + commission + swap, 2)
        time, ticket = self.ledger.quotes[symbol].time, self._next_ticket()
        self.fills.append(
            Fill(ticket, position.ticket, time, symbol, lots, price, opens, cause, profit, commission, swap)
        )

    def check_stops(self, symbol: str, lots: float, stop: float, take_profit: float) -> None:
        contract, side = self._exchange.contract(symbol), direction_of(lots)
        price = self.ledger.quotes[symbol].price_for(-lots)
        least = (max(contract.stops_level_points, 1) - 0.5) * contract.point
        if (stop and side * (price - stop) < least) or (take_profit and side * (take_profit - price) < least):
            raise RejectedError("invalid stops")

    def _slipped(self, symbol: str, price: float, lots: float) -> float:
        slippage = self._exchange.contract(symbol).slippage(self._slippage_points)
        return self._on_grid(symbol, price + direction_of(lots) * slippage, lots)

    def _on_grid(self, symbol: str, price: float, lots: float) -> float:
        """Round against the trader, but not for the noise beyond a price's last digit."""
        contract = self._exchange.contract(symbol)
        return contract.round_price(round(price, contract.digits), direction_of(lots))

    def _commission(self, symbol: str, lots: float, price: float) -> float:
        """It may need the exchange, which may fail, so it is worked out before the ledger changes."""
        return round(0.0 - abs(lots) * self._exchange.contract(symbol).commission(price, self._exchange), 2)

    def held(self, symbol: str) -> list[Position]:
        return [position for position in self.ledger.positions.values() if position.symbol == symbol]

    def _valued(self, position: Position, quote: Quote) -> Position:
        return position.worth(self._profit_at(position, quote.price_for(-position.lots)))

    def _profit_at(self, position: Position, price: float) -> float:
        return self._exchange.profit(position.symbol, position.lots, position.open_price, price)

    def _position(self, ticket: int) -> Position:
        if ticket not in self.ledger.positions:
            raise RejectedError("position closed")
        return self.ledger.positions[ticket]

    def _next_ticket(self) -> int:
        self.ledger.last_ticket += 1
        return self.ledger.last_ticket
