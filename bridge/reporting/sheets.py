"""A journal's signals, trades and forecasts as CSV files that are safe to open in a spreadsheet.

A row comes as one line of text. Most of its cells are numbers, which `csv` would take longer to check than to spell.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path

from bridge.home import Home
from bridge.journal import Journal, history
from bridge.reporting.metrics import Costs, Trade, trade_of
from core.errors import BarcastError
from core.files import replace_file
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import ServerTime, format_time
from core.models.forecast import LEVELS, Forecast, level_name

SHEETS = {
    "signals.csv": (
        *("time", "symbol", "timeframe", "bar_time", "lots", "stop", "take_profit", "reason", "model"),
        *("last_close", "forecast_10", "forecast_50", "forecast_90", "own_50", "training_period"),
    ),
    "trades.csv": (
        *("symbol", "side", "lots", "open_time", "open_price", "close_time", "close_price", "exit", "profit"),
        *(*Costs._fields, "training_period"),
    ),
    "forecasts.csv": (
        *("symbol", "timeframe", "bar_time", "model", "step", "time", "last_close", "mean", *map(level_name, LEVELS)),
        *("own_50", "actual_close", "training_period"),
    ),
}

_LOW, _MEDIAN, _HIGH = map(LEVELS.index, (0.1, 0.5, 0.9))
_SAW = {True: "yes", False: "no", None: "unknown"}
# Much of Europe's Excel splits at semicolons, and then a cell also starts after one, or after a line break.
_FORMULA = re.compile(r"""[;\t\r\n](?=[^\S\t\r\n]*+"*+[-=+@])""")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_START_BYTES, _ROWS_AT_ONCE = 8192, 1000


@dataclass(frozen=True)
class MarketDetails:
    """What a replay knows of a market, and its journal does not."""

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


def refuse_strangers(folder: Path) -> None:
    for name, columns in SHEETS.items():
        refuse_stranger(folder / name, columns)


def write_sheet(path: Path, columns: Sequence[str], rows: Iterator[str]) -> int:
    """Return the number of rows. The file appears whole or not at all."""
    refuse_stranger(path, columns)
    count = 0

    def blocks() -> Iterator[bytes]:
        nonlocal count
        yield f"{','.join(columns)}\r\n".encode()
        while block := list(islice(rows, _ROWS_AT_ONCE)):
            count += len(block)
            yield "\r\n".join([*block, ""]).encode()

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, blocks(), shared=True)
    except OSError as error:
        raise BarcastError(
            f"Cannot write {path}: {error.strerror}. Check the folder, and close the file if a spreadsheet has it open."
        ) from None
    return count


def write_forecast(forecast: Forecast, bars: Bars, model: Forecaster, path: Path) -> None:
    """Write one forecast that follows `bars`."""
    means, own = forecast.mean[:, forecast.columns.index("close")], forecast.own or forecast
    steps = forecast.times.astype("<i8"), means, forecast.quantiles.ravel(), own.quantiles.ravel()
    head = bars.last_time, forecast.model, forecast.last_close
    stored = history.StoredForecast._make((*head, *(array.tolist() for array in steps)))
    rows = _forecast_rows(bars.symbol, bars.timeframe.name, MarketDetails(model), [stored], [])
    write_sheet(path, SHEETS["forecasts.csv"], rows)


def export_journal(
    journal: Journal, trades: Iterable[Trade], markets: Mapping[str, MarketDetails], folder: Path
) -> dict[str, int]:
    """Write the `SHEETS`, and return the number of rows in each. `markets` is by symbol, and may lack any."""
    known = defaultdict(MarketDetails, markets)
    forecasts = (
        _forecast_rows(*key, known[key[0]], history.stored_forecasts(journal, *key), history.bar_closes(journal, *key))
        for key in history.forecast_markets(journal)
    )
    sheets = (
        _signal_rows(journal, known),
        (_trade_row(trade, known[trade.symbol]) for trade in trades),
        chain.from_iterable(forecasts),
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
        journal.freeze()  # so that the three files show one moment
        return export_journal(journal, map(trade_of, history.fills_by_position(journal)), {}, folder)


def _signal_rows(journal: Journal, markets: Mapping[str, MarketDetails]) -> Iterator[str]:
    for decision in history.decisions(journal):
        issued, symbol, timeframe, bar_time, lots, stop, take_profit, reason, model, close, bands, own = decision
        market, forecast = markets[symbol], ",,,,"
        price, finer = market.price_format, market.forecast_format
        if bands:
            low, median, high = bands[_LOW], bands[_MEDIAN], bands[_HIGH]
            forecast = f"{close:{price}},{low:{finer}},{median:{finer}},{high:{finer}},{own[_MEDIAN]:{finer}}"
        levels = f"{format(stop, price) if stop else ''},{format(take_profit, price) if take_profit else ''}"
        name = market.model.name if market.model else model or ""
        yield (
            f"{format_time(issued)},{text_cell(symbol)},{timeframe},{format_time(bar_time)},{lots:.10g},{levels},"
            f"{text_cell(reason)},{text_cell(name)},{forecast},{market.training_period(bar_time)}"
        )


def _trade_row(trade: Trade, market: MarketDetails) -> str:
    cells = (
        *(text_cell(trade.symbol), "buy" if trade.lots > 0 else "sell", abs(trade.lots)),
        *(format_time(trade.open_time), trade.open_price),
        *(("", "") if trade.close_time is None else (format_time(trade.close_time), trade.close_price)),
        trade.exit,
        *("" if math.isnan(money) else f"{money:z.2f}" for money in (trade.profit, *trade.costs)),
        market.training_period(trade.open_time),
    )
    return ",".join(map(str, cells))


def _forecast_rows(
    symbol: str,
    timeframe: str,
    market: MarketDetails,
    forecasts: Iterable[history.StoredForecast],
    closes: Sequence[tuple[ServerTime, float]],
) -> Iterator[str]:
    """Yield a row for each step of each forecast."""
    places, levels = {time: place for place, (time, _) in enumerate(closes)}, len(LEVELS)
    price, prices = market.price_format, ",".join([f"%{market.forecast_format}"] * (levels + 2))
    for bar_time, model, last_close, times, means, bands, own in forecasts:
        head = f"{text_cell(symbol)},{timeframe},{format_time(bar_time)},{text_cell(model)}"
        first_step, period = (market.horizon or len(times)) - len(times) + 1, market.training_period(bar_time)
        for row, time in enumerate(times):
            step, at = first_step + row, row * levels
            # Counted in bars, as the scores are: a holiday makes the expected time wrong, and not the forecast.
            outcome = places.get(bar_time, len(closes)) + step
            actual = format(closes[outcome][1], price) if outcome < len(closes) else ""
            numbers = prices % (means[row], *bands[at : at + levels], own[at + _MEDIAN])
            yield f"{head},{step},{format_time(time)},{last_close:{price}},{numbers},{actual},{period}"
