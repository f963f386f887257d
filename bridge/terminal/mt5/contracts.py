"""Symbols' contracts, read again now and then because brokers change swaps and limits."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bridge.terminal.clock import BrokerClock, Stopwatch
from bridge.terminal.errors import SymbolError
from bridge.terminal.mt5.connection import Connection
from bridge.terminal.mt5.rates import newest_rates
from bridge.terminal.mt5.records import Record, read_contract
from config.schema import Settings
from core.servertime import HOUR
from core.symbols import AssetClass, classify
from core.timeframes import Timeframe
from strategies.conditions import RAW_POINTS
from strategies.contract import Contract, TradeMode
from strategies.orders import STALE_QUOTE_SECONDS

_KEEP_SECONDS = 4 * HOUR
_KEEP_GUESS_SECONDS = 10
_KEEP_RESTRICTED_SECONDS = 60  # a broker may allow only closing for some minutes, around news
_SPREAD_MINUTES = 480  # most of these lie outside the wide spreads of a rollover or a Friday evening
_WIDEST_GUESS = 2e-4  # of the price


class Contracts:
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
