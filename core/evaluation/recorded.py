"""A market's forecasts over history, made beforehand. N: origins, H: horizon, K: members, Q: levels."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.calibration.calibrator import Calibrator, corrected
from core.evaluation.cache import ForecastCache, imports_digest
from core.evaluation.walk import Paths, Walk, Walked
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.models.blend import blended
from core.models.forecast import LEVELS, Evidence, Forecast

_FORECASTS_BETWEEN_REPORTS = 500


class _Sampled(Forecast):
    """A recorded forecast whose paths are fetched when they are first read."""

    _fetch_paths: Callable[[], Floats]

    def with_paths_from(self, fetch: Callable[[], Floats]) -> Forecast:
        del vars(self)["paths"]
        vars(self)["_fetch_paths"] = fetch
        return self

    @cached_property
    def paths(self) -> Floats:
        return self._fetch_paths()


class Record:
    """What `model` made of its `walks_of`. It must be asked about their own bars, at one of their origins."""

    def __init__(
        self, model: Forecaster, walks: Sequence[Walk], results: Sequence[Walked], cache: ForecastCache
    ) -> None:
        bars, origins = walks[0].bars, np.array(walks[0].origins, np.int64)
        self._blend_name = model.name if model.members else None
        self._lookback = model.window(bars.timeframe, walks[0].options).lookback
        self._rows = {time: row for row, time in enumerate(bars.seconds[origins - 1].tolist())}
        self._times = results[0].seconds.view("datetime64[s]")
        self._parts = [
            (walk.model.name, walked, Paths(walk, cache.for_paths()))
            for walk, walked in zip(walks, results, strict=True)
        ]

    @property
    def digest(self) -> str:
        """Text that differs whenever a forecast's prices do."""
        digest = hashlib.sha256(repr(list(self._rows)).encode())
        for _, walked, _ in self._parts:
            digest.update(walked.mean.data)
            digest.update(walked.quantiles.data)
        return digest.hexdigest()

    def after(self, bars: Bars) -> Forecast:
        row, close, parts = self._rows[bars.last_time], bars.close.item(-1), []
        for name, one, paths in self._parts:
            head = (name, one.lookback.item(row), close, self._times[row], one.columns)
            kind = _Sampled if one.has_paths[row] else Forecast
            part = kind(*head, one.mean[row], one.quantiles[row], move_noise=one.move_noise.item(row))
            parts.append(part.with_paths_from(partial(paths.of, row)) if isinstance(part, _Sampled) else part)
        if self._blend_name is None:
            return parts[0]
        return blended(self._blend_name, min(len(bars), self._lookback), parts)


class _Corrections(NamedTuple):
    """What a calibrator published: the quantiles, and the fields of its `Evidence`."""

    is_made: Flags  # [N]. A forecast that is not finite gets none.
    quantiles: Floats  # [N, H, Q]
    outcomes: Ints  # [N]
    coverage_80: Floats  # [N]
    spread_weights: Floats  # [N, K]
    direction_t: Floats  # [N]


class CalibratedRecord:
    """A record's forecasts as an untaught calibrator corrects them, given each of `spans` of the bars in turn."""

    def __init__(
        self,
        record: Record,
        calibrator: Calibrator,
        bars: Bars,
        spans: Sequence[tuple[int, int]],
        cache: ForecastCache,
        on_forecasts: Callable[[int], None],
    ) -> None:
        self._record = record
        self._rows = {bars.seconds.item(end - 1): row for row, (_, end) in enumerate(spans)}
        code = imports_digest("core.calibration.calibrator", "core.models.blend", stored_by=__name__)
        key = f"{code} {record.digest} {bars.digest} {calibrator.state.earns_after} {spans}".encode()
        if arrays := cache.get(key):
            self._made = _Corrections(**arrays)
        else:
            self._made = _calibrate(record, calibrator, bars, spans, on_forecasts)
            cache.put(key, self._made._asdict())
            cache.trim()

    def after(self, bars: Bars) -> Forecast:
        own, row, made = self._record.after(bars), self._rows[bars.last_time], self._made
        if not made.is_made[row]:
            return own
        weights = tuple(made.spread_weights[row].tolist())
        evidence = Evidence(made.outcomes.item(row), made.coverage_80.item(row), weights, made.direction_t.item(row))
        return corrected(own, made.quantiles[row], evidence)


def _calibrate(
    record: Record,
    calibrator: Calibrator,
    bars: Bars,
    spans: Sequence[tuple[int, int]],
    on_forecasts: Callable[[int], None],
) -> _Corrections:
    count, (horizon, members) = len(spans), calibrator.state.log_levels.shape
    made = _Corrections(
        is_made=np.zeros(count, bool),
        quantiles=np.zeros((count, horizon, len(LEVELS))),
        outcomes=np.zeros(count, np.int64),
        coverage_80=np.zeros(count),
        spread_weights=np.zeros((count, members)),
        direction_t=np.zeros(count),
    )
    for row, (start, end) in enumerate(spans):
        known = bars[start:end]
        forecast = calibrator.calibrate(known, record.after(known))
        if forecast.evidence:
            made.is_made[row], made.quantiles[row] = True, forecast.quantiles
            for name, value in vars(forecast.evidence).items():
                getattr(made, name)[row] = value
        if (done := row + 1) % _FORECASTS_BETWEEN_REPORTS == 0 or done == count:
            on_forecasts(done)
    return made
