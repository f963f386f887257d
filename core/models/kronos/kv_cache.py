"""What the attention layers have read. NumPy only.

A: heads, B: markets, P: paths, T: tokens, K: head width.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from threading import Event
from typing import NamedTuple, TypeAlias

import numpy as np

from core.arrays import Array
from core.models.kronos.attention import Memory, causal_attention
from core.models.threads import in_threads, shares

_FEWEST_TOKENS_FOR_A_THREAD = 32


class Heads(NamedTuple):
    number: int
    width: int


class Cache:
    """One layer's keys and values: those of the history once, and those that each path has added."""

    def __init__(self, store: Memory, used: int = 0, shared: Memory | None = None) -> None:
        self._store, self._used, self._shared = store, used, shared

    @property
    def length(self) -> int:
        return self._used + (self._shared.length if self._shared else 0)

    def branch(self, paths: int, room: int) -> "Cache":
        """Return a cache for paths that share all that this one has read, and add up to `room` tokens each."""
        heads, markets, _, _, width = self._store.keys.shape
        # Token by token, so that each step writes, and reads, memory that lies together.
        both = np.empty((2, room, markets, paths, heads, width), dtype=np.float32).transpose(0, 4, 2, 3, 1, 5)
        return Cache(Memory(*both), shared=self._store.first(self._used) if self._used else None)

    def append(self, new: Memory) -> None:
        start, self._used = self._used, self._used + new.length
        self._store.keys[:, :, :, start : self._used] = new.keys
        self._store.values[:, :, :, start : self._used] = new.values

    def attend(self, queries: Array) -> Array:
        """Return `causal_attention` for the queries of the latest tokens."""
        if self._used:
            return causal_attention(queries, self._store.first(self._used), self._shared)
        assert self._shared is not None
        return causal_attention(queries, self._shared)


class _Leg(Cache):
    """One thread's stretch of a history. It goes on once the stretches before it are written."""

    def __init__(self, store: Memory, start: int, before: "_Leg | None") -> None:
        super().__init__(store, start)
        self._before, self._is_written, self._is_cancelled = before, Event(), False

    def append(self, new: Memory) -> None:
        super().append(new)
        if self._before:
            self._before._is_written.wait()
        if self._is_cancelled:
            raise CancelledError
        self._is_written.set()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._is_written.set()


Read: TypeAlias = Callable[[slice, Sequence[Cache]], Array]  # the tokens to read -> [B, 1, T, ...]


def read_history(
    read: Read, layers: Sequence[Heads], markets: int, length: int, threads: int = 1
) -> tuple[Array, list[Cache]]:
    """Return what `read` makes of a whole history, and the caches that it filled.

    Each thread takes a stretch through all the layers. No token sees a later one, so they wait only for earlier ones.
    """
    stores = [_history_store(heads, markets, length) for heads in layers]
    if not length:
        return None, [Cache(store) for store in stores]
    count = max(1, min(threads, length // _FEWEST_TOKENS_FOR_A_THREAD))
    stretches: list[tuple[slice, list[_Leg]]] = []
    for share in shares(length, length, count):
        before = stretches[-1][1] if stretches else [None] * len(stores)
        legs = [_Leg(store, share.start, leg) for store, leg in zip(stores, before, strict=True)]
        stretches.append((slice(share.start, share.stop), legs))
    try:
        parts = in_threads(lambda stretch: read(*stretch), stretches, threads)
    except BaseException:  # after a failure or Ctrl-C, the later stretches would wait for ever
        for _, legs in reversed(stretches):
            for leg in legs:
                leg.cancel()
        raise
    return np.concatenate(parts, axis=2), [Cache(store, length) for store in stores]


def _history_store(heads: Heads, markets: int, length: int) -> Memory:
    """Laid out so that neither product of the attention has to transpose them, at every step."""
    keys = np.empty((heads.number, markets, 1, heads.width, length), dtype=np.float32).mT
    return Memory(keys, np.empty(keys.shape, dtype=np.float32))
