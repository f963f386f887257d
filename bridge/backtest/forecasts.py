"""Makes beforehand, on every core, the forecasts that the engine will ask for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

from bridge.backtest.plan import Plan
from bridge.market import history_depth
from bridge.replay import Track
from config.cron import Cron
from core.bars import Bars
from core.calibration import new_calibrator
from core.calibration.warming import calibrated_lookback, check_prices_read, origins_to_learn_from
from core.errors import BarcastError
from core.evaluation.cache import ForecastCache
from core.evaluation.recorded import CalibratedRecord, Record
from core.evaluation.walk import walk, walks_of
from core.servertime import format_time

OnProgress: TypeAlias = Callable[[str, int, int], None]  # what is counted, how many are done, and of how many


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
    bars, modelled, ends = track.bars, track.chosen.model or plan.settings.model, origins(plan, track)
    if not (modelled.calibrate and ends and isinstance(track.recorded, Record)):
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
    due = _on_cron(chosen.cron, bars, known) if chosen.cron else range(known, len(bars) + 1, chosen.every)
    return [*(known - read + origin for origin in past), *due]


def _on_cron(cron: Cron, bars: Bars, index: int) -> Iterator[int]:
    """Yield each bar from `index` on whose open the cron names."""
    while index < len(bars):
        fires = cron.first_from(int(bars.seconds[index]))
        index = int(bars.seconds.searchsorted(fires, "right")) - 1
        if fires == (opens := int(bars.seconds[index])):
            yield index
        elif fires < bars.timeframe.close_time(opens):
            raise BarcastError(
                f'The cron "{cron}" of {bars.symbol} {bars.timeframe} fires at {format_time(fires)}, within a bar, '
                "where the file has no price. Choose times at which bars open, or use shorter bars."
            )
        index += 1
