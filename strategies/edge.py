"""The `edge` strategy: trade only when the calibrated forecast expects more than the trade costs."""

from pydantic import Field

from strategies.strategy import Outlook, Strategy, with_hysteresis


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
