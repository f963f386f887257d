"""Causal attention and its KV cache, for paths that branch from one history.

A: heads, B: markets, P: paths, K: head width.
T: new tokens of a path, U: all its own tokens (the last T are the new ones), S: tokens that the paths share.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from core.arrays import Array, namespace
from core.models.kronos.blas import QUERY_BLOCK, matmul_paths, softmax_terms


class Heads(NamedTuple):
    number: int
    width: int


class KeysValues(NamedTuple):
    keys: Array  # [A, B, P, U, K], or [A, B, 1, S, K] where shared
    values: Array

    @classmethod
    def empty(cls, heads: Heads, markets: int, length: int) -> "KeysValues":
        """Make room for a history, laid out so that neither product of the attention has to transpose it."""
        keys = np.empty((heads.number, markets, 1, heads.width, length), dtype=np.float32).mT
        return cls(keys, np.empty(keys.shape, dtype=np.float32))

    @property
    def length(self) -> int:
        return int(self.keys.shape[3])

    def first(self, count: int) -> "KeysValues":
        return KeysValues(self.keys[:, :, :, :count], self.values[:, :, :, :count])


@cache
def _causal_mask(xp: Any, device: Any) -> Array:
    return xp.triu(xp.full((QUERY_BLOCK, QUERY_BLOCK), -np.inf, dtype=xp.float32, device=device), k=1)


@np.errstate(over="ignore", invalid="ignore")
def _attend(queries: Array, own: KeysValues, shared: KeysValues | None) -> Array:
    """Return softmax(Q K' + mask) V, with one softmax over a path's own tokens and the shared ones."""
    count, parts = queries.shape[3], (own, shared) if shared else (own,)
    scores = [matmul_paths(queries, part.keys.mT) for part in parts]  # [A, B, P, T, U] and [A, B, P, T, S]
    if count > 1:
        scores[0][..., -count:] += _causal_mask(namespace(queries), queries.device)[:count, :count]
    weights, total = softmax_terms(scores)
    mixed = matmul_paths(weights[0], own.values)
    if shared:
        mixed += matmul_paths(weights[1], shared.values)
    return mixed / total


def causal_attention(queries: Array, own: KeysValues, shared: KeysValues | None = None) -> Array:
    """Let each query see the shared tokens and its path's tokens up to itself. [A, B, P, T, K], already scaled."""
    count = queries.shape[3]
    if count <= QUERY_BLOCK:
        return _attend(queries, own, shared)
    earlier = own.length - count
    blocks = [
        _attend(queries[:, :, :, start : start + QUERY_BLOCK], own.first(earlier + start + QUERY_BLOCK), shared)
        for start in range(0, count, QUERY_BLOCK)
    ]
    return namespace(queries).concat(blocks, axis=3)


class KVCache:
    """One layer's keys and values: those of the history once, and those that each path has added. NumPy only."""

    def __init__(self, store: KeysValues, used: int = 0, shared: KeysValues | None = None) -> None:
        self._store, self._used, self._shared = store, used, shared

    @property
    def length(self) -> int:
        return self._used + (self._shared.length if self._shared else 0)

    def branch(self, paths: int, room: int) -> "KVCache":
        """Return a cache for paths that share all that this one has read, and add up to `room` tokens each."""
        heads, markets, _, _, width = self._store.keys.shape
        # Token by token, so that each step writes, and reads, memory that lies together.
        both = np.empty((2, room, markets, paths, heads, width), dtype=np.float32).transpose(0, 4, 2, 3, 1, 5)
        return KVCache(KeysValues(*both), shared=self._store.first(self._used) if self._used else None)

    def append(self, new: KeysValues) -> None:
        start, self._used = self._used, self._used + new.length
        self._store.keys[:, :, :, start : self._used] = new.keys
        self._store.values[:, :, :, start : self._used] = new.values

    def attend(self, queries: Array) -> Array:
        """Return `causal_attention` for the queries of the latest tokens."""
        if self._used:
            return causal_attention(queries, self._store.first(self._used), self._shared)
        assert self._shared is not None
        return causal_attention(queries, self._shared)
