"""Serves the dashboard beside `run`."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge.live.setup import Setup


@contextmanager
def serving(setup: Setup) -> Iterator[None]:
    yield
