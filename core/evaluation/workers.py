"""Runs independent tasks on every core, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from core.errors import BarcastError
from core.extras import install_command

Task = TypeVar("Task")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_FEWEST_TO_SHARE = 4  # starting the processes takes longer than fewer tasks do


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], cluster: str | None = None, *, here: bool = False
) -> Iterator[tuple[int, Result]]:
    """Yield each task's index and result as it ends. Every task gets one thread, so results are the same anywhere."""
    if not tasks:
        return
    with ExitStack() as resources:
        jobs = 1 if here or len(tasks) < _FEWEST_TO_SHARE else -1
        if cluster and not here:
            resources.enter_context(_client(cluster))
            resources.enter_context(parallel_config(backend="dask", wait_for_workers_timeout=_CONNECT_SECONDS))
            jobs = -1
        run = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from run(delayed(_on_one_thread)(work, index, task) for index, task in enumerate(tasks))


def _on_one_thread(work: Callable[[Task], Result], index: int, task: Task) -> tuple[int, Result]:
    with threadpool_limits(1):
        return index, work(task)


def _client(address: str) -> ExitStack:
    try:
        from distributed import Client
    except ImportError:
        raise BarcastError(f"A cluster needs Dask. Run: {install_command('cluster')}") from None
    resources = ExitStack()
    try:
        resources.enter_context(Client(address, timeout=_CONNECT_SECONDS))  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise BarcastError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    return resources
