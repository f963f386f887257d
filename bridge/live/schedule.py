"""The process of `barcast run`: its log, its stop signals, and when the runner ticks.

APScheduler is only the alarm clock: what is due follows from the bars and the journal.
"""

import gc
import logging
import signal
import threading
import time
from datetime import UTC, datetime, timedelta
from logging.handlers import RotatingFileHandler
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler

from bridge.live.runner import Runner

MAX_LOG_BYTES = 5_000_000
OLD_LOGS_KEPT = 5

_LEAD_SECONDS = 0.5  # the estimate of the broker's time runs a little late
_WATCH_PAUSE_SECONDS = 0.002

log = logging.getLogger(__name__)


def start_logging(path: Path) -> None:
    logging.raiseExceptions = False  # a full disk is reported once, by the journal
    to_file = RotatingFileHandler(path, maxBytes=MAX_LOG_BYTES, backupCount=OLD_LOGS_KEPT, encoding="utf-8", delay=True)
    log = logging.getLogger("bridge")
    log.setLevel(logging.INFO)
    for handler in (to_file, logging.StreamHandler()):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S%z"))
        log.addHandler(handler)


class Scheduler:
    def __init__(self, runner: Runner, poll_seconds: float) -> None:
        self._runner, self._poll_seconds = runner, poll_seconds
        self._alarm = threading.Event()
        self._scheduler = BackgroundScheduler(timezone=UTC)
        self.is_stopping = False

    def run(self) -> None:
        """Tick until `is_stopping`."""
        gc.freeze()  # or a collection would go through all the libraries' objects, for 60 ms, at some bar's close
        self._scheduler.start()
        try:
            while not self.is_stopping:
                self._runner.tick()
                if not self._runner.is_warming_up:
                    self._wait()
        finally:
            self._scheduler.shutdown(wait=False)

    def stop_on_signals(self) -> None:
        """Let Ctrl-C or a service manager end the run after the current tick. A second Ctrl-C ends it at once."""

        def stop(*_: object) -> None:
            self.is_stopping = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), stop)

    def _wait(self) -> None:
        """Return at the next poll, or as soon as a bar has closed."""
        next_poll = time.monotonic() + self._poll_seconds
        while not self.is_stopping and (left := next_poll - time.monotonic()) > 0:
            to_close = self._runner.seconds_to_next_close()
            if to_close is not None and to_close <= _LEAD_SECONDS:
                if self._runner.has_new_bar():
                    return
                time.sleep(_WATCH_PAUSE_SECONDS)
                continue
            self._alarm.clear()
            if to_close is not None:
                self._set_alarm(to_close - _LEAD_SECONDS)
            # APScheduler trusts the PC's clock. If that jumps, this timeout still brings the next poll.
            self._alarm.wait(left)

    def _set_alarm(self, seconds: float) -> None:
        when = datetime.now(UTC) + timedelta(seconds=seconds)
        self._scheduler.remove_all_jobs()
        # With its default grace of a second, APScheduler drops an alarm that a busy PC makes late.
        self._scheduler.add_job(self._alarm.set, "date", run_date=when, misfire_grace_time=None)
