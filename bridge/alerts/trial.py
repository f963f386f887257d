"""The test that `barcast doctor --test-alerts` sends."""

import time
from collections.abc import Iterator
from functools import partial

from bridge.alerts.attempt import Attempt
from bridge.alerts.destinations import Destinations
from bridge.alerts.heartbeat import ping
from bridge.alerts.messages import Message, sender_of
from bridge.live.health import Health
from bridge.live.setup import Setup

_PATIENCE_SECONDS = 30


def try_out(destinations: Destinations, setup: Setup) -> Iterator[tuple[str, str]]:
    """Yield each destination's name, and why it failed or ""."""
    sender = sender_of(setup.settings, Health.read(setup.home.health) or Health())
    message = Message(f"{sender}: test", "Alerts from this Barcast will arrive here.")
    attempts = {service.name: Attempt(partial(service.send, message)) for service in destinations.services}
    if destinations.heartbeat:
        attempts["the heartbeat"] = Attempt(partial(ping, destinations.heartbeat))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for name, attempt in attempts.items():
        attempt.is_over(deadline - time.monotonic())
        yield name, attempt.failure
