"""How the page shows things: the filters that spell its numbers, and its Plotly figures.

None stands for a figure that has nothing to show yet.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
from markupsafe import Markup, escape

from bridge.journal.views import EntryState
from bridge.reporting.dashboard.account import History
from bridge.reporting.dashboard.market import MarketView, TrackRecord
from bridge.reporting.plots import equity_plot, line, time_line
from bridge.reporting.wording import format_holding, format_minute, format_price
from core.market.clock import format_time
from core.models.charts import (
    FALLING,
    FORECAST,
    RISING,
    SAMPLED,
    Figure,
    bars_figure,
    forecast_figure,
    plain_text,
    price_decimals,
    time_axis,
    time_labels,
)
from core.models.forecast import LEVELS

_GREY, _AMBER = "#6f7b8f", "#e09a1a"


def price(value: float) -> str:
    """A price that the broker was given or gave, with every digit that it has."""
    needed = len(format_price(value).partition(".")[2])
    return _minus(f"{value:,.{max(needed, min(price_decimals(value), 5))}f}")


def with_commands(message: str) -> Markup:
    """Messages are written for a console, with commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def unfilled(entry: EntryState | None) -> str:
    """Why a decision to enter is no trade, or ""."""
    if entry is None or entry.status == "filled":
        return ""
    heading = {"waiting": "Waiting to enter", "unconfirmed": "Entry sent, not yet confirmed"}
    return heading.get(entry.status, f"Entry {entry.status}") + (
        f": {entry.why.removesuffix('.')}." if entry.why else "."
    )


def _minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


FILTERS: dict[str, Callable[..., str]] = {
    "money": lambda amount: _minus(f"{amount:z,.2f}"),
    "gain": lambda amount: _minus(f"{amount:+z,.2f}"),
    "share": lambda share, decimals=1: _minus(f"{share:z.{decimals}%}"),
    "change": lambda share, decimals=2: _minus(f"{share:+z.{decimals}%}"),
    "count": lambda count: f"{count:,}",
    "side": format_holding,
    "tone": lambda number: "up" if number > 0 else "down" if number < 0 else "flat",
    "near": lambda value: _minus(f"{value:,.{price_decimals(value)}f}"),
    "price": price,
    "unfilled": unfilled,
    "with_commands": with_commands,
    "minute": format_minute,
    "second": format_time,
}


def prices(view: MarketView, candles: int) -> Figure | None:
    if (bars := view.bars) is None:
        return None
    # A forecast that the bars have outrun must not hide the newest of them.
    if view.forecast and (view.is_earlier or view.forecast.times[-1] >= bars.time[-1]):
        figure = forecast_figure(view.forecast, bars, history=candles, title="")
    else:
        figure = bars_figure(bars[-candles:])
    figure["data"] += _fill_markers(view, figure["layout"]["xaxis"]["categoryarray"])
    levels, places = list(_levels(view)), len(figure["layout"]["xaxis"]["categoryarray"])
    figure["layout"]["xaxis"]["range"] = [-1, places]
    figure["layout"]["shapes"] = [_level(level, colour, "dash") for _, level, colour in levels]
    figure["layout"]["annotations"] = [
        {"text": f"{name} {price(level)}", "y": level, "bgcolor": colour, "font": {"color": "#fff", "size": 11}}
        | {"xref": "paper", "x": 0, "xanchor": "left", "showarrow": False}
        for name, level, colour in levels
    ]
    return figure


