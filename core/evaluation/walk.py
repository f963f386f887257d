"""Walk-forward forecasts, each from the earlier bars alone, made in chunks on every core or on a Dask cluster.

An origin is the number of bars that a forecast knows, and so the index of the first bar that it forecasts.
N: origins, H: horizon, C: columns, Q: levels, P: paths.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from core.arrays import Flags, Floats, Ints
from core.errors import BarcastError, install_command
from core.evaluation.cache import Arrays, ForecastCache, imports_digest
from core.forecaster import Forecaster, forecast_origins
from core.market.bars import Bars
from core.market.hours import bars_to_learn_from
from core.models.forecast import LEVELS, Forecast
from core.models.options import ForecastOptions
from core.models.registry import load_model

Task = TypeVar("Task")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_FEWEST_TO_SHARE = 4  # starting the processes takes longer than fewer tasks do

MOST_STEPS = 5_000_000  # origins times horizon, for one model and market


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], cluster: str | None = None, *, here: bool = False
) -> Iterator[tuple[int, Result]]:
    """Yield each task's index and result as it ends. Every task gets one thread, so results are the same anywhere."""
    if not tasks:
        return
    with ExitStack() as resources:
        jobs = 1 if here or len(tasks) < _FEWEST_TO_SHARE else -1
        if cluster and not here:
            resources.enter_context(_client(cluster))
            resources.enter_context(parallel_config(backend="dask", wait_for_workers_timeout=_CONNECT_SECONDS))
            jobs = -1
        run = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from run(delayed(_on_one_thread)(work, index, task) for index, task in enumerate(tasks))


def _on_one_thread(work: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result]:
    with threadpool_limits(1):
        return index, work(task)


def _client(address: str) -> AbstractContextManager[object]:
    try:
        from distributed import Client
    except ImportError:
        raise BarcastError(f"A cluster needs Dask. Run: {install_command('cluster')}") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise BarcastError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None


@dataclass(frozen=True, eq=False)
class Walk:
    """The forecasts to make. The model is not a blend, and the options name a horizon."""

    model: Forecaster
    bars: Bars
    origins: Sequence[int]
    options: ForecastOptions


@dataclass(eq=False)
class Walked:
    """All of the forecasts but their paths, which are many times the rest. `Paths` has those."""

    seconds: Ints  # [N, H], the times of the bars to come
    quantiles: Floats  # [N, H, Q]
    mean: Floats  # [N, H, C]
    lookback: Ints  # [N]
    move_noise: Floats  # [N]
    has_paths: Flags  # [N]
    columns: tuple[str, ...] = ()  # [C]

    def take(self, first: int, arrays: Arrays) -> None:
        """Fill the rows from `first` on with a chunk's forecasts."""
        if not self.columns:
            self.columns = tuple(json.loads(arrays["columns"].tobytes()))
            self.mean = np.empty((*self.seconds.shape, len(self.columns)))
        for name in arrays.keys() - {"columns"}:
            getattr(self, name)[first : first + len(arrays[name])] = arrays[name]


class Paths:
    """A walk's paths, drawn again from the same seeds when they are asked for. Only one chunk is in memory."""

    def __init__(self, one: Walk, cache: ForecastCache) -> None:
        self._walk, self._cache = one, cache if one.model.source else None
        self._first: int | None = None
        self._held: Arrays = {}

    def of(self, row: int) -> Floats:
        """[P, H, C]."""
        first = row - row % _chunk_size(self._walk.model)
        if first != self._first:
            chunk = _chunk(self._walk, self._walk.model.fingerprint, first, is_portable=False)
            self._first, self._held = first, (self._cache and self._cache.get(chunk.key)) or self._draw(chunk)
        return self._held[str(row - first)]

    def _draw(self, chunk: "_Chunk") -> Arrays:
        [(_, forecasts)] = run_tasks(_forecasts, [chunk], here=True)
        arrays = {str(at): np.ascontiguousarray(one.paths) for at, one in enumerate(forecasts) if one.paths is not None}
        if self._cache:
            self._cache.put(chunk.key, arrays)
            self._cache.trim()
        return arrays


@dataclass(frozen=True, eq=False)
class _Chunk:
    model: Forecaster | tuple[str, str | None]  # or how to load it, which is less to send than its weights
    fingerprint: str
    code: str  # a digest of the source that makes the forecasts
    bars: Bars
    origins: tuple[int, ...]
    options: ForecastOptions

    @property
    def key(self) -> bytes:
        inputs = f"{self.code} {self.fingerprint} {self.options} {self.origins} {self.bars.digest}"
        return hashlib.sha256(inputs.encode()).digest()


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
        result.take(first, arrays)
        on_forecasts(len(arrays["mean"]))

    for one, result in zip(walks, results, strict=True):
        fingerprint = one.model.fingerprint
        for first in range(0, len(one.origins), _chunk_size(one.model)):
            chunk = _chunk(one, fingerprint, first, is_portable)
            if cache and (arrays := cache.get(chunk.key)):
                take(result, first, arrays)
            else:
                missing.append((result, first, chunk))
    for index, arrays in run_tasks(_summaries, [chunk for _, _, chunk in missing], cluster, here=not is_portable):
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
    by_step = np.empty(shape, np.int64), np.empty((*shape, len(LEVELS))), np.empty((*shape, 0))
    return Walked(*by_step, np.empty(shape[0], np.int64), np.empty(shape[0]), np.empty(shape[0], bool))


def _chunk_size(model: Forecaster) -> int:
    """A second or so of work, so that a short walk of a large model still fills every core."""
    return 16 if model.wants_all_cores else 128


def _chunk(one: Walk, fingerprint: str, first: int, is_portable: bool) -> _Chunk:
    origins, timeframe = one.origins[first : first + _chunk_size(one.model)], one.bars.timeframe
    start = max(0, origins[0] - max(one.model.window(timeframe, one.options).lookback, bars_to_learn_from(timeframe)))
    model = one.model.source if is_portable and one.model.source else one.model
    code, bars = imports_digest(type(one.model).__module__, stored_by=__name__), one.bars[start : origins[-1]]
    return _Chunk(model, fingerprint, code, bars, tuple(origin - start for origin in origins), one.options)


@lru_cache(8)
def _loaded(source: tuple[str, str | None], fingerprint: str) -> Forecaster:
    model = load_model(*source)
    if model.fingerprint != fingerprint:
        raise BarcastError(f"A worker has other weights for {source[0]}. Give every machine the same ones.")
    return model


def _forecasts(chunk: _Chunk) -> list[Forecast]:
    model = chunk.model if isinstance(chunk.model, Forecaster) else _loaded(chunk.model, chunk.fingerprint)
    return list(forecast_origins(model, chunk.bars, chunk.origins, chunk.options))


def _summaries(chunk: _Chunk) -> Arrays:
    forecasts = _forecasts(chunk)
    return {
        "columns": np.frombuffer(json.dumps(forecasts[0].columns).encode(), np.uint8),
        "seconds": np.array([forecast.times.astype(np.int64) for forecast in forecasts]),
        "has_paths": np.array([forecast.paths is not None for forecast in forecasts]),
    } | {
        name: np.array([getattr(forecast, name) for forecast in forecasts])
        for name in ("quantiles", "mean", "lookback", "move_noise")
    }
