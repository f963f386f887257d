"""Threads for the models.

BLAS's own threads share only the products, and wait dozens of times as long for each other if a core is busy, as it
is beside a terminal. So BLAS runs on one thread, and the work that is worth sharing is shared here.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from threading import Lock
from typing import TypeVar

import numpy as np  # noqa: F401  # or `blas` could look before NumPy has loaded one
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMITING = Lock()


@cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """Return BLAS's limit, since that is what `spare_cores`, joblib's workers and OMP_NUM_THREADS all set."""
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def one_thread() -> AbstractContextManager[object]:
    """A limit of one is left alone: it may be another thread's, and restoring it after that one would make it last."""
    with _LIMITING:
        is_shared = any(library.num_threads > 1 for library in blas().lib_controllers)
        return blas().limit(limits=1) if is_shared else nullcontext()


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Items are begun in order, so one may wait for an earlier one. `work` must not call this with more threads."""
    if min(threads, len(items)) < 2:
        return list(map(work, items))
    return list(_pool(threads, os.getpid()).map(lambda item: _limited(work, item), items))


def in_background(work: Callable[[], Result], threads: int) -> Callable[[], Result]:
    """Return a function that gives the result. With one thread, the work waits until it is called."""
    return work if threads < 2 else _pool(1, os.getpid()).submit(_limited, work).result


def _limited(work: Callable[..., Result], *arguments: object) -> Result:
    """In MKL and on OpenMP, each thread has a limit of its own."""
    with one_thread():
        return work(*arguments)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Starting threads for each use costs a forecast 5 ms. A forked process has none of its parent's."""
    return ThreadPoolExecutor(threads, "barcast")


def shares(total: int, most: int, threads: int = 1) -> list[range]:
    """Split `total` things evenly into as few shares as hold `most` each and keep the threads equally busy."""
    count = min(total, -(-total // (max(most, 1) * threads)) * threads)
    return [range(total * index // count, total * (index + 1) // count) for index in range(count)]
