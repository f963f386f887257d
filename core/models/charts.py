"""A forecast as a Plotly figure. The figure is plain data, so drawing one imports no plotting library."""

import html
import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from core.arrays import Floats, Times
from core.market.bars import PRICES, Bars

if TYPE_CHECKING:
    from core.models.forecast import Forecast

Figure: TypeAlias = dict[str, Any]

# These read on a white page and on a dark one.
RISING, FALLING, FORECAST, SAMPLED = "#17a07e", "#e0524a", "#3b7ff0", "#9a6fe0"

_BANDS = ((0.1, 0.9, 0.18), (0.25, 0.75, 0.24))  # the levels, and the opacity
_MOST_TICKS = 6  # as many as fit on a phone
# Coarsest first: the period whose first bar gets a tick, and how the tick is spelt.
_TICKS = (("Y", "%Y"), ("M", "%b %Y"), ("D", "%d %b"), ("h", "%H:%M"), ("m", "%H:%M"))


def forecast_figure(
    forecast: "Forecast", bars: Bars | None = None, *, history: int = 96, paths: int = 16, title: str | None = None
) -> Figure:
    """Draw the fan and up to `paths` sampled paths, after the last `history` of the bars that led to them.

    Bars from within the horizon are drawn too, to show what happened. `title=""` leaves the title out.
    """
    before = 0 if bars is None else int(bars.time.searchsorted(forecast.times[0]))
    if bars is not None:
        bars = bars[max(0, before - history) : int(bars.time.searchsorted(forecast.times[-1], "right"))]
    times = forecast.times if bars is None else np.union1d(bars.time, forecast.times)
    known = times[times < forecast.times[0]]
    start = time_labels(known[-1:]) or ["last close"]
    decimals = price_decimals(forecast.last_close)
    traces = _fan(forecast, start + time_labels(forecast.times), paths, decimals)
    layout = _layout(times, decimals)
    if not len(known):
        layout["xaxis"]["categoryarray"].insert(0, start[0])
    if title is None:
        market = "" if bars is None else f"{bars.symbol} {bars.timeframe}: ".lstrip()
        title = f"{market}{forecast.model}, {forecast.horizon} bars ahead"
    if title:
        layout["title"] = {"text": plain_text(title), "x": 0, "xref": "paper", "font": {"size": 15}}
        layout["margin"]["t"] = 44
    return {"data": ([_candles(bars)] if bars else []) + traces, "layout": layout}


def bars_figure(bars: Bars) -> Figure:
    """Draw the candles alone. There must be at least one."""
    return {"data": [_candles(bars)], "layout": _layout(bars.time, price_decimals(float(bars.close[-1])))}


def time_labels(times: Times) -> list[str]:
    """Return the places of `times` on these figures' axis, which counts bars so that a weekend leaves no hole."""
    return [str(label).replace("T", " ") for label in np.datetime_as_string(times, "m")]


def time_axis(times: Times) -> Figure:
    """Return an axis with one place for each of `times`, which must rise."""
    labels, ticks = time_labels(times), _ticks(times)
    order = {"type": "category", "categoryorder": "array", "categoryarray": labels}
    return order | {"tickvals": [labels[index] for index in ticks], "ticktext": list(ticks.values()), "tickangle": 0}


def price_decimals(price: float) -> int:
    """Six figures, which is how most brokers quote."""
    return max(0, 5 - math.floor(math.log10(abs(price)))) if price and math.isfinite(price) else 2


def plain_text(text: str) -> str:
    """Plotly reads some HTML in any text, `$` as the start of TeX, and `%{` as a template."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def _candles(bars: Bars) -> Figure:
    prices = {name: getattr(bars, name).tolist() for name in PRICES}
    sides = {
        side: {"line": {"color": colour, "width": 1}, "fillcolor": colour}
        for side, colour in (("increasing", RISING), ("decreasing", FALLING))
    }
    return {"type": "candlestick", "name": "Price", "showlegend": False, "x": time_labels(bars.time)} | prices | sides


def _fan(forecast: "Forecast", x: list[str], paths: int, decimals: int) -> list[Figure]:
    def from_last_close(closes: Floats) -> list[float | None]:
        rounded = np.append(forecast.last_close, closes).round(decimals + 1).tolist()
        return [close if math.isfinite(close) else None for close in rounded]  # JSON has no NaN

    line, traces = {"type": "scatter", "mode": "lines", "x": x}, []
    for low, high, opacity in _BANDS:
        name = f"{high - low:.0%} band"
        lows, highs = from_last_close(forecast.quantile(low)), from_last_close(forecast.quantile(high))
        edge = line | {"line": {"width": 0, "color": FORECAST}, "legendgroup": name}
        span = f"{name}: %{{customdata:,.{decimals}f}} to %{{y:,.{decimals}f}}<extra></extra>"
        fill = {"fill": "tonexty", "fillcolor": f"rgba(59,127,240,{opacity})", "hovertemplate": span}
        traces.append(edge | {"name": f"{name}, low", "y": lows, "showlegend": False, "hoverinfo": "skip"})
        traces.append(edge | fill | {"name": name, "y": highs, "customdata": lows})
    if paths and (sampled := forecast.sampled_closes) is not None:
        name = "Model's own paths, before calibration" if forecast.own else "Model's own paths"
        # One trace for all, with a gap after each path.
        points = {
            "x": [*x, None] * len(sampled[:paths]),
            "y": [close for path in sampled[:paths] for close in (*from_last_close(path), None)],
        }
        thin = {"line": {"width": 0.8, "color": SAMPLED}, "opacity": 0.55, "hoverinfo": "skip"}
        traces.append(line | points | thin | {"name": name})
    median = {"name": "Median", "y": from_last_close(forecast.quantile(0.5)), "line": {"width": 2, "color": FORECAST}}
    return [*traces, line | median]


def _layout(times: Times, decimals: int) -> Figure:
    grid = {"gridcolor": "rgba(128,140,160,0.16)", "zeroline": False, "automargin": True}
    return {
        "font": {"family": "system-ui, 'Segoe UI', Inter, sans-serif", "size": 12},
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "x unified",
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 0,
            "yref": "container",
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "xaxis": grid | time_axis(times) | {"rangeslider": {"visible": False}},
        "yaxis": grid | {"side": "right", "tickformat": f",.{decimals}f", "hoverformat": f",.{decimals}f"},
    }


def _ticks(times: Times) -> dict[int, str]:
    """Label the first bar of each year, month, day, hour or minute: the coarsest of which there are a few."""
    starts, spelling = np.arange(len(times)), "%d %b %H:%M"
    for unit, candidate in _TICKS:
        periods = times.astype(f"datetime64[{unit}]")
        if len(changes := np.flatnonzero(periods[1:] != periods[:-1]) + 1) >= 3:
            starts, spelling = changes, candidate
            break
    ticks: dict[int, str] = {}
    for index in starts.tolist():
        if not ticks or index - max(ticks) >= len(times) / _MOST_TICKS:
            is_new_day = not ticks or times[index].item().date() != times[max(ticks)].item().date()
            ticks[index] = times[index].item().strftime(spelling + "<br>%d %b" * (spelling == "%H:%M" and is_new_day))
    return ticks
