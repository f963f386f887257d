"""The `trend` strategy: plain momentum. The forecast gives only the volatility, and so the stop and the size.

The `edge` strategy: trade only when the calibrated forecast expects more than the trade costs.

The `follow` strategy: hold the side that the model itself leans to, whether or not it has earned trust.
"""

import math
from typing import Self

from pydantic import Field, model_validator

from strategies.strategy import Outlook, Strategy, with_hysteresis


class Follow(Strategy):
    """The edge is the model's own median move less its sampling error, in deviations of the calibrated forecast."""

    name: str = "follow"
    enter_edge: float = Field(0.25, gt=0, description="Edge that opens a position, after its sampling error and costs.")
    exit_edge: float = Field(0.0, description="A position is closed once its edge is no longer above this.")

    @model_validator(mode="after")
    def _exits_below_entry(self) -> Self:
        if self.exit_edge > self.enter_edge:
            raise ValueError("exit_edge is above enter_edge, so a position would close as soon as it opened")
        return self

    def decide(self, outlook: Outlook) -> tuple[int, str]:
        own, deviation = outlook.forecast.own or outlook.forecast, outlook.forecast.deviation
        edge, net = own.clear_move / deviation, (abs(own.clear_move) - outlook.cost) / deviation
        if own.move_noise and not edge:
            facts = f"the model's move of {own.move / deviation:+z.2f} deviations is within its sampling error"
        else:
            facts = f"edge {edge:+z.2f}{' clear of sampling error' if own.move_noise else ''}, {net:z.2f} after costs"
        return with_hysteresis(outlook.held, edge, net, self.enter_edge, self.exit_edge, facts)


class Edge(Strategy):
    name: str = "edge"
    cost_multiple: float = Field(1.5, ge=1, description="Expected move that opens a position, in round-trip costs.")

    def decide(self, outlook: Outlook) -> tuple[int, str]:
        forecast = outlook.forecast
        move = forecast.clear_move  # all of a calibrated move, which was shrunk to the share that has come true
        if not move and (evidence := forecast.evidence):
            facts = (
                f"{forecast.model} has not shown that it can call direction "
                f"(t = {evidence.direction_t:z.1f} over {evidence.outcomes:,} outcomes), so no move is expected"
            )
        else:
            expected, cost = (10_000 * distance / forecast.last_close for distance in (move, outlook.cost))
            facts = f"expects {expected:+z.1f} basis points, and a trade costs {cost:.1f}"
        return with_hysteresis(outlook.held, move, abs(move), self.cost_multiple * outlook.cost, 0, facts)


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
