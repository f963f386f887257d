"""What a caller may ask of a forecast, with the defaults and the limits."""

import math
import struct
import zlib
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple, TypedDict

from core.errors import BarcastError
from core.market.clock import MINUTE, ServerTime
from core.market.timeframes import Timeframe

_WHOLE_NUMBER_LIMITS = {
    "lookback": (2, 100_000),
    "horizon": (1, 1_000),
    "context": (2, 8_192),
    "paths": (1, 10_000),
    "top_k": (0, 1 << 24),
    "seed": (0, (1 << 64) - 1),
}


class OptionKeywords(TypedDict, total=False):
    """`ForecastOptions`, as the keywords of `Forecaster.forecast`."""

    lookback: int | None
    horizon: int | None
    context: int | None
    paths: int
    temperature: float
    top_k: int
    top_p: float
    seed: int
    raw: bool


@dataclass(frozen=True)
class ForecastOptions:
    """None leaves the choice to the model. Models that do not sample read only `lookback` and `horizon`."""

    lookback: int | None = None
    horizon: int | None = None
    context: int | None = None  # the longest window that the model attends to
    paths: int = 32
    # Cooler or truncated sampling gives bands that are far too narrow, so neither is the default.
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0  # 0 keeps every token
    top_p: float = 1.0
    seed: int = 0
    raw: bool = False  # the model's own output, unrepaired

    def __post_init__(self) -> None:
        for name, (least, most) in _WHOLE_NUMBER_LIMITS.items():
            value = getattr(self, name)
            if value is None and getattr(ForecastOptions, name) is None:
                continue
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                raise BarcastError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
        if not (isinstance(self.temperature, Real) and 0 <= self.temperature <= 100):
            raise BarcastError(f"temperature must be from 0 (greedy) to 100, not {self.temperature}.")
        if not (isinstance(self.top_p, Real) and 0 < self.top_p <= 1):
            raise BarcastError(f"top_p must be above 0 and at most 1, not {self.top_p}.")

    def seeded_by(self, last_time: ServerTime, last_close: float) -> "ForecastOptions":
        """Mix the newest bar into the seed, so that history, paper and live draw the same paths from the same bars."""
        return replace(self, seed=zlib.crc32(struct.pack("<Qqd", self.seed, last_time, last_close)))


class Window(NamedTuple):
    lookback: int
    horizon: int


# The Kronos paper's settings (arXiv:2508.02739), by the length of a bar in minutes.
_PAPER_WINDOWS = {
    5: Window(480, 96),
    10: Window(240, 48),
    15: Window(160, 32),
    20: Window(120, 24),
    40: Window(90, 24),
    60: Window(80, 12),
    120: Window(60, 12),
    240: Window(90, 18),
    1440: Window(40, 12),
}


def paper_window(timeframe: Timeframe) -> Window:
    """Return the paper's window for the bar length nearest in ratio to `timeframe`."""
    nearest = min(_PAPER_WINDOWS, key=lambda minutes: abs(math.log(minutes * MINUTE / timeframe.seconds)))
    return _PAPER_WINDOWS[nearest]
