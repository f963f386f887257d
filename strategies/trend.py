"""The `trend` strategy: plain momentum. The forecast gives only the volatility, and so the stop and the size."""

import math

from pydantic import Field

from strategies.strategy import Outlook, Strategy, with_hysteresis


class Trend(Strategy):
    name: str = "trend"
    bars: int = Field(100, ge=1, le=10_000, description="Bars over which the move is measured.")
    enter_deviations: float = Field(1.0, gt=0, description="The move that opens a position, in deviations.")

    @property
    def bars_needed(self) -> int:
        return self.bars + 1

    def decide(self, outlook: Outlook) -> tuple[int, str]:
        close, forecast = outlook.bars.close, outlook.forecast
        usual = forecast.deviation * math.sqrt(self.bars / forecast.horizon)
        momentum = float(close[-1] - close[-self.bars_needed]) / usual
        facts = f"moved {momentum:+z.2f} deviations in {self.bars} bars"
        return with_hysteresis(outlook.held, momentum, abs(momentum), self.enter_deviations, 0, facts)
