"""What alerts say: the halts, rejections and fills that are new in the journal, and the daily summary."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from bridge.home import Health
from bridge.journal import Journal, SignalNote, views
from bridge.journal.history import closed_results
from bridge.mt5.orders import INVALID_FILL, outcome_of
from bridge.reporting.metrics import trade_of
from bridge.reporting.wording import format_holding, format_price, format_span
from core.market.clock import ServerTime, format_time
from strategies.account import Cause, Fill
from strategies.orders import UNCONFIRMED, Action, Status

_LONGEST_LINE = 400
_ZERO_WIDTH = "\N{ZERO WIDTH SPACE}"

_CAUSES = {
    Cause.STOP: "its stop was hit",
    Cause.TAKE_PROFIT: "its take-profit was hit",
    Cause.STOP_OUT: "THE BROKER'S MARGIN STOP-OUT",
    Cause.MANUAL: "by hand, or by another program",
}

_TICKETS_KEPT = 500
_RETRIES_TO_TELL = 3  # a requote or two is not worth a message
_POSITIONS_SHOWN = 20


class Kind(StrEnum):
    HALT = "halt"
    RESUME = "resume"
    TROUBLE = "trouble"
    RECOVERY = "recovery"
    REJECTION = "rejection"
    START = "start"
    STOP = "stop"
    CRASH = "crash"
    SUMMARY = "summary"
    FILL = "fill"


@dataclass(frozen=True)
class Notice:
    kind: Kind
    time: ServerTime | None  # None until the broker's clock is known
    text: str

    @classmethod
    def of(cls, kind: Kind, time: ServerTime | None, *lines: str) -> "Notice":
        return cls(kind, time, "\n".join(map(_inert, lines)))


@dataclass(frozen=True)
class Message:
    title: str  # never holds a broker's text, since it may become a header
    body: str
    tone: str = "info"


def _inert(line: str) -> str:
    """Keep a broker's text to one line. Apprise escapes markup, but some chats find mentions and links in any text."""
    line = " ".join("".join(sign if sign.isprintable() else " " for sign in line).split())
    line = re.sub(r"(?<=@)|(?<=\])(?=\()", _ZERO_WIDTH, line)
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."


def _describe_fill(journal: Journal, fill: Fill, currency: str) -> Notice:
    fills = [earlier for earlier in journal.fills_of(fill.position) if earlier.ticket <= fill.ticket]
    reason, stop, take_profit = (
        views.signal_behind(journal, fill) if fill.cause is Cause.SIGNAL else (_CAUSES.get(fill.cause, ""), 0, 0)
    )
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
        net = last.net
        return f"Closed part of a position, {deal}: {net:+,.2f} {currency}, with {left:g} still open"
    history = f" (from {format_price(first.price)}, held {format_span(last.time - first.time)})" if first.opens else ""
    return f"Closed {deal}: {trade_of(fills).profit:+,.2f} {currency} in all{history}"


@dataclass(frozen=True)
class Bookmark:
    """How far the journal has been read."""

    event: int = 0
    order: int = 0
    doubtful_orders: tuple[int, ...] = ()  # those that were still unconfirmed. The name is a key of alerts.json.
    # Deals can come out of order, so the newest tickets are listed, and only those up to `ticket` taken as told.
    ticket: int = 0
    tickets: tuple[int, ...] = ()


def bookmark_at_end(journal: Journal) -> Bookmark:
    newest, tickets = views.newest(journal), views.newest_tickets(journal, _TICKETS_KEPT + 1)
    ticket = tickets.pop() if len(tickets) > _TICKETS_KEPT else 0
    return Bookmark(newest.event, newest.order, (), ticket, tuple(tickets))


def read_notifications(journal: Journal, since: Bookmark, currency: str) -> tuple[list[Notice], Bookmark]:
    """Call it on a frozen journal. One that was put back to an older copy just moves the bookmark back."""
    orders, told = views.orders_after(journal, since.order, since.doubtful_orders), set(since.tickets)
    fills = (one for one in views.fills_after(journal, since.ticket) if one.ticket not in told)
    notices = [
        *_events(views.events(journal, since.event)),
        *_rejections(orders),
        *(_describe_fill(journal, fill, currency) for fill in fills if fill.cause is not Cause.ROLLOVER),
    ]
    unconfirmed = tuple(order.id for order in orders if order.status in UNCONFIRMED)
    return notices, replace(bookmark_at_end(journal), doubtful_orders=unconfirmed)


def halt_text(why: str) -> str:
    return f"Trading is halted: {why}. To trade again: barcast resume"


def _events(events: Iterable[views.Event]) -> Iterator[Notice]:
    for time, kind, symbol, message in events:
        if kind == "halted":
            yield Notice.of(Kind.HALT, time, halt_text(message))
        elif kind == "resumed":
            yield Notice.of(Kind.RESUME, time, f"Trading is resumed {message}.")
        elif kind in ("expert", "expert exit") and (why := _expert_failure(kind, SignalNote.parse(symbol, message))):
            yield Notice.of(Kind.REJECTION, time, f"{symbol}: {why}")


def _expert_failure(kind: str, note: SignalNote | None) -> str:
    """The EA gives up an entry that is refused. A close or a stop-loss that is refused it keeps trying."""
    if note is None:
        return ""
    outcome = outcome_of(note.code)
    has_failed = outcome.status in (Status.REFUSED, Status.RETRY)
    why = f"{note.why}. The broker's last answer was: {outcome.message}" if has_failed else note.why
    if note.status == "refused" or (note.status == "expired" and has_failed):
        return f"the EA's entry failed: {why}"
    return f"the EA keeps trying: {why}" if kind == "expert exit" and has_failed and note.code != INVALID_FILL else ""


def _rejections(orders: Iterable[views.OrderRecord]) -> Iterator[Notice]:
    """Each failure is told once for its signal."""
    for _, time, symbol, action, lots, stop, status, message, repeats in orders:
        if status not in (*UNCONFIRMED, Status.DONE) and repeats == (_RETRIES_TO_TELL if status == Status.RETRY else 1):
            aim = {
                Action.OPEN: f"{'buy' if lots > 0 else 'sell'} {abs(lots):g}",
                Action.CLOSE: f"close {abs(lots):g}",
                Action.PROTECT: f"set the stop-loss at {format_price(stop)}",
            }[action]
            end = {Status.RETRY: "keeps failing", Status.LOST: "left no trace"}.get(status, "was refused")
            yield Notice.of(Kind.REJECTION, time, f"{symbol}: the order to {aim} {end}: {message}")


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
        if moved := sum(amount for time, amount in views.transfers(journal) if time > last.time):
            lines.append(f"Deposits and withdrawals, which are a part of the change in equity: {moved:+,.2f}")
        lines += _trades(journal, last.time, health.currency)
    return Notice.of(Kind.SUMMARY, now, *lines, *_holdings(health))


def _money(health: Health, last: LastSummary) -> Iterator[str]:
    if (account := health.account) is None:
        return
    change = f" ({account.equity - last.equity:+,.2f}, {account.equity / last.equity - 1:+.2%})" if last.equity else ""
    yield f"Equity {account.equity:,.2f} {health.currency}{change}, balance {account.balance:,.2f}"
    for name, floor in health.floors.items():
        yield f"Room above the {name.replace('_', ' ')} floor: {account.equity - floor:,.2f}"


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
