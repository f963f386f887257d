"""A single bar as plain numbers, for the code that walks through prices one bar at a time."""

from typing import NamedTuple

from core.market.clock import ServerTime


class Bar(NamedTuple):
    time: ServerTime
    open: float
    high: float
    low: float
    close: float
    spread_points: float = 0.0  # 0 is unknown
