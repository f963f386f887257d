"""The plots of the reports and the dashboard, as Plotly figures. The page gives them its font and text colour."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from bridge.reporting.metrics import Curve, drawdowns
from core.arrays import Floats, Ints
from core.market.clock import DAY, ServerTime, format_time
from core.models.charts import FALLING, FORECAST, RISING, SAMPLED, Figure, plain_text

if TYPE_CHECKING:
    from core.evaluation.scores import Estimate

_MOST_SPANS = 1500  # about a screen's width in pixels
# These read on a white page and on a dark one.
_GREY, _AMBER, _GRID, _ZERO = "#8b96a8", "#c48a24", "rgba(128,140,160,0.16)", "rgba(128,140,160,0.5)"
_MODEL_COLOURS = (FORECAST, RISING, SAMPLED, FALLING, "#22a6c7", "#d861b0")
_BASELINE_COLOURS = {"random-walk": _GREY, "garch": _AMBER}
_AXIS = {"gridcolor": _GRID, "zerolinecolor": _ZERO, "automargin": True, "ticklabelstandoff": 4}
_LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
_LAYOUT: Figure = {"margin": {"l": 10, "r": 10, "t": 26, "b": 10}, "legend": _LEGEND, "hovermode": "x unified"}
_PERCENT = {"tickformat": ".3~%", "hoverformat": "+.2%"}


def outline(values: Floats) -> list[int]:
    """Return the ends, and the highest and lowest point of each short span, so that thinning hides no peak or dip."""
    size, kept = -(-len(values) // _MOST_SPANS), {0, len(values) - 1}
    for first in range(0, len(values), size):
        span = values[first : first + size]
        kept |= {first + int(np.argmin(span)), first + int(np.argmax(span))}
    return sorted(kept)


def line(name: str, x: list[str], values: Floats, colour: str, width: float) -> Figure:
    points = {"x": x, "y": [float(f"{value:.10g}") for value in values.tolist()]}
    return {"type": "scatter", "mode": "lines", "name": name, "line": {"color": colour, "width": width}} | points


def time_line(name: str, times: Ints, values: Floats, colour: str, width: float) -> Figure:
    kept = outline(values)
    return line(name, [format_time(time) for time in times[kept].tolist()], values[kept].round(5), colour, width)


def equity_plot(lines: Sequence[Figure], times: Ints, falls: Floats) -> Figure:
    """The `lines` in an upper panel, over the drawdown at each time."""
    fill = {"yaxis": "y2", "fill": "tozeroy", "fillcolor": "rgba({},{},{},0.16)".format(*bytes.fromhex(FALLING[1:]))}
    hours = {"dtickrange": [None, 1000 * DAY - 1], "value": "%H:%M<br>%d %b"}  # with the year, they overlap on a phone
    axes = {
        "xaxis": {"type": "date", "anchor": "y2", "tickangle": 0, "tickformatstops": [hours]},
        "yaxis": {"domain": [0.3, 1]},
        "yaxis2": _PERCENT | {"domain": [0, 0.23], "nticks": 4, "range": [-max(1.08 * float(falls.max()), 1e-4), 0]},
    }
    return {"data": [*lines, time_line("Drawdown", times, -falls, FALLING, 1) | fill], "layout": axes}


def growth_plot(equity: Curve, holding: Curve, trained_until: ServerTime | None) -> Figure:
    """The return beside that of holding, over the drawdown. The training period is shaded."""
    lines = [
        time_line("Holding", holding.times, holding.values / holding.values[0] - 1, _GREY, 1.2) | {"legendrank": 2},
        time_line("Strategy", equity.times, equity.values / equity.values[0] - 1, FORECAST, 1.8) | {"legendrank": 1},
    ]
    figure = equity_plot(lines, equity.times, drawdowns(equity.values))
    layout = _LAYOUT | {name: _AXIS | axis for name, axis in figure["layout"].items()}
    layout["yaxis"] |= _PERCENT
    since, until = int(equity.times[0]), int(equity.times[-1])
    if trained_until is not None and trained_until >= since:
        span = {"x0": format_time(since), "x1": format_time(min(trained_until, until))}
        label = {"text": "Training period: no evidence", "textposition": "top left", "font": {"color": _AMBER}}
        shade = {"fillcolor": "rgba(246,190,80,0.09)", "line": {"width": 0}, "label": label}
        layout["shapes"] = [{"type": "rect", "yref": "paper", "y0": 0, "y1": 1} | span | shade]
    return figure | {"layout": layout}


def random_plot(profit: float, random_profits: Floats, currency: str) -> Figure:
    profit = round(profit, 2)
    runs = {"type": "histogram", "x": random_profits.round(2).tolist(), "nbinsx": 50, "name": ""}
    at = {"x0": profit, "x1": profit, "yref": "paper", "y0": 0, "y1": 1}
    name = {"x": profit, "y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    title = {"text": f"Profit at bar opens after costs, {plain_text(currency)}", "font": {"size": 12}}
    layout = _LAYOUT | {
        "bargap": 0.08,
        "hovermode": "x",
        "xaxis": _AXIS | {"title": title, "tickformat": ",", "zeroline": False},
        "yaxis": _AXIS | {"title": {"text": "Random runs", "font": {"size": 12}}},
        "shapes": [{"type": "line", "line": {"color": FORECAST, "width": 2.5}} | at],
        "annotations": [name | {"text": "Strategy", "font": {"color": FORECAST}}],
    }
    return {"data": [runs | {"marker": {"color": _GREY}}], "layout": layout}


def steps_plot(scores: Sequence[tuple[str, "Estimate"]], target: float) -> Figure:
    """Each model's score at each step of the horizon, with its interval, beside the level to meet."""
    colours, traces = cycle(_MODEL_COLOURS), []
    steps = np.arange(1, len(scores[0][1].value) + 1)
    for place, (name, (value, low, high, _)) in enumerate(scores):
        colour = _BASELINE_COLOURS.get(name) or next(colours)
        aside = 0.4 * ((place + 0.5) / len(scores) - 0.5)  # so that the intervals do not hide each other
        bars = {"array": _plain(high - value), "arrayminus": _plain(value - low), "thickness": 1, "width": 0}
        traces.append(
            {"type": "scatter", "mode": "lines+markers", "name": plain_text(name), "error_y": bars}
            | {"x": (steps + aside).tolist(), "y": _plain(value), "line": {"color": colour, "width": 1.6}}
        )
    level = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": target, "y1": target}
    ticks = {"dtick": -(-len(steps) // 12), "hoverformat": ".0f", "range": [0.5, len(steps) + 0.5], "showgrid": False}
    layout = _LAYOUT | {
        "showlegend": True,
        "hovermode": "closest",
        "xaxis": _AXIS | ticks | {"title": {"text": "Bars ahead", "font": {"size": 12}}},
        "yaxis": _AXIS | {"tickformat": ".2~%", "hoverformat": ".1%", "zeroline": False},
        "shapes": [level | {"line": {"color": _GREY, "width": 1.4, "dash": "dash"}}],
    }
    return {"data": traces, "layout": layout}


def _plain(values: Floats) -> list[float]:
    return list(values.round(5).tolist())
