"""Gets notices to one service: gathered into a message that fits, within the rate limit, and retried on failure."""

import logging
import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from bridge.home import Health
from bridge.reporting.alerts.notifications import Kind, Message, Notice
from bridge.reporting.wording import Money
from bridge.terminal.protocol import Stopwatch
from config.schema import Settings
from core.market.clock import DAY, HOUR, MINUTE, format_time

if TYPE_CHECKING:
    from bridge.reporting.alerts.service import Service

BURST = 5
MOST_WAITING = 500
KEPT_SECONDS = DAY
PATIENCE_SECONDS = 60

_LONGEST_GATHERING_SECONDS = 20
_PAUSES = (10, 30, 90, 300)  # after each failure in a row; the last one repeats
_MOST_HUNG = 3
_HALTS = (Kind.HALT, Kind.RESUME)
# What matters most comes first. The kinds of one group undo each other, so they stay in the order of events.
_GROUPS = (
    _HALTS,
    (Kind.TROUBLE, Kind.RECOVERY, Kind.CRASH, Kind.START, Kind.STOP),
    (Kind.REJECTION,),
    (Kind.SUMMARY,),
    (Kind.FILL,),
)
_RANKS = {kind: rank for rank, group in enumerate(_GROUPS) for kind in group}
_HEADLINES = {
    Kind.HALT: "HALTED",
    Kind.RESUME: "resumed",
    Kind.TROUBLE: "TROUBLE",
    Kind.RECOVERY: "recovered",
    Kind.CRASH: "FAILED",
    Kind.START: "started",
    Kind.STOP: "stopped",
    Kind.SUMMARY: "daily summary",
}
_TONES = {
    Kind.HALT: "failure",
    Kind.CRASH: "failure",
    Kind.TROUBLE: "warning",
    Kind.REJECTION: "warning",
    Kind.RECOVERY: "success",
    Kind.RESUME: "success",
}

log = logging.getLogger(__name__)


def title_of(settings: Settings, health: Health) -> str:
    """How the title of every message begins."""
    money = Money.at_stake(settings.mode, health)
    return f"[{'LIVE, ' * (money is Money.DEMO)}{money.label.upper()}] Barcast {settings.instance}"


def compose(
    title: str, notices: Sequence[Notice], lost: int, fits: Callable[[Message], bool]
) -> tuple[Message, list[int]]:
    """Return a message, and the places of the notices that it deals with.

    Those that do not fit are only counted, unless there is a halt among them. Then they wait for the next message.
    """
    order = sorted(range(len(notices)), key=lambda place: _RANKS[notices[place].kind])
    ranked = [notices[place] for place in order]

    def dealt_with(shown: int) -> int:
        return shown if any(notice.kind in _HALTS for notice in ranked[shown:]) else len(ranked)

    def showing(shown: int) -> Message:
        covered = ranked[: dealt_with(shown)]
        lines = _lines(ranked[:shown])
        if left_out := len(covered) - shown:
            lines.append(f"And {left_out} more.")
        if lost:
            lines.append(f"{lost} earlier could not be sent.")
        tone = next((_TONES[notice.kind] for notice in covered if notice.kind in _TONES), "info")
        return Message(f"{title}: {_headline(covered)}", "\n".join(lines), tone)

    shown = max(1, bisect_left(range(1, len(ranked) + 1), True, key=lambda count: not fits(showing(count))))
    return _cut(showing(shown), fits), order[: dealt_with(shown)]


def _headline(notices: Sequence[Notice]) -> str:
    counts = Counter(notice.kind for notice in notices)
    return ", ".join(_HEADLINES.get(kind) or f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items())


def _lines(notices: Sequence[Notice]) -> list[str]:
    lines: list[str] = []
    minute = None
    for notice in notices:
        if notice.time is not None and notice.time // MINUTE != minute:
            lines += [""] * bool(lines) + [format_time(notice.time)]
            minute = notice.time // MINUTE
        lines.append(notice.text)
    return lines


def _cut(message: Message, fits: Callable[[Message], bool]) -> Message:
    """Shorten a message whose one notice is too long, as for a text message."""
    if fits(message):
        return message
    flat = " ".join(message.body.split())

    def first(length: int) -> Message:
        return replace(message, body=flat[:length] + "..." * (length < len(flat)))

    return first(bisect_left(range(1, len(flat) + 1), True, key=lambda length: not fits(first(length))))


class Attempt:
    """One try at sending, on a thread that nothing has to wait for."""

    def __init__(self, send: Callable[[], str]) -> None:
        self.failure = "It did not answer in time. Check the URL and the network."  # "" once it has worked
        self._thread = threading.Thread(target=self._run, args=(send,), name="alert", daemon=True)
        self._thread.start()

    def is_over(self, wait_seconds: float = 0) -> bool:
        self._thread.join(max(wait_seconds, 0))
        return not self._thread.is_alive()

    def _run(self, send: Callable[[], str]) -> None:
        try:
            self.failure = send()
        except Exception as error:  # its text may hold the URL
            self.failure = f"Sending raised {type(error).__name__}. Check the URL."


@dataclass(frozen=True)
class Queued:
    notice: Notice
    posted_utc: float


@dataclass
class Outbox:
    waiting: list[Queued] = field(default_factory=list)
    lost: int = 0  # since the last message that arrived
    spent_until_utc: float = 0.0  # when the whole burst is available again


