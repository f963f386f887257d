"""What Kronos needs of NumPy and torch beyond the array API."""

from typing import Protocol

import numpy as np

from core.arrays import Array, namespace


class Tensors(Protocol):
    """A checkpoint's tensors, under their published names."""

    def __contains__(self, name: str, /) -> bool: ...

    def read(self, name: str, *shape: int) -> Array: ...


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
