"""Whether Barcast, the terminal, the EA and the data are well."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from bridge.live.health import STARTING, Health
from bridge.live.status import Status
from bridge.wording import CLOSING_ONLY

SILENT_SECONDS = 45  # over four of the slowest polls

_NAMES_SHOWN = 3


class Check(NamedTuple):
    name: str
    level: Literal["good", "warning", "bad", "idle"]
    detail: str


def alarms(status: Status, health: Health, silence: float | None) -> list[Check]:
    """What must not be missed. `silence` is the age of the last health report."""
    found = []
    if not status.running and silence is None:
        found.append(Check("Barcast has not run yet", "warning", "Start it with `barcast run`. This page will follow."))
    elif not status.running:
        found.append(Check("Barcast is not running", "bad", "Nothing is forecast, and no floor is watched."))
    elif silence is not None and silence > SILENT_SECONDS:
        found.append(Check("Barcast is silent", "bad", "It is starting, busy or stuck."))
    elif status.problem == STARTING:
        found.append(Check("Barcast is starting", "warning", "It has not reached the terminal yet."))
    elif health.is_closing_only:
        found.append(Check("Only closing", "bad", f"{_sentence(health.problem)} {CLOSING_ONLY}"))
    elif status.problem:
        found.append(Check("Not trading", "bad", _sentence(status.problem)))
    if status.halt:
        found.append(_headed("Halted", "warning", f"{_sentence(status.halt)} Nothing opens until `barcast resume`."))
    return found + [_headed(subject, "bad", why) for subject, why in status.troubles.items()]


def checks(status: Status, health: Health, is_reporting: bool, troubled: Sequence[str]) -> list[Check]:
    """`troubled` names markets."""
    unknown, is_current = "Unknown until Barcast reports", is_reporting and not status.problem
    if is_current or (is_reporting and health.is_closing_only):
        terminal = Check("Terminal", "good", f"Connected, clock {status.clock}")
    elif is_reporting and status.problem != STARTING:
        terminal = Check("Terminal", "bad", _sentence(status.problem))
    else:
        terminal = Check("Terminal", "idle", unknown)

    if status.mode != "expert":
        expert = Check("EA", "idle", f"Not needed in {status.mode} mode")
    elif status.expert is None:
        expert = Check("EA", "idle", unknown)
    else:
        expert = Check("EA", "good" if status.expert.startswith("alive") else "bad", _sentence(status.expert)[:-1])

    if not is_current:
        data = Check("Data", "idle", unknown)
    elif health.stale:
        data = Check("Data", "bad", f"Prices have stopped on {_some(list(health.stale))}")
    elif troubled:
        data = Check("Data", "bad", f"Trouble with {_some(troubled)}")
    elif left := sum(health.warming_up.values()):
        data = Check("Data", "warning", f"Calibrating, {left:,} past forecasts to go")
    else:
        data = Check("Data", "good", "No bar is overdue")
    return [terminal, expert, data]


def _headed(subject: str, level: Literal["warning", "bad"], why: str) -> Check:
    """A message that begins with its subject needs no other heading than its first sentence."""
    if why.casefold().startswith(subject.casefold()):
        subject, _, why = why.partition(". ")
    return Check(_sentence(subject)[:-1], level, why[:1].upper() + why[1:])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names)} markets"


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
