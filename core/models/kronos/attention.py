"""Causal attention for paths that branch from one history.

A: heads, B: markets, P: paths, K: head width.
T: new tokens of a path, U: all its own tokens (the last T are the new ones), S: tokens that the paths share.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from core.arrays import Array, namespace

# Queries go in blocks, so that the scores stay in the processor's cache and most masked ones are never computed.
QUERY_BLOCK = 48
# Within these totals, no weight has overflowed and none that matters has underflowed.
_LEAST_TOTAL, _MOST_TOTAL = 1e-20, 1e25


class Memory(NamedTuple):
    keys: Array  # [A, B, P, U, K], or [A, B, 1, S, K] where shared
    values: Array

    @property
    def length(self) -> int:
        return int(self.keys.shape[3])

    def first(self, count: int) -> "Memory":
        return Memory(self.keys[:, :, :, :count], self.values[:, :, :, :count])


def causal_attention(queries: Array, own: Memory, shared: Memory | None = None) -> Array:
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


@np.errstate(over="ignore", invalid="ignore")
def _attend(queries: Array, own: Memory, shared: Memory | None) -> Array:
    xp, count = namespace(queries), queries.shape[3]
    memories = (own, shared) if shared else (own,)
    scores = [_for_all_paths(queries, memory.keys.mT) for memory in memories]  # [A, B, P, T, U] and [A, B, P, T, S]
    if count > 1:
        scores[0][..., -count:] += _no_peeking(xp, queries.device)[:count, :count]
    # Softmax is the same whatever is subtracted from a query's scores. Finding and subtracting the largest costs more
    # than the exponential, so it is done only for the queries that need it.
    weights, total = _weigh(scores)
    if not (is_safe := (total > _LEAST_TOTAL) & (total < _MOST_TOTAL)).all():
        largest = xp.max(xp.concat(scores, axis=-1), axis=-1, keepdims=True)
        weights, total = _weigh([part - xp.where(is_safe, 0.0, largest) for part in scores])
    mixed = _for_all_paths(weights[0], own.values)
    if shared:
        mixed += _for_all_paths(weights[1], shared.values)
    return mixed / total


def _weigh(scores: list[Array]) -> tuple[list[Array], Array]:
    xp = namespace(scores[0])
    weights = [xp.exp(part) for part in scores]
    return weights, sum(map(_totals, weights[1:]), _totals(weights[0]))


def _totals(x: Array) -> Array:
    """A product with ones is several times as quick as a sum over short rows. [..., U] -> [..., 1]."""
    ones = namespace(x).ones(x.shape[-1], dtype=x.dtype, device=x.device)
    return (x.reshape(-1, len(ones)) @ ones).reshape(*x.shape[:-1], 1)


@cache
def _no_peeking(xp: Any, device: Any) -> Array:
    return xp.triu(xp.full((QUERY_BLOCK, QUERY_BLOCK), -np.inf, dtype=xp.float32, device=device), k=1)


def _for_all_paths(rows: Array, matrix: Array) -> Array:
    """Return `rows @ matrix`. Where the paths share the matrix it is one product, and broadcasting would make P."""
    heads, markets, paths, count, width = rows.shape
    if matrix.shape[2] == paths:
        return rows @ matrix
    return (rows.reshape(heads, markets, 1, paths * count, width) @ matrix).reshape(heads, markets, paths, count, -1)
