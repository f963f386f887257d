"""How a period went, beside holding the markets and beside entering at random. D: trading days."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from bridge.backtest.plan import Plan
from bridge.journal import Journal
from bridge.journal.history import equity_readings, fills_by_position
from bridge.reporting.metrics import Costs, Curve, Trade, trade_of
from bridge.simulation.replay import ReplayTerminal
from bridge.terminal.protocol import GRACE_SECONDS
from core.arrays import Floats, Ints
from core.evaluation.scores import stationary_bootstrap
from core.market.clock import DAY, ServerTime
from strategies.account import Account, Cause, Fill, money_per_price

FEWEST_DAYS = 20  # for a Sharpe ratio
RESAMPLES, RANDOM_RUNS = 2000, 1000
FILE_ENDED = "file ended"
_AT_ONCE = 50  # resamples in memory
_YEAR = 365.25 * DAY


class Sharpe(NamedTuple):
    """Of daily returns, annualised, over no interest."""

    value: float
    low: float  # of the 95% interval
    high: float


def equity_curve(journal: Journal, plan: Plan) -> Curve:
    times, equity = zip(*equity_readings(journal), strict=True)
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
    returns = curve.daily_returns(ends)
    if len(returns) < FEWEST_DAYS or not returns.any():
        return None
    draws = stationary_bootstrap(len(returns), block_days(len(returns)), RESAMPLES)
    blocks = (returns[np.array(list(islice(draws, _AT_ONCE)))] for _ in range(0, RESAMPLES, _AT_ONCE))
    low, high = np.quantile(np.concatenate([annual_sharpe(block, ends) for block in blocks]), (0.025, 0.975))
    return Sharpe(float(annual_sharpe(returns, ends)), float(low), float(high))


def read_trades(journal: Journal, plan: Plan, account: Account) -> list[Trade]:
    """Return the positions in the order in which they opened, with the costs that only the bars can tell."""
    terminal = ReplayTerminal([track.recording for track in plan.tracks], plan.settings.paper.leverage)
    last_quotes = {
        track.bars.symbol: track.bars.timeframe.close_time(track.bars.last_time) - 1 for track in plan.tracks
    }
    still_open, trades = {position.ticket: position for position in account.positions}, []

    def money(fill: Fill, distance: float) -> float:
        terminal.time = fill.time
        return distance * abs(fill.lots) * money_per_price(fill.symbol, fill.price, terminal)

    def spread_at(symbol: str, time: ServerTime) -> float:
        terminal.time = time
        quote = terminal.quote(symbol)
        return quote.ask - quote.bid

    def slippage_of(fill: Fill) -> float:
        terminal.time = fill.time
        return terminal.contract(fill.symbol).slippage(plan.settings.paper.slippage_points)

    for fills in fills_by_position(journal):
        entry, last, symbol = fills[0], fills[-1], fills[0].symbol
        held = still_open.get(entry.position)
        # Bars are bid prices, so the spread is paid by the buy. An open short is valued as if it had made that buy.
        spread = sum(money(fill, spread_at(symbol, fill.time)) for fill in fills if fill.lots > 0)
        if held and held.lots < 0:
            spread += money(entry, spread_at(symbol, last_quotes[symbol]))
        slippage = sum(money(fill, slippage_of(fill)) for fill in fills if fill.cause != Cause.TAKE_PROFIT)
        trade = trade_of(fills, held)
        is_cut_short = trade.exit == Cause.SIGNAL and last.time == last_quotes[symbol]
        trades.append(
            replace(
                trade,
                exit=FILE_ENDED if is_cut_short else trade.exit,
                costs=trade.costs._replace(spread=round(spread, 2) + 0.0, slippage=round(slippage, 2) + 0.0),
                value=money(entry, entry.price if entry.lots > 0 else -entry.price),
            )
        )
    return trades


def total_costs(trades: Sequence[Trade]) -> Costs:
    return Costs(*(round(sum(kind), 2) for kind in zip(*(trade.costs for trade in trades), strict=True)))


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
