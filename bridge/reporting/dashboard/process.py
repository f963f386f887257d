"""Serves the dashboard beside `run`, from a process of its own, so that no page can take the GIL from a signal."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from bridge.background import child_environment
from bridge.reporting.dashboard.access import Access, access_for
from bridge.reporting.dashboard.subject import Subject
from bridge.setup import Setup
from config.monitoring import DASHBOARD_PASSWORD_VARIABLE

CHILD = [sys.executable, "-m", "bridge.reporting.dashboard.child"]
RESTART_SECONDS = 60
SERVING = "The dashboard is at"

_MOST_LINES_LOGGED = 500

log = logging.getLogger(__name__)


@contextmanager
def serving(setup: Setup) -> Iterator[None]:
    """Only a mistake in the settings raises. Whatever else befalls the page is logged, and it is tried again."""
    with ExitStack() as stack:
        if setup.settings.dashboard.serve:
            stack.callback(_Supervisor(Subject.of_instance(setup), access_for(setup)).stop)
        os.environ.pop(DASHBOARD_PASSWORD_VARIABLE, None)  # no other process that `run` starts needs it
        yield


class _Supervisor:
    def __init__(self, subject: Subject, access: Access) -> None:
        self._orders = pickle.dumps((subject, access))
        self._child: subprocess.Popen[bytes] | None = None
        self._logged: set[str] = set()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_serving, name="dashboard", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._child:
            self._child.kill()
        self._thread.join(5)

    def _keep_serving(self) -> None:
        while not self._stopping.is_set():
            try:
                self._serve()
            except OSError as error:
                self._tell(f"The dashboard cannot start: {error.strerror}.")
            if not self._stopping.is_set():
                self._tell(f"The dashboard is down, and is tried again every {RESTART_SECONDS} s. Trading goes on.")
            self._stopping.wait(RESTART_SECONDS)

    def _serve(self) -> None:
        with subprocess.Popen(
            CHILD,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=child_environment() | {"PYTHONIOENCODING": "utf-8"},
        ) as child:
            self._child = child
            assert child.stdin and child.stdout
            with suppress(OSError), child.stdin:  # if it has died already, its last words say why
                child.stdin.write(self._orders)
            while not self._stopping.is_set() and (line := child.stdout.readline()):
                self._tell(line.decode(errors="replace").rstrip())
            child.kill()

    def _tell(self, line: str) -> None:
        """A page that is polled repeats its trouble every few seconds, so each line is logged once."""
        if line.startswith(SERVING):
            self._logged.clear()
            log.info("%s", line)
        elif line and line not in self._logged and len(self._logged) < _MOST_LINES_LOGGED:
            self._logged.add(line)
            log.warning("%s", line)
