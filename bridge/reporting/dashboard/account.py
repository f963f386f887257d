"""The account over time: its equity, its drawdown and its closed trades. N: readings of equity."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from bridge.home import Health
from bridge.journal import Journal, views
from bridge.journal.history import closed_results, equity_readings
from bridge.reporting.dashboard.subject import Subject
from bridge.reporting.metrics import Trade, drawdowns, trade_of
from core.arrays import Floats, Ints
from core.market.clock import MINUTE, ServerTime

_TRADES_SHOWN = 50
_SLACK_SECONDS = MINUTE  # the broker's clock stamps a transfer, and an estimate of that clock a reading


@dataclass(frozen=True, eq=False)
class History:
    times: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # [N]
    equity: Floats = field(default_factory=lambda: np.empty(0))  # [N]
    drawdowns: Floats = field(default_factory=lambda: np.empty(0))  # [N], which transfers do not move
    count: int = 0  # of closed trades
    won: int = 0
    net: float = 0.0
    latest: tuple[Trade, ...] = ()


def read_history(subject: Subject) -> History:
    with subject.journal() as journal:
        if journal is None:
            return History()
        times, equity = _readings(journal, subject.health(journal) or Health())
        transfers = views.transfers(journal)
        closed = closed_results(journal)
        return History(
            times,
            equity,
            _drawdowns_without_transfers(times, equity, transfers),
            count=len(closed),
            won=sum(net > 0 for net in closed.values()),
            net=sum(closed.values()),
            latest=tuple(trade_of(journal.fills_of(position)) for position in islice(closed, _TRADES_SHOWN)),
        )


def _readings(journal: Journal, health: Health) -> tuple[Ints, Floats]:
    readings = dict(equity_readings(journal))
    account, now = health.account, health.server_time
    # Until its deal comes, a withdrawal looks like a loss.
    if account and not account.unexplained and now and now >= max(readings, default=0):
        readings[now] = account.equity
    return np.array(list(readings), np.int64), np.array(list(readings.values()), np.float64)


def _drawdowns_without_transfers(times: Ints, equity: Floats, transfers: Iterable[tuple[ServerTime, float]]) -> Floats:
    """Follow one unit of money from each reading to the next, with the transfers taken out."""
    before, after = np.append(equity[:1], equity[:-1]), equity.copy()
    changes = after - before
    for time, amount in transfers:
        if not (near := _readings_near(times, time)) or time <= times[0]:
            continue
        first_with_it = min(near, key=lambda place: abs(changes[place] - amount))
        # A deposit that has been traded with is a part of the stake, or its losses would be laid on the smaller one.
        if amount > 0 and times[first_with_it] - time > _SLACK_SECONDS:
            before[first_with_it] += amount
        else:
            after[first_with_it] -= amount
    growth: Floats = np.divide(after, before, out=np.ones_like(before), where=before > 0)
    return drawdowns(growth.cumprod())


def _readings_near(times: Ints, time: ServerTime) -> range:
    """Return the places of those that may be the first to hold a transfer."""
    first, last = times.searchsorted((time - _SLACK_SECONDS, time + _SLACK_SECONDS)).tolist()
    return range(max(first, 1), min(last + 1, len(times)))
