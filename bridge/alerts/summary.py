"""The daily summary."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bridge.alerts.notices import Kind, Notice, format_price
from bridge.journal import Journal
from bridge.live.health import Health
from bridge.trades import closed_results
from bridge.wording import format_holding
from core.servertime import ServerTime, format_time

_POSITIONS_SHOWN = 20


@dataclass(frozen=True)
class LastSummary:
    day: int  # on which it was due
    time: ServerTime
    equity: float | None


def summarise_day(
    journal: Journal | None, health: Health, last: LastSummary, now: ServerTime, warnings: Iterable[str]
) -> Notice:
    lines = [*warnings, *_money(health, last)]
    if journal:
        lines += [*_transfers(journal, last.time), *_trades(journal, last.time, health.currency)]
    return Notice.of(Kind.SUMMARY, now, *lines, *_holdings(health))


def _money(health: Health, last: LastSummary) -> Iterator[str]:
    if (account := health.account) is None:
        return
    change = f" ({account.equity - last.equity:+,.2f}, {account.equity / last.equity - 1:+.2%})" if last.equity else ""
    yield f"Equity {account.equity:,.2f} {health.currency}{change}, balance {account.balance:,.2f}"
    for name, floor in health.floors.items():
        yield f"Room above the {name.replace('_', ' ')} floor: {account.equity - floor:,.2f}"


def _transfers(journal: Journal, since: ServerTime) -> Iterator[str]:
    [(moved,)] = journal.query("SELECT total(amount) FROM cash WHERE transfer = 1 AND time > ?", (since,))
    if moved:
        yield f"Deposits and withdrawals, which are a part of the change in equity: {moved:+,.2f}"


def _trades(journal: Journal, since: ServerTime, currency: str) -> Iterator[str]:
    for label, start in ((f"since {format_time(since)}", since), ("in all", 0)):
        results = closed_results(journal, start).values()
        outcome = f"{len(results)}, {sum(net > 0 for net in results)} won, {sum(results):+z,.2f} {currency}"
        yield f"Trades closed {label}: {outcome if results else 'none'}"


def _holdings(health: Health) -> Iterator[str]:
    if health.account is None:
        return
    positions = health.account.positions
    yield f"Open positions: {len(positions) or 'none'}"
    for held in positions[:_POSITIONS_SHOWN]:
        stop = f"stop {format_price(held.stop)}" if held.stop else "NO STOP"
        terms = f"{format_holding(held.lots)} {held.symbol} from {format_price(held.open_price)}"
        yield f"{terms}, {stop}: {held.profit + held.swap:+,.2f}"
    if len(positions) > _POSITIONS_SHOWN:
        yield f"And {len(positions) - _POSITIONS_SHOWN} more."
