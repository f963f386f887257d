"""An account's value over time, and the figures that follow from it. D: trading days."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from bridge.backtest.plan import Plan
from bridge.journal import Journal
from bridge.terminal.protocol import GRACE_SECONDS
from core.arrays import Floats, Ints
from core.servertime import DAY, ServerTime

FEWEST_DAYS = 20  # for a Sharpe ratio
RESAMPLES = 2000

_AT_ONCE = 50  # resamples in memory
_YEAR = 365.25 * DAY


class Sharpe(NamedTuple):
    """Of daily returns, annualised, over no interest."""

    value: float
    low: float  # of the 95% interval
    high: float


@dataclass(frozen=True, eq=False)
class Curve:
    """The first reading is the value before the first bar."""

    times: Ints
    values: Floats

    def at(self, times: Ints) -> Floats:
        return self.values[np.maximum(self.times.searchsorted(times, "right") - 1, 0)]

    def since(self, time: ServerTime) -> "Curve":
        later = self.times > time
        return Curve(np.append(time, self.times[later]), np.append(self.at(np.array([time])), self.values[later]))

    @property
    def gain(self) -> float:
        return float(self.values[-1] / self.values[0] - 1)

    @property
    def drawdowns(self) -> Floats:
        return np.asarray(1 - self.values / np.maximum.accumulate(self.values))

    def daily_returns(self, day_ends: Ints) -> Floats:
        """A ruined account has no more returns. [D]."""
        values = np.append(self.values[0], self.at(day_ends))
        return np.divide(np.diff(values), values[:-1], out=np.zeros(len(day_ends)), where=values[:-1] > 0)


def equity_curve(journal: Journal, plan: Plan) -> Curve:
    times, equity = zip(*journal.query("SELECT time, equity FROM equity ORDER BY time"), strict=True)
    return Curve(np.array([times[0] - 1, *times]), np.array([plan.settings.paper.balance, *equity]))


def holding_curve(plan: Plan, times: Ints) -> Curve:
    """Put equal shares of 1 into the markets, each at its first open from `times[0]` on. It costs nothing."""
    shares = []
    for track in plan.played:
        bars = track.bars[max(plan.first_signal(track), int(track.bars.seconds.searchsorted(times[0]))) :]
        if len(bars):
            known = np.append(bars.seconds[1:], track.closing_moment(len(track.bars) - 1))
            closes = np.minimum(known, bars.seconds + bars.timeframe.seconds)
            shares.append(Curve(np.append(times[0], closes), np.append(1, bars.close / bars.open[0])).at(times))
    return Curve(times, np.mean(shares, axis=0))


def day_ends(plan: Plan, since: ServerTime) -> Ints:
    """Return when each day that has bars was over. For bars longer than a day, that is when each bar was. [D]."""
    ends = []
    for track in plan.played:
        opens, timeframe = track.bars.seconds[track.bars.seconds >= since], track.bars.timeframe
        if timeframe.seconds >= DAY:
            opens = np.fromiter(map(timeframe.close_time, opens.tolist()), np.int64) - 1
        ends.append((opens // DAY + 1) * DAY + GRACE_SECONDS)
    return np.unique(np.concatenate(ends))


def annual_sharpe(returns: Floats, ends: Ints) -> Floats:
    """Days in a year are counted from the bars: some 260 for FX, and 365 for crypto. [..., D] -> [...]."""
    days_a_year = (len(ends) - 1) * _YEAR / (ends[-1] - ends[0])
    mean, deviation = returns.mean(axis=-1), returns.std(axis=-1, ddof=1)
    return np.asarray(math.sqrt(days_a_year) * mean / np.where(deviation > 0, deviation, np.inf))


def block_days(days: int) -> int:
    """Return the mean length of a bootstrap's blocks, within which calm and wild days stay together."""
    return max(2, round(float(days ** (1 / 3))))


def sharpe_with_interval(curve: Curve, ends: Ints) -> Sharpe | None:
    from arch.bootstrap import StationaryBootstrap

    returns = curve.daily_returns(ends)
    if len(returns) < FEWEST_DAYS or not returns.any():
        return None
    draws = StationaryBootstrap(block_days(len(returns)), returns, seed=0).bootstrap(RESAMPLES)
    blocks = (np.array([drawn[0] for drawn, _ in islice(draws, _AT_ONCE)]) for _ in range(0, RESAMPLES, _AT_ONCE))
    low, high = np.quantile(np.concatenate([annual_sharpe(block, ends) for block in blocks]), (0.025, 0.975))
    return Sharpe(float(annual_sharpe(returns, ends)), float(low), float(high))
