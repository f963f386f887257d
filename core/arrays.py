"""Names for the array types that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Times: TypeAlias = NDArray[np.datetime64]  # datetime64[s], on the broker's wall clock

# A model's layers run on NumPy arrays to forecast, and on torch tensors where gradients are needed.
Array: TypeAlias = Any  # float32 unless it holds tokens or stamps


def namespace(x: Array) -> Any:
    """Return the array API functions for `x`."""
    if isinstance(x, np.ndarray):
        return np  # it needs no wrapper, and the wrapper takes 60 ms to import

    from array_api_compat import array_namespace

    return array_namespace(x)
