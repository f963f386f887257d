"""Plays a plan into a journal, in such a way that a killed run carries on.

The forecasts that the engine will ask for are made beforehand, on every core.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from bridge.backtest.plan import Plan
from bridge.backtest.replay import IDENTITY, Replay, Track, fingerprints
from bridge.engine.market import due_time, history_depth
from bridge.expert.signals import SignalFiles
from bridge.journal import BacktestJournal, ReplayProgress
from config.markets import MarketSettings
from core.calibration import new_calibrator
from core.calibration.warming import calibrated_lookback, check_prices_read, origins_to_learn_from
from core.errors import BarcastError
from core.evaluation.cache import ForecastCache
from core.evaluation.recorded import CalibratedRecord, Record
from core.evaluation.walk import walk, walks_of
from core.market.bars import Bars
from core.market.clock import format_time
from core.models.forecast import Forecast
from strategies.account import Account
from strategies.signal import Signal

OnProgress: TypeAlias = Callable[[str, int, int], None]  # what is counted, how many are done, and of how many

SECONDS_BETWEEN_SAVES = 0.25


def with_forecasts(plans: Sequence[Plan], cluster: str | None, on_progress: OnProgress) -> list[Plan]:
    """Return the plans with their models' own forecasts recorded. They may differ in their strategy and risk alone."""
    tracks, settings = plans[0].tracks, plans[0].settings
    by_track = [
        walks_of(
            track.model,
            track.bars,
            sorted({origin for plan in plans for origin in origins(plan, track)}),
            (track.chosen.model or settings.model).options,
        )
        for track in tracks
    ]
    walks = [one for of_track in by_track for one in of_track]
    done, total = 0, sum(len(one.origins) for one in walks)

    def count(forecasts: int) -> None:
        nonlocal done
        on_progress("Forecasts", done := done + forecasts, total)

    count(0)
    cache = ForecastCache()
    results = iter(walk(walks, cache, cluster, count))
    ready = tuple(
        replace(track, recorded=Record(track.model, of_track, list(islice(results, len(of_track))), cache))
        for track, of_track in zip(tracks, by_track, strict=True)
    )
    return [replace(plan, tracks=ready) for plan in plans]


def calibrated(plan: Plan, on_progress: OnProgress) -> Plan:
    """Return a plan from `with_forecasts` with its records corrected, as its markets' calibrators would bar by bar.

    That depends on the bars and the forecasts alone, so the trials of a sweep and later runs find it in the cache.
    """
    return replace(plan, tracks=tuple(_calibrated(plan, track, on_progress) for track in plan.tracks))


def _calibrated(plan: Plan, track: Track, on_progress: OnProgress) -> Track:
    bars, modelled = track.bars, track.chosen.model or plan.settings.model
    if not (modelled.calibrate and isinstance(track.recorded, Record) and (ends := origins(plan, track))):
        return track
    known, depth = plan.first_signal(track) + 1, history_depth(track.chosen, plan.settings, track.model)[1]
    # A market reads its last `depth` bars, and warms up within those that it first read.
    spans = [(max(0, max(end, known) - depth), end) for end in ends]
    calibrator = new_calibrator(track.model, bars.timeframe, modelled.options, int(bars.seconds[known - 1]))

    def count(done: int) -> None:
        on_progress(f"Calibrating {bars.symbol}", done, len(spans))

    cache = ForecastCache().for_calibration()
    return replace(track, recorded=CalibratedRecord(track.recorded, calibrator, bars, spans, cache, count))


def origins(plan: Plan, track: Track) -> list[int]:
    """Return how many of the file's bars each forecast knows: those of the calibration's warm-up, then the signals'."""
    bars, chosen, known = track.bars, track.chosen, plan.first_signal(track) + 1
    if known > len(bars):
        return []
    modelled = chosen.model or plan.settings.model
    options, (needed, depth) = modelled.options, history_depth(chosen, plan.settings, track.model)
    lookback = track.model.window(bars.timeframe, options).lookback
    if modelled.calibrate:
        lookback = calibrated_lookback(track.model, bars.timeframe, options)
    check_prices_read(bars, known, max(lookback, needed))
    read, count = min(known, depth), modelled.warm_up_forecasts if modelled.calibrate else 0
    past = origins_to_learn_from(track.model, bars[known - read : known], options, count)
    return [*(known - read + origin for origin in past), *_signalled(chosen, bars, known)]


def _signalled(chosen: MarketSettings, bars: Bars, known: int) -> Iterator[int]:
    """Follow the engine's schedule from `known` closed bars on."""
    opens, signalled = bars.seconds.tolist(), None
    for closed, forming in enumerate([*opens[known:], None], known):
        if (due := due_time(chosen, opens, closed, signalled, forming)) is None:
            continue
        if chosen.cron and due != forming:
            raise BarcastError(
                f'The cron "{chosen.cron}" of {chosen} fires at {format_time(due)}, within a bar, '
                "where the file has no price. Choose times at which bars open, or use shorter bars."
            )
        signalled = opens[closed - 1]
        yield closed


class _NoFiles(SignalFiles):
    def publish(self, signal: Signal, forecast: Forecast | None, digits: int) -> None:
        """No EA is reading."""


def play(plan: Plan, journal: BacktestJournal, on_progress: OnProgress = lambda *_: None) -> Account:
    """Play what the journal has not seen of the plan, and return the account at the end."""
    progress = journal.keep(ReplayProgress.NAME, ReplayProgress(inputs_of(plan)))
    replay = Replay(calibrated(plan, on_progress).tracks, plan.settings, journal, _NoFiles(Path(), IDENTITY))
    played = [track.bars.seconds[track.first :] for track in plan.tracks]

    def save() -> float:
        journal.save()
        done = sum(int(times.searchsorted(progress.time)) for times in played)
        on_progress("Bars", done, sum(map(len, played)))
        return time.perf_counter() + SECONDS_BETWEEN_SAVES

    next_save = save()
    for account in replay.steps(progress):
        progress.time += 1  # a save comes between two steps, so what it holds is never played again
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
