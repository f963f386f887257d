"""A fill in words: what, why, and what the trade came to."""

from bridge.alerts.notices import Kind, Notice, format_price
from bridge.journal import Journal
from bridge.wording import format_span
from strategies.account import Cause, Fill
from strategies.signal import Mode

_CAUSES = {
    Cause.STOP: "its stop was hit",
    Cause.TAKE_PROFIT: "its take-profit was hit",
    Cause.STOP_OUT: "THE BROKER'S MARGIN STOP-OUT",
    Cause.MANUAL: "by hand, or by another program",
}


def describe_fill(journal: Journal, ticket: int, position: int, currency: str) -> Notice:
    fills = [fill for fill in journal.fills_of(position) if fill.ticket <= ticket]
    fill = fills[-1]
    sql = """SELECT reason, stop, take_profit FROM signals WHERE symbol = ? AND issued <= ? AND mode != ?
        ORDER BY sequence DESC LIMIT 1"""
    # The broker's clock, which stamps a deal, may be a moment behind the estimate that stamps a signal.
    signals = journal.query(sql, (fill.symbol, fill.time + 5, Mode.FORECAST)) if fill.cause is Cause.SIGNAL else []
    reason, stop, take_profit = signals[0] if signals else (_CAUSES.get(fill.cause, ""), 0, 0)
    what = _entry(fill, stop, take_profit) if fill.opens else _exit(fills, currency)
    return Notice.of(Kind.FILL, fill.time, f"{what}. Why: {reason}" if reason else what)


def _entry(fill: Fill, stop: float, take_profit: float) -> str:
    levels = (f", {name} {format_price(at)}" for name, at in (("stop", stop), ("take-profit", take_profit)) if at)
    deal = f"{'Bought' if fill.lots > 0 else 'Sold'} {abs(fill.lots):g} {fill.symbol} at {format_price(fill.price)}"
    return deal + "".join(levels)


def _exit(fills: list[Fill], currency: str) -> str:
    first, last = fills[0], fills[-1]
    deal = f"{'short' if last.lots > 0 else 'long'} {abs(last.lots):g} {last.symbol} at {format_price(last.price)}"
    if left := round(abs(sum(fill.lots for fill in fills)), 8):
        return f"Closed part of a position, {deal}: {_net([last]):+,.2f} {currency}, with {left:g} still open"
    history = f" (from {format_price(first.price)}, held {format_span(last.time - first.time)})" if first.opens else ""
    return f"Closed {deal}: {_net(fills):+,.2f} {currency} in all{history}"


def _net(fills: list[Fill]) -> float:
    return sum(fill.profit + fill.commission + fill.swap for fill in fills)
