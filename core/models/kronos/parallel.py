"""How a forecast's markets, paths and history are divided, to bound memory and to keep the threads busy.

No division changes a draw. B: markets, T: tokens.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from core.arrays import Array
from core.models.kronos.attention import Heads, KeysValues, KVCache
from core.models.kronos.blas import QUERY_BLOCK, multiplies_in_place
from core.models.kronos.config import FINE_HEADS, PredictorConfig, Sizes
from core.models.threads import in_threads, shares

# Each step of a group streams all the weights, so groups should be large. Beyond these sizes their own arrays no
# longer stay in the processor's cache.
_PATHS_AT_ONCE = 128
_BARS_AT_ONCE = 512
_SAMPLING_FLOATS = 32 << 20  # for each market
_DECODING_FLOATS = 1 << 20
# Multiplications in a layer. With less to do, as in a step of a few paths, waking a thread costs what it saves.
_WORK_FOR_A_THREAD = 28 << 20
_COST_OF_REPACKING = 5  # for a few tokens, in times the work
_FEWEST_TOKENS_FOR_A_THREAD = 32


@dataclass(frozen=True)
class Batch:
    """The size of the work. Each method calls `work` for groups of markets or of paths, and joins what it returns."""

    markets: int
    paths: int
    lookback: int
    horizon: int
    context: int
    threads: int

    def by_markets(self, work: Callable[[range, "Batch"], Array]) -> Array:
        at_once = min(self.threads, self.markets)
        # Threads that have markets of their own never wait for each other. A lone market is shared among them.
        within = self.threads if at_once == 1 else 1
        groups = shares(self.markets, min(_PATHS_AT_ONCE // self.paths, _BARS_AT_ONCE // self.lookback), at_once)
        return np.concatenate(
            in_threads(lambda group: work(group, replace(self, markets=len(group), threads=within)), groups, at_once)
        )

    def sample_paths(self, work: Callable[[range], Array], config: PredictorConfig) -> Array:
        slides = self.lookback + self.horizon - 1 > self.context
        # A sliding window's threads are busy with the history, which each group would otherwise read for itself.
        at_once = 1 if slides else self._threads_worth(1, config)
        cached = 2 * (config.n_layers + 1) * config.d_model * self.horizon
        logits = 6 << max(config.s1_bits, config.s2_bits)
        floats = cached + logits + self._floats_to_read(self.horizon if slides else 1, config)
        return self._by_paths(work, _SAMPLING_FLOATS // floats // at_once, at_once)

    def decode_paths(self, work: Callable[[range], Array], sizes: Sizes) -> Array:
        most = _DECODING_FLOATS // self._floats_to_read(self.horizon, sizes)
        return self._by_paths(work, most, self._threads_worth(self.horizon, sizes))

    def _by_paths(self, work: Callable[[range], Array], most: int, at_once: int) -> Array:
        return np.concatenate(in_threads(work, shares(self.paths, most, at_once), at_once), axis=1)

    def _threads_worth(self, count: int, sizes: Sizes) -> int:
        """Return how many threads `count` tokens of every path keep busy."""
        tokens = self.markets * self.paths * count
        work = tokens * sizes.block_weights * (1 if multiplies_in_place() else _COST_OF_REPACKING)
        return max(1, min(self.threads, work // _WORK_FOR_A_THREAD))

    def _floats_to_read(self, count: int, sizes: Sizes) -> int:
        """Estimate the temporary arrays for `count` tokens of one path."""
        window = min(self.lookback + self.horizon, self.context)
        scores = 3 * max(sizes.n_heads, FINE_HEADS) * min(count, QUERY_BLOCK) * window
        return scores + count * (12 * sizes.d_model + 3 * sizes.ff_dim)


def prefill(
    read: Callable[[slice, Sequence[KVCache]], Array],
    layers: Sequence[Heads],
    markets: int,
    length: int,
    threads: int = 1,
) -> tuple[Array, list[KVCache]]:
    """Return what `read` makes of a whole history, [B, 1, T, ...], and the KV caches that it filled.

    Each thread takes a stretch through all the layers. No token sees a later one, so they wait only for earlier ones.
    """
    stores = [KeysValues.empty(heads, markets, length) for heads in layers]
    if not length:
        return None, [KVCache(store) for store in stores]
    count = max(1, min(threads, length // _FEWEST_TOKENS_FOR_A_THREAD))
    stretches: list[tuple[slice, list[_StretchCache]]] = []
    for share in shares(length, length, count):
        before = stretches[-1][1] if stretches else [None] * len(stores)
        caches = [_StretchCache(store, share.start, cache) for store, cache in zip(stores, before, strict=True)]
        stretches.append((slice(share.start, share.stop), caches))
    try:
        parts = in_threads(lambda stretch: read(*stretch), stretches, threads)
    except BaseException:  # after a failure or Ctrl-C, the later stretches would wait for ever
        for _, caches in reversed(stretches):
            for cache in caches:
                cache.cancel()
        raise
    return np.concatenate(parts, axis=2), [KVCache(store, length) for store in stores]


class _StretchCache(KVCache):
    """One thread's stretch of a history. It goes on once the stretches before it are written."""

    def __init__(self, store: KeysValues, start: int, before: "_StretchCache | None") -> None:
        super().__init__(store, start)
        self._before, self._is_written, self._is_cancelled = before, Event(), False

    def append(self, new: KeysValues) -> None:
        super().append(new)
        if self._before:
            self._before._is_written.wait()
        if self._is_cancelled:
            raise CancelledError
        self._is_written.set()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._is_written.set()
