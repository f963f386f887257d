"""Reads what the loop leaves in its home, and decides what to tell. The loop never calls it, or waits for it."""

import logging
import re
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from bridge.home import STUCK_SECONDS, Control, Health, Home
from bridge.journal import Journal, JournalError
from bridge.reporting.alerts.notifications import (
    Bookmark,
    Kind,
    LastSummary,
    Notice,
    bookmark_at_end,
    halt_text,
    read_notifications,
    summarise_day,
)
from bridge.reporting.alerts.sender import Outbox, Sender, title_of
from bridge.reporting.alerts.service import Service
from bridge.reporting.wording import CLOSING_ONLY, format_last_look, format_span
from bridge.terminal.protocol import Stopwatch
from config.schema import Settings
from core.files import replace_file
from core.market.clock import DAY, HOUR, MINUTE, ServerTime

log = logging.getLogger(__name__)

EVERYTHING = "all trading"

_CALM_SECONDS = MINUTE
_CALM_AFTER_RELAPSE_SECONDS = 15 * MINUTE
_MOST_CAUSES = 4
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
class Episode:
    """A trouble that the user has been told of."""

    began_utc: float
    is_relapse: bool
    causes: list[str] = field(default_factory=list)


@dataclass
class _Tally:
    began_utc: float
    last_utc: float
    untold_seconds: float = 0.0
    calm_seconds: float = 0.0
    why: str = ""


class Episodes:
    """Which troubles are worth a message. A blip gets none, and a link that comes and goes gets one."""

    def __init__(self, told: dict[str, Episode], grace_seconds: float, now_utc: float) -> None:
        self._told, self._grace_seconds = told, grace_seconds
        self._tallies = {subject: _Tally(episode.began_utc, now_utc) for subject, episode in told.items()}
        self._recovered_utc: dict[str, float] = {}

    def follow(
        self, troubles: Mapping[str, str], halts: Container[str], seconds: float, utc: float, time: ServerTime | None
    ) -> Iterator[Notice]:
        """`troubles` is how things have stood for the last `seconds`. While EVERYTHING is down, no more is known.

        The subjects in `halts` have stopped trading, and are told of at once.
        """
        for subject in [EVERYTHING] if EVERYTHING in troubles else {**self._tallies, **troubles}:
            tally = self._tallies.setdefault(subject, _Tally(utc, utc))
            if why := troubles.get(subject):
                tally.calm_seconds, tally.last_utc, tally.why = 0, utc, why
                yield from self._worsen(subject, tally, subject in halts, seconds, time)
            else:
                tally.calm_seconds += seconds
                yield from self._mend(subject, tally, time)

    def latest_cause(self, subject: str) -> str:
        """Return "" unless the subject is in trouble, or was until a moment ago."""
        return self._tallies[subject].why if subject in self._tallies else ""

    def _worsen(
        self, subject: str, tally: _Tally, is_halt: bool, seconds: float, time: ServerTime | None
    ) -> Iterator[Notice]:
        why = tally.why
        cause = re.sub(r"[\d,.]+", "", why)  # a message may count, or name a new time at each poll
        is_relapse = tally.began_utc - self._recovered_utc.get(subject, -HOUR) < HOUR
        episode = self._told.get(subject) or Episode(tally.began_utc, is_relapse)
        if cause in episode.causes or (len(episode.causes) >= _MOST_CAUSES and not is_halt):
            return
        tally.untold_seconds += seconds
        if tally.untold_seconds >= self._grace_seconds or is_halt:
            tally.untold_seconds, self._told[subject] = 0, episode
            episode.causes.append(cause)
            lead = "Nothing is being traded." if subject == EVERYTHING else f"Trouble with {subject}:"
            yield Notice.of(Kind.HALT if is_halt else Kind.TROUBLE, time, f"{lead} {why}")

    def _mend(self, subject: str, tally: _Tally, time: ServerTime | None) -> Iterator[Notice]:
        episode = self._told.get(subject)
        if tally.calm_seconds < (_CALM_AFTER_RELAPSE_SECONDS if episode and episode.is_relapse else _CALM_SECONDS):
            return
        del self._tallies[subject]
        if self._told.pop(subject, None):
            self._recovered_utc[subject] = tally.last_utc
            what = "Barcast" if subject == EVERYTHING else subject
            span = format_span(tally.last_utc - tally.began_utc)
            yield Notice.of(Kind.RECOVERY, time, f"Recovered: {what} works again, after {span}.")


@dataclass
class AlertState:
    """What has been told and what is still to be sent. It lies beside the journal, which alerts only read."""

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


_ADAPTER = TypeAdapter(AlertState)


