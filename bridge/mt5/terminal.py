"""The `Terminal` that is a running MetaTrader 5."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np

from bridge.mt5.bars import MOST_BARS, PricePaths, Series, newest_rates, rates_call, to_bars
from bridge.mt5.clock import BrokerClock, Timekeeper
from bridge.mt5.connection import Call, Connection
from bridge.mt5.link import ChildLink, OpenLink
from bridge.mt5.records import BUY, SELL, Code, Facts, NotReadyError, Record, read_contract
from bridge.mt5.watchlist import check_names, last_tick, tick_call
from bridge.terminal.protocol import Stopwatch, SymbolError, SystemStopwatch, has_ended
from config.schema import Settings
from core.market.bar import Bar
from core.market.bars import Bars
from core.market.clock import HOUR, ClockRule, ServerTime
from core.market.symbols import AssetClass, classify
from core.market.timeframes import Timeframe
from strategies.account import LotValue, LotValues, Position, Quote
from strategies.contract import Contract, TradeMode
from strategies.market_state import RAW_POINTS
from strategies.orders import STALE_QUOTE_SECONDS

_KEEP_SECONDS = 4 * HOUR
_KEEP_GUESS_SECONDS = 10
_KEEP_RESTRICTED_SECONDS = 60  # a broker may allow only closing for some minutes, around news
_SPREAD_MINUTES = 480  # most of these lie outside the wide spreads of a rollover or a Friday evening
_WIDEST_GUESS = 2e-4  # of the price

T = TypeVar("T")


class Contracts:
    """They are read again now and then, because brokers change swaps and limits."""

    def __init__(self, connection: Connection, settings: Settings, clock: BrokerClock, stopwatch: Stopwatch) -> None:
        self._connection, self._settings, self._clock, self._stopwatch = connection, settings, clock, stopwatch
        self._known: dict[str, tuple[Contract, float]] = {}  # each with its expiry

    def of(self, symbol: str, *, afresh: bool = False) -> Contract:
        elapsed, known = self._stopwatch.elapsed(), self._known.get(symbol)
        if known and elapsed < known[1] and not afresh:
            return known[0]
        reply = self._connection.call("symbol_info", symbol)
        info = reply.value
        if info is None or not (info["trade_contract_size"] and info["volume_step"]):
            if known:  # a held symbol that the broker withdraws still counts towards the other markets' limits
                return known[0]
            cause = reply.error if info is None else "its lot size is zero"
            raise SymbolError(f"The terminal gave no contract for {symbol} ({cause}).")
        spread, currency = self._recent_spread(info), self._connection.facts.currency
        commission = self._settings.commission_for(symbol, _asset_class(info), currency)
        contract = read_contract(info, currency, self._guess_spread(info) if spread is None else spread, *commission)
        if base_currency := self._settings.for_symbol(symbol).base_currency:
            contract = replace(contract, base_currency=base_currency)
        lasts = _KEEP_SECONDS if contract.trade_mode is TradeMode.FULL else _KEEP_RESTRICTED_SECONDS
        self._known[symbol] = (contract, elapsed + (_KEEP_GUESS_SECONDS if spread is None else lasts))
        return contract

    def _recent_spread(self, info: Record) -> float | None:
        """Return None while there are no bars. Their 0 is a true spread if the quote is about that narrow."""
        with suppress(SymbolError):
            spreads = newest_rates(self._connection, info["name"], Timeframe.M1, _SPREAD_MINUTES)["spread"]
            if len(spreads) == _SPREAD_MINUTES:
                is_recorded = spreads.any() or info["spread"] <= RAW_POINTS
                return float(np.median(spreads)) if is_recorded else self._guess_spread(info)
        return None

    def _guess_spread(self, info: Record) -> float:
        """A shut market shows the spread of its last tick, which is many times the usual."""
        is_stale = self._clock.now() - info["time"] > STALE_QUOTE_SECONDS
        points = min(info["spread"], round(info["bid"] * _WIDEST_GUESS / info["point"])) if is_stale else info["spread"]
        return float(max(1, points))


def _asset_class(info: Record) -> AssetClass:
    """Many brokers give gold the dollar as both its currencies, and then only its name tells."""
    base, profit = info["currency_base"], info["currency_profit"]
    return classify(info["name"] if base in ("", profit) else base + profit).asset_class


class Mt5Terminal:
    """Without `trading`, the process that holds the package refuses every call that concerns orders."""

    def __init__(
        self,
        settings: Settings,
        symbols: Sequence[str],
        *,
        stopwatch: Stopwatch | None = None,
        open_link: OpenLink = ChildLink,
        trading: bool = False,
    ) -> None:
        self._settings, self._symbols = settings, list(dict.fromkeys(symbols))
        self._stopwatch = stopwatch or SystemStopwatch()
        self.connection = Connection(settings.terminal, self._stopwatch, open_link, trading)
        self.timekeeper = Timekeeper(self.connection, self._stopwatch, settings.terminal.clock)
        self.clock = self.timekeeper.clock
        self._recoveries = 0
        self._forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def facts(self) -> Facts:
        return self.connection.facts

    def connect(self) -> None:
        """Try once. `TerminalLostError` means that waiting may help, and any other `BarcastError` that it will not."""
        self._poll(back_off=False)

    def refresh(self) -> None:
        """Call this before each step. It reconnects when that is due, and raises unless the terminal can be trusted."""
        self._poll(back_off=True)
        self.timekeeper.check_ready()

    def close(self) -> None:
        self.connection.close()

    def now(self) -> ServerTime:
        return self.clock.now()

    def heard_until(self) -> ServerTime:
        return self.clock.last_tick_time

    def clock_rule(self) -> ClockRule:
        return self.clock.rule

    def contract(self, symbol: str) -> Contract:
        return self._contracts.of(symbol)

    def trade_mode(self, symbol: str) -> TradeMode:
        return self._contracts.of(symbol, afresh=True).trade_mode

    def is_withdrawn(self, symbol: str) -> bool:
        return self.connection.call("symbol_info", symbol).code == Code.NOT_FOUND

    def quote(self, symbol: str) -> Quote:
        tick = last_tick(self.connection, symbol)
        return Quote(tick["time"], tick["bid"], tick["ask"])

    def newest_bar(self, symbol: str, timeframe: Timeframe) -> Bar:
        return to_bars(newest_rates(self.connection, symbol, timeframe, 1))[-1]

    def bars(self, symbol: str, timeframe: Timeframe, before: ServerTime, count: int) -> Bars:
        if (symbol, timeframe) not in self._series:
            self._series[symbol, timeframe] = Series(self.connection, self._stopwatch, symbol, timeframe)
        bars = self._series[symbol, timeframe].before(before, count, self.now())
        self.connection.vouch()  # another broker's bars would stay in the journal
        return bars

    def history(self, symbol: str, timeframe: Timeframe) -> Bars:
        """Return all the closed bars that the terminal will give. Try again after a `SymbolError`: they load slowly."""
        newest = self.newest_bar(symbol, timeframe).time
        is_over = self.clock.is_ready and has_ended(timeframe.close_time(newest), self.now(), self)
        bars = self.bars(symbol, timeframe, newest + is_over, MOST_BARS)
        del self._series[symbol, timeframe]
        return bars

    def price_path(self, symbol: str, since: ServerTime) -> list[Bar]:
        return self._paths.since(symbol, since)

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        return self._calculate("profit", symbol, lots, open_price, close_price)

    def margin(self, symbol: str, lots: float, price: float) -> float:
        return self._calculate("margin", symbol, lots, price)

    def reading_bars(self, markets: Sequence[tuple[str, Timeframe]]) -> AbstractContextManager[None]:
        def calls_for_new_bars(market: tuple[str, Timeframe]) -> list[Call]:
            series = self._series.get(market)
            return series.likely_calls(self.newest_bar(*market).time) if series else []

        newest = (rates_call(self.connection, symbol, timeframe, 1) for symbol, timeframe in markets)
        return self.connection.reading_ahead(newest, _where_possible(calls_for_new_bars, markets), vouching=True)

    def reading_prices(self, positions: Collection[Position], seen: Mapping[str, Bar]) -> AbstractContextManager[None]:
        def calls_for(held: Position) -> list[Call]:
            price = self.quote(held.symbol).price_for(-held.lots)
            path = self._paths.likely_calls(held.symbol, seen[held.symbol].time) if held.symbol in seen else []
            return [*path, self._calculation("profit", held.symbol, held.lots, held.open_price, price)]

        ticks = (tick_call(held.symbol) for held in positions)
        return self.connection.reading_ahead(ticks, _where_possible(calls_for, positions))

    def lot_values(self, prices: Mapping[str, float]) -> LotValues:
        def calls_for(symbol: str) -> list[Call]:
            price = prices[symbol]
            margins = [self._calculation("margin", symbol, side, price) for side in (1, -1)]
            return [self._calculation("profit", symbol, -1, price / 2, price), *margins]

        values = LotValues()
        with self.connection.reading_ahead(_where_possible(calls_for, prices), vouching=True):
            for symbol, price in prices.items():
                with suppress(SymbolError):
                    values[symbol] = self._lot_value(symbol, price)
            self.connection.vouch()  # another account would have answered in its own currency
        return values

    def _lot_value(self, symbol: str, price: float) -> LotValue:
        contract = self.contract(symbol)
        # It is read off a loss, which brokers convert at the worse rate, and a large one, since they round to cents.
        rate = -self.profit(symbol, -1, price / 2, price) / (price / 2)
        is_own_rate = contract.base_currency == self.facts.currency != contract.profit_currency
        margins = {}
        for side in (1, -1):
            with suppress(SymbolError):
                margins[side] = self.margin(symbol, side, price)
        return LotValue(price, rate, margins, -is_own_rate)

    def _calculate(self, what: str, symbol: str, lots: float, *prices: float) -> float:
        if (reply := self.connection.call(*self._calculation(what, symbol, lots, *prices))).value is None:
            raise SymbolError(f"The terminal cannot work out the {what} of {symbol} ({reply.error}).")
        return float(reply.value) * (abs(lots) / self._orderable(symbol, lots))

    def _calculation(self, what: str, symbol: str, lots: float, *prices: float) -> Call:
        side = SELL if lots < 0 else BUY
        return f"order_calc_{what}", side, symbol, self._orderable(symbol, lots), *map(float, prices)

    def _orderable(self, symbol: str, lots: float) -> float:
        """The calculators may refuse a volume that could not be ordered, so ask for one that could, and scale."""
        contract = self.contract(symbol)
        return float(contract.floor_lots(abs(lots)) or contract.volume_min or contract.volume_step)

    def _poll(self, back_off: bool) -> None:
        self.connection.check(back_off=back_off)
        if self._recoveries != self.connection.recoveries:
            if self._recoveries:
                self._forget()
                self.timekeeper.settle()
            else:  # a symbol that the broker withdraws later must not stop the others
                self.timekeeper.watch(self._symbols, check_names(self.connection, self._symbols))
            self._recoveries = self.connection.recoveries
        self.timekeeper.poll()

    def _forget(self) -> None:
        self._series: dict[tuple[str, Timeframe], Series] = {}
        self._paths = PricePaths(self.connection, self._stopwatch)
        self._contracts = Contracts(self.connection, self._settings, self.clock, self._stopwatch)


def _where_possible(calls_for: Callable[[T], list[Call]], subjects: Iterable[T]) -> Iterator[Call]:
    """A symbol that cannot be read is left out. It raises when it is really asked about."""
    for subject in subjects:
        with suppress(SymbolError):
            yield from calls_for(subject)


def patiently(read: Callable[[], T], seconds: float) -> T:
    """Try `read` again while ticks or history are still on their way, for `seconds` at most."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return read()
        except (SymbolError, NotReadyError):
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.25)
