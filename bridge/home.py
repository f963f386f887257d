"""The folder that holds one instance's journal, logs and health report."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from bridge.control import Control
from bridge.journal.database import damage
from bridge.live.health import Health
from core.errors import BarcastError

_TURN_SECONDS = 5
_PROBE_BYTES = 8192  # NTFS keeps a smaller file inside its own table


class InUseError(BarcastError):
    """Another process holds the lock."""


@dataclass(frozen=True)
class Home:
    folder: Path

    @property
    def journal(self) -> Path:
        return self.folder / "journal.sqlite"

    @property
    def log(self) -> Path:
        return self.folder / "barcast.log"

    @property
    def health(self) -> Path:
        return self.folder / "health.json"

    @property
    def control(self) -> Path:
        return self.folder / "control.json"

    @property
    def alerts(self) -> Path:
        return self.folder / "alerts.json"

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def _presence(self) -> Path:
        return self.folder / "presence.lock"

    @property
    def halt(self) -> str:
        """Why nothing may be opened until the user resumes, or "". The loop may not have seen the user's own yet."""
        control, health = Control.read(self.control), Health.read(self.health) or Health()
        return control.reason or ("" if control.resumes != health.resumes else health.latch)

    def check_journal_is_there(self, health: Health) -> None:
        """A new journal in an old home would forget its floors and its orders."""
        if not health.is_new and not (self.journal.exists() and self.journal.stat().st_size):
            raise damage(self.journal, "it is empty or missing, though Barcast has run in this home")

    def locked(self) -> AbstractContextManager[None]:
        """Be the only process that trades from this home."""
        return exclusively(self.folder, "Stop it, or use another home.")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lock the home for the live loop, and let `is_running` tell of it.

        A look at a lock takes it for a moment, and a viewer that was paused in that moment would keep the loop from
        starting. So viewers look at a second lock, which the loop never waits for.
        """
        # A home that has turned read-only cannot be locked. The signal folder's lock still keeps a second loop out.
        is_read_only = self.health.exists() and why_unwritable(self.folder) and not is_locked(self.folder)
        with ExitStack() as locks:
            with suppress(BarcastError) if is_read_only else nullcontext():
                locks.enter_context(self.locked())
            # First, or the report of a process that died would pass for this one's.
            Health.carried_on(self.health).at_start(time.time()).write(self.health)
            with _held_once_free(self._presence):
                yield

    def is_running(self) -> bool:
        if not self._presence.exists():
            return False
        from filelock import FileLock, Timeout

        try:
            # Viewers take turns, or one would take another for the loop.
            with FileLock(self.folder / "viewers.lock", timeout=_TURN_SECONDS):
                with suppress(Timeout), FileLock(self._presence, timeout=0):
                    return False
                return True
        except OSError as error:
            if error.strerror and (health := Health.read(self.health)) and health.signal_folder:
                return is_locked(health.signal_folder)
            cause = error.strerror or "a dashboard or a `barcast status` on it hangs"
            raise BarcastError(f"Cannot tell whether Barcast is running in {self.folder}: {cause}.") from None


@contextmanager
def exclusively(folder: Path, remedy: str) -> Iterator[None]:
    """Create `folder` and lock it. The system frees the lock if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except Timeout:
        raise InUseError(f"Another Barcast is running in {folder}. {remedy}") from None
    except OSError as error:
        raise BarcastError(f"Cannot use the folder {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    """Whether a process holds `folder` exclusively."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / "lock", timeout=0):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def why_unwritable(folder: Path) -> str:
    """Return why a new file cannot be written in `folder`, or "" if it can."""
    from tempfile import TemporaryFile

    try:
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return f"Cannot write in {folder}: {error.strerror}. Check its free space and permissions."
    return ""


@contextmanager
def _held_once_free(path: Path) -> Iterator[None]:
    from filelock import FileLock

    leaving = threading.Event()

    def hold() -> None:
        while not leaving.is_set():
            with suppress(OSError), FileLock(path, timeout=1):
                leaving.wait()
            leaving.wait(1)

    holder = threading.Thread(target=hold, name="presence", daemon=True)
    holder.start()
    try:
        yield
    finally:
        leaving.set()
        holder.join()
