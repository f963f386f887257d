"""What a replay knows of a market, and its journal does not."""

from dataclasses import dataclass
from functools import cached_property

from core.forecaster import Forecaster
from core.servertime import ServerTime

_SAW = {True: "yes", False: "no", None: "unknown"}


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
