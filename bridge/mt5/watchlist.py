"""The broker's symbols: their names, Market Watch, and their last ticks."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from bridge.mt5.connection import Call, Connection
from bridge.mt5.records import Code, Record, UnknownSymbolError
from bridge.terminal.protocol import SymbolError, TerminalLostError
from core.market.symbols import AssetClass, classify

_LIQUID_PAIRS = ("EURUSD", "GBPUSD", "USDJPY", "AUDUSD", "USDCAD", "USDCHF")
_MOST_SUGGESTIONS = 5


def check_names(connection: Connection, symbols: Sequence[str]) -> str | None:
    """See that the broker has each symbol by exactly that name. Return its name for a liquid FX pair, if it has one."""
    reply = connection.call("symbols_get")
    if not reply.value:
        raise TerminalLostError(f"The terminal has not loaded the broker's symbols ({reply.error}).")
    names: list[str] = reply.value
    for symbol in symbols:
        if symbol not in names:
            raise UnknownSymbolError(symbol, near_names(symbol, names))
    for choice in (symbols, sorted(names, key=len)):
        for pair in _LIQUID_PAIRS:
            for name in choice:
                if pair in _bare(name) and classify(name).asset_class is AssetClass.FOREX:
                    return name
    return None


def near_names(symbol: str, names: Sequence[str]) -> list[str]:
    """Return names to suggest. None may be used unasked: US500_x100m is not the same contract as US500."""
    wanted, instrument = _bare(symbol), classify(symbol)
    is_specific = instrument.asset_class in (AssetClass.FOREX, AssetClass.METAL, AssetClass.CRYPTO)
    alike = [name for name in names if wanted in _bare(name) or (is_specific and classify(name) == instrument)]
    if alike:
        return sorted(alike, key=len)[:_MOST_SUGGESTIONS]
    by_bare_name = {_bare(name): name for name in names}
    return [by_bare_name[name] for name in get_close_matches(wanted, by_bare_name, _MOST_SUGGESTIONS, cutoff=0.7)]


def tick_call(symbol: str) -> Call:
    return "symbol_info_tick", symbol


def last_tick(connection: Connection, symbol: str) -> Record:
    reply = connection.call(*tick_call(symbol))
    if reply.value is None and reply.code == Code.NOT_FOUND:  # someone has hidden it from Market Watch
        if not (selection := connection.call("symbol_select", symbol, True)).value:
            raise SymbolError(
                f"{symbol} cannot be added to Market Watch ({selection.error}). The broker may have withdrawn it."
            )
        connection.forget_answers()
        reply = connection.call(*tick_call(symbol))
    tick: Record | None = reply.value
    if tick is None:
        raise SymbolError(f"The terminal gave no quote for {symbol} ({reply.error}).")
    if not (tick["time"] and tick["bid"] and tick["ask"]):
        raise SymbolError(f"{symbol} has no quote yet.")
    return tick


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.upper())
