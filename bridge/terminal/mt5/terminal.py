"""The `Terminal` that is a running MetaTrader 5."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Self, TypeVar

from bridge.terminal.clock import Stopwatch, SystemStopwatch
from bridge.terminal.errors import SymbolError
from bridge.terminal.mt5.connection import Call, Connection
from bridge.terminal.mt5.contracts import Contracts
from bridge.terminal.mt5.errors import Code
from bridge.terminal.mt5.link import ChildLink, OpenLink
from bridge.terminal.mt5.path import PricePaths
from bridge.terminal.mt5.rates import MOST_BARS, newest_rates, rates_call, to_bars
from bridge.terminal.mt5.records import BUY, SELL, Facts
from bridge.terminal.mt5.series import Series
from bridge.terminal.mt5.timekeeper import Timekeeper
from bridge.terminal.mt5.watchlist import check_names, last_tick, tick_call
from bridge.terminal.protocol import Sum, has_ended
from config.schema import Settings
from core.bar import Bar
from core.bars import Bars
from core.servertime import ServerTime
from core.timeframes import Timeframe
from core.zones import ClockRule
from strategies.account import Position, Quote
from strategies.contract import Contract, TradeMode

T = TypeVar("T")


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
        return self._calculate(Sum("profit", symbol, lots, (open_price, close_price)))

    def margin(self, symbol: str, lots: float, price: float) -> float:
        return self._calculate(Sum("margin", symbol, lots, (price,)))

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
            return [*path, self._sum_call(Sum("profit", held.symbol, held.lots, (held.open_price, price)))]

        ticks = (tick_call(held.symbol) for held in positions)
        return self.connection.reading_ahead(ticks, _where_possible(calls_for, positions))

    @contextmanager
    def reading_sums(self, *rounds: Iterable[Sum]) -> Iterator[None]:
        def calls_for(question: Sum) -> list[Call]:
            return [self._sum_call(question)]

        with self.connection.reading_ahead(*(_where_possible(calls_for, sums) for sums in rounds), vouching=True):
            # Positions are sized by these, and another account would have answered in its own currency and lots.
            self.connection.vouch()
            yield

    def _calculate(self, question: Sum) -> float:
        what, symbol, lots, _ = question
        if (reply := self.connection.call(*self._sum_call(question))).value is None:
            raise SymbolError(f"The terminal cannot work out the {what} of {symbol} ({reply.error}).")
        return float(reply.value) * (abs(lots) / self._orderable(symbol, lots))

    def _sum_call(self, question: Sum) -> Call:
        what, symbol, lots, prices = question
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
