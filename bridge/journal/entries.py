"""What became of each decision to enter."""

from typing import Literal, NamedTuple

from bridge.execution.protocol import DOUBTFUL, Status
from bridge.journal.journal import Journal
from core.servertime import ServerTime
from strategies.account import Cause
from strategies.orders import Action

_LATE_FILL_SECONDS = 600  # after an entry's deadline, for an order that was in doubt


class EntryState(NamedTuple):
    """What has become of a decision to enter. Only one that is filled is a trade."""

    status: Literal["filled", "waiting", "unconfirmed", "refused", "expired", "withdrawn"]
    why: str = ""  # it has not been filled
    filled: float = 0.0  # lots


def entry_of(journal: Journal, symbol: str, sequence: int, now: ServerTime) -> EntryState | None:
    """Return None for a signal that opens nothing. `now` is the last look at the account."""
    key, sql = (symbol, sequence), "SELECT issued, expiry, lots FROM signals WHERE symbol = ? AND sequence = ?"
    issued, expiry, lots = next(iter(journal.query(sql, key)), (0, None, 0.0))
    if expiry is None:
        return None
    sql = """SELECT min(issued), min(CASE WHEN expiry IS NOT NULL AND lots * ?3 > 0 THEN issued END) FROM signals
        WHERE symbol = ?1 AND sequence > ?2 AND sequence < ?4 AND mode != 'forecast'"""
    [(replaced, repeated)] = journal.query(sql, (*key, lots, until := expiry + _LATE_FILL_SECONDS))
    sql = """SELECT round(total(lots), 8) FROM fills
        WHERE time >= ? AND time < ? AND symbol = ? AND opens AND cause = ? AND lots * ? > 0"""
    if filled := journal.query(sql, (issued, repeated or until, symbol, Cause.SIGNAL, lots))[0][0]:
        return EntryState("filled", filled=filled)

    # The executor notes "ID: why" while it waits, and the EA's answers are "ID status: why".
    sql = """SELECT substr(once, length(?1) + 1) FROM events WHERE once > ?1 AND once < ?1 || ';'
        AND instr(once, 'the time to enter has passed') = 0 ORDER BY id DESC LIMIT 1"""
    [note] = next(iter(journal.query(sql, [f"{symbol}-{sequence}"])), [""])
    status, _, why = note.strip().partition(": ")
    sql = "SELECT status, message FROM orders WHERE symbol = ? AND sequence = ? AND action = ? ORDER BY id DESC LIMIT 1"
    status, why = next(iter(journal.query(sql, (*key, Action.OPEN))), (status, why))
    if status in (Status.REFUSED, Status.LOST):
        return EntryState("refused", why)
    if status in (*DOUBTFUL, Status.DONE) and now < until:
        return EntryState("unconfirmed")
    if replaced is not None and replaced < expiry:
        return EntryState("withdrawn", why)
    return EntryState("expired" if max(now, replaced or 0) >= expiry else "waiting", why)
