"""Sends alerts and heartbeats beside `run`, from threads that share nothing with the loop but its files."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from bridge.alerts.destinations import take_destinations
from bridge.alerts.heartbeat import Heartbeat
from bridge.live.setup import Setup
from bridge.terminal.clock import SystemStopwatch
from bridge.troubles import describe

PARTING_SECONDS = 5

_LOOK_SECONDS = 1

log = logging.getLogger(__name__)


@contextmanager
def alerting(setup: Setup) -> Iterator[None]:
    """Enter it with the home locked, and before the loop starts."""
    destinations, settings, home = take_destinations(setup), setup.settings, setup.home
    stop, failure, teller = threading.Event(), "", None
    if destinations.services:
        from bridge.alerts.lookout import Lookout

        lookout = Lookout(settings, home, destinations.services, SystemStopwatch())
        teller = _repeat(lookout.look, stop, lambda: lookout.close(failure, PARTING_SECONDS))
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
        if teller:
            teller.join(PARTING_SECONDS + 1)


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