@dataclass(frozen=True)
class _Delivery:
    attempt: Attempt
    begun: float
    batch: list[Queued]
    lost: int


class Sender:
    def __init__(self, service: "Service", outbox: Outbox, settings: Settings, stopwatch: Stopwatch) -> None:
        self._service, self._outbox, self._stopwatch = service, outbox, stopwatch
        self._spacing = HOUR / settings.alerts.per_hour
        self._quiet_seconds = settings.poll_seconds + 2  # what belongs together may come a poll apart
        self._first_posted = self._last_posted = self._retry_at = stopwatch.elapsed()
        self._delivery: _Delivery | None = None
        self._hung: list[Attempt] = []
        self._failures = 0

    def post(self, notices: list[Notice]) -> None:
        if not notices:
            return
        self._last_posted = now = self._stopwatch.elapsed()
        if len(self._outbox.waiting) == (len(self._delivery.batch) if self._delivery else 0):
            self._first_posted = now
        if any(notice.kind is Kind.HALT for notice in notices):
            self._retry_at = now
        self._outbox.waiting += [Queued(notice, self._stopwatch.utc()) for notice in notices]

    def collect(self, wait_seconds: float = 0) -> None:
        """See what has become of the message that is under way."""
        if (delivery := self._delivery) is None:
            return
        if not delivery.attempt.is_over(wait_seconds):
            if self._stopwatch.elapsed() - delivery.begun < PATIENCE_SECONDS:
                return
            self._hung.append(delivery.attempt)
        self._delivery = None
        if failure := delivery.attempt.failure:
            self._fail(delivery, failure)
            return
        if self._failures:
            log.info("Alerts reach %s again.", self._service.name)
        self._remove(delivery.batch)
        outbox, self._failures = self._outbox, 0
        outbox.lost -= delivery.lost
        # No debt is run up, or a row of halts would hold back the trouble that follows them.
        now = self._stopwatch.utc()
        outbox.spent_until_utc = min(max(outbox.spent_until_utc, now) + self._spacing, self._most_spent(now))

    def dispatch(self, title: str, *, is_last_chance: bool = False) -> None:
        """Begin a message, if one is due."""
        self._drop_surplus()
        if self._delivery or not self._outbox.waiting or not self._is_due(is_last_chance):
            return
        waiting, lost = self._outbox.waiting, self._outbox.lost
        message, places = compose(title, [queued.notice for queued in waiting], lost, self._service.fits)
        attempt = Attempt(partial(self._service.send, message))
        self._delivery = _Delivery(attempt, self._stopwatch.elapsed(), [waiting[place] for place in places], lost)

    def hurry(self, title: str) -> bool:
        """Send what waits without gathering more, as the run ends. Return whether a message is under way."""
        failures = self._failures
        self.collect()
        if self._failures <= failures:
            self.dispatch(title, is_last_chance=True)
        return self._delivery is not None

    def _most_spent(self, now_utc: float) -> float:
        return now_utc + (BURST + 1) * self._spacing

    def _is_due(self, is_last_chance: bool) -> bool:
        outbox, now, utc = self._outbox, self._stopwatch.elapsed(), self._stopwatch.utc()
        self._hung = [attempt for attempt in self._hung if not attempt.is_over()]
        outbox.spent_until_utc = min(outbox.spent_until_utc, self._most_spent(utc))  # the PC's clock may go back
        has_halt = any(queued.notice.kind is Kind.HALT for queued in outbox.waiting)
        # One message is held in reserve, to say that Barcast has stopped.
        is_allowed = has_halt or outbox.spent_until_utc - utc <= (BURST - 1 + is_last_chance) * self._spacing
        is_gathered = (
            now - self._last_posted >= self._quiet_seconds or now - self._first_posted >= _LONGEST_GATHERING_SECONDS
        )
        return is_allowed and (
            is_last_chance or (is_gathered and now >= self._retry_at and len(self._hung) < _MOST_HUNG)
        )

    def _fail(self, delivery: _Delivery, failure: str) -> None:
        if not self._failures:
            log.warning("Cannot send alerts to %s. %s They are kept, and tried again.", self._service.name, failure)
        self._failures += 1
        self._retry_at = self._stopwatch.elapsed() + _PAUSES[min(self._failures, len(_PAUSES)) - 1]
        # Apprise reports one bad recipient as a failure, and the others get the message again with every try.
        if self._service.has_many_recipients and self._failures > len(_PAUSES):
            self._failures = 0
            self._lose(delivery.batch)

    def _drop_surplus(self) -> None:
        """Halts are never too old, and the last to make room."""
        waiting, oldest = self._outbox.waiting, self._stopwatch.utc() - KEPT_SECONDS
        if self._delivery or not waiting:
            return
        self._lose([one for one in waiting if one.posted_utc < oldest and one.notice.kind not in _HALTS])
        by_worth = sorted(waiting, key=lambda one: (one.notice.kind in _HALTS, one.notice.kind is not Kind.FILL))
        self._lose(by_worth[:-MOST_WAITING])

    def _lose(self, batch: list[Queued]) -> None:
        self._remove(batch)
        self._outbox.lost += len(batch)

    def _remove(self, batch: list[Queued]) -> None:
        gone = set(map(id, batch))  # two fills can read the same
        self._outbox.waiting[:] = [queued for queued in self._outbox.waiting if id(queued) not in gone]
