"""The arithmetic of the layers, tuned for a BLAS that is given few tokens at a time. It also runs on torch.

N: tokens, I: inputs, O: outputs, J: panels, W: a panel's width, O = J * W.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from core.arrays import Array, namespace
from core.models.threads import blas

# Queries go in blocks, so that the scores stay in the processor's cache and most masked ones are never computed.
QUERY_BLOCK = 48
# Within these totals, no weight of a softmax has overflowed and none that matters has underflowed.
_LEAST_TOTAL, _MOST_TOTAL = 1e-20, 1e25

# A matrix product first repacks its weights, which for a few tokens takes longer than the arithmetic. So NumPy's are
# cut once into panels that fit the processor's cache, and each product is made of pieces that need no repacking.
_PANEL_WIDTH = 64
_CACHE_LINE_FLOATS = 16
# With AVX-512, OpenBLAS multiplies in place up to a million multiplications, and a numba kernel is no faster.
_IN_PLACE_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
_IN_PLACE_SIZE = 1_000_000
_IN_PLACE_TOKENS = 16
# Elsewhere only a single token goes without repacking.
_FEW_TOKENS = 8


def rows(table: Array, index: Array) -> Array:
    """Return `table[index]`. On a GPU, the gradient of plain indexing adds up repeated rows one at a time."""
    if isinstance(table, np.ndarray):
        return table[index]
    return table.index_select(0, index.reshape(-1)).reshape(*index.shape, -1)


def as_complex(x: Array) -> Array:
    """View neighbouring numbers as real and imaginary parts. [..., 2 N] -> [..., N]."""
    if isinstance(x, np.ndarray):
        return x.view(np.complex64)
    return namespace(x).view_as_complex(x.unflatten(-1, (-1, 2)))


def as_real(x: Array) -> Array:
    """[..., N] -> [..., 2 N]."""
    if isinstance(x, np.ndarray):
        return x.view(np.float32)
    return namespace(x).view_as_real(x).flatten(-2)


def sum_of_squares(x: Array) -> Array:
    """[..., N] -> [..., 1]."""
    return (np.vecdot(x, x) if isinstance(x, np.ndarray) else (x * x).sum(axis=-1))[..., None]


def matmul_paths(x: Array, matrix: Array) -> Array:
    """Return `x @ matrix`. Where the paths share the matrix it is one product, and broadcasting would make one each."""
    heads, markets, paths, count, width = x.shape
    if matrix.shape[2] == paths:
        return x @ matrix
    return (x.reshape(heads, markets, 1, paths * count, width) @ matrix).reshape(heads, markets, paths, count, -1)


def softmax_terms(scores: list[Array]) -> tuple[list[Array], Array]:
    """Return the numerators and the denominator of one softmax over the last axes of all of `scores`."""
    # Softmax is the same whatever is subtracted from a query's scores. Finding and subtracting the largest costs more
    # than the exponential, so it is done only for the queries that need it.
    weights, total = _exponentials(scores)
    if (is_safe := (total > _LEAST_TOTAL) & (total < _MOST_TOTAL)).all():
        return weights, total
    xp = namespace(total)
    largest = xp.max(xp.concat(scores, axis=-1), axis=-1, keepdims=True)
    return _exponentials([part - xp.where(is_safe, 0.0, largest) for part in scores])


def _exponentials(scores: list[Array]) -> tuple[list[Array], Array]:
    xp = namespace(scores[0])
    weights = [xp.exp(part) for part in scores]
    return weights, sum(map(_totals, weights[1:]), _totals(weights[0]))


def _totals(x: Array) -> Array:
    """A product with ones is several times as quick as a sum over short rows. [..., N] -> [..., 1]."""
    ones = namespace(x).ones(x.shape[-1], dtype=x.dtype, device=x.device)
    return (x.reshape(-1, len(ones)) @ ones).reshape(*x.shape[:-1], 1)


class Projection(NamedTuple):
    """A linear layer as checkpoints hold it."""

    weight: Array  # [O, I]
    bias: Array = None  # [O], if there is one


@dataclass(frozen=True)
class Linear:
    weight: Array  # [J, I, W] in NumPy, [I, O] in torch
    bias: Array

    def __call__(self, x: Array) -> Array:
        """[..., I] -> [..., O]."""
        y = x @ self.weight if self.weight.ndim == 2 else _product(x, self.weight)
        if self.bias is not None:
            y += self.bias
        return y


def linears(*projections: Projection) -> list[Linear]:
    """Lay out layers that run in turn. In one large array they get the system's large pages, which stream faster."""
    if not isinstance(projections[0].weight, np.ndarray):
        return [Linear(weight.mT, bias) for weight, bias in projections]
    room = np.empty(sum(weight.size + _CACHE_LINE_FLOATS for weight, _ in projections), dtype=np.float32)
    layers = []
    for weight, bias in projections:
        outputs, inputs = weight.shape
        cut = weight.reshape(-1, outputs if outputs % _PANEL_WIDTH else _PANEL_WIDTH, inputs).mT
        start = -room.ctypes.data // room.itemsize % _CACHE_LINE_FLOATS
        panels, room = room[start : start + cut.size].reshape(cut.shape), room[start + cut.size :]
        panels[...] = cut
        layers.append(Linear(panels, bias))
    return layers


def _product(x: Array, panels: Array) -> Array:
    """[..., I] and [J, I, W] -> [..., O]."""
    count, inputs, width = panels.shape
    tokens = x.reshape(-1, inputs)
    if len(tokens) == 1 and multiplies_in_place():  # that kernel streams the weights faster than the one for a vector
        return _product(tokens.repeat(2, axis=0), panels)[0].reshape(*x.shape[:-1], -1)
    y = np.empty((len(tokens), count, width), dtype=np.float32)
    piece = _tokens_at_once(len(tokens), inputs * width)
    whole = 0 if piece >= len(tokens) else len(tokens) // piece * piece
    if whole:
        # C order finishes with one panel before it fetches the next.
        out = y[:whole].reshape(-1, piece, count, width).transpose(2, 0, 1, 3)
        np.matmul(tokens[:whole].reshape(-1, piece, inputs), panels[:, None], out=out, order="C")
    if whole < len(tokens):
        np.matmul(tokens[whole:], panels, out=y[whole:].transpose(1, 0, 2))
    return y.reshape(*x.shape[:-1], -1)


def _tokens_at_once(tokens: int, panel_size: int) -> int:
    if not multiplies_in_place():
        return 1 if tokens <= _FEW_TOKENS else tokens
    piece = _IN_PLACE_TOKENS
    while piece > 1 and min(piece, tokens) * panel_size > _IN_PLACE_SIZE:
        piece //= 2
    return piece


@cache
def multiplies_in_place() -> bool:
    return any(library.get("architecture") in _IN_PLACE_KERNELS for library in blas().info())
