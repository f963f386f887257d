"""A journal's three CSV files.

forecasts.csv: a row for each step of each forecast.

CSV files that are safe to open in a spreadsheet.

A row comes as one line of text. Most of its cells are numbers, which `csv` would take longer to check than to spell.

What a replay knows of a market, and its journal does not.
"""

import math
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from operator import itemgetter
from pathlib import Path
from struct import Struct, unpack
from typing import Any

from bridge.home import Home
from bridge.journal import Journal
from bridge.reporting import sheets as forecasts
from bridge.reporting.metrics import Costs, Trade, fills_by_position, trade_of
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import ServerTime, format_time
from core.models.forecast import LEVELS, Forecast, level_name

_SAW = {True: "yes", False: "no", None: "unknown"}

# Much of Europe's Excel splits at semicolons, and then a cell also starts after one, or after a line break.
_FORMULA = re.compile(r"""[;\t\r\n](?=[^\S\t\r\n]*+"*+[-=+@])""")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_START_BYTES = 8192

COLUMNS = (
    *("symbol", "timeframe", "bar_time", "model", "step", "time", "last_close", "mean", *map(level_name, LEVELS)),
    *("own_50", "actual_close", "training_period"),
)
_MEDIAN = LEVELS.index(0.5)
_MARKET = "symbol = ? AND timeframe = ?"
_AT_ONCE = 500  # forecasts in memory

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


@dataclass(frozen=True)
class Described:
    model: Forecaster | None = None
    digits: int | None = None
    horizon: int | None = None  # needed where the journal keeps only a forecast's last steps

    @cached_property
    def price_format(self) -> str:
        return ".10g" if self.digits is None else f".{self.digits}f"

    @cached_property
    def forecast_format(self) -> str:
        return ".8g" if self.digits is None else f".{self.digits + 2}f"

    def training_period(self, time: ServerTime) -> str:
        return _SAW[self.model.saw(time) if self.model else None]


def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return _FORMULA.sub(lambda start: f"{start[0]}'", f";{text}")[1:]


@lru_cache(256)
def text_cell(text: str) -> str:
    text = as_text(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def refuse_stranger(path: Path, ours: bytes | Sequence[str]) -> None:
    """Barcast replaces only its own files. `ours` is a pattern for the start of one, or a CSV file's columns."""
    pattern = ours if isinstance(ours, bytes) else re.escape(",".join(ours).encode()) + rb"\r\n"
    try:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise BarcastError(f"Cannot write {path}: {error.strerror}. Close it, or choose another place.") from None
    if start and not re.match(pattern, start, re.DOTALL):
        raise BarcastError(f"{path} exists, and Barcast did not write it. Move it, or choose another place.")


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[str]) -> int:
    """Return the number of rows. The file appears whole or not at all."""
    refuse_stranger(path, columns)
    draft, count = path.with_name(f".{uuid.uuid4().hex}.tmp"), 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("x", encoding="utf-8", newline="") as file:
            file.write(f"{','.join(columns)}\r\n")
            for row in rows:
                file.write(f"{row}\r\n")
                count += 1
        draft.replace(path)
    except OSError as error:
        raise BarcastError(
            f"Cannot write {path}: {error.strerror}. Check the folder, and close the file if a spreadsheet has it open."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return count


def journal_rows(journal: Journal, symbol: str, timeframe: str, market: Described) -> Iterator[str]:
    closes = journal.query(f"SELECT time, close FROM bars WHERE {_MARKET} ORDER BY time", (symbol, timeframe))
    return _rows(symbol, timeframe, market, _stored(journal, symbol, timeframe), closes)


def write_forecast(forecast: Forecast, bars: Bars, model: Forecaster, path: Path) -> None:
    """Write one forecast that follows `bars`."""
    own = forecast.own or forecast
    arrays = (forecast.mean[:, forecast.columns.index("close")], forecast.quantiles, own.quantiles)
    blobs = (forecast.times.astype("<i8").tobytes(), *(array.astype("<f8").tobytes() for array in arrays))
    stored = (bars.last_time, forecast.model, forecast.last_close, *blobs)
    refuse_stranger(path, COLUMNS)
    write_sheet(path, COLUMNS, _rows(bars.symbol, bars.timeframe.name, Described(model), [stored], []))


def _stored(journal: Journal, symbol: str, timeframe: str) -> Iterator[Any]:
    sql = f"""SELECT bar_time, model, last_close, times, mean, quantiles, coalesce(own_quantiles, quantiles)
        FROM forecasts WHERE {_MARKET} AND bar_time > ? ORDER BY bar_time LIMIT {_AT_ONCE}"""
    after = -(1 << 62)
    while rows := journal.query(sql, (symbol, timeframe, after)):
        yield from rows
        after = rows[-1][0]


def _rows(
    symbol: str, timeframe: str, market: Described, stored: Iterable[Any], closes: Sequence[tuple[ServerTime, float]]
) -> Iterator[str]:
    places, levels = {time: place for place, (time, _) in enumerate(closes)}, len(LEVELS)
    price, prices = market.price_format, ",".join([f"%{market.forecast_format}"] * (levels + 2))
    for bar_time, model, last_close, *blobs in stored:
        count = len(blobs[0]) // 8
        times = unpack(f"<{count}q", blobs[0])
        means, bands, own = [unpack(f"<{len(blob) // 8}d", blob) for blob in blobs[1:]]
        head = f"{text_cell(symbol)},{timeframe},{format_time(bar_time)},{text_cell(model)}"
        first_step, period = (market.horizon or count) - count + 1, market.training_period(bar_time)
        for row, time in enumerate(times):
            step, at = first_step + row, row * levels
            # Counted in bars, as the scores are: a holiday makes the expected time wrong, and not the forecast.
            outcome = places.get(bar_time, len(closes)) + step
            actual = format(closes[outcome][1], price) if outcome < len(closes) else ""
            numbers = prices % (means[row], *bands[at : at + levels], own[at + _MEDIAN])
            yield f"{head},{step},{format_time(time)},{last_close:{price}},{numbers},{actual},{period}"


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
