"""The machine's limits, as NumPy's BLAS finds them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.threads import allowed_threads, blas

_MATRIX_SIDE = 2048
_STREAMED_ROWS = 1 << 15  # 256 MB, which no processor's cache holds much of


@dataclass(frozen=True)
class Machine:
    threads: int
    blas: str
    matrix_gflops: float  # in a large float32 product
    memory_gb_per_second: float  # of weights, in a product with one vector

    @property
    def facts(self) -> dict[str, object]:
        limits = f"{self.matrix_gflops:,.0f} GFLOP/s in matrices, {self.memory_gb_per_second:,.0f} GB/s from memory"
        return {"Threads": self.threads, "BLAS": self.blas, "Limits": limits}


def best_seconds(work: Callable[[], object], for_seconds: float, fewest_runs: int = 2) -> float:
    """Repeat `work`, and return its shortest time. Other programs can only add to that."""
    times: list[float] = []
    while len(times) < fewest_runs or sum(times) < for_seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_machine(for_seconds: float = 0.5) -> Machine:
    weights = np.ones((_STREAMED_ROWS, _MATRIX_SIDE), dtype=np.float32)
    left, right = weights[:_MATRIX_SIDE], weights[-_MATRIX_SIDE:]
    kernels = (f"{one['internal_api']} {one['version']} {one.get('architecture', '')}".strip() for one in blas().info())
    return Machine(
        threads=allowed_threads(),
        blas=next(kernels, "the system's own"),
        matrix_gflops=2 * _MATRIX_SIDE**3 / best_seconds(lambda: left @ right, for_seconds) / 1e9,
        memory_gb_per_second=weights.nbytes / best_seconds(lambda: weights @ weights[0], for_seconds) / 1e9,
    )
