"""The daily summary.

What is new in the journal: halts, rejections and fills.

A fill in words: what, why, and what the trade came to.

One thing to tell.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from bridge.home import Health
from bridge.journal import Journal
from bridge.mt5.orders import INVALID_FILL, outcome_of
from bridge.reporting.metrics import closed_results
from bridge.reporting.wording import format_holding, format_span
from core.market.clock import ServerTime, format_time
from strategies.account import Cause, Fill
from strategies.orders import UNCONFIRMED, Action, Status
from strategies.signal import Mode

_LONGEST_LINE = 400
_ZERO_WIDTH = "\N{ZERO WIDTH SPACE}"

_CAUSES = {
    Cause.STOP: "its stop was hit",
    Cause.TAKE_PROFIT: "its take-profit was hit",
    Cause.STOP_OUT: "THE BROKER'S MARGIN STOP-OUT",
    Cause.MANUAL: "by hand, or by another program",
}

_TICKETS_KEPT = 500
_RETRIES_TO_TELL = 3  # a requote or two is no news
_EXPERT_ANSWER = re.compile(r"-\d+ (?P<status>\w+): (?P<why>.*?)(?:; return code (?P<code>\d+))?(?:; deal .*)?", re.S)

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


def _inert(line: str) -> str:
    """Keep a broker's text to one line. Apprise escapes markup, but some chats find mentions and links in any text."""
    line = " ".join("".join(sign if sign.isprintable() else " " for sign in line).split())
    line = re.sub(r"(?<=@)|(?<=\])(?=\()", _ZERO_WIDTH, line)
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."


def format_price(price: float) -> str:
    return f"{price:.8f}".rstrip("0").rstrip(".")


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


@dataclass(frozen=True)
class Bookmark:
    """How far the journal has been read."""

    event: int = 0
    order: int = 0
    unconfirmed_orders: tuple[int, ...] = ()
    # Deals can come out of order, so the newest tickets are listed, and only those up to `ticket` taken as told.
    ticket: int = 0
    tickets: tuple[int, ...] = ()


def bookmark_at_end(journal: Journal) -> Bookmark:
    [(event, order)] = journal.query(
        "SELECT (SELECT coalesce(max(id), 0) FROM events), (SELECT coalesce(max(id), 0) FROM orders)"
    )
    sql = "SELECT ticket FROM fills ORDER BY ticket DESC LIMIT ?"
    tickets = [ticket for (ticket,) in journal.query(sql, (_TICKETS_KEPT + 1,))]
    ticket = tickets.pop() if len(tickets) > _TICKETS_KEPT else 0
    return Bookmark(event, order, (), ticket, tuple(tickets))


def read_news(journal: Journal, since: Bookmark, currency: str) -> tuple[list[Notice], Bookmark]:
    """Call it within one transaction. A journal that was put back to an older copy just moves the bookmark back."""
    end = bookmark_at_end(journal)
    rejections, doubtful = _orders(journal, since)
    notices = [*_events(journal, since), *rejections, *_fills(journal, since, currency)]
    return notices, Bookmark(end.event, end.order, doubtful, end.ticket, end.tickets)


def halt_text(why: str) -> str:
    return f"Trading is halted: {why}. To trade again: barcast resume"


def _events(journal: Journal, since: Bookmark) -> Iterator[Notice]:
    sql = "SELECT time, kind, symbol, message FROM events WHERE id > ? ORDER BY id"
    for time, kind, symbol, message in journal.query(sql, (since.event,)):
        if kind == "halted":
            yield Notice.of(Kind.HALT, time, halt_text(message))
        elif kind == "resumed":
            yield Notice.of(Kind.RESUME, time, f"Trading is resumed {message}.")
        elif kind == "expert" and (why := _expert_refusal(message.removeprefix(symbol))):
            yield Notice.of(Kind.REJECTION, time, f"{symbol}: {why}")


def _expert_refusal(answer: str) -> str:
    """The EA gives up a refused entry. A refused close or stop it keeps trying, under the status "waiting"."""
    if (found := _EXPERT_ANSWER.fullmatch(answer)) is None:
        return ""
    status, why, code = found["status"], found["why"], int(found["code"] or 0)
    outcome = outcome_of(code)
    has_failed = outcome.status in (Status.REFUSED, Status.RETRY)
    explained = why.replace(f"answered {code}", f"answered: {outcome.message}")
    if has_failed and explained == why:
        explained += f". Its last answer was: {outcome.message}"
    if status == "refused" or (status == "expired" and has_failed):
        return f"the EA's entry failed: {explained}"
    is_entry = why.startswith("the broker answered")
    is_stuck = status == "waiting" and has_failed and code != INVALID_FILL and "the broker" in why and not is_entry
    return f"the EA keeps trying: {explained}" if is_stuck else ""


def _orders(journal: Journal, since: Bookmark) -> tuple[list[Notice], tuple[int, ...]]:
    """Return the failures, each once for its signal, and the orders whose outcome is still to come."""
    sql = """SELECT id, time, symbol, action, lots, stop, status, message, (
            SELECT count(*) FROM orders AS same WHERE same.symbol = o.symbol AND same.sequence = o.sequence
            AND same.action = o.action AND same.status = o.status AND same.id <= o.id)
        FROM orders AS o WHERE id IN (
            SELECT id FROM orders WHERE id > ? UNION SELECT value FROM json_each(?)) ORDER BY id"""
    notices, doubtful = [], []
    for number, time, symbol, action, lots, stop, status, message, count in journal.query(
        sql, (since.order, json.dumps(since.unconfirmed_orders))
    ):
        if status in UNCONFIRMED:
            doubtful.append(number)
        elif status != Status.DONE and count == (_RETRIES_TO_TELL if status == Status.RETRY else 1):
            aim = {
                Action.OPEN: f"{'buy' if lots > 0 else 'sell'} {abs(lots):g}",
                Action.CLOSE: f"close {abs(lots):g}",
                Action.PROTECT: f"set the stop at {format_price(stop)}",
            }[action]
            end = {Status.RETRY: "keeps failing", Status.LOST: "left no trace"}.get(status, "was refused")
            notices.append(Notice.of(Kind.REJECTION, time, f"{symbol}: the order to {aim} {end}: {message}"))
    return notices, tuple(doubtful)


def _fills(journal: Journal, since: Bookmark, currency: str) -> Iterator[Notice]:
    told, sql = set(since.tickets), "SELECT ticket, position FROM fills WHERE ticket > ? AND cause != ? ORDER BY ticket"
    for ticket, position in journal.query(sql, (since.ticket, Cause.ROLLOVER)):
        if ticket not in told:
            yield describe_fill(journal, ticket, position, currency)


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
