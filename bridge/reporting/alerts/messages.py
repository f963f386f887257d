"""From the notices that are waiting to one message that a service can take.

One try at sending, on a thread that nothing has to wait for.
"""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bridge.home import Health
from bridge.reporting.alerts.notifications import Kind, Notice
from bridge.reporting.wording import Money
from config.schema import Settings
from core.market.clock import MINUTE, format_time

PATIENCE_SECONDS = 60
NO_ANSWER = "It did not answer in time. Check the URL and the network."

# What matters most comes first. The kinds of one group undo each other, so they stay in the order of events.
_GROUPS = (
    (Kind.HALT, Kind.RESUME),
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


class Attempt:
    def __init__(self, send: Callable[[], str]) -> None:
        self.failure = NO_ANSWER  # "" once it has worked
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
class Message:
    title: str  # never holds a broker's text, since it may become a header
    body: str
    tone: str = "info"


def sender_of(settings: Settings, health: Health) -> str:
    money = Money.at_stake(settings.mode, health)
    return f"[{'LIVE, ' * (money is Money.DEMO)}{money.label.upper()}] Barcast {settings.instance}"


def compose(
    sender: str, notices: Sequence[Notice], lost: int, fits: Callable[[Message], bool]
) -> tuple[Message, list[int]]:
    """Return a message, and the places of the notices that it deals with.

    Those that do not fit are only counted, unless there is a halt among them. Then they wait for the next message.
    """
    order = sorted(range(len(notices)), key=lambda place: _RANKS[notices[place].kind])
    ranked = [notices[place] for place in order]

    def dealt_with(shown: int) -> int:
        return shown if any(notice.kind in _GROUPS[0] for notice in ranked[shown:]) else len(ranked)

    def showing(shown: int) -> Message:
        covered = ranked[: dealt_with(shown)]
        lines = _lines(ranked[:shown])
        if left_out := len(covered) - shown:
            lines.append(f"And {left_out} more.")
        if lost:
            lines.append(f"{lost} earlier could not be sent.")
        tone = next((_TONES[notice.kind] for notice in covered if notice.kind in _TONES), "info")
        return Message(f"{sender}: {_headline(covered)}", "\n".join(lines), tone)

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
