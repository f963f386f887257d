"""What every strategy is: its settings, and one method that picks a side. Stops, size and limits come after it."""

import traceback
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from core.errors import BarcastError
from strategies.parameters import Parameters

if TYPE_CHECKING:
    from core.market.bars import Bars
    from core.models.forecast import Forecast


@dataclass(frozen=True, slots=True)
class Outlook:
    bars: "Bars"  # closed, and at least `bars_needed` of them
    forecast: "Forecast"  # calibrated. Its `own` is the model's own view.
    held: int  # 1 long, -1 short, 0 flat
    cost: float  # of a round trip, as a price distance


class View(NamedTuple):
    direction: int
    stop_distance: float
    reason: str


class Strategy(Parameters):
    name: str = Field(description="follow, edge, trend, or your own as FILE.py:Class.")
    stop_deviations: float = Field(1.5, gt=0, le=100, description="Stop distance, in deviations of the forecast.")
    reward_to_risk: float | None = Field(None, gt=0, le=100, description="Take-profit, in stop distances.")
    trailing_stop: bool | None = Field(None, description="Move the stop-loss after the price at each signal.")

    @property
    def trails(self) -> bool:
        """Unless the settings say, only a built-in strategy trails, and only without a take-profit."""
        if self.trailing_stop is not None:
            return self.trailing_stop
        return self.reward_to_risk is None and type(self).__module__.startswith("strategies.")

    @property
    def bars_needed(self) -> int:
        return 1

    @abstractmethod
    def decide(self, outlook: Outlook) -> tuple[int, str]:
        """Return the side to hold (1, -1 or 0) and why. It must depend on `outlook` and the settings alone."""

    def view(self, outlook: Outlook) -> View:
        if (deviation := outlook.forecast.deviation) <= 0:
            return View(0, 0.0, "the forecast has no spread to set a stop by")
        try:
            decision = self.decide(outlook)
        except Exception as error:
            line = traceback.extract_tb(error.__traceback__)[1].lineno
            raise BarcastError(
                f"The strategy {self.name} failed on line {line}. {type(error).__name__}: {error}"
            ) from error
        match decision:
            case (side, str() as reason) if side in (-1, 0, 1):
                return View(int(side), self.stop_deviations * deviation, reason[:200])
            case other:
                raise BarcastError(f"{self.name} must return a side (1, -1 or 0) and a reason, not {other!r}.")
