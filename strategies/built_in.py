"""The strategies that come with Barcast."""

import math
from typing import Self

from pydantic import Field, model_validator

from strategies.strategy import Outlook, Strategy


def with_hysteresis(
    held: int, strength: float, net: float, enter_at: float, exit_at: float, facts: str
) -> tuple[int, str]:
    """Keep a side while the signed `strength` is past `exit_at`. Take one when its `net` size reaches `enter_at`.

    `facts` ends in the unit of both thresholds.
    """
    if held and held * strength > exit_at:
        return held, f"hold: {facts}, and over {exit_at:.3g} keeps the position"
    if strength and net >= enter_at:
        side = 1 if strength > 0 else -1
        return side, f"{'buy' if side > 0 else 'sell'}: {facts}, and {enter_at:.3g} is needed"
    if held:
        return 0, f"close: {facts}, and a {_direction(held)} of over {exit_at:.3g} is needed to hold"
    return 0, f"no trade: {facts}, and {enter_at:.3g} is needed"


def _direction(move: float) -> str:
    return "rise" if move > 0 else "fall" if move < 0 else "move"


class Follow(Strategy):
    """Holds the side that the model itself predicts, even if the model has never been shown to be right.

    The edge is the model's own median move less its sampling error, in deviations of the calibrated forecast.
    """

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
            clear = " beyond its sampling error" if own.move_noise else ""
            facts = f"the expected {_direction(edge)} is {abs(edge):.2f} deviations{clear}, or {net:z.2f} after costs"
        return with_hysteresis(outlook.held, edge, net, self.enter_edge, self.exit_edge, facts)


class Edge(Strategy):
    """Trades only when the calibrated forecast expects more than the trade costs."""

    name: str = "edge"
    cost_multiple: float = Field(1.5, ge=1, description="Expected move that opens a position, in round-trip costs.")

    def decide(self, outlook: Outlook) -> tuple[int, str]:
        forecast = outlook.forecast
        move = forecast.clear_move  # all of a calibrated move, which was shrunk to the share that has come true
        if not move and (evidence := forecast.evidence):
            return 0, (
                f"{'close' if outlook.held else 'no trade'}: {forecast.model} has not shown that it can call direction "
                f"(t = {evidence.direction_t:z.1f} over {evidence.outcomes:,} outcomes), so no move is expected"
            )
        expected, cost = (10_000 * distance / abs(forecast.last_close) for distance in (move, outlook.cost))
        facts = f"a trade costs {cost:.1f} basis points, the expected {_direction(move)} is {abs(expected):.1f}"
        return with_hysteresis(outlook.held, expected, abs(expected), self.cost_multiple * cost, 0, facts)


class Trend(Strategy):
    """Plain momentum. The forecast gives only the volatility, and so the stop-loss and the size."""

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
        facts = f"the {_direction(momentum)} over {self.bars} bars is {abs(momentum):.2f} deviations"
        return with_hysteresis(outlook.held, momentum, abs(momentum), self.enter_deviations, 0, facts)
