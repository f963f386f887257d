"""Tells an outside monitor that the loop works, so that it can raise the alarm when the whole machine is dead."""

import logging
from pathlib import Path

from bridge.live.health import Health
from bridge.terminal.clock import Stopwatch
from config.alerts import SecretUrl

_TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


def ping(url: SecretUrl) -> str:
    """Return why it failed, or ""."""
    import requests

    try:
        with requests.get(url.get_secret_value(), timeout=_TIMEOUT_SECONDS, stream=True) as answer:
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
