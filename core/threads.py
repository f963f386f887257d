"""Threads for the models.

BLAS's own threads share only the products, and wait dozens of times as long for each other if a core is busy, as it
is beside a terminal. So BLAS runs on one thread, and the work that is worth sharing is shared here.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """Return BLAS's limit, since that is what `spare_cores`, joblib's workers and OMP_NUM_THREADS all set."""
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def one_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = blas().limit(limits=1)
    return limit


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Items are begun in order, so one may wait for an earlier one. `work` must not call this with more threads."""
    return list(map(work, items) if min(threads, len(items)) < 2 else _pool(threads, os.getpid()).map(work, items))


def in_background(work: Callable[[], Result], threads: int) -> Callable[[], Result]:
    """Return a function that gives the result. With one thread, the work waits until it is called."""
    return work if threads < 2 else _pool(1, os.getpid()).submit(work).result


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Starting threads for each use costs a forecast 5 ms. A forked process has none of its parent's."""
    return ThreadPoolExecutor(threads, "barcast")


def shares(total: int, most: int, threads: int = 1) -> list[range]:
    """Split `total` things evenly into as few shares as hold `most` each and keep the threads equally busy."""
    count = min(total, -(-total // (max(most, 1) * threads)) * threads)
    return [range(total * index // count, total * (index + 1) // count) for index in range(count)]
