"""Walk through history, forecasting from the earlier bars alone. N: origins, H: horizon, Q: levels.

An origin is the number of bars that a forecast knows, and so the index of the first bar that it forecasts.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from core.arrays import Floats, Ints
from core.bars import Bars
from core.batching import forecast_origins
from core.errors import BarcastError
from core.evaluation.cache import Arrays, ForecastCache
from core.evaluation.workers import run_tasks
from core.forecast import LEVELS
from core.forecaster import Forecaster
from core.hours import bars_to_learn_from
from core.models import load_model
from core.options import ForecastOptions

MOST_STEPS = 5_000_000  # origins times horizon, for one model and market


@dataclass(frozen=True, eq=False)
class Walk:
    """The forecasts to make. The model is not a blend, and the options name a horizon."""

    model: Forecaster
    bars: Bars
    origins: Sequence[int]
    options: ForecastOptions


@dataclass(frozen=True, eq=False)
class Walked:
    seconds: Ints  # [N, H], the times of the bars to come
    mean: Floats  # [N, H], of the close
    quantiles: Floats  # [N, H, Q]


@dataclass(frozen=True, eq=False)
class _Chunk:
    model: Forecaster | tuple[str, str | None]  # or how to load it, which is less to send than its weights
    fingerprint: str
    bars: Bars
    origins: tuple[int, ...]
    options: ForecastOptions

    @property
    def key(self) -> bytes:
        return hashlib.sha256(f"{self.fingerprint} {self.options} {self.origins} {self.bars.digest}".encode()).digest()


def walk(
    walks: Sequence[Walk],
    cache: ForecastCache | None = None,
    cluster: str | None = None,
    on_forecasts: Callable[[int], None] = lambda count: None,
    *,
    here: bool = False,
) -> list[Walked]:
    """Make the forecasts that the engine would have, with its seeds and its guesses at the coming times."""
    # A model that was built in Python cannot be loaded by a worker, and may not be what its name says.
    is_portable = not here and all(one.model.source for one in walks)
    cache = cache if is_portable else None
    results = [_empty(one) for one in walks]
    missing: list[tuple[Walked, int, _Chunk]] = []

    def take(result: Walked, first: int, arrays: Arrays) -> None:
        for name, array in arrays.items():
            getattr(result, name)[first : first + len(array)] = array
        on_forecasts(len(arrays["mean"]))

    for one, result in zip(walks, results, strict=True):
        fingerprint = one.model.fingerprint
        for first in range(0, len(one.origins), _chunk_size(one.model)):
            chunk = _chunk(one, fingerprint, first, is_portable)
            if cache and (arrays := cache.get(chunk.key)):
                take(result, first, arrays)
            else:
                missing.append((result, first, chunk))
    for index, arrays in run_tasks(_forecast, [chunk for _, _, chunk in missing], cluster, here=not is_portable):
        result, first, chunk = missing[index]
        if cache:
            cache.put(chunk.key, arrays)
        take(result, first, arrays)
    if cache:
        cache.trim()
    return results


def walks_of(model: Forecaster, bars: Bars, origins: Sequence[int], options: ForecastOptions) -> list[Walk]:
    """Return one walk for a model, or one for each member of a blend."""
    options = replace(options, horizon=model.window(bars.timeframe, options).horizon)
    return [Walk(member, bars, origins, options) for member in model.members or (model,)]


def _empty(one: Walk) -> Walked:
    shape = (len(one.origins), one.options.horizon or 1)
    if shape[0] * shape[1] > MOST_STEPS:
        raise BarcastError(
            f"{shape[0]:,} forecasts of {shape[1]} bars are over the {MOST_STEPS:,} that one market may have. "
            "Start later, or forecast less often."
        )
    return Walked(np.empty(shape, np.int64), np.empty(shape), np.empty((*shape, len(LEVELS))))


def _chunk_size(model: Forecaster) -> int:
    """A second or so of work, so that a short walk of a large model still fills every core."""
    return 16 if model.wants_all_cores else 128


def _chunk(one: Walk, fingerprint: str, first: int, is_portable: bool) -> _Chunk:
    origins, timeframe = one.origins[first : first + _chunk_size(one.model)], one.bars.timeframe
    start = max(0, origins[0] - max(one.model.window(timeframe, one.options).lookback, bars_to_learn_from(timeframe)))
    model = one.model.source if is_portable and one.model.source else one.model
    return _Chunk(
        model, fingerprint, one.bars[start : origins[-1]], tuple(origin - start for origin in origins), one.options
    )


@lru_cache(8)
def _loaded(source: tuple[str, str | None], fingerprint: str) -> Forecaster:
    model = load_model(*source)
    if model.fingerprint != fingerprint:
        raise BarcastError(f"A worker has other weights for {source[0]}. Give every machine the same ones.")
    return model


def _forecast(chunk: _Chunk) -> Arrays:
    model = chunk.model if isinstance(chunk.model, Forecaster) else _loaded(chunk.model, chunk.fingerprint)
    forecasts = list(forecast_origins(model, chunk.bars, chunk.origins, chunk.options))
    return {
        "seconds": np.array([forecast.times.astype(np.int64) for forecast in forecasts]),
        "mean": np.array([forecast.mean[:, forecast.columns.index("close")] for forecast in forecasts]),
        "quantiles": np.array([forecast.quantiles for forecast in forecasts]),
    }
