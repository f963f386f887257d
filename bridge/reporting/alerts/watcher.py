"""Sends alerts and heartbeats beside `run`, from threads that share nothing with the loop but its files.

The heartbeat tells an outside service that the loop works, so that it can raise the alarm when the machine is dead.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bridge.engine.loop import describe
from bridge.home import Health
from bridge.reporting.alerts.notifications import Message
from bridge.reporting.alerts.sender import Attempt, title_of
from bridge.setup import Setup
from bridge.terminal.protocol import Stopwatch, SystemStopwatch
from config.loader import locate
from config.monitoring import HEARTBEAT_VARIABLE, MAX_SERVICES, URLS_VARIABLE, SecretUrl, check_heartbeat, split_urls
from core.errors import BarcastError

if TYPE_CHECKING:
    from bridge.reporting.alerts.service import Service

PARTING_SECONDS = 5

_LOOK_SECONDS = 1
_PING_SECONDS = 10
_TEST_SECONDS = 30
_LOGGERS_OF_URLS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destinations:
    """Where alerts and heartbeats go, from the settings and the environment."""

    services: tuple["Service", ...]
    heartbeat: SecretUrl | None

    def __bool__(self) -> bool:
        return bool(self.services or self.heartbeat)

    def __str__(self) -> str:
        return ", ".join([service.name for service in self.services] + ["a heartbeat"] * bool(self.heartbeat))


def take_destinations(setup: Setup) -> Destinations:
    """The variables are taken out of the environment, so that no later child process inherits them."""
    settings = setup.settings.alerts
    listed, beat = (os.environ.pop(name, "").strip().strip("\"'") for name in (URLS_VARIABLE, HEARTBEAT_VARIABLE))
    try:
        heartbeat = settings.heartbeat_url or (check_heartbeat(SecretUrl(beat)) if beat else None)
    except ValueError as error:
        raise BarcastError(f"{HEARTBEAT_VARIABLE} {error}.") from None
    urls = [*settings.urls, *map(SecretUrl, split_urls(listed))]
    if len(set(urls)) > MAX_SERVICES:
        raise BarcastError(f"With {URLS_VARIABLE}, alerts would go to over {MAX_SERVICES} services. List fewer.")
    if urls or heartbeat:
        for logger in map(logging.getLogger, _LOGGERS_OF_URLS):
            logger.propagate, logger.handlers = False, [logging.NullHandler()]
    return Destinations(_services(urls, setup) if urls else (), heartbeat)


def _services(urls: list[SecretUrl], setup: Setup) -> tuple["Service", ...]:
    from bridge.reporting.alerts.service import Service

    services, in_file = [], len(setup.settings.alerts.urls)
    for index, url in enumerate(urls):
        try:
            if url not in urls[:index]:
                services.append(Service(url, index + 1))
        except BarcastError as error:
            if index < in_file:
                raise locate(setup.path, ("alerts", "urls", index), f"URL {index + 1} {error}") from None
            raise BarcastError(f"URL {index - in_file + 1} of {URLS_VARIABLE} {error}") from None
    return tuple(services)


def ping(url: SecretUrl) -> str:
    """Return why it failed, or ""."""
    import requests

    try:
        with requests.get(url.get_secret_value(), timeout=_PING_SECONDS, stream=True) as answer:
            return "" if answer.ok else f"It answered with HTTP status {answer.status_code}. Check the URL."
    except Exception as error:  # its text holds the URL
        return f"It cannot be reached ({type(error).__name__}). Check the URL and the network."


class Heartbeat:
    def __init__(self, url: SecretUrl, every_seconds: float, health_file: Path, stopwatch: Stopwatch) -> None:
        self._url, self._every_seconds, self._health_file, self._stopwatch = url, every_seconds, health_file, stopwatch
        self._written_utc = (Health.read(health_file) or Health()).written_utc
        self._due, self._failure = stopwatch.elapsed(), ""

    def look(self) -> None:
        """Beat if that is due, and the loop has finished a good step since the last look."""
        health = Health.read(self._health_file)
        if health is None or health.written_utc == self._written_utc:
            return
        self._written_utc = health.written_utc
        if health.problem or self._stopwatch.elapsed() < self._due:
            return
        self._due = self._stopwatch.elapsed() + self._every_seconds
        failure = ping(self._url)
        if failure and not self._failure:
            log.warning("The heartbeat does not get through. %s", failure)
        elif self._failure and not failure:
            log.info("The heartbeat gets through again.")
        self._failure = failure


def try_out(destinations: Destinations, setup: Setup) -> Iterator[tuple[str, str]]:
    """Send the test of `barcast doctor --test-alerts`. Yield each destination's name, and why it failed or ""."""
    title = title_of(setup.settings, Health.read(setup.home.health) or Health())
    message = Message(f"{title}: test", "Alerts from this Barcast will arrive here.")
    attempts = {service.name: Attempt(partial(service.send, message)) for service in destinations.services}
    if destinations.heartbeat:
        attempts["the heartbeat"] = Attempt(partial(ping, destinations.heartbeat))
    deadline = time.monotonic() + _TEST_SECONDS
    for name, attempt in attempts.items():
        attempt.is_over(deadline - time.monotonic())
        yield name, attempt.failure


@contextmanager
def alerting(setup: Setup) -> Iterator[None]:
    """Enter it with the home locked, and before the loop starts."""
    destinations, settings, home = take_destinations(setup), setup.settings, setup.home
    stop, failure, thread = threading.Event(), "", None
    if destinations.services:
        from bridge.reporting.alerts.monitor import Monitor

        monitor = Monitor(settings, home, destinations.services, SystemStopwatch())
        thread = _repeat(monitor.look, stop, lambda: monitor.close(failure, PARTING_SECONDS))
    else:
        with suppress(OSError):  # or all that happens meanwhile would be sent when alerts are next turned on
            home.alerts.unlink()
    if url := destinations.heartbeat:
        _repeat(Heartbeat(url, settings.alerts.heartbeat_seconds, home.health, SystemStopwatch()).look, stop)
    if destinations:
        log.info("Alerts go to %s.", destinations)
    try:
        yield
    except Exception as error:
        failure = describe(error)
        raise
    finally:
        stop.set()
        if thread:
            thread.join(PARTING_SECONDS + 1)


def _repeat(
    look: Callable[[], None], stop: threading.Event, finish: Callable[[], None] = lambda: None
) -> threading.Thread:
    bugs: set[type[Exception]] = set()

    def survive(work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if type(error) not in bugs:
                log.exception("Alerts failed in a way that is a bug in Barcast. Trading is not affected.")
            bugs.add(type(error))

    def run() -> None:
        while not stop.wait(_LOOK_SECONDS):
            survive(look)
        survive(finish)

    thread = threading.Thread(target=run, name="alerts", daemon=True)
    thread.start()
    return thread
