"""Which troubles are worth a message. A blip gets none, and a link that comes and goes gets one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bridge.reporting.alerts.notifications import Kind, Notice
from bridge.reporting.wording import format_span
from core.market.clock import HOUR, MINUTE, ServerTime

EVERYTHING = "all trading"

_CALM_SECONDS = MINUTE
_CALM_AFTER_RELAPSE_SECONDS = 15 * MINUTE
_MOST_CAUSES = 4
_EXPERT_CAP = "the EA's daily loss cap is reached"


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
    def __init__(self, told: dict[str, Episode], grace_seconds: float, now_utc: float) -> None:
        self._told, self._grace_seconds = told, grace_seconds
        self._tallies = {subject: _Tally(episode.began_utc, now_utc) for subject, episode in told.items()}
        self._recovered_utc: dict[str, float] = {}

    def follow(
        self, troubles: Mapping[str, str], seconds: float, utc: float, time: ServerTime | None
    ) -> Iterator[Notice]:
        """`troubles` is how things have stood for the last `seconds`. While EVERYTHING is down, no more is known."""
        for subject in [EVERYTHING] if EVERYTHING in troubles else {**self._tallies, **troubles}:
            tally = self._tallies.setdefault(subject, _Tally(utc, utc))
            if why := troubles.get(subject):
                tally.calm_seconds, tally.last_utc, tally.why = 0, utc, why
                yield from self._worsen(subject, tally, seconds, time)
            else:
                tally.calm_seconds += seconds
                yield from self._mend(subject, tally, time)

    def latest_cause(self, subject: str) -> str:
        """Return "" unless the subject is in trouble, or was until a moment ago."""
        return self._tallies[subject].why if subject in self._tallies else ""

    def _worsen(self, subject: str, tally: _Tally, seconds: float, time: ServerTime | None) -> Iterator[Notice]:
        why = tally.why
        cause = re.sub(r"[\d,.]+", "", why)  # a message may count, or name a new time at each poll
        is_relapse = tally.began_utc - self._recovered_utc.get(subject, -HOUR) < HOUR
        episode = self._told.get(subject) or Episode(tally.began_utc, is_relapse)
        is_halt = _EXPERT_CAP in why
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
