"""Plays a plan into a journal, in such a way that a killed run carries on."""

import time
from dataclasses import replace
from pathlib import Path

from bridge.backtest.forecasts import OnProgress, calibrated
from bridge.backtest.plan import Plan
from bridge.journal import Journal
from bridge.protocol.signals import SignalFiles
from bridge.replay import IDENTITY, Progress, Replay, fingerprints
from core.evaluation.cache import code_digest
from core.forecast import Forecast
from strategies.account import Account
from strategies.signal import Signal

SECONDS_BETWEEN_SAVES = 0.25

_PACKAGES = ("core", "strategies", "config", "bridge")


class BacktestJournal(Journal):
    """Nothing outside it depends on what it holds, so it need not commit before each order."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, durable=False)

    def commit(self) -> None:
        """Wait for `save`."""

    def save(self) -> None:
        super().commit()

    def add_forecast(self, signal: Signal, forecast: Forecast) -> None:
        """Keep the end of the horizon, which is what a strategy reads. All steps would be 4 KB a bar."""
        super().add_forecast(signal, _last_step(forecast, forecast.own and _last_step(forecast.own, None)))

    def holds_another(self, plan: Plan) -> bool:
        stored = self.recall("replay", Progress)
        return stored is not None and stored.inputs != inputs_of(plan)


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
    save()
    return account


def inputs_of(plan: Plan) -> dict[str, str]:
    """Return text that differs whenever the outcome may."""
    markets = " ".join(f"{track.first} {track.model.name} {track.model.trained_until}" for track in plan.tracks)
    return fingerprints(plan.tracks, plan.settings) | {"markets": markets, "code": code_digest(*_PACKAGES)}


def _last_step(forecast: Forecast, own: Forecast | None) -> Forecast:
    last = slice(-1, None)
    return replace(
        forecast, times=forecast.times[last], mean=forecast.mean[last], quantiles=forecast.quantiles[last], own=own
    )
