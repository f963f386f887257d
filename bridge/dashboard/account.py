"""The account over time: its equity, its drawdown and its closed trades."""

from dataclasses import dataclass

import numpy as np

from bridge.backtest.curves import Curve
from bridge.dashboard.subject import Subject
from bridge.journal import Journal
from bridge.live.health import Health
from bridge.trades import Trade, trade_of

_TRADES_SHOWN = 50


@dataclass(frozen=True)
class History:
    equity: Curve | None = None
    growth: Curve | None = None  # of one unit of money, which deposits and withdrawals do not move
    count: int = 0  # of closed trades
    won: int = 0
    net: float = 0.0
    latest: tuple[Trade, ...] = ()


def read_history(subject: Subject) -> History:
    with subject.journal() as journal:
        if journal is None:
            return History()
        equity = _equity(journal, subject.health(journal) or Health())
        closed = journal.query(
            """SELECT position, total(profit + commission + swap) FROM fills
            GROUP BY position HAVING abs(total(lots)) < 1e-8 ORDER BY max(time) DESC, position DESC"""
        )
        return History(
            equity,
            equity and _growth(equity, journal),
            count=len(closed),
            won=sum(net > 0 for _, net in closed),
            net=sum(net for _, net in closed),
            latest=tuple(trade_of(journal.fills_of(position)) for position, _ in closed[:_TRADES_SHOWN]),
        )


def _equity(journal: Journal, health: Health) -> Curve | None:
    readings = dict(journal.query("SELECT time, equity FROM equity ORDER BY time"))
    if health.account and health.server_time and health.server_time >= max(readings, default=0):
        readings[health.server_time] = health.account.equity
    return Curve(np.array(list(readings)), np.array(list(readings.values()))) if readings else None


def _growth(equity: Curve, journal: Journal) -> Curve:
    moved = np.zeros(len(equity.times) + 1)  # since the reading before
    for time, amount in journal.query("SELECT time, amount FROM cash WHERE transfer = 1"):
        moved[equity.times.searchsorted(time)] += amount
    before, after = equity.values[:-1], equity.values[1:] - moved[1:-1]
    steps = np.divide(after, before, out=np.ones_like(before), where=before > 0)
    return Curve(equity.times, np.append(1.0, np.cumprod(steps)))
