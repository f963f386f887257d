"""Reads what the loop leaves in its home, and decides what to tell. The loop never calls it, or waits for it.

What has been told and what is still to be sent. It lies beside the journal, which alerts only read.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from bridge.home import STUCK_SECONDS, Control, Health, Home
from bridge.journal import Journal, JournalError
from bridge.reporting.alerts.episodes import EVERYTHING, Episode, Episodes
from bridge.reporting.alerts.messages import sender_of
from bridge.reporting.alerts.notifications import (
    Bookmark,
    Kind,
    LastSummary,
    Notice,
    bookmark_at_end,
    halt_text,
    read_news,
    summarise_day,
)
from bridge.reporting.alerts.sender import Outbox, Sender
from bridge.reporting.alerts.service import Service
from bridge.reporting.wording import CLOSING_ONLY, format_last_look
from bridge.terminal.protocol import Stopwatch
from config.schema import Settings
from core.files import replace_file
from core.market.clock import DAY, ServerTime

log = logging.getLogger(__name__)

_LONGEST_GLANCE_SECONDS = 30  # time in which the PC slept is not time in which the loop was stuck
_CLOCK_SLACK_SECONDS = 3
_FRESH_SECONDS = 30
_TOPICS = {
    Kind.FILL: "fills",
    Kind.REJECTION: "rejections",
    Kind.TROUBLE: "troubles",
    Kind.RECOVERY: "troubles",
    Kind.START: "starts",
    Kind.STOP: "starts",
}


@dataclass
class AlertState:
    version: Literal[1] = 1
    is_running: bool = False  # still true at a start if the last run was killed
    bookmark: Bookmark | None = None
    users_halt: str = ""  # as last told
    troubles: dict[str, Episode] = field(default_factory=dict)
    clock_ahead_seconds: float | None = None  # the broker's, of this PC's
    summary: LastSummary | None = None
    outboxes: dict[str, Outbox] = field(default_factory=dict)  # by the service's name, which holds no part of its URL

    @staticmethod
    def read(path: Path) -> "AlertState":
        try:
            return _ADAPTER.validate_json(path.read_bytes())
        except FileNotFoundError:
            return AlertState()
        except (OSError, ValidationError):
            log.warning("%s is damaged or from a newer Barcast. Alerts start afresh from now.", path)
            return AlertState()

    def dump(self) -> bytes:
        return _ADAPTER.dump_json(self)


_ADAPTER = TypeAdapter(AlertState)


class Monitor:
    """Make it before the loop starts: what the loop then finds, such as a stop hit overnight, is news."""

    def __init__(self, settings: Settings, home: Home, services: Sequence[Service], stopwatch: Stopwatch) -> None:
        self._settings, self._home, self._stopwatch = settings, home, stopwatch
        self._memory = memory = AlertState.read(home.alerts)
        memory.outboxes = {service.name: memory.outboxes.get(service.name, Outbox()) for service in services}
        self._couriers = [Sender(one, memory.outboxes[one.name], settings, stopwatch) for one in services]
        self._episodes = Episodes(memory.troubles, settings.alerts.grace_seconds, stopwatch.utc())
        self._health = Health.read(home.health) or Health()
        self._has_reported = self._has_worked = False  # the loop, in this run
        self._looked, self._silent_seconds, self._saved = stopwatch.elapsed(), 0.0, b""
        self._journal_problem = ""
        self._known_halts, self._unjournalled_halt = {halt_text(self._health.latch)}, ""
        self._was_killed, memory.is_running = memory.is_running, True
        if memory.bookmark is None and not home.journal.exists():
            memory.bookmark = Bookmark()
        elif memory.bookmark is None:
            with self._reading() as journal:
                memory.bookmark = bookmark_at_end(journal) if journal else None
        self._save()

    def look(self) -> None:
        for courier in self._couriers:
            courier.collect()
        self._post(self._notices())
        for courier in self._couriers:
            courier.dispatch(sender_of(self._settings, self._health))

    def settle(self, seconds: float) -> None:
        """Wait for the messages that are under way, for `seconds` in all."""
        deadline = time.monotonic() + seconds
        for courier in self._couriers:
            courier.collect(deadline - time.monotonic())
        self._save()

    def close(self, failure: str, seconds: float) -> None:
        """Tell why the run ends. What is not sent within `seconds` is kept for the next run."""
        deadline, self._memory.is_running = time.monotonic() + seconds, False
        notices = self._notices()
        held = len(self._health.account.positions) if self._health.account else 0
        left = f" Open positions, which keep their stops: {held}." if held else ""
        left += self._age() and f" {self._age()}"
        ending = f"Barcast has stopped on an error.{left} {failure}" if failure else f"Barcast was stopped.{left}"
        self._post([*notices, Notice.of(Kind.CRASH if failure else Kind.STOP, self._now(), ending)])
        busy, sender = self._couriers, sender_of(self._settings, self._health)
        while (busy := [courier for courier in busy if courier.hurry(sender)]) and time.monotonic() < deadline:
            time.sleep(0.02)
        self._save()

    def _notices(self) -> list[Notice]:
        now = self._stopwatch.elapsed()
        seconds, self._looked = min(now - self._looked, _LONGEST_GLANCE_SECONDS), now
        self._silent_seconds += seconds
        self._read_health()
        notices = list(self._greeting())
        # A loop that has not reported may be creating the journal, and must not find it locked.
        if self._has_reported:
            notices += self._news()
        if (troubles := self._troubles()) is not None:
            notices += self._episodes.follow(troubles, seconds, self._stopwatch.utc(), self._now())
            notices += self._summary(troubles)
        return notices

    def _read_health(self) -> None:
        health = Health.read(self._home.health)
        if health is None or health.written_utc == self._health.written_utc:
            return
        self._health, self._has_reported, self._silent_seconds = health, True, 0.0
        if not health.problem and health.server_time is not None:
            ahead, known = health.server_time - health.written_utc, self._memory.clock_ahead_seconds
            if known is None or abs(ahead - known) > _CLOCK_SLACK_SECONDS:
                self._memory.clock_ahead_seconds = ahead

    def _now(self) -> ServerTime | None:
        """The broker's time, which must run on while the terminal is lost."""
        ahead = self._memory.clock_ahead_seconds
        return None if ahead is None else round(self._stopwatch.utc() + ahead)

    def _greeting(self) -> Iterator[Notice]:
        if self._has_worked or not self._has_reported or self._health.problem:
            return
        self._has_worked, settings = True, self._settings
        markets = (
            ", ".join(map(str, settings.markets)) if len(settings.markets) <= 5 else f"{len(settings.markets)} markets"
        )
        lines = [f"Started in {settings.mode} mode on {self._health.terminal}: {markets}."]
        if self._was_killed:
            lines.append("The last run ended without warning, as in a power cut.")
        yield Notice.of(Kind.START, self._now(), *lines, *self._halt())

    def _age(self) -> str:
        """Return "" while the account's figures are fresh."""
        health, utc = self._health, self._stopwatch.utc()
        is_old = health.account and utc - health.looked_utc > _FRESH_SECONDS
        return f"The account was last seen {format_last_look(health, utc)}." if is_old else ""

    def _halt(self) -> list[str]:
        why = self._health.latch or Control.read(self._home.control).reason
        return [f"Trading is halted: {why}."] if why else []

    @contextmanager
    def _reading(self) -> Iterator[Journal | None]:
        """Yield the journal as of one moment, or None. It is not held open, so that a copy can be restored."""
        journal = None
        try:
            if self._home.journal.exists():
                journal = Journal(self._home.journal, read_only=True)
                journal.query("BEGIN")
            self._journal_problem = ""
        except JournalError as error:
            self._journal_problem = str(error)
        try:
            yield journal
        except JournalError as error:
            self._journal_problem = str(error)
        finally:
            if journal:
                journal.close()

    def _news(self) -> list[Notice]:
        memory, health, news = self._memory, self._health, list[Notice]()
        with self._reading() as journal:
            if journal:
                since = memory.bookmark or bookmark_at_end(journal)
                news, memory.bookmark = read_news(journal, since, health.currency)
        fresh = []
        for notice in news:
            # The loop notes the user's halt anew each time that it starts.
            if notice.kind is not Kind.HALT or notice.text not in (memory.users_halt, self._unjournalled_halt):
                fresh.append(notice)
            if notice.kind in (Kind.HALT, Kind.RESUME):
                memory.users_halt = notice.text
                self._known_halts.add(notice.text)
            if notice.kind is Kind.RESUME:
                self._unjournalled_halt = ""
        # A floor still closes the positions while the journal is broken, and then only the report tells of it.
        if health.latch and (text := halt_text(health.latch)) not in self._known_halts:
            self._known_halts.add(text)
            self._unjournalled_halt = text
            fresh.append(Notice.of(Kind.HALT, health.server_time, text))
        if memory.users_halt and not Control.read(self._home.control).halted:
            memory.users_halt = ""
        return fresh

    def _troubles(self) -> dict[str, str] | None:
        """Return what is wrong now, or None while the loop is starting."""
        if self._silent_seconds > STUCK_SECONDS:
            return {EVERYTHING: "The loop has stopped reporting. It is stuck, or the disk is full: see barcast.log."}
        if not self._has_reported:
            return None
        if problem := self._health.problem:
            problem += f" {CLOSING_ONLY}" if self._health.is_closing_only else ""
            # The wait that follows each reconnection is a part of the loss, and no new trouble.
            return {EVERYTHING: (self._health.is_waiting and self._episodes.latest_cause(EVERYTHING)) or problem}
        unreadable = {"the journal": self._journal_problem} if self._journal_problem else {}
        return self._health.stale | self._health.troubles | unreadable

    def _summary(self, troubles: dict[str, str]) -> list[Notice]:
        at, now, memory = self._settings.alerts.summary_at, self._now(), self._memory
        # After a start it waits for the account, unless that is known to be out of reach.
        if at is None or now is None or (EVERYTHING in troubles and EVERYTHING not in memory.troubles):
            return []
        account, last = self._health.account, memory.summary
        today = LastSummary((now - at) // DAY, now, account.equity if account else None)
        if last is None or last.day > today.day + 1:  # the second, after a clock that was far ahead
            memory.summary = today
        if last is None or last.day >= today.day:
            return []
        warnings = [*self._halt(), *(f"Trouble with {subject} goes on." for subject in memory.troubles)]
        if EVERYTHING in troubles:
            warnings = [*self._halt(), f"Nothing is being traded. {troubles[EVERYTHING]}"]
        warnings += filter(None, [self._age()])
        summary = summarise_day(None, self._health, last, now, warnings)  # if the journal fails half-way
        with self._reading() as journal:
            summary = summarise_day(journal, self._health, last, now, warnings)
        memory.summary = today
        return [summary]

    def _post(self, notices: list[Notice]) -> None:
        wanted = [notice for notice in notices if _TOPICS.get(notice.kind) not in self._settings.alerts.mute]
        for courier in self._couriers:
            courier.post(wanted)
        self._save()

    def _save(self) -> None:
        """The bookmark and the outboxes go in one file, so that a crash loses nothing between them."""
        if (state := self._memory.dump()) != self._saved:
            with suppress(OSError):  # a full disk is one of the things to tell of
                replace_file(self._home.alerts, state, durable=True)
                self._saved = state
