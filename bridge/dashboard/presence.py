"""Tells viewers whether `run` is alive, without their touching the lock that lets it trade.

A look at a lock takes it for a moment. A viewer that was paused in that moment would keep `run` from starting, so `run`
holds a second lock for viewers to look at, and never waits for that one.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bridge.home import Home
from core.errors import BarcastError

_TURN_SECONDS = 5


class WatchedHome(Home):
    def is_in_use(self) -> bool:
        if not _presence(self).exists():
            return False
        try:
            # Viewers take turns, or one would take another for `run`.
            with FileLock(self.folder / "viewers.lock", timeout=_TURN_SECONDS):
                try:
                    with FileLock(_presence(self), timeout=0):
                        return False
                except Timeout:
                    return True
        except OSError as error:
            cause = error.strerror or "another dashboard on it hangs"
            raise BarcastError(f"Cannot tell whether Barcast is running in {self.folder}: {cause}.") from None


@contextmanager
def present(home: Home) -> Iterator[None]:
    leaving = threading.Event()

    def hold() -> None:
        while not leaving.is_set():
            with suppress(OSError), FileLock(_presence(home), timeout=1):
                leaving.wait()
            leaving.wait(1)

    holder = threading.Thread(target=hold, name="presence", daemon=True)
    holder.start()
    try:
        yield
    finally:
        leaving.set()
        holder.join()


def _presence(home: Home) -> Path:
    return home.folder / "presence.lock"