def outcomes(record: TrackRecord | None, candles: int) -> Figure | None:
    if not record:
        return None
    times, closes = record.bars.time[record.targets][-candles:], record.bars.close[record.targets][-candles:]
    x, is_outside, decimals = time_labels(times), ~record.is_inside[-candles:], price_decimals(closes[-1])
    low, median, high = (record.quantiles[-candles:, LEVELS.index(level)] for level in (0.1, 0.5, 0.9))
    band = {"fill": "tonexty", "fillcolor": "rgba(59,127,240,0.25)", "legendgroup": "band"}
    misses = {"x": np.array(x)[is_outside].tolist(), "mode": "markers", "marker": {"color": FALLING, "size": 6}}
    traces = [
        line("80% band, low", x, low, FORECAST, 0) | {"showlegend": False, "legendgroup": "band"},
        line("80% band", x, high, FORECAST, 0) | band,
        line("Median", x, median, FORECAST, 1),
        line("Close", x, closes, _GREY, 1.8) | {"meta": "ink"},
        line("Outside the band", x, closes[is_outside], FALLING, 0) | misses | {"hoverinfo": "skip"},
    ]
    spelling = dict.fromkeys(("tickformat", "hoverformat"), f",.{decimals}f")
    axes = {"xaxis": time_axis(times) | {"range": [-1, len(x)]}, "yaxis": spelling}
    return {"data": traces, "layout": axes}


def scores(record: TrackRecord | None) -> Figure | None:
    if not record or len(coverage := record.rolling_coverage) < 2:
        return None
    times, skill = record.bars.time[record.targets][-len(coverage) :], record.rolling_skill
    x, percent = time_labels(times), {"tickformat": ".1~%", "hoverformat": ".1%", "nticks": 4}
    traces = [
        line("Coverage of the 80% band", x, coverage, FORECAST, 1.8),
        line("Skill over a random walk", x[len(x) - len(skill) :], skill, SAMPLED, 1.8) | {"yaxis": "y2"},
    ]
    layout = {
        "xaxis": time_axis(times) | {"anchor": "y2"},
        "yaxis": percent | {"domain": [0.56, 1], "autorangeoptions": {"include": [0.72, 0.88]}},
        "yaxis2": percent | {"domain": [0, 0.44], "autorangeoptions": {"include": [-0.02, 0.02]}},
        "shapes": [_level(0.8, _GREY, "dot"), _level(0, _GREY, "dot") | {"yref": "y2"}],
    }
    return {"data": traces, "layout": layout}


def equity(history: History) -> Figure | None:
    if len(history.times) < 2:
        return None
    curve = time_line("Equity", history.times, history.equity.round(2), FORECAST, 1.8)
    figure = equity_plot([curve], history.times, history.drawdowns)
    figure["layout"]["xaxis"] |= {"nticks": 6, "hoverformat": "%Y-%m-%d %H:%M"}
    figure["layout"]["yaxis"] |= {"tickformat": ",~f", "hoverformat": ",.2f"}
    return figure


def _fill_markers(view: MarketView, places: list[str]) -> list[Figure]:
    """A fill goes on the bar that it came in, which may be the forming one."""
    opens = np.array(places, "datetime64[s]").astype(np.int64)
    rows = (opens.searchsorted([fill.time for fill in view.fills], "right") - 1).tolist()
    traces, placed = [], [(fill, places[row]) for fill, row in zip(view.fills, rows, strict=True) if row >= 0]
    for name, side, symbol, colour in (("Buy", 1, "triangle-up", RISING), ("Sell", -1, "triangle-down", _AMBER)):
        if chosen := [(fill, x) for fill, x in placed if fill.lots * side > 0]:
            deeds = ((fill, "to open" if fill.opens else f"to close ({fill.cause})") for fill, _ in chosen)
            traces.append(
                {"type": "scatter", "mode": "markers", "name": name, "hoverinfo": "text", "meta": "outlined"}
                | {"x": [x for _, x in chosen], "y": [fill.price for fill, _ in chosen]}
                | {"text": [plain_text(f"{name} {abs(f.lots):g} at {price(f.price)} {deed}") for f, deed in deeds]}
                | {"marker": {"symbol": symbol, "size": 11, "color": colour}}
            )
    return traces


def _levels(view: MarketView) -> Iterator[tuple[str, float, str]]:
    for held in view.held:
        yield "Entry", held.open_price, _GREY
        if held.stop:
            yield "Stop", held.stop, FALLING
        if held.take_profit:
            yield "Take-profit", held.take_profit, RISING


def _level(value: float, colour: str, dash: str) -> Figure:
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    return across | {"y0": value, "y1": value, "line": {"color": colour, "width": 1, "dash": dash}}
