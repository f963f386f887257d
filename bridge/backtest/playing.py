"""Plays a plan into a journal, in such a way that a killed run carries on."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from bridge.backtest.forecasts import OnProgress, calibrated
from bridge.backtest.plan import Plan
from bridge.journal import Journal
from bridge.protocol.signals import SignalFiles
from bridge.replay import IDENTITY, Progress, Replay, fingerprints
from core.forecast import Forecast
from strategies.account import Account
from strategies.signal import Signal

SECONDS_BETWEEN_SAVES = 0.25


class BacktestJournal(Journal):
    """Nothing outside it depends on what it holds, so it need not commit before each order, nor write row by row."""

    steps_kept = slice(-1, None)  # the end of the horizon, which is what a strategy reads. All would be 4 KB a bar.

    def __init__(self, path: Path) -> None:
        self._unwritten: defaultdict[str, list[Sequence[object]]] = defaultdict(list)  # by their SQL
        super().__init__(path, durable=False)

    def write(self, sql: str, row: Sequence[object]) -> None:
        self._unwritten[sql].append(row)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        if any(_may_read(sql, insert) for insert in self._unwritten):
            self._catch_up()
        return super().query(sql, values)

    def commit(self) -> None:
        """Wait for `save`."""

    def save(self) -> None:
        self._catch_up()
        super().commit()

    def _catch_up(self) -> None:
        for sql, rows in self._unwritten.items():
            self.write_many(sql, rows)
        self._unwritten.clear()


@cache
def _may_read(query: str, insert: str) -> bool:
    """Whether `query` names the table that `insert` writes to."""
    return insert.partition(" INTO ")[2].split()[0] in query


class _NoFiles(SignalFiles):
    def publish(self, signal: Signal, forecast: Forecast | None, digits: int) -> None:
        """No EA is reading."""


def play(plan: Plan, journal: BacktestJournal, on_progress: OnProgress = lambda *_: None) -> Account:
    """Play what the journal has not seen of the plan, and return the account at the end."""
    progress = journal.keep("replay", Progress(inputs_of(plan)))
    replay = Replay(calibrated(plan, on_progress).tracks, plan.settings, journal, _NoFiles(Path(), IDENTITY))
    played = [track.bars.seconds[track.first :] for track in plan.tracks]

    def save() -> float:
        journal.save()
        done = sum(int(times.searchsorted(progress.time)) for times in played)
        on_progress("Bars", done, sum(map(len, played)))
        return time.perf_counter() + SECONDS_BETWEEN_SAVES

    next_save = save()
    # A save comes between two steps, so what it holds is never played again.
    for account in replay.steps(progress.time, lambda moment: progress.reach(moment + 1)):
        journal.add_equity(replay.terminal.time, account)
        if time.perf_counter() >= next_save:
            next_save = save()
    account = replay.broker.account()
    progress.finish(journal)
    save()
    return account


def inputs_of(plan: Plan) -> dict[str, str]:
    """Return text that differs whenever the outcome may."""
    markets = " ".join(f"{track.first} {track.model.name} {track.model.trained_until}" for track in plan.tracks)
    return fingerprints(plan.tracks, plan.settings) | {"markets": markets}
