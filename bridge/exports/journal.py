"""A journal's three CSV files."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from operator import itemgetter
from pathlib import Path
from struct import Struct

from bridge.exports import forecasts
from bridge.exports.market import Described
from bridge.exports.sheets import refuse_stranger, text_cell, write_sheet
from bridge.home import Home
from bridge.journal import Journal
from bridge.trades import Costs, Trade, fills_by_position, trade_of
from core.errors import BarcastError
from core.forecast import LEVELS
from core.servertime import format_time

SHEETS = {
    "signals.csv": (
        *("time", "symbol", "timeframe", "bar_time", "lots", "stop", "take_profit", "reason", "model"),
        *("last_close", "forecast_10", "forecast_50", "forecast_90", "own_50", "training_period"),
    ),
    "trades.csv": (
        *("symbol", "side", "lots", "open_time", "open_price", "close_time", "close_price", "exit", "profit"),
        *(*Costs._fields, "training_period"),
    ),
    "forecasts.csv": forecasts.COLUMNS,
}

_STEP = Struct(f"<{len(LEVELS)}d")
_SIGNALS = f"""
    SELECT issued, symbol, timeframe, bar_time, lots, stop, take_profit, reason, model, last_close,
        substr(quantiles, -{_STEP.size}), substr(coalesce(own_quantiles, quantiles), -{_STEP.size})
    FROM signals LEFT JOIN forecasts USING (symbol, timeframe, bar_time) ORDER BY issued, symbol, sequence
"""
_SHOWN = itemgetter(*map(LEVELS.index, (0.1, 0.5, 0.9)))
_MEDIAN = LEVELS.index(0.5)


def export_journal(
    journal: Journal, trades: Iterable[Trade], markets: Mapping[str, Described], folder: Path
) -> dict[str, int]:
    """Write the `SHEETS`, and return the number of rows in each. `markets` is by symbol, and may lack any."""
    known = defaultdict(Described, markets)
    forecast_markets = journal.query("SELECT DISTINCT symbol, timeframe FROM forecasts ORDER BY 1, 2")
    sheets = (
        _signal_rows(journal, known),
        (_trade_row(trade, known[trade.symbol]) for trade in trades),
        chain.from_iterable(
            forecasts.journal_rows(journal, symbol, timeframe, known[symbol]) for symbol, timeframe in forecast_markets
        ),
    )
    return {name: write_sheet(folder / name, SHEETS[name], rows) for name, rows in zip(SHEETS, sheets, strict=True)}


def export_home(home: Home, folder: Path) -> dict[str, int]:
    """Export an account's or a demo's journal, without holding up a Barcast that is writing it."""
    if not home.journal.is_file():
        raise BarcastError(
            f"There is no journal in {home.folder}. Give the settings of an account that has run, "
            "or the --home folder of a demo."
        )
    refuse_strangers(folder)
    with Journal(home.journal, read_only=True) as journal:
        journal.query("BEGIN")  # so that the three files show one moment
        return export_journal(journal, map(trade_of, fills_by_position(journal)), {}, folder)


def refuse_strangers(folder: Path) -> None:
    for name, columns in SHEETS.items():
        refuse_stranger(folder / name, columns)


def _signal_rows(journal: Journal, markets: Mapping[str, Described]) -> Iterator[str]:
    for issued, symbol, timeframe, bar_time, lots, *levels, reason, model, close, bands, own in journal.query(_SIGNALS):
        market, forecast = markets[symbol], ",,,,"
        price, finer = market.price_format, market.forecast_format
        if bands is not None:
            (low, median, high), own_median = _SHOWN(_STEP.unpack(bands)), _STEP.unpack(own)[_MEDIAN]
            forecast = f"{close:{price}},{low:{finer}},{median:{finer}},{high:{finer}},{own_median:{finer}}"
        stop, take_profit = [format(level, price) if level else "" for level in levels]
        name = market.model.name if market.model else model or ""
        yield (
            f"{format_time(issued)},{text_cell(symbol)},{timeframe},{format_time(bar_time)},{lots:.10g},{stop},"
            f"{take_profit},{text_cell(reason)},{text_cell(name)},{forecast},{market.training_period(bar_time)}"
        )


def _trade_row(trade: Trade, market: Described) -> str:
    cells = (
        *(text_cell(trade.symbol), "buy" if trade.lots > 0 else "sell", abs(trade.lots)),
        *(format_time(trade.open_time), trade.open_price),
        *(("", "") if trade.close_time is None else (format_time(trade.close_time), trade.close_price)),
        trade.exit,
        *("" if math.isnan(money) else f"{money:z.2f}" for money in (trade.profit, *trade.costs)),
        market.training_period(trade.open_time),
    )
    return ",".join(map(str, cells))