class Monitor:
    """Make it before the loop starts: what the loop then finds, such as a stop hit overnight, is told."""

    def __init__(self, settings: Settings, home: Home, services: Sequence[Service], stopwatch: Stopwatch) -> None:
        self._settings, self._home, self._stopwatch = settings, home, stopwatch
        self._state = state = AlertState.read(home.alerts)
        state.outboxes = {service.name: state.outboxes.get(service.name, Outbox()) for service in services}
        self._senders = [Sender(one, state.outboxes[one.name], settings, stopwatch) for one in services]
        self._episodes = Episodes(state.troubles, settings.alerts.grace_seconds, stopwatch.utc())
        self._health = Health.read(home.health) or Health()
        self._has_reported = self._has_worked = False  # the loop, in this run
        self._looked, self._silent_seconds, self._saved = stopwatch.elapsed(), 0.0, b""
        self._journal_problem = ""
        self._known_halts, self._unjournalled_halt = {halt_text(self._health.latch)}, ""
        self._was_killed, state.is_running = state.is_running, True
        if state.bookmark is None and not home.journal.exists():
            state.bookmark = Bookmark()
        elif state.bookmark is None:
            with self._reading() as journal:
                state.bookmark = bookmark_at_end(journal) if journal else None
        self._save()

    def look(self) -> None:
        for sender in self._senders:
            sender.collect()
        self._post(self._notices())
        for sender in self._senders:
            sender.dispatch(title_of(self._settings, self._health))

    def settle(self, seconds: float) -> None:
        """Wait for the messages that are under way, for `seconds` in all."""
        deadline = time.monotonic() + seconds
        for sender in self._senders:
            sender.collect(deadline - time.monotonic())
        self._save()

    def close(self, failure: str, seconds: float) -> None:
        """Tell why the run ends. What is not sent within `seconds` is kept for the next run."""
        deadline, self._state.is_running = time.monotonic() + seconds, False
        notices = self._notices()
        held = len(self._health.account.positions) if self._health.account else 0
        left = f" Open positions, which keep their stops: {held}." if held else ""
        left += self._age() and f" {self._age()}"
        ending = f"Barcast has stopped on an error.{left} {failure}" if failure else f"Barcast was stopped.{left}"
        self._post([*notices, Notice.of(Kind.CRASH if failure else Kind.STOP, self._now(), ending)])
        busy, title = self._senders, title_of(self._settings, self._health)
        while (busy := [sender for sender in busy if sender.hurry(title)]) and time.monotonic() < deadline:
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
            notices += self._from_journal()
        if (troubles := self._troubles()) is not None:
            halts = self._health.halting_troubles
            notices += self._episodes.follow(troubles, halts, seconds, self._stopwatch.utc(), self._now())
            notices += self._summary(troubles)
        return notices

    def _read_health(self) -> None:
        health = Health.read(self._home.health)
        if health is None or health.written_utc == self._health.written_utc:
            return
        self._health, self._has_reported, self._silent_seconds = health, True, 0.0
        if not health.problem and health.server_time is not None:
            ahead, known = health.server_time - health.written_utc, self._state.clock_ahead_seconds
            if known is None or abs(ahead - known) > _CLOCK_SLACK_SECONDS:
                self._state.clock_ahead_seconds = ahead

    def _now(self) -> ServerTime | None:
        """The broker's time, which must run on while the terminal is lost."""
        ahead = self._state.clock_ahead_seconds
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
                journal.freeze()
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

    def _from_journal(self) -> list[Notice]:
        state, health, notices = self._state, self._health, list[Notice]()
        with self._reading() as journal:
            if journal:
                since = state.bookmark or bookmark_at_end(journal)
                notices, state.bookmark = read_notifications(journal, since, health.currency)
        fresh = []
        for notice in notices:
            # The loop notes the user's halt anew each time that it starts.
            if notice.kind is not Kind.HALT or notice.text not in (state.users_halt, self._unjournalled_halt):
                fresh.append(notice)
            if notice.kind in (Kind.HALT, Kind.RESUME):
                state.users_halt = notice.text
                self._known_halts.add(notice.text)
            if notice.kind is Kind.RESUME:
                self._unjournalled_halt = ""
        # A floor still closes the positions while the journal is broken, and then only the report tells of it.
        if health.latch and (text := halt_text(health.latch)) not in self._known_halts:
            self._known_halts.add(text)
            self._unjournalled_halt = text
            fresh.append(Notice.of(Kind.HALT, health.server_time, text))
        if state.users_halt and not Control.read(self._home.control).halted:
            state.users_halt = ""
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
        at, now, state = self._settings.alerts.summary_at, self._now(), self._state
        # After a start it waits for the account, unless that is known to be out of reach.
        if at is None or now is None or (EVERYTHING in troubles and EVERYTHING not in state.troubles):
            return []
        account, last = self._health.account, state.summary
        today = LastSummary((now - at) // DAY, now, account.equity if account else None)
        if last is None or last.day > today.day + 1:  # the second, after a clock that was far ahead
            state.summary = today
        if last is None or last.day >= today.day:
            return []
        warnings = [*self._halt(), *(f"Trouble with {subject} goes on." for subject in state.troubles)]
        if EVERYTHING in troubles:
            warnings = [*self._halt(), f"Nothing is being traded. {troubles[EVERYTHING]}"]
        warnings += filter(None, [self._age()])
        summary = summarise_day(None, self._health, last, now, warnings)  # if the journal fails half-way
        with self._reading() as journal:
            summary = summarise_day(journal, self._health, last, now, warnings)
        state.summary = today
        return [summary]

    def _post(self, notices: list[Notice]) -> None:
        wanted = [notice for notice in notices if _TOPICS.get(notice.kind) not in self._settings.alerts.mute]
        for sender in self._senders:
            sender.post(wanted)
        self._save()

    def _save(self) -> None:
        """The bookmark and the outboxes go in one file, so that a crash loses nothing between them."""
        if (state := _ADAPTER.dump_json(self._state)) != self._saved:
            with suppress(OSError):  # a full disk is one of the things to tell of
                replace_file(self._home.alerts, state, durable=True)
                self._saved = state
