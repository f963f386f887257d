"""Sends alerts beside `run`."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge.live.setup import Setup


@contextmanager
def alerting(setup: Setup) -> Iterator[None]:
    yield
