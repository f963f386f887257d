"""How a period went, beside holding the markets and beside entering at random."""

from dataclasses import dataclass

import numpy as np

from bridge.backtest.curves import Curve, Sharpe, day_ends, holding_curve, sharpe_with_interval
from bridge.backtest.plan import Plan
from bridge.backtest.trades import total_costs
from bridge.trades import Costs, Trade
from core.arrays import Floats
from core.servertime import ServerTime
from strategies.account import Cause

RANDOM_RUNS = 1000


@dataclass(frozen=True, eq=False)
class Performance:
    since: ServerTime
    days: int
    equity: Curve
    sharpe: Sharpe | None
    holding: Curve
    holding_sharpe: Sharpe | None
    trades: list[Trade]  # those that opened in the period
    profit_at_opens: float  # theirs, priced as the random ones are
    random_profits: Floats  # [RANDOM_RUNS]

    @property
    def profit(self) -> float:
        return round(sum(trade.profit for trade in self.trades), 2)

    @property
    def costs(self) -> Costs:
        return total_costs(self.trades)

    @property
    def won(self) -> int:
        return sum(trade.profit > 0 for trade in self.trades if trade.close_time is not None)

    @property
    def random_better(self) -> float | None:
        """The share of the random runs that did at least as well."""
        return float(np.mean(self.random_profits >= self.profit_at_opens)) if self.trades else None


def measure(plan: Plan, equity: Curve, trades: list[Trade], since: ServerTime) -> Performance:
    equity, ends = equity.since(since), day_ends(plan, since)
    holding, trades = holding_curve(plan, equity.times), [trade for trade in trades if trade.open_time >= since]
    return Performance(
        since,
        len(ends),
        equity,
        sharpe_with_interval(equity, ends),
        holding,
        sharpe_with_interval(holding, ends),
        trades,
        *_beside_random(plan, trades, since),
    )


def _beside_random(plan: Plan, trades: list[Trade], since: ServerTime) -> tuple[float, Floats]:
    """Return the profit of the trades where they were, and in each run that moves them to random bars.

    They keep their sides, so a market that only rose is no skill. All are priced at opens: a stop that fills at its own
    price beats chance in bars that hide the jumps within them, and the random trades have no stops to do the same.
    """
    random, profits = np.random.default_rng(0), np.zeros(1 + RANDOM_RUNS)
    markets = {}
    for track in plan.played:
        bars = track.bars[max(plan.first_signal(track) + 1, int(track.bars.seconds.searchsorted(since))) :]
        markets[bars.symbol] = bars.seconds, np.append(bars.open, bars.close[-1:])
    for trade in trades:
        times, prices = markets[trade.symbol]
        within_bar = trade.exit in (Cause.STOP, Cause.TAKE_PROFIT)
        first = times.searchsorted(trade.open_time)
        held = (len(times) if trade.close_time is None else times.searchsorted(trade.close_time + within_bar)) - first
        starts = np.append(first, random.integers(len(prices) - held, size=RANDOM_RUNS))
        profits += trade.value * (prices[starts + held] / prices[starts] - 1) - sum(trade.costs)
    return float(profits[0]), profits[1:]
