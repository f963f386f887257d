"""What is new in the journal: halts, rejections and fills."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from bridge.alerts.fills import describe_fill
from bridge.alerts.notices import Kind, Notice, format_price
from bridge.execution.mt5.retcodes import INVALID_FILL, outcome_of
from bridge.execution.protocol import DOUBTFUL, Status
from bridge.journal import Journal
from strategies.account import Cause
from strategies.orders import Action

_TICKETS_KEPT = 500
_RETRIES_TO_TELL = 3  # a requote or two is no news
_EXPERT_ANSWER = re.compile(r"-\d+ (?P<status>\w+): (?P<why>.*?)(?:; return code (?P<code>\d+))?(?:; deal .*)?", re.S)


@dataclass(frozen=True)
class Bookmark:
    """How far the journal has been read."""

    event: int = 0
    order: int = 0
    doubtful_orders: tuple[int, ...] = ()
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
        sql, (since.order, json.dumps(since.doubtful_orders))
    ):
        if status in DOUBTFUL:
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
