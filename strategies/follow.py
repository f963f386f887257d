"""The `follow` strategy: hold the side that the model itself leans to, whether or not it has earned trust."""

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
