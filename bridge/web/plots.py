"""The plots of a backtest's report, as Plotly figures."""

from typing import Any, TypeAlias

import numpy as np

from bridge.backtest.performance import Performance
from core.arrays import Floats, Ints
from core.servertime import ServerTime, format_time

Figure: TypeAlias = dict[str, Any]

_MOST_SPANS = 1500  # about a screen's width in pixels
_BLUE, _GREY, _RED, _AMBER, _GRID = "#1d5fd1", "#98a2b3", "#c4372d", "#b7791f", "#edf0f4"


def growth_plot(period: Performance, trained_until: ServerTime | None) -> Figure:
    """The return beside that of holding, over the drawdown. The training period is shaded."""
    equity, holding = period.equity, period.holding
    fill = {"yaxis": "y2", "fill": "tozeroy", "fillcolor": "rgba(196,55,45,0.14)", "showlegend": False}
    traces = [
        _line("Holding", holding.times, holding.values / holding.values[0] - 1, _GREY, 1.2),
        _line("Strategy", equity.times, equity.values / equity.values[0] - 1, _BLUE, 1.8),
        _line("Drawdown", equity.times, -equity.drawdowns, _RED, 1) | fill,
    ]
    percent = {"tickformat": ".1~%", "hoverformat": "+.2%", "gridcolor": _GRID, "zerolinecolor": "#c9d0da"}
    layout = _layout(460) | {
        "hovermode": "x unified",
        "legend": {"orientation": "h", "x": 0, "y": 1.08, "traceorder": "reversed"},
        "xaxis": {"type": "date", "anchor": "y2", "gridcolor": _GRID},
        "yaxis": percent | {"domain": [0.3, 1], "title": {"text": "Return"}},
        "yaxis2": percent | {"domain": [0, 0.23], "nticks": 4, "title": {"text": "Drawdown"}},
    }
    if trained_until is not None and trained_until >= period.since:
        span = {"x0": format_time(period.since), "x1": format_time(min(trained_until, int(equity.times[-1])))}
        label = {"text": "Training period: no evidence", "textposition": "top left", "font": {"color": _AMBER}}
        shade = {"fillcolor": "rgba(246,190,80,0.13)", "line": {"width": 0}, "label": label}
        layout["shapes"] = [{"type": "rect", "yref": "paper", "y0": 0, "y1": 1} | span | shade]
    return {"data": traces, "layout": layout}


def random_plot(period: Performance, currency: str) -> Figure:
    profit = round(period.profit_at_opens, 2)
    runs = {"type": "histogram", "x": period.random_profits.round(2).tolist(), "nbinsx": 50, "name": ""}
    at = {"x0": profit, "x1": profit, "yref": "paper", "y0": 0, "y1": 1}
    name = {"x": profit, "y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    layout = _layout(360) | {
        "bargap": 0.08,
        "xaxis": {
            "title": {"text": f"Profit at bar opens after costs, {currency}"},
            "tickformat": ",",
            "zeroline": False,
        },
        "yaxis": {"title": {"text": "Random runs"}, "gridcolor": _GRID},
        "shapes": [{"type": "line", "line": {"color": _BLUE, "width": 2.5}} | at],
        "annotations": [name | {"text": "Strategy", "font": {"color": _BLUE}}],
    }
    return {"data": [runs | {"marker": {"color": _GREY}}], "layout": layout}


def _layout(height: int) -> Figure:
    font = {"family": "system-ui, 'Segoe UI', Inter, sans-serif", "size": 12, "color": "#475467"}
    return {"height": height, "font": font, "margin": {"l": 62, "r": 10, "t": 26, "b": 44}}


def _line(name: str, times: Ints, values: Floats, colour: str, width: float) -> Figure:
    kept = outline(values)
    points = {"x": [format_time(time) for time in times[kept].tolist()], "y": values[kept].round(5).tolist()}
    return {"type": "scatter", "mode": "lines", "name": name, "line": {"color": colour, "width": width}} | points


def outline(values: Floats) -> list[int]:
    """Return the ends, and the highest and lowest point of each short span, so that thinning hides no peak or dip."""
    size, kept = -(-len(values) // _MOST_SPANS), {0, len(values) - 1}
    for first in range(0, len(values), size):
        span = values[first : first + size]
        kept |= {first + int(np.argmin(span)), first + int(np.argmax(span))}
    return sorted(kept)
