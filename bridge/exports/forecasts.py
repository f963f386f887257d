"""forecasts.csv: a row for each step of each forecast."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from struct import unpack
from typing import Any

from bridge.exports.market import Described
from bridge.exports.sheets import refuse_stranger, text_cell, write_sheet
from bridge.journal import Journal
from core.bars import Bars
from core.forecast import LEVELS, Forecast, level_name
from core.forecaster import Forecaster
from core.servertime import ServerTime, format_time

COLUMNS = (
    *("symbol", "timeframe", "bar_time", "model", "step", "time", "last_close", "mean", *map(level_name, LEVELS)),
    *("own_50", "actual_close", "training_period"),
)
_MEDIAN = LEVELS.index(0.5)
_MARKET = "symbol = ? AND timeframe = ?"
_AT_ONCE = 500  # forecasts in memory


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
